//! From a recipe to a plan, with every fault that can be found before anything runs.

use serde_json::Value;

use super::{
    Condition, Plan, Recipe, Step, Template, Work, is_name,
    reference::{Names, PAYLOAD},
    shape::{Faults, Fields},
    suggestion,
    wiring::{Use, Wiring},
};
use crate::{
    JsonObject,
    flow::{
        Directory, Options,
        graph::{Arrow, Graph},
    },
    nests_deeper,
};

const MAX_STEPS: usize = 200;
const MAX_EDGES: usize = 1000;
const MAX_ID_BYTES: usize = 64;
const MAX_DEPTH: usize = 32;
/// The default and the most.
const VISITS: (u32, u32) = (3, 1000);
const PARALLEL: (u32, u32) = (4, 64);

const RECIPE_KEYS: [&str; 8] = ["name", "steps", "edges", "max_visits", "result", "scope", "description", "$schema"];
const STEP_KEYS: [&str; 11] = [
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
];
const EDGE_KEYS: [&str; 5] = ["from", "to", "when", "src", "dst"];

/// What a recipe is checked against.
#[derive(Clone, Copy)]
pub(in crate::agents::flow) struct Setting<'a> {
    pub directory: &'a dyn Directory,
    /// It wins over the recipe's own.
    pub scope: Option<&'a str>,
    /// The run's input, once it is known.
    pub payload: Option<&'a Value>,
}

impl<'a> Setting<'a> {
    pub fn of(directory: &'a dyn Directory) -> Self {
        Self { directory, scope: None, payload: None }
    }
}

pub(in crate::agents::flow) fn plan(recipe: &Recipe, setting: Setting) -> Result<Plan, Vec<String>> {
    let mut faults = Faults::default();
    let plan = read(recipe.json(), setting, &mut faults);
    plan.filter(|_| faults.0.is_empty()).ok_or(faults.0)
}

fn read(json: &Value, setting: Setting, faults: &mut Faults) -> Option<Plan> {
    if nests_deeper(json, MAX_DEPTH) {
        faults.add("", format!("it nests more than {MAX_DEPTH} levels deep; pass such data as the run's input"));
        return None;
    }
    let recipe = faults.object("", json, &RECIPE_KEYS)?;
    recipe.get::<String>("name", faults);
    let own_scope: Option<String> = recipe.get("scope", faults);
    let max_visits = recipe.count("max_visits", VISITS.1, faults).unwrap_or(VISITS.0);
    let steps: Vec<Value> = recipe.require("steps", faults)?;
    let edges: Vec<Value> = recipe.get("edges", faults).unwrap_or_default();
    if !(1..=MAX_STEPS).contains(&steps.len()) || edges.len() > MAX_EDGES {
        faults.add("steps", format!("a recipe has from 1 to {MAX_STEPS} steps, and up to {MAX_EDGES} edges"));
        return None;
    }

    let fields = |(index, step)| faults.object(&format!("steps[{index}]"), step, &STEP_KEYS);
    let steps: Vec<Option<Fields>> = steps.iter().enumerate().map(fields).collect();
    let ids = ids(&steps, faults);
    let joins = steps.iter().map(|step| step.as_ref().and_then(|step| step.get("join", faults)).unwrap_or_default());
    let joins = joins.collect();
    let setting = Setting { scope: setting.scope.or(own_scope.as_deref()), ..setting };
    let mut reader = Reader { setting, ids: &ids, faults, uses: Vec::new() };
    let steps: Vec<_> = steps.iter().enumerate().map(|(index, step)| reader.step(index, step.as_ref()?)).collect();
    let links: Vec<_> = if edges.is_empty() {
        (1..ids.len()).map(|to| Some((Arrow { from: to - 1, to, guarded: false }, None))).collect()
    } else {
        edges.iter().enumerate().map(|(index, edge)| reader.edge(index, edge)).collect()
    };
    let result = recipe.raw("result").map(|result| reader.result(result));

    let uses = reader.uses;
    let places: Vec<usize> = (0..links.len()).filter(|index| links[*index].is_some()).collect();
    let whole = places.len() == links.len();
    let (arrows, conditions) = links.into_iter().flatten().unzip();
    let graph = Graph::new(joins, arrows);
    let wiring = Wiring { ids: &ids, steps: &steps, graph: &graph, whole, payload: setting.payload };
    wiring.check(&uses, &places, faults);
    Some(Plan { steps: steps.into_iter().collect::<Option<_>>()?, graph, conditions, max_visits, result })
}

