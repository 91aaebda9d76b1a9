use super::*;

#[tokio::test]
async fn piped_lines_are_one_conversation_until_a_command_starts_another() {
    let home = home();
    let ran = piped(&home, &["chat"], "one\r\n\nrecall\n/new\ntwo\nrecall\n/agent echo\n//help\n/quit\nunread\n").await;
    assert_eq!(ran.ok(), "one\none\ntwo\ntwo\n/help\n");
    assert_has(&ran.err, &["talking to w, in a new session", "talking to echo, in a new session"]);
    let listed = callboard(&home, &["sessions", "list", "--json"]).await.json();
    assert_eq!(listed["sessions"].as_array().unwrap().len(), 3);
}

#[tokio::test]
async fn a_piped_chat_stops_at_its_first_failure() {
    let home = home();
    let ran = piped(&home, &["chat"], "fail\nnever\n").await;
    ran.fails(1, "the model is busy");
    assert_eq!(ran.out, "");
    piped(&home, &["chat"], "/modle x\n").await.fails(2, "there is no command /modle");
}

#[tokio::test]
async fn with_json_each_turn_is_a_line() {
    let ran = piped(&home(), &["chat", "--json", "-a", "echo"], "a\n/help\nb\n").await;
    let texts: Vec<Value> = ran.ok().lines().map(|line| line.parse::<Value>().unwrap()["text"].clone()).collect();
    assert_eq!(texts, ["a", "b"]);
    assert_has(&ran.err, &["/agent", "/provider", "/model", "/tools"]);
}
