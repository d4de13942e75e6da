//! Writes that become visible together, and that their author can already read.

use std::sync::Arc;

use sled::IVec;

use super::{
    ArchivedRow, Key, Result, Row, Rows, Store, Table,
    row::{self, Value, Writes},
    span::Span,
};

pub struct Batch {
    store: Store,
    pub(super) writes: Writes,
    /// What `writes` held before each write that can still be taken back.
    undo: Vec<(IVec, Option<Option<Value>>)>,
}

impl Batch {
    pub fn new(store: &Store) -> Self {
        Self {
            store: store.clone(),
            writes: Writes::new(),
            undo: Vec::new(),
        }
    }

    pub fn put<K: Key + ?Sized, V: Row>(&mut self, table: &Table<K, V>, key: &K, value: V) {
        self.write(table.key(key), Some(Value::Typed(Arc::new(value))));
    }

    pub fn delete<K: Key + ?Sized, V>(&mut self, table: &Table<K, V>, key: &K) {
        self.write(table.key(key), None);
    }

    /// Restores an exported row.
    pub fn put_line(&mut self, line: ArchivedRow) {
        self.write(line.key, Some(Value::Json(line.value.get().into())));
    }

    pub fn delete_line(&mut self, line: ArchivedRow) {
        self.write(line.key, None);
    }

    fn write(&mut self, key: String, write: Option<Value>) {
        let key = IVec::from(key.as_str());
        let before = self.writes.insert(key.clone(), write);
        self.undo.push((key, before));
    }

    /// Whether it deletes the row of this key.
    pub fn deletes(&self, key: &[u8]) -> bool {
        self.writes.get(key).is_some_and(Option::is_none)
    }

    /// Deletes every row of a table.
    pub fn clear<K: Key + ?Sized, V>(&mut self, table: &Table<K, V>) -> Result<()> {
        let prefix = table.key(&());
        for (key, _) in Span::starting(&prefix).read(&prefix, &self.store, Some(self))? {
            self.write(row::text(&key), None);
        }
        Ok(())
    }

    /// Whether anything was written that can still be taken back.
    pub fn changed(&self) -> bool {
        !self.undo.is_empty()
    }

    /// A point to roll back to. They may nest.
    pub fn savepoint(&self) -> usize {
        self.undo.len()
    }

    pub fn forget_savepoints(&mut self) {
        self.undo.clear();
    }

    /// Takes back every write since the savepoint.
    pub fn roll_back(&mut self, savepoint: usize) {
        for (key, before) in self.undo.drain(savepoint..).rev() {
            match before {
                Some(write) => self.writes.insert(key, write),
                None => self.writes.remove(&key),
            };
        }
    }

    /// Applies all writes atomically. They survive the death of the process, and after [`Store::sync`] a power cut.
    pub fn commit(&mut self) -> Result<()> {
        self.forget_savepoints();
        let writes = std::mem::take(&mut self.writes);
        if writes.is_empty() {
            Ok(())
        } else {
            self.store.write(writes)
        }
    }
}

impl Rows for Batch {
    fn source(&self) -> (&Store, Option<&Batch>) {
        (&self.store, Some(self))
    }
}
