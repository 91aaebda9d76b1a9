//! One round's request to one provider: shortened to fit, and made again after a retryable failure.

use std::{sync::Arc, time::Duration};

use serde_json::Value;

use super::{
    Answer, ModelRequest, Tool, ToolDefinition, actor::Lane, backend::Backend, context, gate::Sign,
    provider::instructions,
};
use crate::{Attachment, Error, JsonObject, Message, Part, Reason, Result, RuntimeParams, StopReason, Turn, lock};

/// The longest pause that a call sits out, and the longest when another provider could take over.
const PATIENCE: Duration = Duration::from_secs(60);
const PATIENCE_WITH_FALLBACK: Duration = Duration::from_secs(5);
/// The start of the key under which a session remembers where a file id belongs. It is stored.
const FILE_MEMO: &str = "model.file:";

/// Where a turn's requests go. Each call's task gets a clone, which shares all that is large.
#[derive(Clone)]
pub(super) struct Target {
    pub backend: Arc<Backend>,
    pub model: String,
    params: Arc<RuntimeParams>,
    options: Arc<JsonObject>,
    /// The system prompt, with the output schema if the provider has no other place for it.
    system: Option<Arc<str>>,
    foreign_files: Vec<String>,
    /// Tokens that the messages may take, once the model has refused more.
    room: Option<u64>,
}

/// What a round asks. A clone copies no message.
#[derive(Clone)]
pub(super) struct Round {
    pub turn: Turn,
    pub history: Arc<Vec<Message>>,
    /// The prompt, and this turn's rounds so far.
    pub own: Arc<Vec<Message>>,
    pub tools: Arc<[Arc<dyn Tool>]>,
    pub follows_text: bool,
}

impl Round {
    pub fn messages(&self) -> Vec<&Message> {
        self.history.iter().chain(&*self.own).collect()
    }

    fn definitions(&self) -> Vec<&ToolDefinition> {
        self.tools.iter().map(|tool| &tool.spec().shown().0).collect()
    }
}

/// What a round gave.
pub(super) struct Said {
    /// What is already in the turn.
    pub parts: Vec<Part>,
    /// The calls and the state around them, which are not.
    pub held: Vec<Part>,
    pub stop: StopReason,
}

pub(super) struct Failed {
    pub error: Error,
    /// Whether text was streamed, which a second attempt would repeat.
    pub has_text: bool,
}

impl From<Error> for Failed {
    fn from(error: Error) -> Self {
        Self { error, has_text: false }
    }
}

impl Target {
    /// `params` are all the layers above the provider's own defaults.
    pub async fn new(
        backend: Arc<Backend>,
        model: Option<&String>,
        params: &RuntimeParams,
        turn: &Turn,
    ) -> Result<Self> {
        let model = match model {
            Some(model) => model.clone(),
            None => backend.default_model().await?,
        };
        let mut params = backend.settings.defaults.clone().merge(params);
        (params.provider, params.model) = (Some(backend.id.to_string()), Some(model.clone()));
        let options = params.provider_specific.take().unwrap_or_default().into();
        let system = params.system_prompt.as_deref().filter(|prompt| !prompt.trim().is_empty());
        let schema = turn.input().output_schema.as_ref().filter(|_| !backend.about.json_mode);
        let system = instructions(system, schema).map(Arc::from);
        Ok(Self { backend, model, params: params.into(), options, system, foreign_files: Vec::new(), room: None })
    }

    pub async fn ask(&mut self, round: &Round, has_fallback: bool) -> Result<Said, Failed> {
        round.turn.answered_by(Some(&self.backend.id), Some(&self.model));
        self.check_abilities(round)?;
        self.foreign_files = self.foreign_files(round).await?;
        if self.room.is_none()
            && let Some(size) = self.backend.context_tokens(&self.model).await?
        {
            let for_answer = self.params.max_tokens.map_or(size / 8, u64::from).min(size / 2);
            let fixed = context::fixed_tokens(&self.request(&round.turn, &[], &round.definitions()));
            self.room = Some((size - for_answer).saturating_sub(fixed));
        }
        loop {
            let result = self.attempts(round, if has_fallback { PATIENCE_WITH_FALLBACK } else { PATIENCE }).await;
            let sent = self.fitting(round);
            match result {
                Err(failed) if failed.error.is(Reason::ContextOverflow) && !failed.has_text => {
                    // Services word their limits in too many ways to read them, so the history shrinks by steps.
                    let room = sent.iter().map(|message| context::tokens(message)).sum::<u64>() * 2 / 3;
                    if context::shorten(&sent, room).len() == sent.len() {
                        return Err(Error::too_large(failed.error.message()).into());
                    }
                    self.room = Some(room);
                }
                Ok(said) if sent.len() < round.history.len() + round.own.len() => {
                    round.turn.warn(format!(
                        "the conversation is too long for the model {:?}, so its oldest messages were not sent; \
                         the session keeps them all",
                        self.model
                    ));
                    return Ok(said);
                }
                result => return result,
            }
        }
    }

