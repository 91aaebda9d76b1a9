//! Running a program in a file system that was laid out for it. On Linux bubblewrap does that, with namespaces.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

/// What a jail has in a place. Wherever nothing is said, it has the machine's files, to read.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Mount {
    Write,
    Read,
    /// Nothing that can be opened.
    Hidden,
    /// A folder that cannot be listed or written, in which no name is found.
    Empty,
    /// An empty folder of its own, which goes with it.
    Private,
    /// A link to there, in a private folder.
    Link(PathBuf),
}

/// A program that exits at once, to try a jail with.
pub(crate) const TRIAL: [&str; 3] = ["/bin/sh", "-c", ":"];

/// What to do when the jailer is there and fails.
pub(crate) const REMEDY: &str = "it takes bubblewrap 0.5 or later, and user namespaces, which a container or \
    AppArmor may forbid";

/// The program that makes jails, or why there is none. It runs unconfined, so `is_trusted` can rule out a folder.
pub(crate) fn jailer(is_trusted: impl Fn(&Path) -> bool) -> Result<PathBuf, &'static str> {
    if !cfg!(target_os = "linux") {
        return Err("Callboard has one only for Linux; run it in a Linux container or virtual machine");
    }
    let mut found = which::which_all("bwrap").into_iter().flatten().filter_map(|path| dunce::canonicalize(&path).ok());
    found.find(|path| is_trusted(path)).ok_or("bwrap is not on PATH; install the package bubblewrap")
}

/// The words that follow the jailer. Of two `mounts` for one place, the later counts.
pub(crate) fn arguments(mounts: &[(PathBuf, Mount)], has_network: bool) -> Vec<OsString> {
    // With process ids of its own it can signal and trace nothing outside, and with a session of its own it cannot type
    // on the terminal. Root needs no user namespace, but would keep the capabilities with which to undo the mounts.
    let fixed = "--unshare-user-try --unshare-pid --unshare-ipc --new-session --die-with-parent --cap-drop ALL \
                 --ro-bind / / --dev /dev --proc /proc";
    let mut words: Vec<OsString> =
        fixed.split(' ').chain((!has_network).then_some("--unshare-net")).map(Into::into).collect();
    // Without this, root could not make a sandbox inside, as Codex does for each command. It lets root mark a file of
    // its own as privileged, which `chmod` does anyway.
    #[cfg(unix)]
    words.extend(
        ["--cap-add", "CAP_SETFCAP"].map(Into::into).into_iter().filter(|_| rustix::process::geteuid().is_root()),
    );
    let mut mounts: Vec<_> = mounts.iter().filter(|(path, _)| path.parent().is_some()).collect();
    mounts.sort_by_key(|(path, _)| path.components().count());
    let mut last = Vec::new();
    for (index, (path, mount)) in mounts.iter().enumerate() {
        let place = || path.as_os_str().to_owned();
        match mount {
            _ if mounts[index + 1..].iter().any(|(later, _)| later == path) => {}
            Mount::Write => words.extend(["--bind".into(), place(), place()]),
            Mount::Read => words.extend(["--ro-bind".into(), place(), place()]),
            Mount::Private => words.extend(["--tmpfs".into(), place()]),
            Mount::Link(target) => words.extend(["--symlink".into(), target.into(), place()]),
            Mount::Hidden | Mount::Empty if path.is_dir() => {
                let is_passed_through = mounts[index + 1..].iter().any(|(deeper, _)| deeper.starts_with(path));
                let mode = if is_passed_through || *mount == Mount::Empty { "0111" } else { "0000" };
                words.extend(["--perms".into(), mode.into(), "--tmpfs".into(), place()]);
                last.extend(["--remount-ro".into(), place()]);
            }
            // No device can be opened on such a mount, so a read fails, and does not find an empty file.
            Mount::Hidden | Mount::Empty => words.extend(["--ro-bind".into(), "/dev/null".into(), place()]),
        }
    }
    words.extend(last);
    words
}

/// The words between those and a program that is to start in `cwd`. The loader's variables move there from `env`: with
/// them the jailer itself, which nothing holds, could load a library that an agent wrote.
pub(crate) fn starting_in(cwd: &Path, env: &mut Vec<(OsString, OsString)>) -> Vec<OsString> {
    let for_loader = env.extract_if(.., |(name, _)| name.as_encoded_bytes().starts_with(b"LD_"));
    let set = for_loader.flat_map(|(name, value)| ["--setenv".into(), name, value]);
    set.chain(["--chdir".into(), cwd.into(), "--".into()]).collect()
}

/// Abstract sockets, such as that of an X server, belong to the network and not to the file system. So where a jail has
/// the network, only Landlock keeps it from those outside.
#[cfg(target_os = "linux")]
fn without_abstract_sockets() -> Option<landlock::RulesetCreated> {
    use landlock::{CompatLevel, Compatible, Ruleset, RulesetAttr, Scope};
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    ruleset.scope(Scope::AbstractUnixSocket).ok()?.create().ok()
}

/// Cuts this process and its children off from them, if the kernel can.
#[cfg(target_os = "linux")]
pub(super) fn leave_abstract_sockets() -> std::io::Result<()> {
    without_abstract_sockets().map_or(Ok(()), |rules| rules.restrict_self().map(drop).map_err(std::io::Error::other))
}

/// Whether it can, which it does from Linux 6.12.
#[cfg(feature = "cli")]
pub(crate) fn shuts_abstract_sockets() -> bool {
    #[cfg(target_os = "linux")]
    return without_abstract_sockets().is_some();
    #[cfg(not(target_os = "linux"))]
    return false;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loaders_variables_reach_the_program_and_not_the_jailer() {
        let mut env = vec![("LD_LIBRARY_PATH".into(), "lib:".into()), ("HOME".into(), "/h".into())];
        assert_eq!(
            starting_in("/p".as_ref(), &mut env),
            ["--setenv", "LD_LIBRARY_PATH", "lib:", "--chdir", "/p", "--"]
        );
        assert_eq!(env, [("HOME".into(), "/h".into())]);
    }
}
