//! A turn as a [`Layer`](crate::kernel::Layer) shows it to the agent: in another folder, or with another prompt.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use serde_json::Value;

use super::{Turn, runner, structured};
use crate::{JsonObject, Message, Part, Result, RuntimeParams, SessionInfo, StopReason, TurnInput, kernel::Agent};

#[derive(Clone, Default)]
pub(super) struct Wrapping {
    pub session: Option<Arc<SessionInfo>>,
    pub policy: Option<Arc<crate::rules::Policy>>,
    /// The prompts and answers of this turn so far.
    pub earlier: Vec<Message>,
    /// Where in the turn's text the answer to this prompt starts.
    text_from: usize,
    /// Whether a question that was put through this view of the turn got no answer.
    unanswered: Arc<AtomicBool>,
    pub receipt: Option<Arc<dyn Fn(Value) -> Value + Send + Sync>>,
}

impl Turn {
    /// Has `agent` answer this turn's prompt.
    pub(crate) async fn put_to(&self, agent: &dyn Agent) -> Result<StopReason> {
        match &self.input.output_schema {
            Some(schema) => Box::pin(structured::answer(agent, self, schema)).await,
            None => runner::prompt(agent, self).await,
        }
    }

    pub(super) fn wrapped(&self, change: impl FnOnce(&mut Wrapping)) -> Self {
        let mut turn = self.clone();
        change(Arc::make_mut(turn.wrapping.get_or_insert_default()));
        turn
    }

    /// The same turn, in a session whose `cwd` is `folder`.
    pub(crate) fn moved_to(&self, folder: PathBuf) -> Self {
        let session = Arc::new(SessionInfo { cwd: Some(folder), ..self.session().clone() });
        self.wrapped(|wrapping| wrapping.session = Some(session))
    }

    /// As [`Turn::moved_to`], for a folder that this turn's caller named, and so must be allowed to use.
    pub(crate) async fn in_folder(&self, cwd: PathBuf) -> Result<Self> {
        Ok(self.moved_to(self.core.access(&self.caller()).folder(cwd).await?))
    }

    /// The same turn as a child with these settings would see it, for work that is nested without being a turn.
    pub(crate) fn one_level_down(&self, metadata: &JsonObject, params: &RuntimeParams) -> Self {
        let mut session = self.session().clone();
        session.metadata.extend(metadata.clone());
        let runtime_params = self.input.runtime_params.clone().merge(params);
        let input = TurnInput { depth: self.input.depth + 1, runtime_params, ..(*self.input).clone() };
        Self { input: Arc::new(input), ..self.wrapped(|wrapping| wrapping.session = Some(Arc::new(session))) }
    }

    /// The same turn, with an account of its own for [`Turn::went_unanswered`].
    pub(crate) fn listening(&self) -> Self {
        self.wrapped(|wrapping| wrapping.unanswered = Arc::default())
    }

    pub(crate) fn went_unanswered(&self) -> bool {
        self.wrapping.as_ref().is_some_and(|wrapping| wrapping.unanswered.load(Ordering::Relaxed))
    }

    pub(super) fn note_unanswered(&self) {
        self.live.amend(|outcome| outcome.unanswered += 1);
        self.wrapping.iter().for_each(|wrapping| wrapping.unanswered.store(true, Ordering::Relaxed));
    }

    /// The same turn, with `text` attached to its prompt.
    pub(crate) fn with_attached(&self, text: String) -> Self {
        let mut turn = self.clone();
        Arc::make_mut(&mut turn.input).attachments.push(crate::Attachment::text(text));
        turn
    }

    /// The same turn with a further prompt, which has this one and its answer as history.
    pub(crate) fn followed_by(&self, prompt: String) -> Self {
        let mut turn = self.wrapped(|wrapping| {
            let text = self.live.state().text[wrapping.text_from..].to_owned();
            if !text.is_empty() {
                self.write("\n\n");
            }
            wrapping.text_from = self.live.state().text.len();
            wrapping.earlier.extend([Message::User(self.input.clone()), Message::Assistant(vec![Part::Text(text)])]);
        });
        turn.input = Arc::new(TurnInput { prompt, attachments: Vec::new(), ..(*self.input).clone() });
        turn
    }

    /// The same turn, where a receipt passes through `amend`. An agent may set one after its future was dropped.
    pub(crate) fn amending_receipts(&self, amend: impl Fn(Value) -> Value + Send + Sync + 'static) -> Self {
        self.wrapped(|wrapping| wrapping.receipt = Some(Arc::new(amend)))
    }

    /// Where in the turn's text the answer to this prompt starts, in bytes.
    pub(crate) fn text_start(&self) -> usize {
        self.wrapping.as_ref().map_or(0, |wrapping| wrapping.text_from)
    }

    /// The receipt so far, or null.
    pub(crate) fn receipt(&self) -> Value {
        self.live.state().draft.receipt.clone().unwrap_or_default()
    }
}
