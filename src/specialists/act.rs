//! `act`: records a change or, once it is allowed, makes it.

use std::{
    io,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use callboard_actors::parse_at;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{fs, io::AsyncWriteExt};

use super::{
    Call, Specialist,
    github::{GitHub, Repo},
};
use crate::{Error, PermissionRequest, Reason, Result, Turn, config::integrations::ActConfig};

const PATH: &str = "input.payload.path";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    path: PathBuf,
    /// Anything but a string is written as JSON.
    content: Value,
    #[serde(default)]
    append: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Issue {
    repo: String,
    #[serde(alias = "issue_number")]
    number: u64,
    body: Option<String>,
    labels: Option<Vec<String>>,
}

pub(super) fn specialist(github: Arc<GitHub>, config: ActConfig) -> Specialist {
    let payload =
        "For file: {path, content, append?}. For github, {repo, number} with body for a comment, or labels to add.";
    let input = json!({
        "target": {"type": "string", "enum": ["github", "file"]},
        "payload": {"type": "object", "additionalProperties": true, "description": payload},
        "mode": {"type": "string", "enum": ["staged", "live"], "description": "staged, the default, changes nothing."},
    });
    let output =
        json!({"status": {"type": "string", "enum": ["staged", "done", "denied"]}, "result": {"type": "object"}});
    let run = move |call: Call| {
        let is_allowed = call.recipes().iter().any(|name| config.allow_workflows.contains(name));
        act(Asker { call, is_allowed }, github.clone())
    };
    Specialist::function("act", run)
        .repeatable()
        .with_description(
            "Record a change. With the mode live, ask for permission and make it: write a file, or comment or label on GitHub.",
        )
        .with_input(json!({"properties": input, "required": ["target", "payload"]}))
        .with_output(json!({"properties": output}))
}

async fn act(asker: Asker, github: Arc<GitHub>) -> Result<Value> {
    let call = &asker.call;
    let (target, payload) = (&call.input()["target"], &call.input()["payload"]);
    let record = |status: &str| json!({"status": status, "result": {"target": target, "payload": payload}});
    if call.input().get("mode").is_none_or(|mode| mode != "live") {
        return Ok(record("staged"));
    }
    let result = if target == "file" {
        write(&asker, parse_at("input.payload", payload)?).await?
    } else {
        change_issue(&asker, &github, parse_at("input.payload", payload)?).await?
    };
    Ok(result.map_or_else(|| record("denied"), |result| json!({"status": "done", "result": result})))
}

struct Asker {
    call: Call,
    /// The config has given the answer beforehand.
    is_allowed: bool,
}

impl Asker {
    /// Asks, and if the answer is yes notes that the change is about to be made.
    async fn allowed(&self, title: String, kind: &str, detail: Value) -> Result<bool> {
        let turn = self.call.turn();
        if self.is_allowed {
            turn.set_activity(format!("allowed by the config: {title}"));
        } else if !turn.ask(PermissionRequest::new(&title, kind).with_detail(detail)).await? {
            turn.warn(format!("{title:?} was denied, and not done"));
            return Ok(false);
        }
        self.call.begin_side_effect().await.map(|()| true)
    }
}

async fn change_issue(
    asker: &Asker,
    github: &GitHub,
    Issue { repo, number, body, labels }: Issue,
) -> Result<Option<Value>> {
    let (repo, turn) = (Repo::read("input.payload.repo", &repo)?, asker.call.turn());
    github.check_token()?;
    match (body, labels) {
        (Some(body), None) => {
            let is_allowed =
                asker.allowed(format!("Comment on {repo}#{number}"), "other", json!({"body": body})).await?;
            if is_allowed { github.comment(turn, &repo, number, &body).await.map(Some) } else { Ok(None) }
        }
        // GitHub takes an empty list as the wish to remove every label.
        (None, Some(labels)) if !labels.is_empty() => {
            let is_allowed =
                asker.allowed(format!("Label {repo}#{number}"), "other", json!({"labels": labels})).await?;
            if is_allowed { github.label(turn, &repo, number, &labels).await.map(Some) } else { Ok(None) }
        }
        _ => Err(Error::invalid("input.payload needs either a body, or a list of at least one under labels")),
    }
}

async fn write(asker: &Asker, File { path, content, append }: File) -> Result<Option<Value>> {
    let call = &asker.call;
    // It is what a step gives that failed, was skipped or has not run.
    if content.is_null() {
        return Err(Error::invalid(
            "input.payload.content is null, so nothing was written; give \"\" for an empty file",
        ));
    }
    let text = content.as_str().map_or_else(|| format!("{content:#}\n"), str::to_owned);
    let (place, exists) = locate(call.turn(), &path).await?;
    let verb = match (exists, append) {
        (false, _) => "Create",
        (true, false) => "Overwrite",
        (true, true) => "Append to",
    };
    let title = format!("{verb} {} ({} bytes)", place.display(), text.len());
    if !asker.allowed(title, "edit", json!({"content": text})).await? {
        return Ok(None);
    }
    // The question may have waited for minutes, and a link may have taken a folder's place.
    if locate(call.turn(), &path).await?.0 != place {
        return Err(Error::invalid(format!(
            "{PATH}: {path:?} now leads to another file than the one that was allowed"
        )));
    }
    let failed = |error| Reason::WriteFailed.error(format!("cannot write {place:?}: {error}"));
    save(&place, &text, append).await.map_err(failed)?;
    Ok(Some(json!({"path": place.to_string_lossy(), "bytes": text.len()})))
}

/// The real place of a file inside the roots, and whether it exists.
async fn locate(turn: &Turn, path: &Path) -> Result<(PathBuf, bool)> {
    let no_roots = || Error::config("act writes only inside \"roots\", and the config has none; add the folder there");
    let roots = turn.roots();
    let first_root = roots.first().ok_or_else(no_roots)?;
    let whole = turn.session().cwd.as_ref().unwrap_or(first_root).join(path);
    let mut existing = whole.as_path();
    while fs::symlink_metadata(existing).await.is_err()
        && let Some(parent) = existing.parent()
    {
        existing = parent;
    }
    let real = turn.resolve(PATH, existing).await?;
    let new = whole.strip_prefix(existing).unwrap_or(&whole);
    if new.components().any(|part| !matches!(part, Component::Normal(_))) {
        return Err(Error::invalid(format!("{PATH}: {path:?} has \"..\" after a folder that does not exist")));
    }
    if !new.as_os_str().is_empty() {
        return Ok((real.join(new), false));
    }
    // Opening a named pipe would wait for ever.
    if !fs::metadata(&real).await.is_ok_and(|about| about.is_file()) {
        return Err(Error::invalid(format!("{PATH}: {path:?} is not a regular file")));
    }
    Ok((real, true))
}

async fn save(place: &Path, text: &str, append: bool) -> io::Result<()> {
    fs::create_dir_all(place.parent().unwrap_or(place)).await?;
    let mut file = fs::File::options().create(true).write(true).append(append).truncate(!append).open(place).await?;
    file.write_all(text.as_bytes()).await?;
    file.flush().await?;
    file.sync_data().await
}
