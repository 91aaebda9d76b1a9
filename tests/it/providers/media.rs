//! Attachments that a provider cannot take, and those that belong to another.

use callboard::{Attachment, ErrorKind};

use super::*;

for_each_format!(a_text_file_is_sent_as_text, a_broken_attachment_is_refused_before_anything_is_sent);

fn attached(attachment: Value) -> Prompt {
    prompt(json!({"attachments": [attachment]}))
}

fn image(url: &str) -> Value {
    json!({"type": "image_url", "image_url": {"url": url}})
}

fn file(file: Value) -> Value {
    json!({"type": "file", "file": file})
}

async fn a_text_file_is_sent_as_text(wire: Wire) {
    let (chat, mock) = Chat::new(wire).await;
    mock.play([wire.text("ok")]);
    chat.ask(attached(file(json!({"filename": "notes.txt", "file_data": "77u/Wm/Dqw=="})))).await;
    assert!(wire.conversation(&mock.last()).last().unwrap().ends_with("File notes.txt:\nZoë"));
}

async fn a_broken_attachment_is_refused_before_anything_is_sent(wire: Wire) {
    let (chat, mock) = Chat::new(wire).await;
    for (attachment, words) in [
        (image("/home/me/cat.png"), "name a local one in files"),
        (image("data:image/png,raw"), "not base64"),
        (file(json!({"file_data": "aGk="})), "unknown type"),
        (file(json!({"filename": "a.txt", "file_data": "%%%"})), "not base64"),
    ] {
        let (error, _) = chat.fail(attached(attachment)).await;
        assert!(error.reason() == "invalid_arguments" && error.message().contains(words), "{error}");
    }
    assert!(mock.requests().is_empty());
}

#[tokio::test]
async fn what_a_format_cannot_take_is_an_error_that_says_what_to_do() {
    for (wire, attachment, words) in [
        (Wire::Anthropic, image("data:image/bmp;base64,aW1n"), "JPEG, PNG, GIF or WebP"),
        (Wire::Anthropic, file(json!({"filename": "a.zip", "file_data": "aGk="})), "not a PDF or text"),
        (Wire::Gemini, file(json!({"file_id": "file-abc"})), "uploaded to Google"),
        (Wire::Ollama, image("https://example.test/cat.png"), "data: URL"),
        (Wire::Ollama, file(json!({"filename": "a.pdf", "file_data": "aGk="})), "use another provider"),
    ] {
        let (chat, mock) = Chat::new(wire).await;
        let (error, _) = chat.fail(attached(attachment)).await;
        assert_error(&error, ErrorKind::Protocol, "invalid_arguments", false);
        assert!(error.message().contains(words) && mock.requests().is_empty(), "{error}");
    }
}

#[tokio::test]
async fn an_uploaded_file_goes_only_where_it_was_uploaded_and_does_not_bar_a_switch() {
    let (openai, other) = (Mock::start().await, Mock::start().await);
    let providers = json!({
        "responses": provider(Wire::Responses, &openai, json!({})),
        "chat": provider(Wire::Chat, &openai, json!({})),
        "anthropic": provider(Wire::Anthropic, &other, json!({})),
    });
    let chat = Chat::start(builder(json!({"providers": providers})).await).await;
    let at = |provider| prompt(json!({"runtimeParams": {"provider": provider}}));
    openai.play([Wire::Responses.text("read"), Wire::Chat.text("still here")]);
    other.play([Wire::Anthropic.text("ok")]);
    chat.ask(Prompt::new("read this").with_attachment(Attachment::file_id("file-abc"))).await;

    assert_warns(&chat.ask(at("anthropic")).await, "uploaded to another provider");
    assert!(!other.last().raw.contains("file-abc") && other.last().raw.contains("[file: "));
    assert_eq!(chat.ask(at("chat")).await.outcome.warnings, [""; 0]);
    assert_eq!(openai.last().json["messages"][0]["content"][1], file(json!({"file_id": "file-abc"})));
}
