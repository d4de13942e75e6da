//! What `check` says about workspaces. It only looks.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use indexmap::IndexSet;

use super::{
    Folder,
    bounds::Spot,
    instructions::{MAX_FILE_CHARS, PRIVATE_FILES, PUBLIC_FILES},
    pages::first_characters,
};
use crate::config::{Config, Finding, Severity};

pub fn findings(config: &Config) -> Vec<Finding> {
    let mut found = Vec::<(PathBuf, String)>::new();
    let usual = config.home.root().join("workspaces");
    for folder in config
        .agents
        .values()
        .filter(|agent| !agent.remote)
        .map(|agent| &agent.workspace)
        .collect::<IndexSet<_>>()
    {
        if folder.is_dir() {
            let files = PUBLIC_FILES.iter().chain(&PRIVATE_FILES).map(|name| folder.join(name));
            found.extend(files.filter_map(|file| file_problem(&file).map(|problem| (file, problem))));
        } else if folder.exists() {
            found.push((
                folder.clone(),
                "this workspace is not a folder. Name one that is".into(),
            ));
        } else if !folder.starts_with(&usual) {
            let problem =
                "this workspace does not exist, and will start empty. Correct the path if its files are elsewhere";
            found.push((folder.clone(), problem.into()));
        }
    }
    let lost = config.skills.extra_dirs.iter().filter(|folder| !folder.is_dir());
    found.extend(lost.map(|folder| (folder.clone(), "is not a folder. Correct skills.load.extraDirs".into())));
    let warning = |(file, message)| Finding {
        severity: Severity::Warning,
        file,
        line: None,
        key: String::new(),
        message,
    };
    found.into_iter().map(warning).collect()
}

fn file_problem(path: &Path) -> Option<String> {
    let workspace = || Folder::open(path.parent()?).ok();
    if path.is_symlink() && Spot::new(&workspace()?, path.file_name()?.as_ref(), "").is_err() {
        return Some("is a link that leads out of the workspace, so it is not loaded. Copy it in".into());
    }
    if !path.is_file() {
        return path
            .exists()
            .then(|| "is not a file, so it is not loaded. Make it one".into());
    }
    match File::open(path).and_then(|file| first_characters(file, MAX_FILE_CHARS)) {
        Err(error) => Some(format!("cannot be read: {error}")),
        Ok((text, _)) if text.contains(['\u{fffd}', '\0']) || text.contains(crate::encoding::UNREADABLE) => {
            Some("has bytes that are not text. Save it as UTF-8".into())
        }
        Ok((_, true)) => Some(format!(
            "only {MAX_FILE_CHARS} of its characters reach the model. Shorten it"
        )),
        Ok(_) => None,
    }
}
