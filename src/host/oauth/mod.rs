//! Logging in to a server with OAuth, and keeping that login fresh.
//!
//! The protocol is rmcp's. Only [`Login`] ever sends a person to a browser. A request that the server refuses leaves a
//! note of what the server wants, and the next login asks for that.

mod callback;
mod http;
mod login;
mod vault;

use std::{path::Path, sync::Arc};

use reqwest::{Url, header::HeaderMap};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, CredentialStore, InMemoryCredentialStore, OAuthClientConfig, StoredCredentials,
};
use secrecy::ExposeSecret;

pub use self::login::Login;
use self::vault::{Saved, Vault};
use crate::{config::servers::OAuthConfig, wire};

/// This user's login to one server.
#[derive(Clone)]
pub(super) struct Account {
    url: Url,
    /// The configured headers, which a gateway before the server may want to see on every request.
    headers: HeaderMap,
    config: OAuthConfig,
    pub vault: Vault,
}

impl Account {
    pub fn new(folder: &Path, url: &Url, headers: &HeaderMap, config: &OAuthConfig) -> Self {
        Self { url: url.clone(), headers: headers.clone(), config: config.clone(), vault: Vault::new(folder, url) }
    }

    /// The access token, if there is a login. It is renewed first if it is about to expire, or was `refused`.
    ///
    /// The file is read each time, since another process may have logged in, logged out or renewed it.
    pub async fn token(&self, refused: Option<&str>) -> Result<Option<String>, String> {
        let Some(saved) = self.vault.load().await? else { return Ok(None) };
        let Some(token) = saved.access_token().map(str::to_owned) else { return Ok(None) };
        let was_refused = refused == Some(&token);
        if !saved.can_be_renewed() || !(was_refused || saved.is_expiring()) {
            return Ok(Some(token));
        }
        // A refresh token is often good for one use, so a cancel must not come between that and saving the next one.
        let (account, stale) = (self.clone(), token.clone());
        match tokio::spawn(async move { account.renew(&stale).await }).await.map_err(|error| error.to_string())? {
            // The server may take it for a while yet.
            Err(_) if !was_refused => Ok(Some(token)),
            renewed => renewed.map_err(|cause| format!("its login could not be renewed: {cause}")),
        }
    }

    async fn renew(&self, stale: &str) -> Result<Option<String>, String> {
        let _alone = self.vault.lock().await?;
        let Some(mut saved) = self.vault.load().await? else { return Ok(None) };
        // Whoever had the lock before may have renewed it.
        if saved.access_token() == Some(stale) {
            match self.refresh(&saved).await {
                Ok(token) => saved.receive(token),
                Err(AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_)) => saved.token = None,
                Err(error) => return Err(explain(&error)),
            }
            self.vault.save(&saved)?;
        }
        Ok(saved.access_token().map(str::to_owned))
    }

    /// rmcp sends the refresh token only if the server still names the issuer that gave it.
    async fn refresh(&self, saved: &Saved) -> Result<serde_json::Value, AuthError> {
        let mut manager = self.manager().await?;
        manager.set_metadata(manager.resolve_metadata_from_challenge(saved.challenge.as_deref()).await?.metadata);
        let mut client = OAuthClientConfig::new(&saved.client_id, self.url.as_str());
        client.client_secret = saved.client_secret.clone().or_else(|| self.secret_of(&saved.client_id));
        manager.configure_client(client)?;

        let token = saved.token.clone().and_then(|token| serde_json::from_value(token).ok());
        let credentials = StoredCredentials::new(saved.client_id.clone(), token, saved.scopes.clone(), None);
        let store = InMemoryCredentialStore::new();
        store.save(credentials.with_issuer(Some(saved.issuer.clone()))).await?;
        manager.set_credential_store(store);
        Ok(wire::json(&manager.refresh_token().await?))
    }

    async fn manager(&self) -> Result<AuthorizationManager, AuthError> {
        let client = http::Client::new(&self.url, &self.headers);
        AuthorizationManager::new_with_oauth_http_client(self.url.clone(), Arc::new(client)).await
    }

    /// The configured secret, if it is that client's.
    fn secret_of(&self, client_id: &str) -> Option<String> {
        let secret = self.config.client_secret.as_ref().filter(|_| self.config.client_id.as_deref() == Some(client_id));
        secret.map(|secret| secret.expose_secret().to_owned())
    }
}

fn explain(error: &AuthError) -> String {
    match std::error::Error::source(error) {
        Some(source) => format!("{error}: {}", wire::http::cause(source)),
        None => error.to_string(),
    }
}
