use callboard::StopReason;

use super::*;

#[tokio::test]
async fn a_policy_answers_with_the_once_option_of_the_right_kind() {
    let table = [
        ("allow", "execute", "<allow_once>", "granted"),
        ("deny", "read", "<reject_once>", "denied"),
        ("allow-reads", "search", "<allow_once>", "granted"),
    ];
    for (policy, kind, chosen, list) in table {
        let turn = Rig::with(&[], json!({"permissions": policy}), json!({})).await.task(format!("ask {kind}")).await;
        assert_eq!(turn.text, chosen);
        assert_eq!(
            turn.receipt.as_ref().unwrap()["permissions"][list],
            json!([{"title": format!("do {kind}"), "kind": kind}])
        );
    }
}

#[tokio::test]
async fn the_caller_decides_what_the_policy_does_not() {
    for (worker, kind) in [(json!({}), "read"), (json!({"permissions": "allow-reads"}), "fetch")] {
        let rig = Rig::with(&[], worker, json!({})).await;
        for (allow, chosen) in [(true, "<allow_once>"), (false, "<reject_once>")] {
            let asked = rig.task(format!("ask {kind}")).await;
            let permission = asked.permission.unwrap();
            assert_eq!((permission.title, permission.kind), (format!("do {kind}"), kind.into()));
            assert_eq!(permission.detail, json!({"path": "a"}));
            let turn = rig.runtime.permit(&asked.session_id, &permission.permission_id, allow).await.unwrap();
            assert_eq!(soon(turn.finished()).await.unwrap().text, chosen);
        }
    }
}

#[tokio::test]
async fn requests_made_together_are_put_one_by_one_and_hold_up_no_other_session() {
    let rig = Rig::new(&[]).await;
    let mut turn = rig.task("ask edit delete").await;
    assert_eq!(rig.task("meanwhile").await.text, "meanwhile");
    while let Some(permission) = turn.permission.clone() {
        let id = &permission.permission_id;
        let going_on = rig.runtime.permit(&turn.session_id, id, permission.kind == "edit").await.unwrap();
        turn = soon(going_on.wait_past(id, None)).await.unwrap();
    }
    assert_eq!(turn.text, "<allow_once> <reject_once>");
}

#[tokio::test]
async fn an_unanswered_request_is_denied_at_its_deadline_and_is_not_silence() {
    let rig = Rig::with(&[], json!({"silenceTimeoutMs": 2000}), json!({"limits": {"permissionTimeoutMs": 2500}})).await;
    let turn = soon(rig.runtime.submit_task("w", "ask execute").await.unwrap().finished()).await.unwrap();
    assert_eq!(turn.text, "<reject_once>");
    assert_has(turn.warnings.join("\n"), &["nobody answered"]);
}

#[tokio::test]
async fn a_cancel_answers_open_requests_with_cancelled() {
    let rig = Rig::new(&[]).await;
    let asked = rig.task("ask edit delete").await;
    assert_eq!(asked.stop_reason, StopReason::Permission);
    rig.runtime.cancel(&asked.session_id, None).await.unwrap();
    assert_eq!((rig.say(&asked.session_id, "next").await.text, rig.health().await.restarts), ("next".into(), 0));
    let heard = std::fs::read_to_string(rig.folder.path().join("heard")).unwrap();
    assert_eq!(heard.matches(r#"{"outcome":"cancelled"}"#).count(), 2);
}

#[tokio::test]
async fn a_crash_withdraws_the_open_request() {
    let rig = Rig::new(&[]).await;
    let asked = rig.task("ask edit").await;
    rig.kill().await;
    let turn = rig.runtime.turn(&asked.session_id, &asked.request_id).await.unwrap();
    assert_eq!(soon(turn.finished()).await.unwrap_err().reason(), "worker_crashed");
    assert!(rig.runtime.permit(&asked.session_id, &asked.permission.unwrap().permission_id, true).await.is_err());
}
