//! A Rust function as a tool, for the default agent of your config. With no config, that is a model in Ollama.
//!
//! Run it with `cargo run --example native_tool`, and add a model's name if your provider has no default.

#![allow(clippy::print_stdout)]

use callboard::{Config, NewSession, Prompt, Result, providers::tool_fn};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Count {
    /// The text to look in.
    text: String,
    /// The letter to count.
    letter: char,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let count =
        tool_fn("count_letter", "Counts how often a letter occurs in a text.", |Count { text, letter }| async move {
            println!("[counting {letter:?} in {text:?}]");
            Ok(text.matches(letter).count().to_string())
        });
    let runtime = Config::discover()?.builder().await?.tool(count.read_only()).start().await?;

    let prompt = Prompt::new("How many times does the letter s occur in \"stage whispers\"? Use the tool.");
    let prompt = prompt.with_params(|params| params.model = std::env::args().nth(1));
    println!("{}", runtime.delegate(NewSession::default(), prompt).await?.text);
    Ok(())
}
