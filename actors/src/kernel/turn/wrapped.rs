//! A turn as a [`Layer`](crate::kernel::Layer) shows it to the agent: in another folder, or with another prompt.

use std::{path::PathBuf, sync::Arc};

use serde_json::Value;

use super::{Turn, runner, structured};
use crate::{Message, Part, Result, SessionInfo, StopReason, TurnInput, kernel::Agent};

#[derive(Clone, Default)]
pub(super) struct Wrapping {
    pub session: Option<Arc<SessionInfo>>,
    pub policy: Option<Arc<crate::rules::Policy>>,
    /// The prompts and answers of this turn so far.
    pub earlier: Vec<Message>,
    /// Where in the turn's text the answer to this prompt starts.
    text_from: usize,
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
