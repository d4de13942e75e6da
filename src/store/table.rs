//! Typed reads, alike from the store and from a batch in progress.

use std::{any::Any, marker::PhantomData, ops::Bound};

use serde::{Serialize, de::DeserializeOwned};

use super::{Batch, Key, Line, Result, Store, StoreError, batch::Write};

/// Something to read rows from.
pub trait Rows {
    /// The committed rows, and the writes that lie over them.
    fn source(&self) -> (&Store, Option<&Batch>);
}

impl Rows for Store {
    fn source(&self) -> (&Store, Option<&Batch>) {
        (self, None)
    }
}

pub struct Table<K: ?Sized, V> {
    name: &'static str,
    types: PhantomData<fn(&K) -> V>,
}

impl<K: Key + ?Sized, V> Table<K, V> {
    pub const fn new(name: &'static str) -> Self {
        Self { name, types: PhantomData }
    }

    pub(super) fn key(&self, key: &(impl Key + ?Sized)) -> String {
        let mut out = String::with_capacity(96);
        self.name.write(&mut out);
        key.write(&mut out);
        out
    }
}

impl<K: Key + ?Sized, V: Serialize> Table<K, V> {
    /// A row as the archive holds it.
    pub fn line(&self, key: &K, value: &V) -> Line {
        let value = serde_json::value::to_raw_value(value).expect("rows have string keys and no failing serializers");
        Line { key: self.key(key), value }
    }
}

impl<K: Key + ?Sized, V: DeserializeOwned + Clone + Any> Table<K, V> {
    pub fn get(&self, rows: &impl Rows, key: &K) -> Result<Option<V>> {
        let key = self.key(key);
        let (store, batch) = rows.source();
        match batch.and_then(|batch| batch.writes.get(&key)) {
            Some(write) => Ok(written(write)),
            None => match (store.read(&key)?, &store.1) {
                (Some(json), _) => decode(&key, &json).map(Some),
                (None, Some(archive)) => archive.get(&key)?.map(|json| decode(&key, json.get().as_bytes())).transpose(),
                (None, None) => Ok(None),
            },
        }
    }

    /// A row that another row points to, so its absence is an error.
    pub fn need(&self, rows: &impl Rows, key: &K) -> Result<V> {
        self.get(rows, key)?.ok_or_else(|| StoreError::Missing(self.key(key)))
    }

    /// The rows whose keys start with these parts; `&()` for all.
    pub fn scan(&self, prefix: &(impl Key + ?Sized)) -> Scan<V> {
        let prefix = self.key(prefix);
        let (from, to) = (Bound::Included(prefix.clone()), Bound::Excluded(past(prefix.clone())));
        Scan { prefix, from, to, reverse: false, limit: usize::MAX, value: PhantomData }
    }
}

/// The first key after all that start with `prefix`.
fn past(mut prefix: String) -> String {
    prefix.pop();
    prefix.push('0');
    prefix
}

fn written<V: Clone + Any>(write: &Write) -> Option<V> {
    let row: &dyn Any = write.as_deref()?;
    Some(row.downcast_ref::<V>().expect("a table has one type of value").clone())
}

pub(super) fn decode<V: DeserializeOwned>(key: &str, json: &[u8]) -> Result<V> {
    serde_json::from_slice(json).map_err(|source| StoreError::Damaged { key: key.into(), source })
}

#[must_use]
#[derive(Clone)]
pub struct Scan<V> {
    prefix: String,
    from: Bound<String>,
    to: Bound<String>,
    reverse: bool,
    limit: usize,
    value: PhantomData<fn() -> V>,
}

impl<V: DeserializeOwned + Clone + Any> Scan<V> {
    fn extended(&self, part: &(impl Key + ?Sized)) -> String {
        let mut key = self.prefix.clone();
        part.write(&mut key);
        key
    }

    /// Only rows whose next key parts are at least these.
    pub fn from(self, part: &(impl Key + ?Sized)) -> Self {
        Self { from: Bound::Included(self.extended(part)), ..self }
    }

    pub fn after(self, part: &(impl Key + ?Sized)) -> Self {
        Self { from: Bound::Included(past(self.extended(part))), ..self }
    }

    pub fn before(self, part: &(impl Key + ?Sized)) -> Self {
        Self { to: Bound::Excluded(self.extended(part)), ..self }
    }

    /// From the last key to the first.
    pub fn reverse(self) -> Self {
        Self { reverse: true, ..self }
    }

    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    pub fn first(self, rows: &impl Rows) -> Result<Option<V>> {
        Ok(self.limit(1).read(rows)?.pop())
    }

    pub fn read(self, rows: &impl Rows) -> Result<Vec<V>> {
        if matches!((&self.from, &self.to), (Bound::Included(from), Bound::Excluded(to)) if from >= to) {
            return Ok(Vec::new());
        }
        let (store, batch) = rows.source();
        let bounds = (self.from.clone(), self.to.clone());
        let writes = batch.into_iter().flat_map(|batch| batch.writes.range(bounds.clone()));
        let mut found: Vec<(String, V)> =
            writes.filter_map(|(key, write)| Some((key.clone(), written(write)?))).collect();
        let mut stored = store.range(self.from.clone(), self.to.clone());
        let mut wanted = self.limit;
        while wanted > 0 {
            let Some(row) = (if self.reverse { stored.next_back() } else { stored.next() }) else { break };
            let (key, json) = row?;
            if !batch.is_some_and(|batch| batch.writes.contains_key(&key)) {
                let value = decode(&key, &json)?;
                found.push((key, value));
                wanted -= 1;
            }
        }
        if let Some(archive) = &store.1 {
            // With the limit reached, only rows that come before the last one could still get in.
            let bounds = match found.last().filter(|_| wanted == 0) {
                Some((last, _)) if self.reverse => (Bound::Included(last.clone()), self.to),
                Some((last, _)) => (self.from, Bound::Excluded(last.clone())),
                None => bounds.clone(),
            };
            for (key, json) in archive.range(&self.prefix, bounds, self.reverse, self.limit)? {
                let value = decode(&key, json.get().as_bytes())?;
                found.push((key, value));
            }
        }
        if batch.is_some() || store.1.is_some() {
            found.sort_by(|(a, _), (b, _)| if self.reverse { b.cmp(a) } else { a.cmp(b) });
            // The sort is stable, so the store's row wins over a copy that a crash left in the archive.
            found.dedup_by(|(a, _), (b, _)| a == b);
        }
        Ok(found.into_iter().take(self.limit).map(|(_, value)| value).collect())
    }
}
