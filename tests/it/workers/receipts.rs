use callboard::NewSession;

use super::*;

#[tokio::test]
async fn what_a_worker_reports_becomes_events_and_a_receipt() {
    let rig = Rig::new(&[]).await;
    let session = rig.session().await;
    rig.say(&session, "report").await;
    let journal = rig.runtime.journal(&session, 0, 100).await.unwrap();
    let events: Vec<Value> = journal.iter().map(|entry| json!(entry.event)).collect();
    let expected = [
        json!({"type": "thought", "text": "hmm"}),
        json!({"type": "plan", "steps": [{"content": "look", "status": "in_progress"}]}),
        json!({"type": "tool_call", "id": "1", "name": "ls", "arguments": {"command": "ls"}, "kind": "execute"}),
        json!({"type": "tool_result", "id": "1", "name": "ls", "text": "a b", "isError": false}),
        json!({"type": "usage", "inputTokens": 7, "outputTokens": 3}),
    ];
    expected.iter().for_each(|event| assert!(events.contains(event), "{event} is missing from {events:?}"));

    let mut receipt = rig.say(&session, "report").await.outcome.receipt.unwrap();
    assert!(receipt.as_object_mut().unwrap().remove("durationMs").unwrap().is_u64());
    let expected = json!({
        "toolCalls": [
            {"title": "ls", "kind": "execute", "status": "completed"},
            {"title": "left open", "kind": "other", "status": "unfinished"},
        ],
        "permissions": {"granted": [], "denied": []},
        "usage": {"inputTokens": 7, "outputTokens": 3},
        "cost": {"amount": 0.1, "currency": "USD"},
    });
    assert_eq!(receipt, expected);
}

#[tokio::test]
async fn the_cost_that_a_worker_reports_counts_once() {
    let prices = json!({"prices": {"small": {"inputPerMillion": 1e6, "outputPerMillion": 1e6}}});
    let rig = Rig::with(&["--options"], json!({}), prices).await;
    let session = rig.session().await;
    for _ in 0..2 {
        assert_eq!(rig.say(&session, "report").await.cost_usd, Some(0.1));
    }
    assert_eq!(rig.task("no cost of its own").await.cost_usd, Some(10.0));
}

#[cfg(unix)]
#[tokio::test]
async fn in_a_git_folder_the_receipt_lists_what_really_changed() {
    let (rig, repository) = (Rig::new(&[]).await, tempfile::tempdir().unwrap());
    let commit = "git add -A; git -c user.name=t -c user.email=t@example.com -c commit.gpgsign=false commit -qm t";
    let made = std::process::Command::new("git").args(["init", "-q"]).current_dir(&repository).status();
    assert!(made.expect("this test needs git").success());
    std::fs::create_dir(repository.path().join("sub")).unwrap();
    let session = NewSession::from("w").with_cwd(repository.path().join("sub"));
    let session = rig.runtime.create_session(session).await.unwrap().session_id;

    let table: [(String, &[&str]); 7] = [
        (
            format!("echo 1 | tee a b c ../top; echo '*.log' > .gitignore; {commit}"),
            &["+sub/.gitignore", "+sub/a", "+sub/b", "+sub/c", "+top"],
        ),
        (
            "echo 2 > a; rm b; echo 1 > c; touch x.log; mkdir new; echo 1 > 'new/é f'".into(),
            &["~sub/a", "-sub/b", "+sub/new/é f"],
        ),
        ("echo 2 > a; touch new/*".into(), &[]),
        ("echo 3 > a; git checkout -q b".into(), &["~sub/a", "+sub/b"]),
        (format!("git mv c d; {commit}"), &["-sub/c", "+sub/d"]),
        ("echo 4 > a; git add a; git restore --source HEAD a; touch gone; git add gone; rm gone".into(), &[]),
        ("git rm -q --cached b".into(), &[]),
    ];
    for (script, expected) in table {
        let receipt = rig.say(&session, format!("sh {script}")).await.outcome.receipt.unwrap();
        let shown = |file: &Value| {
            let sign = [("added", '+'), ("modified", '~'), ("deleted", '-')]
                .into_iter()
                .find(|(word, _)| file["change"] == *word);
            format!("{}{}", sign.unwrap().1, file["path"].as_str().unwrap())
        };
        assert_eq!(
            receipt["filesChanged"].as_array().unwrap().iter().map(shown).collect::<Vec<_>>(),
            expected,
            "{script}"
        );
    }
    let receipt = rig.say(&session, "sh touch $(seq 250)").await.outcome.receipt.unwrap();
    assert_eq!(receipt["omitted"], json!({"filesChanged": 50}));
}

