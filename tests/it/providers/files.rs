//! The Files API, from the library and from the command line.

use callboard::providers::{Files, ProviderConfig, ProviderType};

use super::*;
use crate::support::Home;

fn uploaded() -> Reply {
    Reply::new(200, json!({"id": "file-abc", "object": "file", "filename": "a.pdf", "bytes": 6}))
}

#[tokio::test]
async fn a_file_is_uploaded_used_by_its_id_and_deleted() {
    let (chat, mock) = Chat::new(Wire::Responses).await;
    let config = ProviderConfig::new(ProviderType::OpenaiResponses).with_base_url(&mock.url).with_api_key(KEY);
    assert!(!format!("{config:?}").contains(KEY));
    let files = Files::new("p", &config).unwrap();
    mock.play([uploaded(), Wire::Responses.text("ok"), Reply::new(200, json!({"deleted": true}))]);

    let file = files.upload_bytes("a.pdf", b"%PDF-1".into()).await.unwrap();
    let request = mock.last();
    assert_eq!((&*request.line, &request.headers["authorization"]), ("POST /files", &format!("Bearer {KEY}")));
    assert!(request.raw.contains("name=\"purpose\"\r\n\r\nuser_data\r\n"), "{}", request.raw);
    assert!(
        request.raw.contains("name=\"file\"; filename=\"a.pdf\"\r\nContent-Type: application/pdf\r\n\r\n%PDF-1\r\n")
    );

    chat.ask(Prompt::new("read").with_attachment(file.attachment())).await;
    assert_eq!(mock.last().json["input"][0]["content"][1], json!({"type": "input_file", "file_id": "file-abc"}));
    files.delete(&file.id).await.unwrap();
    assert_eq!(mock.last().line, "DELETE /files/file-abc");
    assert_eq!(files.delete("..").await.unwrap_err().reason(), "invalid_arguments");
}

#[tokio::test]
async fn the_command_line_uploads_and_deletes() {
    let mock = Mock::start().await;
    let providers =
        json!({"a": provider(Wire::Anthropic, &mock, json!({})), "r": provider(Wire::Responses, &mock, json!({}))});
    let home = Home::new(json!({"providers": providers}));
    std::fs::write(home.path().join("a.pdf"), "%PDF-1").unwrap();
    let run = async |args: &[&str]| {
        let output = soon(home.command(&[&["files"], args].concat()).output()).await.unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    mock.play([uploaded(), Reply::new(200, json!({"deleted": true})), Reply::error(404, "No such File object")]);

    assert_eq!(run(&["upload", "a.pdf"]).await, (0, "file-abc\n".into()));
    assert!(mock.last().raw.contains("\r\n%PDF-1\r\n"));
    assert_eq!(run(&["delete", "file-abc", "--json"]).await, (0, "{\"id\":\"file-abc\",\"deleted\":true}\n".into()));
    for (args, code, words) in [
        (&["delete", "file-abc"][..], 1, "No such File object; check the file's id"),
        (&["upload", "missing.pdf"], 2, "cannot read \"missing.pdf\""),
        (&["upload", "a.pdf", "--provider", "a"], 2, "only to openai-responses"),
    ] {
        let (status, said) = run(args).await;
        assert!(status == code && said.contains(words), "{status} {said}");
    }
}
