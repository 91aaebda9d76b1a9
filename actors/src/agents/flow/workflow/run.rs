//! Driving a plan to its end. A recipe that another calls runs in the same turn, on a stage of its own.
//!
//! The journal's `order:N` names the Nth step to finish. An attempt first feeds those to the schedule again, and so
//! arrives at the steps that were under way, with the inputs that they had.

use std::sync::{Arc, Mutex};

use futures::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::step::{Ending, Halt, Visit};
use crate::{
    Error, JsonObject, Reason, Reply, Result, StopReason, Turn,
    flow::{
        Directory, plain,
        recipe::{Plan, Values, Work},
        schedule::{Decision, Schedule},
        unit::Around,
    },
    lock,
};

/// What is the same throughout a turn of a run.
pub(super) struct Whole<'a> {
    pub directory: &'a Arc<dyn Directory>,
    /// The run's `id` and `date`.
    pub about: Value,
    /// The elements that fail are passed over, whatever the recipe says.
    pub skips_failed: bool,
}

/// What the steps of one recipe share.
pub(super) struct Stage<'a> {
    pub whole: &'a Whole<'a>,
    pub turn: &'a Turn,
    pub plan: &'a Plan,
    pub payload: &'a Value,
    /// The agent for specialists that name none.
    pub agent_id: Option<&'a str>,
    /// What its keys in the journal start with: the key of the step that called it, or nothing.
    pub prefix: String,
    pub around: Around,
    /// It is ending: work under way may finish, and no more starts.
    pub closing: CancellationToken,
    /// Each step's latest output, even if its gate was never passed or one of its elements failed.
    pub shown: Mutex<Vec<Option<Arc<Value>>>>,
    /// For each step that begins a line of sessions, the right to work in that line.
    pub lines: Vec<tokio::sync::Mutex<()>>,
}

/// However the run ends, its result has the steps that finished.
impl Drop for Stage<'_> {
    fn drop(&mut self) {
        if self.prefix.is_empty() {
            let outputs = self.plan.steps.iter().zip(std::mem::take(&mut *lock(&self.shown)));
            let steps = outputs.filter_map(|(step, output)| Some((step.id.clone(), Arc::unwrap_or_clone(output?))));
            self.turn.set_field("steps", steps.collect::<JsonObject>().into());
        }
    }
}

/// A recipe that has reached its end.
pub(super) struct Conclusion {
    pub result: Value,
    /// The field of the result that is its text, unless that is all of it.
    prose: Option<&'static str>,
    /// A loop was left because it had used its visits.
    pub exhausted: bool,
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

impl<'a> Stage<'a> {
    pub fn new(whole: &'a Whole, turn: &'a Turn, plan: &'a Plan, payload: &'a Value, mut around: Around) -> Self {
        around.recipes.extend_from_slice(&plan.configured_as);
        let (agent_id, prefix, closing) = Default::default();
        let (shown, lines) = (vec![None; plan.steps.len()].into(), plan.steps.iter().map(|_| ().into()).collect());
        Self { whole, turn, plan, payload, agent_id, prefix, around, closing, shown, lines }
    }

    pub fn values<'v>(&'v self, outputs: &'v [Option<Arc<Value>>], item: Option<(usize, &'v Value)>) -> Values<'v> {
        Values { payload: self.payload, run: &self.whole.about, outputs, item }
    }

    /// Performs the outermost recipe, and says how its turn ends.
    pub async fn run(self) -> Result<Reply> {
        let (turn, _strand) = (self.turn, self.turn.strand());
        let ending = tokio::select! {
            biased;
            ending = self.perform() => ending,
            never = turn.park() => match never {},
        };
        match ending {
            Ok(Conclusion { result, prose, exhausted }) => {
                let text = plain(prose.map_or(&result, |field| &result[field]));
                turn.set_field("result", result);
                Ok(Reply { text, stop_reason: if exhausted { StopReason::MaxTurns } else { StopReason::EndTurn } })
            }
            Err(Halt::Failed(error) | Halt::ElementFailed(error)) if error.is(Reason::Budget) => {
                turn.warn(format!("{error}, so the run stopped"));
                Ok(StopReason::Budget.into())
            }
            Err(Halt::Failed(error)) => Err(advised(error, false, turn)),
            Err(Halt::ElementFailed(error)) => Err(advised(error, true, turn)),
            Err(Halt::Denied(step)) => {
                turn.warn(format!("the gate after the step {step:?} was denied, so the run stopped"));
                Ok(StopReason::Refusal.into())
            }
            Err(Halt::Closing) => Err(Error::internal("the run was ending, and no step said why")),
        }
    }

    /// It is boxed since a step may call it in turn.
    pub fn perform(&'a self) -> BoxFuture<'a, Result<Conclusion, Halt>> {
        Box::pin(async {
            let (schedule, first) = Schedule::start(&self.plan.graph, self.plan.max_visits);
            let outputs = vec![None; self.plan.steps.len()];
            let mut progress =
                Progress { stage: self, schedule, outputs, ready: Vec::new(), finished: 0, exhausted: false };
            progress.apply(first);
            progress.replay().await?;
            progress.drive().await?;
            Ok(progress.conclude()?)
        })
    }
}

