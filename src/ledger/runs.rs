//! A workflow run's start and end, and the commands of the engine in between.

use serde_json::{Map, Value};

use super::{
    LedgerError, Result, Txn, briefing,
    calls::Applied,
    checks,
    delegate::{self, NewTask},
    intake::{self, Handled},
    questions, requests, sessions, tasks, turns,
};
use crate::{
    domain::*,
    notices::{PlanNotice, RunNotice},
    policy,
    prompts::page,
    routing::{self, ChatCommand, Route},
    store::tables::{OPEN_REQUESTS, PROMPTS, REQUESTS, RUNS, SESSIONS, STEPS, TASKS, VALUES},
};

/// Requests that a chat may have open before it is refused another run.
const MAX_OPEN: usize = 1000;
const MAX_VALUE_NAME: usize = 500;
/// Characters of a run's output that are posted to a chat.
const POSTED: usize = 20_000;

/// `/run`, `/save` and `/hub`.
pub(super) fn run_from_chat(
    txn: &mut Txn,
    inbound: &Inbound,
    route: &Route,
    named: Option<AgentId>,
    command: &ChatCommand,
) -> Result<Option<Handled>> {
    let (source, args) = match command {
        ChatCommand::Run(text) => match run_arguments(text) {
            Ok((name, args)) => (Source::File(name), args),
            Err(usage) => return Ok(Some(Handled::Answered(usage))),
        },
        ChatCommand::Save(text) | ChatCommand::Hub(text) => {
            let agent = named.map_or_else(|| intake::answering(txn, &inbound.address, route), Ok)?;
            let (saves, text) = (matches!(command, ChatCommand::Save(_)), text.clone());
            (Source::Hub { saves, text, agent }, Map::new())
        }
        _ => return Ok(None),
    };
    let starter = if route.access.operator {
        Starter::Operator
    } else {
        Starter::Person
    };
    let origin = super::intake::origin(inbound, route.access);
    let task = open_run(txn, origin, &route.agent, Run::new(source, args, starter))?;
    Ok(Some(Handled::Started(TASKS.need(txn, &task)?.request)))
}

/// Starts a run under a request of its own, which it answers.
pub fn open_run(txn: &mut Txn, origin: Origin, agent: &AgentId, run: Run) -> Result<TaskId> {
    check_depth("an argument", run.args.values()).map_err(|why| LedgerError::invalid(Notice::verbatim(why)))?;
    txn.check_disk(txn.config.limits.min_free_bytes)?;
    if !txn.config.agents.contains_key(agent) {
        return Err(LedgerError::not_found(briefing::unknown_agent(
            &txn.config,
            agent.as_str(),
        )));
    }
    if OPEN_REQUESTS.scan(&origin.address).limit(MAX_OPEN).read(txn)?.len() == MAX_OPEN {
        return Err(LedgerError::busy(RunNotice::TooManyOpen { limit: MAX_OPEN }));
    }
    let owner = chat_session(agent, "runs", &origin);
    let title = text::one_line(&requests::word(txn, &origin.address, &run.source)?, 80);
    let request = Request::new(requests::next_request(txn), origin, title, owner.clone(), txn.now.at);
    let job = request.job();
    requests::open_request(txn, request)?;
    // No model waits for it, and it is nobody's delegation, so it uses up no hop.
    let batch = BatchId(txn.serial());
    let id = start_run(txn, run_task(owner, job, batch, &run, true), run)?;
    txn.edit(&TASKS, &id, |task| task.hops = 0)?;
    Ok(id)
}

/// The `workflow` tool.
pub(super) fn run_for_agent(txn: &mut Txn, token: &Token, run: Run) -> Result<Applied> {
    let (owner, new) = (
        SESSIONS.need(txn, &token.session)?,
        run_task(token.session.clone(), token.job, token.turn.into(), &run, false),
    );
    if let Some(open) = owner.pending.iter().find(|pending| pending.digest == new.digest()) {
        return Ok(Applied::ok(
            page!("workflows").fill("run already started", &[("id", &open.task)]),
        ));
    }
    let parent = token.job.task.map(|id| TASKS.need(txn, &id)).transpose()?;
    match delegate::check_limits(
        txn,
        &owner,
        &REQUESTS.need(txn, &token.job.request)?,
        parent.as_ref(),
        &new,
    ) {
        Ok(()) => Ok(Applied::waiting(
            page!("workflows").fill("run started", &[("id", &(start_run(txn, new, run)?))]),
        )),
        Err(refusal) => Ok(refusal.into()),
    }
}

