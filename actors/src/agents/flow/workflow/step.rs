//! One visit to a step: whether it runs, its items, its tries, and its entries in the journal.

use std::{fmt::Display, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream};
use serde_json::{Value, json};
use tracing::Instrument;

use super::run::Stage;
use crate::{
    Error, JsonObject, Reason, Result, ToolCall, ToolResult,
    flow::{
        check_depth,
        recipe::{ERROR, Retry, Step, Template, Work, describe, facts},
        unit::{Around, Unit},
    },
    headline, lock,
};

const MAX_ITEMS: usize = 10_000;
/// How much of an input or an output a step's call shows. The whole output is in a memo.
const SHOWN_CHARS: usize = 2000;
const LONGEST_BACKOFF: Duration = Duration::from_secs(3600);

/// One element of a `for_each`, with its index.
pub(super) type Item<'a> = Option<(usize, &'a Value)>;

/// Why a step lets its recipe go no further.
pub(super) enum Halt {
    Failed(Error),
    /// A failure within a `for_each`, which can be passed over.
    ElementFailed(Error),
    /// At the gate of this step.
    Denied(String),
    /// Another step has halted it.
    Closing,
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Halt {
    pub fn within(self, place: impl Display) -> Self {
        let placed = |error: Error| error.map_message(|cause| format!("{place}: {cause}"));
        match self {
            Self::Failed(error) => Self::Failed(placed(error)),
            Self::ElementFailed(error) => Self::ElementFailed(placed(error)),
            other => other,
        }
    }

    /// The `earlier` one, unless that only followed from something else.
    pub fn or(self, earlier: Option<Self>) -> Self {
        earlier.filter(|earlier| !matches!(earlier, Self::Closing)).unwrap_or(self)
    }

    fn error(&self) -> Option<&Error> {
        if let Self::Failed(error) | Self::ElementFailed(error) = self { Some(error) } else { None }
    }
}

/// How a visit ended, if its recipe can go on.
pub(super) struct Ending {
    /// A step that was skipped has none.
    pub output: Option<Arc<Value>>,
    /// A person said no at its gate.
    pub denied: bool,
}

pub(super) struct Visit<'a> {
    pub stage: &'a Stage<'a>,
    pub step: usize,
    pub visit: u32,
    /// The steps' outputs when this one became ready.
    pub outputs: Vec<Option<Arc<Value>>>,
}

impl<'a> Visit<'a> {
    /// Names this visit in the journal: `write`, and then `write#2`. In a called recipe, such as `each[0]/write`.
    pub fn key(&self) -> String {
        let (prefix, id) = (&self.stage.prefix, &self.step().id);
        if self.visit == 1 { format!("{prefix}{id}") } else { format!("{prefix}{id}#{}", self.visit) }
    }

