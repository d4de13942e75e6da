//! Files that look spare and are not, and those that would otherwise pile up.

use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    time::{Duration, SystemTime},
};

use clawcrew::{
    domain::{Address, RequestId},
    store::{Batch, pinned::hash_of, tables::REQUESTS},
    workspace::folder_name,
};
use serde_json::json;

use super::{crew, names, upload};
use crate::{
    store::files::when_free,
    support::{model::*, service::*},
};

/// The worker hands in a folder of two files, and leaves a draft beside it.
fn builders() -> FakeModel {
    FakeModel::start(|request| match request.model.as_str() {
        "boss" if request.is_results() => Answer::text("Done."),
        "boss" => Answer::spawn("worker", "Build"),
        _ => {
            let id = regex::Regex::new(r"Task (t\d+)")
                .unwrap()
                .captures(request.last())
                .unwrap()[1]
                .to_owned();
            let file =
                |name: &str| json!({"path": format!("outbox/{id}/{name}"), "content": format!("{name} of {id}")});
            let report =
                json!({"status": "completed", "summary": "Built.", "artifacts": [format!("outbox/{id}/site")]});
            Answer::call("write", file("site/index.html"))
                .and_call("write", file("site/style.css"))
                .and_call("write", file("draft.txt"))
                .and_call("task_report", report)
        }
    })
}

fn prune(home: &Home) -> serde_json::Value {
    home.run(&["prune", "--days", "0", "--json"]).json()
}

#[test]
fn a_folder_stays_whole_if_somebody_works_in_it_or_a_note_names_it() {
    let model = builders();
    let mut service = Team::new(&model, &["boss", "worker"]).serve();
    (0..7).for_each(|_| _ = service.run(&["send", "Build"]).ok());
    service.terminate();
    let (home, outbox) = (service.home.clone(), service.home.path("workspaces/worker/outbox"));
    home.write("workspaces/worker/outbox/t1/site/index.html", "edited by hand");
    home.write("workspaces/boss/inbox/t1/site/index.html", "edited by hand")
        .write("thesis.docx", "its only copy");
    let last_year = SystemTime::now() - Duration::from_secs(365 * 24 * 3600);
    File::open(home.path("thesis.docx"))
        .unwrap()
        .set_modified(last_year)
        .unwrap();
    fs::rename(home.path("thesis.docx"), outbox.join("t2/thesis.docx")).unwrap();
    let utf16 = "\u{feff}模板在 outbox/t3/site"
        .encode_utf16()
        .flat_map(u16::to_le_bytes);
    home.write("workspaces/boss/memory/客户/ann.md", Vec::from_iter(utf16));
    home.write(
        "workspaces/worker/skills/pages/SKILL.md",
        "---\nname: pages\ndescription: x\n---\nCopy outbox/t4/site.",
    );
    home.write(
        "workflows/publish.lobster",
        "name: publish\nsteps:\n  - id: a\n    command: ls outbox/t5\n",
    );

    assert_eq!(prune(&home)["outputFiles"]["files"], 6);
    assert_eq!(
        names(&outbox),
        ["t1", "t2", "t3", "t4", "t5"],
        "the runtime's own notes keep nothing"
    );
    for site in ["worker/outbox/t1", "boss/inbox/t1", "worker/outbox/t2"] {
        assert_eq!(
            names(&home.path(&format!("workspaces/{site}/site"))),
            ["index.html", "style.css"],
            "{site}"
        );
    }
    assert_eq!(home.read("workspaces/worker/outbox/t2/thesis.docx"), "its only copy");
    assert!(!home.path("workspaces/boss/inbox/t6").exists());
}

#[test]
fn pictures_and_opened_hits_go_unless_they_are_named_and_a_strangers_cache_stays() {
    let model = crew(&Gate::new());
    let mut service = Team::new(&model, &["boss"]).serve();
    ["spare", "named"]
        .iter()
        .for_each(|content| _ = upload(&service, "a.png", content));
    service.terminate();
    let (home, hash) = (service.home.clone(), |content: &str| {
        hash_of(content.as_bytes()).unwrap()
    });
    let picture = |content: &str| format!("inbox/pictures/web-{}.png", &hash(content)[..10]);
    let hit = |content: &str| format!("inbox/earlier/{}/a.txt", &hash(content)[..12]);
    let files = [
        (picture("spare"), "spare", false),
        (picture("named"), "named", true),
        (hit("spare"), "spare", false),
        (hit("named"), "named", true),
        (hit("edited"), "edited since", true),
    ];
    files
        .iter()
        .for_each(|(path, content, _)| _ = home.write(&format!("workspaces/boss/{path}"), content));
    home.write(
        "workspaces/boss/MEMORY.md",
        format!("The logo is {}, the list {}.", picture("named"), hit("named")),
    );
    home.write("cache/pictures/old.1568", "derived")
        .write("cache/of-another-program", "not ours");
    prune(&home);
    for (path, _, stays) in files {
        assert_eq!(home.path(&format!("workspaces/boss/{path}")).exists(), stays, "{path}");
    }
    assert!(!home.path("cache/pictures/old.1568").exists() && home.path("cache/of-another-program").exists());
}

