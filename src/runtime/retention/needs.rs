//! Which files are still needed: those that a row, a note, a skill or a workflow names.
//!
//! It is read from their text, not from fields, so a record that gains a field needs no change here.

use std::{collections::HashSet, fs, path::Path};

use cap_std::fs::Dir;
use regex::bytes::Regex;

use super::walk::{Branch, entries};
use crate::{
    config::{Config, workflow_files},
    encoding,
    workspace::{self, SKILL_FOLDERS},
};

/// A job's folder, an opened hit's, a tool's picture, or the hash of a pinned file.
const NAMES: &str =
    r#"(?-u)(?:in|out)box/[rt][0-9]+|inbox/earlier/[0-9a-f]{12}|inbox/pictures/[^/"]+?-[0-9a-f]{10}|[0-9a-f]{64}"#;
const LARGEST_NOTE: u64 = 32 << 20;

pub(super) struct Needs {
    pattern: Regex,
    names: HashSet<Vec<u8>>,
}

impl Needs {
    /// What the home's workflows, and each workspace's instructions, memory and skills name.
    pub fn of_notes(config: &Config) -> Self {
        let mut needs = Self {
            pattern: Regex::new(NAMES).expect("it is a valid pattern"),
            names: HashSet::new(),
        };
        for (_, path) in workflow_files(&config.home.workflows()) {
            needs.read(&fs::read(path).unwrap_or_default());
        }
        workspace::all_roots(config).for_each(|(_, root)| needs.read_notes(&root));
        needs
    }

    fn read_notes(&mut self, root: &Dir) {
        // With the dot, the folder itself may be a link.
        let folders = ["memory"]
            .into_iter()
            .chain(SKILL_FOLDERS)
            .map(|folder| Path::new(folder).join("."));
        let below = folders.flat_map(|folder| Branch::at(root, folder).files);
        for path in entries(root, Path::new("."))
            .into_iter()
            .chain(below.map(|file| file.path))
        {
            let is_text = path
                .extension()
                .is_some_and(|it| it == "md" || it == "txt" && path.starts_with("memory"));
            if is_text
                && root
                    .metadata(&path)
                    .is_ok_and(|file| file.is_file() && file.len() < LARGEST_NOTE)
            {
                let bytes = root.read(&path).unwrap_or_default();
                // The runtime's own lines name the results of every task.
                let text = encoding::decode(&bytes);
                text.lines()
                    .filter(|line| !workspace::is_memo(line))
                    .for_each(|line| self.read(line.as_bytes()));
            }
        }
    }

    pub fn read(&mut self, text: &[u8]) {
        self.names
            .extend(self.pattern.find_iter(text).map(|found| found.as_bytes().to_vec()));
    }

    pub fn has(&self, hash: &str) -> bool {
        self.names.contains(hash.as_bytes())
    }

    /// Whether a path of a workspace was named, or the folder that it lies in.
    pub fn covers(&self, path: &Path) -> bool {
        self.pattern
            .find(path.as_os_str().as_encoded_bytes())
            .is_some_and(|found| self.names.contains(found.as_bytes()))
    }
}