fn run_task(owner: SessionKey, job: Job, batch: BatchId, run: &Run, detached: bool) -> NewTask {
    let title = run.source.title();
    NewTask {
        kind: TaskKind::Run,
        session: SessionKey::new(&owner.agent(), format_args!("run:{}", uuid::Uuid::new_v4())),
        text: if run.args.is_empty() {
            title.clone()
        } else {
            format!("{title} {}", Value::from(run.args.clone()))
        },
        label: Some(text::one_line(&title, 80)),
        files: Vec::new(),
        limit_ms: None,
        retry_of: None,
        ties: delegate::Ties::default(),
        owner,
        job,
        batch,
        detached,
    }
}

fn start_run(txn: &mut Txn, new: NewTask, run: Run) -> Result<TaskId> {
    let id = delegate::start_task(txn, new)?;
    txn.put(&RUNS, &id, Run { task: Some(id), ..run });
    Ok(id)
}

/// The run that a token works for, if the token still has the right to write.
pub(super) fn run_of(txn: &Txn, token: &Token) -> Result<TaskId> {
    turns::held_turn(txn, token)?.job.task.ok_or(LedgerError::Stale)
}

pub fn log_steps(txn: &mut Txn, token: &Token, entries: Vec<StepEntry>) -> Result<()> {
    let turn = turns::held_turn(txn, token)?;
    let run = turn.job.task.ok_or(LedgerError::Stale)?;
    if turn.deaths > 0 && entries.iter().any(|entry| !entry.state.is_open()) {
        turns::edit_turn(txn, &token.session, |turn| turn.deaths = 0)?;
    }
    for entry in entries {
        let seq = txn.serial();
        txn.put(
            &STEPS,
            &(run, seq),
            StepEntry {
                seq,
                at: txn.now.at,
                ..entry
            },
        );
    }
    txn.emit(Event::Task(run));
    Ok(())
}

/// Ends the task or the question that a step no longer waits for.
pub fn drop_step(txn: &mut Txn, token: &Token, entry: &StepEntry) -> Result<()> {
    run_of(txn, token)?;
    entry
        .task
        .map_or(Ok(()), |task| tasks::withdraw(txn, task, RunNotice::NoLongerAwaited))?;
    entry.approval.map_or(Ok(()), |id| questions::withdraw(txn, id))
}

/// Starts a child task of a run, with the run's rights.
pub fn assign(txn: &mut Txn, token: &Token, assignment: Assignment) -> Result<TaskId> {
    let (
        run,
        Assignment {
            delegation,
            limit_ms,
            manner,
        },
    ) = (TASKS.need(txn, &run_of(txn, token)?)?, assignment);
    let (owner, request) = (
        SESSIONS.need(txn, &token.session)?,
        REQUESTS.need(txn, &token.job.request)?,
    );
    let (mut kind, mut session) = match RUNS.need(txn, &run.id)?.starter {
        _ if matches!(manner, Manner::Prompt(_)) => (TaskKind::Prompt, SessionKey::subagent(&run.agent)),
        Starter::Agent => delegate::resolve_target(txn, &owner, &request, None, &delegation.to)??,
        Starter::Operator | Starter::Person => target_for_people(txn, &owner, &request.origin, &delegation.to)?,
    };
    if manner == Manner::Hub {
        (kind, session) = (TaskKind::Send, chat_session(&session.agent(), "hub", &request.origin));
        let Origin { address, rehearsal, .. } = &request.origin;
        sessions::open_session(txn, &session, SessionKind::Hub, address, None, *rehearsal)?;
        sessions::open_chat_session(txn, &session, address, *rehearsal)?;
    }
    if !delegation.after.is_empty() {
        return Err(LedgerError::invalid(PlanNotice::NotInWorkflows));
    }
    let acceptance = checks::demands(
        txn,
        &owner.agent,
        token.job,
        &session.agent(),
        &delegation,
        Acceptance::default(),
    )??;
    let new = NewTask {
        kind,
        owner: owner.key.clone(),
        job: token.job,
        // Each task wakes the run by itself, since a race may need only one.
        batch: BatchId(txn.serial()),
        session,
        text: delegation.text,
        label: delegation.label,
        files: delegation.files,
        limit_ms: limit_ms.or(txn.config.limits.run_timeout.map(|limit| limit.as_millis() as u64)),
        detached: delegation.detached,
        retry_of: None,
        ties: delegate::Ties {
            acceptance,
            ..Default::default()
        },
    };
    delegate::check_limits(txn, &owner, &request, Some(&run), &new)?;
    let id = delegate::start_task(txn, new)?;
    if let Manner::Prompt(choice) = manner {
        txn.put(&PROMPTS, &id, choice);
    }
    Ok(id)
}

