//! `callboard sessions prune`.

use std::time::Duration;

use callboard_actors::parse_age;

use crate::{
    Prune, Result, Runtime,
    cli::{terminal, wording},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// How long nothing must have happened in them, in s, m, h or d, such as 30d
    #[arg(long, value_name = "AGE", value_parser = parse_age)]
    older_than: Duration,
    /// Only list what would be removed
    #[arg(long)]
    dry_run: bool,
}

pub(super) async fn run(runtime: &Runtime, Args { older_than, dry_run }: Args, json: bool) -> Result<()> {
    let pruned = runtime.prune(Prune::older_than(older_than).with_dry_run(dry_run)).await?;
    if json {
        return terminal::json(&pruned);
    }
    pruned.warnings.iter().for_each(terminal::warn);
    pruned.removed.iter().filter(|_| dry_run).try_for_each(terminal::print)?;
    let (verb, count) =
        (if dry_run { "would remove" } else { "removed" }, wording::count(pruned.removed.len(), "session"));
    let kept = match pruned.kept {
        0 => String::new(),
        kept => format!("; kept {kept} for unfinished turns, unapplied changes or follow-ups"),
    };
    terminal::note(format!("{verb} {count}{kept}"));
    Ok(())
}
