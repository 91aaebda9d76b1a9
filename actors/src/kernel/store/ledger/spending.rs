//! What a command adds to the usage record.

use super::Ledger;
use crate::{
    headline,
    kernel::store::{Account, Amount, second_of},
};

/// A worker names its model as it likes.
const MODEL_CHARS: usize = 200;

impl Ledger<'_> {
    pub(super) fn tally(&mut self, model: Option<&str>, amount: Amount) {
        if amount == Amount::default() {
            return;
        }
        let model = headline(model.unwrap_or_default(), MODEL_CHARS);
        if let Some((_, sum)) = self.tallies.iter_mut().find(|(account, _)| account.model == model) {
            return *sum += amount;
        }

        let (caller, agent_id) = (self.info.principal.clone().unwrap_or_default(), self.info.agent_id.clone());
        self.tallies.push((Account { caller, at: second_of(self.now), agent_id, model }, amount));
    }

    /// Counts what the running turn has spent itself.
    pub(super) fn charge(&mut self, model: Option<&str>, amount: Amount) {
        **self.state.open[0].tallied.get_or_insert_default() += amount;
        self.tally(model, amount);
    }
}