/// A person's run reaches whom that person could by `@name`, and an operator's any session as well.
fn target_for_people(txn: &mut Txn, owner: &Session, origin: &Origin, to: &Target) -> Result<(TaskKind, SessionKey)> {
    let name = match to {
        Target::Spawn(name) | Target::Agent(name) => name.clone(),
        Target::Session(key) => key.agent().to_string(),
        Target::Task(id) => {
            return target_for_people(
                txn,
                owner,
                origin,
                &Target::Session(tasks::known_task(txn, *id)?.session),
            );
        }
    };
    let agent = match routing::split_agent(&txn.config, &format!("@{name}")) {
        (Some(agent), "") => agent,
        _ => return Err(LedgerError::not_found(briefing::unknown_agent(&txn.config, &name))),
    };
    policy::may_address(&txn.config, origin.access, &owner.agent, &agent).map_err(LedgerError::invalid)?;
    Ok(match to {
        Target::Spawn(_) | Target::Task(_) => (TaskKind::Spawn, SessionKey::subagent(&agent)),
        Target::Agent(_) => (
            TaskKind::Send,
            SessionKey::new(&agent, format_args!("from:run:{}", owner.number)),
        ),
        Target::Session(key) => {
            let key = key.for_rehearsal(origin.rehearsal);
            let known = SESSIONS.get(txn, &key)?;
            if key.agent() != agent || !origin.access.operator && known.is_none_or(|it| it.chat != origin.address) {
                return Err(LedgerError::invalid(RunNotice::NoSuchSession { key }));
            }
            // If it is new, it is one that people may talk to later, not a task's.
            sessions::open_session(txn, &key, SessionKind::Named, &origin.address, None, origin.rehearsal)?;
            (TaskKind::Send, key)
        }
    })
}

/// Posts to a run's chat, as an agent's answer or as a notice.
pub fn post_for_run(txn: &mut Txn, token: &Token, agent: Option<AgentId>, text: &str) -> Result<()> {
    let (run, request) = (run_of(txn, token)?, REQUESTS.need(txn, &token.job.request)?);
    let Some(agent) = agent else {
        return requests::alert(txn, &request, Some(run), Notice::verbatim(text));
    };
    let mut said = LastAnswer::Nothing;
    if text.trim() != NO_REPLY {
        let label = request.origin.answer_label();
        let reply = requests::new_message(txn, MessageKind::Reply, agent.as_str(), format!("{label}{text}"));
        said = LastAnswer::Message(requests::post(
            txn,
            &request.origin.address,
            ChatMessage {
                request: Some(request.id),
                ..reply
            },
        )?);
    }
    txn.edit(&RUNS, &run, |run| run.said = Some(said))
}

/// Gives a value that runs keep, and replaces it if `new` is given. Null removes it.
pub fn swap_value(txn: &mut Txn, token: &Token, space: String, name: String, new: Option<Value>) -> Result<Value> {
    run_of(txn, token)?;
    if name.is_empty() || name.len() > MAX_VALUE_NAME {
        return Err(LedgerError::invalid(RunNotice::BadStateKey { limit: MAX_VALUE_NAME }));
    }
    let key = (space, name);
    let before = VALUES.get(txn, &key)?.unwrap_or_default();
    match new {
        Some(Value::Null) => txn.delete(&VALUES, &key),
        Some(value) => txn.put(&VALUES, &key, value),
        None => {}
    }
    Ok(before)
}

