//! The five formats from the service's side: how each writes an answer, and what a request in it says.

use serde_json::{Value, json};

use super::{Reply, mock::Request};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wire {
    Chat,
    Responses,
    Anthropic,
    Gemini,
    Ollama,
}

/// A model's answer. Each uses 7 tokens out.
#[derive(Clone, Default)]
pub struct Said {
    pub text: Vec<&'static str>,
    pub calls: Vec<(String, Value)>,
    /// Reasoning state, in the formats that have it.
    pub signature: Option<&'static str>,
    pub out_of_tokens: bool,
    /// The tokens in: all, read from a cache, and written to it. Otherwise they are 11, and none is cached.
    pub input: Option<[u64; 3]>,
}

impl Said {
    pub fn text(text: &'static str) -> Self {
        Self { text: text.split_inclusive(' ').collect(), ..Self::default() }
    }

    pub fn call(mut self, name: &str, arguments: Value) -> Self {
        self.calls.push((name.into(), arguments));
        self
    }

    pub fn signed(self, signature: &'static str) -> Self {
        Self { signature: Some(signature), ..self }
    }

    fn input(&self) -> [u64; 3] {
        self.input.unwrap_or([11, 0, 0])
    }

    /// Each call as its id, name and arguments. Like some servers, it counts from zero in every answer.
    fn numbered(&self) -> impl Iterator<Item = (usize, String, &str, &Value)> {
        self.calls.iter().enumerate().map(|(n, (name, arguments))| (n, format!("call_{n}"), name.as_str(), arguments))
    }

    fn reason(&self, [plain, with_calls, out_of_tokens]: [&'static str; 3]) -> &'static str {
        match (self.out_of_tokens, self.calls.is_empty()) {
            (true, _) => out_of_tokens,
            (_, true) => plain,
            (_, false) => with_calls,
        }
    }
}

fn halves(arguments: &Value) -> [String; 2] {
    let text = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
    let (head, tail) = text.split_at(text.floor_char_boundary(text.len() / 2));
    [head.into(), tail.into()]
}

fn chat(said: &Said) -> Vec<Value> {
    let delta = |delta: Value| json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}], "usage": null});
    let mut events = vec![delta(json!({"role": "assistant", "content": null, "reasoning_content": said.signature}))];
    events.extend(said.text.iter().map(|text| delta(json!({"content": text}))));
    let call = |call: Value| delta(json!({"tool_calls": [call]}));
    events.extend(
        said.numbered().map(|(n, id, name, _)| call(json!({"index": n, "id": id, "function": {"name": name}}))),
    );
    for half in 0..2 {
        let piece =
            |(n, _, _, arguments)| call(json!({"index": n, "function": {"arguments": halves(arguments)[half]}}));
        events.extend(said.numbered().map(piece));
    }
    events.push(
        json!({"choices": [{"index": 0, "delta": {}, "finish_reason": said.reason(["stop", "tool_calls", "length"])}]}),
    );
    let [input, read, written] = said.input();
    let details = json!({"cached_tokens": read, "cache_write_tokens": written});
    let usage = json!({"prompt_tokens": input, "completion_tokens": 7, "prompt_tokens_details": details});
    events.push(json!({"choices": [], "usage": usage}));
    events
}

