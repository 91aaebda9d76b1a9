//! Attachments that a model once took and now refuses: a file was deleted, a link expired, or the model cannot see.
//!
//! Services word this in too many ways to be sure of it. So a refused request is made again with fewer of them, the
//! likeliest first, and what was left out when it worked stays out.

use std::{borrow::Cow, collections::BTreeSet, sync::Arc};

use super::{Conversation, Lens};
use crate::{Attachment, Message, headline};

/// How many attachments a warning names.
const NAMED: usize = 3;
const MEDIA_WORDS: [&str; 8] = ["image", "vision", "modal", "media", "file", "document", "pdf", "url"];

/// An attachment other than the prompt's own.
struct Earlier<'a> {
    key: String,
    attachment: &'a Attachment,
    /// It is in the latest results, so no request with it has worked yet.
    is_new: bool,
}

impl Lens {
    /// Leaves out the attachments that `refusal` names or, if we may `guess`, the next likeliest. Returns whether
    /// there were any.
    pub fn withhold_more(&mut self, conversation: &Conversation, refusal: &str, guess: bool) -> bool {
        let suspicion = |earlier: &Earlier| match (address(earlier.attachment), earlier.attachment) {
            (Some(address), _) if names(refusal, address) => Some(0),
            _ if !guess => None,
            _ if earlier.is_new => Some(1),
            (Some(_), _) => Some(2),
            (None, Attachment::ImageUrl { .. }) => Some(3),
            (None, _) => Some(4),
        };
        let sent = self.earlier(conversation).filter(|earlier| !self.lessons.withheld.contains(&earlier.key));
        let suspects: Vec<_> = sent.filter_map(|earlier| Some((suspicion(&earlier)?, earlier.key))).collect();
        let Some(likeliest) = suspects.iter().map(|(rank, _)| *rank).min() else { return false };
        self.lessons.withheld.extend(suspects.into_iter().filter(|(rank, _)| *rank == likeliest).map(|(_, key)| key));
        true
    }

    /// What is left out of the view, in a few words.
    pub fn withheld(&self, conversation: &Conversation) -> Option<String> {
        if self.lessons.withheld.is_empty() {
            return None;
        }
        let name = |Earlier { attachment, .. }| match address(attachment) {
            // A signed link has its secret in the query.
            Some(address) => headline(without_query(address), 100),
            None => attachment.placeholder().into_owned(),
        };
        let mut withheld = self.earlier(conversation).filter(|earlier| self.lessons.withheld.contains(&earlier.key));
        let names = withheld.by_ref().take(NAMED).map(name).collect::<Vec<_>>().join(", ");
        match withheld.count() {
            0 => Some(names).filter(|names| !names.is_empty()),
            more => Some(format!("{names} and {more} more")),
        }
    }

    fn earlier<'c, 'a>(&self, conversation: &'c Conversation<'a>) -> impl Iterator<Item = Earlier<'a>> + use<'c, 'a> {
        let trimmed = conversation.place(&self.checkpoint.trimmed);
        self.kept(conversation).filter(|index| *index != conversation.opening).flat_map(move |index| {
            let lists: Vec<(String, &'a [Attachment])> = match conversation.messages[index] {
                Message::User(input) => vec![(index.to_string(), &input.attachments[..])],
                Message::ToolResults(results) if index >= trimmed => {
                    results.iter().map(|result| (result.id.clone(), &result.attachments[..])).collect()
                }
                _ => Vec::new(),
            };
            let is_new = index + 1 == conversation.messages.len();
            lists.into_iter().flat_map(move |(owner, attachments)| {
                let media = attachments.iter().enumerate().filter(|(_, each)| !matches!(each, Attachment::Text { .. }));
                media.map(move |(nth, attachment)| Earlier { key: key(&owner, nth), attachment, is_new })
            })
        })
    }
}

pub fn speaks_of_media(refusal: &str) -> bool {
    let refusal = refusal.to_lowercase();
    MEDIA_WORDS.iter().any(|word| refusal.contains(word))
}

/// Names the `nth` attachment of a prompt, by its index, or of a result, by its id. It is stored.
fn key(owner: &str, nth: usize) -> String {
    format!("{owner}.{nth}")
}

/// Puts a placeholder for each attachment of `message`, which is at `index`, that is `withheld`.
pub(super) fn withhold(message: &mut Cow<Message>, index: usize, withheld: &BTreeSet<String>) {
    let shown = |owner: &str, attachments: &[Attachment]| {
        let is_withheld = |nth: usize| withheld.contains(&key(owner, nth));
        let each = attachments.iter().enumerate().map(|(nth, attachment)| match is_withheld(nth) {
            true => Attachment::text(attachment.placeholder()),
            false => attachment.clone(),
        });
        (0..attachments.len()).any(is_withheld).then(|| each.collect::<Vec<_>>())
    };
    let changed: Vec<_> = match &**message {
        Message::User(input) => vec![shown(&index.to_string(), &input.attachments)],
        Message::ToolResults(results) => results.iter().map(|result| shown(&result.id, &result.attachments)).collect(),
        Message::Assistant(_) => return,
    };
    for (nth, attachments) in changed.into_iter().enumerate() {
        let Some(attachments) = attachments else { continue };
        match message.to_mut() {
            Message::User(input) => Arc::make_mut(input).attachments = attachments,
            Message::ToolResults(results) => results[nth].attachments = attachments,
            Message::Assistant(_) => {}
        }
    }
}

/// The URL or the id of an attachment that the service must fetch.
fn address(attachment: &Attachment) -> Option<&str> {
    match attachment {
        Attachment::ImageUrl { image_url, .. } if !image_url.url.starts_with("data:") => Some(&image_url.url),
        Attachment::File { file } => file.file_id.as_deref(),
        _ => None,
    }
}

fn without_query(address: &str) -> &str {
    address.split(['?', '#']).next().unwrap_or(address)
}

/// Whether `refusal` has the last segment of `address`, which is all that some services repeat.
fn names(refusal: &str, address: &str) -> bool {
    let name = without_query(address).rsplit('/').next().unwrap_or_default();
    let in_name = |c: char| c.is_alphanumeric() || c == '-' || c == '_';
    let whole = |(at, _)| !refusal[..at].ends_with(in_name) && !refusal[at + name.len()..].starts_with(in_name);
    name.len() > 3 && refusal.match_indices(name).any(whole)
}
