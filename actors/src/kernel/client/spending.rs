//! Reading the usage record, and refusing work that is past a quota.

use std::collections::BTreeMap;

use super::Kernel;
use crate::{
    Error, Reason, Result, SessionId, UsageBy, UsageQuery, UsageReport, UsageRow,
    kernel::store::{Account, Amount, second_of},
};

impl Kernel {
    pub async fn usage(&self, UsageQuery { by, since }: UsageQuery) -> Result<UsageReport> {
        let only = self.caller.only().map(str::to_owned);
        let tallies =
            self.read(|core| async move { core.store.usage(only.as_deref(), second_of(since)).await }).await?;
        let mut sums = BTreeMap::<_, Amount>::new();
        for (account, amount) in tallies {
            *sums.entry(key(account, by)).or_default() += amount;
        }
        let row = |(key, Amount { turns, input_tokens, output_tokens, cost_usd })| {
            // What is below a billionth comes from adding, and not from any price.
            UsageRow { key, turns, input_tokens, output_tokens, cost_usd: (cost_usd * 1e9).round() / 1e9 }
        };
        let mut rows: Vec<_> = sums.into_iter().map(row).collect();
        if by != UsageBy::Day {
            rows.sort_by(|a, b| b.cost_usd.total_cmp(&a.cost_usd));
        }
        Ok(UsageReport { rows })
    }

    /// A session's owner pays for its turns, so a caller would escape its quota in another's.
    pub(super) async fn check_payer(&self, id: &SessionId) -> Result<()> {
        if self.caller.quota.is_empty() || self.visible(id).await?.info.principal == self.caller.name {
            return Ok(());
        }
        let message =
            format!("a caller with a quota cannot prompt another's session; follow up {id} with fromSessionId");
        Err(Reason::NotAllowed.error(message).at(id, None))
    }

    /// The store has the last word on `maxConcurrent`. This spares it most refusals, and the hooks that come before.
    pub(super) async fn check_quota(&self, needs_place: bool) -> Result<()> {
        let (quota, name) = (self.caller.quota, self.caller.name.clone());
        let checking = self.read(|core| async move {
            if let Some(wallet) = quota.max_cost_usd_per_day.map(|most| core.wallet(name.as_deref(), most)) {
                wallet.read().await?;
                wallet.check()?;
            }
            if let Some(most) = quota.max_concurrent.filter(|_| needs_place)
                && core.store.load(name.as_deref().unwrap_or_default()).await? >= most
            {
                return Err(Error::too_many_turns(most));
            }
            Ok(())
        });
        checking.await
    }
}

fn key(Account { caller, at, agent_id, model }: Account, by: UsageBy) -> String {
    let or = |name: String, absent: &str| if name.is_empty() { absent.to_owned() } else { name };
    match by {
        UsageBy::Agent => agent_id,
        UsageBy::Model => or(model, "none"),
        UsageBy::Caller => or(caller, "local"),
        UsageBy::Day => {
            let time = i64::try_from(at).ok().and_then(|at| jiff::Timestamp::from_millisecond(at).ok());
            time.unwrap_or_default().strftime("%Y-%m-%d").to_string()
        }
    }
}
