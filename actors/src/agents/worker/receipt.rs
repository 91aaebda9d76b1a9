//! Takes in what a worker reports: as events for the turn, and as the account of what it did.

use std::{collections::HashMap, io, path::Path, sync::Arc};

use async_trait::async_trait;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Asking, Cost, ToolUpdate, Update, WorkerSpec, opening::Context};
use crate::{JsonObject, ToolCall, ToolResult, Turn, Usage, headline, millis};

/// A receipt rides on a tool result, so its lists are short. What is left out is counted under `omitted`.
const LISTED_ACTIONS: usize = 50;
const LISTED_FILES: usize = 200;
const TITLE_CHARS: usize = 120;
/// How much of a tool call's title, input and output is journalled.
const KEPT_BYTES: usize = 16 << 10;
/// Tool calls, and requests for permission, that one turn keeps track of.
const MAX_TRACKED: usize = 10_000;

/// Finds the files that change in a folder.
#[async_trait]
pub trait Disk: Send + Sync + 'static {
    /// The state of the files now, or `None` for a folder where changes cannot be known.
    async fn snapshot(&self, cwd: &Path) -> io::Result<Option<Arc<dyn Snapshot>>>;
}

/// The state of a folder before a turn.
#[async_trait]
pub trait Snapshot: Send + Sync + 'static {
    /// What is different now.
    async fn changes(self: Arc<Self>) -> io::Result<Vec<FileChange>>;
}

/// A file that is not as it was.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FileChange {
    /// From the top of the work tree.
    pub path: String,
    /// How it differs.
    pub change: Change,
}

/// How a file differs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Change {
    Added,
    Modified,
    Deleted,
}

/// Something that a worker wants to do.
#[derive(Clone, Default)]
pub(super) struct Action {
    pub title: String,
    pub kind: String,
    pub input: Value,
}

#[derive(Default)]
struct Call {
    id: String,
    action: Action,
    status: String,
    output: String,
    announced: bool,
    ended: bool,
}

pub(super) struct Receipt {
    pub context: Option<Context>,
    /// Whether the worker has said anything.
    pub spoke: bool,
    pub session_cost: Option<Cost>,
    cost_before: Option<Cost>,
    cost_reported: bool,
    started: Instant,
    calls: Vec<Call>,
    call_by_id: HashMap<String, usize>,
    /// Each request, and whether it was granted.
    permissions: Vec<(Value, bool)>,
    usage: Option<Usage>,
    before: Option<Arc<dyn Snapshot>>,
}

impl Receipt {
    pub async fn begin(spec: &WorkerSpec, turn: &Turn, cost_before: Option<Cost>) -> Self {
        let before = match &spec.disk {
            Some(disk) => or_warn(turn, disk.snapshot(&turn.session().folder(spec.cwd.as_deref())).await),
            None => None,
        };
        Self {
            context: None,
            spoke: false,
            session_cost: cost_before.clone(),
            cost_before,
            cost_reported: false,
            started: Instant::now(),
            calls: Vec::new(),
            call_by_id: HashMap::new(),
            permissions: Vec::new(),
            usage: None,
            before: before.flatten(),
        }
    }

    /// Records an update, unless it needs a decision.
    pub fn take_in(&mut self, turn: &Turn, update: Update) -> Option<Asking> {
        match update {
            Update::Text(text) => {
                self.spoke |= !text.trim().is_empty();
                turn.write(&text);
            }
            Update::Thought(text) => turn.think(&text),
            Update::Plan(steps) => turn.set_plan(steps),
            Update::Tool(update) => self.track(turn, update, false),
            Update::Permission(asking) => return Some(asking),
            Update::Usage(usage) => {
                *self.usage.get_or_insert_default() += usage;
                // A worker that has named its own price is not priced again from the config.
                if self.cost_reported && self.session_cost.as_ref().is_some_and(Cost::is_usd) {
                    turn.spend(usage, None);
                } else {
                    turn.add_usage(usage);
                }
            }
            Update::Cost(cost) => {
                let more = spent(self.session_cost.as_ref(), &cost);
                if more.is_usd() && more.amount > 0.0 {
                    turn.spend(Usage::default(), Some(more.amount));
                }
                (self.session_cost, self.cost_reported) = (Some(cost), true);
            }
            Update::Warning(text) => turn.warn(text),
            Update::Alive => {}
        }
        None
    }

    /// Records a request as denied until it is granted. A request may leave out what its tool call already said.
    pub fn asked(&mut self, turn: &Turn, update: ToolUpdate) -> (usize, Action) {
        let known = self.call_by_id.get(&update.id).map(|index| self.calls[*index].action.clone());
        let mut action = known.unwrap_or_else(Action::unnamed);
        action.amend(&update);
        self.track(turn, update, true);
        let entry = self.permissions.len();
        if entry < MAX_TRACKED {
            self.permissions.push((action.summary(), false));
        }
        (entry, action)
    }

    pub fn granted(&mut self, entry: usize) {
        if let Some((_, granted)) = self.permissions.get_mut(entry) {
            *granted = true;
        }
    }

