//! Private copies, through their trait and against real git.

mod apply;
mod branch;
mod diff;
mod guards;
mod life;
mod start;

use std::{
    path::{Path, PathBuf},
    pin::pin,
    process::Command,
    task::Poll,
};

use callboard::{Error, Result, SessionId, copies::GitCopies};
use callboard_actors::workspace::{ChangedFile, Copies};
use tempfile::TempDir;

/// `save` commits everything, and `lines` prints a file that is long enough to be edited at both ends.
const PRELUDE: &str = "set -e; save() { git add -A; git commit -qm saved; }; lines() { seq -f \"$1%g\" 20; }
    edit() { sed \"$1\" \"$2\" > \"$2.new\"; cat \"$2.new\" > \"$2\"; rm \"$2.new\"; }\n";

/// A user's repository, and one session's copy of it.
struct Rig {
    folder: TempDir,
    repository: PathBuf,
    copies: GitCopies,
    session: SessionId,
}

impl Rig {
    /// Runs `script` in a new repository.
    fn new(script: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let repository = folder.path().join("my répo");
        sh(folder.path(), &format!("git init -q -b main 'my répo'; cd 'my répo'; {script}"));
        let copies = GitCopies::new(folder.path().join("cöpies here"), vec![], vec![], vec![]);
        Self { folder, repository, copies, session: SessionId::generate() }
    }

    async fn opened(script: &str) -> Self {
        let rig = Self::new(script);
        rig.open().await.unwrap();
        rig
    }

    fn root(&self) -> PathBuf {
        self.folder.path().join("cöpies here")
    }

    fn with(self, include: &[&str], setup: &[&str]) -> Self {
        let setup = setup.iter().map(|script| ["sh", "-c", script].map(String::from).into()).collect();
        Self { copies: GitCopies::new(self.root(), strings(include), setup, vec!["CARGO_PKG_NAME".into()]), ..self }
    }

    fn user(&self, script: &str) -> String {
        sh(&self.repository, script)
    }

    fn agent(&self, script: &str) -> String {
        sh(&self.copies.path(&self.session), script)
    }

    async fn open(&self) -> Result<PathBuf> {
        self.copies.open(&self.session, &self.repository).await
    }

    async fn files(&self) -> Vec<String> {
        shown(self.copies.files(&self.session, &[]).await.unwrap().unwrap())
    }

    async fn patch(&self, paths: &[&str]) -> Result<String> {
        self.copies.patch(&self.session, &strings(paths)).await
    }

    async fn apply(&self, paths: &[&str]) -> Result<Vec<String>> {
        self.copies.apply(&self.session, &strings(paths), None, "").await.map(shown)
    }

    async fn branch(&self, name: &str, paths: &[&str]) -> Result<Vec<String>> {
        self.copies.apply(&self.session, &strings(paths), Some(name), "Fix it").await.map(shown)
    }

    async fn release(&self) -> bool {
        self.copies.release(&self.session).await.unwrap()
    }

    /// Every file of the user's, those in `.git` too, but for objects.
    fn everything(&self) -> String {
        listing(&self.repository, ".git/objects")
    }
}

fn sh(folder: &Path, script: &str) -> String {
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(format!("{PRELUDE}{script}")).current_dir(folder);
    shell.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_ALLOW_PROTOCOL", "file");
    for role in ["AUTHOR", "COMMITTER"] {
        shell.env(format!("GIT_{role}_NAME"), "t").env(format!("GIT_{role}_EMAIL"), "t@example.com");
    }
    let output = shell.output().unwrap();
    assert!(output.status.success(), "this test needs git: {script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
}

/// The names, contents and kinds of the files in a folder.
fn listing(folder: &Path, except: &str) -> String {
    let find = format!("find . -path './{except}' -prune -o");
    let kinds = format!("{find} -type f -perm -100 -print; {find} -type l -print -exec readlink {{}} \\;");
    sh(folder, &format!("({find} -type f -exec cksum {{}} +; {kinds}) | LC_ALL=C sort"))
}

fn shown(files: Vec<ChangedFile>) -> Vec<String> {
    let show = |file: ChangedFile| {
        let from = file.from.map(|from| format!("{from} > ")).unwrap_or_default();
        format!("{} {from}{} +{} -{}", file.change, file.path, file.additions, file.deletions)
    };
    files.into_iter().map(show).collect()
}

fn strings(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| (*word).to_owned()).collect()
}

#[track_caller]
fn assert_fails(error: Error, reason: &str, words: &str) {
    assert!(error.reason() == reason && error.message().contains(words), "{}: {error}", error.reason());
}

/// Drops `work` at the first of its waits after which `now` holds. Says whether it came to that.
async fn interrupt(work: impl Future, mut now: impl FnMut() -> bool) -> bool {
    let mut work = pin!(work);
    std::future::poll_fn(|context| if now() { Poll::Ready(true) } else { work.as_mut().poll(context).map(|_| false) })
        .await
}
