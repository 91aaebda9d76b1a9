//! Making an agent ask. A policy decides only what it is asked, so an agent that acts unasked would pass it by.

use std::path::{Path, PathBuf};

use callboard_actors::{Error, Reason, Result, link::Fault, rules::Policy};
use serde_json::Value;

use super::{
    Acp,
    known::{self, Known, OPENCODE_FILES, OPENCODE_FOLDERS, OPENCODE_VARIABLE},
    loopholes::jsonc,
    own_files::{self, Loophole},
    settings::{Role, Selector},
};
use crate::workers::Worker;

/// For an agent that we do not know: modes whose names say that it acts unasked, and those that say it asks.
const UNASKING_NAMES: [&str; 6] = ["acceptEdits", "auto", "autoEdit", "auto-edit", "bypassPermissions", "yolo"];
const ASKING_NAMES: [&str; 3] = ["default", "approve", "read-only"];
/// These act unasked in Codex and its forks, which offer `read-only`. Elsewhere `agent` is a mode that asks.
const BESIDE_READ_ONLY: [&str; 3] = ["agent", "agent-full-access", "workspace-write"];

impl Worker {
    /// The variable that makes opencode ask. Every agent gets it, since none says who it is until it has started.
    pub(in crate::workers) fn asking_variable(&self, policy: &Policy) -> Option<(String, String)> {
        if policy.allows_all() {
            return None;
        }
        let folders = OPENCODE_FOLDERS.list(self, &self.cwd);
        // A file that cannot be read is left to `check_loopholes`, which names it if the agent turns out to be opencode.
        let files = own_files::read(&folders, &OPENCODE_FILES, jsonc).flatten();
        let files = files.map(|(_, config)| config["permission"].clone());
        let given = self.variable(OPENCODE_VARIABLE).and_then(|text| jsonc(&text).ok());
        // What the user's own value says of other tools stays.
        let mut rules = given.as_ref().and_then(Value::as_object).cloned().unwrap_or_default();
        rules.extend(known::opencode_rules(&files.chain(given).collect::<Vec<_>>()));
        Some((OPENCODE_VARIABLE.to_owned(), Value::Object(rules).to_string()))
    }
}

impl Acp {
    pub(super) fn known(&self) -> Option<&'static Known> {
        known::recognise(&self.greeting)
    }

    fn must_ask(&self) -> bool {
        !self.policy.allows_all()
    }

    /// Whether the `mode` in the config stands. One that acts unasked would pass by the rules of a caller, who cannot
    /// know of it.
    fn stands(&self, mode: &&str) -> bool {
        !(self.policy.is_narrowed() && self.must_ask() && is_unasking(self.known(), mode, true))
    }

    /// What a session is opened with so that the agent asks. It would undo a mode that the user chose to be unasked in.
    pub(super) fn asking_meta(&self) -> Option<Value> {
        let (known, config) = (self.known()?, &self.worker.config);
        let chosen = config.mode.as_deref().or(config.options.get("mode").and_then(Value::as_str));
        let chosen = chosen.filter(|mode| self.stands(mode));
        let asks = self.must_ask() && chosen.is_none_or(|mode| known.asking_modes.contains(&mode));
        known.session_meta.filter(|_| asks).map(|meta| meta(&self.policy))
    }

    /// A warning if the rules restrict reading, which this agent does unasked, and no sandbox hides those files.
    pub(super) fn unasked_reads(&self) -> Option<String> {
        self.known().filter(|known| known.session_meta.is_none())?;
        let hidden = self.policy.confinement.iter().flat_map(|confinement| &confinement.sandbox.hide);
        let is_hidden = |pattern: &str| hidden.clone().any(|path| Path::new(pattern).starts_with(path));
        let (rule, _) = self.policy.restricting("read").find(|(rule, _)| !rule.argument().is_some_and(is_hidden))?;
        let id = &self.worker.id;
        Some(format!(
            "the rule {rule} cannot bind worker {id:?}, which reads without asking; list the file in sandbox.hide"
        ))
    }

    /// Puts the session in the `chosen` mode, or else in one that leaves decisions to the policy. Gives a warning.
    pub(super) async fn apply_mode(&self, remote: &str, chosen: Option<&str>) -> Result<Option<String>, Fault> {
        let (id, known, must_ask) = (&self.worker.id, self.known(), self.must_ask());
        let selector = self.selector(remote, Role::Mode);
        let wish = match (chosen.filter(|mode| self.stands(mode)), &selector) {
            (Some(chosen), _) => chosen,
            (None, Some(mode)) => match mode_to_take(known, mode, must_ask) {
                Some(wish) => wish,
                None => return Ok(None),
            },
            (None, None) => return Ok(None),
        };
        let outcome = match &selector {
            Some(selector) => self.choose(remote, selector, wish).await?,
            None => Err("it has no way to choose a mode".to_owned()),
        };
        let Err(cause) = outcome else {
            let unasking = self.selector(remote, Role::Mode).filter(|mode| must_ask && acts_unasked(known, mode));
            return Ok(
                unasking.map(|mode| self.cannot_bind(&format!("it acts unasked in the mode {:?}", mode.current)))
            );
        };
        let fault = format!("worker {id:?} could not be put in the mode {wish:?}: {cause}");
        if !must_ask {
            return Ok(Some(fault));
        }
        let remedy = format!("Set workers.{id}.mode to a mode in which it asks, or its permissions to \"allow\"");
        Err(Fault::Failed(refusal(&format!("{fault}. It might act unasked"), &remedy)))
    }

    /// Looks for what would let the agent act unasked in `cwd`. That refuses a turn under `deny`, which promises that
    /// nothing is done. Under the other policies the user has allowed those actions beforehand, and is reminded.
    pub(super) async fn check_loopholes(&self, cwd: PathBuf) -> Result<Option<String>> {
        let Some(known) = self.known().filter(|_| self.must_ask()) else { return Ok(None) };
        let worker = self.worker.clone();
        let found = tokio::task::spawn_blocking(move || loophole(known, &worker, &cwd)).await;
        let Some(cause) = found.map_err(|error| Error::internal(error.to_string()))? else { return Ok(None) };
        if !self.policy.denies_the_rest() {
            return Ok(Some(self.cannot_bind(&cause)));
        }
        let remedy = format!("Change that, or set workers.{}.permissions to \"ask\"", self.worker.id);
        Err(refusal(&self.cannot_bind(&cause), &remedy))
    }

    fn cannot_bind(&self, cause: &str) -> String {
        format!("{} cannot bind worker {:?}: {cause}", self.policy.name(), self.worker.id)
    }
}

