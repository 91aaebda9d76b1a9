//! Keeping keys and tokens out of what a peer says, before it is shown, logged or stored.

use std::sync::{Arc, Mutex};

use callboard_actors::{headline, lock};
use secrecy::{ExposeSecret, SecretString};

/// Values to hide, longest first, so that one which lies inside another does not leave the rest showing.
/// Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Arc<Mutex<Vec<SecretString>>>);

impl Secrets {
    /// The least length of a value that is only suspected of being secret. Shorter ones would match ordinary words.
    pub const SUSPECT_BYTES: usize = 8;

    /// Hides the `values` that have at least `min_bytes`. A peer may repeat `Bearer TOKEN` without its scheme, so
    /// what follows a value's first word is hidden by itself too.
    pub fn new(values: impl IntoIterator<Item = impl AsRef<str>>, min_bytes: usize) -> Self {
        let secrets = Self::default();
        secrets.add(values, min_bytes);
        secrets
    }

    /// Hides these `values` too. Each is kept once, however often it is added.
    pub fn add(&self, values: impl IntoIterator<Item = impl AsRef<str>>, min_bytes: usize) {
        let mut secrets = lock(&self.0);
        for value in values {
            let value = value.as_ref().trim();
            for form in value.split_once(' ').map(|(_, token)| token.trim()).into_iter().chain([value]) {
                if form.len() >= min_bytes && secrets.iter().all(|known| known.expose_secret() != form) {
                    secrets.push(form.into());
                }
            }
        }
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.expose_secret().len()));
    }

    /// Stops hiding a `value` that has expired, so that those which replace it do not pile up.
    pub fn remove(&self, value: &str) {
        lock(&self.0).retain(|known| known.expose_secret() != value);
    }

    pub fn mask(&self, text: &str) -> String {
        lock(&self.0).iter().fold(text.to_owned(), |text, secret| text.replace(secret.expose_secret(), "[secret]"))
    }

    /// A peer's words on one line, for an error. They are masked before they are cut, which could split a secret.
    pub fn quote(&self, words: &str, max_chars: usize) -> String {
        headline(&self.mask(words).replace(char::is_control, " "), max_chars)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_secret_shows_in_a_quote() {
        let secrets = Secrets::new(["abcd", "abcd-efgh\n", "Bearer token-1", "ok"], 4);
        assert_eq!(secrets.quote("ok abcd-efgh\ntoken-1\x07", 100), "ok [secret] [secret]");
        assert_eq!(secrets.quote("token-1", 4), "[sec…");
        secrets.clone().add(["told-later"], 4);
        assert_eq!(secrets.mask("told-later"), "[secret]");
    }
}
