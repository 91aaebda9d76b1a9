//! What git would run for the user, outside the sandbox, if an agent could change it.

use std::{
    collections::VecDeque,
    fs,
    path::{Path, PathBuf},
};

use callboard_actors::rules::{Access, Places};

use super::{blocking, unavailable};
use crate::{
    Reason, Result,
    git::{Git, fields},
    platform::files::path_from,
};

/// How far repositories are looked for below a place that can be written.
const MAX_DEPTH: usize = 4;
const MAX_FOLDERS: usize = 20_000;
/// Each takes a mount and a call of git.
const MAX_REPOSITORIES: usize = 100;

/// The git folders, hooks and config files of the repositories in and around the places that can be written.
///
/// A git folder is guarded whole. A new file in it, such as `commondir`, can send git to another config, and a mount
/// can cover only what is there.
pub(super) async fn guarded(places: &Places, is_copy: bool, withheld: &[String]) -> Result<Vec<PathBuf>> {
    let searched = places.clone();
    let tops = blocking(move || tops(&searched, is_copy)).await?;
    let mut guarded = Vec::new();
    for top in tops {
        let git_folder = top.join(".git");
        if git_folder.is_symlink() && places.access(&top) == Some(Access::Write) {
            let cause = format!("{git_folder:?} is a link, which the agent could replace; use an isolated workspace");
            return Err(unavailable(&cause));
        }
        // The user may grant it, so that the agent can commit.
        let is_granted = places.all.contains(&(git_folder.clone(), Access::Write));
        guarded.extend((!is_granted).then(|| git_folder.clone()));
        let (configs, mut hooks) = configured(&top, withheld).await?;
        hooks.push(git_folder.join("hooks"));
        for folder in &hooks {
            if folder.parent().is_some_and(Path::is_dir) && places.access(folder) == Some(Access::Write) {
                let _ = fs::create_dir(folder);
            }
        }
        // Hooks are often links to scripts in the work tree, and those of husky call the ones in the folder above.
        let scripts = hooks.iter().flat_map(|folder| fs::read_dir(folder).into_iter().flatten().flatten());
        let above = hooks.iter().filter(|folder| folder.ends_with("_")).filter_map(|folder| folder.parent());
        // A linked work tree has its git folder elsewhere.
        let beside =
            configs.iter().filter_map(|file| file.parent()).filter(|up| up.join("HEAD").is_file() && !is_granted);
        guarded.extend(above.chain(beside).map(Path::to_owned).chain(scripts.map(|script| script.path())));
        guarded.extend(configs.into_iter().chain(hooks).chain([git_folder.join("config")]));
    }
    Ok(guarded)
}

fn tops(places: &Places, is_copy: bool) -> Result<Vec<PathBuf>> {
    let is_top = |folder: &Path| folder.join(".git").symlink_metadata().is_ok();
    let writable = places.all.iter().filter(|(_, access)| *access == Access::Write).map(|(place, _)| place);
    let starts: Vec<_> = writable.filter(|place| !(is_copy && place.starts_with(&places.root))).collect();
    let mut tops: Vec<_> =
        starts.iter().filter_map(|start| start.ancestors().find(|up| is_top(up))).map(Path::to_owned).collect();
    let mut queue: VecDeque<_> = starts.into_iter().map(|start| (start.clone(), 0)).collect();
    for _ in 0..MAX_FOLDERS {
        let Some((folder, depth)) = queue.pop_front() else { break };
        if is_top(&folder) {
            tops.push(folder.clone());
        }
        let entries = fs::read_dir(folder).into_iter().flatten().flatten().take_while(|_| depth < MAX_DEPTH);
        // Tools keep clones of their own in these, in which the user runs no git.
        let is_searched = |entry: &fs::DirEntry| {
            let name = entry.file_name();
            entry.file_type().is_ok_and(|kind| kind.is_dir())
                && name != "node_modules"
                && !name.as_encoded_bytes().starts_with(b".")
        };
        queue.extend(entries.filter(is_searched).map(|entry| (entry.path(), depth + 1)));
    }
    tops.sort();
    tops.dedup();
    if tops.len() > MAX_REPOSITORIES {
        return Err(unavailable(&format!(
            "it would have to guard over {MAX_REPOSITORIES} repositories; name one as cwd"
        )));
    }
    Ok(tops)
}

/// The files that the repository at `top` takes its config from, and the folders that they name for hooks.
async fn configured(top: &Path, withheld: &[String]) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let listed = match Git::new(top, withheld).run(&["config", "-z", "--list", "--show-origin"]).await {
        // With no git, or a repository that it refuses, no hook runs.
        Err(error) if error.is(Reason::NotInstalled) || error.is(Reason::GitFailed) => Vec::new(),
        listed => listed?,
    };
    let (mut configs, mut hooks) = (Vec::new(), Vec::new());
    for pair in fields(&listed).collect::<Vec<_>>().chunks_exact(2) {
        let Some(file) = pair[0].strip_prefix(b"file:") else { continue };
        configs.push(top.join(path_from(file)));
        hooks.extend(pair[1].strip_prefix(b"core.hookspath\n").map(|path| match path.strip_prefix(b"~/") {
            Some(rest) => std::env::home_dir().unwrap_or_default().join(path_from(rest)),
            None => top.join(path_from(path)),
        }));
    }
    configs.dedup();
    Ok((configs, hooks))
}