/// Ends a turn of a run that waits for tasks or for a person.
pub fn park_run(txn: &mut Txn, token: &Token) -> Result<()> {
    run_of(txn, token)?;
    turns::wait(txn, token)?;
    questions::wait_for_people(txn, &token.session, token.job)
}

pub fn finish_run(txn: &mut Txn, token: &Token, mut report: Report) -> Result<()> {
    let run = run_of(txn, token)?;
    // The engine reads its tasks from their rows, so it needs no waking for those that have ended.
    txn.edit(&SESSIONS, &token.session, |session| {
        session
            .pending
            .retain(|pending| pending.job != token.job || pending.state == PendingState::Open);
    })?;
    sessions::end_turn(txn, &token.session, "")?;
    report.summary = txn.config.redact(&report.summary);
    txn.sync();
    tasks::settle(txn, run, report)
}

/// Tidies up after a run, however it ended. If no agent waits for it, this answers its request.
pub(super) fn run_ended(txn: &mut Txn, task: &Task, request: &Request) -> Result<()> {
    // A wake-up may have been queued behind the turn that was just ended.
    sessions::abandon(txn, &task.session, task.job(), RunNotice::NoLongerAwaited)?;
    let Some(report) = task
        .report
        .as_ref()
        .filter(|_| task.detached && request.outcome.is_none())
    else {
        return Ok(());
    };
    let run = RUNS.need(txn, &task.id)?;
    let chat = &request.origin.address;
    let summary = text::clip(&report.summary, POSTED);
    let mut posted = None;
    if let Some(notice) = last_word(&run, task, report, request) {
        let message = ChatMessage {
            request: Some(request.id),
            task: Some(task.id),
            files: report.artifacts.clone(),
            ..requests::notice_for(txn, chat, notice)?
        };
        posted = Some(requests::post(txn, chat, message)?);
    }
    let (ending, message) = match (task.state, run.said) {
        (TaskState::Completed, Some(LastAnswer::Message(seq))) => (Ending::Answered, Some(seq)),
        (TaskState::Completed, _) => (Ending::Answered, posted),
        (TaskState::Cancelled, _) => (Ending::Stopped, posted),
        _ => (Ending::Failed, posted),
    };
    requests::end_request(txn, request.id, ending, message, &summary)
}

/// What a chat is told when its run ends. An agent's answer may have said it all.
fn last_word(run: &Run, task: &Task, report: &Report, request: &Request) -> Option<Notice> {
    let id = task.id;
    if run.said.is_some() && task.state == TaskState::Completed {
        return (!report.artifacts.is_empty()).then(|| RunNotice::FilesFrom { id }.into());
    }
    let summary = match report.gist() {
        Notice::Verbatim(output) => Notice::verbatim(text::clip(&output, POSTED)),
        cause => cause,
    };
    if matches!(run.source, Source::Hub { .. }) {
        return Some(summary);
    }
    let head = Notice::from(RunNotice::RunEnded {
        title: request.title.clone(),
        id,
        state: task.state,
    });
    let remarks = report.anomalies.iter().map(Notice::verbatim);
    Some(Notice::lines([head, summary].into_iter().chain(remarks)))
}

/// A session that an agent keeps for one purpose in one chat.
fn chat_session(agent: &AgentId, purpose: &str, origin: &Origin) -> SessionKey {
    SessionKey::new(agent, format_args!("{purpose}:{}", origin.address.tag())).for_rehearsal(origin.rehearsal)
}

/// `NAME`, then a JSON object or `key=value` words.
fn run_arguments(text: &str) -> Result<(String, Map<String, Value>), Notice> {
    let because = |why: RunNotice| Notice::sentences([why, RunNotice::Usage]);
    let (name, rest) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
    if name.is_empty() {
        return Err(RunNotice::Usage.into());
    }
    if rest.trim_start().starts_with('{') {
        let not_json = |error: serde_json::Error| {
            because(RunNotice::NotJson {
                error: error.to_string(),
            })
        };
        return Ok((name.into(), serde_json::from_str(rest).map_err(not_json)?));
    }
    let words = shlex::split(rest).ok_or_else(|| because(RunNotice::OpenQuote))?;
    let pairs = words
        .iter()
        .map(|word| word.split_once('=').map(|(key, value)| (key.into(), value.into())));
    Ok((name.into(), pairs.collect::<Option<_>>().ok_or(RunNotice::Usage)?))
}
