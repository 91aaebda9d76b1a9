//! Following a run on stderr: a line as each step starts and ends, on a terminal or in a log, and its questions.

use std::{collections::HashMap, process::ExitCode, time::Duration};

use callboard_actors::headline;
use console::style;
use futures::TryStreamExt;

use crate::{
    Entry, Error, Event, Permission, Result, Runtime, SessionId, StopReason, TurnHandle,
    cli::{
        ask::{Choice, Permissions, ask},
        follow::Followed,
        lifetime::{CtrlC, INTERRUPTED},
        screen::{FRAME, Screen},
        terminal, wording,
    },
};

const SHOWN_CHARS: usize = 100;

struct Progress<'a> {
    runtime: &'a Runtime,
    turn: &'a TurnHandle,
    permissions: Permissions,
    screen: Screen,
    activity: String,
    /// When each step under way began.
    began: HashMap<String, u64>,
}

/// Follows a run to its end, or to a gate that nobody is there to answer. Ctrl-C cancels it.
pub(in crate::cli) async fn follow(runtime: &Runtime, turn: &TurnHandle, permissions: Permissions) -> Result<Followed> {
    let (id, mut ctrl_c) = (turn.session_id(), CtrlC::claim());
    terminal::note(format_args!("run {id}"));
    let mut progress = Progress {
        runtime,
        turn,
        permissions,
        screen: Screen::new(),
        activity: "queued".into(),
        began: HashMap::new(),
    };
    let interrupted = tokio::select! {
        shown = progress.show() => shown.map(|()| false)?,
        () = ctrl_c.pressed() => turn.cancel().await.map(|_| true)?,
    };
    progress.screen.clear_line();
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
}

impl Progress<'_> {
    async fn show(&mut self) -> Result<()> {
        let mut entries = self.turn.events();
        loop {
            let Ok(entry) = tokio::time::timeout(FRAME, entries.try_next()).await else {
                self.screen.spin(&self.activity);
                continue;
            };
            let Entry { at, event, .. } = entry?.ok_or_else(Error::shutting_down)?;
            self.activity = event.activity().map_or(std::mem::take(&mut self.activity), Into::into);
            self.screen.clear_line();
            match event {
                Event::ToolCall(step) => {
                    line(style("●").cyan(), &step.name, "");
                    self.began.insert(step.id, at);
                }
                Event::ToolResult(step) => {
                    let took = wording::span(at.saturating_sub(self.began.remove(&step.id).unwrap_or(at)));
                    let mark = if step.is_error { style("✗").red() } else { style("✓").green() };
                    line(mark, &step.name, &format!(" {took} {}", headline(&step.text, SHOWN_CHARS)));
                }
                Event::Memo { key, value, .. } if key == "recipe" => {
                    line(style("✓").green(), "composed", &format!(" {}", value["name"]))
                }
                Event::Warning { text, .. } => terminal::warn(text),
                Event::PermissionAsked(permission) if !self.answer(&permission).await? => return Ok(()),
                Event::Finished(_) => return Ok(()),
                _ => {}
            }
        }
    }

    /// Returns false for a gate that is left open.
    async fn answer(&mut self, permission: &Permission) -> Result<bool> {
        let id = &permission.permission_id;
        // A run that is joined late has questions in its journal that were answered long ago.
        if self.turn.wait(Some(Duration::ZERO)).await?.permission.is_none_or(|open| open.permission_id != *id) {
            return Ok(true);
        }
        let choice = match self.permissions {
            Permissions::Allow => Some(Choice::Yes),
            Permissions::Deny => Some(Choice::No),
            Permissions::Ask => tokio::select! {
                choice = ask(permission.clone()) => choice,
                settled = self.settled(permission) => {
                    self.screen.end_question();
                    return settled.map(|()| true);
                }
            },
        };
        match choice {
            Some(Choice::All) => self.permissions = Permissions::Allow,
            Some(_) => {}
            None if permission.gate => {
                let (title, detail) = wording::question(permission);
                terminal::note(format_args!("{title}\n{detail}"));
                return Ok(false);
            }
            None => terminal::warn("there is no terminal to ask on; --permissions allow grants every request"),
        }
        let allow = matches!(choice, Some(Choice::Yes | Choice::All));
        if let Err(error) = self.runtime.permit(self.turn.session_id(), id, allow).await {
            terminal::warn(error);
        }
        Ok(true)
    }

    /// Waits until somebody else has answered, or the run has ended.
    async fn settled(&self, permission: &Permission) -> Result<()> {
        let mut entries = self.turn.events();
        while let Some(entry) = entries.try_next().await? {
            if matches!(entry.event, Event::PermissionDecided { permission_id, .. } if permission_id == permission.permission_id)
            {
                break;
            }
        }
        Ok(())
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
