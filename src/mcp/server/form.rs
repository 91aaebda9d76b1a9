//! What the form for a request shows, so that all of it can be read in each client.

use serde_json::{Value, json};

use crate::{Permission, SessionId, wire::escapes::spelled_out};

/// The most of a request that a form holds.
const MAX_BYTES: usize = 64 << 10;

/// Keeps the names of a hosted server's fields apart from ours.
const PASSED_ON: &str = "form_";

/// How much a client shows of a form, if it cuts the message with no way to see the rest.
pub(super) struct Room {
    client: &'static str,
    lines: usize,
    /// Of a line of the message, in a terminal of 80 columns.
    columns: usize,
    /// Of a choice in a list. Lists scroll, so one can hold what the message cannot.
    choice_columns: usize,
}

const CRAMPED: [Room; 1] = [Room { client: "claude-code", lines: 4, columns: 74, choice_columns: 44 }];

pub(super) fn room(client: &str) -> Option<&'static Room> {
    CRAMPED.iter().find(|room| room.client == client)
}

/// The parameters of an `elicitation/create`.
pub(super) fn params(session: &SessionId, permission: &Permission, room: Option<&Room>) -> Value {
    let mut message = spelled_out(&permission.describe().trim_end().replace('\t', "    "));
    let is_whole = message.len() <= MAX_BYTES;
    if !is_whole {
        let notice = format!("This request is cut. To read all of it, run:\ncallboard sessions show {session}");
        message = format!("{notice}\n{}\n(cut here)", &message[..message.floor_char_boundary(MAX_BYTES)]);
    }
    let mut fields = json!({});
    if let Some(room) = room {
        let lines = folded(&message, room.columns);
        if lines.len() > room.lines {
            fields["request"] = reader(&folded(&message, room.choice_columns));
            message = lines[..room.lines - 1].join("\n") + "\n… Open \"Whole request\" below to read the rest.";
        } else {
            message = lines.join("\n");
        }
    }
    // The default lets Accept work at once. The field itself must stay: Codex accepts a form with none unasked.
    fields["allow"] = json!({"type": "boolean", "title": "Allow this once", "default": is_whole});
    if let Some(scope) = permission.rememberable().filter(|_| is_whole) {
        let title = format!("Allow {scope} for the rest of the session");
        fields["remember"] = json!({"type": "boolean", "title": title, "default": false});
    }
    let mut required = vec!["allow".to_owned()];
    for (name, field, is_required) in permission.form().into_iter().flat_map(passed_on) {
        required.extend(is_required.then(|| name.clone()));
        fields[name] = field;
    }
    json!({
        "mode": "form",
        "message": message,
        "requestedSchema": {"type": "object", "properties": fields, "required": required},
    })
}

/// The fields of a hosted server's `form` as they go into ours, each with whether it is required.
fn passed_on(form: &Value) -> impl Iterator<Item = (String, Value, bool)> {
    let fields = form["properties"].as_object().into_iter().flatten();
    fields.filter_map(move |(name, field)| {
        let mut field = field.as_object()?.clone();
        field.entry("title").or_insert(name.as_str().into());
        let is_required = form["required"].as_array().is_some_and(|all| all.iter().any(|one| one == name));
        Some((format!("{PASSED_ON}{name}"), field.into(), is_required))
    })
}

/// What was filled in for those fields, under the server's own names.
pub(super) fn filled_in(content: &Value) -> crate::JsonObject {
    let fields = content.as_object().into_iter().flatten();
    fields.filter_map(|(name, value)| Some((name.strip_prefix(PASSED_ON)?.to_owned(), value.clone()))).collect()
}

/// A list that is there to be read. What is picked in it means nothing.
fn reader(lines: &[String]) -> Value {
    let choices = lines.iter().enumerate().map(|(index, line)| json!({"const": index.to_string(), "title": line}));
    json!({
        "type": "string",
        "title": "Whole request",
        "description": format!("{} lines, only to be read", lines.len()),
        "oneOf": choices.collect::<Value>(),
    })
}

/// The lines of `text`, each broken to fit `columns`. A piece that goes on from the one above has a mark.
fn folded(text: &str, columns: usize) -> Vec<String> {
    // No character is wider than two columns, and lists put a backslash before these two.
    let width = |char: char| if char.is_ascii() && !matches!(char, '"' | '\\') { 1 } else { 2 };
    let mut lines = Vec::new();
    for mut rest in text.lines() {
        let mut mark = "";
        loop {
            let mut used = mark.chars().count();
            let over = rest.char_indices().find(|(_, char)| {
                used += width(*char);
                used > columns
            });
            let Some((limit, _)) = over else { break };
            let end = rest[..limit].rfind(' ').filter(|space| *space > limit / 2).map_or(limit, |space| space + 1);
            lines.push(format!("{mark}{}", &rest[..end]));
            (mark, rest) = ("  ↳ ", &rest[end..]);
        }
        lines.push(format!("{mark}{rest}"));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    fn form(command: &str, client: &str) -> Value {
        let asked = json!({"permissionId": "p", "agentId": "w", "title": "Run", "kind": "execute", "command": command});
        params(&"s".into(), &serde_json::from_value(asked).unwrap(), room(client))
    }

    #[test]
    fn a_form_names_the_asker_hides_nothing_and_is_ready_to_accept() {
        for client in ["any", "claude-code"] {
            let form = form("ls\x1b[8m; rm x", client);
            assert_eq!(form["message"], "w asks for permission (execute): Run\ncommand: ls\\u001b[8m; rm x");
            let allow = json!({"type": "boolean", "title": "Allow this once", "default": true});
            let title = "Allow this command for the rest of the session";
            let remember = json!({"type": "boolean", "title": title, "default": false});
            assert_eq!(form["requestedSchema"]["properties"], json!({"allow": allow, "remember": remember}));
        }
    }

    #[test]
    fn a_client_that_cuts_the_message_gets_the_request_as_a_list() {
        let command = format!("{}{} && git push --force", "word ".repeat(50), "語".repeat(50));
        let form = form(&command, "claude-code");
        assert_eq!(form["message"].as_str().unwrap().lines().count(), 4);
        let choices = form["requestedSchema"]["properties"]["request"]["oneOf"].as_array().unwrap();
        let lines: Vec<_> = choices.iter().map(|choice| choice["title"].as_str().unwrap()).collect();
        assert!(lines.iter().all(|line| line.chars().count() + line.matches('語').count() <= 44), "{lines:?}");
        assert!(lines.join("\n").replace("\n  ↳ ", "").ends_with(&command));
    }

    #[test]
    fn a_request_too_long_for_a_form_says_so_first_and_is_not_allowed_by_default() {
        for client in ["any", "claude-code"] {
            let form = form(&"語".repeat(MAX_BYTES), client);
            assert_eq!(form["message"].as_str().unwrap().lines().nth(1), Some("callboard sessions show s"));
            assert_eq!(form["requestedSchema"]["properties"]["allow"]["default"], false);
        }
    }
}
