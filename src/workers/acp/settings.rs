//! The models and modes that a session offers. Newer agents list them as config options, and older ones in fields
//! of their own.

use callboard_actors::RuntimeParams;
use serde_json::{Value, json};

/// Modes in which an agent acts unasked, with its mode that asks: those of Claude and Gemini CLI, then Codex's.
const UNASKING_MODES: [(&[&str], &str); 2] = [
    (&["acceptEdits", "auto", "autoEdit", "bypassPermissions", "yolo"], "default"),
    (&["agent", "agent-full-access", "workspace-write"], "read-only"),
];

#[derive(Clone, Default)]
pub(super) struct Settings {
    pub model: Option<Selector>,
    pub mode: Option<Selector>,
    /// What a prompt that names no model goes back to.
    pub first_model: Option<String>,
    /// The system prompt that the session was opened with.
    pub system_prompt: Option<String>,
    /// Left for the session's next turn.
    pub warnings: Vec<String>,
}

#[derive(Clone)]
pub(super) struct Selector {
    pub current: String,
    /// Each value with its name for people.
    choices: Vec<(String, String)>,
    setter: Setter,
}

#[derive(Clone, PartialEq)]
enum Setter {
    Option(String),
    Mode,
    Model,
}

impl Settings {
    /// Takes in the answer that opened the session.
    pub fn read(&mut self, answer: &Value) {
        let (modes, models) = (&answer["modes"], &answer["models"]);
        self.mode = Selector::new(&modes["currentModeId"], &modes["availableModes"], "id", Setter::Mode);
        self.model = Selector::new(&models["currentModelId"], &models["availableModels"], "modelId", Setter::Model);
        self.read_options(answer);
        self.first_model = self.model.as_ref().map(|model| model.current.clone());
    }

    /// Takes in a change that the agent made by itself.
    pub fn follow(&mut self, update: &Value) {
        if let (Some(mode), Some(current)) = (&mut self.mode, update["currentModeId"].as_str()) {
            current.clone_into(&mut mode.current);
        }
        self.read_options(update);
    }

    pub fn selected(&mut self, selector: &Selector, value: &str, answer: &Value) {
        for own in [&mut self.model, &mut self.mode].into_iter().flatten().filter(|own| own.setter == selector.setter) {
            value.clone_into(&mut own.current);
        }
        self.read_options(answer);
    }

    /// An agent may start in a mode in which it decides permissions itself, and so would never meet our policy.
    pub fn asking_mode(&self) -> Option<&str> {
        let mode = self.mode.as_ref()?;
        let (_, asking) = UNASKING_MODES.iter().find(|(unasking, _)| unasking.contains(&mode.current.as_str()))?;
        mode.find(asking)
    }

    fn read_options(&mut self, holder: &Value) {
        let Some(options) = holder["configOptions"].as_array() else { return };
        for (own, what) in [(&mut self.model, "model"), (&mut self.mode, "mode")] {
            let by = |key: &str| options.iter().find(|option| option[key] == what);
            if let Some(option) = by("category").or_else(|| by("id"))
                && let Some(id) = option["id"].as_str()
            {
                *own = Selector::new(&option["currentValue"], &option["options"], "value", Setter::Option(id.into()));
            }
        }
    }
}

impl Selector {
    fn new(current: &Value, list: &Value, key: &str, setter: Setter) -> Option<Self> {
        let entries = list.as_array()?.iter();
        let ungrouped =
            entries.flat_map(|entry| entry["options"].as_array().map_or(std::slice::from_ref(entry), |group| group));
        let choice =
            |entry: &Value| Some((entry[key].as_str()?.into(), entry["name"].as_str().unwrap_or_default().into()));
        Some(Self { current: current.as_str()?.to_owned(), choices: ungrouped.filter_map(choice).collect(), setter })
    }

    /// The listed value that `wish` means: itself, or the one with that name.
    pub fn find(&self, wish: &str) -> Option<&str> {
        let exact = self.choices.iter().find(|(value, _)| value == wish);
        let found = exact.or_else(|| self.choices.iter().find(|(_, name)| name.eq_ignore_ascii_case(wish)));
        found.map(|(value, _)| value.as_str())
    }

    pub fn offered(&self) -> String {
        let values: Vec<_> = self.choices.iter().map(|(value, _)| value.as_str()).collect();
        callboard_actors::headline(&values.join(", "), 600)
    }

    pub fn request(&self, remote: &str, value: &str) -> (&'static str, Value) {
        match &self.setter {
            Setter::Option(id) => {
                ("session/set_config_option", json!({"sessionId": remote, "configId": id, "value": value}))
            }
            Setter::Mode => ("session/set_mode", json!({"sessionId": remote, "modeId": value})),
            Setter::Model => ("session/set_model", json!({"sessionId": remote, "modelId": value})),
        }
    }
}

/// A warning that names the parameters which are set and not `honoured`.
pub(in crate::workers) fn ignored_params(worker: &str, params: &RuntimeParams, honoured: &[&str]) -> Option<String> {
    let Ok(Value::Object(set)) = serde_json::to_value(params) else { return None };
    let ignored: Vec<_> = set.keys().map(String::as_str).filter(|name| !honoured.contains(name)).collect();
    (!ignored.is_empty()).then(|| format!("worker {worker:?} cannot apply these runtimeParams: {}", ignored.join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_mode_that_acts_unasked_is_left_and_only_for_one_on_offer() {
        let codex = ["read-only", "workspace-write", "agent"];
        let table: [(&str, &[&str], _); 5] = [
            ("auto", &["default", "auto"], Some("default")),
            ("plan", &["default", "plan"], None),
            ("agent", &codex, Some("read-only")),
            ("read-only", &codex, None),
            ("agent", &["agent", "ask"], None),
        ];
        for (current, offered, expected) in table {
            let offered: Value = offered.iter().map(|id| json!({"id": id})).collect();
            let mut settings = Settings::default();
            settings.read(&json!({"modes": {"currentModeId": current, "availableModes": offered}}));
            assert_eq!(settings.asking_mode(), expected, "{current}");
        }
    }
}
