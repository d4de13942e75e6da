//! Workflow files on disk. Every function here blocks.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use super::{Known, MAX_NESTING, Work, Workflow};
use crate::{
    config::{Config, Finding, Severity, WORKFLOW_EXTENSIONS, workflow_files},
    domain::{AgentId, text},
    notices::{Notice, RunNotice},
};

const MAX_FILE_BYTES: u64 = 4 << 20;

pub fn has_extension(name: &str) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(_, extension)| WORKFLOW_EXTENSIONS.contains(&extension))
}

pub fn read(path: &Path) -> Result<String, String> {
    let failed = |why: &dyn std::fmt::Display| format!("cannot read {}: {why}", path.display());
    match fs::metadata(path).map_err(|error| failed(&error))? {
        found if !found.is_file() => Err(failed(&"it is not a file")),
        found if found.len() > MAX_FILE_BYTES => {
            Err(failed(&format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)))
        }
        _ => Ok(fs::read_to_string(path)
            .map_err(|error| failed(&error))?
            .trim_start_matches('\u{feff}')
            .into()),
    }
}

/// The file in `library` that a name means, with or without its extension.
pub fn listed(library: &Path, name: &str) -> Result<PathBuf, Notice> {
    let files = workflow_files(library);
    let names = || files.iter().map(|(name, _)| name.as_str());
    match files
        .iter()
        .find(|(stem, path)| stem == name || path.file_name().is_some_and(|file| file == name))
    {
        Some((_, path)) => Ok(path.clone()),
        None => {
            let nearest = text::nearest(name, names()).map(String::from);
            let known = Vec::from_iter(names().map(String::from));
            let name = name.into();
            Err(Notice::from(match nearest {
                Some(nearest) => RunNotice::NoWorkflowNear { name, nearest },
                None if known.is_empty() => RunNotice::NoWorkflowAtAll { name },
                None => RunNotice::NoWorkflowAmong { name, known },
            }))
        }
    }
}

/// As [`listed`], for an operator, who may also give a path.
pub fn locate(library: &Path, name: &str) -> Result<PathBuf, Notice> {
    if name.contains('/') {
        Ok(library.join(name))
    } else {
        listed(library, name)
    }
}

/// What is wrong with the operator's workflows, for `check`. None of it keeps the team from running.
pub fn findings(config: &Config) -> Vec<Finding> {
    let agents = Vec::from_iter(config.agents.keys().map(AgentId::to_string));
    let found = workflow_files(&config.home.workflows())
        .into_iter()
        .flat_map(|(_, file)| {
            let problems = match read(&file).map(|text| {
                Workflow::parse(
                    "",
                    &text,
                    Known {
                        args: None,
                        agents: Some(&agents),
                    },
                )
            }) {
                Ok(Ok((_, found)) | Err(found)) => found
                    .problems
                    .into_iter()
                    .map(|it| (Some(it.line as u32), it.message))
                    .collect(),
                Err(why) => vec![(None, why)],
            };
            let finding = move |(line, message)| Finding {
                severity: Severity::Warning,
                file: file.clone(),
                line,
                key: String::new(),
                message,
            };
            problems.into_iter().map(finding)
        });
    found.collect()
}

pub type Read<'a> = &'a dyn Fn(&Path) -> Result<String, String>;

/// Checks a workflow and all that it names by a fixed path. Gives it, and the warnings about them all.
pub fn check_tree(
    path: &Path,
    text: &str,
    known: Known<'_>,
    read: Read<'_>,
) -> Result<(Workflow, Vec<String>), String> {
    let mut tree = Tree {
        read,
        open: Vec::new(),
        checked: HashSet::new(),
        warnings: Vec::new(),
    };
    Ok((tree.check(path, text, known)?, tree.warnings))
}

struct Tree<'a> {
    read: Read<'a>,
    open: Vec<PathBuf>,
    checked: HashSet<PathBuf>,
    warnings: Vec<String>,
}

impl Tree<'_> {
    fn check(&mut self, path: &Path, text: &str, known: Known<'_>) -> Result<Workflow, String> {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        let (workflow, warnings) =
            Workflow::parse(&path.to_string_lossy(), text, known).map_err(|it| it.to_string())?;
        self.warnings.extend(warnings.to_string().lines().map(String::from));
        self.open.push(real(path));
        for step in workflow.all_steps() {
            let Work::Workflow { path: name, args } = &step.work else {
                continue;
            };
            let inner = path.with_file_name(name);
            let placed = |why: &str| {
                format!(
                    "{}:{}: error: step \"{}\": {why}",
                    path.display(),
                    step.line_in(text),
                    step.id
                )
            };
            if self.open.contains(&real(&inner)) || self.open.len() > MAX_NESTING {
                return Err(placed(&format!(
                    "{name} leads back to itself, or more than {MAX_NESTING} workflows deep"
                )));
            }
            if !name.contains('$') && self.checked.insert(real(&inner)) {
                let text = (self.read)(&inner).map_err(|why| placed(&why))?;
                self.check(
                    &inner,
                    &text,
                    Known {
                        args: Some(args),
                        ..known
                    },
                )?;
            }
        }
        self.open.pop();
        Ok(workflow)
    }
}

impl super::Step {
    fn line_in(&self, text: &str) -> usize {
        super::yaml::lines(text)
            .get(&format!("{}/workflow", self.at))
            .map_or(1, |(first, _)| *first)
    }
}
