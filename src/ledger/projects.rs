//! Tasks in projects: which project a task is in, whose work it starts from, and what it has left.
//!
//! Git is slow and can fail, so a task ends without it. It stays in `WORKTREE_TASKS` until the runtime has committed
//! its work and removed its worktree, and its requester is woken only once the commit has been recorded.

use std::collections::{HashSet, VecDeque};

use super::{Reader, Result, Txn, checks, delegate::NewTask, requests};
use crate::{
    config::Project,
    domain::*,
    notices::ProjectNotice,
    policy::{self, ProjectRefusal},
    prompts::{Page, page},
    store::tables::{REQUEST_TASKS, REQUESTS, SESSIONS, TASKS, WORKTREE_TASKS},
};

const WORDS: Page = page!("projects");
/// The tasks before it that a step of a workflow looks at, for work to start from.
const EARLIER_STEPS: usize = 64;

/// The name of the project that a new task is to work in: the one that was asked for, or that of the work which it
/// goes on from, or else its agent's only one.
fn choose(txn: &Txn, new: &NewTask, origin: &Origin) -> Result<Option<String>> {
    if let Some(session) = SESSIONS.get(txn, &new.session)?.filter(|it| it.worktree.is_some()) {
        return Ok(session.worktree.map(|worktree| worktree.project));
    }
    if let Some(asked) = &new.ties.project {
        return Ok((!asked.eq_ignore_ascii_case(NO_PROJECT)).then(|| asked.clone()));
    }
    if new.kind != TaskKind::Spawn || origin.access.is_guest() {
        return Ok(None);
    }
    if let Some(reviewed) = new.ties.review_of {
        return Ok(TASKS.need(txn, &reviewed)?.project.map(|it| it.worktree.project));
    }
    let agent = new.session.agent();
    let own = Vec::from_iter(txn.config.projects_of(&agent));
    for id in new.ties.replaces.iter().chain(&new.ties.after).chain(&new.job.task) {
        if let Some(related) = TASKS.get(txn, id)?.and_then(|task| task.project)
            && own.iter().any(|project| project.name == related.worktree.project)
        {
            return Ok(Some(related.worktree.project));
        }
    }
    Ok(match own[..] {
        [only] => Some(only.name.clone()),
        _ => None,
    })
}

/// Why a task cannot be done, or reviewed, in its project.
pub(super) fn refusal(txn: &Txn, new: &NewTask, origin: &Origin) -> Result<Option<ProjectRefusal>> {
    if txn.config.projects.is_empty() && new.ties.project.is_none() {
        return Ok(None);
    }
    let Some(name) = choose(txn, new, origin)? else {
        return Ok(None);
    };
    let ids = [Some(new.session.agent()), new.ties.acceptance.reviewer.clone()];
    let mut agents = ids.iter().flatten().filter_map(|id| txn.config.agents.get(id));
    Ok(agents.find_map(|agent| policy::may_work_on(&txn.config, origin.access, agent, &name).err()))
}

/// Puts a task that is being made into its project, if it has one. A rehearsal touches no project.
pub(super) fn place(txn: &mut Txn, wanted: Option<String>, task: &mut Task, origin: &Origin) -> Result<()> {
    let Some(name) = wanted.filter(|_| origin.uses_projects()) else {
        return Ok(());
    };
    // What a schedule has an agent do is mostly a reminder or a digest.
    if Reader::of(txn, task)? == Reader::Schedule {
        return Ok(());
    }
    let config = txn.config.clone();
    let project = config.project(&name);
    let fresh = WorktreeId {
        project: project.map_or(name, |project| project.name.clone()),
        // Another home may work on the same repository, and counts its tasks from 1 too.
        name: format!("{}-{:04x}", task.id, text::digest([task.session.as_str()]) & 0xffff),
    };
    let (worktree, owner) = txn.edit(&SESSIONS, &task.session, |session| {
        (session.worktree.get_or_insert(fresh).clone(), session.owner.clone())
    })?;
    // Anybody else only has a question for that session.
    let is_work = owner.as_ref() == Some(&task.owner) || task.retry_of.is_some();
    if is_work && task.review_of.is_none() && task.acceptance.check.is_none() {
        task.acceptance.check = project.and_then(|project| usual_check(txn, project, task, origin));
    }
    txn.put(&WORKTREE_TASKS, &(worktree.name.clone(), task.id), task.id);
    task.project = Some(TaskProject {
        from: if is_work { sources(txn, task)? } else { Vec::new() },
        worktree,
        changes: None,
    });
    Ok(())
}

