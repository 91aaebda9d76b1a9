//! The manual's examples work as they are written.

use std::{fs, os::unix::fs::symlink, path::Path, process::Stdio};

use serde_json::{Value, json};

use crate::support::{Home, Model, binary, example, repository::project, soon};

/// The pages whose commands must all succeed, one after another. Those of the others need only be understood.
const WALKS: [&str; 2] = ["README.md", "docs/guide.md"];
/// A command with one of these would wait for a person, serve for ever, reach another machine or need bubblewrap, or
/// has a blank to fill in. It is parsed and not run.
const NOT_RUN: &[&str] = &[
    "tui",
    "dashboard",
    "serve",
    "login",
    "logout",
    "add",
    "files",
    "cluster.json",
    "--sandbox",
    "examples/mcp/.mcp.json",
    "SESSION",
];

fn top() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn pages() -> Vec<String> {
    let names = top().join("docs").read_dir().unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.ends_with(".md")).map(|name| format!("docs/{name}")).chain(["README.md".into()]).collect()
}

fn blocks(page: &str, languages: &[&str]) -> Vec<String> {
    let text = fs::read_to_string(top().join(page)).unwrap();
    let fenced = text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    fenced.filter(|(language, _)| languages.contains(language)).map(|(_, body)| body.to_owned()).collect()
}

/// The lines of a page that run Callboard or git. One with an open quote goes on in the next.
fn commands(page: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for line in blocks(page, &["sh"]).concat().lines() {
        match lines.last_mut().filter(|last| last.split(" #").next().unwrap().matches('\'').count() % 2 == 1) {
            Some(open) => open.push_str(line),
            None => lines.push(line.trim().to_owned()),
        }
    }
    lines.retain(|line| line.starts_with("git ") || (line.contains("callboard ") && !line.starts_with("create")));
    lines
}

/// A user with three agents, a model, and a project whose `cargo test` passes once an agent has worked on it.
struct User {
    home: Home,
    _model: Model,
}

impl User {
    async fn new() -> Self {
        let model = Model::start().await;
        let agent = json!({"command": example("scripted-worker"), "args": ["--load", "--diligent"]});
        let home = Home::new(model.config(json!({
            "agents": {"assistant": {}, "coder": {"tools": ["read", "edit"]}},
            "checks": {"test": {"command": "cargo", "args": ["test"]}},
            "workers": {"claude": agent, "codex": agent, "gemini": agent},
        })));
        let (project, at) = (project(home.path()), |name: &str| home.path().join(name));
        for folder in
            ["bin", "work", ".cursor", ".zfunc", ".config/fish/completions", ".local/share/bash-completion/completions"]
        {
            fs::create_dir_all(at(folder)).unwrap();
        }
        fs::write(
            at(".cursor/mcp.json"),
            json!({"mcpServers": {"s": {"command": example("scripted-server")}}}).to_string(),
        )
        .unwrap();
        fs::write(at(".gitconfig"), "[user]\nname = t\nemail = t@example.com\n").unwrap();
        // The scripted worker keeps its notes wherever it is started.
        fs::write(project.join(".git/info/exclude"), "examples\nheard\ns[0-9]*\n").unwrap();
        fs::write(project.join("up.sql"), "SELECT 1").unwrap();
        // `sh test` runs the file of that name.
        fs::write(project.join("test"), "grep -q 42 answer").unwrap();
        symlink("/bin/sh", at("bin/cargo")).unwrap();
        symlink(binary(), at("bin/callboard")).unwrap();
        symlink(top().join("examples"), project.join("examples")).unwrap();
        Self { home, _model: model }
    }

