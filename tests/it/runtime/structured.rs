use std::sync::Mutex;

use callboard::{Prompt, Result, Runtime, TurnView, agent_fn};
use serde_json::json;

/// Asks an agent that gives `replies` in turn, and returns the prompts that it got.
async fn ask(replies: &'static [&'static str]) -> (Result<TurnView>, Vec<(String, usize)>) {
    let heard = std::sync::Arc::new(Mutex::new(Vec::new()));
    let log = heard.clone();
    let agent = agent_fn("json", move |turn| {
        let log = log.clone();
        async move {
            let history = turn.history().await?.len();
            let mut log = log.lock().unwrap();
            log.push((turn.prompt().to_owned(), history));
            Ok(replies[log.len() - 1])
        }
    });
    let runtime = Runtime::builder().agent(agent).start().await.unwrap();
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
    let result = runtime.delegate("json", Prompt::new("count").with_output_schema(schema)).await;
    (result, heard.lock().unwrap().clone())
}

#[tokio::test]
async fn a_wrong_answer_is_sent_back_with_its_faults_and_stays_out_of_the_text() {
    let (turn, heard) = ask(&["three", r#"{"n": "3"}"#, "Here:\n```json\n{\"n\": 3}\n```"]).await;
    let turn = turn.unwrap();
    assert_eq!(turn.output, Some(json!({"n": 3})));
    assert!(turn.text.starts_with("Here:"));
    assert!(heard[1].0.contains("not JSON") && heard[2].0.contains("at /n"), "{heard:?}");
    assert_eq!(heard.iter().map(|(_, history)| *history).collect::<Vec<_>>(), [0, 2, 4]);
}

#[tokio::test]
async fn repair_is_bounded_and_ends_in_an_error() {
    let (turn, heard) = ask(&["{}"; 4]).await;
    assert_eq!((turn.unwrap_err().reason(), heard.len()), ("invalid_output", 3));
}
