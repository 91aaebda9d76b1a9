//! The command line: commands, flags, short forms and choices.
//!
//! A line is tried with `-h` after it, so it is parsed and nothing runs. A flag may thus leave the help and stay.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{assert_unbroken, callboard, of_this_release, read_json, releases, write_json_once};
use crate::support::Home;

#[derive(Serialize, Deserialize)]
struct Command {
    /// How many arguments its usage line requires.
    required: usize,
    /// The flag that each short form stands for.
    shorts: BTreeMap<String, String>,
    /// What may follow its name.
    takes: Vec<String>,
}

/// What the help does not show.
const UNLISTED: [&str; 7] = [
    "sessions ls",
    "init --client=claude-desktop",
    "init --client=cursor",
    "init --client=kiro",
    "init --client=gemini",
    "serve --tools=core,specialists",
    "--json --store=memory sessions list",
];

/// The short help of a line, or `None` if the line is refused.
async fn help(home: &Home, line: &str) -> Option<String> {
    let output = callboard(home, &line.split_whitespace().chain(["-h"]).collect::<Vec<_>>()).await;
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
}

fn required(help: &str) -> usize {
    help.lines().find(|line| line.starts_with("Usage:")).unwrap().matches(" <").count()
}

/// The help's entries, each as its indented name and the rest of its line.
fn entries(help: &str) -> impl Iterator<Item = (&str, &str)> {
    help.lines()
        .filter(|line| line.starts_with("  "))
        .map(|line| line.trim().split_once("  ").unwrap_or((line.trim(), "")))
}

fn shorts(help: &str) -> BTreeMap<String, String> {
    let pairs = entries(help).filter(|(name, _)| name.starts_with('-')).filter_map(|(name, _)| name.split_once(", "));
    pairs.map(|(short, rest)| (short.to_owned(), rest.split(' ').next().unwrap().to_owned())).collect()
}

fn is_built(line: &str) -> bool {
    let needs_http = line.contains("--http") || line.contains("--no-auth");
    (cfg!(feature = "tui") || !line.starts_with("tui")) && (cfg!(feature = "http") || !needs_http)
}

#[tokio::test]
async fn every_released_command_line_is_still_taken() {
    let home = Home::new(json!({}));
    assert_eq!(help(&home, "run --no-such-flag").await, None);
    assert_eq!(help(&home, "run --permissions=no-such-choice").await, None);
    for release in releases() {
        let commands: BTreeMap<String, Command> =
            serde_json::from_value(read_json(&release.join("commands.json"))).unwrap();
        let (mut faults, mut lines) = (Vec::new(), Vec::from(UNLISTED.map(str::to_owned)));
        for (name, released) in commands.iter().filter(|(name, _)| is_built(name)) {
            let Some(help) = help(&home, name).await else {
                faults.push(format!("callboard {name} is gone"));
                continue;
            };
            if required(&help) > released.required {
                faults.push(format!("callboard {name} requires more arguments"));
            }
            for (short, long) in shorts(&help) {
                if released.shorts.get(&short).is_some_and(|meant| *meant != long) {
                    faults.push(format!("callboard {name} {short} now means {long}"));
                }
            }
            lines.extend(released.takes.iter().map(|rest| format!("{name} {rest}")));
        }
        for line in lines.iter().filter(|line| is_built(line)) {
            if help(&home, line).await.is_none() {
                faults.push(format!("callboard {line} is refused"));
            }
        }
        assert_unbroken(&release, &faults);
    }
}

/// Lines that one entry of a help suggests. Which of them the command takes is found by trying.
fn guesses(name: &str, about: &str) -> Vec<String> {
    let choices = about.split_once("[possible values: ").map(|(_, rest)| rest.split(']').next().unwrap());
    let values: Vec<_> = choices.unwrap_or("word, 1.5, 1").split(", ").collect();
    if name.starts_with(['<', '[']) {
        return values.iter().flat_map(|value| (1..=3).map(|count| vec![*value; count].join(" "))).collect();
    }
    let flags = name.split([',', ' ']).filter(|word| word.starts_with('-') && !matches!(*word, "-h" | "--help"));
    let uses = |flag: &str| match name.contains('<') {
        true => values.iter().map(|value| format!("{flag}={value}")).collect(),
        false => vec![flag.to_owned()],
    };
    flags.flat_map(uses).flat_map(|once| [format!("{once} {once}"), once]).collect()
}

#[tokio::test]
#[ignore = "writes fixtures; run it once, at a release"]
async fn capture_this_release() {
    let (home, mut commands, mut names) = (Home::new(json!({})), BTreeMap::new(), vec![String::new()]);
    while let Some(name) = names.pop() {
        let text = help(&home, &name).await.unwrap();
        let listed = text.split("\n\n").find_map(|section| section.strip_prefix("Commands:")).unwrap_or_default();
        let below = entries(listed).filter(|(word, _)| *word != "help");
        names.extend(below.map(|(word, _)| format!("{name} {word}").trim().to_owned()));

        let mut takes: Vec<String> = Vec::new();
        for (entry, about) in entries(&text).filter(|(entry, _)| entry.starts_with(['-', '<', '['])) {
            for guess in guesses(entry, about) {
                // A line that is taken with any word, or twice over, stands for its lesser forms.
                let general = guess.replace("1.5", "word").replace('1', "word");
                let known = takes.iter().any(|taken| {
                    [&guess, &general].iter().any(|it| [(*it).clone(), format!("{it} {it}")].contains(taken))
                });
                if !known && help(&home, &format!("{name} {guess}")).await.is_some() {
                    takes.push(guess);
                }
            }
        }
        commands.insert(name, Command { required: required(&text), shorts: shorts(&text), takes });
    }
    write_json_once(&of_this_release("commands.json"), &json!(commands));
}
