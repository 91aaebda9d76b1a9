//! Callboard's main job, with no key or service: `cargo run --example demo`.
//!
//! It starts the MCP server and connects a client. Two agents fix one repository, each in its own copy, and the change
//! that passes the test is applied. Then a worker is killed, and recovers. If a model is configured, it asks that too.
//! Given arguments, this program is the `callboard` command or one of the [`cast`], and so plays every part.

#![allow(clippy::print_stdout)]

mod cast;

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
    match env::args().skip(1).collect::<Vec<String>>().as_slice() {
        [] => {}
        [part, fix] if part == "play" => return cast::play(fix),
        [part] if part == "test" => return cast::test(),
        _ => return Ok(callboard::cli::main()),
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        hand_back_a_change().await?;
        survive_a_crash().await?;
        ask_a_model().await?;
        Ok(ExitCode::SUCCESS)
    })
}

async fn hand_back_a_change() -> Result<()> {
    let (scratch, me) = (tempfile::tempdir()?, env::current_exe()?);
    let (config, project) = (scratch.path().join("server.json"), scratch.path().join("project"));
    println!("1. Two agents fix one repository side by side, each in a private copy");
    if !Command::new("git").args(["init", "--quiet"]).arg(&project).status().await.is_ok_and(|git| git.success()) {
        println!("   skipped: this needs git");
        return Ok(());
    }
    std::fs::write(project.join(cast::FILE), "The curtain rises at ate.\n")?;
    let agent = |fix: &str| json!({"command": me, "args": ["play", fix]});
    let workers: Value = json!({"hasty": agent("The curtain rises late.\n"), "careful": agent(cast::RIGHT)});
    std::fs::write(
        &config,
        json!({"workers": workers, "checks": {"test": {"command": me, "args": ["test"]}}}).to_string(),
    )?;

    let client = Client::start(Some(&config)).await?;
    let targets: Value = json!([{"agentId": "hasty"}, {"agentId": "careful"}]);
    let job: Value =
        json!({"prompt": "Fix the typo", "targets": targets, "cwd": project, "workspace": "isolated", "check": "test"});
    let turn: Value = client.call("tasks_fanout", job).await?;
    for result in turn["results"].as_array().into_iter().flatten() {
        let verdict: &str = if result["receipt"]["check"]["passed"] == true { "passes" } else { "fails" };
        println!("   {} says {}, and the test {verdict}", result["agentId"], result["text"]);
    }
    let show_tree = || std::fs::read_to_string(project.join(cast::FILE)).map(|text| print!("   your tree has: {text}"));
    show_tree()?;

    let best: &Value = &turn["results"][turn["best"].as_u64().ok_or("no change passed the test")? as usize];
    println!("2. Read the change of {}, and apply it", best["agentId"]);
    let diff: Value = client.call("sessions_diff", json!({"sessionId": best["sessionId"]})).await?;
    diff["text"].as_str().unwrap_or_default().lines().skip(2).for_each(|line| println!("   {line}"));
    client.call("sessions_apply", json!({"sessionId": best["sessionId"]})).await?;
    show_tree()?;
    client.stop().await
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

    println!("3. Start `callboard serve` and connect an MCP client");
    let client = Client::start(Some(&config)).await?;
    println!("   it offers {} tools", client.service.list_all_tools().await?.len());

    println!("4. Delegate to a worker process, over ACP");
    let session: Value = client.call("sessions_create", json!({"agentId": "understudy"})).await?["sessionId"].take();
    client.say(&session, "Places, please.").await?;
    let pid: Value = client.show_worker().await?;

    println!("5. Kill the worker");
    kill(&pid.to_string()).await?;
    while client.call("bridge_health", json!({})).await?["workers"][0]["pid"] == pid {}
    client.show_worker().await?;

    println!("6. Prompt the same session: the call waits for the restart");
    client.say(&session, "The show goes on.").await?;
    client.show_worker().await?;
    client.stop().await
}

async fn ask_a_model() -> Result<()> {
    println!("7. Ask a model, with your own configuration");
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
            command.arg("--config").arg(config).env("CALLBOARD_STATE_DIR", config.with_file_name("state"));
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
