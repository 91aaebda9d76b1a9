//! The provider that a turn is using, and those that may take over. One that took over keeps the turn.

use std::{sync::Arc, time::Duration, vec};

use super::{
    Fallback, ModelAgent, Providers,
    backend::Backend,
    call::Target,
    round::{Failed, Round, Said},
};
use crate::{Error, Reason, Result, RuntimeParams, Turn, Use};

/// The longest pause that a call sits out, and the longest when another provider could take over.
const PATIENCE: Duration = Duration::from_secs(60);
const PATIENCE_WITH_FALLBACK: Duration = Duration::from_secs(5);

pub(super) struct Chain<'a> {
    settings: &'a ModelAgent,
    params: RuntimeParams,
    target: Result<Target>,
    /// Looked up at the start, since a provider may be replaced while the turn runs.
    rest: vec::IntoIter<(Arc<Backend>, Option<String>)>,
}

impl<'a> Chain<'a> {
    pub async fn new(
        settings: &'a ModelAgent,
        providers: &Providers,
        (backend, model): (Arc<Backend>, Option<&String>),
        params: RuntimeParams,
        turn: &Turn,
    ) -> Self {
        let usable = |fallback: &Fallback| {
            let (id, model) = fallback.parts();
            let backend = providers.find(id)?;
            let model = model.or(backend.first_model()).cloned();
            model
                .as_ref()
                .is_none_or(|model| turn.input().reach().allows(Use::Model, model))
                .then_some((backend, model))
        };
        let rest: Vec<_> = settings.fallback.iter().filter_map(usable).collect();
        let target = Target::new(backend, model, &params, settings.compaction, turn).await;
        Self { settings, params, target, rest: rest.into_iter() }
    }

    pub async fn ask(&mut self, round: &Round) -> Result<Said> {
        loop {
            let patience = if self.rest.len() > 0 { PATIENCE_WITH_FALLBACK } else { PATIENCE };
            let Failed { error, has_text, .. } = match &mut self.target {
                Ok(target) => match target.ask(round, patience).await {
                    Ok(said) => return Ok(said),
                    Err(failed) => failed,
                },
                Err(error) => error.clone().into(),
            };
            let Some((backend, model)) = self.next().filter(|_| another_may_serve(&error) && !has_text) else {
                return Err(error);
            };
            round.turn.warn(format!("provider {:?} took over, because {error}", backend.id));
            if self.target.as_ref().is_ok_and(|failed| failed.backend.id != backend.id)
                && self.params.provider_specific.take().is_some()
            {
                round.turn.warn("providerSpecific was left out, because it was meant for the provider that failed");
            }
            let compaction = self.settings.compaction;
            self.target = Target::new(backend, model.as_ref(), &self.params, compaction, &round.turn).await;
        }
    }

    /// The next fallback that is not what has just failed.
    fn next(&mut self) -> Option<(Arc<Backend>, Option<String>)> {
        self.rest.find(|(backend, model)| {
            let same = |failed: &Target| {
                failed.backend.id == backend.id && model.as_ref().is_none_or(|model| *model == failed.model)
            };
            !self.target.as_ref().is_ok_and(same)
        })
    }
}

/// An outage, spent credit and a retired model all come unasked. A bad key or request is for the user to mend.
fn another_may_serve(error: &Error) -> bool {
    error.is_retryable() || error.is(Reason::QuotaExhausted) || error.is(Reason::NotFound)
}
