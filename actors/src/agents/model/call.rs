//! One round's request to one provider, made again after a retryable failure.

use std::{sync::Arc, time::Duration};

use serde_json::Value;

use super::{
    Answer, Compaction, ModelRequest, ToolDefinition,
    actor::Lane,
    backend::Backend,
    gate::Sign,
    history::{CHECKPOINT_MEMO, Lens, Lessons, recall, size},
    provider::instructions,
    round::{Failed, Round, Said},
};
use crate::{
    Attachment, Error, JsonObject, Message, Reason, Result, RuntimeParams, StopReason, Turn, lock, traces::ChatSpan,
};

/// The start of the key under which a session remembers where a file id belongs. It is stored.
const FILE_MEMO: &str = "model.file:";

/// Where a turn's requests go. Each call's task gets a clone, which shares all that is large.
#[derive(Clone)]
pub(super) struct Target {
    pub backend: Arc<Backend>,
    pub model: String,
    pub params: Arc<RuntimeParams>,
    options: Arc<JsonObject>,
    /// The system prompt, with the output schema if the provider has no other place for it.
    system: Option<Arc<str>>,
    foreign_files: Vec<String>,
    pub compaction: Compaction,
    pub lens: Arc<Lens>,
    /// The lessons as the journal has them.
    pub stored: Arc<Lessons>,
    /// The size of the context by the config or the provider, once that has been asked.
    pub stated_window: Option<Option<u64>>,
    /// A summary failed, so this turn's checkpoint is not kept, and the next turn tries again.
    pub owes_summary: bool,
}

impl Target {
    /// `params` are all the layers above the provider's own defaults.
    pub async fn new(
        backend: Arc<Backend>,
        model: Option<&String>,
        params: &RuntimeParams,
        compaction: Compaction,
        turn: &Turn,
    ) -> Result<Self> {
        let model = match model {
            Some(model) => model.clone(),
            None => backend.default_model().await?,
        };
        turn.input().reach().admit(crate::Use::Model, &model)?;
        let mut params = backend.settings.defaults.clone().merge(params);
        (params.provider, params.model) = (Some(backend.id.to_string()), Some(model.clone()));
        let options = params.provider_specific.take().unwrap_or_default().into();
        let system = params.system_prompt.as_deref().filter(|prompt| !prompt.trim().is_empty());
        let schema = turn.input().output_schema.as_ref().filter(|_| !backend.about.json_mode);
        let system = instructions(system, schema).map(Arc::from);
        let lens = Lens {
            checkpoint: recall(turn, CHECKPOINT_MEMO).await?,
            lessons: recall(turn, &Self::lessons_memo(&backend, &model)).await?,
            binds_state: backend.about.binds_state,
        };
        Ok(Self {
            backend,
            model,
            params: params.into(),
            options,
            system,
            foreign_files: Vec::new(),
            compaction,
            stored: lens.lessons.clone().into(),
            lens: lens.into(),
            stated_window: None,
            owes_summary: false,
        })
    }

    /// The key under which a session keeps its [`Lessons`] about a model. It is stored.
    pub fn lessons_memo(backend: &Backend, model: &str) -> String {
        format!("model.lessons:{}/{model}", backend.id)
    }

    /// The same model for a question of Callboard's own, without the settings that shape the turn's answer.
    pub fn aside(&self, system: &str, max_tokens: u32) -> Self {
        let params = RuntimeParams {
            system_prompt: Some(system.to_owned()),
            max_tokens: Some(max_tokens),
            stop_sequences: None,
            effort: None,
            ..(*self.params).clone()
        };
        Self { params: params.into(), system: Some(system.into()), lens: Arc::default(), ..self.clone() }
    }

    pub async fn prepare(&mut self, round: &Round) -> Result<()> {
        round.turn.answered_by(Some(&self.backend.id), Some(&self.model));
        self.check_abilities(round)?;
        self.foreign_files = self.foreign_files(round).await?;
        Ok(())
    }

    /// The size of the system prompt, the tools and the output schema.
    pub fn fixed_tokens(&self, round: &Round) -> u64 {
        size::fixed_tokens(&self.request(round, &[], &round.definitions()))
    }

