//! The table where there is no `/proc`.

use rustix::process::{Pid, getpgid};
use sysinfo::{Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::{Entry, names};

pub fn all(mark: Option<&str>) -> Vec<Entry> {
    entries(ProcessesToUpdate::All, mark)
}

pub fn read(pid: i32) -> Option<Entry> {
    entries(ProcessesToUpdate::Some(&[sysinfo::Pid::from_u32(pid.unsigned_abs())]), None).pop()
}

fn entries(which: ProcessesToUpdate<'_>, mark: Option<&str>) -> Vec<Entry> {
    let variables = if mark.is_some() { UpdateKind::Always } else { UpdateKind::Never };
    let mut system = System::new();
    system.refresh_processes_specifics(
        which,
        true,
        ProcessRefreshKind::nothing().without_tasks().with_environ(variables),
    );
    system.processes().values().filter_map(|process| entry(process, mark)).collect()
}

fn entry(process: &Process, mark: Option<&str>) -> Option<Entry> {
    let id = |pid: sysinfo::Pid| pid.as_u32().cast_signed();
    let pid = id(process.pid());
    let session = id(process.session_id()?);
    // What init starts directly, as in a container, is in session 0. Its group may be 0 too, which rustix cannot return.
    let group = if session == 0 { 0 } else { getpgid(Some(Pid::from_raw(pid)?)).ok()?.as_raw_pid() };
    Some(Entry {
        pid,
        parent: process.parent().map_or(0, id),
        group,
        session,
        started: process.start_time(),
        is_dead: process.status() == ProcessStatus::Zombie,
        is_marked: mark.is_some_and(|mark| process.environ().iter().any(|it| names(it.as_encoded_bytes(), mark))),
    })
}

#[cfg(test)]
mod tests {
    use std::{
        io::Read,
        os::unix::process::CommandExt,
        process::{Command, Stdio},
    };

    use super::*;

    #[test]
    fn a_child_is_listed_with_its_parent_its_group_and_its_mark() {
        let mut command = Command::new("sh");
        command.args(["-c", "echo; read line"]).env("TABLE_TEST", "1").process_group(0);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let pid = child.id().cast_signed();
        let found = |mark| all(Some(mark)).into_iter().find(|entry| entry.pid == pid).unwrap();
        let entry = found("TABLE_TEST");
        let group = if entry.session == 0 { 0 } else { pid };
        assert_eq!((entry.parent, entry.group), (std::process::id().cast_signed(), group));
        // macOS hides the variables of its own programs.
        assert!((entry.is_marked || cfg!(target_os = "macos")) && !found("TABLE").is_marked);
        assert_eq!(read(pid), Some(Entry { is_marked: false, ..entry }));
        child.wait().unwrap();
        assert_eq!(read(pid), None);
    }
}
