//! What holds for any response, in each of the five formats. The bytes come from memory.

use std::{io, sync::LazyLock, time::Duration};

use bytes::Bytes;
use callboard_actors::{Attachment, Error, ErrorKind, StopReason};
use serde_json::json;
use tokio::{runtime, time::Instant};

use super::{
    Answer, ProviderConfig,
    ProviderType::{self, Anthropic, GoogleGemini, Ollama, Openai, OpenaiResponses},
    adapter::{decoder, framing},
    endpoint::Endpoint,
    fault::Fault,
    http::Body,
    intake::Intake,
    media::{Piece, Source},
    refusal::Refusal,
    think_tags::{Sorted, ThinkTags},
};
use crate::wire::fuzz::{SECRET, assert_printable, whole_and_split};

/// It has timers and no sockets.
static TOKIO: LazyLock<runtime::Runtime> =
    LazyLock::new(|| runtime::Builder::new_current_thread().enable_time().build().expect("an executor"));

/// Only its limits and its secrets are used.
static ENDPOINT: LazyLock<Endpoint> = LazyLock::new(|| {
    let endpoint = Endpoint::new("p", &ProviderConfig::new(Ollama), &|_| None).expect("an endpoint");
    endpoint.secrets.add([SECRET], 1);
    endpoint
});

pub(crate) fn response(input: &[u8]) {
    for format in [Openai, OpenaiResponses, Anthropic, GoogleGemini, Ollama] {
        let [whole, split] = whole_and_split(input).map(|pieces| {
            let (pieces, mut ending) = (pieces.map(Bytes::copy_from_slice).collect(), None);
            let said = Answer::record(|answer| ending = Some(TOKIO.block_on(read(format, pieces, answer))));
            (ending, said)
        });
        assert_eq!(whole, split, "{}", format.name());
        let (ending, (_, _, warnings)) = whole;
        assert!(!matches!(ending, Some(Ok(StopReason::Running | StopReason::Permission))), "{ending:?}");
        assert!(!warnings.concat().contains(SECRET), "{warnings:?}");
    }
}

async fn read(format: ProviderType, pieces: Vec<Bytes>, answer: &mut Answer) -> Result<StopReason, Error> {
    let stream = reqwest::Body::wrap_stream(futures::stream::iter(pieces.into_iter().map(io::Result::Ok)));
    let body = Body::new(&ENDPOINT, http::Response::new(stream).into(), Instant::now() + Duration::from_secs(86_400));
    let (mut decoder, mut intake) = (decoder(format, &[]), Intake::new(answer, None, &ENDPOINT.secrets, "m"));
    let stop = super::response::read(body, framing(format), &mut *decoder, &mut intake).await.map_err(worded)?;
    intake.finish(&stop);
    Ok(stop)
}

/// The error for `fault`, which must be fit to show.
fn worded(fault: Fault) -> Error {
    let error = fault.into_error("p", "the key", &ENDPOINT.secrets);
    assert!(error.kind() != ErrorKind::Internal && !error.message().contains(SECRET), "{error}");
    assert_printable(error.message(), "");
    error
}

pub(crate) fn refusal(body: &[u8]) {
    for status in [400, 429] {
        let refusal = Refusal::from_body(status, body);
        assert!(refusal.context_tokens().is_none() || !refusal.is_retryable(), "an overflow is tried again");
        worded(Fault::Refused(refusal.into()));
    }
}

pub(crate) fn think_tags(text: &str) {
    let [whole, split] = [vec![text], text.split_inclusive(|_| true).collect()].map(|pieces| {
        let (mut tags, mut thought, mut answer) = (ThinkTags::default(), String::new(), String::new());
        for piece in pieces {
            tags.push(piece, &mut |sorted| match sorted {
                Sorted::Thought(more) => thought += more,
                Sorted::Answer(more) => answer += more,
            });
        }
        (thought, answer + &tags.finish(false))
    });
    assert_eq!(whole, split);
    assert!(text.ends_with(&whole.1), "the answer is changed");
}

/// An image is passed on under the address that it came with.
pub(crate) fn attachment(url: &str) {
    let image = json!({"type": "image_url", "image_url": {"url": url}});
    for json in [image, json!({"type": "file", "file": {"file_data": url}})] {
        let attachment: Attachment = serde_json::from_value(json).expect("an attachment");
        if let Ok(Piece::Image(source, _)) = Piece::read(&attachment, None) {
            assert_eq!(source.url(), url);
            assert_eq!(matches!(source, Source::Inline(_)), url.starts_with("data:"));
        }
    }
}
