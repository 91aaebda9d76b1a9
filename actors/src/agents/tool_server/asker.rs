//! Who hears a server's questions during one call.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};

use crate::{Decision, PermissionRequest, Turn};

/// Puts a server's question to whoever answers the caller's requests for permission.
#[derive(Clone)]
pub struct Asker {
    /// Equal for the calls of one turn.
    id: Arc<str>,
    ask: Arc<dyn Fn(PermissionRequest) -> BoxFuture<'static, Option<Decision>> + Send + Sync>,
}

impl Asker {
    /// An asker for one call. `ask` gives `None` when nobody could be asked.
    pub fn new<F>(ask: impl Fn(PermissionRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<Decision>> + Send + 'static,
    {
        Self { id: uuid::Uuid::new_v4().to_string().into(), ask: Arc::new(move |request| ask(request).boxed()) }
    }

    pub(crate) fn of(turn: &Turn) -> Self {
        let (id, turn) = (turn.id().as_str().into(), turn.clone());
        let ask = move |request| {
            let turn = turn.clone();
            async move { turn.ask_aside(request).await.ok() }.boxed()
        };
        Self { id, ask: Arc::new(ask) }
    }

    /// Asks. Dropping the future withdraws the question.
    pub async fn ask(&self, request: PermissionRequest) -> Option<Decision> {
        (self.ask)(request).await
    }
}

impl PartialEq for Asker {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}
