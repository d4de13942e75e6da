//! Keeps for a while what was slow or costly to get.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::OnceCell, task::AbortHandle};

const MAX_ENTRIES: usize = 200;

pub struct Cache<K, V> {
    /// The one used last comes first.
    entries: Mutex<Vec<Entry<K, V>>>,
    max_bytes: usize,
    bytes: fn(&V) -> usize,
}

struct Entry<K, V> {
    key: K,
    value: Arc<OnceCell<Arc<V>>>,
    /// It removes the entry, so that an idle service holds nothing.
    timer: AbortHandle,
}

impl<K, V> Drop for Entry<K, V> {
    fn drop(&mut self) {
        self.timer.abort();
    }
}

impl<K: Clone + PartialEq + Send + Sync, V: Send + Sync> Cache<K, V> {
    pub const fn new(max_bytes: usize, bytes: fn(&V) -> usize) -> Self {
        Self {
            entries: Mutex::new(Vec::new()),
            max_bytes,
            bytes,
        }
    }

    /// The value for `key`, which is made once however many ask at a time, and kept for `life`. Errors are not kept.
    pub async fn get<E>(
        &'static self,
        key: K,
        life: Duration,
        make: impl Future<Output = Result<V, E>>,
    ) -> Result<Arc<V>, E> {
        if life.is_zero() {
            return make.await.map(Arc::new);
        }
        let value = self
            .slot(key, life)
            .get_or_try_init(|| async { make.await.map(Arc::new) })
            .await?
            .clone();
        let mut total = 0;
        self.entries.lock().retain(|entry| {
            let before = total;
            total += entry.value.get().map_or(0, |value| (self.bytes)(value));
            before == 0 || total <= self.max_bytes
        });
        Ok(value)
    }

    pub fn forget(&self, key: &K) {
        self.entries.lock().retain(|entry| entry.key != *key);
    }

    fn slot(&'static self, key: K, life: Duration) -> Arc<OnceCell<Arc<V>>> {
        let mut entries = self.entries.lock();
        let known = entries
            .iter()
            .position(|entry| entry.key == key)
            .map(|at| entries.remove(at));
        let entry = known.unwrap_or_else(|| {
            let expired = key.clone();
            let timer = tokio::spawn(async move {
                tokio::time::sleep(life).await;
                self.forget(&expired);
            });
            Entry {
                key,
                value: Arc::default(),
                timer: timer.abort_handle(),
            }
        });
        let value = entry.value.clone();
        entries.insert(0, entry);
        entries.truncate(MAX_ENTRIES);
        value
    }
}
