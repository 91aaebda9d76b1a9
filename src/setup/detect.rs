//! What stands in for a config file: the providers in the environment, and the ACP agents on `PATH`.

use indexmap::IndexMap;

use super::presets::PRESETS;
use crate::config::{
    providers::{ProviderConfig, ProviderType},
    workers::WorkerConfig,
};

/// The known agents that are installed. None is started.
pub(crate) fn workers() -> IndexMap<String, WorkerConfig> {
    PRESETS.iter().filter_map(|preset| Some((preset.id.to_owned(), preset.worker()?))).collect()
}

/// Whether there is a sign of Ollama, short of asking it.
pub(crate) fn has_ollama() -> bool {
    std::env::var(ProviderType::Ollama.home().0).is_ok_and(|host| !host.trim().is_empty())
        || which::which("ollama").is_ok()
}

pub(crate) fn providers() -> IndexMap<String, ProviderConfig> {
    let found = in_environment(&|name| std::env::var(name).ok());
    found.into_iter().map(|kind| (kind.name().to_owned(), ProviderConfig::new(kind))).collect()
}

/// The types whose key or address is in the environment. Ollama needs neither, so it is the last resort.
fn in_environment(env: &dyn Fn(&str) -> Option<String>) -> Vec<ProviderType> {
    let set = |name: &&str| env(name).is_some_and(|value| !value.trim().is_empty());
    let found = |kind: &ProviderType| match kind {
        ProviderType::Ollama => set(&kind.home().0),
        // A local server that is compatible with OpenAI has an address and no key.
        ProviderType::Openai => set(&kind.home().0) || kind.key_variables().iter().any(set),
        _ => kind.key_variables().iter().any(set),
    };
    let found: Vec<_> = ProviderType::ALL.into_iter().filter(found).collect();
    if found.is_empty() { vec![ProviderType::Ollama] } else { found }
}

#[cfg(test)]
mod tests {
    use super::{ProviderType::*, *};

    #[test]
    fn providers_are_found_by_their_variables() {
        let cases: [(&[&str], &[ProviderType]); 5] = [
            (&[], &[Ollama]),
            (&["OPENAI_API_KEY"], &[Openai, OpenaiResponses]),
            (&["OPENAI_BASE_URL"], &[Openai]),
            (&["GOOGLE_AI_API_KEY", "ANTHROPIC_AUTH_TOKEN"], &[Anthropic, GoogleGemini]),
            (&["GEMINI_API_KEY", "OLLAMA_HOST"], &[GoogleGemini, Ollama]),
        ];
        for (set, expected) in cases {
            // A variable that is empty counts as unset.
            assert_eq!(in_environment(&|name| Some(if set.contains(&name) { "x" } else { "" }.into())), expected);
        }
    }
}
