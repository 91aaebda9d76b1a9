//! A worker for tests. Flags choose what it offers and how it starts; the first word of a prompt's last line chooses
//! what the turn does. Any other prompt is echoed.
//!
//! It keeps each session's prompts in a file in its working directory, and adds every message it gets to `heard`.

#![allow(clippy::unwrap_used, clippy::print_stderr, clippy::exit)]

use std::{
    cell::Cell,
    collections::HashMap,
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    net::TcpListener,
    process::{self, Command, Stdio},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
        mpsc,
    },
    thread,
    time::Duration,
};

use serde_json::{Value, json};

type Answer = Result<Value, Value>;

thread_local! {
    /// The steps of a `play` that follow the answer to this thread's prompt.
    static ENCORE: Cell<Vec<Value>> = Cell::default();
}

struct Worker {
    output: Mutex<Box<dyn Write + Send>>,
    sessions: Mutex<HashMap<String, Session>>,
    questions: Mutex<HashMap<u64, mpsc::Sender<Value>>>,
    next_id: AtomicU64,
}

#[derive(Clone, Default)]
struct Session {
    cwd: String,
    prompts: Vec<String>,
    settings: HashMap<String, String>,
    cancel: Option<mpsc::Sender<()>>,
}

fn flag(name: &str) -> bool {
    std::env::args().any(|argument| argument == name)
}

fn hang() -> ! {
    loop {
        thread::park();
    }
}

fn crash() -> ! {
    eprintln!("fatal: out of cheese, key {}", std::env::var("SERVICE_KEY").unwrap_or_default());
    process::exit(3)
}

fn append(file: &str, line: &str) {
    File::options().create(true).append(true).open(file).unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
}

/// Starts this program again, with nothing to do but what `role` says.
fn offspring(role: &str) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    drop(command.arg(role).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
}

/// A daemon has lost its parent, has a session of its own and a child, and ignores `SIGTERM`.
fn live_as_offspring() {
    if flag("--forking") {
        offspring("--daemon");
        process::exit(0);
    }
    if flag("--daemon") {
        #[cfg(unix)]
        {
            use tokio::signal::unix::{SignalKind, signal};
            rustix::process::setsid().unwrap();
            drop(tokio::runtime::Runtime::new().unwrap().block_on(async { signal(SignalKind::terminate()) }));
        }
        offspring("--idle");
    }
    if flag("--daemon") || flag("--idle") {
        append("pids", &process::id().to_string());
        thread::sleep(Duration::from_secs(300));
        process::exit(0);
    }
}

fn main() {
    live_as_offspring();
    if fs::exists("broken").unwrap() {
        crash();
    }
    if flag("--wait-for-login") {
        eprint!("Open the browser to log in: ");
        hang();
    }
    let (input, mut output): (Box<dyn BufRead>, Box<dyn Write + Send>) = match std::env::var("PORT") {
        Ok(port) => {
            let stream = TcpListener::bind(format!("127.0.0.1:{port}")).unwrap().accept().unwrap().0;
            (Box::new(BufReader::new(stream.try_clone().unwrap())), Box::new(stream))
        }
        Err(_) => (Box::new(io::stdin().lock()), Box::new(io::stdout())),
    };
    if flag("--greet") {
        output.write_all(b"Welcome!\n\xff\xfe\n[1, 2]\n{\"level\":\"info\"}\nLoading... ").unwrap();
    }
    let (sessions, questions, next_id) = Default::default();
    let worker = Arc::new(Worker { output: Mutex::new(output), sessions, questions, next_id });
    for line in input.lines().map_while(Result::ok) {
        append("heard", &line);
        worker.take(serde_json::from_str(&line).unwrap());
        // It answers, reads no more, and dies while the next prompt lies in its pipe.
        if line.contains(r#""text":"fade""#) {
            thread::sleep(Duration::from_secs(2));
            crash();
        }
    }
    if flag("--stay") {
        hang();
    }
}

