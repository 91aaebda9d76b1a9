//! Makes an OpenTelemetry span of each of the library's.
//!
//! tracing-opentelemetry cannot take a span's parent from a field, and a turn's comes out of the store as text.

use std::{any::TypeId, collections::HashMap, fmt::Debug};

use callboard_actors::traces::{Exporter, STATUS};
use opentelemetry::{
    Array, Context, KeyValue, Value,
    propagation::TextMapPropagator,
    trace::{Span as _, SpanBuilder, SpanContext, SpanKind, Status, TraceContextExt},
};
use opentelemetry_sdk::{
    propagation::TraceContextPropagator,
    trace::{SdkTracer, Span},
};
use tracing::{
    Dispatch,
    field::{Field, Visit},
    span::{Attributes, Id, Record},
};
use tracing_subscriber::{
    Layer, Registry, layer,
    registry::{LookupSpan, SpanRef},
};

const TRACEPARENT: &str = "traceparent";
/// A list by the conventions, which a `tracing` field cannot be.
const FINISH_REASONS: &str = "gen_ai.response.finish_reasons";

pub(super) struct Bridge {
    tracer: SdkTracer,
    exporter: Exporter,
}

/// Kept with a `tracing` span. Dropping it ends the span, if that has not ended yet.
struct Exported {
    span: Span,
    /// Why it failed, until the status comes.
    description: String,
}

impl Bridge {
    pub fn new(tracer: SdkTracer, wants_content: bool) -> Self {
        Self { tracer, exporter: Exporter { traceparent, wants_content } }
    }
}

impl Layer<Registry> for Bridge {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: layer::Context<'_, Registry>) {
        let Some(own) = context.span(id) else { return };
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        let name = fields.take("otel.name").unwrap_or_else(|| own.name().to_owned());
        let is_client = fields.take("otel.kind").as_deref() == Some("client");
        let parent = fields.take(TRACEPARENT).and_then(parse).or_else(|| nearest(&own));
        // That only makes it the parent. Whether it counts as remote is in the context itself.
        let parent = parent.map_or_else(Context::new, |parent| Context::new().with_remote_span_context(parent));
        let span = SpanBuilder::from_name(name)
            .with_kind(if is_client { SpanKind::Client } else { SpanKind::Internal })
            .with_attributes(fields.0)
            .start_with_context(&self.tracer, &parent);
        own.extensions_mut().insert(Exported { span, description: String::new() });
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: layer::Context<'_, Registry>) {
        let Some(own) = context.span(id) else { return };
        let mut extensions = own.extensions_mut();
        let Some(Exported { span, description }) = extensions.get_mut() else { return };
        let mut fields = Fields::default();
        values.record(&mut fields);
        description.extend(fields.take("otel.status_description"));
        let status = fields.take(STATUS);
        span.set_attributes(fields.0);
        if status.as_deref() == Some("error") {
            span.set_status(Status::error(std::mem::take(description)));
        }
        if status.is_some() {
            span.end();
        }
    }

    // SAFETY: each pointer is to a value of the type that was asked for, which lives as long as `self`.
    #[allow(unsafe_code, reason = "a subscriber has no other way to offer a type that is not a layer")]
    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        if id == TypeId::of::<Exporter>() {
            Some(std::ptr::from_ref(&self.exporter).cast())
        } else {
            (id == TypeId::of::<Self>()).then(|| std::ptr::from_ref(self).cast())
        }
    }
}

/// The context of `span`, or of the nearest one above it that is exported.
fn nearest(span: &SpanRef<'_, Registry>) -> Option<SpanContext> {
    span.scope().find_map(|each| each.extensions().get::<Exported>().map(|it| it.span.span_context().clone()))
}

fn traceparent(dispatch: &Dispatch, id: &Id) -> Option<String> {
    let context = nearest(&dispatch.downcast_ref::<Registry>()?.span(id)?)?;
    let mut headers = HashMap::<String, String>::new();
    TraceContextPropagator::new().inject_context(&Context::new().with_remote_span_context(context), &mut headers);
    headers.remove(TRACEPARENT)
}

fn parse(traceparent: String) -> Option<SpanContext> {
    let headers = HashMap::from([(TRACEPARENT.to_owned(), traceparent)]);
    let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &headers);
    Some(context.span().span_context().clone()).filter(SpanContext::is_valid)
}

#[derive(Default)]
struct Fields(Vec<KeyValue>);

impl Fields {
    /// Takes out a field that is not an attribute.
    fn take(&mut self, name: &str) -> Option<String> {
        let index = self.0.iter().position(|pair| pair.key.as_str() == name)?;
        Some(self.0.remove(index).value.to_string())
    }

    fn add(&mut self, field: &Field, value: impl Into<Value>) {
        self.0.push(KeyValue::new(field.name(), value));
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            FINISH_REASONS => self.add(field, Value::Array(Array::String(vec![value.to_owned().into()]))),
            _ => self.add(field, value.to_owned()),
        }
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, i64::try_from(value).unwrap_or(i64::MAX));
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.add(field, value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.add(field, format!("{value:?}"));
    }
}
