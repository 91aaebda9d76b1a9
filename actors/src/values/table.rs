//! Things by id, in the order they were added.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicU64, Ordering},
};

use indexmap::{IndexMap, map::Entry};

use super::lock;

/// A table that may change while it is in use. Whoever has looked an entry up keeps it until they are done.
pub(crate) struct Table<T: ?Sized> {
    entries: Mutex<IndexMap<String, Arc<T>>>,
    edition: AtomicU64,
}

impl<T: ?Sized> Default for Table<T> {
    fn default() -> Self {
        Self { entries: Mutex::default(), edition: AtomicU64::default() }
    }
}

/// What to do about an entry that has the id already.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Put {
    Add,
    Replace,
}

impl<T: ?Sized> Clone for Table<T> {
    fn clone(&self) -> Self {
        Self { entries: lock(&self.entries).clone().into(), edition: AtomicU64::default() }
    }
}

impl<T: ?Sized> Table<T> {
    /// Adds what `make` gives, and returns true, unless the id is taken. Only then does `make` run.
    #[must_use]
    pub fn add(&self, id: &str, make: impl FnOnce() -> Arc<T>) -> bool {
        self.change(|entries| match entries.entry(id.to_owned()) {
            Entry::Vacant(place) => Some(place.insert(make())).is_some(),
            Entry::Occupied(_) => false,
        })
    }

    /// As [`Self::add`] or [`Self::replace`].
    #[must_use]
    pub fn put(&self, id: &str, put: Put, make: impl FnOnce() -> Arc<T>) -> bool {
        if put == Put::Add {
            return self.add(id, make);
        }
        self.replace(id, make());
        true
    }

    /// Moves the entries with `ids` to the front, in that order.
    pub fn arrange(&self, ids: &[&str]) {
        self.change(|entries| {
            entries.sort_by_cached_key(|id, _| ids.iter().position(|one| one == id).unwrap_or(ids.len()))
        });
    }

    /// Puts `entry` in the place of the one that has the id, or else at the end.
    pub fn replace(&self, id: &str, entry: Arc<T>) -> Option<Arc<T>> {
        self.change(|entries| entries.insert(id.to_owned(), entry))
    }

    pub fn remove(&self, id: &str) -> Option<Arc<T>> {
        self.change(|entries| entries.shift_remove(id))
    }

    /// The entries are dropped after the lock is free, since one may hold the last handle to the runtime.
    pub fn clear(&self) {
        drop(self.change(std::mem::take));
    }

    pub fn get(&self, id: &str) -> Option<Arc<T>> {
        lock(&self.entries).get(id).cloned()
    }

    pub fn ids(&self) -> Vec<String> {
        lock(&self.entries).keys().cloned().collect()
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        lock(&self.entries).values().cloned().collect()
    }

    /// Goes up whenever the table may have changed.
    pub fn edition(&self) -> u64 {
        self.edition.load(Ordering::Relaxed)
    }

    fn change<R>(&self, change: impl FnOnce(&mut IndexMap<String, Arc<T>>) -> R) -> R {
        let mut entries = lock(&self.entries);
        self.edition.fetch_add(1, Ordering::Relaxed);
        change(&mut entries)
    }
}
