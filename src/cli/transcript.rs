//! A session's journal, sorted into turns for a person to read. Its text is not cleaned yet.

use std::sync::Arc;

use crate::{
    Entry, Event, Outcome, Permission, PlanStep, Result, Runtime, SessionId, ToolCall, ToolResult, TurnId, TurnInput,
};

/// Entries read at a time.
const PAGE: usize = 256;

#[derive(Default)]
pub(crate) struct Transcript {
    pub turns: Vec<Exchange>,
    pub closed: bool,
}

/// One turn: a prompt, and all that came of it.
pub(crate) struct Exchange {
    pub id: TurnId,
    pub input: Arc<TurnInput>,
    pub pieces: Vec<Piece>,
    pub outcome: Option<Arc<Outcome>>,
    pub activity: String,
    pub accepted_at: u64,
    /// The time and the number of its latest entry.
    pub latest_at: u64,
    pub latest_seq: u64,
    /// The number of its latest entry that did more than lengthen the last piece of text.
    pub reshaped_seq: u64,
}

pub(crate) enum Piece {
    Text(String),
    Thought(String),
    Plan(Vec<PlanStep>),
    Call(Box<ToolCall>, Option<ToolResult>),
    /// A request for permission, and its answer.
    Question(Box<Permission>, Option<&'static str>),
    Warning(String),
}

/// Hands each entry of a session's journal to `take`, in order.
pub(crate) async fn read_journal(runtime: &Runtime, session: &SessionId, mut take: impl FnMut(Entry)) -> Result<()> {
    let mut after = 0;
    loop {
        let entries = runtime.journal(session, after, PAGE).await?;
        let Some(last) = entries.last() else { return Ok(()) };
        after = last.seq;
        entries.into_iter().for_each(&mut take);
    }
}

impl Transcript {
    pub async fn read(runtime: &Runtime, session: &SessionId) -> Result<Self> {
        let mut transcript = Self::default();
        read_journal(runtime, session, |entry| transcript.add(entry)).await?;
        Ok(transcript)
    }

    /// The turn that is running, or is next to run.
    pub fn running(&self) -> Option<&Exchange> {
        self.turns.iter().find(|turn| turn.outcome.is_none())
    }

    /// The request for permission that the running turn waits on.
    pub fn question(&self) -> Option<&Permission> {
        self.running()?.pieces.iter().rev().find_map(|piece| match piece {
            Piece::Question(permission, None) => Some(&**permission),
            _ => None,
        })
    }

    pub fn add(&mut self, Entry { seq, at, request_id, event, .. }: Entry) {
        match (request_id, event) {
            (_, Event::Closed { .. }) => self.closed = true,
            (Some(id), Event::Accepted(input)) => self.turns.push(Exchange {
                id,
                input,
                pieces: Vec::new(),
                outcome: None,
                activity: "queued".into(),
                accepted_at: at,
                latest_at: at,
                latest_seq: seq,
                reshaped_seq: seq,
            }),
            // A prompt that is queued enters the journal in the middle of the turn before it.
            (Some(id), event) => {
                if let Some(turn) = self.turns.iter_mut().rfind(|turn| turn.id == id) {
                    (turn.latest_at, turn.latest_seq) = (at, seq);
                    if !matches!((&event, turn.pieces.last()), (Event::Text { .. }, Some(Piece::Text(_)))) {
                        turn.reshaped_seq = seq;
                    }
                    turn.add(event);
                }
            }
            (None, _) => {}
        }
    }
}

impl Exchange {
    fn add(&mut self, event: Event) {
        if let Some(activity) = event.activity() {
            self.activity = activity.into_owned();
        }
        match (event, self.pieces.last_mut()) {
            (Event::Text { text, .. }, Some(Piece::Text(so_far)))
            | (Event::Thought { text, .. }, Some(Piece::Thought(so_far))) => so_far.push_str(&text),
            (Event::Text { text, .. }, _) => self.pieces.push(Piece::Text(text)),
            (Event::Thought { text, .. }, _) => self.pieces.push(Piece::Thought(text)),
            (Event::Plan { steps, .. }, _) => {
                self.pieces.retain(|piece| !matches!(piece, Piece::Plan(_)));
                self.pieces.push(Piece::Plan(steps));
            }
            (Event::Warning { text, .. }, _) => self.pieces.push(Piece::Warning(text)),
            (Event::ToolCall(call), _) => self.pieces.push(Piece::Call(Box::new(call), None)),
            (Event::ToolResult(result), _) => {
                let open = self.pieces.iter_mut().rev().find_map(|piece| match piece {
                    Piece::Call(call, open @ None) if call.id == result.id => Some(open),
                    _ => None,
                });
                open.map(|open| open.insert(result));
            }
            (Event::PermissionAsked(permission), _) => self.pieces.push(Piece::Question(permission.into(), None)),
            (Event::PermissionDecided { permission_id, allow, withdrawn, .. }, _) => {
                let open = self.pieces.iter_mut().rev().find_map(|piece| match piece {
                    Piece::Question(asked, open) if asked.permission_id == permission_id => Some(open),
                    _ => None,
                });
                open.map(|open| {
                    open.get_or_insert(if withdrawn { "withdrawn" } else { super::wording::decision(allow) })
                });
            }
            (Event::Finished(outcome), _) => self.outcome = Some(outcome),
            _ => {}
        }
    }
}
