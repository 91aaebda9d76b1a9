use std::time::Duration;

use crossterm::event::{Event as Input, KeyCode, KeyEvent, KeyModifiers};
use futures::StreamExt;
use proptest::{prelude::*, test_runner::RngSeed};
use ratatui::{Terminal, backend::TestBackend, text::Line};
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use super::{app::*, markdown, view};
use crate::{
    Error, Event, PermissionRequest, Runtime, ToolCall, ToolResult, TurnHandle, agent_fn, cli::ask::Permissions,
};

fn rendered(text: &str, width: usize) -> Vec<String> {
    markdown::render(text, width).iter().map(|line| line.to_string().trim_end().to_owned()).collect()
}

fn screen(app: &mut App, width: u16, height: u16) -> String {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| view::draw(frame, app)).unwrap();
    if width == 0 { String::new() } else { terminal.backend().to_string() }
}

fn press(app: &mut App, code: KeyCode) -> Option<Action> {
    app.input(Input::Key(code.into()))
}

fn control(app: &mut App, char: char) -> Option<Action> {
    app.input(Input::Key(KeyEvent::new(KeyCode::Char(char), KeyModifiers::CONTROL)))
}

fn paste(app: &mut App, text: &str) {
    app.input(Input::Paste(text.into()));
}

/// A screen on a real turn, which has called a tool and now waits for permission, and what the screen did about it.
async fn at_a_question(mut app: App) -> (App, Option<Action>, Runtime, TurnHandle) {
    let agent = agent_fn("stage", |turn| async move {
        let call = ToolCall::new("1", "look", json!({"path": "幕.txt"}));
        turn.write("**Looking** \x1b[2Jnow");
        turn.tool_call(call.clone());
        turn.tool_result(ToolResult::new(&call, "first\nsecond"));
        let request = PermissionRequest::new("rm -r props", "execute").with_detail(json!({"command": "a\x1b]b\x07"}));
        Ok(turn.ask(request).await?.to_string())
    });
    let runtime = Runtime::builder().agent(agent).start().await.unwrap();
    let turn = runtime.submit_task("stage", "舞台を見て").await.unwrap();
    app.update(Update::Talking { label: "stage".into(), session: Some(turn.session_id().clone()) });
    let mut entries = turn.events();
    loop {
        let entry = entries.next().await.unwrap().unwrap();
        let asks = matches!(entry.event, Event::PermissionAsked(_));
        let action = app.update(Update::Entry(Box::new(entry)));
        if asks {
            app.update(Update::Health(Box::new(runtime.health().await.unwrap())));
            app.update(Update::Sessions(runtime.list(Default::default()).await.unwrap().sessions));
            return (app, action, runtime, turn);
        }
    }
}

fn answer(action: Option<Action>) -> Option<bool> {
    if let Some(Action::Control(Control::Permit(.., allow))) = action { Some(allow) } else { None }
}

#[test]
fn markdown_is_laid_out_with_hanging_indents() {
    let text = "# Cues\n\n1. lights go down slowly\n   - house\n2. see [it](http://a)\n\n> quiet\n\n```\n  go()\n```";
    let expected = ["Cues", "", "1. lights go down", "   slowly", "   • house", "2. see it (http://a)", "", "▌ quiet"];
    assert_eq!(rendered(text, 20), [&expected[..], &["", "│   go()"]].concat());
}

#[test]
fn a_table_is_aligned_by_cells_or_becomes_a_list() {
    let table = "| name | role |\n|-|-|\n| 舞台監督 | calls cues |\n| Al | - |";
    assert_eq!(rendered(table, 20), ["name      role", "舞台監督  calls cues", "Al        -"]);
    assert_eq!(rendered(table, 19), ["name: 舞台監督", "role: calls cues", "", "name: Al", "role: -"]);
}

#[test]
fn a_session_cannot_be_both_opened_and_followed_up() {
    let parsed = <crate::cli::Cli as clap::Parser>::try_parse_from(["callboard", "tui", "last", "--from", "last"]);
    assert_eq!(parsed.err().map(|error| error.kind()), Some(clap::error::ErrorKind::ArgumentConflict));
}

#[test]
fn an_entity_cannot_smuggle_in_an_escape() {
    assert_eq!(rendered("a&#27;]0;x&#7;b", 20).concat().replace("]0;x", ""), "ab");
}

#[tokio::test]
async fn a_turn_shows_its_text_calls_and_question_beside_the_sessions_and_the_tree() {
    let (mut app, ..) = at_a_question(App::default()).await;
    let shown = screen(&mut app, 100, 24);
    for part in
        ["Looking now", "● look path=", "✓ (2 lines) first", "a\\u001b]b\\u0007", "y allow", "0/50 turns +1 ask"]
    {
        assert!(shown.contains(part), "{part:?} is missing from:\n{shown}");
    }
    assert!(!shown.contains("second"));
    control(&mut app, 'o');
    assert!(screen(&mut app, 100, 24).contains("second"));
}

