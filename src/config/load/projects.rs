//! `projects`.

use super::roster::Roster;
use crate::{
    config::{Project, source::Field},
    domain::NO_PROJECT,
};

const MAX_NAME_CHARS: usize = 60;

pub fn read(root: Field<'_>, roster: &Roster<'_>) -> Vec<Project> {
    let mut projects = Vec::<Project>::new();
    for (name, field) in root.get("projects").entries() {
        if !is_good_name(name) {
            field.error(format!(
                "a project's name has up to {MAX_NAME_CHARS} letters, digits, - and _, and is not \"{NO_PROJECT}\". Rename it"
            ));
        } else if projects.iter().any(|other| other.name.eq_ignore_ascii_case(name)) {
            field.error("differs from another project's name only in case. Rename one");
        }
        projects.extend(project(name, field, roster));
    }
    projects
}

/// It becomes the name of a folder.
fn is_good_name(name: &str) -> bool {
    (1..=MAX_NAME_CHARS).contains(&name.chars().count())
        && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
        && !name.eq_ignore_ascii_case(NO_PROJECT)
}

fn project(name: &str, field: Field<'_>, roster: &Roster<'_>) -> Option<Project> {
    let listed = field.get("agents");
    let patterns = roster.patterns(listed);
    let check = field.get("check").text();
    let Some(path) = field.get("path").path() else {
        field.error("a project needs a folder. Add one, such as path: \"~/code/app\"");
        return None;
    };
    if !listed.is_set() {
        field.error("a project needs the agents that work on it. Add them, such as agents: [\"developer\"]");
    }
    let ids = roster.members().map(|member| member.id.clone());
    let agents = ids.filter(|id| patterns.iter().any(|pattern| pattern.matches(id.as_str())));
    Some(Project {
        name: name.into(),
        path,
        agents: agents.collect(),
        check,
    })
}
