//! OpenAI's Files API: a document is uploaded once and then named in prompts by its id.

use std::path::Path;

use reqwest::{
    Method,
    multipart::{Form, Part},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ProviderConfig, ProviderType, endpoint::Endpoint, environment, fault::NOT_FOUND_REMEDY, http::Http};
use crate::{Attachment, Config, Error, Reason, Result};

/// The largest file that OpenAI takes.
const MAX_FILE_BYTES: u64 = 512 << 20;

/// The files kept at one provider of the type `openai-responses` or `openai`.
///
/// ```no_run
/// # use callboard::{Config, Prompt, providers::Files};
/// # async fn example() -> callboard::Result<()> {
/// let config = Config::discover()?;
/// let (files, runtime) = (Files::from_config(&config, None)?, config.builder().await?.start().await?);
///
/// let report = files.upload("report.pdf").await?;
/// let prompt = Prompt::new("Sum this up.").with_attachment(report.attachment());
/// println!("{}", runtime.delegate("assistant", prompt).await?.text);
/// files.delete(&report.id).await
/// # }
/// ```
pub struct Files(Http);

/// A file at a provider. It stays there until it is deleted.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UploadedFile {
    /// What to pass as `file_id`.
    pub id: String,
    /// The name it was uploaded under.
    #[serde(default)]
    pub filename: String,
    /// Its size.
    #[serde(default)]
    pub bytes: u64,
}

impl UploadedFile {
    /// The attachment that puts this file in a prompt.
    pub fn attachment(&self) -> Attachment {
        let mut attachment = Attachment::file_id(&self.id);
        if let Attachment::File { file } = &mut attachment {
            file.filename = Some(self.filename.clone()).filter(|name| !name.is_empty());
        }
        attachment
    }
}

impl std::fmt::Debug for Files {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Files").field(&self.0.endpoint.id).finish()
    }
}

impl Files {
    /// The files of `provider`, which errors call `id`.
    pub fn new(id: &str, provider: &ProviderConfig) -> Result<Self> {
        match provider.kind(id)? {
            ProviderType::OpenaiResponses | ProviderType::Openai => {
                Ok(Self(Http::new(Endpoint::new(id, provider, &environment)?)))
            }
            other => Err(Error::config(format!(
                "provider {id:?} has the type {}; files can be uploaded only to openai-responses and openai",
                other.name()
            ))),
        }
    }

    /// The files of the configured provider `id`. With none named, it is the first of the type `openai-responses`,
    /// or else of the type `openai`.
    pub fn from_config(config: &Config, id: Option<&str>) -> Result<Self> {
        let first = |kind| config.providers.iter().find(|(id, provider)| provider.kind(id).ok() == Some(kind));
        let found = match id {
            Some(id) => config.providers.get_key_value(id),
            None => first(ProviderType::OpenaiResponses).or_else(|| first(ProviderType::Openai)),
        };
        let (id, provider) = found.ok_or_else(|| {
            let wanted = id.map_or("of the type openai-responses".into(), |id| format!("{id:?}"));
            let message =
                format!("there is no provider {wanted}; add it to the config or, with no config, set OPENAI_API_KEY");
            Reason::UnknownProvider.error(message)
        })?;
        Self::new(id, provider)
    }

    /// Uploads the file at `path`, without holding it in memory.
    pub async fn upload(&self, path: impl AsRef<Path>) -> Result<UploadedFile> {
        let path = path.as_ref();
        let unreadable = |error| Error::invalid(format!("cannot read {path:?}: {error}"));
        let about = tokio::fs::metadata(path).await.map_err(unreadable)?;
        if !about.is_file() {
            return Err(Error::invalid(format!("{path:?} is not a regular file")));
        }
        let file = tokio::fs::File::open(path).await.map_err(unreadable)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        self.send(&name, about.len(), Part::stream_with_length(file, about.len())).await
    }

    /// Uploads `bytes` under `filename`, whose extension tells the provider what they are.
    pub async fn upload_bytes(&self, filename: &str, bytes: Vec<u8>) -> Result<UploadedFile> {
        self.send(filename, bytes.len() as u64, Part::bytes(bytes)).await
    }

    async fn send(&self, name: &str, size: u64, part: Part) -> Result<UploadedFile> {
        if size > MAX_FILE_BYTES {
            return Err(Error::too_large(format!("{name:?} has {size} bytes; the most is {MAX_FILE_BYTES}")));
        }
        let mime = mime_guess::from_path(name).first_or_octet_stream();
        let part = part.file_name(name.to_owned()).mime_str(mime.as_ref());
        let part = part.map_err(|error| Error::internal(error.to_string()))?;
        let form = Form::new().text("purpose", "user_data").part("file", part);
        let reply = self.0.json(self.0.request(Method::POST, &["files"], &[]).await?.multipart(form)).await;
        reply.map_err(|error| remedy(error, "; check that the provider has a Files API"))
    }

    /// Deletes the file `id` at the provider.
    pub async fn delete(&self, id: &str) -> Result<()> {
        if !id.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            return Err(Error::invalid(format!("{id:?} is not a file id; one looks like file-abc123")));
        }
        let reply = self.0.json::<Value>(self.0.request(Method::DELETE, &["files", id], &[]).await?).await;
        let reply = reply.map_err(|error| remedy(error, "; check the file's id"))?;
        if reply["deleted"] == false {
            let message = format!("provider {:?} did not delete {id:?}, and gave no reason", self.0.endpoint.id);
            return Err(Reason::RequestRefused.error(message));
        }
        Ok(())
    }
}

/// What is not found here is never a model.
fn remedy(error: Error, when_not_found: &str) -> Error {
    error.map_message(|message| message.replace(NOT_FOUND_REMEDY, when_not_found))
}
