use super::*;
use crate::support::until;

async fn start(home: &Home, args: &[&str]) -> String {
    callboard(home, &[&["run", "--json"], args].concat()).await.json()["sessionId"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_session_is_named_by_its_id_the_end_of_it_or_last() {
    let home = home();
    let first = start(&home, &["one"]).await;
    start(&home, &["two"]).await;
    assert_eq!(callboard(&home, &["resume", "last", "recall"]).await.ok(), "two\n");
    assert_eq!(piped(&home, &["resume", &first], "recall\n").await.ok(), "one\n");
    assert_eq!(callboard(&home, &["resume", &first[28..], "recall"]).await.ok(), "one|recall\n");
    callboard(&home, &["resume", "nothing", "hi"]).await.fails(1, "callboard sessions list");
}

#[tokio::test]
async fn list_and_show_give_what_the_tools_give() {
    let home = home();
    let (first, second) = (start(&home, &["舞台"]).await, start(&home, &["-a", "echo", "two"]).await);
    let mut server = home.serve().await;
    let page = callboard(&home, &["sessions", "list", "-n", "1", "--json"]).await.json();
    assert_eq!(page, server.call("sessions_list", json!({"limit": 1})).await);
    assert_eq!(last(&home).await, server.call("sessions_status", json!({"sessionId": second})).await);

    let rest = callboard(&home, &["sessions", "list", "--cursor", page["nextCursor"].as_str().unwrap()]).await;
    assert_has(rest.ok(), &[&format!("{first}  w "), "idle", "舞台"]);
    assert!(!rest.out.contains(&second));
    assert_has(
        callboard(&home, &["sessions", "show", &first]).await.ok(),
        &["status   idle", "7 tokens in", "\n舞台\n"],
    );
}

#[tokio::test]
async fn export_gives_a_transcript_or_the_whole_journal() {
    let home = home();
    let id = start(&home, &["report"]).await;
    callboard(&home, &["resume", &id, "ask edit"]).await.fails(1, "was denied");
    callboard(&home, &["resume", &id, "fail"]).await.fails(1, "busy");
    let parts = ["## Prompt, ", "> hmm", "- [>] look", "**Tool call:** ls", "```\na b\n```", "reported"];
    let transcript = callboard(&home, &["sessions", "export", &id]).await;
    assert_has(transcript.ok(), &parts);
    assert_has(transcript.ok(), &["**Permission, denied:** do edit", "**Error:** "]);

    let export = callboard(&home, &["sessions", "export", &id, "--json"]).await.json();
    let journal = export["journal"].as_array().unwrap();
    assert_eq!(export["session"]["id"], id);
    assert!(journal.iter().zip(1..).all(|(entry, seq)| entry["seq"] == seq));
    assert_eq!(journal.iter().filter(|entry| entry["event"]["type"] == "finished").count(), 3);
}

#[tokio::test]
async fn cancel_reaches_a_turn_in_another_process() {
    let home = home();
    let running = waiting(&home).await;
    assert_eq!(callboard(&home, &["sessions", "cancel", "last", "--json"]).await.json()["cancelled"], true);
    ended(running).await.fails(1, "cancelled");
    assert_eq!(callboard(&home, &["sessions", "cancel", "last", "--json"]).await.json()["cancelled"], false);
}

#[tokio::test]
async fn permit_answers_a_servers_question() {
    let home = home();
    let mut server = home.serve().await;
    for (flag, text) in [("--allow", "<allow_once>"), ("--deny", "<reject_once>")] {
        let id = server.call("tasks_delegate", json!({"prompt": "ask edit"})).await["sessionId"].clone();
        assert_has(
            callboard(&home, &["sessions", "show", "last"]).await.ok(),
            &["w asks for permission (edit): do edit", "path: a"],
        );
        callboard(&home, &["sessions", "permit", "last"]).await.fails(2, "--allow");
        callboard(&home, &["sessions", "permit", "last", "another-id", flag]).await.fails(1, "another-id");
        callboard(&home, &["sessions", "permit", "last", flag]).await.ok();
        until(async || server.call("sessions_status", json!({"sessionId": id})).await["done"] == true).await;
        assert_eq!(last(&home).await["text"], text);
    }
    callboard(&home, &["sessions", "permit", "last", "--allow"]).await.fails(1, "not waiting");
    callboard(&home, &["resume", "last", "more"]).await.fails(1, "is closed");
}

#[tokio::test]
async fn rm_removes_every_named_session_or_none() {
    let home = home();
    let (first, second) = (start(&home, &["one"]).await, start(&home, &["two"]).await);
    callboard(&home, &["sessions", "rm", &first, "slip"]).await.fails(1, "slip");
    let removed = callboard(&home, &["sessions", "rm", &first, "last", &second, "--json"]).await.json();
    assert_eq!(removed, json!({"removed": [first, second]}));
    assert_eq!(callboard(&home, &["sessions"]).await.ok(), "");
}

#[tokio::test]
async fn pruned_sessions_still_show_in_the_usage() {
    let home = home();
    callboard(&home, &["usage"]).await.fails(0, "no turn has run yet");
    for agent in ["echo", "echo", "w"] {
        callboard(&home, &["run", "-a", agent, "hi"]).await.ok();
    }
    let prune = async |more: &[&str]| callboard(&home, &[&["sessions", "prune", "--older-than"], more].concat()).await;
    prune(&["30"]).await.fails(2, "s, m, h or d");
    prune(&["30d"]).await.fails(0, "removed 0 sessions");
    assert_eq!(prune(&["0s", "--dry-run"]).await.ok().lines().count(), 3);
    assert_eq!(prune(&["0s", "--json"]).await.json()["removed"].as_array().unwrap().len(), 3);
    callboard(&home, &["sessions", "list"]).await.fails(0, "there are no sessions");

    assert_has(callboard(&home, &["usage"]).await.ok(), &["AGENT  TURNS", "echo   2", "total  3"]);
    let rows = &callboard(&home, &["usage", "--by", "caller", "--since", "7d", "--json"]).await.json()["rows"];
    assert!(rows[0]["key"] == "local" && rows[0]["turns"] == 3, "{rows}");
    callboard(&home, &["usage", "--since", "7"]).await.fails(2, "such as 7d");
}
