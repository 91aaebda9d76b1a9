//! A copy's changes as text for `git apply`.

use std::fs;

use super::{
    copy::PrivateCopy,
    trees::{Change, select},
};
use crate::{Error, Reason, Result, git::Git};

const PATCH_BYTES: usize = 16 << 20;

impl PrivateCopy {
    pub async fn patch(&self, paths: &[String]) -> Result<String> {
        let (trees, base) = (self.trees(), &self.record.base);
        let mut wanted = self.now().await?;
        if !paths.is_empty() {
            wanted = trees.with(base, &select(self.changes(&wanted).await?, paths, |_| false)?).await?;
        }
        if wanted == *base {
            return Ok(String::new());
        }
        let patch = match String::from_utf8(diff(&trees.git, base, &wanted).await?) {
            Ok(patch) => return Ok(patch),
            Err(error) => error.into_bytes(),
        };

        // Git takes any file without a zero byte for text. Those that are not UTF-8 are asked for again, as binary.
        let (mut text, mut others, mut sections) = (String::new(), Vec::new(), sections(&patch));
        for change in self.changes(&wanted).await? {
            match String::from_utf8(sections.by_ref().take(section_count(&change)).flatten().copied().collect()) {
                Ok(section) => text.push_str(&section),
                Err(_) => others.push(change),
            }
        }
        let attributes = self.home.scratch("attributes");
        let binary = trees.git.clone().set("core.attributesFile", &attributes.to_string_lossy());
        self.home.blocking(move || fs::write(attributes, "* -diff\n")).await?;
        let rest = String::from_utf8(diff(&binary, base, &trees.with(base, &others).await?).await?).map_err(|_| {
            Reason::GitFailed.error("a change cannot be written as UTF-8; ask for the others with \"paths\"")
        })?;
        if text.len() + rest.len() > PATCH_BYTES { Err(too_large()) } else { Ok(text + &rest) }
    }
}

async fn diff(git: &Git, old: &str, new: &str) -> Result<Vec<u8>> {
    let git = git.clone().up_to(PATCH_BYTES);
    let patch = git.run(&["diff-tree", "-r", "-M", "--binary", "--no-ext-diff", "--no-textconv", old, new]).await;
    patch.map_err(|error| if error.is(Reason::TooLarge) { too_large() } else { error })
}

fn too_large() -> Error {
    Error::too_large(format!("the patch is over {} MiB; ask for a part of it with \"paths\"", PATCH_BYTES >> 20))
}

/// A line of a file has a sign in front, so it cannot be taken for the start of a section.
fn sections(patch: &[u8]) -> impl Iterator<Item = &[u8]> {
    let ends = memchr::memmem::find_iter(patch, b"\ndiff --git ").map(|at| at + 1).chain([patch.len()]);
    ends.scan(0, |start, end| Some(&patch[std::mem::replace(start, end)..end]))
}

/// A file that became a link, or the reverse, is written as a removal and an addition.
fn section_count(Change { old, new, .. }: &Change) -> usize {
    1 + usize::from(old.exists() && new.exists() && old.mode[..2] != new.mode[..2])
}
