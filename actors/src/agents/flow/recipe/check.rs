//! From a recipe to a plan, with every fault that can be found before anything runs.

use serde_json::Value;

use super::{
    Edge, Line, Plan, Recipe, Step, Work,
    callees::Callees,
    facts, is_name,
    reader::Reader,
    reference::{PAYLOAD, Root},
    shape::{Faults, Fields},
    step::STEP_KEYS,
    wiring::{Form, Use, Wiring},
};
use crate::{
    JsonObject,
    flow::{
        Directory,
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
/// Elements under way at once, where each calls a recipe that has elements of its own.
const MAX_WIDTH: usize = 1024;

const RECIPE_KEYS: [&str; 8] = ["name", "steps", "edges", "max_visits", "result", "scope", "description", "$schema"];

/// What a recipe is checked against.
#[derive(Clone, Copy)]
pub(in crate::agents::flow) struct Setting<'a> {
    pub directory: &'a dyn Directory,
    /// It wins over the recipe's own.
    pub scope: Option<&'a str>,
    /// The run's input, once it is known.
    pub payload: Option<&'a Value>,
    /// The recipes that the run found under their names when it began.
    pub called: Option<&'a JsonObject>,
    /// It is that of a stored run which needs no more than the first release, and must mean what it meant then.
    pub is_plain: bool,
}

impl<'a> Setting<'a> {
    pub fn of(directory: &'a dyn Directory) -> Self {
        Self { directory, scope: None, payload: None, called: None, is_plain: false }
    }
}

pub(in crate::agents::flow) fn plan(recipe: &Recipe, setting: Setting) -> Result<Plan, Vec<String>> {
    let mut callees = Callees::default();
    plan_within(recipe, setting, &mut callees).map(|plan| Plan { called: callees.recipes, ..plan })
}

pub(super) fn plan_within(recipe: &Recipe, setting: Setting, callees: &mut Callees) -> Result<Plan, Vec<String>> {
    let mut faults = Faults::default();
    let plan = read(recipe, setting, callees, &mut faults).filter(|_| faults.errors.is_empty());
    plan.map(|plan| Plan { warnings: faults.warnings, ..plan }).ok_or(faults.errors)
}

fn read(written: &Recipe, setting: Setting, callees: &mut Callees, faults: &mut Faults) -> Option<Plan> {
    let json = written.json();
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
    let has_gaps =
        |step: &Option<Fields>| step.iter().any(|step| step.raw("on_error").or(step.raw("for_each")).is_some());
    let gaps = (0..steps.len()).filter(|step| has_gaps(&steps[*step])).map(Root::Step).collect();
    let mut reader = Reader { setting, ids: &ids, gaps, callees, faults, uses: Vec::new(), is_extended: false };
    let mut steps: Vec<_> = steps.iter().enumerate().map(|(index, step)| reader.step(index, step.as_ref()?)).collect();
    let links: Vec<_> = if edges.is_empty() {
        (1..ids.len()).map(|to| Some((Arrow { from: to - 1, to, guarded: false }, Edge::default()))).collect()
    } else {
        let has_gate = |step: usize| steps[step].as_ref().is_none_or(|step| step.gate.is_some());
        edges.iter().enumerate().map(|(index, edge)| reader.edge(index, edge, has_gate)).collect()
    };
    let result = recipe.raw("result").map(|result| reader.result(result));

    let Reader { uses, is_extended, .. } = reader;
    join_lines(&mut steps, faults);
    let names_a_fact = note_fields(&mut steps, &uses);
    let places: Vec<usize> = (0..links.len()).filter(|index| links[*index].is_some()).collect();
    let whole = places.len() == links.len();
    let (arrows, edges) = links.into_iter().flatten().unzip();
    let graph = Graph::new(joins, arrows);
    let wiring = Wiring { ids: &ids, steps: &steps, graph: &graph, whole, payload: setting.payload };
    wiring.check(&uses, &places, faults);

    let steps: Vec<Step> = steps.into_iter().collect::<Option<_>>()?;
    let (depth, width) = extent(&steps, faults);
    let needed = uses.iter().map(|one| &one.reference).filter(|path| path.root == Root::Payload && !path.optional);
    let configured = setting.directory.recipes();
    let is_this = |name: &String| configured.get(name).is_some_and(|recipe| *recipe == *written);
    Some(Plan {
        steps,
        graph,
        edges,
        max_visits,
        result,
        scope: setting.scope.map(str::to_owned),
        wants: needed.filter_map(|reference| reference.path.first().filter(|key| is_name(key)).cloned()).collect(),
        configured_as: configured.ids().into_iter().filter(is_this).collect(),
        called: JsonObject::new(),
        is_extended: is_extended || names_a_fact,
        warnings: Vec::new(),
        depth,
        width,
    })
}

/// Follows each step's `session` back to the step that begins the line.
fn join_lines(steps: &mut [Option<Step>], faults: &mut Faults) {
    let named: Vec<Option<usize>> = steps.iter().map(|step| Some(step.as_ref()?.line?.head)).collect();
    for index in (0..steps.len()).filter(|index| named[*index].is_some()) {
        let place = format!("steps[{index}].session");
        let mut chain = std::iter::successors(Some(index), |step| named[*step]).take(steps.len());
        let Some(head) = chain.find(|step| named[*step].is_none_or(|next| next == *step)) else {
            faults.add(&place, "the steps name each other's sessions, so none begins one");
            continue;
        };
        if let Some(first) = &mut steps[head] {
            first.line.get_or_insert(Line { head, follows: false });
            if !first.work.has_session() {
                faults.add(&place, format!("no agent does the step {:?}, so it has no session", first.id));
            } else if first.for_each.is_some() {
                let remedy = "put the steps for one element in a recipe, and call that with \"workflow\"";
                faults.add(&place, format!("the step {:?} has a session for each element; {remedy}", first.id));
            }
        }
        if let Some(step) = steps[index].as_mut().filter(|_| index != head) {
            step.line = Some(Line { head, follows: true });
            if step.cwd.is_some() || step.options.cwd.is_some() || step.options.workspace.is_some() {
                faults.add(&place, "that session has its folder and its workspace; leave out cwd and workspace here");
            }
        }
    }
}

/// Tells each step which of its fields the recipe uses. Returns whether any is one of the [`facts`].
fn note_fields(steps: &mut [Option<Step>], uses: &[Use]) -> bool {
    let mut names_a_fact = false;
    for one in uses {
        let Some((index, field)) = one.field(steps) else { continue };
        let Some(step) = &mut steps[index] else { continue };
        // A specialist's own field of that name is no fact of the step.
        if matches!(&step.work, Work::Specialist(specialist) if !specialist.output_schema()["properties"][field].is_null())
        {
            continue;
        }
        names_a_fact |= facts::OF_WORK.contains(&field) || field == facts::GATE;
        step.named.insert(field.to_owned());
        step.tested.extend(matches!(one.form, Form::Tested(_)).then(|| field.to_owned()));
    }
    names_a_fact
}

/// The depth and the width of a plan with these steps.
fn extent(steps: &[Step], faults: &mut Faults) -> (u32, usize) {
    let (mut depth, mut width) = (1, 1);
    for (index, step) in steps.iter().enumerate() {
        let (below, inner) = if let Work::Recipe { plan, .. } = &step.work { (plan.depth, plan.width) } else { (0, 1) };
        let at_once = inner * step.for_each.as_ref().map_or(1, |(_, parallel)| *parallel);
        if at_once > MAX_WIDTH {
            let fault =
                format!("with the recipe that it calls, {at_once} elements would run at once; the most is {MAX_WIDTH}");
            faults.add(&format!("steps[{index}].max_parallel"), fault);
        }
        (depth, width) = (depth.max(below + 1), width.max(at_once));
    }
    (depth, width)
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

#[cfg(test)]
mod tests {
    use super::{super::reader::EDGE_KEYS, *};

    #[test]
    fn the_schema_has_exactly_the_keys_that_are_read() {
        let schema: Value = serde_json::from_str(Recipe::schema()).unwrap();
        let parts: [(_, &[&str]); 3] =
            [(&schema, &RECIPE_KEYS), (&schema["$defs"]["step"], &STEP_KEYS), (&schema["$defs"]["edge"], &EDGE_KEYS)];
        for (part, keys) in parts {
            assert_eq!(part["properties"].as_object().unwrap().keys().collect::<Vec<_>>(), keys);
        }
    }
}
