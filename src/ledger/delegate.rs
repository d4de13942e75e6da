//! Starting tasks: who may ask whom, in which session, and within which limits.

use super::{
    Result, Txn, amendments,
    briefing::{self, WORDS},
    calls::{Applied, Refused},
    deadlines, plans, projects, reaping, requests, sessions,
    tasks::MAX_FAILURES,
};
use crate::{
    config::Redact,
    domain::*,
    notices::{PlanNotice, TaskNotice},
    policy,
    store::tables::{OPEN_TASKS, OWNED_TASKS, REQUEST_TASKS, REQUESTS, SESSIONS, TASK_NAMES, TASKS},
};

/// How often a session may hand out the same task for one request, among its last so many.
const MAX_REPEATS: usize = 3;
const REMEMBERED: usize = 16;

/// A decision, or the reason against it.
pub(super) type Allowed<T> = std::result::Result<T, Refused>;

/// A task that policy has allowed.
pub(super) struct NewTask {
    pub kind: TaskKind,
    /// The session that asks, for which job, and with which others.
    pub owner: SessionKey,
    pub job: Job,
    pub batch: BatchId,
    /// The session that does it. It is made if need be.
    pub session: SessionKey,
    pub text: String,
    pub label: Option<String>,
    pub files: Vec<FileRef>,
    pub limit_ms: Option<u64>,
    pub detached: bool,
    pub retry_of: Option<TaskId>,
    pub ties: Ties,
}

/// How a new task hangs together with others, and what its result must pass.
#[derive(Default)]
pub(super) struct Ties {
    pub after: Vec<TaskId>,
    pub acceptance: Acceptance,
    pub review_of: Option<TaskId>,
    /// The project that was asked for.
    pub project: Option<String>,
    /// A task that did not complete, and whose place in a plan it takes.
    pub replaces: Option<TaskId>,
}

pub(super) fn delegate(txn: &mut Txn, token: &Token, delegation: Delegation) -> Result<Applied> {
    let owner = SESSIONS.need(txn, &token.session)?;
    let request = REQUESTS.need(txn, &token.job.request)?;
    let parent = token.job.task.map(|id| TASKS.need(txn, &id)).transpose()?;
    let (kind, session) = match resolve_target(txn, &owner, &request, parent.as_ref(), &delegation.to)? {
        Ok(target) => target,
        Err(refusal) => return Ok(refusal.into()),
    };
    let ties = match plans::tie(txn, &owner, token.job, &session, &delegation)? {
        Ok(ties) => ties,
        Err(refusal) => return Ok(Applied::error(refusal)),
    };
    let seconds = delegation.timeout_seconds.map(|seconds| seconds.saturating_mul(1000));
    let new = NewTask {
        kind,
        owner: owner.key.clone(),
        job: token.job,
        batch: token.turn.into(),
        session,
        text: delegation.text,
        label: delegation.label,
        files: delegation.files,
        limit_ms: seconds.or(txn.config.limits.run_timeout.map(|limit| limit.as_millis() as u64)),
        detached: delegation.detached,
        retry_of: None,
        ties,
    };
    if let Some(refusal) = projects::refusal(txn, &new, &request.origin)? {
        return Ok(Applied::error(refusal.to_string()));
    }
    let digest = new.digest();
    if let Some(open) = plans::open_twin(txn, &owner, digest)? {
        return Ok(Applied::ok(WORDS.fill("already started", &[("id", &open)])));
    }
    if let Err(refusal) = check_limits(txn, &owner, &request, parent.as_ref(), &new) {
        return Ok(refusal.into());
    }
    let asked = digest.wrapping_add(request.id.0);
    if owner.asked.iter().filter(|earlier| **earlier == asked).count() >= MAX_REPEATS {
        return Ok(Applied::error(WORDS.fill("done too often", &[("times", &MAX_REPEATS)])));
    }
    txn.edit(&SESSIONS, &owner.key, |owner| {
        if owner.asked.len() == REMEMBERED {
            owner.asked.remove(0);
        }
        owner.asked.push(asked);
    })?;
    let id = start_task(txn, new)?;
    if delegation.detached {
        return Ok(Applied::ok(WORDS.fill("sent", &[("id", &id)])));
    }
    let later = plans::when_it_starts(txn, id)?;
    Ok(if delegation.more {
        Applied::ok(later.unwrap_or_else(|| WORDS.fill("started, more to come", &[("id", &id)])))
    } else {
        Applied::waiting(later.unwrap_or_else(|| WORDS.fill("started", &[("id", &id)])))
    })
}

