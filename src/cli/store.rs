//! `callboard store`.

use std::{path::PathBuf, process::ExitCode};

use super::Global;
use crate::{Error, Result};

/// Move sessions between stores
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Copy the sessions in SQLite to PostgreSQL. Running it again adds only what is new
    Copy {
        /// The SQLite file [default: callboard.db in the state folder]
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
        /// The database's postgres:// URL [default: the configured store]
        #[arg(long, value_name = "URL")]
        to: Option<String>,
    },
}

pub(super) async fn run(Args { command: Command::Copy { from, to } }: Args, global: &Global) -> Result<ExitCode> {
    copy(from, to, global).await
}

#[cfg(not(feature = "postgres"))]
async fn copy(_from: Option<PathBuf>, _to: Option<String>, _global: &Global) -> Result<ExitCode> {
    Err(Error::config("this Callboard was built without the feature postgres"))
}

#[cfg(feature = "postgres")]
async fn copy(from: Option<PathBuf>, to: Option<String>, global: &Global) -> Result<ExitCode> {
    use callboard_actors::store::Store;

    use super::terminal;
    use crate::store::{self, PostgresStore, SqliteStore};

    let config = global.config()?;
    let url = Some(to.as_deref().unwrap_or(config.store())).filter(|url| store::is_postgres_url(url));
    let url = url.ok_or_else(|| Error::invalid("name the database to copy to, with --to postgres://…"))?;
    let file = from.map_or_else(store::sqlite_file, Ok)?;
    if !file.is_file() {
        return Err(Error::invalid(format!("there is no SQLite store at {}; name one with --from", file.display())));
    }

    let source = SqliteStore::open(&file).await?;
    let target = PostgresStore::open(url, std::time::Duration::from_millis(config.limits.lease_ms)).await?;
    let report = store::copy::copy(&source, &target).await;
    tokio::join!(source.close(), target.close());
    let report = report?;

    for id in &report.busy {
        terminal::warn(format_args!(
            "session {id} was left out: it has a turn under way; copy again when it has ended"
        ));
    }
    for id in &report.diverged {
        terminal::warn(format_args!("session {id} was left out: it has gone on in both stores since an earlier copy"));
    }
    if report.source_changed {
        terminal::warn("the SQLite store was in use meanwhile; stop the processes that use it, and copy again");
    }
    if global.json {
        terminal::json(&report)?;
    } else {
        terminal::print(format_args!("sessions copied: {}, already there: {}", report.copied, report.present))?;
    }
    let whole = report.busy.is_empty() && report.diverged.is_empty() && !report.source_changed;
    Ok(if whole { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
