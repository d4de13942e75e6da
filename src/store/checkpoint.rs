//! Moving the log's rows to sled, and reading all of sled as it was at one such moment.

use std::sync::Arc;

use super::{
    Result, Store,
    log::Log,
    row::{Value, Writes},
    seal::{SEAL, Seal},
    tree::Tree,
};

impl Store {
    /// Leaves nothing in the log.
    pub fn settle(&self) -> Result<()> {
        let _frozen = self.0.frozen.lock();
        self.checkpoint(&mut self.0.log.lock())
    }

    /// Settles unless somebody reads a snapshot, which a shutdown should not wait for.
    pub fn try_settle(&self) -> Result<()> {
        self.0
            .frozen
            .try_lock()
            .map_or(Ok(()), |_frozen| self.checkpoint(&mut self.0.log.lock()))
    }

    /// That of the last checkpoint.
    pub fn seal(&self) -> Seal {
        self.0.log.lock().seal
    }

    /// Shows each row's key and JSON as they are now, in key order, while commits go on. It fails in the end if a
    /// single row was not what the store wrote.
    pub fn snapshot(&self, mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<Seal> {
        self.frozen(|tree, seal| tree.verify(&seal, &mut visit).map(|()| seal))
    }

    /// Settles, and then keeps sled as it is while `work` runs.
    pub(super) fn frozen<T>(&self, work: impl FnOnce(Arc<Tree>, Seal) -> Result<T>) -> Result<T> {
        let _frozen = self.0.frozen.lock();
        self.checkpoint(&mut self.0.log.lock())?;
        work(self.0.tree.load_full(), self.seal())
    }

    /// Whether a checkpoint has begun and not ended.
    pub(super) fn is_sealed(&self) -> bool {
        self.0.recent.read().contains_key(SEAL)
    }

    /// Moves the log's rows to sled. After a crash in the middle, the log still has them all, and their seal.
    pub(super) fn checkpoint(&self, log: &mut Log) -> Result<()> {
        let tree = self.0.tree.load_full();
        // A seal that was worked out from damaged rows would vouch for them.
        tree.damage.check()?;
        let encoded = |value: &Option<Value>| value.as_ref().map(|value| Value::Json((&*value.json()).into()));
        let mut rows: Writes = self
            .0
            .recent
            .read()
            .iter()
            .map(|(key, value)| (key.clone(), encoded(value)))
            .collect();
        if rows.is_empty() {
            return Ok(());
        }
        let seal = match Seal::of(&rows) {
            Some(seal) => seal,
            None => self.close_round(&tree, log, &mut rows)?,
        };
        // Or sled could keep a part of a commit that the log loses.
        self.sync_log(log)?;
        if let Some(Err(error)) = self
            .0
            .changes
            .lock()
            .as_ref()
            .map(|changes| changes.add(seal.round, &rows))
        {
            tracing::warn!("cannot copy the store's latest changes to the backups: {error}");
        }
        // The seal sorts last, and sled keeps its writes in order, so it has every row if it has the seal.
        for (key, value) in &rows {
            tree.set(key, value.as_ref().map(Value::json).as_deref())?;
        }
        tree.sync()?;
        log.restart(seal)?;
        let moved = std::mem::take(&mut *self.0.recent.write());
        drop(moved);
        self.sync_log(log)
    }

    /// Ends the log with the seal of what sled will hold. Of `rows`, only those that change it stay.
    fn close_round(&self, tree: &Tree, log: &mut Log, rows: &mut Writes) -> Result<Seal> {
        let is_first = log.seal.round == 0;
        let mut sum = if is_first {
            tree.each(&mut |_, _| Ok(()))?
        } else {
            log.seal.sum
        };
        for (key, value) in std::mem::take(rows) {
            let old = tree.get(&key)?;
            old.iter().for_each(|old| sum.remove(&key, old));
            value.iter().for_each(|new| sum.add(&key, &new.json()));
            // A release of format 2 may have died while it deleted a row's chunks.
            if old.is_some() || value.is_some() || is_first {
                rows.insert(key, value);
            }
        }
        let seal = Seal::next(log.seal.round, sum);
        let closing = Writes::from([(SEAL.into(), Some(Value::Typed(Arc::new(seal))))]);
        log.append(&closing)?;
        self.0.recent.write().extend(closing.clone());
        rows.extend(closing);
        Ok(seal)
    }
}
