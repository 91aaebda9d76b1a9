//! A provider that a user of the library writes.

use callboard::{
    Attachment, ErrorKind, Result, StopReason, async_trait,
    providers::{About, Answer, ModelAgent, ModelRequest, Provider, ProviderSettings},
};

use super::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Options {
    times: Option<usize>,
}

/// Answers with its system prompt, as JSON.
struct Own;

#[async_trait]
impl Provider for Own {
    type Options = Options;

    fn about(&self) -> About {
        About::new("own").display_name("Our own").description("For a test.")
    }

    async fn complete(&self, request: &ModelRequest<'_>, options: Options, answer: &mut Answer) -> Result<StopReason> {
        assert!(request.input.prompt != "crash" && request.tools.is_empty() && request.output_schema.is_none());
        answer.write(&json!(request.system).to_string().repeat(options.times.unwrap_or(1)));
        Ok(StopReason::EndTurn)
    }
}

async fn chat() -> Chat {
    let mut settings = ProviderSettings::default().with_model("m");
    settings.max_concurrent = 1;
    Chat::start(Runtime::builder().provider("p", Own, settings).model_agent("assistant", ModelAgent::default())).await
}

#[tokio::test]
async fn its_options_are_typed_and_shown() {
    let chat = chat().await;
    let shown = json!(chat.runtime.agents(Some("chat"), false).await.unwrap()[0].providers[0]);
    assert_eq!((&shown["kind"], &shown["displayName"]), (&json!("own"), &json!("Our own")));
    assert_eq!(shown["capabilities"], json!({"streaming": false, "tools": false, "vision": false, "jsonMode": false}));
    assert!(shown["optionsSchema"]["properties"]["times"].is_object());

    let with_options = |options| prompt(json!({"runtimeParams": {"providerSpecific": options}}));
    assert_eq!(chat.ask(with_options(json!({"times": 2}))).await.text, "nullnull");
    assert_warns(&chat.ask(with_options(json!({"times": 0}))).await, "no text");
    let (error, _) = chat.fail(with_options(json!({"times": "two"}))).await;
    assert!(error.reason() == "invalid_arguments" && error.message().contains("providerSpecific.times"), "{error}");
}

#[tokio::test]
async fn what_it_cannot_do_is_done_another_way_or_said() {
    let chat = chat().await;
    chat.runtime.add_tool(weather()).unwrap();
    let turn = chat.ask(prompt(json!({"outputSchema": {"type": "string"}}))).await;
    assert_warns(&turn, "does not call tools");
    assert!(turn.outcome.output.unwrap().as_str().unwrap().ends_with(r#"{"type":"string"}"#));
    let (error, _) =
        chat.fail(Prompt::new("look").with_attachment(Attachment::image("https://example.test/a.png"))).await;
    assert!(error.message().contains("cannot take images"), "{error}");
}

#[tokio::test]
async fn its_panic_fails_one_turn_and_frees_its_slot() {
    let chat = chat().await;
    assert_error(&chat.fail("crash").await.0, ErrorKind::Internal, "panic", false);
    assert_eq!(chat.ask("hi").await.text, "null");
}

#[tokio::test]
async fn the_example_runs() {
    let output = soon(tokio::process::Command::new(crate::support::example("custom_provider")).output()).await.unwrap();
    assert!(String::from_utf8(output.stdout).unwrap().ends_with("THE CURTAIN GOES UP\n"));
}
