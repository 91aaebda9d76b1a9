//! Lists an MCP server's tools and calls one, with no model.
//!
//! ```text
//! cargo run --example mcp_host -- list_directory '{"path": "."}' mcp-server-filesystem .
//! ```

#![allow(clippy::print_stdout)]

use std::{error::Error, time::Duration};

use callboard::{Runtime, host::McpServer};

fn main() -> Result<(), Box<dyn Error>> {
    callboard::process::reap_if_asked();
    let words: Vec<String> = std::env::args().skip(1).collect();
    let [tool, arguments, command, args @ ..] = words.as_slice() else {
        return Err("usage: mcp_host TOOL JSON COMMAND [ARGUMENT...]".into());
    };
    let arguments = serde_json::from_str(arguments)?;
    tokio::runtime::Runtime::new()?.block_on(async {
        let runtime = Runtime::builder().mcp_server(McpServer::stdio("server", command).args(args)).start().await?;
        for tool in runtime.server_tools("server").await? {
            println!("tool: {}", tool.name);
        }
        let result = runtime.call_tool(tool, arguments).await;
        runtime.shutdown(Duration::from_secs(5)).await;
        println!("{}", result?.text());
        Ok(())
    })
}
