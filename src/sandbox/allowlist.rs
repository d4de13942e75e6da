//! Matching a shell command against the programs that an agent may run. Whatever is not plainly a chain of allowed
//! programs is a miss.

use std::{
    env,
    path::{Component, Path, PathBuf},
};

use globset::GlobBuilder;

use super::environment::search_path;
use crate::{domain::Notice, notices::ShellNotice, workspace::Workspace};

/// The script to run if every program in `script` is allowed, or else why it is a miss.
pub(super) fn admit(workspace: &Workspace, script: &str) -> Result<String, Notice> {
    let mut admitted = String::new();
    for (command, joint) in split(script)? {
        let words = shlex::split(&command).ok_or(ShellNotice::OpenQuote)?;
        let Some(program) = words.first() else {
            admitted += if joint == "\n" { "" } else { joint };
            continue;
        };
        if !is_allowed(workspace, program) {
            return Err(ShellNotice::Unlisted {
                program: program.clone(),
            }
            .into());
        }
        // Through `env`, the program runs and never a shell built-in of its name, some of which evaluate arguments.
        admitted += &format!("/usr/bin/env {command}{joint}");
    }
    Ok(admitted)
}

/// Whether a program is named by a path that means another file in another working folder.
pub fn names_relative_program(script: &str) -> bool {
    let commands = split(script).unwrap_or_default().into_iter();
    let mut programs = commands.filter_map(|(command, _)| shlex::split(&command)?.into_iter().next());
    programs.any(|program| program.contains('/') && !program.starts_with('/'))
}

/// Each simple command, and the operator after it.
fn split(script: &str) -> Result<Vec<(String, &'static str)>, Notice> {
    let (mut commands, mut command, mut quote) = (Vec::new(), String::new(), None);
    let mut characters = script.chars().peekable();
    while let Some(c) = characters.next() {
        let joint = match (quote, c) {
            (None, '|') => Some(characters.next_if_eq(&'|').map_or("|", |_| "||")),
            (None, '&') if characters.next_if_eq(&'&').is_some() => Some("&&"),
            (None, ';') => Some(";"),
            (None, '\n') => Some("\n"),
            _ => None,
        };
        if let Some(joint) = joint {
            commands.push((std::mem::take(&mut command), joint));
            continue;
        }
        command.push(c);
        match (quote, c) {
            (Some(open), _) if open == c => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => command.extend(characters.next()),
            (_, '$' | '`') | (None, '&' | '<' | '>' | '(' | ')' | '{' | '}' | '#') => {
                return Err(ShellNotice::ShellSyntax { sign: c.into() }.into());
            }
            (None, '\'' | '"') => quote = Some(c),
            _ => {}
        }
    }
    commands.push((command, ""));
    Ok(commands)
}

/// A bare pattern matches a program found through PATH; one with a slash matches the program's whole path.
fn is_allowed(workspace: &Workspace, program: &str) -> bool {
    let climbs = Path::new(program).components().any(|part| part == Component::ParentDir);
    if climbs || program.starts_with('-') || program.contains(['=', '*', '?', '[', '~']) {
        return false;
    }
    let (agent, bare) = (workspace.agent(), Path::new(program).file_name().unwrap_or_default());
    let whole = |path: &str| -> PathBuf {
        let in_home = path
            .strip_prefix("~/")
            .and_then(|rest| Some(env::home_dir()?.join(rest)));
        in_home
            .unwrap_or_else(|| workspace.working_folder().join(path))
            .components()
            .collect()
    };
    let found = search_path(agent)
        .into_iter()
        .map(|folder| folder.join(bare))
        .find(|path| path.is_file());
    let Some(path) = program.contains('/').then(|| whole(program)).or_else(|| found.clone()) else {
        return false;
    };
    agent.exec.allowlist.iter().any(|pattern| {
        if !pattern.contains('/') {
            return matches(pattern.as_ref(), bare.as_ref()) && found.as_ref() == Some(&path);
        }
        let pattern = whole(pattern);
        matches(&pattern, &path) || path.canonicalize().is_ok_and(|real| matches(&pattern, &real))
    })
}

fn matches(pattern: &Path, path: &Path) -> bool {
    let glob = GlobBuilder::new(&pattern.to_string_lossy())
        .literal_separator(true)
        .build();
    glob.is_ok_and(|glob| glob.compile_matcher().is_match(path))
}
