//! What is particular to Ollama: its default model and the size of its context.

use callboard::ErrorKind;

use super::*;

const WIRE: Wire = Wire::Ollama;

fn facts(context: u64) -> Value {
    json!({"capabilities": ["completion"], "model_info": {"general.architecture": "llama", "llama.context_length": context}})
}

fn contexts(mock: &Mock) -> Vec<u64> {
    mock.requests().iter().filter_map(|request| request.json["options"]["num_ctx"].as_u64()).collect()
}

#[tokio::test]
async fn with_no_model_named_an_installed_one_that_can_chat_is_used() {
    let (chat, mock) = Chat::with(WIRE, json!({"models": []})).await;
    mock.show("embedder", json!({"capabilities": ["embedding"]}));
    mock.show("talker", facts(2048));
    mock.play([WIRE.model_list(&["embedder", "talker"]), WIRE.text("ok"), WIRE.model_list(&["embedder"])]);
    assert_eq!(chat.ask("hi").await.outcome.model.as_deref(), Some("talker"));
    assert_eq!(contexts(&mock), [2048]);
    let (error, _) = chat.fail("hi").await;
    assert!(error.reason() == "no_model" && error.message().contains("ollama pull"), "{error}");
}

#[tokio::test]
async fn the_context_grows_to_fit_the_prompt_and_then_stays() {
    let (chat, mock) = Chat::new(WIRE).await;
    mock.show("m", facts(50_000));
    let too_long = || Reply::new(400, json!({"error": "the input length exceeds the context length"}));
    mock.play([WIRE.text("a"), WIRE.text("b"), WIRE.text("c"), too_long(), too_long(), too_long()]);
    for words in [1, 6000, 1] {
        chat.runtime.delegate("assistant", "word ".repeat(words).as_str()).await.unwrap();
    }
    // Where the estimate was too low, the server's refusal corrects it, up to the model's own limit.
    assert_error(&chat.fail("dense").await.0, ErrorKind::Upstream, "too_large", false);
    assert_eq!(contexts(&mock), [4096, 16384, 16384, 16384, 32768, 50_000]);
}

#[tokio::test]
async fn the_modelfiles_context_is_never_lowered_and_nothing_is_shifted_out() {
    let (chat, mock) = Chat::new(WIRE).await;
    mock.show("m", with(facts(131_072), json!({"parameters": "stop      \"<end>\"\nnum_ctx   65536"})));
    mock.play([WIRE.text("ok")]);
    chat.ask("hi").await;
    assert_eq!((contexts(&mock), &mock.last().json["shift"]), (vec![65_536], &json!(false)));
}

#[tokio::test]
async fn a_context_size_that_the_caller_sets_is_kept() {
    let (chat, mock) =
        Chat::with(WIRE, json!({"defaults": {"topK": 3, "providerSpecific": {"options": {"num_ctx": 512}}}})).await;
    mock.show("m", facts(50_000));
    mock.play([Reply::error(400, "the input length exceeds the context length")]);
    assert_eq!(chat.fail("hi").await.0.reason(), "too_large");
    assert_eq!((mock.last().json["options"].clone(), mock.requests().len()), (json!({"num_ctx": 512, "top_k": 3}), 1));
}

#[tokio::test]
async fn a_model_without_tools_or_vision_is_not_quietly_given_them() {
    let (chat, mock) = Chat::new(WIRE).await;
    chat.runtime.add_tool(weather()).unwrap();
    mock.show("m", facts(4096));
    mock.play([Reply::new(400, json!({"error": "registry/m does not support tools"})), WIRE.text("ok")]);
    assert_warns(&chat.ask("hi").await, "the list of tools was left out");
    let (error, _) = chat
        .fail(Prompt::new("look").with_attachment(callboard::Attachment::image("data:image/png;base64,aW1n")))
        .await;
    assert!(error.message().contains("without vision"), "{error}");
}
