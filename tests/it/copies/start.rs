//! What a copy begins with.

use super::*;

#[tokio::test]
async fn a_copy_has_what_the_user_sees_in_every_sort_of_repository() {
    let table = [
        ("edits", "lines a > a; echo 1 | tee b c 'd é'; save; echo 2 >> a; git add a; echo 3 >> a; rm b; echo 1 > new"),
        ("nothing at all", "true"),
        ("no commits", "echo 1 > a; git add a; echo 2 > b"),
        ("a detached head", "echo 1 > a; save; echo 2 > a; save; git checkout -q HEAD~"),
        (
            "a merge",
            "echo 1 > a; save; git branch b; echo 2 > a; save; git switch -q b; echo 3 > a; save; ! git merge main",
        ),
        (
            "files that git was told to overlook",
            "echo 1 | tee a b; save; git update-index --assume-unchanged a; git update-index --skip-worktree b
             echo 22 | tee a b c; git add -N c",
        ),
        ("a split index", "echo 1 > a; save; git update-index --split-index; echo 2 > b"),
        ("modes and links", "echo 1 > a; chmod +x a; ln -s a l; mkdir d; echo 1 > d/f; save; rm -r d; ln -s .. d"),
        ("an inner clone", "echo 1 > a; save; git init -q in; echo 1 > in/b; git init -q in/most; echo 1 > in/most/c"),
        ("SHA-256", "rm -rf .git; git init -q --object-format=sha256; echo 1 > a; save"),
        (
            "a shallow clone that borrows",
            "echo 1 > a; save; echo 2 > a; save; mv .git ../lender; git clone -q --no-local --depth 1 ../lender ../s
             mv ../s/.git .; rm -r .git/objects/pack; echo ../../../lender/objects > .git/objects/info/alternates",
        ),
        (
            "an LFS pointer",
            "echo '*.bin filter=lfs -text' > .gitattributes; echo 'version https://git-lfs.github.com/spec/v1' > a.bin
             save; git config filter.lfs.smudge false; git config filter.lfs.required true",
        ),
    ];
    for (case, script) in table {
        let rig = Rig::new(script);
        let before = rig.everything();
        let copy = rig.open().await.unwrap_or_else(|error| panic!("{case}: {error}"));
        assert_eq!(listing(&copy, "*.git"), listing(&rig.repository, "*.git"), "{case}");
        let head = "git log --format=%H%d 2>/dev/null || git symbolic-ref HEAD";
        assert_eq!(rig.agent(head), rig.user(head), "{case}");
        assert_eq!(rig.files().await, [""; 0], "{case}");
        assert_eq!(rig.everything(), before, "{case}");
        rig.agent("echo 1 > made");
        assert_eq!(rig.apply(&[]).await.unwrap_or_else(|error| panic!("{case}: {error}")), ["added made +1 -0"]);
        assert_eq!(listing(&copy, "*.git"), listing(&rig.repository, "*.git"), "{case}");
    }
}

#[tokio::test]
async fn the_agent_sees_the_users_edits_as_uncommitted_and_outlasts_the_users_objects() {
    let rig = Rig::opened("echo 1 | tee a b; save; git gc -q; echo 2 > b; save; echo 3 > a; echo 1 > c").await;
    rig.user("rm -rf .git");
    assert_eq!(rig.agent("git fsck; git status --short"), " M a\n?? c");
    rig.agent("echo 4 > b");
    assert!(rig.patch(&[]).await.unwrap().ends_with("-2\n+4\n"));
}

#[tokio::test]
async fn a_subfolder_of_a_linked_worktree_has_its_place_in_the_copy() {
    let mut rig = Rig::new("echo 1 > a; save; git worktree add -q -b side ../linked; mkdir -p '../linked/sub/é f'");
    rig.repository = rig.folder.path().join("linked");
    let (folder, place) = (rig.repository.join("sub/é f"), rig.copies.path(&rig.session).join("sub/é f"));
    for _ in 0..2 {
        assert_eq!(rig.copies.open(&rig.session, &folder).await.unwrap(), place);
    }
    assert_eq!(sh(&place, "echo 1 > b; git branch --show-current"), "side");
    assert_eq!(rig.apply(&[]).await.unwrap(), ["added sub/é f/b +1 -0"]);
    rig.branch("fix", &[]).await.unwrap();
    assert_eq!(rig.user("cat sub/*/b; git rev-list --count fix; ls ../my*"), "1\n2\na");
}

#[tokio::test]
async fn a_sparse_checkout_stays_sparse_and_loses_no_file() {
    let rig =
        Rig::opened("mkdir in out; echo 1 | tee in/a out/b; save; git sparse-checkout set --sparse-index in").await;
    assert_eq!(rig.agent("ls; git status --short; echo 2 > in/a; save; git ls-tree --name-only HEAD"), "in\nin\nout");
    assert_eq!(rig.apply(&[]).await.unwrap(), ["modified in/a +1 -1"]);
    rig.branch("fix", &[]).await.unwrap();
    assert_eq!(rig.user("ls; git diff --name-only main fix"), "in\nin/a");
}

