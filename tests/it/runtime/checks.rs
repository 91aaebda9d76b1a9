//! Checks and best of N around in-process agents.

use callboard::{
    Agent, Message, NewSession, Prompt, Runtime, StopReason, Usage, agent_fn,
    workflows::FanOut,
    workspaces::{Apply, Workspace, Workspaces},
};
use serde_json::json;

use crate::support::repository::{project, shell};

fn writer(id: &str, files: &'static [(&str, &str)]) -> impl Agent {
    agent_fn(id, move |turn| async move {
        files.iter().for_each(|(name, text)| std::fs::write(turn.session().folder(None).join(name), text).unwrap());
        Ok("done")
    })
}

fn workspaces(scratch: &tempfile::TempDir) -> Workspaces {
    Workspaces::new(scratch.path().join("copies")).check("test", ["sh", "test.sh"])
}

#[cfg(unix)]
#[tokio::test]
async fn a_failed_check_goes_back_to_the_agent_with_what_was_said() {
    let scratch = tempfile::tempdir().unwrap();
    let learner = agent_fn("learner", |turn| async move {
        let history = turn.history().await?;
        let told = turn.prompt().contains("exit code 3") && turn.prompt().contains("wrong: 41");
        if told && matches!(&history[..], [Message::User(first), Message::Assistant(_)] if first.prompt == "fix it") {
            std::fs::write(turn.session().folder(None).join("answer"), "42\n").unwrap();
        }
        turn.set_receipt(json!({"check": {"passed": true}}));
        Ok(if told { "now it is" } else { "it is fixed" })
    });
    let runtime = Runtime::builder().agent(learner).workspaces(workspaces(&scratch)).start().await.unwrap();
    let project = project(scratch.path());
    let session = NewSession::from("learner").with_cwd(&project).with_workspace(Workspace::Isolated);

    let once = runtime.delegate(session.clone(), Prompt::new("fix it").with_check("test")).await.unwrap();
    assert_eq!((once.success, &once.receipt.as_ref().unwrap()["unchanged"]), (Some(false), &json!(true)));

    let turn = runtime.delegate(session, Prompt::new("fix it").with_check("test").with_attempts(5)).await.unwrap();
    assert_eq!((turn.success, &*turn.text), (Some(true), "it is fixed\n\nnow it is"));
    assert_eq!(turn.receipt.as_ref().unwrap()["check"]["attempts"], 2);

    assert_eq!(runtime.remove(&turn.session_id).await.unwrap_err().reason(), "conflict");
    runtime.apply(&turn.session_id, Apply::default()).await.unwrap();
    runtime.remove(&turn.session_id).await.unwrap();
    assert_eq!(shell(&project, "cat answer"), "42\n");
}

#[tokio::test]
async fn a_turn_that_is_stopped_before_its_check_is_no_success() {
    let scratch = tempfile::tempdir().unwrap();
    let spender = agent_fn("spender", |turn| async move {
        turn.add_usage(Usage::new(100, 100));
        std::future::pending::<callboard::Result<()>>().await
    });
    let runtime = Runtime::builder().agent(spender).workspaces(workspaces(&scratch)).start().await.unwrap();
    let prompt = Prompt::new("go").with_check("test").with_budget(|budget| budget.max_tokens = Some(10));
    let turn = runtime.delegate("spender", prompt).await.unwrap();
    assert_eq!((&turn.stop_reason, turn.success), (&StopReason::Budget, Some(false)));
}

#[cfg(unix)]
#[tokio::test]
async fn a_judge_picks_among_the_passing_diffs_and_cannot_touch_the_tree() {
    let scratch = tempfile::tempdir().unwrap();
    let judge = agent_fn("judge", |turn| async move {
        std::fs::write(turn.session().folder(None).join("scribble"), "").unwrap();
        let informed = turn.prompt().contains("+because") && !turn.prompt().contains("+43");
        Ok(json!({"best": if informed { 2 } else { 1 }, "reason": "it says why"}).to_string())
    });
    let runtime = Runtime::builder()
        .agent(writer("wrong", &[("answer", "43\n")]))
        .agent(writer("terse", &[("answer", "42\n")]))
        .agent(writer("thorough", &[("answer", "42\n"), ("why", "because\n")]))
        .agent(judge)
        .agent(agent_fn("partial", |_| async { Ok(r#"{"best": 0, "reason": "I like it"}"#) }))
        .workspaces(workspaces(&scratch));
    let (runtime, project) = (runtime.start().await.unwrap(), project(scratch.path()));
    for (judge, best) in [("judge", 2), ("partial", 1)] {
        let mut fan_out =
            FanOut::new(["wrong", "terse", "thorough"]).with_judge(judge).with_workspace(Workspace::Isolated);
        fan_out.cwd = Some(project.clone());
        let turn = runtime.submit_fanout(fan_out, Prompt::new("fix it").with_check("test")).await.unwrap();
        let turn = turn.finished().await.unwrap();
        assert_eq!((&turn.extra["best"], turn.warnings.is_empty()), (&json!(best), judge == "judge"), "{turn:?}");
    }
    assert_eq!(shell(&project, "git status --porcelain"), "");
}
