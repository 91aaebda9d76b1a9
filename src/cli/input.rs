//! Where `chat` gets its lines: an editor with history on a terminal, and otherwise standard input.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use console::style;
use rustyline::{
    CompletionType, Context, Editor,
    completion::{Completer, FilenameCompleter},
    config::Behavior,
    error::ReadlineError,
    highlight::Highlighter,
    hint::Hinter,
    history::FileHistory,
    validate::{ValidationContext, ValidationResult, Validator},
};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, Stdin};

use super::{
    conversation::Conversation,
    slash::COMMANDS,
    stdin::{decode, unreadable},
    terminal,
};
use crate::{Result, platform::tty::Modes};

const HISTORY_LINES: usize = 1000;

pub(super) enum Input {
    Terminal(Box<Keyboard>),
    Piped(BufReader<Stdin>),
}

pub(super) enum Entered {
    Line(String),
    Interrupted,
    End,
}

pub(super) struct Keyboard {
    /// It is on another thread while a line is being read.
    editor: Option<Editor<Completions, FileHistory>>,
    history: Option<PathBuf>,
    modes: Option<Modes>,
}

impl Input {
    /// With `remember`, what is typed is kept in the state folder for later chats.
    pub fn open(remember: bool) -> Result<Self> {
        if !io::stdin().is_terminal() {
            return Ok(Self::Piped(BufReader::new(tokio::io::stdin())));
        }
        let config = rustyline::Config::builder().max_history_size(HISTORY_LINES).map_err(unreadable)?;
        // Drawing on the terminal itself keeps the prompt out of a redirected stdout.
        let config = config.behavior(Behavior::PreferTerm).completion_type(CompletionType::List);
        let mut editor = Editor::with_config(config.history_ignore_space(true).build()).map_err(unreadable)?;
        let history = crate::store::state_dir().ok().filter(|_| remember).map(|folder| folder.join("chat-history"));
        // There is none before the first chat.
        let _ = history.as_ref().map(|path| editor.load_history(path));
        Ok(Self::Terminal(Box::new(Keyboard { editor: Some(editor), history, modes: Modes::now() })))
    }

    pub async fn next(&mut self, conversation: &Conversation) -> Result<Entered> {
        match self {
            Self::Terminal(keyboard) => keyboard.line(conversation).await,
            Self::Piped(stdin) => {
                let (limit, mut line) = (conversation.runtime.limits().max_prompt_bytes, Vec::new());
                let mut stdin = stdin.take((limit as u64).saturating_add(1));
                if stdin.read_until(b'\n', &mut line).await.map_err(unreadable)? == 0 {
                    return Ok(Entered::End);
                }
                Ok(Entered::Line(decode(&line, limit)?))
            }
        }
    }
}

impl Keyboard {
    async fn line(&mut self, conversation: &Conversation) -> Result<Entered> {
        let Some(mut editor) = self.editor.take() else { return Ok(Entered::End) };
        editor.set_helper(Some(Completions::of(conversation).await?));
        let prompt = format!("{}> ", conversation.label());
        let styled = style(&prompt).for_stderr().cyan().bold().to_string();
        let reading = tokio::task::spawn_blocking(move || (editor.readline(&(prompt, styled)), editor));
        let (line, editor) = reading.await.map_err(unreadable)?;
        let editor = self.editor.insert(editor);
        match line {
            Ok(line) => {
                let _ = editor.add_history_entry(&line);
                if let Some(Err(error)) = self.history.as_ref().map(|path| editor.append_history(path)) {
                    terminal::warn(format!("the history is not being saved: {error}"));
                    self.history = None;
                }
                Ok(Entered::Line(line.replace("\\\n", "\n")))
            }
            Err(ReadlineError::Interrupted) => Ok(Entered::Interrupted),
            Err(ReadlineError::Eof) => Ok(Entered::End),
            Err(error) => Err(unreadable(error)),
        }
    }
}

/// A signal can end the chat while the editor has the terminal in raw mode, with bracketed paste on.
impl Drop for Keyboard {
    fn drop(&mut self) {
        if let Some(modes) = self.modes.as_ref().filter(|_| self.editor.is_none()) {
            modes.restore();
            terminal::write_stderr(if terminal::attended() { "\x1b[?2004l\n" } else { "" });
        }
    }
}

/// What Tab offers: commands, their arguments, and paths after `/file`.
struct Completions(Vec<String>);

impl Completions {
    async fn of(conversation: &Conversation) -> Result<Self> {
        let mut lines = Vec::from(COMMANDS.map(|(name, ..)| name.to_owned()));
        for agent in conversation.runtime.agents(None, false).await? {
            lines.push(format!("/agent {}", agent.id));
            for provider in agent.providers.iter().filter(|_| agent.id == conversation.agent) {
                lines.push(format!("/provider {}", provider.id));
                lines.extend(provider.models.iter().map(|model| format!("/model {model}")));
            }
        }
        Ok(Self(lines.iter().map(|line| terminal::one_line(line)).collect()))
    }
}

impl Completer for Completions {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        let typed = &line[..cursor];
        if typed.starts_with("/file ") {
            let (start, paths) = FilenameCompleter::new().complete_path(line, cursor)?;
            return Ok((start, paths.iter().map(|path| terminal::clean(&path.replacement)).collect()));
        }
        let start = typed.find(' ').map_or(0, |space| space + 1);
        let matching = self.0.iter().filter(|known| known.starts_with(typed) && known.contains(' ') == (start > 0));
        Ok((start, matching.map(|known| known[start..].to_owned()).collect()))
    }
}

impl Validator for Completions {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(if context.input().ends_with('\\') { ValidationResult::Incomplete } else { ValidationResult::Valid(None) })
    }
}

impl Hinter for Completions {
    type Hint = String;
}

impl Highlighter for Completions {}

impl rustyline::Helper for Completions {}
