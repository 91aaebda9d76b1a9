//! `callboard init`.

mod client;
mod imports;
mod survey;
mod template;

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use serde_json::{Value, json};

use self::{client::Client, imports::Import, survey::Survey};
use super::{Global, terminal};
use crate::{Config, Error, Result, platform::files::private_file, setup::presets::PRESETS};

const SCHEMA_FILE: &str = "callboard.schema.json";

/// Write a config from what is installed, and print the snippet for your MCP client
#[derive(clap::Args)]
pub(super) struct Args {
    /// The client to print the snippet for
    #[arg(long, value_enum, default_value_t)]
    client: Client,
    /// Print the config's JSON Schema, and write nothing
    #[arg(long, conflicts_with = "client")]
    schema: bool,
}

pub(super) async fn run(args: Args, global: &Global) -> Result<ExitCode> {
    if args.schema {
        terminal::write(&schema())?;
        return Ok(ExitCode::SUCCESS);
    }
    let path = config_path(global)?;
    let (mut created, imports) = (false, Import::find());
    if !path.exists() {
        let survey = Survey::take().await?;
        survey.findings().iter().for_each(terminal::note);
        created = create(&path, &template::config(&survey, &imports))?;
    }
    if created {
        create(&path.with_file_name(SCHEMA_FILE), &schema())?;
        terminal::note(format_args!("Wrote {}. Check it with `callboard doctor`.", path.display()));
    } else {
        terminal::note(format_args!("{} is already there, and was left as it is.", path.display()));
    }

    for preset in PRESETS.iter().filter(|preset| preset.lacks_adapter()) {
        terminal::note(format_args!("Found {}. {}.", preset.id, preset.remedy()));
    }

    imports.iter().map(Import::offer).for_each(terminal::note);
    if !imports.is_empty() {
        let how = if created { "uncomment its line under" } else { "list it under" };
        terminal::note(format_args!("To give a file's servers to your agents, {how} \"mcpConfig\" in the config."));
    }

    let launch = client::Launch::new(&path, global)?;
    let snippet = args.client.snippet(&launch);
    if global.json {
        let found: Vec<_> = imports.iter().map(|import| import.path.to_string_lossy()).collect();
        terminal::json(
            &json!({"config": path.to_string_lossy(), "created": created, "snippet": snippet, "mcpConfig": found}),
        )?;
        return Ok(ExitCode::SUCCESS);
    }
    terminal::note(format_args!("\n{}", args.client.instruction(&launch)));
    terminal::print(snippet)?;
    if launch.is_in_cache() {
        terminal::note(
            "\nThat program is in a cache, which may be cleared. To keep it, install the package with `npm install --global` or `uv tool install`, and run `init` again.",
        );
    }
    let variables = survey::variables().join(", ");
    if !variables.is_empty() && !matches!(args.client, Client::Http) {
        terminal::note(format_args!(
            "\nMost clients do not pass on your shell's variables. Add to the snippet's env: {variables}."
        ));
    }
    Ok(ExitCode::SUCCESS)
}

fn config_path(global: &Global) -> Result<PathBuf> {
    let path = global.config.clone().or_else(Config::named_path).or_else(Config::default_path);
    let path =
        absolute(&path.ok_or_else(|| Error::config("this user has no config folder; name a file with --config"))?)?;
    if path.is_dir() {
        return Err(Error::config(format!("{} is a folder; name a file in it", path.display())));
    }
    Ok(path)
}

fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(|error| Error::config(format!("{}: {error}", path.display())))
}

/// Writes a file that only this user can read, since keys tend to end up in it. It says false if there is one already.
fn create(path: &Path, text: &str) -> Result<bool> {
    let failed = |error: io::Error| Error::config(format!("cannot write {}: {error}", path.display()));
    path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(failed)?;
    match private_file().create_new(true).open(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        // Half a config would never be replaced.
        opened => opened.map_err(failed)?.write_all(text.as_bytes()).map(|()| true).map_err(|error| {
            let _ = std::fs::remove_file(path);
            failed(error)
        }),
    }
}

fn schema() -> String {
    let mut schema: Value = schemars::schema_for!(Config).to_value();
    schema["title"] = "Callboard configuration".into();
    // VS Code reads these two, and otherwise marks each comment as an error.
    schema["allowComments"] = true.into();
    schema["allowTrailingCommas"] = true.into();
    format!("{schema:#}\n")
}
