//! Attachments, read into one shape that each format then writes in its own.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use callboard_actors::{Attachment, Detail, Error, FilePart, Result, ToolResult, TurnInput, decode_text, headline};

use super::draft::Draft;
use crate::wire::base64_in;

/// What a message says that only carries the pictures of the results before it.
pub(super) const RESULT_IMAGES: &str = "These are the images in the results above.";

/// A piece of a prompt or of a tool's result.
pub(super) enum Piece<'a> {
    Text(Cow<'a, str>),
    Image(Source<'a>, Option<Detail>),
    /// A document and its name.
    Document(Inline<'a>, &'a str),
    /// The id of an uploaded file, and its name.
    Uploaded(&'a str, Option<&'a str>),
}

pub(super) enum Source<'a> {
    Inline(Inline<'a>),
    Url(&'a str),
}

/// Content that travels in the request.
pub(super) struct Inline<'a> {
    pub mime: &'a str,
    pub base64: &'a str,
    /// The `data:` URL it came as, if it did.
    url: Option<&'a str>,
}

/// What a format cannot take, and what to do about it.
pub(super) type Unfit = &'static str;

impl<'a> Inline<'a> {
    fn parse(url: &'a str) -> Result<Self, Unfit> {
        let (mime, base64) = base64_in(url).ok_or("a data: URL that is not base64")?;
        Ok(Self { mime, base64, url: Some(url) })
    }

    pub(super) fn url(&self) -> Cow<'a, str> {
        self.url.map_or_else(|| format!("data:{};base64,{}", self.mime, self.base64).into(), Cow::from)
    }
}

impl<'a> Source<'a> {
    pub(super) fn url(&self) -> Cow<'a, str> {
        match self {
            Self::Inline(inline) => inline.url(),
            Self::Url(url) => Cow::from(*url),
        }
    }
}

impl<'a> Piece<'a> {
    pub(super) fn read(attachment: &'a Attachment, default_detail: Option<Detail>) -> Result<Self, Unfit> {
        match attachment {
            Attachment::Text { text } => Ok(Self::Text(text.into())),
            Attachment::ImageUrl { image_url, detail } => {
                let source = match image_url.url.split_once(':') {
                    Some(("data", _)) => Source::Inline(Inline::parse(&image_url.url)?),
                    Some(("http" | "https" | "gs", _)) => Source::Url(&image_url.url),
                    _ => return Err("an image that is not an https: or data: URL; name a local one in files"),
                };
                Ok(Self::Image(source, detail.or(image_url.detail).or(default_detail)))
            }
            Attachment::File { file } => Self::read_file(file, default_detail),
            _ => Err("this kind of attachment"),
        }
    }

    fn of_result(attachment: &'a Attachment) -> Result<Self, Unfit> {
        match Self::read(attachment, None)? {
            // A tool may return any kind of picture, and a service refuses the request over one it cannot read.
            Self::Image(Source::Inline(image), _) if !is_common_image(image.mime) => Err("this kind of image"),
            piece => Ok(piece),
        }
    }

    fn read_file(file: &'a FilePart, detail: Option<Detail>) -> Result<Self, Unfit> {
        let name = file.filename.as_deref();
        let inline = match (&file.file_id, &file.file_data) {
            (Some(id), _) => return Ok(Self::Uploaded(id, name)),
            (None, None) => return Err("a file with neither file_id nor file_data"),
            (None, Some(data)) if data.starts_with("data:") => Inline::parse(data)?,
            (None, Some(base64)) => {
                let mime = name.and_then(mime_of).ok_or("a file of unknown type; give a filename or a data: URL")?;
                Inline { mime, base64, url: None }
            }
        };
        if inline.mime.starts_with("image/") {
            return Ok(Self::Image(Source::Inline(inline), detail));
        }
        if !inline.mime.starts_with("text/") && inline.mime != "application/json" {
            return Ok(Self::Document(inline, name.unwrap_or("document.pdf")));
        }
        // Every model reads text, while few services take a text file.
        let bytes = BASE64_STANDARD.decode(inline.base64).map_err(|_| "file_data that is not base64")?;
        let text = decode_text(&bytes).ok_or("a text file that is not Unicode; save it as UTF-8")?;
        Ok(Self::Text(format!("File {}:\n{text}", name.unwrap_or("attached")).into()))
    }
}

