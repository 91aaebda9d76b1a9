//! The runtime's own actors are killed, and nothing is lost.

use std::{collections::HashSet, time::Duration};

use callboard::{Builder, Event, Runtime, SessionId, StopReason, agent_fn, store::SqliteStore};
use futures::future::join_all;
use ractor::ActorCell;
use tempfile::TempDir;

use super::{Scripted, hang, session};
use crate::support::{PATIENCE, Stalling, soon, supervisor, until};

/// A runtime's supervision tree, as its host sees it.
struct Tree {
    runtime: Runtime,
    sessions: ActorCell,
    router: ActorCell,
    watcher: ActorCell,
    root: ActorCell,
}

impl Tree {
    async fn start(builder: Builder) -> Self {
        let host = supervisor().await;
        let runtime = builder.supervisor(host.get_cell()).start().await.unwrap();
        let root = host.get_children().pop().unwrap();
        let mut top = root.get_children();
        top.sort_by_key(|actor| actor.get_id().pid());
        Self { runtime, sessions: top[1].clone(), router: top[2].clone(), watcher: top[3].clone(), root }
    }

    async fn on_disk(folder: &TempDir, builder: Builder) -> Self {
        Self::start(builder.store(SqliteStore::open(folder.path().join("db")).await.unwrap())).await
    }

    /// Kills one of the root's children, and gives the actor that takes its place.
    async fn kill(&self, actor: &ActorCell) -> ActorCell {
        let before: HashSet<_> = self.root.get_children().iter().map(ActorCell::get_id).collect();
        let heir = || self.root.get_children().into_iter().find(|actor| !before.contains(&actor.get_id()));
        actor.kill();
        until(async || heir().is_some()).await;
        heir().unwrap()
    }
}

