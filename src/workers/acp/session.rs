//! Opening a session, and giving it the settings of a turn.

use callboard_actors::{
    Effort, ErrorKind, Reason, Result, RuntimeParams, SessionInfo, link::Fault, lock, worker::Applied,
};
use serde_json::{Value, json};

use super::{
    Acp,
    settings::{Role, Selector, Settings, ignored_params},
};

impl Acp {
    /// Makes one of the calls that bring a session into being, and notes what the session offers.
    pub(super) async fn set_up(
        &self,
        method: &str,
        remote: Option<&str>,
        session: &SessionInfo,
        params: &RuntimeParams,
    ) -> Result<String, Fault> {
        let mut settings = Settings::default();
        let mut servers = Vec::new();
        for server in self.worker.servers_for(&session.id) {
            self.channel.hide(server.secrets());
            match server.to_acp(|transport| self.can(&format!("/mcpCapabilities/{transport}"))) {
                Ok(server) => servers.push(server),
                Err(why) => settings.warnings.push(format!("worker {:?} {why}", self.worker.id)),
            }
        }
        let cwd = session.folder(self.worker.config.cwd.as_deref());
        let mut request = json!({"cwd": cwd.to_string_lossy(), "mcpServers": servers});
        settings.cwd = cwd;
        if let Some(remote) = remote {
            request["sessionId"] = remote.into();
        }
        if let Some(meta) = self.asking_meta() {
            request["_meta"] = meta;
        }
        let role = self.worker.config.system_prompt.as_ref();
        if !self.can("/sessionCapabilities/systemPrompt") {
            settings.unsent_role = role.filter(|_| remote.is_none()).cloned();
        } else if let Some(text) = params.system_prompt.as_ref().or(role) {
            request["systemPrompt"] = json!({"mode": "append", "content": [{"type": "text", "text": text}]});
            settings.system_prompt = Some(text.clone());
        }
        super::signals::subscribe(&self.greeting, &mut request);
        let answer = self.call(method, request).await?;
        let remote = remote.map_or_else(|| self.channel.session_id(&answer), |remote| Ok(remote.to_owned()))?;
        settings.read(&answer);
        *lock(&self.worker.offers) = settings.offers();
        self.routes.add(&remote, settings);
        Ok(remote)
    }

    /// The block that gives a session's first prompt the worker's system prompt, if the agent took it no other way.
    pub(super) fn role_block(&self, remote: &str) -> Option<Value> {
        let role = self.routes.settings(remote, |settings| settings.unsent_role.take())?;
        Some(json!({"type": "text", "text": format!("Standing instructions, for this whole session:\n{role}")}))
    }

    pub(super) async fn apply(&self, remote: &str, params: &RuntimeParams) -> Result<Applied, Fault> {
        let (id, config) = (&self.worker.id, &self.worker.config);
        let settings = self.routes.settings(remote, |settings| settings.clone());
        let mut warnings = settings.warnings.clone();
        warnings.extend(self.check_loopholes(settings.cwd.clone()).await.map_err(Fault::Failed)?);
        warnings.extend(self.unasked_reads());

        // A change of model can change all else that is on offer, so it comes first. The mode comes last, so that
        // nothing undoes it.
        let model =
            params.model.clone().or_else(|| config.model.clone()).or_else(|| self.option_for(remote, Role::Model));
        warnings.extend(match model {
            Some(model) => self.apply_model(remote, &model, settings.first_model.as_deref()).await?,
            None => self.go_back(remote, Role::Model, settings.first_model).await?,
        });
        warnings.extend(self.apply_effort(remote, params.effort).await?);
        self.apply_options(remote, params).await?;
        let mode = config.mode.clone().or_else(|| self.option_for(remote, Role::Mode));
        warnings.extend(self.apply_mode(remote, mode.as_deref()).await?);

        let mut honoured = vec!["model", "effort"];
        honoured.extend((params.system_prompt == settings.system_prompt).then_some("systemPrompt"));
        warnings.extend(ignored_params(id, params, &honoured));
        self.routes.settings(remote, |settings| settings.warnings.clear());
        Ok(Applied { model: self.selector(remote, Role::Model).map(|model| model.current), warnings })
    }

    async fn apply_model(&self, remote: &str, wish: &str, first: Option<&str>) -> Result<Option<String>, Fault> {
        let id = &self.worker.id;
        let Some(selector) = self.selector(remote, Role::Model) else {
            return Ok(Some(format!("worker {id:?} has no way to choose a model, so {wish:?} was ignored")));
        };
        let refused = |cause: String| self.refused(&format!("the model {wish:?}"), &cause);
        if first == Some(wish) && selector.current != wish {
            return self.select(remote, &selector, wish).await?.map(|_| None).map_err(refused);
        }
        // An agent may know an alias of a model that it lists. But `session/set_model` takes any name without a word.
        if selector.find(wish).is_some() || selector.current == wish || !selector.is_option() {
            return self.choose(remote, &selector, wish).await?.map(|()| None).map_err(refused);
        }
        let taken = self.select(remote, &selector, wish).await?.map_err(refused)?;
        let listed = selector.find(&taken).ok_or_else(|| refused(format!("it offers {}", selector.offered())))?;
        Ok(Some(format!("worker {id:?} does not list the model {wish:?}, and took it to mean {listed:?}")))
    }

