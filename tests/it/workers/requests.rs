//! What a request for permission carries, and what the worker hears of the decision.

use callboard::{Decision, Permission, StopReason};

use super::*;

async fn asked(steps: Value) -> Permission {
    Rig::new(&[]).await.task(play(steps)).await.permission.unwrap()
}

async fn deny(rig: &Rig, asked: &TurnView, reason: &str) -> TurnView {
    let (id, decision) = (&asked.permission.as_ref().unwrap().permission_id, Decision::from(false).with_reason(reason));
    soon(rig.runtime.decide(&asked.session_id, id, decision).await.unwrap().finished()).await.unwrap()
}

#[tokio::test]
async fn a_request_has_the_diff_of_its_earlier_call_and_every_path() {
    let content = json!([
        {"type": "diff", "path": "/a", "oldText": "one\ntwo\n", "newText": "one\nthree\n"},
        {"type": "diff", "path": "/b", "newText": "new\n"},
    ]);
    let request = json!({"toolCallId": "1", "title": "Edit files", "locations": [{"path": "/c"}], "content": []});
    let permission = asked(json!([call("1", "edit", json!({"content": content})), {"ask": request}])).await;
    assert_eq!((permission.title.as_str(), permission.kind.as_str(), permission.command), ("Edit files", "edit", None));
    assert_eq!(permission.paths, ["/a", "/b", "/c"]);
    let diff = "--- /a\n+++ /a\n@@ -1,2 +1,2 @@\n one\n-two\n+three\n--- /dev/null\n+++ /b\n@@ -0,0 +1 @@\n+new\n";
    assert_eq!(permission.diff.unwrap(), diff);
}

#[tokio::test]
async fn a_command_is_whole_wherever_the_agent_puts_it() {
    let long = format!("echo {}\ntrue && git push --force", "x".repeat(20_000));
    let table = [
        (json!({"title": long}), json!({}), long.as_str()),
        (json!({"rawInput": {"command": long}}), json!({"rawInput": {}}), &long),
        (json!({"rawInput": {"command": "ls"}}), json!({"rawInput": {"command": "rm a"}}), "rm a"),
        (json!({}), json!({"rawInput": {"command": ["sh", "-c", "echo 'a'"]}}), r"sh -c 'echo '\''a'\'''"),
    ];
    let rig = Rig::with(&[], json!({}), json!({"limits": {"maxResultChars": null}})).await;
    for (earlier, mut request, expected) in table {
        request["toolCallId"] = "1".into();
        let turn = rig.task(play(json!([call("1", "execute", earlier), {"ask": request}]))).await;
        assert_eq!(turn.permission.unwrap().command.unwrap(), expected);
    }
}

#[tokio::test]
async fn a_withdrawn_request_makes_way_for_the_next_and_is_no_denial() {
    let rig = Rig::new(&[]).await;
    let steps = json!([
        {"post": 900, "call": call("first", "edit", json!({}))},
        {"await": "withdraw"},
        {"method": "$/cancel_request", "params": {"requestId": 900}},
        {"ask": call("second", "edit", json!({}))},
    ]);
    let asked = rig.task(play(steps)).await;
    let turn = rig.runtime.turn(&asked.session_id, &asked.request_id).await.unwrap();
    rig.cue("withdraw");
    let next = soon(turn.wait_past(&asked.permission.unwrap().permission_id, None)).await.unwrap().permission.unwrap();
    assert_eq!(next.title, "second");
    rig.runtime.permit(&asked.session_id, &next.permission_id, true).await.unwrap();
    let turn = soon(turn.finished()).await.unwrap();
    assert_eq!((turn.denied, &turn.receipt.as_ref().unwrap()["permissions"]["denied"]), (0, &json!([])));
    assert_eq!(turn.receipt.as_ref().unwrap()["permissions"]["withdrawn"][0]["title"], "first");
    let journal = rig.runtime.journal(&asked.session_id, 0, 100).await.unwrap();
    let withdrawn =
        |entry: &callboard::Entry| matches!(entry.event, callboard::Event::PermissionDecided { withdrawn: true, .. });
    assert_eq!(journal.into_iter().filter(withdrawn).count(), 1);
    assert_has(
        std::fs::read_to_string(rig.folder.path().join("heard")).unwrap(),
        &[r#""id":900,"error":{"code":-32800"#],
    );
}

#[tokio::test]
async fn one_sessions_open_requests_do_not_get_anothers_denied() {
    let rig = Rig::new(&[]).await;
    let mut steps: Vec<_> =
        (1000..1257).map(|id| json!({"post": id, "call": {"toolCallId": id.to_string()}})).collect();
    steps.push("until cancelled".into());
    let flood = rig.runtime.submit_task("w", play(steps.into())).await.unwrap();
    let heard = || std::fs::read_to_string(rig.folder.path().join("heard")).unwrap_or_default();
    until(async || heard().contains(r#""id":1256,"result":{"outcome":{"outcome":"selected""#)).await;
    assert_eq!(rig.task("ask edit").await.stop_reason, StopReason::Permission);
    flood.cancel().await.unwrap();
    assert_has(soon(flood.finished()).await.unwrap().warnings.join("\n"), &["256 requests open"]);
}

#[tokio::test]
async fn a_denials_reason_is_steered_into_the_turn() {
    let rig = Rig::new(&["--steering"]).await;
    let asked = rig.task(play(json!([{"ask": call("1", "edit", json!({}))}]))).await;
    assert_eq!(deny(&rig, &asked, "use the staging copy").await.text, "reject_once");
    assert_has(&rig.heard("_session/steering")[0]["prompt"][0]["text"], &["use the staging copy"]);
    assert_eq!(rig.heard("session/prompt").len(), 1);
}

#[tokio::test]
async fn a_denials_reason_is_a_further_prompt_for_an_agent_that_cannot_be_steered_or_gives_up() {
    for (flags, stop_reason) in [(&[][..], "end_turn"), (&["--steering"], "cancelled")] {
        let rig = Rig::new(flags).await;
        let asked = rig.task(play(json!([{"ask": call("1", "edit", json!({}))}, answer(stop_reason)]))).await;
        let turn = deny(&rig, &asked, "not today").await;
        let told = "Your request \"1\" was denied, with this reason: not today";
        assert_eq!((&turn.text, &turn.stop_reason), (&format!("reject_once\n\n{told}"), &StopReason::EndTurn));
    }
}
