//! One request in each format that uses all that the format can take, compared with a file in `requests/`.
//!
//! The interoperability suite checks those files against the official SDKs' types. After a deliberate change, write
//! them again with `UPDATE_REQUESTS=1 cargo test providers::requests`.

use std::path::Path;

use callboard::providers::ToolOutput;

use super::*;

for_each_format!(the_fullest_request_is_as_recorded, an_effort_that_is_refused_is_lowered_and_then_left_out);

async fn the_fullest_request_is_as_recorded(wire: Wire) {
    // The name is one for which Chat Completions gets a key to its cache.
    let (chat, mock) = Chat::with(wire, json!({"models": [if wire == Wire::Chat { "gpt-m" } else { "m" }]})).await;
    let camera = tool_fn("camera.snap", "Takes a picture.", |_: Place| async {
        Ok(ToolOutput::from("taken").with_image("image/png", "c25hcA=="))
    });
    chat.runtime.add_tool(camera).unwrap();
    let name = callboard::providers::portable_name("camera.snap");
    let calls = Said::text("Looking.").signed("c2lnMQ==").call(&name, json!({"city": "Oslo"})).call(&name, json!({}));
    mock.play([wire.says(calls), wire.says(Said::text("Done.").signed("c2lnMg==")), wire.text(r#"{"score": 1}"#)]);
    chat.ask("Take two pictures.").await;

    let uploaded = if wire == Wire::Gemini { "https://files.example.test/abc" } else { "file-abc" };
    let mut attachments = vec![
        json!({"type": "text", "text": "A caption."}),
        json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,aW1hZ2U="}, "detail": "low"}),
        json!({"type": "image_url", "image_url": {"url": "https://example.test/cat.jpg"}}),
        json!({"type": "file", "file": {"filename": "inline.pdf", "file_data": "cGRm"}}),
        json!({"type": "file", "file": {"filename": "uploaded.pdf", "file_id": uploaded}}),
    ];
    attachments.truncate(if wire == Wire::Ollama { 2 } else { 5 });
    let params = json!({"systemPrompt": "Be fair.", "temperature": 0.5, "topP": 0.9, "topK": 40, "maxTokens": 100,
        "stopSequences": ["END"], "detail": "original", "effort": "max"});
    let schema =
        json!({"type": "object", "properties": {"score": {"type": "number", "maximum": 1}}, "required": ["score"]});
    let fields =
        json!({"prompt": "Score these.", "attachments": attachments, "runtimeParams": params, "outputSchema": schema});
    let turn = chat.ask(prompt(fields)).await;

    let left_out: Vec<_> = turn.outcome.warnings.iter().filter_map(|warning| warning.split(' ').next()).collect();
    let expected: [&[&str]; 5] =
        [&["topK"], &["topK", "stopSequences"], &["temperature", "topP", "topK", "detail"], &[], &["detail"]];
    assert_eq!(left_out, expected[wire as usize]);

    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/it/providers/requests/{}.json", wire.name()));
    let mut sent = mock.last().json;
    if let Some(key) = sent.get_mut("prompt_cache_key") {
        *key = "a-session".into();
    }
    if std::env::var_os("UPDATE_REQUESTS").is_some() {
        std::fs::write(&path, format!("{sent:#}\n")).unwrap();
    }
    assert_eq!(sent, serde_json::from_slice::<Value>(&std::fs::read(path).unwrap()).unwrap());
}

async fn an_effort_that_is_refused_is_lowered_and_then_left_out(wire: Wire) {
    let (place, refusal) = [
        ("/reasoning_effort", "Unsupported value: 'reasoning_effort' does not support this value."),
        ("/reasoning/effort", "Unsupported parameter: 'reasoning.effort' is not supported with this model."),
        ("/output_config/effort", "This model does not support the effort parameter."),
        ("/generationConfig/thinkingConfig/thinkingLevel", "Thinking level is not supported for this model."),
        ("/think", "\"m\" does not support thinking"),
    ][wire as usize];
    let (chat, mock) = Chat::new(wire).await;
    let with = |effort: &str| prompt(json!({"runtimeParams": {"effort": effort}}));
    let sent = || mock.last().json.pointer(place).and_then(Value::as_str).map(str::to_lowercase);

    mock.play((wire != Wire::Gemini).then(|| Reply::error(400, refusal)).into_iter().chain([wire.text("ok")]));
    chat.ask(with("max")).await;
    assert_eq!(sent().as_deref(), Some("high"));

    let budget = (wire == Wire::Gemini).then(|| Reply::error(400, "Thinking budget is not supported for this model."));
    mock.play([Reply::error(400, refusal)].into_iter().chain(budget).chain([wire.text("ok")]));
    assert_warns(&chat.ask(with("low")).await, "effort was left out");
    assert_eq!(sent(), None);
}