    pub fn step(&self) -> &'a Step {
        &self.stage.plan.steps[self.step]
    }

    pub fn fill(&self, template: &Template, item: Item) -> Result<Value> {
        template.fill(self.stage.values(&self.outputs, item)).map_err(Error::invalid)
    }

    pub fn run(self) -> impl Future<Output = (usize, Result<Ending, Halt>)> + use<'a> {
        // Counted before it is first polled, or the run could be parked with this step yet to start.
        let strand = self.stage.turn.strand();
        async move {
            let _strand = strand;
            (self.step, self.work_and_gate().await)
        }
    }

    /// How it ended in an earlier attempt.
    pub async fn recall(&self) -> Result<Option<Ending>> {
        let Some(output) = self.stage.turn.recall(&format!("output:{}", self.key())).await? else { return Ok(None) };
        Ok(Some(self.end(output, self.earlier_answer().await?)))
    }

    async fn work_and_gate(&self) -> Result<Ending, Halt> {
        let output = match &self.step().for_each {
            Some((list, parallel)) => self.map(list, *parallel).await?,
            None => self.once(self.key(), None).await?,
        };
        let Some(question) = self.step().gate.as_ref().filter(|_| !output.is_null()) else {
            return Ok(self.end(output, None));
        };
        if !matches!(self.step().work, Work::Gate) {
            self.show(Some(Arc::new(output.clone())));
        }
        let answer = self.ask(question, &output).boxed().await?;
        Ok(self.end(output, Some(answer)))
    }

    /// `answer` is the one at its gate.
    fn end(&self, mut output: Value, answer: Option<Value>) -> Ending {
        let denied = answer.as_ref().is_some_and(|answer| answer["allowed"] == false);
        match (answer, output.as_object_mut()) {
            (Some(answer), _) if matches!(self.step().work, Work::Gate) => output = answer,
            (Some(answer), Some(fields)) if self.step().named.contains(facts::GATE) => {
                fields.entry(facts::GATE).or_insert(answer);
            }
            _ => {}
        }
        let output = (!output.is_null()).then(|| Arc::new(output));
        self.show(output.clone());
        Ending { output, denied }
    }

    fn show(&self, output: Option<Arc<Value>>) {
        lock(&self.stage.shown)[self.step] = output;
    }

    async fn map(&self, list: &Template, parallel: usize) -> Result<Value, Halt> {
        let (key, turn) = (self.key(), self.stage.turn);
        let items = match self.fill(list, None).and_then(elements) {
            Ok(items) => items,
            Err(error) => {
                return self
                    .journalled(&key, json!({}), async { self.pass_over(&key, error.into(), false) }.boxed())
                    .await;
            }
        };
        let work = async {
            let (items, _joining) = (&items, turn.joining());
            let item = |index: usize| {
                let (key, strand) = (format!("{key}[{index}]"), turn.strand());
                async move {
                    let _strand = strand;
                    (index, self.once(key, Some((index, &items[index]))).await)
                }
            };
            let mut endings = stream::iter(0..items.len()).map(item).buffer_unordered(parallel);
            let (mut outputs, mut halt) = (vec![Value::Null; items.len()], None);
            while let Some((index, ending)) = endings.next().await {
                match ending {
                    Ok(output) => outputs[index] = output,
                    Err(cause) => {
                        self.stage.closing.cancel();
                        outputs[index] = cause.error().map_or(Value::Null, |error| json!({ERROR: error.message()}));
                        let cause = if let Halt::Failed(error) = cause { Halt::ElementFailed(error) } else { cause };
                        halt = Some(cause.within(format_args!("item {index}")).or(halt));
                    }
                }
            }
            let output = json!({"items": outputs});
            let Some(halt) = halt else { return Ok(output) };
            self.show(Some(Arc::new(output)));
            Err(halt)
        };
        self.journalled(&key, json!({"items": items.len()}), work.boxed()).await
    }

    /// The output of the step or of one element, which is null if it is skipped.
    async fn once(&self, key: String, item: Item<'_>) -> Result<Value, Halt> {
        let (step, turn) = (self.step(), self.stage.turn);
        let runs = step.when.as_ref().map_or(Ok(true), |when| when.holds(self.stage.values(&self.outputs, item)));
        let inputs = match runs.and_then(|runs| runs.then(|| self.fill(&step.inputs, item)).transpose()) {
            Ok(Some(Value::Object(inputs))) => Ok(inputs),
            Ok(_) => {
                // An element's null is in its step's output.
                if item.is_none() {
                    turn.remember(format!("output:{key}"), Value::Null);
                }
                return Ok(Value::Null);
            }
            Err(error) => Err(error),
        };
        let shown = inputs.iter().flatten().map(|(name, value)| (name.clone(), abridged(value))).collect();
        let work = async {
            let mut known = JsonObject::new();
            let ending = match inputs {
                Ok(inputs) => self.tries(&key, inputs, item, &mut known).await,
                Err(error) => Err(error.into()),
            };
            let stop_reason = if ending.is_ok() { "end_turn" } else { "error" };
            let mut output = ending.or_else(|halt| self.pass_over(&key, halt, item.is_some()))?;
            known.entry(facts::STOP_REASON).or_insert(stop_reason.into());
            if let Some(fields) = output.as_object_mut().filter(|_| !matches!(step.work, Work::Gate)) {
                for name in facts::OF_WORK.into_iter().filter(|name| step.named.contains(*name)) {
                    fields.entry(name).or_insert(known.shift_remove(name).unwrap_or_default());
                }
            }
            Ok(output)
        };
        self.journalled(&key, shown, work.boxed()).await
    }

    /// The output of the first try that succeeds, or else the last one's ending. `known` gets that try's facts.
    async fn tries(
        &self,
        key: &str,
        mut inputs: JsonObject,
        item: Item<'_>,
        known: &mut JsonObject,
    ) -> Result<Value, Halt> {
        let (Stage { turn, closing, whole, around, .. }, step) = (self.stage, self.step());
        let Retry { attempts, backoff } = step.retry;
        // The count outlasts a crash. A further turn of the run, or a further try of a step around this, starts it afresh.
        let memo = format!("failed:{}:{}{key}", turn.id(), around.retries);
        let failed = if attempts > 1 { turn.recall(&memo).await? } else { None };
        let mut failed: u32 = failed.and_then(|failed| serde_json::from_value(failed).ok()).unwrap_or(0);
        loop {
            let is_last = failed + 1 >= attempts;
            let retries =
                if failed == 0 { around.retries.clone() } else { format!("{}{key}~{failed} ", around.retries) };
            let unit = Unit {
                around: Around { retries, ..around.clone() },
                heeds_stop: step.tested.contains(facts::STOP_REASON),
                heeds_receipt: step.tested.contains(facts::RECEIPT),
                ..Unit::new((*turn).clone(), whole.directory.clone(), key.to_owned())
            };
            let (given, facts) =
                (if is_last { std::mem::take(&mut inputs) } else { inputs.clone() }, unit.facts.clone());
            let ending = self.work(unit, given, item).boxed().await;
            let ending = ending.and_then(|output| Ok(check_depth("the output", &output).map(|()| output)?));
            *known = std::mem::take(&mut *lock(&facts));
            let fault = match &ending {
                Ok(output) if matches!(step.work, Work::Check { .. }) && output["passed"] == false => {
                    Some("its check did not pass")
                }
                Ok(_) => None,
                // Trying again would multiply the budget.
                Err(halt) => self.failure(halt).filter(|error| !error.is(Reason::Budget)).map(Error::message),
            };
            let Some(fault) = fault.filter(|_| !is_last && !closing.is_cancelled()) else { return ending };
            failed += 1;
            turn.warn(format!("try {failed} of {attempts} of the step {key:?} failed: {}", headline(fault, 500)));
            turn.remember(&memo, failed.into());
            let wait = backoff.saturating_mul(1 << (failed - 1)).min(LONGEST_BACKOFF);
            closing.run_until_cancelled(tokio::time::sleep(wait)).await.ok_or(Halt::Closing)?;
        }
    }

    /// The error in `halt`, if it is the step's own to deal with.
    fn failure<'h>(&self, halt: &'h Halt) -> Option<&'h Error> {
        let Stage { turn, around, .. } = self.stage;
        let is_broke = |error: &Error| error.is(Reason::Budget) && around.purse.iter().any(|purse| purse.is_empty());
        // A process that is ending interrupts the step's agent too, and the next one must find the step unfinished.
        halt.error().filter(|error| !turn.is_cut_off() && !is_broke(error))
    }

    /// Makes an output of a failure, if the run is to go on.
    fn pass_over(&self, key: &str, halt: Halt, is_element: bool) -> Result<Value, Halt> {
        let goes_on = self.step().goes_on || (is_element && self.stage.whole.skips_failed);
        let Some(error) = self.failure(&halt).filter(|_| goes_on) else { return Err(halt) };
        self.stage
            .turn
            .warn(format!("the step {key:?} failed, and was passed over: {}", headline(error.message(), 500)));
        Ok(json!({ERROR: error.message()}))
    }

    /// The output that the journal has under `key`, or else that of `work`, which it then has.
    async fn journalled(
        &self,
        key: &str,
        inputs: Value,
        work: BoxFuture<'_, Result<Value, Halt>>,
    ) -> Result<Value, Halt> {
        let (turn, memo) = (self.stage.turn, format!("output:{key}"));
        if let Some(output) = turn.recall(&memo).await? {
            return Ok(output);
        }
        if self.stage.closing.is_cancelled() {
            return Err(Halt::Closing);
        }
        // A gate shows in the journal as its question and its answer.
        let is_shown = !matches!(self.step().work, Work::Gate);
        let call = is_shown.then(|| ToolCall { kind: Some("step".into()), ..ToolCall::new(key, key, inputs) });
        call.iter().for_each(|call| turn.tool_call(call.clone()));
        let ending = work.instrument(turn.span_of(key)).await;
        ending.iter().for_each(|output| turn.remember(&memo, output.clone()));
        call.iter().for_each(|call| turn.tool_result(self.result(call, &ending)));
        let output = ending?;
        turn.commit().await?;
        Ok(output)
    }

    fn result(&self, call: &ToolCall, ending: &Result<Value, Halt>) -> ToolResult {
        let output = match ending {
            Ok(output) => output,
            Err(halt) => {
                return ToolResult::error(
                    call,
                    halt.error().map_or("stopped, since the run is ending", Error::message),
                );
            }
        };
        let is_error = match self.step().work {
            Work::Check { .. } if output["passed"] == false => true,
            _ => (self.step().goes_on || self.stage.whole.skips_failed) && output[ERROR].is_string(),
        };
        ToolResult { is_error, ..ToolResult::new(call, headline(&output.to_string(), SHOWN_CHARS)) }
    }
}

/// The elements of a list, which a tool or a check may have given as text.
fn elements(list: Value) -> Result<Vec<Value>> {
    let parsed = list.as_str().and_then(crate::json_in).filter(Value::is_array);
    match parsed.unwrap_or(list) {
        Value::Array(items) if items.len() <= MAX_ITEMS => {
            items.iter().try_for_each(|item| check_depth("an element", item)).map(|()| items)
        }
        other => {
            Err(Error::invalid(format!("for_each needs a list of up to {MAX_ITEMS}, and got {}", describe(&other))))
        }
    }
}

fn abridged(value: &Value) -> Value {
    let json = value.to_string();
    if json.len() > SHOWN_CHARS { headline(&json, SHOWN_CHARS).into() } else { value.clone() }
}
