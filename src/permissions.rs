//! Rules that answer an agent's requests, and the sandbox that holds its programs.
//!
//! ```no_run
//! use callboard::{
//!     NewSession, Runtime,
//!     permissions::{Rules, SandboxMode},
//!     workers::Worker,
//! };
//!
//! # async fn review() -> callboard::Result<()> {
//! let rules = Rules::default().allowing("edit(src/**)")?.allowing("execute(cargo *)")?.denying("execute(git push *)")?;
//! let codex = Worker::new("codex", "codex-acp").configure(|config| {
//!     (config.rules, config.sandbox) = (rules, SandboxMode::Workspace.into());
//! });
//! let runtime = Runtime::builder().worker(codex).start().await?;
//!
//! let reviewer = NewSession::from("codex").with_cwd("/srv/project").with_sandbox(SandboxMode::ReadOnly);
//! let review = runtime.delegate(reviewer, "Review the last commit").await?;
//! # Ok(())
//! # }
//! ```

pub use callboard_actors::{
    Rule, Rules, Sandbox, SandboxMode,
    rules::{Ruling, Verdict},
};
