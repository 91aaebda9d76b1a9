//! Having the kernel hold a program, and all that it starts, to a session's [`Confinement`].

mod homes;
mod layout;
mod repositories;

use std::{path::PathBuf, time::Duration};

use callboard_actors::{
    SandboxMode, headline,
    rules::{Access, Confinement, Places},
};

pub(crate) use self::homes::Home;
use self::layout::{Layout, OWN_TEMP};
use crate::{
    Error, Reason, Result,
    platform::jail::{self, Mount},
    process::{self, Held, Program},
};

const TRIAL_DEADLINE: Duration = Duration::from_secs(30);

/// Folders that a program must be able to write, which go to its temporary folder unless its `env` names them. A
/// Callboard among an agent's MCP servers thus has a store of its own.
const REDIRECTED: [(&str, &str); 5] = [
    ("CALLBOARD_STATE_DIR", ".callboard"),
    ("GOCACHE", ".cache/go"),
    ("PIP_CACHE_DIR", ".cache/pip"),
    ("UV_CACHE_DIR", ".cache/uv"),
    ("npm_config_cache", ".cache/npm"),
];

/// A check, a set-up command or a built-in tool's command, as it must be started under `confinement`.
pub(crate) async fn confine(program: Program, confinement: Option<&Confinement>) -> Result<Program> {
    let Some(confinement) = confinement else { return Ok(program) };
    // The agent's own state is none of its business.
    let stateless = Confinement { state: None, ..confinement.clone() };
    hold(program, stateless, Home::default(), confinement.sandbox.network).await
}

/// A worker with this `home`, as it must be started under `confinement`. It keeps the network, to reach its model.
pub(crate) async fn confine_worker(program: Program, confinement: Option<&Confinement>, home: Home) -> Result<Program> {
    let Some(confinement) = confinement else { return Ok(program) };
    hold(program, confinement.clone(), home, true).await
}

/// What holds a program of Callboard's own that only looks at the session's files. Git obeys a repository's config,
/// which a running agent could change after Callboard has vetted it.
pub(crate) async fn for_looking(confinement: &Confinement) -> Result<Held> {
    let mut looking = Confinement { state: None, ..confinement.clone() };
    (looking.sandbox.mode, looking.sandbox.write) = (SandboxMode::ReadOnly, None);
    let program = Program { cwd: Some(confinement.folder.clone()), ..Program::default() };
    Ok(hold(program, looking, Home::default(), confinement.sandbox.network).await?.held)
}

async fn hold(mut program: Program, confinement: Confinement, home: Home, has_network: bool) -> Result<Program> {
    program.held.has_clean_env = true;
    if !confinement.sandbox.is_on() {
        return Ok(program);
    }
    let surveyed = confinement.clone();
    let places = blocking(move || surveyed.places()).await?;
    let jailer = jail::jailer(|path| places.access(path) != Some(Access::Write)).map_err(unavailable)?;
    let guarded = guarded(&confinement, &places, &program.withheld).await?;

    let planned = program.clone();
    let (mounts, cwd) = blocking(move || plan(&planned, &confinement, &places, &home, &guarded)).await?;
    (program.held, program.cwd) = (tried(jailer, &mounts, has_network).await?, Some(cwd));
    for (variable, name) in REDIRECTED {
        program.env.entry(variable.to_owned()).or_insert_with(|| format!("{OWN_TEMP}/{name}"));
    }
    program.env.insert("TMPDIR".to_owned(), OWN_TEMP.to_owned());
    Ok(program)
}

/// What stays read-only in the places that can be written.
async fn guarded(confinement: &Confinement, places: &Places, withheld: &[String]) -> Result<Vec<PathBuf>> {
    let is_copy = confinement.copy.is_some();
    // All of a copy is the agent's, and nothing in it runs unless the user applies it.
    let mut guarded = if is_copy { Vec::new() } else { homes::project_settings(&places.root) };
    guarded.extend(repositories::guarded(places, is_copy, withheld).await?);
    Ok(guarded)
}

