//! `memory_search`: the agent's own notes, and the past of the chat at hand.

use std::{convert::Infallible, path::Path, sync::Arc};

use async_trait::async_trait;
use jiff::civil::Date;
use serde_json::json;

use super::{Args, Offer, Outcome, Scope, Tool, Unlisted, blocking};
use crate::{
    domain::{Attachment, EARLIER_FOLDER, FileRef, INBOX_FOLDER, Timestamp, ToolOutput, text},
    prompts::{Page, page},
    search::{HitId, Lookup, MAX_HITS, Recalled, Search},
    workspace::{Blobs, Workspace},
};

const WORDS: Page = page!("tools/memory_search");
const USUAL_NOTES: usize = 10;
const USUAL_EXCHANGES: usize = 6;

/// How the index is reached: directly in the service, and over the network in a worker.
#[async_trait]
pub trait Past: Send + Sync {
    /// None if the scope has no chat. The files that it names are in the scope's blobs, if they are still kept.
    async fn look_up(&self, scope: &Scope, lookup: Lookup) -> Result<Option<Recalled>, String>;
}

#[async_trait]
impl Past for Search {
    async fn look_up(&self, scope: &Scope, lookup: Lookup) -> Result<Option<Recalled>, String> {
        self.recall(&scope.session, scope.job, lookup)
            .await
            .map_err(|error| error.to_string())
    }
}

pub struct MemorySearch(Box<dyn Past>);
inventory::submit!(crate::config::KnownTool {
    name: MemorySearch::NAME,
    groups: &["memory", "openclaw"]
});

impl MemorySearch {
    pub const NAME: &str = "memory_search";

    /// The service and a worker each add it to the built-in tools, with their own way to the index.
    pub fn over(past: impl Past + 'static) -> Arc<dyn Tool> {
        Arc::new(Self(Box::new(past)))
    }

    async fn find(&self, scope: &Scope, args: &Args) -> Result<String, String> {
        let query = args.optional("query")?.ok_or(WORDS.part("no query"))?;
        let limit = args
            .number("maxResults")?
            .map(|limit| (limit as usize).clamp(1, MAX_HITS));
        let (since, before) = (
            day_start(scope, args, "since", Ok)?,
            day_start(scope, args, "until", Date::tomorrow)?,
        );
        let lookup = Lookup::Find {
            query: query.clone(),
            limit: limit.unwrap_or(USUAL_EXCHANGES),
            since,
            before,
        };
        // Outside a turn an operator is asking, who may know what every chat has had done.
        let search = if scope.job.is_some() {
            Workspace::search_without_memos
        } else {
            Workspace::search
        };
        let notes = blocking(scope, move |workspace, _| {
            Ok::<_, Infallible>(search(workspace, &query, limit.unwrap_or(USUAL_NOTES)))
        });
        let (notes, past) = tokio::join!(notes, self.0.look_up(scope, lookup));
        let mut lines = Vec::from_iter(
            notes?
                .iter()
                .map(|hit| format!("{}:{}: {}", hit.path, hit.line, hit.text)),
        );
        match past {
            Ok(Some(past)) if !past.text.is_empty() => lines.extend([WORDS.part("past").into(), past.text]),
            Ok(_) if !lines.is_empty() => {}
            Ok(Some(past)) if past.tasks_only => lines.push(WORDS.part("no task").into()),
            Ok(Some(_)) => lines.push(WORDS.part("nothing").into()),
            Ok(None) => lines.push(WORDS.part("no note").into()),
            Err(why) => lines.push(WORDS.fill("unavailable", &[("why", &why)])),
        }
        Ok(lines.join("\n"))
    }

    async fn open(&self, scope: &Scope, id: HitId, offset: usize) -> Result<String, String> {
        let opened = self
            .0
            .look_up(scope, Lookup::Open { id, offset })
            .await?
            .filter(|it| !it.text.is_empty());
        let Recalled { text, files, .. } = opened.ok_or_else(|| WORDS.fill("not found", &[("id", &id)]))?;
        blocking(scope, move |workspace, blobs| {
            let placed = files.into_iter().map(|file| place(workspace, blobs, file));
            Ok::<_, Infallible>(Vec::from_iter([text].into_iter().chain(placed)).join("\n"))
        })
        .await
    }
}

#[async_trait]
impl Tool for MemorySearch {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn offer(&self, _: &Scope) -> Result<Offer, String> {
        let text = || json!({"type": "string"});
        Ok(Offer::from_page(
            WORDS,
            json!({"query": text(), "since": text(), "until": text(), "open": text()}),
            &[],
        ))
    }

    fn unlisted(&self) -> Option<&'static [(&'static str, Unlisted)]> {
        Some(&[
            ("maxResults", Unlisted::Taken),
            ("minScore", Unlisted::Taken),
            ("offset", Unlisted::Taken),
            ("id", Unlisted::Means("open")),
        ])
    }

    async fn call(&self, scope: &Scope, args: Args) -> Outcome {
        Ok(ToolOutput::Text(match args.optional("open")? {
            Some(id) => {
                self.open(scope, id.parse()?, args.number("offset")?.unwrap_or(0) as usize)
                    .await?
            }
            None => self.find(scope, &args).await?,
        }))
    }
}

/// When the day starts that `day` makes of an argument's date.
fn day_start(
    scope: &Scope,
    args: &Args,
    name: &str,
    day: fn(Date) -> Result<Date, jiff::Error>,
) -> Result<Option<Timestamp>, String> {
    let Some(written) = args.optional(name)? else {
        return Ok(None);
    };
    let start = written
        .trim()
        .parse()
        .and_then(day)
        .and_then(|day| scope.config.timezone.to_timestamp(day.into()));
    start.map(Some).map_err(|_| WORDS.fill("bad date", &[("name", &name)]))
}

/// Puts a copy in the workspace, and says where. Its folder is named by its content, so two of one name both fit.
fn place(workspace: &Workspace, blobs: &Blobs, file: FileRef) -> String {
    let name = file.name.clone();
    let base = Path::new(&name)
        .file_name()
        .map_or("file".into(), |base| base.to_string_lossy());
    let path = format!(
        "{INBOX_FOLDER}/{EARLIER_FOLDER}/{}/{base}",
        text::head(&file.sha256, 12)
    );
    match workspace.place(
        blobs,
        &Attachment {
            path: path.clone(),
            file,
        },
    ) {
        Ok(()) => WORDS.fill("file", &[("name", &name), ("path", &path)]),
        Err(error) if error.is_not_found() => WORDS.fill("lost file", &[("name", &name)]),
        Err(why) => WORDS.fill("unplaced file", &[("name", &name), ("why", &why)]),
    }
}
