//! Google's Gemini API (`streamGenerateContent`).

use callboard_actors::{Message, Part, Result, StopReason, ToolCall, Usage, model::portable_name};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Decoder, Text, check, count, stop_reason, text};
use crate::providers::{
    draft::{Draft, arguments, calls_of, is_content, says_something},
    fault::Fault,
    intake::Intake,
    json::{Json, object},
    media::{Piece, Source, Unfit, mime_of},
    refusable::Feature,
    tariff::Bill,
};

/// Stands in for the signature that Gemini demands on a call, where another provider made the call.
const UNSIGNED: &str = "skip_thought_signature_validator";

/// The two path segments that name `model`.
pub fn path(model: &str) -> [&str; 2] {
    match model.split_once('/') {
        Some((collection @ ("models" | "tunedModels"), name)) => [collection, name],
        _ => ["models", model],
    }
}

pub fn body<'a>(draft: &mut Draft<'a>) -> Result<Json<'a>> {
    let schema = draft.schema(Some);
    let system = draft.system(schema.is_some());
    let tools = draft.tools(|name, description, schema| {
        object! {"name": name, "description": description, "parametersJsonSchema": schema}
    });
    Ok(object! {
        "systemInstruction": system.map(|system| object! {"parts": vec![object! {"text": system}]}),
        "contents": contents(draft)?,
        "tools": tools.map(|tools| vec![object! {"functionDeclarations": tools}]),
        "toolConfig": draft.forbids_calls().then(|| object! {"functionCallingConfig": object! {"mode": "NONE"}}),
        "generationConfig": object! {
            "maxOutputTokens": draft.max_tokens(),
            "temperature": draft.temperature(),
            "topP": draft.top_p(),
            "topK": draft.top_k(),
            "stopSequences": draft.stop(),
            "thinkingConfig": thinking(draft),
            "responseMimeType": schema.map(|_| "application/json"),
            "responseJsonSchema": schema,
        }.or_absent(),
    })
}

fn thinking<'a>(draft: &mut Draft<'a>) -> Option<Json<'a>> {
    let budget = draft.thinking_budget()?;
    if draft.tries(Feature::ThinkingLevel) {
        draft.effort(false).map(|effort| object! {"thinkingLevel": effort.to_uppercase()})
    } else {
        draft.offer(Feature::Effort, "effort", Some(object! {"thinkingBudget": budget}))
    }
}

fn contents<'a>(draft: &mut Draft<'a>) -> Result<Vec<Json<'a>>> {
    let (mut contents, mut ids) = (Vec::new(), Vec::new());
    for message in draft.messages() {
        let (role, parts) = match message {
            Message::User(input) => ("user", draft.prompt(input, piece)?),
            Message::Assistant(parts) if says_something(parts) => {
                ids = calls_of(parts).map(|call| own_id(draft, call)).collect();
                ("model", model_parts(draft, parts))
            }
            Message::ToolResults(results) => {
                let responses = results.iter().zip(ids.drain(..)).map(|(result, id)| {
                    let response = match result.is_error {
                        true => object! {"error": &result.text},
                        false => object! {"output": &result.text},
                    };
                    object! {"functionResponse": object! {"id": id, "name": portable_name(&result.name), "response": response}}
                });
                let mut parts: Vec<_> = responses.collect();
                parts.extend(results.iter().flat_map(|result| draft.result_media(result, piece)));
                ("user", parts)
            }
            _ => continue,
        };
        contents.push(object! {"role": role, "parts": parts});
    }
    Ok(contents)
}

/// Calls are paired with results by order, so an id is sent only if Gemini gave it.
fn own_id<'a>(draft: &Draft<'a>, call: &'a ToolCall) -> Option<&'a Value> {
    draft.request.own_state(call.opaque.as_ref()?)?.get("id")
}

