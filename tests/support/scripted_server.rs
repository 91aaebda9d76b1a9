//! An MCP server on stdio for the tests, written against the wire so that it can misbehave.
//!
//! | Flag | Effect |
//! |---|---|
//! | `--modern` | Speaks only 2026-07-28. Otherwise it speaks only the handshake revisions. |
//! | `--strict` | Exits if the first request is not `initialize`. |
//! | `--silent` | Prints a login prompt and never answers. |
//! | `--crash` | Complains, quoting `API_TOKEN`, and exits. |
//! | `--circular` | Gives the same cursor for ever. |
//! | `--rich` | Has instructions, and what is in `rich`. |
//! | `--log FILE` | Appends each message that it gets. |
//! | `--after FILE` | Starts only once that file exists. |
//!
//! Its tools are listed three to a page, and described in `TOOLS`.

#![allow(clippy::print_stdout, clippy::print_stderr, clippy::unwrap_used)]

#[path = "scripted_server/rich.rs"]
mod rich;

use std::{
    fs::OpenOptions,
    io::{BufRead, Write},
    path::Path,
    process::ExitCode,
    time::Duration,
};

use serde_json::{Value, json};

const MODERN: &str = "2026-07-28";
const PAGE: usize = 3;
const TOOLS: [(&str, &str); 13] = [
    ("echo", "Answers with `text`. It only reads."),
    ("pid", "Answers with its process id."),
    ("env", "Answers with the variable `text`, or `unset`."),
    ("fail", "Answers with a tool error."),
    ("refuse", "Answers with a JSON-RPC error."),
    ("die", "Exits without answering."),
    ("hang", "Never answers."),
    ("meet", "Answers once a second call to it has come."),
    ("grow", "Adds the tool `text`, and announces that."),
    ("media", "Answers with text, an image and two resources."),
    ("half", "Answers with half of an emoji."),
    ("flood", "Answers with 65 MiB."),
    ("mail.send", "Answers with its arguments, as structured content alone."),
];

#[derive(Default)]
struct Server {
    flags: Vec<String>,
    added: Vec<String>,
    waiting: Option<Value>,
    subscription: Option<Value>,
}

fn main() -> ExitCode {
    let mut server = Server { flags: std::env::args().skip(1).collect(), ..Server::default() };
    let mut log = server.value("--log").map(|path| OpenOptions::new().create(true).append(true).open(path).unwrap());
    while server.value("--after").is_some_and(|path| !Path::new(path).exists()) {
        std::thread::sleep(Duration::from_millis(10));
    }
    if server.has("--crash") {
        eprintln!("the token {} was refused", std::env::var("API_TOKEN").unwrap_or_default());
        return ExitCode::from(3);
    }
    println!("{}", if server.has("--silent") { "Log in at https://example.com/login" } else { "Welcome!" });
    for (count, line) in std::io::stdin().lock().lines().map_while(Result::ok).enumerate() {
        log.iter_mut().for_each(|log| log.write_all(format!("{line}\n").as_bytes()).unwrap());
        let message: Value = serde_json::from_str(&line).unwrap();
        let is_out_of_turn = server.has("--strict") && count == 0 && message["method"] != "initialize";
        if is_out_of_turn || message["params"]["name"] == "die" {
            eprintln!("giving up");
            return ExitCode::from(4);
        }
        if let Some(answer) = message.get("result") {
            server.answered(answer);
        }
        if let (Some(id), Some(method), false) = (message.get("id"), message["method"].as_str(), server.has("--silent"))
        {
            server.request(id, method, &message["params"]);
        }
    }
    ExitCode::SUCCESS
}

impl Server {
    fn has(&self, flag: &str) -> bool {
        self.flags.iter().any(|given| given == flag)
    }

    fn value(&self, flag: &str) -> Option<&String> {
        self.flags.iter().skip_while(|given| *given != flag).nth(1)
    }

