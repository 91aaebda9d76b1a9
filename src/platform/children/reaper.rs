//! The reaper process.
//!
//! Its stdin is a socket to the parent. Over it come the child's stdin, as a descriptor, and the [`Launch`]; back go
//! [`Report`]s. The end of that socket, whatever the cause, is the order to stop.
//!
//! On Linux it signals only its own children. It alone reaps them, so their ids cannot have passed to a stranger. When
//! one dies, that one's children become the reaper's, and so the whole tree is reached. macOS has no such adoption, so
//! there it keeps track of its [`Kin`].

use std::{
    collections::HashSet,
    fs::File,
    io::{self, BufRead, IoSliceMut, Write},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use rustix::{
    net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg},
    process::{Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group, setsid, wait},
};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    signal::unix::{SignalKind, signal},
    time::{Instant, sleep, timeout},
};

use super::{
    GIVE_UP_AFTER, KILL_AFTER, Launch, SWEEP_INTERVAL, TERMINATE_AFTER,
    kin::{Kin, LOOK_INTERVAL},
    table::{self, Entry},
};
use crate::platform::own;

/// The reaper's `argv[0]`. It names neither Callboard nor the child, so killing either by name spares the reaper.
pub(super) const NAME: &str = "cb-reaper";

/// A fact about the executable, so it is the same for every runtime in the process.
static AVAILABLE: AtomicBool = AtomicBool::new(false);

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    /// There is no entry if the child has gone already.
    Started {
        pid: u32,
        entry: Option<Entry>,
    },
    Failed {
        errno: Option<i32>,
        message: String,
    },
    Exited {
        wait_status: i32,
    },
}

pub(super) fn is_available() -> bool {
    AVAILABLE.load(Ordering::Relaxed)
}

#[expect(clippy::exit, reason = "this process was started to be the reaper and nothing else")]
pub(super) fn run_if_asked() {
    if std::env::args_os().next().is_some_and(|name| name == NAME) {
        std::process::exit(i32::from(run().is_err()));
    }
    // A /proc that belongs to another pid namespace would give the reaper strangers' ids.
    let proc_is_ours = || std::fs::read_link("/proc/self").is_ok_and(|own| own == std::process::id().to_string());
    AVAILABLE.store(!cfg!(target_os = "linux") || proc_is_ours(), Ordering::Relaxed);
}

fn run() -> io::Result<()> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let result = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(serve(&socket));
    if let Err(error) = &result {
        socket.write_all(&Report::Failed { errno: error.raw_os_error(), message: error.to_string() }.line())?;
    }
    result
}

async fn serve(socket: &UnixStream) -> io::Result<()> {
    let stdin = receive_descriptor(socket)?;
    let mut line = String::new();
    io::BufReader::new(socket).read_line(&mut line)?;
    let launch: Launch = serde_json::from_str(&line)?;

    // A session of its own keeps the terminal's signals, and those for the parent's group, away from the reaper.
    setsid()?;
    let kin = (!adopts_orphans()).then(|| Kin::of(getpid().as_raw_pid()));
    own::call_itself(NAME);
    let mut deaths = signal(SignalKind::child())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let null = File::options().write(true).open("/dev/null")?;
    socket.set_nonblocking(true)?;
    let mut socket = tokio::net::UnixStream::from_std(socket.try_clone()?)?;
    let (mut orders, reports) = socket.split();

    #[cfg(target_os = "linux")]
    if launch.is_jailed {
        crate::platform::jail::leave_abstract_sockets()?;
    }
    let child = Pid::from_child(&launch.command().envs(kin.iter().map(|kin| (&kin.mark, "1"))).stdin(stdin).spawn()?);
    // Nothing below may return early. The pipes must end when the child's family closes them.
    let _ = rustix::stdio::dup2_stdout(&null);
    let _ = rustix::stdio::dup2_stderr(&null);
    let mut family = Family { child: Some(child), reports, kin, killed_group: None, warned: HashSet::new() };
    let pid = child.as_raw_pid();
    family.report(Report::Started { pid: pid.unsigned_abs(), entry: table::read(pid) }).await;

    while family.child.is_some() {
        tokio::select! {
            _ = deaths.recv() => drop(family.reap().await),
            () = sleep(LOOK_INTERVAL), if family.kin.is_some() => family.kin.iter_mut().for_each(|kin| kin.look(table::all(None))),
            _ = orders.read_u8() => break,
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = hangup.recv() => break,
        }
    }
    let start = Instant::now();
    while start.elapsed() < GIVE_UP_AFTER {
        let has_children = family.reap().await;
        if family.child.is_some() && start.elapsed() < TERMINATE_AFTER {
            // The child may still leave by itself. Without adoption, its descendants must be seen before it does.
            family.kin.iter_mut().for_each(|kin| kin.look(table::all(Some(&kin.mark))));
        } else {
            let eldest = family.eldest(has_children);
            if !has_children && eldest.is_empty() {
                break;
            }
            family.sweep(eldest, start.elapsed());
        }
        let _ = timeout(SWEEP_INTERVAL, deaths.recv()).await;
    }
    Ok(())
}

