//! Putting a turn's request for permission to the person at the terminal.

use console::style;

use super::{terminal, wording};
use crate::Permission;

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

/// The terminal itself, which is there even when stdin is a pipe.
///
/// It is polled: a thread blocked in a read would outlive a withdrawn question, and take the next line typed.
#[cfg(unix)]
struct Keyboard(std::fs::File);

#[cfg(unix)]
impl Keyboard {
    const POLL: std::time::Duration = std::time::Duration::from_millis(25);

    fn open() -> Option<Self> {
        use rustix::fs::{Mode, OFlags};
        let tty = rustix::fs::open("/dev/tty", OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty());
        let mut tty = std::fs::File::from(tty.ok()?);
        // What was typed before the question was shown is no answer to it.
        let _ = std::io::copy(&mut tty, &mut std::io::sink());
        Some(Self(tty))
    }

    async fn line(&mut self) -> Option<String> {
        use std::io::{ErrorKind, Read};
        let mut line = [0; 4096];
        loop {
            match self.0.read(&mut line) {
                Ok(length @ 1..) => return Some(String::from_utf8_lossy(&line[..length]).into_owned()),
                Err(error) if error.kind() == ErrorKind::WouldBlock => tokio::time::sleep(Self::POLL).await,
                Ok(0) | Err(_) => return None,
            }
        }
    }
}

#[cfg(not(unix))]
struct Keyboard;

#[cfg(not(unix))]
impl Keyboard {
    fn open() -> Option<Self> {
        std::io::IsTerminal::is_terminal(&std::io::stdin()).then_some(Self)
    }

    async fn line(&mut self) -> Option<String> {
        tokio::task::spawn_blocking(|| std::io::stdin().lines().next()?.ok()).await.ok()?
    }
}
