//! Markdown as a tree, from which the page builds its elements. No step has markup in it, so HTML in a text stays text.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;

use std::sync::Arc;

use axum::{
    Json,
    extract::{Request, State},
};
use pulldown_cmark::{Alignment, CodeBlockKind, Event, LinkType, Options, Parser, Tag};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Error,
    http::{App, refusal::Refusal},
};

/// Of all the texts of one request.
const MAX_BYTES: usize = 512 << 10;
const MAX_TEXTS: usize = 256;
/// What lies deeper keeps its text, and loses its elements.
const MAX_DEPTH: usize = 24;
/// Past these, texts are given back whole, as code. Tables fill in their missing cells, so a short text can have many.
const MAX_EVENTS: usize = 100_000;
const SCHEMES: [&str; 3] = ["http://", "https://", "mailto:"];

/// Texts to parse.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Texts {
    /// Up to 256, of 512 KiB together.
    texts: Vec<String>,
}

/// Parsed texts.
#[derive(Serialize, JsonSchema)]
pub(super) struct Documents {
    /// The nodes of each.
    documents: Vec<Vec<MarkdownNode>>,
}

/// Text, or an element.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum MarkdownNode {
    Text(String),
    Element(MarkdownElement),
}

/// An element, named as in HTML.
#[derive(Default, Serialize, JsonSchema)]
struct MarkdownElement {
    tag: &'static str,
    /// A link's address, a list's first number, a cell's alignment or the language of code.
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
    children: Vec<MarkdownNode>,
}

pub(super) async fn parse(State(app): State<Arc<App>>, request: Request) -> Result<Json<Documents>, Refusal> {
    let body = app.guard.read(request.into_body(), app.runtime.memory()).await?;
    let Texts { texts } =
        serde_json::from_slice(&body).map_err(|_| Error::invalid("the body must be {\"texts\": [\"…\"]}"))?;
    if texts.len() > MAX_TEXTS || texts.iter().map(String::len).sum::<usize>() > MAX_BYTES {
        return Err(Error::too_large(format!("send at most {MAX_TEXTS} texts, of {MAX_BYTES} bytes together")).into());
    }
    let parsing = tokio::task::spawn_blocking(move || {
        let mut room = MAX_EVENTS;
        texts.iter().map(|text| tree(text, &mut room)).collect()
    });
    Ok(Json(Documents { documents: parsing.await.map_err(|error| Error::internal(error.to_string()))? }))
}

/// The nodes of `text`, which use up the request's `room` for events.
fn tree(text: &str, room: &mut usize) -> Vec<MarkdownNode> {
    let mut builder = Builder::default();
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    for event in Parser::new_ext(text, options) {
        let Some(left) = room.checked_sub(1) else { return vec![leaf("pre", Some(text))] };
        *room = left;
        builder.take(event);
    }
    builder.top
}

fn leaf(tag: &'static str, text: Option<&str>) -> MarkdownNode {
    let children = text.map(|text| MarkdownNode::Text(text.to_owned())).into_iter().collect();
    MarkdownNode::Element(MarkdownElement { tag, detail: None, children })
}

#[derive(Default)]
struct Builder {
    top: Vec<MarkdownNode>,
    open: Vec<MarkdownElement>,
    /// How many elements are open beyond the limit.
    too_deep: usize,
    columns: Vec<Alignment>,
}

impl Builder {
    fn take(&mut self, event: Event<'_>) {
        match event {
            Event::Start(_) if self.open.len() == MAX_DEPTH => self.too_deep += 1,
            Event::Start(tag) => {
                let (tag, detail) = self.name(tag);
                self.open.push(MarkdownElement { tag, detail, children: Vec::new() });
            }
            Event::End(_) if self.too_deep > 0 => self.too_deep -= 1,
            Event::End(_) => self.open.pop().into_iter().for_each(|done| self.add(MarkdownNode::Element(done))),
            Event::Code(text) => self.add(leaf("code", Some(&text))),
            // Agents write for terminals and chats, where a line's end is kept.
            Event::SoftBreak | Event::HardBreak => self.add(leaf("br", None)),
            Event::Rule => self.add(leaf("hr", None)),
            Event::TaskListMarker(done) => self.add(MarkdownNode::Text(if done { "☑ " } else { "☐ " }.into())),
            Event::Text(text)
            | Event::Html(text)
            | Event::InlineHtml(text)
            | Event::InlineMath(text)
            | Event::DisplayMath(text)
            | Event::FootnoteReference(text) => self.add(MarkdownNode::Text(text.into_string())),
        }
    }