    fn request(&mut self, id: &Value, method: &str, params: &Value) {
        let (mut capabilities, mut instructions) = (json!({"tools": {"listChanged": true}}), None);
        if self.has("--rich") {
            capabilities = json!({"tools": {}, "resources": {}, "prompts": {}});
            instructions = Some("Count before you report.");
            if self.rich(id, method, params).is_some() {
                return;
            }
        }
        let is_modern = params["_meta"]["io.modelcontextprotocol/protocolVersion"] == MODERN;
        match method {
            _ if is_modern != self.has("--modern") => refuse(id, -32601, "Method not found"),
            "initialize" => {
                let info = json!({"name": "scripted", "version": "0"});
                self.answer(id, json!({"protocolVersion": "2025-06-18", "capabilities": capabilities, "serverInfo": info, "instructions": instructions}));
            }
            "server/discover" => self.answer(
                id,
                json!({"supportedVersions": [MODERN], "capabilities": capabilities, "ttlMs": 0, "cacheScope": "private", "instructions": instructions}),
            ),
            "subscriptions/listen" => {
                self.subscription = Some(id.clone());
                self.notify("subscriptions/acknowledged", json!({"notifications": params["notifications"]}));
            }
            "tools/list" => self.answer(id, self.page(params["cursor"].as_str().map_or(0, |at| at.parse().unwrap()))),
            "tools/call" => self.call(id, params["name"].as_str().unwrap(), &params["arguments"]),
            _ => refuse(id, -32601, "Method not found"),
        }
    }

    fn page(&self, start: usize) -> Value {
        let all: Vec<_> = TOOLS.into_iter().chain(self.added.iter().map(|name| (name.as_str(), "New."))).collect();
        let describe = |(name, description): &(&str, &str)| {
            let schema = match *name {
                "echo" => json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}),
                // Not legal, but it must not hide the other tools.
                "pid" => Value::Null,
                _ => json!({"type": "object"}),
            };
            let hints = json!({"readOnlyHint": *name == "echo"});
            json!({"name": name, "description": description, "inputSchema": schema, "annotations": hints})
        };
        let next = if self.has("--circular") { PAGE } else { start + PAGE };
        let tools: Vec<_> = all.iter().skip(start).take(PAGE).map(describe).collect();
        json!({"tools": tools, "nextCursor": (next < all.len()).then(|| next.to_string())})
    }

    fn call(&mut self, id: &Value, tool: &str, arguments: &Value) {
        let given = arguments["text"].as_str().unwrap_or_default();
        let text = |text: &str| json!({"content": [{"type": "text", "text": text}]});
        let result = match tool {
            "pid" => text(&std::process::id().to_string()),
            "env" => text(&std::env::var(given).unwrap_or("unset".into())),
            "fail" => json!({"content": [{"type": "text", "text": "no such file"}], "isError": true}),
            "refuse" => return refuse(id, -32602, "not today"),
            "hang" => return,
            "meet" => {
                let Some(other) = self.waiting.take() else { return self.waiting = Some(id.clone()) };
                self.answer(&other, text("met"));
                text("met")
            }
            "grow" => {
                self.added.push(given.to_owned());
                self.notify("tools/list_changed", json!({}));
                text("grown")
            }
            "media" => json!({"content": [
                {"type": "text", "text": "look"},
                {"type": "image", "mimeType": "image/png", "data": "AAAA"},
                {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "inside"}},
                {"type": "resource", "resource": {"uri": "file:///a.zip", "blob": "AAAA"}},
            ]}),
            "half" => return println!(r#"{{"id":{id},"result":{{"content":[{{"type":"text","text":"a\ud83d"}}]}}}}"#),
            "flood" => return println!(r#"{{"id":{id},"result":{{"structuredContent":"{}"}}}}"#, "x".repeat(65 << 20)),
            "mail.send" => json!({"content": [], "structuredContent": arguments}),
            _ => text(given),
        };
        self.answer(id, result);
    }

    fn answer(&self, id: &Value, mut result: Value) {
        if self.has("--modern") && result.get("resultType").is_none() {
            result["resultType"] = "complete".into();
        }
        println!("{}", json!({"jsonrpc": "2.0", "id": id, "result": result}));
    }

    fn notify(&self, what: &str, mut params: Value) {
        match &self.subscription {
            Some(id) => params["_meta"] = json!({"io.modelcontextprotocol/subscriptionId": id}),
            None if self.has("--modern") => return,
            None => {}
        }
        println!("{}", json!({"jsonrpc": "2.0", "method": format!("notifications/{what}"), "params": params}));
    }
}

fn refuse(id: &Value, code: i32, message: &str) {
    println!("{}", json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}));
}
