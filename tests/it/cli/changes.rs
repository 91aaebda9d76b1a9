//! Isolated runs, and what becomes of their changes.

use super::*;
use crate::support::repository::{project, shell};

fn contestants() -> Home {
    let worker =
        |value: &str| json!({"command": example("scripted-worker"), "args": ["--load"], "env": {"VALUE": value}});
    Home::new(json!({"workers": {"right": worker("42"), "wrong": worker("43")}}))
}

const JOB: &str = "sh echo $VALUE > answer";

#[tokio::test]
async fn one_command_has_several_agents_try_and_the_best_is_read_and_applied() {
    let home = contestants();
    let project = project(home.path());
    let flags = ["--cwd", "project", "--isolated", "--check", "true && sh test.sh", "-a", "wrong", "-a", "right"];
    let ran = callboard(&home, &[&["run", JOB], &flags[..]].concat()).await;
    ran.ok();
    assert_has(
        &ran.err,
        &["wrong: the check failed", "best right: the check passed · 1 file, +1 -1", "sessions apply "],
    );
    assert_eq!(shell(&project, "cat answer"), "41\n");
    assert_has(callboard(&home, &["doctor"]).await.ok(), &["workspaces: 2 sessions", "not applied: "]);

    assert_has(callboard(&home, &["sessions", "diff", "last"]).await.ok(), &["-41\n+42\n"]);
    let applied = callboard(&home, &["sessions", "apply", "last", "--branch", "fix"]).await;
    assert_has(applied.ok(), &["branch fix", "modified  answer  +1 -1"]);
    assert_eq!(shell(&project, "cat answer; git show fix:answer"), "41\n42\n");
}

#[tokio::test]
async fn a_failed_check_exits_with_1_and_its_changes_stay_until_they_are_discarded() {
    let home = contestants();
    project(home.path());
    let run = ["run", JOB, "--cwd", "project", "--isolated", "-a", "wrong", "--check"];
    callboard(&home, &[&run[..], &["tets"]].concat()).await.fails(2, "neither one of the config's checks");
    callboard(&home, &[&run[..], &["sh test.sh"]].concat()).await.fails(1, "wrong: 43");
    callboard(&home, &["sessions", "rm", "last"]).await.fails(1, "apply or discard them first");
    callboard(&home, &["sessions", "discard", "last"]).await.ok();
    callboard(&home, &["sessions", "rm", "last"]).await.ok();
}

#[tokio::test]
async fn a_chat_shows_applies_and_discards_its_changes() {
    let home = contestants();
    let project = project(home.path());
    let lines = format!("sh touch stray\n/discard\n{JOB}\n/diff\n/apply\n");
    let ran = piped(&home, &["chat", "--cwd", "project", "--isolated"], lines).await;
    assert_has(&ran.err, &["discarded", "-41\n+42\n", "applied:"]);
    assert_eq!(shell(&project, "git status --porcelain"), " M answer\n");
}
