//! What one repository says of its files. Paths are from the top of the outermost repository.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use crate::{
    Result,
    git::{Git, fields, text},
    platform::files::path_from,
};

const PATHS_PER_CALL: usize = 100;
const BLOB_BYTES: usize = 32 << 20;
const SUBMODULE: &[u8] = b"160000";
const ABSENT: &[u8] = b"000000";

/// A path as git has it, which need not be UTF-8.
pub(super) type Name = Vec<u8>;

pub(super) struct Repository {
    git: Git,
    top: PathBuf,
    prefix: Name,
}

#[derive(Default)]
pub(super) struct Status {
    pub head: Option<String>,
    /// Each file that differs from a commit, and what the commit has there.
    pub files: BTreeMap<Name, Option<String>>,
    /// The repositories in it that are new, or have moved to another commit.
    pub inner: Vec<Name>,
}

/// Some tools leave an empty `.git` folder, which git passes over too.
pub(super) fn is_repository(folder: &Path) -> bool {
    folder.join(".git").is_file() || folder.join(".git/HEAD").exists()
}

impl Repository {
    pub async fn at(git: &Git, root: &Path, folder: &[u8]) -> Result<Option<Self>> {
        let top = root.join(path_from(folder));
        if !is_repository(&top) {
            return Ok(None);
        }
        let prefix = if folder.is_empty() { Name::new() } else { [folder, b"/"].concat() };
        Ok(Some(Self { git: git.clone().in_folder(&top).without_filters().await?, top, prefix }))
    }

    fn name(&self, path: &[u8]) -> Name {
        [&self.prefix[..], path].concat()
    }

    pub async fn submodules(&self) -> Result<Vec<Name>> {
        let entries = self.git.run(&["ls-files", "-z", "--stage"]).await?;
        let submodules = fields(&entries).filter(|entry| entry.starts_with(SUBMODULE));
        Ok(submodules.filter_map(|entry| Some(self.name(entry.splitn(2, |byte| *byte == b'\t').nth(1)?))).collect())
    }

    /// How the files differ from the head.
    pub async fn status(&self) -> Result<Status> {
        // Git is kept out of submodules, where it would run their filters.
        let options = ["--branch", "--no-ahead-behind", "--no-renames", "-uall", "--ignore-submodules=dirty"];
        let records = self.git.run(&[&["status", "--porcelain=v2", "-z"], &options[..]].concat()).await?;
        let (mut status, mut doubtful) = Status::read(&self.prefix, &records);
        doubtful.retain(|(path, _)| self.top.join(path).is_file());
        for files in doubtful.chunks(PATHS_PER_CALL) {
            let command: Vec<_> =
                ["hash-object", "--"].into_iter().chain(files.iter().map(|(path, _)| *path)).collect();
            for (blob, (path, head_blob)) in text(&self.git.run(&command).await?).lines().zip(files) {
                if blob.as_bytes() == *head_blob {
                    status.files.remove(&self.name(path.as_bytes()));
                }
            }
        }
        Ok(status)
    }

    /// How the files differ from an earlier head, or from nothing.
    pub async fn status_since(&self, old: Option<&str>) -> Result<Status> {
        let mut status = self.status().await?;
        let Some(new) = status.head.as_deref().filter(|new| Some(*new) != old) else { return Ok(status) };
        let old = match old {
            Some(old) => old.to_owned(),
            None => self.git.line(&["hash-object", "-t", "tree", "--stdin"]).await?,
        };
        let records = self.git.run(&["diff-tree", "-r", "-z", "--raw", "--no-renames", &old, new]).await?;
        status.add_differences(&self.prefix, &records);
        Ok(status)
    }

    /// The content of those objects that the repository has.
    pub async fn blobs(&self, ids: Vec<&str>) -> Result<Vec<(String, Vec<u8>)>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let git = self.git.clone().up_to(BLOB_BYTES);
        let output = git.feed(&["cat-file", "--batch"], (ids.join("\n") + "\n").as_bytes()).await?;
        Ok(read_blobs(&output))
    }
}

impl Status {
    /// Reads `status --porcelain=v2`. Each file that it leaves in doubt comes with what the head has there.
    pub fn read<'a>(prefix: &[u8], records: &'a [u8]) -> (Self, Vec<(&'a str, &'a [u8])>) {
        let name = |path: &[u8]| [prefix, path].concat();
        let (mut status, mut doubtful) = (Self::default(), Vec::new());
        for record in fields(records) {
            let words: Vec<_> = record.splitn(if record[0] == b'u' { 11 } else { 9 }, |byte| *byte == b' ').collect();
            let (path, blob) = match words[..] {
                [b"?", _, ..] => match &record[2..] {
                    [folder @ .., b'/'] => {
                        status.inner.push(name(folder));
                        continue;
                    }
                    path => (path, None),
                },
                [b"1" | b"u", _, [b'S', ..], .., path] => {
                    status.inner.push(name(path));
                    continue;
                }
                [b"1", letters, _, head_mode, _, _, head_blob, _, path] => {
                    // Its index entry differs from both sides, which leaves open whether the file differs from the head.
                    if matches!(letters, b"MM" | b"D.") {
                        doubtful.extend(str::from_utf8(path).ok().map(|path| (path, head_blob)));
                    }
                    (path, (head_mode != ABSENT).then_some(head_blob))
                }
                [b"u", .., our_blob, _, path] => (path, Some(our_blob)),
                [b"#", b"branch.oid", head] if head != b"(initial)" => {
                    status.head = Some(text(head));
                    continue;
                }
                _ => continue,
            };
            // A file that was only taken out of the index is listed twice.
            let known = status.files.entry(name(path)).or_default();
            *known = known.take().or(blob.map(text));
        }
        (status, doubtful)
    }

    /// Reads `diff-tree --raw`.
    pub fn add_differences(&mut self, prefix: &[u8], records: &[u8]) {
        let name = |path: &[u8]| [prefix, path].concat();
        let mut fields = fields(records);
        while let Some((record, path)) = fields.next().zip(fields.next()) {
            match record[1..].split(|byte| *byte == b' ').collect::<Vec<_>>()[..] {
                [SUBMODULE, ..] | [_, SUBMODULE, ..] => self.inner.push(name(path)),
                [mode, _, blob, ..] => drop(self.files.insert(name(path), (mode != ABSENT).then(|| text(blob)))),
                _ => {}
            }
        }
    }
}

/// Reads `cat-file --batch`.
pub(super) fn read_blobs(output: &[u8]) -> Vec<(String, Vec<u8>)> {
    let (mut rest, mut blobs) = (output, Vec::new());
    while let Some(end) = memchr::memchr(b'\n', rest) {
        let header = text(&rest[..end]);
        rest = &rest[end + 1..];
        let [id, _, size] = header.split(' ').collect::<Vec<_>>()[..] else { continue };
        let Some((content, [b'\n', after @ ..])) = size.parse().ok().and_then(|size| rest.split_at_checked(size))
        else {
            break;
        };
        blobs.push((id.to_owned(), content.to_vec()));
        rest = after;
    }
    blobs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_without_its_path_is_passed_over() {
        let (status, _) = Status::read(b"top/", b"?\0? a\0? inner/\0");
        assert_eq!(status.files, [(b"top/a".to_vec(), None)].into());
        assert_eq!(status.inner, [b"top/inner"]);
    }
}
