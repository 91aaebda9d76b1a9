//! One round's request to one provider: shortened to fit, and made again after a retryable failure.

use std::{sync::Arc, time::Duration};

use serde_json::Value;

use super::{Answer, ModelRequest, ToolDefinition, backend::Backend, context};
use crate::{Attachment, Error, JsonObject, Message, Part, Reason, Result, RuntimeParams, StopReason, Turn};

/// The longest pause that a call sits out, and the longest when another provider could take over.
const PATIENCE: Duration = Duration::from_secs(60);
const PATIENCE_WITH_FALLBACK: Duration = Duration::from_secs(5);
/// The start of the key under which a session remembers where a file id belongs. It is stored.
const FILE_MEMO: &str = "model.file:";

/// Where a turn's requests go.
pub(super) struct Target {
    pub backend: Arc<Backend>,
    pub model: String,
    params: RuntimeParams,
    options: JsonObject,
    /// Tokens that the messages may take, once the model has refused more.
    room: Option<u64>,
}

/// What a round asks.
pub(super) struct Round<'a> {
    pub turn: &'a Turn,
    pub messages: &'a [&'a Message],
    pub tools: &'a [&'a ToolDefinition],
    pub follows_text: bool,
    pub has_fallback: bool,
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
    pub async fn new(backend: Arc<Backend>, model: Option<&String>, params: &RuntimeParams) -> Result<Self> {
        let model = match model {
            Some(model) => model.clone(),
            None => backend.default_model().await?,
        };
        let mut params = backend.settings.defaults.clone().merge(params);
        (params.provider, params.model) = (Some(backend.id.to_string()), Some(model.clone()));
        let options = params.provider_specific.take().unwrap_or_default();
        Ok(Self { backend, model, params, options, room: None })
    }

    pub async fn ask(&mut self, round: &Round<'_>) -> Result<Said, Failed> {
        let (backend, turn) = (&self.backend, round.turn);
        turn.answered_by(Some(&backend.id), Some(&self.model));
        self.check_abilities(round)?;
        let foreign_files = self.foreign_files(round).await?;
        let mut whole = ModelRequest {
            provider: &backend.id,
            model: &self.model,
            system: self.params.system_prompt.as_deref().filter(|prompt| !prompt.trim().is_empty()),
            messages: round.messages,
            input: turn.input(),
            tools: if backend.about.tools { round.tools } else { &[] },
            params: &self.params,
            output_schema: turn.input().output_schema.as_ref(),
            origin: &backend.origin,
            foreign_files: &foreign_files,
            limit_is_budget: false,
        };
        let instructions = if backend.about.json_mode { None } else { whole.instructions() };
        if let Some(instructions) = instructions.as_deref() {
            (whole.system, whole.output_schema) = (Some(instructions), None);
        }
        if let Some(size) = backend.context_tokens(&self.model).await.filter(|_| self.room.is_none()) {
            let for_answer = self.params.max_tokens.map_or(size / 8, u64::from).min(size / 2);
            self.room = Some((size - for_answer).saturating_sub(context::fixed_tokens(&whole)));
        }
        loop {
            let kept = self.room.map(|room| context::shorten(round.messages, room));
            let request = ModelRequest { messages: kept.as_deref().unwrap_or(round.messages), ..whole };
            match self.attempts(&request, round).await {
                Err(failed) if failed.error.is(Reason::ContextOverflow) && !failed.has_text => {
                    // Services word their limits in too many ways to read them, so the history shrinks by steps.
                    let room = request.messages.iter().map(|message| context::tokens(message)).sum::<u64>() * 2 / 3;
                    if context::shorten(request.messages, room).len() == request.messages.len() {
                        return Err(Error::too_large(failed.error.message()).into());
                    }
                    self.room = Some(room);
                }
                Err(failed) => return Err(failed),
                Ok(said) => {
                    if request.messages.len() < round.messages.len() {
                        turn.warn(format!(
                            "the conversation is too long for the model {:?}, so its oldest messages were not sent; \
                             the session keeps them all",
                            self.model
                        ));
                    }
                    return Ok(said);
                }
            }
        }
    }

    async fn attempts(&self, request: &ModelRequest<'_>, round: &Round<'_>) -> Result<Said, Failed> {
        let (backend, turn) = (&self.backend, round.turn);
        let patience = if round.has_fallback { PATIENCE_WITH_FALLBACK } else { PATIENCE };
        let (mut retry, mut last) = (0, None::<Error>);
        loop {
            let slot = match (backend.slot(retry, patience).await, last) {
                (Ok(slot), _) => slot,
                (Err(pause), Some(last)) if pause.is(Reason::RateLimited) => {
                    return Err(last.map_message(|last| format!("{last} ({pause})")).into());
                }
                (Err(refusal), last) => return Err(last.unwrap_or(refusal).into()),
            };
            // Other turns under the same budget may have spent some of it during the wait.
            let allowance = allowance(turn, request);
            if allowance == Some(0) {
                turn.warn("the model was not asked, because the request alone would spend the rest of the budget");
                return Ok(Said { parts: Vec::new(), held: Vec::new(), stop: StopReason::Budget });
            }
            let capped = allowance.map(|_| self.params.clone()).map(|mut params| {
                params.max_tokens = allowance;
                params
            });
            let limit_is_budget = capped.is_some() && self.params.max_tokens.is_none();
            let request =
                &ModelRequest { params: capped.as_ref().unwrap_or(request.params), limit_is_budget, ..*request };
            let mut answer = Answer::new(Some(turn.clone()), backend.origin.clone(), Some(slot), round.follows_text);
            let result = backend.complete(request, &self.options, &mut answer).await;
            if let Some(slot) = answer.slot.take() {
                slot.end(result.as_ref().err(), answer.retry_after);
            }
            let has_text = !answer.parts.is_empty();
            if result.is_ok() || has_text {
                answer.warnings.drain(..).for_each(|warning| turn.warn(warning));
                for id in file_ids(turn.attachments()) {
                    turn.remember(format!("{FILE_MEMO}{id}"), backend.file_store().into());
                }
            }
            let error = match result {
                Ok(stop) => {
                    let used_up =
                        allowance.zip(answer.usage).is_some_and(|(most, used)| used.output_tokens >= most.into());
                    let stop = if used_up && stop == StopReason::MaxTokens { StopReason::Budget } else { stop };
                    return Ok(Said {
                        parts: std::mem::take(&mut answer.parts),
                        held: std::mem::take(&mut answer.held),
                        stop,
                    });
                }
                Err(error) if has_text || !error.is_retryable() || retry >= backend.settings.max_retries => {
                    return Err(Failed { error, has_text });
                }
                Err(error) => error,
            };
            tracing::info!(provider = &*backend.id, %error, "a model call failed and is tried again");
            turn.set_activity(format!("waiting to try provider {:?} again ({})", backend.id, error.reason()));
            (retry, last) = (retry + 1, Some(error));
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
    async fn foreign_files<'a>(&self, round: &Round<'a>) -> Result<Vec<&'a str>> {
        let mut foreign = Vec::new();
        for message in round.messages {
            let Message::User(input) = message else { continue };
            for id in file_ids(&input.attachments).filter(|id| file_ids(round.turn.attachments()).all(|own| own != *id))
            {
                let home = round.turn.recall(&format!("{FILE_MEMO}{id}")).await?;
                if home.as_ref().and_then(Value::as_str) != Some(self.backend.file_store()) {
                    foreign.push(id);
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
