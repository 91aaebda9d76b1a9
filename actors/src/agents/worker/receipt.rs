//! Takes in what a worker reports: as events for the turn, and as the account of what it did.

use std::{collections::HashMap, sync::Arc};

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    Asking, Cost, ToolUpdate, Update, WorkerSpec,
    action::Action,
    meter::Meter,
    opening::Context,
    shortened::{KEPT_BYTES, shortened, shortened_json},
    speech::Speech,
};
use crate::{
    ToolCall, ToolResult, Turn,
    agents::receipt::{Account, Snapshot, snapshot},
    headline,
};

/// What is held of a turn's open calls, which a request for permission may need whole.
const HELD_BYTES: usize = 256 << 20;
/// Tool calls, and requests for permission, that one turn keeps track of.
const MAX_TRACKED: usize = 10_000;

#[derive(Default)]
struct Call {
    id: String,
    action: Action,
    status: String,
    output: String,
    announced: bool,
    ended: bool,
    /// The worker has said that it is in progress.
    started: bool,
    detaches: bool,
    /// The place of its latest request for permission.
    request: Option<usize>,
    /// The size of its largest update.
    held: usize,
    /// An update was dropped for lack of room.
    is_partial: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Granted,
    Denied,
    Withdrawn,
}

pub(super) struct Receipt {
    pub context: Option<Context>,
    pub speech: Speech,
    pub meter: Meter,
    started: Instant,
    calls: Vec<Call>,
    call_by_id: HashMap<String, usize>,
    held: usize,
    permissions: Vec<(Value, Verdict)>,
    before: Option<Arc<dyn Snapshot>>,
}

impl Receipt {
    pub async fn begin(spec: &WorkerSpec, turn: &Turn, cost_before: Option<Cost>) -> Self {
        let before = snapshot(turn, spec.disk.as_deref()).await;
        Self {
            context: None,
            speech: Speech::default(),
            meter: Meter::new(cost_before),
            started: Instant::now(),
            calls: Vec::new(),
            call_by_id: HashMap::new(),
            permissions: Vec::new(),
            held: 0,
            before,
        }
    }

    /// Records an update, unless it needs a decision.
    pub fn take_in(&mut self, turn: &Turn, update: Update) -> Option<Asking> {
        match update {
            Update::Text { text, .. } if text.is_empty() => {}
            Update::Text { text, message } => {
                self.meter.worked();
                turn.write(self.speech.add(&text, message));
                turn.write(&text);
            }
            Update::Thought(text) => turn.think(&text),
            Update::Plan(steps) => turn.set_plan(steps),
            Update::Tool(update) => self.track(turn, update, None),
            Update::Permission(asking) => return Some(asking),
            Update::Usage(usage) => self.meter.tokens(turn, usage),
            Update::Spent { context, cost } => {
                context.into_iter().for_each(|tokens| self.meter.context(turn, tokens, cost.is_some()));
                cost.into_iter().for_each(|cost| self.meter.cost(turn, cost));
            }
            Update::Warning(text) => turn.warn(text),
            Update::Busy(_) | Update::Background(_) | Update::Alive => {}
        }
        None
    }

    pub fn is_new_action(&self, update: &Update) -> bool {
        match update {
            Update::Tool(call) => !self.call_by_id.contains_key(&call.id),
            other => matches!(other, Update::Permission(_)),
        }
    }

    /// Records a request as withdrawn until it is decided. A request may leave out what its tool call already said, so
    /// this gives its place, the two merged, and whether that is all that the worker sent.
    pub fn asked(&mut self, turn: &Turn, update: ToolUpdate) -> (usize, Action, bool) {
        // Requests without an id have nothing to do with each other.
        let known = self.call_by_id.get(&update.id).filter(|_| !update.id.is_empty()).map(|index| &self.calls[*index]);
        let is_whole = known.map_or(self.calls.len() < MAX_TRACKED, |call| !call.is_partial);
        let mut action = known.map(|call| call.action.clone()).unwrap_or_default();
        action.amend(&update);
        let entry = self.permissions.len();
        self.track(turn, update, Some(entry));
        if entry < MAX_TRACKED {
            self.permissions.push((action.summary(), Verdict::Withdrawn));
        }
        (entry, action, is_whole)
    }

    pub fn decided(&mut self, entry: usize, allow: bool, rule: Option<String>) {
        let Some((summary, verdict)) = self.permissions.get_mut(entry) else { return };
        *verdict = if allow { Verdict::Granted } else { Verdict::Denied };
        rule.into_iter().for_each(|rule| summary["rule"] = rule.into());
    }

    /// Whether the call's request was granted, if it made one.
    fn is_granted(&self, call: &Call) -> Option<bool> {
        self.permissions.get(call.request?).map(|(_, verdict)| *verdict == Verdict::Granted)
    }

