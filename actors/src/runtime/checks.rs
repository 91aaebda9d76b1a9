//! Where a recipe's check runs.

use super::Catalog;
use crate::{
    Check, Reason, Result, SessionId, SessionInfo, Turn,
    rules::Copied,
    workspace::{CheckInput, Ran, UNAPPLIED},
};

/// Runs the check `name` on the files of `session`, which has ended, or else in the folder of `turn`.
pub(super) async fn run(
    catalog: &Catalog,
    turn: &Turn,
    name: &str,
    input: CheckInput,
    session: Option<&SessionId>,
) -> Result<Ran> {
    let workshop = catalog.workshop.get();
    let (checks, check) = (workshop.checks()?, Check::from(name));
    let Some(id) = session else {
        return checks.run(&check, &turn.session().folder(None), input, turn.confinement()).await;
    };
    let kernel = catalog.kernel.upgrade()?;
    let info = kernel.visible(id).await?.info;
    let absent =
        || Reason::NoWorkspace.error(format!("the files of session {id} were discarded, or are on another machine"));
    let footing = catalog.agents.get(&info.agent_id).ok_or_else(absent)?.footing();
    let folder = info.folder(footing.folder.as_deref());
    // The check runs what the agent wrote, so it is held as the agent was.
    let held =
        |info: &SessionInfo, copy| footing.policy(info, copy, &kernel.terms().private).map(|policy| policy.confinement);
    if info.workspace.is_shared() {
        return checks.run(&check, &folder, input, held(&info, None)?.as_ref()).await;
    }
    let (copies, copy) = (workshop.copies()?, info.copy());
    // Opening a copy that is not there would make a new one, and the check would pass on files that nobody worked on.
    copies.files(copy, &[]).await?.ok_or_else(absent)?;
    if !copies.has_unapplied(copy).await? {
        // Its close removes a copy with no changes, and must not do that under the check.
        kernel.close_fully(id).await?;
    }
    let copied = Copied { top: copies.path(copy), objects: copies.objects(copy), original: folder.clone() };
    let inside = copies.open_within(copy, &folder, held(&info, Some(copied.clone()))?.as_ref()).await?;
    let moved = SessionInfo { cwd: Some(inside.clone()), ..SessionInfo::clone(&info) };
    let ran = checks.run(&check, &inside, input, held(&moved, Some(copied))?.as_ref()).await;
    // The check may have changed files itself.
    kernel.labels(id).set(UNAPPLIED, !copies.release(copy).await?).await?;
    ran
}
