//! Servers and runners are killed while they make copies, apply changes, send notices and keep a schedule.
//!
//! `tests/it/chaos/run-kills` runs it for as long as it is told to.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use fastrand::Rng;
use futures::future::join_all;
use serde_json::{Value, json};

use crate::support::{Home, Model, example, process::kill, repository::project, until};

/// Lives that share one store, which is checked after them.
const LIVES: u64 = 25;

struct World {
    home: Home,
    project: PathBuf,
    model: Model,
    /// What was reported of each job, by the name that is in its prompt.
    reports: HashMap<String, Value>,
    /// The jobs whose changes were asked for, and whether that was acknowledged.
    applies: HashMap<String, bool>,
}

enum Asked {
    Job(String),
    Apply(String),
    Health,
}

#[derive(Debug, Default)]
struct Counts {
    kills: u64,
    of_runners: u64,
    acknowledged: usize,
    interrupted: usize,
    applies: usize,
    applies_cut_off: usize,
    scheduled: usize,
}

impl World {
    async fn new() -> Self {
        let model = Model::start().await;
        let recipe = json!({"steps": [{"id": "only", "agentId": "model", "inputs": {"prompt": {"template": "tick {{run.id}}"}}}]});
        let home = Home::new(model.config(json!({
            "workers": {"w": {"command": example("scripted-worker"), "cwd": "."}},
            "notify": [{"command": ["sh", "-c", "cat >> told"]}],
            "workflows": {"tick": recipe},
            "schedules": {"tick": {"cron": "* * * * * *", "workflow": "tick"}},
        })));
        Self { project: project(home.path()), home, model, reports: HashMap::new(), applies: HashMap::new() }
    }

    /// A server that is given a few calls, and killed at some moment of them.
    async fn live(&mut self, life: u64, rng: &mut Rng, counts: &mut Counts) {
        let (mut server, mut asked) = (self.home.serve_quietly().await, HashMap::new());
        asked.insert(server.start("bridge_health", json!({})).await, Asked::Health);
        for (name, is_edit) in [(format!("edit-{life}"), true), (format!("talk-{life}"), false)] {
            let mut job = match is_edit {
                true if life % 3 == 1 => continue,
                true => {
                    json!({"agentId": "w", "prompt": format!("write {name}.a,{name}.b text"), "cwd": self.project, "workspace": "isolated"})
                }
                false => json!({"agentId": "model", "prompt": format!("slow {} {name}", rng.u8(..))}),
            };
            let wait_ms = if life.is_multiple_of(3) { 20_000 } else { 0 };
            (job["background"], job["waitMs"]) = (rng.bool().into(), wait_ms.into());
            asked.insert(server.start("tasks_delegate", job).await, Asked::Job(name));
        }
        let earlier = (life.saturating_sub(8)..life).map(|life| format!("edit-{life}"));
        for name in earlier.filter(|name| self.applies.get(name) != Some(&true) && rng.u8(..3) == 0).collect::<Vec<_>>()
        {
            let Some(report) = self.reports.get(&name) else { continue };
            let call = server.start("sessions_apply", json!({"sessionId": report["sessionId"]})).await;
            self.applies.insert(name.clone(), false);
            asked.insert(call, Asked::Apply(name));
        }
        // Some lives see their calls answered however slow the machine is, so that there are changes to apply.
        let (mut replies, awaited) =
            (Vec::new(), if life.is_multiple_of(3) { asked.len() } else { rng.usize(..asked.len()) });
        while replies.len() < awaited {
            replies.extend(server.read().await);
        }
        tokio::time::sleep(Duration::from_millis(350).mul_f64(rng.f64().powi(2))).await;
        server.child.kill().await.unwrap();
        counts.kills += 1;
        while let Some(reply) = server.read_whole().await {
            replies.push(reply);
        }

        for reply in replies {
            let result = &reply["result"]["structuredContent"];
            match reply["id"].as_u64().and_then(|id| asked.remove(&id)) {
                Some(Asked::Job(name)) if result["requestId"].is_string() => {
                    drop(self.reports.insert(name, result.clone()))
                }
                Some(Asked::Apply(name)) if result["files"].as_array().is_some_and(|files| !files.is_empty()) => {
                    assert!(self.applied(&name).iter().any(|it| *it), "{result}");
                    self.applies.insert(name, true);
                }
                Some(Asked::Health) if rng.u8(..8) == 0 => {
                    let runners =
                        result["runners"].as_array().into_iter().flatten().filter_map(|runner| runner["pid"].as_u64());
                    // One that has left by itself may have left its id to a stranger.
                    for runner in runners.map(|pid| pid as u32).filter(|pid| is_of(*pid, self.home.path())) {
                        kill(runner);
                        counts.of_runners += 1;
                    }
                }
                _ => {}
            }
        }
        counts.applies_cut_off += asked.values().filter(|asked| matches!(asked, Asked::Apply(_))).count();
    }

