//! Where a command cannot have a /tmp of its own, the paths into /tmp that its script gives are pointed at `$TMPDIR`.
//! Whatever is quoted or in a here-document may be somebody's text, and stays as it is.

use std::{path::Path, sync::LazyLock};

use regex::Regex;

/// What the shell takes literally, the start of a here-document, a line's end, or a word that starts with /tmp.
static PIECE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?sx) \\. | '[^']*' | "(?:\\.|[^"\\])*" | <<< | (?:^|[\ \t])\#[^\n]*
        | <<-?[\ \t]*['"\\]?(?<end>\w+)['"]? | \n | (?<path>/tmp[^\s;&|<>()'"`\\]*)"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// None if nothing changes. `is_own` says whether a path is one of the command's own /tmp.
pub(super) fn replace(script: &str, is_own: impl Fn(&Path) -> bool) -> Option<String> {
    script.find("/tmp")?;
    let (mut replaced, mut rest, mut ends) = (String::new(), script, Vec::new());
    while let Some(piece) = PIECE.captures(rest) {
        let whole = piece.get_match();
        replaced += rest.split_at(whole.start()).0;
        rest = rest.split_at(whole.end()).1;
        let starts_word = replaced
            .chars()
            .next_back()
            .is_none_or(|last| last.is_whitespace() || "=<>(;&|".contains(last));
        match piece.name("path").and_then(|path| path.as_str().strip_prefix("/tmp")) {
            Some(inner) if starts_word && is_own(whole.as_str().as_ref()) => replaced.extend(["\"$TMPDIR\"", inner]),
            _ => replaced += whole.as_str(),
        }
        ends.extend(piece.name("end").map(|end| end.as_str()));
        for end in ends.extract_if(.., |_| whole.as_str() == "\n") {
            for line in rest.split_inclusive('\n') {
                replaced += line;
                rest = rest.split_at(line.len()).1;
                if line.trim() == end {
                    break;
                }
            }
        }
    }
    Some(replaced + rest).filter(|replaced| replaced != script)
}
