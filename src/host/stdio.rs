//! MCP on a child's stdin and stdout.

use std::sync::Arc;

use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc;

use super::line::{self, Ending, Line, Trouble};
use crate::{
    process::{Process, Spawned},
    wire::{
        json,
        rpc::{self, Incoming, frame::Frame},
    },
};

/// The child's stdin is closed when the connection ends.
pub(super) fn open(Spawned { process, stdin, stdout, .. }: Spawned, ending: &Ending) -> (Line, Arc<Process>) {
    let (process, (peer, mut stdout)) = (Arc::new(process), rpc::connect(stdout, stdin));
    let (closing, writer) = (ending.clone(), peer.clone());
    tokio::spawn(async move { closing.wait().map(|()| writer.hang_up()).await });
    let send = move |message| {
        let peer = peer.clone();
        async move { peer.write(json(&message)).await.map(drop).ok_or(Trouble::Unwritable) }.boxed()
    };
    let (child, cause) = (process.clone(), ending.clone());
    let read = |inbox: mpsc::Sender<_>| async move {
        while let Some(frame) = stdout.frames.next().await {
            match frame {
                // It may be an answer that somebody waits for, and there is no telling who.
                Frame::Incoming(Incoming::Oversize(head)) if head.starts_with('{') => {
                    return cause.explain(Trouble::TooLarge);
                }
                Frame::Incoming(Incoming::Noise(head) | Incoming::Oversize(head)) => child.note_stdout(&head),
                frame => {
                    if let Some(message) = line::message(frame) {
                        let _ = inbox.send(message).await;
                    }
                }
            }
        }
    };
    (Line::new(send, read, ending.clone()), process)
}
