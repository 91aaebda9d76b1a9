//! Callboard's tools: JSON arguments in, one JSON object out. MCP is one way to call them.

mod changes;
mod core;
mod finding;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod meant;
mod schemas;
mod specialists;
mod workflows;

use std::{sync::Arc, time::Duration};

use callboard_actors::{
    flow::{SPECIALIST_AGENT, WORKFLOW_AGENT, near_miss},
    number_over, parse_at,
};
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

pub(crate) use self::core::discovered;
pub(crate) use crate::wire::json;
use crate::{Error, JsonObject, Result, Runtime, StatusQuery, TurnHandle, TurnView};

/// Arguments with more values than this take long enough to copy and check that they would hold up every other call.
const LIGHT_VALUES: usize = 10_000;

type Run = dyn Fn(Runtime, Arguments) -> BoxFuture<'static, Result<Answer>> + Send + Sync;

/// A tool that Callboard offers.
pub(crate) struct Operation {
    pub name: String,
    pub title: String,
    pub description: String,
    pub input_schema: Arc<JsonObject>,
    /// The schema by which a call's slips are mended. It is `input_schema`, unless that only approximates.
    wanted: Arc<JsonObject>,
    pub effect: Effect,
    /// It reaches beyond Callboard's own state.
    pub open_world: bool,
    /// Its failures carry `success: false`.
    pub reports_success: bool,
    run: Box<Run>,
}

/// What a call can do, for the client's approval policy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Reads,
    /// Adds to Callboard's own state.
    Adds,
    /// Stops work. Doing it twice is harmless.
    Stops,
    /// Lets an agent act.
    Acts,
}

/// What a call gives at first.
pub(crate) enum Answer {
    Now(Value),
    Later(Pending),
}

/// A call that waits on a turn.
pub(crate) struct Pending {
    pub turn: TurnHandle,
    pub wait: Option<Duration>,
    pub role: Role,
    /// About the call, and not the turn.
    pub warnings: Vec<String>,
}

/// What a waiting call is to its turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Role {
    /// It started the turn, and cancelling it stops the turn.
    Owner,
    /// The turn goes on without it: a retry with its idempotency key must find the turn, which may also be a
    /// background turn or one that it only steered.
    Keyed,
    /// It answered a question of the turn.
    Decider,
    /// It is a `sessions_status`.
    Watcher,
}

/// A call's arguments, as they were [`meant`].
pub(crate) struct Arguments {
    value: Value,
    schema: Arc<JsonObject>,
}

impl Arguments {
    /// The arguments that `T` has fields for.
    pub fn get<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        parse_at("", &self.value)
    }

    fn unknown(&self) -> impl Iterator<Item = &String> {
        let known =
            |name: &str| name == "workerId" || self.schema.get("properties").is_some_and(|all| all.get(name).is_some());
        self.value.as_object().into_iter().flat_map(JsonObject::keys).filter(move |name| !known(name))
    }

    /// Refuses an unknown argument that is probably meant for one that protects the user. Each of `guarded` is such a
    /// name, and then the other words that a caller may take for it.
    pub fn refuse_slips(&self, guarded: &[&[&str]]) -> Result<()> {
        // That one is another tool's argument, and no slip.
        let slip = self.unknown().filter(|typed| *typed != "permissionId").find_map(|typed| {
            let meant =
                guarded.iter().find(|names| near_miss(&typed.replace(['_', '-'], ""), names.iter().copied()).is_some());
            Some((callboard_actors::headline(typed, 60), *meant?.first()?))
        });
        let Some((typed, meant)) = slip else { return Ok(()) };
        Err(Error::invalid(match self.schema.get("properties").and_then(|all| all.get(meant)) {
            Some(_) => format!("there is no argument {typed:?}; did you mean {meant:?}?"),
            None => format!(
                "this tool takes no {typed:?}; workspace, permissions and sandbox belong to a new session or a target, and check to a prompt"
            ),
        }))
    }

    /// Some clients add arguments of their own, so an unknown one is reported and not refused.
    pub fn warnings(&self) -> Vec<String> {
        let warn =
            |name: &String| format!("the unknown argument {:?} was ignored", callboard_actors::headline(name, 60));
        self.unknown().take(8).map(warn).collect()
    }
}

