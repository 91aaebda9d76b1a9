//! PostgreSQL as it is hosted: behind a pooler, with a standby, and with whatever TLS psql takes.

use std::{
    process::Stdio,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use callboard::{Prompt, Runtime, StatusQuery, TurnView, agent_fn, store::PostgresStore};
use futures::future::join_all;
use tokio::{net::TcpListener, sync::Semaphore};

use super::{
    Database, LONG_LEASE, SHORT_LEASE, open,
    scratch::{Place, Postgres},
};
use crate::support::{soon, until};

async fn node(url: &str) -> Runtime {
    Runtime::builder().store(open(url).await).start().await.unwrap()
}

async fn stored(node: &Runtime, turn: &TurnView) -> Option<TurnView> {
    node.status(&turn.session_id, StatusQuery::default()).await.ok()?.turn
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer: tests/it/cluster/run"]
async fn nodes_work_through_a_pooler_in_transaction_mode() {
    let (database, place) = (Database::new().await, Place::new());
    let server = reqwest::Url::parse(&database.server).unwrap();
    let (port, password) = (server.port().unwrap(), server.password().unwrap());
    let settings = format!(
        "[databases]\n* = host=127.0.0.1 port={port} user=callboard password={password}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
         listen_port = {}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 3\n",
        place.port
    );
    std::fs::write(place.folder.path().join("ini"), settings).unwrap();
    let _pooler = place.command("pgbouncer").arg("ini").stderr(Stdio::null()).spawn().unwrap();
    until(async || tokio::net::TcpStream::connect(("127.0.0.1", place.port)).await.is_ok()).await;

    let url = format!("postgres://callboard@127.0.0.1:{}/{}", place.port, database.name);
    let nodes = join_all([node(&url), node(&url)]).await;
    let task = async |number: usize| {
        let turn = nodes[number % 2].delegate("echo", number.to_string()).await.unwrap();
        assert_eq!(stored(&nodes[1 - number % 2], &turn).await.unwrap().text, number.to_string());
    };
    soon(join_all((0..60).map(task))).await;

    // No notification passes the pooler, so the cancel is found by looking.
    nodes[0].add_agent(agent_fn("hang", |_| std::future::pending::<callboard::Result<()>>())).unwrap();
    let session = nodes[0].create_session("hang").await.unwrap().session_id;
    let running = nodes[0].submit(&session, "on and on").await.unwrap();
    assert!(nodes[1].cancel(&session, None).await.unwrap());
    assert_eq!(soon(running.finished()).await.unwrap().stop_reason, callboard::StopReason::Cancelled);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn a_host_that_accepts_and_stays_silent_is_passed_over() {
    let (database, silent) = (Database::new().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let url = database.url().replace('@', &format!("@{},", silent.local_addr().unwrap())) + "?connect_timeout=2";
    assert_eq!(soon(node(&url)).await.delegate("echo", "hi").await.unwrap().text, "hi");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn a_certificate_of_version_1_is_taken_and_prefer_goes_without_tls_where_it_must() {
    let server = Postgres::new().await;
    let request = "req -new -newkey rsa:2048 -nodes -subj /CN=db -keyout data/server.key -out request";
    server.0.run("openssl", request).await;
    server.0.run("openssl", "x509 -req -in request -signkey data/server.key -out data/server.crt").await;
    std::fs::write(
        server.file("pg_hba.conf"),
        "hostssl postgres all 127.0.0.1/32 trust\nhostnossl template1 all 127.0.0.1/32 trust",
    )
    .unwrap();
    server.start("ssl = on").await;
    let plain_only = server.url().replace("/postgres", "/template1");
    for url in [
        server.url(),
        server.url() + "?sslmode=require&target_session_attrs=primary&gssencmode=disable",
        plain_only.clone(),
    ] {
        assert_eq!(node(&url).await.delegate("echo", "hi").await.unwrap().text, "hi", "{url}");
    }
    let refused = PostgresStore::open(&(plain_only + "?sslmode=require"), LONG_LEASE).await.err().unwrap();
    assert!(refused.message().contains("check sslmode"), "{refused}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn a_promotion_under_load_loses_nothing_that_was_acknowledged() {
    let primary = Postgres::new().await;
    // The server's own setting would not wait for the standby.
    primary.start("synchronous_commit = local\nsynchronous_standby_names = '*'").await;
    let standby = Postgres::standby_of(&primary).await;
    let url = primary.url().replace("/postgres", &format!(",127.0.0.1:{}/postgres", standby.0.port));
    let (admin, connection) = tokio_postgres::connect(&primary.url(), tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    standby.start("synchronous_standby_names = ''").await;
    let nodes = join_all([node(&url), node(&url)]).await;

    let (told, is_over) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    let caller = async |caller: usize| {
        while !is_over.load(Relaxed) {
            match nodes[caller % 2].delegate("echo", fastrand::u64(..).to_string()).await {
                Ok(turn) => told.lock().unwrap().push(turn),
                Err(error) => assert!(error.is_retryable(), "{error}"),
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let flows = async || {
        let before = told.lock().unwrap().len();
        until(async || told.lock().unwrap().len() > before + 100).await;
    };
    let fail_over = async {
        flows().await;
        standby.control("stop -m fast").await;
        let waiting = "SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
        until(async || !admin.query(waiting, &[]).await.unwrap().is_empty()).await;
        standby.control("start").await;
        flows().await;
        primary.control("stop -m immediate").await;
        standby.control("promote").await;
        flows().await;
        is_over.store(true, Relaxed);
    };
    tokio::join!(join_all((0..8).map(caller)), fail_over);
    let witness = node(&standby.url()).await;
    for turn in told.into_inner().unwrap() {
        until(async || stored(&witness, &turn).await.is_some_and(|stored| stored.done && stored.text == turn.text))
            .await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: tests/it/cluster/run"]
async fn an_answer_outlasts_an_outage_that_is_longer_than_the_lease() {
    let server = Postgres::new().await;
    server.start("").await;
    let gate = std::sync::Arc::new(Semaphore::new(0));
    let held = gate.clone();
    let agent = agent_fn("late", move |_| {
        let held = held.clone();
        async move { Ok(held.acquire().await.map(|_| "the answer").unwrap()) }
    });
    let store = PostgresStore::open(&server.url(), SHORT_LEASE).await.unwrap();
    let holder = Runtime::builder().store(store).agent(agent).start().await.unwrap();
    let session = holder.create_session("late").await.unwrap().session_id;
    let running = holder.submit(&session, Prompt::new("go")).await.unwrap();
    server.control("stop -m immediate").await;
    gate.add_permits(1);
    let turn = soon(running.finished()).await.unwrap();
    assert!(turn.unsaved && turn.text == "the answer", "{turn:?}");
    until(async || holder.health().await.unwrap().requests.active == 0).await;
    assert_eq!(stored(&holder, &turn).await.unwrap().text, "the answer");

    server.control("start").await;
    let witness = node(&server.url()).await;
    until(async || {
        stored(&witness, &turn)
            .await
            .is_some_and(|stored| stored.failure.is_none() && stored.done && stored.text == "the answer")
    })
    .await;
}
