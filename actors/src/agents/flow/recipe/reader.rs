//! Reading the parts of a recipe that hold references, and noting each for the checks of its wiring.

use serde_json::Value;

use super::{
    Edge, Setting, Template, When,
    callees::Callees,
    condition::Condition,
    reference::{Names, Root},
    shape::{Faults, Fields},
    suggestion,
    template::Found,
    wiring::{Each, Form, Use},
};
use crate::flow::graph::Arrow;

pub(super) const EDGE_KEYS: [&str; 6] = ["from", "to", "when", "on", "src", "dst"];

pub(super) struct Reader<'a> {
    pub setting: Setting<'a>,
    pub ids: &'a [String],
    /// The steps whose outputs may hold a failure, or a null for what was skipped.
    pub gaps: Vec<Root>,
    pub callees: &'a mut Callees,
    pub faults: &'a mut Faults,
    pub uses: Vec<Use>,
    /// It has met something that the first release could not read.
    pub is_extended: bool,
}

/// When something is read in a run.
#[derive(Clone, Copy, Default)]
pub(super) struct Moment {
    /// For this step, or else at the end.
    pub step: Option<usize>,
    /// Once that step has its output.
    pub after: bool,
    pub each: Option<Each>,
}

#[derive(PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum On {
    Allowed,
    Denied,
}

impl Moment {
    fn using(self, place: &str, reference: &super::reference::Reference, form: Form) -> Use {
        let Self { step, after, each } = self;
        Use { place: place.to_owned(), reference: reference.clone(), step, after, each, form }
    }
}

impl Reader<'_> {
    fn with_names<T>(&mut self, moment: Moment, read: impl FnOnce(&mut Self, Names) -> T) -> T {
        let item = moment.each.filter(|each| each.has_gaps).map(|_| Root::Item);
        let gaps: Vec<Root> = self.gaps.iter().copied().chain(item).collect();
        let names =
            Names { steps: self.ids, item: moment.each.is_some(), gaps: &gaps, no_templates: self.setting.is_plain };
        read(self, names)
    }

    pub fn template(&mut self, value: &Value, place: &str, moment: Moment) -> Template {
        self.with_names(moment, |reader, names| {
            Template::read(value, place, names, &mut |place, found| match found {
                Found::Whole(reference) => reader.uses.push(moment.using(place, reference, Form::Whole)),
                Found::Braced(reference) => {
                    reader.is_extended = true;
                    reader.uses.push(moment.using(place, reference, Form::Braced));
                }
                Found::Fault(fault) => reader.faults.add(place, fault),
                Found::Doubt(doubt) => reader.faults.warn(place, doubt),
            })
        })
    }

    /// The `when` of a step or an edge. A path in it that starts with no step's id is a field of `source`.
    pub fn when(&mut self, fields: &Fields, source: Option<Root>, moment: Moment) -> Option<When> {
        let (text, place): (String, _) = (fields.get("when", self.faults)?, fields.at("when"));
        let parsed = self.with_names(moment, |_, names| Condition::parse(&text, names, source));
        let condition = parsed.map_err(|fault| self.faults.add(&place, fault)).ok()?;
        for (reference, equals) in condition.references() {
            self.uses.push(moment.using(&place, reference, Form::Tested(equals.cloned())));
        }
        Some(When { text, condition })
    }

    /// What is known of the elements of `list`.
    pub fn each(list: &Template) -> Each {
        let Template::Reference(list) = list else { return Each { items_of: None, has_gaps: false } };
        let items_of =
            if let (Root::Step(step), true) = (list.root, list.path == ["items"]) { Some(step) } else { None };
        Each { items_of, has_gaps: list.crosses_gaps }
    }

    /// The step that the field `key` names.
    pub fn step_named(&mut self, fields: &Fields, key: &str) -> Option<usize> {
        let id: String = fields.require(key, self.faults)?;
        let step = self.ids.iter().position(|known| *known == id);
        if step.is_none() {
            let hint = suggestion(&id, self.ids.iter().map(String::as_str));
            self.faults.add(&fields.at(key), format!("there is no step {id:?}; {hint}"));
        }
        step
    }

    pub fn result(&mut self, result: &Value) -> Template {
        let at_end = Moment::default();
        let Some(list) = result.get("for_each") else { return self.template(result, "result", at_end) };
        let fields = self.faults.object("result", result, &["for_each", "give"]);
        let row = fields.and_then(|fields| fields.require("give", self.faults)).unwrap_or_default();
        let list = self.template(list, "result.for_each", at_end);
        let row = self.template(&row, "result.give", Moment { each: Some(Self::each(&list)), ..at_end });
        Template::Each(Box::new([list, row]))
    }

    /// `has_gate` tells it of a step.
    pub fn edge(&mut self, index: usize, edge: &Value, has_gate: impl Fn(usize) -> bool) -> Option<(Arrow, Edge)> {
        let edge = self.faults.object(&format!("edges[{index}]"), edge, &EDGE_KEYS)?;
        let [from, to] = [("from", "src"), ("to", "dst")]
            .map(|(key, alias)| self.step_named(&edge, if edge.raw(alias).is_some() { alias } else { key }));
        let from = from?;
        let when = self.when(&edge, Some(Root::Step(from)), Moment { step: Some(from), after: true, each: None });
        let on: Option<On> = edge.get("on", self.faults);
        if on.is_some() && !has_gate(from) {
            self.faults.add(&edge.at("on"), format!("the step {:?} has no gate", self.ids[from]));
        }
        self.is_extended |= on.is_some();
        let on_denial = on == Some(On::Denied);
        Some((Arrow { from, to: to?, guarded: on_denial || edge.raw("when").is_some() }, Edge { when, on_denial }))
    }
}
