//! Driving a plan to its end.
//!
//! The journal's `order:N` names the Nth step to finish. An attempt first feeds those to the schedule again, and so
//! arrives at the steps that were under way, with the inputs that they had.

use std::sync::{Arc, Mutex};

use futures::{StreamExt, stream::FuturesUnordered};
use serde_json::Value;

use tokio_util::sync::CancellationToken;

use super::{
    RunJob,
    step::{Halt, Visit, output_key},
};
use crate::{
    Error, JsonObject, Reason, Reply, Result, StopReason, Turn,
    flow::{
        Directory, plain,
        recipe::{Plan, Values, Work},
        schedule::{Decision, Schedule},
    },
    lock,
};

/// What the steps of a run share.
pub(super) struct Stage<'a> {
    pub turn: &'a Turn,
    pub plan: &'a Plan,
    pub job: &'a RunJob,
    pub directory: &'a Arc<dyn Directory>,
    /// The run is ending: work under way may finish, and no more starts.
    pub closing: CancellationToken,
    /// Each step's latest output, even if its gate was never passed.
    pub shown: Mutex<Vec<Option<Arc<Value>>>>,
}

/// However the run ends, its result has the steps that finished.
impl Drop for Stage<'_> {
    fn drop(&mut self) {
        let outputs = self.plan.steps.iter().zip(std::mem::take(&mut *lock(&self.shown)));
        let steps = outputs.filter_map(|(step, output)| Some((step.id.clone(), Arc::unwrap_or_clone(output?))));
        self.turn.set_field("steps", steps.collect::<JsonObject>().into());
    }
}

struct Progress<'a> {
    stage: &'a Stage<'a>,
    schedule: Schedule<'a>,
    outputs: Vec<Option<Arc<Value>>>,
    /// Steps that the schedule has started, and that nothing works on yet.
    ready: Vec<Visit<'a>>,
    finished: usize,
    exhausted: bool,
}

pub(super) async fn run(turn: &Turn, directory: &Arc<dyn Directory>, plan: &Plan, job: &RunJob) -> Result<Reply> {
    let outputs = vec![None; plan.steps.len()];

    let stage =
        Stage { turn, plan, job, directory, closing: CancellationToken::new(), shown: Mutex::new(outputs.clone()) };
    let (schedule, first) = Schedule::start(&plan.graph, plan.max_visits);
    let mut progress = Progress { stage: &stage, schedule, outputs, ready: Vec::new(), finished: 0, exhausted: false };
    progress.apply(first);
    progress.replay().await?;

    let (mut running, mut halt) = (FuturesUnordered::new(), None);
    loop {
        running.extend(progress.ready.drain(..).map(Visit::run));
        let parking = turn.park(running.len());
        let next = tokio::select! {
            biased;
            next = running.next() => next,
            never = parking => match never {},
        };
        let Some((step, ending)) = next else { break };
        let ending = ending.and_then(|output| {
            if halt.is_none() {
                turn.remember(format!("order:{}", progress.finished), plan.steps[step].id.as_str().into());
                progress.finish(step, output)?;
            }
            Ok(())
        });
        match ending {
            Ok(()) | Err(Halt::Closing) => {}
            Err(cause) => {
                stage.closing.cancel();
                halt.get_or_insert((step, cause));
            }
        }
    }
    let Some((step, halt)) = halt else { return progress.conclude() };
    let (id, run) = (&plan.steps[step].id, &turn.session().id);
    match halt {
        Halt::Failed(error) if error.is(Reason::Budget) => {
            turn.warn(format!("the step {id:?} spent its budget, so the run stopped"));
            Ok(StopReason::Budget.into())
        }
        // A run keeps its recipe and its input, so going on would meet the same fault.
        Halt::Failed(error) if error.is(Reason::InvalidArguments) => {
            Err(error.map_message(|cause| format!("step {id:?}: {cause}")))
        }
        Halt::Failed(error) => Err(error.map_message(|cause| {
            format!("step {id:?}: {cause}; workflow_run with run_id \"{run}\" continues the run from this step")
        })),
        Halt::Denied | Halt::Closing => {
            turn.warn(format!("the gate after the step {id:?} was denied, so the run stopped"));
            Ok(StopReason::Refusal.into())
        }
    }
}

impl Progress<'_> {
    async fn replay(&mut self) -> Result<()> {
        let Stage { turn, plan, shown, .. } = self.stage;
        while let Some(id) = turn.recall(&format!("order:{}", self.finished)).await? {
            let lost = || Error::internal(format!("the journal of this run does not fit its recipe, at the step {id}"));
            let index = self.ready.iter().position(|visit| id == plan.steps[visit.step].id).ok_or_else(lost)?;
            let visit = self.ready.remove(index);
            let output = Arc::new(turn.recall(&output_key(&visit.key())).await?.ok_or_else(lost)?);
            lock(shown)[visit.step] = Some(output.clone());
            self.finish(visit.step, output)?;
        }
        Ok(())
    }

    fn finish(&mut self, step: usize, output: Arc<Value>) -> Result<()> {
        self.finished += 1;
        self.outputs[step] = Some(output);
        let values = Values { payload: &self.stage.job.input, outputs: &self.outputs, item: None };
        let decisions = self.schedule.finish(step, |edge| match &self.stage.plan.conditions[edge] {
            Some((text, condition)) => {
                condition.holds(values).map_err(|fault| Error::invalid(format!("the condition {text:?}: {fault}")))
            }
            None => Ok(true),
        })?;
        self.apply(decisions);
        Ok(())
    }

    fn apply(&mut self, decisions: Vec<Decision>) {
        let (stage, id) = (self.stage, |step: usize| &self.stage.plan.steps[step].id);
        for decision in decisions {
            match decision {
                Decision::Start { step, visit } => {
                    self.ready.push(Visit { stage, step, visit, outputs: self.outputs.clone() })
                }
                Decision::Starved { step, lacking } => stage.turn.warn(format!(
                    "the step {:?} was skipped because {:?} was; give it \"join\": \"or\" if one branch is enough",
                    id(step),
                    id(lacking)
                )),
                Decision::Exhausted { head } => {
                    self.exhausted = true;
                    let visits = stage.plan.max_visits;
                    stage.turn.warn(format!(
                        "the loop back to {:?} was left after max_visits ({visits}), with its condition still met",
                        id(head)
                    ));
                }
            }
        }
    }

    fn conclude(&self) -> Result<Reply> {
        let Stage { turn, plan, job, .. } = self.stage;
        let (result, is_prose) = match (&plan.result, self.schedule.last()) {
            (Some(template), _) => {
                let result = template.fill(Values { payload: &job.input, outputs: &self.outputs, item: None });
                (result.map_err(|fault| Error::invalid(format!("result: {fault}")))?, false)
            }
            (None, Some(last)) => {
                let step = &plan.steps[last];
                let is_prose = matches!(step.work, Work::Agent { .. }) && step.for_each.is_none();
                (self.outputs[last].as_deref().cloned().unwrap_or_default(), is_prose)
            }
            (None, None) => (Value::Null, false),
        };
        let text = plain(if is_prose { &result["text"] } else { &result });
        turn.set_field("result", result);
        Ok(Reply { text, stop_reason: if self.exhausted { StopReason::MaxTurns } else { StopReason::EndTurn } })
    }
}
