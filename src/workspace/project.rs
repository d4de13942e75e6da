//! The folder of a project, which a task works in while its agent's instructions, memory and skills stay its own.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use super::{
    Folder, Result, Workspace, WorkspaceError,
    bounds::{Spot, is_within},
    skills::SKILL_FOLDERS,
};
use crate::{
    config::Project,
    domain::{EARLIER_FOLDER, INBOX_FOLDER, OUTBOX_FOLDER, PICTURES_FOLDER},
    prompts::{Page, page},
};

const WORDS: Page = page!("projects");
const INSTRUCTIONS: &str = "AGENTS.md";

/// Where one task works on a project.
pub struct ProjectFolder {
    pub project: String,
    /// The person's folder, as the config has it.
    pub origin: PathBuf,
    /// None if the task works in the person's folder itself.
    pub worktree: Option<WorktreeFolder>,
}

pub struct WorktreeFolder {
    pub path: PathBuf,
    /// The folders that its repository borrows objects from.
    pub objects: Vec<PathBuf>,
    /// Branches that the task starts from, and that could not be merged for it.
    pub unmerged: Vec<String>,
}

pub(super) struct Entered {
    about: ProjectFolder,
    folder: Folder,
}

impl Workspace {
    /// From here on, relative paths and commands start in the project. Call it before any file is used.
    pub fn enter(&self, about: ProjectFolder) -> Result<()> {
        let path = about.worktree.as_ref().map_or(&about.origin, |it| &it.path);
        let folder = Folder::open(path).map_err(WorkspaceError::at(&path.to_string_lossy()))?;
        self.0.project.get_or_init(|| Entered { about, folder });
        Ok(())
    }

    /// The folder of the project that its task works on.
    pub fn project_folder(&self) -> Option<&Path> {
        Some(&self.0.project.get()?.folder.path)
    }

    /// Where relative paths and commands start.
    pub fn working_folder(&self) -> &Path {
        self.project_folder().unwrap_or(self.root())
    }

    /// What git must read for the task's commands, outside its worktree.
    pub fn borrowed_objects(&self) -> &[PathBuf] {
        let worktree = self.0.project.get().and_then(|it| it.about.worktree.as_ref());
        worktree.map_or(&[], |it| &it.objects)
    }

    /// The project's folder, if that is the person's own.
    fn shared_folder(&self) -> Option<&Path> {
        let entered = self.0.project.get().filter(|it| it.about.worktree.is_none())?;
        Some(&entered.folder.path)
    }

    pub fn is_in_shared_folder(&self, real: &Path) -> bool {
        self.shared_folder().is_some_and(|folder| real.starts_with(folder))
    }

    /// In the person's own folder, the file that instructs all of the project's agents.
    pub(super) fn shared_instructions(&self) -> Option<PathBuf> {
        Some(self.shared_folder()?.join(INSTRUCTIONS))
    }

    /// Whether changing this real path could give git a hook or a setting in the person's own folder.
    pub fn is_persons_git_data(&self, real: &Path) -> bool {
        let inner = self.shared_folder().and_then(|folder| real.strip_prefix(folder).ok());
        // Git takes any folder with a HEAD for a repository.
        inner.is_some_and(|path| path.iter().any(is_git_folder) || path.ends_with("HEAD"))
    }

    /// The place that a tidy `path` means in a project, if it means one there.
    pub(super) fn in_project(&self, path: &Path, shown: &str) -> Result<Option<Spot>> {
        let Some(Entered { about, folder }) = self.0.project.get() else {
            return self.seen_from_outside(path, shown);
        };
        if path.is_absolute() {
            // A requester knows only the person's folder, and names files by their paths there.
            let starts = [&folder.path, &about.origin];
            let inner = starts.into_iter().find_map(|start| path.strip_prefix(start).ok());
            return inner.map(|inner| Spot::new(folder, inner, shown)).transpose();
        }
        if is_own_file(path) && !shown.starts_with("./") {
            return Ok(None);
        }
        let spot = Spot::new(folder, path, shown)?;
        let in_skill = |name: &str| path.starts_with(Path::new(SKILL_FOLDERS[0]).join(name));
        let means_skill = self.skills().iter().any(|skill| in_skill(&skill.name)) && spot.metadata()?.is_none();
        Ok((!means_skill).then_some(spot))
    }

    /// Outside a task, a project's agents may read its files.
    fn seen_from_outside(&self, path: &Path, shown: &str) -> Result<Option<Spot>> {
        let holds = |project: &&Project| path.starts_with(&project.path) && !path.starts_with(self.root());
        let Some(project) = self.visible_projects().find(holds) else {
            return Ok(None);
        };
        let folder = Folder::open(&project.path).map_err(WorkspaceError::at(shown))?;
        let spot = Spot::new(&folder, path.strip_prefix(&project.path).unwrap_or(path), shown)?;
        if self.is_kept_from_outside(&spot) {
            return Err(WorkspaceError::PrivateToProject(shown.into()));
        }
        Ok(Some(spot))
    }

