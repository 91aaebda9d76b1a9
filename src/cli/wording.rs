//! How turns and their parts are put to a person. Everything returned is safe for a terminal.

use std::fmt::Display;

use callboard_actors::headline;
use serde_json::Value;

use super::terminal::{one_line, spelled_out};
use crate::{
    Attachment, Outcome, Permission, PlanStep, SessionId, SessionStatus, SessionSummary, StopReason, ToolCall,
    ToolResult,
};

const SUMMARY_CHARS: usize = 200;

/// A tool call on one line: its name, and the start of its arguments.
pub(crate) fn call(call: &ToolCall) -> String {
    let arguments = match &call.arguments {
        Value::Null => String::new(),
        // A worker's title often is the command already.
        Value::Object(fields) => (fields.iter())
            .filter(|(_, value)| value.as_str() != Some(&call.name))
            .map(|(name, value)| format!("{name}={value} "))
            .collect(),
        other => other.to_string(),
    };
    headline(&one_line(&format!("{} {arguments}", call.name)), SUMMARY_CHARS)
}

/// The start of a tool's result, and how much more there is.
pub(crate) fn result(result: &ToolResult) -> String {
    let first = one_line(&headline(&result.text, SUMMARY_CHARS));
    match result.text.trim().lines().count() {
        0 => (if result.is_error { "failed" } else { "done" }).to_owned(),
        1 => first,
        lines => format!("({lines} lines) {first}"),
    }
}

/// One step of a plan, with a box that shows how far it is.
pub(crate) fn step(step: &PlanStep) -> String {
    let mark = match step.status.as_str() {
        "completed" => 'x',
        "in_progress" => '>',
        _ => ' ',
    };
    format!("[{mark}] {}", one_line(&step.content))
}

/// A request for permission, whole: a line on who asks for what, and then the rest.
pub(crate) fn question(permission: &Permission) -> (String, String) {
    let text = spelled_out(&permission.describe().trim_end().replace('\t', "    "));
    let (heading, detail) = text.split_once('\n').unwrap_or((&text, ""));
    (heading.to_owned(), detail.to_owned())
}

/// A request for permission in a few words, where it is named and not decided.
pub(crate) fn topic(permission: &Permission) -> String {
    spelled_out(&format!("{} ({})", headline(&permission.title, SUMMARY_CHARS), permission.kind))
}

/// The command that answers a request for permission.
pub(crate) fn how_to_answer(session: &SessionId, permission: &Permission) -> String {
    format!("callboard sessions permit {session} {} --allow (or --deny)", one_line(permission.permission_id.as_str()))
}

/// Where a session stands, in a word or two.
pub(crate) fn standing(session: &SessionSummary) -> String {
    let word = match (&session.stop_reason, session.success) {
        _ if session.waiting => "needs you",
        _ if session.status == SessionStatus::Busy => "running",
        (_, None) => "new",
        (_, Some(true)) => "done",
        (Some(StopReason::Cancelled), _) => "cancelled",
        (Some(StopReason::Interrupted), _) => "interrupted",
        (Some(StopReason::Error) | None, _) => "failed",
        _ => "fell short",
    };
    if session.unapplied && session.status != SessionStatus::Busy {
        format!("{word}, to review")
    } else {
        word.to_owned()
    }
}

/// The lines of a [`question`]'s detail, each with `+` or `-` if its diff adds or removes that line.
pub(crate) fn signed(detail: &str) -> impl Iterator<Item = (Option<char>, &str)> {
    let mut in_diff = false;
    detail.lines().map(move |line| {
        let inner = line.strip_prefix("  ");
        in_diff = if inner.is_some() { in_diff } else { line == "diff:" };
        (inner.and_then(|inner| inner.chars().next()).filter(|sign| in_diff && matches!(sign, '+' | '-')), line)
    })
}

/// Why an answer is not whole, unless it is or the turn failed.
pub(crate) fn cut_short(outcome: &Outcome) -> Option<String> {
    Some(match &outcome.stop_reason {
        _ if outcome.failure.is_some() => return None,
        StopReason::EndTurn | StopReason::Running | StopReason::Permission => return None,
        StopReason::Cancelled => "cancelled".into(),
        StopReason::Other(word) if word == "steered" => "it was given to the turn that was running".into(),
        StopReason::MaxTokens => "the answer was cut at the token limit".into(),
        StopReason::MaxTurns => "the agent used all its rounds before it was done".into(),
        StopReason::ContentFilter => "the provider's content filter stopped the answer".into(),
        StopReason::Refusal => "the agent declined".into(),
        StopReason::Budget => "the turn's budget ran out".into(),
        other => format!("the turn stopped: {}", one_line(&other.to_string())),
    })
}

