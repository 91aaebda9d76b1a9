//! The models, modes and other options that a session offers. Newer agents list them all as config options, and older
//! ones have fields of their own for the first two.

use std::path::PathBuf;

use callboard_actors::{Offers, RuntimeParams, headline};
use serde_json::{Value, json};

/// How much of a list of choices goes into a message.
const OFFERED_CHARS: usize = 600;

#[derive(Clone, Default)]
pub(super) struct Settings {
    /// Config options come first, and so win over the older fields.
    selectors: Vec<Selector>,
    pub cwd: PathBuf,
    /// What a prompt that names no model goes back to.
    pub first_model: Option<String>,
    /// What a prompt that names no effort goes back to, once one has changed it.
    pub own_effort: Option<String>,
    /// The system prompt that the session was opened with.
    pub system_prompt: Option<String>,
    /// The worker's system prompt, when it has to go with the first prompt because the agent takes none.
    pub unsent_role: Option<String>,
    /// Left for the session's next turn.
    pub warnings: Vec<String>,
}

/// An option that Callboard has a setting of its own for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Model,
    Mode,
    Effort,
}

#[derive(Clone)]
pub(super) struct Selector {
    pub id: String,
    pub current: String,
    category: String,
    /// Each value with its name for people.
    choices: Vec<(String, String)>,
    setter: Setter,
}

#[derive(Clone, Copy, PartialEq)]
enum Setter {
    Select,
    Boolean,
    Mode,
    Model,
}

impl Role {
    fn category(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Mode => "mode",
            Self::Effort => "thought_level",
        }
    }
}

impl Settings {
    /// Takes in the answer that opened the session.
    pub fn read(&mut self, answer: &Value) {
        let (modes, models) = (&answer["modes"], &answer["models"]);
        let older = [
            Selector::new("mode", &modes["currentModeId"], &modes["availableModes"], "id", Setter::Mode),
            Selector::new("model", &models["currentModelId"], &models["availableModels"], "modelId", Setter::Model),
        ];
        self.selectors = older.into_iter().flatten().collect();
        self.read_options(answer);
        self.first_model = self.get(Role::Model).map(|model| model.current.clone());
    }

    /// Takes in a change that the agent made by itself.
    pub fn follow(&mut self, update: &Value) {
        if let Some(current) = update["currentModeId"].as_str()
            && let Some(id) = self.get(Role::Mode).map(|mode| mode.id.clone())
        {
            self.selected(&id, current, &Value::Null);
        }
        self.read_options(update);
    }

    /// Takes in the answer to a change. What it says of the option wins over what was asked.
    pub fn selected(&mut self, id: &str, value: &str, answer: &Value) {
        self.selectors.iter_mut().filter(|own| own.id == id).for_each(|own| value.clone_into(&mut own.current));
        self.read_options(answer);
    }

    pub fn get(&self, role: Role) -> Option<&Selector> {
        let (category, all) = (role.category(), self.selectors.iter());
        let options = all.clone().filter(|own| own.is_option());
        let option = options.clone().find(|own| own.category == category);
        option.or_else(|| all.clone().find(|own| own.id == category))
    }

    pub fn by_id(&self, id: &str) -> Option<&Selector> {
        self.selectors.iter().find(|own| own.id == id)
    }

    pub fn offers(&self) -> Offers {
        let (model, mode) = (self.get(Role::Model), self.get(Role::Mode));
        let is_other = |own: &&Selector| own.is_option() && [model, mode].iter().flatten().all(|it| it.id != own.id);
        Offers {
            models: model.map(Selector::values).unwrap_or_default(),
            modes: mode.map(Selector::values).unwrap_or_default(),
            options: self.selectors.iter().filter(is_other).map(|own| (own.id.clone(), own.values())).collect(),
        }
    }

    fn read_options(&mut self, holder: &Value) {
        let Some(options) = holder["configOptions"].as_array() else { return };
        self.selectors.retain(|own| !own.is_option());
        self.selectors.splice(0..0, options.iter().filter_map(Selector::of_option));
    }
}

impl Selector {
    fn new(id: &str, current: &Value, list: &Value, key: &str, setter: Setter) -> Option<Self> {
        let entries = list.as_array()?.iter();
        let ungrouped =
            entries.flat_map(|entry| entry["options"].as_array().map_or(std::slice::from_ref(entry), |group| group));
        let choice =
            |entry: &Value| Some((entry[key].as_str()?.into(), entry["name"].as_str().unwrap_or_default().into()));
        let (current, choices) = (current.as_str()?.to_owned(), ungrouped.filter_map(choice).collect());
        Some(Self { id: id.to_owned(), current, category: String::new(), choices, setter })
    }

    fn of_option(option: &Value) -> Option<Self> {
        let id = option["id"].as_str()?;
        let selector = match &option["currentValue"] {
            Value::Bool(on) => {
                let both = json!([{"value": "true", "name": "on"}, {"value": "false", "name": "off"}]);
                Self::new(id, &on.to_string().into(), &both, "value", Setter::Boolean)
            }
            current => Self::new(id, current, &option["options"], "value", Setter::Select),
        };
        Some(Self { category: option["category"].as_str().unwrap_or_default().to_owned(), ..selector? })
    }

    /// Whether it is a config option. The answer to a change of one says what became of it.
    pub fn is_option(&self) -> bool {
        matches!(self.setter, Setter::Select | Setter::Boolean)
    }

    /// The listed value that `wish` means: itself, or the one with that name.
    pub fn find(&self, wish: &str) -> Option<&str> {
        let named = |wish: &str| self.choices.iter().find(|(_, name)| name.eq_ignore_ascii_case(wish));
        // To a client that declares no boolean options, agents offer a switch as a list.
        let switch = wish.parse().ok().and_then(|on| named(if on { "on" } else { "off" }));
        let exact = self.choices.iter().find(|(value, _)| value == wish);
        exact.or_else(|| named(wish)).or(switch).map(|(value, _)| value.as_str())
    }

    fn values(&self) -> Vec<String> {
        self.choices.iter().map(|(value, _)| value.clone()).collect()
    }

    pub fn offered(&self) -> String {
        headline(&self.values().join(", "), OFFERED_CHARS)
    }

    pub fn request(&self, remote: &str, value: &str) -> (&'static str, Value) {
        let (option, id) = ("session/set_config_option", &self.id);
        match self.setter {
            Setter::Select => (option, json!({"sessionId": remote, "configId": id, "value": value})),
            Setter::Boolean => {
                (option, json!({"sessionId": remote, "configId": id, "type": "boolean", "value": value == "true"}))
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
