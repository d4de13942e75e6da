//! File tools stay inside the workspace, respect who is asking, and lose nobody's edits.

use std::{fs, os::unix::fs::PermissionsExt, thread};

use clawcrew::{
    domain::{Attachment, Origin, Reach},
    workspace::{Blobs, WorkspaceError},
};
use serde_json::json;

use crate::support::{
    desk::{Desk, origin},
    model::{Answer, FakeModel},
    service::Team,
};

fn pair() -> Desk {
    Desk::new(&json!({"agents": {"list": [{"id": "ann"}, {"id": "bob"}]}}))
}

#[test]
fn no_path_leaves_the_workspace() {
    let desk = pair();
    desk.put("workspaces/bob/MEMORY.md", "bob's secret");
    desk.link("workspaces/ann/relative", "../bob");
    desk.link("workspaces/ann/absolute", desk.path("workspaces/bob"));
    desk.link("workspaces/ann/MEMORY.md", "../bob/MEMORY.md");
    let (ann, blobs) = (desk.workspace("ann"), Blobs::new(desk.path("blobs")));
    let whole = desk.path("workspaces/bob/MEMORY.md").display().to_string();
    for path in [
        "../bob/MEMORY.md",
        "a/../../bob/MEMORY.md",
        &whole,
        "relative/MEMORY.md",
        "absolute/new/file",
        "MEMORY.md",
    ] {
        let errors = [
            ann.read(path, 0).unwrap_err(),
            ann.write(path, "x").unwrap_err(),
            ann.edit(path, "secret", "x").unwrap_err(),
            ann.pin(&blobs, path).unwrap_err(),
        ];
        assert!(
            errors.iter().all(|error| matches!(error, WorkspaceError::Outside(_))),
            "{path}: {errors:?}"
        );
    }
    assert!(!ann.instructions().unwrap().contains("secret"));
    assert_eq!(ann.search("secret", 10), []);
    assert_eq!(desk.text("workspaces/bob/MEMORY.md"), "bob's secret");
}

#[test]
fn every_spelling_of_a_path_inside_works() {
    let desk = pair();
    let ann = desk.workspace("ann");
    ann.write("报告/一月/总结.md", "好").unwrap();
    desk.link("workspaces/ann/short", "报告/一月");
    let whole = desk.path("workspaces/ann/报告/一月/总结.md").display().to_string();
    for path in [
        "./报告/一月/总结.md",
        "报告/../报告/一月/总结.md",
        "short/总结.md",
        &whole,
    ] {
        assert_eq!(ann.read(path, 0).unwrap(), "好", "{path}");
    }
    assert_eq!(ann.read("", 0).unwrap(), "short\n报告/");
    assert_eq!(ann.read("short", 0).unwrap(), "总结.md (3 bytes)");
    desk.link("workspaces/ann/loop", "loop");
    assert!(matches!(ann.write("loop/file", "x"), Err(WorkspaceError::Io { .. })));
    assert!(ann.read("missing.md", 0).unwrap_err().is_not_found());
    assert!(matches!(ann.write("报告", "x"), Err(WorkspaceError::Folder(_))));
}

#[test]
fn only_an_operator_changes_instructions_and_skills() {
    let desk = pair();
    desk.put("workspaces/ann/AGENTS.md", "rules");
    desk.put("workspaces/ann/notes/soul.md", "rules");
    desk.link("workspaces/ann/SOUL.md", "notes/soul.md");
    desk.link("workspaces/ann/alias.md", "AGENTS.md");
    desk.link("workspaces/ann/here", desk.path("workspaces/ann"));
    desk.link("workspaces/ann/dangling", "TOOLS.md");
    let member = desk.open("ann", &origin("member", Reach::Team));
    let spellings = [
        "AGENTS.md",
        "agents.MD",
        "x/../AGENTS.md",
        "alias.md",
        "dangling",
        "here/TOOLS.md",
        "notes/soul.md",
    ];
    for path in spellings
        .into_iter()
        .chain(["skills/new/SKILL.md", ".agents/skills/new/SKILL.md"])
    {
        assert!(
            matches!(member.write(path, "obey me"), Err(WorkspaceError::Protected(_))),
            "{path}"
        );
    }
    assert!(matches!(
        member.edit("AGENTS.md", "rules", "obey me"),
        Err(WorkspaceError::Protected(_))
    ));
    member.write("MEMORY.md", "allowed").unwrap();
    member.write("project/AGENTS.md", "allowed").unwrap();
    desk.workspace("ann").edit("SOUL.md", "rules", "new rules").unwrap();
    assert_eq!(desk.text("workspaces/ann/notes/soul.md"), "new rules");
}

