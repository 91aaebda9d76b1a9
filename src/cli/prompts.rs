//! `/prompts` and `/prompt`: what hosted servers offer a person to send.

use callboard_actors::headline;

use crate::{Error, JsonObject, Prompt, Result, Runtime, host::HostedPrompt};

pub(super) async fn list(runtime: &Runtime) -> Result<String> {
    let line = |prompt: &HostedPrompt| {
        format!("{}\n    {}\n", usage(prompt), headline(prompt.description.as_deref().unwrap_or_default(), 74))
    };
    let text: String = runtime.prompts().await?.iter().map(line).collect();
    Ok(if text.is_empty() { "no hosted server offers prompts; /tools shows those that fail".into() } else { text })
}

/// The prompt that `typed` names, filled in with the rest of it.
pub(super) async fn fill(runtime: &Runtime, typed: &str) -> Result<Prompt> {
    let (name, rest) = typed.split_once(char::is_whitespace).unwrap_or((typed, ""));
    let mut named = runtime.prompts().await?;
    named.retain(|prompt| prompt.name == name || format!("{}:{}", prompt.server, prompt.name) == name);
    let [prompt] = &named[..] else {
        let fault = if named.is_empty() { "no server has" } else { "several servers have" };
        return Err(Error::invalid(format!("{fault} a prompt {name:?}; /prompts lists them")));
    };
    runtime.server_prompt(&prompt.server, &prompt.name, arguments(prompt, rest)?).await
}

fn usage(prompt: &HostedPrompt) -> String {
    let arguments = prompt.arguments.iter().map(|argument| match argument.required {
        true => format!(" {}=…", argument.name),
        false => format!(" [{}=…]", argument.name),
    });
    format!("/prompt {}:{}{}", prompt.server, prompt.name, arguments.collect::<String>())
}

/// A value runs up to the next `name=`, so it needs no quotes. What comes before the first is the first argument's.
pub(super) fn arguments(prompt: &HostedPrompt, typed: &str) -> Result<JsonObject> {
    let misuse = |fault: String| Error::invalid(format!("{fault}; write {}", usage(prompt)));
    let mut values: indexmap::IndexMap<&str, String> = Default::default();
    let mut current = prompt.arguments.first().map(|first| first.name.as_str());
    for mut word in typed.trim().split_inclusive(char::is_whitespace) {
        let is_argument = |(name, _): &(&str, &str)| prompt.arguments.iter().any(|argument| argument.name == *name);
        if let Some((name, value)) = word.split_once('=').filter(is_argument) {
            (current, word) = (Some(name), value);
        }
        let name = current.ok_or_else(|| misuse("it takes no arguments".into()))?;
        values.entry(name).or_default().push_str(word);
    }
    let missing = prompt.arguments.iter().find(|argument| argument.required && !values.contains_key(&*argument.name));
    missing.map_or(Ok(()), |argument| Err(misuse(format!("it needs {}", argument.name))))?;
    Ok(values.into_iter().map(|(name, value)| (name.to_owned(), value.trim().into())).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn arguments_are_named_or_else_the_first() {
        let prompt =
            json!({"server": "s", "name": "p", "arguments": [{"name": "topic", "required": true}, {"name": "tone"}]});
        let read = |typed| arguments(&serde_json::from_value(prompt.clone()).unwrap(), typed).map(Value::Object);
        assert_eq!(read("a=b and c").unwrap(), json!({"topic": "a=b and c"}));
        assert_eq!(read("tone=very dry topic=x").unwrap(), json!({"tone": "very dry", "topic": "x"}));
        assert_eq!(read("tone=dry").unwrap_err().message(), "it needs topic; write /prompt s:p topic=… [tone=…]");
    }
}
