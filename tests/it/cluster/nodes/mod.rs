//! Real processes on one database, called over HTTP.

mod calls;
mod loss;
mod node;
mod upheaval;

use std::time::Duration;

use serde_json::{Value, json};

use super::Database;
use crate::support::{
    Home, Model, example,
    process::{self, Signal},
    soon, until,
};
use node::{Api, Node};

struct Cluster {
    database: Database,
    model: Model,
    home: Home,
}

impl Cluster {
    /// Every node has the agent `model`. One started with [`Cluster::node_with_worker`] has the worker `w` too.
    async fn new(lease: Duration) -> Self {
        let (database, model) = (Database::new().await, Model::start().await);
        let limits = json!({"leaseMs": lease.as_millis() as u64, "maxResultChars": 5000});
        let mut config = model.config(json!({"store": database.url(), "limits": limits}));
        let home = Home::new(config.clone());
        config["workers"] = json!({"w": {"command": example("scripted-worker"), "cwd": home.path()}});
        std::fs::write(home.path().join("worker.json"), config.to_string()).unwrap();
        Self { database, model, home }
    }

    async fn node(&self) -> Node {
        soon(Node::start(self.home.command(&[]))).await
    }

    async fn node_with_worker(&self, machine: &str) -> Node {
        let mut command = self.home.command(&[]);
        command.env("CALLBOARD_CONFIG", "worker.json").env("CALLBOARD_MACHINE", machine);
        soon(Node::start(command)).await
    }
}

impl Node {
    fn signal(&self, signal: Signal) {
        process::signal(self.child.id().unwrap(), signal);
    }
}

impl Api {
    /// Waits until it is healthy and lists this many nodes.
    async fn sees(&self, nodes: usize) {
        let good = |health: Value| health["healthy"] == true && health["nodes"].as_array().unwrap().len() == nodes;
        until(async || good(self.get("health").await)).await;
    }

    /// Waits until the session's latest turn has said this much.
    async fn shows(&self, session: &str, text: &str) {
        until(async || self.get(session).await["text"] == text).await;
    }
}
