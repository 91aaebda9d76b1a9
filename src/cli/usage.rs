//! `callboard usage`.

use std::process::ExitCode;

use super::{Global, lifetime::with_runtime, terminal, wording};
use crate::{Result, UsageQuery, UsageRow};

/// Show the tokens and dollars that were spent, also by sessions that have been removed
#[derive(clap::Args)]
pub(super) struct Args {
    /// What each row stands for
    #[arg(long, value_parser = ["agent", "model", "caller", "day"], default_value = "agent")]
    by: String,
    /// Only since an age such as 7d, or a date such as 2026-03-01 in UTC
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
}

pub(super) async fn run(Args { by, since }: Args, global: &Global) -> Result<ExitCode> {
    let query = UsageQuery::parse(Some(&by), since.as_deref())?;
    with_runtime(global.config()?, async |runtime| {
        let report = runtime.usage(query).await?;
        match &report.rows[..] {
            _ if global.json => terminal::json(&report)?,
            [] => terminal::note(if since.is_some() { "no turn has run since then" } else { "no turn has run yet" }),
            rows => table(&by, rows)?,
        }
        Ok(ExitCode::SUCCESS)
    })
    .await
}

fn table(by: &str, rows: &[UsageRow]) -> Result<()> {
    let line = |key: &str, rows: &[UsageRow]| {
        let sum = |count: fn(&UsageRow) -> u64| rows.iter().map(count).fold(0, u64::saturating_add).to_string();
        let cost = wording::dollars(rows.iter().map(|row| row.cost_usd).sum());
        [key.to_owned(), sum(|row| row.turns), sum(|row| row.input_tokens), sum(|row| row.output_tokens), cost]
    };
    let lines = rows.chunks(1).map(|row| line(&row[0].key, row));
    let total = (rows.len() > 1).then(|| line("total", rows));
    terminal::table([&by.to_uppercase(), "TURNS", "INPUT", "OUTPUT", "COST"], lines.chain(total))
}
