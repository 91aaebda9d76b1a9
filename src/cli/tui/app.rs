//! What is on the screen, and what each key does to it. Nothing here waits.

use std::time::Duration;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use tokio::time::Instant;

use super::{draft::Draft, pages::Pages};
use crate::{
    BackendKind, BackendStatus, Entry, Error, Health, PermissionId, SessionId, SessionSummary,
    cli::{ask::Permissions, slash::Line, transcript::Transcript},
};

pub(super) const KEYS: &str = "\
Enter           send (Alt-Enter or Ctrl-J: new line)
Ctrl-C          cancel the turn, clear the line, or leave
Tab             go to the sessions, then the tree
PgUp, PgDn      scroll (also Up and Down)
Ctrl-P, Ctrl-N  earlier and later prompts
Ctrl-O          show tool results and thinking in full
Ctrl-D          leave";

/// A key this soon after a question appears was meant for the prompt.
const REFLEX: Duration = Duration::from_millis(400);

/// What the person wants done.
#[derive(Debug, PartialEq)]
pub(super) enum Action {
    Say(Say),
    Control(Control),
    Quit,
}

/// Something that changes the conversation, and so waits for what was said before it.
#[derive(Debug, PartialEq)]
pub(super) enum Say {
    Line(String),
    Open(SessionId),
}

#[derive(Debug, PartialEq)]
pub(super) enum Control {
    Cancel(SessionId),
    Permit(SessionId, PermissionId, bool),
    /// Allows it, and the same for the rest of the session.
    Remember(SessionId, PermissionId),
    Restart(BackendKind, String),
}

/// What has happened.
pub(super) enum Update {
    Talking {
        label: String,
        session: Option<SessionId>,
    },
    Entry(Box<Entry>),
    Health(Box<Health>),
    Sessions(Vec<SessionSummary>),
    /// What was said has been dealt with, and this is the reply.
    Told(Option<String>),
    Refused(Say, Error),
    Failed(Error),
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Focus {
    #[default]
    Prompt,
    Sessions,
    Tree,
}

#[derive(Default)]
pub(super) struct App {
    pub label: String,
    pub session: Option<SessionId>,
    pub transcript: Transcript,
    pub pages: Pages,
    /// Shown below the transcript until the next line is entered.
    pub notice: Option<Result<String, String>>,
    pub draft: Draft,
    pub focus: Focus,
    pub sessions: Vec<SessionSummary>,
    /// By id, since the list reorders itself.
    pub picked_session: Option<SessionId>,
    pub health: Option<Box<Health>>,
    pub picked_backend: usize,
    /// Leaving was asked for once, with turns still running.
    pub leaving: bool,
    permissions: Permissions,
    /// The open question, and since when it is shown.
    asked: Option<(PermissionId, Instant)>,
    /// The open session has not been prompted from this screen.
    onlooker: bool,
}

impl App {
    pub fn new(permissions: Permissions) -> Self {
        Self { permissions, onlooker: true, ..Self::default() }
    }

    pub fn update(&mut self, update: Update) -> Option<Action> {
        match update {
            Update::Talking { label, session } => {
                if session != self.session {
                    (self.transcript, self.asked) = Default::default();
                    self.pages.forget();
                }
                (self.label, self.session) = (label, session);
            }
            Update::Entry(entry) => {
                self.transcript.add(*entry);
                return self.notice_question();
            }
            Update::Health(health) => self.health = Some(health),
            Update::Sessions(sessions) => self.sessions = sessions,
            Update::Told(told) => self.notice = told.map(Ok),
            Update::Refused(said, error) => {
                if let (Say::Line(line), true) = (said, self.draft.is_empty()) {
                    self.draft.insert(&line);
                }
                self.notice = Some(Err(error.to_string()));
            }
            Update::Failed(error) => self.notice = Some(Err(error.to_string())),
        }
        None
    }

    fn notice_question(&mut self) -> Option<Action> {
        let open = self.transcript.question().map(|question| question.permission_id.clone());
        if open.as_ref() == self.asked.as_ref().map(|(id, _)| id) {
            return None;
        }
        self.asked = open.map(|id| (id, Instant::now()));
        self.pages.show_question();
        self.asked.as_ref()?;
        // --permissions is for this person's own prompts, and not for a session that they only look at.
        let automatic = self.permissions != Permissions::Ask && !self.onlooker;
        automatic.then(|| self.decide(self.permissions == Permissions::Allow))?
    }

    fn decide(&self, allow: bool) -> Option<Action> {
        Some(Action::Control(Control::Permit(self.session.clone()?, self.asked.clone()?.0, allow)))
    }

    pub fn can_remember(&self) -> bool {
        self.transcript.question().is_some_and(|question| question.rememberable().is_some())
    }

    pub fn backends(&self) -> impl Iterator<Item = &BackendStatus> {
        self.health.iter().flat_map(|health| health.providers.iter().chain(&health.workers).chain(&health.mcp_servers))
    }

    /// The place in the list of the picked session, or else of the open one.
    pub fn session_index(&self) -> Option<usize> {
        let picked = self.picked_session.as_ref().filter(|_| self.focus == Focus::Sessions).or(self.session.as_ref());
        let index = self.sessions.iter().position(|session| Some(&session.session_id) == picked);
        index.or((self.focus == Focus::Sessions).then_some(0))
    }

