//! The shape of the source tree, as `docs/architecture.md` gives it.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;

use crate::support::tree;

const MAX_LINES: usize = 500;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn sources(path: &Path) -> Vec<PathBuf> {
    tree::files_of_kind(path, "rs")
}

/// Each module's place in the code map.
fn ranks() -> HashMap<String, usize> {
    let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let rows = page
        .split("## Code map")
        .nth(1)
        .unwrap()
        .split("\n## ")
        .next()
        .unwrap()
        .lines();
    let names = rows
        .filter_map(|row| row.split('|').nth(1))
        .flat_map(|cell| cell.split('`').skip(1).step_by(2));
    names.map(String::from).zip(0..).collect()
}

/// The first part of every path under `crate::`, also in a group such as `crate::{a, b::{c, d}}`.
fn imports(code: &str) -> Vec<String> {
    let name = Regex::new(r"^\s*(\w+)").unwrap();
    let mut found = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let (mut depth, mut starts) = (0, vec![0]);
        for (at, character) in rest.char_indices().take_while(|_| rest.starts_with('{')) {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match character {
                '{' | ',' if depth == 1 => starts.push(at + 1),
                '}' if depth == 0 => break,
                _ => {}
            }
        }
        found.extend(
            starts
                .iter()
                .filter_map(|at| Some(name.captures(rest.split_at(*at).1)?[1].to_string())),
        );
    }
    found
}

#[test]
fn a_module_imports_only_from_those_before_it_in_the_code_map() {
    assert_eq!(
        imports("use crate::{a, b::{c, d}, e}; crate::f::g()"),
        ["a", "b", "e", "f"]
    );
    let (ranks, src) = (ranks(), root().join("src"));
    for file in sources(&src) {
        let module = Path::new(file.strip_prefix(&src).unwrap().iter().next().unwrap()).with_extension("");
        let module = module.to_str().unwrap();
        if ["lib", "main"].contains(&module) {
            continue;
        }
        let own = ranks
            .get(module)
            .unwrap_or_else(|| panic!("the code map lacks {module}"));
        let text = fs::read_to_string(&file).unwrap();
        let code: Vec<&str> = text
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"))
            .collect();
        for import in imports(&code.join("\n")) {
            assert!(
                ranks.get(&import).is_some_and(|rank| rank <= own),
                "{} imports {import}",
                file.display()
            );
        }
    }
}

#[test]
fn the_map_names_only_files_and_functions_that_exist() {
    let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let places = Regex::new(r"(?:`(\w+)` in\s+)?`(\w+/[\w/.]*)`").unwrap();
    let places: Vec<_> = places.captures_iter(&page).collect();
    assert!(places.len() > 30);
    for place in places.iter().filter(|place| !place[2].starts_with("backups/")) {
        let paths = [root().join("src").join(&place[2]), root().join(&place[2])];
        let path = paths.iter().find(|path| path.exists());
        let path = path.unwrap_or_else(|| panic!("there is no {}", &place[2]));
        if let Some(name) = place.get(1) {
            assert!(
                fs::read_to_string(path).unwrap().contains(name.as_str()),
                "{}",
                &place[0]
            );
        }
    }
}

#[test]
fn only_its_own_folder_names_a_platform() {
    let own = root().join("src/adapters/channels");
    for file in sources(&root().join("src"))
        .into_iter()
        .filter(|file| !file.starts_with(&own))
    {
        let code = fs::read_to_string(&file).unwrap();
        for platform in clawcrew::config::Platform::all() {
            assert!(
                !code.contains(&format!("\"{}\"", platform.name)),
                "{} names {}",
                file.display(),
                platform.name
            );
        }
    }
}

#[test]
fn the_ledger_reads_no_clock_and_no_network() {
    for file in sources(&root().join("src/ledger"))
        .into_iter()
        .filter(|file| !file.ends_with("writer.rs"))
    {
        let code = fs::read_to_string(&file).unwrap();
        for word in ["::now(", "reqwest", "tokio", "std::net"] {
            assert!(!code.contains(word), "{} uses {word}", file.display());
        }
    }
}

#[test]
fn no_source_file_outgrows_one_job() {
    for file in sources(&root().join("src")) {
        let lines = fs::read_to_string(&file).unwrap().lines().count();
        assert!(lines <= MAX_LINES, "{} has {lines} lines: split it", file.display());
    }
}
