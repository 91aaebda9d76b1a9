//! Whether a recipe's parts fit together: each step can run, each loop can end, and each reference leads somewhere.

use serde_json::{Value, json};

use super::{
    Step, Values, Work,
    reference::{Reference, Root},
    shape::Faults,
    suggestion,
};
use crate::flow::graph::Graph;

/// A reference at its place in a recipe.
pub(super) struct Use {
    pub place: String,
    pub reference: Reference,
    /// The step that it is read for, unless that is at the end of the run.
    pub step: Option<usize>,
    /// It is read after that step, and so may refer to it.
    pub after: bool,
    /// It is read once for each item of a list.
    pub item: bool,
    /// What a condition compares it with.
    pub equals: Option<Value>,
}

pub(super) struct Wiring<'a> {
    pub ids: &'a [String],
    /// `None` for a step that has a fault of its own.
    pub steps: &'a [Option<Step>],
    pub graph: &'a Graph,
    /// No edge is missing from the graph. Otherwise what seems cut off may not be.
    pub whole: bool,
    pub payload: Option<&'a Value>,
}

impl Wiring<'_> {
    /// `edges` has each arrow's index among the recipe's edges.
    pub fn check(&self, uses: &[Use], edges: &[usize], faults: &mut Faults) {
        let Self { ids, graph, .. } = self;
        for step in (0..ids.len()).filter(|step| self.whole && !graph.reachable[*step]) {
            let fault = format!("the step {:?} is unreachable; add an edge to it, or remove it", ids[step]);
            faults.add(&format!("steps[{step}]"), fault);
        }
        for index in graph.unguarded_loops() {
            let (from, to) = (&ids[graph.arrows[index].from], &ids[graph.arrows[index].to]);
            let fault = format!("the loop from {from:?} back to {to:?} is unguarded; give one of its edges a \"when\"");
            faults.add(&format!("edges[{}]", edges[index]), fault);
        }
        let later: Vec<Vec<bool>> = (0..ids.len()).map(|step| graph.after(step, |_| true)).collect();
        let schemas: Vec<Value> =
            self.steps.iter().map(|step| step.as_ref().map_or(Value::Null, output_schema)).collect();
        for one in uses {
            if let Err(fault) = self.check_use(one, &later, &schemas) {
                faults.add(&one.place, fault);
            }
        }
    }

    fn check_use(&self, one: &Use, later: &[Vec<bool>], schemas: &[Value]) -> Result<(), String> {
        let Use { reference, .. } = one;
        let (text, indexed) = (&reference.text, reference.path.iter().any(|segment| segment == "#"));
        if indexed && !one.item {
            return Err(format!("{text:?} has \"#\", which has a meaning only in a step with \"for_each\""));
        }
        let source = match (reference.root, self.payload) {
            (Root::Step(source), _) => source,
            (Root::Payload, Some(payload)) if !indexed => {
                return reference.value(Values { payload, outputs: &[], item: None }).map(drop);
            }
            _ => return Ok(()),
        };
        if let Some(step) =
            one.step.filter(|step| self.whole && !later[source][*step] && !(one.after && *step == source))
        {
            let (source, step) = (&self.ids[source], &self.ids[step]);
            return Err(format!("{text:?} is not known yet, since no edge leads from {source:?} to {step:?}"));
        }
        let schema = field_schema(&schemas[source], &reference.path).map_err(|fault| format!("{text:?}: {fault}"))?;
        match (&one.equals, schema["enum"].as_array()) {
            (Some(value), Some(all)) if value.is_string() && !all.contains(value) => {
                Err(format!("{text:?} is never {value}; it is one of {}", schema["enum"]))
            }
            _ => Ok(()),
        }
    }
}

fn output_schema(step: &Step) -> Value {
    let one = match &step.work {
        Work::Specialist(specialist) => specialist.output_schema().clone(),
        Work::Agent { output_schema: Some(schema), .. } => {
            json!({"properties": {"text": {"type": "string"}, "output": schema}})
        }
        Work::Agent { .. } => json!({"properties": {"text": {"type": "string"}}}),
    };
    if step.for_each.is_some() { json!({"properties": {"items": {"type": "array", "items": one}}}) } else { one }
}

/// The schema of what `path` leads to, or null where the schema does not say.
fn field_schema<'a>(schema: &'a Value, path: &[String]) -> Result<&'a Value, String> {
    let Some((segment, rest)) = path.split_first() else { return Ok(schema) };
    let is_index = segment == "*" || segment == "#" || segment.parse::<usize>().is_ok();
    let closed = schema.get("additionalProperties").is_none_or(|more| *more == false);
    match (schema["type"].as_str(), schema["properties"].as_object()) {
        _ if rest.is_empty() && segment == "*" => Ok(schema),
        (Some("array"), _) if is_index => field_schema(&schema["items"], rest),
        (Some("array"), _) if segment == "length" => Ok(&Value::Null),
        (Some("array"), _) => Err(format!("that is a list; put an index or \"*\" before {segment:?}")),
        (_, Some(fields)) if fields.contains_key(segment) => field_schema(&fields[segment], rest),
        (_, Some(fields)) if closed => Err(format!(
            "the step gives no field {segment:?}; {}",
            suggestion(segment, fields.keys().map(String::as_str))
        )),
        (Some(kind @ ("string" | "number" | "integer" | "boolean")), _) => {
            Err(format!("a {kind} has no field {segment:?}"))
        }
        _ => Ok(&Value::Null),
    }
}
