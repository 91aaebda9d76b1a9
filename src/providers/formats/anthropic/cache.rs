//! Asking Anthropic to cache. It keeps the request up to each mark, and takes four marks at most.

use serde_json::{Value, json};

use crate::providers::{
    draft::Draft,
    json::{Json, object},
    refusable::Feature,
};

/// How many blocks before a mark the service looks for what an earlier request left.
const LOOKBACK: usize = 20;
/// No model caches fewer tokens.
const MIN_TOKENS: u64 = 1024;

pub struct Marks {
    mark: Value,
    /// Whether one field of the request stands for the mark on its last block.
    is_automatic: bool,
    /// Whether the tools and the system prompt are worth an entry of their own, which other sessions then share.
    has_long_head: bool,
}

impl Marks {
    pub fn new(draft: &mut Draft) -> Option<Self> {
        let (mark, is_automatic) = match draft.options.get("cache_control") {
            Some(Value::Null) => return None,
            // The caller's lifetime goes on every mark, since a shorter one may not come before a longer.
            Some(own) => (own.clone(), true),
            None if draft.request.cache_key().is_none() || !draft.tries(Feature::Cache) => return None,
            None => (json!({"type": "ephemeral"}), draft.tries(Feature::AutoCache)),
        };
        let mut head = *draft.request;
        head.messages = &[];
        Some(Self { mark, is_automatic, has_long_head: head.estimated_tokens() >= MIN_TOKENS })
    }

    /// Marks the parts of a request, and gives its own `cache_control`.
    pub fn place<'a>(
        self,
        tools: &mut Json<'a>,
        system: &mut Json<'a>,
        messages: &mut [(&'static str, Vec<Json<'a>>)],
    ) -> Option<Value> {
        let mark = |block: Option<&mut Json<'a>>| block.map(|block| block.set("cache_control", self.mark.clone()));
        if self.has_long_head {
            if let Json::Text(text) = system {
                *system = vec![object! {"type": "text", "text": std::mem::take(text)}].into();
            }
            mark(system.last_mut().or(tools.last_mut()));
        }
        // After a round of many calls, the end of the request before is too far back to be found unmarked.
        if let [.., (_, before), (_, calls), (_, results)] = messages
            && calls.len() + results.len() >= LOOKBACK
        {
            mark(before.last_mut());
        }
        if !self.is_automatic {
            mark(messages.last_mut().and_then(|(_, blocks)| blocks.last_mut()));
        }
        self.is_automatic.then_some(self.mark)
    }
}
