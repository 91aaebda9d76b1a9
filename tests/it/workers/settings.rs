use callboard::Effort;

use super::*;

const ALL: [&str; 2] = ["--options", "--more-options"];

fn with_effort(effort: Effort) -> Prompt {
    Prompt::new("hello").with_params(|params| params.effort = Some(effort))
}

/// The values that the option `id` was set to, in order.
fn set(rig: &Rig, id: &str) -> Vec<Value> {
    let calls = rig.heard("session/set_config_option").into_iter();
    calls.filter(|call| call["configId"] == id).map(|call| call["value"].clone()).collect()
}

#[tokio::test]
async fn effort_holds_for_one_prompt_and_max_is_the_highest_on_offer() {
    let rig = Rig::new(&ALL).await;
    let session = rig.session().await;
    for prompt in [with_effort(Effort::Low), with_effort(Effort::Max), "hello".into()] {
        assert_eq!(rig.say(&session, prompt).await.warnings, [""; 0]);
    }
    assert_eq!(set(&rig, "depth"), ["low", "xhigh", "medium"]);
    assert_has(rig.task(with_effort(Effort::High)).await.warnings.join("\n"), &["effort", "low, medium, xhigh"]);
    assert_has(Rig::new(&[]).await.task(with_effort(Effort::Low)).await.warnings.join("\n"), &["effort"]);
}

#[tokio::test]
async fn options_are_set_and_give_way_to_a_prompts_own_settings() {
    let rig = Rig::with(&ALL, json!({"options": {"fast": true, "depth": "low", "model": "large"}}), json!({})).await;
    let session = rig.session().await;
    for prompt in [with_effort(Effort::Max), "hello".into()] {
        assert_eq!(rig.say(&session, prompt).await.model.as_deref(), Some("large"));
    }
    assert_eq!((set(&rig, "fast"), set(&rig, "depth").pop()), (vec![json!("on")], Some(json!("low"))));
    assert_eq!(set(&rig, "depth")[0], "xhigh");

    for (options, offered) in [(json!({"fats": true}), "fast"), (json!({"depth": "vast"}), "low, medium")] {
        let rig = Rig::with(&ALL, json!({"options": options}), json!({})).await;
        assert_has(rig.failure("hello").await, &["workers.w.options.", offered]);
        assert!(rig.heard("session/prompt").is_empty());
    }
}

#[tokio::test]
async fn a_standing_role_is_the_system_prompt_or_else_goes_with_the_first_prompt() {
    let rig = Rig::with(&["--rich"], json!({"systemPrompt": "You review."}), json!({})).await;
    assert_eq!(rig.task("hello").await.warnings, [""; 0]);
    assert_eq!(rig.heard("session/new")[0]["systemPrompt"]["content"][0]["text"], "You review.");

    let rig = Rig::with(&[], json!({"systemPrompt": "You review."}), json!({})).await;
    let session = rig.session().await;
    for _ in 0..2 {
        rig.say(&session, "hello").await;
    }
    let has_role = |prompt: &Value| prompt.to_string().contains("You review.");
    assert_eq!(rig.heard("session/prompt").iter().map(has_role).collect::<Vec<_>>(), [true, false]);
}

#[tokio::test]
async fn discovery_lists_what_a_worker_offers_once_it_has_run_and_calls_a_provider_llm() {
    let providers = json!({"p": {"type": "anthropic", "apiKey": "k", "models": ["m"]}});
    let home = Home::new(json!({"providers": providers, "workers": {"w": scripted(&ALL, json!({}))}}));
    let mut server = home.serve().await;
    let find = async |server: &mut Server, id: &str| {
        let found = server.call("agents_discover", json!({})).await;
        found["agents"].as_array().unwrap().iter().find(|agent| agent["id"] == id).unwrap().clone()
    };
    let provider = find(&mut server, "assistant").await["providers"][0].take();
    assert_eq!((&provider["kind"], &provider["type"]), (&json!("llm"), &json!("anthropic")));
    assert_eq!(find(&mut server, "w").await.get("models"), None);
    delegate(&mut server, "hello").await;
    let worker = find(&mut server, "w").await;
    assert_eq!(
        (&worker["models"], &worker["modes"]),
        (&json!(["small", "large"]), &json!(["default", "auto", "plan"]))
    );
    assert_eq!(worker["options"], json!({"depth": ["low", "medium", "xhigh"], "fast": ["on", "off"]}));
}
