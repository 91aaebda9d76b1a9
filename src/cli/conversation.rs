//! Whom a person is talking to, and in which session. `run`, `chat`, `resume` and `tui` share it.

use std::{path::PathBuf, process::ExitCode};

use super::{Global, ask::Permissions, lifetime::with_runtime, sessions, transcript::read_journal};
use crate::{AgentInfo, Error, Event, NewSession, Prompt, Reason, Result, Runtime, SessionId, TurnHandle};

/// The flags that start a conversation.
#[derive(clap::Args, Default)]
pub(crate) struct Opening {
    /// The agent [default: the default agent]
    #[arg(short, long, value_name = "ID")]
    agent: Option<String>,
    /// The folder that a worker works in [default: its own cwd setting, or this folder]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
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
    cwd: Option<PathBuf>,
    /// Workers that follow this process's folder. Their sessions record it, to go on there when resumed elsewhere.
    roaming: Vec<String>,
}

/// Runs `work` on a new conversation, or on the stored session that `resumed` names.
pub(crate) async fn with_conversation(
    global: &Global,
    resumed: Option<&str>,
    Opening { agent, cwd }: Opening,
    Settings { provider, model, files, permissions }: Settings,
    work: impl AsyncFnOnce(Conversation) -> Result<ExitCode>,
) -> Result<ExitCode> {
    let config = global.config()?;
    let roaming = config.workers.iter().filter(|(_, worker)| worker.cwd.is_none() && config.roots.is_empty());
    let roaming = roaming.map(|(id, _)| id.clone()).collect();
    let for_models = config.stand_in().filter(|_| provider.is_some() || model.is_some());
    let agent = agent.or(for_models.map(|(_, model_agent)| model_agent.to_owned()));
    let is_unnamed = agent.is_none() && model.is_none() && resumed.is_none();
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
            roaming,
        };
        match resumed {
            Some(name) => conversation.resume(sessions::find(runtime, name).await?).await?,
            None => conversation.start_with(agent.as_deref())?,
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

impl Conversation {
    /// Starts afresh with `agent`, or with the default one.
    pub fn start_with(&mut self, agent: Option<&str>) -> Result<()> {
        self.agent = self.runtime.find_agent(agent)?;
        (self.session, self.provider, self.model) = (None, None, None);
        Ok(())
    }

    /// Goes on in a stored session, with the provider and model that its last prompt named.
    pub async fn resume(&mut self, session: SessionId) -> Result<()> {
        let agent = self.runtime.session(&session).await?.agent_id.clone();
        let mut named = (None, None);
        read_journal(&self.runtime, &session, |entry| {
            if let Event::Accepted(input) = entry.event {
                named = (input.runtime_params.provider.clone(), input.runtime_params.model.clone());
            }
        })
        .await?;
        (self.agent, self.session, (self.provider, self.model)) = (agent, Some(session), named);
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

    /// Submits a prompt, with the attached files.
    pub async fn send(&mut self, prompt: impl Into<Prompt>) -> Result<TurnHandle> {
        let mut prompt = prompt.into();
        prompt.files = std::mem::take(&mut self.files);
        (prompt.runtime_params.provider, prompt.runtime_params.model) = (self.provider.clone(), self.model.clone());
        if let Some(session) = &self.session {
            return self.runtime.submit(session, prompt).await;
        }
        let mut new = NewSession::from(self.agent.as_str());
        let here = || std::env::current_dir().ok().filter(|here| here.to_str().is_some());
        new.cwd = self.cwd.clone().or_else(|| self.roaming.contains(&self.agent).then(here)?);
        let session = self.runtime.create_session(new).await?.session_id;
        let turn = self.runtime.submit(&session, prompt).await;
        match turn {
            Ok(_) => self.session = Some(session),
            Err(_) => drop(self.runtime.remove(&session).await),
        }
        turn
    }

    /// The agent, with the provider and model if they were chosen.
    pub fn label(&self) -> String {
        let names = [Some(&self.agent), self.provider.as_ref(), self.model.as_ref()];
        super::terminal::one_line(&names.into_iter().flatten().cloned().collect::<Vec<_>>().join("/"))
    }
}