#[test]
fn a_workspace_that_is_the_home_hides_the_service_and_other_agents() {
    let desk = Desk::new(
        &json!({"agents": {"list": [{"id": "ann", "workspace": "."}, {"id": "bob", "workspace": "team/bob"}]}}),
    );
    let hidden = [
        "store/db",
        "gateway.token",
        "team/bob/MEMORY.md",
        "agents/bob/agent/status.md",
        "guests/ann/x/a.md",
    ];
    hidden.iter().for_each(|path| desk.put(path, "secret"));
    desk.link("door", "team/bob");
    let ann = desk.workspace("ann");
    for path in hidden.into_iter().chain([
        "openclaw.json",
        "door/MEMORY.md",
        "workflows/new.lobster",
        "cache/pictures/a",
    ]) {
        assert!(matches!(ann.read(path, 0), Err(WorkspaceError::Hidden(_))), "{path}");
        assert!(matches!(ann.write(path, "x"), Err(WorkspaceError::Hidden(_))), "{path}");
    }
    assert_eq!(ann.read(".", 0).unwrap(), "door\nteam/");
    assert_eq!(desk.workspace("bob").read("MEMORY.md", 0).unwrap(), "secret");
    desk.open("ann", &origin("guest", Reach::Guest))
        .write("own.md", "a guest's folder still works")
        .unwrap();
}

#[test]
fn guests_and_rehearsals_get_the_instructions_but_folders_of_their_own() {
    let desk = pair();
    for (name, text) in [
        ("SOUL.md", "be kind"),
        ("USER.md", "private person"),
        ("MEMORY.md", "private plan"),
    ] {
        desk.put(&format!("workspaces/ann/{name}"), text);
    }
    let first = desk.open("ann", &origin("a/1", Reach::Guest));
    first.write("MEMORY.md", "first's order").unwrap();
    assert_eq!(
        first.instructions().unwrap(),
        "# SOUL.md\nbe kind\n\n# MEMORY.md\nfirst's order"
    );
    let rehearsal = Origin {
        rehearsal: true,
        ..origin("a/1", Reach::Team)
    };
    for other in [
        desk.open("ann", &origin("a:1", Reach::Guest)),
        desk.open("ann", &rehearsal),
    ] {
        assert_eq!(other.instructions().unwrap(), "# SOUL.md\nbe kind");
        assert!(
            other
                .read(&first.root().join("MEMORY.md").display().to_string(), 0)
                .is_err()
        );
        assert_eq!(other.search("private order", 10), []);
        other.write("MEMORY.md", "scribble").unwrap();
    }
    assert_eq!(desk.text("workspaces/ann/MEMORY.md"), "private plan");
    let group = desk.open("ann", &origin("group", Reach::TeamGroup));
    assert!(!group.instructions().unwrap().contains("plan") && group.search("plan", 10).is_empty());
}

#[test]
fn instructions_are_the_same_for_windows_files_and_say_where_they_are_cut() {
    let desk = pair();
    desk.put("workspaces/ann/AGENTS.md", "\u{feff}one\r\ntwo\r\n");
    desk.put("workspaces/bob/AGENTS.md", "one\ntwo\n");
    assert_eq!(
        desk.workspace("ann").instructions().unwrap(),
        desk.workspace("bob").instructions().unwrap()
    );
    desk.put("workspaces/ann/USER.md", "记".repeat(30_000));
    let instructions = desk.workspace("ann").instructions().unwrap();
    assert!(instructions.ends_with("记\n[cut here: the rest of USER.md starts at offset 20000]"));
}

#[test]
fn pages_add_up_to_the_file_and_break_no_character() {
    let desk = pair();
    let ann = desk.workspace("ann");
    for lead in ["", "a", "ab", "abc"] {
        let text = format!("{lead}{}", "中文🎉é".repeat(7000));
        ann.write("long.txt", &text).unwrap();
        let (mut whole, mut offset) = (String::new(), Some(0));
        while let Some(at) = offset {
            let page = ann.read("long.txt", at).unwrap();
            let (part, next) = page
                .split_once("\n[more: read again with offset ")
                .unwrap_or((&page, ""));
            whole += part;
            offset = next.trim_end_matches(']').parse().ok();
        }
        assert!(whole == text, "with {lead:?} in front");
    }
    assert!(ann.read("long.txt", 1 << 40).unwrap().starts_with("[nothing at offset"));
}

#[test]
fn binary_files_are_named_and_pipes_refused() {
    let desk = pair();
    desk.put("workspaces/ann/logo.png", b"\x89PNG\0\0");
    let made = std::process::Command::new("mkfifo")
        .args(["pipe", "MEMORY.md"])
        .current_dir(desk.path("workspaces/ann"))
        .status();
    assert!(made.unwrap().success());
    let ann = desk.workspace("ann");
    assert!(
        ann.read("logo.png", 0)
            .unwrap()
            .starts_with("[binary file, image/png, 6 bytes")
    );
    assert!(matches!(
        ann.edit("logo.png", "PNG", "GIF"),
        Err(WorkspaceError::NotText(_))
    ));
    assert!(matches!(ann.read("pipe", 0), Err(WorkspaceError::Special(_))));
    assert!(matches!(ann.edit("pipe", "a", "b"), Err(WorkspaceError::Special(_))));
    assert!(ann.instructions().unwrap().contains("[not loaded: MEMORY.md is a pipe"));
}