    /// The exit status of `line`, and what it said.
    async fn types(&self, line: &str) -> (Option<i32>, String) {
        let mut shell = self.home.program("/bin/sh", &["-c", &format!("PATH=$HOME/bin:$PATH; {line}")]);
        shell.current_dir(self.home.path().join("project")).stdin(Stdio::null());
        let output = soon(shell.output()).await.unwrap();
        (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }
}

#[tokio::test]
async fn every_command_is_understood_and_those_of_the_walks_succeed() {
    let (mut faults, mut count) = (Vec::new(), 0);
    for page in pages() {
        let (user, is_walk) = (User::new().await, WALKS.contains(&page.as_str()));
        for line in commands(&page) {
            let code = line.split(" #").next().unwrap().trim_end_matches([' ', '&']);
            let is_run = code.starts_with("git ")
                || !code.split(' ').any(|word| NOT_RUN.contains(&word)) && !code.contains("| jq");
            let parsed = format!("{} -h", code.split(" | ").next().unwrap());
            let (status, said) = user.types(if is_run { code } else { &parsed }).await;
            // 1 is a job that failed, as one does whose model only echoes. 2 is a wrong command or config.
            if status != Some(0) && (is_walk || status != Some(1)) {
                faults.push(format!("{page}: {line}\n{said}"));
            }
            count += 1;
        }
        // A runner whose store is deleted under a turn would wait for it to come back.
        if commands(&page).iter().any(|line| line.contains("--background")) {
            user.types("callboard sessions cancel last").await;
        }
        if is_walk {
            assert!(fs::read_to_string(user.home.path().join("project/answer")).unwrap().contains("42"), "{faults:#?}");
        }
    }
    assert!(faults.is_empty() && count > 60, "of {count}:\n{}", faults.join("\n"));
}

#[tokio::test]
async fn every_config_loads_and_every_recipe_can_run() {
    let schema: Value = serde_json::from_str(include_str!("../../docs/callboard.schema.json")).unwrap();
    let (user, mut faults, mut count) = (User::new().await, Vec::new(), 0);
    fs::write(user.home.path().join(".claude.json"), "{}").unwrap();
    for (page, block) in
        pages().iter().flat_map(|page| blocks(page, &["json", "jsonc"]).into_iter().map(move |it| (page, it)))
    {
        // A block may show several calls, one on each line.
        let text = if block.lines().all(|line| line.starts_with('{')) { block.lines().next().unwrap() } else { &block };
        let parsed: Value = jsonc_parser::parse_to_serde_value(text, &Default::default()).expect(page);
        let is_config = parsed.as_object().unwrap().keys().any(|key| schema["properties"].get(key).is_some());
        let check = match parsed.get("steps") {
            Some(_) => "workflow check example.json",
            None if is_config && parsed.get("prompt").is_none() => "--config example.json --store memory agents",
            None => continue,
        };
        let names = block.split("${").skip(1).map(|rest| rest.split(['}', ':']).next().unwrap());
        let value = |name: &str| {
            if name.ends_with("URL") {
                "https://example.com".to_owned()
            } else {
                format!("{:0<32}", name.replace('_', ""))
            }
        };
        let variables: String = names.map(|name| format!("{name}={} ", value(name))).collect();
        fs::write(user.home.path().join("project/example.json"), &block).unwrap();
        let (status, said) = user.types(&format!("ANTHROPIC_API_KEY=k {variables} callboard {check}")).await;
        faults.extend((status != Some(0)).then(|| format!("{page}:\n{block}{said}")));
        count += 1;
    }
    assert!(faults.is_empty() && count > 25, "of {count}:\n{}", faults.join("\n"));
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept =
            heading.trim_start_matches('#').trim().chars().filter(|it| it.is_alphanumeric() || " -_".contains(*it));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    let mut broken = Vec::new();
    for page in pages() {
        let (path, text) = (top().join(&page), fs::read_to_string(top().join(&page)).unwrap());
        for link in text.split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|it| !it.contains("://"))
        {
            let (file, heading) = link.split_once('#').map_or((link, None), |(file, heading)| (file, Some(heading)));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has = |heading| {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            broken.extend((!target.exists() || !heading.is_none_or(has)).then(|| format!("{page}: {link}")));
        }
    }
    assert_eq!(broken, [""; 0]);
}
