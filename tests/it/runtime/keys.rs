//! An idempotency key joins a repeat, and nothing else.

use callboard::{NewSession, Prompt, Runtime};
use serde_json::json;

use super::{Scripted, hang, session};

fn keyed(model: &str) -> Prompt {
    Prompt::new("1").with_idempotency_key("key").with_params(|params| params.model = Some(model.into()))
}

async fn assert_only_a_repeat_joins(runtime: &Runtime, folder: &std::path::Path) {
    let at = |name: &str| NewSession::from("actor").with_cwd(folder.join(name));
    let in_metadata = |model: &str| at("a").with_metadata("runtimeParams", json!({"model": model}));
    let bare = || Prompt::new("1").with_idempotency_key("key");
    for (session, prompt, differs) in [
        (at("a"), keyed("m").with_timeout(crate::support::PATIENCE), None),
        (at("b/../a").with_metadata("attempt", 2), keyed("m"), None),
        (in_metadata("m"), bare(), None),
        (at("b"), keyed("m"), Some("another cwd")),
        ("actor".into(), keyed("m"), Some("another cwd")),
        (at("a"), keyed("other"), Some("another model")),
        (in_metadata("other"), bare(), Some("another model")),
        (at("a"), keyed("m").with_output_schema(json!({"type": "number"})), Some("another outputSchema")),
        (at("a").with_workspace(callboard::workspaces::Workspace::Isolated), keyed("m"), Some("another workspace")),
        (at("a"), keyed("m").with_check("test"), Some("another check")),
        (at("a"), Prompt::new("2").with_idempotency_key("key"), Some("another prompt")),
    ] {
        match (runtime.delegate(session, prompt).await, differs) {
            (Ok(turn), None) => assert_eq!(turn.text, "1"),
            (Err(error), Some(what)) => {
                assert!(error.reason() == "invalid_arguments" && error.message().contains(what), "{error}")
            }
            (result, _) => panic!("{differs:?}: {result:?}"),
        }
    }
}

#[tokio::test]
async fn a_key_with_another_folder_model_or_schema_is_refused_whether_or_not_there_is_room() {
    let (folder, agent) = (tempfile::tempdir().unwrap(), Scripted::default());
    let folder = dunce::canonicalize(folder.path()).unwrap();
    ["a", "b"].iter().for_each(|name| std::fs::create_dir(folder.join(name)).unwrap());
    let runtime = agent.builder().limits(|limits| limits.max_concurrent_requests = 1).start().await.unwrap();
    let first = || runtime.delegate(NewSession::from("actor").with_cwd(folder.join("a")), keyed("m"));
    first().await.unwrap();
    assert_only_a_repeat_joins(&runtime, &folder).await;
    hang(&runtime, &session(&runtime).await).await;
    assert_only_a_repeat_joins(&runtime, &folder).await;

    std::fs::remove_dir(folder.join("a")).unwrap();
    assert_eq!(first().await.unwrap().text, "1");
    assert_eq!(agent.notes().iter().filter(|note| *note == "1").count(), 1);
}

#[tokio::test]
async fn a_key_in_a_session_is_refused_with_another_model() {
    let runtime = Scripted::default().builder().start().await.unwrap();
    let id = session(&runtime).await;
    let first = runtime.prompt(&id, keyed("m")).await.unwrap();
    assert_eq!(runtime.prompt(&id, keyed("m")).await.unwrap().request_id, first.request_id);
    assert_eq!(runtime.prompt(&id, keyed("other")).await.unwrap_err().reason(), "invalid_arguments");
}