    fn applied(&self, name: &str) -> [bool; 2] {
        ["a", "b"].map(|ending| {
            fs::read_to_string(self.project.join(format!("{name}.{ending}"))).is_ok_and(|it| it == "text\n")
        })
    }

    fn lines(&self, file: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.home.path().join(file)).unwrap_or_default();
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    async fn check(self, counts: &mut Counts) {
        let mut server = self.home.serve_quietly().await;
        for (name, report) in &self.reports {
            let turn = json!({"sessionId": report["sessionId"], "requestId": report["requestId"], "waitMs": 25_000});
            let stored = server.call("sessions_status", turn).await;
            let is_interrupted = stored["stopReason"] == "interrupted";
            assert!(stored["stopReason"] == "end_turn" || is_interrupted, "{name}: {stored}");
            if report["done"] == true {
                assert_eq!(
                    (&stored["text"], &stored["stopReason"]),
                    (&report["text"], &report["stopReason"]),
                    "{name}"
                );
            }
            counts.interrupted += usize::from(is_interrupted);
            match self.applies.get(name) {
                _ if is_interrupted => {}
                None => assert_eq!(self.applied(name), [false; 2], "{name} was applied unasked"),
                Some(true) => assert_eq!(self.applied(name), [true; 2], "{name} was applied, and is lost"),
                Some(false) => {
                    assert!(matches!(self.applied(name), [true, true] | [false, false]), "{name} is half applied");
                    let again = server.call("sessions_apply", json!({"sessionId": report["sessionId"]})).await;
                    assert_eq!(self.applied(name), [true; 2], "{name}: {again}");
                }
            }
        }
        until(async || {
            let told: HashSet<_> = self.lines("told").iter().map(|notice| notice["requestId"].clone()).collect();
            self.reports.values().all(|report| told.contains(&report["requestId"]))
        })
        .await;
        server.finish().await;
        let all =
            || fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        until(async || !all().any(|pid| is_of(pid, self.home.path()))).await;

        let to_workers = self.lines("heard").into_iter().filter(|message| message["method"] == "session/prompt");
        let mut prompts = self.model.heard();
        counts.scheduled += prompts.iter().filter(|prompt| !prompt.starts_with("slow")).count();
        prompts.extend(to_workers.map(|message| message["params"]["prompt"].to_string()));
        assert_eq!(prompts.iter().collect::<HashSet<_>>().len(), prompts.len(), "a prompt ran twice: {prompts:?}");
        counts.acknowledged += self.reports.len();
        counts.applies += self.applies.values().filter(|is_acknowledged| **is_acknowledged).count();
    }
}

/// Whether a process has this home, which all that a server starts inherit.
fn is_of(pid: u32, home: &Path) -> bool {
    let (variables, wanted) =
        (fs::read(format!("/proc/{pid}/environ")).unwrap_or_default(), format!("HOME={}", home.display()));
    variables.split(|byte| *byte == 0).any(|variable| variable == wanted.as_bytes())
}

/// `KILLS` and `CHAOS_SEED` choose a longer run, or another.
#[tokio::test]
async fn nothing_is_lost_repeated_half_applied_or_left_running() {
    let setting = |name: &str, default: u64| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (mut rng, rounds) = (Rng::with_seed(setting("CHAOS_SEED", 1)), setting("KILLS", LIVES).div_ceil(LIVES));
    let killers = rounds.min(5);
    let killer = async |mut rng: Rng| {
        let mut counts = Counts::default();
        for _ in 0..rounds.div_ceil(killers) {
            let mut world = World::new().await;
            for life in 0..LIVES {
                world.live(life, &mut rng, &mut counts).await;
            }
            world.check(&mut counts).await;
        }
        counts
    };
    for counts in join_all((0..killers).map(|_| killer(rng.fork()))).await {
        eprintln!("{counts:?}");
        assert!(counts.acknowledged > 0 && counts.applies > 0, "the kills must land on real work");
    }
}
