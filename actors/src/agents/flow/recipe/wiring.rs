//! Whether a recipe's parts fit together: each step can run, each loop can end, and each reference leads somewhere.

use serde_json::{Value, json};

use super::{
    ERROR, Step, Values, Work, facts,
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
    /// It is read once for each element of a list.
    pub each: Option<Each>,
    pub form: Form,
}

/// The list of a `for_each`.
#[derive(Clone, Copy)]
pub(super) struct Each {
    /// The step whose `items` it is, if it is that.
    pub items_of: Option<usize>,
    /// It may hold failures, and nulls for what was skipped.
    pub has_gaps: bool,
}

pub(super) enum Form {
    /// A whole string, which may have been meant as text.
    Whole,
    Braced,
    /// In a condition, with what that compares it with.
    Tested(Option<Value>),
}

impl Use {
    /// The step that it reads, and the field of that step's output or of one element's.
    pub fn field(&self, steps: &[Option<Step>]) -> Option<(usize, &str)> {
        let maps = |step: usize| steps[step].as_ref().is_some_and(|step| step.for_each.is_some());
        match (self.reference.root, &self.reference.path[..]) {
            (Root::Step(step), [items, _, field, ..]) if maps(step) && items == "items" => Some((step, field)),
            (Root::Step(step), [field, ..]) => Some((step, field)),
            (Root::Item, [field, ..]) => Some((self.each?.items_of.filter(|step| maps(*step))?, field)),
            _ => None,
        }
    }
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
        for (index, step) in self.steps.iter().enumerate() {
            let Some(head) = step.as_ref().and_then(|step| step.line).map(|line| line.head) else { continue };
            if self.whole && head != index && !later[head][index] {
                let fault = format!("no edge leads from {:?} to {:?}, so it has no session yet", ids[head], ids[index]);
                faults.add(&format!("steps[{index}].session"), fault);
            }
        }
        for one in uses {
            let Err(fault) = self.check_use(one, &later, &schemas) else { continue };
            let text = &one.reference.text;
            match (&one.form, one.reference.root) {
                (Form::Whole, Root::Step(_)) => faults.add(
                    &one.place,
                    format!("{fault} (if it is text, write {{\"literal\": {text:?}}}, or put it in a template)"),
                ),
                _ => faults.add(&one.place, fault),
            }
        }
    }

    fn check_use(&self, one: &Use, later: &[Vec<bool>], schemas: &[Value]) -> Result<(), String> {
        let Use { reference, .. } = one;
        let (text, indexed) = (&reference.text, reference.path.iter().any(|segment| segment == "#"));
        if indexed && one.each.is_none() {
            return Err(format!("{text:?} has \"#\", which has a meaning only in a step with \"for_each\""));
        }
        let source = match (reference.root, self.payload) {
            (Root::Step(source), _) => source,
            (Root::Payload, Some(payload)) if !indexed => {
                return reference.value(Values { payload, run: &Value::Null, outputs: &[], item: None }).map(drop);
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
        match (&one.form, schema["enum"].as_array()) {
            (Form::Tested(Some(value)), Some(all)) if value.is_string() && !all.contains(value) => {
                Err(format!("{text:?} is never {value}; it is one of {}", schema["enum"]))
            }
            _ => Ok(()),
        }
    }
}

fn output_schema(step: &Step) -> Value {
    let (text, flag) = (json!({"type": "string"}), json!({"type": "boolean"}));
    let answer = json!({"properties": {"allowed": flag, "comment": text, "by": text}});
    let mut one = match &step.work {
        Work::Specialist(specialist) => specialist.output_schema().clone(),
        Work::Agent { output_schema: Some(schema), .. } => {
            json!({"properties": {"text": text, "workspace": {}, "output": schema}})
        }
        Work::Agent { .. } => json!({"properties": {"text": text, "workspace": {}}}),
        Work::Check { .. } => json!({"properties": {"passed": flag, "exitCode": {"type": "integer"}, "output": text}}),
        Work::Recipe { .. } => json!({"properties": {"result": {}}}),
        Work::Gate => answer.clone(),
    };
    let offer = |schema: &mut Value, name: &str, field: Value| {
        if let Some(fields) = schema.get_mut("properties").and_then(Value::as_object_mut) {
            fields.entry(name).or_insert(field);
        }
    };
    facts::OF_WORK.into_iter().for_each(|name| offer(&mut one, name, json!({})));
    if step.goes_on || step.for_each.is_some() {
        offer(&mut one, ERROR, text);
    }
    if step.for_each.is_some() {
        one = json!({"properties": {"items": {"type": "array", "items": one}}});
        if step.goes_on {
            offer(&mut one, ERROR, json!({}));
        }
    }
    if step.gate.is_some() && !matches!(step.work, Work::Gate) {
        offer(&mut one, facts::GATE, answer);
    }
    one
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