impl Worker {
    fn take(self: &Arc<Self>, message: Value) {
        let session = message["params"]["sessionId"].as_str().unwrap_or_default().to_owned();
        let (cancel, cancelled) = mpsc::channel();
        let own = |use_it: &dyn Fn(&mut Session)| self.sessions.lock().unwrap().get_mut(&session).map(use_it);
        match message["method"].as_str() {
            None => {
                let asker = self.questions.lock().unwrap().remove(&message["id"].as_u64().unwrap()).unwrap();
                return drop(asker.send(message));
            }
            Some("session/prompt") => own(&|session| session.cancel = Some(cancel.clone())),
            Some("session/cancel") => own(&|session| session.cancel = None),
            Some(_) => None,
        };
        let worker = self.clone();
        thread::spawn(move || {
            let (method, id) = (message["method"].as_str().unwrap(), &message["id"]);
            match worker.answer(method, &session, &message["params"], &cancelled) {
                _ if id.is_null() => {}
                Ok(result) => worker.send(json!({"id": id, "result": result})),
                Err(error) => worker.send(json!({"id": id, "error": error})),
            }
            ENCORE.take().iter().for_each(|step| worker.act(&session, step));
            if method == "session/load" && flag("--late-replay") {
                worker.replay(&session);
            }
        });
    }

    fn answer(&self, method: &str, id: &str, params: &Value, cancelled: &mpsc::Receiver<()>) -> Answer {
        let open = |id: &str, prompts: Vec<String>| {
            let session = Session { cwd: params["cwd"].as_str().unwrap_or(".").into(), prompts, ..Session::default() };
            self.sessions.lock().unwrap().entry(id.into()).or_insert(session);
            self.offers(id)
        };
        let set = |what: &str, value: &Value| {
            let value = value.as_str().unwrap();
            if value == "default" && flag("--never-asks")
                || !["default", "auto", "plan", "small", "large", "low", "medium", "xhigh", "on"].contains(&value)
            {
                return Err(json!({"code": -32602, "message": "no such value"}));
            }
            self.sessions.lock().unwrap().get_mut(id).unwrap().settings.insert(what.into(), value.into());
            Ok(self.offers(id))
        };
        match method {
            "initialize" if !flag("--stdiobus") => Ok(greeting()),
            "authenticate" => Ok(json!({})).inspect(|_| append("logged-in", "")),
            "session/new" if flag("--login") && !fs::exists("logged-in").unwrap() => {
                Err(json!({"code": -32000, "message": "Authentication required"}))
            }
            "session/new" if flag("--hang-at-new") => hang(),
            "session/new" => {
                Ok(open(&format!("s{}-{}", process::id(), self.next_id.fetch_add(1, Ordering::SeqCst)), vec![]))
            }
            "session/load" if flag("--hang-at-load") => hang(),
            "session/load" if flag("--crash-at-load") => crash(),
            "session/load" | "session/resume" => {
                let saved = fs::read_to_string(id).ok().filter(|_| !flag("--forget"));
                let saved = saved
                    .ok_or(json!({"code": -32603, "message": "Internal error", "data": {"details": "no record"}}))?;
                let offers = open(id, saved.lines().map(str::to_owned).collect());
                if method == "session/load" && !flag("--late-replay") {
                    self.replay(id);
                }
                Ok(offers)
            }
            "session/close" => Ok(json!({})).inspect(|_| drop(self.sessions.lock().unwrap().remove(id))),
            "session/cancel" => Ok(json!({})),
            "_session/steering" => Ok(json!({"outcome": "injected"})),
            "session/set_config_option" => set(params["configId"].as_str().unwrap(), &params["value"]),
            "session/set_mode" => set("mode", &params["modeId"]),
            "session/set_model" => set("model", &params["modelId"]),
            "session/prompt" => self.prompt(id, params, cancelled),
            _ => Err(json!({"code": -32601, "message": "Method not found"})),
        }
    }

