//! A folder with a JSON file for each answer that the store did not take.

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
};

use async_trait::async_trait;
use callboard_actors::store::{Shelf, Unsaved, failure};
use tokio::task::spawn_blocking;

use super::{decode, encode, reserve::Reserve};
use crate::{
    Result, TurnId,
    platform::files::{create_private_folder, private_file},
};

/// What a new folder and a file's last block may take beside the answer.
const OVERHEAD_BYTES: u64 = 64 << 10;

#[derive(Clone)]
pub(super) struct FileShelf {
    pub folder: PathBuf,
    pub reserve: Option<Reserve>,
}

impl FileShelf {
    fn file(&self, turn: &TurnId) -> PathBuf {
        self.folder.join(format!("{turn}.json"))
    }

    fn write(&self, turn: &TurnId, json: &str) -> io::Result<()> {
        create_private_folder(&self.folder)?;
        // Under another name, so that no process reads half of it.
        let (whole, part) = (self.file(turn), self.file(turn).with_extension("part"));
        let mut file = private_file().create(true).truncate(true).open(&part)?;
        let written =
            file.write_all(json.as_bytes()).and_then(|()| file.sync_all()).and_then(|()| fs::rename(&part, whole));
        written.inspect_err(|_| drop(fs::remove_file(&part)))
    }

    fn keep(&self, answer: &Unsaved) -> Result<()> {
        let (json, turn) = (encode(answer)?, &answer.claim.turn);
        let make_room =
            || self.reserve.as_ref().is_some_and(|reserve| reserve.give(json.len() as u64 + OVERHEAD_BYTES));
        let written = match self.write(turn, &json) {
            Err(error) if error.kind() == io::ErrorKind::StorageFull && make_room() => self.write(turn, &json),
            written => written,
        };
        written.map_err(|error| failure(format!("{} cannot be written: {error}", self.folder.display())))
    }
}

#[async_trait]
impl Shelf for FileShelf {
    async fn put(&self, answer: Arc<Unsaved>) -> Result<()> {
        let shelf = self.clone();
        spawn_blocking(move || shelf.keep(&answer)).await.map_err(|error| failure(error.to_string()))?
    }

    async fn all(&self) -> Vec<Unsaved> {
        // Every start comes here, and nearly none has a reason to start a thread.
        let Ok(files) = self.folder.read_dir() else { return Vec::new() };
        let paths =
            files.flatten().map(|file| file.path()).filter(|path| path.extension().is_some_and(|it| it == "json"));
        let reading = move || paths.filter_map(|path| decode(&fs::read_to_string(path).ok()?).ok()).collect();
        spawn_blocking(reading).await.unwrap_or_default()
    }

    async fn remove(&self, turn: &TurnId) {
        let _ = tokio::fs::remove_file(self.file(turn)).await;
    }
}
