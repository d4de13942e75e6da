//! Opening a store: seeing that its files are whole and belong together, at a cost that does not grow with its rows.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use arc_swap::ArcSwap;

use super::{
    Changes, FORMAT, Inner, Result, Store, StoreError,
    log::{Contents, LOG, Log},
    mark::{MARK, Mark},
    private_folder, replace,
    row::Value,
    seal::Seal,
    segments::{self, Survey},
    sync_folder, tables,
    tree::Tree,
};

/// A doubt about a store of up to this size is settled before it opens.
const SMALL: u64 = 8 << 20;

/// The sole use of a store's folder, until the last clone is dropped.
#[derive(Clone)]
pub struct StoreLock {
    pub(super) dir: PathBuf,
    _lock: Arc<File>,
}

impl StoreLock {
    pub fn take(dir: &Path) -> Result<Self> {
        let take = || -> Result<Self, TryLockError> {
            let folder = private_folder(dir)
                .and_then(|()| File::open(dir))
                .map_err(TryLockError::Error)?;
            folder.try_lock()?;
            // Earlier releases take only sled's lock, and sled lets go of it a little after it was dropped.
            if let Ok(db) = File::open(dir.join("db")) {
                db.try_lock()?;
                db.unlock().map_err(TryLockError::Error)?;
            }
            replace::finish(dir).map_err(TryLockError::Error)?;
            Ok(Self {
                dir: dir.into(),
                _lock: folder.into(),
            })
        };
        take().map_err(|error| match error {
            TryLockError::WouldBlock => StoreError::Locked(dir.into()),
            TryLockError::Error(source) => StoreError::Open {
                path: dir.into(),
                source,
            },
        })
    }
}

impl Store {
    pub fn open(dir: &Path) -> Result<Self> {
        Self::open_held(StoreLock::take(dir)?, None)
    }

    /// `changes` is where its checkpoints are copied to. They also show if the whole store was lost or set back.
    pub fn open_held(hold: StoreLock, changes: Option<Changes>) -> Result<Self> {
        let dir = &hold.dir.clone();
        let failed = |source| StoreError::Open {
            path: dir.into(),
            source,
        };
        let (bytes, mark) = (read_if_there(&dir.join(LOG)).map_err(failed)?, Mark::read(dir));
        let log = Contents::read(bytes.as_deref().unwrap_or_default());
        let closing = Seal::of(&log.writes);
        // A crash while sled was writing can leave holes in what it wrote last. Format 1 had no log to tell of that.
        let was_writing = closing.is_some() || mark.is_none() && (log.is_full() || bytes.is_none());
        let is_doubtful = check_sleds_files(dir, was_writing)?;

        let tree = Tree::open(dir)?;
        // A release that knows of no log must find the format too, so only the one in sled counts.
        let key = tables::FORMAT.key(&());
        let format = tree
            .get(key.as_bytes())?
            .map_or(Ok(0), |json| Value::Json(json).decode(key.as_bytes()))?;
        if format > FORMAT {
            return Err(StoreError::Newer {
                path: dir.into(),
                found: format,
            });
        }
        if format > 1 && log.salt.is_none() && (bytes.is_none() || format > 2) {
            return Err(StoreError::damaged(dir.join(LOG), "it is missing or empty"));
        }
        let sealed = tree.seal()?.unwrap_or_default();
        let is_from_later = format == 0 && !log.writes.is_empty() && !log.writes.contains_key(key.as_bytes());
        let lacks_seal = closing.is_none() && sealed.round == 0 && (format == FORMAT || is_from_later);
        let round = check_fit(dir, &sealed, lacks_seal, &log, mark)?;
        if let Some(changes) = &changes
            && changes
                .rounds()
                .last()
                .is_some_and(|last| *last > closing.map_or(round, |seal| seal.round))
        {
            let backups = changes.folder().parent().unwrap_or(dir).display();
            let why = format!("it is missing or older than its backups (to go on without those, move {backups} away)");
            return Err(StoreError::damaged(dir, &why));
        }

        let is_small = tree.bytes()? <= SMALL;
        let store = Self(
            Arc::new(Inner {
                tree: ArcSwap::from_pointee(tree),
                log: Log::open(dir, &log, Seal { round, ..sealed }).map_err(failed)?.into(),
                recent: log.writes.into(),
                frozen: Default::default(),
                changes: changes.into(),
                is_doubtful: is_doubtful && !is_small,
                hold,
            }),
            None,
        );
        if closing.is_some() {
            store.settle()?;
        }
        if round == 0 || format != FORMAT || tables::FORMAT.get(&store, &())? != Some(FORMAT) {
            store.sync()?;
            ["conf", MARK]
                .iter()
                .try_for_each(|name| File::open(dir.join(name))?.sync_all())
                .map_err(failed)?;
            dir.ancestors().take(2).try_for_each(sync_folder).map_err(failed)?;
            store.check_format(dir)?;
        } else if mark.is_none() {
            let path = dir.join(MARK);
            tracing::error!(
                "{} is missing or damaged, so the end of the log could not be checked",
                path.display()
            );
            store.sync()?;
        }
        if is_doubtful && is_small {
            store.snapshot(|_, _| Ok(()))?;
        }
        Ok(store)
    }
}

