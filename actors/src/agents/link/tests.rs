use std::sync::Mutex;

use ractor::Actor;
use tokio::time::{Instant, sleep};

use super::*;
use crate::ErrorKind;
use crate::{BackendState, lock, supervision::Supervisor};

#[derive(Clone, Copy, Default)]
enum Behaviour {
    #[default]
    Works,
    Crashes,
    Hangs,
    Missing,
    Panics,
}

#[derive(Default)]
struct Peer {
    behaviour: Mutex<Behaviour>,
    log: Arc<Mutex<Vec<&'static str>>>,
}

struct Line {
    cut: CancellationToken,
    log: Arc<Mutex<Vec<&'static str>>>,
}

fn crash() -> Error {
    Error::new(ErrorKind::Transport, "crashed", "it crashed")
}

#[async_trait]
impl Connector for Peer {
    type Connection = Line;

    async fn connect(&self, attempt: &Attempt) -> Result<Line> {
        lock(&self.log).push("connect");
        attempt.set_pid(7);
        let behaviour = *lock(&self.behaviour);
        match behaviour {
            Behaviour::Works => Ok(Line { cut: CancellationToken::new(), log: self.log.clone() }),
            Behaviour::Crashes => Err(crash()),
            Behaviour::Hangs => attempt.within("greet us", std::future::pending()).await,
            Behaviour::Missing => Err(Error::config("it is missing")),
            Behaviour::Panics => panic!("a bug"),
        }
    }
}

#[async_trait]
impl Connection for Line {
    async fn lost(&self) -> Error {
        self.cut.cancelled().await;
        crash()
    }

    async fn close(&self) {
        sleep(Duration::from_secs(2)).await;
        lock(&self.log).push("closed");
    }
}

struct Rig {
    link: Link<Line>,
    peer: Arc<Peer>,
    child: Child,
}

impl Rig {
    async fn new(behaviour: Behaviour, options: LinkOptions) -> Self {
        let children = Children::default();
        Actor::spawn(None, Supervisor(children.clone()), ()).await.unwrap();
        let link = Link::new(children.monitor(BackendKind::Worker, "w"));
        let peer = Arc::new(Peer { behaviour: behaviour.into(), ..Peer::default() });
        let child = link.supervise(&children, peer.clone(), options);
        Self { link, peer, child }
    }

    async fn failure(&self) -> Error {
        self.link.acquire().await.err().unwrap()
    }

