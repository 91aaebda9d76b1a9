//! Tokens and cost. What a child spends counts at once against every turn above it.

use std::sync::Arc;

use super::{Live, Turn};
use crate::{Event, StopReason, TurnId, Usage};

impl Turn {
    /// Adds to the turn's token count and, if the model named by [`Turn::answered_by`] has a price, to its cost.
    /// A turn whose budget this spends is stopped.
    pub fn add_usage(&self, usage: Usage) {
        let (provider, model) = {
            let draft = &self.live.state().draft;
            (draft.provider.clone(), draft.model.clone())
        };
        let qualified = provider.zip(model.as_ref()).map(|(provider, model)| format!("{provider}/{model}"));
        let price = qualified.iter().chain(&model).find_map(|name| self.core.settings.prices.get(name));
        for live in self.family().filter(|live| price.is_none() && live.budget.max_cost_usd.is_some()) {
            let unpriced = model.as_deref().unwrap_or(&self.session().agent_id);
            live.warn(format!(
                "budget.maxCostUsd does not count {unpriced:?}, which is not under \"prices\" in the config"
            ));
        }
        self.spend(usage, price.map(|price| price.of(usage)));
    }

    /// The tokens that the tightest budget over this turn has left.
    pub fn tokens_left(&self) -> Option<u64> {
        self.family().filter_map(|live| live.budget.tokens_left(live.state().draft.usage.unwrap_or_default())).min()
    }

    pub(crate) fn spend(&self, usage: Usage, cost_usd: Option<f64>) {
        for live in self.family() {
            let mut spent = false;
            live.amend(|outcome| {
                outcome.spend(usage, cost_usd);
                spent = live.budget.is_spent(outcome.usage.unwrap_or_default(), outcome.cost_usd.unwrap_or_default());
            });
            live.record(Event::Usage { usage, cost_usd });
            if spent {
                live.stop(Ok(StopReason::Budget));
            }
        }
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
