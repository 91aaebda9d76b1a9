//! Exports the library's spans over OTLP/HTTP, when the environment names a collector.
//!
//! ```text
//! tracing span ─► bridge ─► the SDK's queue ─► its thread, in batches ─► collector
//! ```
//!
//! A turn only ever puts a span in the queue, which drops it when full. With no collector named, none of this is built.

mod bridge;
mod collector;

use std::{
    sync::{Arc, OnceLock, atomic::AtomicBool, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use callboard_actors::traces::TARGET;
use opentelemetry::{InstrumentationScope, KeyValue, trace::TracerProvider};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use reqwest::Url;
use tracing::Level;
use tracing_subscriber::{Layer, Registry, filter::Targets};

use crate::wire::http::web_url;
use bridge::Bridge;
use collector::Collector;

/// How long the last spans may delay the exit.
const LAST_SPANS: Duration = Duration::from_secs(1);
/// The specification's default for one export.
const TIMEOUT_MS: u64 = 10_000;

/// The provider, and whether the collector's latest answer was a failure.
static EXPORTING: OnceLock<(SdkTracerProvider, Arc<AtomicBool>)> = OnceLock::new();

/// The layer that exports spans, if that is asked for. An error says which setting stands in the way.
pub(super) fn start() -> Result<Option<Box<dyn Layer<Registry> + Send + Sync>>, String> {
    let Some(Settings { url, protocol, timeout, wants_content }) = Settings::read(variable)? else { return Ok(None) };
    let is_failing = Arc::new(AtomicBool::new(false));
    let collector = Collector::new(url.clone(), timeout, is_failing.clone()).map_err(|error| error.to_string())?;
    // The exporter reads the headers and the compression for itself, and the provider the sampler and the batching.
    let exporter = SpanExporter::builder().with_http().with_http_client(collector);
    let exporter = exporter.with_endpoint(url).with_protocol(protocol).with_timeout(timeout).build();
    let exporter = exporter.map_err(|error| error.to_string())?;
    let provider = SdkTracerProvider::builder().with_resource(resource()).with_batch_exporter(exporter).build();
    let scope = InstrumentationScope::builder("callboard").with_version(env!("CARGO_PKG_VERSION")).build();
    let bridge = Bridge::new(provider.tracer_with_scope(scope), wants_content);
    EXPORTING.get_or_init(|| (provider, is_failing));
    Ok(Some(bridge.with_filter(Targets::new().with_target(TARGET, Level::INFO)).boxed()))
}

/// Sends the spans that are still queued, unless the collector fails or is slow.
pub(super) fn flush() {
    let Some((provider, is_failing)) = EXPORTING.get() else { return };
    // The SDK would sit through the exporter's retries, so it waits on a thread that the exit can leave behind.
    let (started, sending) = (Instant::now(), std::thread::spawn(|| drop(provider.shutdown())));
    while !sending.is_finished() && !is_failing.load(Relaxed) {
        if started.elapsed() >= LAST_SPANS {
            return tracing::warn!("the last spans may be lost, since the collector did not answer in {LAST_SPANS:?}");
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// What the environment says wins over our own name and version.
fn resource() -> Resource {
    let given = Resource::builder().build();
    let is_placeholder = |pair: &KeyValue| pair.value.as_str().starts_with("unknown_service");
    let given = given.iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone()));
    Resource::builder_empty()
        .with_service_name("callboard")
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
        .with_attributes(given.filter(|pair| !is_placeholder(pair)))
        // The SDK lets OTEL_RESOURCE_ATTRIBUTES win over this one, against the specification.
        .with_attributes(variable("OTEL_SERVICE_NAME").map(|name| KeyValue::new("service.name", name)))
        .build()
}

/// An empty variable counts as unset.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

#[derive(Debug)]
struct Settings {
    url: Url,
    protocol: Protocol,
    timeout: Duration,
    wants_content: bool,
}

impl Settings {
    fn read(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Self>, String> {
        let word = |name: &str| variable(name).map(|value| value.to_ascii_lowercase());
        let otlp = |setting: &str| {
            let names = ["TRACES_", ""].map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{setting}"));
            names.into_iter().find_map(|name| Some((variable(&name)?, name)))
        };
        let Some((endpoint, name)) = otlp("ENDPOINT") else { return Ok(None) };
        let is_chosen = word("OTEL_TRACES_EXPORTER").is_none_or(|all| all.split(',').any(|one| one.trim() == "otlp"));
        if !is_chosen || word("OTEL_SDK_DISABLED").as_deref() == Some("true") {
            return Ok(None);
        }
        // The address may hold a key, so no message repeats it.
        let mut url = web_url(&endpoint).ok_or_else(|| format!("{name} must start with http:// or https://"))?;
        if !name.contains("TRACES") {
            url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
        }
        let protocol = match otlp("PROTOCOL") {
            None => Protocol::HttpBinary,
            Some((value, _)) if value == "http/protobuf" => Protocol::HttpBinary,
            Some((value, _)) if value == "http/json" => Protocol::HttpJson,
            Some((value, name)) => return Err(format!("{name} is {value:?}; use http/protobuf or http/json")),
        };
        // The exporter would pass over it in silence.
        if let Some((value, name)) = otlp("COMPRESSION").filter(|(value, _)| !matches!(&**value, "gzip" | "none")) {
            return Err(format!("{name} is {value:?}; use gzip or none"));
        }
        let milliseconds = |(value, name): (String, String)| {
            value.parse().ok().filter(|ms| *ms > 0).ok_or_else(|| format!("{name} must be milliseconds, above 0"))
        };
        let timeout = Duration::from_millis(otlp("TIMEOUT").map_or(Ok(TIMEOUT_MS), milliseconds)?);
        let capture = word("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT");
        let wants_content = matches!(capture.as_deref(), Some("true" | "span_only" | "span_and_event"));
        Ok(Some(Self { url, protocol, timeout, wants_content }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_variables_choose_the_address_or_say_what_is_wrong() {
        for (variables, expected) in [
            ("", "off"),
            ("EXPORTER_OTLP_ENDPOINT=http://c.test:4318", "http://c.test:4318/v1/traces"),
            ("EXPORTER_OTLP_ENDPOINT=https://c.test/otlp/?k=1", "https://c.test/otlp/v1/traces?k=1"),
            ("EXPORTER_OTLP_ENDPOINT=http://a.test EXPORTER_OTLP_TRACES_ENDPOINT=http://b.test/in", "http://b.test/in"),
            ("EXPORTER_OTLP_ENDPOINT=http://c.test SDK_DISABLED=TRUE", "off"),
            ("EXPORTER_OTLP_ENDPOINT=http://c.test TRACES_EXPORTER=none", "off"),
            ("EXPORTER_OTLP_ENDPOINT=c.test:4317", "OTEL_EXPORTER_OTLP_ENDPOINT must start with http"),
            ("EXPORTER_OTLP_ENDPOINT=http://c.test EXPORTER_OTLP_PROTOCOL=grpc", "OTEL_EXPORTER_OTLP_PROTOCOL is"),
            ("EXPORTER_OTLP_ENDPOINT=http://c.test EXPORTER_OTLP_TIMEOUT=5s", "OTEL_EXPORTER_OTLP_TIMEOUT must"),
        ] {
            let variable = |name: &str| {
                let name = name.strip_prefix("OTEL_")?;
                variables.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
            };
            let read = Settings::read(variable).map(|read| read.map_or("off".to_owned(), |read| read.url.into()));
            assert!(read.unwrap_or_else(|fault| fault).starts_with(expected), "{variables}");
        }
    }
}
