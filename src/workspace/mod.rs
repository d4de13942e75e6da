//! An agent's files as one request may see them. Every function here blocks.

mod authors;
mod blobs;
mod bounds;
mod checkup;
mod decoding;
mod error;
mod files;
mod handover;
mod instructions;
mod job_folders;
pub(crate) mod links;
mod moving;
mod notes;
mod pages;
mod project;
mod protected;
mod search;
mod skill_keys;
mod skills;
mod versions;

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::Instant,
};

pub use authors::Writing;
pub use blobs::Blobs;
use cap_std::{ambient_authority, fs::Dir};
pub use checkup::findings;
pub use error::WorkspaceError;
pub use instructions::InstructionPart;
pub use job_folders::{all_roots, job_folders};
pub use moving::identity;
pub use notes::{is_memo, write_memos};
pub use pages::{OpenFile, PAGE_CHARS, Version};
use parking_lot::Mutex;
pub use project::{ProjectFolder, WorktreeFolder};
pub use protected::Protected;
pub use search::Hit;
pub use skills::{SKILL_FOLDERS, Skill};
pub use versions::Versioned;

use crate::{
    config::{Agent, Config},
    domain::{Access, Address, Origin, Reach},
    store::private_folder,
};

pub type Result<T> = std::result::Result<T, WorkspaceError>;

/// The folders of the home that hold the files of guest chats and of rehearsals.
pub const GUESTS: &str = "guests";
pub const REHEARSALS: &str = "rehearsals";
/// In an agent's state folder: the `HOME` of commands for each of those.
pub const HOMES: &str = "homes";

/// Clones share one memory of what has been read, so open one for each turn.
#[derive(Clone)]
pub struct Workspace(Arc<Inner>);

struct Inner {
    config: Arc<Config>,
    agent: Arc<Agent>,
    /// The agent's own folder, which holds its instructions and skills.
    own: Folder,
    /// The folder of a guest chat or a rehearsal, which stands in for `own` in everything else.
    apart: Option<Folder>,
    /// Where its task works, if that is not here.
    project: OnceLock<project::Entered>,
    operator: bool,
    access: Access,
    chat: Address,
    rehearsal: bool,
    /// False in a group's own session, whose members are not shown MEMORY.md.
    shows_memory: bool,
    /// Unset outside an agent's turn, where nobody's files are kept apart.
    author: OnceLock<authors::Author>,
    skills: OnceLock<Vec<Skill>>,
    private: OnceLock<Vec<PathBuf>>,
    /// With when they were looked for.
    protected: Mutex<Option<(Arc<Protected>, Instant)>>,
    /// Each file as it was when last shown to the model. None means that it did not exist.
    seen: Mutex<HashMap<PathBuf, Option<files::Stamp>>>,
}

/// A folder that no path can leave.
#[derive(Clone)]
struct Folder {
    /// Absolute and free of symlinks.
    path: PathBuf,
    dir: Arc<Dir>,
}

impl Folder {
    fn open(path: &Path) -> io::Result<Self> {
        let path = path.canonicalize()?;
        Ok(Self {
            dir: Dir::open_ambient_dir(&path, ambient_authority())?.into(),
            path,
        })
    }

    fn open_or_create(path: &Path) -> Result<Self> {
        let opened = Self::open(path).or_else(|_| {
            private_folder(path)?;
            Self::open(path)
        });
        opened.map_err(|source| WorkspaceError::Io {
            path: path.display().to_string(),
            source,
        })
    }
}

impl Workspace {
    /// `delegated` says that the session was opened for a task, not for people.
    pub fn open(config: &Arc<Config>, agent: &Arc<Agent>, origin: &Origin, delegated: bool) -> Result<Self> {
        let area = match origin.access.reach {
            _ if origin.rehearsal => Some(REHEARSALS),
            Reach::Guest => Some(GUESTS),
            Reach::Team | Reach::TeamGroup => None,
        };
        let apart = area.map(|area| config.home.root().join(area).join(agent.id.as_str()));
        Ok(Self(Arc::new(Inner {
            config: config.clone(),
            agent: agent.clone(),
            own: Folder::open_or_create(&agent.workspace)?,
            apart: apart
                .map(|path| Folder::open_or_create(&path.join(folder_name(&origin.address))))
                .transpose()?,
            operator: origin.access.operator,
            access: origin.access,
            chat: origin.address.clone(),
            rehearsal: origin.rehearsal,
            shows_memory: origin.access.reach != Reach::TeamGroup || delegated,
            project: OnceLock::new(),
            author: OnceLock::new(),
            skills: OnceLock::new(),
            private: OnceLock::new(),
            protected: Mutex::default(),
            seen: Mutex::default(),
        })))
    }

    /// Where uploads and notes go; and, outside a project, file tools and commands.
    pub fn root(&self) -> &Path {
        &self.folder().path
    }

    pub fn shows_memory(&self) -> bool {
        self.0.shows_memory
    }

    pub fn config(&self) -> &Arc<Config> {
        &self.0.config
    }

    pub fn agent(&self) -> &Arc<Agent> {
        &self.0.agent
    }

    fn folder(&self) -> &Folder {
        self.0.apart.as_ref().unwrap_or(&self.0.own)
    }
}

/// A name that a person can recognise and that no other chat has. The threads of a chat share it.
pub fn folder_name(chat: &Address) -> String {
    let readable = format!("{}-{}", chat.channel, chat.peer);
    let readable: String = readable
        .chars()
        .filter(|c| c.is_ascii_alphanumeric() || *c == '-')
        .take(48)
        .collect();
    let exact = serde_json::json!([chat.channel, chat.account, chat.kind, chat.peer]).to_string();
    format!(
        "{readable}-{}",
        crate::domain::text::head(&blobs::sha256(exact.as_bytes()), 24)
    )
}
