//! `callboard agents add`: the only place where Callboard installs anything.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::{ExitCode, Stdio},
};

use serde_json::{Value, json};

use crate::{
    Config, Error, Reason, Result,
    cli::{Global, starter::Starter, terminal},
    config::{edit, expand, text},
    platform::{
        files::{create_private_folder, private_file},
        signals::termination,
    },
    setup::presets::{PRESETS, Preset},
    workers::WorkerConfig,
};

/// Make a known agent a worker, and install its ACP adapter if it needs one
#[derive(clap::Args)]
pub(super) struct Args {
    /// Such as claude or codex; leave it out to list them
    id: Option<String>,
}

pub(super) async fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let Some(id) = args.id else { return list(global.json).map(|()| ExitCode::SUCCESS) };
    let preset = PRESETS.iter().find(|preset| preset.id == id).ok_or_else(|| {
        let known: Vec<_> = PRESETS.iter().map(|preset| preset.id).collect();
        Error::invalid(format!("{id:?} is no known agent; those are: {}", known.join(", ")))
    })?;
    // An agent that speaks ACP itself and is on PATH needs no second copy.
    if let Some(package) = preset.package.filter(|_| preset.adapts.is_some() || which::which(preset.command).is_err()) {
        install(preset, package).await?;
    }
    let worker = preset.worker().ok_or_else(|| {
        Reason::NotInstalled.error(format!("{:?} is not on PATH; {}", preset.command, preset.remedy()))
    })?;
    let config = global.config.clone().or_else(Config::named_path).or_else(Config::default_path);
    let config = config.filter(|path| path.exists());
    if let Some(path) = &config {
        terminal::note(enter(path, &id, &worker, &Starter::for_this_machine().await)?);
    }
    if global.json {
        let config = config.as_deref().map(Path::to_string_lossy);
        terminal::json(&json!({"id": id, "command": worker.command, "args": worker.args, "config": config}))?;
    } else {
        let command = worker.command.unwrap_or_default();
        terminal::print(format_args!("The agent {id} is at {command}. Check it with `callboard doctor`."))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn list(as_json: bool) -> Result<()> {
    let path = |preset: &Preset| preset.find().map(|path| path.to_string_lossy().into_owned());
    if as_json {
        let row = |it: &Preset| json!({"id": it.id, "name": it.name, "tested": it.tested, "command": path(it)});
        return terminal::json(&json!({"presets": PRESETS.iter().map(row).collect::<Vec<_>>()}));
    }
    let rows = PRESETS.iter().map(|preset| {
        let tested = if preset.tested { "yes" } else { "no" };
        let found = path(preset).or_else(|| preset.lacks_adapter().then(|| "without its adapter".to_owned()));
        [preset.id.to_owned(), preset.name.to_owned(), tested.to_owned(), found.unwrap_or_default()]
    });
    terminal::table(["ID", "AGENT", "TESTED", "FOUND"], rows)
}

/// Installs beside the preset's folder and then moves the result there, so that half an adapter is never found.
async fn install(preset: &Preset, (name, version): (&str, &str)) -> Result<()> {
    let folder = preset.folder()?;
    let manifest = text::read(&folder.join("node_modules").join(name).join("package.json"), text::parse);
    if manifest.is_ok_and(|manifest| manifest["version"] == version) {
        return Ok(());
    }
    let package = format!("{name}@{version}");
    let failed =
        |cause: &dyn std::fmt::Display| Reason::StartFailed.error(format!("cannot install {package}: {cause}"));
    let npm = which::which("npm").map_err(|_| {
        Reason::NotInstalled.error(format!("cannot install {package}: npm is not on PATH; install Node.js"))
    })?;
    terminal::note(format_args!("Installing {package} in {}.", folder.display()));
    let staging = Staging(folder.with_extension(std::process::id().to_string()));
    create_private_folder(&staging.0).map_err(|error| failed(&error))?;

    let interrupted = termination();
    let mut command = tokio::process::Command::new(npm);
    command.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--save-exact", "--prefix"]);
    command.arg(&staging.0).arg(&package).current_dir(&staging.0).stdin(Stdio::null()).stdout(Stdio::null());
    let mut npm = command.spawn().map_err(|error| failed(&error))?;
    let status = tokio::select! {
        status = npm.wait() => status.map_err(|error| failed(&error))?,
        _ = interrupted => {
            let _ = npm.kill().await;
            return Err(failed(&"it was interrupted"));
        }
    };
    if !status.success() {
        return Err(failed(&format!("npm ended with {status}")));
    }
    let _ = fs::remove_dir_all(&folder);
    fs::rename(&staging.0, &folder).map_err(|error| failed(&error))
}

/// A folder that is removed unless it has been moved.
struct Staging(PathBuf);

impl Drop for Staging {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// Once there is a config file only what it lists is used, so the worker is added to it. Says what was done.
fn enter(path: &Path, id: &str, worker: &WorkerConfig, starter: &Starter) -> Result<String> {
    let (config, source) = text::read(path, |source| Ok((text::parse(source)?, source.to_owned())))?;
    if config["workers"].get(id).is_some() {
        return Ok(format!("{} already has workers.{id}, which was left as it is.", path.display()));
    }
    let command = worker.command.as_deref().map(expand::literal);
    let WorkerConfig { args, description, capabilities, .. } = worker;
    let mut entry: Value =
        json!({"command": command, "args": args, "description": description, "capabilities": capabilities});
    starter.add_to(&mut entry, id);
    let edited = edit::with_entry(&source, "workers", id, &entry);
    let edited = edited.ok_or_else(|| io::Error::other("it has no place for a worker"));
    edited.and_then(|text| replace(path, &text)).map_err(|error| {
        Error::config(format!("cannot change {}: {error}. Add to its workers: {id:?}: {entry}", path.display()))
    })?;
    Ok(format!(
        "Added workers.{id} to {}, with rules for you to review. A running server needs a restart to see it.",
        path.display()
    ))
}

/// Replaces the file's text all at once, and keeps its permissions and any link to it.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = dunce::canonicalize(path)?;
    let next = path.with_extension(format!("{}.new", std::process::id()));
    let mut file = private_file().create_new(true).open(&next)?;
    let written = io::Write::write_all(&mut file, text.as_bytes())
        .and_then(|()| file.set_permissions(path.metadata()?.permissions()))
        .and_then(|()| file.sync_all());
    drop(file);
    written.and_then(|()| fs::rename(&next, &path)).inspect_err(|_| drop(fs::remove_file(&next)))
}
