//! Opening a session, and giving it the settings of a turn.

use callboard_actors::{Error, PermissionPolicy, Result, RuntimeParams, SessionInfo, link::Fault, worker::Applied};
use serde_json::json;

use super::{
    Acp,
    settings::{Selector, Settings, ignored_params},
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
        for server in &self.worker.mcp_servers {
            match server.to_acp(|transport| self.can(&format!("/mcpCapabilities/{transport}"))) {
                Ok(server) => servers.push(server),
                Err(why) => settings.warnings.push(format!("worker {:?} {why}", self.worker.id)),
            }
        }
        let cwd = session.folder(self.worker.config.cwd.as_deref());
        let mut request = json!({"cwd": cwd.to_string_lossy(), "mcpServers": servers});
        if let Some(remote) = remote {
            request["sessionId"] = remote.into();
        }
        if let Some(text) = params.system_prompt.as_ref().filter(|_| self.can("/sessionCapabilities/systemPrompt")) {
            request["systemPrompt"] = json!({"mode": "append", "content": [{"type": "text", "text": text}]});
            settings.system_prompt = Some(text.clone());
        }
        let answer = self.call(method, request).await?;
        let remote = remote.map_or_else(|| self.channel.session_id(&answer), |remote| Ok(remote.to_owned()))?;
        settings.read(&answer);
        self.routes.add(&remote, settings);
        Ok(remote)
    }

    /// Sets the model or the mode. The inner error is the agent's refusal.
    async fn select(&self, remote: &str, selector: &Selector, value: &str) -> Result<Result<(), Error>, Fault> {
        let (method, request) = selector.request(remote, value);
        match self.call(method, request).await {
            Ok(answer) => {
                self.routes.settings(remote, |settings| settings.selected(selector, value, &answer));
                Ok(Ok(()))
            }
            Err(Fault::Failed(error)) => Ok(Err(error)),
            Err(fault) => Err(fault),
        }
    }

    pub(super) async fn apply(&self, remote: &str, params: &RuntimeParams) -> Result<Applied, Fault> {
        let (id, config) = (&self.worker.id, &self.worker.config);
        let mut warnings = self.routes.settings(remote, |settings| std::mem::take(&mut settings.warnings));
        let settings = self.routes.settings(remote, |settings| settings.clone());
        let honoured: &[&str] =
            if params.system_prompt == settings.system_prompt { &["model", "systemPrompt"] } else { &["model"] };
        warnings.extend(ignored_params(id, params, honoured));

        let must_ask = config.permissions != PermissionPolicy::Allow;
        let model = params.model.as_deref().or(config.model.as_deref());
        // A change of model can change the modes on offer, so the mode comes second.
        for (what, asked) in [("model", model), ("mode", config.mode.as_deref())] {
            let settings = self.routes.settings(remote, |settings| settings.clone());
            let (selector, fallback) = match what {
                "model" => (&settings.model, settings.first_model.as_deref()),
                _ => (&settings.mode, settings.asking_mode().filter(|_| must_ask)),
            };
            let Some(wish) = asked.or(fallback) else { continue };
            let Some(selector) = selector else {
                warnings.push(format!("worker {id:?} has no way to choose a {what}, so {wish:?} was ignored"));
                continue;
            };
            let value = selector.find(wish);
            if value.unwrap_or(wish) == selector.current {
                continue;
            }
            let offered = selector.offered();
            match self.select(remote, selector, value.unwrap_or(wish)).await? {
                Ok(()) if value.is_some() || asked.is_none() => {}
                Ok(()) => {
                    warnings.push(format!("worker {id:?} was given the {what} {wish:?}, but lists only {offered}"))
                }
                Err(error) => warnings.push(format!("the {what} {wish:?} was not set ({error}); it lists {offered}")),
            }
        }
        let model = self.routes.settings(remote, |settings| settings.model.as_ref().map(|model| model.current.clone()));
        Ok(Applied { model, warnings })
    }
}
