use std::fs;

use clawcrew::{
    config::{Config, Env, example},
    policy,
};
use tempfile::tempdir;

use crate::support::config::write;

fn env() -> Env {
    Env::from_iter([("ANTHROPIC_API_KEY", "test-key")])
}

#[test]
fn the_example_team_loads_cleanly_and_is_never_overwritten() {
    let home = tempdir().unwrap();
    let path = home.path().join("new/openclaw.json");
    assert_eq!(example::write_team(&path).unwrap().len(), 21);
    let config = Config::load(&path, &env()).unwrap();
    assert_eq!(config.findings, []);
    assert_eq!(policy::spawnable(&config, &config.coordinator).len(), 3);

    let [edited, lost] = ["AGENTS.md", "SOUL.md"].map(|name| config.agents["writer"].workspace.join(name));
    fs::write(&edited, "mine").unwrap();
    fs::remove_file(&lost).unwrap();
    assert_eq!(example::write_team(&path).unwrap(), [lost]);
    assert_eq!(fs::read_to_string(edited).unwrap(), "mine");
}

#[test]
fn a_home_with_a_config_of_its_own_gets_no_example_files() {
    let home = tempdir().unwrap();
    write(home.path(), "openclaw.json", "{agents: {list: [{id: 'writer'}]}}");
    assert!(
        example::write_team(&home.path().join("openclaw.json"))
            .unwrap()
            .is_empty()
    );
}

#[test]
fn an_added_agent_joins_once_its_line_is_pasted() {
    for team in [
        "{agents: {list: [{id: 'main'}, HERE]}}",
        "{agents: {entries: {main: {}, HERE}}}",
        "{agents: {HERE}}",
    ] {
        let home = tempdir().unwrap();
        let parse =
            |line: &str| Config::parse(&team.replace("HERE", line), &home.path().join("c.json"), &env()).unwrap();
        let added = example::add_agent(&parse(""), "译者", Some("Translates \"anything\"")).unwrap();
        let config = parse(
            added
                .instruction
                .lines()
                .find(|line| line.contains("$include"))
                .unwrap(),
        );
        assert_eq!((config.coordinator.as_str(), &config.findings[..]), ("main", &[][..]));
        assert_eq!(
            config.agents["译者"].description.as_deref(),
            Some("Translates \"anything\"")
        );
        assert!(config.agents["译者"].workspace.join("AGENTS.md").is_file());
        for id in ["MAIN", "../up", "a b", ""] {
            assert!(example::add_agent(&config, id, None).is_err(), "{id}");
        }
    }
}
