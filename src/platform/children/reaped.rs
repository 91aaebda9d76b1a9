//! Starting a child under a reaper: the parent's side of [`super::reaper`].

use std::{
    io::{self, IoSlice, PipeReader},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, OwnedFd},
        unix::{net::UnixStream, process::ExitStatusExt},
    },
    process::{ExitStatus, Stdio},
};

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::unix::OwnedReadHalf,
    process::Command,
};

use super::{
    Exit, Keeper, Launch, Running,
    reaper::{NAME, Report},
    table::Entry,
};
use crate::platform::own;

pub(super) async fn start(launch: &Launch, stdin: PipeReader, keeper: Keeper) -> io::Result<Running> {
    let (socket, reapers_socket) = UnixStream::pair()?;
    send_descriptor(&socket, stdin.into())?;
    socket.set_nonblocking(true)?;
    let (reports, mut orders) = tokio::net::UnixStream::from_std(socket)?.into_split();
    let mut reports = BufReader::new(reports).lines();

    let mut reaper = Command::from(own::program(NAME)?)
        .stdin(OwnedFd::from(reapers_socket))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    orders.write_all((serde_json::to_string(launch)? + "\n").as_bytes()).await?;
    let (pid, child, stdout, stderr) = match (next(&mut reports).await, reaper.stdout.take(), reaper.stderr.take()) {
        (Some(Report::Started { pid, entry }), Some(stdout), Some(stderr)) => (pid, entry, stdout, stderr),
        (Some(Report::Failed { errno, message }), ..) => {
            let _ = reaper.wait().await;
            return Err(errno.map_or_else(|| io::Error::other(message), io::Error::from_raw_os_error));
        }
        _ => return Err(io::Error::other("its reaper ended at once")),
    };

    tokio::spawn(async move {
        let report = tokio::select! {
            report = next(&mut reports) => report,
            () = keeper.stop.cancelled() => {
                drop(orders);
                next(&mut reports).await
            }
        };
        let status = match report {
            Some(Report::Exited { wait_status }) => Some(ExitStatus::from_raw(wait_status)),
            _ => {
                let _ = tokio::task::spawn_blocking(move || child.map(Entry::kill_tree)).await;
                None
            }
        };
        keeper.exit.send_replace(Some(Exit(status)));
        let _ = reaper.wait().await;
    });
    Ok(Running { pid, stdout, stderr })
}

async fn next(reports: &mut Lines<BufReader<OwnedReadHalf>>) -> Option<Report> {
    serde_json::from_str(&reports.next_line().await.ok()??).ok()
}

fn send_descriptor(socket: &UnixStream, descriptor: OwnedFd) -> io::Result<()> {
    let descriptors = [descriptor.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}
