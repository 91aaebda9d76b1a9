//! The user's repository. Git is run in it only for commands that read no file's content.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::home::absent_is_none;
use crate::{
    Reason, Result,
    git::{self, Git},
    platform::files::path_for_git,
};

/// The settings that are taken over. None of them names a program.
const SETTINGS: &str =
    r"^(core\.(autocrlf|eol|excludesfile|attributesfile|filemode|symlinks|ignorecase|longpaths)|user\.(name|email))$";
/// Those that tell of the user's file system, which need not be the copy's.
const OF_THE_DISK: &[&str] = &["core.filemode", "core.symlinks", "core.ignorecase"];
/// As deep as git itself follows borrowed objects.
const MAX_LENDERS: usize = 5;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Source {
    pub top: PathBuf,
    /// The session's folder, from `top`.
    pub place: PathBuf,
    /// The `.git` folder, which linked worktrees share.
    pub common: PathBuf,
    index: PathBuf,
    pub object_format: String,
    /// The commit that the copy began from.
    pub head: Option<String>,
    settings: BTreeMap<String, String>,
}

impl Source {
    pub async fn holding(folder: &Path, withheld: &[String]) -> Result<Self> {
        let outside = |cause: &str| {
            let remedy = "run `git init` there, or use a shared workspace";
            let folder = folder.display();
            Reason::NotARepository.error(format!(
                "an isolated workspace needs a git repository, and {folder} is not in one ({cause}); {remedy}"
            ))
        };
        if !folder.is_dir() {
            return Err(outside("it is not a folder"));
        }
        let git = Git::new(folder, withheld);
        let places = ["--show-toplevel", "--show-prefix", "--git-common-dir", "--git-path", "index"];
        let question = [&["rev-parse", "--path-format=absolute", "--show-object-format"], &places[..]].concat();
        let (places, head, settings) = tokio::join!(
            git.run(&question),
            git.ask(&["rev-parse", "-q", "--verify", "HEAD^{commit}"]),
            git.ask(&["config", "-z", "--get-regexp", SETTINGS]),
        );
        let places =
            places.map_err(|error| if error.is(Reason::GitFailed) { outside(error.message()) } else { error })?;
        let places: Vec<_> = str::from_utf8(&places).unwrap_or_default().lines().collect();
        let [object_format, top, place, common, index] = places[..] else {
            return Err(Reason::GitFailed.error(format!(
                "{} cannot be copied: that takes git 2.38 or later, and a path that is one line of UTF-8",
                folder.display()
            )));
        };
        let (head, settings) = (head?, git::text(&settings?.output));
        // A key with no value is true.
        let settings = settings.split_terminator('\0').map(|pair| pair.split_once('\n').unwrap_or((pair, "true")));
        Ok(Self {
            top: top.into(),
            place: place.into(),
            common: common.into(),
            index: index.into(),
            object_format: object_format.to_owned(),
            head: head.yes.then(|| git::line(&head.output)),
            settings: settings.map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
        })
    }

    pub fn git(&self, withheld: &[String]) -> Git {
        Git::new(&self.top, withheld)
    }

    /// Lets a git of Callboard's own work on the user's files, and read the user's objects.
    pub fn lend(&self, own: Git) -> Git {
        let objects = quoted(&path_for_git(&self.common.join("objects")));
        self.set_on(own).env("GIT_ALTERNATE_OBJECT_DIRECTORIES", &objects)
    }

    pub fn set_on(&self, own: Git) -> Git {
        self.settings.iter().fold(own, |git, (key, value)| git.set(key, value))
    }

    /// The settings that hold in a copy too, as text for a config file.
    pub fn config(&self) -> String {
        let settings = self.settings.iter().filter(|(key, _)| !OF_THE_DISK.contains(&key.as_str()));
        let settings = settings.filter_map(|(key, value)| Some((key.split_once('.')?, quoted(value))));
        settings.map(|((section, name), value)| format!("[{section}]\n\t{name} = {value}\n")).collect()
    }

    /// Copies the index, whose times spare git from reading the files that have not changed.
    pub fn copy_index(&self, to: &Path) -> io::Result<()> {
        let Some(mut index) = absent_is_none(File::open(&self.index))? else { return Ok(()) };
        let mut copy = File::create(to)?;
        io::copy(&mut index, &mut copy)?;
        // Git doubts the entries that are as young as the index itself.
        copy.set_modified(index.metadata()?.modified()?)?;
        // A split index has its other half beside it.
        for entry in self.index.with_file_name("").read_dir()?.flatten() {
            if entry.file_name().to_string_lossy().starts_with("sharedindex.") {
                absent_is_none(fs::copy(entry.path(), to.with_file_name(entry.file_name())))?;
            }
        }
        Ok(())
    }

    /// Gives a new git folder the rules for files, and the place where a shallow history ends.
    pub fn copy_rules(&self, to: &Path) -> io::Result<()> {
        fs::create_dir_all(to.join("info"))?;
        for name in ["info/exclude", "info/attributes", "shallow"] {
            absent_is_none(fs::copy(self.common.join(name), to.join(name)))?;
        }
        Ok(())
    }
}

/// Gives `to` the objects in `from`, and those that `from` borrows, which could vanish in the lender's `git gc`.
pub(super) fn link_objects(from: &Path, to: &Path, depth: usize) -> io::Result<()> {
    let mut names: Vec<_> = from.read_dir()?.flatten().map(|entry| entry.file_name()).collect();
    // Packs come last, since a `git gc` that runs now moves loose objects into them.
    names.retain(|name| name.len() == 2);
    names.push("pack".into());
    for name in names {
        let Some(entries) = absent_is_none(from.join(&name).read_dir())? else { continue };
        let folder = to.join(name);
        fs::create_dir_all(&folder)?;
        for entry in entries.flatten() {
            let name = entry.file_name();
            if ["tmp_", ".tmp", "multi-pack-index"].iter().any(|start| name.to_string_lossy().starts_with(start)) {
                continue;
            }
            let (object, link) = (entry.path(), folder.join(name));
            // Links do not cross file systems.
            if fs::hard_link(&object, &link).is_err() && !link.exists() {
                absent_is_none(fs::copy(object, link))?;
            }
        }
    }
    let lenders = absent_is_none(fs::read_to_string(from.join("info/alternates")))?.unwrap_or_default();
    for lender in lenders.lines().filter(|line| depth < MAX_LENDERS && !line.is_empty() && !line.starts_with('#')) {
        absent_is_none(link_objects(&from.join(lender), to, depth + 1))?;
    }
    Ok(())
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}
