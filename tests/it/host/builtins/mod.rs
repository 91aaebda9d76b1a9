//! The built-in tools, used by a scripted model in a scratch repository.

mod sandbox;

use std::{os::unix::fs::PermissionsExt, path::Path};

use callboard::{
    NewSession, Prompt,
    builtins::BuiltinTool,
    providers::ModelAgent,
    workspaces::{Check, Workspace},
};

use super::{
    script::{Script, results, round, serve},
    *,
};
use crate::support::{
    Home,
    repository::{project, shell},
};

const ALL: [&str; 4] = ["read", "search", "edit", "execute"];

/// The agent `a`, with every tool unless `settings` say otherwise, and a project in which `script` has run.
struct Bench {
    model: Script,
    runtime: Runtime,
    project: PathBuf,
    _folder: TempDir,
}

impl Bench {
    async fn new(script: &str, mut settings: Value) -> Self {
        let (folder, model) = (tempfile::tempdir().unwrap(), Script::default());
        let project = project(folder.path());
        shell(&project, script);
        settings.as_object_mut().unwrap().entry("tools").or_insert(json!(ALL));
        let servers = json!({"s": entry(&["--rich"])});
        settings.as_object_mut().unwrap().entry("mcpServers").or_insert(json!([]));
        let runtime = model.start(json!({"agents": {"a": settings}, "mcpServers": servers})).await;
        Self { model, runtime, project, _folder: folder }
    }

    async fn allowing(script: &str) -> Self {
        Self::new(script, json!({"permissions": "allow"})).await
    }

    fn session(&self) -> NewSession {
        NewSession::from("a").with_cwd(&self.project)
    }

    async fn turn(&self, calls: Value) -> Value {
        json!(soon(self.runtime.delegate(self.session(), round(calls))).await.unwrap())
    }

    async fn run(&self, calls: Value) -> Vec<String> {
        results(self.turn(calls).await["text"].as_str().unwrap())
    }

    /// Makes each call, and looks for its words in its result.
    async fn expect(&self, cases: &[(&str, Value, &str)]) {
        let given = self.run(cases.iter().map(|(tool, arguments, _)| json!([tool, arguments])).collect()).await;
        assert_eq!(given.len(), cases.len());
        for ((tool, arguments, words), result) in cases.iter().zip(given) {
            assert!(result.contains(words), "{tool} {arguments}: {result}");
        }
    }

    fn file(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.project.join(name)).unwrap()
    }
}

fn replace(path: &str, old: &str, new: &str) -> Value {
    json!({"path": path, "oldText": old, "newText": new})
}

