use std::time::Duration;

use callboard::{
    Caller, ErrorKind, Event, ListQuery, NewSession, Prompt, Runtime, RuntimeEvent, SessionStatus, StatusQuery,
    StopReason,
};
use futures::{StreamExt, TryStreamExt};
use serde_json::json;

use super::{Scripted, hang, session, status};
use crate::support::{PATIENCE, soon};

async fn start() -> (Scripted, Runtime) {
    let agent = Scripted::default();
    (agent.clone(), agent.builder().start().await.unwrap())
}

#[tokio::test]
async fn a_conversation_goes_through_each_status_and_calls_each_hook_once() {
    let (agent, runtime) = start().await;
    let id = session(&runtime).await;
    let state = async || status(&runtime, &id).await.session.status;
    assert_eq!(state().await, SessionStatus::Active);
    assert_eq!(runtime.prompt(&id, "one").await.unwrap().text, "ONE");
    assert_eq!(state().await, SessionStatus::Idle);

    let error = runtime.prompt(&id, "fail").await.unwrap_err();
    assert!(error.session_id() == Some(&id) && error.request_id().is_some());
    assert_eq!(state().await, SessionStatus::Failed);
    assert_eq!(status(&runtime, &id).await.turn.unwrap().failure, Some(error));
    assert_eq!(runtime.prompt(&id, "recall").await.unwrap().text, "one|ONE");

    for id in [&id, &id, &"unknown".into()] {
        runtime.close(id, Some("done")).await.unwrap();
    }
    assert_eq!(state().await, SessionStatus::Closed);
    assert_eq!(runtime.prompt(&id, "more").await.unwrap_err().reason(), "session_closed");
    assert_eq!(agent.notes(), ["created", "one", "fail", "recall", "closed"]);
}

#[tokio::test]
async fn a_delegated_task_closes_its_session_and_echo_is_never_the_default() {
    let (agent, runtime) = start().await;
    let turn = runtime.delegate(NewSession::default(), "hi").await.unwrap();
    assert_eq!((turn.agent_id.as_str(), turn.success), ("actor", Some(true)));
    assert_eq!(status(&runtime, &turn.session_id).await.session.status, SessionStatus::Closed);
    runtime.shutdown(PATIENCE).await;
    assert_eq!(agent.notes(), ["created", "hi", "closed"]);

    let bare = Runtime::builder().start().await.unwrap();
    assert_eq!(bare.delegate(NewSession::default(), "hi").await.unwrap_err().kind(), ErrorKind::Config);
    assert_eq!(bare.delegate("echo", "hi").await.unwrap().text, "hi");
    assert_eq!(bare.delegate("nobody", "hi").await.unwrap_err().reason(), "agent_not_found");
}

#[tokio::test]
async fn cancel_drops_the_work_keeps_the_text_and_leaves_the_session_usable() {
    let (agent, runtime) = start().await;
    let id = session(&runtime).await;
    assert!(!runtime.cancel(&id, None).await.unwrap());
    let (running, queued) = (hang(&runtime, &id).await, runtime.submit(&id, "never").await.unwrap());
    assert!(runtime.cancel(&id, None).await.unwrap());
    assert_eq!(agent.notes(), ["created", "hang", "dropped", "told"]);

    let (running, queued) = (running.finished().await.unwrap(), queued.finished().await.unwrap());
    assert_eq!((running.text.as_str(), &running.stop_reason), ("so far", &StopReason::Cancelled));
    assert_eq!(queued.stop_reason, StopReason::Cancelled);
    assert_eq!(runtime.prompt(&id, "recall").await.unwrap().text, "hang|so far");
}

