//! A group of commands on its way to one commit.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use serde::de::DeserializeOwned;

use super::{LedgerError, Result, sessions};
use crate::{
    config::Config,
    domain::{Effect, Event, SessionKey, Timestamp},
    store::{
        Batch, Key, Row, Rows, Store, StoreError, Table,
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

pub struct Txn {
    pub config: Arc<Config>,
    pub now: Moment,
    pub(super) batch: Batch,
    pub(super) counters: Counters,
    pub(super) effects: Vec<Effect>,
    /// Sessions that may have a turn to start. They are looked at when the command is done, so that a cascade never
    /// starts a turn that it is about to cancel.
    pub(super) to_advance: Vec<SessionKey>,
    /// The outside world will see the current command's result.
    seen: bool,
    /// It will see that of some command of the group.
    needs_sync: bool,
    /// Some command of the group has written.
    changed: bool,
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
            to_advance: Vec::new(),
            seen: false,
            needs_sync: false,
            changed: false,
        })
    }

    /// Applies one command. If it fails or panics, it leaves no trace.
    pub fn apply<T>(&mut self, command: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (mut command, mut output) = (Some(command), None);
        self.attempt(&mut |txn| {
            output = command.take().map(|command| command(txn)).transpose()?;
            Ok(())
        })?;
        output.ok_or(LedgerError::Bug)
    }

    /// Not generic, because there are a hundred kinds of command.
    fn attempt(&mut self, command: &mut dyn FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.batch.forget_savepoints();
        self.seen = false;
        self.savepoint(|txn| {
            let applied = catch_unwind(AssertUnwindSafe(|| {
                command(txn)?;
                while let Some(session) = txn.to_advance.pop() {
                    sessions::advance(txn, &session)?;
                }
                Ok(())
            }));
            applied.unwrap_or(Err(LedgerError::Bug))
        })?;
        self.changed |= self.batch.changed() || self.seen;
        self.needs_sync |= self.seen;
        Ok(())
    }

    /// Does a part of a command whose failure the rest can outlive. If it fails, it leaves no trace.
    pub(super) fn savepoint<T>(&mut self, part: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let writes = self.batch.savepoint();
        let counters = self.counters;
        let effects = self.effects.len();
        let to_advance = self.to_advance.len();
        part(self).inspect_err(|_| {
            self.batch.roll_back(writes);
            self.counters = counters;
            self.effects.truncate(effects);
            self.to_advance.truncate(to_advance);
        })
    }

    /// Whether the commit must be on the disk before anybody is told of it.
    pub fn needs_sync(&self) -> bool {
        self.needs_sync
    }

    /// Makes the group's changes visible. The caller syncs them, if they need it, before using the effects.
    pub fn commit(mut self) -> Result<Vec<Effect>, StoreError> {
        if self.changed {
            self.batch.put(
                &COUNTERS,
                &(),
                Counters {
                    uptime: self.now.uptime,
                    ..self.counters
                },
            );
            self.batch.commit()?;
        }
        Ok(self.effects)
    }

    /// The outside world will see this command's result.
    pub fn sync(&mut self) {
        self.seen = true;
    }

    pub(super) fn put<K: Key + ?Sized, V: Row>(&mut self, table: &Table<K, V>, key: &K, value: V) {
        self.batch.put(table, key, value);
    }

    pub(super) fn delete<K: Key + ?Sized, V>(&mut self, table: &Table<K, V>, key: &K) {
        self.batch.delete(table, key);
    }

    /// Changes a row that exists. Holding a row across other calls would overwrite their changes; this cannot.
    pub(super) fn edit<K: Key + ?Sized, V: Row + DeserializeOwned + Clone, T>(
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
            return Err(LedgerError::DiskFull {
                free_mb: free >> 20,
                reserve_mb: reserve >> 20,
            });
        }
        Ok(())
    }
}
