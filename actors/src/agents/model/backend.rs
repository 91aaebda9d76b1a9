//! A provider as the runtime holds it: its settings, its actor's address, and what is known of its models.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use serde_json::{Value, json};
use tokio::sync::{Semaphore, oneshot};
use tracing::Instrument;

use super::{
    About, Answer, ModelRequest, Provider, ProviderSettings,
    actor::{Call, Lane, ProviderActor, ProviderMsg},
    answer::Ticket,
    gate::Sign,
    queue::CallId,
};
use crate::{
    BackendKind, BackendState, Error, ErrorKind, JsonObject, Limits, Message, ProviderInfo, Reason, Result,
    RuntimeParams, StopReason, TurnInput, lock, parse_at,
    supervision::{Address, Child, Children, Monitor, catch_panic},
};

/// Calls that may wait or run at one provider, for each turn the runtime admits. A turn may fan out.
const CALLS_PER_TURN: usize = 64;
/// How long a provider has to list its models.
const LIST_TIMEOUT: Duration = Duration::from_secs(20);
/// How many of a provider's models an error names.
const MODELS_NAMED: usize = 40;

/// A [`Provider`] with its options as plain JSON.
trait AnyProvider: Send + Sync {
    fn complete<'a>(
        &'a self,
        request: &'a ModelRequest<'a>,
        options: &'a JsonObject,
        answer: &'a mut Answer,
    ) -> Result<BoxFuture<'a, Result<StopReason>>>;
    fn options_schema(&self) -> Value;
    fn models(&self) -> BoxFuture<'_, Result<Vec<String>>>;
    fn default_model(&self) -> BoxFuture<'_, Result<Option<String>>>;
    fn context_tokens<'a>(&'a self, model: &'a str) -> BoxFuture<'a, Option<u64>>;
}

impl<P: Provider> AnyProvider for P {
    fn complete<'a>(
        &'a self,
        request: &'a ModelRequest<'a>,
        options: &'a JsonObject,
        answer: &'a mut Answer,
    ) -> Result<BoxFuture<'a, Result<StopReason>>> {
        Ok(Provider::complete(self, request, parse_at("providerSpecific", options)?, answer))
    }

    fn options_schema(&self) -> Value {
        schemars::schema_for!(P::Options).to_value()
    }

    fn models(&self) -> BoxFuture<'_, Result<Vec<String>>> {
        Provider::models(self)
    }

    fn default_model(&self) -> BoxFuture<'_, Result<Option<String>>> {
        Provider::default_model(self)
    }

    fn context_tokens<'a>(&'a self, model: &'a str) -> BoxFuture<'a, Option<u64>> {
        Provider::context_tokens(self, model)
    }
}

pub(super) struct Backend {
    pub id: Arc<str>,
    pub about: About,
    pub settings: ProviderSettings,
    /// The tag on its opaque state. It is stored.
    pub origin: Arc<str>,
    provider: Box<dyn AnyProvider>,
    address: Address<ProviderMsg>,
    permits: Arc<Semaphore>,
    next_call: AtomicU64,
    monitor: Monitor,
    _actor: Child,
    /// What the service said it has, when it was last asked.
    offered: Mutex<Vec<String>>,
}

impl Backend {
    pub fn start(
        supervisor: &Children,
        limits: &Limits,
        id: &str,
        provider: impl Provider,
        settings: ProviderSettings,
    ) -> Self {
        let (about, address) = (provider.about(), Address::default());
        let monitor = supervisor.monitor(BackendKind::Provider, id);
        let actor = ProviderActor { id: id.into(), max_concurrent: settings.max_concurrent, monitor: monitor.clone() };
        let _actor = supervisor.add(monitor.clone(), address.clone(), actor);
        let permits = limits.max_concurrent_requests.saturating_mul(CALLS_PER_TURN);
        Self {
            id: id.into(),
            origin: format!("{}:{id}", about.kind).into(),
            about,
            settings,
            provider: Box::new(provider),
            address,
            permits: Arc::new(Semaphore::new(permits.min(Semaphore::MAX_PERMITS))),
            next_call: AtomicU64::new(0),
            monitor,
            _actor,
            offered: Mutex::default(),
        }
    }

