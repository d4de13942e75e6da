//! A group of commands on its way to one commit.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use serde::{Serialize, de::DeserializeOwned};

use super::{LedgerError, Result};
use crate::{
    config::Config,
    domain::{Effect, Event, SessionKey, Timestamp},
    store::{
        Batch, Key, Rows, Store, StoreError, Table,
        tables::{COUNTERS, Counters, EVENTS},
    },
};

/// When a command is applied.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub at: Timestamp,
    /// Milliseconds that a service has been awake on this store. Deadlines run on this.
    pub uptime: u64,
}

/// How far a commit must get before anybody hears of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Durability {
    /// It may leave with a later commit.
    Memory,
    /// It survives the death of the process.
    Flushed,
    /// It survives a power cut.
    Synced,
}

pub struct Txn {
    pub config: Arc<Config>,
    pub now: Moment,
    pub(super) batch: Batch,
    pub(super) counters: Counters,
    pub(super) effects: Vec<Effect>,
    /// Sessions that may have a turn to start. They are looked at when the command is done, so that a cascade never
    /// starts a turn that it is about to cancel.
    pub(super) stirred: Vec<SessionKey>,
    /// What the current command needs, if it writes.
    needs: Durability,
    /// What the group needs, once any command has written.
    group_needs: Option<Durability>,
}

impl Rows for Txn {
    fn source(&self) -> (&Store, Option<&Batch>) {
        self.batch.source()
    }
}

impl Txn {
    pub fn begin(store: &Store, config: Arc<Config>, now: Moment) -> Result<Self, StoreError> {
        Ok(Self {
            config,
            now,
            batch: Batch::new(store),
            counters: COUNTERS.get(store, &())?.unwrap_or_default(),
            effects: Vec::new(),
            stirred: Vec::new(),
            needs: Durability::Flushed,
            group_needs: None,
        })
    }

    /// Applies one command. If it fails or panics, it leaves no trace.
    pub fn apply<T>(&mut self, command: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (counters, effects) = (self.counters, self.effects.len());
        self.batch.savepoint();
        self.needs = Durability::Flushed;
        let applied = catch_unwind(AssertUnwindSafe(|| {
            let output = command(self)?;
            while let Some(session) = self.stirred.pop() {
                self.advance(&session)?;
            }
            Ok(output)
        }));
        let result = applied.unwrap_or(Err(LedgerError::Bug));
        if result.is_err() {
            self.batch.roll_back();
            self.counters = counters;
            self.effects.truncate(effects);
            self.stirred.clear();
        } else if self.batch.changed() || self.needs == Durability::Synced {
            self.group_needs = self.group_needs.max(Some(self.needs));
        }
        result
    }

    /// How far the commit must get.
    pub fn durability(&self) -> Durability {
        self.group_needs.unwrap_or(Durability::Memory)
    }

    /// Makes the group's changes visible. The caller makes them as durable as they need before using the effects.
    pub fn commit(mut self) -> Result<Vec<Effect>, StoreError> {
        if self.group_needs.is_some() {
            self.batch.put(&COUNTERS, &(), Counters { uptime: self.now.uptime, ..self.counters });
            self.batch.commit()?;
        }
        Ok(self.effects)
    }

    /// The outside world will see this command's result.
    pub fn sync(&mut self) {
        self.needs = Durability::Synced;
    }

    /// Losing this command in a crash would do no harm.
    pub(super) fn no_hurry(&mut self) {
        if self.needs != Durability::Synced {
            self.needs = Durability::Memory;
        }
    }

    pub(super) fn put<K: Key + ?Sized, V: Serialize + Any + Send>(&mut self, table: &Table<K, V>, key: &K, value: V) {
        self.batch.put(table, key, value);
    }

    pub(super) fn delete<K: Key + ?Sized, V>(&mut self, table: &Table<K, V>, key: &K) {
        self.batch.delete(table, key);
    }

    /// Changes a row that exists. Holding a row across other calls would overwrite their changes; this cannot.
    pub(super) fn edit<K: Key + ?Sized, V: Serialize + DeserializeOwned + Clone + Any + Send, T>(
        &mut self,
        table: &Table<K, V>,
        key: &K,
        change: impl FnOnce(&mut V) -> T,
    ) -> Result<T> {
        let mut value = table.need(self, key)?;
        let output = change(&mut value);
        self.put(table, key, value);
        Ok(output)
    }

    pub(super) fn serial(&mut self) -> u64 {
        self.counters.serial += 1;
        self.counters.serial
    }

    pub(super) fn emit(&mut self, event: Event) {
        self.counters.event += 1;
        let id = self.counters.event;
        self.put(&EVENTS, &id, (id, event.clone()));
        self.effects.push(Effect::Event(id, event));
    }

    /// Refuses when less than `reserve` bytes are free: sled cannot survive a failed write.
    pub(super) fn check_disk(&self, reserve: u64) -> Result<()> {
        let free = self.source().0.free_bytes()?;
        if free < reserve {
            return Err(LedgerError::DiskFull { free_mb: free >> 20, reserve_mb: reserve >> 20 });
        }
        Ok(())
    }
}
