//! What a release left in PostgreSQL must open, whole, in every later version.
//!
//! `tests/fixtures/postgres-vN.sql` is a dump of the format N, and `postgres-vN.json` is what its version read back.

use callboard_actors::store::Store;

use crate::release::{
    fixture,
    jobs::Jobs,
    releases,
    stored::{self, postgres},
};

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn format_1_opens_whole_and_its_conversations_go_on() {
    let database = postgres::load(&fixture("postgres-v1.sql")).await;
    stored::assert_opens_whole_and_goes_on(&postgres::store(&database), "postgres-v1.json").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn a_released_run_at_a_gate_finishes_without_repeating_a_step() {
    for release in releases() {
        Jobs::in_postgres(&release).await.assert_the_gated_run_finishes().await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn a_released_run_that_failed_can_be_continued() {
    for release in releases() {
        Jobs::in_postgres(&release).await.assert_the_failed_run_continues().await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn every_released_job_reads_as_it_did_and_its_key_joins_it() {
    for release in releases() {
        Jobs::in_postgres(&release).await.assert_all_are_read_and_joined().await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn format_2_opens_whole_and_its_conversations_go_on() {
    let database = postgres::load(&fixture("postgres-v2.sql")).await;
    stored::assert_opens_whole_and_goes_on(&postgres::store(&database), "postgres-v2.json").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn nodes_of_format_1_are_shut_out_only_once_the_last_has_gone() {
    let database = postgres::load(&fixture("postgres-v1.sql")).await;
    let older =
        "INSERT INTO callboard.nodes (id, expires_at, machine) VALUES ('older', now() + interval '1 hour', 'm')";
    database.client().await.batch_execute(older).await.unwrap();
    let store = super::open(&database.url()).await;
    let oldest = async || database.number("SELECT oldest::bigint FROM callboard.format WHERE version = 2").await;
    assert!(store.is_format_1() && oldest().await == 1);

    database.client().await.batch_execute("DELETE FROM callboard.nodes WHERE id = 'older'").await.unwrap();
    crate::support::until(async || !store.is_format_1()).await;
    assert_eq!(oldest().await, 2);
}
