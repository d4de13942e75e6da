//! Files that pass between people and agents: their names, and which of them go out with an answer.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    path::Path,
};

use super::{FileRef, Job, Task, TaskState, Verdict, text};

/// The folders of a workspace that hold, under each job's id, what it was given and what it made.
pub const INBOX_FOLDER: &str = "inbox";
pub const OUTBOX_FOLDER: &str = "outbox";
/// In the inbox: the pictures that tools gave.
pub const PICTURES_FOLDER: &str = "pictures";
/// In the inbox: the files of opened search hits, in folders named for their hashes.
pub const EARLIER_FOLDER: &str = "earlier";
/// What file systems take for one name. That is only 85 Chinese characters.
const MAX_NAME_BYTES: usize = 255;

/// The name under which a file is kept on disk: its own, or if that is too long its start, a digest and its extension.
pub fn name_on_disk(name: &str) -> Cow<'_, str> {
    if name.len() <= MAX_NAME_BYTES {
        return name.into();
    }
    let extension = name
        .rsplit_once('.')
        .map(|(_, it)| format!(".{it}"))
        .filter(|it| it.len() <= 16);
    let start: String = name
        .char_indices()
        .take_while(|(at, _)| *at < 200)
        .map(|(_, letter)| letter)
        .collect();
    format!("{start}~{:012x}{}", text::digest([name]), extension.unwrap_or_default()).into()
}

impl Job {
    /// The folder for what it makes, which no other job is told of.
    pub fn folder(&self) -> String {
        match self.task {
            Some(task) => format!("{OUTBOX_FOLDER}/{task}"),
            None => format!("{OUTBOX_FOLDER}/{}", self.request),
        }
    }
}

impl FileRef {
    /// A folder is pinned as a zip archive, under its path with a closing slash.
    pub fn is_folder(&self) -> bool {
        self.name.ends_with('/')
    }

    /// The name of the pinned bytes, for whoever gets them as one file.
    pub fn download_name(&self) -> Cow<'_, str> {
        self.name
            .strip_suffix('/')
            .map_or(Cow::Borrowed(&self.name), |folder| format!("{folder}.zip").into())
    }

    /// Its name without the job's folder that it lay in, which means nothing in another workspace.
    pub fn own_name(&self) -> &str {
        let is_id = |id: &str| {
            id.strip_prefix(['t', 'r'])
                .is_some_and(|number| number.parse::<u64>().is_ok())
        };
        match self.name.splitn(3, '/').collect::<Vec<_>>()[..] {
            [INBOX_FOLDER | OUTBOX_FOLDER, id, rest] if is_id(id) && !rest.is_empty() => rest,
            [INBOX_FOLDER | OUTBOX_FOLDER, id, ""] if is_id(id) => "files/",
            _ => &self.name,
        }
    }

    /// Its type and size, such as `spreadsheet, 12 kB`.
    pub fn description(&self) -> String {
        let media_type = mime_guess::from_path(&self.name).first_or_octet_stream();
        let kind = match (self.extension().as_str(), media_type.type_().as_str()) {
            _ if self.is_folder() => "folder",
            ("xlsx" | "xlsm" | "xls" | "ods", _) => "spreadsheet",
            ("docx" | "doc" | "odt" | "rtf", _) => "document",
            ("pptx" | "ppt" | "odp", _) => "slides",
            ("pdf", _) => "PDF",
            ("zip" | "rar" | "7z" | "tar" | "gz" | "tgz", _) => "archive",
            ("json" | "svg", _) | (_, "text") => "text",
            (_, "image") => "picture",
            (_, kind @ ("audio" | "video")) => kind,
            _ => "file",
        };
        format!("{kind}, {}", text::size(self.bytes))
    }

    fn extension(&self) -> String {
        Path::new(&self.name)
            .extension()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase()
    }
}

impl Task {
    pub fn artifacts(&self) -> &[FileRef] {
        self.report.as_ref().map_or(&[], |report| &report.artifacts)
    }

    /// Whether one of its artifacts is the next version of `file`, which `earlier` had handed back.
    fn reworks(&self, earlier: &Task, file: &FileRef) -> bool {
        let has = |task: &Task, name: &str| task.artifacts().iter().any(|it| it.own_name() == name);
        // A step is created with its plan, and given its files when it starts.
        let given = self.started.filter(|_| !self.after.is_empty()).unwrap_or(self.created);
        if earlier.ended.is_none_or(|ended| given < ended) {
            false
        } else if self.session == earlier.session {
            // Rework often comes back under a new name, as poster-2.png does.
            let is_renamed = |new: &FileRef| new.extension() == file.extension() && !has(earlier, new.own_name());
            has(self, file.own_name()) || self.artifacts().iter().any(is_renamed)
        } else {
            self.files.iter().any(|given| given.sha256 == file.sha256) && has(self, file.own_name())
        }
    }
}

/// The artifacts of `tasks`, less those that a later one has reworked. The tasks come in the order of their ids.
pub fn latest_artifacts<'a>(tasks: impl IntoIterator<Item = &'a Task, IntoIter: DoubleEndedIterator>) -> Vec<FileRef> {
    // Later tasks by all that could tie them to an earlier file, so that thousands of steps are not each compared.
    let (mut later, mut latest, mut listed) = (HashMap::<&str, Vec<&Task>>::new(), Vec::new(), HashSet::new());
    for task in tasks.into_iter().rev().filter(|task| !task.artifacts().is_empty()) {
        for file in task.artifacts().iter().rev() {
            let ties = [task.session.as_str(), &file.sha256];
            let mut others = ties.into_iter().filter_map(|tie| later.get(tie)).flatten();
            if !others.any(|other| other.reworks(task, file)) && listed.insert((file.own_name(), &file.sha256)) {
                latest.push(file.clone());
            }
        }
        let given = task.files.iter().map(|file| file.sha256.as_str());
        given
            .chain([task.session.as_str()])
            .for_each(|tie| later.entry(tie).or_default().push(task));
    }
    latest.reverse();
    latest
}

/// What goes out with an answer that names no file: the latest artifacts of the tasks that completed, less those whose
/// last review rejected them.
pub fn accepted_artifacts(tasks: &[Task]) -> Vec<FileRef> {
    let mut verdicts = HashMap::new();
    for (task, verdict) in tasks
        .iter()
        .filter_map(|task| Some((task, task.report.as_ref()?.verdict?)))
    {
        verdicts.extend(task.files.iter().map(|file| (&file.sha256, verdict)));
    }
    let mut files = latest_artifacts(tasks.iter().filter(|task| task.state == TaskState::Completed));
    files.retain(|file| verdicts.get(&file.sha256) != Some(&Verdict::Rejected));
    files
}
