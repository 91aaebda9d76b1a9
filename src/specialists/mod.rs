//! Specialists: named capabilities with typed input and output.
//!
//! Every runtime has the twelve that reason, which run on any agent. [`Integrations`] has the three that reach
//! outside, and a runtime made from a [`Config`](crate::Config) has those too. One of your own is a prompt or a function:
//!
//! ```
//! use callboard::{Runtime, specialists::Specialist};
//! use serde_json::json;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> callboard::Result<()> {
//! let count = Specialist::function("count", |call| async move {
//!     Ok(json!({"words": call.input()["text"].as_str().unwrap_or_default().split_whitespace().count()}))
//! });
//! let count = count.with_input(json!({"properties": {"text": {"type": "string"}}, "required": ["text"]}));
//! let runtime = Runtime::builder().specialist(count).start().await?;
//!
//! assert_eq!(runtime.call_specialist("count", json!({"text": "break a leg"})).await?["words"], 3);
//! # Ok(())
//! # }
//! ```

mod act;
mod fetch;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod github;
mod hacker_news;
mod mcp_call;
mod site;

use std::sync::Arc;

pub use callboard_actors::flow::{Call, Options, Specialist};

pub use crate::config::integrations::Integrations;

impl Integrations {
    /// `fetch`, `act` and `mcp_call`, for [`Builder::specialists`](crate::Builder::specialists). Nothing is contacted
    /// until one is called.
    pub fn specialists(self) -> Vec<Specialist> {
        self.withholding(Vec::new())
    }

    /// A server that `mcp_call` starts does not inherit the variables in `withheld`.
    pub(crate) fn withholding(self, withheld: Vec<String>) -> Vec<Specialist> {
        let github = Arc::new(github::GitHub::new(self.github));
        let news = hacker_news::HackerNews::new(self.hacker_news);
        vec![
            fetch::specialist(github.clone(), news),
            act::specialist(github, self.act),
            mcp_call::specialist(self.mcp_call, withheld),
        ]
    }
}
