//! The commands that `chat` and `tui` take between prompts.

use std::{fmt::Write, path::PathBuf};

use callboard_actors::headline;

use super::{changes, conversation::Conversation};
use crate::{
    Error, Result,
    workspaces::{Apply, DiffQuery},
};

/// Each command's name, its argument and what it does.
pub(crate) const COMMANDS: [(&str, &str, &str); 13] = [
    ("/agent", "[ID]", "list the agents, or start a session with one"),
    ("/provider", "[ID]", "list the providers, or change to one"),
    ("/model", "[NAME]", "list the models, or change to one"),
    ("/tools", "", "list the hosted tools"),
    ("/prompts", "", "list the hosted servers' prompts"),
    ("/prompt", "NAME …", "send one, with its arguments as name=value"),
    ("/file", "PATH", "attach a file to the next prompt"),
    ("/diff", "", "show what an isolated session changed"),
    ("/apply", "[BRANCH]", "merge it into your tree, or commit it on a new branch"),
    ("/discard", "", "delete it"),
    ("/new", "", "start a new session"),
    ("/help", "", "show this"),
    ("/quit", "", "leave"),
];

/// What `/provider` and `/model` take to undo a choice.
const DEFAULT: &str = "default";

/// A line that was entered.
#[derive(Debug, PartialEq)]
pub(crate) enum Line<'a> {
    Prompt(&'a str),
    /// A hosted server's prompt, with its arguments.
    Hosted(&'a str),
    Command(&'a str, &'a str),
    Quit,
}

impl<'a> Line<'a> {
    pub fn parse(line: &'a str) -> Self {
        let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let is_command = |word: &str| word.strip_prefix('/').is_some_and(|name| name.chars().all(char::is_alphabetic));
        match word {
            "/quit" | "/exit" => Self::Quit,
            "/prompt" if !rest.trim().is_empty() => Self::Hosted(rest.trim()),
            _ if is_command(word) => Self::Command(word, rest.trim()),
            _ if word.starts_with("//") && word.len() > 2 && is_command(&word[1..]) => Self::Prompt(&line[1..]),
            _ => Self::Prompt(line),
        }
    }
}

/// Carries out a command, and gives what to tell the person, not cleaned yet. `keys` ends the help.
pub(crate) async fn run(conversation: &mut Conversation, name: &str, argument: &str, keys: &str) -> Result<String> {
    let choice = (argument != DEFAULT).then(|| argument.to_owned());
    match (name, argument) {
        ("/help" | "/", _) => return Ok(help(keys)),
        ("/tools", _) => return tools(conversation).await,
        ("/prompts" | "/prompt", _) => return super::prompts::list(&conversation.runtime).await,
        ("/agent", "") => return agents(conversation).await,
        ("/provider", "") => return providers(conversation).await,
        ("/model", "") => return models(conversation).await,
        ("/file", "") => return Err(Error::invalid("/file needs a path")),
        ("/file", path) => {
            conversation.attach(typed_path(path))?;
            return Ok(format!("{path} goes with the next prompt"));
        }
        ("/diff" | "/apply" | "/discard", _) => return review(conversation, name, argument).await,
        ("/new", _) => conversation.start_over(),
        ("/agent", id) => conversation.start_with(Some(id))?,
        ("/provider", _) => conversation.set_provider(choice).await?,
        ("/model", _) => set_model(conversation, choice).await?,
        _ => {
            let message = format!("there is no command {name}; /help lists them, and /{name} sends it to the agent");
            return Err(Error::invalid(message));
        }
    }
    let fresh = if matches!(name, "/new" | "/agent") { ", in a new session" } else { "" };
    Ok(format!("talking to {}{fresh}", conversation.label()))
}

async fn review(conversation: &Conversation, name: &str, argument: &str) -> Result<String> {
    let none = || Error::invalid("nothing was changed, since no prompt was sent yet");
    let (runtime, id) = (&conversation.runtime, conversation.session.as_ref().ok_or_else(none)?);
    match name {
        "/apply" => {
            let mut how = Apply::default();
            how.branch = Some(argument.to_owned()).filter(|branch| !branch.is_empty());
            Ok(changes::applied(&runtime.apply(id, how.clone()).await?, how.branch.as_deref()))
        }
        _ if !argument.is_empty() => Err(Error::invalid(format!("{name} takes no argument"))),
        "/discard" => runtime.discard(id).await.map(|()| "discarded; the next prompt starts from your tree".into()),
        _ => {
            let patch = runtime.diff(id, DiffQuery::default()).await?.text;
            Ok(if patch.is_empty() { "nothing was changed".into() } else { changes::legible(&patch) })
        }
    }
}

/// A path as it is typed or dropped on a terminal: in quotes, with escaped spaces, or under `~`.
fn typed_path(typed: &str) -> PathBuf {
    let path = &*typed.trim_matches(['"', '\'']).replace("\\ ", " ");
    crate::config::expand::home(path.as_ref())
}

fn help(keys: &str) -> String {
    let commands = COMMANDS.map(|(name, argument, does)| format!("{:<15} {does}\n", format!("{name} {argument}")));
    format!("{}\n{keys}", commands.concat())
}

fn marked(current: bool) -> char {
    if current { '*' } else { ' ' }
}

async fn agents(conversation: &Conversation) -> Result<String> {
    let mut text = String::new();
    for agent in conversation.runtime.agents(None, false).await? {
        let about = super::agents::about(&agent);
        let _ = writeln!(text, "{} {:<12} {about}", marked(agent.id == conversation.agent), agent.id);
    }
    Ok(text)
}

async fn providers(conversation: &Conversation) -> Result<String> {
    let mut text = String::new();
    for provider in conversation.describe(false).await?.into_iter().flat_map(|agent| agent.providers) {
        let current = conversation.provider.as_ref() == Some(&provider.id);
        let _ = writeln!(text, "{} {:<12} {}", marked(current), provider.id, provider.display_name);
    }
    Ok(if text.is_empty() { format!("{} uses no providers", conversation.agent) } else { text })
}

async fn models(conversation: &Conversation) -> Result<String> {
    let mut text = String::new();
    for provider in conversation.describe(true).await?.into_iter().flat_map(|agent| agent.providers) {
        let _ = writeln!(text, "{}: {}", provider.id, provider.error.unwrap_or_default());
        for model in &provider.models {
            let _ = writeln!(text, "{} {model}", marked(conversation.model.as_ref() == Some(model)));
        }
    }
    let none = || format!("{} lists no models; /model NAME asks it for one", conversation.agent);
    Ok(if text.is_empty() { none() } else { text })
}

/// A model that only another provider lists takes the conversation there, as it does when no provider was chosen.
async fn set_model(conversation: &mut Conversation, model: Option<String>) -> Result<()> {
    let providers = conversation.describe(false).await?.into_iter().flat_map(|agent| agent.providers);
    let listers = providers.filter(|provider| model.as_ref().is_some_and(|model| provider.models.contains(model)));
    let listers: Vec<String> = listers.map(|provider| provider.id).collect();
    conversation.provider.take_if(|chosen| !listers.is_empty() && !listers.contains(chosen));
    conversation.model = model;
    Ok(())
}

async fn tools(conversation: &Conversation) -> Result<String> {
    let (list, mut text) = (conversation.runtime.tools().await?, String::new());
    for tools in list.tools.chunk_by(|one, next| one.server == next.server) {
        let _ = writeln!(text, "{}:", tools[0].server);
        for tool in tools {
            let _ = writeln!(text, "  {:<22} {}", tool.name, headline(&tool.description, 52));
        }
    }
    for (server, error) in &list.failures {
        let _ = writeln!(text, "{server}: {error}");
    }
    let none = "no tools are hosted; add mcpServers to the config, or pass --mcp-config";
    Ok(if text.is_empty() { none.into() } else { text })
}

#[cfg(test)]
mod tests {
    use super::Line::{self, *};

    #[test]
    fn only_a_slash_and_a_word_is_a_command() {
        for (line, expected) in [
            ("/model  small ", Command("/model", "small")),
            ("/exit", Quit),
            ("/etc/hosts is empty", Prompt("/etc/hosts is empty")),
            ("// a comment", Prompt("// a comment")),
            ("//compact now", Prompt("/compact now")),
            (" /help", Prompt(" /help")),
        ] {
            assert_eq!(Line::parse(line), expected);
        }
    }
}
