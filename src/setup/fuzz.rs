//! Damaged config files, in Callboard's own form and in every dialect of `--mcp-config`.

#[path = "../../tests/support/mutation.rs"]
mod mutation;

use std::{path::Path, time::Duration};

use proptest::{prelude::*, sample::Index};
use serde_json::Value;

use crate::{Config, ErrorKind, Result, config::text, workers::Start};

const OWN: &[&str] = &[
    r#"{
  // a comment
  "defaultAgentId": "a",
  "providers": {
    "openai": {"baseUrl": "http://127.0.0.1:1/v1", "apiKey": "${UNSET_KEY:-key}", "headers": {"x-a": "b"},
      "models": ["m"], "defaults": {"temperature": 0.5, "maxTokens": 9, "providerSpecific": {"seed": 1}},
      "maxConcurrent": 2, "maxRetries": 1, "contextTokens": 4096, "idleTimeoutMs": 1000, "timeoutMs": 1000},
    "local": {"type": "ollama", "baseUrl": ":1"},
  },
  "agents": {"a": {"providers": ["openai"], "fallback": ["local", {"provider": "openai", "model": "n"}],
    "mcpServers": ["fs"], "permissions": "allow-reads", "maxToolRounds": 3, "toolTimeoutMs": 5}},
  "mcpServers": {"fs": {"command": "no-such-server", "args": ["."], "prefix_tools": true, "startTimeoutMs": 5}},
  "prices": {"m": {"inputPerMillion": 3, "outputPerMillion": 15}}
}"#,
    r#"{
  "workers": {
    "w": {"command": "no-such-agent", "args": ["--acp"], "env": {"A": "$${b}"}, "cwd": ".", "instances": 2,
      "mcpServers": ["web"], "startTimeoutMs": 5, "idleTimeoutMs": 5, "silenceTimeoutMs": null,
      "restart": {"minBackoffMs": 1, "maxBackoffMs": 2, "maxRestarts": 3, "windowMs": 4, "retryAfterMs": 5}},
    "t": {"protocol": "stdiobus", "workerTcpHost": "127.0.0.1", "workerTcpPort": 1}
  },
  "mcpServers": {"web": {"type": "sse", "url": "http://127.0.0.1:1/sse", "headers": {"a": "b"}}},
  "roots": ["."]
}"#,
    r#"{"limits": {
  "maxConcurrentRequests": 5, "maxQueuedPrompts": 5, "maxSessions": 5, "maxPromptBytes": 500, "maxDepth": 2,
  "maxMetadataBytes": 500, "maxAttachmentBytes": 500, "maxAnswerBytes": 5000, "defaultWaitMs": 500,
  "maxResultChars": 500, "cancelGraceMs": 500, "permissionTimeoutMs": 500, "leaseMs": 5000, "sessionIdleMs": 500
}}"#,
];

const FOREIGN: &[&str] = &[
    r#"[
  {"name": "a", "transport": "stdio", "command": "x", "args": ["1", 2], "env": {"K": "v"}, "prefix_tools": true},
  {"name": "b", "transport": "http", "url": "http://127.0.0.1:1/mcp", "headers": {"k": "Bearer $PATH"}}
]"#,
    r#"{"theme": "${x:y}", "mcpServers": {
  "a": {"command": "x", "args": ["${userHome}"], "cwd": ".", "autoApprove": [], "disabled": false},
  "//": "a remark",
  "b": {"httpUrl": "http://127.0.0.1:1/mcp", "timeout": 5, "callTimeoutMs": 5},
  "c": {"serverUrl": "http://127.0.0.1:1", "enabled": false}
}}"#,
    r#"{ /* VS Code */
  "inputs": [{"id": "key"}],
  "mcp": {"servers": {"a": {"type": "stdio", "command": "C:\\x.exe", "args": ["${workspaceFolder}", "--mcp-config"],},}},
  "servers": {"b": {"type": "sse", "url": "http://127.0.0.1:1/${env:UNSET_PATH:-sse}"}}
}"#,
    r#"{"mcpServers": {
  "a": {"connection": {"type": "sse", "end_point": "http://127.0.0.1:1/sse"}},
  "b": {"connection": {"type": "stdio", "command": "x", "args": ["1"]}, "env": {"PORT": 1}}
}}"#,
];

const WORDS: &str = "${ $${ } ${} ${:-} ${env:} ${input:a} ${UNSET_NAME} ${PATH} $PATH $é = ` \\n / // :// [::1] @ ? \
    mcpServers servers connection name type command args env url headers disabled enabled stdio http sse echo native \
    openai anthropic google-gemini ollama";

/// Reads `bytes` as a file, starts a runtime on it, and gives the names of all that it would run. Nothing is contacted.
async fn load(bytes: &[u8], path: &Path, own: bool) -> Result<Vec<String>> {
    std::fs::write(path, bytes).unwrap();
    let mut config = Config::default();
    let read = if own { Config::from_file(path).map(|read| config = read) } else { config.add_mcp_config(path) };
    read.inspect_err(|error| assert!(error.message().starts_with(path.to_str().unwrap()), "{error}"))?;

    config.store = Some("memory".into());
    config.workers.values_mut().for_each(|worker| worker.start = Start::Lazy);
    let runtime = config.builder().await?.start().await?;
    // A low limit may refuse the prompt, but none may crash or hang it.
    let echoed = tokio::time::timeout(Duration::from_secs(30), runtime.delegate("echo", "hi")).await.unwrap();
    assert!(echoed.as_ref().err().is_none_or(|error| error.kind() != ErrorKind::Internal), "{echoed:?}");
    let health = runtime.health().await.unwrap();
    runtime.shutdown(Duration::ZERO).await;
    Ok([health.providers, health.workers, health.mcp_servers].concat().into_iter().map(|backend| backend.id).collect())
}

fn check(bytes: &[u8], own: bool) {
    let folder = tempfile::tempdir().unwrap();
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let load = |bytes: &[u8]| tokio.block_on(load(bytes, &folder.path().join("a.json"), own));
    let (loaded, shown) = (load(bytes), String::from_utf8_lossy(bytes));
    assert!(loaded.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Config), "{loaded:?}\n{shown}");

    let Ok(source) = std::str::from_utf8(bytes) else { return };
    let marked = format!("\u{feff}{}", source.strip_prefix('\u{feff}').unwrap_or(source));
    assert_eq!(load(&marked.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), loaded, "{shown}");
    if let Ok(strict) = serde_json::from_str::<Value>(source) {
        match text::parse(source) {
            Ok(lenient) => assert_eq!(lenient, strict, "{shown}"),
            Err(error) => assert!(error.message().contains("is given twice"), "{error}\n{shown}"),
        }
    }
}

#[tokio::test]
async fn the_samples_are_sound() {
    let folder = tempfile::tempdir().unwrap();
    for (samples, own) in [(OWN, true), (FOREIGN, false)] {
        for sample in samples {
            load(sample.as_bytes(), &folder.path().join("a.json"), own).await.unwrap();
        }
    }
}

proptest! {
    #![proptest_config(mutation::config(400))]

    #[test]
    fn a_damaged_file_runs_or_is_refused_as_a_config_error_in_either_encoding(
        own: bool,
        sample: Index,
        mutations in mutation::mutations(),
    ) {
        let words: Vec<_> = WORDS.split(' ').collect();
        check(&mutation::mutate(sample.get::<&str>(if own { OWN } else { FOREIGN }), &words, &mutations), own);
    }
}
