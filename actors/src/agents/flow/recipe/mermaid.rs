//! A plan as a Mermaid flowchart.

use super::{Plan, Step, Work};
use crate::flow::graph::Join;

pub(super) fn draw(plan: &Plan) -> String {
    let mut lines = vec!["flowchart TD".to_owned()];
    for (index, step) in plan.steps.iter().enumerate() {
        let label = notes(plan, index).iter().map(|note| escape(note)).collect::<Vec<_>>().join("<br>");
        let (open, close) = match (&step.gate, &step.for_each) {
            (Some(_), _) => ("{{", "}}"),
            (_, Some(_)) => ("[[", "]]"),
            _ => ("[", "]"),
        };
        // An id such as `end` is a keyword in Mermaid, so nodes are numbered.
        lines.push(format!("    s{index}{open}\"{label}\"{close}"));
    }
    for (index, (arrow, edge)) in plan.graph.arrows.iter().zip(&plan.edges).enumerate() {
        let line = if plan.graph.loops[index] { "-.->" } else { "-->" };
        let words = edge.on_denial.then_some("denied").into_iter().chain(edge.when.as_ref().map(|when| &*when.text));
        let label = escape(&words.collect::<Vec<_>>().join(", "));
        let label = if label.is_empty() { label } else { format!("|\"{label}\"|") };
        lines.push(format!("    s{} {line}{label} s{}", arrow.from, arrow.to));
    }
    lines.join("\n")
}

/// The lines of a step's label.
fn notes(plan: &Plan, index: usize) -> Vec<String> {
    let step @ Step { id, retry, .. } = &plan.steps[index];
    let (doer, check) = match &step.work {
        Work::Specialist(specialist) => (Some(specialist.name().to_owned()), None),
        Work::Agent { check, .. } => (step.options.agent_id.clone(), check.as_ref().map(ToString::to_string)),
        Work::Check { name, .. } => (None, Some(name.clone())),
        Work::Recipe { name, .. } => (Some(format!("workflow: {name}")), None),
        Work::Gate => (None, None),
    };
    let notes = [
        Some(id.clone()),
        doer.filter(|doer| doer != id),
        check.map(|check| format!("check: {check}")),
        step.line.filter(|line| line.follows).map(|line| format!("session: {}", plan.steps[line.head].id)),
        step.for_each.as_ref().map(|_| "for each".to_owned()),
        step.when.as_ref().map(|when| format!("when: {}", when.text)),
        (retry.attempts > 1).then(|| format!("retry: {} attempts", retry.attempts)),
        step.goes_on.then(|| "on_error: continue".to_owned()),
        (plan.graph.joins[index] == Join::Or).then(|| "join: or".to_owned()),
        step.gate.as_ref().map(|_| "gate".to_owned()),
    ];
    notes.into_iter().flatten().collect()
}

/// Mermaid reads `#NN;` as the character with that number.
fn escape(text: &str) -> String {
    let plain = |char: char| char.is_alphanumeric() || " _-.,:'=!()[]".contains(char);
    text.chars().map(|char| if plain(char) { char.to_string() } else { format!("#{};", u32::from(char)) }).collect()
}