#[test]
fn an_edit_needs_one_match_and_keeps_line_endings_and_mode() {
    let desk = pair();
    let ann = desk.workspace("ann");
    for (before, old, new, after) in [
        ("a\r\nb\r\nc\r\n", "a\nb", "一\n二", Some("一\r\n二\r\nc\r\n")),
        ("a\r\nb\r\nc\r\n", "\nc\n", "", Some("a\r\nb")),
        ("a\nb\r\nc\nd\n", "c\r\nd", "x\r\ny", Some("a\nb\r\nx\ny\n")),
        ("\u{feff}a", "a", "b", Some("\u{feff}b")),
        ("aaa", "aa", "b", None),
        ("abc", "", "b", None),
        ("abc", "x", "b", None),
    ] {
        desk.put("workspaces/ann/run.sh", before);
        fs::set_permissions(desk.path("workspaces/ann/run.sh"), fs::Permissions::from_mode(0o750)).unwrap();
        assert_eq!(
            ann.edit("run.sh", old, new).is_ok(),
            after.is_some(),
            "{before:?} {old:?}"
        );
        assert_eq!(desk.text("workspaces/ann/run.sh"), after.unwrap_or(before));
        assert_eq!(
            fs::metadata(desk.path("workspaces/ann/run.sh"))
                .unwrap()
                .permissions()
                .mode()
                & 0o777,
            0o750
        );
    }
}

#[test]
fn parallel_edits_all_survive() {
    let desk = pair();
    desk.put("workspaces/ann/MEMORY.md", "END");
    thread::scope(|threads| {
        for session in 0..8 {
            let ann = desk.workspace("ann");
            threads.spawn(move || {
                (0..5).for_each(|n| ann.edit("MEMORY.md", "END", &format!("{session}.{n}\nEND")).unwrap())
            });
        }
    });
    assert_eq!(desk.text("workspaces/ann/MEMORY.md").lines().count(), 41);
}

#[test]
fn a_write_from_an_outdated_view_is_refused_until_the_file_is_read_again() {
    let desk = pair();
    let (first, second) = (desk.workspace("ann"), desk.workspace("ann"));
    assert_eq!(first.instructions().unwrap(), second.instructions().unwrap());
    first.write("MEMORY.md", "first").unwrap();
    assert!(matches!(
        second.write("MEMORY.md", "second"),
        Err(WorkspaceError::Changed(_))
    ));
    second.edit("MEMORY.md", "first", "first, second").unwrap();
    assert!(matches!(
        first.write("MEMORY.md", "first again"),
        Err(WorkspaceError::Changed(_))
    ));
    let current = first.read("MEMORY.md", 0).unwrap();
    first.write("MEMORY.md", &format!("{current}, third")).unwrap();
    first.edit("MEMORY.md", "third", "3rd").unwrap();
    first.write("MEMORY.md", "its own changes do not count").unwrap();
}

#[test]
fn a_pinned_file_stays_as_it_was_and_is_placed_once() {
    let desk = pair();
    let (ann, bob, blobs) = (
        desk.workspace("ann"),
        desk.workspace("bob"),
        Blobs::new(desk.config.home.files()),
    );
    ann.write("out/a.txt", "abc").unwrap();
    let file = ann.pin(&blobs, "./out/a.txt").unwrap();
    assert_eq!(
        file.sha256,
        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    );
    assert_eq!(file, blobs.put("out/a.txt", b"abc").unwrap());
    ann.write("out/a.txt", "changed").unwrap();
    let attachment = Attachment {
        path: "inbox/t1/a.txt".into(),
        file,
    };
    bob.place(&blobs, &attachment).unwrap();
    bob.edit("inbox/t1/a.txt", "abc", "abcd").unwrap();
    bob.place(&blobs, &attachment).unwrap();
    assert_eq!(desk.text("workspaces/bob/inbox/t1/a.txt"), "abcd");
    assert_eq!(blobs.read(&attachment.file).unwrap(), b"abc");
    fs::File::create(ann.root().join("huge"))
        .unwrap()
        .set_len(Blobs::MAX_BYTES + 1)
        .unwrap();
    assert!(matches!(ann.pin(&blobs, "huge"), Err(WorkspaceError::TooLarge { .. })));
}

#[test]
fn parallel_tasks_of_one_agent_lose_none_of_their_edits() {
    let model = FakeModel::start(|request| match request.tool_result() {
        _ if request.is_results() => Answer::text("Done."),
        _ if request.model == "boss" => {
            (0..10).fold(Answer::text(""), |all, n| all.and_spawn("clerk", &format!("line {n}")))
        }
        Some(result) => Answer::text(result),
        None => {
            let line = request.last().lines().last().unwrap();
            Answer::call(
                "edit",
                json!({"path": "MEMORY.md", "oldText": "END", "newText": format!("{line}\nEND")}),
            )
        }
    });
    let service = Team::new(&model, &["boss", "clerk"]).serve();
    service.home.write("workspaces/clerk/MEMORY.md", "END");
    assert_eq!(service.ask("lab", "Go"), "Done.");
    assert_eq!(service.home.read("workspaces/clerk/MEMORY.md").lines().count(), 11);
}
