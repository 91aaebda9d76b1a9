//! The sandbox, around a scripted worker and its checks. Each test tries only what it has set up in its own home.

use std::path::PathBuf;

use super::*;
use crate::support::repository::{project, shell};

/// A home with a repository, a key, and the worker `w`, which keeps its records in `notes`.
struct Stage {
    home: Home,
    project: PathBuf,
    server: Server,
}

impl Stage {
    async fn new(mut sandbox: Value, mut config: Value) -> Self {
        let home = Home::new(json!({}));
        let project = project(home.path());
        shell(home.path(), "mkdir notes .ssh; echo key > .ssh/id; echo plain > plain; echo secret > project/.env");
        let granted = sandbox["write"].as_array().cloned().unwrap_or_default();
        sandbox["write"] = granted.into_iter().chain(["~/notes".into()]).collect();
        let worker = json!({"cwd": home.path().join("notes"), "sandbox": sandbox, "permissions": "allow", "env": {"NAMED": "1"}});
        config["workers"]["w"] = scripted(&[], worker.clone());
        config["workers"]["codex"] = scripted(&[], worker);
        std::fs::write(home.path().join("callboard.json"), config.to_string()).unwrap();
        let mut command = home.command(&["serve"]);
        command.env("GITHUB_TOKEN", "token").env("LC_TIME", "C");
        let server = Server::ready(command).await;
        Self { home, project, server }
    }

    async fn task(&mut self, prompt: &str, more: Value) -> Value {
        let task = with(json!({"agentId": "w", "cwd": self.project, "prompt": prompt, "waitMs": 60_000}), more);
        self.server.call("tasks_delegate", task).await
    }

    /// Has the worker try each of the commands, and checks that just those which `work` succeed.
    async fn tries(&mut self, more: Value, work: &[&str], fail: &[&str]) -> Value {
        let attempt = |command: &&str| format!("({command}) >/dev/null 2>&1 && echo works || echo fails;");
        let turn = self.task(&format!("sh {}", work.iter().chain(fail).map(attempt).collect::<String>()), more).await;
        let outcomes = turn["text"].as_str().unwrap_or_else(|| panic!("{turn}")).lines();
        let expected = work.iter().map(|it| (it, "works")).chain(fail.iter().map(|it| (it, "fails")));
        assert_eq!(Vec::from_iter(work.iter().chain(fail).zip(outcomes)), Vec::from_iter(expected));
        turn
    }
}

