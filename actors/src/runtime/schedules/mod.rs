//! Runs that start at set times.
//!
//! A supervised task keeps each schedule, and stores nothing of its own. A run's idempotency key is its schedule's
//! name and its time, so of the processes that share a store one starts it and the others join it.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod times;

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use jiff::{Timestamp, ZonedDateTime};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use self::times::Times;
use super::{Catalog, Runtime};
use crate::{
    Budget, Error, JsonObject, ListQuery, Put, Reach, Reason, Result, SessionStatus,
    flow::{Options, Recipe, Run, WORKFLOW_AGENT},
    millis,
    supervision::{Child, Daemon},
};

/// How often the clock is read. A timer does not notice that the clock was set, or that the machine has slept.
const LONGEST_NAP: Duration = Duration::from_secs(10);
/// The wait before a run that found no room, or no store, is started again.
const RETRY: Duration = Duration::from_secs(2);
/// With its time it must fit a session's title.
const MAX_NAME_BYTES: usize = 40;

pub(super) type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;

/// A named recipe, and when to run it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "ScheduleConfig")]
#[must_use]
pub struct Schedule {
    /// Minute, hour, day, month and weekday, or six fields with seconds first.
    cron: String,
    /// A name such as "Europe/Berlin". By default, UTC.
    timezone: Option<String>,
    /// The name of the recipe.
    workflow: String,
    /// What the recipe calls payload.
    #[serde(default)]
    input: JsonObject,
    /// The folder that its steps work in. By default, the server's.
    cwd: Option<PathBuf>,
    /// Milliseconds after which a run is stopped, also at a gate.
    #[schemars(range(min = 1))]
    timeout: Option<u64>,
    /// What each run may spend.
    #[serde(default)]
    budget: Budget,
}

impl Schedule {
    /// Runs the recipe named `workflow` at the times of `cron`, which has five fields, or six with seconds first.
    pub fn new(cron: impl Into<String>, workflow: impl Into<String>) -> Self {
        let (timezone, input, cwd, timeout, budget) = Default::default();
        Self { cron: cron.into(), timezone, workflow: workflow.into(), input, cwd, timeout, budget }
    }

    /// Reads the times in this zone, such as `Europe/Berlin`, and not in UTC.
    pub fn with_timezone(self, name: impl Into<String>) -> Self {
        Self { timezone: Some(name.into()), ..self }
    }

    /// Sets what the recipe calls `payload`.
    pub fn with_input(self, input: JsonObject) -> Self {
        Self { input, ..self }
    }

    /// Sets the folder that its steps work in.
    pub fn with_cwd(self, cwd: impl Into<PathBuf>) -> Self {
        Self { cwd: Some(cwd.into()), ..self }
    }

    /// Stops each run after this long.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(millis(timeout)), ..self }
    }

    /// Changes what each run may spend.
    pub fn with_budget(mut self, change: impl FnOnce(&mut Budget)) -> Self {
        change(&mut self.budget);
        self
    }

    /// Makes a relative `cwd` start at `folder`.
    #[doc(hidden)]
    pub fn starting_at(self, folder: &std::path::Path) -> Self {
        Self { cwd: self.cwd.as_ref().map(|cwd| folder.join(cwd)), ..self }
    }
}

/// A schedule, and the task that keeps it for as long as this is in the catalog.
pub(super) struct Kept {
    table: Arc<Timetable>,
    keeper: OnceLock<Child>,
}

/// A schedule that has been checked.
struct Timetable {
    name: String,
    schedule: Schedule,
    times: Times,
}

pub(super) fn add(catalog: &Catalog, name: String, schedule: Schedule, put: Put) -> Result<()> {
    let refuse = |fault: String| Error::config(format!("schedules.{name}.{fault}"));
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.contains(char::is_whitespace) {
        return Err(Error::config(format!(
            "schedules: {name:?} needs a name of up to {MAX_NAME_BYTES} bytes, with no spaces"
        )));
    }
    let times = Times::new(&schedule.cron, schedule.timezone.as_deref()).map_err(refuse)?;
    schedule.recipe(catalog).map_err(|error| refuse(format!("workflow: {error}")))?;
    schedule.budget.check().map_err(|error| refuse(error.to_string()))?;
    if schedule.timeout == Some(0) {
        return Err(refuse("timeout is 0; give milliseconds, or leave it out".to_owned()));
    }
    let table = Arc::new(Timetable { name: name.clone(), schedule, times });
    let added = catalog.schedules.put(&name, put, || Arc::new(Kept { table, keeper: OnceLock::new() }));
    added.then_some(()).ok_or_else(|| Error::config(format!("two schedules have the name {name:?}; rename one")))
}

