//! Reading a response to its end, and telling a whole one from one that was cut off or is not ours.

use callboard_actors::{StopReason, weigh_json};
use serde::de::IgnoredAny;

use super::{
    fault::Fault,
    formats::Decoder,
    frames::{Frames, Framing, Rest},
    http::Body,
    intake::Intake,
};

const DONE: &[u8] = b"[DONE]";

/// Hands a decoder the documents that are meant for it.
struct Feed<'d, 'i, 'a> {
    decoder: &'d mut dyn Decoder,
    intake: &'i mut Intake<'a>,
    has_begun: bool,
    /// The latest data that was skipped, if nothing else has come.
    only_noise: Vec<u8>,
}

impl Feed<'_, '_, '_> {
    fn take(&mut self, data: &[u8]) -> Result<(), Fault> {
        match data {
            _ if self.decoder.is_done() => {}
            DONE if self.has_begun || self.only_noise.is_empty() => self.decoder.close(),
            DONE => return Err(Fault::foreign(&self.only_noise)),
            // A gateway's `ping` or `null`. What has a brace may be a damaged piece of a call, and is never skipped.
            _ if memchr::memchr2(b'{', b'}', data).is_none() => data.clone_into(&mut self.only_noise),
            _ => {
                self.has_begun = true;
                weigh_json(data)?;
                self.decoder.document(data, self.intake)?;
            }
        }
        Ok(())
    }
}

pub(super) async fn read(
    mut body: Body<'_>,
    framing: Framing,
    decoder: &mut dyn Decoder,
    intake: &mut Intake<'_>,
) -> Result<StopReason, Fault> {
    let cut = |cause: &str| Fault::Cut(cause.into());
    let (mut frames, mut feed) =
        (Frames::new(framing), Feed { decoder, intake, has_begun: false, only_noise: Vec::new() });
    let ending = loop {
        match body.chunk().await {
            Ok(Some(chunk)) => frames.push(&chunk, |data| feed.take(data))?,
            Ok(None) => break Ok(()),
            Err(fault) => break Err(fault),
        }
        if feed.decoder.is_done() {
            body.release().await;
            return feed.decoder.finish(feed.intake).ok_or_else(|| cut("it gave no stop reason"));
        }
    };
    // Even a broken connection may have brought the last event, or an error that says why it broke.
    let Rest { event, bare } = frames.finish();
    let is_whole = |rest: &[u8]| rest == DONE || serde_json::from_slice::<IgnoredAny>(rest).is_ok();
    let (event, bare) = (event.trim_ascii(), bare.trim_ascii());
    for rest in [event, bare].into_iter().filter(|rest| is_whole(rest)) {
        feed.take(rest)?;
    }
    if !feed.decoder.is_done() {
        ending?;
        if !event.is_empty() && !is_whole(event) {
            return Err(cut("it ended in the middle of an event"));
        }
    }
    feed.decoder.finish(feed.intake).ok_or_else(|| {
        let is_a_line = framing == Framing::Lines && memchr::memmem::find(bare, b"\"done\"").is_some();
        let is_ours = bare.is_empty() || bare.starts_with(b"{") && (is_a_line || !is_whole(bare));
        if is_ours { cut("it ended without its closing event") } else { Fault::foreign(bare) }
    })
}