fn model_parts<'a>(draft: &mut Draft<'a>, parts: &'a [Part]) -> Vec<Json<'a>> {
    let (mut written, mut first_call) = (Vec::new(), true);
    for (at, part) in parts.iter().enumerate() {
        match part {
            Part::Text(text) if is_content(part) => {
                // The signature of a text is kept just after it.
                let state = parts.get(at + 1).filter(|next| matches!(next, Part::Opaque(_)));
                let signature = state.and_then(|state| draft.state(state)?.get("signature"));
                written.push(object! {"text": text, "thoughtSignature": signature});
            }
            Part::Call(call) => {
                let signature = match draft.state(part) {
                    Some(state) => Json::from(state.get("signature")),
                    None => first_call.then_some(UNSIGNED).into(),
                };
                first_call = false;
                let call =
                    object! {"id": own_id(draft, call), "name": portable_name(&call.name), "args": arguments(call)};
                written.push(object! {"functionCall": call, "thoughtSignature": signature});
            }
            Part::Opaque(_)
                if !parts[..at].last().is_some_and(|text| matches!(text, Part::Text(_)) && is_content(text)) =>
            {
                let signature = draft.state(part).and_then(|state| state.get("signature"));
                written.extend(signature.map(|signature| object! {"text": "", "thoughtSignature": signature}));
            }
            _ => {}
        }
    }
    written
}

