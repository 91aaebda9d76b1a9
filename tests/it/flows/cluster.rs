//! A run on several nodes. `tests/it/cluster/run` starts PostgreSQL and runs this.

use serde_json::json;

use super::{
    Web,
    crashes::{ending, kill_at_stall},
    serve, summarize, with,
};

/// The URL of a new database on the server of `tests/it/cluster/run`.
async fn database() -> String {
    let server = std::env::var("CALLBOARD_TEST_POSTGRES").expect("this needs PostgreSQL: use tests/it/cluster/run");
    let (client, connection) =
        tokio_postgres::connect(&format!("{server}/postgres"), tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    let name = format!("callboard_{}", uuid::Uuid::new_v4().simple());
    client.batch_execute(&format!("CREATE DATABASE {name} TEMPLATE template0")).await.unwrap();
    format!("{server}/{name}")
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn a_run_goes_on_from_its_last_finished_step_on_another_node() {
    let web = Web::start().await;
    let home = web.home(json!({"store": database().await, "limits": {"leaseMs": 3000}}));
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
