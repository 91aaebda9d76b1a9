//! `callboard init` and `callboard doctor`.

use axum::{Json, Router, http::StatusCode, routing::get};
use serde_json::{Value, json};

use super::*;
use crate::support::Home;

/// Lists models as OpenAI and Ollama do, and refuses everything under `/locked`.
async fn providers() -> (String, impl Sized) {
    let router = Router::new()
        .route("/v1/models", get(Json(json!({"data": [{"id": "big-1"}, {"id": "small-1"}]}))))
        .route("/api/tags", get(Json(json!({"models": [{"name": "tiny:latest", "model": "tiny:latest"}]}))))
        .route("/locked/models", get((StatusCode::UNAUTHORIZED, Json(json!({"error": {"message": "bad key"}})))));
    listen(router).await
}

#[cfg(unix)]
#[tokio::test]
async fn init_writes_what_it_finds_and_never_overwrites() {
    use std::os::unix::fs::PermissionsExt;

    let (base, _serving) = providers().await;
    let home = Home::new(json!({}));
    let bin = home.path().join("odd ${bin}");
    std::fs::create_dir(&bin).unwrap();
    std::os::unix::fs::symlink(example("scripted-worker"), bin.join("gemini")).unwrap();
    let run = async |args: &[&str]| {
        let mut command = home.command(args);
        command.args(["--config", "new/config.json"]).env("PATH", &bin).env("OLLAMA_HOST", &base);
        finish(command.env("OPENAI_API_KEY", "sk-very-secret").env("OPENAI_BASE_URL", format!("{base}/v1"))).await
    };

    let (code, snippet, remarks) = run(&["init"]).await;
    assert_eq!(code, 0, "{remarks}");
    assert!(remarks.contains("env: OPENAI_API_KEY, OPENAI_BASE_URL, OLLAMA_HOST."), "{remarks}");
    let path = dunce::canonicalize(home.path()).unwrap().join("new/config.json");
    let server = &serde_json::from_str::<Value>(&snippet).unwrap()["mcpServers"]["callboard"];
    assert!(std::path::Path::new(server["command"].as_str().unwrap()).is_absolute());
    assert_eq!(server["args"], json!(["serve", "--config", path]));

    let text = std::fs::read_to_string(&path).unwrap();
    assert!(["OPENAI_API_KEY", "big-1, small-1", "tiny:latest"].iter().all(|word| text.contains(word)), "{text}");
    assert!(![&text, &snippet, &remarks].iter().any(|text| text.contains("sk-very-secret")));
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let (code, report, _) = run(&["doctor"]).await;
    assert!(
        code == 0 && report.contains("ok       worker gemini") && report.contains("ok       provider ollama"),
        "{report}"
    );

    std::fs::write(&path, "// mine").unwrap();
    let (code, snippet, remarks) = run(&["init", "--client", "codex"]).await;
    assert!(code == 0 && snippet.starts_with("[mcp_servers.callboard]") && remarks.contains("left as it is"));
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "// mine");
}

#[tokio::test]
async fn doctor_contacts_everything_and_says_how_to_fix_each_failure() {
    let (base, _serving) = providers().await;
    let provider = |path: &str, model: &str| json!({"type": "openai", "baseUrl": format!("{base}{path}"), "apiKey": "sk-very-secret", "models": [model]});
    let home = Home::new(json!({
        "providers": {"good": provider("/v1", "big"), "typo": provider("/v1", "bgi"), "locked": provider("/locked", "m")},
        "workers": {"w": {"command": example("scripted-worker"), "instances": 2}, "lost": {"command": "no-such-agent"}},
        "mcpServers": {"a": entry(&[]), "b": entry(&[]), "dead": entry(&["--crash"]), "off": {"disabled": true}},
    }));
    std::fs::write(home.path().join("state"), "not a folder").unwrap();
    let (code, output, errors) = finish(&mut home.command(&["doctor", "--json"])).await;
    assert!(code == 1 && !format!("{output}{errors}").contains("sk-very-secret"), "{errors}");
    let expected = [
        ("config", "", "ok", "callboard.json"),
        ("store", "", "failed", "state"),
        ("sandbox", "", "ok", "no agent is set to use it"),
        ("provider", "good", "ok", "2 models"),
        ("provider", "typo", "warning", "check providers.typo.models"),
        ("provider", "locked", "failed", "apiKey"),
        ("worker", "w", "ok", "opened a session"),
        ("worker", "lost", "failed", "install it"),
        ("MCP server", "a", "ok", "13 tools"),
        ("MCP server", "b", "ok", "13 tools"),
        ("MCP server", "dead", "failed", "was refused"),
        ("tools", "", "failed", "prefix_tools"),
        ("default agent", "", "ok", "assistant"),
    ];
    let checks = serde_json::from_str::<Value>(&output).unwrap()["checks"].as_array().unwrap().clone();
    assert_eq!(checks.len(), expected.len(), "{output}");
    for (kind, id, status, words) in expected {
        let check = checks.iter().find(|check| check["kind"] == kind && check["id"] == id).unwrap();
        assert!(check["status"] == status && check["detail"].as_str().unwrap().contains(words), "{check}");
    }
}

#[tokio::test]
async fn the_published_schema_is_current_and_judges_a_config_as_the_program_does() {
    let (code, printed, _) = finish(&mut Home::new(json!({})).command(&["init", "--schema"])).await;
    let published =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/callboard.schema.json")).unwrap();
    assert!(
        code == 0 && printed == published.replace('\r', ""),
        "run: cargo run -- init --schema > docs/callboard.schema.json"
    );
    let schema = jsonschema::validator_for(&serde_json::from_str(&printed).unwrap()).unwrap();
    for (config, sound) in [
        (json!({}), true),
        (json!({"http": {}, "integrations": {"github": {}, "hackerNews": {}, "mcpCall": {}}}), true),
        (json!({"providers": {"p": {"type": "ollama"}}, "agents": {"a": {"fallback": ["p"]}}}), true),
        (json!({"workers": {"w": {"command": "x", "idleTimeoutMs": null}}, "limits": {"defaultWaitMs": null}}), true),
        (json!({"mcpServers": {"s": {"type": "sse", "url": "http://h", "prefix_tools": true}}}), true),
        (json!({"workers": {"w": {"comand": "x"}}}), false),
        (json!({"agents": {"a": {"permissions": "maybe"}}}), false),
        (json!({"limits": {"maxDepth": "2"}}), false),
    ] {
        let read = config.to_string().parse::<callboard::Config>();
        assert_eq!((schema.is_valid(&config), read.is_ok()), (sound, sound), "{config}");
    }
}
