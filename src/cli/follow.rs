//! Following one turn in the terminal: its answer as it comes, its tool calls, its questions, and Ctrl-C.

use std::{pin::pin, process::ExitCode, time::Duration};

use console::Style;
use futures::{
    FutureExt, TryStreamExt,
    future::{Fuse, FusedFuture},
};
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use super::{
    ask::{Choice, Permissions, ask},
    lifetime::{CtrlC, INTERRUPTED},
    screen::{FRAME, Screen},
    terminal, wording,
};
use crate::{Error, Event, Permission, Result, Runtime, StopReason, TurnHandle, TurnView};

/// How to follow a turn.
#[derive(Clone, Copy, Default)]
pub(super) struct Follow {
    /// Keeps the answer off stdout, for a command that prints the result itself, as with `--json`.
    pub quiet: bool,
    pub permissions: Permissions,
}

/// A turn that was followed to its end, or to a second Ctrl-C.
pub(super) struct Followed {
    pub turn: TurnView,
    /// Whether Ctrl-C was pressed.
    pub interrupted: bool,
}

impl Follow {
    /// Shows `turn` from its start. Ctrl-C cancels it, and so does an output that can no longer be written.
    pub async fn turn(self, runtime: &Runtime, turn: &TurnHandle) -> Result<Followed> {
        let mut follower =
            Follower { how: self, runtime, turn, screen: Screen::new(), activity: "queued".into(), last_call: None };
        let (mut ctrl_c, mut interrupted) = (CtrlC::claim(), false);
        let cancelling = async {
            ctrl_c.pressed().await;
            interrupted = true;
            tokio::select! {
                _ = turn.cancel() => ctrl_c.pressed().await,
                () = ctrl_c.pressed() => {}
            }
        };
        let shown = tokio::select! {
            shown = follower.show() => shown,
            () = cancelling => Ok(()),
        };
        if let Err(error) = shown {
            let _ = turn.cancel().await;
            return Err(error);
        }
        follower.screen.clear_line();
        let turn = turn.wait(Some(Duration::ZERO)).await?;
        match wording::cut_short(&turn) {
            Some(words) if turn.stop_reason == StopReason::Cancelled => terminal::note(words),
            Some(words) => terminal::warn(words),
            None => {}
        }
        Ok(Followed { turn, interrupted })
    }
}

impl Followed {
    /// Tells a person at a terminal who answered, and what it took.
    pub fn sum_up(&self) {
        let mut facts = wording::facts(&self.turn);
        if terminal::attended() && self.turn.failure.is_none() && !facts.is_empty() {
            facts.push(wording::span(callboard_actors::now_ms().saturating_sub(self.turn.accepted_at)));
            terminal::note(facts.join(" · "));
        }
    }

    /// Ends a command with this turn: its error if it failed, and otherwise its JSON if that is wanted.
    pub fn finish(self, json: bool) -> Result<ExitCode> {
        let turn = self.turn.into_result()?;
        if json {
            terminal::json(&turn)?;
        }
        Ok(match turn.stop_reason {
            _ if self.interrupted => ExitCode::from(INTERRUPTED),
            StopReason::Cancelled => ExitCode::FAILURE,
            _ => ExitCode::SUCCESS,
        })
    }
}

struct Follower<'a> {
    how: Follow,
    runtime: &'a Runtime,
    turn: &'a TurnHandle,
    screen: Screen,
    activity: String,
    last_call: Option<String>,
}

impl Follower<'_> {
    async fn show(&mut self) -> Result<()> {
        let mut entries = self.turn.events();
        let mut frames = interval_at(Instant::now() + 2 * FRAME, FRAME);
        frames.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut asking = pin!(Fuse::terminated());
        // What happens while a question is on the screen is shown once it is answered.
        let mut held = Vec::new();
        loop {
            tokio::select! {
                entry = entries.try_next() => held.push(entry?.ok_or_else(Error::shutting_down)?.event),
                (permission, choice) = &mut asking => self.decide(&permission, choice).await,
                _ = frames.tick(), if asking.is_terminated() => self.screen.spin(&self.activity),
            }
            let settled = |event: &Event| {
                matches!(event, Event::PermissionDecided { .. } | Event::CancelRequested | Event::Finished(_))
            };
            if !asking.is_terminated() && held.last().is_some_and(settled) {
                asking.set(Fuse::terminated());
                self.screen.end_question();
                if let Some(Event::PermissionDecided { allow, .. }) = held.last() {
                    self.screen.step(" ", Style::new(), if *allow { "allowed elsewhere" } else { "denied elsewhere" });
                }
            }
            while asking.is_terminated() && !held.is_empty() {
                match held.remove(0) {
                    Event::Finished(_) => return self.screen.end().await,
                    Event::PermissionAsked(permission) if self.is_open(&permission).await? => {
                        self.screen.clear_line();
                        asking.set(choose(permission, self.how.permissions).fuse());
                    }
                    event => self.show_event(&event).await?,
                }
            }
        }
    }

    /// A turn that is joined late has questions in its journal that were answered long ago.
    async fn is_open(&self, asked: &Permission) -> Result<bool> {
        let open = self.turn.wait(Some(Duration::ZERO)).await?.permission;
        Ok(open.is_some_and(|open| open.permission_id == asked.permission_id))
    }

    async fn decide(&mut self, permission: &Permission, choice: Option<Choice>) {
        match choice {
            Some(Choice::All) => self.how.permissions = Permissions::Allow,
            Some(_) => {}
            None => terminal::warn(format!(
                "{:?} was denied, since there is no terminal to ask on; --permissions allow grants every request",
                permission.title
            )),
        }
        let allow = matches!(choice, Some(Choice::Yes | Choice::All));
        if let Err(error) = self.runtime.permit(self.turn.session_id(), &permission.permission_id, allow).await {
            terminal::warn(error);
        }
    }

    async fn show_event(&mut self, event: &Event) -> Result<()> {
        if let Some(activity) = event.activity() {
            self.activity = activity.into_owned();
        }
        match event {
            Event::Text { text, .. } if !self.how.quiet => self.screen.answer(text).await?,
            Event::ToolCall(call) => {
                self.last_call = Some(call.id.clone());
                self.screen.step("●", Style::new().cyan(), &wording::call(call));
            }
            Event::ToolResult(result) => {
                let (mark, colour) =
                    if result.is_error { ("  ✗", Style::new().red()) } else { ("  ✓", Style::new().green()) };
                // Calls run side by side, so a result that does not stand under its own call is named.
                let apart = self.last_call.take().is_none_or(|id| id != result.id);
                let name = if apart { terminal::one_line(&result.name) + ": " } else { String::new() };
                self.screen.step(mark, colour, &(name + &wording::result(result)));
            }
            Event::Plan { steps, .. } => {
                steps.iter().for_each(|step| self.screen.step("·", Style::new().dim(), &wording::step(step)));
            }
            Event::Warning { text, .. } => {
                self.screen.clear_line();
                terminal::warn(text);
            }
            _ => {}
        }
        Ok(())
    }
}

async fn choose(permission: Permission, permissions: Permissions) -> (Permission, Option<Choice>) {
    let choice = match permissions {
        Permissions::Ask => ask(permission.clone()).await,
        Permissions::Allow => Some(Choice::Yes),
        Permissions::Deny => Some(Choice::No),
    };
    (permission, choice)
}
