//! The files that a reply names on `MEDIA:` lines.

use indexmap::IndexSet;

use super::Runner;
use crate::{domain::*, notices::FileNotice, prompts::page, tools};

impl Runner<'_> {
    /// Pins them. A line may stand beside the very call that makes its file, so earlier ones are tried again while
    /// any has failed, and for an answer that names none of its own.
    pub(super) async fn with_media(&self, mut reply: Reply) -> Reply {
        let since_input = self
            .entries
            .iter()
            .rev()
            .take_while(|entry| !matches!(entry.body, Body::Input(_)));
        let earlier = Vec::from_iter(since_input.filter_map(|entry| match &entry.body {
            Body::Reply(Reply {
                text,
                media: Some(media),
                ..
            }) => Some((text, media)),
            _ => None,
        }));
        let mut named = Vec::from_iter(split_media(&reply.text).1);
        let has_failed = earlier.first().is_some_and(|(_, latest)| !latest.problems.is_empty());
        let looks_back = if reply.calls.is_empty() {
            named.is_empty()
        } else {
            has_failed
        };
        if looks_back {
            named.splice(..0, earlier.iter().rev().filter_map(|(text, _)| split_media(text).1));
        }
        if named.is_empty() {
            return reply;
        }
        let mut media = Media::default();
        for path in named
            .into_iter()
            .flatten()
            .collect::<IndexSet<_>>()
            .into_iter()
            .take(tools::MAX_FILES + 1)
        {
            let (problem, unsent) = if media.files.len() == tools::MAX_FILES {
                let limit = tools::MAX_FILES;
                let problem = page!("answers").fill("too many files", &[("limit", &limit)]);
                (problem, FileNotice::TooManyAtOnce { limit }.into())
            } else {
                match tools::try_pin(&self.scope, vec![path]).await {
                    Ok(Ok(files)) => {
                        media.files.extend(files);
                        continue;
                    }
                    Ok(Err(error)) => (error.to_string(), error.notice()),
                    Err(crash) => (crash.clone(), Notice::Verbatim(crash)),
                }
            };
            media.problems.push(problem);
            media.unsent.push(unsent);
        }
        reply.media = Some(media);
        reply
    }
}