fn piece<'a>(draft: &mut Draft<'a>, piece: Piece<'a>) -> Result<Json<'a>, Unfit> {
    let (source, name, detail) = match piece {
        Piece::Text(text) => return Ok(object! {"text": text}),
        Piece::Image(source, detail) => (source, None, detail),
        Piece::Document(data, _) => (Source::Inline(data), None, None),
        Piece::Uploaded(uri, name) if uri.contains("://") => (Source::Url(uri), name, None),
        Piece::Uploaded(..) => return Err("a file_id that is not the URI of a file uploaded to Google"),
    };
    let level = match draft.detail(detail) {
        Some("low") => Some("MEDIA_RESOLUTION_LOW"),
        Some("high") => Some("MEDIA_RESOLUTION_HIGH"),
        Some("original") => Some("MEDIA_RESOLUTION_ULTRA_HIGH"),
        _ => None,
    };
    let resolution = level.map(|level| object! {"level": level});
    Ok(match source {
        Source::Inline(data) => {
            object! {"inlineData": object! {"mimeType": data.mime, "data": data.base64}, "mediaResolution": resolution}
        }
        Source::Url(uri) => {
            let mime = name.or(uri.split(['?', '#']).next()).and_then(mime_of);
            object! {"fileData": object! {"fileUri": uri, "mimeType": mime}, "mediaResolution": resolution}
        }
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Chunk<'a> {
    #[serde(borrow)]
    candidates: Option<Vec<Candidate<'a>>>,
    #[serde(borrow)]
    model_version: Option<Text<'a>>,
    usage_metadata: Option<Value>,
    prompt_feedback: Option<Value>,
    error: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate<'a> {
    #[serde(default)]
    index: Value,
    #[serde(borrow)]
    content: Option<Content<'a>>,
    finish_reason: Option<String>,
    finish_message: Option<String>,
    continuation_token: Option<String>,
}

#[derive(Deserialize)]
struct Content<'a> {
    #[serde(borrow)]
    parts: Option<Vec<WirePart<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WirePart<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    thought: Option<bool>,
    thought_signature: Option<String>,
    function_call: Option<Call>,
    inline_data: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct Call {
    id: Option<String>,
    name: String,
    args: Option<Value>,
}

/// The finish reasons that mean a filter.
const FILTERS: [&str; 10] = [
    "SAFETY",
    "RECITATION",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "LANGUAGE",
    "MODEL_ARMOR",
    "IMAGE_SAFETY",
    "IMAGE_PROHIBITED_CONTENT",
    "IMAGE_RECITATION",
];

#[derive(Default)]
pub struct Stream {
    /// The candidate that is read, where the caller has asked for several.
    followed: Option<u64>,
    stop: Option<StopReason>,
    continuation: Option<String>,
    done: bool,
}

fn take(part: WirePart, intake: &mut Intake) {
    if let Some(call) = part.function_call {
        let state = [("id", call.id.clone()), ("signature", part.thought_signature)];
        let state = state.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        let arguments = call.args.unwrap_or_else(|| json!({}));
        return intake.answer.call(ToolCall::new(call.id.unwrap_or_default(), call.name, arguments), Some(state));
    }
    match part.thought {
        Some(true) => intake.answer.think(text(&part.text)),
        _ => intake.write(text(&part.text)),
    }
    if let Some(signature) = part.thought_signature {
        intake.answer.keep(json!({"signature": signature}));
    }
    if part.inline_data.is_some() {
        intake.answer.warn("the model also made an image or other media, which was left out: an answer is text");
    }
}

fn bill(usage: &Value, intake: &mut Intake) {
    let [prompt, for_tools, cached, answer, thoughts] = [
        "/promptTokenCount",
        "/toolUsePromptTokenCount",
        "/cachedContentTokenCount",
        "/candidatesTokenCount",
        "/thoughtsTokenCount",
    ]
    .map(|place| count(usage, &[place]));
    if for_tools > 0 {
        intake.answer.usage_is_summed();
    }
    let usage = Usage::new(prompt.saturating_add(for_tools), answer.saturating_add(thoughts)).with_cache(cached, 0);
    intake.bill(Bill { usage, ..Bill::default() });
}

impl Stream {
    fn candidate(&mut self, candidate: Candidate, intake: &mut Intake) -> Result<(), Fault> {
        let index = candidate.index.as_u64().unwrap_or(0);
        if *self.followed.get_or_insert(index) != index {
            return Ok(());
        }
        candidate.content.and_then(|content| content.parts).into_iter().flatten().for_each(|part| take(part, intake));
        let said = candidate.finish_message.unwrap_or_default();
        self.stop = Some(match candidate.finish_reason.as_deref() {
            None | Some("FINISH_REASON_UNSPECIFIED") => return Ok(()),
            Some("STOP" | "FUNCTION_CALL") => StopReason::EndTurn,
            Some("MAX_TOKENS") => StopReason::MaxTokens,
            Some("CONTINUATION") => {
                self.continuation = candidate.continuation_token;
                StopReason::MaxTokens
            }
            Some(filter) if FILTERS.contains(&filter) => {
                intake.stopped_because(&format!("{filter} {said}"));
                StopReason::ContentFilter
            }
            // The model slipped, and may well do better when asked again.
            Some(slip @ ("MALFORMED_FUNCTION_CALL" | "MALFORMED_RESPONSE")) => {
                return Err(Fault::in_stream(&format!("the model stopped with {slip} {said}").into()));
            }
            Some(other) => stop_reason(&other.to_lowercase()),
        });
        Ok(())
    }
}

impl Decoder for Stream {
    fn document(&mut self, json: &[u8], intake: &mut Intake) -> Result<(), Fault> {
        let chunk: Chunk = serde_json::from_slice(json)?;
        check(chunk.error.as_ref())?;
        intake.served_by(text(&chunk.model_version));
        chunk.usage_metadata.iter().for_each(|usage| bill(usage, intake));
        let feedback = chunk.prompt_feedback.unwrap_or_default();
        if let Some(reason) = feedback["blockReason"].as_str() {
            intake
                .stopped_because(&format!("{reason} {}", feedback["blockReasonMessage"].as_str().unwrap_or_default()));
            self.stop = Some(StopReason::ContentFilter);
        }
        chunk.candidates.into_iter().flatten().try_for_each(|candidate| self.candidate(candidate, intake))?;
        // There is no closing event, and the last usage may follow the finish reason.
        self.done = self.stop.is_some() && chunk.usage_metadata.is_some();
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.done
    }

    fn finish(&mut self, _: &mut Intake) -> Option<StopReason> {
        self.stop.take()
    }

    fn sequel(&mut self) -> Option<(&'static str, String)> {
        self.continuation.take().map(|token| ("continuationToken", token))
    }
}
