//! Specialists, runs and fan-out.

use std::{
    collections::BTreeMap,
    fmt::Debug,
    path::{Path, PathBuf},
    time::Duration,
};

use callboard::{
    Budget, JsonObject, Result, Runtime, RuntimeParams, StopReason, Turn, TurnHandle, agent_fn,
    specialists::{Call, Integrations, Specialist},
    workflows::{FanOut, Options, Recipe, Run, Target, read_recipe},
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Later, Plain, Serde, Shared};
use crate::support::{PATIENCE, soon};

traits! {
    Call: [Shared + Debug];
    Integrations: [Plain + Clone + Debug + Default + DeserializeOwned + JsonSchema];
    Specialist: [Shared + Clone + Debug];
    FanOut: [Plain + Clone + Debug + Default + Serde];
    Options: [Plain + Clone + Debug + Default + DeserializeOwned];
    Recipe: [Plain + Clone + Debug + From<Value> + PartialEq + Serde];
    Run: [Plain + Clone + Debug];
    Target: [Plain + Clone + Debug + Default + Serde + for<'a> From<&'a str>];
}

functions! { Call:
    fn input(it: &Call) -> &JsonObject;
    fn turn(it: &Call) -> &Turn;
    fn begin_side_effect(it: &Call) -> impl Later<Result<()>>;
}

functions! { Integrations:
    fn with_github_url(it: Integrations, url: impl Into<String>) -> Integrations;
    fn with_github_token(it: Integrations, token: impl Into<String>) -> Integrations;
    fn with_hacker_news_url(it: Integrations, url: impl Into<String>) -> Integrations;
    fn allow_command(it: Integrations, words: impl IntoIterator<Item = impl Into<String>>) -> Integrations;
    fn allow_url(it: Integrations, url: impl Into<String>) -> Integrations;
    fn specialists(it: Integrations) -> Vec<Specialist>;
}

functions! { Specialist:
    fn prompted(name: impl Into<String>, prompt: impl Into<String>) -> Specialist;
    fn with_description(it: Specialist, description: impl Into<String>) -> Specialist;
    fn with_input(it: Specialist, schema: Value) -> Specialist;
    fn with_output(it: Specialist, schema: Value) -> Specialist;
    fn with_scope(it: Specialist, scope: impl Into<String>) -> Specialist;
    fn repeatable(it: Specialist) -> Specialist;
    fn name(it: &Specialist) -> &str;
    fn description(it: &Specialist) -> &str;
    fn input_schema(it: &Specialist) -> &Value;
    fn output_schema(it: &Specialist) -> &Value;
    fn reasons(it: &Specialist) -> bool;
}

fields! { FanOut { targets: Vec<Target>, judge_agent_id: Option<String>, cwd: Option<PathBuf> } }

functions! { FanOut:
    fn new(targets: impl IntoIterator<Item = impl Into<Target>>) -> FanOut;
    fn with_judge(it: FanOut, agent_id: impl Into<String>) -> FanOut;
}

fields! { Options {
    agent_id: Option<String>, runtime_params: RuntimeParams, metadata: JsonObject, cwd: Option<PathBuf>,
    timeout_ms: Option<u64>, budget: Budget, idempotency_key: Option<String>,
} }

functions! { Options:
    fn with_agent(it: Options, agent_id: impl Into<String>) -> Options;
    fn with_params(it: Options, change: impl FnOnce(&mut RuntimeParams)) -> Options;
    fn with_timeout(it: Options, timeout: Duration) -> Options;
    fn with_budget(it: Options, change: impl FnOnce(&mut Budget)) -> Options;
}

functions! { Recipe:
    fn name(it: &Recipe) -> Option<&str>;
    fn json(it: &Recipe) -> &Value;
}

functions! { Run:
    fn new(recipe: impl Into<Recipe>) -> Run;
    fn compose(use_case: impl Into<String>) -> Run;
    fn compose_only(use_case: impl Into<String>) -> Run;
    fn with_input(it: Run, input: Value) -> Run;
    fn with_scope(it: Run, scope: impl Into<String>) -> Run;
    fn with_options(it: Run, options: Options) -> Run;
}

fields! { Target {
    agent_id: String, metadata: Option<JsonObject>, runtime_params: Option<RuntimeParams>, timeout_ms: Option<u64>,
} }