/// The session that a delegation goes to.
pub(super) fn resolve_target(
    txn: &Txn,
    owner: &Session,
    request: &Request,
    parent: Option<&Task>,
    to: &Target,
) -> Result<Allowed<(TaskKind, SessionKey)>> {
    let requester = parent.map(|task| &task.owner);
    let key = match to {
        Target::Spawn(name) => {
            let allowed = policy::may_spawn(&txn.config, &owner.agent, name).map_err(Refused::new);
            return Ok(allowed.map(|agent| (TaskKind::Spawn, SessionKey::subagent(&agent))));
        }
        Target::Agent(name) => match requester.filter(|key| key.agent().as_str().eq_ignore_ascii_case(name)) {
            Some(requester) => Ok(requester.clone()),
            None => match policy::may_send(&txn.config, &owner.agent, name) {
                Ok(agent) => Ok(kept_session(owner, request, &agent)),
                Err(refusal) => Err(Refused::new(refusal).advise(rework_hint(txn, owner, name)?)),
            },
        },
        Target::Task(id) => match TASKS.get(txn, id)?.filter(|task| task.owner == owner.key) {
            Some(task) if task.kind == TaskKind::Run => Err(Refused::new(TaskNotice::IsARun { id: *id })),
            Some(task) => reachable(txn, owner, request, &task.session)?,
            None => Err(Refused::new(TaskNotice::NotGiven { id: *id }).advise(WORDS.part("list them"))),
        },
        Target::Session(key) if Some(key) == requester => Ok(key.clone()),
        Target::Session(key) => reachable(txn, owner, request, key)?,
    };
    Ok(key.and_then(|key| match key {
        key if key == owner.key => Err(Refused::new(TaskNotice::OwnSession)),
        key if !txn.config.agents.contains_key(&key.agent()) => {
            Err(Refused::new(briefing::unknown_agent(&txn.config, key.agent().as_str())))
        }
        key => Ok((TaskKind::Send, key)),
    }))
}

/// The session that `agent` keeps for one sender in one chat, until that sender is reset.
fn kept_session(owner: &Session, request: &Request, agent: &AgentId) -> SessionKey {
    let chat = request.origin.address.tag();
    SessionKey::new(
        agent,
        format_args!("from:{}:{}-{}-{chat}", owner.agent, owner.number, owner.reset_at),
    )
}

fn reachable(txn: &Txn, owner: &Session, request: &Request, key: &SessionKey) -> Result<Allowed<SessionKey>> {
    let origin = &request.origin;
    // Another chat's session gets the same answer as one that does not exist.
    let visible =
        |it: &Session| it.rehearsal == origin.rehearsal && (origin.access.operator || it.chat == origin.address);
    Ok(match SESSIONS.get(txn, key)?.filter(visible) {
        None => Err(Refused::new(TaskNotice::NoSession { key: key.clone() }).advise(WORDS.part("name a session"))),
        // A reviewer is the requester's choice, and gives an author no new agent to talk to.
        Some(target) if target.owner.as_ref() == Some(&owner.key) && target.kind() != SessionKind::Review => {
            Ok(target.key)
        }
        Some(target) => policy::may_send(&txn.config, &owner.agent, target.agent.as_str())
            .map(|_| target.key)
            .map_err(Refused::new),
    })
}

