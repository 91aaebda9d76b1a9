//! What the two HTTP transports share: the address, the credentials, and the words for a failed request.

use callboard_actors::headline;
use reqwest::{
    Url,
    header::{AUTHORIZATION, HeaderMap},
};
use secrecy::ExposeSecret;

use super::{McpServer, helper::Helper, line::Trouble, oauth::Account};
use crate::wire::{
    Secrets,
    http::{self, LazyClient},
};

const MAX_BODY_CHARS: usize = 4096;

pub(super) struct Remote {
    pub url: Url,
    pub headers: HeaderMap,
    /// Header values and every part of the URL but its origin, since hosted servers put keys in all of them.
    pub secrets: Secrets,
    pub client: LazyClient,
    access: Access,
}

/// Where the headers that can change come from.
enum Access {
    None,
    Helper(Box<Helper>),
    Login(Box<Account>),
}

/// An answer of 401 or 403, with its `WWW-Authenticate`.
pub(super) struct Refusal {
    pub status: u16,
    pub challenge: String,
}

impl Remote {
    /// The fault goes on from the server's place in the config file, and repeats no value.
    pub fn new(McpServer { id, config, withheld, logins }: &McpServer) -> Result<Self, String> {
        let (url, headers) = config.address()?;
        let in_headers = config.headers.values().flat_map(|value| value.expose_secret().split_whitespace());
        let suspects = in_headers.chain(url.path().split('/')).map(str::to_owned).chain(http::credentials(&url));
        let secrets = Secrets::new(suspects, Secrets::SUSPECT_BYTES);
        secrets.add(config.oauth.client_secret.iter().map(ExposeSecret::expose_secret), 1);
        let access = match (&config.headers_helper, logins) {
            (Some(line), _) => Access::Helper(Helper::new(line, id, url.as_str(), config.cwd.clone(), withheld).into()),
            (None, Some(folder)) if !headers.contains_key(AUTHORIZATION) => {
                Access::Login(Account::new(folder, &url, &headers, &config.oauth).into())
            }
            _ => Access::None,
        };
        Ok(Self { url, headers, secrets, client: LazyClient::default(), access })
    }

    pub fn account(&self) -> Option<&Account> {
        if let Access::Login(account) = &self.access { Some(account) } else { None }
    }

    /// What to do when the server `id` does not let us in.
    pub fn remedy(&self, id: &str) -> String {
        match self.access {
            Access::None => "put a valid token in its \"headers\", such as Authorization".to_owned(),
            Access::Helper(_) => "check its headersHelper".to_owned(),
            Access::Login(_) => format!("run `callboard login {id}`, or put a token in its \"headers\""),
        }
    }

    /// Has `send` make a request with the credentials. After a 401, which means that the server did nothing, it is made
    /// once more if newer ones can be had.
    pub async fn authorized<T, F: Future<Output = T>>(
        &self,
        send: impl Fn(HeaderMap) -> F,
        refusal: impl Fn(&T) -> Option<Refusal>,
    ) -> Result<T, Trouble> {
        let first = self.credentials(None).await?;
        let mut answer = send(first.clone()).await;
        if refusal(&answer).is_some_and(|refusal| refusal.status == 401) {
            let newer = self.credentials(Some(&first)).await?;
            if newer != first && !newer.is_empty() {
                answer = send(newer).await;
            }
        }
        if let Some((account, refusal)) = self.account().zip(refusal(&answer)) {
            account.vault.note(&refusal.challenge).await;
        }
        Ok(answer)
    }

    async fn credentials(&self, refused: Option<&HeaderMap>) -> Result<HeaderMap, Trouble> {
        let headers = match &self.access {
            Access::None => HeaderMap::new(),
            Access::Helper(helper) => helper.headers(refused).await.map_err(Trouble::Locked)?,
            Access::Login(account) => {
                let refused =
                    refused.and_then(|sent| http::header(sent, AUTHORIZATION.as_str())?.strip_prefix("Bearer "));
                let token = account.token(refused).await.map_err(Trouble::Locked)?;
                let value = token.and_then(|token| http::sensitive(&format!("Bearer {token}")));
                value.map(|value| (AUTHORIZATION, value)).into_iter().collect()
            }
        };
        self.secrets.add(headers.values().filter_map(|value| value.to_str().ok()), Secrets::SUSPECT_BYTES);
        Ok(headers)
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
