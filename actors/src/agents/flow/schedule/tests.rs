use std::convert::Infallible;

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::flow::graph::Arrow;

/// Steps are letters. `ab` is an edge, and `ab?` one with a condition. The steps in `or` have that join.
fn graph(edges: &str, or: &str) -> Graph {
    let step = |letter: u8| usize::from(letter - b'a');
    let arrow =
        |edge: &str| Arrow { from: step(edge.as_bytes()[0]), to: step(edge.as_bytes()[1]), guarded: edge.len() > 2 };
    let last = edges.bytes().max().unwrap();
    let joins = (b'a'..=last).map(|letter| if or.as_bytes().contains(&letter) { Join::Or } else { Join::And });
    Graph::new(joins.collect(), edges.split(' ').map(arrow).collect())
}

/// Runs to the end. `pick` chooses which running step finishes, and `holds` takes an edge and its step's visit.
fn run(
    graph: &Graph,
    max_visits: u32,
    mut pick: impl FnMut(usize) -> usize,
    holds: impl Fn(usize, u32) -> bool,
) -> Vec<Decision> {
    let (mut schedule, mut fresh) = Schedule::start(graph, max_visits);
    let (mut running, mut all) = (Vec::new(), Vec::new());
    loop {
        for decision in fresh {
            if let Decision::Start { step, visit } = decision {
                assert!(running.iter().all(|(other, _)| *other != step), "a step runs beside itself");
                assert!(visit <= max_visits);
                running.push((step, visit));
            }
            all.push(decision);
        }
        if running.is_empty() {
            assert!(!schedule.steps.contains(&StepState::Waiting), "a step is left waiting");
            assert!(schedule.returning.is_empty() && schedule.last(|_| true).is_some());
            return all;
        }
        let (step, visit) = running.remove(pick(running.len()));
        let holds = |edge: usize| Ok::<_, Infallible>(!graph.arrows[edge].guarded || holds(edge, visit));
        fresh = schedule.finish(step, holds).unwrap();
    }
}

/// The steps in the order they start, with `!` for an exhausted loop and `~` for a starved join.
fn trace(edges: &str, or: &str, holds: impl Fn(usize, u32) -> bool) -> String {
    let mark = |decision| match decision {
        Decision::Start { step, .. } => char::from(b'a' + step as u8),
        Decision::Exhausted { .. } => '!',
        Decision::Starved { .. } => '~',
    };
    run(&graph(edges, or), 3, |_| 0, holds).into_iter().map(mark).collect()
}

#[test]
fn joins_wait_for_all_or_fire_once() {
    assert_eq!(trace("ab bc ad ce de", "", |_, _| true), "abdce");
    assert_eq!(trace("ab bc cd ae de ef", "e", |_, _| true), "abecfd");
    assert_eq!(trace("ab? ac? bd cd", "d", |edge, _| edge == 1), "acd");
    assert_eq!(trace("ab? ac? bd cd", "", |edge, _| edge == 1), "ac~");
    assert_eq!(trace("ab ac bc?", "", |_, _| false), "ab");
}

#[test]
fn a_loop_runs_until_its_condition_fails_or_its_visits_are_used() {
    assert_eq!(trace("ab ba? bc", "", |_, visit| visit < 2), "ababc");
    assert_eq!(trace("ab ba? bc", "", |_, _| true), "ababab!");
    assert_eq!(trace("ab ba? bc?", "", |_, _| true), "ababab!c");
    assert_eq!(trace("ab bc? cb bd?", "", |edge, visit| (edge == 1) == (visit < 2)), "abcbd");
    assert_eq!(trace("aa? ab bb?", "", |_, visit| visit < 3), "aaabbb");
}

#[test]
fn only_a_loop_with_no_condition_anywhere_is_unguarded() {
    assert_eq!(graph("ab bc ca", "").unguarded_loops(), [2]);
    assert!(graph("ab bc? ca", "").unguarded_loops().is_empty());
    assert_eq!(graph("ab cd dc? ae", "").reachable, [true, true, false, false, true]);
}

fn graphs(cyclic: bool, or: bool) -> impl Strategy<Value = Graph> {
    let shape = (prop::collection::vec(any::<bool>(), 2..8), prop::collection::vec(any::<(u8, u8, bool)>(), 0..8));
    (shape, any::<[(u8, bool); 8]>()).prop_map(move |((joins, extra), parents)| {
        let steps = joins.len();
        let spine = (1..steps).map(|to| Arrow { from: usize::from(parents[to].0) % to, to, guarded: parents[to].1 });
        let extra = extra.into_iter().map(|(from, to, guarded)| {
            let (from, to) = (usize::from(from) % steps, usize::from(to) % steps);
            Arrow { from, to, guarded: guarded || to <= from }
        });
        let joins = joins.into_iter().map(|is_or| if is_or && or { Join::Or } else { Join::And });
        Graph::new(joins.collect(), spine.chain(extra.filter(|arrow| cyclic || arrow.from < arrow.to)).collect())
    })
}

fn seeded(graph: &Graph, max_visits: u32, order: u64, truth: u64) -> Vec<Decision> {
    let mut order = fastrand::Rng::with_seed(order);
    run(graph, max_visits, |count| order.usize(..count), |edge, visit| truth >> (edge * 4 + visit as usize) & 1 == 1)
}

fn started(decisions: &[Decision]) -> Vec<usize> {
    decisions.iter().filter_map(|d| if let Decision::Start { step, .. } = d { Some(*step) } else { None }).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// `run` asserts the rest: no step beside itself, none past its visits, none left waiting.
    #[test]
    fn every_run_ends_and_replays_alike(graph in graphs(true, true), max in 1u32..4, order: u64, truth: u64) {
        prop_assert_eq!(seeded(&graph, max, order, truth), seeded(&graph, max, order, truth));
    }

    #[test]
    fn without_loops_a_step_runs_once_exactly_if_its_join_is_met(graph in graphs(false, true), order: u64, truth: u64) {
        let mut expected = vec![0];
        for step in 1..graph.joins.len() {
            let into = graph.arrows.iter().enumerate().filter(|(_, arrow)| arrow.to == step);
            let mut taken = into.map(|(edge, arrow)| expected.contains(&arrow.from) && (!arrow.guarded || truth >> (edge * 4 + 1) & 1 == 1));
            if if graph.joins[step] == Join::Or { taken.any(|taken| taken) } else { taken.all(|taken| taken) } {
                expected.push(step);
            }
        }
        let mut ran = started(&seeded(&graph, 3, order, truth));
        ran.sort_unstable();
        prop_assert_eq!(ran, expected);
    }

    #[test]
    fn an_and_join_starts_after_every_step_before_it(graph in graphs(false, false), order: u64, truth: u64) {
        let ran = started(&seeded(&graph, 3, order, truth));
        for (place, step) in ran.iter().enumerate() {
            prop_assert!(graph.arrows.iter().all(|arrow| arrow.to != *step || ran[..place].contains(&arrow.from)));
        }
    }
}
