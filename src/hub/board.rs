//! One board's files. People may edit them by hand, so nothing is cached. Every function here blocks.

use std::{
    io::{self, Read, Write},
    path::PathBuf,
};

use cap_std::{ambient_authority, fs::Dir};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;

use crate::{
    config::Home,
    domain::{Notice, Origin, PeerKind, Timestamp, WEB, text},
    encoding,
    notices::HubNotice,
    prompts::page,
    store::private_folder,
    workspace,
};

const MAX_FILE_BYTES: u64 = 2 << 20;
/// What one prompt may take from a board.
const MAX_CONTEXT_BYTES: u64 = 256 << 10;
const MAX_FILES: usize = 1000;
const MAX_NAME_BYTES: usize = 200 + ".md".len();
const VERSIONS: &str = ".versions";
const TRASH: &str = ".trash";

/// Keeps two saves of one name from claiming the same version number.
static WRITING: Mutex<()> = Mutex::new(());

#[derive(Debug, thiserror::Error)]
pub enum HubError {
    #[error("{0}")]
    Missing(Notice),
    #[error("{0}")]
    Refused(Notice),
    #[error("{0}")]
    Io(Notice),
}

impl HubError {
    fn missing(why: HubNotice) -> Self {
        Self::Missing(why.into())
    }

    fn refused(why: HubNotice) -> Self {
        Self::Refused(why.into())
    }

    fn io(why: HubNotice) -> Self {
        Self::Io(why.into())
    }
}

impl From<HubError> for Notice {
    fn from(error: HubError) -> Self {
        let (HubError::Missing(why) | HubError::Refused(why) | HubError::Io(why)) = error;
        why
    }
}

type Result<T> = std::result::Result<T, HubError>;

fn failed(name: &str) -> impl Fn(io::Error) -> HubError {
    move |error| {
        HubError::io(HubNotice::Unusable {
            name: name.into(),
            error: error.to_string(),
        })
    }
}

/// The name under which a file is kept: `.md` is added where it is left out.
pub fn file_name(given: &str) -> Result<String> {
    let odd = |c: char| c.is_control() || "/\\:*?\"<>|$".contains(c);
    let name = if is_markdown(given) {
        given.into()
    } else {
        format!("{given}.md")
    };
    if name.starts_with(['.', '@']) || name.contains(odd) || name.len() > MAX_NAME_BYTES {
        return Err(HubError::refused(HubNotice::BadName {
            name: text::one_line(given, 60),
        }));
    }
    Ok(name)
}

