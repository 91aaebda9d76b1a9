//! Removing and pruning. The public functions are cases of the contract, and the tests are of SQLite's files.

use std::{collections::HashSet, path::Path, time::Duration};

use callboard::{
    Builder, Caller, ListQuery, NewSession, Prune, Retention, Runtime, SessionId, agent_fn,
    store::SqliteStore,
    workflows::{FanOut, Run},
    workspaces::{Workspace, Workspaces},
};
use futures::{StreamExt, stream};
use serde_json::json;

use super::{contract::Backend, spending::team};
use crate::{
    release::fixture,
    runtime::{hang, session},
    support::{repository::project, soon, until},
};

async fn stored(runtime: &Runtime) -> HashSet<SessionId> {
    let page = runtime.list(ListQuery::default().with_limit(1000)).await.unwrap();
    page.sessions.into_iter().map(|session| session.session_id).collect()
}

fn everything() -> Prune {
    Prune::older_than(Duration::ZERO)
}

/// Text that does not compress.
fn noise(bytes: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(bytes).collect()
}

pub async fn removal_takes_every_descendant_and_nothing_that_only_claims_to_be_one(backend: &impl Backend) {
    let (a, b) = (backend.start(team()).await, backend.start(team()).await);
    let [ada, bob] = ["ada", "bob"].map(|name| b.as_caller(Caller::named(name)));
    let running = a.as_caller(ada.caller().clone()).submit_task("boss", "hi;deeper;hang").await.unwrap();
    until(async || stored(&a).await.len() == 5).await;
    let (id, mut others) = (running.session_id(), HashSet::new());
    for (caller, parent) in [(&ada, id.as_str()), (&bob, id.as_str()), (&bob, &noise(9000))] {
        let claim = NewSession::from("actor").with_metadata("parentSessionId", parent).with_metadata("\0", "\\u0000");
        others.insert(caller.delegate(claim, "hi").await.unwrap().session_id);
    }

    assert_eq!(bob.remove(id).await.unwrap_err().reason(), "session_not_found");
    ada.remove(id).await.unwrap();
    assert_eq!(stored(&a).await, others);
}

pub async fn pruning_leaves_what_is_running_waiting_unapplied_or_followed_up(backend: &impl Backend) {
    let scratch = tempfile::tempdir().unwrap();
    let writer = agent_fn("writer", |turn| async move {
        std::fs::write(turn.session().folder(None).join("new"), "text").unwrap();
        Ok("done")
    });
    let runtime = backend.start(team().agent(writer).workspaces(Workspaces::new(scratch.path().join("copies")))).await;

    let source = runtime.delegate("actor", "source").await.unwrap().session_id;
    let mut follow_up = NewSession::default();
    follow_up.from_session_id = Some(source.clone());
    let running = runtime.create_session(follow_up).await.unwrap().session_id;
    hang(&runtime, &running).await;
    runtime.delegate("boss", "ask go").await.unwrap();
    let gated = json!({"steps": [{"id": "a", "agentId": "echo", "inputs": {"prompt": "draft"}, "gate": true}]});
    soon(runtime.submit_run(Run::new(gated)).await.unwrap().wait(None)).await.unwrap();
    let mut contest = FanOut::new(["writer"]).with_workspace(Workspace::Isolated);
    contest.cwd = Some(project(scratch.path()));
    let contest = soon(runtime.submit_fanout(contest, "go").await.unwrap().finished()).await.unwrap();
    let needed = stored(&runtime).await;
    assert_eq!(needed.len(), 8);

    runtime.delegate("boss", "hi;deeper").await.unwrap();
    runtime.prompt(&session(&runtime).await, "idle").await.unwrap();
    let bob = runtime.as_caller(Caller::named("bob"));
    let bobs = session(&bob).await;
    assert_eq!(runtime.prune(Prune::older_than(Duration::from_secs(600))).await.unwrap().removed, []);
    assert_eq!(bob.prune(everything()).await.unwrap().removed, [bobs]);
    let foreseen = runtime.prune(everything().with_dry_run(true)).await.unwrap();
    assert_eq!((foreseen.removed.len(), foreseen.kept, stored(&runtime).await.len()), (5, 5, 13));
    assert_eq!(runtime.prune(everything()).await.unwrap().removed, foreseen.removed);
    assert_eq!(stored(&runtime).await, needed);

    assert_eq!(runtime.remove(&contest.session_id).await.unwrap_err().reason(), "conflict");
    assert_eq!(stored(&runtime).await, needed);
    runtime.cancel(&running, None).await.unwrap();
    assert_eq!(runtime.prune(everything()).await.unwrap().removed, [running, source]);
}

pub async fn a_prompt_that_races_with_pruning_is_refused_or_answered(backend: &impl Backend) {
    let (a, b) = (backend.start(team()).await, backend.start(team()).await);
    for _ in 0..20 {
        let id = session(&a).await;
        let prompting = async {
            tokio::time::sleep(Duration::from_micros(fastrand::u64(..3000))).await;
            a.submit(&id, "hang").await
        };
        match tokio::join!(prompting, b.prune(everything())) {
            (Ok(turn), Ok(pruned)) => {
                assert!(!pruned.removed.contains(&id) && !turn.wait(Some(Duration::ZERO)).await.unwrap().done);
                turn.cancel().await.unwrap();
            }
            (Err(refusal), Ok(pruned)) => {
                assert!(["session_closed", "session_not_found"].contains(&refusal.reason()), "{refusal}");
                assert!(pruned.removed.contains(&id));
            }
            (_, Err(error)) => panic!("{error}"),
        }
    }
}