    fn track(&mut self, turn: &Turn, update: ToolUpdate, asked: bool) {
        if self.calls.len() == MAX_TRACKED && !self.call_by_id.contains_key(&update.id) {
            return turn.warn(format!("only the first {MAX_TRACKED} tool calls of the turn were recorded"));
        }
        let index = *self.call_by_id.entry(update.id.clone()).or_insert(self.calls.len());
        if index == self.calls.len() {
            let (id, status) = (update.id.clone(), "pending".to_owned());
            self.calls.push(Call { id, action: Action::unnamed(), status, ..Call::default() });
        }
        let call = &mut self.calls[index];
        if call.ended {
            return;
        }
        call.action.amend(&update);
        if let Some(status) = update.status {
            call.status = headline(&status, 40);
        }
        if let Some(output) = update.output {
            call.output = shortened(&output);
        }
        // An agent that streams a call's input first reports it with an empty one and a stand-in title.
        let forming = call.status == "pending" && call.action.input.as_object().is_some_and(JsonObject::is_empty);
        if asked || !forming {
            call.announce(turn);
        }
        if matches!(call.status.as_str(), "completed" | "failed") {
            call.end(turn);
        }
    }

    /// Ends the calls that the worker left open, and sets the turn's receipt.
    pub async fn issue(&mut self, turn: &Turn) {
        for call in self.calls.iter_mut().filter(|call| !call.ended) {
            (call.status, call.output) = ("unfinished".into(), "the worker reported no end for this call".into());
            call.announce(turn);
            call.end(turn);
        }
        // Looking at the disk can outlast a cancelled turn, which then has the rest at least.
        turn.set_receipt(self.render(None));
        if let Some(before) = self.before.clone() {
            turn.set_receipt(self.render(or_warn(turn, before.changes().await)));
        }
    }

    fn render(&self, files: Option<Vec<FileChange>>) -> Value {
        let mut omitted = JsonObject::new();
        let mut list = |name: &str, most: usize, items: &mut dyn Iterator<Item = Value>| {
            let listed: Value = items.take(most).collect();
            omitted.extend(Some(items.count()).filter(|rest| *rest > 0).map(|rest| (name.to_owned(), rest.into())));
            listed
        };
        let decided = |how: bool| {
            self.permissions.iter().filter(move |(_, granted)| *granted == how).map(|(what, _)| what.clone())
        };
        let mut receipt = json!({
            "durationMs": millis(self.started.elapsed()),
            "toolCalls": list("toolCalls", LISTED_ACTIONS, &mut self.calls.iter().map(Call::summary)),
            "permissions": {
                "granted": list("granted", LISTED_ACTIONS, &mut decided(true)),
                "denied": list("denied", LISTED_ACTIONS, &mut decided(false)),
            },
            "usage": self.usage,
            "cost": self.session_cost.as_ref().filter(|_| self.cost_reported).map(|now| spent(self.cost_before.as_ref(), now)),
            "filesChanged": files.map(|files| list("filesChanged", LISTED_FILES, &mut files.iter().map(|file| json!(file)))),
            "context": self.context,
            "omitted": (!omitted.is_empty()).then_some(omitted),
        });
        if let Value::Object(fields) = &mut receipt {
            fields.retain(|_, value| !value.is_null());
        }
        receipt
    }
}

impl Action {
    fn unnamed() -> Self {
        Self { title: "an unnamed action".into(), kind: "other".into(), input: Value::Null }
    }

    fn amend(&mut self, update: &ToolUpdate) {
        if let Some(title) = &update.title {
            self.title = shortened(title);
        }
        if let Some(kind) = &update.kind {
            self.kind = headline(kind, 40);
        }
        if let Some(input) = &update.input {
            let json = input.to_string();
            let too_much = json.len() > KEPT_BYTES || crate::nests_deeper(input, 64);
            self.input = if too_much { shortened(&json).into() } else { input.clone() };
        }
    }

    fn summary(&self) -> Value {
        json!({"title": headline(&self.title.replace(['\r', '\n'], " ⏎ "), TITLE_CHARS), "kind": self.kind})
    }
}

impl Call {
    fn as_event(&self) -> ToolCall {
        let Action { title, kind, input } = self.action.clone();
        ToolCall { kind: Some(kind), ..ToolCall::new(&self.id, title, input) }
    }

    fn announce(&mut self, turn: &Turn) {
        if !std::mem::replace(&mut self.announced, true) {
            turn.tool_call(self.as_event());
        }
    }

    fn end(&mut self, turn: &Turn) {
        (self.ended, self.action.input) = (true, Value::Null);
        let result = ToolResult::new(&self.as_event(), std::mem::take(&mut self.output));
        turn.tool_result(ToolResult { is_error: self.status != "completed", ..result });
    }

    fn summary(&self) -> Value {
        let mut summary = self.action.summary();
        summary["status"] = self.status.as_str().into();
        summary
    }
}

impl Cost {
    fn is_usd(&self) -> bool {
        self.currency.eq_ignore_ascii_case("USD")
    }
}

/// Workers report the cost of the whole session. One that has fallen was counted anew after a restart.
fn spent(before: Option<&Cost>, now: &Cost) -> Cost {
    let before = before.filter(|before| before.currency == now.currency && before.amount <= now.amount);
    let amount = now.amount - before.map_or(0.0, |before| before.amount);
    Cost { amount: (amount * 1e9).round() / 1e9, currency: now.currency.clone() }
}

fn shortened(text: &str) -> String {
    let (kept, rest) = text.split_at(text.floor_char_boundary(KEPT_BYTES));
    if rest.is_empty() { kept.to_owned() } else { format!("{kept}… [{} more bytes]", rest.len()) }
}

fn or_warn<T>(turn: &Turn, result: io::Result<T>) -> Option<T> {
    result.map_err(|error| turn.warn(format!("the receipt does not list changed files: {error}"))).ok()
}
