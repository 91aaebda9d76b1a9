//! Reading one step of a recipe.

use std::time::Duration;

use serde_json::Value;

use super::{
    Line, Retry, Setting, Step, Template, Work, near_miss,
    reader::{Moment, Reader},
    reference::{Names, Reference, Root},
    shape::Fields,
    suggestion,
};
use crate::{
    Check, Checking, JsonObject,
    flow::{MCP_CALL, Options, Specialist, options},
    headline,
};

/// The first release had those before `check`.
pub(super) const STEP_KEYS: [&str; 18] = [
    "id",
    "specialist",
    "agentId",
    "config",
    "inputs",
    "gate",
    "join",
    "for_each",
    "max_parallel",
    "workspace",
    "description",
    "check",
    "attempts",
    "workflow",
    "when",
    "retry",
    "on_error",
    "session",
];
const FIRST_KEYS: usize = 11;
/// The default and the most.
const PARALLEL: (u32, u32) = (4, 64);
const BACKOFF_MS: (u64, u64) = (1000, 3_600_000);
const MAX_ATTEMPTS: u32 = 20;
/// What else may be meant by a key of `config`.
const NEAR_OPTIONS: [&str; 2] = ["outputSchema", "repeatable"];

#[derive(PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum OnError {
    Fail,
    Continue,
}