/// The project that [`place`] is to put a new task into.
pub(super) fn wanted(txn: &Txn, new: &NewTask, origin: &Origin) -> Result<Option<String>> {
    match txn.config.projects.is_empty() {
        true => Ok(None),
        false => choose(txn, new, origin),
    }
}

fn usual_check(txn: &Txn, project: &Project, task: &Task, origin: &Origin) -> Option<String> {
    let can_run = checks::may_run_commands(txn, origin.access, &task.agent).is_ok();
    project.check.clone().filter(|_| can_run)
}

/// The task that gave it, or that it reviews; and for a step of a workflow, the steps that have completed.
fn sources(txn: &Txn, task: &Task) -> Result<Vec<TaskId>> {
    if let Some(old) = task.retry_of {
        return Ok(TASKS.need(txn, &old)?.project.map(|it| it.from).unwrap_or_default());
    }
    let Some(parent) = task.parent else {
        return Ok(Vec::new());
    };
    if TASKS.need(txn, &parent)?.kind != TaskKind::Run {
        return Ok(vec![parent]);
    }
    let latest = REQUEST_TASKS
        .scan(&task.request)
        .reverse()
        .limit(EARLIER_STEPS)
        .read(txn)?;
    let mut steps = Vec::new();
    for id in latest {
        let is_done = |step: Task| step.parent == task.parent && step.state == TaskState::Completed;
        steps.extend(TASKS.get(txn, &id)?.is_some_and(is_done).then_some(id));
    }
    Ok(steps)
}

/// What the runner of a task is to check out.
pub(super) fn checkout(txn: &Txn, task: &Task) -> Result<Option<Checkout>> {
    let Some(TaskProject { worktree, from, .. }) = &task.project else {
        return Ok(None);
    };
    let mut left = VecDeque::from_iter(task.after.iter().chain(from).copied());
    let mut seen = HashSet::new();
    let mut names = Vec::new();
    while let Some(id) = left.pop_front() {
        let Some(source) = TASKS.get(txn, &id)?.filter(|_| seen.insert(id)) else {
            continue;
        };
        let part = source.project.filter(|it| it.worktree.project == worktree.project);
        let name = part.as_ref().map(|it| &it.worktree.name);
        names.extend(
            name.filter(|name| **name != worktree.name && !names.contains(*name))
                .cloned(),
        );
        // A task that has changed nothing has no branch, and stands for those that it started from.
        let changes = part.as_ref().and_then(|it| it.changes.as_ref());
        if !changes.is_some_and(|changes| changes.own_branch) {
            left.extend(source.after);
            left.extend(part.into_iter().flat_map(|it| it.from));
        }
    }
    Ok(Some(Checkout {
        worktree: worktree.clone(),
        task: task.id,
        title: txn.config.redact(&task.title()),
        from: names,
    }))
}

