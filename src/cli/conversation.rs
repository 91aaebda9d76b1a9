//! Whom a person is talking to, and in which session. `run`, `chat`, `resume` and `tui` share it.

use std::{path::PathBuf, process::ExitCode};

use super::{
    Global, ask::Permissions, lifetime::with_runtime, permissions::Narrowing, sessions, transcript::read_journal,
};
use crate::{
    AgentInfo, Error, Event, NewSession, Prompt, Reason, Result, Runtime, SessionId, TurnHandle,
    workspaces::{Check, Workspace},
};

/// The flags that start a conversation.
#[derive(clap::Args, Default)]
pub(crate) struct Opening {
    /// The agent. `run` takes several, which work side by side [default: the default agent]
    #[arg(short, long, value_name = "ID")]
    pub agent: Vec<String>,
    /// Work on a private copy of the git repository, until the changes are applied
    #[arg(long)]
    isolated: bool,
    /// The folder that a worker works in [default: its own cwd setting, or this folder]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Start from this session's conversation, folder and workspace, even if it is closed
    #[arg(long, value_name = "SESSION", conflicts_with = "cwd")]
    pub from: Option<String>,
    #[command(flatten)]
    narrowing: Narrowing,
}

/// The flags that apply to a conversation's prompts.
#[derive(clap::Args)]
pub(crate) struct Settings {
    /// One of the agent's providers
    #[arg(short, long, value_name = "ID")]
    provider: Option<String>,
    /// The model
    #[arg(short, long, value_name = "NAME")]
    model: Option<String>,
    /// Attach a text file, an image or a PDF (repeatable)
    #[arg(short, long = "file", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// What to do when the agent asks for permission
    #[arg(long, value_enum, default_value_t, value_name = "ANSWER")]
    permissions: Permissions,
    /// Run this after each answer: a name from the config's checks, or a command line
    #[arg(long, value_name = "CHECK")]
    check: Option<String>,
    /// Send a failed check back to the agent, for this many tries in all [default: 1]
    #[arg(long, value_name = "N", requires = "check")]
    attempts: Option<u32>,
    /// Let each turn go on when this command ends. With one prompt, print the session's id and return
    #[arg(long, conflicts_with = "permissions")]
    background: bool,
}

pub(crate) struct Conversation {
    pub runtime: Runtime,
    pub agent: String,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub permissions: Permissions,
    /// What goes with the next prompt.
    pub files: Vec<PathBuf>,
    /// It is made by the first prompt, so that looking around leaves no empty sessions.
    pub session: Option<SessionId>,
    /// Whether sessions outlast this process.
    pub stored: bool,
    pub cwd: Option<PathBuf>,
    pub workspace: Option<Workspace>,
    pub background: bool,
    /// The session that the next new one follows up.
    from: Option<SessionId>,
    pub narrowing: Narrowing,
    check: Option<(Check, u32)>,
    /// Workers that follow this process's folder. Their sessions record it, to go on there when resumed elsewhere.
    roaming: Vec<String>,
}

/// Runs `work` on a new conversation, or on the stored session that `resumed` names.
pub(crate) async fn with_conversation(
    global: &Global,
    resumed: Option<&str>,
    Opening { agent, isolated, cwd, from, narrowing }: Opening,
    Settings { provider, model, files, permissions, check, attempts, background }: Settings,
    work: impl AsyncFnOnce(Conversation) -> Result<ExitCode>,
) -> Result<ExitCode> {
    if agent.len() > 1 {
        return Err(Error::invalid("a conversation has one agent; `callboard run` takes several"));
    }
    let config = global.config()?;
    let check = check.map(|typed| typed_check(&typed, config.checks.contains_key(&typed))).transpose()?;
    let roaming = config.workers.iter().filter(|(_, worker)| worker.cwd.is_none() && config.roots.is_empty());
    let roaming = roaming.map(|(id, _)| id.clone()).collect();
    let for_models = config.stand_in().filter(|_| from.is_none() && (provider.is_some() || model.is_some()));
    let agent = agent.into_iter().next().or(for_models.map(|(_, model_agent)| model_agent.to_owned()));
    let is_unnamed = agent.is_none() && model.is_none() && resumed.is_none() && from.is_none();
    if is_unnamed && config.workers.is_empty() && config.default_lacks_model() {
        let unadapted = crate::setup::presets::PRESETS.iter().filter(|preset| preset.lacks_adapter());
        unadapted.for_each(|preset| super::terminal::warn(preset.remedy()));
    }
    let stored = config.store() != "memory";
    with_runtime(config, async |runtime| {
        let mut conversation = Conversation {
            runtime: runtime.clone(),
            agent: String::new(),
            provider: None,
            model: None,
            permissions,
            files: Vec::new(),
            session: None,
            stored,
            cwd,
            workspace: isolated.then_some(Workspace::Isolated),
            background,
            from: None,
            check: check.zip(Some(attempts.unwrap_or(1))),
            roaming,
            narrowing,
        };
        match (resumed, from) {
            (Some(name), _) => conversation.resume(sessions::find(runtime, name).await?).await?,
            (None, Some(name)) => conversation.follow_up(sessions::find_work(runtime, &name).await?, agent).await?,
            (None, None) => conversation.start_with(agent.as_deref())?,
        }
        if provider.is_some() {
            conversation.set_provider(provider).await?;
        }
        conversation.model = model.or(conversation.model);
        files.into_iter().try_for_each(|path| conversation.attach(path))?;
        work(conversation).await
    })
    .await
}

