//! A server is administered while its team works.

use std::cell::{Cell, RefCell};

use futures::future::join_all;
use serde_json::{Value, json};

use super::reload::{Team, worker};
use crate::support::{Model, until};

#[tokio::test]
async fn no_accepted_turn_fails_while_a_key_a_worker_and_a_token_change_and_the_store_is_pruned() {
    let model = Model::start().await;
    let tokens = json!({"ada": {"token": "a", "maxConcurrent": 8, "maxCostUsdPerDay": 5}, "eve": {"token": "e"}});
    let mut config = model.config(json!({"workers": {"w": worker()}, "http": {"tokens": tokens}}));
    config["providers"]["local"]["apiKey"] = "${MODEL_KEY}".into();
    let mut team = Team::start(config, "MODEL_KEY=old").await;
    let (admin, is_over, answered) = (team.admin.clone(), Cell::new(false), RefCell::new(Vec::new()));

    let lane = async |(token, agent): (&'static str, &'static str)| {
        let client = admin.token(token);
        while !is_over.get() {
            let response = client.post("/api/tasks", json!({"agentId": agent, "prompt": "slow 40"})).await;
            match (response.status, token, agent) {
                (401, "e", _) => return,
                (404, _, "added") => tokio::time::sleep(std::time::Duration::from_millis(20)).await,
                _ => {
                    let turn = response.ok().await;
                    assert_eq!(turn["stopReason"], "end_turn", "{turn}");
                    answered.borrow_mut().push((token, agent));
                }
            }
        }
        assert_eq!(token, "a", "a revoked token was still let in");
    };
    let flows = async |lane: (&str, &str)| {
        let before = answered.borrow().len();
        until(async || answered.borrow()[before..].iter().filter(|one| **one == lane).count() >= 10).await;
    };
    let administering = async {
        flows(("e", "model")).await;
        team.write("keys", "MODEL_KEY=new");
        assert_eq!(team.reload(|_| {}).await, json!({"changed": ["providers.local"]}));
        flows(("a", "model")).await;
        let rotated = model.keys().len();

        team.reload(|config| {
            config["workers"] = json!({"w": {"command": worker()["command"], "instances": 2}, "added": worker()})
        })
        .await;
        flows(("a", "added")).await;
        team.reload(|config| drop(config["http"]["tokens"].as_object_mut().unwrap().shift_remove("eve"))).await;
        flows(("a", "w")).await;

        until(async || {
            let pruned = team
                .home
                .command(&["sessions", "prune", "--older-than", "1s", "--env-file", "keys"])
                .output()
                .await
                .unwrap();
            assert!(pruned.status.success(), "{pruned:?}");
            admin.get("/api/sessions?limit=1000").await.ok().await["sessions"].as_array().unwrap().len() + 10
                < answered.borrow().len()
        })
        .await;
        flows(("a", "model")).await;
        is_over.set(true);
        assert!(model.keys()[0] == "old" && model.keys()[rotated..].iter().all(|key| key == "new"));
    };
    let lanes = [("a", "model"), ("a", "model"), ("a", "w"), ("a", "added"), ("e", "model"), ("e", "w")];
    tokio::join!(join_all(lanes.map(lane)), administering);

    let usage = admin.get("/api/usage?by=caller").await.ok().await;
    let turns: u64 = usage["rows"].as_array().unwrap().iter().map(|row: &Value| row["turns"].as_u64().unwrap()).sum();
    assert_eq!(turns, answered.borrow().len() as u64, "{usage}");
}