/// Whether the work of all tasks whose results a job is about to be given has been committed.
pub(super) fn results_are_ready(txn: &Txn, session: &Session, job: Job) -> Result<bool> {
    if txn.config.projects.is_empty() {
        return Ok(true);
    }
    let ended = session
        .pending
        .iter()
        .filter(|it| it.job == job && it.state != PendingState::Open);
    for pending in ended {
        if TASKS
            .need(txn, &pending.task)?
            .project
            .is_some_and(|it| it.changes.is_none())
        {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether the work of a step's inputs has been committed, so that the step can be told their branches.
pub(super) fn inputs_are_ready(txn: &Txn, step: TaskId) -> Result<bool> {
    if txn.config.projects.is_empty() {
        return Ok(true);
    }
    let inputs = super::plans::load(txn, &TASKS.need(txn, &step)?.after)?;
    let mut parts = inputs.iter().filter_map(|input| input.project.as_ref());
    Ok(parts.all(|part| part.changes.is_some()))
}

/// Records what an ended task has left, tells its chat, and releases its result to its requester.
pub fn record_changes(txn: &mut Txn, id: TaskId, changes: Changes) -> Result<()> {
    let Some(mut task) = TASKS.get(txn, &id)? else {
        return Ok(());
    };
    let Some(project) = task.project.as_mut().filter(|it| it.changes.is_none()) else {
        return Ok(());
    };
    project.changes = Some(changes.clone());
    txn.to_advance.push(task.owner.clone());
    let request = REQUESTS.need(txn, &task.request)?;
    txn.put(&TASKS, &id, task);
    txn.emit(Event::Task(id));
    // Its worktree goes next.
    txn.sync();
    if let Some(why) = changes.error {
        return requests::alert(txn, &request, Some(id), ProjectNotice::NotCommitted { id, why });
    }
    if let Some(branch) = changes.branch.clone().filter(|_| changes.changed) {
        let notice = ProjectNotice::Committed {
            id,
            branch,
            files: changes.diff.file_count,
            added: changes.diff.added,
            removed: changes.diff.removed,
        };
        requests::tell(txn, &request, Some(id), notice)?;
    }
    for warning in warnings(id, changes) {
        requests::alert(txn, &request, Some(id), warning)?;
    }
    Ok(())
}

/// What a person must know before they take a branch for all of a task's work.
fn warnings(id: TaskId, changes: Changes) -> Vec<ProjectNotice> {
    let some = |names: Vec<String>| Some(names).filter(|names| !names.is_empty());
    let left_out = some(changes.left_out).zip(changes.left_out_in);
    let conflicted = some(changes.conflicted).filter(|_| changes.changed);
    let all = [
        left_out.map(|(files, kept)| ProjectNotice::LeftOut { id, files, kept }),
        some(changes.changed_submodules).map(|folders| ProjectNotice::InSubmodules { id, folders }),
        conflicted.map(|files| ProjectNotice::Conflicted { id, files }),
        some(changes.other_branches).map(|branches| ProjectNotice::OtherBranches { id, branches }),
    ];
    all.into_iter().flatten().collect()
}

/// An ended task has no more use for its worktree. Says whether no other has.
pub fn is_last_in(txn: &mut Txn, worktree: &str, id: TaskId) -> Result<bool> {
    let is_last = WORKTREE_TASKS
        .scan(worktree)
        .read(txn)?
        .iter()
        .all(|other| *other == id);
    // The last one's row stays until the folder is gone, or a crash could leave that behind.
    if !is_last {
        forget(txn, worktree, id)?;
    }
    Ok(is_last)
}

pub fn forget(txn: &mut Txn, worktree: &str, id: TaskId) -> Result<()> {
    txn.delete(&WORKTREE_TASKS, &(worktree.to_owned(), id));
    Ok(())
}

/// What to ask for, so that a task works where `old` did.
pub(super) fn same_as(old: &Task) -> String {
    old.project
        .as_ref()
        .map_or(NO_PROJECT, |it| &it.worktree.project)
        .into()
}

/// A task's own branch, to follow its state in a line.
pub(super) fn mark(task: &Task) -> String {
    let changes = task.project.as_ref().and_then(|it| it.changes.as_ref());
    let branch = changes.filter(|it| it.own_branch).and_then(|it| it.branch.as_ref());
    branch
        .map(|branch| WORDS.fill("mark", &[("branch", branch)]))
        .unwrap_or_default()
}

/// What a requester is told of a task's branch, each line after a line end.
pub(super) fn lines(task: &Task) -> String {
    let Some(TaskProject {
        worktree: WorktreeId { project, .. },
        changes: Some(changes),
        ..
    }) = &task.project
    else {
        return String::new();
    };
    let first = match (&changes.error, &changes.branch) {
        (Some(error), _) => WORDS.fill("not committed", &[("project", project), ("error", error)]),
        (None, Some(branch)) => WORDS.fill(
            if changes.changed { "changed" } else { "unchanged" },
            &[("project", project), ("branch", branch), ("diff", &changes.diff)],
        ),
        (None, None) if changes.in_repository => WORDS.fill("nothing", &[("project", project)]),
        (None, None) => return String::new(),
    };
    let lists = [
        ("not merged", &changes.unmerged),
        ("conflicted", &changes.conflicted),
        ("left out", &changes.left_out),
        ("in submodules", &changes.changed_submodules),
        ("other branches", &changes.other_branches),
    ];
    let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
    let more = lists.map(|(part, names)| WORDS.fill(part, &[("names", &names.join(", "))]));
    [first]
        .into_iter()
        .chain(more)
        .flat_map(|line| ["\n".into(), line])
        .collect()
}
