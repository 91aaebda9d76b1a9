//! Keys that come from a program.

#![cfg(unix)]

use callboard::ErrorKind;
use futures::future::join_all;

use super::*;

const WIRE: Wire = Wire::Chat;

/// With a command that prints `token-1`, then `token-2`, and so on, each with a note below it.
async fn counting(more: Value) -> (Chat, Mock, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let script = r#"echo >> "$0"; printf 'token-%s\r\nuser: me\n' $(wc -l < "$0")"#;
    let command = json!({"apiKey": null, "apiKeyCommand": ["sh", "-c", script, folder.path().join("runs")]});
    let (chat, mock) = Chat::with(WIRE, with(command, more)).await;
    assert!(!folder.path().join("runs").exists(), "it ran before it was needed");
    (chat, mock, folder)
}

fn keys(mock: &Mock) -> Vec<String> {
    mock.requests().iter().map(|request| request.headers["authorization"].replace("Bearer token-", "")).collect()
}

#[tokio::test]
async fn calls_share_one_run_and_a_refused_key_is_fetched_again_once() {
    let (chat, mock, _folder) = counting(json!({})).await;
    mock.play(vec![WIRE.text("ok"); 3]);
    for turn in join_all([(); 3].map(|()| chat.runtime.delegate("assistant", "hi"))).await {
        turn.unwrap();
    }
    mock.play([Reply::error(401, "expired"), WIRE.text("ok")]);
    chat.ask("hi").await;
    mock.play([Reply::error(401, "revoked"), Reply::error(401, "neither token-2 nor token-3")]);
    let (error, _) = chat.fail("hi").await;
    assert_error(&error, ErrorKind::Auth, "rejected_key", false);
    assert!(error.message().ends_with("neither [secret] nor [secret]; check providers.p.apiKeyCommand"), "{error}");
    assert_eq!(keys(&mock), ["1", "1", "1", "1", "2", "2", "3"]);
}

#[tokio::test]
async fn a_key_is_fetched_again_when_its_time_is_up() {
    let (chat, mock, _folder) = counting(json!({"apiKeyTtlMs": 0})).await;
    mock.play([WIRE.text("ok"), WIRE.text("ok")]);
    chat.ask("one").await;
    chat.ask("two").await;
    assert_eq!(keys(&mock), ["1", "2"]);
}

#[tokio::test]
async fn a_command_that_gives_no_key_is_explained_and_its_output_is_not_shown() {
    for (command, words) in [
        (json!(["sh", "-c", "echo hunter2; echo please log in, hunter2 >&2; exit 3"]), "please log in"),
        (json!(["true"]), "printed no key"),
        (json!(["printf", "{\\n\"token\": \"hunter2\"}"]), "not a key"),
        (json!(["echo", "{\"token\":\"hunter2\"}"]), "not a key"),
        (json!(["yes", "hunter2"]), "bytes or more"),
        (json!(["no-such-program"]), "is not on PATH"),
    ] {
        let (chat, mock) = Chat::with(WIRE, json!({"apiKey": null, "apiKeyCommand": command})).await;
        let (error, _) = chat.fail("hi").await;
        let message = error.message();
        assert!(message.contains(words) && message.contains("providers.p.apiKeyCommand"), "{error}");
        assert!(
            error.kind() == ErrorKind::Config && !message.contains("hunter2") && mock.connections() == 0,
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_mistake_in_the_setting_is_found_at_the_start() {
    for (more, words) in [
        (json!({"apiKeyCommand": ["true"]}), "both apiKey and apiKeyCommand"),
        (json!({"apiKey": null, "apiKeyCommand": []}), "names no program"),
    ] {
        let config = json!({"providers": {"p": provider(WIRE, &Mock::start().await, more)}});
        let error = builder(config).await.start().await.unwrap_err();
        assert!(error.message().contains(words), "{error}");
    }
}
