//! One login, from finding the authorization server to saving its tokens.

use std::sync::Arc;

use indexmap::IndexSet;
use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationCallback, AuthorizationManager, AuthorizationMetadata, OAuthClientConfig,
};

use super::{
    Account,
    callback::{Callback, parameter},
    explain,
    http::may_visit,
    vault::Saved,
};
use crate::{Error, Reason, Result, host::remote::Remote, wire};

const MAX_CAUSE_CHARS: usize = 1000;

/// A login that waits for its user, from [`McpServer::login`](crate::host::McpServer::login).
///
/// Send the user to [`url`](Self::url). Then pass to [`finish`](Self::finish) the address where their browser ends up:
/// [`redirected`](Self::redirected) gives it if the browser is on this machine, and otherwise the user must copy it.
pub struct Login {
    server: String,
    remote: Arc<Remote>,
    account: Account,
    manager: AuthorizationManager,
    callback: Callback,
    url: Url,
    /// All but the token.
    draft: Saved,
}

impl std::fmt::Debug for Login {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Login").field("server", &self.server).finish_non_exhaustive()
    }
}

impl Login {
    pub(in crate::host) async fn begin(server: &str, remote: Arc<Remote>, account: Account) -> Result<Self> {
        let failed = |cause: String| failure(server, &remote, &cause);
        let callback = Callback::listen(account.config.redirect_uri.as_deref()).await.map_err(failed)?;
        let (manager, url, draft) = account.authorization(&callback.address).await.map_err(failed)?;
        Ok(Self { server: server.to_owned(), remote, account, manager, callback, url, draft })
    }

    /// Where the user logs in.
    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    /// Waits for a browser on this machine to come back, and gives the address that it asked for.
    pub async fn redirected(&self) -> Result<String> {
        let state = parameter(&self.url, "state").unwrap_or_default();
        self.callback.wait(&state).await.map_err(|error| self.failed(&error.to_string()))
    }

    /// Trades the code in `address` for tokens, and saves them.
    pub async fn finish(mut self, address: &str) -> Result<()> {
        let url =
            Url::parse(address.trim()).ok().filter(|url| parameter(url, "state") == parameter(&self.url, "state"));
        let url = url.ok_or_else(|| self.failed("that is not the whole address which this login led to"))?;
        if let Some(error) = parameter(&url, "error") {
            let more = parameter(&url, "error_description").map(|more| format!(" ({more})")).unwrap_or_default();
            return Err(self.failed(&format!("the authorization server answered {error}{more}")));
        }
        let exchange = async {
            let AuthorizationCallback { code, csrf_token, issuer, .. } =
                AuthorizationCallback::from_redirect_url(url.as_str())?;
            self.manager.exchange_code_for_token_with_issuer(&code, &csrf_token, issuer.as_deref()).await
        };
        let token = exchange.await.map_err(|error| self.failed(&explain(&error)))?;
        self.draft.receive(wire::json(&token));
        let vault = &self.account.vault;
        let _alone = vault.lock().await.map_err(|cause| self.failed(&cause))?;
        vault.save(&self.draft).map_err(|cause| self.failed(&cause))?;
        vault.forget_wanted();
        Ok(())
    }

    fn failed(&self, cause: &str) -> Error {
        failure(&self.server, &self.remote, cause)
    }
}

fn failure(server: &str, remote: &Remote, cause: &str) -> Error {
    let cause = remote.secrets.quote(cause, MAX_CAUSE_CHARS);
    Reason::Unauthorized.error(format!("the login to MCP server {server:?} failed: {cause}"))
}

impl Account {
    /// Finds the authorization server and a client there, and makes the address for the user.
    async fn authorization(&self, redirect: &str) -> Result<(AuthorizationManager, Url, Saved), String> {
        let explained = |error: AuthError| explain(&error);
        let (earlier, wanted) = (self.vault.load().await?, self.vault.wanted().await);
        let challenge = wanted.as_ref().map(|wanted| wanted.challenge.clone());
        let challenge = challenge.or_else(|| earlier.as_ref()?.challenge.clone());
        let mut manager = self.manager().await.map_err(explained)?;
        let found = manager.resolve_metadata_from_challenge(challenge.as_deref()).await.map_err(explained)?;
        if !found.source.is_discovered() && challenge.is_none() {
            return Err("it does not ask for one, and names no authorization server".to_owned());
        }
        let metadata = found.metadata;
        let issuer = metadata.issuer.clone().unwrap_or_else(|| metadata.token_endpoint.clone());
        manager.set_metadata(metadata.clone());

        // What one issuer granted or registered is nothing to another.
        let (same, other): (Vec<_>, Vec<_>) = earlier.into_iter().partition(|earlier| earlier.issuer == issuer);
        if other.first().is_some_and(|earlier| Some(&earlier.client_id) == self.config.client_id.as_ref()) {
            return Err(format!(
                "it now names the authorization server {issuer}, and oauth.clientId was used with another; if that \
                 client is registered there too, log out first"
            ));
        }
        let mut scopes: IndexSet<String> = self.config.scopes.iter().cloned().collect();
        if scopes.is_empty() {
            scopes.extend(same.into_iter().flat_map(|earlier| earlier.scopes));
            scopes.extend(wanted.unwrap_or_default().scopes);
            scopes.extend(manager.select_initial_scopes(&[]).await);
        }
        let names: Vec<&str> = scopes.iter().map(String::as_str).collect();

        let client = self.client(&mut manager, &metadata, redirect, &names).await?;
        let client_secret = client.client_secret.clone().filter(|_| self.config.client_id.is_none());
        let client_id = client.client_id.clone();
        manager.configure_client(client).map_err(explained)?;
        let url = manager.get_authorization_url(&names).await.map_err(explained)?;
        let url = Url::parse(&url).ok().filter(|url| may_visit(&self.url, url));
        let url = url.ok_or("its login page is not at an https address that this server may name")?;
        let scopes = scopes.into_iter().collect();
        Ok((manager, url, Saved { issuer, client_id, client_secret, scopes, challenge, ..Saved::default() }))
    }

    /// The client to log in as, in the order that MCP prefers.
    async fn client(
        &self,
        manager: &mut AuthorizationManager,
        metadata: &AuthorizationMetadata,
        redirect: &str,
        scopes: &[&str],
    ) -> Result<OAuthClientConfig, String> {
        let takes_documents = metadata.additional_fields.get("client_id_metadata_document_supported");
        let document =
            self.config.client_metadata_url.as_ref().filter(|_| takes_documents.is_some_and(|yes| yes == true));
        if let Some(id) = self.config.client_id.as_ref().or(document) {
            let mut client = OAuthClientConfig::new(id, redirect);
            client.client_secret = self.secret_of(id);
            return Ok(client);
        }
        manager.register_client("Callboard", redirect, scopes).await.map_err(|error| {
            format!("{}; register a client there yourself, and set the server's oauth.clientId", explain(&error))
        })
    }
}
