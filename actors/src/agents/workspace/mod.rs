//! Isolated workspaces and checks, which wrap the turn of any agent.

mod copies;

pub use copies::ChangedFile;
#[doc(hidden)]
pub use copies::Copies;