    /// The ids and titles of the commands that the worker says it started, and has reported no end of.
    pub fn left_running(&self) -> impl Iterator<Item = (&str, &str)> {
        let is_running = |call: &&Call| {
            let goes_on = if call.ended { call.detaches && call.status == "completed" } else { call.started };
            goes_on && call.action.is_command() && self.is_granted(call) != Some(false)
        };
        self.calls.iter().filter(is_running).map(|call| (call.id.as_str(), call.action.title.as_str()))
    }

    /// Whether a command has no end yet, and may have begun.
    pub fn has_open_command(&self) -> bool {
        let is_open = |call: &Call| !call.ended && self.is_granted(call).unwrap_or(call.started);
        self.calls.iter().any(|call| call.action.is_command() && is_open(call))
    }

    fn track(&mut self, turn: &Turn, update: ToolUpdate, request: Option<usize>) {
        if self.calls.len() == MAX_TRACKED && !self.call_by_id.contains_key(&update.id) {
            return turn.warn(format!("only the first {MAX_TRACKED} tool calls of the turn were recorded"));
        }
        let index = *self.call_by_id.entry(update.id.clone()).or_insert(self.calls.len());
        if index == self.calls.len() {
            self.calls.push(Call { id: update.id.clone(), status: "pending".into(), ..Call::default() });
            self.speech.interrupt();
            self.meter.worked();
        }
        let call = &mut self.calls[index];
        if call.ended {
            return;
        }
        let more = update.bytes().saturating_sub(call.held);
        if self.held + more > HELD_BYTES {
            call.is_partial = true;
        } else {
            (self.held, call.held) = (self.held + more, call.held + more);
            call.action.amend(&update);
        }
        if let Some(status) = update.status {
            call.status = headline(&status, 40);
        }
        if let Some(output) = update.output {
            call.output = shortened(&output);
        }
        if let Some(more) = update.more_output {
            call.output.push_str(&more[..more.floor_char_boundary(KEPT_BYTES.saturating_sub(call.output.len()))]);
        }
        call.started |= call.status == "in_progress";
        call.detaches |= update.detaches;
        call.request = request.or(call.request);
        if request.is_some() || call.status != "pending" || !call.action.is_forming() {
            call.announce(turn);
        }
        if matches!(call.status.as_str(), "completed" | "failed") {
            if call.status == "failed" || call.action.is_command() {
                turn.suspect_sandbox(&format!("{:?}", headline(&call.action.title, 100)), &call.output);
            }
            self.held -= call.held;
            call.end(turn);
            self.meter.tool_ended();
        }
    }

    /// Ends the calls that the worker left open, and sets the turn's receipt.
    pub async fn issue(&mut self, turn: &Turn) {
        for call in self.calls.iter_mut().filter(|call| !call.ended) {
            (call.status, call.output) = ("unfinished".into(), "the worker reported no end for this call".into());
            call.announce(turn);
            call.end(turn);
        }
        self.held = 0;
        self.speech.conclude(turn);
        self.account().issue(turn, self.before.clone()).await;
    }

    fn account(&self) -> Account {
        let decided = |how: Verdict| {
            self.permissions.iter().filter(move |(_, verdict)| *verdict == how).map(|(what, _)| what.clone()).collect()
        };
        let mut account = Account::since(self.started);
        account.calls = self.calls.iter().map(Call::summary).collect();
        (account.granted, account.denied) = (decided(Verdict::Granted), decided(Verdict::Denied));
        account.withdrawn = decided(Verdict::Withdrawn);
        let (usage, cost) = (json!(self.meter.usage), json!(self.meter.turn_cost()));
        account.more = vec![("usage", usage), ("cost", cost), ("context", json!(self.context))];
        account
    }
}

impl Call {
    fn as_event(&self) -> ToolCall {
        let Action { title, kind, input, .. } = &self.action;

        ToolCall { kind: Some(kind.clone()), ..ToolCall::new(&self.id, shortened(title), shortened_json(input)) }
    }

    fn announce(&mut self, turn: &Turn) {
        if !std::mem::replace(&mut self.announced, true) {
            turn.titled_call(self.as_event());
        }
    }

    fn end(&mut self, turn: &Turn) {
        self.ended = true;
        self.action.keep_only(shortened(&self.action.title));
        let result = ToolResult::new(&self.as_event(), std::mem::take(&mut self.output));
        turn.tool_result(ToolResult { is_error: self.status != "completed", ..result });
    }

    fn summary(&self) -> Value {
        let mut summary = self.action.summary();
        summary["status"] = self.status.as_str().into();
        summary
    }
}
