//! `callboard chat`: a conversation by line.

use std::process::ExitCode;

use super::{
    Global,
    conversation::{Conversation, Opening, Settings, with_conversation},
    follow::Follow,
    input::{Entered, Input},
    lifetime::{CtrlC, INTERRUPTED},
    slash::{self, Line},
    terminal,
};
use crate::{Reason, Result, TurnHandle};

const KEYS: &str = "Ctrl-C cancels a turn, and Ctrl-D leaves. Tab completes, and Up recalls.\n\
                    End a line with \\ to go on in the next.";

/// Hold a conversation, line by line
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    opening: Opening,
    #[command(flatten)]
    settings: Settings,
}

pub(super) async fn run(Args { opening, settings }: Args, global: &Global) -> Result<ExitCode> {
    with_conversation(global, None, opening, settings, async |talk| converse(talk, None, global).await).await
}

/// Takes lines until the input ends. `running` is a turn to show first.
pub(super) async fn converse(
    mut conversation: Conversation,
    running: Option<TurnHandle>,
    global: &Global,
) -> Result<ExitCode> {
    let mut input = Input::open(conversation.stored)?;
    // A person goes on after a failure or a Ctrl-C. A script's later lines rest on the earlier ones.
    let by_hand = matches!(input, Input::Terminal(_));
    let mut ctrl_c = by_hand.then(CtrlC::claim);
    if by_hand {
        terminal::note("/help lists the commands, and Ctrl-D leaves.");
    }
    if let Some(turn) = running {
        show(&conversation, &turn, global).await.map(drop).or_else(|error| carry_on(error, global))?;
    }
    loop {
        let line = match input.next(&conversation).await? {
            Entered::Line(line) if line.trim().is_empty() => continue,
            Entered::Line(line) => line,
            Entered::Interrupted => {
                terminal::note("Ctrl-D leaves.");
                continue;
            }
            Entered::End => break,
        };
        let sent = match Line::parse(&line) {
            Line::Quit => break,
            Line::Command(name, argument) => {
                command(&mut conversation, name, argument, &mut ctrl_c).await.map(|()| None)
            }
            Line::Prompt(prompt) => conversation.send(prompt).await.map(Some),
            Line::Hosted(typed) => conversation.send_hosted(typed).await.map(Some),
        };
        let done = match sent {
            Ok(Some(turn)) => match show(&conversation, &turn, global).await {
                Ok(true) if !by_hand => return Ok(ExitCode::from(INTERRUPTED)),
                shown => shown.map(drop),
            },
            unsent => unsent.map(drop),
        };
        done.or_else(|error| if by_hand { carry_on(error, global) } else { Err(error) })?;
        if by_hand {
            terminal::write_stderr("\n");
        }
    }
    super::resume::hint(&conversation);
    Ok(ExitCode::SUCCESS)
}

/// Shows a turn, and gives whether Ctrl-C was pressed.
async fn show(conversation: &Conversation, turn: &TurnHandle, global: &Global) -> Result<bool> {
    let how = Follow { quiet: global.json, permissions: conversation.permissions };
    let followed = how.turn(turn).await?;
    followed.sum_up();
    let interrupted = followed.interrupted;
    followed.finish(global.json).map(|_| interrupted)
}

async fn command(talk: &mut Conversation, name: &str, argument: &str, ctrl_c: &mut Option<CtrlC>) -> Result<()> {
    // A new claim forgets the presses that cancelled earlier turns.
    let pressed = ctrl_c.as_mut().map(|old| {
        *old = CtrlC::claim();
        old.pressed()
    });
    let told = tokio::select! {
        told = slash::run(talk, name, argument, KEYS) => told?,
        Some(()) = futures::future::OptionFuture::from(pressed) => String::new(),
    };
    terminal::write_stderr(super::changes::coloured(&terminal::clean(&(told.trim_end().to_owned() + "\n"))));
    Ok(())
}

/// Reports an error, unless it leaves the chat with nowhere to print.
fn carry_on(error: crate::Error, global: &Global) -> Result<()> {
    if error.is(Reason::ClosedPipe) {
        return Err(error);
    }
    terminal::report(&error, global.json);
    Ok(())
}
