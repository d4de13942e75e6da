//! Turns that run in a worker. The network may repeat what a worker sends, and a worker may lie.

use serde::{Deserialize, Serialize};

use super::{Claim, Command, LedgerError, Result, Txn};
use crate::{
    domain::*,
    policy,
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
        self.made.iter().chain(named).chain(outputs.flat_map(|output| match output {
            ToolOutput::Action(Action::Remark(speech)) => speech.files.as_deref().unwrap_or_default(),
            ToolOutput::Action(Action::Report(report)) => report.artifacts.as_slice(),
            ToolOutput::Action(Action::Delegate(delegation)) => &delegation.files,
            ToolOutput::Pictures(_, pictures) => pictures,
            _ => &[],
        }))
    }
}

impl Txn {
    /// Claims a turn for the worker called `name`. Asking again changes nothing. None if there is nothing to run.
    pub fn lease(&mut self, hold: &Hold, worker: WorkerId, name: &str) -> Result<Option<Claim>> {
        let key = &hold.ticket.session;
        let known = SESSIONS.get(self, key)?.and_then(|session| session.lease_of(&key.agent(), hold).cloned());
        if let Some(lease) = known {
            return if lease.applied == 0 { self.claimed(lease.token) } else { Err(LedgerError::Stale) };
        }
        let Some(claim) = self.claim(&hold.ticket)? else { return Ok(None) };
        let lease =
            Lease { id: hold.lease, worker, ticket: hold.ticket.number, token: claim.token.clone(), applied: 0 };
        self.edit(&SESSIONS, key, |session| session.away.get_or_insert_default().lease = Some(lease))?;
        if let Some(id) = claim.token.job.task {
            self.edit(&TASKS, &id, |task| {
                let running = task.marks.iter_mut().rfind(|mark| mark.kind == MarkKind::Running);
                running.into_iter().for_each(|mark| mark.note = format!("on the worker {name}"));
            })?;
        }
        Ok(Some(claim))
    }

