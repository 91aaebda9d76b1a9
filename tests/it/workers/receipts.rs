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
