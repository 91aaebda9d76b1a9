//! The tool loop.

use std::sync::{Arc, Mutex};

use callboard::{
    ErrorKind, Result, StopReason, async_trait,
    providers::{ToolContext, ToolOutput, ToolSource, ToolSpec, portable_name},
};
use futures::future::BoxFuture;
use tokio::sync::{Barrier, mpsc};

use super::*;

const WIRE: Wire = Wire::Chat;

for_each_format!(
    any_legal_name_and_schema_reaches_the_right_tool,
    an_image_reaches_the_model_or_if_it_cannot_see_becomes_a_placeholder,
    the_last_request_of_a_turn_that_has_used_its_rounds_forbids_calls,
);

/// A tool with a schema of its own, as an MCP server's would have.
struct Raw<F>(ToolSpec, F);

fn raw<F>(name: &str, schema: Value, run: F) -> Raw<F>
where
    F: Fn(Value, ToolContext) -> BoxFuture<'static, Result<ToolOutput>> + Send + Sync + 'static,
{
    Raw(ToolSpec::new(name, "A tool.", schema), run)
}

#[async_trait]
impl<F> Tool for Raw<F>
where
    F: Fn(Value, ToolContext) -> BoxFuture<'static, Result<ToolOutput>> + Send + Sync + 'static,
{
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<ToolOutput> {
        (self.1)(arguments, context.clone()).await
    }
}

/// Answers with its own name and the arguments it got.
fn parrot(name: &str, schema: Value) -> impl Tool + use<> {
    let own = name.to_owned();
    raw(name, schema, move |arguments, _| Box::pin(std::future::ready(Ok(format!("{own} got {arguments}").into()))))
}

