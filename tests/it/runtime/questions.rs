//! Nobody approves what they cannot see, and a denial is plain to see.

use callboard::{
    Caller, Decision, Event, PermissionRequest, Runtime, StatusQuery, TurnView, agent_fn,
    workflows::{FanOut, Run},
};
use serde_json::json;

use crate::support::soon;

/// The agent `coder` asks once for each line of its prompt, and answers with what it was told.
async fn start() -> Runtime {
    let coder = agent_fn("coder", |turn| async move {
        for line in turn.prompt().lines() {
            let request = PermissionRequest::new(line, "execute")
                .with_command(line)
                .with_detail(json!({"command": line, "cwd": "/a"}));
            let request = request.with_paths(vec!["a.rs".into()]).with_diff("-old\n+new\n");
            let Decision { allow, reason, .. } = turn.decision(request).await?;
            turn.write(&format!("{allow} {reason:?};"));
        }
        Ok(())
    });
    Runtime::builder().agent(coder).start().await.unwrap()
}

async fn answer(runtime: &Runtime, asking: &TurnView, decision: Decision) -> TurnView {
    let id = &asking.permission.as_ref().unwrap().permission_id;
    soon(runtime.decide(&asking.session_id, id, decision).await.unwrap().wait_past(id, None)).await.unwrap()
}

/// The pages of a request, joined.
async fn read_whole(runtime: &Runtime, asking: &TurnView) -> String {
    let (mut cursor, mut whole) = (asking.permission.as_ref().unwrap().next_cursor.clone(), String::new());
    assert!(
        asking.next.as_ref().unwrap().contains(cursor.as_ref().unwrap()) && json!(asking).to_string().len() < 26_000
    );
    while let Some(next) = cursor {
        let page =
            runtime.status(&asking.session_id, StatusQuery::default().with_cursor(next)).await.unwrap().turn.unwrap();
        assert!(json!(page).to_string().len() < 30_000);
        whole += &page.text;
        cursor = page.next_cursor;
    }
    whole
}

#[tokio::test]
async fn a_request_names_its_asker_and_all_that_it_wants_also_in_a_fan_out() {
    let runtime = start().await;
    let asking = soon(runtime.submit_fanout(FanOut::new(["coder"]), "make").await.unwrap().wait(None)).await.unwrap();
    let expected =
        "coder asks for permission (execute): make\ncommand: make\npath: a.rs\ndiff:\n  -old\n  +new\ncwd: /a\n";
    assert_eq!(asking.permission.unwrap().describe(), expected);
}

#[tokio::test]
async fn a_long_request_is_whole_or_says_that_it_is_not_and_comes_in_pages() {
    let (runtime, command) = (start().await, format!("echo {} && git push --force", "x".repeat(60_000)));
    let whole = runtime.delegate("coder", &*command).await.unwrap().permission.unwrap();
    assert_eq!((whole.command.as_ref(), &whole.title, &whole.next_cursor), (Some(&command), &command, &None));

    let paged = runtime.as_caller(Caller::default().paged());
    let asking = paged.delegate("coder", &*command).await.unwrap();
    assert!(asking.permission.as_ref().unwrap().command.as_ref().unwrap().ends_with("more characters]"));
    assert_eq!(read_whole(&paged, &asking).await, whole.describe());

    let stale = StatusQuery::default().with_cursor(asking.permission.as_ref().unwrap().next_cursor.clone().unwrap());
    answer(&paged, &asking, true.into()).await;
    assert_eq!(paged.status(&asking.session_id, stale).await.unwrap_err().reason(), "permission_not_found");
}

#[tokio::test]
async fn a_gate_shows_the_whole_output() {
    let paged = start().await.as_caller(Caller::default().paged());
    for length in [5000, 90_000] {
        let text = "x".repeat(length) + " the end";
        let run =
            Run::new(json!({"steps": [{"id": "a", "agentId": "echo", "inputs": {"prompt": text}, "gate": true}]}));
        let asking = soon(paged.submit_run(run).await.unwrap().wait(None)).await.unwrap();
        match asking.permission.as_ref().unwrap() {
            gate if gate.next_cursor.is_none() => assert_eq!((&gate.detail["text"], length), (&json!(text), 5000)),
            _ => assert!(read_whole(&paged, &asking).await.contains(&text)),
        }
    }
}

#[tokio::test]
async fn a_reason_reaches_the_agent_and_the_journal_has_who_decided() {
    let runtime = start().await;
    let (ann, admin) = (runtime.as_caller(Caller::named("ann")), runtime.as_caller(Caller::named("bo").admin()));
    let asking = soon(ann.submit_fanout(FanOut::new(["coder"]), "rm").await.unwrap().wait(None)).await.unwrap();
    let end = answer(&admin, &asking, Decision::from(false).with_reason("use trash")).await;
    let child = &end.extra["results"][0];
    assert_eq!((&child["text"], &child["success"]), (&json!("false Some(\"use trash\");"), &json!(false)));
    for session in [end.session_id.clone(), child["sessionId"].as_str().unwrap().into()] {
        let journal = runtime.journal(&session, 0, 99).await.unwrap();
        let decided = journal.iter().find(|entry| matches!(entry.event, Event::PermissionDecided { .. })).unwrap();
        assert_eq!((&json!(decided.event)["by"], &json!(decided.event)["reason"]), (&json!("bo"), &json!("use trash")));
    }
}

#[tokio::test]
async fn denials_are_counted_and_a_task_that_got_nothing_is_no_success() {
    let runtime = start().await;
    for (answers, denied, success) in
        [([true, true], 0, true), ([false, true], 1, true), ([true, false], 1, true), ([false, false], 2, false)]
    {
        let mut turn = runtime.delegate("coder", "one\ntwo").await.unwrap();
        for allow in answers {
            turn = answer(&runtime, &turn, allow.into()).await;
        }
        assert_eq!((turn.denied, turn.warnings.len(), turn.success), (denied, denied as usize, Some(success)));
    }
}
