//! Following one turn in the terminal: its answer as it comes, its tool calls, its questions, and Ctrl-C.

use std::{process::ExitCode, time::Duration};

use callboard_actors::Relayed;
use console::Style;

use super::{
    ask::Permissions,
    lifetime::{CtrlC, INTERRUPTED},
    screen::Screen,
    terminal, wording,
};
use crate::{Event, Reason, Result, StopReason, TurnHandle, TurnView};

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
    pub async fn turn(self, turn: &TurnHandle) -> Result<Followed> {
        let mut follower = Follower::new(self, turn.outlives_call());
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
            shown = follower.show(turn) => shown,
            () = cancelling => Ok(()),
        };
        if let Err(error) = shown {
            if !turn.outlives_call() {
                let _ = turn.cancel().await;
            }
            return Err(error);
        }
        follower.conclude(turn, interrupted).await
    }

    /// Shows `turn` from its start, for an onlooker. Whatever ends this leaves the turn alone.
    pub async fn watch(self, turn: &TurnHandle) -> Result<Followed> {
        let mut follower = Follower::new(self, true);
        follower.show(turn).await?;
        follower.conclude(turn, false).await
    }
}

/// Ends a command that has started a background turn, with its session's id or the turn as it stands.
pub(super) async fn leave(turn: &TurnHandle, json: bool) -> Result<ExitCode> {
    let id = turn.session_id();
    if json {
        terminal::json(&turn.wait(Some(Duration::ZERO)).await?)?;
    } else {
        terminal::print(id)?;
    }
    if terminal::attended() {
        terminal::note(format_args!("it goes on in the background: callboard sessions watch {id}"));
    }
    Ok(ExitCode::SUCCESS)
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
            _ if turn.fell_short() => ExitCode::FAILURE,
            _ => ExitCode::SUCCESS,
        })
    }
}

struct Follower {
    how: Follow,
    screen: Screen,
    last_call: Option<String>,
    /// How much of the answer has come from the journal.
    shown_bytes: usize,
    /// Whether a question stays open when there is no terminal to ask on.
    leaves_questions: bool,
}

impl Follower {
    fn new(how: Follow, leaves_questions: bool) -> Self {
        Self { how, screen: Screen::new(), last_call: None, shown_bytes: 0, leaves_questions }
    }

    async fn conclude(mut self, turn: &TurnHandle, interrupted: bool) -> Result<Followed> {
        self.screen.clear_line();
        let turn = turn.wait(Some(Duration::ZERO)).await?;
        match wording::cut_short(&turn) {
            Some(words) if turn.stop_reason == StopReason::Cancelled => terminal::note(words),
            Some(words) => terminal::warn(words),
            None => {}
        }
        if turn.unsaved {
            terminal::warn(TurnView::UNSAVED);
        }
        Ok(Followed { turn, interrupted })
    }

    async fn show(&mut self, turn: &TurnHandle) -> Result<()> {
        let shown = tokio::select! {
        shown = self.show_journal(turn) => Some(shown),
        () = turn.is_unsaved() => None,
        };
        if let Some(shown) = shown.filter(|shown| !shown.as_ref().is_err_and(|error| error.is(Reason::StoreFailed))) {
            return shown;
        }
        // The store has failed, but the process that runs the turn still has its answer.
        let ended = turn.wait(None).await?;
        if let Some(rest) = ended.text.get(self.shown_bytes..).filter(|_| !self.how.quiet) {
            self.screen.answer(rest).await?;
        }
        self.screen.end().await
    }

    async fn show_journal(&mut self, turn: &TurnHandle) -> Result<()> {
        let mut entries = turn.events();
        loop {
            match self.screen.next(&mut entries).await?.event {
                Event::Finished(_) => return self.screen.end().await,
                // What happens while a question is on the screen stays in the journal until it is answered.
                Event::PermissionAsked(asked) => {
                    let relayed =
                        self.how.permissions.relay(turn, &asked, self.leaves_questions, &mut self.screen).await?;
                    if relayed == Relayed::LeftOpen {
                        let (title, detail) = wording::question(&asked);
                        terminal::note(format_args!(
                            "{title}\n{detail}\n{}",
                            wording::how_to_answer(turn.session_id(), &asked)
                        ));
                    }
                }
                event => self.show_event(&event).await?,
            }
        }
    }

    async fn show_event(&mut self, event: &Event) -> Result<()> {
        match event {
            Event::PermissionDecided { permission_id, allow, withdrawn: false, .. }
                if self.screen.withdrawn.as_ref() == Some(permission_id) =>
            {
                self.screen.step(" ", Style::new(), if *allow { "allowed elsewhere" } else { "denied elsewhere" });
            }
            Event::Text { text, .. } if !self.how.quiet => {
                self.shown_bytes += text.len();
                self.screen.answer(text).await?;
            }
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
            Event::Steered { .. } => self.screen.step("↪", Style::new().yellow(), "steered"),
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
