//! A provider of your own: one trait, with typed options. This one needs no service, since it only rearranges words.
//!
//! Run it with `cargo run --example custom_provider`.

#![allow(clippy::print_stdout)]

use callboard::{
    Prompt, Result, Runtime, StopReason, Usage, async_trait,
    providers::{About, Answer, ModelAgent, ModelRequest, Provider, ProviderSettings},
};
use serde_json::json;

struct Mirror;

/// What callers may put in `providerSpecific`.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Options {
    /// Answer in capitals.
    #[serde(default)]
    shout: bool,
}

#[async_trait]
impl Provider for Mirror {
    type Options = Options;

    fn about(&self) -> About {
        About::new("mirror").description("Says the prompt's words backwards.").streaming(true)
    }

    async fn complete(&self, request: &ModelRequest<'_>, options: Options, answer: &mut Answer) -> Result<StopReason> {
        let prompt = if options.shout { request.input.prompt.to_uppercase() } else { request.input.prompt.clone() };
        let mut words = 0;
        for word in prompt.split_whitespace().rev() {
            answer.write(if words == 0 { "" } else { " " });
            answer.write(word);
            words += 1;
        }
        answer.usage(Usage::new(request.estimated_tokens(), words));
        Ok(StopReason::EndTurn)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let runtime = Runtime::builder()
        .provider("mirror", Mirror, ProviderSettings::default().with_model("words"))
        .model_agent("assistant", ModelAgent::default())
        .start()
        .await?;

    // What `agents_discover` shows, with the schema of the options.
    println!("{:#}", json!(runtime.agents(Some("chat"), false).await?));

    let options = json!({"shout": true}).as_object().cloned();
    let prompt = Prompt::new("up goes curtain the").with_params(|params| params.provider_specific = options);
    println!("{}", runtime.delegate("assistant", prompt).await?.text);
    Ok(())
}