fn responses(said: &Said) -> Vec<Value> {
    let (mut events, mut output) = (vec![json!({"type": "response.created", "response": {"error": null}})], Vec::new());
    let mut item = |item: Value, deltas: Vec<Value>| {
        events.push(
            json!({"type": "response.output_item.added", "item": {"type": item["type"], "phase": item["phase"]}}),
        );
        events.extend(deltas);
        events.push(json!({"type": "response.output_item.done", "item": item}));
        output.push(item);
    };
    if let Some(signature) = said.signature {
        item(json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": signature}), Vec::new());
    }
    if !said.text.is_empty() {
        let deltas = said.text.iter().map(|text| json!({"type": "response.output_text.delta", "delta": text}));
        let (content, phase) =
            (json!([{"type": "output_text", "text": said.text.concat()}]), said.signature.map(|_| "final_answer"));
        item(json!({"type": "message", "phase": phase, "content": content}), deltas.collect());
    }
    for (_, id, name, arguments) in said.numbered() {
        let deltas =
            halves(arguments).map(|half| json!({"type": "response.function_call_arguments.delta", "delta": half}));
        item(
            json!({"type": "function_call", "call_id": id, "name": name, "arguments": halves(arguments).concat()}),
            deltas.into(),
        );
    }
    let (status, [input, read, written]) = (said.reason(["completed", "completed", "incomplete"]), said.input());
    let cache = json!({"cached_tokens": read, "cache_write_tokens": written});
    let usage = json!({"input_tokens": input, "output_tokens": 7, "input_tokens_details": cache});
    let details = said.out_of_tokens.then(|| json!({"reason": "max_output_tokens"}));
    let response =
        json!({"status": status, "incomplete_details": details, "output": output, "usage": usage, "error": null});
    events.push(json!({"type": format!("response.{status}"), "response": response}));
    events
}

fn anthropic(said: &Said) -> Vec<Value> {
    let [input, read, written] = said.input();
    let usage = json!({"input_tokens": input - read - written, "cache_creation_input_tokens": written,
        "cache_read_input_tokens": read, "output_tokens": 1});
    let mut events = vec![json!({"type": "message_start", "message": {"usage": usage}}), json!({"type": "ping"})];
    let mut index = 0;
    let mut block = |block: Value, deltas: Vec<Value>| {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events
            .extend(deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})));
        events.push(json!({"type": "content_block_stop", "index": index}));
        index += 1;
    };
    if let Some(signature) = said.signature {
        let deltas = [
            json!({"type": "thinking_delta", "thinking": "hmm"}),
            json!({"type": "signature_delta", "signature": signature}),
        ];
        block(json!({"type": "thinking", "thinking": ""}), deltas.into());
    }
    block(
        json!({"type": "text", "text": ""}),
        said.text.iter().map(|text| json!({"type": "text_delta", "text": text})).collect(),
    );
    for (_, id, name, arguments) in said.numbered() {
        let deltas = halves(arguments).map(|half| json!({"type": "input_json_delta", "partial_json": half}));
        block(json!({"type": "tool_use", "id": id, "name": name, "input": {}}), deltas.into());
    }
    let delta = json!({"stop_reason": said.reason(["end_turn", "tool_use", "max_tokens"])});
    events.push(json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": 7}}));
    events.push(json!({"type": "message_stop"}));
    events
}

fn gemini(said: &Said) -> Vec<Value> {
    let parts = |parts: Value| json!({"candidates": [{"content": {"role": "model", "parts": parts}}]});
    let mut events = vec![parts(json!([{"text": "hmm", "thought": true}]))];
    events.extend(said.text.iter().map(|text| parts(json!([{"text": text}]))));
    let mut signature = said.signature;
    let calls = said.calls.iter().map(
        |(name, args)| json!({"functionCall": {"name": name, "args": args}, "thoughtSignature": signature.take()}),
    );
    events.push(parts(calls.collect()));
    let mut last = parts(json!([{"text": "", "thoughtSignature": signature}]));
    last["candidates"][0]["finishReason"] = said.reason(["STOP", "STOP", "MAX_TOKENS"]).into();
    last["usageMetadata"] = json!({"promptTokenCount": said.input()[0], "cachedContentTokenCount": said.input()[1],
        "candidatesTokenCount": 4, "thoughtsTokenCount": 3});
    events.push(last);
    events
}

fn ollama(said: &Said) -> Vec<Value> {
    let line = |message: Value| json!({"message": message, "done": false});
    let mut lines = vec![line(json!({"content": "", "thinking": "hmm"}))];
    lines.extend(said.text.iter().map(|text| line(json!({"content": text}))));
    let calls = said.calls.iter().map(|(name, arguments)| json!({"function": {"name": name, "arguments": arguments}}));
    lines.push(line(json!({"content": "", "tool_calls": calls.collect::<Value>()})));
    let reason = said.reason(["stop", "stop", "length"]);
    lines.push(json!({"message": {"content": ""}, "done": true, "done_reason": reason, "prompt_eval_count": said.input()[0], "eval_count": 7}));
    lines
}

impl Wire {
    pub const ALL: [Self; 5] = [Self::Chat, Self::Responses, Self::Anthropic, Self::Gemini, Self::Ollama];

