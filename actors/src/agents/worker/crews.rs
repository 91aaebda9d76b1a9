//! A worker's processes, kept apart by what binds them. A sandbox holds a whole process, and so does what makes an
//! agent ask, so sessions with different bounds never share one.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::SystemTime,
};

use futures::future::join_all;

use super::{WorkerSpec, instance::Instance};
use crate::{
    BackendKind, Error, Result,
    link::Link,
    lock,
    rules::{Confinement, Policy},
    supervision::{Child, Children},
};

/// Besides the first: crews in all, those kept for their open sessions, and those kept in case their bounds recur.
const MAX_CREWS: usize = 256;
const KEPT_RESTING: usize = 16;
const KEPT_VACANT: usize = 2;

/// The instances that work under the same bounds. Dropping it stops them.
pub(super) struct Crew {
    terms: Terms,
    pub instances: Vec<Arc<Instance>>,
    /// The turns that run on each.
    pub running: Mutex<Vec<usize>>,
    children: Vec<Child>,
}

/// As much of a policy as binds a process.
#[derive(PartialEq)]
struct Terms {
    policy: Arc<Policy>,
    /// A file to hide that has been made or replaced since a process started is not hidden from it.
    births: Vec<Option<SystemTime>>,
}

impl Terms {
    fn of(policy: &Policy) -> Self {
        let mut policy = policy.clone();
        if !policy.is_sandboxed() {
            policy.folder.clear();
            policy.confinement.iter_mut().for_each(|it| (it.folder, it.copy) = Default::default());
        }
        let births = policy.confinement.as_ref().filter(|_| policy.is_sandboxed()).map(Confinement::births);
        Self { policy: Arc::new(policy), births: births.unwrap_or_default() }
    }
}

pub(super) struct Crews {
    spec: Arc<WorkerSpec>,
    supervisor: Children,
    /// For sessions as the worker is configured. It is always listed in health, and only it may start eagerly.
    pub first: Arc<Crew>,
    /// The one used last comes first. There are none once the worker has been removed.
    others: Mutex<Option<Vec<Arc<Crew>>>>,
    numbered: AtomicUsize,
}

impl Crews {
    pub fn start(supervisor: &Children, spec: Arc<WorkerSpec>, policy: &Policy) -> Self {
        let first = Arc::new(Crew::start(supervisor, &spec, Terms::of(policy), 0));
        let numbered = first.instances.len().into();
        Self { spec, supervisor: supervisor.clone(), first, others: Mutex::new(Some(Vec::new())), numbered }
    }

    /// The crew for `policy`. It is not stopped while the result is held.
    pub fn under(&self, policy: &Policy) -> Result<Arc<Crew>> {
        let terms = Terms::of(policy);
        if terms == self.first.terms {
            return Ok(self.first.clone());
        }
        let mut others = lock(&self.others);
        let others = others.as_mut().ok_or_else(Error::shutting_down)?;
        let crew = match others.iter().position(|crew| crew.terms == terms) {
            Some(index) => others.remove(index),
            None if others.len() == MAX_CREWS => {
                let busy = format!("worker {:?} is working under {MAX_CREWS} different bounds", self.spec.id);
                return Err(Error::overloaded(format!("{busy}; try again when some are done")));
            }
            None => {
                let number = self.numbered.fetch_add(self.first.instances.len(), Ordering::Relaxed);
                Arc::new(Crew::start(&self.supervisor, &self.spec, terms, number))
            }
        };
        others.insert(0, crew.clone());
        thin(others);
        Ok(crew)
    }

    pub fn instances(&self) -> Vec<Arc<Instance>> {
        let others = lock(&self.others);
        [&self.first].into_iter().chain(others.iter().flatten()).flat_map(|crew| crew.instances.clone()).collect()
    }

    /// Stops those that are no longer worth their memory.
    pub fn thin(&self) {
        lock(&self.others).iter_mut().for_each(thin);
    }

    pub async fn stop(&self) {
        let others = lock(&self.others).take().unwrap_or_default();
        let children: Vec<_> = others.iter().chain([&self.first]).flat_map(|crew| &crew.children).collect();
        join_all(children.into_iter().map(Child::stop)).await;
    }
}

fn thin(crews: &mut Vec<Arc<Crew>>) {
    let (mut resting, mut vacant) = (0.., 0..);
    crews.retain(|crew| match &crew.terms.policy.confinement {
        _ if Arc::strong_count(crew) > 1 => true,
        _ if crew.instances.iter().any(|instance| instance.idle_sessions() > 0) => resting.next() < Some(KEPT_RESTING),
        // No other session will work in that copy.
        Some(confinement) if confinement.copy.is_some() => false,
        // A fresh try may find the fault mended.
        _ => !crew.instances.iter().any(|instance| instance.is_unavailable()) && vacant.next() < Some(KEPT_VACANT),
    });
}

impl Crew {
    /// Its instances are numbered from `first`, for health reports.
    fn start(supervisor: &Children, spec: &WorkerSpec, terms: Terms, first: usize) -> Self {
        let instance = |index: usize| {
            let monitor = supervisor.monitor(BackendKind::Worker, &spec.id);
            monitor.update(|status| status.instance = (spec.instances > 1 || first > 0).then_some(first + index));
            Arc::new(Instance::new(Link::new(monitor), spec.dialer.clone(), terms.policy.clone()))
        };
        let instances: Vec<_> = (0..spec.instances.max(1)).map(instance).collect();
        let mut options = spec.link.clone();
        options.eager &= first == 0;
        let start = |one: &Arc<Instance>| one.link.supervise(supervisor, one.clone(), options.clone());
        let children = instances.iter().map(start).collect();
        Self { terms, running: Mutex::new(vec![0; instances.len()]), instances, children }
    }
}
