//! MCP on a child's stdin and stdout.

use std::sync::Arc;

use futures::FutureExt;
use tokio::{
    io::{AsyncWriteExt, BufReader},
    process::ChildStdin,
    sync::{mpsc, oneshot},
};

use super::line::{self, Ending, Line, MAX_MESSAGE_BYTES, Trouble};
use crate::{
    process::{Process, Spawned},
    workers::rpc::{
        Incoming,
        frame::{self, Frame},
    },
};

/// Messages that wait to be written. Past it senders wait too.
const OUTBOX: usize = 64;

type Outgoing = (Vec<u8>, oneshot::Sender<()>);

/// The child's stdin is closed when the connection ends.
pub(super) fn open(Spawned { process, stdin, stdout }: Spawned, ending: &Ending) -> (Line, Arc<Process>) {
    let (process, (outbox, queue)) = (Arc::new(process), mpsc::channel::<Outgoing>(OUTBOX));
    let closing = ending.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = write_all(queue, stdin) => {}
            () = closing.wait() => {}
        }
    });
    let send = move |message| {
        let outbox = outbox.clone();
        async move {
            let mut line = serde_json::to_vec(&message).map_err(|error| Trouble::Foreign(error.to_string()))?;
            line.push(b'\n');
            let (written, done) = oneshot::channel();
            outbox.send((line, written)).await.map_err(|_| Trouble::Unwritable)?;
            done.await.map_err(|_| Trouble::Unwritable)
        }
        .boxed()
    };
    let (child, cause) = (process.clone(), ending.clone());
    let read = |inbox: mpsc::Sender<_>| async move {
        let mut stdout = BufReader::with_capacity(64 << 10, stdout);
        while let Some(frame) = frame::read(&mut stdout, MAX_MESSAGE_BYTES).await {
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

/// One task writes, so that a sender who gives up never leaves half a line.
async fn write_all(mut queue: mpsc::Receiver<Outgoing>, mut stdin: ChildStdin) -> std::io::Result<()> {
    while let Some((line, written)) = queue.recv().await {
        stdin.write_all(&line).await?;
        let _ = written.send(());
    }
    Ok(())
}