#[test]
fn prune_frees_what_commands_installed_for_a_guest_chat_that_is_gone() {
    let gate = Gate::new();
    let model = crew(&gate);
    let mut service = Team::new(&model, &["boss", "worker"]).serve();
    service.ask("quiet", "Hello");
    service.say("busy", "ann", "hang");
    model.wait_for(|request| request.model == "worker");
    service.kill();
    let home = service.home.clone();
    let of = |room: &str| format!("agents/worker/agent/homes/guests/{}", folder_name(&Address::room(room)));
    for folder in [of("quiet"), of("busy"), "agents/worker/agent/home".into()] {
        home.write(&format!("{folder}/go/pkg/a.go"), "package a");
    }
    fs::set_permissions(
        home.path(&of("quiet")).join("go/pkg"),
        fs::Permissions::from_mode(0o555),
    )
    .unwrap();
    std::os::unix::fs::symlink(
        home.path("agents/worker/agent/home"),
        home.path(&of("quiet")).join("link"),
    )
    .unwrap();
    assert_eq!(home.run(&["prune", "--json"]).json()["commandHomes"]["files"], 0);
    assert_eq!(prune(&home)["commandHomes"]["files"], 2);
    assert!(!home.path(&of("quiet")).exists() && home.path(&of("busy")).join("go/pkg/a.go").exists());
    assert_eq!(home.read("agents/worker/agent/home/go/pkg/a.go"), "package a");
}

#[test]
fn a_request_from_a_clock_that_was_ahead_holds_no_later_one_back() {
    let model = crew(&Gate::new());
    let home = Team::new(&model, &["boss"]).write();
    (0..2).for_each(|_| _ = home.run(&["send", "Hello"]).ok());
    let store = when_free(&home.path("store")).unwrap();
    let (mut batch, mut first) = (Batch::new(&store), REQUESTS.need(&store, &RequestId(1)).unwrap());
    first.created += Duration::from_secs(365 * 24 * 3600);
    batch.put(&REQUESTS, &RequestId(1), first);
    batch.commit().unwrap();
    drop((batch, store));
    prune(&home);
    assert!(home.read("archive/request/0000000000.jsonl").contains("\"r2\""));
}

#[test]
fn a_checksum_in_a_report_is_not_taken_for_a_lost_file() {
    let stats = json!({"name": "disk.iso", "sha256": "a".repeat(64), "bytes": 12});
    let model = FakeModel::answering([
        Answer::spawn("worker", "Check the download"),
        Answer::call(
            "task_report",
            json!({"status": "completed", "summary": "Checked.", "stats": stats}),
        ),
        Answer::text("Done."),
    ]);
    let home = Team::new(&model, &["boss", "worker"]).write();
    home.run(&["send", "Check"]).ok();
    assert!(home.run(&["tasks", "show", "t1", "--json"]).ok().contains("disk.iso"));
    home.run(&["export", "whole.tar"]).ok();
    assert!(home.run(&["repair"]).ok().contains("Nothing was changed"));
}

#[test]
fn an_older_export_takes_in_no_later_archive_and_gives_out_no_id_that_has_a_folder() {
    let model = crew(&Gate::new());
    let home = Team::new(&model, &["boss", "worker"]).write();
    home.run(&["send", "Write"]).ok();
    let modified = |home: &Home| {
        home.path("workspaces/worker/outbox/t1/result.md")
            .metadata()
            .unwrap()
            .modified()
            .unwrap()
    };
    let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000);
    File::open(home.path("workspaces/worker/outbox/t1/result.md"))
        .unwrap()
        .set_modified(long_ago)
        .unwrap();
    home.run(&["export", "old.tar"]).ok();
    home.write("list.txt", "Ann's")
        .run(&["send", "Write", "--file", "list.txt"])
        .ok();
    home.write("workspaces/boss/MEMORY.md", "See inbox/r2 and outbox/t2.");
    prune(&home);

    fs::remove_dir_all(home.path("store")).unwrap();
    home.run(&["import", "old.tar"]).ok();
    assert_eq!(modified(&home), long_ago);
    assert_eq!(
        home.run(&["tasks", "list", "--json"]).json().as_array().unwrap().len(),
        1
    );
    assert!(home.path("archive/task/0000000000.jsonl.before-import").exists());
    home.write("list.txt", "Bob's")
        .run(&["send", "Write", "--file", "list.txt"])
        .ok();
    assert_eq!(home.read("workspaces/boss/inbox/r3/list.txt"), "Bob's");
    assert_eq!(home.read("workspaces/worker/outbox/t3/result.md"), "成果 t3");
}