    /// Returns to a value that the agent had by itself, which it need not list. Gives a warning.
    async fn go_back(&self, remote: &str, role: Role, own: Option<String>) -> Result<Option<String>, Fault> {
        let changed = self.selector(remote, role).zip(own).filter(|(selector, own)| selector.current != *own);
        let Some((selector, own)) = changed else { return Ok(None) };
        let refusal = self.select(remote, &selector, &own).await?.err();
        Ok(refusal.map(|cause| format!("worker {:?} did not go back to {own:?}: {cause}", self.worker.id)))
    }

    /// Effort is a wish, which some of an agent's models take and others do not, so it never fails a turn.
    async fn apply_effort(&self, remote: &str, effort: Option<Effort>) -> Result<Option<String>, Fault> {
        let selector = self.selector(remote, Role::Effort);
        let Some(effort) = effort else {
            let own = self.routes.settings(remote, |settings| settings.own_effort.take());
            return self.go_back(remote, Role::Effort, own).await;
        };
        let outcome = match selector {
            Some(selector) => {
                self.routes.settings(remote, |settings| {
                    settings.own_effort.get_or_insert_with(|| selector.current.clone());
                });
                let names: &[&str] = if effort == Effort::Max { &["max", "xhigh", "high"] } else { &[] };
                let highest = names.iter().find_map(|name| selector.find(name));
                self.choose(remote, &selector, highest.unwrap_or(effort.as_str())).await?
            }
            None => Err("it has no such option for this model".to_owned()),
        };
        Ok(outcome.err().map(|cause| format!("worker {:?} cannot apply runtimeParams.effort: {cause}", self.worker.id)))
    }

    /// Sets those of the worker's `options` that nothing else decides.
    async fn apply_options(&self, remote: &str, params: &RuntimeParams) -> Result<(), Fault> {
        for (id, value) in &self.worker.config.options {
            let mut decided = [Role::Model, Role::Mode].into_iter().chain(params.effort.map(|_| Role::Effort));
            if decided.any(|role| self.selector(remote, role).is_some_and(|selector| selector.id == *id)) {
                continue;
            }
            let settings = self.routes.settings(remote, |settings| settings.clone());
            let outcome = match settings.by_id(id) {
                Some(selector) => self.choose(remote, selector, &text_of(value)).await?,
                None => Err(format!("its options are {:?}", settings.offers().options.keys())),
            };
            outcome.map_err(|cause| self.refused(&format!("workers.{}.options.{id}", self.worker.id), &cause))?;
        }
        Ok(())
    }

    pub(super) fn selector(&self, remote: &str, role: Role) -> Option<Selector> {
        self.routes.settings(remote, |settings| settings.get(role).cloned())
    }

    /// What the worker's `options` say of the option that has this role.
    fn option_for(&self, remote: &str, role: Role) -> Option<String> {
        self.worker.config.options.get(&self.selector(remote, role)?.id).map(text_of)
    }

    /// Sets an option to one of its listed values. The inner error says why it does not have that value now.
    pub(super) async fn choose(
        &self,
        remote: &str,
        selector: &Selector,
        wish: &str,
    ) -> Result<Result<(), String>, Fault> {
        let listed = selector.find(wish);
        if listed.unwrap_or(wish) == selector.current {
            return Ok(Ok(()));
        }
        let Some(value) = listed else { return Ok(Err(format!("it offers {}", selector.offered()))) };
        let taken = self.select(remote, selector, value).await?;
        Ok(taken.and_then(|taken| if taken == value { Ok(()) } else { Err(format!("it chose {taken:?}")) }))
    }

    /// Asks for a value, and gives the one that the option then has. The inner error is the agent's refusal.
    async fn select(&self, remote: &str, selector: &Selector, value: &str) -> Result<Result<String, String>, Fault> {
        let (method, request) = selector.request(remote, value);
        match self.call(method, request).await {
            Ok(answer) => Ok(Ok(self.routes.settings(remote, |settings| {
                settings.selected(&selector.id, value, &answer);
                settings.by_id(&selector.id).map_or(value, |now| &now.current).to_owned()
            }))),
            Err(Fault::Failed(error)) if error.kind() != ErrorKind::Auth => {
                Ok(Err(format!("{error}; it offers {}", selector.offered())))
            }
            Err(fault) => Err(fault),
        }
    }

    fn refused(&self, what: &str, cause: &str) -> Fault {
        Fault::Failed(
            Reason::SettingRefused.error(format!("worker {:?} does not take {what}: {cause}", self.worker.id)),
        )
    }
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
