//! The files that hold one login. Only this user can read them, and every process of the user's shares them.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use callboard_actors::now_ms;
use indexmap::IndexSet;
use reqwest::Url;
use rmcp::transport::auth::WWWAuthenticateParams;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use uuid::Uuid;

use crate::platform::files::{create_private_folder, private_file};

/// A token is renewed this long before its end, or half-way through a shorter life.
const MARGIN_MS: u64 = 30_000;
/// How long another process may take to renew a token, and how often we look.
const LOCK_PATIENCE: Duration = Duration::from_secs(60);
const LOCK_POLL: Duration = Duration::from_millis(20);
const MAX_SCOPES: usize = 256;

/// A login. It is stored, so it may only grow. It has no `Debug`, because it holds secrets.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Saved {
    /// The authorization server, which alone may see the rest.
    pub issuer: String,
    pub client_id: String,
    /// One that came with the registration. A configured one stays in the config.
    pub client_secret: Option<String>,
    /// The token endpoint's answer.
    pub token: Option<Value>,
    pub received_at: u64,
    pub scopes: Vec<String>,
    /// The `WWW-Authenticate` that led to the issuer.
    pub challenge: Option<String>,
}

/// What the server has asked for since the last login.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Wanted {
    pub challenge: String,
    pub scopes: IndexSet<String>,
}

impl Saved {
    pub fn access_token(&self) -> Option<&str> {
        self.token.as_ref()?["access_token"].as_str()
    }

    pub fn can_be_renewed(&self) -> bool {
        self.token.as_ref().is_some_and(|token| token["refresh_token"].is_string())
    }

    pub fn is_expiring(&self) -> bool {
        let life = self.token.as_ref().and_then(|token| token["expires_in"].as_u64()).map(|s| s.saturating_mul(1000));
        life.is_some_and(|life| now_ms().saturating_sub(self.received_at) >= life - MARGIN_MS.min(life / 2))
    }

    pub fn receive(&mut self, token: Value) {
        (self.token, self.received_at) = (Some(token), now_ms());
    }
}

/// The files are named after the server's address, so a token never goes to another server that is given its name.
#[derive(Clone)]
pub(in crate::host) struct Vault {
    stem: PathBuf,
    url: Url,
}

impl Vault {
    pub(super) fn new(folder: &Path, url: &Url) -> Self {
        Self {
            stem: folder.join(Uuid::new_v5(&Uuid::NAMESPACE_URL, url.as_str().as_bytes()).to_string()),
            url: url.clone(),
        }
    }

    pub(super) async fn load(&self) -> Result<Option<Saved>, String> {
        self.read("json").await
    }

    /// Hold the lock for this.
    pub(super) fn save(&self, saved: &Saved) -> Result<(), String> {
        self.write("json", saved)
    }

    pub(super) async fn wanted(&self) -> Option<Wanted> {
        self.read("wanted").await.ok().flatten()
    }

    /// Keeps the `WWW-Authenticate` of a refusal. Without the note a login only finds out less, so it may fail.
    pub async fn note(&self, challenge: &str) {
        let mut scopes = self.wanted().await.unwrap_or_default().scopes;
        let named = WWWAuthenticateParams::parse(challenge, &self.url).scope.unwrap_or_default();
        scopes.extend(named.split_whitespace().map(str::to_owned));
        scopes.truncate(MAX_SCOPES);
        let _ = self.write("wanted", &Wanted { challenge: challenge.to_owned(), scopes });
    }

    pub(super) fn forget_wanted(&self) {
        let _ = fs::remove_file(self.stem.with_extension("wanted"));
    }

    /// Removes the login, and says whether there was one.
    pub async fn remove(&self) -> Result<bool, String> {
        // A renewal that is under way would bring it back.
        let _alone = self.lock().await?;
        self.forget_wanted();
        match fs::remove_file(self.stem.with_extension("json")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true).map_err(|error| self.failed(&error)),
        }
    }

    /// Keeps other writers out, in every process, until the file is dropped.
    pub(super) async fn lock(&self) -> Result<File, String> {
        let file = self.create(&self.stem.with_extension("lock")).map_err(|error| self.failed(&error))?;
        let waiting = async {
            loop {
                match file.try_lock() {
                    Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
                    locked => return locked.map_err(|error| self.failed(&error)),
                }
            }
        };
        tokio::time::timeout(LOCK_PATIENCE, waiting).await.map_err(|_| self.failed(&"another process holds it"))??;
        Ok(file)
    }

    /// A damaged file counts as none, so that logging in again mends it.
    async fn read<T: DeserializeOwned>(&self, extension: &str) -> Result<Option<T>, String> {
        match tokio::fs::read(self.stem.with_extension(extension)).await {
            Ok(bytes) => Ok(serde_json::from_slice(&bytes).ok()),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
            Err(error) => Err(self.failed(&error)),
        }
    }

    /// Readers take no lock, so they must see the old file or the new one.
    fn write(&self, extension: &str, value: &impl Serialize) -> Result<(), String> {
        let draft = self.stem.with_extension(Uuid::new_v4().to_string());
        let written = self.create(&draft).and_then(|mut file| {
            file.write_all(&serde_json::to_vec(value)?)?;
            file.sync_all()?;
            fs::rename(&draft, self.stem.with_extension(extension))
        });
        written.inspect_err(|_| drop(fs::remove_file(&draft))).map_err(|error| self.failed(&error))
    }

    fn create(&self, path: &Path) -> io::Result<File> {
        path.parent().map_or(Ok(()), create_private_folder)?;
        private_file().create(true).truncate(false).open(path)
    }

    fn failed(&self, cause: &dyn std::fmt::Display) -> String {
        format!("its login in {} cannot be used: {cause}", self.stem.with_extension("json").display())
    }
}
