//! Changes on their way into the user's working tree.

use super::{
    diff::{BEFORE, CHANGE},
    *,
};

#[tokio::test]
async fn every_sort_of_change_arrives_and_nothing_in_git_is_touched() {
    let rig = Rig::opened(BEFORE).await;
    rig.agent(&format!("{CHANGE}; rm other.log"));
    rig.user("chmod 600 a");
    let git = listing(&rig.repository.join(".git"), "nothing");
    for _ in 0..2 {
        assert_eq!(rig.apply(&[]).await.unwrap(), rig.files().await);
        assert_eq!(listing(&rig.repository, ".git"), listing(&rig.copies.path(&rig.session), ".git"));
    }
    assert_eq!(listing(&rig.repository.join(".git"), "nothing"), git);
    assert_eq!(rig.user("ls -l a | cut -c-10; find . -name '.callboard*'"), "-rw-------");
}

#[tokio::test]
async fn what_the_user_has_done_since_is_merged() {
    let rig = Rig::opened("for f in a b c; do lines $f > $f; done; save").await;
    rig.agent("edit 1d a; mv b b2; edit 1d c; echo same > d");
    rig.user("echo user | tee -a a b; git mv c c2; save; echo more >> a; echo same > d");
    rig.apply(&[]).await.unwrap();
    assert_eq!(rig.user("ls | xargs; head -qn1 a c2; tail -qn2 a b2"), "a b2 c2 d\na2\nc2\nuser\nmore\nb20\nuser");
}

#[tokio::test]
async fn line_ends_follow_the_users_settings() {
    let rig = Rig::opened(r"git config core.autocrlf true; printf 'a\r\nb\r\n' > a; save").await;
    rig.agent(r"printf 'c\r\n' >> a");
    assert_eq!(rig.apply(&[]).await.unwrap(), ["modified a +1 -0"]);
    rig.branch("fix", &[]).await.unwrap();
    assert_eq!(rig.user("cat a; git cat-file blob fix:a"), "a\r\nb\r\nc\r\na\nb\nc");
}

#[tokio::test]
async fn a_clash_names_the_files_and_changes_nothing() {
    let table = [
        ("echo agent > a", "echo user > a", "a"),
        ("rm a", "echo user > a", "a"),
        ("echo agent > new", "echo user > new", "new"),
        ("echo agent > x.log; git add -f x.log", "echo user > x.log", "x.log"),
        ("rm -r d; echo agent > d", "echo user > d/x.log", "d"),
        ("echo agent > d/new", "mv d ../outside; ln -s ../outside d", "d"),
        ("mkdir l; echo agent > l/config", "echo l > .git/info/exclude; ln -s .git l", "l"),
    ];
    for (agent, user, file) in table {
        let rig = Rig::opened("mkdir d; echo 1 | tee a fine d/f; echo '*.log' > .gitignore; save").await;
        rig.agent(&format!("echo 2 > fine; {agent}"));
        rig.user(user);
        let before = listing(rig.folder.path(), "cöpies here");
        assert_fails(rig.apply(&[]).await.expect_err(agent), "conflict", &format!("{file:?}"));
        assert_eq!(listing(rig.folder.path(), "cöpies here"), before, "{agent}");
        assert_eq!(rig.apply(&["fine"]).await.unwrap(), ["modified fine +1 -1"]);
        assert!(!rig.release().await);
    }
}

#[tokio::test]
async fn later_turns_apply_on_top_and_a_repeat_leaves_the_users_edits() {
    let rig = Rig::opened("echo 1 | tee a b; save").await;
    rig.agent("echo 2 | tee a b c");
    rig.apply(&[]).await.unwrap();
    rig.user("echo user > b");
    rig.apply(&[]).await.unwrap();
    rig.agent("echo 3 > a; rm c");
    for _ in 0..2 {
        assert_eq!(rig.apply(&["c"]).await.unwrap(), [""; 0]);
        assert_eq!(rig.user("cat *"), "2\nuser");
    }
    rig.apply(&[]).await.unwrap();
    rig.agent("git checkout -q a");
    assert!(!rig.release().await);
    rig.apply(&[]).await.unwrap();
    assert_eq!(rig.user("cat *"), "1\nuser");
}

#[tokio::test]
async fn a_repeat_finishes_an_apply_that_was_stopped_half_way() {
    let rig = Rig::opened("for f in a b c; do lines $f > $f; done; save").await;
    rig.agent("edit 1d a; mv b b2; edit 1d c");
    rig.user("echo user | tee -a a b");
    let record = rig.copies.path(&rig.session).with_file_name("record.json");
    assert!(interrupt(rig.apply(&[]), || std::fs::read_to_string(&record).unwrap().contains("\"unfinished\":{")).await);
    // As far as it might have come: the only copy of the user's edit to `b` is no longer in the tree.
    rig.user("edit 1d a; rm b");
    assert!(!rig.release().await);
    rig.apply(&[]).await.unwrap();
    assert_eq!(rig.user("ls -A | xargs; head -qn1 a c; tail -qn1 a b2"), ".git a b2 c\na2\nc2\nuser\nuser");
}

#[tokio::test]
async fn a_file_that_cannot_be_written_undoes_the_others() {
    let rig = Rig::opened("mkdir z; echo 1 | tee a gone z/f; save").await;
    rig.agent("rm gone; mkdir new; echo 2 | tee a new/b z/f");
    // Nothing is read-only for root.
    if rig.user("chmod 555 z; id -u") != "0" {
        let before = rig.everything();
        assert_fails(rig.apply(&[]).await.unwrap_err(), "write_failed", "nothing was applied");
        assert_eq!(rig.everything(), before);
    }
    rig.user("chmod 755 z");
    rig.apply(&[]).await.unwrap();
    assert_eq!(rig.user("cat a new/b z/f"), "2\n2\n2");
}