    pub fn name(self) -> &'static str {
        ["openai", "openai-responses", "anthropic", "google-gemini", "ollama"][self as usize]
    }

    pub fn frame(self, event: &Value) -> String {
        match self {
            Self::Chat => format!("data: {event}\n\n"),
            Self::Responses | Self::Anthropic => {
                format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())
            }
            Self::Gemini => format!("data: {event}\r\n\r\n"),
            Self::Ollama => format!("{event}\n"),
        }
    }

    pub fn stream(self, said: &Said) -> String {
        let events = [chat, responses, anthropic, gemini, ollama][self as usize](said);
        let end = if self == Self::Chat { "data: [DONE]\n\n" } else { "" };
        events.iter().map(|event| self.frame(event)).collect::<String>() + end
    }

    pub fn says(self, said: Said) -> Reply {
        Reply::new(200, self.stream(&said))
    }

    pub fn text(self, text: &'static str) -> Reply {
        self.says(Said::text(text))
    }

    /// A stream of just these `events`.
    pub fn events(self, events: &[Value]) -> Reply {
        Reply::new(200, events.iter().map(|event| self.frame(event)).collect::<String>())
    }

    /// An answer that a safety filter stops, for the reason `violence` where the format has a place for one.
    pub fn filtered(self) -> Reply {
        let verdicts = json!({"hate": {"filtered": false}, "violence": {"filtered": true}});
        self.events(&match self {
            Self::Chat => vec![json!({"choices": [{"finish_reason": "content_filter", "content_filter_results": verdicts}]})],
            Self::Responses => {
                vec![json!({"type": "response.incomplete", "response": {"incomplete_details": {"reason": "content_filter"}}})]
            }
            Self::Anthropic => vec![
                json!({"type": "message_delta", "delta": {"stop_reason": "refusal", "stop_details": {"explanation": "violence"}}}),
                json!({"type": "message_stop"}),
            ],
            Self::Gemini => vec![json!({"promptFeedback": {"blockReason": "OTHER", "blockReasonMessage": "violence"}})],
            Self::Ollama => vec![json!({"done": true, "done_reason": "content_filter"})],
        })
    }

    /// A stream that has said `partial ` and has not ended.
    pub fn unfinished(self) -> String {
        let stream = self.stream(&Said::text("partial "));
        let (at, gap) = (stream.find("partial ").unwrap(), self.frame(&json!({"type": "x"})));
        let gap = gap.rsplit('}').next().unwrap();
        stream[..at + stream[at..].find(gap).unwrap() + gap.len()].to_owned()
    }

    /// How the service reports, in mid-stream, that it is overloaded.
    pub fn breakdown(self, message: &str) -> String {
        match self {
            Self::Chat => self.frame(&json!({"error": {"message": message, "type": "server_error"}})),
            Self::Responses => {
                self.frame(&json!({"type": "response.failed", "response": {"error": {"code": "server_error", "message": message}}}))
            }
            Self::Anthropic => self.frame(&json!({"type": "error", "error": {"type": "overloaded_error", "message": message}})),
            Self::Gemini => format!("{:#}\n", json!({"error": {"code": 503, "message": message, "status": "UNAVAILABLE"}})),
            Self::Ollama => self.frame(&json!({"error": message})),
        }
    }

    pub fn model_list(self, names: &[&str]) -> Reply {
        let models = |model: fn(&str) -> Value| names.iter().copied().map(model).collect::<Value>();
        Reply::new(
            200,
            match self {
                Self::Gemini => json!({"models": models(|name| json!({"name": format!("models/{name}")}))}),
                Self::Ollama => json!({"models": models(|name| json!({"name": name}))}),
                _ => json!({"data": models(|name| json!({"id": name})), "has_more": false, "last_id": names.last()}),
            },
        )
    }

    /// The conversation in `request`, a line for each text, call and result. It checks that ids pair them.
    pub fn conversation(self, request: &Request) -> Vec<String> {
        let (body, mut reader) = (&request.json, Reader::default());
        for system in [&body["instructions"], &body["system"], &body["systemInstruction"]["parts"]] {
            reader.read("system", system);
        }
        reader.read("", &body[["messages", "input", "messages", "contents", "messages"][self as usize]]);
        assert!(reader.open.is_empty(), "a call has no result: {body}");
        reader.lines
    }
}

#[derive(Default)]
struct Reader {
    lines: Vec<String>,
    /// The ids of calls that have had no result yet.
    open: Vec<Value>,
    used: Vec<Value>,
}

impl Reader {
    fn read(&mut self, role: &str, node: &Value) {
        let first = |keys: &[&str]| keys.iter().find_map(|key| node.pointer(key)).cloned().unwrap_or_default();
        let role = node["role"].as_str().unwrap_or(role).replace("model", "assistant");
        let name = first(&["/function/name", "/functionCall/name", "/name"]);
        if let Value::String(text) = node {
            self.lines.extend((!text.is_empty()).then(|| format!("{role}: {text}")));
        } else if let Value::Array(nodes) = node {
            nodes.iter().for_each(|node| self.read(&role, node));
        } else if let Value::String(name) = name {
            let arguments = first(&["/function/arguments", "/functionCall/args", "/arguments", "/input"]);
            let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
            self.lines.push(format!("call: {name} {arguments}"));
            let id = first(&["/call_id", "/id"]);
            assert!(id.is_null() || !self.used.contains(&id), "two calls have the id {id}");
            self.used.push(id.clone());
            self.open.push(id);
        } else if !first(&["/tool_call_id", "/tool_use_id", "/call_id", "/tool_name", "/functionResponse"]).is_null() {
            assert_eq!(self.open.remove(0), first(&["/tool_call_id", "/tool_use_id", "/call_id"]));
            let response = "/functionResponse/response";
            self.read(
                "result",
                &first(&["/content", "/output", &format!("{response}/output"), &format!("{response}/error")]),
            );
        } else if node.is_object() {
            ["content", "parts", "text", "tool_calls"].iter().for_each(|key| self.read(&role, &node[key]));
        }
    }
}