    /// Whether it is one of the files in the person's checkout that hold their keys, or a file of the service.
    pub(super) fn is_kept_from_outside(&self, spot: &Spot) -> bool {
        let folder = &spot.folder.path;
        let is_project = |project: &Project| project.path.canonicalize().is_ok_and(|real| real == *folder);
        if self.project_folder() == Some(folder.as_path()) || !self.visible_projects().any(is_project) {
            return false;
        }
        let holds_keys = |name: &OsStr| is_git_folder(name) || name.as_encoded_bytes().starts_with(b".env");
        let real = spot.absolute();
        let hides = |private: &PathBuf| is_within(private, folder) && is_within(&real, private);
        spot.path.iter().any(holds_keys) || self.off_limits().iter().any(hides)
    }

    fn visible_projects(&self) -> impl Iterator<Item = &Project> {
        let projects = self.0.config.projects_of(&self.0.agent.id);
        projects.filter(move |_| self.0.apart.is_none() && self.0.project.get().is_none())
    }

    /// Whether a file tool may write at a place outside the workspace.
    pub(super) fn check_project_write(&self, spot: &Spot) -> Result<()> {
        let shown = spot.shown.clone();
        if self.project_folder() != Some(spot.folder.path.as_path()) {
            let is_seen = |project: &Project| Path::new(&spot.shown).starts_with(&project.path);
            return Err(match self.visible_projects().any(is_seen) {
                true => WorkspaceError::NeedsTask(shown),
                false => WorkspaceError::ReadOnly(shown),
            });
        }
        let in_git_folder = spot.path.iter().any(|name| name.eq_ignore_ascii_case(".git"));
        if in_git_folder || self.is_persons_git_data(&spot.absolute()) {
            return Err(WorkspaceError::GitData(shown));
        }
        Ok(())
    }

    /// The projects' share of the system prompt. It names no branch, so that all tasks of an agent share one prefix.
    pub(super) fn project_lines(&self) -> String {
        let mut lines = Vec::new();
        for Project { name, path, .. } in self.visible_projects() {
            lines.push(WORDS.fill("from outside", &[("project", name), ("path", &path.display())]));
            lines.extend(self.project_instructions(name, path));
        }
        if let Some(Entered { about, .. }) = self.0.project.get() {
            let place = match about.worktree {
                Some(_) => "in a worktree",
                None => "in a folder",
            };
            lines.push(WORDS.fill(place, &[("project", &about.project)]));
            lines.push(WORDS.part("own files").into());
            lines.extend(self.project_instructions(&about.project, &about.origin));
            let conflicts = about.worktree.iter().filter(|it| !it.unmerged.is_empty());
            lines.extend(conflicts.map(|it| WORDS.fill("unmerged", &[("branches", &it.unmerged.join(", "))])));
        }
        lines.join("\n")
    }

    /// It is the person's copy, so that an author cannot instruct its reviewer.
    fn project_instructions(&self, project: &str, origin: &Path) -> Option<String> {
        let text = match self.instruction_file(&Folder::open(origin).ok()?, INSTRUCTIONS) {
            Ok(text) => text,
            Err(error) if error.is_not_found() => return None,
            Err(refusal) => format!("[not loaded: {refusal}]"),
        };
        Some(WORDS.fill("instructions", &[("project", &project), ("text", &text)]))
    }
}

/// `.git`, or the usual name of a bare repository.
fn is_git_folder(name: &OsStr) -> bool {
    name.as_encoded_bytes().to_ascii_lowercase().ends_with(b".git")
}

/// What stays in the agent's workspace, and so out of commits and out of the way of a project's tests: the files that
/// jobs are given and hand back, and the agent's memory.
fn is_own_file(path: &Path) -> bool {
    let is_id = |name: &str| {
        name.strip_prefix(['t', 'r'])
            .is_some_and(|it| it.parse::<u64>().is_ok())
    };
    match Vec::from_iter(path.iter().filter_map(OsStr::to_str))[..] {
        [INBOX_FOLDER, PICTURES_FOLDER | EARLIER_FOLDER, ..] | ["MEMORY.md"] => true,
        [INBOX_FOLDER | OUTBOX_FOLDER, id, ..] => is_id(id),
        ["memory", name] => name == "notes.md" || name.starts_with(char::is_numeric) && name.ends_with(".md"),
        _ => false,
    }
}
