//! The real binary, killed and in company.

use std::{collections::HashMap, time::Duration};

use callboard::{Event, ListQuery, Runtime, SessionId, StatusQuery, TurnId, store::SqliteStore};
use futures::future::join_all;
use serde_json::{Value, json};

use super::database;
use crate::support::{Home, Model, Server, until};

const SEED: u64 = 0x00c0_ffee;
const KILLERS: u64 = 2;
const KILLS_EACH: u64 = 100;

#[tokio::test]
async fn after_a_kill_the_running_turn_is_interrupted_the_queued_one_runs_and_the_conversation_goes_on() {
    let model = Model::start().await;
    let home = Home::new(model.config(json!({})));
    let mut server = home.serve().await;
    let id = server.session("model").await;
    server.call("sessions_prompt", json!({"sessionId": id, "prompt": "one"})).await;
    let running = server.call("sessions_prompt", json!({"sessionId": id, "prompt": "hang", "waitMs": 0})).await;
    let running = json!({"sessionId": id, "requestId": running["requestId"]});
    until(async || server.call("sessions_status", running.clone()).await["activity"] == "answering").await;
    server.call("sessions_prompt", json!({"sessionId": id, "prompt": "recall", "waitMs": 0})).await;
    server.child.kill().await.unwrap();

    let mut server = home.serve().await;
    let turn = server.call("sessions_status", running).await;
    assert!(turn["stopReason"] == "interrupted" && turn["text"] == "so far", "{turn}");
    assert_eq!(turn["failure"]["data"], json!({"type": "TRANSPORT", "retryable": true, "reason": "interrupted"}));
    let queued = server.call("sessions_status", json!({"sessionId": id, "waitMs": 30_000})).await;
    assert_eq!(queued["text"], "one|one|hang|so far|recall");
    assert_eq!(model.heard(), ["one", "hang", "recall"]);
}

/// Keeps calls in flight until a random moment, kills the server, and returns each prompt with what was reported of it.
async fn traffic_and_kill(
    home: &Home,
    sessions: &[Value],
    name: String,
    random: &mut fastrand::Rng,
) -> Vec<(String, Value)> {
    let mut server = Server::spawn(home.command(&["serve"]));
    let (mut prompts, mut reports) = (HashMap::new(), Vec::new());
    // One life in ten is cut short during start-up and recovery.
    if random.u8(..10) > 0 {
        server.initialize(json!({})).await;
    }
    let life = tokio::time::sleep(Duration::from_micros(random.u64(..120_000)));
    let mut life = std::pin::pin!(life);
    let mut note = |reply: Value, prompts: &HashMap<u64, String>| {
        let prompt = reply["id"].as_u64().and_then(|id| prompts.get(&id));
        reports.extend(prompt.map(|prompt| (prompt.clone(), reply["result"]["structuredContent"].clone())));
    };
    for in_flight in 1.. {
        let prompt = format!("slow {} {name}-{in_flight}", random.u8(..30));
        let wait = random.choice([0, 0, 10_000]).unwrap();
        let session = random.choice(sessions).unwrap();
        let id = match random.u8(..10) {
            0 => server.start("sessions_cancel", json!({"sessionId": session})).await,
            1..4 => server.start("tasks_delegate", json!({"prompt": prompt, "waitMs": wait})).await,
            _ => server.start("sessions_prompt", json!({"sessionId": session, "prompt": prompt, "waitMs": wait})).await,
        };
        prompts.insert(id, prompt);
        if in_flight >= 6 {
            tokio::select! {
                biased;
                () = &mut life => break,
                reply = server.read() => note(reply.expect("the server died by itself"), &prompts),
            }
        }
    }
    server.child.kill().await.unwrap();
    while let Some(reply) = server.read_whole().await {
        note(reply, &prompts);
    }
    reports
}

async fn all_sessions(runtime: &Runtime) -> Vec<SessionId> {
    let (mut query, mut ids) = (ListQuery::default(), Vec::new());
    query.limit = Some(1000);
    loop {
        let page = runtime.list(query.clone()).await.unwrap();
        ids.extend(page.sessions.into_iter().map(|session| session.session_id));
        query.cursor = page.next_cursor;
        if query.cursor.is_none() {
            return ids;
        }
    }
}

