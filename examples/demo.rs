//! Callboard's main job, with no key or service: `cargo run --example demo`.
//!
//! It starts the MCP server, connects a client, delegates to a worker process, kills the worker and shows the
//! recovery. If a model is configured, it asks that too. Given arguments, this program is the `callboard` command,
//! which is how it plays the server and the worker as well.

#![allow(clippy::print_stdout)]

use std::{
    env,
    error::Error,
    path::Path,
    process::{ExitCode, Stdio},
};

use rmcp::{RoleClient, ServiceExt, model::CallToolRequestParams, service::RunningService};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<ExitCode> {
    callboard::process::reap_if_asked();
    if env::args_os().len() > 1 {
        return Ok(callboard::cli::main());
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        survive_a_crash().await?;
        ask_a_model().await?;
        Ok(ExitCode::SUCCESS)
    })
}

async fn survive_a_crash() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (config, empty) = (scratch.path().join("server.json"), scratch.path().join("worker.json"));
    // The worker is Callboard again, serving its `echo` agent over ACP and keeping its own sessions.
    let worker: Value = json!({
        "command": env::current_exe()?,
        "args": ["acp", "--agent", "echo", "--config", empty],
        "env": {"CALLBOARD_STATE_DIR": scratch.path()},
    });
    std::fs::write(&empty, "{}")?;
    std::fs::write(&config, json!({"workers": {"understudy": worker}}).to_string())?;

    println!("1. Start `callboard serve` and connect an MCP client");
    let client = Client::start(Some(&config)).await?;
    println!("   it offers {} tools", client.service.list_all_tools().await?.len());

    println!("2. Delegate to a worker process, over ACP");
    let session: Value = client.call("sessions_create", json!({"agentId": "understudy"})).await?["sessionId"].take();
    client.say(&session, "Places, please.").await?;
    let pid: Value = client.show_worker().await?;

    println!("3. Kill the worker");
    kill(&pid.to_string()).await?;
    while client.call("bridge_health", json!({})).await?["workers"][0]["pid"] == pid {}
    client.show_worker().await?;

    println!("4. Prompt the same session: the call waits for the restart");
    client.say(&session, "The show goes on.").await?;
    client.show_worker().await?;
    client.stop().await
}

async fn ask_a_model() -> Result<()> {
    println!("5. Ask a model, with your own configuration");
    let asked = async {
        let client = Client::start(None).await?;
        let agents: Value = client.call("agents_discover", json!({})).await?;
        let agent = agents["agents"].as_array().into_iter().flatten().find(|agent| agent["providers"].is_array());
        let task = |agent: &Value| json!({"agentId": agent["id"], "prompt": "In one sentence, what is a theatre's callboard?"});
        let turn = client.call("tasks_delegate", task(agent.ok_or("no provider is configured")?)).await;
        client.stop().await?;
        turn
    };
    match asked.await {
        Ok(turn) => println!("   {} at {} says {}", turn["model"], turn["provider"], turn["text"]),
        Err(error) => println!("   skipped: {error}\n   docs/providers.md shows how to set up a model"),
    }
    Ok(())
}

struct Client {
    service: RunningService<RoleClient, ()>,
    server: Child,
}

impl Client {
    async fn start(config: Option<&Path>) -> Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        command.args(["serve", "--store", "memory"]).env("CALLBOARD_LOG", "off");
        if let Some(config) = config {
            command.arg("--config").arg(config);
        }
        let mut server: Child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let pipes = server.stdout.take().zip(server.stdin.take()).ok_or("the server has no pipes")?;
        Ok(Self { service: ().serve(pipes).await?, server })
    }

    async fn call(&self, tool: &'static str, arguments: Value) -> Result<Value> {
        let request = CallToolRequestParams::new(tool).with_arguments(rmcp::model::object(arguments));
        let result: Value = self.service.call_tool(request).await?.structured_content.unwrap_or_default();
        match result["error"].as_str() {
            Some(error) => Err(error.into()),
            None => Ok(result),
        }
    }

    async fn say(&self, session: &Value, prompt: &str) -> Result<()> {
        let turn: Value = self.call("sessions_prompt", json!({"sessionId": session, "prompt": prompt})).await?;
        println!("   the worker answers {}", turn["text"]);
        Ok(())
    }

    /// Prints the worker's health, and returns its process id.
    async fn show_worker(&self) -> Result<Value> {
        let mut worker: Value = self.call("bridge_health", json!({})).await?["workers"][0].take();
        println!("   health: state {}, pid {}, restarts {}", worker["state"], worker["pid"], worker["restarts"]);
        Ok(worker["pid"].take())
    }

    async fn stop(mut self) -> Result<()> {
        self.service.cancel().await?;
        self.server.wait().await?;
        Ok(())
    }
}

async fn kill(pid: &str) -> Result<()> {
    let (program, arguments): (&str, [&str; 3]) =
        if cfg!(windows) { ("taskkill", ["/F", "/PID", pid]) } else { ("sh", ["-c", "kill -9 $0", pid]) };
    let killed: bool = Command::new(program).args(arguments).status().await?.success();
    if killed { Ok(()) } else { Err("the worker could not be killed".into()) }
}
