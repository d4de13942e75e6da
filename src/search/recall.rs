//! A chat's past as a model is shown it: exchanges and tasks that match, and one of them opened.

use std::{fmt, str::FromStr};

use indexmap::IndexMap;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::{
    Item, Query, Reader, Result, Subject,
    index::{Filter, Snapshot},
    item::{self, Label},
    terms,
};
use crate::{
    domain::*,
    prompts::{Page, page},
};

const WORDS: Page = page!("tools/memory_search");
pub const MAX_HITS: usize = 50;
/// Characters of one message or report in a list, and of one page of an opened one.
const EXCERPT_CHARS: usize = 300;
const PAGE_CHARS: usize = 12_000;
/// Of an opened request: its messages and its tasks, the messages shown on each side, and the files given.
const MAX_PARTS: usize = 200;
const NEIGHBOURS: usize = 4;
const MAX_FILES: usize = 20;
/// How many messages away a neighbour is looked for. Notices of progress and commands lie between.
const NEIGHBOURHOOD: u64 = 40;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lookup {
    Find {
        query: String,
        limit: usize,
        since: Option<Timestamp>,
        before: Option<Timestamp>,
    },
    Open {
        id: HitId,
        offset: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HitId {
    Request(RequestId),
    Task(TaskId),
}

impl FromStr for HitId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let id = text.trim().to_lowercase();
        let parsed = if id.starts_with('t') {
            id.parse().map(Self::Task)
        } else {
            id.parse().map(Self::Request)
        };
        parsed.map_err(|_| WORDS.fill("bad id", &[("id", &text::clip(text, 40))]))
    }
}

impl fmt::Display for HitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request(id) => id.fmt(f),
            Self::Task(id) => id.fmt(f),
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Recalled {
    /// Empty if there is nothing that the reader may see.
    pub text: String,
    /// Those of an opened hit.
    pub files: Vec<FileRef>,
    /// The reader is a specialist, so what was said in the chat has not been searched.
    #[serde(default)]
    pub tasks_only: bool,
}

pub(super) struct Recall<'a> {
    pub index: &'a Snapshot,
    pub reader: &'a Reader,
    pub zone: &'a TimeZone,
}

