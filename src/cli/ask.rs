//! Putting a turn's request for permission to the person at the terminal.

use console::style;

use super::{terminal, wording};
use crate::{Permission, platform::tty::Keyboard};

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
pub(super) enum Choice {
    Yes,
    No,
    /// Yes, and to the turn's later requests too.
    All,
}

/// Asks until there is an answer, or gives `None` with no terminal to ask on. Dropping it withdraws the question.
pub(super) async fn ask(permission: Permission) -> Option<Choice> {
    let mut keyboard = terminal::attended().then(Keyboard::open)??;
    let (title, detail) = wording::question(&permission);
    let mark = style("?").for_stderr().yellow().bold();
    terminal::write_stderr(format_args!("{mark} {}\n", style(title).for_stderr().bold()));
    detail.lines().for_each(|line| terminal::write_stderr(format_args!("    {line}\n")));
    loop {
        terminal::write_stderr("  Allow? [y]es, [N]o, [a]ll in this turn: ");
        let Some(line) = keyboard.line().await else {
            terminal::write_stderr("\n");
            return Some(Choice::No);
        };
        match line.trim().to_lowercase().as_str() {
            "y" | "yes" => return Some(Choice::Yes),
            "" | "n" | "no" => return Some(Choice::No),
            "a" | "all" => return Some(Choice::All),
            _ => {}
        }
    }
}
