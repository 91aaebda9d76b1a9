//! From the places of a confinement to the mounts that enforce them.

use std::{
    env,
    fs::File,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use callboard_actors::rules::{Access, Places, resolve};

use crate::{platform::jail::Mount, process::Program};

pub(super) const TEMP: &str = "/tmp";
/// What `TMPDIR` names. It must hold nothing that was there before: Codex runs no command in its own sandbox if its
/// state is in there.
pub(super) const OWN_TEMP: &str = "/tmp/callboard-temp";
/// A read-only mount does not stop a connection to a socket. Those of Docker, systemd, D-Bus, tmux and key agents are
/// kept here or in `TEMP`, and each would act for the agent outside its sandbox.
const RUN: &str = "/run";
/// Links into `RUN`, or folders there, without which names do not resolve or NixOS has no programs.
const SYSTEM: [&str; 3] = ["/etc/resolv.conf", "/run/current-system", "/run/opengl-driver"];

pub(super) struct Layout(Vec<(PathBuf, Mount)>);

/// The paths that `program` is told of, which it must still find if they are in a folder that is replaced.
pub(super) fn needed(program: &Program, cwd: &Path, root: &Path) -> Vec<PathBuf> {
    let inherited = ["PATH", "HOME"].into_iter().filter_map(|name| env::var(name).ok());
    let values: Vec<_> = program.env.values().cloned().chain(inherited).collect();
    let listed = values.iter().flat_map(env::split_paths);
    let words = program.args.iter().flat_map(|word| word.split([' ', '=', '"', '\'', ';'])).map(PathBuf::from);
    let own = program.locate(program.cwd.as_deref().unwrap_or(cwd)).ok();
    // A linked work tree names its git folder in a file.
    let link = root.ancestors().map(|up| up.join(".git")).find(|git| git.exists()).filter(|git| git.is_file());
    let git = link.and_then(|link| Some(link.with_file_name(first_line(&link)?.strip_prefix("gitdir: ")?.trim_end())));
    let named = listed.chain(words).chain(own).chain(git).chain([cwd.to_owned()]).chain(SYSTEM.map(PathBuf::from));
    named.filter(|path| path.is_absolute()).flat_map(|path| resolve(&path).into_iter().chain([path])).collect()
}

fn first_line(file: &Path) -> Option<String> {
    BufReader::new(File::open(file).ok()?.take(4096)).lines().next()?.ok()
}

impl Layout {
    pub fn new(places: &Places, needed: &[PathBuf]) -> Self {
        let replaced = [TEMP, RUN].map(PathBuf::from).into_iter().filter(|folder| folder.is_dir());
        let mut layout = Self(replaced.map(|folder| (folder, Mount::Private)).collect());
        layout.add(Path::new(OWN_TEMP), Mount::Private);
        for path in needed.iter().chain([&places.root]) {
            layout.keep(path, places);
        }
        let present = places.all.iter().filter(|(path, _)| path.exists());
        layout.0.extend(present.filter_map(|(path, access)| match access {
            Access::Write => Some((path.clone(), Mount::Write)),
            Access::Read => Some((path.clone(), Mount::Read)),
            // What is inside a hidden folder needs no hiding, and a mount there would show its name.
            Access::Hidden => (!places.is_buried(path)).then(|| (path.clone(), Mount::Hidden)),
        }));
        layout
    }

    /// Brings back, to be read, what holds `path` in a folder that was replaced.
    fn keep(&mut self, path: &Path, places: &Places) {
        let mut from_top: Vec<_> = path.ancestors().collect();
        from_top.reverse();
        let kept = match from_top[..] {
            _ if from_top.iter().any(|part| part.ends_with("..")) => return,
            [_, top, first, ..] if top == Path::new(TEMP) => first,
            [_, top, _, ..] if top == Path::new(RUN) => {
                from_top.iter().find(|up| up.is_symlink()).map_or(path, |up| *up)
            }
            _ => return,
        };
        if kept.exists() && self.at(kept) == Some(&Mount::Private) && places.access(kept) != Some(Access::Hidden) {
            // A mount would follow the link, and show what is hidden under its real name.
            self.add(kept, kept.read_link().map_or(Mount::Read, Mount::Link));
        }
    }

    /// Has the hidden folder at `path` answer that nothing is in it, and not that the question is forbidden.
    pub fn empty(&mut self, path: &Path) {
        if let Some(real) = resolve(path).filter(|real| real.is_dir())
            && self.holding(&real) == Some(&(real.clone(), Mount::Hidden))
        {
            self.add(&real, Mount::Empty);
        }
    }

    pub fn add(&mut self, path: &Path, mount: Mount) {
        self.0.push((path.to_owned(), mount));
    }

    /// The mount that holds `path`, which has no links in it.
    pub fn at(&self, path: &Path) -> Option<&Mount> {
        self.holding(path).map(|(_, mount)| mount)
    }

    fn holding(&self, path: &Path) -> Option<&(PathBuf, Mount)> {
        self.0.iter().filter(|(place, _)| path.starts_with(place)).max_by_key(|(place, _)| place.components().count())
    }

    /// Takes away the right to write wherever `path` leads, if anything is there.
    pub fn guard(&mut self, path: &Path) {
        if let Ok(real) = dunce::canonicalize(path)
            && self.at(&real) == Some(&Mount::Write)
        {
            self.add(&real, Mount::Read);
        }
    }

    /// A mount point cannot be renamed, but the folders above it can, and another could then take their place. So those
    /// that are writable become mount points too.
    pub fn finish(mut self) -> Vec<(PathBuf, Mount)> {
        let restricted: Vec<_> = self.0.iter().filter(|(_, mount)| *mount != Mount::Write).cloned().collect();
        for above in restricted.iter().flat_map(|(path, _)| path.ancestors().skip(1)) {
            if self.holding(above).is_some_and(|(place, mount)| *mount == Mount::Write && place != above) {
                self.add(above, Mount::Write);
            }
        }
        self.0
    }
}
