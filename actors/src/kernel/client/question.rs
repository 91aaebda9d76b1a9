//! A request for permission that is longer than a page. Its first showing is abridged and says so, and its own pages
//! have all of it.

use std::time::Duration;

use serde_json::Value;

use super::{TurnHandle, TurnView, handle::MIN_FIELD_CHARS, page::Cursor};
use crate::{Error, Permission, PermissionId, Result};

/// The title, the command, the paths, the diff and the detail share a page.
const FIELDS: usize = 5;

impl TurnHandle {
    /// The question that the turn waits on, whole even for a caller that gets pages.
    #[doc(hidden)]
    pub async fn question(&self) -> Result<Option<Permission>> {
        Ok(self.watch_whole(Some(Duration::ZERO), 0, |_| true).await?.permission)
    }

    /// The turn, with the description of its open `question` as the text, `from` an offset.
    pub(super) async fn page_of_question(&self, question: &PermissionId, from: u64) -> Result<TurnView> {
        let mut view = self.watch_whole(Some(Duration::ZERO), 0, |_| true).await?;
        let open = view.permission.as_mut().filter(|open| open.permission_id == *question);
        let open = open.ok_or_else(|| Error::permission_not_found(question).at(self.session_id(), None))?;
        let whole = open.describe();
        let page = self.window(from).cut(0, &whole, whole.len() as u64)?;
        shorten(open, MIN_FIELD_CHARS / FIELDS);
        view.outcome.extra.clear();
        (view.text, view.next_cursor) = (page.text, page.next.map(|offset| cursor(&view, question, offset)));
        if let Some(cursor) = &view.next_cursor {
            view.next = Some(format!(
                "Call sessions_status with sessionId \"{}\" and cursor \"{cursor}\" for the next page of the request.",
                view.session_id
            ));
        }
        Ok(view)
    }
}

/// Keeps the question of `view` within a page of `max` characters.
pub(super) fn abridge(mut view: TurnView, max: usize) -> TurnView {
    let max = max.max(MIN_FIELD_CHARS);
    let is_long =
        |question: &mut Permission| serde_json::to_string(question).is_ok_and(|json| json.chars().nth(max).is_some());
    let Some(mut question) = view.permission.take_if(is_long) else { return view };
    shorten(&mut question, max / FIELDS);
    let cursor = cursor(&view, &question.permission_id, 0);
    view.next = Some(format!(
        "The request is too long to show here, and allowing it allows all of it. To read it whole, call sessions_status \
         with sessionId \"{}\" and cursor \"{cursor}\". {}",
        view.session_id,
        view.next.unwrap_or_default()
    ));
    view.permission = Some(Permission { next_cursor: Some(cursor), ..question });
    view
}

fn cursor(view: &TurnView, question: &PermissionId, offset: u64) -> String {
    Cursor { turn: view.request_id.clone(), offset, question: Some(question.clone()) }.to_string()
}

fn shorten(question: &mut Permission, max: usize) {
    let Permission { title, command, paths, diff, detail, newer, .. } = question;
    let cut = |text: &mut String| {
        let Some((end, _)) = text.char_indices().nth(max) else { return false };
        text.replace_range(end.., &format!("… [{} more characters]", text[end..].chars().count()));
        true
    };
    command.iter_mut().chain(diff).chain([title]).for_each(|text| _ = cut(text));
    let mut listed = paths.join("\n");
    if cut(&mut listed) {
        *paths = listed.lines().map(str::to_owned).collect();
    }
    for value in newer.values_mut().chain([detail]) {
        let mut json = value.to_string();
        if cut(&mut json) {
            *value = Value::String(json);
        }
    }
}
