//! What a model's words come to: the files that they name, and whether they say anything.

use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{FileRef, Job, Notice, Report, TaskId, is_default};

/// OpenClaw's word for having nothing to say.
pub const NO_REPLY: &str = "NO_REPLY";

/// With a task's id after it and alone on a line, it stands for that task's result.
pub const RESULT_LINE: &str = "RESULT";

/// Words for people or for a requester, and the files that go with them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Speech {
    pub text: String,
    /// None leaves the choice to the runtime.
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: Option<Vec<FileRef>>,
}

/// What a model wrote beside its tool calls. It is kept until it can go out with the job's answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Aside {
    pub number: u64,
    pub job: Job,
    pub speech: Speech,
}

/// What came of the `MEDIA:` lines of a reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Media {
    pub files: Vec<FileRef>,
    /// Why each of the others cannot be sent.
    #[serde(skip_serializing_if = "is_default")]
    pub problems: Vec<String>,
    /// The same for people, without the advice that only a model can follow.
    #[serde(skip_serializing_if = "is_default")]
    pub unsent: Vec<Notice>,
}

impl Speech {
    pub fn is_silent(&self) -> bool {
        matches!(self.text.trim(), "" | NO_REPLY)
    }

    /// Neither a word nor a file.
    pub fn is_empty(&self) -> bool {
        self.is_silent() && self.files.as_ref().is_none_or(Vec::is_empty)
    }

    /// Its paragraphs that `later` does not repeat.
    fn unsaid_in(&self, later: &str) -> String {
        if self.is_silent() {
            return String::new();
        }
        let said = HashSet::<&str>::from_iter(later.split("\n\n").map(str::trim));
        let opens_it = |words: &str| words.ends_with(['.', '!', '?', '。', '！', '？']) && later.starts_with(words);
        // A blank line in code divides nothing.
        let paragraphs = self
            .text
            .splitn(if self.text.contains("```") { 1 } else { usize::MAX }, "\n\n");
        let is_new = |words: &&str| !said.contains(words.trim()) && !opens_it(words.trim());
        if later.trim() == self.text.trim() {
            String::new()
        } else {
            Vec::from_iter(paragraphs.filter(is_new)).join("\n\n")
        }
    }

    /// Puts `earlier` before it, less the paragraphs and the files that it repeats.
    pub fn after(self, earlier: Self) -> Self {
        let new = earlier.unsaid_in(&self.text);
        let files = match (earlier.files, &self.files) {
            (Some(mut files), Some(later)) if !later.is_empty() => {
                files.retain(|old| later.iter().all(|file| file.name != old.name));
                Some([files, later.clone()].concat())
            }
            (files, later) => later.clone().or(files),
        };
        let text = match new {
            new if new.is_empty() => self.text,
            new if self.is_silent() => new,
            new => format!("{new}\n\n{}", self.text),
        };
        Self { text, files }
    }
}

impl Report {
    /// Takes in what its agent said on the way. The summary stays as it is, since a workflow may read it as data.
    pub fn add(&mut self, asides: Speech) {
        self.notes = asides.unsaid_in(&self.summary);
        if self.summary.trim().is_empty() {
            self.summary = std::mem::take(&mut self.notes);
        }
        if self.artifacts.is_empty() {
            self.artifacts = asides.files.unwrap_or_default();
        }
    }
}

impl From<String> for Speech {
    fn from(text: String) -> Self {
        Self { text, files: None }
    }
}

/// The text less its `MEDIA:<path>` lines, and their paths if there was such a line. `MEDIA:none` names no file, an
/// address stays as a link, and a line in a code block is only text.
pub fn split_media(text: &str) -> (String, Option<Vec<String>>) {
    if !text.contains("MEDIA") {
        return (text.into(), None);
    }
    let (mut kept, mut paths, mut in_code) = (Vec::new(), None::<Vec<String>>, false);
    for line in text.lines() {
        let bare = line.trim();
        in_code ^= is_fence(line);
        let named = bare
            .strip_prefix("MEDIA")
            .and_then(|rest| rest.strip_prefix([':', '：']))
            .filter(|_| !in_code);
        match named
            .map(|path| path.trim().trim_matches(['"', '\'', '`', '“', '”']))
            .filter(|path| !path.is_empty())
        {
            None => kept.push(line),
            Some(link) if is_link(link) => kept.push(link),
            Some("none") => _ = paths.get_or_insert_default(),
            Some(path) => paths.get_or_insert_default().push(path.into()),
        }
    }
    (kept.join("\n").trim().into(), paths)
}

/// The task that a line such as `RESULT:t3` names.
pub fn named_result(line: &str) -> Option<TaskId> {
    let id = line.trim().strip_prefix(RESULT_LINE)?.strip_prefix([':', '：'])?.trim();
    // "RESULT: 42" is an answer.
    id.parse().ok().filter(|_| id.starts_with('t'))
}

/// Whether a line opens or closes a code block.
pub fn is_fence(line: &str) -> bool {
    ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence))
}

pub fn is_link(text: &str) -> bool {
    text.starts_with("https://") || text.starts_with("http://")
}

/// What is left of words written beside a tool call once its closing "let me look" is gone. In a language that this
/// does not know, and when in doubt, all is kept: a word too many does less harm than a lost answer.
pub fn without_narration(text: &str) -> &str {
    static NARRATION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(include_str!("narration.txt")).expect("a valid pattern"));
    static SENTENCE_END: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[.!?:]+\s+|[。！？…]+\s*|\n\s*").expect("a valid pattern"));
    let mut rest = text.trim();
    if rest.is_empty() {
        return rest;
    }
    let starts = Vec::from_iter(SENTENCE_END.find_iter(rest).map(|found| found.end()));
    for start in starts.into_iter().rev().chain([0]) {
        let (before, last) = rest.split_at(start);
        let clauses = last
            .trim_end()
            .trim_end_matches(['.', '!', ':', '。', '！', '：', '…', '~', '～']);
        let announces = clauses
            .split([',', '，', '—'])
            .all(|clause| NARRATION.is_match(clause.trim()));
        if last.len() > 240 || last.contains(['?', '？']) || !announces {
            break;
        }
        rest = before;
    }
    rest.trim_end()
}
