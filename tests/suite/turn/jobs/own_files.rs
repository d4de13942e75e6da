//! Sessions of one agent share a workspace, and none replaces or hands out another's work.

use serde_json::json;

use super::*;
use crate::support::{
    model::{FakeModel, Gate},
    service::Team,
};

/// Two rooms give one agent a task each. Alpha's makes `report.md`, then beta's does, and only then does alpha's
/// report. Whoever is refused makes the file anew in its own folder.
fn two_customers(make: fn(&str, &str) -> Answer, killed: bool) {
    let gate = Gate::new();
    let held = gate.clone();
    let model = FakeModel::start(move |request| {
        let who = if request.contains("alpha") { "alpha" } else { "beta" };
        if request.model == "boss" {
            return if request.is_results() {
                Answer::text("Here.")
            } else {
                Answer::spawn("writer", who)
            };
        }
        let own = format!("{}/report.md", own_folder(request));
        let report = if who == "alpha" {
            hand_back(&["report.md"]).after(&held)
        } else {
            hand_back(&["report.md"])
        };
        step(
            request,
            [make("report.md", who), report, make(&own, who), hand_back(&[&own])],
        )
    });
    let mut service = Team::new(&model, &["boss", "writer"]).serve();
    service.say("alpha", "ann", "alpha");
    model.wait_for(|request| request.tool_result().is_some());
    service.ask("beta", "beta");
    if killed {
        service.restart();
    }
    gate.open();
    service.wait_until_idle();
    for room in ["alpha", "beta"] {
        assert_eq!(delivered(&service, room), pairs(&[("report.md", room)]));
    }
}

#[test]
fn a_job_that_names_its_own_empty_folder_is_told_to_leave_it_out() {
    let spawn = json!({"agentId": "writer", "task": "Write", "files": ["outbox/r1/"]});
    let model = FakeModel::start(move |request| match request.tool_results().len() {
        0 => Answer::call("sessions_spawn", spawn.clone()),
        1 => Answer::call("read", json!({"path": "outbox/r1/"})),
        2 => write("outbox/r1", "x"),
        _ => Answer::text(request.tool_results().join("\n")),
    });
    let service = Team::new(&model, &["boss", "writer"]).serve();
    let results = service.ask("lab", "Go");
    assert_eq!(results.matches("leave this path out").count(), 2, "{results}");
    assert!(results.contains("outbox/r1 is a folder"), "{results}");
}

#[test]
fn parallel_tasks_that_write_one_path_each_hand_out_their_own() {
    two_customers(write, false);
}

#[test]
fn so_do_those_that_append_to_it() {
    two_customers(
        |path, who| Answer::call("write", json!({"path": path, "content": who, "append": true})),
        false,
    );
}

#[test]
fn so_do_those_that_use_commands_even_across_a_crash() {
    two_customers(|path, who| exec(&format!("printf {who} > {path}")), true);
}

#[test]
fn so_do_commands_that_add_to_it() {
    two_customers(|path, who| exec(&format!("printf {who} >> {path}")), false);
}

#[test]
fn commands_that_run_side_by_side_on_different_files_both_hand_them_out() {
    let model = FakeModel::start(|request| {
        let (who, other) = if request.system.contains("alpha") {
            ("alpha", "beta")
        } else {
            ("beta", "alpha")
        };
        let meet = |stage: &str| format!("touch {who}.{stage}; until [ -e {other}.{stage} ]; do sleep 0.02; done");
        let command = format!(
            "{}; printf {who} > draft.{who}; mv draft.{who} {who}.md; {}",
            meet("in"),
            meet("out")
        );
        step(
            request,
            [exec(&command), Answer::text(format!("Here.\nMEDIA:{who}.md"))],
        )
    });
    let service = Team::new(&model, &["boss"]).serve();
    for room in ["alpha", "beta"] {
        service.say(room, "ann", room);
    }
    service.wait_until_idle();
    for room in ["alpha", "beta"] {
        assert_eq!(delivered(&service, room), pairs(&[(&format!("{room}.md"), room)]));
    }
}

