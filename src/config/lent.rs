//! The MCP servers that an ACP client names for its sessions. No file holds them, and they are never stored.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use callboard_actors::{SessionId, lock};
use indexmap::IndexMap;

use super::servers::ServerConfig;

/// Each session's own servers, by name. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct LentServers(Arc<Mutex<HashMap<SessionId, IndexMap<String, ServerConfig>>>>);

impl LentServers {
    /// Replaces the servers of `session`, and gives those that it had.
    pub fn set(&self, session: &SessionId, servers: IndexMap<String, ServerConfig>) -> IndexMap<String, ServerConfig> {
        let mut all = lock(&self.0);
        if servers.is_empty() { all.remove(session) } else { all.insert(session.clone(), servers) }.unwrap_or_default()
    }

    pub fn of(&self, session: &SessionId) -> IndexMap<String, ServerConfig> {
        lock(&self.0).get(session).cloned().unwrap_or_default()
    }

    /// How many the sessions other than `session` have together.
    pub fn count_besides(&self, session: &SessionId) -> usize {
        lock(&self.0).iter().filter(|(id, _)| *id != session).map(|(_, servers)| servers.len()).sum()
    }
}
