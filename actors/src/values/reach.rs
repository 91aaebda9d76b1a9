//! What one caller may use.

use std::{path::PathBuf, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Error, Reason, Result, RuntimeParams, SessionInfo, Wild, headline};

type Names = Option<Vec<String>>;

/// What a [`Caller`](super::Caller) may use. A list that is not set allows everything, and `*` in a name stands for any
/// text. It goes with each of the caller's turns, so it also holds for their children and on other nodes.
///
/// ```
/// # use callboard_actors::{Caller, Reach};
/// let intern = Caller::named("kim").within(Reach::default().with_agents(["reviewer"]).with_models(["*-mini"]));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[must_use]
pub struct Reach {
    /// The only agents and workers that it may prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    agents: Names,
    /// The only models that it may use.
    #[serde(skip_serializing_if = "Option::is_none")]
    models: Names,
    /// The folders that it may point into, in place of the top-level `roots`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) roots: Option<Arc<[PathBuf]>>,
    /// The only specialists that it may call, by itself or in a recipe of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    specialists: Names,
    /// The only recipes that it may run. With this list it cannot bring or compose one of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    workflows: Names,
    /// The only hosted servers whose tools it may call without an agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    mcp_servers: Names,
}

/// What a name in a [`Reach`] is the name of.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Use {
    Agent,
    Model,
    Specialist,
    Workflow,
    #[strum(to_string = "MCP server")]
    Server,
}

fn names(all: impl IntoIterator<Item = impl Into<String>>) -> Names {
    Some(all.into_iter().map(Into::into).collect())
}

impl Reach {
    pub(crate) const ALL: &Self =
        &Self { agents: None, models: None, roots: None, specialists: None, workflows: None, mcp_servers: None };

    /// Allows only these agents and workers.
    pub fn with_agents(self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { agents: names(ids), ..self }
    }

    /// Allows only these models, and no `provider_specific`, through which others could be named.
    pub fn with_models(self, models: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { models: names(models), ..self }
    }

    /// Confines `files` and `cwd` to these folders, in place of the runtime's roots. Each must exist.
    pub fn with_roots(self, folders: impl IntoIterator<Item = impl Into<PathBuf>>) -> Result<Self> {
        let real = |root: PathBuf| match dunce::canonicalize(&root) {
            Ok(real) if real.to_str().is_some() => Ok(real),
            Ok(_) => Err(Error::config(format!("roots: {root:?} is not valid Unicode"))),
            Err(error) => Err(Error::config(format!("roots: {root:?}: {error}"))),
        };
        Ok(Self { roots: Some(folders.into_iter().map(Into::into).map(real).collect::<Result<_>>()?), ..self })
    }

    /// Allows only these specialists, in calls and in the caller's own recipes.
    pub fn with_specialists(self, specialists: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { specialists: names(specialists), ..self }
    }

    /// Allows only the runtime's recipes of these names, and none of the caller's own.
    pub fn with_workflows(self, recipes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { workflows: names(recipes), ..self }
    }

    /// Allows calls to the tools of these hosted servers only. An agent keeps the tools that it has.
    pub fn with_mcp_servers(self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { mcp_servers: names(ids), ..self }
    }

    /// Resolves roots that were read from a file in `folder`.
    #[doc(hidden)]
    pub fn starting_at(mut self, folder: &std::path::Path) -> Result<Self> {
        match self.roots.take() {
            Some(roots) => self.with_roots(roots.iter().map(|root| folder.join(root))),
            None => Ok(self),
        }
    }

    fn list(&self, what: Use) -> Option<&[String]> {
        match what {
            Use::Agent => self.agents.as_deref(),
            Use::Model => self.models.as_deref(),
            Use::Specialist => self.specialists.as_deref(),
            Use::Workflow => self.workflows.as_deref(),
            Use::Server => self.mcp_servers.as_deref(),
        }
    }

    pub(crate) fn limits(&self, what: Use) -> bool {
        self.list(what).is_some()
    }

    pub(crate) fn allows(&self, what: Use, name: &str) -> bool {
        self.list(what).is_none_or(|list| list.iter().any(|pattern| Wild::new(pattern).matches(name)))
    }

    pub(crate) fn admit(&self, what: Use, name: &str) -> Result<()> {
        let refusal = || self.refusal(what, &format!("the {what} {:?}", headline(name, 80)));
        self.allows(what, name).then_some(()).ok_or_else(refusal)
    }

    pub(crate) fn refusal(&self, what: Use, refused: &str) -> Error {
        let allowed = match self.list(what).unwrap_or_default().join(", ") {
            list if list.is_empty() => format!("it may use no {what}"),
            list => format!("its {what}s are: {}", headline(&list, 1000)),
        };
        Reason::NotAllowed.error(format!("this caller may not use {refused}; {allowed}"))
    }

    /// Judges the agent of a session, unless that `only_directs` others, and the settings that it was created with.
    pub(crate) fn admit_session(&self, session: &SessionInfo, only_directs: bool) -> Result<()> {
        if !only_directs {
            self.admit(Use::Agent, &session.agent_id)?;
        }
        if self.limits(Use::Model) { self.admit_params(&session.params()?) } else { Ok(()) }
    }

    /// Judges a session that may be older than these bounds.
    pub(crate) fn admit_again(&self, session: &SessionInfo, only_directs: bool) -> Result<()> {
        let chosen = session.cwd.as_ref().or(session.origin.as_ref().and_then(|origin| origin.root.as_ref()));
        match chosen.zip(self.roots.as_ref()) {
            Some((folder, roots)) if !roots.iter().any(|root| folder.starts_with(root)) => {
                Err(Reason::NotAllowed.error(format!("this session works in {folder:?}, outside this caller's roots")))
            }
            _ => self.admit_session(session, only_directs),
        }
    }

    pub(crate) fn admit_params(&self, params: &RuntimeParams) -> Result<()> {
        // Routers take other models to try in fields of their own.
        if self.limits(Use::Model) && params.provider_specific.as_ref().is_some_and(|fields| !fields.is_empty()) {
            return Err(self.refusal(Use::Model, "providerSpecific, which can name any model"));
        }
        params.model.iter().filter(|model| !model.trim().is_empty()).try_for_each(|model| self.admit(Use::Model, model))
    }
}