    fn offers(&self, id: &str) -> Value {
        let settings = self.sessions.lock().unwrap()[id].settings.clone();
        let now = |what: &str, first: &str| settings.get(what).map_or(first, String::as_str).to_owned();
        let list = |key: &str, values: &[&str]| -> Value {
            values.iter().map(|value| json!({key: value, "name": format!("The {value} one")})).collect()
        };
        let (modes, models) = (["default", "auto", "plan"], ["small", "large"]);
        let mut offers = json!({"sessionId": id});
        if flag("--options") {
            let grouped = json!([{"group": "all", "name": "All", "options": list("value", &models)}]);
            offers["configOptions"] = json!([
                {"id": "mode", "category": "mode", "currentValue": now("mode", "auto"), "options": list("value", &modes)},
                {"id": "model", "category": "model", "currentValue": now("model", "small"), "options": grouped},
            ]);
        }
        if flag("--more-options") {
            let efforts = list("value", &["low", "medium", "xhigh"]);
            let switch = json!([{"value": "on", "name": "On"}, {"value": "off", "name": "Off"}]);
            offers["configOptions"].as_array_mut().unwrap().extend([
                json!({"id": "depth", "category": "thought_level", "currentValue": now("depth", "medium"), "options": efforts}),
                json!({"id": "fast", "currentValue": now("fast", "off"), "options": switch}),
            ]);
        }
        if flag("--old-options") {
            offers["modes"] = json!({"currentModeId": now("mode", "auto"), "availableModes": list("id", &modes)});
            offers["models"] =
                json!({"currentModelId": now("model", "small"), "availableModels": list("modelId", &models)});
        }
        offers
    }

    fn prompt(&self, id: &str, params: &Value, cancelled: &mpsc::Receiver<()>) -> Answer {
        let prompt = params["input"].as_str().or(params["prompt"][0]["text"].as_str()).unwrap();
        let order = prompt.lines().rfind(|line| flag("--any-line") && line.starts_with("sh "));
        let line = order.or(prompt.lines().last()).unwrap_or_default();
        let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
        let session = self.sessions.lock().unwrap()[id].clone();
        let Session { cwd, prompts, settings, cancel } = session;
        drop(cancel);
        self.sessions.lock().unwrap().get_mut(id).unwrap().prompts.push(line.into());
        append(id, line);

        let usage = json!({"inputTokens": 7, "outputTokens": 3});
        let end = |text: &str, reason: &str| {
            if flag("--stdiobus") {
                return Ok(json!({"text": text, "stopReason": reason, "usage": usage}));
            }
            self.say(id, text);
            Ok(json!({"stopReason": reason, "usage": usage}))
        };
        let text = match word {
            "crash" => {
                self.say(id, "so far");
                crash()
            }
            "fail" => return Err(json!({"code": 503, "message": "the model is busy"})),
            "stop" => return end("stopped", rest),
            "wait" | "linger" | "deaf" => {
                self.say(id, "waiting");
                append("waiting", id);
                let _ = cancelled.recv();
                match word {
                    "deaf" => hang(),
                    "linger" => thread::sleep(Duration::from_millis(1500)),
                    _ => {}
                }
                return end(", stopped", "cancelled");
            }
            "tick" => {
                for _ in 0..30 {
                    self.update(id, json!({"sessionUpdate": "from_the_future"}));
                    thread::sleep(Duration::from_millis(100));
                }
                "done".into()
            }
            "breed" => {
                ["--idle", "--forking"].into_iter().for_each(offspring);
                "bred".into()
            }
            "args" => json!(Vec::from_iter(std::env::args().skip(1))).to_string(),
            "cwd" => cwd,
            "write" => {
                let (files, text) = rest.split_once(' ').unwrap();
                for file in files.split(',').map(|file| std::path::Path::new(&cwd).join(file)) {
                    fs::create_dir_all(file.parent().unwrap())
                        .and_then(|()| fs::write(file, format!("{text}\n")))
                        .unwrap();
                }
                "written".into()
            }
            "recall" => prompts.join("|"),
            "empty" => String::new(),
            "pid" => process::id().to_string(),
            "env" => std::env::var(rest).unwrap_or("unset".into()),
            "settings" => format!("{:?} {:?}", settings.get("model"), settings.get("mode")),
            "ask" => thread::scope(|scope| {
                let asks: Vec<_> = rest.split(' ').map(|kind| scope.spawn(move || self.ask(id, kind))).collect();
                asks.into_iter().map(|ask| ask.join().unwrap()).collect::<Vec<_>>().join(" ")
            }),
            "report" => self.report(id, prompts.len()),
            "play" => return self.play(id, rest, cancelled),
            "noise" => self.noise(id),
            "oversize" => {
                let huge = "x".repeat(65 << 20);
                match rest {
                    "update" => {
                        self.write(format!("{{\"method\":\"session/update\",\"params\":\"{huge}\"}}\n").as_bytes())
                    }
                    _ => self.write(format!("{{\"result\":\"{huge}\",\"id\":1}}\n").as_bytes()),
                }
                "after".into()
            }
            "sh" => {
                let shell = Command::new("sh").args(["-c", rest]).current_dir(cwd).stdin(Stdio::null()).output();
                String::from_utf8(shell.unwrap().stdout).unwrap()
            }
            _ if flag("--diligent") => {
                // A job in words, of which one sort needs permission.
                let decision = line.contains("dependencies").then(|| self.ask(id, "execute"));
                append(&format!("{cwd}/answer"), &format!("42: {line}"));
                format!("done{}", decision.unwrap_or_default())
            }
            _ => prompt.into(),
        };
        end(&text, "end_turn")
    }

