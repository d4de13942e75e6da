//! One index of what was said in chats and done in tasks.
//!
//! It is derived from the store and the archive, and is made anew whenever it cannot be trusted. No turn writes to it:
//! it catches up before a search and when the service is idle, and in between holds no memory, thread or file.

mod index;
mod item;
mod recall;
mod terms;
mod update;

use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
    sync::Arc,
};

pub use item::{Item, Reader, Subject};
pub use recall::{HitId, Lookup, MAX_HITS, Recalled};
pub use terms::{Query, is_close, weight};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use self::{
    index::{Filter, Snapshot},
    recall::Recall,
    update::{Bookmark, Update},
};
use crate::{
    domain::{Job, SessionKey},
    heap::return_memory,
    ledger::Ledger,
    store::StoreError,
};

#[derive(Debug, thiserror::Error)]
pub enum SearchError {
    #[error("the search index failed: {0}")]
    Index(String),
    #[error("the disk is too full to keep the search index: free some space")]
    NoRoom,
    #[error("the service is stopping")]
    Stopping,
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<tantivy::TantivyError> for SearchError {
    fn from(error: tantivy::TantivyError) -> Self {
        Self::Index(error.to_string())
    }
}

impl From<io::Error> for SearchError {
    fn from(error: io::Error) -> Self {
        Self::Index(error.to_string())
    }
}

type Result<T, E = SearchError> = std::result::Result<T, E>;

#[derive(Clone)]
pub struct Search {
    ledger: Ledger,
    stop: CancellationToken,
    /// The last event that the index holds, once this process has checked it. Its lock gives searches their turns.
    done: Arc<Mutex<Option<u64>>>,
}

impl Search {
    /// It touches no file yet. `stop` ends the making of an index.
    pub fn new(ledger: Ledger, stop: CancellationToken) -> Self {
        Self {
            ledger,
            stop,
            done: Arc::default(),
        }
    }

    /// For an operator: the items of every chat that hold all of the terms, newest first. `before` is an
    /// [`Item::order`].
    pub async fn all(&self, query: Arc<Query>, before: Option<u64>, limit: usize) -> Result<Vec<Item>> {
        self.with_index(move |index| {
            let filter = Filter {
                all_terms: true,
                within: None,
                except: &[],
                orders: 0..before.unwrap_or(u64::MAX),
            };
            index
                .best(&query, &filter, limit)?
                .iter()
                .map(|found| index.item(found))
                .collect()
        })
        .await
    }

    /// For an agent: what [`Reader::of`] lets it find. None if it has no chat.
    pub async fn recall(&self, session: &SessionKey, job: Option<Job>, lookup: Lookup) -> Result<Option<Recalled>> {
        let Some(reader) = Reader::of(self.ledger.store(), session, job)? else {
            return Ok(None);
        };
        let config = self.ledger.config();
        self.with_index(move |index| {
            let found = Recall {
                index,
                reader: &reader,
                zone: &config.timezone,
            }
            .answer(&lookup)?;
            Ok(Some(Recalled {
                text: config.redact(&found.text),
                ..found
            }))
        })
        .await
    }

    /// The store's last event. It is cheap to ask for.
    pub fn last_event(&self) -> Result<u64> {
        update::last_event(self.ledger.store())
    }

    /// Catches up, if the index lacks at least so many events.
    pub async fn catch_up(&self, events: u64) -> Result<()> {
        let last = self.last_event()?;
        if last >= events && last.abs_diff(Bookmark::read(&self.folder()).map_or(0, |it| it.event)) >= events {
            self.with_index(|_| Ok(())).await?;
            tokio::task::spawn_blocking(return_memory);
        }
        Ok(())
    }

    /// Inside the store's folder it is hidden as the store is, left out of exports, and replaced by an import.
    fn folder(&self) -> PathBuf {
        self.ledger.config().home.store().join("search")
    }

    /// Reads an index that holds every commit so far, on a thread of its own.
    async fn with_index<T: Send + 'static>(&self, read: impl Fn(&Snapshot) -> Result<T> + Send + 'static) -> Result<T> {
        let mut done = self.done.clone().lock_owned().await;
        let (store, config) = (self.ledger.store().clone(), self.ledger.config());
        let update = Update {
            folder: self.folder(),
            store,
            config,
            stop: self.stop.clone(),
        };
        let work = move || {
            let mut attempt = |anew: bool| {
                let known = done.take();
                *done = Some(if anew {
                    update.rebuild()?
                } else {
                    update.catch_up(known)?
                });
                read(&Snapshot::open(&update.folder)?)
            };
            // tantivy trusts its files, so one that is damaged after it was checked may make it panic.
            let first = catch_unwind(AssertUnwindSafe(|| attempt(false)));
            match first.unwrap_or_else(|_| Err(SearchError::Index("it is damaged".into()))) {
                Err(SearchError::Index(why)) => {
                    if update.folder.exists() {
                        tracing::info!("the search index is made anew: {why}");
                    }
                    let found = attempt(true);
                    return_memory();
                    found
                }
                found => found,
            }
        };
        tokio::task::spawn_blocking(work)
            .await
            .map_err(|crash| SearchError::Index(crash.to_string()))?
    }
}