fn rework_hint(txn: &Txn, owner: &Session, agent: &str) -> Result<String> {
    let tasks = briefing::recent_tasks(txn, owner)?;
    let latest = tasks
        .iter()
        .find(|task| task.agent.as_str().eq_ignore_ascii_case(agent));
    Ok(latest.map_or_else(String::new, |task| WORDS.fill("go on with a task", &[("id", &task.id)])))
}

pub(super) fn check_limits(
    txn: &Txn,
    owner: &Session,
    request: &Request,
    parent: Option<&Task>,
    new: &NewTask,
) -> Allowed<()> {
    let limits = &txn.config.limits;
    let agent = new.session.agent();
    let (hops, depth) = distance(request, parent, new.kind);
    // A step waits for room by itself.
    let is_full = new.ties.after.is_empty() && owner.tasks_at_work() >= limits.max_children;
    let refuse = |why: TaskNotice, advice: &str| Err(Refused::new(why).advise(advice));
    match request.failures.get(&agent) {
        Some(failures) if failures.len() >= MAX_FAILURES => Err(briefing::gave_up(&agent, failures)),
        _ if depth > limits.max_spawn_depth => refuse(
            TaskNotice::TooDeep {
                limit: limits.max_spawn_depth,
            },
            WORDS.part("do it yourself"),
        ),
        _ if hops > limits.max_hops => refuse(
            TaskNotice::TooManyHops { limit: limits.max_hops },
            WORDS.part("do it yourself"),
        ),
        _ if is_full => refuse(
            TaskNotice::TooManyOpen {
                limit: limits.max_children,
            },
            WORDS.part("wait for results"),
        ),
        _ => Ok(()),
    }
}

pub(super) fn start_task(txn: &mut Txn, mut new: NewTask) -> Result<TaskId> {
    // A workflow or a caller of the API may have written these.
    new.text.redact(&txn.config);
    new.label.redact(&txn.config);
    plans::take_over(txn, &mut new)?;
    txn.counters.task += 1;
    let id = TaskId(txn.counters.task);
    let request = REQUESTS.need(txn, &new.job.request)?;
    let project = projects::wanted(txn, &new, &request.origin)?;
    let pending = PendingResult {
        task: id,
        job: new.job,
        batch: new.batch,
        digest: new.digest(),
        state: PendingState::Open,
        needs_room: false,
    };
    let owner_number = txn.edit(&SESSIONS, &new.owner, |owner| {
        if !new.detached && new.ties.after.is_empty() {
            owner.expect(pending.clone());
        }
        owner.number
    })?;
    let session_kind = open_task_session(txn, id, &new, &request.origin)?;
    let (replaces, batch) = (new.ties.replaces, new.batch);
    let mut task = queued_task(txn, id, new, &request, session_kind)?;
    amendments::inherit(txn, &mut task, replaces)?;
    projects::place(txn, project, &mut task, &request.origin)?;
    insert_task(txn, &task, &request.origin.address, owner_number);
    deadlines::set_held(txn, Some(id), true)?;
    if task.after.is_empty() {
        begin(txn, &task, "")?;
    } else {
        plans::add_step(txn, &task, pending)?;
    }
    if let Some(old) = replaces {
        plans::replace(txn, old, id, batch)?;
    }
    reaping::watch(txn, request.id)?;
    txn.emit(Event::Task(id));
    Ok(id)
}

/// Opens the session that does a task, unless it exists. Gives its kind.
fn open_task_session(txn: &mut Txn, id: TaskId, new: &NewTask, origin: &Origin) -> Result<SessionKind> {
    let kind = match new.ties.review_of {
        Some(_) => SessionKind::Review,
        None => SessionKind::Task,
    };
    let owner = Some(&new.owner);
    sessions::open_session(txn, &new.session, kind, &origin.address, owner, origin.rehearsal)?;
    txn.edit(&SESSIONS, &new.session, |session| {
        if session.owner.as_ref() == owner {
            session.last_task = Some(id);
        }
        session.kind()
    })
}

