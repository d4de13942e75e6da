//! A task's life after its start: it ends once, and somebody hears.

use std::collections::HashSet;

use super::{LedgerError, Result, Txn, briefing, calls::Applied, delegate::NewTask};
use crate::{
    domain::*,
    prompts::page,
    store::tables::{OPEN_TASKS, RECORDS, REQUEST_TASKS, REQUESTS, RUNS, SESSIONS, TASKS},
};

/// Failures in a row of one agent for one request, after which it is given no more of that request's work.
pub(super) const MAX_FAILURES: usize = 3;
const MAX_MARKS: usize = 100;

impl Txn {
    /// Ends a task, unless it has ended. Its own tasks end with it, and its owner is due to hear.
    pub(super) fn settle(&mut self, id: TaskId, mut report: Report) -> Result<()> {
        let task = TASKS.need(self, &id)?;
        if !task.state.is_open() {
            return Ok(());
        }
        let session = SESSIONS.need(self, &task.session)?;
        report.add(self.take_asides(&session, task.job())?);
        let unheard: Vec<String> =
            session.owed.iter().filter(|owed| owed.job == task.job()).map(|owed| owed.task.to_string()).collect();
        if !unheard.is_empty() {
            report.anomalies.push(format!("It ended without the results of its own tasks {}.", unheard.join(", ")));
        }
        let (state, at) = (report.status, self.now.at);
        self.edit(&TASKS, &id, |task| (task.state, task.ended, task.report) = (state, Some(at), Some(report)))?;
        self.set_held(Some(id), false)?;
        self.wind_clock(id)?;
        self.abandon(&task.session, task.job(), &format!("{id} ended: {state}"))?;
        let heard = if state == TaskState::Completed { OwedState::Completed } else { OwedState::Troubled };
        self.edit(&SESSIONS, &task.owner, |owner| {
            owner.owed.iter_mut().filter(|owed| owed.task == id).for_each(|owed| owed.state = heard);
        })?;
        self.stirred.push(task.owner);
        self.emit(Event::Task(id));
        self.account_for(&TASKS.need(self, &id)?)
    }

    /// Does the bookkeeping for a task that has just ended, and tells its chat.
    fn account_for(&mut self, task: &Task) -> Result<()> {
        let request = REQUESTS.need(self, &task.request)?;
        self.delete(&OPEN_TASKS, &(request.origin.address.clone(), task.id));
        if !task.is_shown() {
            return if task.kind == TaskKind::Run { self.run_ended(task, &request) } else { Ok(()) };
        }
        if !request.origin.rehearsal {
            let mut record = RECORDS.get(self, &task.agent)?.unwrap_or_default();
            *record.ended.entry(task.state).or_default() += 1;
            record.duration_ms += task.duration_ms(self.now.at);
            record.spend += task.spend;
            self.put(&RECORDS, &task.agent, record);
        }
        self.remember_task(task, &request.origin);
        let line = briefing::ending(task, self.now.at);
        let failed = matches!(task.state, TaskState::Failed | TaskState::TimedOut);
        if failed && task.detached {
            self.alert(&request, Some(task.id), line.clone())?;
        } else {
            self.tell(&request, Some(task.id), line.clone())?;
        }
        if failed {
            let failures = self.edit(&REQUESTS, &task.request, |request| {
                let failures = request.failures.entry(task.agent.clone()).or_default();
                if failures.len() <= MAX_FAILURES {
                    failures.push(line);
                }
                failures.clone()
            })?;
            if failures.len() == MAX_FAILURES {
                let (agent, history) = (&task.agent, failures.join("\n"));
                let text =
                    format!("{agent} failed {MAX_FAILURES} times in a row, so it is not tried again for this request:");
                self.alert(&request, None, format!("{text}\n{history}"))?;
            }
        } else if task.state == TaskState::Completed && request.failures.contains_key(&task.agent) {
            self.edit(&REQUESTS, &task.request, |request| request.failures.remove(&task.agent))?;
        }
        Ok(())
    }

    /// Cancels a task whose owner no longer wants to hear of it.
    pub(super) fn withdraw(&mut self, id: TaskId, why: &str) -> Result<()> {
        let owner = TASKS.need(self, &id)?.owner;
        self.edit(&SESSIONS, &owner, |owner| owner.owed.retain(|owed| owed.task != id))?;
        self.stirred.push(owner);
        self.settle(id, Report::new(TaskState::Cancelled, why))
    }

    /// Cancels a task for its owner. A job other than the caller's is woken to hear of it, or it would wait for ever.
    pub(super) fn cancel_own(&mut self, token: &Token, task: &Task) -> Result<()> {
        let why = format!("{} cancelled it", task.owner.agent());
        if (task.request, task.parent) == (token.job.request, token.job.task) {
            self.withdraw(task.id, &why)
        } else {
            self.settle(task.id, Report::new(TaskState::Cancelled, why))
        }
    }

    /// A task of the token's session, or the answer for the model.
    pub(super) fn own_task(&self, token: &Token, id: TaskId) -> Result<Result<Task, Applied>> {
        let own = TASKS.get(self, &id)?.filter(|task| task.owner == token.session);
        Ok(own.ok_or_else(|| Applied::error(format!("You have no task {id}. Use action \"list\"."))))
    }