/// The failure of a run, with the ways to go on.
fn advised(error: Error, in_element: bool, turn: &Turn) -> Error {
    let go_on = format!("workflow_run with run_id \"{}\"", turn.session().id);
    // A run keeps its recipe and its input, so going on would meet the same fault.
    let is_lasting = error.is(Reason::InvalidArguments) || error.is(Reason::MaxVisits);
    error.map_message(|cause| match (is_lasting, in_element) {
        (true, false) => cause.to_owned(),
        (true, true) => format!("{cause}; {go_on} and skip_failed passes it over"),
        (false, false) => format!("{cause}; {go_on} continues the run from this step"),
        (false, true) => {
            format!("{cause}; {go_on} continues the run from this step, and skip_failed passes over what fails")
        }
    })
}

impl Progress<'_> {
    fn order_key(&self) -> String {
        format!("order:{}{}", self.stage.prefix, self.finished)
    }

    async fn replay(&mut self) -> Result<(), Halt> {
        let Stage { turn, plan, .. } = self.stage;
        while let Some(id) = turn.recall(&self.order_key()).await? {
            let lost = || Error::internal(format!("the journal of this run does not fit its recipe, at the step {id}"));
            let index = self.ready.iter().position(|visit| id == plan.steps[visit.step].id).ok_or_else(lost)?;
            let visit = self.ready.remove(index);
            self.finish(visit.step, visit.recall().await?.ok_or_else(lost)?)?;
        }
        Ok(())
    }

    async fn drive(&mut self) -> Result<(), Halt> {
        let Stage { turn, plan, closing, .. } = self.stage;
        let (mut running, mut halt, _joining) = (FuturesUnordered::new(), None, turn.joining());
        loop {
            running.extend(self.ready.drain(..).map(Visit::run));
            let Some((step, ending)) = running.next().await else { return halt.map_or(Ok(()), Err) };
            let id = &plan.steps[step].id;
            let ending = ending.and_then(|ending| {
                if halt.is_none() {
                    let order = self.order_key();
                    self.finish(step, ending)?;
                    // Only now, so that a denial which leads nowhere is asked again when the run is continued.
                    turn.remember(order, id.as_str().into());
                }
                Ok(())
            });
            if let Err(cause) = ending {
                closing.cancel();
                halt = Some(cause.within(format_args!("step {id:?}")).or(halt));
            }
        }
    }

    fn finish(&mut self, step: usize, Ending { output, denied }: Ending) -> Result<(), Halt> {
        let Stage { plan, prefix, .. } = self.stage;
        self.outputs[step] = output;
        let values = self.stage.values(&self.outputs, None);
        let holds = |edge: usize| match &plan.edges[edge] {
            edge if edge.on_denial != denied => Ok(false),
            edge => edge.when.as_ref().map_or(Ok(true), |when| when.holds(values)),
        };
        if denied
            && !plan.graph.leaving[step].iter().try_fold(false, |any, edge| holds(*edge).map(|held| any || held))?
        {
            return Err(Halt::Denied(format!("{prefix}{}", plan.steps[step].id)));
        }
        let decisions = self.schedule.finish(step, holds)?;
        self.finished += 1;
        self.apply(decisions);
        Ok(())
    }

    fn apply(&mut self, decisions: Vec<Decision>) {
        let stage = self.stage;
        let id = |step: usize| format!("{}{}", stage.prefix, stage.plan.steps[step].id);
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

    fn conclude(&self) -> Result<Conclusion> {
        let plan = self.stage.plan;
        let (result, prose) = match (&plan.result, self.schedule.last(|step| self.outputs[step].is_some())) {
            (Some(template), _) => {
                let result = template.fill(self.stage.values(&self.outputs, None));
                (result.map_err(|fault| Error::invalid(format!("result: {fault}")))?, None)
            }
            (None, Some(last)) => {
                let result = self.outputs[last].as_deref().cloned().unwrap_or_default();
                let field = match plan.steps[last].work {
                    Work::Agent { .. } => Some("text"),
                    Work::Recipe { .. } => Some("result"),
                    _ => None,
                };
                let prose = field.filter(|field| result.get(field).is_some());
                (result, prose)
            }
            (None, None) => (Value::Null, None),
        };
        Ok(Conclusion { result, prose, exhausted: self.exhausted })
    }
}
