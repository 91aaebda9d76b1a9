//! The terminal as a device.

/// The terminal itself, which is there even when stdin is a pipe.
///
/// It is polled: a thread blocked in a read would outlive a withdrawn question, and take the next line typed.
#[cfg(unix)]
pub(crate) struct Keyboard(std::fs::File);

#[cfg(unix)]
impl Keyboard {
    const POLL: std::time::Duration = std::time::Duration::from_millis(25);

    pub fn open() -> Option<Self> {
        use rustix::fs::{Mode, OFlags};
        let tty = rustix::fs::open("/dev/tty", OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty());
        let mut tty = std::fs::File::from(tty.ok()?);
        // What was typed before the question was shown is no answer to it.
        let _ = std::io::copy(&mut tty, &mut std::io::sink());
        Some(Self(tty))
    }

    pub async fn line(&mut self) -> Option<String> {
        use std::io::{ErrorKind, Read};
        let mut line = [0; 4096];
        loop {
            match self.0.read(&mut line) {
                Ok(length @ 1..) => return Some(String::from_utf8_lossy(&line[..length]).into_owned()),
                Err(error) if error.kind() == ErrorKind::WouldBlock => tokio::time::sleep(Self::POLL).await,
                Ok(0) | Err(_) => return None,
            }
        }
    }
}

#[cfg(not(unix))]
pub(crate) struct Keyboard;

#[cfg(not(unix))]
impl Keyboard {
    pub fn open() -> Option<Self> {
        std::io::IsTerminal::is_terminal(&std::io::stdin()).then_some(Self)
    }

    pub async fn line(&mut self) -> Option<String> {
        tokio::task::spawn_blocking(|| std::io::stdin().lines().next()?.ok()).await.ok()?
    }
}

/// The modes of the terminal on stdin, as they were once.
pub(crate) struct Modes(#[cfg(unix)] rustix::termios::Termios);

#[cfg(unix)]
impl Modes {
    pub fn now() -> Option<Self> {
        rustix::termios::tcgetattr(std::io::stdin()).ok().map(Self)
    }

    pub fn restore(&self) {
        let _ = rustix::termios::tcsetattr(std::io::stdin(), rustix::termios::OptionalActions::Now, &self.0);
    }
}

#[cfg(not(unix))]
impl Modes {
    pub fn now() -> Option<Self> {
        None
    }

    pub fn restore(&self) {}
}
