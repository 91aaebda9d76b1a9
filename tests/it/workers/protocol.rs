use callboard::{Attachment, ErrorKind, NewSession, StopReason};

use super::*;

#[tokio::test]
async fn greetings_floods_and_unknown_messages_do_not_disturb_a_turn() {
    let rig = Rig::new(&["--greet"]).await;
    assert_eq!(rig.task("noise").await.text, "-32601");
    assert_eq!((rig.task("still here").await.text, rig.health().await.restarts), ("still here".into(), 0));
}

#[cfg(unix)]
#[tokio::test]
async fn an_endless_flood_on_stdout_holds_up_no_deadline() {
    let rig = Rig::with(&["chatter"], json!({"command": "yes", "startTimeoutMs": 300}), json!({})).await;
    assert_has(rig.failure("hello").await, &["did not answer initialize", "(stdout) chatter"]);
}

#[tokio::test]
async fn an_oversize_update_is_skipped_and_an_oversize_answer_restarts_the_worker() {
    let rig = Rig::new(&[]).await;
    let turn = rig.task("oversize update").await;
    assert_eq!(turn.text, "after");
    assert_has(turn.warnings.join("\n"), &["longer than 64 MiB"]);
    assert_eq!(rig.failure("oversize answer").await.reason(), "too_large");
    assert_eq!(rig.task("still here").await.text, "still here");
}

#[tokio::test]
async fn a_needed_login_is_an_auth_error_with_the_agents_advice() {
    let rig = Rig::new(&["--login"]).await;
    let error = rig.failure("hello").await;
    assert_eq!((error.kind(), error.is_retryable()), (ErrorKind::Auth, false));
    assert_has(error, &["Authentication required", "Run `scripted login`", "workers.w.env"]);
    assert_eq!(soon(rig.runtime.check_worker("w")).await.unwrap_err().kind(), ErrorKind::Auth);

    let rig = Rig::with(&["--login"], json!({"authMethod": "browser"}), json!({})).await;
    assert_eq!(rig.task("hello").await.text, "hello");
}

