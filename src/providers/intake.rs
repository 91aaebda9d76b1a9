//! Where every format's decoder puts what it reads. On the way to the [`Answer`], tags are sorted out of the text and
//! usage gets its price.

use callboard_actors::{StopReason, Usage, model::Answer};

use super::{
    tariff::{Bill, Tariff},
    think_tags::{Sorted, ThinkTags},
};
use crate::wire::Secrets;

/// A longer name is no model's.
const MAX_NAME_BYTES: usize = 256;
const MAX_REASON_CHARS: usize = 600;

pub(super) struct Intake<'a> {
    /// For all but text and usage.
    pub answer: &'a mut Answer,
    tariff: Option<&'a Tariff>,
    secrets: &'a Secrets,
    model: &'a str,
    /// The service's own name for the model.
    served: Option<String>,
    tags: ThinkTags,
    /// The tokens and the cost of the requests that this one goes on from, and then with this one.
    earlier: (Usage, Option<f64>),
    total: (Usage, Option<f64>),
}

impl<'a> Intake<'a> {
    pub(super) fn new(
        answer: &'a mut Answer,
        tariff: Option<&'a Tariff>,
        secrets: &'a Secrets,
        model: &'a str,
    ) -> Self {
        let (served, tags, earlier, total) = Default::default();
        Self { answer, tariff, secrets, model, served, tags, earlier, total }
    }

    pub(super) fn write(&mut self, text: &str) {
        self.tags.push(text, &mut |piece| match piece {
            Sorted::Thought(text) => self.answer.think(text),
            Sorted::Answer(text) => self.answer.write(text),
        });
    }

    pub(super) fn served_by(&mut self, name: &str) {
        if self.served.is_none() && (1..=MAX_NAME_BYTES).contains(&name.len()) {
            self.served = Some(name.to_owned());
        }
    }

    /// Sets what this request has used so far.
    pub(super) fn bill(&mut self, bill: Bill) {
        let (mut usage, earlier_cost) = self.earlier;
        usage += bill.usage;
        let cost = self.tariff.and_then(|tariff| tariff.cost(self.model, self.served.as_deref(), &bill));
        self.total = (usage, cost.map(|cost| cost + earlier_cost.unwrap_or_default()));
        self.answer.usage(usage);
        self.total.1.into_iter().for_each(|cost| self.answer.cost(cost));
    }

    /// Passes on the service's `reason` for stopping an answer or a prompt.
    pub(super) fn stopped_because(&mut self, reason: &str) {
        if !reason.trim().is_empty() {
            let reason = self.secrets.quote(reason.trim(), MAX_REASON_CHARS);
            self.answer.warn(format!("the provider stopped this turn, and gave as its reason: {reason}"));
        }
    }

    /// Gets ready for one more request, which goes on with the same answer. Returns the tokens written so far.
    pub(super) fn go_on(&mut self) -> u64 {
        self.earlier = self.total;
        self.answer.usage_is_summed();
        self.total.0.output_tokens
    }

    pub(super) fn finish(self, stop: &StopReason) {
        self.answer.write(&self.tags.finish(*stop != StopReason::EndTurn));
    }
}
