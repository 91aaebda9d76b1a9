//! Comparing, editing and merging trees, with no files on disk.

use std::{collections::BTreeSet, path::PathBuf};

use callboard_actors::workspace::ChangedFile;
use uuid::Uuid;

use crate::{
    Error, Reason, Result,
    git::{self, Git, fields, joined, text},
};

/// How many files an error names.
const NAMED_FILES: usize = 20;

/// A path from the top of the repository, as git has it.
pub(super) type Name = Vec<u8>;

/// What a tree has at a path. Where it has nothing, both parts are zeros.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub mode: String,
    pub id: String,
}

/// How one file differs between two trees.
#[derive(Clone)]
pub(super) struct Change {
    pub path: Name,
    /// Its earlier path, if it was renamed.
    pub from: Option<Name>,
    pub old: Entry,
    pub new: Entry,
    lines: (u64, u64),
}

/// A git folder of Callboard's own.
pub(super) struct Trees {
    pub git: Git,
    pub scratch: PathBuf,
}

impl Entry {
    pub fn exists(&self) -> bool {
        self.mode != "000000"
    }

    fn nothing(&self) -> Self {
        Self { mode: "000000".into(), id: "0".repeat(self.id.len()) }
    }
}

impl Change {
    pub fn paths(&self) -> impl Iterator<Item = &Name> {
        self.from.iter().chain([&self.path])
    }

    /// The edits that make it.
    pub fn forwards(&self) -> impl Iterator<Item = (&Name, Entry)> {
        self.from.iter().map(|from| (from, self.old.nothing())).chain([(&self.path, self.new.clone())])
    }

    /// The edit that brings back the old file.
    pub fn backwards(&self) -> (&Name, Entry) {
        (self.from.as_ref().unwrap_or(&self.path), self.old.clone())
    }

    pub fn is_under(&self, path: &str) -> bool {
        let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let top = parts.join("/");
        !path.is_empty() && !path.starts_with('/') && self.paths().any(|own| is_under(own, top.as_bytes()))
    }
}

impl Trees {
    /// The changes as a person would tell them: with renames, and with counts of lines.
    pub async fn changes(&self, old: &str, new: &str) -> Result<Vec<Change>> {
        self.compare(old, new, &["-M", "--numstat"]).await
    }

    /// The changes path by path.
    pub async fn differences(&self, old: &str, new: &str) -> Result<Vec<Change>> {
        self.compare(old, new, &["--no-renames"]).await
    }

    async fn compare(&self, old: &str, new: &str, options: &[&str]) -> Result<Vec<Change>> {
        if old == new {
            return Ok(Vec::new());
        }
        let output = self.git.run(&[&["diff-tree", "-r", "-z", "--raw"], options, &[old, new]].concat()).await?;
        parse(&output).ok_or_else(|| Reason::GitFailed.error("git diff-tree gave output that cannot be read"))
    }

    /// `tree`, or an empty one, with some entries set or removed.
    pub async fn edit(&self, tree: Option<&str>, edits: Vec<(&Name, Entry)>) -> Result<String> {
        if let Some(tree) = tree.filter(|_| edits.is_empty()) {
            return Ok(tree.to_owned());
        }
        let git = self.indexed(tree).await?;
        // Removals go first, since a file may give way to a folder of its name.
        let (set, removed): (Vec<_>, Vec<_>) = edits.into_iter().partition(|(_, entry)| entry.exists());
        let lines = removed.into_iter().chain(set);
        let lines =
            joined(lines.map(|(path, Entry { mode, id })| [format!("{mode} {id}\t").as_bytes(), path].concat()));
        git.feed(&["update-index", "-z", "--index-info"], &lines).await?;
        git.line(&["write-tree", "--missing-ok"]).await
    }

    pub async fn with(&self, tree: &str, changes: &[Change]) -> Result<String> {
        self.edit(Some(tree), changes.iter().flat_map(Change::forwards).collect()).await
    }

    /// Git with a new index that holds `tree`.
    pub async fn indexed(&self, tree: Option<&str>) -> Result<Git> {
        let git = self.git.clone().env_path("GIT_INDEX_FILE", self.scratch.join(Uuid::new_v4().to_string()));
        git.run(&["read-tree", tree.unwrap_or("--empty")]).await?;
        Ok(git)
    }

    pub async fn commit(&self, tree: &str, parent: Option<&str>, message: &str) -> Result<String> {
        let parent = parent.into_iter().flat_map(|parent| ["-p", parent]);
        let arguments: Vec<_> = ["commit-tree", tree].into_iter().chain(parent).collect();
        Ok(git::line(&self.git.feed(&arguments, format!("{}\n", message.trim_end()).as_bytes()).await?))
    }