    pub fn ticket(&self) -> Ticket {
        let id = CallId(self.next_call.fetch_add(1, Ordering::Relaxed));
        Ticket { id, actor: self.address.clone(), heard: Arc::default() }
    }

    /// Has the actor run `work`, which gives a result and what that shows of the provider's health. The outer error
    /// is the actor's: it refused the call, or was stopped.
    pub async fn call<T: Send + 'static>(
        &self,
        ticket: &Ticket,
        lane: Lane,
        work: impl Future<Output = (Result<T>, Option<Sign>)> + Send + 'static,
    ) -> Result<Result<T>> {
        let id = &self.id;
        let full = |_| Error::overloaded(format!("too many calls wait for provider {id:?}; try again shortly"));
        let permit = self.permits.clone().try_acquire_owned().map_err(full)?;
        let ((give, given), (refuse, refused)) = (oneshot::channel(), oneshot::channel());
        let work = work.in_current_span().map(|(result, sign)| {
            let error = result.as_ref().err().cloned();
            let _ = give.send(result);
            Ok((sign, error))
        });
        self.address.send(ProviderMsg::Call(ticket.id, Call { lane, work: work.boxed(), refuse, permit })).await?;
        // The first says that the work is gone and writes no more. The second says that the actor has seen its ending,
        // which a hang-up would otherwise overtake.
        match (given.await, refused.await) {
            (Ok(result), _) => Ok(result),
            (_, Ok(refusal)) => Err(refusal),
            _ => {
                Err(Reason::Unavailable.error(format!("provider {id:?} was stopped before it had answered; try again")))
            }
        }
    }

    /// Makes a call that takes no slot. Only its failure is a sign, since it may succeed without the service.
    async fn aside<T: Send + 'static>(
        &self,
        lane: Lane,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let work = catch_panic("the provider", work).map(|result| {
            let sign = Sign::of(&result, None).filter(|sign| matches!(sign, Sign::Down(_)));
            (result, sign)
        });
        self.call(&self.ticket(), lane, work).await?
    }

    /// Calls the provider directly, so it belongs inside the work of a [`Backend::call`].
    pub async fn complete(
        &self,
        request: &ModelRequest<'_>,
        options: &JsonObject,
        answer: &mut Answer,
    ) -> Result<StopReason> {
        catch_panic("the provider", async { self.provider.complete(request, options, answer)?.await }).await
    }

    /// Whether a request of so many `tokens` could be near the size of a context.
    pub fn is_worth_a_lookup(&self, tokens: u64) -> bool {
        self.settings.context_tokens.is_some() || tokens >= self.about.least_context
    }

    pub async fn context_tokens(self: &Arc<Self>, model: &str) -> Result<Option<u64>> {
        if self.settings.context_tokens.is_some() {
            return Ok(self.settings.context_tokens);
        }
        let (this, model) = (self.clone(), model.to_owned());
        self.aside(Lane::Lookup, async move { Ok(this.provider.context_tokens(&model).await) }).await
    }

    pub fn is_available(&self) -> bool {
        self.monitor.status().state != BackendState::Unavailable
    }

    /// The name under which its uploaded files are remembered.
    pub fn file_store(&self) -> &str {
        self.about.file_store.as_deref().unwrap_or(&self.origin)
    }

    /// The default model in the configuration.
    pub fn first_model(&self) -> Option<&String> {
        self.settings.defaults.model.as_ref().or(self.settings.models.first())
    }

    pub fn lists(&self, model: &str) -> bool {
        let has = |models: &[String]| models.iter().any(|known| known == model);
        has(&self.settings.models) || has(self.settings.defaults.model.as_slice()) || has(&lock(&self.offered))
    }

    /// The model for a prompt that names none. Model names go stale, so there is none built in.
    pub async fn default_model(self: &Arc<Self>) -> Result<String> {
        if let Some(model) = self.first_model() {
            return Ok(model.clone());
        }
        let this = self.clone();
        if let Some(model) = self.aside(Lane::Lookup, async move { this.provider.default_model().await }).await? {
            return Ok(model);
        }
        let offer = match self.refresh().await {
            Ok(models) if models.is_empty() => "it lists none".to_owned(),
            Ok(models) if models.len() <= MODELS_NAMED => format!("it offers: {}", models.join(", ")),
            Ok(models) => format!(
                "it offers: {} and {} more, which agents_discover shows",
                models[..MODELS_NAMED].join(", "),
                models.len() - MODELS_NAMED
            ),
            Err(error) if matches!(error.kind(), ErrorKind::Auth | ErrorKind::Config) => return Err(error),
            Err(error) => format!("its models could not be listed: {error}"),
        };
        let id = &self.id;
        let message = format!(
            "no model is set for provider {id:?}; name one in runtimeParams.model, with --model, or in \
             providers.{id}.models in the config; {offer}"
        );
        Err(Reason::NoModel.error(message))
    }

    /// Asks the service for its models.
    async fn refresh(self: &Arc<Self>) -> Result<Vec<String>> {
        let this = self.clone();
        let list = async move { this.in_time("list its models", this.provider.models()).await };
        let models = self.aside(Lane::Check, list).await?;
        lock(&self.offered).clone_from(&models);
        Ok(models)
    }

    /// Contacts the service, past the breaker. A server that has no list of models is asked for a few tokens.
    pub async fn check(self: &Arc<Self>) -> Result<Vec<String>> {
        let model = match (self.refresh().await, self.first_model()) {
            (Err(error), Some(model)) if error.is(Reason::NotFound) => model,
            (listed, _) => return listed,
        };
        self.aside(Lane::Check, self.clone().greet(model.clone())).await?;
        Ok(vec![model.clone()])
    }

    async fn greet(self: Arc<Self>, model: String) -> Result<StopReason> {
        let input = Arc::new(TurnInput::new("Say OK."));
        let request = ModelRequest {
            provider: &self.id,
            model: &model,
            system: None,
            messages: &[&Message::User(input.clone())],
            input: &input,
            tools: &[],
            params: &RuntimeParams { max_tokens: Some(16), ..RuntimeParams::default() },
            output_schema: None,
            origin: &self.origin,
            session: None,
            foreign_files: &[],
            limit_is_budget: false,
            may_call_tools: true,
            needs_cost: false,
        };
        let options = self.settings.defaults.provider_specific.clone().unwrap_or_default();
        let mut answer = Answer::new(&self.ticket(), self.origin.clone(), false);
        self.in_time("answer", self.complete(&request, &options, &mut answer)).await
    }

    async fn in_time<T>(&self, task: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        let late = || format!("provider {:?} did not {task} within {LIST_TIMEOUT:?}; check its baseUrl", self.id);
        tokio::time::timeout(LIST_TIMEOUT, work).await.map_err(|_| Reason::ProviderTimeout.error(late()))?
    }

    pub async fn info(self: &Arc<Self>, refresh: bool) -> ProviderInfo {
        let error = if refresh { self.refresh().await.err().map(|error| error.to_string()) } else { None };
        let mut models = self.settings.models.clone();
        models.extend(self.settings.defaults.model.clone().filter(|model| !models.contains(model)));
        let configured = models.len();
        for model in lock(&self.offered).iter() {
            if !models[..configured].contains(model) {
                models.push(model.clone());
            }
        }
        let About { streaming, tools, vision, json_mode, .. } = self.about;
        let capabilities = [("streaming", streaming), ("tools", tools), ("vision", vision), ("jsonMode", json_mode)];
        // A schema that allows anything would only cost the caller tokens.
        let says_something = |schema: &Value| {
            schema.get("additionalProperties") != Some(&json!(true)) || schema.get("properties").is_some()
        };
        ProviderInfo {
            id: self.id.to_string(),
            models,
            kind: self.about.kind.clone(),
            capabilities: capabilities.into_iter().map(|(name, can)| (name.to_owned(), can.into())).collect(),
            display_name: self.about.display_name.clone(),
            description: self.about.description.clone(),
            options_schema: Some(self.provider.options_schema()).filter(says_something),
            error,
        }
    }
}
