//! Tokens and cost. What a child spends counts at once against every turn above it.

use std::sync::Arc;

use super::{Live, Turn};
use crate::{Event, Price, Result, StopReason, TurnId, Usage, kernel::store::Amount};

impl Turn {
    /// Adds to the turn's token count and, if the model named by [`Turn::answered_by`] has a price, to its cost.
    /// A turn whose budget this spends is stopped, and so is one whose caller's quota was spent before.
    pub fn add_usage(&self, usage: Usage) {
        self.enforce_quota();
        self.spend(usage, self.price_of(usage, None));
    }

    /// The config's price for the model that is answering.
    pub(crate) fn price(&self) -> Option<Price> {
        let terms = self.core.terms();
        let prices = Some(&terms.prices).filter(|prices| !prices.is_empty())?;
        let draft = &self.live.state().draft;
        let model = draft.model.as_ref()?;
        let qualified = draft.provider.as_ref().and_then(|provider| prices.get(&format!("{provider}/{model}")));
        qualified.or(prices.get(model)).copied()
    }

    /// What `usage` costs by the config, or else as `quoted` by the provider. A budget in dollars is warned if
    /// neither says.
    pub(crate) fn price_of(&self, usage: Usage, quoted: Option<f64>) -> Option<f64> {
        let cost = self.price().map(|price| price.of(usage)).or(quoted);
        for live in self.family().filter(|live| cost.is_none() && live.budget().max_cost_usd.is_some()) {
            let unpriced = self.live.state().draft.model.clone().unwrap_or_else(|| self.session().agent_id.clone());
            live.warn(format!(
                "budget.maxCostUsd does not count {unpriced:?}, which is not under \"prices\" in the config"
            ));
        }
        if cost.is_none() && self.input.quota.max_cost_usd_per_day.is_some() {
            let unpriced = self.live.state().draft.model.clone().unwrap_or_else(|| self.session().agent_id.clone());
            self.warn(format!(
                "maxCostUsdPerDay does not count {unpriced:?}, which is not under \"prices\" in the config"
            ));
        }
        cost
    }

    /// Gives a turn that has no budget what the session's earlier turns left of theirs.
    pub(crate) async fn carry_budget(&self) -> Result<()> {
        let left = self.transcript().await?.budget_left;
        if self.live.budget.set(left).is_ok() {
            stop_if_spent(&self.live);
        }
        Ok(())
    }

    /// The tokens that the tightest budget over this turn has left.
    pub fn tokens_left(&self) -> Option<u64> {
        self.family().filter_map(|live| live.budget().tokens_left(live.state().draft.usage.unwrap_or_default())).min()
    }

    pub(crate) fn spend(&self, usage: Usage, cost_usd: Option<f64>) {
        self.account(usage, cost_usd);
        self.family().for_each(stop_if_spent);
    }

    /// Counts what a child has spent in another process, where it went into the usage record.
    pub(super) fn spend_for_child(&self, usage: Usage, cost_usd: Option<f64>) {
        self.family().for_each(|live| live.spend(usage, cost_usd, None, true));
        self.family().for_each(stop_if_spent);
    }

    /// Counts what was spent, and stops nothing.
    pub(crate) fn account(&self, usage: Usage, cost_usd: Option<f64>) {
        let amount = Amount::of(usage, cost_usd);
        self.wallet().inspect(|wallet| wallet.pay(amount.cost_usd));
        let model = {
            let mut state = self.live.state();
            state.own += amount;
            if cost_usd.is_some() {
                state.owed_usd = 0.0;
            }
            state.draft.model.clone()
        };
        for (depth, live) in self.family().enumerate() {
            live.spend(usage, cost_usd, model.clone(), depth > 0);
        }
    }

    /// Whether this turn or one above it has spent its budget, or its caller's quota.
    pub(crate) fn is_over_budget(&self) -> bool {
        self.family().any(is_spent) || self.is_over_quota()
    }

    pub(crate) fn enforce_budgets(&self) {
        self.family().for_each(stop_if_spent);
        self.enforce_quota();
    }

    /// For a turn that has finished its work, and so keeps its own ending.
    pub(crate) fn enforce_budgets_above(&self) {
        self.family().skip(1).for_each(stop_if_spent);
    }

    /// The top-level turn that this one works for, which may be itself.
    pub(crate) fn root(&self) -> &TurnId {
        self.family().last().map_or(self.id(), |live| &live.id)
    }

    /// This turn and those above it.
    pub(super) fn family(&self) -> impl Iterator<Item = &Arc<Live>> {
        std::iter::successors(Some(&self.live), |live| live.parent.as_ref())
    }
}

impl Live {
    fn spend(&self, usage: Usage, cost_usd: Option<f64>, model: Option<String>, delegated: bool) {
        self.amend(|outcome| outcome.spend(usage, cost_usd));
        self.record(Event::Usage { usage, cost_usd, model, delegated });
    }
}

fn is_spent(live: &Arc<Live>) -> bool {
    let state = live.state();
    let (usage, cost_usd) = (state.draft.usage.unwrap_or_default(), state.draft.cost_usd.unwrap_or_default());
    !state.sealed && live.budget().is_spent(usage, cost_usd)
}

fn stop_if_spent(live: &Arc<Live>) {
    if is_spent(live) {
        live.stop(Ok(StopReason::Budget));
    }
}
