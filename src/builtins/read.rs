//! `read`: some lines of a file, an image, or the names in a folder.

use std::{
    fs::File,
    io::{Read, Seek},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use callboard_actors::model::{ToolContext, ToolOutput};
use grep_regex::RegexMatcherBuilder;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{
    blocking,
    folder::{Folder, Place},
    lines::{Page, Scanner},
};
use crate::Result;

pub(super) const DESCRIPTION: &str = "Read a text file or an image, or list a folder. Each line of text comes after \
    its number and a tab, which are not in the file.";

const DEFAULT_LINES: u64 = 2000;
const MAX_LINE_BYTES: usize = 4000;
/// The kinds of image that every provider takes, and the size that they take once it is in base64.
const IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_IMAGE_BYTES: u64 = (5 << 20) / 4 * 3;

#[derive(Deserialize)]
pub(super) struct Arguments {
    path: String,
    offset: Option<u64>,
    limit: Option<u64>,
}

pub(super) fn properties() -> Value {
    json!({
        "path": {"type": "string"},
        "offset": {"type": "integer", "minimum": 0, "description": "The first line to read, from 1."},
        "limit": {"type": "integer", "minimum": 1, "description": "How many lines to read."},
    })
}

pub(super) async fn run(
    Arguments { path, offset, limit }: Arguments,
    folder: Folder,
    context: &ToolContext,
) -> Result<ToolOutput> {
    let place = folder.find(path).await?;
    context.permit(place.request(&folder, "Read", "read")).await?;
    let (first, page) = (offset.unwrap_or(1).max(1), Page::new(limit.unwrap_or(DEFAULT_LINES), context.max_chars()));
    let reading = blocking(move |abandoned| {
        if place.real.is_dir() {
            return names(&folder, &place, first, page).map(Into::into);
        }
        let mut file = place.open()?;
        match image(&mut file).map_err(|error| place.failed(error))? {
            Some(image) => Ok(image),
            None => text(file, &place, first, page, abandoned).map(Into::into),
        }
    });
    context.in_time(reading).await
}

fn text(file: File, place: &Place, first: u64, mut page: Page, abandoned: CancellationToken) -> Result<String> {
    let any_line =
        RegexMatcherBuilder::new().line_terminator(Some(b'\n')).build("").map_err(|error| place.failed(error))?;
    let mut last = 0;
    let scanned = Scanner::new(any_line, abandoned).scan(file, |number, line| {
        last = number;
        number < first || page.quote(&format!("{number}\t"), line, MAX_LINE_BYTES)
    });
    if !scanned.map_err(|error| place.failed(error))? {
        return Err(place.failed("it is neither text nor an image in PNG, JPEG, GIF or WebP"));
    }
    Ok(page.finish(&format!("the file has {last} lines"), &format!("there is more; go on with offset {last}")))
}

/// The file as an image, if it is one. Its name may lie, and a provider would refuse the whole request for that.
fn image(file: &mut File) -> std::io::Result<Option<ToolOutput>> {
    let mut bytes = Vec::new();
    file.take(64).read_to_end(&mut bytes)?;
    let Some(mime) = infer::get(&bytes).map(|kind| kind.mime_type()).filter(|mime| IMAGES.contains(mime)) else {
        return file.rewind().map(|()| None);
    };
    if file.metadata()?.len() > MAX_IMAGE_BYTES {
        return Err(std::io::Error::other(format!("the image is over {MAX_IMAGE_BYTES} bytes; make a smaller copy")));
    }
    file.take(MAX_IMAGE_BYTES).read_to_end(&mut bytes)?;
    Ok(Some(ToolOutput::default().with_image(mime, BASE64_STANDARD.encode(bytes))))
}

fn names(folder: &Folder, place: &Place, first: u64, mut page: Page) -> Result<String> {
    let entries = place.real.read_dir().map_err(|error| place.failed(error))?.flatten();
    let mut entries: Vec<_> =
        entries.map(|entry| (entry.file_name(), entry.file_type().is_ok_and(|it| it.is_dir()))).collect();
    entries.sort();
    let mut next = first;
    for (name, is_folder) in entries.into_iter().skip(usize::try_from(first - 1).unwrap_or(usize::MAX)) {
        let line = format!("{}{}", name.display(), if is_folder { "/" } else { "" });
        if !folder.withholds(&folder.found(place.real.join(name))) && !page.add(&line) {
            break;
        }
        next += 1;
    }
    Ok(page.finish("nothing is there", &format!("there is more; go on with offset {next}")))
}
