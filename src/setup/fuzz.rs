//! Damaged config files, in Callboard's own form and in every dialect of `--mcp-config`.

#[path = "../../tests/support/mutation.rs"]
mod mutation;

use std::{path::Path, time::Duration};

use proptest::{prelude::*, sample::Index};

use crate::{Config, ErrorKind, Result, config, fuzz::seeds, workers::Start};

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
    config::fuzz::jsonc(source);
}

fn samples(own: bool) -> Vec<String> {
    let seeds = seeds::of("config", if own { "own-" } else { "foreign-" });
    seeds.into_iter().map(|seed| String::from_utf8(seed).unwrap()).collect()
}

#[tokio::test]
async fn the_samples_are_sound() {
    let folder = tempfile::tempdir().unwrap();
    for own in [true, false] {
        for sample in samples(own) {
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
        check(&mutation::mutate(sample.get::<String>(&samples(own)), &words, &mutations), own);
    }
}
