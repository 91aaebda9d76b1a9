//! What every format must do in a conversation that goes well.

use callboard::{ErrorKind, NewSession, StopReason, Usage};

use super::{mock::Ending, *};
use crate::support::until;

for_each_format!(
    a_second_turn_carries_the_first_and_reuses_the_connection,
    a_stream_reads_the_same_when_split_at_every_byte,
    calls_cut_off_by_the_token_limit_are_not_run,
    a_cancel_drops_the_connection_and_keeps_the_text,
    models_are_listed_on_request,
    a_schema_is_sent_natively_and_a_wrong_answer_is_repaired,
    a_refused_parameter_is_left_out_and_not_tried_again,
);

async fn a_second_turn_carries_the_first_and_reuses_the_connection(wire: Wire) {
    let (chat, mock) =
        Chat::with(wire, json!({"defaults": {"systemPrompt": "Be brief."}, "headers": {"x-team": "blue"}})).await;
    assert_eq!(mock.connections(), 0);
    mock.play([wire.text("Hello, Zoë \"🎭\"\n"), wire.text("Again")]);

    let turn = chat.ask("one").await;
    assert_eq!(turn.text, "Hello, Zoë \"🎭\"\n");
    assert_eq!((turn.outcome.stop_reason, turn.outcome.usage), (StopReason::EndTurn, Some(Usage::new(11, 7))));
    assert_eq!((turn.outcome.provider.as_deref(), turn.outcome.model.as_deref()), (Some("p"), Some("m")));
    assert_eq!(turn.outcome.warnings, [""; 0]);

    chat.ask("two").await;
    let request = mock.last();
    assert_eq!(
        wire.conversation(&request),
        ["system: Be brief.", "user: one", "assistant: Hello, Zoë \"🎭\"\n", "user: two"]
    );
    let paths = [
        "/chat/completions",
        "/responses",
        "/v1/messages",
        "/v1beta/models/m:streamGenerateContent?alt=sse",
        "/api/chat",
    ];
    assert_eq!(request.line, format!("POST {}", paths[wire as usize]));
    match wire {
        Wire::Gemini => assert_eq!(request.headers["x-goog-api-key"], KEY),
        _ => assert_eq!(request.headers["authorization"], format!("Bearer {KEY}")),
    }
    assert_eq!(request.headers["x-team"], "blue");
    assert_eq!(mock.connections(), 1);
}

async fn a_stream_reads_the_same_when_split_at_every_byte(wire: Wire) {
    let (chat, mock) = Chat::new(wire).await;
    chat.runtime.add_tool(weather()).unwrap();
    let calls = Said::text("Let mé see 🎭")
        .signed("c2ln")
        .call("weather", json!({"city": "Tromsø"}))
        .call("weather", json!({"city": "京都"}));
    for piece in [0, 1, 2, 3, 7, 64] {
        mock.play([wire.says(calls.clone()), wire.text("Both sunny ☀")].map(|reply| Reply { piece, ..reply }));
        let turn = Chat::open(chat.runtime.clone()).await.ask("weather?").await;
        assert_eq!(
            (turn.text.as_str(), turn.outcome.usage),
            ("Let mé see 🎭\n\nBoth sunny ☀", Some(Usage::new(22, 14)))
        );
        let [last, first] =
            [mock.last(), mock.requests().remove(1)].map(|sent| with(sent.json, json!({"prompt_cache_key": 0})));
        assert_eq!(last, first, "in pieces of {piece}");
    }
    let expected = [
        "user: weather?",
        "assistant: Let mé see 🎭",
        r#"call: weather {"city":"Tromsø"}"#,
        r#"call: weather {"city":"京都"}"#,
        "result: sunny in Tromsø",
        "result: sunny in 京都",
    ];
    assert_eq!(wire.conversation(&mock.last()), expected);
}

