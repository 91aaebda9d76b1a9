//! Headers that a command of the user's prints.

use std::{path::PathBuf, time::Duration};

use indexmap::IndexMap;
use reqwest::header::HeaderMap;
use secrecy::SecretString;
use tokio::{io::AsyncReadExt, sync::Mutex, time::timeout};

use crate::{
    config::servers::header_map,
    process::{self, Program, Spawned},
};

const DEADLINE: Duration = Duration::from_secs(10);
const MAX_BYTES: u64 = 64 << 10;

pub(super) struct Helper {
    program: Program,
    /// Held while it runs, so that requests which were refused together share one run.
    printed: Mutex<Option<HeaderMap>>,
}

impl Helper {
    pub fn new(line: &str, server: &str, url: &str, cwd: Option<PathBuf>, withheld: &[String]) -> Self {
        // Helpers that were written for Claude Code look for these.
        let env = [("CLAUDE_CODE_MCP_SERVER_NAME", server), ("CLAUDE_CODE_MCP_SERVER_URL", url)];
        let env = env.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        Self {
            program: Program { env, cwd, withheld: withheld.to_vec(), ..Program::shell(line) },
            printed: Mutex::default(),
        }
    }

    /// The headers, which are asked for anew if they are the ones that were `refused`.
    pub async fn headers(&self, refused: Option<&HeaderMap>) -> Result<HeaderMap, String> {
        let mut printed = self.printed.lock().await;
        if let Some(headers) = printed.as_ref().filter(|headers| Some(*headers) != refused) {
            return Ok(headers.clone());
        }
        let slow = |_| format!("its headersHelper took over {DEADLINE:?}");
        Ok(printed.insert(timeout(DEADLINE, self.run()).await.map_err(slow)??).clone())
    }

    async fn run(&self) -> Result<HeaderMap, String> {
        let spawned = process::spawn(&self.program, "its headersHelper", "headersHelper").await;
        let Spawned { process, stdin, stdout, .. } = spawned.map_err(|error| error.to_string())?;
        drop(stdin);
        let mut output = Vec::new();
        let _ = stdout.take(MAX_BYTES).read_to_end(&mut output).await;
        let Ok(headers) = serde_json::from_slice::<IndexMap<String, SecretString>>(&output) else {
            let exit = process.exited().await;
            return Err(process
                .with_stderr(format!("its headersHelper printed no JSON object of strings ({exit})"))
                .replace('\n', " "));
        };
        header_map(&headers).map_err(|fault| format!("the output of its headersHelper{fault}"))
    }
}
