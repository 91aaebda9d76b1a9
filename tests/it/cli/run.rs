use super::*;

#[tokio::test]
async fn the_answer_is_all_that_a_pipe_gets() {
    let ran = callboard(&home(), &["run", "report"]).await;
    assert_eq!((ran.ok(), &*ran.err), ("reported\n", ""));
}

#[tokio::test]
async fn piped_text_is_added_to_the_prompt_however_it_was_saved() {
    let home = home();
    let utf16: Vec<u8> = "\u{feff}幕\r\nup\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for input in ["幕\nup".as_bytes(), "\u{feff}幕\r\nup\r\n".as_bytes(), &utf16] {
        assert_eq!(piped(&home, &["run", "read", "-a", "echo", "this"], input).await.ok(), "read this\n\n幕\nup\n");
    }
    assert_eq!(piped(&home, &["run", "-a", "echo"], "alone\n").await.ok(), "alone\n");
}

#[tokio::test]
async fn wrong_usage_names_the_cause_and_leaves_no_session() {
    let home = home();
    callboard(&home, &["run"]).await.fails(2, "there is no prompt");
    callboard(&home, &["run", "hi", "--agent", "nobody"]).await.fails(2, "the agents are: w, echo");
    callboard(&home, &["run", "hi", "--provider", "p"]).await.fails(2, "no provider \"p\"");
    callboard(&home, &["run", "hi", "--file", "missing.txt"]).await.fails(2, "missing.txt");
    callboard(&home, &["run", "hi", "--timeout", "0"]).await.fails(2, "timeout is 0");
    piped(&home, &["run", "hi"], b"\x89PNG\0\xff").await.fails(2, "not UTF-8 text");
    piped(&home, &["run", "hi"], vec![b'x'; 2 << 20]).await.fails(1, "maxPromptBytes");
    assert_eq!(callboard(&home, &["sessions", "list", "--json"]).await.json(), json!({"sessions": []}));
}

#[tokio::test]
async fn escapes_are_removed_from_text_and_kept_harmless_in_json() {
    let (home, text) = (home(), "a\x1b[31mb\x1b]52;c;aGk=\x07c\u{9b}2J\x7fd");
    assert_eq!(callboard(&home, &["run", "-a", "echo", text]).await.ok(), "abcd\n");
    let ran = callboard(&home, &["run", "-a", "echo", text, "--json"]).await;
    assert_eq!(ran.json()["text"], text);
    let mut printed = ran.out;
    for args in [&["sessions", "list"][..], &["sessions", "show", "last"], &["sessions", "export", "last"]] {
        printed += callboard(&home, args).await.ok();
    }
    assert!(printed.chars().all(|char| char == '\n' || !char.is_control()), "{printed:?}");
}

#[tokio::test]
async fn a_failed_turn_keeps_its_text_and_exits_with_1() {
    let home = home();
    let ran = callboard(&home, &["run", "crash"]).await;
    ran.fails(1, "out of cheese");
    assert_eq!(ran.out, "so far\n");
    let ran = callboard(&home, &["run", "--json", "wait", "--timeout", "200"]).await;
    ran.fails(1, "callboard: ");
    assert_eq!(serde_json::from_str::<Value>(&ran.out).unwrap()["data"]["type"], "TIMEOUT");
}

#[tokio::test]
async fn an_answer_that_is_cut_short_says_so() {
    let ran = callboard(&home(), &["run", "stop max_tokens"]).await;
    assert_eq!((ran.ok(), &*ran.err), ("stopped\n", "warning: the answer was cut at the token limit\n"));
}

#[tokio::test]
async fn with_no_terminal_a_request_for_permission_is_denied_unless_a_flag_decides() {
    let home = home();
    let ran = piped(&home, &["run"], "y\nask edit").await;
    ran.fails(1, "--permissions allow");
    assert_eq!(ran.out, "<reject_once>\n");
    let allowed = callboard(&home, &["run", "ask edit execute", "--permissions", "allow"]).await;
    assert_eq!(allowed.ok(), "<allow_once> <allow_once>\n");
    let denied = callboard(&home, &["run", "ask edit", "--permissions", "deny"]).await;
    denied.fails(1, "permission for \"do edit\" was denied");
    assert_eq!(denied.out, "<reject_once>\n");
}

#[tokio::test]
async fn a_closed_pipe_ends_the_command_quietly_and_stops_the_turn() {
    let home = home();
    for args in [&["run", "wait"][..], &["sessions", "export", "last"], &["agents"], &["completions", "bash"]] {
        let unread = std::io::pipe().unwrap().1;
        let child = home.command(args).stdin(Stdio::null()).stdout(unread).stderr(Stdio::piped()).spawn().unwrap();
        let ran = ended(child).await;
        assert_eq!((ran.ok(), &*ran.err), ("", ""), "{args:?}");
    }
    assert_eq!(last(&home).await["stopReason"], "cancelled");
}

#[cfg(unix)]
#[tokio::test]
async fn ctrl_c_cancels_the_turn_and_other_signals_interrupt_it() {
    use crate::support::process::{Signal, signal};
    let home = home();
    for (sent, status, reason) in [
        (Signal::INT, Some(130), "cancelled"),
        (Signal::TERM, Some(1), "interrupted"),
        (Signal::KILL, None, "interrupted"),
    ] {
        let child = waiting(&home).await;
        signal(child.id().unwrap(), sent);
        assert_eq!(ended(child).await.status, status);
        assert_eq!(last(&home).await["stopReason"], reason);
        assert_eq!(callboard(&home, &["resume", "last", "recall"]).await.ok(), "wait\n");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_resumed_worker_goes_on_in_the_folder_where_it_began() {
    let (home, elsewhere) = (home(), tempfile::tempdir().unwrap());
    let began = callboard(&home, &["run", "sh pwd"]).await;
    let mut resume = home.command(&["resume", "last", "sh pwd"]);
    let child = resume.current_dir(&elsewhere).stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
    assert_eq!(ended(child).await.ok(), began.ok());
}
