//! Rules that answer a worker's requests, what is remembered, and who may decide the rest.

use callboard::{NewSession, PermissionPolicy, agent_fn, permissions::Rules};

use super::*;
use crate::support::Model;

fn rules() -> Value {
    let allow = ["edit(src/**)", "execute(cargo test *)"];
    json!({"permissions": {"default": "ask", "allow": allow, "deny": ["execute(git push *)", "edit(src/lock)"]}})
}

fn running(line: &str) -> Value {
    json!({"ask": {"title": "Run", "kind": "execute", "rawInput": {"command": line}}})
}

fn editing(path: impl AsRef<Path>) -> Value {
    json!({"ask": {"title": "Edit", "kind": "edit", "locations": [{"path": path.as_ref()}]}})
}

/// `granted` or `denied` with the rule, or `asked`.
fn fate(turn: &Value) -> String {
    let decided = |how: &str| {
        let entry = turn["receipt"]["permissions"][how].get(0)?;
        Some(format!("{how} {}", entry["rule"].as_str().unwrap_or("by nothing")))
    };
    let asked = turn["permission"].is_object().then(|| "asked".to_owned());
    asked.or(decided("granted")).or(decided("denied")).unwrap_or_else(|| panic!("{turn}"))
}

#[tokio::test]
async fn the_rules_decide_what_each_real_agent_sends_and_the_receipt_names_them() {
    let rig = Rig::with(&[], rules(), json!({})).await;
    let file = rig.folder.path().join("src/a.rs");
    let (diff, at) = (json!([{"type": "diff", "path": file, "newText": "a"}]), json!([{"path": file}]));
    let ask = |kind: &str, more: Value| json!({"ask": call("1", kind, more)});
    let (edit, test, push) = ("granted edit(src/**)", "granted execute(cargo test *)", "denied execute(git push *)");
    let table = [
        (json!([ask("edit", json!({"locations": at, "content": diff, "rawInput": {"file_path": file}}))]), edit),
        (json!([call("1", "edit", json!({"content": diff})), ask("edit", json!({"locations": at}))]), edit),
        (json!([ask("edit", json!({"rawInput": {"filepath": file}}))]), edit),
        (json!([running("cargo test --all")]), test),
        (
            json!([ask("execute", json!({"rawInput": {"command": ["/bin/bash", "-lc", "cargo test"], "cwd": "/"}}))]),
            test,
        ),
        (json!([ask("execute", json!({"title": "cargo test"}))]), test),
        (json!([ask("execute", json!({"title": "cargo test && git push"}))]), push),
        (json!([ask("execute", json!({"title": "cargo test", "rawInput": {"command": "git push"}}))]), push),
        (json!([ask("execute", json!({"title": "cargo test", "rawInput": {"script": "rm a"}}))]), "asked"),
        (json!([ask("execute", json!({"rawInput": {"command": "cargo test > src/log", "cwd": "/"}}))]), "asked"),
        (json!([ask("execute", json!({"title": "cargo test > src/log"}))]), "asked"),
        (json!([ask("edit", json!({"title": "src/a.rs"}))]), "asked"),
    ];
    for (steps, expected) in table {
        let turn = json!(rig.task(play(steps.clone())).await);
        assert_eq!(fate(&turn), expected, "{steps}");
        assert_eq!(turn["warnings"].to_string().contains("the rule execute(git push *) forbids it"), expected == push);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_path_is_judged_where_its_links_lead() {
    let rig = Rig::with(&[], rules(), json!({})).await;
    let links = "mkdir src other; ln -s ../other src/out; ln -s ../unmade src/new; ln -s src/lock alias; ln -s a src/a";
    crate::support::repository::shell(rig.folder.path(), &format!("{links}; ln -s src in"));
    let table = [
        ("src/out/x", "asked"),
        ("src/out/../x", "asked"),
        ("src/unmade/../out/x", "asked"),
        ("src/new", "asked"),
        ("src/a", "asked"),
        ("alias", "denied edit(src/lock)"),
        ("in/b/c", "granted edit(src/**)"),
    ];
    for (path, expected) in table {
        assert_eq!(fate(&json!(rig.task(play(json!([editing(path)]))).await)), expected, "{path}");
    }
}

#[tokio::test]
async fn a_worker_that_gives_up_at_a_rules_denial_is_told_why_and_goes_on() {
    let rig = Rig::with(&[], rules(), json!({})).await;
    let turn = rig.task(play(json!([running("git push"), answer("cancelled")]))).await;
    assert_eq!(turn.stop_reason, callboard::StopReason::EndTurn);
    assert_has(&turn.text, &["was denied", "execute(git push *)"]);
    assert_eq!(rig.task(play(json!([running("git push")]))).await.text, "reject_once");
}

#[tokio::test]
async fn what_is_remembered_holds_for_the_same_thing_in_that_session_and_in_any_process() {
    let home = home(&[], rules());
    let mut server = home.serve().await;
    let session = server.session("w").await;
    let prompt = |steps: Value| json!({"sessionId": session, "prompt": play(steps)});
    let mut turn =
        server.call("sessions_prompt", prompt(json!([running("make"), running("make"), editing("a")]))).await;
    for kind in ["execute", "edit"] {
        assert_eq!(turn["permission"]["kind"], kind);
        let id = &turn["permission"]["permissionId"];
        let permit = json!({"sessionId": session, "permissionId": id, "allow": true, "remember": true});
        turn = server.call("sessions_permit", permit).await;
    }
    assert_eq!(turn["receipt"]["permissions"]["granted"][1]["rule"], "remembered");
    server.finish().await;

    let mut server = home.serve().await;
    let deleting = json!({"ask": {"kind": "delete", "locations": [{"path": "a"}]}});
    let (same, other) = ([running("make"), editing("./b/../a")], [running("make install"), editing("b"), deleting]);
    for (step, expected) in same.map(|it| (it, "granted remembered")).into_iter().chain(other.map(|it| (it, "asked"))) {
        assert_eq!(fate(&server.call("sessions_prompt", prompt(json!([step]))).await), expected, "{step}");
        server.call("sessions_cancel", json!({"sessionId": session})).await;
    }
    let elsewhere = json!({"agentId": "w", "prompt": play(json!([running("make")]))});
    assert_eq!(fate(&server.call("tasks_delegate", elsewhere).await), "asked");
}

#[tokio::test]
async fn a_caller_narrows_the_rules_and_never_widens_them() {
    let home = home(&[], rules());
    let mut server = home.serve().await;
    let table = [
        (json!({"deny": ["edit"]}), editing("src/a"), "denied edit"),
        (json!({"deny": ["edit"]}), running("cargo test"), "granted execute(cargo test *)"),
        (json!({"ask": ["execute"]}), running("cargo test"), "asked"),
        (json!("{\"deny\": [\"execute\"]}"), running("cargo test"), "denied execute"),
        (json!("allow"), running("make"), "asked"),
        (json!({"allow": ["execute"]}), running("git push"), "denied execute(git push *)"),
    ];
    for (permissions, step, expected) in table {
        let prompt = play(json!([step]));
        let task = json!({"agentId": "w", "prompt": prompt, "permissions": permissions});
        assert_eq!(fate(&server.call("tasks_delegate", task).await), expected, "{permissions} {step}");
    }

    let targets = json!([{"agentId": "w", "permissions": "deny"}, {"agentId": "w"}]);
    let both =
        server.call("tasks_fanout", json!({"prompt": play(json!([editing("src/a")])), "targets": targets})).await;
    assert_eq!([&both["results"][0]["text"], &both["results"][1]["text"]], ["reject_once", "allow_once"]);

    let checked = json!({"agentId": "w", "prompt": "hi", "check": ["sh", "-c", "git push"]});
    assert_has(&server.call("tasks_delegate", checked).await["error"], &["did not start", "execute(git push *)"]);

    let slips = [
        ("tasks_delegate", json!({"permission": "deny"}), "did you mean \\\"permissions\\\""),
        ("tasks_delegate", json!({"sandBox": "read-only"}), "did you mean \\\"sandbox\\\""),
        ("tasks_delegate", json!({"sandbox": "readonly"}), "read-only"),
        ("tasks_delegate", json!({"sandbox": {"hidden": ["a"]}}), "unknown field"),
        ("sessions_create", json!({"permissions": {"deny": ["write"]}}), "permissions.deny[0]"),
        ("sessions_prompt", json!({"sessionId": "s", "sandbox": "read-only"}), "takes no"),
        ("tasks_fanout", json!({"targets": [{"agentId": "w", "sandbx": "read-only"}]}), "unknown field"),
    ];
    for (tool, mut arguments, words) in slips {
        arguments["prompt"] = "hi".into();
        assert_has(server.call(tool, arguments).await, &["invalid_arguments", words]);
    }
}

#[tokio::test]
async fn a_follow_up_keeps_its_sources_bounds_and_nothing_that_was_remembered() {
    let home = home(&[], rules());
    let mut server = home.serve().await;
    let first = json!({"agentId": "w", "prompt": play(json!([running("make")])), "permissions": {"deny": ["edit"]}});
    let asked = server.call("tasks_delegate", first).await;
    let (mut session, id) = (asked["sessionId"].clone(), &asked["permission"]["permissionId"]);
    let permit = json!({"sessionId": session, "permissionId": id, "allow": true, "remember": true});
    assert_eq!(server.call("sessions_permit", permit).await["done"], true);
    for (step, more, expected) in [
        (editing("src/a"), json!({"permissions": "allow"}), "denied edit"),
        (editing("src/a"), json!({"background": true}), "denied edit"),
        (running("make"), json!({}), "asked"),
    ] {
        let task = with(json!({"fromSessionId": session, "prompt": play(json!([step]))}), more.clone());
        let turn = server.call("tasks_delegate", task).await;
        assert_eq!(fate(&turn), expected, "{more}");
        session = turn["sessionId"].clone();
    }
}

#[tokio::test]
async fn children_inherit_the_bounds_and_get_a_process_of_their_own_that_asks() {
    let rig = Rig::with(&["--options"], json!({"permissions": "allow", "mode": "auto"}), json!({})).await;
    let parent = agent_fn("parent", |turn| async move {
        let child = NewSession::from("w").with_permissions(PermissionPolicy::Allow);
        Ok(turn.delegate(child, turn.prompt()).await?.text)
    });
    rig.runtime.add_agent(parent).unwrap();
    let narrowed = async |prompt: &str| {
        let session = NewSession::from("parent").with_permissions(Rules::default().denying("edit").unwrap());
        soon(rig.runtime.delegate(session, prompt)).await.unwrap().text
    };
    assert_eq!(narrowed("ask edit read").await, "<reject_once> <allow_once>");
    assert_eq!(rig.task("ask edit").await.text, "<allow_once>");
    assert_ne!(narrowed("pid").await, rig.task("pid").await.text);
    assert_eq!(narrowed("settings").await, "None Some(\"default\")");
}

#[tokio::test]
async fn a_model_agents_tools_are_judged_by_name() {
    let model = Model::start().await;
    let agents = json!({"model": {"permissions": {"allow": ["tool(a*)"], "deny": ["tool(ab)"]}}});
    let config: Config = model.config(json!({"agents": agents, "store": "memory"})).to_string().parse().unwrap();
    let tool = |name| callboard::providers::tool_fn(name, "", |_: callboard::JsonObject| async { Ok("ran") });
    let runtime =
        ["aa", "ab", "b"].map(tool).into_iter().fold(config.builder().await.unwrap(), callboard::Builder::tool);
    let runtime = runtime.start().await.unwrap();
    let turn = async |name: &str| soon(runtime.delegate("model", format!("call {name}"))).await.unwrap();
    assert_eq!(turn("aa").await.text, "ran");
    assert_has(turn("ab").await.text, &["was denied", "tool(ab)"]);
    assert_eq!(turn("b").await.permission.unwrap().tool.unwrap(), "b");
}

#[tokio::test]
async fn a_reserved_decision_is_refused_to_a_model_under_any_config_and_taken_from_a_person() {
    let home = Home::new(json!({"approvals": "person", "workers": {"w": scripted(&[], json!({}))}}));
    std::fs::write(home.path().join("other.json"), "{}").unwrap();
    let (mut server, mut other) =
        (home.serve().await, Server::ready(home.command(&["serve", "--config", "other.json"])).await);
    let asked = server.call("tasks_delegate", json!({"agentId": "w", "prompt": "ask edit"})).await;
    assert_has(&asked["next"], &["Only a person"]);
    let (session, id) = (asked["sessionId"].as_str().unwrap(), &asked["permission"]["permissionId"]);
    for server in [&mut server, &mut other] {
        let refusal =
            server.call("sessions_permit", json!({"sessionId": session, "permissionId": id, "allow": true})).await;
        assert_eq!(refusal["data"]["reason"], "not_allowed", "{refusal}");
    }
    for args in [&["sessions", "permit", session, "--allow"][..], &["run", "--permissions", "allow", "ask edit"]] {
        let from_its_shell = home.command(args).env("CLAUDECODE", "1").output().await.unwrap();
        assert!(!from_its_shell.status.success());
        assert_has(String::from_utf8_lossy(&from_its_shell.stderr), &["only a person"]);
    }
    assert!(home.command(&["sessions", "permit", session, "--allow"]).output().await.unwrap().status.success());
    until(async || server.call("sessions_status", json!({"sessionId": session})).await["text"] == "<allow_once>").await;

    let mut server = Server::spawn(home.command(&["serve"]));
    server.initialize(json!({"elicitation": {}})).await;
    let twice = play(json!([running("make"), running("make")]));
    let task = server.start("tasks_delegate", json!({"agentId": "w", "prompt": twice})).await;
    let form = server.expect("elicitation/create").await;
    let answer = json!({"action": "accept", "content": {"allow": true, "remember": true}});
    server.write(format!("{}\n", json!({"jsonrpc": "2.0", "id": form["id"], "result": answer}))).await;
    assert_eq!(server.result(task).await["text"], "allow_onceallow_once");
}

#[tokio::test]
async fn explain_names_the_rule_and_a_rule_that_cannot_be_read_is_placed() {
    let home = home(&[], rules());
    let table: [(&[&str], _, _); 5] = [
        (&["execute", "cargo test && git push"], "deny", "execute(git push *)"),
        (&["edit(src/a)"], "allow", "edit(src/**)"),
        (&["edit", "a"], "ask", "default"),
        (&["--deny", "edit", "edit", "src/a"], "deny", "edit"),
        (&["--sandbox", "read-only", "edit", "src/a"], "deny", "sandbox"),
    ];
    for (request, decision, rule) in table {
        let output = home.command(&[&["permissions", "explain", "--json"], request].concat()).output().await.unwrap();
        let verdict: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!([&verdict["decision"], &verdict["rule"]], [decision, rule], "{request:?}");
    }
    assert!(heard(home.path(), "initialize").is_empty());

    for (worker, place) in [
        (json!({"permissions": {"deny": ["read", "execute(git"]}}), "workers.w.permissions.deny[1]: the rule"),
        (json!({"permissions": {"denied": []}}), "workers.w.permissions.denied"),
        (json!({"sandbox": {"hide": ["*.pem"]}}), "workers.w.sandbox"),
        (json!({"sandbox": {"mode": "off", "network": false}}), "workers.w.sandbox"),
    ] {
        let error = json!({"workers": {"w": worker}}).to_string().parse::<Config>().unwrap_err();
        assert_has(format!("{} {error}", error.reason()), &["invalid_config", place]);
    }
}
