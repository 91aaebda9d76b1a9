//! `callboard tui`.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use super::{
    Global,
    conversation::{Opening, Settings, with_conversation},
};
use crate::{Error, Result};

/// Hold conversations full screen, beside the sessions and the supervision tree
#[derive(clap::Args)]
pub(super) struct Args {
    /// A session to open: its id, the end of it, or "last"
    #[arg(conflicts_with_all = ["agent", "cwd"])]
    session: Option<String>,
    #[command(flatten)]
    opening: Opening,
    #[command(flatten)]
    settings: Settings,
}

pub(super) async fn run(Args { session, opening, settings }: Args, global: &Global) -> Result<ExitCode> {
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Err(Error::invalid("tui needs a terminal; with a pipe, use `callboard chat` or `callboard run`"));
    }
    with_conversation(global, session.as_deref(), opening, settings, async |mut conversation| {
        crate::tui::run(&mut conversation).await?;
        super::resume::hint(&conversation);
        Ok(ExitCode::SUCCESS)
    })
    .await
}