functions! { Target:
    fn with_params(it: Target, change: impl FnOnce(&mut RuntimeParams)) -> Target;
    fn with_timeout(it: Target, timeout: Duration) -> Target;
}

const _: fn(callboard::specialists::Options) -> Options = |options| options;

fn function<F, Fut>(name: impl Into<String>, run: F) -> Specialist
where
    F: Fn(Call) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<Value>> + Send + 'static,
{
    Specialist::function::<F, Fut>(name, run)
}

fn parse<'a, T: serde::Deserialize<'a>>(call: &'a Call) -> Result<T> {
    call.parse::<T>()
}

fn read(path: impl AsRef<Path>) -> Result<Recipe> {
    read_recipe(path)
}

async fn company() -> Runtime {
    let numbered = json!({"properties": {"n": {"type": "integer"}}, "required": ["n"]});
    let double = function("double", async |call| {
        call.begin_side_effect().await?;
        Ok(json!({"n": parse::<BTreeMap<&str, u64>>(&call)?["n"] * 2}))
    });
    let own = [double, Specialist::prompted("guess", "Guess a number.")];
    let own = own.map(|specialist| specialist.with_input(numbered.clone()).with_output(numbered.clone()));
    let seven = agent_fn("seven", async |_| Ok(r#"{"n": 7}"#));
    Runtime::builder()
        .agent(seven)
        .specialists(own)
        .specialists(Integrations::default().specialists())
        .start()
        .await
        .unwrap()
}

#[tokio::test]
async fn specialists_are_functions_or_prompts() {
    let runtime = company().await;
    assert_eq!(runtime.call_specialist("double", json!({"n": 2})).await.unwrap(), json!({"n": 4}));
    let turn =
        runtime.submit_specialist("guess", json!({"n": 0}), Options::default().with_agent("seven")).await.unwrap();
    assert_eq!(soon(turn.finished()).await.unwrap().output, Some(json!({"n": 7})));
    let reasons = |name: &str| runtime.specialists().iter().find(|one| one.name() == name).map(|one| one.reasons());
    assert_eq!(["guess", "classify", "double", "act"].map(reasons), [Some(true), Some(true), Some(false), Some(false)]);
}

#[tokio::test]
async fn a_recipe_from_a_file_is_refused_at_its_gate_and_then_continued() {
    let (runtime, folder) = (company().await, tempfile::tempdir().unwrap());
    let steps = json!({"steps": [
        {"id": "a", "specialist": "double", "inputs": {"n": "payload.n"}, "gate": true},
        {"id": "b", "specialist": "double", "inputs": {"n": "a.n"}},
    ]});
    std::fs::write(folder.path().join("twice.json"), steps.to_string()).unwrap();
    let recipe = read(folder.path().join("twice.json")).unwrap();
    assert_eq!((recipe.name(), runtime.check_recipe(&recipe)), (Some("twice"), Ok(())));
    assert!(runtime.draw_recipe(&recipe).unwrap().contains("flowchart"));

    let decide = async |turn: TurnHandle, allow| {
        let gate = soon(turn.wait(None)).await.unwrap().permission.unwrap();
        assert!(gate.gate && gate.detail == json!({"n": 6}));
        soon(runtime.permit(turn.session_id(), &gate.permission_id, allow).await.unwrap().finished()).await.unwrap()
    };
    let refused = decide(runtime.submit_run(Run::new(recipe).with_input(json!({"n": 3}))).await.unwrap(), false).await;
    assert_eq!(refused.stop_reason, StopReason::Refusal);
    let done = decide(runtime.continue_run(&refused.session_id, Options::default()).await.unwrap(), true).await;
    assert_eq!((&done.extra["result"], &done.extra["steps"]["a"]), (&json!({"n": 12}), &json!({"n": 6})));
}

#[tokio::test]
async fn a_fan_out_gives_each_answer_and_the_judges() {
    let runtime = company().await;
    let targets = FanOut::new([Target::from("echo").with_timeout(PATIENCE), "seven".into()]).with_judge("seven");
    let turn = soon(runtime.submit_fanout(targets, "places").await.unwrap().finished()).await.unwrap();
    assert_eq!((&turn.extra["results"][0]["text"], turn.text.as_str()), (&json!("places"), r#"{"n": 7}"#));
}
