//! `callboard doctor`.

use std::{process::ExitCode, time::Duration};

use callboard_actors::headline;
use console::style;
use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesOrdered};
use indexmap::IndexSet;
use serde_json::{Value, json};

use super::{
    Global,
    lifetime::with_runtime,
    terminal::{self, clean, one_line},
    wording::count,
};
use crate::{
    BackendStatus, Config, Error, ListQuery, Reason, Result, Runtime,
    copies::GitCopies,
    providers::{ProviderConfig, ProviderType},
    setup::presets::{PRESETS, Preset},
};

/// How much of a list of models is shown.
const MODELS_SHOWN_CHARS: usize = 300;

/// Contact every provider, worker and MCP server, and say how to fix what fails
#[derive(clap::Args)]
pub(super) struct Args {}

struct Check {
    kind: &'static str,
    id: String,
    verdict: Verdict,
}

enum Verdict {
    Good(String),
    /// It works, but something will get in the way.
    Doubtful(String),
    Failed(Error),
}

impl From<Result<String>> for Verdict {
    fn from(result: Result<String>) -> Self {
        result.map_or_else(Self::Failed, Self::Good)
    }
}

pub(super) async fn run(_: Args, global: &Global) -> Result<ExitCode> {
    let mut config = global.config()?;
    let mut report = Report { json: global.json, checks: Vec::new() };
    let found = "no file, so the environment and PATH are used; `callboard init` writes one";
    let source = config.path.as_ref().map_or(found.to_owned(), |path| path.display().to_string());
    report.add(Check { kind: "config", id: String::new(), verdict: Verdict::Good(source) })?;
    report.add(Check {
        kind: "store",
        id: String::new(),
        verdict: check_store(&config).await.unwrap_or_else(Verdict::Failed),
    })?;
    if let Some(verdict) = check_copies().await {
        report.add(Check { kind: "workspaces", id: String::new(), verdict })?;
    }
    for runner in super::runner::living() {
        let verdict = Verdict::Good(format!("runs background turns; its log is {}", runner.log.display()));
        report.add(Check { kind: "runner", id: runner.pid.to_string(), verdict })?;
    }
    report.add(Check { kind: "sandbox", id: String::new(), verdict: check_sandbox(&config).await })?;
    if let Some(fault) = &config.http.unset {
        let verdict = Verdict::Doubtful(format!("`serve --http` will not start here: {fault}"));
        report.add(Check { kind: "http", id: String::new(), verdict })?;
    }
    // The rest is worth knowing even when the store is broken.
    config.store = Some("memory".into());

    for (id, cause) in config.mcp_servers.iter().filter_map(|(id, server)| Some((id, server.left_out.as_ref()?))) {
        let verdict = Verdict::Doubtful(format!("left out: {cause}"));
        report.add(Check { kind: "MCP server", id: id.clone(), verdict })?;
    }
    let providers = config.providers.clone();
    // A worker may reach the adapter by a path of its own, or through npx.
    let is_used = |preset: &Preset| {
        let mut words = config.workers.values().flat_map(|worker| worker.command.iter().chain(&worker.args));
        words.any(|word| word.contains(preset.command) && word != preset.command)
    };
    let unadapted: Vec<_> = PRESETS.iter().filter(|preset| preset.lacks_adapter() && !is_used(preset)).collect();
    with_runtime(config, async |runtime| {
        let health = runtime.health().await?;
        let mut checks = FuturesOrdered::new();
        for (id, provider) in &providers {
            checks.push_back(check("provider", id, check_provider(runtime, id, provider)));
        }
        for id in ids(&health.workers) {
            checks.push_back(check("worker", id, check_worker(runtime, id)));
        }
        for id in ids(&health.mcp_servers) {
            let listed = runtime.server_tools(id).map(|tools| tools.map(|tools| tools_and_cost(&tools)).into());
            checks.push_back(check("MCP server", id, listed));
        }
        while let Some(check) = checks.next().await {
            report.add(check)?;
        }
        for preset in unadapted {
            report.add(Check {
                kind: "agent",
                id: preset.id.to_owned(),
                verdict: Verdict::Doubtful(preset.remedy()),
            })?;
        }
        let clashes = match runtime.tools().await {
            Ok(list) => (!list.warnings.is_empty()).then(|| Verdict::Doubtful(list.warnings.join("\n"))),
            Err(collision) => Some(Verdict::Failed(collision)),
        };
        clashes.into_iter().try_for_each(|verdict| report.add(Check { kind: "tools", id: String::new(), verdict }))?;
        for id in runtime.recipe_names() {
            let verdict = match runtime.recipe_warnings(&runtime.recipe(&id).await?) {
                Ok(warnings) if warnings.is_empty() => Verdict::Good("it passes its checks".to_owned()),
                Ok(warnings) => Verdict::Doubtful(warnings.join("\n")),
                Err(error) => Verdict::Failed(error),
            };
            report.add(Check { kind: "recipe", id, verdict })?;
        }
        for (id, next) in runtime.check_schedules() {
            let verdict = next.map(|next| format!("next at {next}, if `callboard serve` is running")).into();
            report.add(Check { kind: "schedule", id, verdict })?;
        }
        let verdict = match runtime.find_agent(None) {
            Ok(agent) => Verdict::Good(agent),
            Err(error) => Verdict::Doubtful(error.to_string()),
        };
        report.add(Check { kind: "default agent", id: String::new(), verdict })?;
        report.finish()
    })
    .await
}

