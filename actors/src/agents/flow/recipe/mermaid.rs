//! A plan as a Mermaid flowchart.

use super::Plan;
use crate::flow::graph::Join;

pub(super) fn draw(plan: &Plan) -> String {
    let mut lines = vec!["flowchart TD".to_owned()];
    for (index, step) in plan.steps.iter().enumerate() {
        let doer = (step.doer() != step.id).then(|| escape(step.doer()));
        let each = step.for_each.as_ref().map(|_| "for each".to_owned());
        let any = (plan.graph.joins[index] == Join::Or).then(|| "join: or".to_owned());
        let gate = step.gate.as_ref().map(|_| "gate".to_owned());
        let label =
            [Some(escape(&step.id)), doer, each, any, gate].into_iter().flatten().collect::<Vec<_>>().join("<br>");
        let (open, close) = match (&step.gate, &step.for_each) {
            (Some(_), _) => ("{{", "}}"),
            (_, Some(_)) => ("[[", "]]"),
            _ => ("[", "]"),
        };
        // An id such as `end` is a keyword in Mermaid, so nodes are numbered.
        lines.push(format!("    s{index}{open}\"{label}\"{close}"));
    }
    for (index, arrow) in plan.graph.arrows.iter().enumerate() {
        let line = if plan.graph.loops[index] { "-.->" } else { "-->" };
        let label = plan.conditions[index].as_ref().map(|(text, _)| format!("|\"{}\"|", escape(text)));
        lines.push(format!("    s{} {line}{} s{}", arrow.from, label.unwrap_or_default(), arrow.to));
    }
    lines.join("\n")
}

/// Mermaid reads `#NN;` as the character with that number.
fn escape(text: &str) -> String {
    let plain = |char: char| char.is_alphanumeric() || " _-.,:'=!()[]".contains(char);
    text.chars().map(|char| if plain(char) { char.to_string() } else { format!("#{};", u32::from(char)) }).collect()
}
