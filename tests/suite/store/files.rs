//! The store as a map that outlives crashes: its log, and sled behind it.

use std::{collections::BTreeMap, fs, path::Path, thread};

use clawcrew::store::{Batch, Store, StoreError, Table, tables::FORMAT};

use crate::support::service::wait_until;

const ROWS: Table<(String, u64), (u64, String)> = Table::new("rows");
const NUMBERS: Table<u64, (u64, String)> = Table::new("numbers");

/// sled lets go of a folder a little after it was dropped.
pub fn when_free(folder: &Path) -> Result<Store, StoreError> {
    let mut opened = None;
    wait_until("the store to be free", || {
        !matches!(opened.insert(Store::open(folder)), Err(StoreError::Locked(_)))
    });
    opened.unwrap()
}

fn open(folder: &Path) -> Store {
    when_free(folder).unwrap()
}

/// As a release of format 1 sees it.
fn open_sled(folder: &Path) -> sled::Db {
    let mut opened = None;
    wait_until("sled to be free", || opened.insert(sled::open(folder)).is_ok());
    opened.unwrap().unwrap()
}

/// One commit that gives each of the first rows this version.
fn rewrite(store: &Store, rows: u64, version: u64, size: usize) {
    let mut batch = Batch::new(store);
    (0..rows).for_each(|key| batch.put(&NUMBERS, &key, (version, version.to_string().repeat(size))));
    batch.commit().unwrap();
}

fn versions(store: &Store) -> Vec<u64> {
    NUMBERS
        .scan(&())
        .read(store)
        .unwrap()
        .into_iter()
        .map(|(version, _)| version)
        .collect()
}

#[test]
fn tables_behave_like_a_sorted_map_and_large_values_stay_out_of_unsynced_files() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = open(folder.path());
    let (mut rng, mut map, mut batch) = (fastrand::Rng::with_seed(7), BTreeMap::new(), Batch::new(&store));
    for _ in 0..1500 {
        let name = rng.choice(["a", "a/", "a%2f", "a/b", "", "名"]).unwrap().to_string();
        let key = (name.clone(), rng.u64(..12));
        match rng.usize(..10) {
            0..4 => {
                let value = (key.1, "é".repeat(rng.choice([0, 3, 2045, 2046, 5000, 80_000]).unwrap()));
                batch.put(&ROWS, &key, value.clone());
                map.insert(key, value);
            }
            4..6 => {
                batch.delete(&ROWS, &key);
                map.remove(&key);
            }
            6 => {
                batch.commit().unwrap();
                if rng.usize(..15) == 0 {
                    drop((batch, store));
                    store = open(folder.path());
                    batch = Batch::new(&store);
                }
            }
            7 => {
                let savepoint = batch.savepoint();
                batch.put(&ROWS, &key, (99, String::new()));
                batch.roll_back(savepoint);
                assert_eq!(ROWS.get(&batch, &key).unwrap().as_ref(), map.get(&key));
            }
            _ => {
                let key = &key;
                let within = |before: bool| {
                    map.iter()
                        .filter(move |(it, _)| it.0 == key.0 && it.1 != key.1 && (it.1 < key.1) == before)
                };
                let (before, after): (Vec<_>, Vec<_>) = (within(true).collect(), within(false).collect());
                let values = |rows: &mut dyn Iterator<Item = &(_, &(u64, String))>| {
                    rows.take(2).map(|it| it.1.clone()).collect::<Vec<_>>()
                };
                assert_eq!(
                    ROWS.scan(&name).after(&key.1).limit(2).read(&batch).unwrap(),
                    values(&mut after.iter())
                );
                assert_eq!(
                    ROWS.scan(&name).before(&key.1).reverse().limit(2).read(&batch).unwrap(),
                    values(&mut before.iter().rev())
                );
            }
        }
    }
    batch.commit().unwrap();
    store.sync().unwrap();
    assert_eq!(store.dump().count(), map.len() + 1);
    assert_eq!(fs::read_dir(folder.path().join("blobs")).unwrap().count(), 0);
}

#[test]
fn a_long_scan_gives_each_row_once_whichever_layer_holds_it() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    let (mut rng, mut map, mut batch) = (fastrand::Rng::with_seed(3), BTreeMap::new(), Batch::new(&store));
    // The first round fills the log and so goes on to sled, the second stays in the log, and the third in the batch.
    for size in [600, 1, 2] {
        batch.commit().unwrap();
        for key in 0..1500 {
            match rng.usize(..8) {
                0 => (batch.delete(&NUMBERS, &key), map.remove(&key)).0,
                1..6 => {
                    batch.put(&NUMBERS, &key, (key, "x".repeat(size)));
                    map.insert(key, (key, "x".repeat(size)));
                }
                _ => {}
            }
        }
    }
    for limit in [0, 1, 255, 256, 257, 512, usize::MAX] {
        let scan = NUMBERS.scan(&()).limit(limit);
        assert!(
            scan.clone().read(&batch).unwrap().iter().eq(map.values().take(limit)),
            "{limit}"
        );
        assert!(
            scan.reverse()
                .read(&batch)
                .unwrap()
                .iter()
                .eq(map.values().rev().take(limit)),
            "{limit}"
        );
    }
}

