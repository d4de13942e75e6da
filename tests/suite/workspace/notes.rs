//! Daily notes, and finding them again.

use clawcrew::domain::{Reach, Timestamp};
use serde_json::json;

use crate::support::desk::{Desk, origin};

fn desk() -> Desk {
    let mut desk = Desk::new(&json!({"agents": {"list": [{"id": "ann"}, {"id": "bob"}]}}));
    std::sync::Arc::make_mut(&mut desk.config).timezone = jiff::tz::offset(8).to_time_zone();
    desk
}

#[test]
fn a_replayed_line_is_written_once_on_the_day_that_it_happened() {
    let desk = desk();
    desk.put("workspaces/ann/memory/2026-03-09.md", "by hand, with no line ending");
    let note = |at: &str, line: &str| (at.parse::<Timestamp>().unwrap(), line.to_string());
    let notes = [
        note("2026-03-08T15:59:00Z", "late"),
        note("2026-03-08T16:05:00Z", "two\nlines"),
    ];
    desk.workspace("ann").remember(&notes).unwrap();
    desk.workspace("ann").remember(&notes).unwrap();
    assert_eq!(desk.text("workspaces/ann/memory/2026-03-08.md"), "- 23:59 late\n");
    assert_eq!(
        desk.text("workspaces/ann/memory/2026-03-09.md"),
        "by hand, with no line ending\n- 00:05 two lines\n"
    );
    desk.open("bob", &origin("guest", Reach::Guest))
        .remember(&notes)
        .unwrap();
    assert!(!desk.path("workspaces/bob/memory").exists());
    assert_eq!(
        desk.open("bob", &origin("guest", Reach::Guest)).search("late", 5).len(),
        1
    );
}

#[test]
fn the_best_note_comes_first_in_english_and_chinese() {
    let desk = desk();
    desk.put(
        "workspaces/ann/MEMORY.md",
        "\u{feff}The client prefers blue posters.\r\n客户喜欢蓝色的海报\r\n",
    );
    desk.put(
        "workspaces/ann/memory/2026-01-01.md",
        "started the report\n发布了春节活动文章\nweekly sync\n",
    );
    desk.put(
        "workspaces/ann/memory/2026-02-01.md",
        "Reviewed an ARTICLE on pricing\n用Rust重写了导出\nweekly sync\n猫\n",
    );
    desk.put(
        "workspaces/ann/memory/topics/travel.md",
        format!("{} Zürich {}", "x ".repeat(900), "y ".repeat(900)),
    );
    let ann = desk.workspace("ann");
    for (query, path, line) in [
        ("what poster does the client prefer?", "MEMORY.md", 1),
        ("客户喜欢什么颜色的海报？", "MEMORY.md", 2),
        ("春节", "memory/2026-01-01.md", 2),
        ("art", "memory/2026-02-01.md", 1),
        ("articles reviewing", "memory/2026-02-01.md", 1),
        ("rust导出", "memory/2026-02-01.md", 2),
        ("weekly", "memory/2026-02-01.md", 3),
        ("猫", "memory/2026-02-01.md", 4),
        ("ZÜRICH", "memory/topics/travel.md", 1),
    ] {
        let hits = ann.search(query, 3);
        assert_eq!(
            hits.first().map(|hit| (&*hit.path, hit.line)),
            Some((path, line)),
            "{query}: {hits:?}"
        );
    }
    let long = ann.search("zürich", 1).remove(0).text;
    assert!(long.contains("Zürich") && long.chars().count() < 410, "{long}");
    assert_eq!(ann.search("秋天 autumn ?!", 3), []);
    assert_eq!(desk.workspace("bob").search("posters", 3), []);
}

#[test]
fn a_search_sees_notes_that_changed_or_went_away() {
    let desk = desk();
    desk.put("workspaces/ann/memory/a.md", "the code is walrus");
    desk.put("workspaces/ann/memory/b.md", "another walrus");
    assert_eq!(desk.workspace("ann").search("walrus", 5).len(), 2);
    desk.workspace("ann").edit("memory/a.md", "walrus", "badger").unwrap();
    std::fs::remove_file(desk.path("workspaces/ann/memory/b.md")).unwrap();
    assert_eq!(desk.workspace("ann").search("walrus", 5), []);
    assert_eq!(desk.workspace("ann").search("badger", 5).len(), 1);
}

#[test]
fn no_note_is_missed_among_thousands_of_files() {
    let desk = desk();
    (0..2101).for_each(|number| desk.put(&format!("workspaces/ann/memory/{number}.md"), "a walrus"));
    assert_eq!(desk.workspace("ann").search("walrus", 5000).len(), 2101);
    (0..2101)
        .step_by(100)
        .for_each(|number| desk.put(&format!("workspaces/ann/memory/{number}.md"), "two badgers"));
    let found = |word| desk.workspace("ann").search(word, 5000).len();
    assert_eq!((found("walrus"), found("badger")), (2079, 22));
}

#[test]
fn a_search_follows_no_link_and_reads_no_other_workspace_among_the_notes() {
    let desk = Desk::new(
        &json!({"agents": {"list": [{"id": "ann"}, {"id": "bob", "workspace": "workspaces/ann/memory/bob"}]}}),
    );
    desk.put("workspaces/ann/memory/own.md", "a walrus");
    desk.put("workspaces/ann/memory/bob/MEMORY.md", "his walrus");
    std::os::unix::fs::symlink("bob/MEMORY.md", desk.path("workspaces/ann/memory/link.md")).unwrap();
    std::os::unix::fs::symlink("memory/bob/MEMORY.md", desk.path("workspaces/ann/MEMORY.md")).unwrap();
    let hits = desk.workspace("ann").search("walrus", 5);
    assert_eq!(Vec::from_iter(hits.iter().map(|hit| &*hit.path)), ["memory/own.md"]);
}