/// Whether `path`, which has no links in it, is one of those. No mount holds a tool in this process to that.
pub(crate) async fn guards(confinement: &Confinement, path: &std::path::Path, withheld: &[String]) -> Result<bool> {
    if !confinement.sandbox.is_on() {
        return Ok(false);
    }
    let surveyed = confinement.clone();
    let guarded = guarded(confinement, &blocking(move || surveyed.places()).await?, withheld).await?;
    Ok(guarded.iter().filter_map(|place| callboard_actors::rules::resolve(place)).any(|place| path.starts_with(place)))
}

/// The mounts for `program`, and the folder that it starts in.
fn plan(
    program: &Program,
    confinement: &Confinement,
    places: &Places,
    home: &Home,
    guarded: &[PathBuf],
) -> Result<(Vec<(PathBuf, Mount)>, PathBuf)> {
    let unprepared = |error: std::io::Error| unavailable(&error.to_string());
    home.prepare(&places.root).map_err(unprepared)?;
    // Only what is there can be mounted, and a cache is often not there yet.
    let outside =
        places.all.iter().filter(|(path, access)| *access == Access::Write && !path.starts_with(&places.root));
    for (path, _) in outside.filter(|(path, _)| !path.exists()) {
        std::fs::create_dir_all(path).map_err(|error| unavailable(&format!("{path:?} cannot be made: {error}")))?;
    }
    let own_folder = program.cwd.as_ref().and_then(|cwd| dunce::canonicalize(cwd).ok());
    let own_folder = own_folder.filter(|cwd| places.access(cwd) != Some(Access::Hidden));
    let cwd = own_folder.unwrap_or_else(|| confinement.folder.clone());

    let mut layout = Layout::new(places, &layout::needed(program, &cwd, &places.root));
    // opencode looks for each copy that it has worked in, and exits at any error but that it is gone.
    confinement.private.hidden.iter().for_each(|path| layout.empty(path));
    home.guard(&mut layout).map_err(unprepared)?;
    guarded.iter().for_each(|path| layout.guard(path));
    Ok((layout.finish(), cwd))
}

/// Runs an empty program in the very same jail. Otherwise a jail that cannot be made would look like a crash of the
/// agent, or like a failed check.
async fn tried(jailer: PathBuf, mounts: &[(PathBuf, Mount)], has_network: bool) -> Result<Held> {
    let wrapper = [jailer.into()].into_iter().chain(jail::arguments(mounts, has_network)).collect();
    let held = Held { wrapper, has_clean_env: true };
    let [command, args @ ..] = jail::TRIAL.map(str::to_owned);
    let trial = Program { command, args: args.into(), cwd: Some("/".into()), held: held.clone(), ..Program::default() };
    match process::run(&trial, "bwrap", "PATH", TRIAL_DEADLINE).await {
        Ok(finished) if finished.code == Some(0) => Ok(held),
        Ok(finished) => Err(unavailable(&format!("{}; {}", headline(&finished.output, 500), jail::REMEDY))),
        Err(error) => Err(unavailable(error.message())),
    }
}

/// What this machine can enforce, or why it cannot.
#[cfg(feature = "cli")]
pub(crate) async fn abilities() -> Result<String> {
    let jailer = jail::jailer(|_| true).map_err(unavailable)?;
    let mounts = [(layout::TEMP.into(), Mount::Private), ("/run".into(), Mount::Hidden)];
    tried(jailer.clone(), &mounts, true).await?;
    let network = match tried(jailer.clone(), &mounts, false).await {
        Ok(_) => "and cut the network of commands",
        Err(_) => "but not cut the network, so \"network\": false fails",
    };
    let sockets = match jail::shuts_abstract_sockets() {
        true => "Landlock shuts out abstract sockets",
        false => "abstract sockets, such as an X server's, stay open to what has the network, until Linux 6.12",
    };
    Ok(format!("{} can bound writes, hide files and processes, {network}; {sockets}", jailer.display()))
}

fn unavailable(cause: &str) -> Error {
    Reason::SandboxUnavailable.error(format!("the sandbox cannot be enforced: {cause}"))
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::internal(error.to_string()))?
}
