//! Which steps of a run start when. It does no I/O: given the same endings in the same order it makes the same
//! decisions, which is how a run is rebuilt from its journal.
//!
//! A finished step takes or drops each of its edges. A step whose join can no longer be met is skipped, and drops its
//! own. A step that takes a loop's edge leaves its other edges open; once nothing in the loop's body is running, the
//! body starts afresh.

use super::graph::{Graph, Join};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Decision {
    /// Run the step, for the `visit`th time.
    Start { step: usize, visit: u32 },
    /// An `and` join was skipped though one of its edges was taken, and only because the step `lacking` was skipped.
    Starved { step: usize, lacking: usize },
    /// The loop back to `head` was not taken, since it has used its visits.
    Exhausted { head: usize },
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum StepState {
    Waiting,
    Running,
    Finished,
    Skipped,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum EdgeState {
    Open,
    Taken,
    Dropped,
}

pub(crate) struct Schedule<'a> {
    graph: &'a Graph,
    max_visits: u32,
    steps: Vec<StepState>,
    visits: Vec<u32>,
    edges: Vec<EdgeState>,
    /// Whether each edge's condition held when its step last finished.
    held: Vec<bool>,
    /// Loop edges that were taken, and wait for their body to be still.
    returning: Vec<usize>,
}

impl<'a> Schedule<'a> {
    /// A new run, and the steps it starts with.
    pub fn start(graph: &'a Graph, max_visits: u32) -> (Self, Vec<Decision>) {
        let (steps, edges) = (graph.joins.len(), graph.arrows.len());
        let mut schedule = Self {
            graph,
            max_visits,
            steps: vec![StepState::Waiting; steps],
            visits: vec![0; steps],
            edges: vec![EdgeState::Open; edges],
            held: vec![false; edges],
            returning: Vec::new(),
        };
        let decisions = schedule.advance();
        (schedule, decisions)
    }

    /// Ends a running step. `holds` says whether the condition of one of its edges is met.
    pub fn finish<E>(&mut self, step: usize, holds: impl Fn(usize) -> Result<bool, E>) -> Result<Vec<Decision>, E> {
        let leaving = &self.graph.leaving[step];
        for &edge in leaving {
            self.held[edge] = holds(edge)?;
        }
        self.steps[step] = StepState::Finished;
        match leaving.iter().find(|edge| self.graph.loops[**edge] && self.held[**edge]) {
            Some(edge) => self.returning.push(*edge),
            None => self.leave(step, |_| true),
        }
        Ok(self.advance())
    }

    /// The last step in the recipe that finished with an output and led on to no other such.
    pub fn last(&self, has_output: impl Fn(usize) -> bool) -> Option<usize> {
        let ran = |step: usize| self.steps[step] == StepState::Finished && has_output(step);
        let is_last = |step: &usize| {
            let after = self.graph.after(*step, |edge| self.edges[edge] == EdgeState::Taken);
            ran(*step) && !(0..after.len()).any(|later| after[later] && ran(later))
        };
        (0..self.steps.len()).rfind(is_last)
    }

    fn leave(&mut self, step: usize, may_take: impl Fn(usize) -> bool) {
        for &edge in self.graph.leaving[step].iter().filter(|edge| !self.graph.loops[**edge]) {
            self.edges[edge] = if self.held[edge] && may_take(edge) { EdgeState::Taken } else { EdgeState::Dropped };
        }
    }

    fn advance(&mut self) -> Vec<Decision> {
        let mut decisions = Vec::new();
        loop {
            if let Some((step, runs)) = (0..self.steps.len()).find_map(|step| Some((step, self.verdict(step)?))) {
                decisions.extend(if runs { Some(self.launch(step)) } else { self.skip(step) });
            } else if let Some(index) = self.returning.iter().position(|edge| self.is_still(*edge)) {
                let edge = self.returning.remove(index);
                decisions.push(self.go_back(edge));
            } else {
                return decisions;
            }
        }
    }

    /// Whether a waiting step runs, once that is known.
    fn verdict(&self, step: usize) -> Option<bool> {
        let entering = &self.graph.entering[step];
        let any = |state| entering.iter().any(|edge| self.edges[*edge] == state);
        match self.graph.joins[step] {
            _ if self.steps[step] != StepState::Waiting => None,
            _ if entering.is_empty() => Some(true),
            Join::Or if any(EdgeState::Taken) => Some(true),
            _ if any(EdgeState::Open) => None,
            _ => Some(!any(EdgeState::Dropped)),
        }
    }

    fn launch(&mut self, step: usize) -> Decision {
        self.steps[step] = StepState::Running;
        self.visits[step] += 1;
        Decision::Start { step, visit: self.visits[step] }
    }

    fn skip(&mut self, step: usize) -> Option<Decision> {
        self.steps[step] = StepState::Skipped;
        self.leave(step, |_| false);
        let entering = &self.graph.entering[step];
        let dropped = entering.iter().filter(|edge| self.edges[**edge] == EdgeState::Dropped);
        let sources: Vec<usize> = dropped.map(|edge| self.graph.arrows[*edge].from).collect();
        let starved =
            sources.len() < entering.len() && sources.iter().all(|from| self.steps[*from] == StepState::Skipped);
        sources.first().filter(|_| starved).map(|lacking| Decision::Starved { step, lacking: *lacking })
    }

    fn is_still(&self, edge: usize) -> bool {
        self.graph.body(self.graph.arrows[edge].to).iter().all(|step| self.steps[*step] != StepState::Running)
    }

    fn go_back(&mut self, edge: usize) -> Decision {
        let (graph, arrow) = (self.graph, self.graph.arrows[edge]);
        let body = graph.body(arrow.to);
        if body.iter().any(|step| self.visits[*step] >= self.max_visits) {
            // The loop did not end well, so only an edge that tests for that may lead on.
            self.leave(arrow.from, |edge| graph.arrows[edge].guarded);
            return Decision::Exhausted { head: arrow.to };
        }
        for &step in &body {
            let has_run = std::mem::replace(&mut self.steps[step], StepState::Waiting) == StepState::Finished;
            for &edge in &graph.entering[step] {
                if body.contains(&graph.arrows[edge].from) {
                    self.edges[edge] = EdgeState::Open;
                } else if has_run && graph.joins[step] == Join::Or && self.edges[edge] == EdgeState::Taken {
                    // It has had its effect, and would otherwise start the step again at once.
                    self.edges[edge] = EdgeState::Dropped;
                }
            }
        }
        self.returning.retain(|edge| !body.contains(&graph.arrows[*edge].from));
        self.launch(arrow.to)
    }
}

#[cfg(test)]
mod tests;