fn queued_task(txn: &Txn, id: TaskId, new: NewTask, request: &Request, session_kind: SessionKind) -> Result<Task> {
    let parent = new.job.task.map(|id| TASKS.need(txn, &id)).transpose()?;
    let (hops, depth) = distance(request, parent.as_ref(), new.kind);
    Ok(Task {
        id,
        kind: new.kind,
        request: request.id,
        parent: new.job.task,
        owner: new.owner,
        agent: new.session.agent(),
        session: new.session,
        session_kind: Some(session_kind),
        opening: 0,
        text: new.text,
        label: new.label,
        files: new.files,
        amendments: Vec::new(),
        continues: None,
        hops,
        depth,
        detached: new.detached,
        retry_of: new.retry_of,
        after: new.ties.after,
        dropped: false,
        replaced_by: None,
        acceptance: new.ties.acceptance,
        review_of: new.ties.review_of,
        project: None,
        state: TaskState::Queued,
        waiting_on: None,
        clock: TaskClock {
            limit_ms: new.limit_ms,
            used_ms: 0,
            since: None,
            held: false,
            holds: 0,
        },
        created: txn.now.at,
        started: None,
        ended: None,
        spend: Spend::default(),
        marks: Vec::new(),
        report: None,
        late: None,
    })
}

/// Writes a new task's row, and those by which it is found.
fn insert_task(txn: &mut Txn, task: &Task, chat: &Address, owner_number: u64) {
    let id = task.id;
    txn.put(&OPEN_TASKS, &(chat.clone(), id), id);
    txn.put(&REQUEST_TASKS, &(task.request, id), id);
    txn.put(&OWNED_TASKS, &(owner_number, id), id);
    if let Some(row) = plans::name_row(owner_number, task) {
        txn.put(&TASK_NAMES, &row, id);
    }
    txn.put(&TASKS, &id, task.clone());
}

/// Hands a task to its agent, with the results of its `inputs`, and tells its chat.
pub(super) fn begin(txn: &mut Txn, task: &Task, inputs: &str) -> Result<()> {
    let mut assignment = briefing::assignment(task, &super::Reader::of(txn, task)?);
    if !inputs.is_empty() {
        assignment.text.extend(["\n\n", inputs]);
    }
    sessions::enqueue(txn, &task.session, task.job(), assignment)?;
    if !task.is_shown() {
        return Ok(());
    }
    let (id, agent, title) = (task.id, task.agent.clone(), task.title());
    let took = match task.review_of {
        Some(of) => Notice::from(PlanNotice::Reviewing {
            reviewer: agent,
            id,
            of,
            title,
        }),
        None => Notice::from(TaskNotice::Took {
            agent,
            id,
            from: task.owner.agent(),
            title,
        }),
    };
    requests::tell(txn, &REQUESTS.need(txn, &task.request)?, Some(id), took)
}

impl NewTask {
    /// The same for two tasks that would do the same thing.
    pub(super) fn digest(&self) -> u64 {
        let agent = self.session.agent();
        let to = if self.kind == TaskKind::Send {
            self.session.as_str()
        } else {
            agent.as_str()
        };
        let inputs = Vec::from_iter(self.ties.after.iter().map(TaskId::to_string));
        text::digest(
            [to, self.text.trim()]
                .into_iter()
                .chain(self.files.iter().map(|file| file.sha256.as_str()))
                .chain(inputs.iter().chain(&self.ties.project).map(String::as_str)),
        )
    }
}

/// The hops and the spawn depth of a new task.
fn distance(request: &Request, parent: Option<&Task>, kind: TaskKind) -> (u32, u32) {
    let (hops, depth) = parent.map_or((request.hops, 0), |parent| (parent.hops, parent.depth));
    (hops + 1, depth + u32::from(kind == TaskKind::Spawn))
}