#[tokio::test]
async fn work_in_a_submodule_or_an_inner_clone_is_carried() {
    let rig = Rig::opened(
        "git init -q ../lib; (cd ../lib; echo 1 | tee a kept.log; save); echo '*.log' > .gitignore
         git submodule -q add ../lib lib; git submodule -q add ../lib unused; save; git submodule -q deinit unused
         echo 2 >> lib/a",
    )
    .await;
    assert_eq!(rig.agent("cat lib/a lib/kept.log; ls unused; git status --short"), "1\n2\n1");
    rig.agent("echo 3 >> lib/a; echo 1 > lib/b; git init -q new; cd new; echo 1 > c; save");
    let files = ["modified lib/a +1 -0", "added lib/b +1 -0", "added new/c +1 -0"];
    assert_eq!(rig.files().await, files);
    for path in ["lib/a", "lib/b"] {
        assert_fails(rig.branch("fix", &[path]).await.unwrap_err(), "conflict", "\"lib");
    }
    assert!(!rig.release().await);
    assert_eq!(rig.apply(&[]).await.unwrap(), files);
    assert_eq!(rig.user("cat new/c; git -C lib status --short"), "1\n M a\n?? b");
}

#[tokio::test]
async fn outside_git_there_is_no_copy() {
    let rig = Rig::new("rm -rf .git/*");
    for folder in [rig.repository.clone(), rig.repository.join("missing")] {
        assert_fails(rig.copies.probe(&folder).await.unwrap_err(), "not_a_repository", "git init");
    }
    assert_fails(rig.open().await.unwrap_err(), "not_a_repository", "my répo");
    assert!(!rig.root().exists());
}

#[tokio::test]
async fn ignored_files_come_only_when_named_and_never_show() {
    let rig = Rig::new(
        "printf '.env\\n*.key\\nbuild\\n' > .gitignore; echo '*.key' > .worktreeinclude; save; mkdir build keys
         echo mine > .git/info/exclude; echo 1 | tee .env keys/a.key build/out mine; chmod 600 .env; ln -s a.key keys/b.key",
    )
    .with(&[".env"], &[]);
    rig.open().await.unwrap();
    assert_eq!(rig.agent("ls; ls -l .env | cut -c-10; readlink keys/b.key"), "keys\n-rw-------\na.key");
    rig.agent("echo 2 | tee .env mine; git add -f .env; rm .gitignore; echo 1 > keys/notes");
    assert_eq!(rig.files().await, ["deleted .gitignore +0 -3", "added keys/notes +1 -0"]);
}

#[tokio::test]
async fn a_list_of_ignored_files_may_be_in_utf16_if_it_has_its_mark() {
    let with_list =
        |list: &str| Rig::new(&format!("echo k > .gitignore; save; echo 1 > k; printf '{list}' > .worktreeinclude"));
    let rig = with_list(r"\377\376k\0\r\0\n\0");
    rig.open().await.unwrap();
    assert_eq!(rig.agent("cat k"), "1");
    let error = with_list(r"k\0\n\0").open().await.unwrap_err();
    assert!(error.message().contains(".worktreeinclude is not text"), "{error}");
}

#[tokio::test]
async fn setup_runs_once_and_what_it_writes_is_not_the_agents() {
    let setup = ["echo ran$CARGO_PKG_NAME >> made", "mkdir deps; cp made deps; echo 0 >> a"];
    let rig = Rig::new("lines a > a; echo deps > .gitignore; save").with(&[], &setup);
    let (first, second) = tokio::join!(rig.open(), rig.open());
    assert_eq!(first.unwrap(), second.unwrap());
    assert_eq!(rig.agent("cat deps/made; edit 1d a; rm .gitignore"), "ran");
    assert_eq!(rig.apply(&[]).await.unwrap(), ["deleted .gitignore +0 -1", "modified a +0 -1"]);
    assert_eq!(rig.user("ls; git diff --numstat a"), "a\n0\t1\ta");
}

#[tokio::test]
async fn a_setup_that_fails_says_why_and_is_tried_again() {
    let rig = Rig::new("echo 1 > a; save").with(&[], &["test ! -e half; touch half; cat ready"]);
    assert_fails(rig.open().await.unwrap_err(), "setup_failed", "exited with 1:\ncat: ready");
    assert_eq!(rig.copies.files(&rig.session, &[]).await.unwrap(), None);
    rig.user("touch ready");
    rig.open().await.unwrap();
    assert_eq!(rig.files().await, [""; 0]);
}
