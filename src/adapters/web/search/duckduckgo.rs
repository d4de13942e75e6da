//! The results on DuckDuckGo's page for browsers without JavaScript.

use url::Url;

use super::{Failure, Hit};
use crate::adapters::web::html::{self, attribute};

pub(super) fn hits(page: &str) -> Result<Vec<Hit>, Failure> {
    let page = html::parse(page).map_err(|error| Failure::Unexpected(error.to_string()))?;
    let (mut hits, mut open) = (Vec::<Hit>::new(), vec![page.document.clone()]);
    let mut if_none = Err(Failure::Unexpected("the page has another form than expected".into()));
    while let Some(node) = open.pop() {
        let classes = attribute(&node, "class").unwrap_or_default();
        let is = |class| classes.split_whitespace().any(|it| it == class);
        if is("result__a") {
            let url = attribute(&node, "href")
                .and_then(|link| target(&link))
                .unwrap_or_default();
            hits.push(Hit {
                title: html::take_text(&node),
                url,
                ..Hit::default()
            });
        } else if is("result__snippet") {
            hits.last_mut()
                .into_iter()
                .for_each(|hit| hit.snippet = html::take_text(&node));
        } else if is("no-results") || is("result--no-result") {
            if_none = Ok(Vec::new());
        } else if classes.starts_with("anomaly-modal") {
            return Err(Failure::BotCheck);
        } else if !is("result--ad") {
            open.extend(node.children.borrow().iter().rev().cloned());
        }
    }
    if hits.is_empty() { if_none } else { Ok(hits) }
}

/// Where a link leads, past DuckDuckGo's own redirect. None for an advertisement.
fn target(link: &str) -> Option<String> {
    let url = Url::parse("https://duckduckgo.com").ok()?.join(link).ok()?;
    match (url.host_str(), url.path()) {
        (Some("duckduckgo.com"), "/y.js") => None,
        (Some("duckduckgo.com"), "/l/") => target(&url.query_pairs().find(|(name, _)| name == "uddg")?.1),
        _ => Some(url.into()),
    }
}