/// A person types a command line as for their shell, with `&&` and variables.
fn typed_check(typed: &str, is_configured: bool) -> Result<Check> {
    let is_word = typed.chars().all(|char| char.is_alphanumeric() || "-_:".contains(char));
    match typed {
        _ if is_configured => Ok(typed.into()),
        // A misspelt name would otherwise show only when the agent has used up its attempts.
        _ if typed.trim().is_empty() || (is_word && which::which(typed).is_err()) => Err(Error::invalid(format!(
            "--check {typed:?} is neither one of the config's checks nor a program on PATH"
        ))),
        _ => Ok(Check::command(crate::platform::shell::system(typed))),
    }
}

impl Conversation {
    /// Starts afresh with `agent`, or with the default one.
    pub fn start_with(&mut self, agent: Option<&str>) -> Result<()> {
        self.agent = self.runtime.find_agent(agent)?;
        (self.session, self.from, self.provider, self.model) = (None, None, None, None);
        Ok(())
    }

    /// Has the next prompt start a session that follows no other.
    pub fn start_over(&mut self) {
        (self.session, self.from) = (None, None);
    }

    /// Goes on in a stored session.
    pub async fn resume(&mut self, session: SessionId) -> Result<()> {
        if self.narrowing.bounds() != (None, None) {
            return Err(Error::invalid("--deny and --sandbox cannot narrow a session that has begun; start a new one"));
        }
        self.take_agent_of(&session).await?;
        (self.session, self.from) = (Some(session), None);
        Ok(())
    }

    /// Takes the agent of `session`, with the provider and model that its last prompt named.
    async fn take_agent_of(&mut self, session: &SessionId) -> Result<()> {
        let agent = self.runtime.session(session).await?.agent_id.clone();
        let mut named = (None, None);
        read_journal(&self.runtime, session, |entry| {
            if let Event::Accepted(input) = entry.event {
                named = (input.runtime_params.provider.clone(), input.runtime_params.model.clone());
            }
        })
        .await?;
        (self.agent, (self.provider, self.model)) = (agent, named);
        Ok(())
    }

    /// Starts from the session `source`, with its agent and that one's model unless `agent` is another.
    async fn follow_up(&mut self, source: SessionId, agent: Option<String>) -> Result<()> {
        self.take_agent_of(&source).await?;
        if let Some(other) = agent.filter(|agent| *agent != self.agent) {
            self.start_with(Some(&other))?;
        }
        (self.session, self.from) = (None, Some(source));
        Ok(())
    }

    /// The agent as `agents` shows it. With `refresh`, its providers are asked for their models.
    pub async fn describe(&self, refresh: bool) -> Result<Option<AgentInfo>> {
        Ok(self.runtime.agents(None, refresh).await?.into_iter().find(|agent| agent.id == self.agent))
    }

    /// Changes the provider. The model goes back to that provider's own default.
    pub async fn set_provider(&mut self, provider: Option<String>) -> Result<()> {
        let known = self.describe(false).await?.into_iter().flat_map(|agent| agent.providers);
        let known: Vec<String> = known.map(|provider| provider.id).collect();
        if let Some(id) = provider.as_ref().filter(|id| !known.contains(id)) {
            let others = if known.is_empty() { "it uses none".into() } else { format!("it has {}", known.join(", ")) };
            let message = format!("agent {:?} has no provider {id:?}; {others}", self.agent);
            return Err(Reason::UnknownProvider.error(message));
        }
        (self.provider, self.model) = (provider, None);
        Ok(())
    }

