//! What a worker's turn spends.
//!
//! Workers give their tokens only when a turn is over. Until then some give the size of their context, which is what
//! the latest call of the model read and wrote. The sum of those is a lower bound that a budget or a quota can act on.

use super::Cost;
use crate::{Turn, Usage};

#[derive(Default)]
pub(super) struct Meter {
    /// The tokens that the worker itself reported.
    pub usage: Option<Usage>,
    pub session_cost: Option<Cost>,
    cost_before: Option<Cost>,
    cost_reported: bool,
    /// Tokens that were charged ahead of the worker's own count.
    advance: u64,
    /// The context of the model's current call.
    context: u64,
    last_context: Option<u64>,
    /// The worker went on after reporting its context, so a budget could have stopped it.
    is_live: bool,
}

impl Meter {
    pub fn new(cost_before: Option<Cost>) -> Self {
        Self { session_cost: cost_before.clone(), cost_before, ..Self::default() }
    }

    pub fn worked(&mut self) {
        self.is_live |= self.last_context.is_some();
    }

    /// A tool's result goes to a new call of the model, which reads the whole context again.
    pub fn tool_ended(&mut self) {
        self.context = 0;
    }

    /// Claude's summing-up, which comes with the cost, repeats the context of its last call.
    pub fn context(&mut self, turn: &Turn, tokens: u64, is_summary: bool) {
        if self.last_context.replace(tokens) == Some(tokens) && is_summary {
            return;
        }
        let more = tokens.saturating_sub(std::mem::replace(&mut self.context, tokens));
        turn.anticipate(more);
        if more > 0 && turn.tokens_left().is_some() {
            self.advance = self.advance.saturating_add(more);
            turn.account(Usage::new(more, 0), None);
        }
    }

    pub fn tokens(&mut self, turn: &Turn, usage: Usage) {
        *self.usage.get_or_insert_default() += usage;
        // A worker that has named its own price is not priced again from the config.
        let is_priced = self.cost_reported && self.session_cost.as_ref().is_some_and(Cost::is_usd);
        let cost = if is_priced { None } else { turn.price_of(usage, None) };
        let advance = std::mem::take(&mut self.advance);
        self.context = 0;
        let output = usage.output_tokens.saturating_sub(advance.saturating_sub(usage.input_tokens));
        let input_tokens = usage.input_tokens.saturating_sub(advance);
        turn.account(Usage { input_tokens, output_tokens: output, ..usage }, cost);
    }

    pub fn cost(&mut self, turn: &Turn, of_session: Cost) {
        let more = spent(self.session_cost.as_ref(), &of_session);
        if more.is_usd() && more.amount > 0.0 {
            turn.account(Usage::default(), Some(more.amount));
        }
        (self.session_cost, self.cost_reported) = (Some(of_session), true);
    }

    pub fn turn_cost(&self) -> Option<Cost> {
        self.session_cost.as_ref().filter(|_| self.cost_reported).map(|now| spent(self.cost_before.as_ref(), now))
    }

    /// Says how a turn that ran to its end stands with its budget.
    pub fn conclude(&self, turn: &Turn, worker: &str) {
        if turn.tokens_left().is_some() && !self.is_live {
            turn.warn(format!(
                "worker {worker:?} reported no tokens while it worked, so budget.maxTokens could not stop it"
            ));
        }
        if turn.is_over_budget() {
            turn.warn(format!("worker {worker:?} had finished when it reported that the budget was spent"));
        }
    }
}

impl Cost {
    fn is_usd(&self) -> bool {
        self.currency.eq_ignore_ascii_case("USD")
    }
}

/// Workers report the cost of the whole session. One that has fallen was counted anew after a restart.
fn spent(before: Option<&Cost>, now: &Cost) -> Cost {
    let before = before.filter(|before| before.currency == now.currency && before.amount <= now.amount);
    let amount = now.amount - before.map_or(0.0, |before| before.amount);
    Cost { amount: (amount * 1e9).round() / 1e9, currency: now.currency.clone() }
}
