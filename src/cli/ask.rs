//! Putting a turn's request for permission to the person at the terminal.

use callboard_actors::{Relayed, tool_server::Asker};
use console::{Term, measure_text_width, style};

use super::{form, screen::Screen, terminal, wording};
use crate::{Decision, Permission, Result, TurnHandle, platform::tty::Keyboard, process::is_under_agent};

/// What to do when an agent asks for permission.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub(crate) enum Permissions {
    /// Ask on the terminal, and deny if there is none
    #[default]
    Ask,
    /// Allow every request
    Allow,
    /// Deny every request
    Deny,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Choice {
    Yes,
    No,
    /// Yes, and to the same for the rest of the session.
    Remember,
    /// Yes, and to the turn's later requests too.
    All,
}

impl Permissions {
    /// Answers the questions of a server that is called with no turn.
    pub(super) fn asker(self) -> Asker {
        Asker::new(move |request| async move {
            let permission = request.permission();
            match self {
                Self::Ask if ask(permission, &mut String::new()).await? == Choice::No => Some(false.into()),
                Self::Ask => Some(Decision::from(true).with_values(form::fill(permission).await)),
                fixed => Some((fixed == Self::Allow).into()),
            }
        })
    }

    /// Answers a question of `turn`. With no terminal to ask on it is denied, unless it `may_stay_open`.
    pub(super) async fn relay(
        &mut self,
        turn: &TurnHandle,
        permission: &Permission,
        may_stay_open: bool,
        screen: &mut Screen,
    ) -> Result<Relayed> {
        let (mut is_shown, mut is_answered) = (false, false);
        let asking = async {
            screen.clear_line();
            is_shown = true;
            let is_barred = permission.reserved && is_under_agent();
            let mut comment = String::new();
            let choice = match self {
                Self::Ask | Self::Allow if is_barred => None,
                Self::Ask => ask(permission, &mut comment).await,
                Self::Allow => Some(Choice::Yes),
                Self::Deny => Some(Choice::No),
            };
            let is_accepted = *self == Self::Ask && choice.is_some_and(|choice| choice != Choice::No);
            let values = if is_accepted { form::fill(permission).await } else { Default::default() };
            is_answered = true;
            match choice {
                Some(Choice::All) => *self = Self::Allow,
                Some(_) => {}
                None if may_stay_open => return Ok(None),
                None if is_barred => terminal::warn(format!(
                    "{:?} was denied, since only a person may allow it and an agent runs this command",
                    permission.title
                )),
                None => terminal::warn(format!(
                    "{:?} was denied, since there is no terminal to ask on; --permissions allow grants every request",
                    permission.title
                )),
            }
            let Some(choice) = choice else { return Ok(Some(Decision::unanswered())) };
            let decision = Decision::from(choice != Choice::No).with_remember(choice == Choice::Remember);
            Ok(Some(decision.with_values(values).with_reason(comment)))
        };
        let relayed = turn.relay_decision(&permission.permission_id, None, asking).await;
        if is_shown && !is_answered {
            screen.withdraw(&permission.permission_id);
        }
        match relayed {
            // The turn goes on waiting, and can still be answered from elsewhere.
            Err(error) if is_answered => {
                terminal::warn(error);
                Ok(Relayed::Withdrawn)
            }
            relayed => relayed,
        }
    }
}

fn show(permission: &Permission) {
    let (heading, detail) = wording::question(permission);
    let mut text = format!("{} {}\n", style("?").for_stderr().yellow().bold(), style(heading).for_stderr().bold());
    for (sign, line) in wording::signed(&detail) {
        let line = match sign {
            Some('+') => style(line).green(),
            Some(_) => style(line).red(),
            None => style(line),
        };
        text += &format!("    {}\n", line.for_stderr());
    }
    terminal::write_stderr(&text);
    // Padding could otherwise push what matters off the screen unnoticed.
    let (height, width) = Term::stderr().size();
    let rows: usize = text.lines().map(|line| measure_text_width(line).div_ceil(width.max(1).into())).sum();
    if rows >= height.into() {
        terminal::warn(format_args!("this request takes {rows} lines; scroll up to read it from its start"));
    }
}

/// Asks until there is an answer, or gives `None` with no terminal to ask on. Dropping it withdraws the question.
/// At a gate, what follows a colon is the `comment`.
async fn ask(permission: &Permission, comment: &mut String) -> Option<Choice> {
    let mut keyboard = terminal::attended().then(Keyboard::open)??;
    show(permission);
    if permission.gate {
        terminal::write_stderr("  To add a comment, answer like \"n: make it shorter\".\n");
    }
    let remember = permission.rememberable().map(|scope| format!("[r]emember {scope}, "));
    loop {
        let offer = remember.as_deref().unwrap_or_default();
        terminal::write_stderr(format!("  Allow? [y]es, [N]o, {offer}[a]ll in this turn: "));
        let Some(line) = keyboard.line().await else {
            terminal::write_stderr("\n");
            comment.clear();
            return Some(Choice::No);
        };
        let (word, rest) = line.split_once(':').filter(|_| permission.gate).unwrap_or((&line, ""));
        rest.trim().clone_into(comment);
        match word.trim().to_lowercase().as_str() {
            "y" | "yes" => return Some(Choice::Yes),
            "" | "n" | "no" => return Some(Choice::No),
            "r" | "remember" if remember.is_some() => return Some(Choice::Remember),
            "a" | "all" => return Some(Choice::All),
            _ => {}
        }
    }
}
