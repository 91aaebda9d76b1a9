//! What the scripted server has with `--rich`, in place of its usual tools: resources, a prompt, questions and tasks.

use serde_json::{Value, json};

use super::Server;

const TASKS: &str = "io.modelcontextprotocol/tasks";

fn text(text: impl ToString) -> Value {
    json!({"content": [{"type": "text", "text": text.to_string()}]})
}

fn form() -> Value {
    let fields = json!({"name": {"type": "string"}, "loud": {"type": "boolean", "default": false}});
    json!({"message": "Who is there?", "requestedSchema": {"type": "object", "properties": fields, "required": ["name"]}})
}

impl Server {
    /// Answers the request, if it is one of these.
    pub fn rich(&mut self, id: &Value, method: &str, params: &Value) -> Option<()> {
        let is_modern = self.has("--modern");
        let result = match (method, params["name"].as_str().unwrap_or_default()) {
            ("tools/list", _) => json!({"tools": [
                {"name": "count", "inputSchema": {"type": "object", "properties": {"limit": {"type": "integer"}}}},
                {"name": "report", "inputSchema": {"type": "object"}},
                {"name": "ask", "inputSchema": {"type": "object"}},
                {"name": "job", "inputSchema": {"type": "object"}, "execution": {"taskSupport": "required"}},
                {"name": "search", "inputSchema": {"type": "object"}},
            ]}),
            ("tools/call", "count") => text(&params["arguments"]),
            ("tools/call", "search") => text("hosted"),
            ("tools/call", "report") => json!({"structuredContent": {"ids": [1, 2]}, "content": [
                {"type": "text", "text": "Found 2"},
                {"type": "hologram", "mimeType": "model/glb"},
                {"type": "resource_link", "uri": "note://a", "name": "a"},
            ]}),
            ("tools/call", "ask") if !is_modern => {
                self.waiting = Some(id.clone());
                println!("{}", json!({"jsonrpc": "2.0", "id": "q", "method": "elicitation/create", "params": form()}));
                return Some(());
            }
            ("tools/call", "ask") if params["requestState"] == "asked" => text(&params["inputResponses"]["q"]),
            ("tools/call", "ask") => {
                let question = json!({"method": "elicitation/create", "params": form()});
                json!({"resultType": "input_required", "requestState": "asked", "inputRequests": {"q": question}})
            }
            ("tools/call", "job") => return self.start_job(id, params),
            ("tasks/result", _) if params["taskId"] == "endless" => return Some(()),
            ("tasks/result", _) => text("done"),
            ("tasks/get", _) if params["taskId"] == "endless" => task("endless", "working"),
            ("tasks/get", _) => with(task("quick", "completed"), "result", text("done")),
            ("resources/list", _) => json!({"resources": [{"uri": "note://a", "name": "a", "description": "A note"}]}),
            ("resources/read", _) => json!({"contents": [{"uri": params["uri"], "text": "noted"}]}),
            ("prompts/list", _) => {
                json!({"prompts": [{"name": "greet", "arguments": [{"name": "whom", "required": true}]}]})
            }
            ("prompts/get", _) => {
                let words = format!("Greet {}", params["arguments"]["whom"].as_str()?);
                json!({"messages": [{"role": "user", "content": {"type": "text", "text": words}}]})
            }
            _ => return None,
        };
        self.answer(id, result);
        Some(())
    }

    /// Ends the call of `ask` with the client's answer.
    pub fn answered(&mut self, answer: &Value) {
        if let Some(id) = self.waiting.take() {
            self.answer(&id, text(answer));
        }
    }

    fn start_job(&self, id: &Value, params: &Value) -> Option<()> {
        let task = task(params["arguments"]["text"].as_str().unwrap_or("quick"), "working");
        let extensions = &params["_meta"]["io.modelcontextprotocol/clientCapabilities"]["extensions"];
        match self.has("--modern") {
            true if extensions.get(TASKS).is_some() => self.answer(id, with(task, "resultType", "task".into())),
            true => {
                let data = json!({"requiredCapabilities": {"extensions": {TASKS: {}}}});
                println!(
                    "{}",
                    json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32021, "message": "no", "data": data}})
                );
            }
            false if params.get("task").is_some() => self.answer(id, json!({"task": task})),
            false => super::refuse(id, -32601, "job must be called as a task"),
        }
        Some(())
    }
}

fn task(id: &str, status: &str) -> Value {
    let time = "2026-01-01T00:00:00Z";
    json!({"taskId": id, "status": status, "createdAt": time, "lastUpdatedAt": time, "ttlMs": null, "pollIntervalMs": 50})
}

fn with(mut object: Value, key: &str, value: Value) -> Value {
    object[key] = value;
    object
}