fn refusal(fault: &str, remedy: &str) -> Error {
    Reason::PolicyUnenforceable.error(format!("{fault}, so no prompt is sent. {remedy}"))
}

fn loophole(known: &Known, worker: &Worker, cwd: &Path) -> Option<String> {
    if known.needs_variable && worker.config.command.is_none() {
        return Some("it asks only when Callboard starts it, and it has no command".to_owned());
    }
    let in_files = known.loopholes.iter().flat_map(|Loophole { folders, files, is_in }| {
        Vec::from_iter(own_files::read(&folders.list(worker, cwd), files, *is_in))
    });
    in_files.chain(known.given.iter().flat_map(|given| given.judge(worker))).find_map(|judged| match judged {
        Ok((path, allows)) => allows.then(|| format!("{} lets it act unasked", path.display())),
        Err(error) => Some(format!("settings that cannot be judged may let it act unasked ({})", error.message())),
    })
}

fn acts_unasked(known: Option<&Known>, mode: &Selector) -> bool {
    is_unasking(known, &mode.current, mode.find("read-only").is_some())
}

fn is_unasking(known: Option<&Known>, mode: &str, offers_read_only: bool) -> bool {
    match known.map(|known| known.asking_modes) {
        Some(asking) => !asking.is_empty() && !asking.contains(&mode),
        None => UNASKING_NAMES.contains(&mode) || (BESIDE_READ_ONLY.contains(&mode) && offers_read_only),
    }
}

/// The mode to change to when the config names none. It may be one that is not on offer.
fn mode_to_take(known: Option<&Known>, mode: &Selector, must_ask: bool) -> Option<&'static str> {
    if !must_ask {
        return known?.judging_modes.iter().find(|(from, _)| *from == mode.current).map(|(_, to)| *to);
    }
    let asking = known.map_or(&ASKING_NAMES[..], |known| known.asking_modes);
    let offered = asking.iter().find(|name| mode.find(name).is_some());
    offered.or(asking.first()).copied().filter(|_| acts_unasked(known, mode))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::settings::Settings, *};

    #[test]
    fn a_mode_is_left_only_if_it_takes_decisions_from_the_policy() {
        let (claude, codex) = ("@agentclientprotocol/claude-agent-acp", "codex-acp");
        let table: [(&str, bool, &[&str], _); 11] = [
            ("other", true, &["auto", "default"], Some("default")),
            ("other", true, &["auto", "approve"], Some("approve")),
            ("other", true, &["yolo"], Some("default")),
            ("other", true, &["plan", "default"], None),
            ("other", true, &["agent", "read-only"], Some("read-only")),
            ("other", true, &["agent", "ask"], None),
            ("other", false, &["auto", "default"], None),
            (claude, false, &["auto", "default"], Some("default")),
            (claude, false, &["acceptEdits", "default"], None),
            (codex, true, &["permission-profile:mine", "read-only"], Some("read-only")),
            ("OpenCode", true, &["build", "plan"], None),
        ];
        for (name, must_ask, modes, expected) in table {
            let offered: Value = modes.iter().map(|id| json!({"id": id})).collect();
            let mut settings = Settings::default();
            settings.read(&json!({"modes": {"currentModeId": modes[0], "availableModes": offered}}));
            let known = known::recognise(&json!({"agentInfo": {"name": name}}));
            assert_eq!(mode_to_take(known, settings.get(Role::Mode).unwrap(), must_ask), expected, "{name} {modes:?}");
        }
    }
}
