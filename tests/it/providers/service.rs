//! A model service that is as strict as any of its format: it checks each request, has a context of a fixed size, signs
//! its reasoning, and caches by prefix. A token is four bytes of the request's JSON.

use std::{
    collections::{HashSet, VecDeque},
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, Mutex, MutexGuard},
};

use callboard::providers::ToolOutput;

use super::{
    mock::{Ending, Request},
    *,
};

/// A request that has this is stopped by the filter, and one that has the next is refused.
pub const FORBIDDEN: &str = "FORBIDDEN";
pub const POISON: &str = "POISON";
pub const SUMMARY: &str = "They talked at length.";
/// The least that is cached, the steps in which OpenAI and Google cache, and how far Anthropic looks back from a mark.
const MIN_CACHED: u64 = 1024;
const CACHE_STEP: u64 = 128;
const LOOKBACK: usize = 20;

/// What the service does with a request that it accepts.
#[derive(Clone, Debug)]
pub enum Move {
    Say(&'static str),
    /// Calls `read` with each of these arguments.
    Call(Vec<Value>),
    Fail(u16),
    /// The connection breaks after a word.
    Cut,
    /// It hangs before its first word, or after it.
    Mute,
    Stall,
}

#[derive(Default)]
pub struct State {
    /// Once this is used up, it says `ok`.
    pub plan: VecDeque<Move>,
    pub window: Option<u64>,
    /// Whether it tells the size of its context when asked.
    pub states_window: bool,
    /// Attachments that it no longer takes.
    pub dead: Vec<String>,
    pub fails_summaries: bool,
    /// Requests that no service of its format should ever be sent.
    pub malformed: Vec<String>,
    /// How many requests it has refused, answered with a summary, answered otherwise, and left hanging.
    pub refused: usize,
    pub summaries: usize,
    pub answers: usize,
    pub hanging: usize,
    /// The tokens in of all that it has answered, and those of them that came from the cache.
    pub input: u64,
    pub cached: u64,
    cache: HashSet<u64>,
}

pub struct Service {
    pub wire: Wire,
    pub mock: Mock,
    state: Arc<Mutex<State>>,
}

impl Service {
    pub async fn start(wire: Wire) -> Self {
        let (mock, state) = (Mock::start().await, Arc::<Mutex<State>>::default());
        let shared = state.clone();
        mock.respond(move |request| shared.lock().unwrap().answer(wire, request));
        Self { wire, mock, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn provider(&self, more: Value) -> Value {
        provider(self.wire, &self.mock, more)
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Reading {
    bytes: usize,
    #[serde(default)]
    picture: bool,
}

/// The picture that [`reader`] adds.
pub const PICTURE: &str = "cGljdHVyZQ==";

/// The tool `read`, which gives as many bytes as it is asked for.
pub fn reader() -> impl Tool {
    tool_fn("read", "Reads.", |Reading { bytes, picture }| async move {
        let output = ToolOutput::from(format!("start {} end", "x".repeat(bytes)));
        Ok(if picture { output.with_image("image/png", PICTURE) } else { output })
    })
}

/// One unit of a request, in the order in which a model reads them.
struct Block {
    /// `u` for the user, `a` for the assistant, `t` for a tool's result, and a space for the tools and instructions.
    side: char,
    /// Whether it is the first of a message.
    opens: bool,
    json: Value,
    is_marked: bool,
    /// Of the request up to its end.
    hash: u64,
    tokens: u64,
}

fn blocks(wire: Wire, body: &Value) -> Vec<Block> {
    let list = |value: &Value| match value {
        Value::Array(items) => items.clone(),
        Value::Null => Vec::new(),
        other => vec![other.clone()],
    };
    let head = ["tools", "system", "instructions", "systemInstruction"].map(|key| list(&body[key])).concat();
    let mut units: Vec<_> = head.into_iter().map(|json| (' ', true, json)).collect();
    for message in list(&body[["messages", "input", "messages", "contents", "messages"][wire as usize]]) {
        let is_result = |part: &Value| part["type"] == "tool_result" || part["functionResponse"].is_object();
        let side = match message["role"].as_str().or(message["type"].as_str()) {
            Some("system") => ' ',
            Some("tool" | "function_call_output") => 't',
            Some("user") if is_result(&message["content"][0]) || is_result(&message["parts"][0]) => 't',
            Some("user") => 'u',
            _ => 'a',
        };
        let parts = if wire == Wire::Anthropic { list(&message["content"]) } else { vec![message] };
        units.extend(parts.into_iter().enumerate().map(|(at, json)| (side, at == 0, json)));
    }
    let (mut hasher, mut bytes) = (DefaultHasher::new(), 0);
    body["prompt_cache_key"].as_str().hash(&mut hasher);
    let blocks = units.into_iter().map(|(side, opens, mut json)| {
        let is_marked = json.as_object_mut().is_some_and(|json| json.shift_remove("cache_control").is_some());
        let text = json.to_string();
        (side, &text).hash(&mut hasher);
        bytes += text.len() as u64;
        Block { side, opens, json, is_marked, hash: hasher.finish(), tokens: bytes / 4 }
    });
    let mut blocks: Vec<_> = blocks.collect();
    blocks.last_mut().unwrap().is_marked |= body["cache_control"].is_object();
    blocks
}

/// What is wrong with the form of a request, whatever it says.
fn malformed(wire: Wire, request: &Request, blocks: &[Block]) -> Option<String> {
    // The pictures of a round's results belong to them.
    let is_own_message = |block: &&Block| block.opens && !block.json.to_string().contains("images in the results");
    let sides: String = blocks.iter().filter(is_own_message).map(|block| block.side).collect();
    let sides = sides.trim();
    let is_blank = |block: &Block| {
        let has_calls = block.json["tool_calls"].is_array();
        let texts = [&block.json["text"], &block.json["content"]];
        block.side != 't'
            && !has_calls
            && texts.iter().any(|text| text.as_str().is_some_and(|text| text.trim().is_empty()))
            || block.json["role"] == "assistant" && block.json["content"].is_null() && !has_calls
            || block.json["parts"] == json!([])
    };
    let is_unsigned = |block: &Block| {
        let mut parts = block.json["parts"].as_array().into_iter().flatten();
        parts.find(|part| part["functionCall"].is_object()).is_some_and(|call| call["thoughtSignature"].is_null())
    };
    let is_thought = |block: &Block| block.json["type"] == "thinking" || block.json["type"] == "reasoning";
    let is_foreign = |other: Wire| other != wire && request.raw.contains(&format!("sig-{other:?}"));
    let faults = [
        (!sides.starts_with('u') || sides.ends_with('a'), "it must start and end on the user's side"),
        (["uu", "tu", "ut"].iter().any(|pair| sides.contains(pair)), "the roles are out of turn"),
        (wire != Wire::Responses && sides.contains("aa"), "two answers are in a row"),
        (std::panic::catch_unwind(|| wire.conversation(request)).is_err(), "calls and results do not pair"),
        (blocks.iter().any(is_blank), "a message is empty"),
        (blocks.iter().any(is_unsigned), "a call has no mark of its maker"),
        (blocks.windows(2).any(|pair| is_thought(&pair[0]) && pair[1].side != 'a'), "an answer ends in thought"),
        (Wire::ALL.into_iter().any(is_foreign), "it has another service's state"),
        (blocks.iter().filter(|block| block.is_marked).count() > 4, "it has more than four marks"),
    ];
    faults.iter().find(|(is_wrong, _)| *is_wrong).map(|(_, fault)| format!("{fault} ({sides})"))
}

fn overflow(wire: Wire, tokens: u64, window: u64) -> String {
    match wire {
        Wire::Chat => format!("Your request exceeded model token limit: {window} (requested: {tokens})"),
        Wire::Responses => "Your input exceeds the context window of this model.".into(),
        Wire::Anthropic => format!("prompt is too long: {tokens} tokens > {window} maximum"),
        Wire::Gemini => {
            format!("The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window}).")
        }
        Wire::Ollama => "the input length exceeds the context length".into(),
    }
}

fn signature(wire: Wire, before: &Block) -> String {
    format!("sig-{wire:?}-{:016x}", before.hash)
}

impl State {
    fn answer(&mut self, wire: Wire, request: &Request) -> Reply {
        if request.line.starts_with("GET") {
            let size = self.window.filter(|_| self.states_window);
            let listed = json!([{"id": "other", "max_model_len": 1}, {"id": "m", "max_model_len": size}]);
            let facts = [json!({"data": listed}), json!({"max_input_tokens": size}), json!({"inputTokenLimit": size})];
            return Reply::new(200, &facts[(wire as usize).saturating_sub(1)]);
        }
        let blocks = blocks(wire, &request.json);
        if let Some(refusal) = self.refusal(wire, request, &blocks) {
            self.refused += 1;
            return refusal;
        }
        let is_summary = request.raw.contains("You summarize");
        let planned = match is_summary {
            true if self.fails_summaries => Move::Fail(503),
            true => Move::Say(SUMMARY),
            false => self.plan.pop_front().unwrap_or(Move::Say("ok")),
        };
        self.hanging += usize::from(matches!(planned, Move::Mute | Move::Stall));
        let said = match planned {
            Move::Say(text) => Said::text(text),
            Move::Call(calls) => calls.into_iter().fold(Said::default(), |said, each| said.call("read", each)),
            Move::Fail(status) => return Reply::error(status, "not now"),
            Move::Cut => return Reply::new(200, wire.unfinished()).ending(Ending::Reset),
            Move::Mute => return Reply::default().ending(Ending::Mute),
            Move::Stall => return Reply::new(200, wire.unfinished()).ending(Ending::Stall),
        };
        *(if is_summary { &mut self.summaries } else { &mut self.answers }) += 1;
        let signed = said.signed(signature(wire, &blocks[blocks.len() - 1]).leak());
        wire.says(Said { input: Some(self.bill(wire, &blocks)), ..signed })
    }

    fn refusal(&mut self, wire: Wire, request: &Request, blocks: &[Block]) -> Option<Reply> {
        if let Some(fault) = malformed(wire, request, blocks) {
            self.malformed.push(format!("{wire:?}: {fault}: {:.2000}", request.raw));
            return Some(Reply::error(400, "bad request"));
        }
        let tokens = blocks[blocks.len() - 1].tokens;
        let is_unbound = |pair: &[Block]| {
            pair[1].json["type"] == "thinking" && pair[1].json["signature"] != signature(wire, &pair[0])
        };
        let words = match self.window {
            Some(window) if tokens > window => &overflow(wire, tokens, window),
            _ if self.dead.iter().any(|dead| request.raw.contains(dead)) => "One of the parts could not be read.",
            _ if request.raw.contains(POISON) => "We will not do that.",
            _ if blocks.windows(2).any(is_unbound) => "Invalid `signature` in `thinking` block",
            _ => return request.raw.contains(FORBIDDEN).then(|| wire.filtered()),
        };
        Some(Reply::error(400, words))
    }

    /// The tokens of a request: all, read from the cache, and written to it.
    fn bill(&mut self, wire: Wire, blocks: &[Block]) -> [u64; 3] {
        // Anthropic keeps a prefix only at a mark, and finds it only from a mark soon after. The others keep all.
        let is_entry = |block: &Block| block.tokens >= MIN_CACHED && (wire != Wire::Anthropic || block.is_marked);
        let is_found =
            |at: &usize| self.cache.contains(&blocks[*at].hash) && blocks[*at..].iter().take(LOOKBACK).any(is_entry);
        let found = (0..blocks.len()).rev().find(is_found).map_or(0, |at| blocks[at].tokens);
        let kept = blocks.iter().rfind(|block| is_entry(block)).map_or(0, |block| block.tokens);
        self.cache.extend(blocks.iter().filter(|block| is_entry(block)).map(|block| block.hash));
        let [read, written] = match wire {
            Wire::Anthropic => [found, kept - found],
            Wire::Ollama => [0, 0],
            _ => [found / CACHE_STEP * CACHE_STEP, 0],
        };
        let input = blocks[blocks.len() - 1].tokens;
        (self.input, self.cached) = (self.input + input, self.cached + read);
        [input, read, written]
    }
}
