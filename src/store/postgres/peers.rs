//! This node's machine, and what it knows of the other nodes.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use callboard_actors::{NodeId, store::NodeInfo};
use tokio::time::Instant;

use crate::{Error, Result, store::decode};

pub(super) fn machine() -> Result<String> {
    let named = std::env::var("CALLBOARD_MACHINE").ok().filter(|name| !name.is_empty());
    named
        .map_or_else(whoami::hostname, Ok)
        .map_err(|error| Error::config(format!("this machine's name cannot be read: {error}; set CALLBOARD_MACHINE")))
}

#[derive(Default)]
pub(super) struct Peers {
    list: Arc<[NodeInfo]>,
    excused_until: Option<Instant>,
}

impl Peers {
    pub fn list(&self) -> Arc<[NodeInfo]> {
        self.list.clone()
    }

    /// Keeps the known nodes listed for a while. After an outage they may only be slower to reconnect, and the turns
    /// that wait for them must not be failed.
    pub fn excuse_for(&mut self, time: Duration) {
        self.excused_until = (!self.list.is_empty()).then(|| Instant::now() + time);
    }

    /// Takes in the living nodes, each as the JSON of its id, machine and agents.
    pub fn update(&mut self, living: Vec<&str>) {
        let read = |json: &str| {
            let (id, machine, agents): (NodeId, String, String) = decode(json).ok()?;
            // A newer node's agents may be beyond this one, which is no reason to stop.
            Some(NodeInfo { id, machine, agents: decode(&agents).unwrap_or_default() })
        };
        let excused = self.excused_until.is_some_and(|until| Instant::now() < until);
        let nodes = self.list.iter().filter(|_| excused).cloned().chain(living.into_iter().filter_map(read));
        self.list = BTreeMap::from_iter(nodes.map(|node| (node.id.clone(), node))).into_values().collect();
    }
}