    fn add(&mut self, node: MarkdownNode) {
        let siblings = self.open.last_mut().map_or(&mut self.top, |parent| &mut parent.children);
        match (siblings.last_mut(), node) {
            (Some(MarkdownNode::Text(text)), MarkdownNode::Text(more)) => text.push_str(&more),
            (_, node) => siblings.push(node),
        }
    }

    fn name(&mut self, tag: Tag<'_>) -> (&'static str, Option<String>) {
        match tag {
            Tag::Paragraph => ("p", None),
            Tag::Heading { level, .. } => (["h1", "h2", "h3", "h4", "h5", "h6"][level as usize - 1], None),
            Tag::BlockQuote(_) => ("blockquote", None),
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => ("pre", info.split_whitespace().next().map(str::to_owned)),
            Tag::CodeBlock(CodeBlockKind::Indented) | Tag::HtmlBlock => ("pre", None),
            Tag::List(Some(first)) => ("ol", Some(first.to_string())),
            Tag::List(None) => ("ul", None),
            Tag::Item => ("li", None),
            Tag::Table(columns) => {
                self.columns = columns;
                ("table", None)
            }
            Tag::TableHead => ("thead", None),
            Tag::TableRow => ("tr", None),
            Tag::TableCell => self.cell(),
            Tag::Emphasis => ("em", None),
            Tag::Strong => ("strong", None),
            Tag::Strikethrough => ("del", None),
            Tag::Link { link_type: LinkType::Email, dest_url, .. } => ("a", Some(format!("mailto:{dest_url}"))),
            // The page loads nothing from elsewhere, so an image is a link to it.
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                let starts_with =
                    |scheme: &&str| dest_url.get(..scheme.len()).is_some_and(|it| it.eq_ignore_ascii_case(scheme));
                (if SCHEMES.iter().any(starts_with) { "a" } else { "span" }, Some(dest_url.into_string()))
            }
            _ => ("span", None),
        }
    }

    fn cell(&self) -> (&'static str, Option<String>) {
        let Some(row) = self.open.last() else { return ("td", None) };
        let alignment = match self.columns.get(row.children.len()) {
            Some(Alignment::Center) => Some("center"),
            Some(Alignment::Right) => Some("right"),
            _ => None,
        };
        (if row.tag == "thead" { "th" } else { "td" }, alignment.map(str::to_owned))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(nodes: &[MarkdownNode]) -> String {
        let show = |node: &MarkdownNode| match node {
            MarkdownNode::Text(text) => text.clone(),
            MarkdownNode::Element(MarkdownElement { tag, detail, children }) => {
                let detail = detail.as_ref().map(|detail| format!("={detail}")).unwrap_or_default();
                format!("{tag}{detail}({})", outline(children))
            }
        };
        nodes.iter().map(show).collect()
    }

    #[test]
    fn markup_stays_text_and_only_the_web_is_linked() {
        for (text, wanted) in [
            ("# A *b*", "h1(A em(b))"),
            ("a <b>c</b>", "p(a <b>c</b>)"),
            ("<script>\nx\n</script>", "pre(<script>\nx\n</script>)"),
            ("```rust ignore\na\n  b\n```", "pre=rust(a\n  b\n)"),
            ("[a](HTTPS://b.test) ![c](http://d.test/e)", "p(a=HTTPS://b.test(a) a=http://d.test/e(c))"),
            ("[a](javascript:b) [c](/api)", "p(span=javascript:b(a) span=/api(c))"),
            ("3. a", "ol=3(li(a))"),
            ("|a|b|\n|-|-:|\n|c|d|", "table(thead(th(a)th=right(b))tr(td(c)td=right(d)))"),
        ] {
            assert_eq!(outline(&tree(text, &mut { MAX_EVENTS })), wanted);
        }
    }

    #[test]
    fn depth_and_size_are_bounded_and_no_text_is_lost() {
        let deep = outline(&tree(&format!("{}x", ">".repeat(5000)), &mut { MAX_EVENTS }));
        assert_eq!(deep, format!("{}x{}", "blockquote(".repeat(MAX_DEPTH), ")".repeat(MAX_DEPTH)));
        assert_eq!(outline(&tree("*a* *b*", &mut 3)), "pre(*a* *b*)");
    }
}
