//! The `<@id>` notation in which Discord and Slack write mentions and links.

/// `text` with each `<inner>` replaced by what `read` makes of `inner`, or kept where it gives None.
pub fn replace(text: &str, mut read: impl FnMut(&str) -> Option<String>) -> String {
    let mut pieces = text.split('<');
    let mut result = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece
            .split_once('>')
            .and_then(|(inner, rest)| Some((read(inner)?, rest)))
        {
            Some((replacement, rest)) => result.extend([&replacement, rest]),
            None => result.extend(["<", piece]),
        }
    }
    result
}
