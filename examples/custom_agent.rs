//! An agent of your own, served over MCP. Point a client at `cargo run -q --example custom_agent`.

use callboard::{Result, Runtime, Turn, agent_fn};

async fn count_words(turn: Turn) -> Result<String> {
    let words: usize = turn.prompt().split_whitespace().count();
    turn.write("Counting… ");
    Ok(format!("{words} words, after {} earlier messages.", turn.history().await?.len()))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let counter = agent_fn("counter", count_words).with_description("Counts the words of a prompt.");
    let runtime: Runtime = Runtime::builder().agent(counter).start().await?;
    callboard::mcp::serve_stdio(runtime).await
}