async fn calls_cut_off_by_the_token_limit_are_not_run(wire: Wire) {
    let (chat, mock) = Chat::new(wire).await;
    chat.runtime.add_tool(weather()).unwrap();
    mock.play([
        wire.says(Said { out_of_tokens: true, ..Said::text("So").call("weather", json!({"city": "Os"})) }),
        wire.text("ok"),
    ]);
    let turn = chat.ask("one").await;
    assert_eq!(turn.outcome.stop_reason, StopReason::MaxTokens);
    assert_warns(&turn, "were not run");
    chat.ask("two").await;
    assert_eq!(wire.conversation(&mock.last()), ["user: one", "assistant: So", "user: two"]);
}

async fn a_cancel_drops_the_connection_and_keeps_the_text(wire: Wire) {
    let (chat, mock) = Chat::with(wire, json!({"maxConcurrent": 1})).await;
    mock.play([Reply::new(200, wire.unfinished()).ending(Ending::Stall), wire.text("ok")]);
    let turn = chat.runtime.submit(&chat.session, "one").await.unwrap();
    until(async || turn.wait(Some(Default::default())).await.unwrap().text == "partial ").await;
    assert!(turn.cancel().await.unwrap());
    let turn = soon(turn.finished()).await.unwrap();
    assert_eq!((turn.outcome.stop_reason, turn.text.as_str()), (StopReason::Cancelled, "partial "));
    until(async || mock.hang_ups() == 1).await;

    chat.ask("two").await;
    assert_eq!(wire.conversation(&mock.last()), ["user: one", "assistant: partial ", "user: two"]);
}

async fn models_are_listed_on_request(wire: Wire) {
    let (chat, mock) = Chat::new(wire).await;
    let listed =
        async |refresh| chat.runtime.agents(Some("chat"), refresh).await.unwrap().remove(0).providers.remove(0);
    assert_eq!((listed(false).await.models, mock.connections()), (vec!["m".to_owned()], 0));

    mock.play([
        wire.model_list(&["new", "m"]),
        Reply::error(401, "no"),
        wire.model_list(&["x"]),
        Reply::error(401, "no"),
    ]);
    let provider = listed(true).await;
    assert_eq!((provider.kind.as_str(), provider.options_schema), (wire.name(), None));
    assert_eq!(provider.models, ["m", "new"]);
    assert!(listed(true).await.error.unwrap().contains("HTTP 401"));
    assert_eq!(chat.runtime.check_provider("p").await.unwrap(), ["x"]);
    assert_error(&chat.runtime.check_provider("p").await.unwrap_err(), ErrorKind::Auth, "rejected_key", false);

    // A server that has no list is checked with a prompt.
    mock.play([Reply::error(404, "no such route"), wire.text("OK")]);
    assert_eq!(chat.runtime.check_provider("p").await.unwrap(), ["m"]);
}