impl Reader<'_> {
    /// The step's `line` has the step that it names as its head, until the lines are joined up.
    pub fn step(&mut self, index: usize, step: &Fields) -> Option<Step> {
        self.is_extended |= STEP_KEYS[FIRST_KEYS..].iter().any(|key| step.raw(key).is_some());
        let before = Moment { step: Some(index), ..Moment::default() };
        let for_each = self.for_each(step, before);
        let moment = Moment { each: for_each.as_ref().map(|(list, _)| Self::each(list)), ..before };

        let mut config: JsonObject = step.get("config", self.faults).unwrap_or_default();
        let cwd = self.cwd(step, &mut config, moment);
        let options = Options::take(&step.at("config"), &mut config);
        let mut options = options.map_err(|error| self.faults.errors.push(error.to_string())).unwrap_or_default();
        options.agent_id = step.get("agentId", self.faults).or(options.agent_id);
        options.workspace = step.get("workspace", self.faults);
        let gate = self.gate(index, step);
        let work = self.work(step, &options, gate.is_some(), &mut config);

        let inputs: JsonObject = step.get("inputs", self.faults).unwrap_or_default();
        config.retain(|name, _| !inputs.contains_key(name));
        let mut fields = Vec::new();
        for (section, values) in [("config", &config), ("inputs", &inputs)] {
            for (name, value) in values {
                let place = format!("{}.{name}", step.at(section));
                fields.push((name.clone(), self.template(value, &place, moment)));
            }
        }
        let when = self.when(step, moment.each.map(|_| Root::Item), moment);
        let (retry, on_error) = (self.retry(step), step.get("on_error", self.faults));
        let head = step.raw("session").and_then(|_| self.step_named(step, "session"));

        let work = work?;
        self.check_config(step, &work, &config);
        self.check_inputs(step, &work, &fields);
        self.check_keys(step, &work);
        Some(Step {
            id: self.ids[index].clone(),
            work,
            options,
            inputs: Template::Object(fields),
            cwd,
            when,
            gate,
            for_each,
            retry,
            goes_on: on_error == Some(OnError::Continue),
            line: head.map(|head| Line { head, follows: true }),
            named: Default::default(),
            tested: Default::default(),
        })
    }

    fn for_each(&mut self, step: &Fields, moment: Moment) -> Option<(Template, usize)> {
        let parallel = step.count("max_parallel", PARALLEL.1, self.faults).unwrap_or(PARALLEL.0);
        let list = self.template(step.raw("for_each")?, &step.at("for_each"), moment);
        if !matches!(list, Template::Reference(_) | Template::List(_) | Template::Literal(Value::Array(_))) {
            self.faults.add(&step.at("for_each"), "expected a list, or a reference to one such as \"fetch.items\"");
        }
        Some((list, parallel as usize))
    }

    /// Takes the folder out of `config` if it is a reference or a template.
    fn cwd(&mut self, step: &Fields, config: &mut JsonObject, moment: Moment) -> Option<Template> {
        let place = format!("{}.cwd", step.at("config"));
        let names = Names { steps: self.ids, item: moment.each.is_some(), ..Names::default() };
        match config.get("cwd").filter(|_| !self.setting.is_plain)? {
            // A near miss is no fault here, since it may well be a folder's name.
            Value::String(text) => {
                Reference::read(text, names).map_err(|doubt| self.faults.warn(&place, doubt)).ok()??;
            }
            Value::Object(_) => {}
            _ => return None,
        }
        self.is_extended = true;
        let cwd = self.template(&config.shift_remove("cwd")?, &place, moment);
        if matches!(cwd, Template::Object(_)) {
            self.faults.add(&place, "expected a folder, a reference, or a template that has one");
        }
        Some(cwd)
    }

    fn gate(&mut self, index: usize, step: &Fields) -> Option<Template> {
        let question = match step.raw("gate")? {
            question @ Value::String(_) => question.clone(),
            template @ Value::Object(_) => {
                // It is asked once the step has its output. One that stands alone has none before its answer.
                let after = ["specialist", "agentId", "check", "workflow"].iter().any(|key| step.raw(key).is_some());
                let question =
                    self.template(template, &step.at("gate"), Moment { step: Some(index), after, each: None });
                if !matches!(question, Template::Text(_)) {
                    self.faults.add(&step.at("gate"), "expected true, a question, or a template that has a reference");
                }
                return Some(question);
            }
            _ => step
                .get("gate", self.faults)
                .filter(|gate| *gate)
                .map(|_| format!("Go on after the step {:?}?", self.ids[index]).into())?,
        };
        Some(Template::Literal(question))
    }

    fn retry(&mut self, step: &Fields) -> Retry {
        let once = Retry { attempts: 1, backoff: Duration::ZERO };
        let keys = ["attempts", "backoffMs"];
        let Some(retry) = step.raw("retry").and_then(|retry| self.faults.object(&step.at("retry"), retry, &keys))
        else {
            return once;
        };
        retry.require::<Value>("attempts", self.faults);
        let backoff = retry.get("backoffMs", self.faults).unwrap_or(BACKOFF_MS.0);
        if backoff > BACKOFF_MS.1 {
            self.faults.add(&retry.at("backoffMs"), format!("it can be at most {}, an hour", BACKOFF_MS.1));
        }
        let attempts = retry.count("attempts", MAX_ATTEMPTS, self.faults).unwrap_or(1);
        Retry { attempts, backoff: Duration::from_millis(backoff) }
    }

    fn work(&mut self, step: &Fields, options: &Options, has_gate: bool, config: &mut JsonObject) -> Option<Work> {
        let Setting { directory, scope, .. } = self.setting;
        let mut repeatable = || config.shift_remove("repeatable") == Some(Value::Bool(true));
        let work = if step.raw("specialist").is_some() {
            let found = directory.specialists().find(&step.get::<String>("specialist", self.faults)?, scope);
            found.map(Work::Specialist).map_err(|error| self.faults.add(&step.at("specialist"), error)).ok()
        } else if step.raw("workflow").is_some() {
            self.callee(step)
        } else if options.agent_id.is_some() {
            let (repeatable, output_schema) = (repeatable(), config.shift_remove("outputSchema"));
            if let Some(Err(error)) = output_schema.as_ref().map(crate::compile_schema) {
                self.faults.add(&step.at("config"), error);
            }
            let (check, attempts) = (self.check(step), step.get("attempts", self.faults));
            if let Err(error) = Checking::validate(check.as_ref(), attempts) {
                self.faults.add(&step.place, error);
            }
            Some(Work::Agent { output_schema, repeatable, check, attempts })
        } else if step.raw("check").is_some() {
            let Check::Named(name) = self.check(step)? else {
                self.faults
                    .add(&step.at("check"), "a step runs only what the config names; put the command under \"checks\"");
                return None;
            };
            Some(Work::Check { name, repeatable: repeatable() })
        } else if has_gate {
            self.is_extended = true;
            Some(Work::Gate)
        } else {
            self.faults.add(
                &step.place,
                "it needs a \"specialist\", an \"agentId\", a \"check\", a \"workflow\" or a \"gate\"",
            );
            None
        };
        let own = if let Some(Work::Specialist(specialist)) = &work { specialist.agent_id() } else { None };
        if let Some(Err(error)) = options.agent_id.as_deref().or(own).map(|id| directory.check_agent(id)) {
            self.faults.add(&step.at("agentId"), error);
        }
        work
    }

    fn check(&mut self, step: &Fields) -> Option<Check> {
        let (check, known) = (step.get("check", self.faults)?, self.setting.directory.check_names());
        if let Check::Named(name) = &check
            && !known.contains(name)
        {
            let hint = suggestion(name, known.iter().map(String::as_str));
            self.faults.add(&step.at("check"), format!("the config has no check {:?}; {hint}", headline(name, 80)));
        }
        Some(check)
    }

    fn callee(&mut self, step: &Fields) -> Option<Work> {
        let (name, place): (String, _) = (step.get("workflow", self.faults)?, step.at("workflow"));
        let planned = self.callees.plan(&name, self.setting);
        let plan = planned.map_err(|faults| faults.iter().for_each(|fault| self.faults.add(&place, fault))).ok()?;
        plan.warnings.iter().take(10).for_each(|warning| self.faults.warn(&place, format!("in {name:?}, {warning}")));
        Some(Work::Recipe { name, plan })
    }

    /// Refuses the keys that would do nothing for this sort of step.
    fn check_keys(&mut self, step: &Fields, work: &Work) {
        let (sort, keys): (_, &[&str]) = match work {
            Work::Agent { .. } => return,
            Work::Specialist(specialist) if specialist.reasons() => {
                ("a specialist", &["workflow", "check", "attempts"])
            }
            Work::Specialist(_) => ("a specialist that uses no agent", &["workflow", "check", "attempts", "session"]),
            Work::Recipe { .. } => ("a called recipe", &["check", "attempts", "session", "workspace"]),
            Work::Check { .. } => ("a check", &["attempts", "workspace"]),
            Work::Gate => ("a gate that stands alone", &["attempts", "workspace", "for_each", "retry", "on_error"]),
        };
        for key in keys.iter().filter(|key| step.raw(key).is_some()) {
            let remedy = if *key == "workspace" { "; \"session\" leads to another step's workspace" } else { "" };
            self.faults.add(&step.at(key), format!("{sort} takes no {key:?}{remedy}"));
        }
    }

    /// What is left in `config` becomes an input, which hides a slip in the name of an option.
    fn check_config(&mut self, step: &Fields, work: &Work, config: &JsonObject) {
        let inputs =
            if let Work::Specialist(specialist) = work { specialist.input_schema().get("properties") } else { None };
        for key in config.keys().filter(|key| inputs.is_none_or(|inputs| inputs.get(key).is_none())) {
            let typed = key.replace(['_', '-'], "").to_lowercase();
            let typed = typed.strip_suffix("ms").filter(|rest| rest.starts_with("time")).unwrap_or(&typed);
            let doubt = match near_miss(typed, options::KEYS.into_iter().chain(NEAR_OPTIONS)) {
                Some(option) if option != key => {
                    format!("it is taken as an input; did you mean the option {option:?}?")
                }
                _ if STEP_KEYS[FIRST_KEYS..].contains(&key.as_str()) || key == "workspace" => {
                    "it is taken as an input; as an option it goes beside \"config\", not in it".to_owned()
                }
                _ if inputs.is_some() => "it is neither an option nor an input that the specialist declares".to_owned(),
                _ => continue,
            };
            self.faults.warn(&format!("{}.{key}", step.at("config")), doubt);
        }
    }

    fn check_inputs(&mut self, step: &Fields, work: &Work, fields: &[(String, Template)]) {
        let place = step.at("inputs");
        let has = |name: &str| fields.iter().any(|(key, _)| key == name);
        match work {
            Work::Specialist(specialist) => self.check_specialist(step, specialist, fields),
            Work::Agent { .. } if fields.is_empty() => self.faults.add(&place, "an agent needs the input \"prompt\""),
            Work::Recipe { name, plan } => {
                for wanted in plan.wants.iter().filter(|wanted| !has(wanted)) {
                    self.faults.add(&place, format!("the recipe {name:?} needs the input {wanted:?}"));
                }
            }
            Work::Check { .. } => {
                for (name, _) in fields.iter().filter(|(name, _)| !super::is_name(name) || !name.is_ascii()) {
                    self.faults
                        .add(&place, format!("{name:?} cannot name a variable; use ASCII letters, digits and \"_\""));
                }
            }
            Work::Agent { .. } | Work::Gate => {}
        }
    }

    fn check_specialist(&mut self, step: &Fields, specialist: &Specialist, fields: &[(String, Template)]) {
        let place = step.at("inputs");
        let given =
            |name: &str| fields.iter().any(|(key, field)| key == name && *field != Template::Literal(Value::Null));
        let required = specialist.input_schema()["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        for name in required.filter(|name| !given(name)) {
            self.faults.add(&place, format!("{} needs the input {name:?}", specialist.name()));
        }
        let constants = fields.iter().filter_map(|(name, field)| Some((name.clone(), field.constant()?)));
        let constants: Value = constants.filter(|(_, value)| !value.is_null()).collect();
        match specialist.input_faults(&constants, true) {
            Ok(faults) => faults.iter().for_each(|(within, fault)| self.faults.add(&format!("{place}{within}"), fault)),
            Err(error) => self.faults.add(&step.at("specialist"), error),
        }
        // The run may never come to this step, so this is no fault.
        let server =
            constants["server"].as_str().filter(|server| specialist.name() == MCP_CALL && !server.contains("://"));
        if let Some(server) = server.filter(|server| !self.setting.directory.has_server(server)) {
            self.faults
                .warn(&format!("{place}.server"), format!("there is no MCP server {server:?}, so the step would fail"));
        }
    }
}
