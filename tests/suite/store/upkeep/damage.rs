//! Each file of a store, damaged in seeded ways. Every start is whole or names the damage, and a salvage is honest.

use std::{collections::BTreeMap, fs, path::Path};

use clawcrew::store::{Batch, Changes, Salvage, Store, StoreError, StoreLock, Table};

use super::names;
use crate::{store::files::when_free, support::service::wait_for};

const ROWS: Table<(String, u64), String> = Table::new("rows");
const WAYS: u64 = 200;

type Files = BTreeMap<String, Vec<u8>>;
type Lines = BTreeMap<Vec<u8>, Vec<u8>>;

struct Sample {
    /// As they were a start and some checkpoints before.
    older: Files,
    files: Files,
    rows: Lines,
    backups: tempfile::TempDir,
}

fn hold(folder: &Path) -> StoreLock {
    wait_for("the store to be free", || StoreLock::take(folder).ok())
}

fn read(folder: &Path) -> Files {
    let files = names(folder).into_iter().filter(|name| name != "blobs");
    let kind = |name: &str| name.split('.').next().unwrap().to_owned();
    assert!(
        ["conf", "db", "log", "mark"]
            .iter()
            .all(|it| names(folder).iter().any(|name| kind(name) == *it))
    );
    files
        .map(|name| (name.clone(), fs::read(folder.join(name)).unwrap()))
        .collect()
}

fn rows(store: &Store) -> Result<Lines, StoreError> {
    let mut rows = Lines::new();
    store
        .snapshot(|key, json| {
            rows.insert(key.into(), json.into());
            Ok(())
        })
        .map(|_| rows)
}

/// Rows that a snapshot of sled covers, rows that sled replays over more than one segment, and rows in the log.
fn sample() -> Sample {
    let [folder, backups] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let (mut rng, mut older) = (fastrand::Rng::with_seed(1), Files::new());
    for start in 0..3 {
        let store = Store::open_held(hold(folder.path()), Some(Changes::of(backups.path()))).unwrap();
        let mut batch = Batch::new(&store);
        for commit in 1..=[40, 12, 75][start] {
            for _ in 0..4 {
                let key = (rng.choice(["a", "名"]).unwrap().to_string(), rng.u64(..60));
                match rng.usize(..6) {
                    0 => batch.delete(&ROWS, &key),
                    _ => batch.put(
                        &ROWS,
                        &key,
                        rng.alphabetic()
                            .to_string()
                            .repeat(rng.choice([40, 900, 5000]).unwrap()),
                    ),
                }
            }
            batch.commit().unwrap();
            if commit % 10 == 0 {
                store.settle().unwrap();
            }
        }
        store.sync().unwrap();
        if start == 1 {
            older = read(folder.path());
        } else if start == 2 {
            let rows = store
                .dump()
                .map(Result::unwrap)
                .map(|line| (line.key.into(), line.value.get().into()))
                .collect();
            return Sample {
                older,
                files: read(folder.path()),
                rows,
                backups,
            };
        }
    }
    unreachable!()
}

/// Gives what it did.
fn damage(files: &mut Files, older: &Files, kind: &str, seed: u64) -> String {
    let mut rng = fastrand::Rng::with_seed(seed);
    let name = files.keys().find(|name| name.starts_with(kind)).unwrap().clone();
    let mut bytes = files.remove(&name).unwrap();
    let used = bytes.iter().rposition(|byte| *byte != 0).unwrap() + 1;
    // The start of a segment, and of the log, says how to read the rest.
    let at = if rng.usize(..6) == 0 {
        (rng.usize(..used) & !0x7ffff) + rng.usize(..20)
    } else {
        rng.usize(..used)
    };
    let end = bytes.len().min(at + rng.choice([1, 30, 512, 4096]).unwrap());
    let how = match seed {
        0 => return "missing".into(),
        1 => {
            files.extend(older.clone().into_iter().filter(|(name, _)| name.starts_with(kind)));
            return "older".into();
        }
        2 => (bytes.clear(), "empty").1,
        3 => (bytes.fill(0), "all zeros").1,
        4 => {
            (
                bytes
                    .iter_mut()
                    .rev()
                    .skip(1 << 19)
                    .take(1 << 19)
                    .for_each(|byte| *byte = 0),
                "a long run of zeros",
            )
                .1
        }
        _ => match rng.usize(..6) {
            0 => (bytes.truncate(at), "cut").1,
            1 => (bytes[at..end].fill(0), "zeros").1,
            2 => (rng.fill(&mut bytes[at..end]), "noise").1,
            _ => (bytes[at] ^= 1 << rng.u8(..8), "a bit").1,
        },
    };
    files.insert(name, bytes);
    format!("{how} at {at}")
}