const COMMIT: &str = "git -c user.name=t -c user.email=t@example.com commit -qam change";

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_worker_writes_only_its_folder_and_reaches_no_secret_and_no_process() {
    let mut stage = Stage::new(json!({"hide": [".env", "~/deep/er/file"], "write": ["~/deep"]}), json!({})).await;
    shell(stage.home.path(), "mkdir -p deep/er; echo secret > deep/er/file");
    shell(stage.home.path(), "mkdir -p state/logins; touch state/runner.log state/logins/server.json");
    shell(&stage.project, "mkdir -p .hooks sub/inner; git config core.hooksPath .hooks; git init -q sub/inner");
    let signal = format!("kill -0 {}", stage.server.child.id().unwrap());
    let name = stage.home.path().file_name().unwrap().to_str().unwrap().to_owned() + "-private";
    let work = [
        "echo 42 > answer",
        &format!("touch $TMPDIR/a /tmp/{name}"),
        "touch ~/deep/er/other",
        "grep plain ~/plain",
        "ls ~/state/workspaces/other 2>&1 | grep 'No such'",
        "git diff --stat",
        "test $NAMED$LC_TIME = 1C",
    ];
    let fail = [
        "touch ~/outside",
        "ln -s ~/plain link && echo more >> link",
        "ln ~/plain hard",
        "cat .env",
        "mv .env seen",
        "mv ~/deep/er ~/deep/moved",
        "cat ~/.ssh/id",
        "ls ~/.ssh",
        "cat ~/callboard.json",
        "cat ~/state/callboard.db",
        "cat ~/state/runner.log",
        "cat ~/state/logins/server.json",
        "git config core.fsmonitor x",
        "touch .git/hooks/pre-commit",
        "touch .git/commondir",
        "touch .hooks/pre-commit",
        "mv .git old",
        "touch sub/inner/.git/hooks/pre-commit",
        "mv sub other",
        "umount .env",
        &signal,
        "test -n \"$GITHUB_TOKEN\"",
    ];
    let turn = stage.tries(json!({}), &work, &fail).await;
    assert_eq!(turn["receipt"]["filesChanged"][0]["path"], "answer", "{turn}");
    assert_eq!(shell(&stage.project, "cat answer ../plain"), "42\nplain\n");
    assert!(!Path::new("/tmp").join(name).exists());
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_caller_narrows_the_sandbox_and_no_two_sandboxes_share_a_process() {
    let mut stage = Stage::new(json!({"write": [".git"], "read": ["~/.ssh"]}), json!({})).await;
    let committing = format!("echo 42 > answer; {COMMIT}");
    let fail = ["git config a.b c", "touch .git/hooks/pre-commit"];
    stage.tries(json!({}), &[&committing, "cat ~/.ssh/id", "touch /tmp/mark"], &fail).await;
    stage.tries(json!({}), &["test -e /tmp/mark"], &[]).await;
    stage.tries(json!({"sandbox": "read-only"}), &["cat answer"], &["touch new", "test -e /tmp/mark"]).await;
    stage.tries(json!({"sandbox": "off"}), &["touch new"], &["touch ~/outside"]).await;
    let wish = json!({"sandbox": {"write": ["~", "~/notes"], "hide": ["answer"], "read": []}});
    stage.tries(wish, &[], &["touch ~/outside", "cat answer", "cat ~/.ssh/id"]).await;
    let (other, edit) = (stage.home.path().join("other"), format!("touch {}/x", stage.project.display()));
    std::fs::create_dir(&other).unwrap();
    stage.tries(json!({"cwd": other}), &["touch x"], &[&edit]).await;

    let hidden = stage.task("hi", json!({"cwd": stage.home.path().join("state")})).await;
    assert_eq!(hidden["data"]["reason"], "sandbox_unavailable", "{hidden}");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_copy_its_setup_and_its_check_are_held_and_the_users_repository_is_out_of_reach() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!("bash -c ': < /dev/tcp/127.0.0.1/{}'", listener.local_addr().unwrap().port());
    let setup = ["sh", "-c", &format!("! touch ~/by-setup && ! {connect} && touch ready")];
    let check = format!("sh test.sh && ! {connect} && test -z \"$GITHUB_TOKEN\" && touch ~/by-check");
    let config =
        json!({"workspaces": {"setup": [setup]}, "checks": {"test": {"command": "sh", "args": ["-c", check]}}});
    let mut stage = Stage::new(json!({"network": false, "hide": [".env"]}), config).await;
    let first = stage.task("sh touch new", json!({"workspace": "isolated"})).await;
    let (others, objects) =
        (first["workspace"]["path"].as_str().unwrap(), "find .git/objects ../git/objects -links +1 -type f");
    let work = ["test -e ready", &format!("echo 42 > answer; {COMMIT}"), "git log -p -- answer", &connect];
    let fail = [
        "touch ~/project/x",
        "cat ~/project/.env",
        &format!("ls {others}"),
        "cat ../record.json",
        &format!("chmod u+w $({objects} | head -1)"),
    ];
    let turn = stage.tries(json!({"workspace": "isolated", "check": "test"}), &work, &fail).await;
    assert_has(&turn["receipt"]["check"]["output"], &["by-check", "Read-only file system"]);
    assert_has(&turn["warnings"], &["the check was probably stopped by the sandbox", "sandbox.write"]);
    assert_eq!(stage.server.call("sessions_apply", json!({"sessionId": turn["sessionId"]})).await["applied"], true);
    assert_eq!(shell(&stage.project, "cat answer"), "42\n");
    until(async || stage.server.call("bridge_health", json!({})).await["workers"].as_array().unwrap().len() == 2).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_file_is_hidden_in_a_copy_too_and_when_it_comes_late_or_is_replaced() {
    let mut stage = Stage::new(json!({"hide": ["~/project/key"], "write": ["~/cache/new"]}), json!({})).await;
    stage.tries(json!({}), &["touch ~/cache/new/x"], &[]).await;
    for _ in 0..2 {
        shell(&stage.project, "echo secret > saved; mv saved key");
        stage.tries(json!({}), &["test -e key"], &["cat key"]).await;
    }
    stage.tries(json!({"workspace": "isolated"}), &["test -e key"], &["cat key"]).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_follow_up_can_put_a_copy_in_a_sandbox_which_holds_from_then_on_and_in_the_background() {
    let mut stage = Stage::new(json!({"mode": "off"}), json!({})).await;
    let (linked, notes) = ("find .git/objects -links +1 -type f | grep .", json!({"write": ["~/notes"]}));
    let work = [linked, &format!("echo 42 > answer; {COMMIT}")];
    let mut turn = stage.tries(json!({"workspace": "isolated"}), &work, &[]).await;
    for mut more in [json!({"sandbox": notes}), json!({"sandbox": "off", "background": true})] {
        more["fromSessionId"] = turn["sessionId"].take();
        let fail = [linked, "touch ~/outside", "cat ~/callboard.json", "cat ~/state/runner.log"];
        turn = stage.tries(more, &["git fsck", "git show | grep +42"], &fail).await;
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn git_works_in_a_linked_work_tree_whose_repository_stays_as_it_is() {
    let (mut stage, elsewhere) = (Stage::new(json!({}), json!({})).await, tempfile::tempdir().unwrap());
    let (main, linked) = (project(elsewhere.path()), stage.home.path().join("linked"));
    shell(&main, &format!("git worktree add -q {}", linked.display()));
    let fail = ["git config a.b c", "echo 'gitdir: x' > .git"];
    let turn = stage.tries(json!({"cwd": linked}), &["touch new", "git status -s | grep new"], &fail).await;
    assert_eq!(turn["receipt"]["filesChanged"][0]["path"], "new", "{turn}");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_hosted_tool_that_may_write_is_denied_to_a_reviewer_and_otherwise_said_to_be_unheld() {
    use callboard::{NewSession, permissions::SandboxMode, providers::tool_fn};

    let (model, folder) = (crate::support::Model::start().await, tempfile::tempdir().unwrap());
    let config: Config = model.config(json!({"store": "memory"})).to_string().parse().unwrap();
    let tool = tool_fn("save", "", |_: callboard::JsonObject| async { Ok("ran") });
    let runtime = config.builder().await.unwrap().tool(tool).start().await.unwrap();
    for (mode, text, warning) in
        [(SandboxMode::ReadOnly, "was denied", "is read-only"), (SandboxMode::Workspace, "ran", "does not hold")]
    {
        let session = NewSession::from("model").with_cwd(folder.path()).with_sandbox(mode);
        let turn = soon(runtime.delegate(session, "call save")).await.unwrap();
        assert_has(&turn.text, &[text]);
        assert_has(turn.warnings.concat(), &[warning]);
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn an_agent_writes_its_state_and_not_its_settings() {
    let mut stage = Stage::new(json!({}), json!({})).await;
    shell(
        stage.home.path(),
        "mkdir -p .codex/sessions; echo login > .codex/auth.json; echo '# mine' > .codex/config.toml",
    );
    let work = ["touch ~/.codex/sessions/1", "cat ~/.codex/auth.json", "touch ~/.codex/shell_snapshots/x"];
    let fail = ["echo x >> ~/.codex/config.toml", "rm ~/.codex/hooks.json", "touch ~/.codex/rules/a.rules"];
    stage.tries(json!({"agentId": "codex"}), &work, &fail).await;
    stage.tries(json!({}), &[], &["touch ~/.codex/sessions/2", "cat ~/.codex/auth.json"]).await;

    shell(stage.home.path(), "rm .codex/config.toml; ln -s ../plain .codex/config.toml");
    let work = ["grep plain ~/.codex/config.toml", "touch ~/.codex/sessions/3", "ln -sf /x ~/.codex/config.toml"];
    stage.tries(json!({"agentId": "codex", "sandbox": "read-only"}), &work, &fail[1..]).await;
    let left = shell(&stage.home.path().join(".codex"), "cat config.toml; ls sessions shell_snapshots");
    assert_eq!(left, "plain\nsessions:\n1\n3\n\nshell_snapshots:\n");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_delegates_own_callboard_sees_no_other_session() {
    let binary = env!("CARGO_BIN_EXE_callboard");
    let mut stage = Stage::new(json!({}), json!({})).await;
    std::fs::hard_link(binary, stage.home.path().join("callboard"))
        .or_else(|_| std::fs::copy(binary, stage.home.path().join("callboard")).map(drop))
        .unwrap();
    let earlier = stage.task("hi", json!({})).await;
    let show = format!("~/callboard sessions show {}", earlier["sessionId"].as_str().unwrap());
    let fail = [&*show, &format!("CALLBOARD_STATE_DIR=~/state {show}"), "~/callboard --config ~/callboard.json agents"];
    stage.tries(json!({}), &["~/callboard run -a echo hi < /dev/null"], &fail).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_request_beyond_the_sandbox_is_denied_with_the_cause_and_doctor_says_what_is_enforced() {
    let mut stage = Stage::new(json!({"hide": [".env"]}), json!({})).await;
    for (kind, path, cause) in
        [("read", ".env", "hides"), ("edit", ".git/config", "change"), ("edit", "/var/x", "change")]
    {
        let steps = json!([{"ask": {"kind": kind, "locations": [{"path": path}]}}]);
        let turn = stage.task(&play(steps), json!({})).await;
        assert_eq!(turn["receipt"]["permissions"]["denied"][0]["rule"], "sandbox", "{turn}");
        assert_has(&turn["warnings"], &[cause, path]);
    }
    let doctor = stage.home.command(&["doctor"]).output().await.unwrap();
    assert_has(String::from_utf8_lossy(&doctor.stdout), &["sandbox: ", "can bound writes", "worker w: started"]);
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_worker_that_dies_for_want_of_a_place_to_write_is_told_the_remedy() {
    let worker = json!({"command": "sh", "args": ["-c", "mkdir ~/.agent"], "sandbox": "read-only"});
    let home = Home::new(json!({"workers": {"w": worker}}));
    let doctor = home.command(&["doctor"]).output().await.unwrap();
    assert_has(String::from_utf8_lossy(&doctor.stdout), &["probably stopped by the sandbox", "sandbox.write"]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs bubblewrap and perl"]
async fn sockets_outside_are_out_of_reach() {
    use std::os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener},
    };

    let (mut stage, elsewhere) = (Stage::new(json!({}), json!({})).await, tempfile::tempdir_in("/tmp").unwrap());
    let name = elsewhere.path().join("socket").display().to_string();
    let _listeners =
        [UnixListener::bind(&name), UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap())];
    let connect = |address: &str| {
        let address = format!(r#"pack("S", AF_UNIX) . "{address}""#);
        format!("perl -MSocket -e 'socket(S, AF_UNIX, SOCK_STREAM, 0); connect(S, {address}) or die'")
    };
    let (by_path, by_name) = (connect(&name), connect(&format!("\\0{name}")));
    shell(stage.home.path(), &format!("{by_path}; {by_name}"));
    let doctor = stage.home.command(&["doctor"]).output().await.unwrap().stdout;
    match String::from_utf8_lossy(&doctor).contains("shuts out abstract sockets") {
        true => stage.tries(json!({}), &[], &[&by_path, &by_name]).await,
        false => stage.tries(json!({}), &[&by_name], &[&by_path]).await,
    };
}

#[tokio::test]
async fn a_sandbox_that_cannot_be_enforced_starts_nothing() {
    let home = home(&[], json!({"sandbox": "read-only"}));
    let refusing = "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1\n";
    shell(
        home.path(),
        &format!("mkdir none refusing; cat > refusing/bwrap <<'E'\n{refusing}E\nchmod +x refusing/bwrap"),
    );
    for (folder, remedy) in [("none", "install the package bubblewrap"), ("refusing", "user namespaces")] {
        let run = async |args: &[&str]| {
            let output = home.command(args).env("PATH", home.path().join(folder)).output().await.unwrap();
            assert!(!output.status.success());
            String::from_utf8(output.stdout).unwrap()
        };
        let remedy = if cfg!(target_os = "linux") { remedy } else { "only for Linux" };
        for args in [
            &["run", "--json", "hi"][..],
            &["run", "--json", "-a", "echo", "--sandbox", "read-only", "hi"],
            &["doctor", "--json"],
        ] {
            assert_has(run(args).await, &["sandbox_unavailable", remedy]);
        }
    }
    assert!(heard(home.path(), "initialize").is_empty());
}

#[tokio::test]
async fn a_clean_environment_needs_no_sandbox() {
    let mut stage = Stage::new(json!({"mode": "off", "cleanEnv": true}), json!({})).await;
    let turn =
        stage.task("sh echo $NAMED$LC_TIME$GITHUB_TOKEN", json!({"check": ["sh", "-c", "echo x$GITHUB_TOKEN"]})).await;
    assert_eq!([&turn["text"], &turn["receipt"]["check"]["output"]], ["1C\n", "x"]);
}