impl Operation {
    pub fn new<F>(
        (name, title): (&str, &str),
        effect: Effect,
        description: &str,
        input_schema: JsonObject,
        run: impl Fn(Runtime, Arguments) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Answer>> + Send + 'static,
    {
        let input_schema = Arc::new(input_schema);
        Self {
            name: name.to_owned(),
            title: title.to_owned(),
            description: description.to_owned(),
            wanted: input_schema.clone(),
            input_schema,
            effect,
            open_world: effect == Effect::Acts,
            reports_success: false,
            run: Box::new(move |runtime, arguments| Box::pin(run(runtime, arguments))),
        }
    }

    pub async fn start(&self, runtime: &Runtime, mut arguments: JsonObject) -> Result<Answer> {
        arguments.retain(|_, value| !value.is_null());
        meant::mend(&mut arguments, &self.wanted, meant::Author::Callboard);
        let is_heavy = number_over(arguments.values(), LIGHT_VALUES);
        let starting =
            (self.run)(runtime.clone(), Arguments { value: arguments.into(), schema: self.input_schema.clone() });
        if is_heavy { Box::pin(aside(starting)).await } else { starting.await }
    }

    /// The object that reports `error` from this tool.
    pub fn failure(&self, error: &Error) -> Value {
        failure(error, self.reports_success)
    }
}

/// Runs `work` on a thread of its own, until it ends or this future is dropped.
async fn aside(work: BoxFuture<'static, Result<Answer>>) -> Result<Answer> {
    let (tokio, given_up) = (tokio::runtime::Handle::current(), CancellationToken::new());
    let _on_drop = given_up.clone().drop_guard();
    let done = tokio::task::spawn_blocking(move || tokio.block_on(given_up.run_until_cancelled(work))).await;
    done.map_err(|error| Error::internal(error.to_string()))?.ok_or_else(Error::shutting_down)?
}

pub(crate) fn failure(error: &Error, reports_success: bool) -> Value {
    let mut object = json(error);
    if reports_success {
        object["success"] = false.into();
    }
    object
}

impl Pending {
    /// The call that started `turn`, with an idempotency key if it is `keyed`.
    fn started(
        runtime: &Runtime,
        turn: TurnHandle,
        keyed: bool,
        wait_ms: Option<u64>,
        warnings: Vec<String>,
    ) -> Answer {
        let role = if keyed || turn.outlives_call() { Role::Keyed } else { Role::Owner };
        Answer::Later(Self { turn, wait: wait(runtime, wait_ms), role, warnings })
    }

    /// The call's result, given the turn as it stood when the wait ended.
    pub async fn conclude(&self, runtime: &Runtime, mut turn: TurnView) -> Result<Value> {
        if self.role == Role::Watcher {
            let query = StatusQuery::default().with_request(turn.request_id);
            return Box::pin(runtime.status(&turn.session_id, query)).await.map(|status| json(&status));
        }
        turn.outcome.warnings.extend_from_slice(&self.warnings);
        settled(turn).map(turn_result)
    }
}

/// The turn, or its error. That of a run has beside it what the run had done.
pub(crate) fn settled(mut turn: TurnView) -> Result<TurnView> {
    let Some(error) = turn.outcome.failure.take() else { return Ok(turn) };
    turn.outcome.extra.retain(|name, _| turn.agent_id == WORKFLOW_AGENT && matches!(name.as_str(), "run_id" | "steps"));
    Err(error.with_fields(turn.outcome.extra))
}

/// A turn as a call returns it. That of a specialist which has answered is its output, with what else is worth knowing.
pub(crate) fn turn_result(mut turn: TurnView) -> Value {
    const KEPT: [&str; 6] = ["sessionId", "provider", "model", "usage", "costUsd", "warnings"];
    let answered = turn.done && turn.agent_id == SPECIALIST_AGENT;
    let Some(Value::Object(mut output)) = turn.outcome.output.take_if(|_| answered) else { return json(&turn) };
    let mut rest = json(&turn);
    for (key, value) in KEPT.into_iter().filter_map(|key| Some((key, rest.get_mut(key)?.take()))) {
        output.entry(key).or_insert(value);
    }
    output.into()
}

/// A group of tools to serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum ToolSet {
    /// Sessions, tasks and health.
    Core,
    /// A tool for each specialist, and the two that run workflows.
    Specialists,
}

/// The tools of `sets`.
pub(crate) fn operations(runtime: &Runtime, sets: &[ToolSet]) -> Vec<Operation> {
    let mut all = if sets.contains(&ToolSet::Core) { core::operations(runtime) } else { Vec::new() };
    if sets.contains(&ToolSet::Specialists) {
        // A long call and a gate both send the caller to these.
        if all.is_empty() {
            all = core::operations(runtime);
            all.retain(|tool| matches!(&*tool.name, "sessions_status" | "sessions_cancel" | "sessions_permit"));
        }
        all.extend(specialists::operations(runtime).chain(workflows::operations(runtime)));
    }
    all
}

/// How long a call waits when it gave `wait_ms`.
pub(crate) fn wait(runtime: &Runtime, wait_ms: Option<u64>) -> Option<Duration> {
    wait_ms.or(runtime.limits().default_wait_ms).map(Duration::from_millis)
}

/// The size of a call that has everything at its limit, with room for JSON's escapes.
pub(crate) fn max_request_bytes(limits: &crate::Limits) -> usize {
    let escaped = limits.max_prompt_bytes.saturating_add(limits.max_metadata_bytes.saturating_mul(3)).saturating_mul(6);
    escaped.saturating_add(limits.max_attachment_bytes).saturating_add(1 << 20)
}