pub(super) fn read_if_there(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => bytes.map(Some),
    }
}

/// Sees that the log is the one that follows sled's rows, and that it reaches its mark. Gives the round that it follows.
fn check_fit(dir: &Path, sealed: &Seal, lacks_seal: bool, log: &Contents, mark: Option<Mark>) -> Result<u64> {
    let closing = Seal::of(&log.writes);
    let round = closing.map_or(sealed.round, |closing| closing.round.saturating_sub(1));
    let mark = mark.unwrap_or_default();
    let is_marked = mark.round > 0 && log.salt == Some(mark.salt);
    let old_db = || StoreError::damaged(dir.join("db"), "it lacks rows that were written to it");
    if lacks_seal || sealed.round < round || sealed.round < mark.round {
        return Err(old_db());
    }
    let follows = sealed.round == 0 || log.salt == Some(sealed.salt) || closing == Some(*sealed);
    if !follows && mark.round == 0 {
        return Err(StoreError::damaged(
            dir,
            "its files log and db are not of the same moment",
        ));
    }
    if !follows || mark.round > round {
        return Err(StoreError::damaged(
            dir.join(LOG),
            "it is not the one that was last written",
        ));
    }
    if is_marked && log.end < mark.end {
        let why = format!(
            "it can be read up to byte {}, but had work up to byte {}",
            log.end, mark.end
        );
        return Err(StoreError::damaged(dir.join(LOG), &why));
    }
    Ok(round)
}

/// Names the damage that sled would pass over, or refuse without saying where. Says whether a doubt is left.
fn check_sleds_files(dir: &Path, was_writing: bool) -> Result<bool> {
    let failed = |source| StoreError::Open {
        path: dir.into(),
        source,
    };
    let mut snapshot = None;
    for entry in fs::read_dir(dir).map_err(failed)? {
        let path = entry?.path();
        match path.file_name().and_then(|name| name.to_str()?.strip_prefix("snap.")) {
            // sled writes a snapshot at each start. It would take one that was cut short for the latest.
            Some(rest) if rest.ends_with(".generating") => fs::remove_file(path).map_err(failed)?,
            Some(rest) => snapshot = snapshot.max(Some((u64::from_str_radix(rest, 16).unwrap_or(0), path.clone()))),
            None => {}
        }
    }
    // Each ends with a CRC-32, which in a snapshot leaves out a length before it. sled writes an empty `conf` anew.
    for (path, trailer) in [(dir.join("conf"), 4)]
        .into_iter()
        .chain(snapshot.clone().map(|(_, path)| (path, 12)))
    {
        let Some(bytes) = read_if_there(&path)
            .map_err(failed)?
            .filter(|it| trailer > 4 || it.len() > 8)
        else {
            continue;
        };
        let content = bytes.len().checked_sub(trailer).map(|end| &bytes[..end]);
        if content.is_none_or(|content| content.is_empty() || !bytes.ends_with(&crc32fast::hash(content).to_le_bytes()))
        {
            return Err(StoreError::damaged(path, "it is not as it was written"));
        }
    }
    let db = match File::open(dir.join("db")) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(failed(error)),
        Err(_) if snapshot.is_some() => return Err(StoreError::damaged(dir.join("db"), "it is missing")),
        Err(_) => return Ok(false),
        Ok(db) => db,
    };
    match segments::survey(dir, &db, snapshot.map_or(0, |(position, _)| position)).map_err(failed)? {
        Survey::Hole(at) if !was_writing => Err(StoreError::damaged(
            dir.join("db"),
            &format!("byte {at} starts a page that is not as it was written"),
        )),
        survey => Ok(survey != Survey::Sound),
    }
}
