//! The ledger against a simple model: a queue of turns, each queued, running or parked, with a holder.

use std::{collections::HashSet, sync::Arc};

use callboard::{Error, Event, SessionId, StopReason, TurnInput};
use callboard_actors::{
    NodeId,
    store::{Claim, Command, Pause, Session, Submission, Taker, apply},
};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

const MAX_QUEUED: usize = 2;

/// What one of two nodes does. Those that need a claim use the latest one that the node got, stale or not.
#[derive(Clone, Copy, Debug)]
enum Act {
    Submit { resumable: bool },
    Adopt,
    Claim,
    AskAtGate,
    Finish,
    Park,
    Leave,
    Abandon,
    Decide,
    CancelAll,
    WithdrawLast,
    ReleaseOther,
    Close,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Turn {
    id: usize,
    holder: Option<usize>,
    running: bool,
    parked: bool,
    at_gate: bool,
    cancelled: bool,
}

#[derive(Default)]
struct Model {
    open: Vec<Turn>,
    ended: Vec<(usize, StopReason)>,
    closed: bool,
    /// By turn: whether it is resumable, and how many runners it has lost.
    turns: Vec<(bool, u32)>,
}

impl Model {
    fn end(&mut self, index: usize, reason: StopReason) {
        self.ended.push((self.open.remove(index).id, reason));
    }

    fn requeue(&mut self, holder: Option<usize>) {
        (self.open[0].running, self.open[0].holder) = (false, holder);
        if self.open[0].cancelled {
            self.end(0, StopReason::Cancelled);
        }
    }

    fn lose_runner(&mut self) {
        let (resumable, strikes) = &mut self.turns[self.open[0].id];
        *strikes += u32::from(!self.open[0].at_gate);
        if *resumable && *strikes < 3 { self.requeue(None) } else { self.end(0, StopReason::Interrupted) }
    }

    fn cancel_all(&mut self) {
        while let Some(index) = self.open.iter().position(|turn| !turn.running) {
            self.end(index, StopReason::Cancelled);
        }
        self.open.iter_mut().for_each(|turn| (turn.cancelled, turn.at_gate) = (true, false));
    }

