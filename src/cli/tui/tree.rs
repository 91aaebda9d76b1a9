//! The supervision tree of this process, as list items.

use ratatui::{
    layout::Rect,
    style::{Style, Stylize},
    text::{Line, Span},
    widgets::ListItem,
};

use super::wrap::wrap;
use crate::{BackendKind, BackendState, BackendStatus, Health, RequestCounts, cli::terminal::one_line};

/// The items before the first backend.
pub(super) const ABOVE_BACKENDS: usize = 2;
/// How much of the picked backend's last error is shown.
const ERROR_LINES: usize = 6;

pub(super) fn items(
    health: &Health,
    backends: &[&BackendStatus],
    picked: Option<usize>,
    area: Rect,
) -> Vec<ListItem<'static>> {
    let width = usize::from(area.width);
    let state = health.problem.as_ref().map_or("healthy".green(), |problem| one_line(problem).red());
    let mut items = vec![Line::from_iter(["root ".into(), state]).into(), branch("├ ", "backends", String::new())];
    for (index, backend) in backends.iter().enumerate() {
        let mut lines = vec![line(backend, if index + 1 == backends.len() { "│ └ " } else { "│ ├ " }, width)];
        if picked == Some(index) {
            lines[0].spans[1].style = Style::new().reversed();
            // A list leaves out an item that is taller than it is.
            lines.extend(details(backend, width).into_iter().take(usize::from(area.height).saturating_sub(1)));
        }
        items.push(lines.into());
    }
    items.push(branch("├ ", "sessions", format!(" {} loaded", health.sessions.active)));
    let RequestCounts { active, capacity, waiting, .. } = health.requests;
    let waiting = if waiting > 0 { format!(" +{waiting} ask") } else { String::new() };
    items.push(branch("└ ", "router", format!(" {active}/{capacity} turns{waiting}")));
    items
}

fn branch(twig: &'static str, name: &'static str, facts: String) -> ListItem<'static> {
    Line::from_iter([twig.dim(), name.into(), facts.dim()]).into()
}

/// The name gives way, so that the state and the restarts always show.
fn line(backend: &BackendStatus, twig: &'static str, width: usize) -> Line<'static> {
    let colour = match backend.state {
        BackendState::Ready => Style::new().green(),
        BackendState::Starting | BackendState::Restarting => Style::new().yellow(),
        BackendState::Unavailable => Style::new().red(),
        _ => Style::new().dim(),
    };
    let state = Span::styled(format!(" {}", backend.state), colour);
    let restarts = if backend.restarts > 0 { format!(" ↻{}", backend.restarts) } else { String::new() }.yellow();
    let name = one_line(&backend.id) + &backend.instance.map(|number| format!("#{number}")).unwrap_or_default();
    let room = width.saturating_sub(twig.chars().count() + state.width() + restarts.width()).max(4);
    Line::from_iter([twig.dim(), console::truncate_str(&name, room, "…").into_owned().into(), state, restarts])
}

fn details(backend: &BackendStatus, width: usize) -> Vec<Line<'static>> {
    let kind = match backend.kind {
        BackendKind::Provider => "provider",
        BackendKind::Worker => "worker",
        _ => "MCP server",
    };
    let pid = backend.pid.map(|pid| format!(", pid {pid}")).unwrap_or_default();
    let queued = if backend.queued > 0 { format!(", {} waiting", backend.queued) } else { String::new() };
    let error = backend.last_error.as_deref().unwrap_or_default();
    let (text, margin) = ([format!("{kind}{pid}{queued}\n").dim(), error.red()], "│   ".dim());
    wrap(&text, width, &margin, &margin).into_iter().take(1 + ERROR_LINES).collect()
}