/// Who answered, what it used and cost, and what it changed, as far as that is known.
pub(crate) fn facts(outcome: &Outcome) -> Vec<String> {
    let source = [&outcome.provider, &outcome.model].into_iter().flatten().map(|name| one_line(name));
    let source = Some(source.collect::<Vec<_>>().join("/")).filter(|source| !source.is_empty());
    let tokens = outcome.usage.map(|usage| {
        let cached = Some(usage.cached_input_tokens).filter(|cached| *cached > 0);
        let cached = cached.map(|cached| format!(" ({cached} cached)")).unwrap_or_default();
        format!("{} tokens in{cached}, {} out", usage.input_tokens, usage.output_tokens)
    });
    let files = outcome.receipt.as_ref().and_then(|receipt| {
        let more = receipt["omitted"]["filesChanged"].as_u64().unwrap_or(0);
        let changed = receipt["filesChanged"].as_array()?.len() as u64 + more;
        (changed > 0).then(|| format!("{} changed", count(changed, "file")))
    });
    [source, tokens, outcome.cost_usd.map(dollars), files, outcome.receipt.as_ref().and_then(check)]
        .into_iter()
        .flatten()
        .collect()
}

/// A number with its noun, in the plural unless it is one.
pub(crate) fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// A cost, with enough places that a small one does not look like none.
pub(crate) fn dollars(usd: f64) -> String {
    let places = if usd == 0.0 || usd >= 1.0 {
        2
    } else if usd >= 0.001 {
        4
    } else {
        6
    };
    format!("${usd:.places$}")
}

/// How the check on a `receipt` went.
pub(crate) fn check(receipt: &Value) -> Option<String> {
    let verdict = if receipt["check"]["passed"].as_bool()? { "passed" } else { "failed" };
    Some(match receipt["check"]["attempts"].as_u64() {
        Some(0) => "the check did not run".to_owned(),
        Some(attempts @ 2..) => format!("the check {verdict} at attempt {attempts}"),
        _ => format!("the check {verdict}"),
    })
}

/// How much the `workspace` of a result has changed.
pub(crate) fn size(workspace: &Value) -> Option<String> {
    let files = count(workspace["files"].as_u64()?, "file");
    Some(format!("{files}, +{} -{}", workspace["additions"], workspace["deletions"]))
}

/// A spinner's frame, and the words beside it.
pub(crate) fn progress(activity: &str, elapsed_ms: u64) -> (char, String) {
    const FRAMES: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
    (FRAMES[(elapsed_ms / 100 % 10) as usize], format!("{} {}", one_line(activity), span(elapsed_ms)))
}

/// A length of time in its one or two largest units.
pub(crate) fn span(ms: u64) -> String {
    match ms / 1000 {
        ..10 => format!("{}.{}s", ms / 1000, ms % 1000 / 100),
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {}m", seconds / 3600, seconds % 3600 / 60),
    }
}

/// How long ago a stored time was.
pub(crate) fn ago(at: u64) -> String {
    match callboard_actors::now_ms().saturating_sub(at) / 60_000 {
        0 => "just now".into(),
        minutes @ ..60 => format!("{minutes}m ago"),
        minutes @ ..2880 => format!("{}h ago", minutes / 60),
        minutes => format!("{}d ago", minutes / 1440),
    }
}

/// What came with a prompt, in a few words.
pub(crate) fn attachment(attachment: &Attachment) -> String {
    one_line(&match attachment {
        Attachment::Text { text } => headline(text, 80),
        Attachment::File { file } => file.filename.clone().or(file.file_id.clone()).unwrap_or("a file".into()),
        _ => "an image".into(),
    })
}

/// What became of a request for permission that is no longer open.
pub(crate) fn decision(allow: bool) -> &'static str {
    if allow { "allowed" } else { "denied" }
}

/// The same for one whose turn ended first.
pub(crate) const UNANSWERED: &str = "not answered";
