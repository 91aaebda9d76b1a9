//! The providers and tool sources that a runtime's model agents choose from.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;

use super::{Provider, ProviderSettings, Tool, ToolSource, backend::Backend};
use crate::{Error, Limits, Put, Reason, Result, SessionId, Table, headline, lock, supervision::Children};

/// The id of the source that holds the tools added one by one.
const NATIVE: &str = "native";

#[derive(Clone, Default)]
pub(crate) struct Providers(Table<Backend>);

impl Providers {
    /// Adds a provider, whose actor runs under `supervisor` for as long as the table or a turn has it.
    pub fn add(
        &self,
        id: &str,
        provider: impl Provider,
        settings: ProviderSettings,
        supervisor: &Children,
        limits: &Limits,
        put: Put,
    ) -> Result<()> {
        settings.defaults.check(&format!("providers.{id}.defaults")).map_err(|error| Error::config(error.message()))?;
        if settings.max_concurrent == 0 || settings.context_tokens == Some(0) {
            let key = if settings.max_concurrent == 0 { "maxConcurrent" } else { "contextTokens" };
            return Err(Error::config(format!("providers.{id}.{key} is 0; it must be at least 1")));
        }
        let start = || Arc::new(Backend::start(supervisor, limits, id, provider, settings));
        if id.trim().is_empty() || !self.0.put(id, put, start) {
            return Err(Error::config(format!("the provider id {id:?} is empty or taken; give each provider its own")));
        }
        Ok(())
    }

    pub async fn check(&self, id: &str) -> Result<Vec<String>> {
        let message = || format!("there is no provider {:?}; bridge_health lists the providers", headline(id, 80));
        self.find(id).ok_or_else(|| Reason::UnknownProvider.error(message()))?.check().await
    }

    pub fn remove(&self, id: &str) -> bool {
        self.0.remove(id).is_some()
    }

    pub fn arrange(&self, ids: &[&str]) {
        self.0.arrange(ids);
    }

    pub fn clear(&self) {
        self.0.clear();
    }

    pub(super) fn find(&self, id: &str) -> Option<Arc<Backend>> {
        self.0.get(id)
    }

    /// Those with `ids`, in that order, or else all.
    pub(super) fn select(&self, ids: Option<&[String]>) -> Vec<Arc<Backend>> {
        ids.map_or_else(|| self.0.all(), |ids| ids.iter().filter_map(|id| self.find(id)).collect())
    }
}

type Named = Vec<(String, Arc<dyn ToolSource>)>;

#[derive(Default)]
pub(crate) struct ToolSources {
    pub table: Table<dyn ToolSource>,
    pub toolkit: Mutex<Option<Arc<dyn super::Toolkit>>>,
    native: Arc<Table<dyn Tool>>,
    /// Sources that one session alone has. Whoever lends them bounds their number.
    lent: Mutex<HashMap<SessionId, Named>>,
}

impl ToolSources {
    /// A copy that can be changed by itself.
    pub fn understudy(&self) -> Self {
        Self { table: self.table.clone(), toolkit: lock(&self.toolkit).clone().into(), ..Self::default() }
    }

    pub fn add(&self, id: &str, put: Put, make: impl FnOnce() -> Arc<dyn ToolSource>) -> Result<()> {
        let taken = || Error::config(format!("two MCP servers or tool sources have the id {id:?}; rename one"));
        self.table.put(id, put, make).then_some(()).ok_or_else(taken)
    }

    pub fn add_tool(&self, tool: Arc<dyn Tool>) -> Result<()> {
        // The source is listed only once it has a tool, and the one that is there may be an earlier tool's.
        let native: Arc<dyn ToolSource> = self.native.clone();
        self.add(NATIVE, Put::Add, || native.clone()).or_else(|taken| {
            self.table.get(NATIVE).filter(|there| Arc::ptr_eq(there, &native)).map(drop).ok_or(taken)
        })?;
        let name = tool.spec().name();
        let taken = || Error::config(format!("two tools have the name {name:?}; rename one"));
        self.native.add(name, || tool.clone()).then_some(()).ok_or_else(taken)
    }

    /// Those with `ids`, or else all, in the order they were added.
    pub fn select(&self, ids: Option<&[String]>) -> Named {
        let chosen = self.table.ids().into_iter().filter(|id| ids.is_none_or(|ids| ids.contains(id)));
        chosen.filter_map(|id| self.table.get(&id).map(|source| (id, source))).collect()
    }

    /// As [`Self::select`], with the sources of `session` too. Those take the place of any with the same id.
    pub fn select_for(&self, session: &SessionId, ids: Option<&[String]>) -> Named {
        let (mut sources, lent) = (self.select(ids), lock(&self.lent).get(session).cloned().unwrap_or_default());
        sources.retain(|(id, _)| lent.iter().all(|(own, _)| own != id));
        sources.extend(lent);
        sources
    }

    pub fn lend(&self, session: &SessionId, sources: Named) {
        let mut lent = lock(&self.lent);
        if sources.is_empty() {
            lent.remove(session)
        } else {
            lent.insert(session.clone(), sources)
        };
    }

    pub fn clear(&self) {
        lock(&self.lent).clear();
        self.table.clear();
        self.native.clear();
    }
}

#[async_trait]
impl ToolSource for Table<dyn Tool> {
    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>> {
        Ok(self.all())
    }
}