    async fn attempts(&self, round: &Round, patience: Duration) -> Result<Said, Failed> {
        let (backend, turn) = (&self.backend, &round.turn);
        let owner = [turn.session().principal.as_deref().unwrap_or_default(), turn.root().as_str()].map(Arc::from);
        let (mut retry, mut last) = (0, None::<Error>);
        loop {
            let ticket = backend.ticket();
            lock(&ticket.heard).turn = Some(turn.clone());
            let answer = Answer::new(&ticket, backend.origin.clone(), round.follows_text);
            let lane = Lane::Slot { owner: owner.clone(), retry, patience };
            let ended = backend.call(&ticket, lane, self.clone().attempt(round.clone(), answer)).await;
            let mut heard = lock(&ticket.heard);
            let has_text = !heard.parts.is_empty();
            if matches!(ended, Ok(Ok(Some(_)))) || has_text {
                heard.warnings.drain(..).for_each(|warning| turn.warn(warning));
                for id in file_ids(turn.attachments()) {
                    turn.remember(format!("{FILE_MEMO}{id}"), backend.file_store().into());
                }
            }
            let error = match (ended, last) {
                (Ok(Ok(stop)), _) => {
                    let (parts, held) = (std::mem::take(&mut heard.parts), std::mem::take(&mut heard.held));
                    return Ok(Said { parts, held, stop: stop.unwrap_or(StopReason::Budget) });
                }
                (Ok(Err(error)), _) if !has_text && error.is_retryable() && retry < backend.settings.max_retries => {
                    error
                }
                (Err(pause), Some(last)) if pause.is(Reason::RateLimited) => {
                    return Err(last.map_message(|last| format!("{last} ({pause})")).into());
                }
                // Why the last attempt failed says more than why this one was not made.
                (Err(refusal), Some(last)) if !refusal.is(Reason::Unavailable) => return Err(last.into()),
                (Ok(Err(error)) | Err(error), _) => return Err(Failed { error, has_text }),
            };
            tracing::info!(provider = &*backend.id, %error, "a model call failed and is tried again");
            turn.set_activity(format!("waiting to try provider {:?} again ({})", backend.id, error.reason()));
            (retry, last) = (retry + 1, Some(error));
        }
    }

    /// Makes the request, in the task of the provider's actor. There is no stop reason if the budget forbids it.
    async fn attempt(self, round: Round, mut answer: Answer) -> (Result<Option<StopReason>>, Option<Sign>) {
        let (messages, tools) = (self.fitting(&round), round.definitions());
        let request = self.request(&round.turn, &messages, &tools);
        // Other turns under the same budget may have spent some of it during the wait for a slot.
        let allowance = allowance(&round.turn, &request);
        if allowance == Some(0) {
            round.turn.warn("the model was not asked, because the request alone would spend the rest of the budget");
            return (Ok(None), None);
        }
        let capped = allowance.map(|_| RuntimeParams { max_tokens: allowance, ..request.params.clone() });
        let limit_is_budget = capped.is_some() && self.params.max_tokens.is_none();
        let request = ModelRequest { params: capped.as_ref().unwrap_or(request.params), limit_is_budget, ..request };
        let result = self.backend.complete(&request, &self.options, &mut answer).await;
        let sign = Sign::of(&result, answer.retry_after);
        let used_up = allowance.zip(answer.heard().usage).is_some_and(|(most, used)| used.output_tokens >= most.into());
        (
            result.map(|stop| Some(if used_up && stop == StopReason::MaxTokens { StopReason::Budget } else { stop })),
            sign,
        )
    }

    /// The messages of `round` that there is room for.
    fn fitting<'a>(&self, round: &'a Round) -> Vec<&'a Message> {
        let all = round.messages();
        self.room.map(|room| context::shorten(&all, room)).unwrap_or(all)
    }

    fn request<'a>(
        &'a self,
        turn: &'a Turn,
        messages: &'a [&Message],
        tools: &'a [&ToolDefinition],
    ) -> ModelRequest<'a> {
        let Backend { id, about, origin, .. } = &*self.backend;
        ModelRequest {
            provider: id,
            model: &self.model,
            system: self.system.as_deref(),
            messages,
            input: turn.input(),
            tools: if about.tools { tools } else { &[] },
            params: &self.params,
            output_schema: turn.input().output_schema.as_ref().filter(|_| about.json_mode),
            origin,
            foreign_files: &self.foreign_files,
            limit_is_budget: false,
        }
    }

    fn check_abilities(&self, round: &Round) -> Result<()> {
        let Backend { id, about, .. } = &*self.backend;
        if !about.tools && !round.tools.is_empty() {
            round.turn.warn(format!("the agent's tools were left out, because provider {id:?} does not call tools"));
        }
        if !about.vision && round.turn.attachments().iter().any(|each| !matches!(each, Attachment::Text { .. })) {
            return Err(Error::invalid(format!(
                "provider {id:?} cannot take images or documents; use another provider"
            )));
        }
        Ok(())
    }

    /// The files of earlier prompts that went to some other provider, unless this prompt names them again.
    async fn foreign_files(&self, round: &Round) -> Result<Vec<String>> {
        let mut foreign = Vec::new();
        for message in round.messages() {
            let Message::User(input) = message else { continue };
            for id in file_ids(&input.attachments).filter(|id| file_ids(round.turn.attachments()).all(|own| own != *id))
            {
                let home = round.turn.recall(&format!("{FILE_MEMO}{id}")).await?;
                if home.as_ref().and_then(Value::as_str) != Some(self.backend.file_store()) {
                    foreign.push(id.to_owned());
                }
            }
        }
        Ok(foreign)
    }
}

/// The tokens that the budget leaves for the answer to `request`, unless the request's own limit is lower.
fn allowance(turn: &Turn, request: &ModelRequest) -> Option<u32> {
    let left = u32::try_from(turn.tokens_left()?.saturating_sub(request.estimated_tokens())).ok()?;
    request.params.max_tokens.is_none_or(|asked| left < asked).then_some(left)
}

fn file_ids(attachments: &[Attachment]) -> impl Iterator<Item = &str> {
    attachments
        .iter()
        .filter_map(|each| if let Attachment::File { file } = each { file.file_id.as_deref() } else { None })
}
