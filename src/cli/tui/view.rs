//! Drawing. A wide window has the sessions and the tree beside the conversation; a narrow one shows one at a time.

use callboard_actors::now_ms;
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Margin, Rect},
    style::{Style, Stylize},
    text::{Line, Span},
    widgets::{Block, BorderType, Borders, List, ListItem, ListState, Paragraph},
};

use super::{
    app::{App, Focus},
    tree,
    wrap::wrap,
};
use crate::{
    SessionStatus,
    cli::{terminal::one_line, wording},
};

const SIDE_WIDTH: u16 = 32;
const WIDE: u16 = 80;
const DRAFT_ROWS: u16 = 8;
const WELCOME: &str = "Type a prompt and press Enter. /help lists the commands and keys.";

pub(super) fn draw(frame: &mut Frame, app: &mut App) {
    let [body, foot] = Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(frame.area());
    match app.focus {
        _ if body.width >= WIDE => {
            let [side, main] = Layout::horizontal([Constraint::Length(SIDE_WIDTH), Constraint::Fill(1)]).areas(body);
            let wanted = app.backends().count() + if app.focus == Focus::Tree { 12 } else { 6 };
            let height = Constraint::Length(cells(wanted).min(side.height * 2 / 3));
            let [above, below] = Layout::vertical([Constraint::Fill(1), height]).areas(side);
            sessions(frame, app, above);
            supervision(frame, app, below);
            conversation(frame, app, main.inner(Margin::new(1, 0)));
        }
        Focus::Prompt => conversation(frame, app, body),
        Focus::Sessions => sessions(frame, app, body),
        Focus::Tree => supervision(frame, app, body),
    }
    frame.render_widget(hints(app), foot);
}

fn cells(count: usize) -> u16 {
    u16::try_from(count).unwrap_or(u16::MAX)
}

fn pane(title: String, focused: bool) -> Block<'static> {
    let block = Block::bordered().title(format!(" {title} ").not_dim());
    // The border's shape shows the focus where there is no colour.
    match focused {
        true => block.border_type(BorderType::Thick).border_style(Style::new().cyan()),
        false => block.border_type(BorderType::Rounded).border_style(Style::new().dim()),
    }
}

fn conversation(frame: &mut Frame, app: &mut App, area: Rect) {
    let mut block = pane(app.label.clone(), app.focus == Focus::Prompt);
    if let Some(asked) = app.transcript.question() {
        let title = format!("Allow {}?", wording::topic(asked));
        block = pane(title, app.focus == Focus::Prompt).border_style(Style::new().yellow().bold());
    }
    // In a low window the rows are worth more than the box.
    let low = area.height < 14;
    let block = block.borders(if low { Borders::TOP } else { Borders::ALL });
    let (rows, (column, row)) = app.draft.rows(block.inner(area).width.into());
    let height = cells(rows.len()).min(DRAFT_ROWS).min(area.height / 3).max(1) + if low { 1 } else { 2 };
    let [above, below] = Layout::vertical([Constraint::Fill(1), Constraint::Length(height)]).areas(area);

    let tail = tail(app, above.width.into());
    let lines = app.pages.view(&app.transcript, &tail, (above.width.into(), above.height.into()));
    frame.render_widget(Paragraph::new(lines), above);

    let inner = block.inner(below);
    let hidden = (row + 1).saturating_sub(inner.height.into());
    let rows: Vec<Line> = rows.into_iter().skip(hidden).take(inner.height.into()).map(Line::from).collect();
    frame.render_widget(Paragraph::new(rows).block(block), below);
    if app.focus == Focus::Prompt && !inner.is_empty() {
        frame.set_cursor_position((inner.x + cells(column), inner.y + cells(row - hidden)));
    }
}

/// What stands below the last turn.
fn tail(app: &App, width: usize) -> Vec<Line<'static>> {
    let text = match &app.notice {
        Some(Ok(text)) => {
            let paint = |(sign, line): (Option<char>, &str)| match sign {
                Some('+') => line.to_owned().green(),
                Some('-') => line.to_owned().red(),
                Some(_) => line.to_owned().bold(),
                None => line.to_owned().into(),
            };
            let lines = crate::cli::changes::signed(text.trim_end()).map(paint);
            return lines.flat_map(|line| wrap(&[line], width, &Span::default(), &Span::default())).collect();
        }
        Some(Err(error)) => error.as_str().red(),
        None if app.transcript.closed => "This session is closed. /new starts another.".dim(),
        None if app.session.is_none() => WELCOME.dim(),
        None => return Vec::new(),
    };
    wrap(&[text], width, &Span::default(), &Span::default())
}

