//! A tool for each specialist. It takes `{input, config}`, and gives the specialist's output.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Answer, Arguments, Effect, Operation, Pending,
    meant::{Author, mend},
    schemas::{object, open_object, text},
    workflows::run_options,
};
use crate::{
    JsonObject, Result, Runtime,
    specialists::{Options, Specialist},
};

pub(super) fn operations(runtime: &Runtime) -> impl Iterator<Item = Operation> {
    runtime.specialists().into_iter().map(operation)
}

fn operation(specialist: Arc<Specialist>) -> Operation {
    let (name, schema) = (specialist.name().to_owned(), input_schema(&specialist));
    let gives = specialist.output_schema()["properties"].as_object().into_iter().flat_map(JsonObject::keys);
    let needs = specialist.input_schema()["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let purpose = specialist.description().trim();
    let purpose = format!("{purpose}{}", if purpose.ends_with(char::is_alphanumeric) { "." } else { "" });
    let description = [purpose, sentence("Needs", needs), sentence("Gives", gives.map(String::as_str))];
    let description = description.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ");
    // The others may run on an agent that has tools.
    let effect = if name == "fetch" && !specialist.reasons() { Effect::Reads } else { Effect::Acts };
    let run = move |runtime, arguments| call(runtime, specialist.clone(), arguments);
    // The fields are mended in `call`, once it is known which of them are the specialist's.
    let wanted = Arc::new(object([json!({"input": open_object(), "config": open_object()})], &[]));
    Operation { open_world: true, wanted, ..Operation::new((&name, &name), effect, &description, schema, run) }
}

fn sentence<'a>(verb: &str, names: impl Iterator<Item = &'a str>) -> String {
    let names = names.collect::<Vec<_>>().join(", ");
    if names.is_empty() { names } else { format!("{verb} {names}.") }
}

fn input_schema(specialist: &Specialist) -> JsonObject {
    let mut input = specialist.input_schema().clone();
    give_types(&mut input);
    let mut config =
        json!({"type": "object", "additionalProperties": true, "description": "Options, and defaults for input."});
    if specialist.reasons() {
        config["properties"] = json!({"agentId": text("Omit for the default agent.")});
    }
    let mut take = |key: &str| input.as_object_mut()?.shift_remove_entry(key);
    // A required field may come in `config`.
    take("required");
    take("$schema");
    // References start at the root of the tool's schema.
    let definitions = [take("$defs"), take("definitions")];
    let mut schema = object([json!({"input": input, "config": config})], &["input"]);
    schema.extend(definitions.into_iter().flatten());
    schema
}

/// Some clients drop a tool that has a field with no type, so one that takes anything is offered as text.
fn give_types(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    if fields.keys().all(|key| key == "description") {
        fields.insert("type".into(), "string".into());
    }
    fields.get_mut("items").into_iter().for_each(give_types);
    fields
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(JsonObject::values_mut)
        .for_each(give_types);
}

async fn call(runtime: Runtime, specialist: Arc<Specialist>, arguments: Arguments) -> Result<Answer> {
    #[derive(Deserialize)]
    struct Given {
        input: Option<JsonObject>,
        #[serde(default)]
        config: JsonObject,
        /// Fields that were not put inside `input`, as is natural on a command line.
        #[serde(flatten)]
        loose: JsonObject,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Wait {
        wait_ms: Option<u64>,
    }
    let Given { input, config, loose } = arguments.get()?;
    drop(arguments);
    let given =
        loose.into_iter().chain(config).chain(input.into_iter().flatten()).filter(|(_, value)| !value.is_null());
    let declared = &specialist.input_schema()["properties"];
    let (mut input, mut rest): (JsonObject, JsonObject) = given.partition(|(name, _)| declared.get(name).is_some());
    if let Some(schema) = specialist.input_schema().as_object() {
        mend(&mut input, schema, Author::Specialist);
    }
    mend(&mut rest, &object([run_options()], &[]), Author::Callboard);
    let Wait { wait_ms } = callboard_actors::parse_at("config", &rest)?;
    rest.shift_remove("waitMs");
    let options = Options::take("config", &mut rest)?;
    input.extend(rest);
    let keyed = options.idempotency_key.is_some();
    let turn = runtime.submit_specialist(specialist.name(), input.into(), options).await?;
    Ok(Pending::started(&runtime, turn, keyed, wait_ms, Vec::new()))
}
