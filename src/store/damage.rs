//! Damage that shows while sled is at work: it gets a name, and the store is not opened again before a repair.

use std::{
    cell::Cell,
    fs, io,
    panic::{self, AssertUnwindSafe},
    path::{Path, PathBuf},
    sync::{Once, OnceLock},
};

use super::{Result, StoreError};

/// The file in the store that says what was found.
pub(super) const NOTE: &str = "needs-repair";

thread_local! {
    static IN_SLED: Cell<bool> = const { Cell::new(false) };
}

pub(super) struct Damage {
    dir: PathBuf,
    found: OnceLock<String>,
}

impl Damage {
    /// Refuses a store in which some was found before.
    pub fn watch(dir: &Path) -> Result<Self> {
        static QUIET: Once = Once::new();
        QUIET.call_once(|| {
            let usual = panic::take_hook();
            panic::set_hook(Box::new(move |panic| {
                if !IN_SLED.get() {
                    usual(panic);
                }
            }));
        });
        let damage = Self {
            dir: dir.into(),
            found: OnceLock::new(),
        };
        if let Ok(why) = fs::read_to_string(dir.join(NOTE)) {
            _ = damage.found.set(why);
        }
        damage.check().map(|()| damage)
    }

    pub fn check(&self) -> Result<()> {
        self.found
            .get()
            .map_or(Ok(()), |why| Err(StoreError::damaged(self.dir.join("db"), why)))
    }

    pub fn report(&self, why: &str) -> StoreError {
        if self.found.set(why.into()).is_ok() {
            _ = fs::write(self.dir.join(NOTE), why);
        }
        StoreError::damaged(self.dir.join("db"), why)
    }

    /// Runs calls of sled, which meets some damage with a panic and some with an error that names no file.
    pub fn guard<T>(&self, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        let was_inside = IN_SLED.replace(true);
        let result = panic::catch_unwind(AssertUnwindSafe(calls));
        IN_SLED.set(was_inside);
        match result {
            Err(panic) => {
                let said = panic.downcast_ref::<String>().map(String::as_str);
                tracing::debug!(
                    "sled gave up: {}",
                    said.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default()
                );
                Err(self.report("its pages do not fit together"))
            }
            Ok(Err(StoreError::Sled(_))) => Err(self.report("a page of it, or of blobs/, is not as it was written")),
            Ok(Err(StoreError::Io(error))) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Err(self.report("it is cut short, or a file in blobs/ is"))
            }
            Ok(result) => result,
        }
    }
}