    /// Applies what a worker of `agent` sends, unless that has been done. Says whether the turn goes on.
    pub fn apply_leased(&mut self, agent: &AgentId, hold: &Hold, sent: Numbered) -> Result<bool> {
        let key = &hold.ticket.session;
        let session = SESSIONS.get(self, key)?.ok_or(LedgerError::Stale)?;
        let Lease { token, applied, .. } = session.lease_of(agent, hold).ok_or(LedgerError::Stale)?.clone();
        if sent.number == applied {
            return Ok(true);
        }
        // After a power cut, the worker may have built on steps that the ledger no longer has.
        if sent.number != applied + 1 {
            return Err(LedgerError::Stale);
        }
        self.edit(&SESSIONS, key, |session| {
            let away = session.away.get_or_insert_default();
            let site = text::one_line(&sent.site, 80);
            away.note_files(&site, &sent.made, &sent.left);
            away.site = Some(site);
            away.lease.iter_mut().for_each(|lease| lease.applied = sent.number);
        })?;
        for mut command in sent.commands {
            self.vet(&token, &mut command)?;
            if self.command(&token, command)?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Refuses what the turn code would never have sent, and holds actions to the service's own tool policy.
    fn vet(&self, token: &Token, command: &mut Command) -> Result<()> {
        let (session, turn) = (SESSIONS.need(self, &token.session)?, self.turn(token)?);
        let (thinks, paid) = (turn.calls.is_none(), turn.reserved.is_some());
        let fits = match command {
            Command::Reserve(estimate) => thinks && estimate.spend.calls == 1,
            Command::Record { .. } => thinks && paid,
            Command::Compact { window, spend, .. } => {
                thinks && paid && spend.calls == 1 && (session.window..=session.entries + 1).contains(window)
            }
            Command::NotePicture { spend, .. } => thinks && (spend.calls == 0 || paid && spend.calls == 1),
            Command::OpenCall { .. } | Command::Say(_) | Command::Pinged { .. } => thinks,
            Command::AwaitProvider { .. } => thinks && !paid,
            Command::BeginCall | Command::AskApproval(_) => !thinks,
            Command::AnnounceChange(_) => true,
            Command::Answer(outputs) => {
                for output in outputs.iter_mut() {
                    if let ToolOutput::Action(action) = output
                        && let Err(refusal) = self.may_act(&session, action)
                    {
                        *output = ToolOutput::Error(refusal);
                    }
                }
                !thinks
            }
            Command::Pause | Command::AnnounceDelay(_) | Command::CallFailed { .. } | Command::Fail(_) => true,
        };
        if fits { Ok(()) } else { Err(LedgerError::Invalid("its worker sent a step that is out of order".into())) }
    }

    fn may_act(&self, session: &Session, action: &Action) -> Result<(), String> {
        let tool = match action {
            Action::Report(report) if Report::STATUSES.contains(&report.status) => return Ok(()),
            Action::BadReport(_) | Action::ShowEntry { .. } => return Ok(()),
            Action::Delegate(Delegation { to: Target::Spawn(_), .. }) => "sessions_spawn",
            Action::Delegate(_) => "sessions_send",
            Action::Remark(_) => "message",
            Action::Background(_) => "exec",
            Action::ListTasks | Action::ShowTask { .. } | Action::CancelTask(_) => "tasks",
            _ => return Err("A worker may not do that.".into()),
        };
        let agent = self.config.agents.get(&session.agent).ok_or("The agent has left the config.")?;
        policy::may_use_tool(&self.config, agent, tool, session.owner.is_some()).map_err(|refusal| refusal.to_string())
    }

    /// Ends a lease: its worker can write nothing more, and the turn is in the queue again.
    pub fn release(&mut self, hold: &Hold, why: &str) -> Result<()> {
        let key = &hold.ticket.session;
        let lease = SESSIONS.get(self, key)?.and_then(|session| session.lease_of(&key.agent(), hold).cloned());
        let Some(Lease { token, .. }) = lease else { return Ok(()) };
        self.edit(&SESSIONS, key, |session| session.away.iter_mut().for_each(|away| away.lease = None))?;
        self.requeue(token.job.task, why)?;
        self.set_held(token.job.task, true)
    }

    /// No worker is there to run a turn. Unlike a wait in a queue, this one may never end, so the task's clock runs.
    pub fn await_worker(&mut self, ticket: &Ticket, why: &str) -> Result<()> {
        let Some(job) = self.job_of(ticket)? else { return Ok(()) };
        self.requeue(job.task, &format!("waits for a worker: {why}"))?;
        self.set_held(job.task, false)?;
        let (agent, request) = (ticket.session.agent(), REQUESTS.need(self, &job.request)?);
        let who = job.task.map_or("Your message".into(), |task| task.to_string());
        let text = format!("{who} waits for a worker of {agent}: {why}. `clawcrew worker --agent {agent}` starts one.");
        if job.task.is_some() { self.tell(&request, job.task, text) } else { self.alert(&request, None, text) }
    }

    /// Workers have come, and the turn only waits for one of them to be free.
    pub fn await_slot(&mut self, ticket: &Ticket) -> Result<()> {
        let task = self.job_of(ticket)?.and_then(|job| job.task);
        self.set_held(task, true)
    }

    fn job_of(&self, ticket: &Ticket) -> Result<Option<Job>> {
        let turn = SESSIONS.get(self, &ticket.session)?.and_then(|session| session.turn);
        Ok(turn.filter(|turn| turn.ticket == Some(ticket.number)).map(|turn| turn.job))
    }

    fn requeue(&mut self, task: Option<TaskId>, why: &str) -> Result<()> {
        let Some(id) = task else { return Ok(()) };
        self.edit(&TASKS, &id, |task| task.state = TaskState::Queued)?;
        self.emit(Event::Task(id));
        self.mark(task, MarkKind::Queued, why)
    }
}
