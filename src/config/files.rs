//! The texts that a config was made from.

use std::{
    ffi::OsString,
    path::Path,
    sync::{Arc, Mutex},
};

use callboard_actors::lock;
use serde::{Deserialize, Serialize};

use super::text;
use crate::Result;

/// Each file as it was when it was first read. A background runner is given these, and so has the config that its
/// starter has, whatever an agent or an editor has done to the files since.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Files(Arc<Mutex<Vec<(OsString, String)>>>);

impl Files {
    /// As [`text::read`].
    pub fn read<T>(&self, path: &Path, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        let known = lock(&self.0).iter().find(|(known, _)| known == path).map(|(_, source)| source.clone());
        match known {
            Some(source) => parse(&source).map_err(|error| text::in_file(path, error)),
            None => text::read(path, |source| {
                lock(&self.0).push((path.into(), source.to_owned()));
                parse(source)
            }),
        }
    }
}
