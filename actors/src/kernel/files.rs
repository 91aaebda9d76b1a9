//! Local paths that a caller names: `files` and `cwd`, kept inside `roots`.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{Attachment, Error, Result};

/// The folders that one caller may point into.
#[derive(Clone)]
pub(crate) struct Access {
    pub roots: Arc<[PathBuf]>,
    /// With no roots, a local caller may name anything and a remote one nothing.
    pub remote: bool,
}

impl Access {
    /// The real place of `path`, after links, if the caller may use it.
    fn resolve(&self, field: &str, path: &Path) -> Result<PathBuf> {
        let real = dunce::canonicalize(path);
        if self.roots.is_empty() && !self.remote {
            return real.map_err(|error| unreadable(field, path, &error));
        }
        let inside = |path: &Path| self.roots.iter().any(|root| path.starts_with(root));
        match real {
            Ok(real) if inside(&real) => Ok(real),
            // Outside the roots, even whether a path exists is none of the caller's business.
            Err(error)
                if path.ancestors().find_map(|up| dunce::canonicalize(up).ok()).is_some_and(|up| inside(&up)) =>
            {
                Err(unreadable(field, path, &error))
            }
            _ => Err(Error::invalid(format!(
                "{field}: {path:?} is outside the allowed folders; use a path inside them, or add it to \"roots\" in the config"
            ))),
        }
    }

    pub async fn place(self, field: &'static str, path: PathBuf) -> Result<PathBuf> {
        blocking(move || self.resolve(field, &path)).await
    }

    pub async fn folder(self, path: PathBuf) -> Result<PathBuf> {
        blocking(move || match self.resolve("cwd", &path)? {
            real if real.to_str().is_none() => Err(Error::invalid(format!("cwd: {real:?} is not valid Unicode"))),
            real if real.is_dir() => Ok(real),
            _ => Err(Error::invalid(format!("cwd: {path:?} is not a folder"))),
        })
        .await
    }

    /// Reads `paths`, relative ones from `cwd`, as long as they fit in `room` bytes together.
    pub async fn read(self, paths: Vec<PathBuf>, cwd: Option<PathBuf>, mut room: usize) -> Result<Vec<Attachment>> {
        let mut read = move |path: &PathBuf| {
            let real = self.resolve("files", &cwd.as_deref().unwrap_or(Path::new("")).join(path))?;
            // Opening a named pipe would wait for ever.
            if !real.is_file() {
                return Err(Error::invalid(format!("files: {path:?} is not a regular file; name each file")));
            }
            let mut bytes = Vec::new();
            File::open(real)
                .and_then(|file| file.take((room as u64).saturating_add(1)).read_to_end(&mut bytes))
                .map_err(|error| unreadable("files", path, &error))?;
            room = room.checked_sub(bytes.len()).ok_or_else(|| {
                Error::too_large(format!("files: {path:?} takes the prompt past limits.maxAttachmentBytes; send less"))
            })?;
            attachment(path, &bytes)
        };
        blocking(move || paths.iter().map(&mut read).collect()).await
    }
}

fn attachment(path: &Path, bytes: &[u8]) -> Result<Attachment> {
    let data_url = |mime: &str| format!("data:{mime};base64,{}", BASE64_STANDARD.encode(bytes));
    match infer::get(bytes).map(|kind| kind.mime_type()) {
        Some(mime @ ("image/png" | "image/jpeg" | "image/gif" | "image/webp")) => Ok(Attachment::image(data_url(mime))),
        Some(mime @ "application/pdf") => {
            Ok(Attachment::file(path.file_name().unwrap_or_default().to_string_lossy(), data_url(mime)))
        }
        _ => match crate::decode_text(bytes) {
            Some(text) => Ok(Attachment::text(format!("File {}:\n{text}", path.display()))),
            _ => Err(Error::invalid(format!(
                "files: {path:?} is not Unicode text, a PDF, or a PNG, JPEG, GIF or WebP image; if it is text, save it as UTF-8"
            ))),
        },
    }
}

fn unreadable(field: &str, path: &Path, error: &io::Error) -> Error {
    Error::invalid(format!("{field}: cannot read {path:?}: {error}"))
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::internal(error.to_string()))?
}
