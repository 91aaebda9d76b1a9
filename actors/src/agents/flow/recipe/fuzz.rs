//! What holds for any condition and any template.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    Template, Values,
    condition::Condition,
    reference::{Names, Root},
};

/// Calls `read` in a run where the step `check` has given `output`, and the step `later` has not run.
fn in_run<T>(output: &Value, read: impl FnOnce(Names, Values) -> T) -> T {
    let (steps, outputs) = (["check", "later"].map(String::from), [Some(Arc::new(output.clone())), None]);
    let values = Values { payload: &json!({"bar": 0.5}), run: &json!({"id": "a"}), outputs: &outputs, item: None };
    read(Names { steps: &steps, ..Names::default() }, values)
}

fn output() -> Value {
    json!({"n": 3, "s": "é", "items": [{"n": 1}, {"error": "no"}, null]})
}

/// Whether `text` holds on an edge from `check`.
pub(crate) fn judge(text: &str, output: &Value) -> Result<bool, String> {
    in_run(output, |names, values| Condition::parse(text, names, Some(Root::Step(0)))?.holds(values))
}

pub(crate) fn condition(text: &str) {
    let Ok(held) = judge(text, &output()) else { return };
    match judge(&format!("not ({text})"), &output()) {
        Ok(inverse) => assert_eq!(inverse, !held, "{text}"),
        Err(fault) => assert!(fault.ends_with("flatten it") || fault.ends_with("shorten it"), "{text}: {fault}"),
    }
}

pub(crate) fn template(written: &Value) {
    in_run(&output(), |names, values| {
        let (names, values) = (Names { item: true, ..names }, Values { item: Some((1, values.payload)), ..values });
        let read = |written: &Value| Template::read(written, "inputs", names, &mut |_, _| {});
        let template = read(written);
        let filled = template.fill(values);
        assert!(template.constant().is_none_or(|constant| filled == Ok(constant)), "a constant changes when filled");
        assert_eq!(read(&json!({"literal": written})).fill(values).as_ref(), Ok(written));
    });
}
