//! `edit`: write a whole file, or replace an exact text in one.

use std::{io::Read, time::Instant};

use callboard_actors::{
    model::{ToolContext, ToolOutput},
    receipt::{DIFF_TIME, unified_diff},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    blocking,
    folder::{Folder, Place},
    replace,
};
use crate::{Error, Reason, Result, platform::exact, sandbox};

pub(super) const DESCRIPTION: &str = "Change a file by replacing oldText, which must be in it exactly once, with \
    newText. Or give content instead, to create the file or replace all of it.";

const MAX_FILE_BYTES: usize = 16 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Arguments {
    path: String,
    content: Option<String>,
    #[serde(default)]
    old_text: String,
    new_text: Option<String>,
    #[serde(default)]
    replace_all: bool,
}

/// A change that is ready to be made.
struct Change {
    /// There is none before a file is created.
    before: Option<Vec<u8>>,
    after: Vec<u8>,
    summary: String,
}

pub(super) fn properties() -> Value {
    json!({
        "path": {"type": "string"},
        "oldText": {"type": "string"},
        "newText": {"type": "string"},
        "replaceAll": {"type": "boolean", "description": "Replace oldText wherever it is."},
        "content": {"type": "string"},
    })
}

pub(super) async fn run(
    arguments: Arguments,
    folder: Folder,
    context: &ToolContext,
    withheld: &[String],
) -> Result<ToolOutput> {
    let place = folder.find(arguments.path.clone()).await?;
    refuse_guarded(&folder, &place, withheld).await?;
    // Whether a text is in a file tells what is in it, and so does the diff.
    let (looking, at) = (folder.clone(), place.clone());
    if blocking(move |_| Ok(at.real.exists() && looking.withholds(&at))).await? {
        context.permit(place.request(&folder, "Read", "read")).await?;
    }

    let at = place.clone();
    let planning = blocking(move |_| {
        let change = arguments.plan(&at)?;
        let before = change.before.as_deref().map(String::from_utf8_lossy);
        let diff = unified_diff(
            &at.named,
            before.as_deref(),
            &String::from_utf8_lossy(&change.after),
            Instant::now() + DIFF_TIME,
        );
        Ok((change, diff))
    });
    let (Change { before, after, summary }, diff) = planning.await?;
    let verb = if before.is_some() { "Edit" } else { "Create" };
    context.permit(place.request(&folder, verb, "edit").with_diff(diff)).await?;

    blocking(move |_| {
        // A person may have taken minutes, and has approved this diff and no other.
        if folder.locate(&place.named)?.real != place.real || contents(&place)? != before {
            return Err(place.failed("it has changed meanwhile, so the edit was not made; read it again"));
        }
        exact::write(&place.real, &after).map_err(|error| place.failed(error))?;
        Ok(format!("{}: {summary}", place.named).into())
    })
    .await
}

/// Git and other agents run what some files say, so to change those is to run commands.
async fn refuse_guarded(folder: &Folder, place: &Place, withheld: &[String]) -> Result<()> {
    let mut inner = place.real.strip_prefix(&folder.real).unwrap_or(&place.real).iter();
    let cause = match &folder.policy.confinement {
        _ if inner.any(|part| part.eq_ignore_ascii_case(".git")) => "it is git's own",
        Some(confinement) if sandbox::guards(confinement, &place.real, withheld).await? => {
            "the sandbox keeps hooks and agents' settings as they are"
        }
        _ => return Ok(()),
    };
    Err(Reason::NotAllowed.error(format!("{} cannot be edited, since {cause}", place.named)))
}

impl Arguments {
    fn plan(self, place: &Place) -> Result<Change> {
        let before = contents(place)?;
        // Some models fill in every argument, with "" for those that they do not mean.
        let is_blank = |text: &Option<String>| text.as_ref().is_none_or(String::is_empty);
        let (after, summary) = match (&self.content, &self.new_text, before.as_deref()) {
            (Some(content), _, file) if self.old_text.is_empty() && is_blank(&self.new_text) => {
                let summary = if file.is_some() { "all of it was replaced" } else { "created" };
                (replace::whole(file.unwrap_or_default(), content), summary.to_owned())
            }
            (_, Some(new), file) if !self.old_text.is_empty() && is_blank(&self.content) => {
                let file = file.ok_or_else(|| place.failed("there is no such file; to create it, give content"))?;
                let replaced = replace::part(file, &self.old_text, new, self.replace_all, MAX_FILE_BYTES);
                let (after, count) = replaced.map_err(|cause| place.failed(cause))?;
                (after, format!("replaced in {count} {}", if count == 1 { "place" } else { "places" }))
            }
            _ => return Err(Error::invalid("give either oldText and newText, or content")),
        };
        if before.as_ref() == Some(&after) {
            return Err(place.failed("that would change nothing"));
        }
        Ok(Change { before, after, summary })
    }
}

/// The file's bytes, unless it is not there.
fn contents(place: &Place) -> Result<Option<Vec<u8>>> {
    if place.real.symlink_metadata().is_err() {
        return Ok(None);
    }
    let (file, mut bytes) = (place.open()?, Vec::new());
    let is_locked = file.metadata().is_ok_and(|metadata| metadata.permissions().readonly());
    file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(|error| place.failed(error))?;
    match bytes.len() {
        _ if is_locked => Err(place.failed("it is marked read-only")),
        length if length > MAX_FILE_BYTES => Err(place.failed(format!("it is over {} MiB", MAX_FILE_BYTES >> 20))),
        _ if bytes.contains(&0) => Err(place.failed("it is binary or in UTF-16, which edit would damage")),
        _ => Ok(Some(bytes)),
    }
}
