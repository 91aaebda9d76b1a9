//! What a release left in PostgreSQL must open, whole, in every later version.
//!
//! `tests/fixtures/postgres-vN.sql` is a dump of the format N, and `postgres-vN.json` is what its version read back.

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