#[test]
fn a_torn_log_loses_only_whole_commits_from_its_end_and_they_never_come_back() {
    let folder = tempfile::tempdir().unwrap();
    let (store, path) = (open(folder.path()), folder.path().join("log"));
    let used = || fs::read(&path).unwrap().iter().rposition(|byte| *byte != 0).unwrap() + 1;
    let ends = [1, 2, 3, 4].map(|version| (rewrite(&store, 3, version, 20), used()).1);
    drop(store);
    let (whole, mut rng) = (fs::read(&path).unwrap(), fastrand::Rng::with_seed(5));
    for _ in 0..24 {
        let (at, mut torn) = (rng.usize(ends[0]..ends[3]), whole.clone());
        if rng.bool() {
            torn.truncate(at)
        } else {
            torn[at] ^= 1 << rng.u8(..8)
        }
        fs::write(&path, torn).unwrap();
        let store = open(folder.path());
        assert_eq!(
            versions(&store),
            [ends.iter().filter(|end| **end <= at).count() as u64; 3],
            "torn at {at}"
        );
        // As long as the lost one, so it ends where an older record starts.
        rewrite(&store, 3, 9, 20);
        drop(store);
        assert_eq!(versions(&open(folder.path())), [9; 3], "torn at {at}");
    }
}

#[test]
fn a_crash_while_rows_move_to_sled_loses_nothing_and_old_records_never_set_rows_back() {
    let [folder, before] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let store = open(folder.path());
    rewrite(&store, 2, 1, 10);
    rewrite(&store, 2, 2, 300_000);
    let copy = |name, from: &Path, to: &Path| _ = fs::copy(from.join(name), to.join(name)).unwrap();
    ["conf", "db", "log", "mark"]
        .into_iter()
        .for_each(|name| copy(name, folder.path(), before.path()));
    store.settle().unwrap();
    drop(store);

    // A log is emptied by writing a new salt, so the old one gives it back as it was sealed.
    let mut sealed = fs::read(folder.path().join("log")).unwrap();
    sealed[..4].copy_from_slice(&fs::read(before.path().join("log")).unwrap()[..4]);
    [before.path(), folder.path()]
        .iter()
        .for_each(|folder| fs::write(folder.join("log"), &sealed).unwrap());
    copy("mark", before.path(), folder.path());
    // sled has none of the rows; then all of them, but the log has not been emptied.
    for folder in [before.path(), folder.path()] {
        let store = open(folder);
        assert_eq!(versions(&store), [2, 2]);
        rewrite(&store, 1, 4, 10);
        store.snapshot(|_, _| Ok(())).unwrap();
        drop(store);
        assert_eq!(versions(&open(folder)), [4, 2]);
    }
}

#[test]
fn a_reader_sees_whole_commits_while_they_move_to_sled() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    rewrite(&store, 3, 0, 1);
    thread::scope(|scope| {
        let writer = scope.spawn(|| (1..40).for_each(|it| rewrite(&store, 3, it, it as usize % 7 * 6000)));
        while !writer.is_finished() {
            let rows = NUMBERS.scan(&()).read(&store).unwrap();
            assert!(rows.len() == 3 && rows.iter().all(|row| *row == rows[0]));
        }
    });
    assert!(fs::metadata(folder.path().join("log")).unwrap().len() <= 1 << 20);
}

#[test]
fn a_store_of_format_1_opens_whole_and_is_marked_where_that_release_looks() {
    let folder = tempfile::tempdir().unwrap();
    let old = open_sled(folder.path());
    let long = format!("[7,\"{}\"]", "x".repeat(5000));
    let (first, second) = long.as_bytes().split_at(4096);
    for (key, value) in [
        ("format/", b"1".as_slice()),
        ("numbers/0000000000000001/", b"[5,\"short\"]"),
        ("numbers/0000000000000002/", b"~\0\0\0\x02"),
        ("~numbers/0000000000000002/00000000", first),
        ("~numbers/0000000000000002/00000001", second),
    ] {
        old.insert(key, value).unwrap();
    }
    old.flush().unwrap();
    drop(old);
    let store = open(folder.path());
    assert_eq!(
        NUMBERS.scan(&()).read(&store).unwrap(),
        [(5, "short".into()), (7, "x".repeat(5000))]
    );
    assert_eq!(FORMAT.get(&store, &()).unwrap(), Some(3));
    assert_eq!(store.snapshot(|_, _| Ok(())).unwrap().sum.rows, 3);
    drop(store);
    assert_eq!(open_sled(folder.path()).get("format/").unwrap().unwrap(), "3");
}

