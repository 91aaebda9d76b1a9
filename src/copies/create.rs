//! Makes a copy. It is built in the scratch folder, and counts only once its record is saved.

use std::{
    collections::BTreeSet,
    fs::{self, OpenOptions},
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use callboard_actors::{SandboxMode, rules::Confinement};

use super::{
    home::{GIT, HIDDEN, Home, LENT, Record, TIPS, TREE, absent_is_none},
    scan::{LeftOut, Scan},
    source::{Source, link_objects},
    trees::Trees,
};
use crate::{
    Error, Reason, Result, SessionId,
    config::text,
    git::{self, Git, fields, joined},
    platform::files::{copy_as_it_is, path_for_git, path_from},
    process::{self, Program},
    sandbox,
};

/// For each command.
const SETUP_DEADLINE: Duration = Duration::from_secs(15 * 60);

/// The author of commits, where the user's config names none.
const AUTHOR: &str = "[user]\n\tname = Callboard\n\temail = callboard@localhost\n";
/// The first two undo what a copy of the user's index may bring along.
const OWN_CONFIG: &str =
    "[core]\n\tsplitIndex = false\n\tuntrackedCache = false\n\tsafecrlf = false\n[checkout]\n\tworkers = 0\n";

/// What a copy gets besides the user's files.
pub(super) struct Recipe {
    pub include: Vec<String>,
    pub setup: Vec<Vec<String>>,
}

impl Recipe {
    pub async fn create(
        &self,
        home: &Home,
        session: &SessionId,
        source: Source,
        held: Option<&Confinement>,
    ) -> Result<Record> {
        home.clear().await?;
        let (own_folder, tree, index) = (home.scratch(GIT), home.scratch(TREE), home.scratch("users-index"));
        let (ignore, top) = (home.folder.join(".gitignore"), tree.clone());
        // The copies may themselves lie in the repository, as when a home folder is one.
        home.blocking(move || fs::write(ignore, "*\n").and_then(|()| fs::create_dir(top))).await?;

        let (own, tips) = tokio::try_join!(init_own(home, &source, &own_folder), clone(home, &source, &tree))?;
        link(home, &source, &own_folder).await?;
        if let Some(head) = &source.head {
            own.run(&["update-ref", "--no-deref", "HEAD", head]).await?;
        }
        let (users, left_out) = Scan::of_user(home, source.set_on(own.clone()), &source, Vec::new()).await?;
        let mut base = users.tree().await?;
        let included = self.included(home, &users.git, &source.top).await?;
        Scan::new(own, &tree, &index).git.run(&["checkout-index", "--all", "--force", "-u"]).await?;
        index_clone(home, &source, &tree, &index, &left_out).await?;

        let (from, folder, files) = (source.top.clone(), home.folder.clone(), included.clone());
        home.blocking(move || {
            for submodule in &left_out.submodules {
                // The user may have put a file in its place.
                let _ = fs::create_dir_all(tree.join(path_from(submodule)));
            }
            for path in fields(&files).map(path_from) {
                fs::create_dir_all(tree.join(&path).with_file_name(""))?;
                absent_is_none(copy_as_it_is(&from.join(&path), &tree.join(&path)))?;
            }
            fs::write(own_folder.join(TIPS), tips)?;
            fs::rename(index, own_folder.join("index"))?;
            fs::rename(own_folder, folder.join(GIT))?;
            fs::rename(tree, folder.join(TREE))
        })
        .await?;

        borrow_objects(home, held).await?;
        let (own_folder, mut hidden) = (home.folder.join(GIT), included);
        let own = home.git().env_path("GIT_DIR", &own_folder);
        if !self.setup.is_empty() {
            self.set_up(home, &source, held).await?;
            let scan = Scan::new(own.clone(), &home.folder.join(TREE), &own_folder.join("index"));
            scan.update(home, &fields(&hidden).collect::<BTreeSet<_>>()).await?;
            base = scan.tree().await?;
            hidden = scan.git.run(&["ls-files", "-z", "--others"]).await?;
        }
        home.blocking(move || fs::write(own_folder.join(HIDDEN), hidden)).await?;
        // With its HEAD at the base, `git status` has little to say.
        let trees = Trees { git: own, scratch: home.scratch("") };
        trees.git.run(&["update-ref", "--no-deref", "HEAD", &trees.commit(&base, None, "base").await?]).await?;

        let record = Record {
            session: session.clone(),
            source,
            applied: base.clone(),
            committed: base.clone(),
            base,
            last: None,
            unfinished: None,
            branches: Default::default(),
            named: Default::default(),
        };
        home.save(&record).await?;
        Ok(record)
    }

    /// The ignored files to copy. All others are in the index by now.
    async fn included(&self, home: &Home, users: &Git, top: &Path) -> Result<Vec<u8>> {
        let listed = include_file(home, top).await?.map(|file| format!("--exclude-from={}", path_for_git(&file)));
        let patterns: Vec<_> =
            self.include.iter().map(|pattern| format!("--exclude={pattern}")).chain(listed).collect();
        if patterns.is_empty() {
            return Ok(Vec::new());
        }
        let command =
            ["ls-files", "-z", "--others", "--ignored"].into_iter().chain(patterns.iter().map(String::as_str));
        let files = users.run(&command.collect::<Vec<_>>()).await?;
        // An ignored repository is listed as a folder.
        Ok(joined(fields(&files).filter(|path| !path.ends_with(b"/"))))
    }

    async fn set_up(&self, home: &Home, source: &Source, held: Option<&Confinement>) -> Result<()> {
        let mut held = held.cloned();
        if let Some(held) = &mut held {
            held.folder = home.folder.join(TREE).join(&source.place);
            // The copy of a session that only reads has to be made ready too.
            held.sandbox.mode = held.sandbox.mode.min(SandboxMode::Workspace);
        }
        for (command, args) in self.setup.iter().filter_map(|words| words.split_first()) {
            let program = Program {
                command: command.clone(),
                args: args.to_vec(),
                cwd: Some(home.folder.join(TREE)),
                withheld: home.withheld.clone(),
                ..Program::default()
            };
            let who = format!("the workspace's setup command {command:?}");
            let running = async {
                let program = sandbox::confine(program, held.as_ref()).await?;
                process::run(&program, &who, "workspaces.setup", SETUP_DEADLINE).await
            };
            let failure = match running.await {
                Ok(finished) => match finished.code {
                    Some(0) => continue,
                    Some(code) => Reason::SetupFailed.error(format!("{who} exited with {code}:\n{}", finished.output)),
                    None => Reason::SetupFailed.error(format!("{who} did not finish:\n{}", finished.output)),
                },
                Err(error) if error.is(Reason::SandboxUnavailable) => error,
                Err(error) => Reason::SetupFailed.error(error.message()),
            };
            // The next try starts afresh, and until then nothing would tell of the space that this one takes.
            let _ = home.clear().await;
            return Err(failure);
        }
        Ok(())
    }
}

/// A copy of the repository's `.worktreeinclude` that git can read. In UTF-16 it would match nothing, without a word.
async fn include_file(home: &Home, top: &Path) -> Result<Option<PathBuf>> {
    let (file, copy) = (top.join(".worktreeinclude"), home.scratch("include"));
    if !file.is_file() {
        return Ok(None);
    }
    let unusable = Error::invalid(format!("{} is not text; save it as UTF-8", file.display()));
    let patterns = home.blocking(move || text::bytes_of(&file)).await?;
    if patterns.contains(&0) {
        return Err(unusable);
    }
    home.blocking(move || fs::write(&copy, patterns).map(|()| Some(copy))).await
}

/// Makes an empty git folder of Callboard's own.
pub(super) async fn init_own(home: &Home, source: &Source, folder: &Path) -> Result<Git> {
    init(home, source, folder, true).await
}

async fn init(home: &Home, source: &Source, folder: &Path, own: bool) -> Result<Git> {
    let format = format!("--object-format={}", source.object_format);
    let git = home.git().env_path("GIT_DIR", folder);
    // With no template there are no hooks. A folder that is not named `.git` comes out bare.
    git.run(&["init", "-q", "--template=", &format]).await?;
    let config = if own { [AUTHOR, OWN_CONFIG, &source.config()].concat() } else { source.config() };
    let (source, folder) = (source.clone(), folder.to_owned());
    home.blocking(move || {
        OpenOptions::new().append(true).open(folder.join("config"))?.write_all(config.as_bytes())?;
        source.copy_rules(&folder)
    })
    .await?;
    Ok(git)
}

async fn link(home: &Home, source: &Source, git_folder: &Path) -> Result<()> {
    let (from, to) = (source.common.join("objects"), git_folder.join("objects"));
    home.blocking(move || link_objects(&from, &to, 0)).await
}

/// A hard link is the user's own file, which a sandbox could not keep the agent from changing. So before anything is
/// `held` in a copy, its clone gives up its links and borrows the objects of Callboard's own git folder, to read.
pub(super) async fn borrow_objects(home: &Home, held: Option<&Confinement>) -> Result<()> {
    if !held.is_some_and(|held| held.sandbox.is_on()) {
        return Ok(());
    }
    let (own, objects) = (home.folder.join(GIT), home.folder.join(TREE).join(".git/objects"));
    home.blocking(move || {
        // Only once: afterwards a sandboxed agent may have put links there, which we must not follow for it.
        if own.join(LENT).exists() {
            return Ok(());
        }
        fs::create_dir_all(objects.join("info"))?;
        fs::write(objects.join("info/alternates"), format!("../../../{GIT}/objects\n"))?;
        for folder in own.join("objects").read_dir()?.flatten().filter(|folder| folder.file_name() != "info") {
            for object in folder.path().read_dir().into_iter().flatten() {
                absent_is_none(fs::remove_file(objects.join(folder.file_name()).join(object?.file_name())))?;
            }
        }
        fs::write(own.join(LENT), "")
    })
    .await
}

/// Makes the agent's repository, with the user's refs and no remote. Gives the commits that it begins with.
async fn clone(home: &Home, source: &Source, tree: &Path) -> Result<String> {
    let (users, folder) = (source.git(&home.withheld), tree.join(".git"));
    // Refs are read before objects are linked, so that none points at an object which came later.
    let (_, refs, branch) = tokio::try_join!(
        init(home, source, &folder, false),
        users.run(&["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes"]),
        users.ask(&["symbolic-ref", "-q", "HEAD"]),
    )?;
    link(home, source, &folder).await?;
    let listed = git::text(&refs);
    let tips = listed.lines().filter_map(|line| line.split(' ').next()).chain(source.head.as_deref());
    let tips = tips.map(|tip| format!("^{tip}\n")).collect();
    let head = match &source.head {
        Some(head) if !branch.yes => format!("{head}\n").into_bytes(),
        _ => [b"ref: ", &branch.output[..]].concat(),
    };
    home.blocking(move || {
        fs::write(folder.join("packed-refs"), refs).and_then(|()| fs::write(folder.join("HEAD"), head))
    })
    .await?;
    Ok(tips)
}

/// Gives the clone an index of its HEAD, so that the user's edits show there as edits.
async fn index_clone(home: &Home, source: &Source, tree: &Path, index: &Path, left_out: &LeftOut) -> Result<()> {
    let Some(head) = &source.head else { return Ok(()) };
    let git = home.git().in_folder(tree).env_path("GIT_DIR", tree.join(".git"));
    // Starting from the index of the checkout keeps its times, or the agent's first `git status` would read every file.
    let (from, to) = (index.to_owned(), tree.join(".git/index"));
    home.blocking(move || absent_is_none(fs::copy(from, to))).await?;
    git.run(&["read-tree", "--reset", head]).await?;
    if !left_out.sparse.is_empty() {
        let tracked = git.run(&["ls-files", "-z"]).await?;
        let tracked: BTreeSet<_> = fields(&tracked).collect();
        let sparse = joined(left_out.sparse.iter().filter(|path| tracked.contains(&path[..])));
        git.feed(&["update-index", "--skip-worktree", "-z", "--stdin"], &sparse).await?;
    }
    Ok(())
}