    /// The merged tree, or the files that clash.
    pub async fn merge(&self, base: &str, ours: &str, theirs: &str) -> Result<Result<String, Vec<Name>>> {
        if ours == base {
            return Ok(Ok(theirs.to_owned()));
        }
        // Only from 2.45 on does git merge trees that are not in commits.
        let base = self.commit(base, None, "base").await?;
        let (ours, theirs) =
            tokio::try_join!(self.commit(ours, Some(&base), "ours"), self.commit(theirs, Some(&base), "theirs"))?;
        let git = self.git.clone().set("merge.directoryRenames", "false");
        let merge = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", &ours, &theirs];
        let merged = git.ask(&merge).await?;
        let mut fields = fields(&merged.output);
        let tree = fields.next().ok_or_else(|| Reason::GitFailed.error("git merge-tree gave no tree"))?;
        // A file that a folder is in the way of is named with its side's commit.
        let suffixes = [format!("~{ours}"), format!("~{theirs}")];
        let plain = |path: &[u8]| {
            suffixes.iter().find_map(|suffix| path.strip_suffix(suffix.as_bytes())).unwrap_or(path).to_vec()
        };
        Ok(if merged.yes { Ok(text(tree)) } else { Err(fields.map(plain).collect()) })
    }
}

/// Reads `--raw` records, and then any `--numstat` records, which come in the same order.
pub(super) fn parse(output: &[u8]) -> Option<Vec<Change>> {
    let (mut fields, mut changes) = (fields(output).peekable(), Vec::new());
    while let Some(record) = fields.next_if(|field| field.starts_with(b":")) {
        let words: Vec<_> = str::from_utf8(&record[1..]).ok()?.split(' ').collect();
        let [old_mode, new_mode, old_id, new_id, letter] = words[..] else { return None };
        let from = if letter.starts_with('R') { Some(fields.next()?.to_vec()) } else { None };
        let [old, new] =
            [(old_mode, old_id), (new_mode, new_id)].map(|(mode, id)| Entry { mode: mode.into(), id: id.into() });
        changes.push(Change { path: fields.next()?.to_vec(), from, old, new, lines: (0, 0) });
    }
    for change in &mut changes {
        let Some(record) = fields.next() else { break };
        let mut counts = record.split(|byte| *byte == b'\t').map(|count| text(count).parse().unwrap_or(0));
        change.lines = (counts.next()?, counts.next()?);
        if change.from.is_some() {
            fields.nth(1)?;
        }
    }
    Some(changes)
}

/// Whether `path` is `top` or lies in it.
pub(super) fn is_under(path: &[u8], top: &[u8]) -> bool {
    top.is_empty() || path.strip_prefix(top).is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
}

/// The changes under `paths`, or all. Either name of a renamed file selects it. A path that selects nothing is an error,
/// unless it is `excused`.
pub(super) fn select(
    mut changes: Vec<Change>,
    paths: &[String],
    excused: impl Fn(&str) -> bool,
) -> Result<Vec<Change>> {
    if let Some(path) = paths.iter().find(|path| !changes.iter().any(|change| change.is_under(path)) && !excused(path))
    {
        return Err(Error::invalid(format!(
            "nothing changed at {path:?}; \"paths\" are files or folders from the top of the repository, not patterns"
        )));
    }
    changes.retain(|change| paths.is_empty() || paths.iter().any(|path| change.is_under(path)));
    Ok(changes)
}

pub(super) fn listed(changes: &[Change]) -> Vec<ChangedFile> {
    let file = |change: &Change| {
        let word = match (&change.from, change.old.exists(), change.new.exists()) {
            (Some(_), ..) => "renamed",
            (None, false, _) => "added",
            (None, _, false) => "deleted",
            (None, true, true) => "modified",
        };
        ChangedFile::new(text(&change.path), word, change.from.as_deref().map(text), change.lines)
    };
    changes.iter().map(file).collect()
}

/// Files, for an error.
pub(super) fn named(files: &[Name]) -> String {
    let files: BTreeSet<_> = files.iter().collect();
    let names: Vec<_> = files.iter().take(NAMED_FILES).map(|path| format!("{:?}", text(path))).collect();
    match files.len() - names.len() {
        0 => names.join(", "),
        rest => format!("{} and {rest} more", names.join(", ")),
    }
}
