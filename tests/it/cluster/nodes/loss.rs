//! A node goes away.

use rustix::process::Signal;

use super::Cluster;
use crate::{
    cluster::{LONG_LEASE, SHORT_LEASE},
    support::soon,
};

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn a_killed_nodes_turn_is_interrupted_and_the_conversation_goes_on_elsewhere() {
    let cluster = Cluster::new(SHORT_LEASE).await;
    let (a, b) = tokio::join!(cluster.node(), cluster.node());
    let session = a.session("model").await;
    a.say(&session, "one").await;
    let running = a.begin(&session, "hang").await;
    b.shows(&session, "so far").await;
    let queued = a.begin(&session, "recall").await;

    a.signal(Signal::KILL);
    let lost = b.get(&running).await;
    assert!(lost["failure"]["data"]["reason"] == "interrupted" && lost["text"] == "so far", "{lost}");
    let next = b.get(&queued).await;
    assert!(next["text"].as_str().unwrap().starts_with("one|one|"), "{next}");
    assert_eq!(cluster.model.heard(), ["one", "hang", "recall"]);
    b.sees(1).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn a_node_that_is_told_to_stop_finishes_its_turns_and_leaves_without_waiting_for_its_lease() {
    let cluster = Cluster::new(LONG_LEASE).await;
    let (mut a, b) = tokio::join!(cluster.node(), cluster.node());
    b.sees(2).await;
    let session = a.session("model").await;
    let (running, queued) = (a.begin(&session, "slow 1000").await, a.begin(&session, "next").await);

    a.signal(Signal::TERM);
    assert_eq!(b.get(&running).await["text"], "so far, done");
    assert_eq!(b.get(&queued).await["text"], "next");
    assert!(soon(a.child.wait()).await.unwrap().success());
    b.sees(1).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn a_workers_session_stays_with_its_machine_and_says_when_that_is_gone() {
    let cluster = Cluster::new(SHORT_LEASE).await;
    let (north, south) = tokio::join!(cluster.node_with_worker("north"), cluster.node_with_worker("south"));
    south.sees(2).await;
    let session = north.session("w").await;
    let pid = north.say(&session, "pid").await["text"].take();
    assert!(pid.is_string() && south.say(&session, "pid").await["text"] == pid);

    north.signal(Signal::KILL);
    let stranded = south.begin(&session, "pid").await;
    let failure = south.get(&stranded).await["failure"].take();
    assert!(failure["data"]["reason"] == "machine_gone" && failure["error"].as_str().unwrap().contains("north"));
    assert_eq!(south.say(&session, "pid").await["data"]["reason"], "machine_gone");

    let _north = cluster.node_with_worker("north").await;
    south.sees(2).await;
    assert_eq!(south.say(&session, "again").await["stopReason"], "end_turn");
}
