//! What it takes several calls to do with a run: continuing it, and finding the recipe that it composed.

use std::time::Duration;

use crate::{
    Event, ListQuery, Reason, Result, SessionId, StatusQuery, StopReason,
    agents::flow::{self, Options, Recipe, WORKFLOW_AGENT},
    kernel::{Kernel, TurnHandle},
};

/// How long a request to continue waits for a turn that has just been taken up to find that it cannot go on.
const TAKING_UP: Duration = Duration::from_secs(2);
/// How many of the latest runs are searched for a name, and how far into each one's journal.
const RUNS_SEARCHED: usize = 1000;
const ENTRIES_SEARCHED: usize = 256;

pub(super) async fn continue_run(kernel: &Kernel, run: &SessionId, options: Options) -> Result<TurnHandle> {
    let latest = async |wait| {
        let status = kernel.status(run, StatusQuery::default().with_wait(wait)).await?;
        let no_run = || Reason::SessionNotFound.error(format!("session {run} is not a run of a workflow"));
        status.turn.filter(|turn| turn.agent_id == WORKFLOW_AGENT).ok_or_else(no_run)
    };
    if !latest(Duration::ZERO).await?.done {
        kernel.take_up(run).await?;
    }
    let turn = latest(TAKING_UP).await?;
    if !turn.done || matches!(turn.stop_reason, StopReason::EndTurn | StopReason::MaxTurns) {
        return kernel.turn(run, &turn.request_id).await;
    }
    // With this key, two callers that continue at once get one turn. The second is refused if its options differ.
    let prompt = options.continuing().with_idempotency_key(format!("after:{}", turn.request_id));
    match kernel.submit(run, prompt).await {
        Err(refusal) if refusal.is(Reason::InvalidArguments) => match latest(Duration::ZERO).await?.request_id {
            newer if newer != turn.request_id => kernel.turn(run, &newer).await,
            _ => Err(refusal),
        },
        submitted => submitted,
    }
}

/// The latest recipe named `name` that was composed for this caller.
pub(super) async fn composed(kernel: &Kernel, name: &str) -> Result<Option<Recipe>> {
    let runs = kernel.list(ListQuery::default().with_agent(WORKFLOW_AGENT).with_limit(RUNS_SEARCHED), None).await?;
    for run in runs.sessions.iter().filter(|run| run.title.starts_with(flow::COMPOSING_TITLE)) {
        for entry in kernel.journal(&run.session_id, 1, ENTRIES_SEARCHED).await? {
            match entry.event {
                Event::Memo { key, value } if key == flow::RECIPE_MEMO && value["name"] == name => {
                    return Ok(Some(value.into()));
                }
                _ => {}
            }
        }
    }
    Ok(None)
}
