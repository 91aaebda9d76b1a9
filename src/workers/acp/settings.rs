//! The models and modes that a session offers. Newer agents list them as config options, and older ones in fields
//! of their own.

use callboard_actors::RuntimeParams;
use serde_json::{Value, json};

/// The mode in which Claude and Gemini CLI ask before they act.
const ASKING_MODE: &str = "default";
/// Those in which they act unasked.
const UNASKING_MODES: [&str; 5] = ["acceptEdits", "auto", "autoEdit", "bypassPermissions", "yolo"];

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
        self.mode.as_ref().filter(|mode| UNASKING_MODES.contains(&mode.current.as_str()))?.find(ASKING_MODE)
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