fn check<'a>(
    kind: &'static str,
    id: &'a str,
    verdict: impl Future<Output = Verdict> + 'a,
) -> LocalBoxFuture<'a, Check> {
    verdict.map(move |verdict| Check { kind, id: id.to_owned(), verdict }).boxed_local()
}

/// A worker is listed once for each of its processes.
fn ids(backends: &[BackendStatus]) -> impl Iterator<Item = &str> {
    backends.iter().map(|backend| backend.id.as_str()).collect::<IndexSet<_>>().into_iter()
}

async fn check_worker(runtime: &Runtime, id: &str) -> Verdict {
    match runtime.worker_warnings(id).await {
        Ok(warnings) if warnings.is_empty() => {
            let agents = runtime.agents(None, false).await.unwrap_or_default();
            let offering = agents.iter().find(|agent| agent.id == id && !agent.models.is_empty());
            let models =
                offering.map(|agent| format!("; offers {}", headline(&agent.models.join(", "), MODELS_SHOWN_CHARS)));
            Verdict::Good(format!("started, and opened a session{}", models.unwrap_or_default()))
        }
        Ok(warnings) => Verdict::Doubtful(warnings.join("\n")),
        Err(error) => Verdict::Failed(error),
    }
}

/// The estimate is four bytes of JSON to a token.
fn tools_and_cost(tools: &[crate::host::HostedTool]) -> String {
    let definitions = tools.iter().map(|tool| json!([tool.name, tool.description, tool.input_schema]).to_string());
    let tokens = definitions.map(|definition| definition.len()).sum::<usize>().div_ceil(4);
    format!("{}, which add about {} to each request", count(tools.len(), "tool"), count(tokens, "token"))
}

async fn check_store(config: &Config) -> Result<Verdict> {
    let runtime =
        crate::setup::select_store(Runtime::builder(), config).await?.adopt_queued_turns(false).start().await?;
    let (listed, health) = (runtime.list(ListQuery::default()).await, runtime.health().await);
    runtime.shutdown(Duration::ZERO).await;
    listed?;
    let health = health?;
    if let Some(problem) = health.problem {
        return Err(Reason::StoreFailed.error(problem));
    }
    if !health.warnings.is_empty() {
        return Ok(Verdict::Doubtful(health.warnings.join("; ")));
    }
    // A URL is not shown, since it may hold a password.
    Ok(Verdict::Good(match config.store() {
        "sqlite" => format!("SQLite in {}", crate::store::state_dir()?.display()),
        "memory" => "memory, so sessions end with the process".to_owned(),
        _ => "PostgreSQL".to_owned(),
    }))
}