#[test]
fn an_answer_that_streams_looks_as_it_does_whole() {
    let answer = "# 幕\n\nOne\ntwo\n\n- a\n- b\n\n```\nx\n\ny\n```\n\n| a | b |\n|-|-|\n| 1 | 2 |\n\n> end";
    let (mut streamed, mut whole) = (App::default(), App::default());
    for (app, pieces) in [(&mut streamed, answer.split_inclusive(|_| true).collect()), (&mut whole, vec![answer])] {
        let texts = pieces.into_iter().map(|text: &str| json!({"type": "text", "offset": 0, "text": text}));
        for (event, seq) in std::iter::once(json!({"type": "accepted", "prompt": "go"})).chain(texts).zip(1..) {
            let entry = json!({"seq": seq, "at": u64::MAX, "requestId": "t", "event": event});
            app.update(Update::Entry(serde_json::from_value(entry).unwrap()));
            screen(app, 30, 26);
        }
    }
    assert_eq!(screen(&mut streamed, 30, 26), screen(&mut whole, 30, 26));
    assert!(screen(&mut whole, 30, 26).contains("▌ end"));
}

#[tokio::test]
async fn every_pane_is_drawn_in_any_window() {
    let (mut app, ..) = at_a_question(App::default()).await;
    paste(&mut app, "広い文字\n👩‍🔬 and more");
    for _ in 0..3 {
        for (width, height) in [0, 1, 2, 3, 5, 20, 80].into_iter().flat_map(|w| [0, 1, 2, 3, 4, 15].map(|h| (w, h))) {
            screen(&mut app, width, height);
        }
        press(&mut app, KeyCode::Tab);
    }
    assert!(screen(&mut app, 30, 8).contains("Allow rm -r props"));
}

#[test]
fn a_long_question_opens_at_its_start_says_how_much_is_hidden_and_scrolls() {
    let mut app = App::default();
    let diff: String = (1..=40).map(|line| format!("+line {line}.\n")).collect();
    let asked = json!({
        "type": "permission_asked", "permissionId": "p", "agentId": "coder", "title": "Edit", "kind": "edit",
        "paths": ["a.txt"], "diff": diff,
    });
    for (event, seq) in [json!({"type": "accepted", "prompt": "go"}), asked].into_iter().zip(1..) {
        let entry = json!({"seq": seq, "at": 0, "requestId": "t", "event": event});
        app.update(Update::Entry(serde_json::from_value(entry).unwrap()));
    }
    for parts in [["coder asks", "path: a.txt", "↑0 ↓17 more"], ["+line 20.", "+line 40.", "↑19 ↓0 more"]] {
        let shown = screen(&mut app, 70, 30);
        assert!(parts.iter().all(|part| shown.contains(part)), "{parts:?} are not all in:\n{shown}");
        press(&mut app, KeyCode::PageDown);
    }
}

#[tokio::test(start_paused = true)]
async fn typing_does_not_answer_a_question() {
    let (mut app, ..) = at_a_question(App::default()).await;
    assert_eq!(press(&mut app, KeyCode::Char('y')), None, "the question has only just appeared");
    tokio::time::advance(Duration::from_secs(1)).await;
    assert_eq!(press(&mut app, KeyCode::Char('y')), None, "a prompt is being typed");
    assert_eq!(answer(control(&mut app, 'y')), Some(true));
    control(&mut app, 'u');
    assert_eq!(answer(press(&mut app, KeyCode::Char('n'))), Some(false));
}

#[tokio::test]
async fn permissions_are_given_unasked_only_to_ones_own_prompts() {
    assert_eq!(at_a_question(App::new(Permissions::Allow)).await.1, None);
    let mut app = App::new(Permissions::Allow);
    paste(&mut app, "go");
    press(&mut app, KeyCode::Enter);
    assert_eq!(answer(at_a_question(app).await.1), Some(true));
}

#[tokio::test]
async fn ctrl_c_cancels_and_leaving_a_running_turn_takes_two_presses() {
    let (mut app, _, _runtime, turn) = at_a_question(App::default()).await;
    assert_eq!(control(&mut app, 'c'), Some(Action::Control(Control::Cancel(turn.session_id().clone()))));
    assert_eq!(control(&mut app, 'd'), None);
    assert_eq!(control(&mut app, 'd'), Some(Action::Quit));
}

#[test]
fn the_cursor_moves_by_whole_characters_and_a_refused_prompt_comes_back() {
    let mut app = App::default();
    paste(&mut app, "語👩‍🔬e\u{301}\r\n!");
    [KeyCode::Left; 3].into_iter().chain([KeyCode::Backspace]).for_each(|key| drop(press(&mut app, key)));
    assert_eq!(app.draft.rows(10).1, (2, 0));
    let Some(Action::Say(said)) = press(&mut app, KeyCode::Enter) else { panic!("nothing was sent") };
    assert_eq!(said, Say::Line("語e\u{301}\n!".into()));
    app.update(Update::Refused(said, Error::invalid("no")));
    assert_eq!(app.draft.take(), "語e\u{301}\n!");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn lines_fit_and_keep_every_letter(text in "([a語🎭]{1,9}|[ \\n\\t]|> |- |\\*\\*|`){0,40}", width in 4usize..30) {
        let lines = markdown::render(&text, width);
        let letters = |text: &str| text.chars().filter(|char| "a語🎭".contains(*char)).collect::<String>();
        prop_assume!(!text.contains("```"));
        prop_assert!(lines.iter().all(|line| line.to_string().width() <= width));
        prop_assert_eq!(letters(&lines.iter().map(Line::to_string).collect::<String>()), letters(&text));
    }
}