impl Recall<'_> {
    pub fn answer(&self, lookup: &Lookup) -> Result<Recalled> {
        let (text, files) = match lookup {
            Lookup::Find {
                query,
                limit,
                since,
                before,
            } => {
                let orders = since.map_or(0, item::first_order)..before.map_or(u64::MAX, item::first_order);
                (
                    self.find(&Query::new(query), orders, (*limit).clamp(1, MAX_HITS))?,
                    Vec::new(),
                )
            }
            Lookup::Open { id, offset } => {
                let (text, files) = self.open(*id)?;
                (text::page(&text, *offset, PAGE_CHARS), files)
            }
        };
        Ok(Recalled {
            text,
            files,
            tasks_only: self.reader.is_specialist,
        })
    }

    fn find(&self, query: &Query, orders: std::ops::Range<u64>, limit: usize) -> Result<String> {
        let own = self
            .reader
            .request
            .into_iter()
            .flat_map(|id| [Label::MessagesOf(id), Label::TasksOf(id)]);
        let except = Vec::from_iter(own.map(|label| label.text()));
        let filter = Filter {
            all_terms: false,
            within: Some(&self.reader.audiences),
            except: &except,
            orders,
        };
        let matches = self.index.best(query, &filter, 8 * limit)?;
        let mut hits = IndexMap::new();
        for found in matches
            .iter()
            .filter(|found| terms::is_close(found.score, matches[0].score))
        {
            let item = self.index.item(found)?;
            if let Some(id) = hit_id(&item).filter(|_| self.reader.may_find(&item)) {
                hits.entry(id).or_insert(item);
            }
            if hits.len() > limit {
                break;
            }
        }
        let (more, mut lines, mut has_files) = (hits.len() > limit, Vec::new(), false);
        for (id, item) in hits.into_iter().take(limit) {
            let shown = match id {
                HitId::Request(request) => self.exchange(request, item)?,
                HitId::Task(_) => vec![item],
            };
            has_files |= shown.iter().any(|item| !item.files.is_empty());
            let excerpt = |text: &str| query.excerpt(text, EXCERPT_CHARS);
            lines.extend(
                shown
                    .iter()
                    .enumerate()
                    .map(|(place, item)| self.line(item, place == 0, excerpt)),
            );
        }
        lines.extend(has_files.then(|| WORDS.part("files").to_string()));
        lines.extend(more.then(|| WORDS.part("more").to_string()));
        Ok(lines.join("\n"))
    }

    /// A message with the first and the last of its request: the words may be in the question alone, or in the answer.
    fn exchange(&self, request: RequestId, hit: Item) -> Result<Vec<Item>> {
        let all = self.index.labelled(&Label::MessagesOf(request).text())?;
        let mut items = vec![hit];
        for end in all.first().into_iter().chain(all.last()) {
            items.push(self.index.item(end)?);
        }
        items.retain(|item| self.reader.may_find(item));
        items.sort_by_key(seq);
        items.dedup_by_key(|item| seq(item));
        Ok(items)
    }

    fn open(&self, id: HitId) -> Result<(String, Vec<FileRef>)> {
        let (messages, tasks) = match id {
            HitId::Request(id) => (self.all(&Label::MessagesOf(id))?, self.all(&Label::TasksOf(id))?),
            HitId::Task(id) => (Vec::new(), self.all(&Label::Task(id))?),
        };
        let brief = |text: &str| text::one_line(text, EXCERPT_CHARS);
        let (opened, related) = if messages.is_empty() {
            (tasks, Vec::new())
        } else {
            (messages, tasks)
        };
        let mut lines = Vec::from_iter(opened.iter().map(|item| self.line(item, true, str::to_string)));
        let mut earlier = opened
            .first()
            .map_or(Ok(Vec::new()), |first| self.neighbours(first, u64::checked_sub))?;
        earlier.reverse();
        let later = opened
            .last()
            .map_or(Ok(Vec::new()), |last| self.neighbours(last, u64::checked_add))?;
        for (heading, items) in [("its tasks", related), ("earlier", earlier), ("later", later)] {
            lines.extend((!items.is_empty()).then(|| WORDS.part(heading).to_string()));
            lines.extend(items.iter().map(|item| self.line(item, true, brief)));
        }
        let mut files = Vec::new();
        for file in opened.into_iter().flat_map(|item| item.files) {
            if files.len() < MAX_FILES && !files.contains(&file) {
                files.push(file);
            }
        }
        Ok((lines.join("\n"), files))
    }

    /// What the reader may find under a label, oldest first.
    fn all(&self, label: &Label) -> Result<Vec<Item>> {
        let found = self.index.labelled(&label.text())?;
        let mut items = found
            .iter()
            .take(MAX_PARTS)
            .map(|it| self.index.item(it))
            .collect::<Result<Vec<_>>>()?;
        items.retain(|item| self.reader.may_find(item));
        items.sort_by_key(seq);
        Ok(items)
    }

    /// The messages next to one in its thread, the nearest first.
    fn neighbours(&self, item: &Item, step: fn(u64, u64) -> Option<u64>) -> Result<Vec<Item>> {
        let mut found = Vec::new();
        for seq in (1..=NEIGHBOURHOOD).filter_map(|distance| step(seq(item)?, distance)) {
            if found.len() < NEIGHBOURS {
                found.extend(self.all(&Label::Message(&item.chat, seq))?);
                found.retain(|neighbour| neighbour.request != self.reader.request);
            }
        }
        Ok(found)
    }

    /// One that does not start a hit goes without its time and id.
    fn line(&self, item: &Item, starts: bool, shorten: impl Fn(&str) -> String) -> String {
        let mut line = match hit_id(item).filter(|_| starts) {
            Some(id) => format!("{} {id}", text::moment(item.at, self.zone)),
            None => " ".into(),
        };
        line += &format!(" from {}", text::one_line(&item.from, 60));
        line.extend(item.to.iter().map(|to| format!(" to {to}")));
        line += &format!(": {}", shorten(&item.text));
        if let Subject::Task { state, report, .. } = &item.subject {
            line += &format!(" → {state}: {}", shorten(report));
        }
        if !item.files.is_empty() {
            let names = Vec::from_iter(item.files.iter().map(|file| file.name.as_str())).join(", ");
            line += &format!(" [files: {}]", shorten(&names));
        }
        line
    }
}

fn hit_id(item: &Item) -> Option<HitId> {
    match item.subject {
        Subject::Task { id, .. } => Some(HitId::Task(id)),
        Subject::Message { .. } => item.request.map(HitId::Request),
    }
}

fn seq(item: &Item) -> Option<u64> {
    match item.subject {
        Subject::Message { seq, .. } => Some(seq),
        Subject::Task { .. } => None,
    }
}
