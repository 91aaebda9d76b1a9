//! Changing several parts of a running runtime at once, or none of them.

use super::{Builder, Runtime, schedules};
use crate::{Error, Put, Result, kernel::Terms};

/// A kind of part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub enum Sort {
    Provider,
    Server,
    Agent,
    Worker,
    Recipe,
    Schedule,
}

/// One part of a runtime.
#[doc(hidden)]
pub type Item = (Sort, String);

/// Puts in the `parts`, takes out what is `gone`, and leaves the tables in this `order`, since the first agent and the
/// first provider are defaults. What is replaced or taken out stops when the last turn that uses it has ended.
pub(super) fn amend(
    runtime: &Runtime,
    parts: &dyn Fn() -> Result<Builder>,
    gone: &[Item],
    order: &[Item],
) -> Result<()> {
    let (kernel, catalog) = (&runtime.kernel, runtime.administer()?);
    let understudy = catalog.understudy();
    gone.iter().for_each(|item| _ = understudy.forget(item));
    let mut rehearsal = parts()?;
    let (mut terms, workshop) = rehearsal.take_terms()?;
    rehearsal.install_in(&understudy, Put::Replace)?;
    // `Builder::start` asks the kernel, which knows nothing of the understudy. In a cluster it may be another node's.
    let is_missing = |id: &&str| understudy.agents.get(id).is_none_or(|agent| agent.is_internal());
    if let Some(id) = terms.default_agent.as_deref().filter(is_missing)
        && !kernel.spans_machines()
    {
        return Err(Error::config(format!("defaultAgentId: there is no agent {id:?}")));
    }

    // A file that the config no longer names still holds its keys.
    let before = kernel.terms();
    let mut private = before.private.clone();
    private.hidden.extend(terms.private.hidden.drain(..).filter(|path| !before.private.hidden.contains(path)));
    terms.private = private.clone();
    // In this order, a turn that starts meanwhile finds all that its agent names.
    kernel.set_terms(Terms { private, ..Terms::clone(&before) });
    let (agents, backends): (Vec<_>, Vec<_>) =
        gone.iter().partition(|(sort, _)| matches!(sort, Sort::Agent | Sort::Worker));
    agents.into_iter().for_each(|item| _ = catalog.forget(item));
    parts()?.install_in(catalog, Put::Replace)?;
    catalog.arrange(order);
    catalog.workshop.set(workshop);
    kernel.set_terms(terms);
    backends.into_iter().for_each(|item| _ = catalog.forget(item));
    schedules::keep_all(runtime);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::WORKFLOW_AGENT;

    #[tokio::test]
    async fn a_default_agent_that_a_start_refuses_is_refused_later_too() {
        let runtime = Runtime::builder().start().await.unwrap();
        for (id, is_taken) in [("echo", true), ("nobody", false), (WORKFLOW_AGENT, false)] {
            let parts = || Runtime::builder().default_agent(id);
            assert_eq!(parts().start().await.is_ok(), is_taken, "{id}");
            assert_eq!(runtime.amend(&|| Ok(parts()), &[], &[]).is_ok(), is_taken, "{id}");
        }
    }
}
