//! Putting tool calls together from their pieces.
//!
//! By the format, `index` says which call a piece belongs to. Compatible servers leave it out or give every call the
//! same one, leave out ids or give every piece its own, and repeat names. So what a piece holds decides too.

use callboard_actors::model::ToolDefinition;
use serde::de::IgnoredAny;
use serde_json::Value;

/// One piece of a call. What it lacks is empty.
#[derive(Default)]
pub struct Piece<'a> {
    /// The choice and the call, by the server's count.
    pub index: (i64, Option<i64>),
    pub id: &'a str,
    pub name: &'a str,
    pub arguments: &'a str,
    pub extra_content: Option<Value>,
}

#[derive(Default)]
pub struct Call {
    index: (i64, Option<i64>),
    pub id: String,
    pub name: String,
    pub arguments: String,
    pub extra_content: Option<Value>,
    /// It began by repeating the name of a finished call, and has no id of its own. It may be only that call's echo.
    may_be_echo: bool,
}

pub struct Calls<'a> {
    tools: &'a [&'a ToolDefinition],
    all: Vec<Call>,
}

impl<'a> Calls<'a> {
    pub fn new(tools: &'a [&'a ToolDefinition]) -> Self {
        Self { tools, all: Vec::new() }
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn add(&mut self, piece: Piece) {
        let in_place = |call: &Call| call.index == piece.index || piece.index.1.is_none();
        let by_id = self.all.iter().rposition(|call| in_place(call) && !piece.id.is_empty() && call.id == piece.id);
        let open = by_id.or_else(|| self.all.iter().rposition(in_place));
        let at = open.filter(|at| self.continues(&self.all[*at], &piece)).unwrap_or_else(|| {
            let repeats = |at: usize| self.all[at].name == piece.name && !self.all[at].has_other_id(&piece);
            self.all.push(Call { index: piece.index, may_be_echo: open.is_some_and(repeats), ..Call::default() });
            self.all.len() - 1
        });
        let call = &mut self.all[at];
        if call.id.is_empty() {
            call.id.push_str(piece.id);
        }
        if call.name != piece.name {
            call.name.push_str(piece.name);
        }
        // A gateway to Anthropic passes on the empty input that a call opens with.
        if call.arguments == "{}" && piece.arguments.starts_with('{') {
            call.arguments.clear();
        }
        call.arguments.push_str(piece.arguments);
        call.extra_content = piece.extra_content.or(call.extra_content.take());
    }

    fn continues(&self, call: &Call, piece: &Piece) -> bool {
        let has_other_id = call.has_other_id(piece);
        if piece.name.is_empty() {
            // An id alone, after a finished call, announces the next one.
            return !(has_other_id && piece.arguments.is_empty() && call.is_whole());
        }
        if call.name.is_empty() || call.name == piece.name {
            // With no index, ids are all that can tell calls apart whose pieces are mixed.
            if has_other_id && piece.index.1.is_none() && !call.arguments.is_empty() {
                return false;
            }
            return !call.is_whole() || call.arguments == "{}" && !piece.id.is_empty() && !has_other_id;
        }
        // Either a name comes in pieces, or a call with no arguments is followed by another.
        let joined = format!("{}{}", call.name, piece.name);
        let is_offered = |name: &str| self.tools.iter().any(|tool| tool.name == name);
        call.arguments.is_empty()
            && !has_other_id
            && (self.tools.iter().any(|tool| tool.name.starts_with(&joined)) || !is_offered(piece.name))
    }

    pub fn finish(&mut self) -> Vec<Call> {
        let mut calls: Vec<Call> = Vec::new();
        for call in self.all.drain(..).filter(|call| !call.name.is_empty() || !call.arguments.is_empty()) {
            let is_copy = |earlier: &Call| {
                !call.id.is_empty() && (&earlier.id, &earlier.arguments) == (&call.id, &call.arguments)
            };
            if !(call.may_be_echo && (call.arguments.is_empty() || calls.iter().any(is_copy))) {
                calls.push(call);
            }
        }
        calls
    }
}

impl Call {
    fn has_other_id(&self, piece: &Piece) -> bool {
        !piece.id.is_empty() && !self.id.is_empty() && piece.id != self.id
    }

    fn is_whole(&self) -> bool {
        self.arguments.trim_end().ends_with('}') && serde_json::from_str::<IgnoredAny>(&self.arguments).is_ok()
    }
}