    fn log(&self) -> Vec<&'static str> {
        lock(&self.peer.log).clone()
    }

    fn health(&self) -> (BackendState, u64, Option<u32>) {
        let status = self.link.status();
        (status.state, status.restarts, status.pid)
    }
}

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::test(start_paused = true)]
async fn a_lazy_link_starts_on_first_use_and_an_eager_one_at_once() {
    let lazy = Rig::new(Behaviour::Works, LinkOptions::default()).await;
    let eager = Rig::new(Behaviour::Works, LinkOptions { eager: true, ..LinkOptions::default() }).await;
    sleep(MINUTE).await;
    assert!(lazy.link.current().await.is_none());
    assert_eq!((lazy.log().len(), eager.health()), (0, (BackendState::Ready, 0, Some(7))));
    let (first, second) = tokio::join!(lazy.link.acquire(), lazy.link.acquire());
    assert!(first.is_ok() && second.is_ok());
    assert_eq!(lazy.log(), ["connect"]);
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_the_next_caller_waits_until_the_old_one_is_gone_and_a_new_one_is_up() {
    let rig = Rig::new(Behaviour::Works, LinkOptions::default()).await;
    let lease = rig.link.acquire().await.unwrap();
    lease.cut.cancel();
    assert_eq!(lease.ended().await, crash());
    assert_eq!(rig.health(), (BackendState::Restarting, 0, None));
    assert!(!rig.link.acquire().await.unwrap().cut.is_cancelled());
    assert_eq!((rig.log(), rig.health()), (vec!["connect", "closed", "connect"], (BackendState::Ready, 1, Some(7))));
}

#[tokio::test(start_paused = true)]
async fn a_crash_loop_fails_fast_with_its_cause_and_is_tried_again_later() {
    let rig = Rig::new(Behaviour::Crashes, LinkOptions::default()).await;
    let error = rig.failure().await;
    assert_eq!((error.reason(), rig.health()), ("unavailable", (BackendState::Unavailable, 5, None)));
    assert!(error.message().ends_with("it crashed"));
    let asked = Instant::now();
    assert_eq!((rig.failure().await, asked.elapsed(), rig.log().len()), (error, Duration::ZERO, 6));

    *lock(&rig.peer.behaviour) = Behaviour::Works;
    sleep(MINUTE).await;
    assert_eq!(rig.health(), (BackendState::Ready, 6, Some(7)));
}

#[tokio::test(start_paused = true)]
async fn real_work_between_crashes_renews_the_budget() {
    for (proves, ending) in [(true, BackendState::Restarting), (false, BackendState::Unavailable)] {
        let rig = Rig::new(Behaviour::Works, LinkOptions::default()).await;
        for _ in 0..6 {
            let lease = rig.link.acquire().await.unwrap();
            if proves {
                lease.proved();
            }
            lease.cut.cancel();
            lease.ended().await;
        }
        assert_eq!(rig.health().0, ending);
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_handshake_times_out_and_slow_failures_also_end_in_unavailable() {
    let rig = Rig::new(Behaviour::Hangs, LinkOptions::default()).await;
    assert_eq!(rig.failure().await.message(), r#"worker "w" did not greet us within 30s"#);
    sleep(Duration::from_secs(165)).await;
    assert_eq!(rig.failure().await.reason(), "unavailable");
}

#[tokio::test(start_paused = true)]
async fn a_fault_that_no_restart_mends_is_reported_at_once_and_checked_again_on_demand() {
    for (behaviour, kind) in [(Behaviour::Missing, ErrorKind::Config), (Behaviour::Panics, ErrorKind::Internal)] {
        let rig = Rig::new(behaviour, LinkOptions::default()).await;
        assert_eq!((rig.failure().await.kind(), rig.health()), (kind, (BackendState::Unavailable, 0, None)));
        *lock(&rig.peer.behaviour) = Behaviour::Works;
        sleep(Duration::from_secs(2)).await;
        assert!(rig.link.acquire().await.is_ok());
    }
}

#[tokio::test(start_paused = true)]
async fn a_restart_for_an_old_generation_is_ignored() {
    let rig = Rig::new(Behaviour::Works, LinkOptions::default()).await;
    let old = rig.link.acquire().await.unwrap();
    old.restart(Error::agent("stuck"));
    assert_eq!(old.ended().await.message(), "stuck");
    rig.link.acquire().await.unwrap();
    old.restart(Error::agent("late"));
    sleep(MINUTE).await;
    assert_eq!(
        (rig.health(), rig.link.status().last_error.unwrap()),
        ((BackendState::Ready, 1, Some(7)), "stuck".into())
    );
}

#[tokio::test(start_paused = true)]
async fn an_idle_link_stops_but_not_while_it_is_leased() {
    let rig = Rig::new(Behaviour::Works, LinkOptions { idle_timeout: Some(MINUTE), ..LinkOptions::default() }).await;
    let lease = rig.link.acquire().await.unwrap();
    sleep(MINUTE * 10 - Duration::from_secs(1)).await;
    drop(lease);
    sleep(MINUTE / 2).await;
    assert_eq!(rig.health().0, BackendState::Ready);
    sleep(MINUTE).await;
    assert_eq!((rig.health(), rig.log()), ((BackendState::Idle, 0, None), vec!["connect", "closed"]));
    rig.link.acquire().await.unwrap();
    assert_eq!(rig.health(), (BackendState::Ready, 0, Some(7)));
}

#[tokio::test(start_paused = true)]
async fn removal_closes_the_connection_and_abandons_a_handshake() {
    let rig = Rig::new(Behaviour::Works, LinkOptions::default()).await;
    let lease = rig.link.acquire().await.unwrap();
    rig.child.stop().await;
    assert_eq!((lease.ended().await.reason(), rig.log()), ("shutting_down", vec!["connect", "closed"]));

    let (rig, start) = (Rig::new(Behaviour::Hangs, LinkOptions::default()).await, Instant::now());
    let removal = async {
        sleep(Duration::from_secs(1)).await;
        assert_eq!(rig.link.status().queued, 1);
        rig.child.stop().await;
    };
    let (error, ()) = tokio::join!(rig.failure(), removal);
    assert_eq!((error.reason(), start.elapsed().as_secs()), ("shutting_down", 1));
}

#[tokio::test(start_paused = true)]
async fn the_link_outlives_the_death_of_its_actor() {
    let rig = Rig::new(Behaviour::Works, LinkOptions::default()).await;
    let lease = rig.link.acquire().await.unwrap();
    rig.link.address.current().unwrap().kill_and_wait(None).await.unwrap();
    assert!(lease.ended().await.is_retryable());
    assert!(rig.link.acquire().await.is_ok());
}
