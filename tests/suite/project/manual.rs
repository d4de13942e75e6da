//! The docs and the product name the same commands, options and config keys.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use clawcrew::config::Severity;
use regex::Regex;
use serde_json::{Value, json};

use crate::support::{config::try_parse, service::Home, tree};

/// Each command, such as `tasks list`, with its options.
type Commands = BTreeMap<String, BTreeSet<String>>;

const SHARED_OPTIONS: [&str; 3] = ["--config", "--json", "--help"];

fn files(path: &str, extension: &str) -> Vec<PathBuf> {
    tree::files_of_kind(&Path::new(env!("CARGO_MANIFEST_DIR")).join(path), extension)
}

fn read(paths: &[&str], extension: &str) -> String {
    paths
        .iter()
        .flat_map(|path| files(path, extension))
        .map(|file| fs::read_to_string(file).unwrap())
        .collect()
}

/// The first group of each match.
fn find(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern)
        .unwrap()
        .captures_iter(text)
        .map(|found| found[1].into())
        .collect()
}

/// The rows of the first table whose header starts so, as cells.
fn rows<'a>(page: &'a str, header: &str) -> impl Iterator<Item = Vec<&'a str>> + use<'a> {
    let lines = page.split_once(header).expect(header).1.lines().skip(2);
    lines
        .take_while(|line| line.starts_with('|'))
        .map(|line| line.split('|').skip(1).collect())
}

fn ask_for_help(home: &Home, words: &[&str], commands: &mut Commands) {
    let help = home.run(&[words, &["--help"]].concat()).ok();
    let Some((_, listed)) = help.split_once("Commands:\n") else {
        let options = find(r"(?m)^ +(?:-\w, )?(--[\w-]+)", &help).into_iter();
        commands.insert(
            words.join(" "),
            options.filter(|it| !SHARED_OPTIONS.contains(&it.as_str())).collect(),
        );
        return;
    };
    for name in listed
        .lines()
        .map_while(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
    {
        ask_for_help(home, &[words, &[name]].concat(), commands);
    }
}

#[test]
fn the_docs_have_every_command_and_option_and_no_other() {
    let (mut real, mut documented) = (Commands::new(), Commands::new());
    ask_for_help(&Home::empty(), &[], &mut real);
    for row in rows(&read(&["docs/commands.md"], "md"), "| Command | Options |") {
        let options = BTreeSet::from_iter(find("`(.+?)`", row[1]));
        documented.extend(
            find("`([a-z]+(?: [a-z]+)?)", row[0])
                .into_iter()
                .map(|name| (name, options.clone())),
        );
    }
    assert_eq!(documented, real);

    let pages = read(&["README.md", "README.zh-CN.md", "docs", "examples/README.md"], "md");
    for line in find(r"(?m)(?:`|^\$ )clawcrew ([a-z][^`#|\[\n]*)", &pages) {
        let line = format!("{} ", line.trim());
        let meant = real
            .iter()
            .filter(|(name, _)| line.starts_with(&format!("{name} ")) || name.starts_with(&line));
        let options = meant
            .map(|(_, options)| options)
            .next()
            .unwrap_or_else(|| panic!("no command: {line}"));
        for option in find(r" (--[\w-]+)", &line) {
            let is_alias = ["--room", "--id"].contains(&option.as_str());
            assert!(
                options.contains(&option) || SHARED_OPTIONS.contains(&option.as_str()) || is_alias,
                "{line}"
            );
        }
    }
}

#[track_caller]
fn assert_known(config: &str) {
    let findings = try_parse(config, &[])
        .unwrap_or_else(|error| panic!("{error}\nin {config}"))
        .findings;
    let unknown = findings
        .iter()
        .find(|it| it.severity == Severity::Unsupported || it.message.contains("is not a key"));
    assert_eq!(unknown, None, "{config}");
}

/// `a.{b,c}` as `a.b` and `a.c`.
fn spelt_out(key: &str) -> Vec<String> {
    let Some((before, rest)) = key.split_once('{') else {
        return vec![key.into()];
    };
    let (choices, after) = rest.split_once('}').unwrap();
    choices
        .split(',')
        .flat_map(|choice| spelt_out(&format!("{before}{choice}{after}")))
        .collect()
}

#[test]
fn the_loader_knows_every_documented_key() {
    let examples = find(r"(?s)```json5\n(\{.*?)```", &read(&["docs"], "md"));
    assert!(examples.len() > 5);
    examples.iter().for_each(|example| assert_known(example));

    let page = read(&["docs/configuration.md", "docs/models.md"], "md");
    for (section, header, column, above) in [
        ("## Agents", "| Key |", 0, "agents.entries.a."),
        ("## Tools and skills", "| Layer |", 1, ""),
        ("## Limits", "| Key |", 0, ""),
        ("## Gateway", "| Key |", 0, ""),
        ("## Choosing models", "| Key of a provider |", 0, "models.providers.p."),
        (
            "## Choosing models",
            "| Key of a model |",
            0,
            "models.providers.p.models.m.",
        ),
    ] {
        let table = rows(page.split_once(section).expect(section).1, header);
        let keys = table
            .flat_map(|row| find("`(.+?)`", row[column]))
            .filter(|key| key != "alsoAllow");
        for key in keys.flat_map(|key| spelt_out(&format!("{above}{key}"))) {
            assert_known(
                &key.rsplit('.')
                    .fold(Value::Null, |value, name| json!({name: value}))
                    .to_string(),
            );
        }
    }
}

#[test]
fn the_docs_name_every_key_that_the_loader_reads() {
    let words = BTreeSet::from_iter(find(r"(\w+)", &read(&["docs"], "md")));
    let keys = find(
        r#"\b(?:get|at|layered|setting|credential|secret|url)\("([\w.]+)""#,
        &read(&["src/config"], "rs"),
    );
    assert!(keys.len() > 100);
    let missing = BTreeSet::from_iter(
        keys.iter()
            .flat_map(|key| key.split('.'))
            .filter(|key| !words.contains(*key)),
    );
    assert!(missing.is_empty(), "{missing:?}");
}
