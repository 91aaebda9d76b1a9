//! A child and its job object. Every descendant is in the job, and Windows ends them all when its one handle closes,
//! which happens however this process ends.

use std::io;

use tokio::{
    process::{Child, Command},
    time::{sleep, timeout},
};
use windows_sys::Win32::System::Threading::{CREATE_NO_WINDOW, CREATE_SUSPENDED};

use super::{GIVE_UP_AFTER, KILL_AFTER, SWEEP_INTERVAL};
use crate::platform::win32::{self, Job};

pub(super) struct Family {
    pub child: Child,
    job: Job,
}

impl Family {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let job = Job::new()?;
        // It is suspended until it is in the job, or it could start something outside. With a console of its own, which
        // has no window, it does not get the Ctrl-C that is meant for us.
        let child = command.creation_flags(CREATE_SUSPENDED | CREATE_NO_WINDOW).spawn()?;
        job.add(&child)?;
        win32::resume(&child)?;
        Ok(Self { child, job })
    }

    /// Ends the job once the child exits or `stop` resolves. There is no signal to warn with, so the child has the whole
    /// time to notice that its stdin has closed.
    pub async fn end(&mut self, stop: impl Future<Output = ()>) {
        tokio::select! {
            _ = self.child.wait() => {}
            () = stop => drop(timeout(KILL_AFTER, self.child.wait()).await),
        }
        self.job.terminate();
        // That only begins it, and a folder cannot be removed while a process is in it.
        let emptied = async {
            while !self.job.is_empty() {
                sleep(SWEEP_INTERVAL / 10).await;
            }
        };
        let _ = timeout(GIVE_UP_AFTER, emptied).await;
    }
}
