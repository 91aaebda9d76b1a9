//! What holds for the tree of any Markdown.

use super::{MAX_DEPTH, MAX_EVENTS, MarkdownNode, tree};

pub(crate) fn page(text: &str) {
    check(&tree(text, &mut { MAX_EVENTS }), 0);
}

fn check(nodes: &[MarkdownNode], depth: usize) {
    for node in nodes {
        let MarkdownNode::Element(element) = node else { continue };
        assert!(depth <= MAX_DEPTH);
        // A browser reads an address as this parser does.
        if let ("a", Some(Ok(url))) = (element.tag, element.detail.as_deref().map(reqwest::Url::parse)) {
            assert!(["http", "https", "mailto"].contains(&url.scheme()), "a link to {url}");
        }
        check(&element.children, depth + 1);
    }
}
