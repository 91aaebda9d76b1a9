//! How copies come and go.

use super::*;

#[tokio::test]
async fn a_session_with_no_copy_has_nothing() {
    let rig = Rig::new("true");
    assert_eq!(rig.copies.files(&rig.session, &[]).await.unwrap(), None);
    assert_fails(rig.patch(&[]).await.unwrap_err(), "no_workspace", rig.session.as_str());
    assert_fails(rig.apply(&[]).await.unwrap_err(), "no_workspace", rig.session.as_str());
    rig.copies.discard(&rig.session).await.unwrap();
    assert!(rig.release().await && rig.copies.usage().await.unwrap().is_empty() && !rig.root().exists());
}

#[tokio::test]
async fn an_untouched_copy_is_released_and_the_next_is_fresh() {
    let rig = Rig::opened("echo 1 > a; echo cache > .gitignore; save").await;
    rig.agent("mkdir -p cache/in; touch cache/in/f; chmod 555 cache/in");
    assert!(rig.release().await && rig.release().await && !rig.copies.path(&rig.session).exists());
    assert!(rig.files().await.is_empty() && rig.patch(&[]).await.unwrap().is_empty());
    assert!(rig.apply(&[]).await.unwrap().is_empty());
    rig.user("echo 2 > a");
    rig.open().await.unwrap();
    assert_eq!(rig.agent("cat a; echo 3 > a"), "2");
    rig.copies.discard(&rig.session).await.unwrap();
    assert_eq!(rig.root().read_dir().unwrap().count(), 0);
    rig.open().await.unwrap();
    assert_eq!(rig.agent("cat a"), "2");
}

#[tokio::test]
async fn a_copy_stays_until_its_changes_are_applied_and_then_answers_as_before() {
    let rig = Rig::opened(&format!("head -c 500000 /dev/urandom > large; {}", diff::BEFORE)).await;
    rig.agent(diff::CHANGE);
    let (files, patch) = (rig.files().await, rig.patch(&[]).await.unwrap());
    rig.apply(&["a"]).await.unwrap();
    assert!(!rig.release().await);
    // As after a restart.
    let rig = rig.with(&[], &[]);
    let [usage] = &rig.copies.usage().await.unwrap()[..] else { panic!("there is one copy") };
    assert!(usage.session == rig.session && usage.unapplied && (500_000..900_000).contains(&usage.bytes), "{usage:?}");
    rig.apply(&[]).await.unwrap();
    assert!(!rig.copies.usage().await.unwrap()[0].unapplied);
    assert!(rig.release().await && rig.copies.usage().await.unwrap().is_empty());
    assert_eq!(sh(&rig.root(), "find . -size +20k"), "");
    rig.user("echo user > a");
    assert_eq!((rig.files().await, rig.patch(&[]).await.unwrap()), (files.clone(), patch));
    assert_eq!(rig.apply(&[]).await.unwrap(), files);
    assert_eq!(rig.user("cat a"), "user");
}

#[tokio::test]
async fn what_went_onto_a_branch_can_be_applied_after_the_release() {
    let rig = Rig::opened("echo 1 > a; save").await;
    rig.agent("echo 2 > b");
    let files = rig.branch("fix", &[]).await.unwrap();
    assert!(rig.release().await);
    for name in ["fix", "again"] {
        assert_eq!(rig.branch(name, &[]).await.unwrap(), files);
    }
    assert_eq!(rig.apply(&[]).await.unwrap(), files);
    assert_eq!(rig.user("cat a b; git diff fix again"), "1\n2");
}

#[tokio::test]
async fn work_that_the_agent_has_put_aside_keeps_the_copy() {
    for script in ["echo 2 > a; git stash -q", "git switch -qc side; echo 2 > a; save; git switch -q main"] {
        let rig = Rig::opened("echo 1 > a; save").await;
        rig.agent(script);
        assert!(rig.files().await.is_empty() && !rig.release().await, "{script}");
    }
}

#[tokio::test]
async fn a_creation_that_is_stopped_anywhere_blocks_nothing() {
    let rig = Rig::new("echo 1 > a; save; echo 2 > b").with(&[], &["echo ran >> c"]);
    for mut waits in (1..).map(|step| step * step) {
        let counted = || {
            waits -= 1;
            waits < 0
        };
        if !interrupt(rig.open(), counted).await {
            break;
        }
    }
    assert_eq!(rig.agent("cat a b c; git status --short"), "1\n2\nran\n?? b\n?? c");
    assert_eq!(rig.files().await, [""; 0]);
}

#[tokio::test]
async fn copies_that_lie_in_the_repository_are_not_copied() {
    let mut rig = Rig::new("echo 1 > a");
    rig.copies = GitCopies::new(rig.repository.join("state"), vec![], vec![], vec![]);
    rig.open().await.unwrap();
    assert_eq!((rig.agent("ls"), rig.user("git status --short")), ("a".into(), "?? a".into()));
}
