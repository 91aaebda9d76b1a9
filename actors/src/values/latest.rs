use std::sync::{Arc, Mutex};

use super::lock;

/// A value that may be replaced while it is in use. Whoever has read it keeps theirs until they are done.
#[doc(hidden)]
#[derive(Default)]
pub struct Latest<T>(Mutex<Arc<T>>);

impl<T> Latest<T> {
    pub fn new(value: impl Into<Arc<T>>) -> Self {
        Self(Mutex::new(value.into()))
    }

    pub fn get(&self) -> Arc<T> {
        lock(&self.0).clone()
    }

    /// Gives the one that it replaces.
    pub fn set(&self, value: impl Into<Arc<T>>) -> Arc<T> {
        std::mem::replace(&mut lock(&self.0), value.into())
    }
}
