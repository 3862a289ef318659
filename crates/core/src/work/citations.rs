//! Compares the links in a result with the pages that were fetched for it.

use linkify::{LinkFinder, LinkKind};
use url::Url;

/// The most addresses that a receipt lists, of each kind.
pub const MAX_LISTED: usize = 100;

/// The web addresses in `text` that are not among `fetched`, each once.
pub fn unfetched(text: &str, fetched: &[String]) -> Vec<String> {
    let mut known: Vec<String> = fetched.iter().map(|address| page_of(address)).collect();
    let mut missing = Vec::new();
    // These may stand in an address, but in prose they follow one.
    let text = text.replace(['—', '–', '。', '，', '）'], " ");
    for link in LinkFinder::new().kinds(&[LinkKind::Url]).links(&text) {
        let page = page_of(link.as_str());
        if could_be_source(&page) && !known.contains(&page) && missing.len() < MAX_LISTED {
            known.push(page);
            missing.push(link.as_str().to_owned());
        }
    }
    missing
}

/// An address on the reader's own machine, or one of RFC 2606's examples, cites nothing.
fn could_be_source(page: &str) -> bool {
    let placeholders = [
        "localhost",
        "127.0.0.1",
        "0.0.0.0",
        "[::1]",
        "example.com",
        "example.net",
        "example.org",
    ];
    let url = Url::parse(page).ok();
    let host = url.as_ref().and_then(Url::host_str).unwrap_or_default();
    page.starts_with("http") && !placeholders.contains(&host)
}

/// A place within a page, a final slash, the case of the host and percent-encoding make no other page.
fn page_of(address: &str) -> String {
    let normal = Url::parse(address).map_or_else(|_| address.to_owned(), String::from);
    let page = normal.split('#').next().unwrap_or_default();
    page.trim_end_matches('/').to_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_page_that_was_not_fetched_is_named() {
        let text = "See [this](https://A.example/x/#top), <https://a.example/y> and https://a.example/y. Or file://z. https://a.example/café—run `curl http://localhost:3000/health`";
        assert_eq!(
            super::unfetched(
                text,
                &["https://a.example/x", "https://a.example/caf%C3%A9"].map(str::to_owned)
            ),
            ["https://a.example/y"]
        );
    }
}