    pub fn input(&mut self, event: Event) -> Option<Action> {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.key(key),
            Event::Paste(text) => {
                self.focus = Focus::Prompt;
                self.draft.insert(&text.replace("\r\n", "\n").replace('\r', "\n"));
                None
            }
            _ => None,
        }
    }

    fn key(&mut self, key: KeyEvent) -> Option<Action> {
        let (warned, control) = (std::mem::take(&mut self.leaving), key.modifiers.contains(KeyModifiers::CONTROL));
        match (key.code, self.focus) {
            (KeyCode::Char('c'), _) if control && self.transcript.running().is_some() => {
                return self.session.clone().map(|session| Action::Control(Control::Cancel(session)));
            }
            (KeyCode::Char('c'), _) if control && !self.draft.is_empty() => drop(self.draft.take()),
            (KeyCode::Char('c' | 'd'), _) if control && self.draft.is_empty() => return self.leave(warned),
            (KeyCode::Char('o'), _) if control => self.pages.toggle_details(),
            (KeyCode::PageUp, _) => self.pages.turn(-1),
            (KeyCode::PageDown, _) => self.pages.turn(1),
            (KeyCode::Tab, Focus::Prompt) | (KeyCode::BackTab, Focus::Tree) => {
                (self.focus, self.picked_session) = (Focus::Sessions, None);
            }
            (KeyCode::Tab, Focus::Sessions) | (KeyCode::BackTab, Focus::Prompt) => self.focus = Focus::Tree,
            (KeyCode::Tab | KeyCode::BackTab | KeyCode::Esc, Focus::Sessions | Focus::Tree) => {
                self.focus = Focus::Prompt;
            }
            (_, Focus::Prompt) => return self.prompt_key(key, warned),
            (code, Focus::Sessions) => return self.sessions_key(code),
            (code, Focus::Tree) => return self.tree_key(code),
        }
        None
    }

    /// Turns that run in this process end with it, so leaving them takes a second press.
    fn leave(&mut self, warned: bool) -> Option<Action> {
        self.leaving =
            self.health.as_ref().is_some_and(|health| health.requests.active + health.requests.waiting > 0) && !warned;
        (!self.leaving).then_some(Action::Quit)
    }

    fn prompt_key(&mut self, key: KeyEvent, warned: bool) -> Option<Action> {
        let asked = self.asked.as_ref().map(|(_, since)| since.elapsed() >= REFLEX && self.draft.is_empty());
        match (key.code, key.modifiers) {
            (KeyCode::Char('y'), KeyModifiers::CONTROL) if asked.is_some() => return self.decide(true),
            (KeyCode::Esc, _) if asked.is_some() => return self.decide(false),
            (KeyCode::Char(answer @ ('y' | 'n')), KeyModifiers::NONE) if asked == Some(true) => {
                return self.decide(answer == 'y');
            }
            (KeyCode::Char('r'), KeyModifiers::NONE) if asked == Some(true) && self.can_remember() => {
                return Some(Action::Control(Control::Remember(self.session.clone()?, self.asked.clone()?.0)));
            }
            (KeyCode::Esc, _) => self.notice = None,
            (KeyCode::Enter, KeyModifiers::NONE) => return self.enter(warned),
            (KeyCode::Up, _) if !self.draft.has_lines() => self.pages.scroll(-1),
            (KeyCode::Down, _) if !self.draft.has_lines() => self.pages.scroll(1),
            _ => self.draft.key(key),
        }
        None
    }

    fn enter(&mut self, warned: bool) -> Option<Action> {
        let line = self.draft.take();
        self.pages.follow_end();
        self.notice = None;
        match Line::parse(&line) {
            Line::Quit => return self.leave(warned),
            Line::Prompt(prompt) if prompt.trim().is_empty() => return None,
            Line::Prompt(_) | Line::Hosted(_) => self.onlooker = false,
            Line::Command(name, _) => self.notice = Some(Ok(format!("{name}…"))),
        }
        Some(Action::Say(Say::Line(line)))
    }

    fn sessions_key(&mut self, code: KeyCode) -> Option<Action> {
        let index = moved(self.session_index().unwrap_or(0), code, self.sessions.len());
        self.picked_session = self.sessions.get(index).map(|session| session.session_id.clone());
        let say = match code {
            KeyCode::Enter => Say::Open(self.picked_session.clone()?),
            KeyCode::Char('n') => Say::Line("/new".into()),
            _ => return None,
        };
        self.onlooker |= self.picked_session != self.session;
        self.focus = Focus::Prompt;
        Some(Action::Say(say))
    }

    fn tree_key(&mut self, code: KeyCode) -> Option<Action> {
        self.picked_backend = moved(self.picked_backend, code, self.backends().count());
        let backend = self.backends().nth(self.picked_backend).filter(|_| code == KeyCode::Char('r'))?;
        Some(Action::Control(Control::Restart(backend.kind, backend.id.clone())))
    }
}

/// Where a key takes the selection in a list of `length`.
fn moved(index: usize, code: KeyCode, length: usize) -> usize {
    let wanted = match code {
        KeyCode::Up | KeyCode::Char('k') => index.saturating_sub(1),
        KeyCode::Down | KeyCode::Char('j') => index + 1,
        KeyCode::Home => 0,
        KeyCode::End => length,
        _ => index,
    };
    wanted.min(length.saturating_sub(1))
}
