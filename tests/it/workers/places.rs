//! Work stays in the folder, and with the config, that it began with.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{assert_has, scripted};
use crate::support::{Home, Server, example, soon, until, with};

/// A home with the folders `a` and `b`, and a worker that has no folder of its own.
fn home(more: Value) -> (Home, PathBuf, PathBuf) {
    let config = with(json!({"workers": {"w": scripted(&[], json!({}))}}), more);
    let home = Home::new(config);
    let [a, b] = ["a", "b"].map(|name| dunce::canonicalize(home.path()).unwrap().join(name));
    [&a, &b].iter().for_each(|folder| std::fs::create_dir(folder).unwrap());
    (home, a, b)
}

async fn serve(home: &Home, folder: &Path, flags: &[&str]) -> Server {
    let mut command = home.command(&[&["serve", "--tools", "core,specialists"], flags].concat());
    command.current_dir(folder);
    Server::ready(command).await
}

fn files(folder: &Path) -> Vec<bool> {
    ["one", "two"].map(|name| folder.join(name).exists()).to_vec()
}

fn recipe() -> Value {
    let step = |id: &str, gate| json!({"id": id, "agentId": "w", "inputs": {"prompt": format!("write {id} text")}, "gate": gate});
    json!({"steps": [step("one", true), step("two", false)]})
}

/// Leaves a run at its gate, with no process that holds it.
async fn gated(mut server: Server, recipe: Value) -> Value {
    let paused = server.call("workflow_run", json!({"recipe": recipe})).await;
    assert_eq!(paused["stopReason"], "permission", "{paused}");
    server.finish().await;
    json!({"sessionId": paused["sessionId"], "permissionId": paused["permission"]["permissionId"], "allow": true})
}

/// Allows the gate, and waits until the server says why it leaves the run alone.
async fn assert_left_alone(server: &mut Server, mut permit: Value, lack: &str) {
    permit["waitMs"] = 0.into();
    server.call("sessions_permit", permit.clone()).await;
    let status = json!({"sessionId": permit["sessionId"], "waitMs": 700});
    until(async || {
        let turn = server.call("sessions_status", status.clone()).await;
        assert_eq!(turn["done"], false, "{turn}");
        turn["waitsFor"].as_str().is_some_and(|what| what.contains(lack))
    })
    .await;
}

async fn ending(server: &mut Server, permit: &Value) -> Value {
    server.call("sessions_status", json!({"sessionId": permit["sessionId"], "waitMs": 25_000})).await
}

#[tokio::test]
async fn a_session_goes_on_in_its_own_folder_from_a_client_in_another() {
    let (home, a, b) = home(json!({}));
    let id = serve(&home, &a, &[]).await.session("w").await;
    serve(&home, &b, &[]).await.call("sessions_prompt", json!({"sessionId": id, "prompt": "write one text"})).await;
    assert!(a.join("one").exists() && !b.join("one").exists());
}

#[tokio::test]
async fn a_run_goes_on_in_its_own_folder_under_a_server_in_another() {
    let (home, a, b) = home(json!({}));
    let permit = gated(serve(&home, &a, &[]).await, recipe()).await;
    let end = serve(&home, &b, &[]).await.call("sessions_permit", permit).await;
    assert_eq!((files(&a), files(&b)), (vec![true, true], vec![false, false]), "{end}");
}

#[tokio::test]
async fn workflow_run_takes_a_folder() {
    let (home, a, _) = home(json!({"workflows": {"both": recipe()}}));
    let mut command = home.command(&["workflow", "run", "both", "--cwd", "a", "--permissions", "allow"]);
    assert!(soon(command.output()).await.unwrap().status.success());
    assert_eq!(files(&a), [true, true]);
}

#[tokio::test]
async fn a_run_waits_for_its_own_profile_even_after_the_config_was_edited_unless_it_is_continued() {
    for continued in [false, true] {
        let (home, a, _) = home(json!({}));
        let staging = home.path().join("staging.json");
        std::fs::copy(home.path().join("callboard.json"), &staging).unwrap();
        let permit = gated(serve(&home, &a, &["--config", "../staging.json"]).await, recipe()).await;
        let mut production = serve(&home, &a, &[]).await;
        assert_left_alone(&mut production, permit.clone(), "staging.json").await;
        assert_eq!(files(&a), [true, false]);

        let end = if continued {
            production.call("workflow_run", json!({"run_id": permit["sessionId"]})).await
        } else {
            std::fs::write(
                &staging,
                json!({"workers": {"w": scripted(&[], json!({"env": {"KEY": "new"}}))}}).to_string(),
            )
            .unwrap();
            ending(
                &mut serve(&home, &a, &["--config", dunce::canonicalize(&staging).unwrap().to_str().unwrap()]).await,
                &permit,
            )
            .await
        };
        assert_eq!((&end["stopReason"], files(&a)), (&json!("end_turn"), vec![true, true]), "{end}");
    }
}

#[tokio::test]
async fn a_server_that_lacks_what_a_run_names_leaves_it_for_one_that_has_it() {
    let (home, a, _) = home(json!({"profile": "team"}));
    let write = |name: &str, json: Value| std::fs::write(a.join(name), json.to_string()).unwrap();
    write("servers.json", json!({"mcpServers": {"s": {"command": example("scripted-server")}}}));
    write("bare.json", json!({"profile": "team"}));
    let mut recipe = recipe();
    let call = json!({"id": "call", "specialist": "mcp_call", "inputs": {"server": "s", "tool": "echo", "arguments": {"text": "hi"}}});
    recipe["steps"].as_array_mut().unwrap().push(call);
    let whole = ["--mcp-config", "servers.json"];

    for (flags, lack) in
        [(&["--config", "bare.json", whole[0], whole[1]][..], "the agent \"w\""), (&[], "the MCP server \"s\"")]
    {
        let permit = gated(serve(&home, &a, &whole).await, recipe.clone()).await;
        let mut lacking = serve(&home, &a, flags).await;
        assert_left_alone(&mut lacking, permit.clone(), lack).await;
        assert_has(
            lacking.call("workflow_run", json!({"run_id": permit["sessionId"]})).await["error"].as_str().unwrap(),
            &[lack],
        );
        let end = ending(&mut serve(&home, &a, &whole).await, &permit).await;
        assert_eq!(end["stopReason"], "end_turn", "{end}");
    }
}

#[tokio::test]
async fn a_remote_task_with_no_folder_works_inside_the_roots() {
    let (_home, a, _) = home(json!({}));
    let seen = callboard::agent_fn("where", |turn| async move {
        Ok(json!([turn.session().folder(None), turn.session().folder(Some("/own".as_ref()))]).to_string())
    });
    let own = std::path::absolute("/own").unwrap();
    let runtime = callboard::Runtime::builder().agent(seen).root(&a).start().await.unwrap();
    let remote = runtime.as_caller(callboard::Caller::named("ann").remote());
    let fan_out = remote.submit_fanout(callboard::workflows::FanOut::new(["where"]), "?").await.unwrap();
    assert_eq!(remote.delegate("where", "?").await.unwrap().text, json!([a, own]).to_string());
    assert_eq!(fan_out.finished().await.unwrap().extra["results"][0]["text"], json!([a, own]).to_string());
    assert_eq!(
        runtime.delegate("where", "?").await.unwrap().text,
        json!([std::env::current_dir().unwrap(), own]).to_string()
    );
}