async fn a_schema_is_sent_natively_and_a_wrong_answer_is_repaired(wire: Wire) {
    let (chat, mock) = Chat::new(wire).await;
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"], "additionalProperties": false});
    let places = [
        "/response_format/json_schema/schema",
        "/text/format/schema",
        "/output_config/format/schema",
        "/generationConfig/responseJsonSchema",
        "/format",
    ];
    mock.play([wire.text("{}"), wire.text(r#"{"n": 3}"#)]);
    let turn = chat.ask(prompt(json!({"outputSchema": schema}))).await;
    assert_eq!((turn.outcome.output, turn.text.as_str()), (Some(json!({"n": 3})), r#"{"n": 3}"#));
    assert_eq!(mock.requests()[0].json.pointer(places[wire as usize]), Some(&schema));

    // A model that refuses the native way is told in words.
    mock.play([Reply::error(400, "JSON mode is not enabled for this model"), wire.text(r#"{"n": 4}"#)]);
    assert_eq!(chat.ask(prompt(json!({"outputSchema": schema}))).await.outcome.output, Some(json!({"n": 4})));
    assert_eq!(mock.last().json.pointer(places[wire as usize]), None);
    assert!(wire.conversation(&mock.last())[0].ends_with(&schema.to_string()));
}

async fn a_refused_parameter_is_left_out_and_not_tried_again(wire: Wire) {
    let (chat, mock) = Chat::with(wire, json!({"headers": {"anthropic-version": "2023-06-01"}})).await;
    let warm = |model| prompt(json!({"runtimeParams": {"temperature": 0.25, "topP": 0.75, "model": model}}));
    mock.play([
        Reply::error(400, "Unsupported parameter: 'temperature'"),
        wire.text("a"),
        wire.text("b"),
        wire.text("c"),
    ]);
    assert_warns(&chat.ask(warm("m")).await, "temperature was left out");
    assert_warns(&chat.ask(warm("m")).await, "temperature was left out");
    let unlisted = chat.ask(warm("newer-than-any-list")).await;
    assert_eq!(unlisted.outcome.warnings, [""; 0]);

    let sent: Vec<_> =
        mock.requests().iter().map(|request| (request.raw.contains("0.25"), request.raw.contains("0.75"))).collect();
    assert_eq!(sent, [(true, true), (false, true), (false, true), (true, true)]);
    assert!((mock.last().line + &mock.last().raw).contains("newer-than-any-list"));
}

#[tokio::test]
async fn one_conversation_moves_between_all_five_and_state_goes_only_to_its_origin() {
    let (mut mocks, mut providers) = (Vec::new(), json!({}));
    for wire in Wire::ALL {
        let mock = Mock::start().await;
        providers[wire.name()] = provider(wire, &mock, json!({"models": [format!("{wire:?}")]}));
        mocks.push(mock);
    }
    let chat = Chat::start(builder(json!({"providers": providers})).await.tool(weather())).await;
    let signatures = ["sig-chat", "sig-responses", "sig-anthropic", "sig-gemini"];
    let mut expected = Vec::new();
    for (n, wire) in Wire::ALL.into_iter().chain(Wire::ALL).enumerate() {
        let (mock, signature) = (&mocks[wire as usize], signatures.get(wire as usize).copied());
        mock.play([
            wire.says(Said { signature, ..Said::default() }.call("weather", json!({"city": "Oslo"}))),
            wire.text("done"),
        ]);
        // The first time round by provider, and then by a model that only that provider lists.
        let params = if n < 5 { json!({"provider": wire.name()}) } else { json!({"model": format!("{wire:?}")}) };
        let turn = chat.ask(prompt(json!({"runtimeParams": params}))).await;
        assert_eq!(turn.outcome.provider.as_deref(), Some(wire.name()));

        expected.extend(["user: hi", r#"call: weather {"city":"Oslo"}"#, "result: sunny in Oslo"]);
        let request = mock.last();
        assert_eq!(wire.conversation(&request), expected, "{wire:?}");
        expected.push("assistant: done");
        for other in signatures {
            let own = if Some(other) == signature { 1 + n / 5 } else { 0 };
            assert_eq!(request.raw.matches(other).count(), own, "{other} at {wire:?}");
        }
    }
    assert_eq!(mocks[Wire::Gemini as usize].last().raw.matches("skip_thought_signature_validator").count(), 7);
}

#[tokio::test]
async fn reasoning_that_no_longer_fits_its_conversation_is_dropped_with_a_warning() {
    let (wire, (chat, mock)) = (Wire::Anthropic, Chat::new(Wire::Anthropic).await);
    mock.play([
        wire.says(Said::text("a").signed("sig-1")),
        Reply::error(400, "Invalid `signature` in `thinking` block"),
        wire.text("b"),
    ]);
    chat.ask("one").await;
    assert_warns(&chat.ask("two").await, "earlier reasoning was left out");
    assert_eq!(
        mock.requests().iter().map(|request| request.raw.contains("sig-1")).collect::<Vec<_>>(),
        [false, true, false]
    );
}

#[tokio::test]
async fn parameters_merge_from_provider_agent_session_and_prompt() {
    let mock = Mock::start().await;
    let lowest = json!({"temperature": 0.1, "topP": 0.1, "maxTokens": 1, "stopSequences": ["1"], "providerSpecific": {"seed": 1, "user": "u"}});
    let agent = json!({"systemPrompt": "agent", "defaults": {"temperature": 0.2, "topP": 0.2, "maxTokens": 2}});
    let config =
        json!({"providers": {"p": provider(Wire::Chat, &mock, json!({"defaults": lowest}))}, "agents": {"a": agent}});
    let runtime = builder(config).await.start().await.unwrap();
    let session = NewSession::from("a").with_metadata("runtimeParams", json!({"temperature": 0.3, "topP": 0.3}));
    let highest =
        json!({"temperature": 0, "topK": 4, "providerSpecific": {"seed": 4, "stream_options": null, "stream": false}});
    mock.play([Wire::Chat.text("ok")]);
    let turn = runtime.delegate(session, prompt(json!({"runtimeParams": highest}))).await.unwrap();

    let messages = json!([{"role": "system", "content": "agent"}, {"role": "user", "content": "hi"}]);
    let expected = json!({"model": "m", "messages": messages, "stream": true, "temperature": 0.0, "top_p": 0.3, "max_tokens": 2,
        "stop": ["1"], "seed": 4, "user": "u"});
    assert_eq!(mock.last().json, expected);
    assert_warns(&turn, "topK was left out");
    assert_warns(&turn, "providerSpecific.stream was left out");
}

#[tokio::test]
async fn with_no_model_the_error_lists_what_the_provider_offers() {
    let (chat, mock) = Chat::with(Wire::Gemini, json!({"models": []})).await;
    let embedder = json!({"name": "models/embed", "supportedGenerationMethods": ["embedContent"]});
    mock.play([
        Reply::new(200, json!({"models": [{"name": "models/one"}, embedder], "nextPageToken": "p2"})),
        Wire::Gemini.model_list(&["two"]),
    ]);
    let (error, _) = chat.fail("hi").await;
    assert_error(&error, ErrorKind::Config, "no_model", false);
    assert!(error.message().ends_with("it offers: one, two"), "{error}");
    assert_eq!(mock.last().line, "GET /v1beta/models?pageSize=1000&pageToken=p2");
}

#[tokio::test]
async fn a_mistake_in_the_setup_is_named() {
    let p = json!({"type": "openai", "baseUrl": "http://127.0.0.1:1"});
    for (config, words) in [
        (json!({"providers": {"groq": {}}}), "providers.groq needs a \"type\""),
        (json!({"providers": {"p": with(p.clone(), json!({"maxConcurrent": 0}))}}), "providers.p.maxConcurrent"),
        (json!({"providers": {"p": with(p.clone(), json!({"defaults": {"topP": 2}}))}}), "providers.p.defaults.topP"),
        (json!({"providers": {"p": with(p.clone(), json!({"apiKey": "top\nsecret"}))}}), "providers.p.apiKey"),
        (
            json!({"providers": {"p": p}, "agents": {"a": {"fallback": ["q"]}}}),
            "agents.a.fallback names \"q\", which is not one of: p",
        ),
        (json!({"providers": {"p": p}, "agents": {"a": {"defaultProviderId": "q"}}}), "agents.a.defaultProviderId"),
        (json!({"providers": {"p": p}, "agents": {"a": {"mcpServers": ["fs"]}}}), "agents.a.mcpServers"),
    ] {
        let error = builder(config).await.start().await.unwrap_err();
        assert!(error.kind() == ErrorKind::Config && error.message().contains(words), "{error}");
        assert!(!error.message().contains("secret"), "{error}");
    }
    let runtime = builder(json!({"providers": {"p": p}})).await.start().await.unwrap();
    let error = runtime.create_session(NewSession::default().with_metadata("provider", "q")).await.unwrap_err();
    assert_error(&error, ErrorKind::Config, "unknown_provider", false);
}