/// Asks for the orphans of its descendants. The variable has Linux do without, so that the way of macOS is tested there.
fn adopts_orphans() -> bool {
    #[cfg(target_os = "linux")]
    return std::env::var_os("CALLBOARD_NO_ADOPTION").is_none()
        && rustix::process::set_child_subreaper(Some(getpid())).is_ok();
    #[cfg(not(target_os = "linux"))]
    return false;
}

fn receive_descriptor(socket: &UnixStream) -> io::Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty())?;
    let descriptor = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    // The copy is closed on exec, which macOS cannot ask of the original.
    descriptor.ok_or_else(|| io::Error::other("the reaper was given no stdin for its child"))?.try_clone()
}

struct Family<'a> {
    /// The program itself, until it is reaped.
    child: Option<Pid>,
    reports: tokio::net::unix::WriteHalf<'a>,
    /// Its descendants, if it cannot adopt them.
    kin: Option<Kin>,
    /// The program's process group, once the program has died of `SIGKILL`. A launcher shares it with the real
    /// agent, which must not go on working and answering in the dead one's name.
    killed_group: Option<i32>,
    /// Who has had `SIGTERM`. Many programs take a second one as an order to skip their clean-up.
    warned: HashSet<Pid>,
}

impl Family<'_> {
    /// Collects the dead, and says whether a child is left.
    async fn reap(&mut self) -> bool {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if self.child == Some(pid) => {
                    self.child = None;
                    let killed = status.terminating_signal() == Some(Signal::KILL.as_raw());
                    self.killed_group = killed.then_some(pid.as_raw_pid());
                    self.report(Report::Exited { wait_status: status.as_raw() }).await;
                }
                Ok(Some(_)) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    /// The descendants that have no parent but the reaper.
    fn eldest(&mut self, has_children: bool) -> Vec<Entry> {
        match &mut self.kin {
            Some(kin) => {
                kin.look(table::all(Some(&kin.mark)));
                kin.eldest()
            }
            None if has_children => {
                let own = getpid().as_raw_pid();
                table::all(None).into_iter().filter(|entry| entry.parent == own).collect()
            }
            None => Vec::new(),
        }
    }

    fn sweep(&mut self, eldest: Vec<Entry>, elapsed: Duration) {
        for (pid, group) in eldest.iter().filter_map(|entry| Some((Pid::from_raw(entry.pid)?, entry.group))) {
            // A group with our child's id was made by that child, so its members are descendants too.
            if elapsed >= KILL_AFTER || self.killed_group == Some(group) {
                let _ = kill_process_group(pid, Signal::KILL);
                let _ = kill_process(pid, Signal::KILL);
            } else if self.warned.insert(pid) {
                let _ = kill_process_group(pid, Signal::TERM).or_else(|_| kill_process(pid, Signal::TERM));
            }
        }
    }

    /// The parent may be dead, and then nobody needs to know.
    async fn report(&mut self, report: Report) {
        let _ = self.reports.write_all(&report.line()).await;
    }
}

impl Report {
    fn line(&self) -> Vec<u8> {
        let mut line = serde_json::to_vec(self).unwrap_or_default();
        line.push(b'\n');
        line
    }
}
