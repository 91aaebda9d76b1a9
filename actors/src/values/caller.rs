//! Who makes a call, and what that one may see, use and spend.

use std::sync::Arc;

use super::{Quota, Reach, Reason, Result, SessionInfo};

/// On whose behalf a [`Runtime`](crate::Runtime) handle acts. The default is a local caller that sees everything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Caller {
    pub(crate) name: Option<String>,
    admin: bool,
    pub(crate) remote: bool,
    pub(crate) paged: bool,
    pub(crate) is_model: bool,
    pub(crate) quota: Quota,
    pub(crate) traceparent: Option<Arc<str>>,
    pub(crate) reach: Option<Arc<Reach>>,
}

impl Caller {
    /// A caller that sees only the sessions created under this name.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..Self::default() }
    }

    /// Lets a named caller see every session, and add, replace, restart and remove agents and backends.
    #[must_use]
    pub fn admin(self) -> Self {
        Self { admin: true, ..self }
    }

    /// Marks the caller as being on another machine: its `files` and `cwd` must be inside the roots, even if there
    /// are none.
    #[must_use]
    pub fn remote(self) -> Self {
        Self { remote: true, ..self }
    }

    /// Bounds what it runs and spends. Callers of one name share a count, in every process on the store.
    #[must_use]
    pub fn with_quota(self, quota: Quota) -> Self {
        Self { quota: quota.finite(), ..self }
    }

    /// Bounds what it may use.
    #[must_use]
    pub fn within(self, reach: Reach) -> Self {
        Self { reach: (reach != *Reach::ALL).then(|| reach.into()), ..self }
    }

    /// Cuts the text of turns into pages of `limits.maxResultChars`.
    #[must_use]
    pub fn paged(self) -> Self {
        Self { paged: true, ..self }
    }

    /// Marks the caller as a model, which may not make the decisions that are reserved for a person.
    #[must_use]
    pub fn model(self) -> Self {
        Self { is_model: true, ..self }
    }

    /// Puts a W3C `traceparent` on the spans of the turns it starts. One that is malformed is ignored.
    #[must_use]
    pub fn traced(self, traceparent: &str) -> Self {
        let fields = traceparent
            .split('-')
            .map(|field| field.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(field.len()));
        if fields.eq([2, 32, 16, 2].map(Some)) { Self { traceparent: Some(traceparent.into()), ..self } } else { self }
    }

    /// Its name, if it has one.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The one name whose sessions it sees, unless it sees all.
    pub fn only(&self) -> Option<&str> {
        self.name.as_deref().filter(|_| !self.admin)
    }

    /// Refuses a named caller that is no admin. `deed` ends the sentence "only an admin may".
    #[doc(hidden)]
    pub fn check_admin(&self, deed: &str) -> Result<()> {
        let refusal = |name| {
            Reason::AdminOnly.error(format!("the caller {name:?} is not an admin, and only an admin may {deed}"))
        };
        self.only().map_or(Ok(()), |name| Err(refusal(name)))
    }

    pub(crate) fn reach(&self) -> &Reach {
        self.reach.as_deref().unwrap_or(Reach::ALL)
    }

    /// How the journal names it.
    #[doc(hidden)]
    pub fn label(&self) -> &str {
        self.name.as_deref().unwrap_or(if self.remote { "remote" } else { "local" })
    }

    pub(crate) fn sees(&self, session: &SessionInfo) -> bool {
        self.only().is_none_or(|name| session.principal.as_deref() == Some(name))
    }
}
