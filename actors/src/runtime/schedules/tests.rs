use std::sync::Mutex;

use jiff::SignedDuration;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::*;
use crate::{agent_fn, lock};

const MINUTE: Duration = Duration::from_secs(60);

/// A runtime whose wall clock moves with tokio's paused one, and can be set.
struct Rig {
    runtime: Runtime,
    set_by: Arc<Mutex<SignedDuration>>,
    /// The date of each run.
    dates: Arc<Mutex<Vec<String>>>,
}

impl Rig {
    /// Each run `takes` so long.
    async fn new(from: &str, cron: &str, zone: &str, takes: Duration) -> Self {
        let (set_by, dates) = (Arc::<Mutex<SignedDuration>>::default(), Arc::<Mutex<Vec<String>>>::default());
        let noted = dates.clone();
        let agent = agent_fn("note", move |turn| {
            lock(&noted).push(turn.prompt().to_owned());
            async move {
                sleep(takes).await;
                Ok("done")
            }
        });
        let recipe =
            json!({"steps": [{"id": "a", "agentId": "note", "inputs": {"prompt": {"template": "{{run.date}}"}}}]});
        // A runtime that lasts would keep its schedules by the real clock.
        let runtime =
            Runtime::builder().adopt_queued_turns(false).agent(agent).recipe("r", recipe).start().await.unwrap();
        add(&runtime.catalog, "s".into(), Schedule::new(cron, "r").with_timezone(zone), Put::Add).unwrap();
        let (from, began, offset) = (from.parse::<Timestamp>().unwrap(), Instant::now(), set_by.clone());
        start(&runtime, Arc::new(move || from + began.elapsed() + *lock(&offset)));
        Self { runtime, set_by, dates }
    }

    /// The times that have had a run after `minutes` more, with their offsets.
    async fn after(&self, minutes: u32) -> Vec<String> {
        sleep(MINUTE * minutes).await;
        let runs = self.runtime.list(ListQuery::default().with_agent(WORKFLOW_AGENT)).await.unwrap().sessions;
        let mut times: Vec<_> = runs.iter().map(|run| run.title.replace("schedule s at ", "")).collect();
        times.sort_by_key(|time| time.parse::<Timestamp>().unwrap());
        assert_eq!(times.len(), lock(&self.dates).len());
        times.iter().map(|time| format!("{}{}", &time[11..16], &time[19..22])).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_time_gets_one_run_on_its_local_date_and_one_that_had_passed_gets_none() {
    let rig = Rig::new("2030-06-01T18:00:30.5Z", "0,20 3 * * *", "Asia/Tokyo", Duration::ZERO).await;
    assert!(rig.after(19).await.is_empty());
    assert_eq!(rig.after(10).await, ["03:20+09"]);
    assert_eq!(*lock(&rig.dates), ["2030-06-02"]);
}

#[tokio::test(start_paused = true)]
async fn a_change_of_the_clocks_neither_loses_nor_doubles_a_fixed_time() {
    let (spring, autumn) = ("2030-03-31T00:50:00Z", "2030-10-27T00:20:00Z");
    for (from, cron, times) in [
        (spring, "30 2 * * *", vec!["03:00+02"]),
        (spring, "15,45 2 * * *", vec!["03:00+02"]),
        (spring, "30 * * * *", vec!["03:30+02"]),
        (autumn, "30 2 * * *", vec!["02:30+02"]),
        (autumn, "30 2,14 * * *", vec!["02:30+02"]),
        (autumn, "30 * * * *", vec!["02:30+02", "02:30+01"]),
    ] {
        assert_eq!(Rig::new(from, cron, "Europe/Berlin", Duration::ZERO).await.after(75).await, times, "{cron}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_time_is_skipped_while_the_last_run_goes_on() {
    let rig = Rig::new("2030-06-01T00:09:00Z", "*/10 * * * *", "UTC", MINUTE * 25).await;
    assert_eq!(rig.after(35).await, ["00:10+00", "00:40+00"]);
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_slept_runs_once_and_a_clock_that_is_set_back_repeats_nothing() {
    let rig = Rig::new("2030-06-01T00:01:00Z", "*/10 * * * *", "UTC", Duration::ZERO).await;
    assert!(rig.after(1).await.is_empty());
    *lock(&rig.set_by) += SignedDuration::from_hours(5);
    assert_eq!(rig.after(1).await, ["05:00+00"]);
    *lock(&rig.set_by) -= SignedDuration::from_mins(20);
    assert_eq!(rig.after(30).await, ["05:00+00", "05:10+00"]);
}

#[tokio::test]
async fn a_bad_schedule_is_refused_with_its_key() {
    for (schedule, said) in [
        (Schedule::new("0 3 * *", "r"), "schedules.s.cron: "),
        (Schedule::new("0 0 3 * * * 2040", "r"), "schedules.s.cron: "),
        (Schedule::new("0 25 * * *", "r"), "schedules.s.cron: "),
        (Schedule::new("0 0 30 2 *", "r"), "no time that will come"),
        (Schedule::new("0 3 * * *", "r").with_timezone("Mars/Base"), "schedules.s.timezone: "),
        (Schedule::new("0 3 * * *", "other"), "schedules.s.workflow: there is no recipe named \"other\""),
    ] {
        let error = Runtime::builder().schedule("s", schedule).recipe("r", json!({})).start().await.unwrap_err();
        assert!(error.message().contains(said), "{error}");
    }
}
