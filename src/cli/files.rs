//! `callboard files`: upload and delete at a provider.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use serde_json::json;

use super::Global;
use crate::{Error, Result, providers::Files};

/// Upload a file to OpenAI for use by its file_id, or delete one there
#[derive(clap::Args)]
pub(super) struct Args {
    /// The provider [default: the first of the type openai-responses, or else openai]
    #[arg(long, global = true, value_name = "ID")]
    provider: Option<String>,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Upload a file and print its id
    Upload {
        /// The file
        path: PathBuf,
    },
    /// Delete an uploaded file
    Delete {
        /// The id that upload printed
        id: String,
    },
}

pub(super) async fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let files = Files::from_config(&global.config()?, args.provider.as_deref())?;
    let line = match args.action {
        Action::Upload { path } => {
            let file = files.upload(path).await?;
            if global.json { json!(file).to_string() } else { file.id.escape_debug().to_string() }
        }
        Action::Delete { id } => {
            files.delete(&id).await?;
            if !global.json {
                return Ok(ExitCode::SUCCESS);
            }
            json!({"id": id, "deleted": true}).to_string()
        }
    };
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::internal(format!("cannot print {line}: {error}")))
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}
