//! What is particular to Windows.

use super::*;

fn batch_worker(args: &[&str]) -> Home {
    let home = home(args, json!({"command": r".\npm bin\agent"}));
    std::fs::create_dir(home.path().join("npm bin")).unwrap();
    install(&home.path().join(r"npm bin\agent"));
    home
}

#[tokio::test]
async fn a_batch_file_gets_its_arguments_as_text_and_no_program_from_the_working_folder() {
    let args = ["a b", "&echo>ran", "(x|y)", r"C:\a b\"];
    let home = batch_worker(&args);
    let mut server = home.serve().await;
    assert_eq!(delegate(&mut server, "args").await, json!(args).to_string());
    assert!(!home.path().join("ran").exists());
    assert_eq!(delegate(&mut server, "env NoDefaultCurrentDirectoryInExePath").await, "1");
}

#[tokio::test]
async fn an_argument_that_a_batch_file_cannot_take_is_refused() {
    let home = batch_worker(&["two\nlines"]);
    let error = home.serve().await.call("tasks_delegate", json!({"agentId": "w", "prompt": "hello"})).await;
    assert_has(&error["error"], &["agent.cmd could not be run", "arguments"]);
}

#[tokio::test]
async fn a_variable_is_one_in_any_case() {
    let home = home(&[], json!({"env": {"ROLE": "configured"}}));
    let mut command = home.command(&["serve"]);
    command.envs([("Role", "inherited"), ("OpenAI_Api_Key", "sk-123456789")]);
    let mut server = Server::ready(command).await;
    assert_eq!(delegate(&mut server, "env role").await, "configured");
    assert_eq!(delegate(&mut server, "env OPENAI_API_KEY").await, "unset");
}

#[tokio::test]
async fn a_worker_is_told_its_folder_as_people_write_it() {
    let home = home(&[], json!({}));
    let turn = home.serve().await.call("tasks_delegate", json!({"prompt": "cwd", "cwd": home.path()})).await;
    assert_eq!(&turn["text"].as_str().unwrap()[1..3], r":\", "{turn}");
}

#[tokio::test]
async fn a_typed_check_reaches_cmd_with_its_quotes() {
    let home = home(&[], json!({}));
    printed(&home, &["run", "--check", r#"echo "a & b"> "the result""#, "hello"]).await;
    assert_eq!(std::fs::read_to_string(home.path().join("the result")).unwrap().trim(), r#""a & b""#);
}
