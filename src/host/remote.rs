//! What the two HTTP transports share: the address, the headers, and the words for a failed request.

use callboard_actors::headline;
use reqwest::{
    Url,
    header::{HeaderMap, HeaderName},
};
use secrecy::ExposeSecret;

use super::line::Trouble;
use crate::{
    config::servers::ServerConfig,
    wire::{
        Secrets,
        http::{self, LazyClient},
    },
};

const MAX_BODY_CHARS: usize = 4096;

pub(super) struct Remote {
    pub url: Url,
    pub headers: HeaderMap,
    /// Header values and every part of the URL but its origin, since hosted servers put keys in all of them.
    pub secrets: Secrets,
    pub client: LazyClient,
}

impl Remote {
    /// The fault goes on from the server's place in the config file, and repeats no value.
    pub fn new(url: &str, config: &ServerConfig) -> Result<Self, String> {
        let url = http::web_url(url).ok_or(".url must be an address that starts with http:// or https://")?;
        let mut headers = HeaderMap::new();
        for (name, value) in &config.headers {
            let key = HeaderName::try_from(name.trim()).map_err(|_| ".headers has a name that is not a header's")?;
            let bad = || format!(".headers.{name} holds a line break or a control character");
            headers.insert(key, http::sensitive(value.expose_secret()).ok_or_else(bad)?);
        }
        let in_headers = config.headers.values().flat_map(|value| value.expose_secret().split_whitespace());
        let suspects = in_headers.chain(url.path().split('/')).map(str::to_owned).chain(http::credentials(&url));
        let secrets = Secrets::new(suspects, Secrets::SUSPECT_BYTES);
        Ok(Self { url, headers, secrets, client: LazyClient::default() })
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
