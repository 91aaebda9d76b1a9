//! `/metrics`. Counters are kept as things happen, and gauges are read from the runtime's health at each scrape.

use std::sync::{Arc, atomic::AtomicU64};

use axum::{
    Extension,
    extract::State,
    http::header,
    response::{IntoResponse, Response},
};
use callboard_actors::Measurement;
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::Histogram,
    },
    registry::Registry,
};

use super::{
    App,
    refusal::{Refusal, Refused},
};
use crate::{BackendState, Caller, Error, Health, Runtime, StopReason, api};

type Labels = Vec<(&'static str, String)>;

/// From an echo to an hour of a coding agent.
const SECONDS: [f64; 15] = [0.005, 0.025, 0.1, 0.25, 0.5, 1., 2.5, 5., 10., 30., 60., 120., 300., 900., 3600.];

#[derive(Clone)]
pub(super) struct Metrics {
    turns: Family<Labels, Counter>,
    seconds: Family<Labels, Histogram>,
    tokens: Family<Labels, Counter>,
    cost: Family<Labels, Counter<f64, AtomicU64>>,
    cost_by_caller: Family<Labels, Counter<f64, AtomicU64>>,
    refusals: Family<Labels, Counter>,
    responses: Family<Labels, Counter>,
}

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.map(|(name, value)| (name, value.to_owned())).into()
}

impl Metrics {
    pub fn observe(runtime: &Runtime) -> Self {
        let (turns, tokens, cost, cost_by_caller, refusals, responses) = Default::default();
        let seconds = Family::<_, _>::new_with_constructor(|| Histogram::new(SECONDS));
        let metrics = Self { turns, seconds, tokens, cost, cost_by_caller, refusals, responses };
        // A counter that first appears at 1 shows no increase.
        for reason in ["overloaded", "quota_exceeded", "shutting_down"] {
            metrics.refusals.get_or_create_owned(&labels([("reason", reason)]));
        }
        let counting = metrics.clone();
        runtime.observe(move |measurement| counting.count(measurement));
        metrics
    }

    fn count(&self, measurement: Measurement<'_>) {
        match measurement {
            Measurement::Refused(reason) => drop(self.refusals.get_or_create(&labels([("reason", reason)])).inc()),
            Measurement::TurnEnded { agent_id, outcome, took } => {
                let agent = ("agent", agent_id);
                // An agent could make up a new reason for every turn.
                let stop = match &outcome.stop_reason {
                    StopReason::Other(_) => "other".to_owned(),
                    known => known.to_string(),
                };
                self.turns.get_or_create(&labels([agent, ("stop_reason", &stop)])).inc();
                self.seconds.get_or_create(&labels([agent])).observe(took.as_secs_f64());
            }
            Measurement::Spent((account, amount)) => {
                let agent = ("agent", &*account.agent_id);
                let used = [("input", amount.input_tokens), ("output", amount.output_tokens)];
                for (direction, tokens) in used.iter().filter(|_| amount.input_tokens > 0 || amount.output_tokens > 0) {
                    self.tokens.get_or_create(&labels([agent, ("direction", direction)])).inc_by(*tokens);
                }
                if amount.cost_usd > 0.0 {
                    let caller = if account.caller.is_empty() { "local" } else { &account.caller };
                    self.cost.get_or_create(&labels([agent, ("model", &account.model)])).inc_by(amount.cost_usd);
                    self.cost_by_caller.get_or_create(&labels([("caller", caller)])).inc_by(amount.cost_usd);
                }
            }
        }
    }

    pub fn count_response(&self, response: &Response) {
        let ours = response.extensions().get::<Refused>().filter(|_| response.status().is_client_error());
        let reason = ours.map_or("", |Refused(reason)| reason);
        self.responses.get_or_create(&labels([("status", response.status().as_str()), ("reason", reason)])).inc();
    }

    fn registry(&self, health: &Health, streams: usize, viewer: &Caller) -> Registry {
        let mut registry = Registry::with_prefix("callboard");
        registry.register("turns", "Turns that ended", self.turns.clone());
        registry.register("turn_duration_seconds", "From a turn's acceptance to its end", self.seconds.clone());
        registry.register("tokens", "Tokens used", self.tokens.clone());
        registry.register("cost_usd", "US dollars spent, where the price is known", self.cost.clone());
        if viewer.only().is_none() {
            registry.register("caller_cost_usd", "The same for each caller", self.cost_by_caller.clone());
        }
        registry.register("refusals", "Prompts refused for lack of room or by a quota", self.refusals.clone());
        registry.register("http_responses", "HTTP responses", self.responses.clone());
        for (name, help, value) in [
            ("healthy", "Whether it can take work", usize::from(health.healthy)),
            ("turns_active", "Turns running or queued", health.requests.active),
            ("turns_waiting", "Turns that wait for a person", health.requests.waiting),
            ("turns_capacity", "The limit on turns running or queued", health.requests.capacity),
            ("sessions_active", "Sessions in memory", health.sessions.active),
            ("event_streams", "Open event streams", streams),
        ] {
            registry.register(name, help, ConstGauge::new(value as i64));
        }

        let restarts = Family::<Labels, Counter>::default();
        let (queued, up) = <(Family<Labels, Gauge>, Family<Labels, Gauge>)>::default();
        for backend in health.providers.iter().chain(&health.workers).chain(&health.mcp_servers).chain(&health.core) {
            let (kind, process) = (api::json(&backend.kind), backend.instance.unwrap_or(0).to_string());
            // Prometheus keeps the label `instance` for the node.
            let own = labels([("kind", kind.as_str().unwrap_or_default()), ("id", &backend.id), ("process", &process)]);
            restarts.get_or_create(&own).inc_by(backend.restarts);
            queued.get_or_create(&own).set(backend.queued as i64);
            let down = matches!(backend.state, BackendState::Restarting | BackendState::Unavailable);
            up.get_or_create(&own).set(i64::from(!down));
        }
        registry.register("backend_restarts", "Restarts of a provider, worker or MCP server", restarts);
        registry.register("backend_queue_depth", "Calls that wait for it", queued);
        registry.register("backend_up", "0 while it is restarting or unavailable", up);
        registry
    }
}

pub(super) async fn show(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
) -> Result<Response, Refusal> {
    let (registry, mut text) =
        (app.metrics.registry(&app.runtime.health().await?, app.streams.open(), &caller), String::new());
    prometheus_client::encoding::text::encode(&mut text, &registry)
        .map_err(|error| Error::internal(error.to_string()))?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text).into_response())
}