    /// Adds a file to the next prompt. A relative path starts here, whichever folder the session works in.
    pub fn attach(&mut self, path: PathBuf) -> Result<()> {
        let found = std::fs::metadata(&path).and_then(|_| std::path::absolute(&path));
        self.files.push(found.map_err(|error| Error::invalid(format!("cannot attach {path:?}: {error}")))?);
        Ok(())
    }

    /// Adds the attached files, and what holds for every prompt.
    pub fn complete(&mut self, mut prompt: Prompt) -> Prompt {
        prompt.files = std::mem::take(&mut self.files);
        (prompt.runtime_params.provider, prompt.runtime_params.model) = (self.provider.clone(), self.model.clone());
        prompt.background = self.background.then_some(true);
        match self.check.clone() {
            Some((check, attempts)) => prompt.with_check(check).with_attempts(attempts),
            None => prompt,
        }
    }

    pub async fn send(&mut self, prompt: impl Into<Prompt>) -> Result<TurnHandle> {
        let prompt = self.complete(prompt.into());
        if let Some(session) = &self.session {
            return self.runtime.submit(session, prompt).await;
        }
        let mut new = NewSession::from(self.agent.as_str());
        (new.workspace, new.from_session_id) = (self.workspace, self.from.clone());
        (new.permissions, new.sandbox) = self.narrowing.bounds();
        let here = || std::env::current_dir().ok().filter(|here| here.to_str().is_some());
        let roams = self.from.is_none() && self.roaming.contains(&self.agent);
        new.cwd = self.cwd.clone().or_else(|| roams.then(here)?);
        let session = self.runtime.create_session(new).await?.session_id;
        let turn = self.runtime.submit(&session, prompt).await;
        // A follow-up has its source's workspace by now, and so is kept.
        match (&turn, self.from.take()) {
            (Err(_), None) => drop(self.runtime.remove(&session).await),
            _ => self.session = Some(session),
        }
        turn
    }

    /// Sends the hosted server's prompt that `typed` names and fills in.
    pub async fn send_hosted(&mut self, typed: &str) -> Result<TurnHandle> {
        self.send(super::prompts::fill(&self.runtime, typed).await?).await
    }

    /// The agent, with the provider and model if they were chosen.
    pub fn label(&self) -> String {
        let names = [Some(&self.agent), self.provider.as_ref(), self.model.as_ref()];
        super::terminal::one_line(&names.into_iter().flatten().cloned().collect::<Vec<_>>().join("/"))
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;

    /// A conversation with `flags` that is to follow up a session, and that session.
    async fn following(flags: &[&str]) -> (Conversation, SessionId) {
        let runtime = Runtime::builder().start().await.unwrap();
        let source = runtime.create_session(NewSession::from("echo")).await.unwrap().session_id;
        let flags = Narrowing::augment_args(Command::new("run").no_binary_name(true)).get_matches_from(flags);
        let mut conversation = Conversation {
            runtime,
            agent: String::new(),
            provider: None,
            model: None,
            permissions: Permissions::Deny,
            files: Vec::new(),
            session: None,
            stored: false,
            cwd: None,
            workspace: None,
            background: false,
            from: None,
            narrowing: Narrowing::from_arg_matches(&flags).unwrap(),
            check: None,
            roaming: Vec::new(),
        };
        conversation.follow_up(source.clone(), None).await.unwrap();
        (conversation, source)
    }

    #[tokio::test]
    async fn a_follow_up_can_be_narrowed_and_a_session_that_has_begun_cannot() {
        let (mut conversation, source) = following(&["--deny", "execute"]).await;
        assert_eq!((conversation.agent.as_str(), conversation.from.as_ref()), ("echo", Some(&source)));
        assert!(conversation.resume(source).await.unwrap_err().message().contains("cannot narrow"));
    }

    #[tokio::test]
    async fn leaving_a_follow_up_before_its_first_prompt_forgets_its_source() {
        let (mut conversation, _) = following(&[]).await;
        conversation.start_over();
        assert_eq!(conversation.from, None);

        let (mut conversation, source) = following(&[]).await;
        conversation.resume(source).await.unwrap();
        assert_eq!(conversation.from, None);
    }
}
