use std::process::ExitCode;

use super::Global;
use crate::{Error, Result};

#[derive(clap::Args)]
pub(super) struct Args {}

pub(super) async fn run(_args: Args, _global: &Global) -> Result<ExitCode> {
    Err(Error::invalid("this command is not available yet"))
}
