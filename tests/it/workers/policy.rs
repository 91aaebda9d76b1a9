//! A policy binds, or says that it cannot. `tests/interop/workers-policies.test.mjs` has the real agents.

use super::*;

async fn doctor(flags: &[&str], worker: Value) -> (Option<i32>, Value) {
    let home = home(flags, worker);
    let output = soon(home.command(&["doctor", "--json"]).output()).await.unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    (
        output.status.code(),
        report["checks"].as_array().unwrap().iter().find(|check| check["id"] == "w").unwrap().clone(),
    )
}

#[tokio::test]
async fn a_mode_that_cannot_be_set_refuses_the_turn_before_its_prompt_and_fails_doctor() {
    let table: [(&[&str], _); 4] = [
        (&["--options", "--never-asks"], json!({})),
        (&["--old-options", "--never-asks"], json!({"permissions": "allow-reads"})),
        (&["--options"], json!({"permissions": "deny", "mode": "careful"})),
        (&[], json!({"permissions": "deny", "mode": "plan"})),
    ];
    for (flags, worker) in table {
        let rig = Rig::with(flags, worker.clone(), json!({})).await;
        let error = rig.failure("hello").await;
        assert_eq!((error.reason(), rig.heard("session/prompt").len()), ("policy_unenforceable", 0), "{worker}");
        assert_has(error, &["workers.w.mode"]);
        let (code, check) = doctor(flags, worker).await;
        assert_eq!((code, &check["status"]), (Some(1), &json!("failed")));
    }
}

#[tokio::test]
async fn a_chosen_mode_that_acts_unasked_is_kept_and_is_a_warning() {
    for worker in [json!({"mode": "auto"}), json!({"options": {"mode": "auto"}})] {
        let turn = Rig::with(&["--options"], worker.clone(), json!({})).await.task("settings").await;
        assert_eq!(turn.text, "None None");
        assert_has(turn.warnings.join("\n"), &[r#""ask" cannot bind"#, r#"the mode "auto""#]);
        let (code, check) = doctor(&["--options"], worker).await;
        assert_eq!((code, &check["status"]), (Some(0), &json!("warning")));
    }
}

#[tokio::test]
async fn claude_is_known_by_its_own_name_and_leaves_auto_under_every_policy() {
    for (policy, is_told_to_ask) in [("deny", true), ("allow", false)] {
        let worker = json!({"permissions": policy, "env": {"AGENT_NAME": "@agentclientprotocol/claude-agent-acp"}});
        let rig = Rig::with(&["--options"], worker, json!({})).await;
        assert_eq!(rig.task("settings").await.text, r#"None Some("default")"#);
        assert_eq!(rig.heard("session/new")[0]["_meta"]["claudeCode"]["options"].is_object(), is_told_to_ask);
    }
}

#[tokio::test]
async fn an_allow_rule_in_the_repository_refuses_deny_and_is_a_warning_under_ask() {
    let user = tempfile::tempdir().unwrap();
    let start = async |policy: &str| {
        let worker =
            json!({"permissions": policy, "env": {"AGENT_NAME": "gemini-cli", "GEMINI_CLI_HOME": user.path()}});
        let rig = Rig::with(&[], worker, json!({})).await;
        assert_eq!(rig.task("hello").await.warnings, [""; 0]);
        std::fs::create_dir(rig.folder.path().join(".gemini")).unwrap();
        let settings = json!({"tools": {"allowed": ["write_file"]}}).to_string();
        std::fs::write(rig.folder.path().join(".gemini/settings.json"), settings).unwrap();
        rig
    };
    let rig = start("deny").await;
    assert_eq!((rig.failure("hello").await.reason(), rig.heard("session/prompt").len()), ("policy_unenforceable", 1));
    assert_has(
        start("ask").await.task("hello").await.warnings.join("\n"),
        &["cannot bind", ".gemini", "settings.json"],
    );
    assert_eq!(start("allow").await.task("hello").await.warnings, [""; 0]);
}

#[tokio::test]
async fn settings_that_allow_in_any_form_or_cannot_be_judged_refuse_deny() {
    let table: [(&str, &str, &[u8], &str); 4] = [
        ("gemini-cli", ".gemini/settings.json", b"\xef\xbb\xbf{\"tools\": {\"core\": [\"a\"]}}", "lets it act"),
        ("gemini-cli", ".gemini/settings.json", b"{\"tools\": ", "not valid JSON"),
        ("codex-acp", ".codex/rules/a.rules", b"# Jos\xe9", "save it as UTF-8"),
        ("opencode", ".opencode/agent/team/a.md", b"---\ntools: {bash: True}\n---\n", "lets it act"),
    ];
    let user = tempfile::tempdir().unwrap();
    for (agent, place, bytes, cause) in table {
        let user = user.path();
        let env = json!({"AGENT_NAME": agent, "CODEX_HOME": user, "GEMINI_CLI_HOME": user, "XDG_CONFIG_HOME": user});
        let rig = Rig::with(&[], json!({"permissions": "deny", "env": env}), json!({})).await;
        let file = rig.folder.path().join(place);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(&file, bytes).unwrap();
        let error = rig.failure("hello").await;
        assert_eq!((error.reason(), rig.heard("session/prompt").len()), ("policy_unenforceable", 0), "{place}");
        assert_has(error, &[place.rsplit('/').next().unwrap(), cause]);
    }
}

#[tokio::test]
async fn opencodes_settings_count_wherever_it_finds_them() {
    let (user, allows) = (tempfile::tempdir().unwrap(), r#"{"agent": {"build": {"permission": {"bash": "allow"}}}}"#);
    let (own, empty) = (user.path().join(".opencode"), user.path().join("empty"));
    std::fs::create_dir(&own).unwrap();
    std::fs::write(own.join("opencode.json"), allows).unwrap();
    for (variable, value) in [
        ("HOME", json!(user.path())),
        ("OPENCODE_CONFIG_DIR", json!(own)),
        ("OPENCODE_CONFIG", json!(own.join("opencode.json"))),
        ("OPENCODE_CONFIG_CONTENT", json!(allows)),
    ] {
        let mut env = json!({"AGENT_NAME": "opencode", "HOME": empty, "XDG_CONFIG_HOME": empty});
        env[variable] = value;
        let rig = Rig::with(&[], json!({"permissions": "deny", "env": env}), json!({})).await;
        assert_has(rig.failure("hello").await, &["lets it act unasked"]);
    }
}
