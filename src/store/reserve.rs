//! Disk space that is kept for the time when the disk is full. It takes some to open the store, to remove a session,
//! and to put an answer on the shelf.

use std::{io, path::PathBuf};

use crate::platform::{disk, files::private_file};

/// As much as SQLite's log grows between two checkpoints.
const MOST_BYTES: u64 = 4 << 20;
/// On a disk that is nearly full it is at most this part of what is free.
const PART: u64 = 2;

#[derive(Clone)]
pub(super) struct Reserve(pub PathBuf);

impl Reserve {
    /// Sets the space aside, as far as there is any.
    pub fn fill(&self) -> io::Result<()> {
        let file = private_file().create(true).truncate(false).open(&self.0)?;
        let kept = file.metadata()?.len();
        let wanted = MOST_BYTES.min(disk::free_bytes(&self.0).unwrap_or(0).saturating_add(kept) / PART);
        if kept < wanted { disk::allocate(&file, wanted) } else { Ok(()) }
    }

    /// Gives back up to `bytes`, and says whether there were any.
    pub fn give(&self, bytes: u64) -> bool {
        let shrink = || {
            let file = private_file().open(&self.0)?;
            let kept = file.metadata()?.len();
            file.set_len(kept.saturating_sub(bytes)).map(|()| kept > 0)
        };
        shrink().unwrap_or(false)
    }
}