fn is_running(pid: &str) -> bool {
    std::fs::read_to_string(Path::new("/proc").join(pid).join("stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[tokio::test]
async fn a_model_with_only_built_in_tools_fixes_a_failing_test_in_a_private_copy() {
    let (folder, model) = (tempfile::tempdir().unwrap(), Script::default());
    let project = project(folder.path());
    let coder = ModelAgent::default()
        .with_tools([BuiltinTool::Read, BuiltinTool::Search, BuiltinTool::Edit, BuiltinTool::Execute])
        .with_permissions(callboard::PermissionPolicy::Allow);
    let builder = model.add_to(Runtime::builder()).builtin_tools(callboard::builtins::Builtins::default());
    let copies = callboard::workspaces::Workspaces::new(folder.path().join("copies"));
    let runtime = builder.workspaces(copies).model_agent("coder", coder).start().await.unwrap();

    let test = json!(["execute", {"command": "sh test.sh"}]);
    let script = json!([
        [test],
        [["search", {"pattern": "^41$"}], ["read", {"path": "answer"}]],
        [["edit", replace("answer", "41", "42")], test],
    ]);
    let session = NewSession::from("coder").with_cwd(&project).with_workspace(Workspace::Isolated);
    let prompt = Prompt::new(script.to_string()).with_check(Check::command(["sh", "test.sh"]));
    let turn = soon(runtime.delegate(session, prompt)).await.unwrap();
    let seen = ["wrong: 41\n[exit code 3]", "answer:1:41\n", "1\t41\n", "answer: replaced in 1 place", "[exit code 0]"];
    assert_eq!(results(&turn.text), seen);

    let receipt = &json!(turn)["receipt"];
    assert_eq!((&receipt["check"]["passed"], &receipt["filesChanged"][0]["path"]), (&json!(true), &json!("answer")));
    assert_eq!(receipt["toolCalls"][0], json!({"title": "Run sh test.sh", "kind": "execute", "status": "failed"}));
    assert_eq!(shell(&project, "cat answer"), "41\n");
    runtime.apply(&turn.session_id, Default::default()).await.unwrap();
    shell(&project, "sh test.sh");
}

#[tokio::test]
async fn an_agent_has_only_the_tools_that_it_lists_and_then_reads_the_projects_notes() {
    let notes = r"printf '\357\273\277Run test.sh first.\r\n' > AGENTS.md";
    for (tools, is_told) in [(&["read"][..], true), (&[], false)] {
        let bench = Bench::new(notes, json!({"tools": tools, "systemPrompt": "Be brief."})).await;
        bench.expect(&[("execute", json!({"command": "touch ran"}), "there is no tool")]).await;
        assert_eq!(bench.model.tools(), tools);
        assert_eq!(bench.model.system().contains("\nRun test.sh first.\n"), is_told, "{}", bench.model.system());
        assert!(bench.model.system().starts_with("Be brief."));
    }
}

#[tokio::test]
async fn text_in_an_old_encoding_or_with_old_line_ends_is_said_to_be_so() {
    let bench = Bench::allowing(r"printf 'Jos\351\n' > AGENTS.md; printf 'one\rtwo\r' > mac").await;
    let cases = [
        ("read", json!({"path": "AGENTS.md"}), "[bytes that are not UTF-8"),
        ("search", json!({"pattern": "Jos"}), "[bytes that are not UTF-8"),
        ("search", json!({"pattern": "José"}), "only ASCII can"),
        ("read", json!({"path": "mac"}), "does not end a line]"),
        ("search", json!({"pattern": "two"}), "does not end a line]"),
    ];
    bench.expect(&cases).await;
    let turn = bench.turn(json!([["read", {"path": "answer"}]])).await;
    assert!(turn["warnings"].to_string().contains("AGENTS.md is not UTF-8"), "{turn}");
}

#[tokio::test]
async fn edit_and_execute_ask_by_default_and_the_other_tools_do_not() {
    let bench = Bench::new("", json!({"mcpServers": ["s"]})).await;
    let calls = json!([["read", {"path": "answer"}], ["search", {"glob": "*.sh"}], ["count", {}], ["s__search", {}]]);
    assert_eq!(bench.run(calls).await, ["1\t41\n", "test.sh\n", "{}", "hosted"]);

    let question = bench.turn(json!([["execute", {"command": "touch ran"}]])).await["permission"].take();
    assert_eq!((&question["kind"], &question["command"]), (&json!("execute"), &json!("touch ran")));
    let question = bench.turn(json!([["edit", replace("answer", "41", "42")]])).await["permission"].take();
    assert!(question["diff"].as_str().unwrap().ends_with("-41\n+42\n"), "{question}");
    assert_eq!(shell(&bench.project, "git status --short"), "");
}

#[tokio::test]
async fn an_edit_is_made_only_if_the_file_is_still_the_one_whose_diff_was_approved() {
    let bench = Bench::new("", json!({})).await;
    let prompt = round(json!([["edit", {"path": "answer", "content": "42\n"}]]));
    let turn = bench.runtime.submit_task(bench.session(), prompt).await.unwrap();
    let question = soon(turn.wait(None)).await.unwrap().permission.unwrap();
    shell(&bench.project, "echo mine > answer");
    bench.runtime.permit(turn.session_id(), &question.permission_id, true).await.unwrap();
    assert!(soon(turn.finished()).await.unwrap().text.contains("it has changed meanwhile"));
    assert_eq!(bench.file("answer"), b"mine\n");
}

#[tokio::test]
async fn read_gives_ranges_folders_and_images_and_refuses_what_is_neither() {
    let files = r"seq 3000 > long; mkdir sub; : > sub/empty; printf 'a\0b' > binary; mkfifo pipe
        printf '\211PNG\r\n\032\n....' > picture.txt; printf '\377\376h\0i\0\r\0\n\0' > wide; printf 'Jos\351' > old";
    let bench = Bench::allowing(files).await;
    let read = |path: &str| json!({"path": path});
    let cases = [
        (
            "read",
            json!({"path": "long", "offset": 9, "limit": 2}),
            "9\t9\n10\t10\n[there is more; go on with offset 11]",
        ),
        ("read", read("long"), "2000\t2000\n[there is more; go on with offset 2001]"),
        ("read", json!({"path": "long", "offset": 4000, "limit": null}), "[the file has 3000 lines]"),
        ("read", read("sub"), "empty\n"),
        ("read", read("sub/empty"), "[the file has 0 lines]"),
        ("read", read("wide"), "1\thi\n"),
        ("read", read("old"), "1\tJos\u{fffd}\n"),
        ("read", read("binary"), "neither text nor an image"),
        ("read", read("pipe"), "not an ordinary file"),
        ("read", read("gone"), "gone: No such file"),
    ];
    bench.expect(&cases).await;
    bench.run(json!([["read", read("picture.txt")]])).await;
    assert_eq!(bench.model.images(), 1);
}

#[tokio::test]
async fn search_finds_names_and_lines_and_leaves_out_what_is_ignored() {
    let files = r"mkdir -p src/deep built; echo built > .gitignore; echo skipped.rs > src/.ignore; seq 300 > many
        for file in src/a.rs src/deep/b.rs src/skipped.rs built/c.rs .hidden; do printf 'one\r\nCue\r\n' > $file; done
        printf '\0Cue' > binary";
    let bench = Bench::allowing(files).await;
    let calls = json!([
        ["search", {"pattern": "^cue$", "ignoreCase": true}],
        ["search", {"glob": "*.rs", "pattern": ""}],
        ["search", {"glob": "deep/*", "path": "src"}],
        ["search", {"pattern": "refs/heads"}],
    ]);
    let lines = ".hidden:2:Cue\nsrc/a.rs:2:Cue\nsrc/deep/b.rs:2:Cue\n";
    assert_eq!(bench.run(calls).await, [lines, "src/a.rs\nsrc/deep/b.rs\n", "src/deep/b.rs\n", "[nothing matches]"]);
    let cases = [
        ("search", json!({"pattern": ".", "path": "many"}), "many:200:200\n[there are more; narrow the search]"),
        ("search", json!({"pattern": "("}), "the pattern cannot be used"),
    ];
    bench.expect(&cases).await;

    // A folder that is no repository has ignore files too, and they hold wherever in it a search starts.
    shell(&bench.project, "rm -rf .git; echo b.rs >> .gitignore");
    assert_eq!(
        bench.run(json!([["search", {"glob": "*.rs"}], ["search", {"glob": "*.rs", "path": "src"}]])).await,
        ["src/a.rs\n"; 2]
    );
}

#[tokio::test]
async fn an_edit_keeps_line_ends_and_mode_and_a_doubtful_one_changes_nothing() {
    let files =
        r"printf 'a\r\nb\r\nb\r\n' > run.bat; chmod 750 run.bat; ln -s run.bat link; echo x > locked; chmod 444 locked";
    let bench = Bench::allowing(files).await;
    let cases = [
        ("edit", replace("run.bat", "b", "c"), "2 times"),
        ("edit", replace("run.bat", "z", "c"), "not in the file"),
        ("edit", replace("link", "a\nb", "1\n2\n3"), "replaced in 1 place"),
        ("edit", json!({"path": "new/deep/file", "content": "hi\n", "oldText": "", "newText": ""}), "created"),
        ("edit", json!({"path": "run.bat"}), "give either"),
        ("edit", replace("gone", "a", "b"), "to create it, give content"),
        ("edit", replace("locked", "x", "y"), "read-only"),
        ("edit", json!({"path": ".git/hooks/pre-commit", "content": "x"}), "git's own"),
    ];
    bench.expect(&cases).await;
    assert_eq!((bench.file("run.bat"), bench.file("new/deep/file")), (b"1\r\n2\r\n3\r\nb\r\n".into(), b"hi\n".into()));
    assert_eq!(bench.project.join("run.bat").metadata().unwrap().permissions().mode() & 0o777, 0o750);
    assert!(bench.project.join("link").is_symlink());
}

#[tokio::test]
async fn no_path_leads_out_of_the_folder() {
    let files =
        "echo private > ../beside; ln -s ../beside link; ln -s .. up; ln -s ../new dangling; ln -s ../beside AGENTS.md";
    let bench = Bench::allowing(files).await;
    let beside = bench.project.with_file_name("beside");
    let paths = ["../beside", "link", "up/beside", "dangling", "none/../../beside", beside.to_str().unwrap()];
    let calls = paths.iter().flat_map(|path| {
        let arguments = [
            ("read", json!({"path": path})),
            ("search", json!({"path": path})),
            ("edit", json!({"path": path, "content": "x"})),
        ];
        arguments.map(|(tool, arguments)| (tool, arguments, "leads outside the session's folder"))
    });
    bench.expect(&Vec::from_iter(calls)).await;
    bench.expect(&[("search", json!({"pattern": "private"}), "[nothing matches]")]).await;
    assert!(!bench.model.system().contains("private"));
    assert_eq!(shell(&bench.project, "cat ../beside; ls .."), "private\nbeside\nproject\n");
}

#[tokio::test]
async fn rules_bind_each_tool_and_a_file_that_may_not_be_read_shows_nowhere() {
    let rules = json!({"default": "deny", "allow": ["read", "search", "edit(answer)", "execute(sh test.sh)"], "deny": ["read(.env)"]});
    let bench = Bench::new("echo KEY=1 > .env; ln -s .env alias", json!({"permissions": rules})).await;
    let cases = [
        ("read", json!({"path": "alias"}), "the rule read(.env) forbids it"),
        ("search", json!({"pattern": "KEY"}), "[nothing matches]"),
        ("search", json!({"pattern": "KEY", "path": ".env"}), "denied"),
        ("edit", replace(".env", "KEY=2", "x"), "denied"),
        ("edit", replace("test.sh", "42", "41"), "no rule allows edit(test.sh)"),
        ("execute", json!({"command": "sh test.sh; touch ran"}), "no rule allows execute(touch ran)"),
        ("edit", replace("answer", "41", "42"), "replaced"),
        ("execute", json!({"command": "sh test.sh"}), "[exit code 0]"),
    ];
    bench.expect(&cases).await;
    assert!(!bench.run(json!([["read", {"path": "."}]])).await[0].contains(".env"));
}

#[tokio::test]
async fn a_command_has_no_input_a_deadline_and_bounded_output() {
    let bench = Bench::allowing("").await;
    let cases = [
        ("execute", json!({"command": "cat; echo out; echo err >&2; exit 7"}), "[exit code 7]"),
        ("execute", json!({"command": "echo begun; sleep 300", "timeoutMs": 1000}), "[it was stopped after 1000 ms]"),
    ];
    bench.expect(&cases).await;
    let flood = bench.run(json!([["execute", {"command": "seq 1000000"}]])).await.remove(0);
    assert!(flood.starts_with("1\n2\n") && flood.ends_with("\n1000000\n[exit code 0]") && flood.len() < 17_000);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn nothing_outlives_a_command_and_a_cancelled_turn_has_its_receipt() {
    let (model, home) = (serve().await, Home::new(json!({})));
    let (project, agent) = (project(home.path()), json!({"tools": ["execute"], "permissions": "allow"}));
    std::fs::write(home.path().join("callboard.json"), model.config(agent).to_string()).unwrap();
    let mut server = home.serve().await;
    let pids = || Vec::from_iter(shell(&project, "cat pids || :").split_whitespace().map(str::to_owned));
    let breed = "setsid sleep 300 >/dev/null 2>&1 & echo $! >> pids";

    let task = |command: String, wait: u64| json!({"prompt": round(json!([["execute", {"command": command}]])), "cwd": project, "waitMs": wait});
    assert_eq!(server.call("tasks_delegate", task(breed.into(), 60_000)).await["success"], true);
    let turn = server.call("tasks_delegate", task(format!("{breed}; echo $$ >> pids; sleep 300"), 0)).await;
    until(async || pids().len() == 3).await;
    server.call("sessions_cancel", json!({"sessionId": turn["sessionId"]})).await;
    until(async || !pids().iter().any(|pid| is_running(pid))).await;
    let status = server.call("sessions_status", json!({"sessionId": turn["sessionId"], "waitMs": 60_000})).await;
    assert_eq!(status["receipt"]["toolCalls"][0]["status"], "unfinished", "{status}");
}

#[tokio::test]
async fn the_command_line_works_where_the_session_began_and_commands_get_no_key() {
    let (model, home) = (serve().await, Home::new(json!({})));
    let (project, mut config) = (project(home.path()), model.config(json!({"tools": ALL, "workspace": "isolated"})));
    config["providers"]["script"]["apiKey"] = "${MY_KEY}".into();
    std::fs::write(home.path().join("callboard.json"), config.to_string()).unwrap();
    let run = async |args: &[&str], folder: &Path| {
        finish(home.command(args).current_dir(folder).env("MY_KEY", "the-key-itself")).await
    };

    let fix = round(json!([["edit", replace("answer", "41", "42")]]));
    let (code, _, errors) = run(&["run", &fix], &project).await;
    assert!(code == 1 && errors.contains("denied"), "{errors}");
    let (code, _, errors) = run(&["run", "--permissions", "allow", "--check", "sh test.sh", &fix], &project).await;
    assert_eq!(code, 0, "{errors}");
    let look = round(json!([["execute", {"command": "cat answer; echo ${MY_KEY-unset}"}]]));
    let (_, said, errors) = run(&["resume", "last", "--permissions", "allow", &look], home.path()).await;
    assert_eq!(results(&said), ["42\nunset\n[exit code 0]"], "{errors}");
    assert_eq!(shell(&project, "cat answer"), "41\n");
}

#[tokio::test]
async fn a_background_job_has_the_variables_of_an_env_file_and_its_commands_do_not() {
    let (model, home) = (serve().await, Home::new(json!({})));
    let mut config = model.config(json!({"tools": ["execute"], "permissions": "allow"}));
    config["mcpServers"]["s"] = entry(&[]);
    config["mcpServers"]["s"]["env"] = json!({"NAMED": "${FROM_FILE}"});
    std::fs::write(home.path().join("callboard.json"), config.to_string()).unwrap();
    shell(home.path(), "echo FROM_FILE=yes > keys");
    let mut server = crate::support::Server::ready(home.command(&["serve", "--env-file", "keys"])).await;
    shell(home.path(), "echo FROM_FILE=changed > keys");

    let prompt = round(
        json!([["env", {"text": "NAMED"}], ["execute", {"command": "echo ${FROM_FILE-unset} $CALLBOARD_AGENT"}]]),
    );
    let turn = server.call("tasks_delegate", json!({"prompt": prompt, "background": true, "waitMs": 60_000})).await;
    assert_eq!(results(turn["text"].as_str().unwrap_or_else(|| panic!("{turn}"))), ["yes", "unset 1\n[exit code 0]"]);
}

#[tokio::test]
async fn a_setting_that_could_not_hold_is_refused() {
    let start = async |agent: Value| {
        let config: callboard::Config = json!({"store": "memory", "agents": {"a": agent}}).to_string().parse()?;
        Script::default().add_to(config.builder().await?).start().await
    };
    for (agent, words) in
        [(json!({"tools": ["write"]}), "`execute`"), (json!({"workspace": "isolated"}), "needs built-in tools")]
    {
        let error = start(agent).await.err().unwrap();
        assert!(error.message().contains(words), "{error}");
    }
}