#[tokio::test]
async fn a_peer_that_does_not_speak_our_acp_is_refused_at_once() {
    for (flag, advice) in [("--version-2", "version 2"), ("--stdiobus", r#"protocol to "stdiobus""#)] {
        let error = Rig::new(&[flag]).await.failure("hello").await;
        assert_eq!(error.kind(), ErrorKind::Protocol);
        assert_has(error, &[advice]);
    }
}

#[tokio::test]
async fn errors_stop_reasons_and_empty_answers_are_passed_on() {
    let rig = Rig::new(&[]).await;
    let error = rig.failure("fail").await;
    assert_eq!((error.kind(), error.is_retryable()), (ErrorKind::Upstream, true));
    assert_has(error, &["the model is busy"]);
    assert_eq!(rig.task("stop max_turn_requests").await.stop_reason, StopReason::MaxTurns);
    assert_eq!(rig.task("stop siesta").await.stop_reason, StopReason::Other("siesta".into()));
    assert_has(rig.task("empty").await.warnings.join("\n"), &["no text"]);
}

#[tokio::test]
async fn the_model_and_mode_are_set_through_either_kind_of_option() {
    for flag in ["--options", "--old-options"] {
        let rig = Rig::new(&[flag]).await;
        let session = rig.session().await;
        let with = |model: &str| Prompt::new("settings").with_params(|params| params.model = Some(model.into()));
        let turn = rig.say(&session, with("the LARGE one")).await;
        assert_eq!((turn.text.as_str(), turn.warnings.len()), (r#"Some("large") Some("default")"#, 0));
        assert_eq!(turn.model.as_deref(), Some("large"));
        assert_eq!(rig.say(&session, "settings").await.text, r#"Some("small") Some("default")"#);
        let error = rig.failure(with("huge")).await;
        assert_eq!((error.reason(), rig.heard("session/prompt").len()), ("setting_refused", 2));
        assert_has(error, &[r#"the model "huge""#, "small, large"]);

        let rig = Rig::with(&[flag], json!({"mode": "plan", "model": "large"}), json!({})).await;
        assert_eq!(rig.task("settings").await.text, r#"Some("large") Some("plan")"#);
        let rig = Rig::with(&[flag], json!({"permissions": "allow"}), json!({})).await;
        assert_eq!(rig.task("settings").await.text, "None None");
    }
}

fn laden() -> Prompt {
    Prompt::new("look")
        .with_attachment(Attachment::text("notes"))
        .with_attachment(Attachment::image("data:image/png;base64,AAAA"))
        .with_attachment(Attachment::file("a b.pdf", "BBBB"))
        .with_params(|params| params.system_prompt = Some("be brief".into()))
}

fn servers() -> (Value, Value) {
    let web = json!({"url": "http://127.0.0.1:1/mcp", "headers": {"X-Team": "a"}});
    let all = json!({"local": {"command": "sh", "args": ["-c", ":"], "env": {"A": "b"}}, "web": web, "other": {"command": "sh"}});
    (json!({"mcpServers": ["local", "web"]}), json!({"mcpServers": all}))
}

#[cfg(unix)]
#[tokio::test]
async fn the_folder_attachments_system_prompt_and_mcp_servers_are_passed_on() {
    let (worker, config) = servers();
    let (rig, folder) = (Rig::with(&["--rich"], worker, config).await, tempfile::tempdir().unwrap());
    let turn = soon(rig.runtime.delegate(NewSession::from("w").with_cwd(folder.path()), laden())).await.unwrap();
    assert_eq!(turn.warnings, [""; 0]);

    let opened = &rig.heard("session/new")[0];
    assert_eq!(opened["cwd"], json!(dunce::canonicalize(folder.path()).unwrap()));
    assert_eq!(opened["systemPrompt"]["content"][0]["text"], "be brief");
    let expected = json!([
        {"name": "local", "command": which::which("sh").unwrap(), "args": ["-c", ":"], "env": [{"name": "A", "value": "b"}]},
        {"type": "http", "name": "web", "url": "http://127.0.0.1:1/mcp", "headers": [{"name": "X-Team", "value": "a"}]},
    ]);
    assert_eq!(opened["mcpServers"], expected);
    let expected = json!([
        {"type": "text", "text": "look"},
        {"type": "text", "text": "notes"},
        {"type": "image", "mimeType": "image/png", "data": "AAAA"},
        {"type": "resource", "resource": {"uri": "attachment:a-b.pdf", "mimeType": "application/pdf", "blob": "BBBB"}},
    ]);
    assert_eq!(rig.heard("session/prompt")[0]["prompt"], expected);
}

#[tokio::test]
async fn what_a_worker_cannot_take_is_a_warning() {
    let (mut worker, config) = servers();
    (worker["mode"], worker["permissions"]) = ("plan".into(), "allow".into());
    let prompt = laden().with_params(|params| (params.model, params.temperature) = (Some("large".into()), Some(1.0)));
    let warnings = Rig::with(&[], worker, config).await.task(prompt).await.warnings.join("\n");
    let parts =
        ["temperature, systemPrompt", "choose a model", r#"the mode "plan""#, "images", "a b.pdf", r#"given "web""#];
    assert_has(warnings, &parts);
}

#[tokio::test]
async fn an_output_schema_is_put_to_the_worker_and_the_receipt_covers_the_repairs() {
    let rig = Rig::new(&[]).await;
    let with_schema = |prompt: &str| Prompt::new(prompt).with_output_schema(json!({"type": "array"}));
    assert_eq!(rig.task(with_schema("[1]")).await.output, Some(json!([1])));
    assert_has(&rig.heard("session/prompt")[0]["prompt"][1]["text"], &["JSON Schema", "array"]);

    let turn = soon(rig.runtime.submit_task("w", with_schema("report")).await.unwrap().wait(None)).await.unwrap();
    assert_eq!((turn.failure.as_ref().unwrap().reason(), rig.heard("session/new").len()), ("invalid_output", 2));
    assert_eq!(turn.receipt.as_ref().unwrap()["toolCalls"][0]["title"], "ls");
}
