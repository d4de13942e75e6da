//! The files that a reply names on `MEDIA:` lines.

use indexmap::IndexSet;

use super::Runner;
use crate::{domain::*, tools};

impl Runner<'_> {
    /// Pins them, with those named since the last input: a line may stand beside the very call that makes its file.
    pub(super) async fn with_media(&self, mut reply: Reply) -> Reply {
        let since_input = self.entries.iter().rev().take_while(|entry| !matches!(entry.body, Body::Input(_)));
        let earlier = since_input.filter(|entry| matches!(entry.body, Body::Reply(_))).map(|entry| entry.body.text());
        let texts = earlier.filter(|_| reply.calls.is_empty()).chain([reply.text.as_str()]);
        let named = Vec::from_iter(texts.filter_map(|text| split_media(text).1));
        if named.is_empty() {
            return reply;
        }
        let mut media = Media::default();
        for path in named.into_iter().flatten().collect::<IndexSet<_>>().into_iter().take(tools::MAX_FILES + 1) {
            let pinned = match media.files.len() {
                tools::MAX_FILES => {
                    Err(format!("at most {} files can be sent at once: name their folder", tools::MAX_FILES))
                }
                _ => tools::pin(&self.scope, vec![path]).await,
            };
            match pinned {
                Ok(files) => media.files.extend(files),
                Err(why) => media.problems.push(self.scope.config.redact(&why)),
            }
        }
        reply.media = Some(media);
        reply
    }
}
