//! The shape of a recipe: where it starts, which edges close a loop, and what follows what.

use serde::{Deserialize, Serialize};

/// When a step with several edges into it runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Join {
    /// When all of them have been taken.
    #[default]
    And,
    /// Once, when the first has been taken.
    Or,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Arrow {
    pub from: usize,
    pub to: usize,
    /// It has a `when`.
    pub guarded: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Graph {
    pub joins: Vec<Join>,
    pub arrows: Vec<Arrow>,
    /// For each step, the arrows that leave it.
    pub leaving: Vec<Vec<usize>>,
    /// For each step, the arrows into it that close no loop.
    pub entering: Vec<Vec<usize>>,
    /// For each arrow, whether it closes a loop.
    pub loops: Vec<bool>,
    /// For each step, whether a path leads to it from a step that starts the run.
    pub reachable: Vec<bool>,
}

impl Graph {
    pub fn new(joins: Vec<Join>, arrows: Vec<Arrow>) -> Self {
        let steps = joins.len();
        let (loops, reachable) = (vec![false; arrows.len()], vec![false; steps]);
        let mut leaving = vec![Vec::new(); steps];
        arrows.iter().enumerate().for_each(|(index, arrow)| leaving[arrow.from].push(index));
        let mut graph = Self { joins, arrows, leaving, entering: vec![Vec::new(); steps], loops, reachable };
        for step in 0..steps {
            if graph.is_start(step) {
                graph.explore(step, &mut Vec::new());
            }
        }
        graph
    }

    /// A step that nothing leads to starts the run, and so does a first step that only its own loop leads to. One
    /// with no edge at all, in a recipe that has edges, was forgotten.
    fn is_start(&self, step: usize) -> bool {
        let own_loop = if step == 0 { self.after(0, |_| true) } else { vec![false; self.joins.len()] };
        let connected = self.arrows.is_empty() || !self.leaving[step].is_empty();
        connected && self.arrows.iter().all(|arrow| arrow.to != step || own_loop[arrow.from])
    }

    fn explore(&mut self, step: usize, trail: &mut Vec<usize>) {
        if std::mem::replace(&mut self.reachable[step], true) {
            return;
        }
        trail.push(step);
        for index in self.leaving[step].clone() {
            let to = self.arrows[index].to;
            self.loops[index] = trail.contains(&to);
            if !self.loops[index] {
                self.entering[to].push(index);
                self.explore(to, trail);
            }
        }
        trail.pop();
    }

    /// For each step, whether one or more arrows that are `usable` lead to it from `start`.
    pub fn after(&self, start: usize, usable: impl Fn(usize) -> bool) -> Vec<bool> {
        let (mut seen, mut open) = (vec![false; self.joins.len()], vec![start]);
        while let Some(step) = open.pop() {
            let next = self.leaving[step].iter().filter(|index| usable(**index)).map(|index| self.arrows[*index].to);
            open.extend(next.filter(|to| !std::mem::replace(&mut seen[*to], true)));
        }
        seen
    }

    /// The steps that run again when a loop returns to `head`.
    pub fn body(&self, head: usize) -> Vec<usize> {
        let after = self.after(head, |index| !self.loops[index]);
        (0..after.len()).filter(|step| *step == head || after[*step]).collect()
    }

    /// The arrows that close a loop in which no edge has a condition.
    pub fn unguarded_loops(&self) -> Vec<usize> {
        let plain = |index: usize| !self.arrows[index].guarded;
        let closes = |index: &usize| {
            let Arrow { from, to, .. } = self.arrows[*index];
            self.loops[*index] && plain(*index) && self.after(to, plain)[from]
        };
        (0..self.arrows.len()).filter(closes).collect()
    }
}