fn each_start_is_whole_or_names_the_damage(kind: &str) {
    let (sample, mut named) = (sample(), 0);
    assert!(sample.files["db"].len() > 1 << 20, "sled has several segments");
    for seed in 0..WAYS {
        let (folder, mut files) = (tempfile::tempdir().unwrap(), sample.files.clone());
        let how = format!(
            "{kind}: {} (seed {seed})",
            damage(&mut files, &sample.older, kind, seed)
        );
        files
            .iter()
            .for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
        // Reading every row must fail or be right even without the checksum, which a service reads only later.
        let read = when_free(folder.path()).and_then(|store| store.dump().collect::<Result<Vec<_>, _>>());
        let (path, why) = match read {
            Ok(lines) => {
                let same = lines.iter().map(|it| (it.key.as_bytes(), it.value.get().as_bytes()));
                assert!(
                    same.eq(sample.rows.iter().map(|(key, json)| (&key[..], &json[..]))),
                    "{how}: rows differ"
                );
                continue;
            }
            Err(StoreError::Damaged { path, why }) => (path, why),
            Err(other) => panic!("{how}: {other}"),
        };
        assert!(
            path.file_name().unwrap().to_str().unwrap().starts_with(kind),
            "{how}: {}: {why}",
            path.display()
        );
        named += 1;
        assert!(when_free(folder.path()).is_err(), "{how}: the next start goes on");
        if seed % 8 > 1 {
            continue;
        }
        let hold = hold(folder.path());
        let has_changes = seed % 8 == 0;
        let changes = Changes::of(if has_changes {
            sample.backups.path()
        } else {
            folder.path()
        });
        let salvage = Salvage::gather(&hold, &changes, None).unwrap();
        let is_whole = salvage.is_whole;
        assert!(
            is_whole || kind == "log" || kind == "db" && !has_changes,
            "{how}: it could have been whole"
        );
        let salvaged = rows(&salvage.into_draft(&hold).unwrap()).unwrap();
        assert!(!is_whole || salvaged == sample.rows, "{how}: it is called whole");
        let kept = sample
            .rows
            .iter()
            .filter(|(key, json)| salvaged.get(*key) == Some(json))
            .count();
        assert!(
            !how.contains("a bit") || kept + 12 > sample.rows.len(),
            "{how}: {kept} rows are left"
        );
    }
    assert!(named > WAYS / 4 || kind == "mark", "only {named} were noticed");
}

#[test]
fn of_the_log() {
    each_start_is_whole_or_names_the_damage("log");
}

#[test]
fn of_sleds_file() {
    each_start_is_whole_or_names_the_damage("db");
}

#[test]
fn of_sleds_snapshot() {
    each_start_is_whole_or_names_the_damage("snap");
}

#[test]
fn of_sleds_settings() {
    each_start_is_whole_or_names_the_damage("conf");
}

#[test]
fn of_the_mark() {
    each_start_is_whole_or_names_the_damage("mark");
}

#[test]
fn of_the_files_that_sled_keeps_very_large_pages_in() {
    let folder = tempfile::tempdir().unwrap();
    let store = when_free(folder.path()).unwrap();
    let mut batch = Batch::new(&store);
    (0..12).for_each(|key| batch.put(&ROWS, &("k".repeat(40_000), key), key.to_string()));
    batch.commit().unwrap();
    let whole = rows(&store).unwrap();
    drop((batch, store));
    let hold = hold(folder.path());
    let salvage = Salvage::gather(&hold, &Changes::of(folder.path()), None).unwrap();
    assert!(salvage.is_whole && salvage.rows() == whole.len());
    drop(hold);
    let (blobs, files) = (read_blobs(folder.path()), read(folder.path()));
    assert!(!blobs.is_empty());
    for (name, seed) in blobs.keys().cycle().zip((0..40).filter(|seed| *seed != 1)) {
        let (copy, mut blobs) = (tempfile::tempdir().unwrap(), blobs.clone());
        let how = damage(&mut blobs, &Files::new(), name, seed % 20);
        fs::create_dir(copy.path().join("blobs")).unwrap();
        files
            .iter()
            .chain(&blobs)
            .for_each(|(name, bytes)| fs::write(copy.path().join(name), bytes).unwrap());
        match when_free(copy.path()).and_then(|store| rows(&store)) {
            Ok(rows) => assert!(rows == whole, "{name}: {how}"),
            Err(error) => assert!(matches!(error, StoreError::Damaged { .. }), "{name}: {how}: {error}"),
        }
    }
}

fn read_blobs(folder: &Path) -> Files {
    let names = names(&folder.join("blobs"))
        .into_iter()
        .map(|name| format!("blobs/{name}"));
    names
        .map(|name| (name.clone(), fs::read(folder.join(name)).unwrap()))
        .collect()
}