#[tokio::test]
async fn two_hundred_kills_under_traffic_lose_nothing_and_leave_nothing_running() {
    let model = Model::start().await;
    let home = Home::new(model.config(json!({})));
    let (mut server, mut sessions) = (home.serve().await, Vec::new());
    for _ in 0..12 {
        sessions.push(server.session("model").await);
    }
    server.finish().await;
    let killer = async |index: u64| {
        let (mut random, mut reports) = (fastrand::Rng::with_seed(SEED + index), Vec::new());
        for life in 0..KILLS_EACH {
            reports.extend(traffic_and_kill(&home, &sessions, format!("{index}-{life}"), &mut random).await);
        }
        reports
    };
    let reports = join_all((0..KILLERS).map(killer)).await.concat();

    let mut last = home.serve().await;
    let store = SqliteStore::open(database(&home)).await.unwrap();
    let reader = Runtime::builder().store(store).start().await.unwrap();
    // The shared sessions come first, since one that is still active can move between the pages of a list.
    for session in sessions.into_iter().chain(all_sessions(&reader).await.iter().map(|id| json!(id))) {
        let status = last.call("sessions_status", json!({"sessionId": session, "waitMs": 30_000})).await;
        assert_ne!(status["done"], false, "a turn was left running");
    }
    let mut turns: HashMap<TurnId, (String, u32, u32)> = HashMap::new();
    for session in all_sessions(&reader).await {
        for entry in reader.journal(&session, 0, usize::MAX).await.unwrap() {
            let Some((prompt, starts, ends)) = entry.request_id.map(|turn| turns.entry(turn).or_default()) else {
                continue;
            };
            match entry.event {
                Event::Accepted(input) => prompt.clone_from(&input.prompt),
                Event::Started => *starts += 1,
                // It had reached no agent.
                Event::Suspended => *starts -= 1,
                Event::Finished(_) => *ends += 1,
                _ => {}
            }
        }
    }
    assert!(turns.values().all(|(_, starts, ends)| *starts <= 1 && *ends == 1));
    let heard = model.heard();
    assert_eq!(heard.iter().collect::<std::collections::HashSet<_>>().len(), heard.len(), "a prompt ran twice");

    let (mut accepted, mut interrupted) = (0, 0);
    for (prompt, report) in &reports {
        assert!(
            report.get("error").is_none()
                || ["overloaded", "interrupted"].iter().any(|reason| report["data"]["reason"] == *reason),
            "{report}"
        );
        let Some(id) = report["requestId"].as_str() else { continue };
        assert_eq!(turns.get(&id.into()).map(|turn| &turn.0), Some(prompt));
        let named = StatusQuery::default().with_request(id.into());
        let stored = reader.status(&report["sessionId"].as_str().unwrap().into(), named).await.unwrap().turn.unwrap();
        if report["done"] == true {
            assert_eq!((&report["text"], &report["stopReason"]), (&json!(stored.text), &json!(stored.stop_reason)));
        }
        accepted += 1;
        interrupted += u32::from(stored.failure.is_some());
    }
    eprintln!("{} turns stored, {accepted} acknowledged, {interrupted} of those interrupted", turns.len());
    assert!(accepted > 50 && interrupted > 10, "the kills must land on real traffic");
}

#[tokio::test]
async fn four_processes_create_and_share_one_file_without_a_lock_error() {
    let home = Home::new(json!({"limits": {"maxQueuedPrompts": 50}}));
    let mut servers = join_all((0..4).map(|_| home.serve())).await;
    let shared = servers[0].session("echo").await;
    let work = async |server: &mut Server| {
        for round in 0..5 {
            let mut calls = vec![server.start("sessions_prompt", json!({"sessionId": shared, "prompt": "hi"})).await];
            for _ in 0..19 {
                calls.push(server.start("tasks_delegate", json!({"agentId": "echo", "prompt": "hi"})).await);
            }
            for call in calls {
                let turn = server.result(call).await;
                assert_eq!(turn["text"], "hi", "round {round}: {turn}");
            }
        }
    };
    join_all(servers.iter_mut().map(work)).await;
    let listed = servers[3].call("sessions_list", json!({"limit": 1000})).await;
    assert_eq!(listed["sessions"].as_array().unwrap().len(), 4 * 5 * 19 + 1);
}