pub(super) fn is_markdown(name: &str) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(_, extension)| extension.eq_ignore_ascii_case("md"))
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct FileInfo {
    pub name: String,
    pub bytes: u64,
    #[schema(value_type = String)]
    pub modified: Timestamp,
    /// From its front matter.
    pub agent: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Board {
    /// Its folder under `hub/`.
    pub id: String,
    path: PathBuf,
}

impl Board {
    /// The board of the chat that a request came from.
    pub fn of(home: &Home, origin: &Origin) -> Self {
        let chat = &origin.address;
        let shares = chat.channel == WEB || chat.kind == PeerKind::Direct && origin.access.operator;
        let id = if shares {
            "shared".into()
        } else {
            workspace::folder_name(chat)
        };
        Self::at(home, origin.state_name(&id, '-'))
    }

    /// Every board, the shared one first.
    pub fn all(home: &Home) -> Vec<Self> {
        let folders = std::fs::read_dir(home.root().join("hub"))
            .into_iter()
            .flatten()
            .flatten();
        let names = folders
            .filter(|entry| entry.path().is_dir())
            .filter_map(|entry| entry.file_name().into_string().ok());
        let mut ids = Vec::from_iter(names.filter(|name| name != "shared" && !name.starts_with('.')));
        ids.sort();
        ids.insert(0, "shared".into());
        ids.into_iter().map(|id| Self::at(home, id)).collect()
    }

    pub fn named(home: &Home, id: &str) -> Result<Self> {
        Self::all(home)
            .into_iter()
            .find(|board| board.id == id)
            .ok_or_else(|| HubError::missing(HubNotice::NoBoard { id: id.into() }))
    }

    fn at(home: &Home, id: String) -> Self {
        Self {
            path: home.root().join("hub").join(&id),
            id,
        }
    }

    /// No name and no link can lead out of this.
    fn open(&self) -> Result<Dir> {
        let made = private_folder(&self.path);
        made.and_then(|()| Dir::open_ambient_dir(&self.path, ambient_authority()))
            .map_err(failed(&self.id))
    }

    /// Oldest first, which is the order of a discussion.
    pub fn list(&self) -> Result<Vec<FileInfo>> {
        let dir = self.open()?;
        let mut files = files_in(&dir).map_err(failed(&self.id))?;
        for file in &mut files {
            let mut start = Vec::new();
            dir.open(&file.name)
                .and_then(|it| it.take(1024).read_to_end(&mut start))
                .map_err(failed(&file.name))?;
            file.agent = author(&encoding::decode(&start));
        }
        Ok(files)
    }

    pub fn read(&self, name: &str) -> Result<String> {
        self.read_in(&self.open()?, &file_name(name)?)
    }

    fn read_in(&self, dir: &Dir, name: &str) -> Result<String> {
        let Some(found) = dir.metadata(name).ok().filter(|found| found.is_file()) else {
            let files = files_in(dir).map_err(failed(&self.id))?;
            let near = text::nearest(name, files.iter().map(|file| file.name.as_str()));
            let name = name.into();
            return Err(HubError::missing(match near.map(String::from) {
                Some(nearest) => HubNotice::NoFileNear { name, nearest },
                None => HubNotice::NoFile { name },
            }));
        };
        check_size(
            Notice::verbatim(name),
            found.len(),
            MAX_FILE_BYTES,
            HubNotice::ShortenIt,
        )?;
        Ok(encoding::decode(&dir.read(name).map_err(failed(name))?).replace("\r\n", "\n"))
    }

    /// The files as an agent is given them. `*` stands for all.
    pub fn context(&self, names: &[String]) -> Result<String> {
        let dir = self.open()?;
        let names: Vec<String> = match names.iter().any(|name| name == "*") {
            true => files_in(&dir)
                .map_err(failed(&self.id))?
                .into_iter()
                .map(|file| file.name)
                .collect(),
            false => names.iter().map(|name| file_name(name)).collect::<Result<_>>()?,
        };
        if names.is_empty() {
            return Err(HubError::refused(HubNotice::NothingToShare));
        }
        let bytes = names
            .iter()
            .filter_map(|name| dir.metadata(name).ok())
            .map(|found| found.len())
            .sum();
        check_size(HubNotice::Shared.into(), bytes, MAX_CONTEXT_BYTES, HubNotice::NameFewer)?;
        let mut files = String::new();
        for name in &names {
            files += &format!("\n--- {name} ---\n{}\n", self.read_in(&dir, name)?.trim_end());
        }
        Ok(page!("hub").fill("shared files", &[("files", &files)]))
    }

    /// Saves `body` under front matter, and gives the name that it got. What it replaces is kept as a version.
    pub fn save(&self, name: &str, front_matter: &[(String, String)], body: &str) -> Result<String> {
        let name = file_name(name)?;
        let fields = front_matter
            .iter()
            .map(|(key, value)| format!("{}: {}\n", scalar(key), scalar(value)));
        let content = format!("---\n{}---\n\n{}\n", String::from_iter(fields), body.trim_end());
        check_size(
            Notice::verbatim(&name),
            content.len() as u64,
            MAX_FILE_BYTES,
            HubNotice::AskForLess,
        )?;
        let (dir, _writing) = (self.open()?, WRITING.lock());
        if !dir.exists(&name) && files_in(&dir).map_err(failed(&self.id))?.len() >= MAX_FILES {
            return Err(HubError::refused(HubNotice::Full { limit: MAX_FILES }));
        }
        // A run that was restarted saves the same thing again.
        if self.read_in(&dir, &name).is_ok_and(|old| old == content) {
            return Ok(name);
        }
        let write = || {
            let mut draft = dir.create(".draft")?;
            draft.write_all(content.as_bytes())?;
            draft.sync_data()?;
            keep_version(&dir, &name)?;
            dir.rename(".draft", &dir, &name)?;
            dir.open(".")?.sync_all()
        };
        write().map_err(failed(&name))?;
        Ok(name)
    }

    /// A file's earlier contents, oldest first, as paths within the board.
    pub fn versions(&self, name: &str) -> Result<Vec<String>> {
        let folder = format!("{VERSIONS}/{}", file_name(name)?);
        Ok(numbers(&self.open()?, &folder)
            .into_iter()
            .map(|number| format!("{folder}/{number}.md"))
            .collect())
    }

    /// Moves every file aside, and gives their number.
    pub fn clear(&self) -> Result<usize> {
        let (dir, _writing) = (self.open()?, WRITING.lock());
        let clear = || {
            let (files, folder) = (files_in(&dir)?, format!("{TRASH}/{}", next_number(&dir, TRASH)));
            for file in &files {
                dir.create_dir_all(&folder)?;
                dir.rename(&file.name, &dir, format!("{folder}/{}", file.name))?;
            }
            Ok(files.len())
        };
        clear().map_err(failed(&self.id))
    }

    /// Undoes the last [`Self::clear`]. A newer file of the same name becomes a version.
    pub fn restore(&self) -> Result<usize> {
        let (dir, _writing) = (self.open()?, WRITING.lock());
        let folder = format!(
            "{TRASH}/{}",
            numbers(&dir, TRASH)
                .pop()
                .ok_or(HubError::refused(HubNotice::NothingCleared))?
        );
        let restore = || {
            let cleared = dir.open_dir(&folder)?;
            let files = files_in(&cleared)?;
            for file in &files {
                keep_version(&dir, &file.name)?;
                cleared.rename(&file.name, &dir, &file.name)?;
            }
            dir.remove_dir(&folder).map(|()| files.len())
        };
        restore().map_err(failed(&folder))
    }
}

fn check_size(what: Notice, bytes: u64, limit: u64, advice: HubNotice) -> Result<()> {
    if bytes <= limit {
        return Ok(());
    }
    Err(HubError::refused(HubNotice::TooLarge {
        what,
        size: bytes.div_ceil(1024),
        limit: limit >> 10,
        advice: advice.into(),
    }))
}

fn files_in(dir: &Dir) -> io::Result<Vec<FileInfo>> {
    let mut files = Vec::new();
    for entry in dir.entries()? {
        let Ok(name) = entry?.file_name().into_string() else {
            continue;
        };
        let shown = is_markdown(&name) && !name.starts_with('.');
        if let Some(found) = dir.metadata(&name).ok().filter(|found| shown && found.is_file()) {
            let modified = found.modified()?.into_std().try_into().unwrap_or_default();
            files.push(FileInfo {
                name,
                bytes: found.len(),
                modified,
                agent: None,
            });
        }
    }
    files.sort_by(|a, b| (a.modified, &a.name).cmp(&(b.modified, &b.name)));
    Ok(files)
}

fn keep_version(dir: &Dir, name: &str) -> io::Result<()> {
    if dir.is_file(name) {
        let folder = format!("{VERSIONS}/{name}");
        dir.create_dir_all(&folder)?;
        let version = format!("{folder}/{}.md", next_number(dir, &folder));
        dir.copy(name, dir, &version)?;
        dir.open(&version)?.sync_data()?;
    }
    Ok(())
}

/// The numbers that a folder's entries are named by, in order.
fn numbers(dir: &Dir, folder: &str) -> Vec<u64> {
    let names = dir
        .read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name());
    let mut numbers = Vec::from_iter(names.filter_map(|name| name.to_str()?.trim_end_matches(".md").parse().ok()));
    numbers.sort_unstable();
    numbers
}

fn next_number(dir: &Dir, folder: &str) -> u64 {
    numbers(dir, folder).pop().map_or(1, |last| last.saturating_add(1))
}

/// Text as a YAML value: bare where that is safe, and otherwise as JSON, which YAML reads too.
fn scalar(text: &str) -> String {
    let bare = text.starts_with(char::is_alphanumeric)
        && text.ends_with(char::is_alphanumeric)
        && text.chars().all(|c| c.is_alphanumeric() || "-_.:+ ".contains(c))
        && !text.contains(": ");
    if bare {
        text.into()
    } else {
        Value::from(text).to_string()
    }
}

fn author(start: &str) -> Option<String> {
    let mut lines = start.trim_start_matches('\u{feff}').lines().map(str::trim_end);
    (lines.next()? == "---").then_some(())?;
    let name = lines
        .take_while(|line| *line != "---")
        .find_map(|line| line.strip_prefix("agent:"))?;
    Some(name.trim().trim_matches(['"', '\'']).into())
}
