//! The files that instruct an agent. Only an operator's request may change them, and their old text is kept.

use std::{
    collections::VecDeque,
    fs::{self, File, FileType},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use indexmap::IndexSet;
use parking_lot::Mutex;

use super::{
    Inner, Result, Workspace, WorkspaceError, bounds::is_within, folder_name, links, moving::is_memory,
    skills::SKILL_FOLDERS,
};
use crate::{
    config::Agent,
    domain::{Access, InstructionChange},
    store::private_folder,
};

/// MEMORY.md is not among them: it is where the team's members have things remembered.
const INSTRUCTION_FILES: [&str; 6] = [
    "AGENTS.md",
    "SOUL.md",
    "TOOLS.md",
    "IDENTITY.md",
    "USER.md",
    "HEARTBEAT.md",
];
/// What is installed or built inside a skill. It is protected with the skill, but neither searched nor kept.
const DERIVED: [&str; 5] = ["node_modules", "__pycache__", "venv", ".venv", ".git"];
/// In one walk, those nearest to its start first.
const MAX_ENTRIES: usize = 5000;
/// An operator may link a new skill in while a turn or a command runs.
const LOOK_AGAIN: Duration = Duration::from_secs(1);
const MAX_KEPT_BYTES: u64 = 16 << 20;
/// In an agent's state folder.
const HISTORY: &str = "history";
/// In a folder of the history: the names of the files that were changed, one a line.
const CHANGED: &str = ".changed";
/// In an agent's state folder, once a request that is no operator's may have left a program for a later command to run.
const USED_BY_OTHERS: &str = "used-by-others";

/// Keeps a folder of the history from being handed over while it is added to.
static KEEPING: Mutex<()> = Mutex::new(());

/// Real paths, which need not exist: instructions and skills, the links on the way to them, and what those lead to.
pub struct Protected(IndexSet<PathBuf>);

impl Protected {
    /// Whether writing, moving or removing `path` could change one of them.
    pub fn covers(&self, path: &Path) -> bool {
        self.0
            .iter()
            .any(|protected| is_within(path, protected) || is_within(protected, path))
    }

    /// Whether `path` is one of them or lies in one, and is not just a folder above.
    pub fn holds(&self, path: &Path) -> bool {
        self.0.iter().any(|protected| is_within(path, protected))
    }

    /// Adds each link on the way, and gives the path's end.
    fn follow(&mut self, path: &Path) -> PathBuf {
        links::follow(path, |place, is_link| self.0.extend(is_link.then(|| place.to_owned())))
    }
}

impl Workspace {
    pub fn protected_paths(&self) -> Arc<Protected> {
        let mut known = self.0.protected.lock();
        known.take_if(|(_, found)| found.elapsed() > LOOK_AGAIN);
        known
            .get_or_insert_with(|| (self.find_protected().into(), Instant::now()))
            .0
            .clone()
    }

    fn find_protected(&self) -> Protected {
        let (root, config) = (&self.folder().path, &self.0.config);
        let mut protected = Protected(IndexSet::new());
        let own = INSTRUCTION_FILES
            .iter()
            .chain(&SKILL_FOLDERS)
            .map(|name| root.join(name));
        let shared = config
            .skills
            .extra_dirs
            .iter()
            .cloned()
            .chain([config.home.root().join("skills")]);
        let mut left = VecDeque::from_iter(
            own.chain(shared)
                .chain(self.shared_instructions())
                .chain(self.skills().iter().map(|it| it.folder.clone())),
        );
        while let Some(path) = left.pop_front().filter(|_| protected.0.len() < MAX_ENTRIES) {
            if protected.holds(&path) && !path.is_symlink() {
                continue;
            }
            let real = protected.follow(&path);
            // A skill may well link to the workspace that it works in.
            if !root.starts_with(&real) && !protected.holds(&real) {
                let links = entries_below(&real).into_iter().filter(|(_, kind)| kind.is_symlink());
                left.extend(links.map(|(link, _)| link));
                protected.0.insert(real);
            }
        }
        protected
    }

    pub fn access(&self) -> Access {
        self.0.access
    }

    /// Called before a command starts. What it leaves in the workspace or in its `HOME`, an operator's command may run.
    pub fn note_use(&self) -> io::Result<()> {
        if self.0.operator || self.0.apart.is_some() {
            return Ok(());
        }
        let state = &self.0.agent.state_dir;
        if state.join(USED_BY_OTHERS).exists() {
            return Ok(());
        }
        private_folder(state)?;
        File::create(state.join(USED_BY_OTHERS))?.sync_all()?;
        File::open(state)?.sync_all()
    }

    /// The same, before a tool writes to a real path.
    pub(super) fn note_write(&self, path: &Path) -> Result<()> {
        if path
            .strip_prefix(self.root())
            .is_ok_and(|inner| is_memory(&Path::new(".").join(inner)))
        {
            return Ok(());
        }
        self.note_use().map_err(|source| WorkspaceError::Io {
            path: "the agent's state folder".into(),
            source,
        })
    }

    /// Asked at each change, since someone else's request may come while an operator's command runs.
    pub fn commands_may_instruct(&self) -> bool {
        let Inner {
            config,
            agent,
            own,
            apart,
            operator,
            ..
        } = &*self.0;
        let is_noted = |it: &&Arc<Agent>| it.state_dir.join(USED_BY_OTHERS).try_exists().unwrap_or(true);
        let works_here = |it: &Arc<Agent>| it.workspace.canonicalize().is_ok_and(|path| path == own.path);
        let is_used_by_others = || config.agents.values().filter(is_noted).any(works_here);
        *operator && (agent.exec.change_instructions || apart.is_some() || !is_used_by_others())
    }

    /// Called before a command changes a real path.
    pub fn before_command_changes(&self, path: &Path) -> Result<()> {
        if self.is_persons_git_data(path) {
            return Err(WorkspaceError::GitData(self.display(path)));
        }
        if self.0.operator && self.protected_paths().covers(path) && !self.commands_may_instruct() {
            return Err(WorkspaceError::UsedByOthers(self.display(path)));
        }
        self.refuse_or_keep(path)
    }

    /// Called before a tool changes a real path.
    pub(super) fn before_changing(&self, path: &Path) -> Result<()> {
        self.refuse_or_keep(path).and_then(|()| self.note_write(path))
    }

    /// Refuses, or keeps the old text, if the path is protected.
    fn refuse_or_keep(&self, path: &Path) -> Result<()> {
        if !self.protected_paths().covers(path) {
            return Ok(());
        }
        let shown = self.display(path);
        if !self.0.operator {
            return Err(WorkspaceError::Protected(shown));
        }
        // Python leaves these beside any script that it imports.
        let is_bytecode = path.parent().is_some_and(|it| it.ends_with("__pycache__")) && shown.contains(".pyc");
        if self.0.rehearsal || is_bytecode {
            return Ok(());
        }
        let keep = || {
            if !INSTRUCTION_FILES.iter().any(|name| path == self.root().join(name)) {
                self.record_hosts()?;
            }
            self.keep_old(path)
        };
        keep().map_err(|source| WorkspaceError::Io {
            path: format!("the history of {shown}"),
            source,
        })
    }

    fn keep_old(&self, path: &Path) -> io::Result<()> {
        let (untold, _keeping) = (self.untold(), KEEPING.lock());
        let name = |path: &Path| PathBuf::from(self.display(path).trim_start_matches('/'));
        let named = name(path);
        let derived = named
            .ancestors()
            .filter(|it| DERIVED.iter().any(|name| it.ends_with(name)))
            .last();
        let line = format!(
            "{}\n",
            derived.unwrap_or(&named).display().to_string().replace('\n', " ")
        );
        fs::create_dir_all(&untold)?;
        let changed = fs::read_to_string(untold.join(CHANGED)).unwrap_or_default();
        if changed.split_inclusive('\n').any(|known| known == line) {
            return Ok(());
        }
        let below = if path.is_symlink() {
            Vec::new()
        } else {
            entries_below(path)
        };
        for file in below
            .into_iter()
            .map(|(file, _)| file)
            .chain([path.into()])
            .filter(|_| derived.is_none())
        {
            let copy = untold.join(name(&file));
            let is_worth_it = file
                .symlink_metadata()
                .is_ok_and(|old| old.is_file() && old.len() <= MAX_KEPT_BYTES);
            if is_worth_it && !copy.exists() {
                fs::create_dir_all(copy.parent().unwrap_or(&untold))?;
                fs::copy(&file, &copy)?;
                File::open(&copy)?.sync_data()?;
            }
        }
        File::options()
            .append(true)
            .create(true)
            .open(untold.join(CHANGED))?
            .write_all(line.as_bytes())
    }

    /// What agents have changed for this chat since it was last told. That is on disk, so it includes what a
    /// background command did, and what a crash cut short.
    pub fn untold_changes(&self) -> Option<InstructionChange> {
        let untold = self
            .0
            .operator
            .then(|| self.untold())
            .filter(|untold| untold.exists())?;
        let _keeping = KEEPING.lock();
        let changed = fs::read_to_string(untold.join(CHANGED)).ok()?;
        let now = self.0.config.timezone.to_datetime(jiff::Timestamp::now());
        let kept = untold.with_file_name(now.strftime("%Y-%m-%d-%H%M%S%.3f").to_string());
        fs::rename(&untold, &kept).ok()?;
        // Editors such as `sed -i` write a file under another name first.
        let is_real = |name: &&str| {
            let places = [kept.as_path(), self.working_folder(), Path::new("/")];
            places.iter().any(|place| place.join(name).symlink_metadata().is_ok())
        };
        let files = Vec::from_iter(changed.lines().filter(is_real).map(String::from));
        (!files.is_empty()).then(|| InstructionChange {
            files,
            kept: kept.display().to_string(),
        })
    }

    fn untold(&self) -> PathBuf {
        self.0
            .agent
            .state_dir
            .join(HISTORY)
            .join(format!("untold-{}", folder_name(&self.0.chat)))
    }
}

/// What a folder holds at any depth, less what is derived. No link is followed.
pub(super) fn entries_below(folder: &Path) -> Vec<(PathBuf, FileType)> {
    let (mut folders, mut found) = (VecDeque::from([folder.to_owned()]), Vec::new());
    while let Some(folder) = folders.pop_front() {
        for entry in fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .take(MAX_ENTRIES - found.len())
        {
            let Ok(kind) = entry.file_type() else { continue };
            if kind.is_dir() && !DERIVED.iter().any(|name| entry.file_name() == *name) {
                folders.push_back(entry.path());
            }
            found.push((entry.path(), kind));
        }
    }
    found
}
