//! Changes on their way onto a new branch.

use super::*;

#[tokio::test]
async fn a_branch_gets_one_commit_without_the_users_edits() {
    let rig = Rig::opened("lines a > a; save; git tag start; echo user | tee -a a untracked").await;
    rig.agent("edit 1d a; save; echo 1 > b");
    rig.user("git commit -qm later --allow-empty");
    let others = || rig.everything().lines().filter(|line| !line.ends_with("/fix/it")).collect::<String>();
    let before = others();
    for _ in 0..2 {
        assert_eq!(rig.branch("fix/it", &[]).await.unwrap(), ["modified a +0 -1", "added b +1 -0"]);
    }
    assert_eq!(others(), before);
    assert_eq!(rig.user("git log --format=%s --numstat start..fix/it"), "Fix it\n\n0\t1\ta\n1\t0\tb");
    assert!(rig.release().await);
    rig.user("git fsck");
}

#[tokio::test]
async fn a_branch_that_exists_or_has_a_bad_name_is_refused() {
    let rig = Rig::opened("echo 1 > a; save; git branch other").await;
    let refusal = async |name: &str| rig.branch(name, &[]).await.unwrap_err().message().to_owned();
    assert!(refusal("fix").await.contains("no changes"));
    rig.agent("echo 2 > a");
    rig.branch("fix", &[]).await.unwrap();
    rig.agent("echo 3 > a");
    let before = rig.everything();
    for name in ["main", "other", "fix"] {
        assert!(refusal(name).await.contains("exists already"), "{name}");
    }
    for name in ["", "-f", "HEAD", "a b", "../x", "a\0"] {
        assert!(refusal(name).await.contains("cannot be the name"), "{name}");
    }
    assert_eq!(rig.everything(), before);
    assert!(!rig.release().await);
}

#[tokio::test]
async fn with_no_commits_the_branch_is_a_root_and_never_the_users_own() {
    let rig = Rig::opened("echo user > a; git config user.name 'Ann \"A\" B'").await;
    rig.agent("echo 1 > b");
    assert!(rig.branch("main", &[]).await.is_err());
    rig.branch("fix", &[]).await.unwrap();
    assert_eq!(rig.user("git log --format=%an --name-only fix"), "Ann \"A\" B\n\nb");
}

#[tokio::test]
async fn what_a_commit_cannot_hold_is_refused() {
    let rig = Rig::opened("echo '*.key filter=crypt' > .gitattributes; echo 1 > a; save; echo user > a").await;
    rig.agent("echo agent | tee a plain.key");
    assert_fails(rig.branch("fix", &["a"]).await.unwrap_err(), "conflict", "\"a\" build on uncommitted work");
    assert!(rig.branch("fix", &["plain.key"]).await.unwrap_err().message().contains("filter"));
    assert_eq!(rig.user("git branch"), "* main");
}
