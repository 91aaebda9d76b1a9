//! The budget of a step that calls a recipe. That recipe runs within its caller's turn, so the kernel knows nothing of
//! it: each agent in it is given what is left.

use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::{Budget, Outcome, Result, Turn, Usage, lock};

pub(super) struct Purse {
    /// Where the journal has what was spent, since the turn may be parked or lose its process.
    memo: String,
    budget: Budget,
    spent: Mutex<(Usage, f64)>,
    outer: Option<Arc<Purse>>,
}

impl Purse {
    /// The purse of the work named `key`. As with any step's budget, a further turn of the run has it anew.
    pub async fn open(turn: &Turn, key: &str, budget: Budget, outer: Option<Arc<Self>>) -> Result<Option<Arc<Self>>> {
        if budget.is_empty() {
            return Ok(outer);
        }
        let memo = format!("spent:{}:{key}", turn.id());
        let spent = turn.recall(&memo).await?.and_then(|spent| serde_json::from_value(spent).ok());
        Ok(Some(Arc::new(Self { memo, budget, spent: Mutex::new(spent.unwrap_or_default()), outer })))
    }

    /// `budget`, cut down to what this purse and those around it have left.
    pub fn bound(&self, budget: Budget) -> Budget {
        self.chain().fold(budget, |budget, purse| {
            let (usage, cost_usd) = *lock(&purse.spent);
            budget.within(purse.budget.less(usage, cost_usd))
        })
    }

    pub fn is_empty(&self) -> bool {
        self.bound(Budget::default()).is_spent(Usage::default(), 0.0)
    }

    pub fn pay(&self, turn: &Turn, outcome: &Outcome) {
        for purse in self.chain() {
            let mut spent = lock(&purse.spent);
            spent.0 += outcome.usage.unwrap_or_default();
            spent.1 += outcome.cost_usd.unwrap_or_default();
            turn.remember(&purse.memo, json!(*spent));
        }
    }

    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |purse| purse.outer.as_deref())
    }
}
