//! The list of changes, and the patch.

use super::*;

pub(super) const BEFORE: &str = r"lines a > a; lines m > moved; echo 1 | tee gone mode becomes-link becomes-folder
    mkdir becomes-file; echo 2 > becomes-file/f; printf '\0\1' > binary; printf 'a\r\nb\r\n' > crlf
    printf 'caf\351\n' > latin; ln -s a link; echo '*.log' > .gitignore; save; echo dirty >> a";

pub(super) const CHANGE: &str = r"edit 1d a; git mv moved 'é moved'; rm gone; save; chmod +x mode; ln -sf crlf becomes-link
    rm -r becomes-f*; mkdir becomes-folder; echo 3 > becomes-folder/f; echo 4 > becomes-file; printf '\0\2' > binary
    printf 'c\r\n' >> crlf; printf 'th\351\n' >> latin; ln -sf mode link; echo 5 | tee forced.log other.log
    git add -f forced.log; touch empty";

const FILES: [&str; 15] = [
    "modified a +0 -1",
    "added becomes-file +1 -0",
    "deleted becomes-file/f +0 -1",
    "deleted becomes-folder +0 -1",
    "added becomes-folder/f +1 -0",
    "modified becomes-link +1 -1",
    "modified binary +0 -0",
    "modified crlf +1 -0",
    "added empty +0 -0",
    "added forced.log +1 -0",
    "deleted gone +0 -1",
    "modified latin +1 -0",
    "modified link +1 -1",
    "modified mode +0 -0",
    "renamed moved > é moved +0 -0",
];

#[tokio::test]
async fn every_sort_of_change_is_listed_and_git_takes_the_patch() {
    let rig = Rig::opened(BEFORE).await;
    rig.agent(CHANGE);
    assert_eq!(rig.files().await, FILES);
    let patch = rig.patch(&[]).await.unwrap();
    assert!(patch.contains("\n-a1\n") && !patch.contains("dirty") && !patch.contains('\u{fffd}'), "{patch}");
    std::fs::write(rig.folder.path().join("patch"), patch).unwrap();
    rig.user("git apply ../patch; echo 5 > other.log");
    assert_eq!(listing(&rig.repository, ".git"), listing(&rig.copies.path(&rig.session), ".git"));
}

#[tokio::test]
async fn paths_are_literal_and_each_must_match() {
    let rig = Rig::opened("lines m > moved; save").await;
    rig.agent("mkdir src; echo 1 | tee src/a srcs '*'; mv moved src/");
    let files =
        async |paths: &[&str]| rig.copies.files(&rig.session, &strings(paths)).await.map(|it| shown(it.unwrap()));
    assert_eq!(files(&["./src/"]).await.unwrap(), ["added src/a +1 -0", "renamed moved > src/moved +0 -0"]);
    assert_eq!(files(&["*", "moved"]).await.unwrap(), ["added * +1 -0", "renamed moved > src/moved +0 -0"]);
    assert_eq!(rig.patch(&["srcs"]).await.unwrap().matches("diff --git").count(), 1);
    for path in ["sr", "src/*", "", "/src", "../src", ":(top)src"] {
        assert!(rig.patch(&["srcs", path]).await.unwrap_err().message().starts_with("nothing changed at"), "{path}");
        assert!(rig.apply(&["srcs", path]).await.is_err());
    }
}

#[tokio::test]
async fn a_patch_that_is_too_large_names_the_remedy() {
    let rig = Rig::opened("true").await;
    rig.agent("echo 1 > small");
    std::fs::write(rig.copies.path(&rig.session).join("large"), ("x".repeat(1023) + "\n").repeat(17 << 10)).unwrap();
    assert_fails(rig.patch(&[]).await.unwrap_err(), "too_large", "\"paths\"");
    assert!(rig.patch(&["small"]).await.unwrap().ends_with("+1\n"));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_name_that_is_not_utf8_is_carried() {
    let rig = Rig::opened(r"echo 1 > $(printf 'caf\351'); save").await;
    rig.agent("echo 2 | tee caf*");
    assert!(rig.patch(&[]).await.unwrap().contains(r#""a/caf\351""#));
    assert_eq!(rig.apply(&[]).await.unwrap(), ["modified caf\u{fffd} +1 -1"]);
    assert_eq!(rig.user("cat caf*"), "2");
}
