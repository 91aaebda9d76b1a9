//! `search`: files by name, and lines by content, on ripgrep's crates.

use callboard_actors::model::{ToolContext, ToolOutput};
use grep_regex::RegexMatcherBuilder;
use ignore::{Walk, WalkBuilder, overrides::OverrideBuilder};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{
    blocking,
    folder::{Folder, Place},
    lines::{Page, Scanner},
};
use crate::{Error, Result, wire};

pub(super) const DESCRIPTION: &str = "Find lines that match pattern, as path:line:text. Without a pattern, list the \
    files that match glob. Ignored and binary files are left out.";

const MAX_LINES: u64 = 200;
const MAX_NAMES: u64 = 1000;
const MAX_LINE_BYTES: usize = 400;
/// For a compiled pattern, and again for its cache.
const MAX_PATTERN_BYTES: usize = 16 << 20;

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Arguments {
    #[serde(skip_serializing_if = "String::is_empty")]
    pattern: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    glob: String,
    #[serde(skip_serializing)]
    path: String,
    #[serde(skip_serializing)]
    ignore_case: bool,
}

pub(super) fn properties() -> Value {
    json!({
        "pattern": {"type": "string", "description": "A regular expression, as for ripgrep."},
        "glob": {"type": "string", "description": "Only these files, such as *.rs or src/**/*.{js,ts}."},
        "path": {"type": "string", "description": "The file or folder to look in. By default, all."},
        "ignoreCase": {"type": "boolean"},
    })
}

pub(super) async fn run(arguments: Arguments, folder: Folder, context: &ToolContext) -> Result<ToolOutput> {
    let place = folder.find(arguments.path.clone()).await?;
    context.permit(place.request(&folder, "Search", "search").with_detail(wire::json(&arguments))).await?;
    let page = Page::new(if arguments.pattern.is_empty() { MAX_NAMES } else { MAX_LINES }, context.max_chars());
    context
        .in_time(blocking(move |abandoned| search(&arguments, &folder, &place, page, &abandoned)))
        .await
        .map(Into::into)
}

fn search(
    arguments: &Arguments,
    folder: &Folder,
    start: &Place,
    mut page: Page,
    abandoned: &CancellationToken,
) -> Result<String> {
    start.real.metadata().map_err(|error| start.failed(error))?;
    let (is_named, mut scanner) = (names(&arguments.glob, folder, start)?, scanner(arguments, abandoned)?);
    for entry in walk(folder, start).flatten().take_while(|_| !abandoned.is_cancelled()) {
        let is_start = entry.depth() == 0;
        if !entry.file_type().is_some_and(|kind| kind.is_file()) || !is_named(entry.path()) {
            continue;
        }
        let file = folder.found(entry.into_path());
        // The rules are slow to ask, so they are asked only about what would be shown. They have allowed the start.
        let is_shown = std::cell::LazyCell::new(|| is_start || !folder.withholds(&file));
        match (&mut scanner, file.open()) {
            (None, _) => _ = *is_shown && page.add(&file.named),
            (Some(scanner), Ok(opened)) => {
                let take = |number, line: &[u8]| {
                    *is_shown && page.quote(&format!("{}:{number}:", file.named), line, MAX_LINE_BYTES)
                };
                // One file that cannot be read must not cost the rest.
                let _ = scanner.scan(opened, take);
            }
            (Some(_), Err(_)) => {}
        }
        if page.is_full {
            break;
        }
    }
    let hint = if arguments.pattern.is_ascii() { "" } else { "; in a file that is not Unicode, only ASCII can" };
    Ok(page.finish(&format!("nothing matches{hint}"), "there are more; narrow the search"))
}

fn scanner(
    Arguments { pattern, ignore_case, .. }: &Arguments,
    abandoned: &CancellationToken,
) -> Result<Option<Scanner>> {
    if pattern.is_empty() {
        return Ok(None);
    }
    let mut builder = RegexMatcherBuilder::new();
    builder.multi_line(true).crlf(true).line_terminator(Some(b'\n')).case_insensitive(*ignore_case);
    let matcher = builder.size_limit(MAX_PATTERN_BYTES).dfa_size_limit(MAX_PATTERN_BYTES).build(pattern);
    let matcher = matcher.map_err(|error| Error::invalid(format!("the pattern cannot be used: {error}")))?;
    Ok(Some(Scanner::new(matcher, abandoned.clone())))
}

/// Whether a file fits `glob`, which may start at either folder. Given to the walk, it would bring back ignored files.
fn names(glob: &str, folder: &Folder, start: &Place) -> Result<impl Fn(&std::path::Path) -> bool + use<>> {
    let from = |top| OverrideBuilder::new(top).add(glob)?.build();
    let both = from(&folder.real).and_then(|from_top| Ok([from_top, from(&start.real)?]));
    let both = both.map_err(|error| Error::invalid(format!("the glob cannot be used: {error}")))?;
    Ok(move |path: &std::path::Path| both.iter().any(|globs| !globs.matched(path, false).is_ignore()))
}

/// Links are not followed, so the walk stays in the folder.
fn walk(folder: &Folder, start: &Place) -> Walk {
    // Outside a repository a `.gitignore` still says what is not the project's, but one further up is another's.
    let is_in_repository = folder.real.ancestors().any(|up| up.join(".git").exists());
    let mut walk = WalkBuilder::new(&start.real);
    walk.hidden(false).require_git(is_in_repository).parents(is_in_repository).current_dir(&folder.real);
    if !is_in_repository {
        // Either may be missing.
        [".gitignore", ".ignore"].iter().for_each(|name| drop(walk.add_ignore(folder.real.join(name))));
    }
    walk.filter_entry(|entry| entry.file_name() != ".git").sort_by_file_name(Ord::cmp).build()
}
