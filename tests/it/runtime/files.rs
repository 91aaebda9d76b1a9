use std::path::Path;

use callboard::{Caller, NewSession, Prompt, Result, Runtime};
use serde_json::{Value, json};

use super::Scripted;

async fn attach(runtime: &Runtime, cwd: &Path, file: &str) -> Result<Value> {
    let turn =
        runtime.delegate(NewSession::from("actor").with_cwd(cwd), Prompt::new("attached").with_file(file)).await?;
    Ok(serde_json::from_str::<Value>(&turn.text).unwrap()[0].take())
}

#[tokio::test]
async fn files_become_parts_by_their_content() {
    let folder = tempfile::tempdir().unwrap();
    let runtime =
        Scripted::default().builder().limits(|limits| limits.max_attachment_bytes = 100).start().await.unwrap();
    let text = Ok(json!({"type": "text", "text": "File f:\né"}));
    let cases: [(&[u8], Result<Value, &str>); 7] = [
        ("é".as_bytes(), text.clone()),
        (b"\xef\xbb\xbf\xc3\xa9", text.clone()),
        (b"\xff\xfe\xe9\0", text),
        (
            b"\x89PNG\r\n\x1a\n",
            Ok(json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}})),
        ),
        (
            b"%PDF-1",
            Ok(json!({"type": "file", "file": {"filename": "f", "file_data": "data:application/pdf;base64,JVBERi0x"}})),
        ),
        (b"caf\xe9 au lait", Err("save it as UTF-8")),
        (&[b'x'; 101], Err("maxAttachmentBytes")),
    ];
    for (bytes, expected) in cases {
        std::fs::write(folder.path().join("f"), bytes).unwrap();
        match (attach(&runtime, folder.path(), "f").await, expected) {
            (Err(error), Err(cause)) => assert!(error.message().contains(cause), "{error}"),
            (part, expected) => assert_eq!(part.unwrap(), expected.unwrap()),
        }
    }
    assert!(attach(&runtime, folder.path(), ".").await.unwrap_err().message().contains("not a regular file"));
}

#[cfg(unix)]
#[tokio::test]
async fn paths_stay_inside_the_roots_after_links() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("root");
    std::fs::create_dir(&root).unwrap();
    std::fs::write(root.join("in"), "in").unwrap();
    std::fs::write(folder.path().join("out"), "out").unwrap();
    std::os::unix::fs::symlink("../out", root.join("link")).unwrap();

    let rooted = Scripted::default().builder().root(&root).start().await.unwrap();
    let outside = |result: Result<Value>| result.unwrap_err().message().contains("outside the allowed folders");
    attach(&rooted, &root, "in").await.unwrap();
    assert!(!outside(attach(&rooted, &root, "missing").await));
    for file in ["link", "../out", "../missing"] {
        assert!(outside(attach(&rooted, &root, file).await), "{file}");
    }
    assert!(outside(attach(&rooted, folder.path(), "root/in").await));

    let unrooted = Scripted::default().builder().start().await.unwrap();
    attach(&unrooted, &root, "link").await.unwrap();
    assert!(outside(attach(&unrooted.as_caller(Caller::default().remote()), &root, "in").await));
}
