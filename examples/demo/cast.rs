//! The demo's scripted coding agents, and the test of the project that they work on.

use std::{
    fs,
    io::{self, BufRead},
    path::PathBuf,
    process::ExitCode,
};

use serde_json::{Value, json};

use super::Result;

/// The project's only file, and what its test wants to find there.
pub const FILE: &str = "curtain.txt";
pub const RIGHT: &str = "The curtain rises at eight.\n";

/// Speaks just enough ACP to write `fix` into the project at every prompt, and to claim that all is well.
pub fn play(fix: &str) -> Result<ExitCode> {
    let mut folder = PathBuf::new();
    for line in io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let result: Value = match request["method"].as_str() {
            Some("initialize") => json!({"protocolVersion": 1}),
            Some("session/new") => {
                folder = request["params"]["cwd"].as_str().ok_or("a session needs a cwd")?.into();
                json!({"sessionId": "only"})
            }
            Some("session/prompt") => {
                fs::write(folder.join(FILE), fix)?;
                let update: Value =
                    json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "Fixed!"}});
                let params: Value = json!({"sessionId": "only", "update": update});
                println!("{}", json!({"jsonrpc": "2.0", "method": "session/update", "params": params}));
                json!({"stopReason": "end_turn"})
            }
            _ => continue,
        };
        println!("{}", json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
    }
    Ok(ExitCode::SUCCESS)
}

pub fn test() -> Result<ExitCode> {
    let found: String = fs::read_to_string(FILE)?;
    if found == RIGHT {
        return Ok(ExitCode::SUCCESS);
    }
    println!("expected {RIGHT:?}, found {found:?}");
    Ok(ExitCode::FAILURE)
}
