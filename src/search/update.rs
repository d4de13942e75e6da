//! Keeping the index in step with the store: by its events where they reach back far enough, and otherwise anew.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
};

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{
    Item, Result, SearchError,
    index::{self, Writer},
    item::Context,
};
use crate::{
    config::Config,
    domain::*,
    store::{
        Archive, Store,
        tables::{CHATS, COUNTERS, EVENTS, MESSAGES, REQUESTS, TASKS},
    },
};

/// Raise it when terms, labels or items change. The index is then made anew.
const VERSION: &str = "1";
/// Rows that are held at once. A message may have megabytes.
const PAGE: usize = 256;
const EVENTS_IN_A_COMMIT: usize = 20_000;
/// How far back a message is looked for to set a [`Bookmark`] at.
const LOOK_BACK: usize = 500;

/// Where the index stood at its last commit.
#[derive(Serialize, Deserialize)]
pub(super) struct Bookmark {
    /// It holds all up to this event.
    pub event: u64,
    /// That event's message and its time. An older copy of the store gives the same numbers out again, but not at the
    /// same instant.
    message: Option<(Address, u64, Timestamp)>,
}

impl Bookmark {
    pub fn read(folder: &Path) -> Option<Self> {
        let payload = index::payload(folder)?;
        let bookmark: Self = serde_json::from_str(payload.split_once(' ')?.1).ok()?;
        (bookmark.payload() == payload).then_some(bookmark)
    }

    /// tantivy keeps no checksum of it.
    fn payload(&self) -> String {
        let json = serde_json::json!(self).to_string();
        format!("{} {json}", text::digest([VERSION, &json]))
    }

    /// At the last message up to the event `done`, or else at that event.
    fn up_to(store: &Store, done: u64) -> Result<Self> {
        let latest = EVENTS
            .scan(&())
            .before(&(done + 1))
            .reverse()
            .limit(LOOK_BACK)
            .read(store)?;
        let unbroken = latest
            .into_iter()
            .zip((0..=done).rev())
            .take_while(|((id, _), expected)| id == expected);
        for ((id, event), _) in unbroken {
            if let Event::Message(chat, seq) = event
                && let Some(message) = MESSAGES.get(store, &(chat.clone(), seq))?
            {
                return Ok(Self {
                    event: id,
                    message: Some((chat, seq, message.at)),
                });
            }
        }
        Ok(Self {
            event: done,
            message: None,
        })
    }
}

pub(super) fn last_event(store: &Store) -> Result<u64> {
    Ok(COUNTERS.get(store, &())?.map_or(0, |counters| counters.event))
}

pub(super) struct Update {
    pub folder: PathBuf,
    pub store: Store,
    pub config: Arc<Config>,
    pub stop: CancellationToken,
}

impl Update {
    /// Adds what has happened since the event `done`, which is None until this process has checked the index. Gives
    /// the new `done`, or [`SearchError::Index`] if the index has to be made anew.
    pub fn catch_up(&self, done: Option<u64>) -> Result<u64> {
        let (mut done, last) = (done.map_or_else(|| self.check(), Ok)?, last_event(&self.store)?);
        while done < last {
            let events = EVENTS
                .scan(&())
                .after(&done)
                .limit(EVENTS_IN_A_COMMIT)
                .read(&self.store)?;
            let end = done + events.len() as u64;
            if events.last().is_none_or(|(id, _)| *id != end) {
                return Err(SearchError::Index(
                    "the store no longer has the events that it lacks".into(),
                ));
            }
            self.apply(events, end)?;
            done = end;
        }
        Ok(done)
    }

    fn history(&self) -> Store {
        self.store.with_archive(self.config.home.archive())
    }

    /// Gives the event that the index has reached, if it is whole and was made from this store.
    fn check(&self) -> Result<u64> {
        let unusable = |why: &str| SearchError::Index(why.into());
        let Bookmark { event, message } = Bookmark::read(&self.folder).ok_or_else(|| unusable("it cannot be read"))?;
        let is_ours = match message {
            Some((chat, seq, at)) => MESSAGES
                .get(&self.history(), &(chat, seq))?
                .is_some_and(|found| found.at == at),
            None => true,
        };
        if !is_ours || event > last_event(&self.store)? {
            return Err(unusable("it was made from another copy of the store"));
        }
        index::verify(&self.folder)?;
        Ok(event)
    }