fn sessions(frame: &mut Frame, app: &App, area: Rect) {
    let focused = app.focus == Focus::Sessions;
    let room = usize::from(area.width.saturating_sub(4)).max(2);
    let items = app.sessions.iter().map(|session| {
        let mark = match session.status {
            _ if session.waiting => "? ".yellow().bold(),
            SessionStatus::Busy => "● ".yellow(),
            _ if session.success == Some(false) => "✗ ".red(),
            _ if session.unapplied => "± ".green(),
            SessionStatus::Closed => "· ".dim(),
            _ => "○ ".dim(),
        };
        let title = one_line(if session.title.is_empty() { "(no prompt)" } else { &session.title });
        let facts = format!("  {} · {}", one_line(&session.agent_id), wording::ago(session.last_activity_at));
        let title = console::truncate_str(&title, room, "…").into_owned();
        ListItem::new(vec![Line::from_iter([mark, title.into()]), facts.dim().into()])
    });
    let highlight = if focused { Style::new().reversed() } else { Style::new().bold() };
    let list = List::new(items).block(pane("Sessions".into(), focused)).highlight_style(highlight);
    frame.render_stateful_widget(list, area, &mut ListState::default().with_selected(app.session_index()));
}

fn supervision(frame: &mut Frame, app: &App, area: Rect) {
    let (focused, backends) = (app.focus == Focus::Tree, app.backends().collect::<Vec<_>>());
    let picked = (focused && !backends.is_empty()).then_some(app.picked_backend);
    let block = pane("Supervision".into(), focused);
    let inner = block.inner(area);
    let items = app.health.iter().flat_map(|health| tree::items(health, &backends, picked, inner));
    let mut state = ListState::default().with_selected(picked.map(|index| tree::ABOVE_BACKENDS + index));
    frame.render_stateful_widget(List::new(items).block(block), area, &mut state);
}

/// The bottom line: what is going on, and the keys that matter now.
fn hints(app: &App) -> Line<'static> {
    let (asked, hidden) = (app.transcript.question().is_some(), app.pages.hidden_of_question());
    let (state, keys) = match (app.focus, app.transcript.running()) {
        _ if app.leaving => ("Turns are running. ".yellow(), "Ctrl-D stops them and leaves"),
        (Focus::Sessions, _) => ("".into(), "Enter open · n new · Tab tree"),
        (Focus::Tree, _) => ("".into(), "r restart · ↑↓ pick · Esc back"),
        _ if asked && hidden != (0, 0) => {
            let answers = if app.draft.is_empty() { "· y allow · n deny" } else { "· Ctrl-Y allow · Esc deny" };
            (format!("↑{} ↓{} more lines: PgUp, PgDn ", hidden.0, hidden.1).yellow().bold(), answers)
        }
        _ if asked && app.draft.is_empty() && app.can_remember() => {
            ("y allow · n deny · r remember ".yellow().bold(), "· Ctrl-C cancel")
        }
        _ if asked && app.draft.is_empty() => ("y allow · n deny ".yellow().bold(), "· Ctrl-C cancel"),
        _ if asked => ("Ctrl-Y allow · Esc deny ".yellow().bold(), "· Ctrl-C cancel"),
        _ if app.pages.below() > 0 => (format!("↓ {} more lines ", app.pages.below()).cyan(), "· Enter to the end"),
        (_, Some(turn)) => {
            let (frame, words) = wording::progress(&turn.activity, now_ms().saturating_sub(turn.accepted_at));
            (format!("{frame} {words} ").cyan(), "· Ctrl-C cancel")
        }
        (_, None) => ("".into(), "Tab sessions · /help · Ctrl-D leave"),
    };
    Line::from_iter([" ".into(), state, keys.dim()])
}