    fn ask(&self, id: &str, kind: &str) -> String {
        self.update(
            id,
            json!({"sessionUpdate": "tool_call", "toolCallId": kind, "title": format!("do {kind}"), "kind": kind}),
        );
        let kinds = ["allow_always", "reject_always", "allow_once", "reject_once"];
        let options = kinds.map(|kind| json!({"optionId": format!("<{kind}>"), "name": "?", "kind": kind}));
        let request =
            json!({"sessionId": id, "toolCall": {"toolCallId": kind, "rawInput": {"path": "a"}}, "options": options});
        let outcome = self.request("session/request_permission", request)["result"]["outcome"].take();
        outcome["optionId"].as_str().or(outcome["outcome"].as_str()).unwrap().into()
    }

    fn report(&self, id: &str, earlier_turns: usize) -> String {
        let cost = json!({"amount": 0.1 * (earlier_turns + 1) as f64, "currency": "USD"});
        let updates = [
            json!({"sessionUpdate": "agent_thought_chunk", "content": {"type": "text", "text": "hmm"}}),
            json!({"sessionUpdate": "plan", "entries": [{"content": "look", "priority": "high", "status": "in_progress"}]}),
            json!({"sessionUpdate": "tool_call", "toolCallId": "1", "title": "Terminal", "kind": "execute", "rawInput": {}}),
            json!({"sessionUpdate": "tool_call_update", "toolCallId": "1", "title": "ls", "rawInput": {"command": "ls"}}),
            json!({"sessionUpdate": "tool_call_update", "toolCallId": "1", "status": "completed", "rawOutput": "a b"}),
            json!({"sessionUpdate": "tool_call", "toolCallId": "2", "title": "left open"}),
            json!({"sessionUpdate": "usage_update", "used": 1, "size": 2, "cost": cost}),
        ];
        updates.into_iter().for_each(|update| self.update(id, update));
        "reported".into()
    }

    /// Acts out a JSON list of steps. Those after `{"answer": …}` come once the prompt has that answer.
    fn play(&self, id: &str, script: &str, cancelled: &mpsc::Receiver<()>) -> Answer {
        let mut steps = serde_json::from_str::<Vec<Value>>(script).unwrap().into_iter();
        while let Some(step) = steps.next() {
            if step == "until cancelled" {
                let _ = cancelled.recv();
            } else if let Some(error) = step.get("error") {
                return Err(error.clone());
            } else if let Some(answer) = step.get("answer") {
                ENCORE.set(steps.collect());
                return Ok(answer.clone());
            } else {
                self.act(id, &step);
            }
        }
        Ok(json!({"stopReason": "end_turn"}))
    }

