//! A run on several nodes. `tests/it/cluster/run` starts PostgreSQL and runs this.

use serde_json::json;

use super::{
    Web,
    crashes::{ending, kill_at_stall},
    serve, summarize, with,
};
use crate::cluster::Database;

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn a_run_goes_on_from_its_last_finished_step_on_another_node() {
    let web = Web::start().await;
    let home = web.home(json!({"store": Database::new().await.url(), "limits": {"leaseMs": 3000}}));
    let (first, mut second) = tokio::join!(serve(&home), serve(&home));
    let steps = json!([
        summarize("a", "one"),
        with(summarize("b", "STALL"), json!({"gate": true})),
        summarize("c", "a.summary")
    ]);
    let id = kill_at_stall(first, &web, steps).await;

    let paused = ending(&mut second, &id).await;
    assert_eq!(paused["permission"]["detail"]["summary"], "sum(STALL)", "{paused}");
    let permit = json!({"sessionId": id, "permissionId": paused["permission"]["permissionId"], "allow": true});
    let turn = serve(&home).await.call("sessions_permit", permit).await;
    assert_eq!(turn["result"]["summary"], "sum(sum(one))", "{turn}");
    assert_eq!((web.asked("STALL"), web.asked("")), (2, 4));
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn each_time_of_a_schedule_gets_one_run_among_nodes() {
    super::unattended::each_time_gets_one_run(&Database::new().await.url()).await;
}