pub(super) fn mime_of(name: &str) -> Option<&'static str> {
    mime_guess::from_path(name).first_raw()
}

impl<'a> Draft<'a> {
    /// The pieces of a prompt, each written by `write`.
    ///
    /// What the format cannot take is an error in the prompt being answered. In an earlier prompt it becomes a
    /// placeholder and a warning, or one picture would bar a session from that provider for good.
    pub(super) fn prompt<T>(
        &mut self,
        input: &'a TurnInput,
        mut write: impl FnMut(&mut Self, Piece<'a>) -> Result<T, Unfit>,
    ) -> Result<Vec<T>> {
        let request = self.request;
        let mut pieces = Vec::with_capacity(1 + input.attachments.len());
        if !input.prompt.trim().is_empty() {
            pieces.extend(write(self, Piece::Text(Cow::from(&input.prompt))));
        }
        for (index, attachment) in input.attachments.iter().enumerate() {
            let written = match Piece::read(attachment, request.params.detail) {
                Ok(Piece::Text(text)) if text.trim().is_empty() => continue,
                Ok(Piece::Uploaded(id, _)) if !request.owns_file(id) => {
                    Err("a file that was uploaded to another provider")
                }
                piece => piece.and_then(|piece| write(self, piece)),
            };
            let cannot = |unfit| format!("provider {:?} cannot take {unfit}", request.provider);
            match written {
                Ok(piece) => pieces.push(piece),
                Err(unfit) if std::ptr::eq(input, request.input) => {
                    return Err(Error::invalid(format!("attachment {}: {}", index + 1, cannot(unfit))));
                }
                Err(unfit) => {
                    let text = attachment.placeholder();
                    self.warn(format!("{} of an earlier prompt was not sent: {}", headline(&text, 100), cannot(unfit)));
                    pieces.extend(write(self, Piece::Text(text)));
                }
            }
        }
        if pieces.is_empty() {
            pieces.extend(write(self, Piece::Text("(empty)".into())));
        }
        Ok(pieces)
    }

    /// The attachments of a tool's result, each written by `write` or else as a placeholder.
    pub(super) fn result_media<T>(
        &mut self,
        result: &'a ToolResult,
        mut write: impl FnMut(&mut Self, Piece<'a>) -> Result<T, Unfit>,
    ) -> Vec<T> {
        let shown = |attachment: &'a Attachment| {
            let written = Piece::of_result(attachment).and_then(|piece| write(self, piece));
            written.or_else(|_| write(self, Piece::Text(attachment.placeholder()))).ok()
        };
        result.attachments.iter().filter_map(shown).collect()
    }

    /// For a format whose results are text alone: the text of `result`. The pictures that `write` can take go into
    /// `images`, for a message of their own.
    pub(super) fn result_text<T>(
        &mut self,
        result: &'a ToolResult,
        images: &mut Vec<T>,
        mut write: impl FnMut(&mut Self, Piece<'a>) -> Result<T, Unfit>,
    ) -> Cow<'a, str> {
        let mut text = Cow::from(&result.text);
        for attachment in &result.attachments {
            let more = match Piece::of_result(attachment) {
                Ok(Piece::Text(text)) => text,
                Ok(image @ Piece::Image(..)) => {
                    images.extend(write(self, image));
                    attachment.placeholder()
                }
                _ => attachment.placeholder(),
            };
            let gap = if text.is_empty() { "" } else { "\n" };
            text = text + gap + more;
        }
        text
    }
}

pub(super) fn is_common_image(mime: &str) -> bool {
    matches!(mime, "image/png" | "image/jpeg" | "image/gif" | "image/webp")
}
