//! A worktree's life: it is set up, its work is saved to its branch, and it is removed. A crash may come at any point,
//! so each step can be done again.

use std::{
    collections::BTreeSet,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

use super::{
    Result,
    checkout::{self, FILES, Files},
    hooks::Hooks,
    repository::{Branch, Repository, branch_name},
    summary::LISTED,
};
use crate::{
    config::Config,
    domain::{AgentId, Changes, Checkout, TaskId, WorktreeId},
    workspace::WorktreeFolder,
};

/// In a worktree's folder, beyond the reach of its agent. A worktree without one was never finished.
const STATE: &str = "state.json";
const SCRATCH_INDEX: &str = "index";

/// The one handle on a worktree, which need not exist.
pub struct Worktree {
    config: Arc<Config>,
    name: String,
    folder: PathBuf,
    _alone: OwnedMutexGuard<()>,
}

#[derive(Serialize, Deserialize)]
struct State {
    /// The project's folder. Work is saved there even if the config has changed.
    repository: PathBuf,
    author: AgentId,
    task: TaskId,
    message: String,
    /// The commit that it was made from. None in a repository that has none yet.
    start: Option<String>,
    /// The branch that had that commit, unless it was the person's.
    source: Option<String>,
    is_rework: bool,
    /// What its task is to build on.
    inputs: Vec<Branch>,
    /// Commits that came from the person's repository.
    known: BTreeSet<String>,
    /// The commit that was last saved, and the branch that it went to.
    saved: Option<(String, Branch)>,
    left_out: Vec<String>,
    #[serde(default)]
    left_out_in: Option<String>,
}

/// The commits that a worktree has ended up with.
#[derive(Default)]
struct Tips {
    /// The one that is checked out.
    head: Option<String>,
    /// Those that its agent has left on other branches, the latest first.
    others: Vec<String>,
    stashes: Vec<String>,
}

impl Tips {
    /// Takes out the commit that is the task's result, if that is a new one.
    fn take_result(&mut self, state: &State, is_on_own_branch: bool) -> Option<String> {
        let last = state.saved.as_ref().map(|(commit, _)| commit).or(state.start.as_ref());
        // An agent that has only looked at another branch has not made that its result.
        let is_news = |head: &String| last != Some(head) && (!state.known.contains(head) || is_on_own_branch);
        let head = self.head.take().filter(is_news);
        head.or_else(|| (state.saved.is_none() && !self.others.is_empty()).then(|| self.others.remove(0)))
    }
}

impl Worktree {
    pub async fn lock(config: &Arc<Config>, id: &WorktreeId) -> Self {
        let folder = config.home.worktrees().join(&id.project).join(&id.name);
        Self {
            _alone: lock_of(&folder).lock_owned().await,
            config: config.clone(),
            name: id.name.clone(),
            folder,
        }
    }

    /// Whether it has been set up for this task.
    pub(super) fn serves(&self, task: TaskId) -> bool {
        self.state().is_ok_and(|state| state.is_some_and(|it| it.task == task))
    }

    pub(super) async fn prepare(&self, project: &Path, author: &AgentId, wanted: &Checkout) -> Result<WorktreeFolder> {
        let known = self.state()?;
        if known.is_none() {
            checkout::remove(self.folder.clone()).await?;
        }
        let origin = known.as_ref().map_or(project, |state| &state.repository);
        let repository = Repository::open(&self.config, origin, author).await?;
        let files = Files::open(&self.config, &self.folder, &repository, author).await?;
        let is_new_task = known.as_ref().is_none_or(|state| state.task != wanted.task);
        let mut inputs = Vec::new();
        for name in wanted.from.iter().filter(|_| is_new_task) {
            inputs.extend(repository.latest(name).await?.map(|latest| latest.branch));
        }
        let mut state = match known {
            Some(mut state) => {
                // Its agent may have broken the repository. It can still fix that, or work without git.
                let shown = files.refresh(&repository, &branch_name(&self.name, 1)).await;
                state.known.extend(shown.unwrap_or_default());
                state
            }
            None => self.create(&repository, &files, author, inputs.first()).await?,
        };
        if is_new_task {
            for input in inputs.iter().filter(|it| state.start.as_ref() != Some(&it.commit)) {
                files.try_merge(input).await;
            }
            state.task = wanted.task;
            state.message = format!("{}\n\nTask {}.", wanted.title.replace('\0', ""), wanted.task);
            state.inputs = inputs;
        }
        self.write(&state)?;
        let mut unmerged = Vec::new();
        for input in &state.inputs {
            if !files.git.contains("HEAD", &input.commit).await.unwrap_or(true) {
                unmerged.push(input.name.clone());
            }
        }
        Ok(WorktreeFolder {
            path: files.path,
            objects: files.objects,
            unmerged,
        })
    }

    /// Checks out its own branch if it has one, or else its first input, or else the person's last commit.
    async fn create(
        &self,
        repository: &Repository,
        files: &Files,
        author: &AgentId,
        input: Option<&Branch>,
    ) -> Result<State> {
        let own = repository.latest(&self.name).await?.map(|latest| latest.branch);
        let source = own.as_ref().or(input);
        let start = match source {
            Some(branch) => Some(branch.commit.clone()),
            None => repository.git.head().await?,
        };
        let known = files
            .init(repository, &branch_name(&self.name, 1), start.as_deref())
            .await?;
        if start.is_some() {
            files.git.run(&["reset", "--quiet", "--hard"]).await?;
        }
        Ok(State {
            repository: repository.top.clone(),
            author: author.clone(),
            task: TaskId(0),
            message: String::new(),
            source: source.map(|branch| branch.name.clone()),
            is_rework: own.is_some(),
            start,
            inputs: Vec::new(),
            known,
            saved: None,
            left_out: Vec::new(),
            left_out_in: None,
        })
    }

    /// As [`Worktree::save`], with a failure as a part of the result.
    pub async fn finish(&self) -> Changes {
        self.save().await.unwrap_or_else(|error| Changes {
            in_repository: true,
            error: Some(format!(
                "{error}. The files are kept in {}",
                self.folder.join(FILES).display()
            )),
            ..Changes::default()
        })
    }

    /// Commits what is in it, brings that to its branch in the person's repository, and says what has changed.
    pub(super) async fn save(&self) -> Result<Changes> {
        let Some(mut state) = self.state()? else {
            return Ok(Changes::default());
        };
        let repository = Repository::open(&self.config, &state.repository, &state.author).await?;
        let files = Files::open(&self.config, &self.folder, &repository, &state.author).await?;
        let mut tips = match collect(&repository, &files, &state).await {
            Ok(tips) => tips,
            Err(error) => {
                tracing::warn!(
                    "the git data of {} is unusable, so only its files are saved: {error}",
                    self.name
                );
                self.renew_git_data(&repository, &files, &mut state).await?;
                collect(&repository, &files, &state).await?
            }
        };
        let hooks = Hooks::of(&repository).await?;
        let is_on_own_branch = files.is_on(&branch_name(&self.name, 1)).await?;
        if let Some(head) = tips.take_result(&state, is_on_own_branch) {
            let (commit, left_out) = self.without_hooks(&repository, &hooks, &state, &head).await?;
            state.left_out_in = match left_out.is_empty() {
                true => None,
                false => Some(repository.set_aside(&head).await?),
            };
            let ours = state.saved.as_ref().map(|(_, branch)| branch.commit.as_str());
            let branch = repository.publish(&self.name, &commit, ours).await?;
            state.saved = Some((head, branch));
            state.left_out = left_out;
            self.write(&state)?;
        }
        let mut changes = describe(&repository, &state).await?;
        for tip in tips.others.iter().chain(&tips.stashes) {
            let (commit, _) = self.without_hooks(&repository, &hooks, &state, tip).await?;
            changes.other_branches.push(repository.keep(&self.name, &commit).await?);
        }
        changes.changed_submodules = files.changed_submodules().await?;
        Ok(changes)
    }

    async fn renew_git_data(&self, repository: &Repository, files: &Files, state: &mut State) -> Result<()> {
        let saved = state.saved.as_ref().map(|(_, branch)| branch.commit.as_str());
        let last = saved.or(state.start.as_deref());
        let known = files.init(repository, &branch_name(&self.name, 1), last).await?;
        state.known.extend(known);
        Ok(())
    }

    /// The commit to publish for `tip`, and the files whose changes it lacks.
    async fn without_hooks(
        &self,
        repository: &Repository,
        hooks: &Hooks,
        state: &State,
        tip: &str,
    ) -> Result<(String, Vec<String>)> {
        let start = state.start.as_deref();
        let mut changed = hooks.changed_by(repository, tip, start).await?;
        if changed.is_empty() {
            return Ok((tip.into(), changed));
        }
        changed.truncate(LISTED);
        let index = self.folder.join(SCRATCH_INDEX);
        Ok((
            hooks
                .leave_out(repository, (start, tip), &state.message, &index)
                .await?,
            changed,
        ))
    }

    pub async fn remove(&self) -> Result<()> {
        // Without this first, a crash could leave half of the files to be saved as the task's work.
        match fs::remove_file(self.folder.join(STATE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            removed => removed.and_then(|()| fs::File::open(&self.folder)?.sync_all())?,
        }
        checkout::remove(self.folder.clone()).await
    }

    fn state(&self) -> io::Result<Option<State>> {
        match fs::read(self.folder.join(STATE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => Ok(Some(serde_json::from_slice(&read?)?)),
        }
    }

    fn write(&self, state: &State) -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft.write_all(&serde_json::to_vec(state)?)?;
        draft.as_file().sync_data()?;
        draft.persist(self.folder.join(STATE))?;
        fs::File::open(&self.folder)?.sync_all()
    }
}

/// Commits a worktree's files and copies its new commits to the person's repository.
async fn collect(repository: &Repository, files: &Files, state: &State) -> Result<Tips> {
    let Some(head) = files.commit(&state.message).await? else {
        return Ok(Tips::default());
    };
    let saved = state.saved.as_ref().map(|(commit, _)| commit);
    let is_new = |commit: &String| !state.known.contains(commit) && saved != Some(commit);
    let mut others = files.other_tips().await?;
    others.retain(is_new);
    let stashes = files.stashes().await?;
    let new = [&head].into_iter().filter(|head| is_new(head));
    let new = new.chain(&others).chain(&stashes);
    let wanted = String::from_iter(new.map(|commit| format!("{commit}\n")));
    if !wanted.is_empty() {
        let present = state.start.iter().map(|commit| format!("^{commit}\n"));
        files
            .git
            .send(wanted + &String::from_iter(present), &repository.git)
            .await?;
    }
    Ok(Tips {
        head: Some(head),
        others,
        stashes,
    })
}

async fn describe(repository: &Repository, state: &State) -> Result<Changes> {
    let unchanged = state.source.clone().zip(state.start.clone());
    let saved = state.saved.clone().map(|(_, branch)| (branch.name, branch.commit));
    let Some((branch, commit)) = saved.or(unchanged) else {
        return Ok(Changes {
            in_repository: true,
            ..Changes::default()
        });
    };
    let (diff, conflicted) = repository.summarise(&commit).await?;
    let mut unmerged = Vec::new();
    for input in &state.inputs {
        if !repository.git.contains(&commit, &input.commit).await? {
            unmerged.push(input.name.clone());
        }
    }
    Ok(Changes {
        in_repository: true,
        branch: Some(branch),
        own_branch: state.is_rework || state.saved.is_some(),
        commit: Some(commit),
        changed: state.saved.is_some(),
        diff,
        unmerged,
        conflicted,
        left_out: state.left_out.clone(),
        left_out_in: state.left_out_in.clone(),
        ..Changes::default()
    })
}

fn lock_of(folder: &Path) -> Arc<AsyncMutex<()>> {
    static LOCKS: Mutex<Vec<(PathBuf, Weak<AsyncMutex<()>>)>> = Mutex::new(Vec::new());
    let mut locks = LOCKS.lock();
    locks.retain(|(_, lock)| lock.strong_count() > 0);
    let held = locks
        .iter()
        .filter(|(path, _)| path == folder)
        .find_map(|(_, lock)| lock.upgrade());
    held.unwrap_or_else(|| {
        let lock = Arc::new(AsyncMutex::new(()));
        locks.push((folder.into(), Arc::downgrade(&lock)));
        lock
    })
}