    fn act(&self, id: &str, step: &Value) {
        let question = |call: &Value| {
            let options = ["allow_once", "reject_once"].map(|kind| json!({"optionId": kind, "kind": kind}));
            json!({"sessionId": id, "toolCall": call, "options": options})
        };
        if let Some(text) = step.as_str() {
            self.say(id, text);
        } else if let Some(ms) = step.as_u64() {
            thread::sleep(Duration::from_millis(ms));
        } else if let Some(file) = step["await"].as_str() {
            while !fs::exists(file).unwrap() {
                thread::sleep(Duration::from_millis(10));
            }
        } else if let Some(call) = step.get("ask") {
            let answer = self.request("session/request_permission", question(call));
            self.say(id, answer["result"]["outcome"]["optionId"].as_str().unwrap_or("no decision"));
        } else if let Some(number) = step["post"].as_u64() {
            // Nothing waits for the answer, which is only in `heard`.
            self.questions.lock().unwrap().insert(number, mpsc::channel().0);
            self.send(json!({"id": number, "method": "session/request_permission", "params": question(&step["call"])}));
        } else if step.get("method").is_some() {
            let mut message = step.clone();
            message["params"]["sessionId"] = id.into();
            self.send(message);
        } else {
            self.update(id, step.clone());
        }
    }

    fn noise(&self, id: &str) -> String {
        io::stderr().write_all("flood\n".repeat(1 << 18).as_bytes()).unwrap();
        self.write(b"\xc3\x28 not JSON\n{\"id\": 999, \"result\": {}}\n{\"method\":\"session/update\"}\n");
        self.update(id, json!({"sessionUpdate": "from_the_future", "content": 7}));
        self.update(id, json!({"sessionUpdate": "agent_message_chunk", "content": null}));
        self.say("somebody else's session", "leak");
        self.send(json!({"method": "_vendor/news", "params": {}}));
        self.request("fs/read_text_file", json!({"sessionId": id}))["error"]["code"].to_string()
    }

    fn replay(&self, id: &str) {
        for _ in 0..200 {
            self.say(id, "REPLAY ");
        }
    }

    fn request(&self, method: &str, params: Value) -> Value {
        let (id, (reply, answer)) = (self.next_id.fetch_add(1, Ordering::SeqCst), mpsc::channel());
        self.questions.lock().unwrap().insert(id, reply);
        self.send(json!({"id": id, "method": method, "params": params}));
        answer.recv().unwrap()
    }

    fn say(&self, id: &str, text: &str) {
        self.update(id, json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}));
    }

    fn update(&self, id: &str, update: Value) {
        self.send(json!({"method": "session/update", "params": {"sessionId": id, "update": update}}));
    }

    fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.write(format!("{message}\n").as_bytes());
    }

    fn write(&self, bytes: &[u8]) {
        let mut output = self.output.lock().unwrap();
        let _ = output.write_all(bytes).and_then(|()| output.flush());
    }
}

fn greeting() -> Value {
    let offered = |name: &str| flag(name).then(|| json!({}));
    json!({
        "protocolVersion": if flag("--version-2") { 2 } else { 1 },
        "agentInfo": {"name": std::env::var("AGENT_NAME").unwrap_or("scripted".into()), "version": "1"},
        "_meta": {"steering": {"supported": flag("--steering")}},
        "authMethods": [{"id": "browser", "name": "Log in", "description": "Run `scripted login`"}],
        "agentCapabilities": {
            "loadSession": flag("--load"),
            "promptCapabilities": {"image": flag("--rich"), "embeddedContext": flag("--rich")},
            "mcpCapabilities": {"http": flag("--rich")},
            "sessionCapabilities": {
                "resume": offered("--resume"),
                "close": offered("--close"),
                "systemPrompt": offered("--rich"),
            },
        },
    })
}