#[test]
fn an_earlier_tasks_file_goes_out_only_once_it_has_been_read() {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "boss" if request.is_results() => Answer::text("Here."),
        "boss" => Answer::spawn("writer", request.last()),
        _ if request.contains("Make") => step(request, [write("prices.md", "9"), hand_back(&["prices.md"])]),
        _ => step(
            request,
            [
                hand_back(&["prices.md"]),
                Answer::call("read", json!({"path": "prices.md"})),
                hand_back(&["prices.md"]),
            ],
        ),
    });
    let service = Team::new(&model, &["boss", "writer"]).serve();
    service.ask("one", "Make the list");
    service.ask("two", "Fetch the list");
    assert!(
        model.requests_to("writer")[3]
            .last()
            .contains("written by an earlier task")
    );
    assert_eq!(delivered(&service, "two"), pairs(&[("prices.md", "9")]));
}

#[test]
fn a_folder_that_holds_another_chats_file_is_refused() {
    let model = FakeModel::start(
        |request| match request.messages[0].text.split(' ').next_back().unwrap() {
            _ if request.contains("was not sent") => Answer::text("I cannot."),
            who => step(
                request,
                [write(&format!("out/{who}.md"), who), Answer::text("Here.\nMEDIA:out")],
            ),
        },
    );
    let service = Team::new(&model, &["boss"]).serve();
    assert_eq!(
        [service.ask("one", "alpha"), service.ask("two", "beta")],
        ["Here.", "I cannot."]
    );
    assert_eq!(
        (delivered(&service, "one").len(), delivered(&service, "two").len()),
        (1, 0)
    );
}

#[test]
fn write_keeps_what_the_session_has_not_read() {
    let append = Answer::call(
        "write",
        json!({"path": "day.md", "content": "evening\n", "append": true}),
    );
    let (read, done) = (Answer::call("read", json!({"path": "day.md"})), || {
        Answer::text("Done.")
    });
    let model = FakeModel::answering([
        write("day.md", "lost"),
        append,
        write("day.md", "lost"),
        read,
        done(),
        write("day.md", "tidied"),
        done(),
        write("day.md", "lost"),
        done(),
    ]);
    let service = Team::new(&model, &["boss"]).serve();
    service.home.write("workspaces/boss/day.md", "morning");
    service.ask("lab", "Note it");
    assert!(model.requests()[1].last().contains("you have not read it"));
    assert_eq!(service.home.read("workspaces/boss/day.md"), "morning\nevening\n");
    // What it read in one turn it knows in the next, until /new.
    service.ask("lab", "Tidy it");
    service.ask("lab", "/new");
    service.ask("lab", "Note it");
    assert_eq!(service.home.read("workspaces/boss/day.md"), "tidied");
}

#[test]
fn edits_and_appends_keep_a_files_encoding_and_line_endings() {
    let desk = crate::support::desk::Desk::new(&json!({"agents": {"entries": {"a": {"workspace": "w"}}}}));
    let (before, after) = (
        "商品名称,库存数量\r\n瑜伽垫加厚款,库存足够\r\n",
        "商品名称,库存数量\r\n瑜伽垫加厚款,需要补货\r\n跳绳,没有\r\n",
    );
    let gbk = |text: &str| encoding_rs::GBK.encode(text).0.into_owned();
    let utf16 = |text: &str| {
        format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect()
    };
    let marked = |text: &str| format!("\u{feff}{text}").into_bytes();
    for encode in [&gbk as &dyn Fn(&str) -> Vec<u8>, &utf16, &marked] {
        desk.put("w/a.csv", encode(before));
        desk.workspace("a").edit("a.csv", "库存足够", "需要补货").unwrap();
        desk.workspace("a").append_text("a.csv", "跳绳,没有\n").unwrap();
        assert_eq!(std::fs::read(desk.path("w/a.csv")).unwrap(), encode(after));
    }
    desk.put("w/a.csv", gbk(before));
    assert!(
        desk.workspace("a")
            .append_text("a.csv", "😀")
            .unwrap_err()
            .to_string()
            .contains("GBK")
    );
}
