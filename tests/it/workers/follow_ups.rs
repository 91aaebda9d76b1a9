//! `fromSessionId`.

use callboard::{Caller, NewSession};

use super::*;
use crate::support::{
    Model,
    repository::{project, shell},
};

fn after(turn: &TurnView) -> NewSession {
    NewSession::default().following(turn.session_id.clone())
}

fn from(turn: &Value, prompt: &str) -> Value {
    json!({"fromSessionId": turn["sessionId"], "prompt": prompt})
}

#[tokio::test]
async fn a_finished_task_goes_on_in_the_workers_own_context_and_only_once() {
    let rig = Rig::new(&["--resume", "--close"]).await;
    let first = rig.runtime.delegate("w", "one").await.unwrap();
    let second = rig.runtime.delegate(after(&first), "two").await.unwrap();
    let third = rig.runtime.delegate(after(&second), "recall").await.unwrap();
    assert_eq!((third.text.as_str(), third.agent_id.as_str(), &third.warnings[..]), ("one|two", "w", &[][..]));

    // The worker's session has gone on, so another follow-up of the first gets only what that one had.
    let fork = rig.runtime.delegate(after(&first), "again").await.unwrap();
    assert_has(&fork.text, &["User: one\nAssistant: one\n</transcript>"]);
    assert_has(&fork.warnings[0], &["a follow-up has taken it over"]);
}

#[tokio::test]
async fn an_open_session_gives_up_its_context_and_goes_on_without_the_follow_ups_turns() {
    let rig = Rig::new(&[]).await;
    let first = rig.task("one").await;
    assert_eq!(rig.runtime.delegate(after(&first), "recall").await.unwrap().text, "one");
    let text = rig.say(&first.session_id, "two").await.text;
    assert!(text.contains("User: one") && !text.contains("recall"), "{text}");
}

#[tokio::test]
async fn a_source_that_is_busy_anothers_or_outside_the_roots_is_refused() {
    let rig = Rig::new(&[]).await;
    let session = rig.session().await;
    let running = rig.begin(&session, "wait").await;
    let new = || NewSession::default().following(session.clone());
    assert_eq!(rig.runtime.create_session(new()).await.unwrap_err().reason(), "session_busy");
    running.cancel().await.unwrap();
    let stranger = rig.runtime.as_caller(Caller::named("ann"));
    assert_eq!(stranger.create_session(new()).await.unwrap_err().reason(), "session_not_found");
    assert_has(rig.runtime.create_session(new().with_cwd("/")).await.unwrap_err(), &["leave out cwd"]);

    let placed = rig.runtime.create_session(NewSession::from("w").with_cwd(rig.folder.path())).await.unwrap();
    let remote = rig.runtime.as_caller(Caller::named("root").admin().remote());
    let refused = remote.create_session(NewSession::default().following(placed.session_id)).await;
    assert_has(refused.unwrap_err(), &["roots"]);
    rig.runtime.create_session(new()).await.unwrap();
}

#[cfg(unix)]
#[tokio::test]
async fn the_workspace_passes_to_the_follow_up_and_another_agent_sees_the_changes() {
    let worker = || scripted(&["--load"], json!({}));
    let home = Home::new(json!({"workers": {"w": worker(), "other": worker()}}));
    let (mut server, project) = (home.serve().await, project(home.path()));
    let job = json!({"agentId": "w", "prompt": "sh echo 42 > answer", "cwd": project, "workspace": "isolated"});
    let first = server.call("tasks_delegate", job).await;
    let mut hand_over = from(&first, "sh cat answer; echo more > notes");
    hand_over["agentId"] = "other".into();
    let second = server.call("tasks_delegate", hand_over).await;
    assert_eq!(
        (&second["text"], &second["workspace"]["path"]),
        (&json!("42\n"), &first["workspace"]["path"]),
        "{second}"
    );
    let told = heard(home.path(), "session/prompt").pop().unwrap().to_string();
    assert_has(told, &["You take over", "User: sh echo 42", "-41\\n+42"]);

    let unapplied =
        async |server: &mut Server| server.call("sessions_list", json!({"unapplied": true})).await["sessions"].take();
    let listed = unapplied(&mut server).await;
    assert_eq!((&listed[0]["sessionId"], &listed[1]), (&second["sessionId"], &Value::Null));
    let (source, heir) = (json!({"sessionId": first["sessionId"]}), second["sessionId"].as_str().unwrap());
    for refused in
        [server.call("sessions_discard", source).await, server.call("tasks_delegate", from(&first, "hi")).await]
    {
        assert_has(&refused["error"], &["has passed to", heir]);
    }
    printed(&home, &["sessions", "rm", first["sessionId"].as_str().unwrap()]).await;
    printed(&home, &["sessions", "apply", heir]).await;
    assert_eq!((shell(&project, "cat answer notes").as_str(), unapplied(&mut server).await), ("42\nmore\n", json!([])));

    // The copy went when it was applied, so the next one starts from the user's tree.
    assert_eq!(printed(&home, &["run", "--from", heir, "sh", "cat notes"]).await, "more");
}

#[tokio::test]
async fn a_model_has_the_conversation_up_to_the_follow_up_and_a_key_names_one_source() {
    let model = Model::start().await;
    let home = Home::new(model.config(json!({})));
    let mut server = home.serve().await;
    let session = json!({"sessionId": server.session("model").await, "prompt": "one"});
    let first = server.call("sessions_prompt", session.clone()).await;
    let heir = server.call("sessions_create", json!({"fromSessionId": first["sessionId"]})).await;
    server.call("sessions_prompt", session).await;
    let recalled = server.call("sessions_prompt", json!({"sessionId": heir["sessionId"], "prompt": "recall"})).await;
    assert_eq!(recalled["text"], "one|one|recall");

    let keyed = |turn: &Value| json!({"fromSessionId": turn["sessionId"], "prompt": "hi", "idempotencyKey": "k"});
    let once = server.call("tasks_delegate", keyed(&first)).await;
    assert_eq!(server.call("tasks_delegate", keyed(&first)).await["requestId"], once["requestId"]);
    assert_has(&server.call("tasks_delegate", keyed(&heir)).await["error"], &["another fromSessionId"]);
}
