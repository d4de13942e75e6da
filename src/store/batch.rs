//! Writes that become visible together, and that their author can already read.

use std::{any::Any, collections::BTreeMap};

use serde::Serialize;

use super::{Key, Line, Result, Rows, Store, Table};

/// A value that is encoded only at commit, however often it was rewritten before.
pub(super) trait Row: Any + Send {
    fn encode(&self) -> Vec<u8>;
}

impl<T: Serialize + Any + Send> Row for T {
    fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("rows have string keys and no failing serializers")
    }
}

/// None deletes.
pub(super) type Write = Option<Box<dyn Row>>;

pub struct Batch {
    pub(super) store: Store,
    pub(super) writes: BTreeMap<String, Write>,
    /// What `writes` held before each write since the last savepoint.
    undo: Vec<(String, Option<Write>)>,
}

impl Batch {
    pub fn new(store: &Store) -> Self {
        Self { store: store.clone(), writes: BTreeMap::new(), undo: Vec::new() }
    }

    pub fn put<K: Key + ?Sized, V: Serialize + Any + Send>(&mut self, table: &Table<K, V>, key: &K, value: V) {
        self.write(table.key(key), Some(Box::new(value)));
    }

    pub fn delete<K: Key + ?Sized, V>(&mut self, table: &Table<K, V>, key: &K) {
        self.write(table.key(key), None);
    }

    /// Restores an exported row. It must not be read before the commit.
    pub fn put_line(&mut self, line: Line) {
        self.write(line.key, Some(Box::new(line.value)));
    }

    pub fn delete_line(&mut self, line: Line) {
        self.write(line.key, None);
    }

    fn write(&mut self, key: String, write: Write) {
        let before = self.writes.insert(key.clone(), write);
        self.undo.push((key, before));
    }

    /// Whether anything was written since the last savepoint.
    pub fn changed(&self) -> bool {
        !self.undo.is_empty()
    }

    pub fn savepoint(&mut self) {
        self.undo.clear();
    }

    /// Takes back every write since the last savepoint.
    pub fn roll_back(&mut self) {
        for (key, before) in self.undo.drain(..).rev() {
            match before {
                Some(write) => self.writes.insert(key, write),
                None => self.writes.remove(&key),
            };
        }
    }

    /// Applies all writes atomically, in memory. [`Store::flush`] and [`Store::sync`] make them last.
    pub fn commit(&mut self) -> Result<()> {
        self.savepoint();
        let writes = std::mem::take(&mut self.writes);
        if writes.is_empty() {
            return Ok(());
        }
        self.store.write(writes.into_iter().map(|(key, write)| (key, write.map(|row| (*row).encode()))))
    }
}

impl Rows for Batch {
    fn source(&self) -> (&Store, Option<&Batch>) {
        (&self.store, Some(self))
    }
}