/// Each step's id, which is empty if it has none.
fn ids(steps: &[Option<Fields>], faults: &mut Faults) -> Vec<String> {
    let mut ids: Vec<String> = Vec::new();
    for step in steps {
        let id: Option<String> = step.as_ref().and_then(|step| step.require("id", faults));
        if let Some((step, id)) = step.as_ref().zip(id.as_ref()) {
            if !is_name(id) || id.len() > MAX_ID_BYTES || id == PAYLOAD {
                let rule = format!("up to {MAX_ID_BYTES} letters, digits, \"_\" and \"-\", other than \"{PAYLOAD}\"");
                faults.add(&step.at("id"), format!("an id is {rule}"));
            } else if ids.contains(id) {
                faults.add(&step.at("id"), format!("two steps have the id {id:?}; rename one"));
            }
        }
        ids.push(id.filter(|id| id.len() <= MAX_ID_BYTES).unwrap_or_default());
    }
    ids
}

struct Reader<'a> {
    setting: Setting<'a>,
    ids: &'a [String],
    faults: &'a mut Faults,
    uses: Vec<Use>,
}

impl Reader<'_> {
    fn template(&mut self, value: &Value, place: &str, step: Option<usize>, item: bool) -> Template {
        Template::read(value, place, Names { steps: self.ids, item }, &mut |place, found| match found {
            Ok(reference) => {
                let (place, reference) = (place.to_owned(), reference.clone());
                self.uses.push(Use { place, reference, step, after: false, item, equals: None });
            }
            Err(fault) => self.faults.add(place, fault),
        })
    }

    fn result(&mut self, result: &Value) -> Template {
        let Some(list) = result.get("for_each") else { return self.template(result, "result", None, false) };
        let row = self
            .faults
            .object("result", result, &["for_each", "give"])
            .and_then(|fields| fields.require("give", self.faults));
        let list = self.template(list, "result.for_each", None, false);
        Template::Each(Box::new([list, self.template(&row.unwrap_or_default(), "result.give", None, true)]))
    }

    fn step(&mut self, index: usize, step: &Fields) -> Option<Step> {
        let id = self.ids[index].clone();
        let mut config: JsonObject = step.get("config", self.faults).unwrap_or_default();
        let inputs: JsonObject = step.get("inputs", self.faults).unwrap_or_default();
        let options = Options::take(&step.at("config"), &mut config);
        let mut options = options.map_err(|error| self.faults.0.push(error.to_string())).unwrap_or_default();
        options.agent_id = step.get("agentId", self.faults).or(options.agent_id);
        options.workspace = step.get("workspace", self.faults);
        let work = self.work(step, &options, &mut config);

        let list = step.raw("for_each").map(|list| self.template(list, &step.at("for_each"), Some(index), false));
        if matches!(list, Some(Template::Literal(_) | Template::Object(_)))
            && !list.as_ref().and_then(Template::constant).is_some_and(|list| list.is_array())
        {
            self.faults.add(&step.at("for_each"), "expected a list, or a reference to one such as \"fetch.items\"");
        }
        let parallel = step.count("max_parallel", PARALLEL.1, self.faults).unwrap_or(PARALLEL.0) as usize;

        config.retain(|name, _| !inputs.contains_key(name));
        let mut fields = Vec::new();
        for (section, values) in [("config", &config), ("inputs", &inputs)] {
            for (name, value) in values {
                let place = format!("{}.{name}", step.at(section));
                fields.push((name.clone(), self.template(value, &place, Some(index), list.is_some())));
            }
        }
        let gate = match step.raw("gate") {
            Some(Value::String(question)) => Some(question.clone()),
            _ => step.get("gate", self.faults).filter(|gate| *gate).map(|_| format!("Go on after the step {id:?}?")),
        };
        let work = work?;
        self.check_inputs(step, &work, &fields);
        Some(Step {
            id,
            work,
            options,
            inputs: Template::Object(fields),
            gate,
            for_each: list.map(|list| (list, parallel)),
        })
    }

    fn work(&mut self, step: &Fields, options: &Options, config: &mut JsonObject) -> Option<Work> {
        let Setting { directory, scope, .. } = self.setting;
        let work = if step.raw("specialist").is_some() {
            let found = directory.specialists().find(&step.get::<String>("specialist", self.faults)?, scope);
            found.map(Work::Specialist).map_err(|error| self.faults.add(&step.at("specialist"), error)).ok()
        } else if options.agent_id.is_some() {
            let (output_schema, repeatable) = (config.shift_remove("outputSchema"), config.shift_remove("repeatable"));
            if let Some(Err(error)) = output_schema.as_ref().map(crate::compile_schema) {
                self.faults.add(&step.at("config"), error);
            }
            Some(Work::Agent { output_schema, repeatable: repeatable == Some(Value::Bool(true)) })
        } else {
            self.faults.add(&step.place, "it needs a \"specialist\" or an \"agentId\"");
            None
        };
        let own = if let Some(Work::Specialist(specialist)) = &work { specialist.agent_id() } else { None };
        if let Some(Err(error)) = options.agent_id.as_deref().or(own).map(|id| directory.check_agent(id)) {
            self.faults.add(&step.at("agentId"), error);
        }
        work
    }

    fn check_inputs(&mut self, step: &Fields, work: &Work, fields: &[(String, Template)]) {
        let place = step.at("inputs");
        let Work::Specialist(specialist) = work else {
            if fields.is_empty() {
                self.faults.add(&place, "an agent needs the input \"prompt\"");
            }
            return;
        };
        let given =
            |name: &str| fields.iter().any(|(key, field)| key == name && *field != Template::Literal(Value::Null));
        let required = specialist.input_schema()["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        for name in required.filter(|name| !given(name)) {
            self.faults.add(&place, format!("{} needs the input {name:?}", specialist.name()));
        }
        let constants = fields.iter().filter_map(|(name, field)| Some((name.clone(), field.constant()?)));
        match specialist.input_faults(&constants.filter(|(_, value)| !value.is_null()).collect(), true) {
            Ok(faults) => faults.iter().for_each(|(within, fault)| self.faults.add(&format!("{place}{within}"), fault)),
            Err(error) => self.faults.add(&step.at("specialist"), error),
        }
    }

    fn edge(&mut self, index: usize, edge: &Value) -> Option<(Arrow, Option<(String, Condition)>)> {
        let edge = self.faults.object(&format!("edges[{index}]"), edge, &EDGE_KEYS)?;
        let [from, to] = [("from", "src"), ("to", "dst")].map(|(key, alias)| {
            let key = if edge.raw(alias).is_some() { alias } else { key };
            let id: String = edge.require(key, self.faults)?;
            let step = self.ids.iter().position(|known| *known == id);
            if step.is_none() {
                let hint = suggestion(&id, self.ids.iter().map(String::as_str));
                self.faults.add(&edge.at(key), format!("there is no step {id:?}; {hint}"));
            }
            step
        });
        let (from, place) = (from?, edge.at("when"));
        let condition = edge.get("when", self.faults).and_then(|text: String| {
            let parsed = Condition::parse(&text, Names { steps: self.ids, item: false }, from);
            Some((text, parsed.map_err(|fault| self.faults.add(&place, fault)).ok()?))
        });
        for (reference, equals) in condition.iter().flat_map(|(_, condition)| condition.references()) {
            let (place, reference, equals) = (place.clone(), reference.clone(), equals.cloned());
            self.uses.push(Use { place, reference, step: Some(from), after: true, item: false, equals });
        }
        Some((Arrow { from, to: to?, guarded: edge.raw("when").is_some() }, condition))
    }
}
