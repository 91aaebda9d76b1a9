//! Following a run on stderr: a line as each step starts and ends, on a terminal or in a log, and its questions.

use std::{collections::HashMap, process::ExitCode, time::Duration};

use callboard_actors::{Relayed, headline};
use console::style;

use crate::{
    Entry, Event, Result, SessionId, StopReason, TurnHandle,
    cli::{
        ask::Permissions,
        follow::Followed,
        lifetime::{CtrlC, INTERRUPTED},
        screen::Screen,
        terminal, wording,
    },
};

const SHOWN_CHARS: usize = 100;

/// Follows a run to its end, or to a gate that nobody is there to answer. Ctrl-C cancels it.
pub(in crate::cli) async fn follow(turn: &TurnHandle, permissions: Permissions) -> Result<Followed> {
    let (id, mut ctrl_c) = (turn.session_id(), CtrlC::claim());
    terminal::note(format_args!("run {id}"));
    let interrupted = tokio::select! {
        shown = show(turn, permissions) => shown.map(|()| false)?,
        () = ctrl_c.pressed() => turn.cancel().await.map(|_| true)?,
    };
    let turn = turn.wait(Some(Duration::ZERO)).await?;
    let go_on = format!("callboard workflow run --continue {id}");
    match &turn.stop_reason {
        StopReason::Permission => terminal::note(format_args!(
            "the run waits at a gate, and there is no terminal to ask on; to go on:\n  callboard sessions permit {id} --allow\n  {go_on}"
        )),
        StopReason::Budget => terminal::note(format_args!("the budget ran out; to go on: {go_on}")),
        StopReason::Cancelled => terminal::note(format_args!("cancelled; to go on: {go_on}")),
        _ => {}
    }
    Ok(Followed { turn, interrupted })
}

/// A run succeeds only if it reached its end.
pub(in crate::cli) fn status(followed: &Followed) -> ExitCode {
    match followed.turn.stop_reason {
        _ if followed.interrupted => ExitCode::from(INTERRUPTED),
        StopReason::EndTurn => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

/// A failed run's message, naming the command in place of the tool.
pub(super) fn for_terminal(message: &str, run: &SessionId) -> String {
    message
        .replace(&format!("workflow_run with run_id \"{run}\""), &format!("`callboard workflow run --continue {run}`"))
        .replace(" and skip_failed passes ", " and --skip-failed passes ")
}

async fn show(turn: &TurnHandle, mut permissions: Permissions) -> Result<()> {
    let (mut entries, mut screen) = (turn.events(), Screen::new());
    // When each step under way began.
    let mut began = HashMap::new();
    loop {
        let Entry { at, event, .. } = screen.next(&mut entries).await?;
        screen.clear_line();
        match event {
            Event::ToolCall(step) => {
                line(style("●").cyan(), &step.name, "");
                began.insert(step.id, at);
            }
            Event::ToolResult(step) => {
                let took = wording::span(at.saturating_sub(began.remove(&step.id).unwrap_or(at)));
                let mark = if step.is_error { style("✗").red() } else { style("✓").green() };
                line(mark, &step.name, &format!(" {took} {}", headline(&step.text, SHOWN_CHARS)));
            }
            Event::Memo { key, value, .. } if key == "recipe" => {
                line(style("✓").green(), "composed", &format!(" {}", value["name"]))
            }
            Event::Warning { text, .. } => terminal::warn(text),
            Event::PermissionAsked(asked)
                if permissions.relay(turn, &asked, asked.gate, &mut screen).await? == Relayed::LeftOpen =>
            {
                let (title, detail) = wording::question(&asked);
                terminal::note(format_args!("{title}\n{detail}"));
                return Ok(());
            }
            Event::Finished(_) => return Ok(()),
            _ => {}
        }
    }
}

fn line(mark: console::StyledObject<&str>, name: &str, rest: &str) {
    let rest = if rest.is_empty() { String::new() } else { format!(" {}", terminal::one_line(rest).trim_start()) };
    terminal::write_stderr(format_args!(
        "{} {}{}\n",
        mark.for_stderr(),
        terminal::one_line(name),
        style(rest).for_stderr().dim()
    ));
}
