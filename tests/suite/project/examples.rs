//! The teams in `examples/` keep working.

use std::{fs, path::Path};

use crate::support::service::*;

fn copy(from: &Path, home: &Home, to: &Path) {
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let to = to.join(entry.file_name());
        match fs::read(entry.path()) {
            Ok(content) => drop(home.write(to.to_str().unwrap(), content)),
            Err(_) => copy(&entry.path(), home, &to),
        }
    }
}

/// A scratch copy with no channel secrets, so that nothing connects anywhere.
pub fn example(name: &str) -> Home {
    let home = Home::empty();
    copy(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(name),
        &home,
        Path::new(""),
    );
    let checked = home.run(&["check"]).ok();
    assert!(
        !checked.contains("unsupported") && !checked.contains("Did you mean"),
        "{checked}"
    );
    home
}

fn routed(home: &Home, flags: &str) -> serde_json::Value {
    let flags: Vec<&str> = flags.split(' ').collect();
    home.run(&[&["routing", "debug", "--json"], &flags[..]].concat()).json()["agentId"].clone()
}

#[test]
fn the_shop_routes_each_group_and_its_lead_delegates() {
    let home = example("shop");
    for (group, agent) in [
        ("office", "lead"),
        ("stock", "stock"),
        ("keywords", "keywords"),
        ("lounge", "lounge"),
    ] {
        assert_eq!(
            routed(
                &home,
                &format!("--channel feishu --peer-kind group --peer-id oc_{group}")
            ),
            agent
        );
    }
    assert!(
        home.run(&["send", "--rehearse", "Ask stock what to order"])
            .ok()
            .contains("stock: completed")
    );
}

#[test]
fn the_software_team_delegates_and_its_pipeline_ships() {
    let home = example("software-team");
    assert!(
        home.run(&["send", "--rehearse", "Have the tester try it"])
            .ok()
            .contains("tester: completed")
    );
    assert!(
        home.run_with_input(&["chat", "--rehearse", "--port", "0"], "/run ship\n")
            .ok()
            .contains("tester completed")
    );
}

#[test]
fn the_studio_sends_a_rush_job_past_the_editor() {
    let service = Service::start(&example("studio"), &["--rehearse"]);
    service.ask("desk", "加急：做一张海报");
    assert_eq!(service.messages("desk").pop().unwrap()["sender"], "illustrator");
}

#[test]
fn the_round_table_holds_a_debate() {
    let service = Service::start(&example("round-table"), &["--rehearse"]);
    service.ask("hall", "/hub debate @advocate @sceptic @chair Should we rewrite it?");
    let tasks = service.tasks();
    for agent in ["advocate", "sceptic", "chair"] {
        assert!(
            tasks
                .iter()
                .any(|task| task["agentId"] == agent && task["state"] == "completed"),
            "{tasks:#?}"
        );
    }
}
