//! The one way from a request to its decision: the rules, then what was remembered, then the caller.

use std::sync::Arc;

use super::{PermissionRequest, Turn};
use crate::{
    Decision, Error, Permission, PermissionPolicy, Result, headline,
    kernel::Footing,
    rules::{Confinement, Copied, Policy, Ruling, Verdict},
};

/// How much of a request's title a warning repeats.
pub(super) const TITLE_CHARS: usize = 200;
/// What a decision names in place of a rule.
const REMEMBERED: &str = "remembered";

impl Turn {
    /// The same turn, under the rules and the sandbox of its session and of an agent with this `footing`.
    pub(crate) fn bound_by(&self, footing: &Footing, copy: Option<Copied>) -> Result<Self> {
        let policy = footing.policy(self.session(), copy, &self.core.terms().private)?;
        Ok(self.wrapped(|wrapping| wrapping.policy = Some(Arc::new(policy))))
    }

    /// All that binds the session.
    #[doc(hidden)]
    pub fn policy(&self) -> Arc<Policy> {
        let bound = self.wrapping.as_ref().and_then(|wrapping| wrapping.policy.clone());
        bound.unwrap_or_else(|| {
            let (own, folder) = (Arc::new(PermissionPolicy::Ask.into()), self.session().folder(None));
            Arc::new(Policy { own, narrowed: Vec::new(), folder, confinement: None })
        })
    }

    /// How a program that is started for this turn must be held, if at all.
    #[doc(hidden)]
    pub fn confinement(&self) -> Option<&Confinement> {
        self.wrapping.as_ref()?.policy.as_ref()?.confinement.as_ref()
    }

    /// Tells the caller when the `output` of `what` reads as if the sandbox had stopped it. The kernel gives a program
    /// only an error number, so nothing else would.
    #[doc(hidden)]
    pub fn suspect_sandbox(&self, what: &str, output: &str) {
        if let Some(cause) = self.confinement().and_then(|confinement| confinement.suspect(output)) {
            self.warn(format!("{} was probably stopped by the sandbox{cause}", headline(what, TITLE_CHARS)));
        }
    }

    /// Decides an agent's request under the session's whole policy, asks the caller if that leaves it open, and counts
    /// the decision. A denial by a rule has its cause as the reason.
    #[doc(hidden)]
    pub async fn judge(&self, request: PermissionRequest) -> Result<Decision> {
        self.judge_in_outline(request, |request| std::future::ready(Some(request))).await
    }

    /// As [`Turn::judge`], where `complete` adds what only a person needs to see. If it cannot, that is a denial.
    pub(crate) async fn judge_in_outline<F: Future<Output = Option<PermissionRequest>>>(
        &self,
        request: PermissionRequest,
        complete: impl FnOnce(PermissionRequest) -> F,
    ) -> Result<Decision> {
        let title = headline(&request.0.title, TITLE_CHARS);
        let decision = self.decide(self.policy(), request, complete).await?;
        self.count(&title, &decision);
        Ok(decision)
    }

    /// As [`Turn::judge`] for something that Callboard would do, which does not count among the agent's requests.
    pub(crate) async fn judge_aside(&self, request: PermissionRequest) -> Result<Decision> {
        self.decide(self.policy(), request, |request| std::future::ready(Some(request))).await
    }

    /// As [`Turn::ask`], with the reason that was given.
    pub async fn decision(&self, request: PermissionRequest) -> Result<Decision> {
        // Whoever calls this wants to ask, whatever its agent's own rules would allow.
        let own = Arc::new(PermissionPolicy::Ask.into());
        let asking = Policy { own, confinement: None, ..Policy::clone(&self.policy()) };
        let title = headline(&request.0.title, TITLE_CHARS);
        let decision = self.decide(Arc::new(asking), request, |request| std::future::ready(Some(request))).await?;
        self.count(&title, &decision);
        Ok(decision)
    }

    async fn decide<F: Future<Output = Option<PermissionRequest>>>(
        &self,
        policy: Arc<Policy>,
        PermissionRequest(request): PermissionRequest,
        complete: impl FnOnce(PermissionRequest) -> F,
    ) -> Result<Decision> {
        if let Some(allow) = policy.blanket(&request.kind) {
            return Ok(allow.into());
        }
        let is_unheld = policy.is_sandboxed() && request.tool.is_some() && request.kind != "read";
        let (request, (verdict, mut grants)) = weigh(policy, request).await?;
        if is_unheld && verdict.ruling != Ruling::Deny && !verdict.is_explicit() {
            let tool = headline(&request.title, TITLE_CHARS);
            self.warn(format!("the sandbox does not hold the tool {tool:?}; name it in a rule to allow or deny it"));
        }
        // A session that goes on from another's conversation can recall its memos.
        grants.iter_mut().for_each(|grant| *grant = format!("{grant}:{}", self.session().id));
        if verdict.ruling != Ruling::Ask {
            let allow = verdict.ruling == Ruling::Allow;
            let reason = verdict.cause().filter(|_| !allow);
            return Ok(Decision { reason, rule: verdict.rule, ..allow.into() });
        }
        if let Some(decision) = self.remembered(&grants).await? {
            return Ok(decision);
        }
        let Some(PermissionRequest(request)) = complete(PermissionRequest(request)).await else {
            return Ok(false.into());
        };
        let decision = self.put_for(request, &grants, None, Some(self.patience_ms())).await?;
        if decision.is_unanswered() {
            self.note_unanswered();
        }
        Ok(decision)
    }

    /// An approval, if each of `grants` was given in this session.
    pub(super) async fn remembered(&self, grants: &[String]) -> Result<Option<Decision>> {
        for grant in grants {
            if self.recall(grant).await?.is_none() {
                return Ok(None);
            }
        }
        Ok((!grants.is_empty()).then(|| Decision { rule: Some(REMEMBERED.to_owned()), ..true.into() }))
    }

    /// Counts a request that the agent's own policy decided, so that the result shows a denial.
    pub fn decided(&self, title: &str, allow: bool) {
        self.count(title, &allow.into());
    }

    fn count(&self, title: &str, decision: &Decision) {
        let mut state = self.live.state();
        state.was_allowed |= decision.allow;
        let was_allowed = state.was_allowed;
        drop(state);
        self.live.amend(|outcome| {
            outcome.denied += u32::from(!decision.allow);
            outcome.denied_all = !was_allowed;
        });
        if !decision.allow {
            let cause = decision.rule.as_ref().and(decision.reason.as_ref());
            let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
            self.warn(format!("permission for {:?} was denied{cause}", headline(title, TITLE_CHARS)));
        }
    }
}

async fn weigh(policy: Arc<Policy>, request: Permission) -> Result<(Permission, (Verdict, Vec<String>))> {
    let is_light = request.command.is_none() && request.paths.is_empty();
    let weighing = move || {
        let weighed = policy.weigh(&request);
        (request, weighed)
    };
    if is_light {
        return Ok(weighing());
    }
    tokio::task::spawn_blocking(weighing).await.map_err(|error| Error::internal(error.to_string()))
}