/// Runs `before` in a new repository, and then `script` as a turn in the folder `cwd`.
async fn turn_in_repository(before: &str, cwd: &str, script: &str) -> (tempfile::TempDir, callboard::TurnView) {
    let (rig, repository) = (Rig::new(&[]).await, tempfile::tempdir().unwrap());
    let save =
        "save() { git add -A; git -c user.name=t -c user.email=t@example.com -c commit.gpgsign=false commit -qm t; }";
    let mut shell = std::process::Command::new("sh");
    let made =
        shell.arg("-ec").arg(format!("{save}; git init -q; {before}")).current_dir(&repository).output().unwrap();
    assert!(made.status.success(), "this test needs git: {made:?}");
    let session = NewSession::from("w").with_cwd(repository.path().join(cwd));
    let session = rig.runtime.create_session(session).await.unwrap().session_id;
    let turn = rig.say(&session, format!("sh {save}; {script}")).await;
    (repository, turn)
}

fn files_changed(turn: &callboard::TurnView, fields: &[&str]) -> Vec<String> {
    let show = |file: &Value| fields.iter().map(|field| file[field].to_string().replace('"', "")).collect::<Vec<_>>();
    let files = turn.outcome.receipt.as_ref().unwrap()["filesChanged"].as_array().unwrap();
    files.iter().map(|file| show(file).join(" ")).collect()
}

#[cfg(unix)]
#[tokio::test]
async fn the_receipt_sees_into_inner_repositories() {
    let inner = "git init -q in; (cd in; echo 1 | tee a b; save; echo 2 > a; echo 2 > b)";
    let table: [(&str, &str, &[&str]); 6] = [
        (&format!("{inner}; save"), "echo 3 > in/a", &["modified in/a"]),
        (inner, "cd in; echo 3 > a; save", &["modified in/a"]),
        (inner, "rm -rf in", &["deleted in", "deleted in/a", "deleted in/b"]),
        ("echo 1 > a; save; git worktree add -q in", "rm in/a", &["deleted in/a"]),
        ("mkdir in; echo 1 > in/old", "cd in; git init -q; echo 1 > new; save", &["added in/new"]),
        #[cfg(target_os = "linux")]
        (r"echo 1 > $(printf 'caf\351')", "echo 2 | tee caf*", &["modified caf\u{fffd}"]),
        #[cfg(not(target_os = "linux"))]
        ("echo 1 > café", "echo 2 | tee caf*", &["modified café"]),
    ];
    for (before, script, expected) in table {
        let (_repository, turn) = turn_in_repository(before, "", script).await;
        assert_eq!(files_changed(&turn, &["change", "path"]), expected, "{script}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn an_ignored_folder_gives_a_warning_and_an_empty_git_folder_none() {
    let (_repository, turn) = turn_in_repository("echo out/ > .gitignore; mkdir out", "out", "touch a").await;
    assert_has(turn.warnings.join("\n"), &["git ignores the folder"]);
    let (_repository, turn) = turn_in_repository("rm -rf .git; mkdir .git sub", "sub", "touch a").await;
    assert!(!turn.warnings.iter().any(|warning| warning.contains("changed files")), "{:?}", turn.warnings);
    assert_eq!(turn.outcome.receipt.unwrap().get("filesChanged"), None);
}

#[cfg(unix)]
#[tokio::test]
async fn a_receipt_runs_no_filter_that_the_agent_has_set() {
    let before = "git init -q in; (cd in; echo 1 > a; save); echo 1 > a; save";
    let trap = "git config filter.t.clean \"touch $top/mark; cat\"; git config filter.t.required true; \
                echo '* filter=t' > .git/info/attributes; echo 2 > a";
    let (repository, turn) = turn_in_repository(before, "", &format!("top=$PWD; {trap}; cd in; {trap}")).await;
    assert_eq!(files_changed(&turn, &["path"]), ["a", "in/a"]);
    assert!(!repository.path().join("mark").exists());
}

#[cfg(unix)]
#[tokio::test]
async fn the_receipt_counts_only_the_lines_of_its_own_turn() {
    let before = "seq 5 | tee clean dirty gone; save; seq 9 > dirty";
    let script = "seq 2 7 > clean; save; seq 10 > dirty; rm gone; seq 3 > new; head -c 1 /dev/zero > zero";
    let (_repository, turn) = turn_in_repository(before, "", script).await;
    let expected = ["clean 2 1", "dirty 1 0", "gone 0 5", "new 3 0", "zero null null"];
    assert_eq!(files_changed(&turn, &["path", "additions", "deletions"]), expected);
}
