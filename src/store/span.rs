//! Reading a range of keys through every layer: a batch in progress, recent commits, sled and the archive.

use std::{cmp::Ordering, collections::BTreeMap, iter, ops::Bound};

use sled::IVec;

use super::{
    Batch, Result, Store,
    row::{self, Value, Writes},
    table::past,
    tree::CHUNKED,
};

/// Rows that are read at once. The writer waits meanwhile.
const PAGE: usize = 256;

#[derive(Clone)]
pub(super) struct Span {
    pub from: Bound<IVec>,
    pub to: Bound<IVec>,
    pub reverse: bool,
    pub limit: usize,
}

/// Writes in the order of a span.
type Layer<'a> = Box<dyn Iterator<Item = (&'a IVec, &'a Option<Value>)> + 'a>;

impl Span {
    pub fn everything() -> Self {
        Self {
            from: Bound::Unbounded,
            to: Bound::Excluded(IVec::from(&[CHUNKED])),
            reverse: false,
            limit: usize::MAX,
        }
    }

    /// The keys that start with `prefix`, which ends with a slash.
    pub fn starting(prefix: &str) -> Self {
        Self {
            from: Bound::Included(prefix.into()),
            to: Bound::Excluded(past(prefix.into())),
            ..Self::everything()
        }
    }

    /// Its rows, whose keys all start with `prefix`.
    pub fn read(self, prefix: &str, store: &Store, batch: Option<&Batch>) -> Result<Vec<(IVec, Value)>> {
        let (mut rest, mut found) = (self.clone(), Vec::new());
        while rest.limit > 0 {
            rest.take_page(store, batch, &mut found)?;
        }
        let Some(archive) = store.1.as_ref().filter(|_| !self.is_empty()) else {
            return Ok(found);
        };
        // With the limit reached, only rows that come before the last one could still get in.
        let last = found
            .last()
            .filter(|_| found.len() == self.limit)
            .map(|(key, _)| Bound::Excluded(key.clone()));
        let (from, to) = match last {
            Some(last) if self.reverse => (last, self.to),
            Some(last) => (self.from, last),
            None => (self.from, self.to),
        };
        let bounds = (from.map(|key| row::text(&key)), to.map(|key| row::text(&key)));
        let mut all = BTreeMap::new();
        for (key, json) in archive.range(prefix, bounds, self.reverse, self.limit)? {
            all.insert(IVec::from(key.as_str()), Value::Json(json.get().into()));
        }
        // The store's row wins over a copy that a crash left in the archive.
        all.extend(found);
        let mut all = all.into_iter();
        Ok(
            iter::from_fn(|| if self.reverse { all.next_back() } else { all.next() })
                .take(self.limit)
                .collect(),
        )
    }

    /// Moves its first rows to `found`. The limit is 0 once no more can follow.
    pub fn take_page(&mut self, store: &Store, batch: Option<&Batch>, found: &mut Vec<(IVec, Value)>) -> Result<()> {
        let (before, wanted) = (found.len(), self.limit.min(PAGE));
        if !self.is_empty() {
            self.merge(store, batch, before + wanted, found)?;
        }
        match found.last().filter(|_| found.len() == before + wanted) {
            Some((last, _)) => {
                *(if self.reverse { &mut self.to } else { &mut self.from }) = Bound::Excluded(last.clone());
                self.limit -= wanted;
            }
            None => self.limit = 0,
        }
        Ok(())
    }

    /// Fills `found` up to `full` rows. Of several layers with the same key, the newest decides.
    fn merge(&self, store: &Store, batch: Option<&Batch>, full: usize, found: &mut Vec<(IVec, Value)>) -> Result<()> {
        let (recent, none) = (store.0.recent.read(), Writes::new());
        let tree = store.0.tree.load();
        let mut layers = [batch.map_or(&none, |it| &it.writes), &recent].map(|writes| self.layer(writes).peekable());
        let mut next_stored = tree.range(self.bounds(), self.reverse);
        let mut head = next_stored()?;
        while found.len() < full {
            // Of equal keys, this gives the first.
            let written = layers
                .iter_mut()
                .filter_map(|it| it.peek().copied())
                .min_by(|a, b| self.order(a.0, b.0));
            let comes_first = |(key, _): &mut (IVec, IVec)| written.is_none_or(|it| self.order(key, it.0).is_lt());
            if let Some((key, value)) = head.take_if(comes_first) {
                let value = Value::Json(tree.whole(&key, value)?);
                found.push((key, value));
            } else {
                let Some((key, value)) = written else { break };
                found.extend(value.clone().map(|value| (key.clone(), value)));
                layers
                    .iter_mut()
                    .for_each(|layer| _ = layer.next_if(|(other, _)| *other == key));
                if head.as_ref().is_none_or(|(other, _)| other != key) {
                    continue;
                }
            }
            if found.len() < full {
                head = next_stored()?;
            }
        }
        Ok(())
    }

    fn layer<'a>(&self, writes: &'a Writes) -> Layer<'a> {
        let range = writes.range::<[u8], _>(self.bounds());
        if self.reverse {
            Box::new(range.rev())
        } else {
            Box::new(range)
        }
    }

    fn order(&self, a: &IVec, b: &IVec) -> Ordering {
        if self.reverse { b.cmp(a) } else { a.cmp(b) }
    }

    fn bounds(&self) -> (Bound<&[u8]>, Bound<&[u8]>) {
        (self.from.as_ref().map(|key| &**key), self.to.as_ref().map(|key| &**key))
    }

    fn is_empty(&self) -> bool {
        matches!(self.bounds(), (Bound::Included(from) | Bound::Excluded(from), Bound::Excluded(to)) if from >= to)
    }
}