    /// Cancels a task and all below it, for an operator. Its requester hears.
    pub fn cancel_task(&mut self, id: TaskId, by: &str) -> Result<Task> {
        let Task { state, request, .. } = self.known_task(id)?;
        if !state.is_open() {
            return Err(LedgerError::Conflict(format!("{id} has already ended: {state}")));
        }
        self.settle(id, Report::new(TaskState::Cancelled, format!("{by} cancelled it; do not start it again")))?;
        // Sends that want no answer outlive a task that ends in any other way. A task comes after its parent.
        let mut tree = HashSet::from([id]);
        for task in briefing::load(self, REQUEST_TASKS.scan(&request).after(&id).read(self)?)? {
            if task.parent.is_some_and(|parent| tree.contains(&parent)) {
                tree.insert(task.id);
                self.withdraw(task.id, &format!("{by} cancelled {id}"))?;
            }
        }
        self.known_task(id)
    }

    /// Runs a task that did not complete again, as a new task. The result goes to its requester if that still waits,
    /// and otherwise to its chat's agent, under a new request. It goes on from its last step, unless `fresh`.
    pub fn retry_task(&mut self, id: TaskId, fresh: bool) -> Result<Task> {
        let old = self.known_task(id)?;
        if old.state.is_open() || old.state == TaskState::Completed {
            return Err(LedgerError::Conflict(format!("{id} is {}, so there is nothing to retry", old.state)));
        }
        if RUNS.get(self, &old.parent.unwrap_or(id))?.is_some() || old.kind == TaskKind::Run {
            return Err(LedgerError::Conflict(format!("{id} belongs to a workflow run: start the workflow again")));
        }
        self.check_disk(self.config.limits.min_free_bytes)?;
        let request = REQUESTS.need(self, &old.request)?;
        if let Some(gone) = [&old.agent, &request.agent].into_iter().find(|it| !self.config.agents.contains_key(*it)) {
            return Err(LedgerError::Conflict(briefing::no_such_agent(&self.config, gone.as_str())));
        }
        let parent = old.parent.map(|id| TASKS.need(self, &id)).transpose()?;
        let (owner, job) = match parent.filter(|parent| parent.state.is_open()) {
            Some(parent) => (parent.session.clone(), parent.job()),
            None => {
                let title = format!("retry {id}: {}", old.title());
                let origin = Origin { unattended: true, ..request.origin };
                let again = Request::new(self.next_request(), origin, title, request.session, self.now.at);
                let asker = (again.session.clone(), again.job());
                self.open_request(again)?;
                asker
            }
        };
        let resumes = !fresh && self.prepare_to_resume(&old)?;
        let starts_anew = old.kind == TaskKind::Spawn && !resumes;
        let new = NewTask {
            kind: old.kind,
            owner,
            job,
            batch: TurnId(self.serial()),
            session: if starts_anew { SessionKey::subagent(&old.agent) } else { old.session },
            text: old.text,
            label: old.label,
            files: old.files,
            limit_ms: old.clock.limit_ms,
            detached: false,
            retry_of: Some(id),
        };
        let id = self.start_task(new)?;
        self.known_task(id)
    }

    /// Tells the session of a task that was cut short to go on with it. False if there is no step to go on from.
    fn prepare_to_resume(&mut self, old: &Task) -> Result<bool> {
        let cut_short = matches!(old.state, TaskState::Failed | TaskState::TimedOut | TaskState::Cancelled);
        let has_steps = |session: Session| (session.reset_at + 1..session.entries).contains(&old.opening);
        if !cut_short || !SESSIONS.get(self, &old.session)?.is_some_and(has_steps) {
            return Ok(false);
        }
        let why = old.report.as_ref().map(|report| text::one_line(&report.summary, 300)).unwrap_or_default();
        let note = page!("outages").fill("resume", &[("task", &old.id), ("state", &old.state), ("why", &why)]);
        self.note(&old.session, note).map(|()| true)
    }

    pub(super) fn known_task(&self, id: TaskId) -> Result<Task> {
        TASKS.get(self, &id)?.ok_or_else(|| {
            if (1..=self.counters.task).contains(&id.0) {
                LedgerError::Conflict(format!("{id} has ended and is in the archive: ask for the work anew"))
            } else {
                LedgerError::NotFound(format!("there is no task {id} in the store"))
            }
        })
    }

    /// A runner is at work on the job's task, if it has one. A task that only probes a provider goes on waiting.
    pub(super) fn set_running(&mut self, task: Option<TaskId>) -> Result<()> {
        if task.map(|id| TASKS.need(self, &id)).transpose()?.is_some_and(|task| task.waiting_on.is_some()) {
            return Ok(());
        }
        self.set_held(task, false)?;
        self.mark(task, MarkKind::Running, "")?;
        self.set_state(task, TaskState::Running)
    }

    /// Moves a job's task, if it has one, between the open states.
    pub(super) fn set_state(&mut self, task: Option<TaskId>, state: TaskState) -> Result<()> {
        let Some(id) = task else { return Ok(()) };
        let at = self.now.at;
        let before = self.edit(&TASKS, &id, |task| {
            task.started.get_or_insert(at);
            std::mem::replace(&mut task.state, state)
        })?;
        if before != state {
            self.emit(Event::Task(id));
        }
        if state == TaskState::Waiting { self.mark(task, MarkKind::Waiting, "") } else { Ok(()) }
    }

    /// Adds to the timeline of a job's task, if it has one.
    pub(super) fn mark(&mut self, task: Option<TaskId>, kind: MarkKind, note: &str) -> Result<()> {
        let Some(id) = task else { return Ok(()) };
        let mark = Mark { at: self.now.at, kind, note: text::one_line(&self.config.redact(note), 200) };
        self.edit(&TASKS, &id, |task| {
            if task.marks.len() == MAX_MARKS {
                task.marks.remove(0);
            }
            task.marks.push(mark);
        })
    }
}