/// What this machine can enforce. That it cannot is a fault only if the config asks for it.
async fn check_sandbox(config: &Config) -> Verdict {
    let workers = config.workers.values().map(|worker| &worker.sandbox);
    let is_used = workers.chain(config.agents.values().map(|agent| &agent.sandbox)).any(|sandbox| sandbox.is_on());
    match crate::sandbox::abilities().await {
        Ok(abilities) if is_used => Verdict::Good(abilities),
        Ok(abilities) => Verdict::Good(format!("no agent is set to use it; {abilities}")),
        Err(error) if is_used => Verdict::Failed(error),
        Err(error) => Verdict::Good(format!("no agent is set to use it; {error}")),
    }
}

/// What the isolated sessions' copies take up, if there are any.
async fn check_copies() -> Option<Verdict> {
    let folder = crate::setup::copies_folder().ok().filter(|folder| folder.is_dir())?;
    let copies = match GitCopies::new(folder.clone(), Vec::new(), Vec::new(), Vec::new()).usage().await {
        Ok(copies) => Some(copies).filter(|copies| !copies.is_empty())?,
        Err(error) => return Some(Verdict::Failed(error)),
    };
    let megabytes = copies.iter().map(|copy| copy.bytes).sum::<u64>() as f64 / 1e6;
    let mut detail = format!("{} in {}, with {megabytes:.1} MB", count(copies.len(), "session"), folder.display());
    for copy in copies.iter().filter(|copy| copy.unapplied) {
        detail += &format!("\nnot applied: callboard sessions diff {}", copy.session);
    }
    Some(Verdict::Good(detail))
}

async fn check_provider(runtime: &Runtime, id: &str, config: &ProviderConfig) -> Verdict {
    let offered = match runtime.check_provider(id).await {
        Ok(offered) => offered,
        Err(error) => return Verdict::Failed(error),
    };
    let names = headline(&offered.join(", "), MODELS_SHOWN_CHARS);
    // Ollama lists `name:latest` for `name`, and vendors list dated versions of an alias.
    let is_offered = |model: &str| offered.iter().any(|name| name.starts_with(model));
    match config.defaults.model.as_ref().or(config.models.first()) {
        _ if offered.is_empty() => Verdict::Doubtful("it answers, but offers no model; install one there".to_owned()),
        Some(model) if is_offered(model) => Verdict::Good(format!("{}; uses {model}", count(offered.len(), "model"))),
        Some(model) => Verdict::Doubtful(format!(
            "it answers, but does not list {model:?}; check providers.{id}.models. It offers: {names}"
        )),
        // Ollama's default is one of the models that are installed.
        None if config.kind(id) == Ok(ProviderType::Ollama) => Verdict::Good(format!("offers {names}")),
        None => Verdict::Doubtful(format!(
            "it answers, but no model is chosen; set providers.{id}.models. It offers: {names}"
        )),
    }
}

struct Report {
    json: bool,
    checks: Vec<Value>,
}

impl Report {
    fn add(&mut self, Check { kind, id, verdict }: Check) -> Result<()> {
        let (status, detail) = match &verdict {
            Verdict::Good(detail) => (style("ok").green(), detail.as_str()),
            Verdict::Doubtful(detail) => (style("warning").yellow(), detail.as_str()),
            Verdict::Failed(error) => (style("failed").red().bold(), error.message()),
        };
        let word = status.clone().force_styling(false).to_string();
        let mut entry = json!({"kind": kind, "id": id, "status": word, "detail": detail});
        if let Verdict::Failed(error) = &verdict {
            entry["failure"] = crate::api::json(error);
        }
        self.checks.push(entry);
        if self.json {
            return Ok(());
        }
        let detail = clean(detail).replace('\n', "\n         ");
        terminal::write(&format!("{status:<8} {}: {detail}\n", one_line(format!("{kind} {id}").trim_end())))
    }

    fn finish(&self) -> Result<ExitCode> {
        let failed = self.checks.iter().filter(|check| check.get("failure").is_some()).count();
        if self.json {
            terminal::json(&json!({"ok": failed == 0, "checks": self.checks}))?;
        } else if failed > 0 {
            terminal::error(format_args!("{failed} of {} failed", count(self.checks.len(), "check")));
        }
        Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
