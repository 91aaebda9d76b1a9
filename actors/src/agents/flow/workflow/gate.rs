//! The question after a step, and its answer.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    run::Stage,
    step::{Halt, Visit},
};
use crate::{
    Decision, Error, PermissionRequest, Result, SessionId,
    flow::{
        plain,
        recipe::{Template, Work, facts},
    },
};

/// How much of a patch a question holds. All of it is written to the store.
const SHOWN_PATCH_BYTES: usize = 1 << 20;

impl Visit<'_> {
    /// Waits for a decision about `output`, and gives it as the recipe sees it.
    pub async fn ask(&self, question: &Template, output: &Value) -> Result<Value, Halt> {
        let (Stage { turn, closing, around, .. }, key) = (self.stage, self.key());
        let mut outputs = self.outputs.clone();
        if !matches!(self.step().work, Work::Gate) {
            outputs[self.step] = Some(Arc::new(output.clone()));
        }
        let title = question.fill(self.stage.values(&outputs, None)).map_err(Error::invalid)?;
        let mut request = PermissionRequest::new(plain(&title), "gate");
        if output.as_object().is_some_and(|fields| !fields.is_empty()) {
            request = request.with_detail(output.clone());
        }
        let session = self.judged_session(output).await?;
        let request = self.patch(session.as_ref()).await.into_iter().fold(request, PermissionRequest::with_diff);

        // A further try of the step around this one must not meet the denial that closed its earlier question.
        let name = format!("{}{key}", around.retries);
        let decision = closing.run_until_cancelled(turn.gate_decision(&name, request)).await.ok_or(Halt::Closing)??;
        // Only a person sends work back.
        if decision.is_unanswered() {
            return Err(Halt::Denied(key));
        }
        let Decision { allow, reason, by, .. } = decision;
        let mut answer = json!({"allowed": allow, "comment": reason, "by": by});
        if matches!(self.step().work, Work::Gate) {
            let named = facts::OF_WORK.into_iter().filter(|name| self.step().named.contains(*name));
            named.for_each(|name| answer[name] = Value::Null);
            session.iter().for_each(|session| answer[facts::SESSION_ID] = json!(session));
        }
        turn.remember(format!("answer:{key}"), answer.clone());
        Ok(answer)
    }

    /// The answer that it got, if it has a gate. The first release stored none, and went on only after an approval.
    pub async fn earlier_answer(&self) -> Result<Option<Value>> {
        self.stage.turn.recall(&format!("answer:{}", self.key())).await
    }

    async fn judged_session(&self, output: &Value) -> Result<Option<SessionId>> {
        match (self.step().line, &self.step().work) {
            (Some(line), _) => self.latest_session(line).await,
            (None, Work::Agent { .. }) => Ok(output[facts::SESSION_ID].as_str().map(SessionId::from)),
            (None, _) => Ok(None),
        }
    }

    /// What `session` has changed in its copy, if it has one.
    async fn patch(&self, session: Option<&SessionId>) -> Option<String> {
        let session = session?;
        let mut patch = match self.stage.whole.directory.patch(session).await.transpose()? {
            Ok(patch) if patch.is_empty() => "No file has changed.".to_owned(),
            Ok(patch) => patch,
            // The reviewer may have applied or discarded it while the run was parked, and the answer still counts.
            Err(error) => format!("The changes cannot be shown: {error}"),
        };
        if patch.len() > SHOWN_PATCH_BYTES {
            let end = patch.floor_char_boundary(SHOWN_PATCH_BYTES);
            let note =
                format!("\n{} more bytes are left out; sessions_diff of {session} has them all.", patch.len() - end);
            patch.replace_range(end.., &note);
        }
        Some(patch)
    }
}