    /// Returns false if the act is refused. `has_claim` says whether the node's claim is the current one.
    fn act(&mut self, act: Act, node: usize, has_claim: bool) -> bool {
        let head = self.open.first().cloned().unwrap_or_default();
        match act {
            Act::Submit { .. } if self.closed || self.open.len() > MAX_QUEUED => return false,
            Act::Submit { resumable } => {
                let (id, running) = (self.turns.len(), self.open.is_empty());
                self.open.push(Turn { id, holder: Some(node), running, ..Turn::default() });
                self.turns.push((resumable, 0));
            }
            Act::Adopt => self.open.iter_mut().take(1).for_each(|turn| turn.holder = turn.holder.or(Some(node))),
            Act::Claim if head.holder == Some(node) && !head.parked => self.open[0].running = true,
            Act::Claim => {}
            Act::AskAtGate | Act::Finish | Act::Park | Act::Leave | Act::Abandon if !has_claim => return false,
            Act::AskAtGate => self.open[0].at_gate = !head.cancelled,
            Act::Finish => self.end(0, StopReason::EndTurn),
            Act::Park => {
                self.open[0].parked = head.at_gate;
                self.requeue(head.holder);
            }
            Act::Leave => self.requeue(None),
            Act::Abandon => self.lose_runner(),
            Act::Decide if !head.at_gate => return false,
            Act::Decide => (self.open[0].at_gate, self.open[0].parked) = (false, false),
            Act::CancelAll => self.cancel_all(),
            Act::WithdrawLast if self.open.last().is_some_and(|last| !last.running) => {
                self.end(self.open.len() - 1, StopReason::Error)
            }
            Act::WithdrawLast => {}
            Act::ReleaseOther => {
                self.open.iter_mut().for_each(|turn| turn.holder = turn.holder.filter(|holder| *holder == node));
                if head.running && head.holder != Some(node) {
                    self.lose_runner();
                }
            }
            Act::Close if self.closed => {}
            Act::Close => {
                self.closed = true;
                self.cancel_all();
            }
        }
        true
    }
}

fn command(act: Act, node: usize, step: usize, claim: Claim, model: &Model, session: &Session) -> Command {
    let id = |turn: Option<&Turn>| turn.map_or("none".into(), |turn| turn.id.to_string()).into();
    let head = session.state.open.first();
    let append = |events, outcome| Command::Append {
        claim: claim.clone(),
        written: head.map_or(0, |head| head.written),
        events,
        outcome,
    };
    match act {
        Act::Submit { resumable } => Command::Submit(Submission {
            create: None,
            id: model.turns.len().to_string().into(),
            input: Arc::new(TurnInput::new("go")),
            timeout_ms: None,
            fingerprint: None,
            may_repeat: false,
            profile: None,
            max_queued: MAX_QUEUED,
            resumable,
            taker: Some(Taker::default()),
            notify: None,
            steers: None,
            lodges: false,
        }),
        Act::Adopt => Command::Adopt(id(model.open.first()), Taker::default()),
        Act::Claim => Command::Claim,
        Act::AskAtGate => {
            let gate = json!({"permissionId": step.to_string(), "title": "", "kind": "gate", "gate": true});
            append(vec![Event::PermissionAsked(serde_json::from_value(gate).unwrap())], None)
        }
        Act::Finish => append(Vec::new(), Some(Box::default())),
        Act::Park => Command::Suspend(claim, Pause::Parked(Box::default())),
        Act::Leave => Command::Suspend(claim, Pause::Leaving(Box::default())),
        Act::Abandon => Command::Abandon(claim),
        Act::Decide => {
            let asked = head.and_then(|head| head.permission.as_ref());
            Command::Decide(asked.map_or("none".into(), |asked| asked.permission_id.clone()), true.into())
        }
        Act::CancelAll => Command::Cancel(None),
        Act::WithdrawLast => Command::Withdraw(id(model.open.last()), Error::agent("withdrawn")),
        Act::ReleaseOther => Command::Release((1 - node).to_string().into()),
        Act::Close => Command::Close(None),
    }
}

fn acts() -> impl Strategy<Value = Act> {
    use Act::*;
    let plain = vec![
        Adopt,
        Adopt,
        Claim,
        Claim,
        AskAtGate,
        AskAtGate,
        Finish,
        Park,
        Park,
        Leave,
        Abandon,
        Decide,
        WithdrawLast,
        ReleaseOther,
    ];
    prop_oneof![
        20 => any::<bool>().prop_map(|resumable| Submit { resumable }),
        140 => prop::sample::select(plain),
        5 => Just(CancelAll),
        1 => Just(Close),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_commands_leave_the_inbox_and_the_outcomes_that_the_model_has(script in prop::collection::vec((acts(), 0..2usize), 0..200)) {
        let id = SessionId::from("s");
        let info = serde_json::from_value(json!({"id": id, "agentId": "a", "createdAt": 0})).unwrap();
        let mut session = Session { info: Arc::new(info), state: Default::default() };
        let (mut model, mut ended, mut journal, mut epochs) = (Model::default(), Vec::new(), Vec::new(), HashSet::new());
        let mut claims = [0, 1].map(|_| Claim { turn: "none".into(), epoch: 0 });
        for (step, (act, node)) in script.into_iter().enumerate() {
            let command = command(act, node, step, claims[node].clone(), &model, &session);
            let has_claim = session.state.open.first().is_some_and(|head| head.epoch == Some(claims[node].epoch));
            let result = apply(&id, Some(session.clone()), None, command, &NodeId::from(node.to_string()), step as u64);
            prop_assert_eq!(result.is_ok(), model.act(act, node, has_claim), "{:?}", act);
            let Ok(applied) = result else { continue };

            prop_assert_eq!(applied.session.state.version - session.state.version, u64::from(applied.changed));
            prop_assert!(applied.changed || applied.session == session);
            session = applied.session;
            journal.extend(applied.entries);
            let number = |id: &str| id.parse::<usize>().unwrap();
            ended.extend(applied.finished.iter().map(|turn| (number(turn.id.as_str()), turn.outcome.as_ref().unwrap().stop_reason.clone())));
            let open: Vec<Turn> = session.state.open.iter().map(|turn| Turn {
                id: number(turn.id.as_str()),
                holder: turn.holder.as_ref().map(|holder| number(holder.as_str())),
                running: turn.epoch.is_some(),
                parked: turn.parked,
                at_gate: turn.permission.is_some(),
                cancelled: turn.cancel,
            }).collect();
            prop_assert_eq!((&open, &ended, session.state.closed), (&model.open, &model.ended, model.closed), "{:?}", act);
            if let Some((head, epoch)) = session.state.open.first().and_then(|head| Some((head, head.epoch?))) && epochs.insert(epoch) {
                claims[node] = Claim { turn: head.id.clone(), epoch };
            }
        }
        prop_assert!(journal.iter().map(|entry| entry.seq).eq(1..=session.state.seq));
        prop_assert_eq!(journal.iter().filter(|entry| matches!(entry.event, Event::Finished(_))).count(), ended.len());
    }
}
