//! The handle that every front end calls. Here are its methods about the runtime as a whole, and `calls` has the rest.

mod amend;
mod builder;
mod calls;
mod catalog;
mod changes;
mod checks;
mod removal;
mod runs;
mod schedules;

use std::{sync::Arc, time::Duration};

use futures::Stream;

pub use amend::{Item, Sort};
pub use builder::Builder;
use catalog::Catalog;
pub use schedules::Schedule;
#[cfg(any(test, fuzzing))]
pub(crate) use schedules::fuzz;

use crate::{
    Caller, Limits, NodeId, Result, RuntimeEvent,
    kernel::{Health, Kernel, Measurement},
};

/// A running Callboard. Clones share it, and the last one dropped stops it at once; [`Runtime::shutdown`] is the
/// graceful way.
#[derive(Clone)]
pub struct Runtime {
    kernel: Kernel,
    catalog: Arc<Catalog>,
}

impl std::fmt::Debug for Runtime {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Runtime").field("node", self.kernel.node()).finish_non_exhaustive()
    }
}

impl Runtime {
    /// Starts describing a runtime.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The same runtime, acting for `caller`. Its sessions, prompts and tool calls are held to what `caller` may see and
    /// [use](crate::Reach). A named caller that is no admin cannot add, replace, check, restart or remove an agent
    /// or a backend.
    #[must_use]
    pub fn as_caller(&self, caller: Caller) -> Self {
        Self { kernel: self.kernel.as_caller(caller), catalog: self.catalog.clone() }
    }

    /// Who this handle acts for.
    pub fn caller(&self) -> &Caller {
        self.kernel.caller()
    }

    /// The catalog, to change it or to reach a backend that all callers share.
    fn administer(&self) -> Result<&Arc<Catalog>> {
        self.caller().check_admin("do this").map(|()| &self.catalog)
    }

    /// Keeps room for each of `callers` from now on, so that none of them can take all of a bound.
    pub fn expect_callers<'a>(&self, callers: impl IntoIterator<Item = &'a Caller>) {
        self.kernel.expect_callers(&callers.into_iter().map(|caller| caller.name.clone()).collect::<Vec<_>>());
    }

    /// This process as the store knows it.
    #[doc(hidden)]
    pub fn node(&self) -> &NodeId {
        self.kernel.node()
    }

    /// The limits it was started with.
    pub fn limits(&self) -> &Limits {
        self.kernel.limits()
    }

    /// An empty share of `limits.maxMemoryBytes`.
    #[doc(hidden)]
    pub fn memory(&self) -> crate::Share {
        self.kernel.memory()
    }

    /// Says that a caller has brought work, so that this process is likely to stay.
    #[doc(hidden)]
    pub fn note_use(&self) {
        self.kernel.note_use();
    }

    /// How the runtime is doing. It answers under full load, and waits on neither the store nor any backend.
    pub async fn health(&self) -> Result<Health> {
        self.kernel.health().await
    }

    /// Everything that happens in this process from now until shutdown. A slow subscriber holds nothing up.
    pub fn events(&self) -> impl Stream<Item = RuntimeEvent> + Send + Unpin + use<> {
        self.kernel.events()
    }

    /// Calls `observer`, which must not block, with every measurement from now on.
    #[doc(hidden)]
    pub fn observe(&self, observer: impl Fn(Measurement<'_>) + Send + Sync + 'static) {
        self.kernel.observe(observer);
    }

    /// Stops gracefully: new work is refused, accepted turns get `grace` to finish, and then every actor and process
    /// is stopped. A turn still running becomes `interrupted`; one still queued stays in the store.
    ///
    /// A second call with a shorter `grace` hurries the first.
    pub async fn shutdown(&self, grace: Duration) {
        self.kernel.shut_down(grace).await;
        self.catalog.clear();
    }

    /// Changes several parts at once. `parts` is called for a rehearsal first, and after a fault nothing has changed.
    #[doc(hidden)]
    pub fn amend(&self, parts: &dyn Fn() -> Result<Builder>, gone: &[Item], order: &[Item]) -> Result<()> {
        amend::amend(self, parts, gone, order)
    }
}