    fn apply(&self, events: Vec<(u64, Event)>, end: u64) -> Result<()> {
        let (mut messages, mut tasks) = (Vec::new(), IndexSet::new());
        for (_, event) in events {
            match event {
                Event::Message(chat, seq) => messages.push((chat, seq)),
                Event::Task(id) => _ = tasks.insert(id),
                _ => {}
            }
        }
        if messages.is_empty() && tasks.is_empty() {
            return Ok(());
        }
        // Retention takes the oldest first. Looking for each in the archive would read a file for each.
        if messages.len() > 4 * PAGE && MESSAGES.get(&self.store, &messages[PAGE])?.is_none() {
            return Err(SearchError::Index("much of what it lacks is in the archive".into()));
        }
        self.may_go_on()?;
        let (history, writer) = (self.history(), Writer::open(&self.folder)?);
        let context = |id: RequestId| REQUESTS.get(&history, &id).map(|request| request.map(Context::from));
        for key in messages {
            let Some(message) = MESSAGES.get(&history, &key)?.filter(|message| !message.progress) else {
                continue;
            };
            let context = message.request.map(context).transpose()?.flatten();
            Item::of_message(key.0, message, context.as_ref()).map_or(Ok(()), |item| writer.replace(&item))?;
        }
        for id in tasks {
            let Some(task) = TASKS.get(&history, &id)? else {
                continue;
            };
            context(task.request)?.map_or(Ok(()), |context| writer.replace(&Item::of_task(task, &context)))?;
        }
        writer.commit(&Bookmark::up_to(&self.store, end)?.payload())
    }

    /// Makes the index from the store and the archive, and gives the event that it has reached at least.
    pub fn rebuild(&self) -> Result<u64> {
        self.may_go_on()?;
        let (done, history, writer) = (last_event(&self.store)?, self.history(), Writer::create(&self.folder)?);
        let bookmark = Bookmark::up_to(&self.store, done)?;

        let (mut contexts, mut distinct) = (HashMap::new(), IndexSet::new());
        self.in_pages(
            |last: Option<&Request>| {
                REQUESTS
                    .scan(&())
                    .after(&last.map_or(RequestId(0), |it| it.id))
                    .limit(4 * PAGE)
                    .read(&history)
            },
            |request| {
                let (id, context) = (request.id, Rc::new(Context::from(request)));
                let (place, _) = distinct.insert_full(context);
                contexts.insert(id, distinct[place].clone());
                Ok(())
            },
        )?;
        self.in_pages(
            |last: Option<&Task>| {
                TASKS
                    .scan(&())
                    .after(&last.map_or(TaskId(0), |it| it.id))
                    .limit(PAGE)
                    .read(&history)
            },
            |task| {
                contexts
                    .get(&task.request)
                    .map_or(Ok(()), |context| writer.add(&Item::of_task(task, context)))
            },
        )?;

        // Retention may move a message meanwhile, and after a crash the archive may hold one twice.
        let (mut seen, hasher) = (HashSet::new(), RandomState::new());
        let mut add = |chat: Address, message: ChatMessage| -> Result<()> {
            if !seen.insert(hasher.hash_one((&chat, message.seq))) {
                return Ok(());
            }
            if seen.len() % PAGE == 0 {
                self.may_go_on()?;
            }
            let context = message
                .request
                .and_then(|id| contexts.get(&id))
                .map(|context| &**context);
            Item::of_message(chat, message, context).map_or(Ok(()), |item| writer.add(&item))
        };
        self.in_pages(
            |last: Option<&Chat>| {
                let chats = last.map_or(CHATS.scan(&()), |last| CHATS.scan(&()).after(&last.address));
                chats.limit(PAGE).read(&self.store)
            },
            |Chat { address, .. }| {
                self.in_pages(
                    |last: Option<&ChatMessage>| {
                        MESSAGES
                            .scan(&address)
                            .after(&last.map_or(0, |it| it.seq))
                            .limit(PAGE)
                            .read(&self.store)
                    },
                    |message| add(address.clone(), message),
                )
            },
        )?;
        Archive::new(&self.store, self.config.home.archive()).each_message(&mut add)?;

        writer.commit(&bookmark.payload())?;
        Ok(done)
    }

    /// `page` gives the rows that follow a row.
    fn in_pages<V>(
        &self,
        page: impl Fn(Option<&V>) -> crate::store::Result<Vec<V>>,
        mut each: impl FnMut(V) -> Result<()>,
    ) -> Result<()> {
        let mut rows = page(None)?;
        while !rows.is_empty() {
            let next = if rows.len() < PAGE {
                Vec::new()
            } else {
                self.may_go_on().map(|()| page(rows.last()))??
            };
            std::mem::replace(&mut rows, next).into_iter().try_for_each(&mut each)?;
        }
        Ok(())
    }

    /// The index shares the store's disk, and must leave it its reserve.
    fn may_go_on(&self) -> Result<()> {
        if self.stop.is_cancelled() {
            return Err(SearchError::Stopping);
        }
        if self.store.free_bytes()? < self.config.limits.min_free_bytes {
            Err(SearchError::NoRoom)
        } else {
            Ok(())
        }
    }
}
