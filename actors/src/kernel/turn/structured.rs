//! `outputSchema` for any agent: the answer is checked, and a wrong one is sent back with its faults.

use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::{Attempt, Turn, runner};
use crate::{Message, Part, Reason, Result, Schema, StopReason, TurnInput, kernel::Agent, lock};

/// The first answer and two repairs.
const ATTEMPTS: usize = 3;

/// However the attempt ends, its text becomes the turn's, unless it was thrown away for a repair.
struct Release(Arc<Attempt>);

impl Drop for Release {
    fn drop(&mut self) {
        self.0.release();
    }
}

impl Turn {
    /// Whether this is a further try at an answer that did not match its schema. The history then has the text of
    /// the earlier tries, but not their tool calls.
    pub(crate) fn is_repair(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| !attempt.earlier.is_empty())
    }
}

pub(super) async fn answer(agent: &dyn Agent, turn: &Turn, schema: &Value) -> Result<StopReason> {
    let schema = crate::compile_schema(schema)?;
    let (mut input, mut earlier, mut tries) = (turn.input.clone(), Vec::new(), 0);
    loop {
        tries += 1;
        let attempt = Release(Arc::new(Attempt { earlier, held: Mutex::default(), live: turn.live.clone() }));
        let trial = Turn { input: input.clone(), attempt: Some(attempt.0.clone()), ..turn.clone() };
        let reason = runner::prompt(agent, &trial).await?;
        let text = attempt.0.text();
        let faults = match check(&schema, &text) {
            Ok(output) => {
                turn.set_output(output);
                return Ok(reason);
            }
            Err(_) if matches!(reason, StopReason::Cancelled | StopReason::Budget) => return Ok(reason),
            Err(faults) => faults,
        };
        // Asking again cures neither a token limit nor a refusal.
        if tries == ATTEMPTS
            || matches!(reason, StopReason::MaxTokens | StopReason::Refusal | StopReason::ContentFilter)
        {
            let message = format!(
                "the answer does not match outputSchema (attempts: {tries}, stop reason: {reason}): {faults}; \
                 simplify the schema, allow more tokens or use a stronger model"
            );
            return Err(Reason::InvalidOutput.error(message));
        }
        lock(&attempt.0.held).clear();
        turn.set_activity("repairing an answer that did not match outputSchema");
        earlier =
            [&attempt.0.earlier[..], &[Message::User(input), Message::Assistant(vec![Part::Text(text)])]].concat();
        input = Arc::new(TurnInput {
            prompt: format!(
                "That reply does not match the JSON Schema: {faults}\nReply again with only the corrected JSON."
            ),
            attachments: Vec::new(),
            ..(*turn.input).clone()
        });
    }
}

/// The answer as JSON, or what is wrong with it. JSON in a Markdown code block counts.
fn check(schema: &Schema, text: &str) -> Result<Value, String> {
    let block = code_block(text);
    // The block is weighed by itself, since a quote in the prose before it would make all of it pass for a string.
    for json in [text].into_iter().chain(block) {
        crate::weigh_json(json.as_bytes()).map_err(|error| error.to_string())?;
    }
    let fenced = || serde_json::from_str(block?).ok();
    let value: Value =
        serde_json::from_str(text).or_else(|error| fenced().ok_or(format!("it is not JSON ({error})")))?;
    let faults = schema.mismatches(&value).into_iter().map(|fault| match fault.place.as_str() {
        "" => fault.what,
        place => format!("at {place}: {}", fault.what),
    });
    let faults: Vec<String> = faults.collect();
    if faults.is_empty() { Ok(value) } else { Err(faults.join("; ")) }
}

fn code_block(text: &str) -> Option<&str> {
    let (_, body) = text.split_once("```")?.1.split_once('\n')?;
    Some(body.rsplit_once("```")?.0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_code_block_is_weighed_whatever_the_prose_before_it() {
        let schema = Schema::compile(&json!({})).unwrap();
        let answer = |lists: usize| format!("For a 5\" disk:\n```json\n[{}0]\n```", "[],".repeat(lists));
        assert_eq!(check(&schema, &answer(1)), Ok(json!([[], 0])));
        assert!(check(&schema, &answer(200_000)).is_err_and(|fault| fault.contains("too many values")));
    }
}