/// Never ends. It reports `started`, and `dropped` when its future is.
fn endless(events: mpsc::UnboundedSender<&'static str>) -> impl Tool {
    struct Report(mpsc::UnboundedSender<&'static str>);
    impl Drop for Report {
        fn drop(&mut self) {
            let _ = self.0.send("dropped");
        }
    }
    raw("endless", json!({}), move |_, _| {
        let report = Report(events.clone());
        Box::pin(async move {
            report.0.send("started").unwrap();
            std::future::pending().await
        })
    })
}

type Tools = Vec<Arc<dyn Tool>>;

#[derive(Clone)]
struct Source(Arc<Mutex<Result<Tools>>>);

impl Source {
    fn of(name: &str) -> Self {
        Self(Arc::new(Mutex::new(Ok(vec![Arc::new(parrot(name, json!({})))]))))
    }
}

#[async_trait]
impl ToolSource for Source {
    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>> {
        self.0.lock().unwrap().clone()
    }
}

async fn agent(settings: Value) -> (Builder, Mock) {
    let mock = Mock::start().await;
    (
        builder(json!({"providers": {"p": provider(WIRE, &mock, json!({}))}, "agents": {"assistant": settings}})).await,
        mock,
    )
}

fn calls(names: &[&str]) -> Reply {
    WIRE.says(names.iter().fold(Said::default(), |said, name| said.call(name, json!({}))))
}

fn results(wire: Wire, mock: &Mock) -> Vec<String> {
    wire.conversation(&mock.last()).iter().filter_map(|line| line.strip_prefix("result: ")).map(str::to_owned).collect()
}

fn offered(mock: &Mock) -> Vec<Value> {
    mock.last().json["tools"].as_array().into_iter().flatten().map(|tool| tool["function"]["name"].clone()).collect()
}

async fn any_legal_name_and_schema_reaches_the_right_tool(wire: Wire) {
    let (chat, mock) = Chat::new(wire).await;
    let names = ["mail.send", "mail/send", "mail_send", &"n".repeat(65), "9lives"];
    let schema = json!({"anyOf": [{"$ref": "#/$defs/to"}, {"required": ["cc"]}], "$defs": {"to": {"properties": {"to[]": true}}}});
    let mut said = Said::default();
    for name in names {
        chat.runtime.add_tool(parrot(name, schema.clone())).unwrap();
        said = said.call(&portable_name(name), json!({portable_name("to[]"): 1}));
    }
    mock.play([wire.says(said), wire.text("ok")]);
    chat.ask("hi").await;

    let tools = mock.last().json["tools"].to_string();
    assert!(
        !["mail.send", "mail/send", names[3], "$ref", "anyOf", "to[]", "true"]
            .iter()
            .any(|unfit| tools.contains(unfit)),
        "{tools}"
    );
    assert!(names.iter().all(|name| tools.contains(&format!("\"{}\"", portable_name(name)))), "{tools}");
    assert_eq!(results(wire, &mock), names.map(|name| format!(r#"{name} got {{"to[]":1}}"#)));
    assert!(wire.conversation(&mock.last())[1].starts_with(&format!("call: {} ", portable_name("mail.send"))));
}

async fn an_image_reaches_the_model_or_if_it_cannot_see_becomes_a_placeholder(wire: Wire) {
    let (chat, mock) = Chat::new(wire).await;
    let pictures = ToolOutput::default().with_image("image/png", "cGljdHVyZQ==").with_image("image/svg+xml", "c3Zn");
    chat.runtime
        .add_tool(raw("camera", json!({}), move |_, _| Box::pin(std::future::ready(Ok(pictures.clone())))))
        .unwrap();
    mock.play([wire.says(Said::default().call("camera", json!({})))]);
    mock.play([Reply::error(400, "this model does not take image input"), wire.text("ok")]);
    chat.ask("hi").await;
    let first = &mock.requests()[1].raw;
    assert!(first.contains("cGljdHVyZQ==") && !first.contains("c3Zn"), "{first}");
    let body = mock.last().raw;
    assert!(
        body.contains("[image: image/png]") && body.contains("[image: image/svg+xml]") && !body.contains("cGlj"),
        "{body}"
    );
}

async fn the_last_request_of_a_turn_that_has_used_its_rounds_forbids_calls(wire: Wire) {
    let service = service::Service::start(wire).await;
    let chat = Chat::served(&service, json!({}), json!({"maxToolRounds": 1})).await;
    service.state().plan = vec![service::Move::Call(vec![json!({"bytes": 1})]); 2].into();
    let turn = chat.ask("hi").await;
    assert_eq!((&*turn.text, turn.outcome.stop_reason), ("ok", StopReason::MaxTurns));
    let (place, expected) = match wire {
        Wire::Chat | Wire::Responses => ("/tool_choice", Some("none")),
        Wire::Anthropic => ("/tool_choice/type", Some("none")),
        Wire::Gemini => ("/toolConfig/functionCallingConfig/mode", Some("NONE")),
        Wire::Ollama => ("/tools/0/type", None),
    };
    assert_eq!(service.mock.last().json.pointer(place).and_then(Value::as_str), expected);
}

#[tokio::test]
async fn calls_run_side_by_side_and_only_after_they_are_in_the_store() {
    let (chat, mock) = Chat::new(WIRE).await;
    let (both, runtime) = (Arc::new(Barrier::new(2)), chat.runtime.clone());
    let tool = raw("meet", json!({}), move |_, context| {
        let (both, runtime) = (both.clone(), runtime.clone());
        Box::pin(async move {
            let journal = runtime.journal(&context.turn().unwrap().session().id, 0, 100).await?;
            both.wait().await;
            Ok(json!(journal.iter().filter(|entry| matches!(entry.event, callboard::Event::ToolCall(_))).count())
                .into())
        })
    });
    chat.runtime.add_tool(tool).unwrap();
    mock.play([calls(&["meet", "meet"]), WIRE.text("ok")]);
    chat.ask("hi").await;
    assert_eq!(results(WIRE, &mock), ["2", "2"]);
    chat.runtime.shutdown(Default::default()).await;
}

#[tokio::test]
async fn whatever_goes_wrong_with_a_call_goes_back_to_the_model() {
    let ((builder, mock), (events, mut seen)) =
        (agent(json!({"toolTimeoutMs": 50, "maxToolResultChars": 200})).await, mpsc::unbounded_channel());
    let builder = builder.tool(weather()).tool(endless(events));
    let builder = builder.tool(raw("fails", json!({}), |_, _| Box::pin(async { Err(Error::agent("disk full")) })));
    let builder = builder.tool(raw("panics", json!({}), |_, _| panic!("oops")));
    let chat =
        Chat::start(builder.tool(raw("rambles", json!({}), |_, _| Box::pin(async { Ok("é".repeat(500).into()) }))))
            .await;
    let said = Said::default().call("weather", json!({"city": 7})).call("weather", "{\"city\": ".into());
    let said =
        ["wether", "fails", "panics", "endless", "rambles"].iter().fold(said, |said, name| said.call(name, json!({})));
    mock.play([WIRE.says(said), WIRE.text("sorry")]);
    assert_eq!(chat.ask("hi").await.text, "sorry");

    let expected = [
        "not run: arguments/city: 7 is not of type \"string\"",
        "not run: the arguments must be a JSON object",
        "there is no tool \"wether\"; the tools are: weather, endless",
        "disk full",
        "panicked: oops",
        "timed out after 50 ms",
        "é\n[result cut here: 300 more characters",
    ];
    let results = results(WIRE, &mock);
    assert!(
        results.len() == 7 && results.iter().zip(expected).all(|(result, words)| result.contains(words)),
        "{results:#?}"
    );
    assert_eq!(WIRE.conversation(&mock.last())[2], "call: weather {}");
    assert_eq!([seen.try_recv(), seen.try_recv()], [Ok("started"), Ok("dropped")]);
}

#[tokio::test]
async fn a_cancel_drops_the_running_call_and_history_still_pairs_it() {
    let ((builder, mock), (events, mut seen)) = (agent(json!({})).await, mpsc::unbounded_channel());
    let chat = Chat::start(builder.tool(parrot("quick", json!({}))).tool(endless(events))).await;
    mock.play([calls(&["quick", "endless"]), WIRE.text("ok")]);
    let turn = chat.runtime.submit(&chat.session, "one").await.unwrap();
    assert_eq!(soon(seen.recv()).await, Some("started"));
    turn.cancel().await.unwrap();
    assert_eq!(soon(seen.recv()).await, Some("dropped"));

    chat.ask("two").await;
    let results = results(WIRE, &mock);
    assert!(results[0] == "quick got {}" && results[1].starts_with("interrupted"), "{results:?}");
    assert!(seen.is_empty());
}

#[tokio::test]
async fn a_model_that_keeps_calling_is_stopped_at_max_tool_rounds() {
    let (builder, mock) = agent(json!({"maxToolRounds": 2})).await;
    let chat = Chat::start(builder.tool(parrot("again", json!({})))).await;
    mock.play([calls(&["again"]), calls(&["again"]), calls(&["again"]), WIRE.text("so far"), WIRE.text("ok")]);
    let turn = chat.ask("one").await;
    assert_eq!(
        (turn.outcome.stop_reason.clone(), mock.requests().len(), &*turn.text),
        (StopReason::MaxTurns, 4, "so far")
    );
    assert_warns(&turn, "maxToolRounds is 2");
    chat.ask("two").await;
    let results = results(WIRE, &mock);
    assert!(results[..2] == ["again got {}"; 2] && results[2].starts_with("the tool was not run"), "{results:?}");
}

#[tokio::test]
async fn each_policy_decides_by_the_read_only_hint() {
    let denied = "the tool was not run: permission was denied";
    for (policy, answers, expected) in [
        ("allow", vec![], ["seen", "write got {}"]),
        ("deny", vec![], [denied, denied]),
        ("allow-reads", vec![("write", "other", false)], ["seen", denied]),
        ("ask", vec![("look", "read", false), ("write", "other", true)], [denied, "write got {}"]),
    ] {
        let (builder, mock) = agent(json!({"permissions": policy})).await;
        let look = tool_fn("look", "Looks.", |_: Value| async { Ok("seen") }).read_only();
        let chat = Chat::start(builder.tool(look).tool(parrot("write", json!({})))).await;
        mock.play([calls(&["look", "write"]), WIRE.text("ok")]);
        let turn = chat.runtime.submit(&chat.session, "hi").await.unwrap();
        let mut view = soon(turn.wait(None)).await.unwrap();
        for (title, kind, allow) in answers {
            let asked = view.permission.unwrap();
            assert_eq!((&*asked.title, &*asked.kind, &asked.detail), (title, kind, &json!({})));
            chat.runtime.permit(&chat.session, &asked.permission_id, allow).await.unwrap();
            view = soon(turn.wait_past(&asked.permission_id, None)).await.unwrap();
        }
        assert!(view.done, "{policy}");
        assert_eq!(results(WIRE, &mock), expected, "{policy}");
    }
}

#[tokio::test]
async fn sources_are_chosen_by_id_may_change_and_may_fail_alone() {
    let ((builder, mock), changing) = (agent(json!({"mcpServers": ["steady", "changing"]})).await, Source::of("old"));
    let builder = builder.tool_source("steady", Source::of("kept")).tool_source("changing", changing.clone());
    let chat = Chat::start(builder.tool_source("unchosen", Source::of("hidden")).tool(weather())).await;
    mock.play([calls(&["hidden"]), WIRE.text("a"), WIRE.text("b"), WIRE.text("c")]);
    chat.ask("one").await;
    assert_eq!(offered(&mock), ["kept", "old"]);
    assert!(results(WIRE, &mock)[0].starts_with("there is no tool"));

    *changing.0.lock().unwrap() = Ok(vec![Arc::new(parrot("new", json!({})))]);
    chat.ask("two").await;
    assert_eq!(offered(&mock), ["kept", "new"]);

    *changing.0.lock().unwrap() = Err(Error::agent("it died"));
    assert_warns(&chat.ask("three").await, "the tools of \"changing\" were left out: it died");
    assert_eq!(offered(&mock), ["kept"]);

    *changing.0.lock().unwrap() = Ok(vec![Arc::new(parrot("kept", json!({})))]);
    let (error, _) = chat.fail("four").await;
    assert_error(&error, ErrorKind::Config, "tool_collision", false);
    assert!(["steady", "changing", "prefix_tools"].iter().all(|words| error.message().contains(words)), "{error}");
}

#[tokio::test]
async fn a_repair_of_the_output_cannot_call_tools_again() {
    let (builder, mock) = agent(json!({})).await;
    let chat = Chat::start(builder.tool(parrot("pay", json!({})))).await;
    mock.play([calls(&["pay"]), WIRE.text("paid"), WIRE.text("true")]);
    let turn = chat.ask(prompt(json!({"outputSchema": {"type": "boolean"}}))).await;
    assert_eq!((turn.outcome.output, offered(&mock)), (Some(json!(true)), vec![]));
}
