//! What the two HTTP transports share: the address, the headers, and the words for a failed request.

use callboard_actors::headline;
use reqwest::{
    Client, Url,
    header::{HeaderMap, HeaderName, HeaderValue},
};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::OnceCell;

use super::line::Trouble;
use crate::{config::servers::ServerConfig, providers::http};

/// Shorter values would match ordinary words.
const MIN_SECRET_LEN: usize = 8;
const MAX_BODY_CHARS: usize = 4096;

pub(super) struct Remote {
    pub url: Url,
    headers: HeaderMap,
    /// Header values and every part of the URL but its origin, since hosted servers put keys in all of them.
    secrets: Vec<SecretString>,
    client: OnceCell<Client>,
}

impl Remote {
    /// The fault goes on from the server's place in the config file, and repeats no value.
    pub fn new(url: &str, config: &ServerConfig) -> Result<Self, String> {
        let url = Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or(".url must be an address that starts with http:// or https://")?;
        let mut headers = HeaderMap::new();
        for (name, value) in &config.headers {
            let key = HeaderName::try_from(name.trim()).map_err(|_| ".headers has a name that is not a header's")?;
            let mut value = HeaderValue::try_from(value.expose_secret().trim())
                .map_err(|_| format!(".headers.{name} holds a line break or a control character"))?;
            value.set_sensitive(true);
            headers.insert(key, value);
        }
        let in_headers = config.headers.values().flat_map(|value| value.expose_secret().split_whitespace());
        let in_query = url.query().unwrap_or_default().split('&').filter_map(|pair| Some(pair.split_once('=')?.1));
        let secrets = in_headers.chain(in_query).chain(url.path().split('/')).chain(url.password());
        let secrets = secrets.filter(|secret| secret.len() >= MIN_SECRET_LEN).map(Into::into).collect();
        Ok(Self { url, headers, secrets, client: OnceCell::new() })
    }

    /// A client that sends the headers, and follows redirects only within the origin.
    pub async fn client(&self) -> Result<Client, String> {
        let build = || async {
            let (url, headers) = (self.url.clone(), self.headers.clone());
            // Loading the system's root certificates reads many files.
            let built =
                tokio::task::spawn_blocking(move || http::client(&url, headers).map_err(|error| http::cause(&*error)));
            built.await.unwrap_or_else(|error| Err(error.to_string()))
        };
        self.client.get_or_try_init(build).await.cloned()
    }

    pub fn mask(&self, text: String) -> String {
        self.secrets.iter().fold(text, |text, secret| text.replace(secret.expose_secret(), "[secret]"))
    }
}

pub(super) fn trouble(error: reqwest::Error) -> Trouble {
    match (error.is_connect(), error.status(), http::cause(&error.without_url())) {
        (true, _, cause) => Trouble::Unreachable(cause),
        (_, Some(status), _) => Trouble::Status(status.as_u16(), String::new()),
        (_, None, cause) => Trouble::Cut(cause),
    }
}

/// An error status. A web page says nothing that the status does not.
pub(super) fn status(code: u16, body: &str) -> Trouble {
    Trouble::Status(
        code,
        if body.trim_start().starts_with('<') { String::new() } else { headline(body, MAX_BODY_CHARS) },
    )
}
