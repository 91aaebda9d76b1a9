//! The set-ups in `docs/clouds.md`, each against a mock in its cloud's place, and the proxies on the way there.

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpSocket, TcpStream},
};

use super::*;
use crate::support::Home;

/// The providers in the page's examples.
fn documented() -> serde_json::Map<String, Value> {
    let blocks = include_str!("../../../docs/clouds.md").split("```json\n").skip(1);
    let configs = blocks.map(|block| serde_json::from_str::<Value>(block.split("```").next().unwrap()).unwrap());
    configs.flat_map(|config| config["providers"].as_object().unwrap().clone()).collect()
}

#[cfg(unix)]
#[tokio::test]
async fn each_documented_setup_sends_what_its_cloud_expects() {
    let vertex = "/v1/projects/PROJECT/locations/global/publishers";
    let expected = [
        ("azure", Wire::Responses, "/openai/v1/responses".to_owned()),
        ("azure-dated", Wire::Chat, "/openai/deployments/DEPLOYMENT/chat/completions?api-version=VERSION".into()),
        ("vertex-gemini", Wire::Gemini, format!("{vertex}/google/models/MODEL:streamGenerateContent?alt=sse")),
        ("vertex-claude", Wire::Anthropic, format!("{vertex}/anthropic/models/MODEL:streamRawPredict")),
        ("bedrock-claude", Wire::Anthropic, "/anthropic/v1/messages".into()),
        ("bedrock", Wire::Chat, "/openai/v1/chat/completions".into()),
        ("openrouter", Wire::Chat, "/api/v1/chat/completions".into()),
        ("vllm", Wire::Chat, "/v1/chat/completions".into()),
        ("llama", Wire::Chat, "/v1/chat/completions".into()),
    ];
    let documented = documented();
    assert!(documented.keys().eq(expected.iter().map(|(id, ..)| id)));
    for ((id, wire, path), mut config) in expected.into_iter().zip(documented.into_values()) {
        let (mock, url) = (Mock::start().await, config["baseUrl"].as_str().unwrap().to_owned());
        config["baseUrl"] = format!("{}/{}", mock.url, url.splitn(4, '/').nth(3).unwrap()).into();
        let mut has_key = false;
        for (key, stand_in) in [("apiKey", json!(KEY)), ("apiKeyCommand", json!(["echo", KEY]))] {
            has_key |= config.get_mut(key).map(|documented| *documented = stand_in).is_some();
        }
        let chat = Chat::start(builder(json!({"providers": {id: config}})).await).await;
        mock.play([wire.text("ok")]);
        assert_eq!(chat.ask("hi").await.text, "ok");

        let request = mock.last();
        let keyed: Vec<_> = request.headers.iter().filter(|(_, value)| value.contains(KEY)).collect();
        assert_eq!(request.line, format!("POST {path}"));
        assert_eq!(json!(keyed), if has_key { json!([["authorization", format!("Bearer {KEY}")]]) } else { json!([]) });
        let at_vertex = id.starts_with("vertex");
        assert_eq!(request.json.get("model").is_none(), at_vertex, "{id}");
        assert_eq!(request.json["anthropic_version"] == "2026-10-21", id == "vertex-claude");
    }
}

#[tokio::test]
async fn a_service_that_knows_the_key_by_another_header_gets_it_there_alone_from_then_on() {
    for (wire, path, header) in [
        (Wire::Anthropic, "", "x-api-key"),
        (Wire::Chat, "/openai/deployments/d?api-version=1", "api-key"),
        (Wire::Gemini, "/v1/publishers/google", "x-goog-api-key"),
    ] {
        let mock = Mock::start().await;
        let config =
            json!({"providers": {"p": provider(wire, &mock, json!({"baseUrl": format!("{}{path}", mock.url)}))}});
        let chat = Chat::start(builder(config).await).await;
        mock.play([Reply::error(401, "who are you?"), wire.text("ok"), wire.text("ok")]);
        chat.ask("one").await;
        chat.ask("two").await;
        let keyed = |request: mock::Request| request.headers.into_iter().filter(|(_, value)| value.contains(KEY));
        let used: Vec<_> = mock.requests().into_iter().flat_map(keyed).map(|(name, _)| name).collect();
        assert_eq!(used, ["authorization", header, header]);
    }
}

/// What `callboard run` prints with `variable` set. The provider's name resolves nowhere, so only a proxy can serve it.
async fn run_through(variable: &str, proxy: &str) -> String {
    let provider = json!({"type": "openai", "baseUrl": "http://model.invalid/v1", "models": ["m"], "maxRetries": 0});
    let home = Home::new(json!({"providers": {"p": provider}}));
    let mut command = home.command(&["run", "hi"]);
    let output = soon(command.env(variable, proxy).stdin(std::process::Stdio::null()).output()).await.unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[tokio::test]
async fn a_socks_proxy_is_used_and_resolves_the_name() {
    let (mock, listener) = (Mock::start().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    mock.play([Wire::Chat.text("through")]);
    let proxy = async {
        let (mut client, _) = listener.accept().await.unwrap();
        let (mut greeting, mut connect) = ([0; 3], [0; 20]);
        client.read_exact(&mut greeting).await.unwrap();
        client.write_all(&[5, 0]).await.unwrap();
        client.read_exact(&mut connect).await.unwrap();
        assert_eq!(&connect[5..18], b"model.invalid");
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await.unwrap();
        let mut service = TcpStream::connect(mock.url.trim_start_matches("http://")).await.unwrap();
        let _ = tokio::io::copy_bidirectional(&mut client, &mut service).await;
    };
    let address = format!("socks5h://{}", listener.local_addr().unwrap());
    assert_eq!(tokio::join!(run_through("ALL_PROXY", &address), soon(proxy)).0.trim(), "through");
}

#[tokio::test]
async fn a_dead_proxy_is_named_without_its_password() {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    let said = run_through("HTTP_PROXY", &format!("http://me:hunter2@{address}")).await;
    assert!(said.contains(&format!("the proxy http://{address}:")) && !said.contains("hunter2"), "{said}");
    assert!(!said.contains("baseUrl"), "{said}");
}
