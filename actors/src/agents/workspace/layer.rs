//! Moves a turn into its session's copy, has it checked, and says what came of it.

use async_trait::async_trait;
use serde_json::json;

use super::{ChangedFile, UNAPPLIED, Workshop, advice, check};
use crate::{
    Agent, Latest, Reason, Result, SessionInfo, StopReason, Turn,
    kernel::{Labels, Layer},
    rules::Copied,
    section,
};

/// How much of a copy's patch an agent is shown when the work is handed over to it.
const HANDED_PATCH_BYTES: usize = 64 << 10;

/// A turn keeps the workshop that it began with.
#[async_trait]
impl Layer for Latest<Workshop> {
    async fn create_session(&self, agent: &dyn Agent, session: &SessionInfo) -> Result<()> {
        self.get().create_session(agent, session).await
    }

    async fn answer(&self, agent: &dyn Agent, turn: &Turn) -> Result<StopReason> {
        self.get().answer(agent, turn).await
    }

    async fn close_session(&self, session: &SessionInfo, labels: Labels) -> Result<()> {
        self.get().close_session(session, labels).await
    }
}

impl Workshop {
    async fn create_session(&self, agent: &dyn Agent, session: &SessionInfo) -> Result<()> {
        if session.workspace.is_shared() {
            return Ok(());
        }
        refuse_stray(agent)?;
        let copies = self.copies()?;
        // A flow has no copy. It passes the choice on to agents that may have folders of their own.
        if agent.is_internal() {
            Ok(())
        } else {
            copies.probe(&session.folder(agent.footing().folder.as_deref())).await
        }
    }

    async fn answer(&self, agent: &dyn Agent, turn: &Turn) -> Result<StopReason> {
        let footing = agent.footing();
        let is_bound = footing.rules.is_some() || !turn.session().bounds.is_empty();
        let bound = is_bound.then(|| turn.bound_by(&footing, None)).transpose()?;
        let turn = bound.as_ref().unwrap_or(turn);
        // A worker's own start shows whether the sandbox works. Any other agent would find out half-way.
        if let (Some(confinement), Some(checks), None) = (turn.confinement(), &self.checks, &footing.state)
            && !agent.is_internal()
        {
            checks.probe(confinement).await?;
        }
        let is_plain = turn.session().workspace.is_shared() && turn.input().checking.is_none();
        if is_plain || agent.is_internal() { turn.put_to(agent).await } else { Box::pin(self.wrap(agent, turn)).await }
    }

    async fn close_session(&self, session: &SessionInfo, labels: Labels) -> Result<()> {
        if !session.workspace.is_shared() && self.copies()?.release(session.copy()).await? {
            labels.set(UNAPPLIED, false).await?;
        }
        Ok(())
    }

    async fn wrap(&self, agent: &dyn Agent, turn: &Turn) -> Result<StopReason> {
        let (session, checking) = (turn.session(), turn.input().checking.as_deref());
        let mut folder = session.folder(agent.footing().folder.as_deref());
        if let Some(checking) = checking {
            check::admit(self.checks()?, checking, agent, turn).await?;
        }
        let mut inside = turn.clone();
        if !session.workspace.is_shared() {
            // The session may come from a process where this agent was configured otherwise.
            refuse_stray(agent)?;
            turn.set_activity("preparing the workspace");
            let (copies, id) = (self.copies()?, session.copy());
            let copy = Copied { top: copies.path(id), objects: copies.objects(id), original: folder.clone() };
            let setting_up = turn.bound_by(&agent.footing(), Some(copy.clone()))?;
            folder = copies.open_within(id, &folder, setting_up.confinement()).await?;
            // Before the agent starts, since a turn that is cut off cannot say what it changed.
            turn.labels().set(UNAPPLIED, true).await?;
            turn.set_field("workspace", json!({"path": copy.top.to_string_lossy()}));
            turn.set_activity("working");
            let moved = turn.moved_to(folder.clone()).bound_by(&agent.footing(), Some(copy))?;
            inside = self.with_changes_so_far(moved).await?;
        }
        let ending = match checking {
            Some(checking) => check::answer(self.checks()?, checking, agent, &inside, &folder).await,
            None => inside.put_to(agent).await,
        };
        let changed = match session.workspace.is_shared() {
            true => None,
            // The answer stands even if its changes cannot be counted.
            false => {
                self.sum_up(turn).await.map_err(|error| turn.warn(format!("the changes are unknown: {error}"))).ok()
            }
        };
        let mut receipt = turn.receipt();
        let unchanged = receipt["filesChanged"].as_array().map_or(changed == Some(false), Vec::is_empty);
        if unchanged && (receipt.is_null() || receipt.is_object()) {
            receipt["unchanged"] = true.into();
            turn.set_receipt(receipt);
        }
        ending
    }

    /// Shows an agent that takes over from another what that one has changed.
    async fn with_changes_so_far(&self, turn: Turn) -> Result<Turn> {
        if !(turn.session().is_hand_over() && turn.is_first()) {
            return Ok(turn);
        }
        let patch = self.copies()?.patch(turn.session().copy(), &[]).await?;
        let (shown, rest) = patch.split_at(patch.floor_char_boundary(HANDED_PATCH_BYTES));
        let more = if rest.is_empty() { String::new() } else { format!("{} more bytes are left out.", rest.len()) };
        let text = format!("The changes so far, which the files already have:\n{}{more}", section("changes", shown));
        Ok(if patch.is_empty() { turn } else { turn.with_attached(text) })
    }

    /// Puts the size of the session's changes in the result, and says whether there are any.
    async fn sum_up(&self, turn: &Turn) -> Result<bool> {
        let (copies, session) = (self.copies()?, turn.session());
        let files = copies.files(session.copy(), &[]).await?.unwrap_or_default();
        let sum = |count: fn(&ChangedFile) -> u64| files.iter().map(count).sum::<u64>();
        let (additions, deletions) = (sum(|file| file.additions), sum(|file| file.deletions));
        let path = copies.path(session.copy());
        let summary = json!({"path": path.to_string_lossy(), "files": files.len(), "additions": additions, "deletions": deletions});
        turn.set_field("workspace", summary);
        // A task's copy is released here, since a command exits with the answer and before the session's close.
        if !files.is_empty() {
            turn.set_field("next", advice(&session.id).into());
        } else if session.single_turn && !copies.release(session.copy()).await? {
            turn.warn(format!("no file differs, but the copy {path:?} is kept for a stash or commits of the agent's"));
        }
        turn.labels().set(UNAPPLIED, copies.has_unapplied(session.copy()).await?).await?;
        Ok(!files.is_empty())
    }
}

fn refuse_stray(agent: &dyn Agent) -> Result<()> {
    agent.footing().strays.map_or(Ok(()), |cause| {
        let message =
            format!("agent {:?} cannot have an isolated workspace, since {cause}; use an ACP worker, or a model agent with tools", agent.id());
        Err(Reason::NoWorkspace.error(message))
    })
}
