//! Turns that run in a worker. The network may repeat what a worker sends, and a worker may lie.

use serde::{Deserialize, Serialize};

use super::{Claim, Command, LedgerError, Result, Txn, commands, deadlines, requests, tasks, turns};
use crate::{
    domain::*,
    notices::{Cause, RequestNotice},
    policy,
    prompts::page,
    store::tables::{REQUESTS, SESSIONS, TASKS},
};

/// Commands that apply together and once. Their numbers count from 1 under each lease.
#[derive(Debug, Serialize, Deserialize)]
pub struct Numbered {
    pub number: u64,
    pub commands: Vec<Command>,
    /// Files that the session made or handed over since the last ones, and in which workspace.
    pub made: Vec<FileRef>,
    pub site: String,
    /// Names of the files that it wrote there and that were not handed in.
    #[serde(default)]
    pub left: Vec<String>,
}

impl Numbered {
    /// Every file that they name.
    pub fn files(&self) -> impl Iterator<Item = &FileRef> {
        let outputs = self.commands.iter().flat_map(|command| match command {
            Command::Answer(outputs) => outputs.as_slice(),
            _ => &[],
        });
        let named = self.commands.iter().flat_map(|command| match command {
            Command::Record { reply, .. } | Command::Say(reply) => reply.media.as_ref().map_or(&[][..], |it| &it.files),
            _ => &[],
        });
        self.made
            .iter()
            .chain(named)
            .chain(outputs.flat_map(|output| match output {
                ToolOutput::Action(Action::Remark(speech)) => speech.files.as_deref().unwrap_or_default(),
                ToolOutput::Action(Action::Report(report)) => report.artifacts.as_slice(),
                ToolOutput::Action(Action::Delegate(delegation)) => &delegation.files,
                ToolOutput::Pictures(_, pictures) => pictures,
                _ => &[],
            }))
    }
}

/// Claims a turn for the worker called `name`. Asking again changes nothing. None if there is nothing to run.
pub fn lease(txn: &mut Txn, hold: &LeaseToken, worker: WorkerId, name: &str) -> Result<Option<Claim>> {
    let key = &hold.ticket.session;
    let known = SESSIONS
        .get(txn, key)?
        .and_then(|session| session.lease_of(&key.agent(), hold).cloned());
    if let Some(lease) = known {
        return if lease.applied == 0 {
            turns::claimed(txn, lease.token)
        } else {
            Err(LedgerError::Stale)
        };
    }
    let Some(claim) = turns::claim(txn, &hold.ticket)? else {
        return Ok(None);
    };
    let lease = Lease {
        id: hold.lease,
        worker,
        ticket: hold.ticket.number,
        token: claim.token.clone(),
        applied: 0,
    };
    txn.edit(&SESSIONS, key, |session| {
        session.placement.get_or_insert_default().lease = Some(lease)
    })?;
    if let Some(id) = claim.token.job.task {
        txn.edit(&TASKS, &id, |task| {
            let running = task.marks.iter_mut().rfind(|mark| mark.kind == MarkKind::Running);
            running
                .into_iter()
                .for_each(|mark| mark.note = format!("on the worker {name}"));
        })?;
    }
    Ok(Some(claim))
}