pub(super) fn check(catalog: &Catalog) -> Vec<(String, Result<String>)> {
    let next = |Timetable { schedule, times, .. }: &Timetable| {
        schedule.recipe(catalog)?.check(catalog, Some(&Value::Object(schedule.input.clone())))?;
        if let Some(cwd) = schedule.cwd.as_ref().filter(|cwd| !cwd.is_dir()) {
            return Err(Error::config(format!("cwd: {cwd:?} is not a folder")));
        }
        Ok(times.after(Timestamp::now()).as_ref().map(shown).unwrap_or_default())
    };
    catalog.schedules.all().iter().map(|kept| (kept.table.name.clone(), next(&kept.table))).collect()
}

pub(super) fn start(runtime: &Runtime, clock: Clock) {
    runtime.catalog.clock.get_or_init(|| clock);
    keep_all(runtime);
}

/// Gives a task to each schedule that has none.
pub(super) fn keep_all(Runtime { kernel, catalog }: &Runtime) {
    let Some(clock) = catalog.clock.get() else { return };
    for kept in catalog.schedules.all() {
        // The task must not keep its runtime alive.
        let shared = (kept.table.clone(), Arc::downgrade(catalog), clock.clone());
        let keep = move || {
            let (table, catalog, clock) = shared.clone();
            async move {
                table.keep(&catalog, &clock).await;
                std::future::pending().await
            }
        };
        kept.keeper.get_or_init(|| kernel.supervise(&format!("schedule {}", kept.table.name), Daemon::new(keep)));
    }
}

impl Schedule {
    fn recipe(&self, catalog: &Catalog) -> Result<Recipe> {
        let recipe = catalog.recipes.get(&self.workflow).map(Arc::unwrap_or_clone);
        recipe.ok_or_else(|| Recipe::unknown(&self.workflow, &catalog.recipes.ids()))
    }
}

impl Timetable {
    async fn keep(&self, catalog: &Weak<Catalog>, clock: &Clock) {
        let mut next = self.times.after(clock());
        while let Some(due) = next.take() {
            let now = clock();
            if now < due.timestamp() {
                tokio::time::sleep(due.timestamp().duration_since(now).unsigned_abs().min(LONGEST_NAP)).await;
                next = Some(due);
                continue;
            }
            // One run stands for all the times that have passed, as they have after the machine slept.
            let due = self.times.latest(due, now);
            let Some(catalog) = catalog.upgrade() else { return };
            let (schedule, time) = (&self.name, shown(&due));
            match self.fire(&catalog, &due).await {
                Ok(()) => {}
                Err(error) if error.is(Reason::ShuttingDown) => return,
                Err(error) if error.is_retryable() => {
                    tracing::warn!(schedule, time, %error, "the run cannot start yet");
                    drop(catalog);
                    tokio::time::sleep(RETRY).await;
                    next = Some(due);
                    continue;
                }
                Err(error) => tracing::error!(schedule, time, %error, "the run did not start"),
            }
            // From its time and not from the clock, which may have been set back.
            next = self.times.after(due.timestamp());
        }
    }

    async fn fire(&self, catalog: &Catalog, time: &ZonedDateTime) -> Result<()> {
        let (Self { name, schedule, .. }, kernel) = (self, catalog.kernel.upgrade()?);
        let family = format!("schedule {name} at ");
        let title = format!("{family}{}", shown(time));

        let mut unfinished = ListQuery::default().with_agent(WORKFLOW_AGENT).with_limit(usize::MAX);
        (unfinished.status, unfinished.query) = (Some(SessionStatus::Busy), Some(family.clone()));
        if let Some(run) =
            kernel.list(unfinished, None).await?.sessions.iter().find(|run| run.title.starts_with(&family))
        {
            // It may be this time's own, which another process was quicker to start.
            if run.title != title {
                tracing::warn!(schedule = name, time = shown(time), run = %run.session_id, "skipped, since an earlier run has not ended");
            }
            return Ok(());
        }

        let mut options = Options::default();
        (options.cwd, options.timeout_ms, options.budget) = (schedule.cwd.clone(), schedule.timeout, schedule.budget);
        options.idempotency_key = Some(format!("schedule:{name}:{}", time.timestamp().as_second()));
        let run = Run::new(schedule.recipe(catalog)?).with_input(schedule.input.clone().into()).with_options(options);
        let (session, prompt) = run.scheduled(title, time.date().to_string()).opening(catalog, Reach::ALL)?;
        kernel.submit_new(session, prompt, false).await.map(drop)
    }
}

fn shown(time: &ZonedDateTime) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()
}

#[cfg(test)]
mod tests;