#[test]
fn an_upgrade_that_was_cut_short_is_finished_at_the_next_start() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    let mut batch = Batch::new(&store);
    batch.put(&FORMAT, &(), 3);
    batch.commit().unwrap();
    drop((batch, store));
    let old = open_sled(folder.path());
    old.insert("format/", "1").unwrap();
    old.remove("~~seal").unwrap();
    fs::remove_file(folder.path().join("mark")).unwrap();
    old.flush().unwrap();
    drop(old);
    drop(open(folder.path()));
    assert_eq!(open_sled(folder.path()).get("format/").unwrap().unwrap(), "3");
}

#[test]
fn a_start_that_was_killed_in_sleds_snapshot_does_not_bar_the_next() {
    let folder = tempfile::tempdir().unwrap();
    rewrite(&open(folder.path()), 2, 1, 10);
    for content in ["", "the first half of a snapshot"] {
        fs::write(folder.path().join("snap.00000000000FFFFF.generating"), content).unwrap();
        assert_eq!(versions(&open(folder.path())), [1, 1]);
    }
}

#[test]
fn a_store_without_its_log_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    rewrite(&open(folder.path()), 2, 1, 10);
    let log = folder.path().join("log");
    let is_named = || matches!(when_free(folder.path()), Err(StoreError::Damaged { path, .. }) if path == log);
    fs::remove_file(&log).unwrap();
    assert!(is_named());
    fs::write(&log, "").unwrap();
    assert!(is_named());
}

#[test]
fn a_snapshot_is_of_one_instant_while_commits_go_on() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path());
    rewrite(&store, 4, 1, 10);
    let (mut seen, mut version) = (Vec::new(), 1);
    let taken = store.snapshot(|key, json| {
        // Each fills the log, which would move it to sled.
        version += 1;
        rewrite(&store, 4, version, 150_000);
        seen.extend(
            NUMBERS
                .has(key)
                .then(|| serde_json::from_slice::<(u64, String)>(json).unwrap().0),
        );
        Ok(())
    });
    assert_eq!((taken.unwrap().sum.rows, seen), (5, vec![1; 4]));
    drop(store);
    assert_eq!(versions(&open(folder.path())), [version; 4]);
}

#[test]
fn sleds_file_shrinks_while_commits_go_on_and_a_crash_in_the_swap_loses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (store, path) = (open(folder.path()), |name: &str| folder.path().join(name));
    rewrite(&store, 3000, 1, 1000);
    store.settle().unwrap();
    let mut batch = Batch::new(&store);
    (300..3000).for_each(|key| batch.delete(&NUMBERS, &key));
    batch.commit().unwrap();
    drop(batch);
    store.settle().unwrap();
    let (before, _) = store.sizes().unwrap();
    let last = thread::scope(|scope| {
        let (compaction, mut version) = (scope.spawn(|| store.compact(0).unwrap()), 1);
        while !compaction.is_finished() && version < 200 {
            version += 1;
            rewrite(&store, 1, version, 10);
            assert_eq!(versions(&store).len(), 300);
        }
        version
    });
    let (after, rows) = store.sizes().unwrap();
    assert!(
        after < before / 3 && after < rows * 8,
        "{before} to {after}, for {rows}"
    );
    rewrite(&store, 1, last + 1, 10);
    store.snapshot(|_, _| Ok(())).unwrap();
    drop(store);
    drop(open(folder.path()));

    // The swap was decided, and the old file is still there.
    fs::create_dir_all(path("next")).unwrap();
    fs::create_dir_all(path("draft/blobs")).unwrap();
    for file in fs::read_dir(folder.path())
        .unwrap()
        .map(|file| file.unwrap().file_name().into_string().unwrap())
    {
        if file == "db" || file.starts_with("snap.") {
            fs::rename(path(&file), path("next").join(&file)).unwrap();
        }
    }
    ["db", "snap.FFFFFFFF"]
        .into_iter()
        .for_each(|name| fs::write(path(name), "the old one").unwrap());
    assert_eq!(versions(&open(folder.path()))[..2], [last + 1, 1]);
    assert!(!path("next").exists() && !path("draft").exists());
}