pub async fn retention_removes_the_oldest_until_the_store_fits_and_then_by_age(backend: &impl Backend) {
    let (runtime, mut ids) = (backend.start(team()).await, Vec::new());
    for _ in 0..10 {
        ids.push(runtime.delegate("echo", noise(100_000)).await.unwrap().session_id);
    }
    let store = backend.node().await;
    let most = store.bytes().await.unwrap() * 65 / 100;
    let by_size = Retention::default().with_max_bytes(most);
    let _keeper = backend.start(team().retention(by_size)).await;
    until(async || store.bytes().await.unwrap() <= most).await;
    assert_eq!(stored(&runtime).await, ids[4..].iter().cloned().collect());

    let _keeper = backend.start(team().retention(Retention::default().with_max_age(Duration::from_secs(1)))).await;
    until(async || stored(&runtime).await.is_empty()).await;
}

async fn on(database: &Path, builder: Builder) -> Runtime {
    builder.store(SqliteStore::open(database).await.unwrap()).start().await.unwrap()
}

/// The bytes of the file and of all that is beside it.
fn contents(folder: &Path) -> Vec<u8> {
    // Closing a descriptor of the file would drop this process's locks on it.
    let cat = std::process::Command::new("sh").args(["-c", "cat db db-wal"]).current_dir(folder).output().unwrap();
    cat.stdout
}

fn marks(bytes: &[u8]) -> HashSet<usize> {
    let text = String::from_utf8_lossy(bytes).to_lowercase();
    text.split("<mark").skip(1).filter_map(|rest| rest.get(..4)?.parse().ok()).collect()
}

#[cfg(unix)]
#[tokio::test]
async fn no_text_of_a_removed_session_is_left_in_the_file_or_its_log() {
    let folder = tempfile::tempdir().unwrap();
    let database = folder.path().join("db");
    let (runtime, neighbour) = (on(&database, team()).await, on(&database, team()).await);
    // Sessions that grow side by side share pages, and moving rows between those is what leaves stray copies.
    let tasks = stream::iter(0..400).map(async |index: usize| {
        let text = format!("<mark{index:04}>").repeat(if index % 50 < 2 { 9000 } else { fastrand::usize(1..60) });
        let caller = [&runtime, &neighbour][index / 2 % 2].as_caller(Caller::named(["gone", "kept"][index % 2]));
        let session = NewSession::from("boss").with_metadata("note", &text[..10]);
        caller.delegate(session, text).await.unwrap().session_id
    });
    let ids: Vec<_> = tasks.buffered(16).collect().await;
    assert_eq!(marks(&contents(folder.path())).len(), 400);

    runtime.remove(&ids[0]).await.unwrap();
    let before = contents(folder.path());
    assert_eq!(marks(&before), (1..400).collect());
    runtime.as_caller(Caller::named("gone")).prune(everything()).await.unwrap();
    let after = contents(folder.path());
    assert_eq!(marks(&after), (1..400).step_by(2).collect());
    assert!(after.len() < before.len() * 3 / 4, "{} of {}", after.len(), before.len());
    assert_eq!(neighbour.delegate("actor", "still here").await.unwrap().text, "STILL HERE");
}

#[cfg(unix)]
#[tokio::test]
async fn a_file_of_the_first_release_shrinks_too() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(fixture("store-v1.db"), folder.path().join("db")).unwrap();
    let runtime = on(&folder.path().join("db"), Runtime::builder()).await;
    let kept = stored(&runtime).await;
    for _ in 0..2 {
        let id = runtime.delegate("echo", "<mark0001>".repeat(90_000)).await.unwrap().session_id;
        runtime.remove(&id).await.unwrap();
        let bytes = contents(folder.path());
        assert!(marks(&bytes).is_empty() && bytes.len() < 200_000, "{}", bytes.len());
    }
    assert_eq!(stored(&runtime).await, kept);
}

#[tokio::test]
async fn a_removal_says_so_if_a_reader_keeps_it_from_erasing() {
    let folder = tempfile::tempdir().unwrap();
    let runtime = on(&folder.path().join("db"), Runtime::builder()).await;
    let id = runtime.delegate("echo", "secret").await.unwrap().session_id;
    let reader = rusqlite::Connection::open(folder.path().join("db")).unwrap();
    reader.execute_batch("BEGIN").unwrap();
    assert_eq!(reader.query_row("SELECT count(*) FROM sessions", [], |row| row.get::<_, i64>(0)).unwrap(), 1);

    let (removal, turn) = tokio::join!(runtime.remove(&id), runtime.delegate("echo", "meanwhile"));
    assert!(removal.unwrap_err().message().contains("removed, but not yet erased") && turn.is_ok());
    drop(reader);
    runtime.prune(Prune::older_than(Duration::from_secs(600))).await.unwrap();
    assert_eq!(folder.path().join("db-wal").metadata().unwrap().len(), 0);
}
