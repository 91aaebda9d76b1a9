//! What a model costs and how much it can read, by the table of the `genai-prices` crate.
//!
//! The table takes tens of milliseconds to decode, so that happens beside a process's first request to a model.

use callboard_actors::Usage;
use dashmap::DashMap;
use genai_prices::{Calculator, PriceRequest, UsageKey};

use super::{MAX_REMEMBERED, endpoint::Endpoint, site::Site};

/// What one request used, as its service reports it.
#[derive(Clone, Copy, Default)]
pub(super) struct Bill {
    pub usage: Usage,
    /// Of the tokens written to a cache, those that are kept for an hour.
    pub hour_writes: u64,
    pub web_searches: u64,
    /// What the service itself says that it cost, in US dollars.
    pub charged: Option<f64>,
}

/// Where the table has a model.
#[derive(Clone)]
struct Listing {
    seller: String,
    /// The name that it was found under.
    name: String,
    context_tokens: Option<u64>,
}

/// The table, as one provider sees it.
pub(super) struct Tariff {
    address: String,
    site: Site,
    listings: DashMap<String, Option<Listing>>,
}

impl Tariff {
    pub(super) fn new(Endpoint { base, site, .. }: &Endpoint) -> Self {
        let address = format!("{}{}", base.origin().ascii_serialization(), base.path());
        Self { address, site: *site, listings: DashMap::new() }
    }

    /// Makes sure that a question about `model` does not block.
    pub(super) async fn prepare(&self, model: &str) {
        if !self.site.is_free(model) && !self.listings.contains_key(model) {
            let _ = tokio::task::spawn_blocking(Calculator::bundled).await;
            self.listing(model);
        }
    }

    pub(super) async fn context_tokens(&self, model: &str) -> Option<u64> {
        self.prepare(model).await;
        if self.site.is_free(model) { None } else { self.listing(model)?.context_tokens }
    }

    /// What `bill` comes to in US dollars. `served` is the service's name for the model, which tells what is behind
    /// an alias or a deployment.
    pub(super) fn cost(&self, model: &str, served: Option<&str>, bill: &Bill) -> Option<f64> {
        if self.site.is_free(model) {
            return Some(0.0);
        }
        bill.charged.or_else(|| {
            let listing = served.and_then(|served| self.listing(served)).or_else(|| self.listing(model))?;
            let Bill { usage, hour_writes, web_searches, .. } = *bill;
            let counts = [
                (UsageKey::INPUT_TOKENS, usage.input_tokens),
                (UsageKey::OUTPUT_TOKENS, usage.output_tokens),
                (UsageKey::CACHE_READ_TOKENS, usage.cached_input_tokens),
                (UsageKey::CACHE_WRITE_TOKENS, usage.cache_write_tokens),
                (UsageKey::CACHE_WRITE_1H_TOKENS, hour_writes.min(usage.cache_write_tokens)),
                (UsageKey::WEB_SEARCHES, web_searches),
            ];
            let counts = counts.into_iter().filter(|(_, count)| *count > 0).map(|(key, count)| (key, count as f64));
            let counts: genai_prices::Usage = counts.collect();
            let request = PriceRequest::new(&listing.name, &counts).with_provider_id(&listing.seller);
            Some(Calculator::bundled().calculate(&request).ok()?.total_price)
        })
    }

    fn listing(&self, model: &str) -> Option<Listing> {
        if let Some(known) = self.listings.get(model) {
            return known.clone();
        }
        if self.listings.len() >= MAX_REMEMBERED {
            self.listings.clear();
        }
        self.listings.entry(model.to_owned()).insert(find(&self.address, model)).clone()
    }
}

/// The price at `address` if the table knows that seller, and otherwise, as behind a proxy, that of the model's maker.
fn find(address: &str, model: &str) -> Option<Listing> {
    let (table, nothing) = (Calculator::bundled(), genai_prices::Usage::new());
    let ask = |name| PriceRequest::new(name, &nothing);
    // Routers put the maker in front, as in `anthropic/claude-x`, and Vertex a version behind, as in `claude-x@date`.
    let bare = model.rsplit('/').next().and_then(|name| name.split('@').next()).unwrap_or(model);
    let guesses = [
        ask(model).with_provider_api_url(address),
        ask(bare).with_provider_api_url(address),
        ask(model),
        ask(bare),
        // Bedrock's names, such as `us.anthropic.claude-x`, are its own.
        ask(bare).with_provider_id("aws"),
    ];
    let (name, found) = guesses.iter().find_map(|guess| Some((guess.model, table.calculate(guess).ok()?)))?;
    // A reseller's model may be listed only under its maker.
    let sellers = table.providers().filter(|seller| seller.id() == found.provider_id).chain(table.providers());
    let listed = sellers.flat_map(|seller| seller.models()).find(|listed| listed.id() == found.model_id);
    let context_tokens = listed.and_then(|listed| listed.context_window());
    Some(Listing { seller: found.provider_id, name: name.to_owned(), context_tokens })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_is_found_at_its_seller_or_else_at_its_maker() {
        for (address, model, seller) in [
            ("https://api.anthropic.com/v1", "claude-sonnet-4-5", Some("anthropic")),
            ("https://llm.corp.example/v1", "claude-sonnet-4-5-20250929", Some("anthropic")),
            ("https://llm.corp.example/v1", "openai/gpt-4o", Some("openai")),
            ("https://generativelanguage.googleapis.com/v1beta", "models/gemini-2.5-flash", Some("google")),
            ("https://aiplatform.googleapis.com/v1/projects/p", "claude-sonnet-4-5@20250929", Some("google")),
            ("https://res.openai.azure.com/openai/v1", "gpt-4o", Some("azure")),
            ("https://bedrock-mantle.us-east-1.api.aws/anthropic/v1", "anthropic.claude-sonnet-4-6", Some("aws")),
            ("https://openrouter.ai/api/v1", "anthropic/claude-sonnet-4.5", Some("openrouter")),
            ("http://gpu:8000/v1", "Qwen/Qwen3-32B", None),
        ] {
            let found = find(address, model);
            assert_eq!(found.as_ref().map(|listing| &*listing.seller), seller, "{model} at {address}");
            assert!(found.is_none_or(|listing| listing.context_tokens >= Some(128_000)), "{model} at {address}");
        }
    }
}
