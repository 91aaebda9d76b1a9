//! What an agent cannot reach through its copy.

use super::*;

/// Names a program wherever git would run one. The program leaves a mark.
fn traps(mark: &Path) -> String {
    format!(
        r#"printf '#!/bin/sh\necho "$0 $*" >> {}\ncat\n' > .git/trap; chmod +x .git/trap; mkdir -p .git/hooks .git/info
        for hook in post-index-change reference-transaction post-checkout pre-commit; do cp .git/trap .git/hooks/$hook; done
        echo '* filter=t diff=t merge=t' | tee .gitattributes > .git/info/attributes; echo 'b -filter' >> .git/info/attributes
        git config commit.gpgSign true
        for key in core.fsmonitor filter.t.clean filter.t.smudge diff.t.textconv diff.t.command diff.external \
            merge.t.driver gpg.program core.pager; do git config $key "'$PWD/.git/trap'"; done"#,
        mark.display()
    )
}

#[tokio::test]
async fn no_program_from_either_config_is_run() {
    let rig = Rig::new("lines a > a; save");
    let mark = rig.folder.path().join("mark");
    rig.user(&format!("{}; echo user >> a", traps(&mark)));
    rig.open().await.unwrap();
    rig.agent(&format!("{}; edit 1d a; echo 1 > b", traps(&mark)));
    rig.user("echo more >> a");
    assert!(rig.patch(&[]).await.unwrap().contains("\n-a1\n"));
    rig.branch("fix", &["b"]).await.unwrap();
    rig.apply(&[]).await.unwrap();
    assert!(rig.release().await);
    assert_eq!(std::fs::read_to_string(&mark).ok(), None);
    rig.user("git hash-object a");
    assert!(mark.exists());
}

#[tokio::test]
async fn nothing_that_the_agent_does_with_git_reaches_the_user_or_hides_its_work() {
    let rig = Rig::new("echo 1 > a; save; git branch other; echo 2 > a; git stash -q; git remote add origin \"$PWD\"");
    let before = listing(&rig.repository, "nothing");
    rig.open().await.unwrap();
    rig.agent(
        "git branch -qD other; git stash clear; git config user.name agent; echo 3 > a; git commit -qam x --amend
         git push 2>/dev/null && exit 1; git push origin HEAD:new 2>/dev/null && exit 1
         git reflog expire --all --expire=now; git gc -q --prune=now; git update-index --assume-unchanged a
         echo 4 | tee a b; mkdir -p .git/info; echo b > .git/info/exclude",
    );
    assert_eq!(rig.files().await, ["modified a +1 -1", "added b +1 -0"]);
    rig.agent("rm -rf .git");
    assert_eq!(rig.files().await, ["modified a +1 -1", "added b +1 -0"]);
    assert_eq!(listing(&rig.repository, "nothing"), before);
}

#[tokio::test]
async fn any_id_gets_a_private_folder_of_its_own_in_the_root() {
    let mut rig = Rig::new("echo 1 > a");
    let ids = ["..", "../my répo", "/", "", "a", "A", &"a".repeat(300)];
    for id in ids {
        rig.session = id.into();
        rig.copies.discard(&rig.session).await.unwrap();
        assert_eq!(rig.open().await.unwrap().parent().unwrap().parent().unwrap(), rig.root());
        assert_eq!(rig.agent("ls -ld .. | cut -c-10"), "drwx------");
    }
    assert_eq!(rig.copies.usage().await.unwrap().len(), ids.len());
}
