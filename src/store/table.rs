//! Typed reads, alike from the store and from a batch in progress.

use std::{any::Any, marker::PhantomData, ops::Bound};

use serde::{Serialize, de::DeserializeOwned};
use sled::IVec;

use super::{ArchivedRow, Batch, Key, Result, Store, StoreError, span::Span};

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
        Self {
            name,
            types: PhantomData,
        }
    }

    /// Whether a key is one of its rows'.
    pub fn has(&self, key: &[u8]) -> bool {
        key.strip_prefix(self.name.as_bytes())
            .is_some_and(|rest| rest.starts_with(b"/"))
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
    pub fn line(&self, key: &K, value: &V) -> ArchivedRow {
        let value = serde_json::value::to_raw_value(value).expect("rows have string keys and no failing serializers");
        ArchivedRow {
            key: self.key(key),
            value,
        }
    }
}

impl<K: Key + ?Sized, V: DeserializeOwned + Clone + Any> Table<K, V> {
    pub fn get(&self, rows: &impl Rows, key: &K) -> Result<Option<V>> {
        let key = self.key(key);
        let (store, batch) = rows.source();
        store
            .get(batch, &key)?
            .map(|value| value.decode(key.as_bytes()))
            .transpose()
    }

    /// A row that another row points to, so its absence is an error.
    pub fn need(&self, rows: &impl Rows, key: &K) -> Result<V> {
        self.get(rows, key)?.ok_or_else(|| StoreError::Missing(self.key(key)))
    }

    /// The rows whose keys start with these parts; `&()` for all.
    pub fn scan(&self, prefix: &(impl Key + ?Sized)) -> Scan<V> {
        let prefix = self.key(prefix);
        Scan {
            span: Span::starting(&prefix),
            prefix,
            value: PhantomData,
        }
    }
}

/// The first key after all that start with `prefix`.
pub(super) fn past(mut prefix: String) -> IVec {
    prefix.pop();
    prefix.push('0');
    prefix.as_str().into()
}

#[must_use]
#[derive(Clone)]
pub struct Scan<V> {
    prefix: String,
    span: Span,
    value: PhantomData<fn() -> V>,
}

impl<V: DeserializeOwned + Clone + Any> Scan<V> {
    fn extended(&self, part: &(impl Key + ?Sized)) -> String {
        let mut key = self.prefix.clone();
        part.write(&mut key);
        key
    }

    /// Only rows whose next key parts are at least these.
    pub fn from(mut self, part: &(impl Key + ?Sized)) -> Self {
        self.span.from = Bound::Included(self.extended(part).as_str().into());
        self
    }

    pub fn after(mut self, part: &(impl Key + ?Sized)) -> Self {
        self.span.from = Bound::Included(past(self.extended(part)));
        self
    }

    pub fn before(mut self, part: &(impl Key + ?Sized)) -> Self {
        self.span.to = Bound::Excluded(self.extended(part).as_str().into());
        self
    }

    /// From the last key to the first.
    pub fn reverse(mut self) -> Self {
        self.span.reverse = true;
        self
    }

    pub fn limit(mut self, limit: usize) -> Self {
        self.span.limit = limit;
        self
    }

    pub fn first(self, rows: &impl Rows) -> Result<Option<V>> {
        Ok(self.limit(1).read(rows)?.pop())
    }

    pub fn read(self, rows: &impl Rows) -> Result<Vec<V>> {
        let (store, batch) = rows.source();
        let found = self.span.read(&self.prefix, store, batch)?;
        let mut values = Vec::with_capacity(found.len());
        for (key, value) in found {
            values.push(value.decode(&key)?);
        }
        Ok(values)
    }
}