    pub async fn attempts(&self, round: &Round, patience: Duration) -> Result<Said, Failed> {
        let (backend, turn) = (&self.backend, &round.turn);
        let owner = [turn.session().principal.as_deref().unwrap_or_default(), turn.root().as_str()].map(Arc::from);
        let (mut retry, mut last) = (0, None::<Error>);
        loop {
            let ticket = backend.ticket();
            ticket.speak_for(turn, round.is_aside);
            let answer = Answer::new(&ticket, backend.origin.clone(), round.needs_gap());
            let lane = Lane::Slot { owner: owner.clone(), model: self.model.as_str().into(), retry, patience };
            let ended = backend.call(&ticket, lane, self.clone().attempt(round.clone(), answer)).await;
            let mut heard = lock(&ticket.heard);
            let has_text = !heard.parts.is_empty() && !round.is_aside;
            if (matches!(ended, Ok(Ok(Some(_)))) || has_text) && !round.is_aside {
                heard.warnings.drain(..).for_each(|warning| turn.warn(warning));
                for id in file_ids(turn.attachments()) {
                    turn.remember(format!("{FILE_MEMO}{id}"), backend.file_store().into());
                }
            }
            let error = match (ended, last) {
                (Ok(Ok(stop)), _) => return Ok(heard.take(stop.unwrap_or(StopReason::Budget))),
                (Ok(Err(error)), _) if !has_text && error.is_retryable() && retry < backend.settings.max_retries => {
                    error
                }
                (Err(pause), Some(last)) if pause.is(Reason::RateLimited) => {
                    return Err(last.map_message(|last| format!("{last} ({pause})")).into());
                }
                // Why the last attempt failed says more than why this one was not made.
                (Err(refusal), Some(last)) if !refusal.is(Reason::Unavailable) => return Err(last.into()),
                (Ok(Err(error)) | Err(error), _) => return Err(Failed { error, has_text, window: heard.window }),
            };
            tracing::info!(provider = &*backend.id, %error, "a model call failed and is tried again");
            turn.set_activity(format!("waiting to try provider {:?} again ({})", backend.id, error.reason()));
            (retry, last) = (retry + 1, Some(error));
        }
    }

    /// Makes the request, in the task of the provider's actor. There is no stop reason if the budget forbids it.
    async fn attempt(self, round: Round, mut answer: Answer) -> (Result<Option<StopReason>>, Option<Sign>) {
        let (view, tools) = (self.lens.view(&round.conversation()), round.definitions());
        let messages: Vec<&Message> = view.iter().map(|message| &**message).collect();
        let request = self.request(&round, &messages, &tools);
        // Other turns under the same budget may have spent some of it during the wait for a slot.
        if let Err(refusal) = round.turn.afford().await {
            return (Err(refusal), None);
        }
        let allowance = allowance(&round.turn, &request);
        if allowance == Some(0) {
            round.turn.warn("the model was not asked, because the request alone would spend the rest of the budget");
            return (Ok(None), None);
        }
        let capped = allowance.map(|_| RuntimeParams { max_tokens: allowance, ..request.params.clone() });
        let limit_is_budget = round.is_aside || capped.is_some() && self.params.max_tokens.is_none();
        let request = ModelRequest { params: capped.as_ref().unwrap_or(request.params), limit_is_budget, ..request };
        let span = ChatSpan::begin(&self.backend.about.kind, &round.turn.session().id, request.params);
        span.asked(request.system, request.messages);
        let result = self.backend.complete(&request, &self.options, &mut answer).await;
        {
            let heard = answer.heard();
            span.end(&result, heard.usage, heard.parts.iter().chain(&heard.held));
        }
        let sign = Sign::of(&result, answer.retry_after);
        let used_up = allowance.zip(answer.heard().usage).is_some_and(|(most, used)| used.output_tokens >= most.into());
        (
            result.map(|stop| Some(if used_up && stop == StopReason::MaxTokens { StopReason::Budget } else { stop })),
            sign,
        )
    }

    fn request<'a>(
        &'a self,
        round: &'a Round,
        messages: &'a [&Message],
        tools: &'a [&ToolDefinition],
    ) -> ModelRequest<'a> {
        let Backend { id, about, origin, .. } = &*self.backend;
        ModelRequest {
            provider: id,
            model: &self.model,
            system: self.system.as_deref(),
            messages,
            input: &round.input,
            tools: if about.tools { tools } else { &[] },
            params: &self.params,
            output_schema: round.input.output_schema.as_ref().filter(|_| about.json_mode),
            origin,
            session: (!round.is_aside).then(|| round.turn.session().id.as_str()),
            foreign_files: &self.foreign_files,
            limit_is_budget: false,
            may_call_tools: round.may_call_tools,
            needs_cost: round.turn.price().is_none(),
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
