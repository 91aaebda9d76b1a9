//! What this machine has: provider keys, Ollama and ACP agents.

use std::time::Duration;

use futures::future::join_all;
use indexmap::{IndexMap, IndexSet};
use tokio::time::timeout;

use crate::{
    Config, Result,
    cli::starter::Starter,
    providers::{ProviderConfig, ProviderType},
    setup::detect,
    workers::WorkerConfig,
};

/// How long a provider has to list its models. The config is written either way.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Survey {
    pub providers: Vec<Found>,
    /// Each with the full path of its command.
    pub workers: IndexMap<String, WorkerConfig>,
    pub starter: Starter,
}

pub(super) struct Found {
    pub kind: ProviderType,
    /// The variable that holds its key.
    pub key: Option<&'static str>,
    /// Its models, or why they are not known.
    pub models: Result<Vec<String>, String>,
}

impl Survey {
    pub async fn take() -> Result<Self> {
        let mut config = Config::default();
        config.providers = detect::providers();
        let ollama = ProviderType::Ollama;
        config.providers.entry(ollama.name().to_owned()).or_insert_with(|| ProviderConfig::new(ollama));
        config.store = Some("memory".into());
        let runtime = config.builder().await?.start().await?;
        let asked = config.providers.iter().map(async |(id, provider)| {
            let listed = timeout(PATIENCE, runtime.check_provider(id)).await;
            let listed = listed.map_err(|_| format!("provider {id:?} did not answer within {PATIENCE:?}"));
            let (kind, models) =
                (provider.kind(id)?, listed.and_then(|listed| listed.map_err(|error| error.to_string())));
            Ok(Found { kind, key: key_variable(kind), models })
        });
        let providers: Result<Vec<Found>> = join_all(asked).await.into_iter().collect();
        runtime.shutdown(Duration::ZERO).await;

        let has_ollama = detect::has_ollama();
        let mut providers = providers?;
        providers.retain(|found| found.kind != ollama || found.models.is_ok() || has_ollama);
        Ok(Self { providers, workers: detect::workers(), starter: Starter::for_this_machine().await })
    }

    /// The worker to name as the default. Callboard would take Ollama to have a model, and we have seen that it has none.
    pub fn default_worker(&self) -> Option<&String> {
        let is_empty = |found: &Found| found.models.as_deref().unwrap_or_default().is_empty();
        self.providers.iter().find(|found| found.kind == ProviderType::Ollama && is_empty(found))?;
        self.workers.keys().next()
    }

    /// A line on each thing found.
    pub fn findings(&self) -> Vec<String> {
        let providers = self.providers.iter().map(|Found { kind, key, models }| {
            let found = format!("Found {}{}", kind.name(), key.map(|key| format!(" ({key})")).unwrap_or_default());
            match models {
                Ok(models) if models.is_empty() => format!("{found}, which has no models yet."),
                Ok(_) if *kind == ProviderType::Ollama => format!("{found}."),
                Ok(_) => format!("{found}. Choose its models in the config."),
                Err(cause) => format!("{found}, but {cause}"),
            }
        });
        let workers = self
            .workers
            .iter()
            .map(|(id, worker)| format!("Found the agent {id} at {}.", worker.command.as_deref().unwrap_or_default()));
        let nothing = "Found no provider key, no Ollama and no ACP agent. The config has examples to fill in.";
        let lines: Vec<_> = providers.chain(workers).collect();
        if lines.is_empty() { vec![nothing.to_owned()] } else { lines }
    }
}

/// The variables that hold the keys and addresses found. Without its address, a gateway's key would go to the vendor.
pub(super) fn variables() -> Vec<&'static str> {
    let kinds = detect::providers().into_values().filter_map(|provider| provider.kind);
    let names = kinds.flat_map(|kind| [key_variable(kind), Some(kind.home().0).filter(|name| is_set(name))]);
    names.flatten().collect::<IndexSet<_>>().into_iter().collect()
}

fn key_variable(kind: ProviderType) -> Option<&'static str> {
    kind.key_variables().iter().copied().find(|name| is_set(name))
}

fn is_set(variable: &str) -> bool {
    std::env::var(variable).is_ok_and(|value| !value.trim().is_empty())
}