/// Applies what a worker of `agent` sends, unless that has been done. Says whether the turn goes on.
pub fn apply_leased(txn: &mut Txn, agent: &AgentId, hold: &LeaseToken, sent: Numbered) -> Result<bool> {
    let key = &hold.ticket.session;
    let session = SESSIONS.get(txn, key)?.ok_or(LedgerError::Stale)?;
    let Lease { token, applied, .. } = session.lease_of(agent, hold).ok_or(LedgerError::Stale)?.clone();
    if sent.number == applied {
        return Ok(true);
    }
    // After a power cut, the worker may have built on steps that the ledger no longer has.
    if sent.number != applied + 1 {
        return Err(LedgerError::Stale);
    }
    txn.edit(&SESSIONS, key, |session| {
        let placement = session.placement.get_or_insert_default();
        let site = text::one_line(&sent.site, 80);
        placement.note_files(&site, &sent.made, &sent.left);
        placement.site = Some(site);
        placement.lease.iter_mut().for_each(|lease| lease.applied = sent.number);
    })?;
    for mut command in sent.commands {
        check_command(txn, &token, &mut command)?;
        if commands::apply(txn, &token, command)?.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Refuses what the turn code would never have sent, and holds actions to the service's own tool policy.
fn check_command(txn: &Txn, token: &Token, command: &mut Command) -> Result<()> {
    let (session, turn) = (SESSIONS.need(txn, &token.session)?, turns::held_turn(txn, token)?);
    let (thinks, paid) = (turn.calls.is_none(), turn.reserved.is_some());
    let fits = match command {
        Command::Reserve(estimate) => thinks && estimate.spend.calls == 1,
        Command::Record { .. } => thinks && paid,
        Command::Compact { window, spend, .. } => {
            thinks && paid && spend.calls == 1 && (session.window..=session.entries + 1).contains(window)
        }
        Command::NotePicture { spend, .. } => thinks && (spend.calls == 0 || paid && spend.calls == 1),
        Command::OpenCall { .. } | Command::Say(_) | Command::Pinged { .. } => thinks,
        Command::AwaitProvider { .. } | Command::ContentRefused(_) => thinks && !paid,
        Command::BeginCall | Command::AskApproval(_) => !thinks,
        Command::AnnounceChange(_) => true,
        Command::Answer(outputs) => {
            for output in outputs.iter_mut() {
                if let ToolOutput::Action(action) = output
                    && let Err(refusal) = may_act(txn, &session, action)
                {
                    *output = ToolOutput::Error(refusal);
                }
            }
            !thinks
        }
        Command::Pause | Command::AnnounceDelay(_) | Command::CallFailed { .. } | Command::Fail(_) => true,
    };
    if fits {
        Ok(())
    } else {
        Err(LedgerError::invalid(Cause::OutOfOrder))
    }
}

fn may_act(txn: &Txn, session: &Session, action: &Action) -> Result<(), String> {
    let tool = match action {
        Action::Report(report) if Report::STATUSES.contains(&report.status) => return Ok(()),
        Action::BadReport(_) | Action::ShowEntry { .. } => return Ok(()),
        Action::Delegate(Delegation {
            to: Target::Spawn(_), ..
        }) => "sessions_spawn",
        Action::Delegate(_) => "sessions_send",
        Action::Remark(_) => "message",
        Action::Ask(_) => "ask",
        Action::Background(_) => "exec",
        Action::ListTasks | Action::ShowTask { .. } | Action::CancelTask(_) => "tasks",
        _ => return Err(page!("calls").part("not for workers").into()),
    };
    let agent = txn
        .config
        .agents
        .get(&session.agent)
        .ok_or(page!("calls").part("agent left"))?;
    policy::may_use_tool(&txn.config, agent, tool, session.owner.is_some()).map_err(|refusal| refusal.to_string())
}

/// Ends a lease: its worker can write nothing more, and the turn is in the queue again.
pub fn release(txn: &mut Txn, hold: &LeaseToken, why: &str) -> Result<()> {
    let key = &hold.ticket.session;
    let lease = SESSIONS
        .get(txn, key)?
        .and_then(|session| session.lease_of(&key.agent(), hold).cloned());
    let Some(Lease { token, .. }) = lease else {
        return Ok(());
    };
    txn.edit(&SESSIONS, key, |session| {
        session
            .placement
            .iter_mut()
            .for_each(|placement| placement.lease = None)
    })?;
    requeue(txn, token.job.task, why)?;
    deadlines::set_held(txn, token.job.task, true)
}

/// No worker is there to run a turn. Unlike a wait in a queue, this one may never end, so the task's clock runs.
/// `problem` is what keeps the service from reaching any.
pub fn await_worker(txn: &mut Txn, ticket: &Ticket, problem: Option<&str>) -> Result<()> {
    let why = problem.map_or_else(|| RequestNotice::NoWorkerOnline.into(), Notice::verbatim);
    let Some(job) = job_of(txn, ticket)? else { return Ok(()) };
    requeue(txn, job.task, &format!("waits for a worker: {why}"))?;
    deadlines::set_held(txn, job.task, false)?;
    let (agent, request) = (ticket.session.agent(), REQUESTS.need(txn, &job.request)?);
    let what = job
        .task
        .map_or_else(|| RequestNotice::YourMessage.into(), Notice::verbatim);
    let notice = RequestNotice::WaitsForWorker { what, agent, why };
    if job.task.is_some() {
        requests::tell(txn, &request, job.task, notice)
    } else {
        requests::alert(txn, &request, None, notice)
    }
}

/// Workers have come, and the turn only waits for one of them to be free.
pub fn await_slot(txn: &mut Txn, ticket: &Ticket) -> Result<()> {
    let task = job_of(txn, ticket)?.and_then(|job| job.task);
    deadlines::set_held(txn, task, true)
}

fn job_of(txn: &Txn, ticket: &Ticket) -> Result<Option<Job>> {
    let turn = SESSIONS.get(txn, &ticket.session)?.and_then(|session| session.turn);
    Ok(turn
        .filter(|turn| turn.ticket == Some(ticket.number))
        .map(|turn| turn.job))
}

fn requeue(txn: &mut Txn, task: Option<TaskId>, why: &str) -> Result<()> {
    let Some(id) = task else { return Ok(()) };
    txn.edit(&TASKS, &id, |task| task.state = TaskState::Queued)?;
    txn.emit(Event::Task(id));
    tasks::mark(txn, task, MarkKind::Queued, why)
}