/// Eight callers prompt a session each for as long as `upheaval` lasts. Every prompt must get one outcome, be stored
/// once, and reach the agent at most once. Gives how many were interrupted.
async fn under_load(upheaval: impl AsyncFnOnce(&Tree)) -> usize {
    let (folder, agent) = (tempfile::tempdir().unwrap(), Scripted::default());
    let tree = Tree::on_disk(&folder, agent.builder()).await;
    let (runtime, over) = (&tree.runtime, tokio_util::sync::CancellationToken::new());
    let caller = async |caller: usize| {
        let (id, mut outcomes) = (session(runtime).await, Vec::new());
        while !over.is_cancelled() {
            let prompts = [0, 1].map(|place| format!("c{caller}r{}p{place}", outcomes.len()));
            let turns =
                [runtime.submit(&id, &*prompts[0]).await.unwrap(), runtime.submit(&id, &*prompts[1]).await.unwrap()];
            for (prompt, turn) in prompts.into_iter().zip(turns) {
                let turn = soon(turn.wait(None)).await.unwrap();
                assert!(turn.text == prompt.to_uppercase() || turn.stop_reason == StopReason::Interrupted, "{turn:?}");
                outcomes.push((prompt, turn.stop_reason.clone()));
            }
        }
        (id, outcomes)
    };
    let shaking = async {
        until(async || agent.notes().len() > 50).await;
        upheaval(&tree).await;
        over.cancel();
    };
    let (sessions, ()): (Vec<(SessionId, _)>, ()) = tokio::join!(join_all((0..8).map(caller)), shaking);

    let mut interrupted = 0;
    for (id, outcomes) in sessions {
        let (mut prompts, mut endings) = (Vec::new(), Vec::new());
        for entry in runtime.journal(&id, 0, usize::MAX).await.unwrap() {
            match entry.event {
                Event::Accepted(input) => prompts.push(input.prompt.clone()),
                Event::Finished(outcome) => endings.push(outcome.stop_reason.clone()),
                _ => {}
            }
        }
        interrupted += endings.iter().filter(|ending| **ending == StopReason::Interrupted).count();
        assert_eq!((prompts, endings), outcomes.into_iter().unzip());
    }
    let heard: Vec<_> = agent.notes().into_iter().filter(|note| note != "created").collect();
    assert_eq!(heard.len(), heard.iter().collect::<HashSet<_>>().len());
    until(async || runtime.health().await.unwrap().requests.active == 0).await;
    soon(runtime.shutdown(PATIENCE)).await;
    interrupted
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn killing_the_router_under_load_disturbs_no_turn() {
    let interrupted = under_load(async |tree| {
        let mut router = tree.router.clone();
        for _ in 0..4 {
            router = tree.kill(&router).await;
        }
        let health = tree.runtime.health().await.unwrap();
        assert!(health.healthy && (health.core[0].id.as_str(), health.core[0].restarts) == ("router", 4), "{health:?}");
    });
    assert_eq!(interrupted.await, 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn killing_session_actors_under_load_interrupts_only_the_turns_they_were_running() {
    const KILLS: usize = 40;
    let interrupted = under_load(async |tree| {
        let mut dice = fastrand::Rng::with_seed(1);
        for _ in 0..KILLS {
            until(async || tree.sessions.get_children().len() > 4).await;
            dice.choice(tree.sessions.get_children()).unwrap().kill_and_wait(None).await.unwrap();
        }
        tree.kill(&tree.sessions).await;
    });
    assert!(interrupted.await <= KILLS + 8);
}

#[tokio::test]
async fn a_crashed_session_is_brought_back_by_its_supervisor_even_while_the_router_is_down() {
    let tree = Tree::start(Scripted::default().builder()).await;
    let id = session(&tree.runtime).await;
    let (running, queued) = (hang(&tree.runtime, &id).await, tree.runtime.submit(&id, "next").await.unwrap());
    // The watcher would find the session too. Unlinked, it stays dead.
    tree.watcher.unlink(tree.root.clone());
    tree.watcher.kill_and_wait(None).await.unwrap();
    tree.router.kill_and_wait(None).await.unwrap();
    tree.sessions.get_children()[0].kill();

    assert_eq!(soon(running.wait(None)).await.unwrap().stop_reason, StopReason::Interrupted);
    assert_eq!(soon(queued.finished()).await.unwrap().text, "NEXT");
}

#[tokio::test]
async fn a_prompt_whose_session_actor_dies_before_storing_it_is_sent_again() {
    let (store, stuck) = Stalling::new(callboard_actors::store::MemoryStore::new(9));
    let tree = Tree::start(Scripted::default().builder().store(store)).await;
    let held = stuck.hold().await;
    let killing = async {
        until(async || stuck.waiting() == 1).await;
        tree.sessions.get_children()[0].kill_and_wait(None).await.unwrap();
        drop(held);
    };
    // With a key, the actor's first step is a read.
    let prompt = callboard::Prompt::new("once").with_idempotency_key("key");
    assert_eq!(tokio::join!(tree.runtime.delegate("actor", prompt), killing).0.unwrap().text, "ONCE");
}

#[tokio::test]
async fn a_dead_watcher_shows_in_health_and_its_heir_misses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let slow = || agent_fn("slow", |_| std::future::pending::<callboard::Result<()>>());
    let (tree, other) = (
        Tree::on_disk(&folder, Runtime::builder().agent(slow())).await,
        Tree::on_disk(&folder, Runtime::builder()).await,
    );
    let turn = tree.runtime.submit_task("slow", "go").await.unwrap();

    tree.watcher.kill_and_wait(Some(Duration::from_secs(30))).await.unwrap();
    let health = tree.runtime.health().await.unwrap();
    assert!(!health.healthy && health.problem.unwrap().contains("the watcher died"));
    other.runtime.cancel(turn.session_id(), None).await.unwrap();
    assert_eq!(soon(turn.wait(None)).await.unwrap().stop_reason, StopReason::Cancelled);
    let health = tree.runtime.health().await.unwrap();
    assert!(health.healthy && (health.core[0].id.as_str(), health.core[0].restarts) == ("watcher", 1));
}
