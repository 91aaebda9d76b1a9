//! Turns that outlive the process that took them.
//!
//! Such a process has a [`Runner`], which is another process on the same store. A turn is stored with the runner as its
//! holder, so nobody else can take it up in between, and from then on the two meet only there.

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Agent,
    core::Core,
    placement::Place,
    store::{Applied, Command, Session, Taker},
};
use crate::{NodeId, Result, SessionId, SessionInfo, TurnInput};

/// Runs the background turns of a process that may end at any time.
#[doc(hidden)]
#[async_trait]
pub trait Runner: Send + Sync + 'static {
    /// Starts the runner if there is none, and has it stay for a turn in `session`.
    async fn reserve(&self, session: &SessionId) -> Result<Reservation>;

    /// This user's runners that are alive, whoever started them.
    async fn living(&self) -> Vec<RunnerStatus>;
}

/// A runner that expects a turn.
#[doc(hidden)]
pub struct Reservation {
    /// Its node.
    pub node: NodeId,
    /// Tells it to look in the store, and ends once it has taken up what it found.
    pub handing: BoxFuture<'static, ()>,
}

/// A process that runs background turns.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct RunnerStatus {
    /// Its process id.
    pub pid: u32,
    /// The file that it logs to.
    pub log: PathBuf,
}

impl RunnerStatus {
    #[doc(hidden)]
    pub fn new(pid: u32, log: PathBuf) -> Self {
        Self { pid, log }
    }
}

impl Reservation {
    /// Runs `write`, which is given the node to store as a turn's holder.
    pub(super) async fn hand<F: Future>(self, write: impl FnOnce(NodeId) -> F) -> F::Output {
        let written = write(self.node).await;
        // Even after a failure: the write may have been committed, and otherwise the runner can stop expecting it.
        self.handing.await;
        written
    }
}

impl Core {
    /// The runner that a turn with `input` goes to, if it goes to one. A child runs where its parent does.
    pub fn runner_for(&self, input: &TurnInput) -> Option<&dyn Runner> {
        self.settings.runner.as_deref().filter(|_| input.background && input.depth == 0)
    }

    /// Gives `runner` the first turn of `session`, which nobody holds.
    pub async fn hand_over(
        self: &Arc<Self>,
        runner: &dyn Runner,
        session: &Session,
        agent: &dyn Agent,
    ) -> Result<Applied> {
        let (SessionInfo { id, .. }, turn) = (&*session.info, session.state.open[0].id.clone());
        let taker = self.taker(agent, &session.info);
        let adopt = |node| self.write(id, Command::Adopt(turn, Taker { node: Some(node), ..taker }));
        runner.reserve(id).await?.hand(adopt).await
    }

    /// Finds a new runner for a background turn that a decision has woken, if its own is gone. The command that took
    /// the decision may be the only process there is.
    pub async fn revive(self: &Arc<Self>, session: &Session) -> Result<()> {
        let (Session { info, state }, head) = (session, &session.state.open[0]);
        let Ok(Place::Here(agent)) = self.place(Some(&info.agent_id), state.machine.as_deref()) else { return Ok(()) };
        let input = self.input(&info.id, head.accepted_seq).await?.filter(|input| input.is_understood());
        let runner = input.and_then(|input| self.runner_for(&input)).filter(|_| self.obstacle(info, head).is_none());
        let Some(runner) = runner else { return Ok(()) };
        if let Some(holder) = &head.holder {
            if self.store.lives(holder).await? {
                return Ok(());
            }
            self.write(&info.id, Command::Release(holder.clone())).await?;
        }
        self.hand_over(runner, session, &*agent).await.map(drop)
    }
}
