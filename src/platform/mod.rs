//! All that differs between operating systems. No other module asks which one it runs on.

pub(crate) mod children;
#[cfg(feature = "cli")]
pub(crate) mod detach;
pub(crate) mod disk;
pub(crate) mod exact;
pub(crate) mod files;
pub(crate) mod jail;
pub(crate) mod net;
#[cfg(any(unix, feature = "cli"))]
pub(crate) mod own;
pub(crate) mod shell;
#[cfg(feature = "cli")]
pub(crate) mod signals;
#[cfg(feature = "cli")]
pub(crate) mod stdio;
#[cfg(feature = "cli")]
pub(crate) mod tty;
#[cfg(windows)]
mod win32;