#[tokio::test]
async fn queued_prompts_run_in_order_and_one_can_be_cancelled_alone() {
    let (agent, runtime) = start().await;
    let id = session(&runtime).await;
    let first = hang(&runtime, &id).await;
    let queued =
        futures::future::try_join_all(["a", "b", "c"].map(|prompt| runtime.submit(&id, prompt))).await.unwrap();
    assert_eq!(queued[0].wait(Some(Duration::ZERO)).await.unwrap().activity.as_deref(), Some("queued"));
    assert!(queued[1].cancel().await.unwrap() && first.cancel().await.unwrap());
    assert_eq!(soon(queued[2].finished()).await.unwrap().text, "C");
    assert!(!first.cancel().await.unwrap());
    assert_eq!(agent.notes()[4..], ["a", "c"]);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_stops_a_running_or_queued_turn_and_a_stale_timer_stops_nothing() {
    let (agent, runtime) = start().await;
    let id = session(&runtime).await;
    let within = |prompt: &str, seconds| Prompt::new(prompt).with_timeout(Duration::from_secs(seconds));
    runtime.prompt(&id, within("quick", 1)).await.unwrap();
    let running = runtime.submit(&id, within("hang", 20)).await.unwrap();
    let queued = runtime.prompt(&id, within("never", 10)).await.unwrap_err();
    assert!(queued.kind() == ErrorKind::Timeout && !running.wait(Some(Duration::ZERO)).await.unwrap().done);

    let error = running.finished().await.unwrap_err();
    assert!(error.kind() == ErrorKind::Timeout && error.is_retryable());
    assert_eq!(runtime.prompt(&id, "next").await.unwrap().text, "NEXT");
    assert_eq!(agent.notes()[2..], ["hang", "dropped", "told", "next"]);
}

#[tokio::test]
async fn a_panic_fails_its_own_turn_and_nothing_else() {
    let (_, runtime) = start().await;
    let (id, other) = (session(&runtime).await, session(&runtime).await);
    let bystander = hang(&runtime, &other).await;
    let error = runtime.prompt(&id, "panic").await.unwrap_err();
    assert!(error.kind() == ErrorKind::Internal && error.message().contains("on purpose"));
    assert_eq!(runtime.prompt(&id, "again").await.unwrap().text, "AGAIN");

    for (how, kind) in [("panic", ErrorKind::Internal), ("refuse", ErrorKind::Upstream)] {
        let refused = runtime.create_session(NewSession::from("actor").with_metadata("create", how)).await;
        assert_eq!(refused.unwrap_err().kind(), kind);
    }
    assert_eq!(runtime.health().await.unwrap().sessions.active, 2);
    assert!(!bystander.wait(Some(Duration::ZERO)).await.unwrap().done);
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_runs_out_gives_a_handle_and_the_turn_goes_on() {
    let (_, runtime) = start().await;
    let turn = runtime.delegate("actor", Prompt::new("hang").with_wait(Duration::from_secs(45))).await.unwrap();
    assert_eq!(
        (turn.done, turn.success, turn.text.as_str(), &turn.stop_reason),
        (false, None, "so far", &StopReason::Running)
    );
    assert!(turn.next.as_ref().unwrap().contains(turn.request_id.as_str()));

    let waiting = runtime.status(&turn.session_id, StatusQuery::default().with_wait(Duration::MAX));
    let (ended, _) = tokio::join!(waiting, runtime.cancel(&turn.session_id, None));
    assert_eq!(ended.unwrap().turn.unwrap().success, Some(false));
}

#[tokio::test]
async fn a_repeated_key_joins_the_first_turn_even_when_full() {
    let agent = Scripted::default();
    let runtime = agent.builder().limits(|limits| limits.max_concurrent_requests = 1).start().await.unwrap();
    let keyed = |prompt: &str| Prompt::new(prompt).with_idempotency_key("key");
    let first = runtime.submit_task("actor", keyed("hang")).await.unwrap();
    for _ in 0..2 {
        assert_eq!(runtime.submit_task("actor", keyed("hang")).await.unwrap().request_id(), first.request_id());
        assert_eq!(runtime.delegate("actor", keyed("other")).await.unwrap_err().reason(), "invalid_arguments");
        first.cancel().await.unwrap();
    }
    assert_eq!(agent.notes().iter().filter(|note| ["created", "hang"].contains(&note.as_str())).count(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_question_is_returned_at_once_and_denied_at_its_deadline() {
    let (_, runtime) = start().await;
    let id = session(&runtime).await;
    let asked = runtime.prompt(&id, "ask write\nand wipe").await.unwrap();
    let question = asked.permission.clone().unwrap();
    assert_eq!((&asked.stop_reason, question.title.as_str()), (&StopReason::Permission, "write ⏎ and wipe"));
    let turn = runtime.permit(&id, &question.permission_id, true).await.unwrap();
    assert_eq!(turn.wait(None).await.unwrap().text, "true");
    assert_eq!(runtime.permit(&id, &question.permission_id, true).await.unwrap_err().reason(), "permission_not_found");

    let ignored = runtime.submit(&id, "ask again").await.unwrap().finished().await.unwrap();
    assert!(ignored.text == "false" && ignored.warnings[0].contains("nobody answered"));
}

#[tokio::test]
async fn bad_input_is_refused_by_name_and_stores_nothing() {
    let (agent, runtime) = start().await;
    let deep = (0..101).fold(json!(1), |inner, _| json!([inner]));
    let session = |key: &str, value| NewSession::from("actor").with_metadata(key, value);
    for (session, prompt, reason, name) in [
        (session("a", json!(1)), Prompt::new(" "), "invalid_arguments", "prompt"),
        (session("a", json!(1)), Prompt::new("x".repeat((1 << 20) + 1)), "too_large", "maxPromptBytes"),
        (
            session("a", json!(1)),
            Prompt::new("x").with_params(|params| params.top_p = Some(2.0)),
            "invalid_arguments",
            "topP",
        ),
        (
            session("a", json!(1)),
            Prompt::new("x").with_output_schema(json!({"type": 5})),
            "invalid_arguments",
            "outputSchema",
        ),
        (session("a", json!("x".repeat(1 << 16))), Prompt::new("x"), "too_large", "maxMetadataBytes"),
        (session("a", deep), Prompt::new("x"), "too_large", "nests"),
        (
            session("runtimeParams", json!({"tempo": 1})),
            Prompt::new("x"),
            "invalid_arguments",
            "metadata.runtimeParams.tempo",
        ),
        (session("a", json!(1)).with_cwd("no/such/folder"), Prompt::new("x"), "invalid_arguments", "cwd"),
    ] {
        let error = runtime.delegate(session, prompt).await.unwrap_err();
        assert!(error.reason() == reason && error.message().contains(name), "{error}");
    }
    assert!(agent.notes().is_empty() && runtime.list(ListQuery::default()).await.unwrap().sessions.is_empty());
}

#[tokio::test]
async fn both_streams_show_a_turn_from_its_prompt_to_its_end() {
    let (_, runtime) = start().await;
    let everything = runtime.events();
    let turn = runtime.submit_task("actor", "hi").await.unwrap();
    let own: Vec<_> = soon(turn.events().try_collect()).await.unwrap();
    let events: Vec<_> = own.iter().map(|entry| &entry.event).collect();
    assert!(matches!(events[..], [Event::Accepted(_), Event::Started, Event::Text { .. }, Event::Finished(_)]));

    let followed: Vec<_> = soon(runtime.follow(turn.session_id(), 0).await.unwrap().try_collect()).await.unwrap();
    runtime.shutdown(PATIENCE).await;
    let entry = async |event| if let RuntimeEvent::Session { entry, .. } = event { Some(entry) } else { None };
    assert_eq!(soon(everything.filter_map(entry).collect::<Vec<_>>()).await, followed);
    assert!(followed[..4] == own && matches!(followed[4].event, Event::Closed { .. }));
}

#[tokio::test]
async fn a_named_caller_sees_only_its_own_sessions() {
    let (_, runtime) = start().await;
    let [ann, bo, admin] =
        [Caller::named("ann"), Caller::named("bo"), Caller::named("bo").admin()].map(|who| runtime.as_caller(who));
    let id = session(&ann).await;
    assert_eq!(bo.prompt(&id, "hi").await.unwrap_err().reason(), "session_not_found");
    assert_eq!(bo.cancel(&id, None).await.unwrap_err().reason(), "session_not_found");
    bo.close(&id, None).await.unwrap();
    assert_eq!(status(&admin, &id).await.session.status, SessionStatus::Active);
    assert_eq!(bo.list(ListQuery::default()).await.unwrap().sessions, []);

    let keyed = Prompt::new("hi").with_idempotency_key("key");
    let (hers, his) = (ann.delegate("actor", keyed.clone()).await.unwrap(), bo.delegate("actor", keyed).await.unwrap());
    assert_ne!(hers.session_id, his.session_id);
}

#[tokio::test(start_paused = true)]
async fn shutdown_refuses_new_work_and_interrupts_what_outlasts_its_grace() {
    let (_, runtime) = start().await;
    let (slow, asking) = (session(&runtime).await, session(&runtime).await);
    let slow = hang(&runtime, &slow).await;
    let question = runtime.prompt(&asking, "ask go").await.unwrap().permission.unwrap();
    let meanwhile = async {
        assert_eq!(runtime.delegate("actor", "new").await.unwrap_err().reason(), "shutting_down");
        assert!(!runtime.health().await.unwrap().healthy);
        runtime.permit(&asking, &question.permission_id, true).await.unwrap().finished().await.unwrap()
    };
    let ((), finished) = tokio::join!(biased; runtime.shutdown(Duration::from_secs(10)), meanwhile);
    assert_eq!(finished.text, "true");
    assert_eq!(slow.finished().await.unwrap_err().reason(), "interrupted");
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
}
