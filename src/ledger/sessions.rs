//! Sessions: their journals, their inboxes, and which turn comes next.

use super::{Result, Txn, briefing};
use crate::{
    domain::*,
    store::tables::{CHATS, INBOX, JOURNAL, REQUESTS, SESSIONS, TASKS, TICKETS},
};

/// Notes that wait for a session's next turn. Older ones are in its agent's memory files and the task list.
const MAX_NOTES: usize = 20;

impl Txn {
    /// Makes the session unless it exists.
    pub(super) fn open_session(
        &mut self,
        key: &SessionKey,
        chat: &Address,
        owner: Option<&SessionKey>,
        rehearsal: bool,
    ) -> Result<()> {
        if SESSIONS.get(self, key)?.is_none() {
            let session = Session {
                key: key.clone(),
                number: self.serial(),
                agent: key.agent(),
                chat: chat.clone(),
                owner: owner.cloned(),
                rehearsal,
                created: self.now.at,
                updated: self.now.at,
                entries: 0,
                window: 0,
                reset_at: 0,
                queued: 0,
                asides: 0,
                notes: Vec::new(),
                owed: Vec::new(),
                background: Vec::new(),
                asked: Vec::new(),
                turn: None,
                away: None,
            };
            self.put(&SESSIONS, key, session);
        }
        Ok(())
    }

    /// Makes the session unless it exists, and lists it among those that the chat's people talk to.
    pub(super) fn open_chat_session(&mut self, key: &SessionKey, address: &Address, rehearsal: bool) -> Result<()> {
        let mut chat = self.chat(address)?;
        if !chat.sessions.contains(key) {
            chat.sessions.push(key.clone());
            self.put(&CHATS, address, chat);
        }
        self.open_session(key, address, None, rehearsal)
    }

    /// Adds an entry to a journal, and gives its `seq`.
    pub(super) fn append(&mut self, key: &SessionKey, request: Option<RequestId>, body: Body) -> Result<u64> {
        let at = self.now.at;
        let (number, seq) = self.edit(&SESSIONS, key, |session| {
            session.entries += 1;
            session.updated = at;
            (session.number, session.entries)
        })?;
        self.put(&JOURNAL, &(number, seq), Entry { seq, at, request, body });
        self.effects.push(Effect::Journaled(key.clone()));
        Ok(seq)
    }

    /// Something for a session to learn at its next turn. It wakes nobody and costs no model call.
    pub(super) fn note(&mut self, key: &SessionKey, note: String) -> Result<()> {
        self.edit(&SESSIONS, key, |session| {
            if session.notes.len() == MAX_NOTES {
                session.notes.remove(0);
            }
            session.notes.push(note);
        })
    }

    pub(super) fn enqueue(&mut self, key: &SessionKey, job: Job, mut input: Input) -> Result<()> {
        input.written.get_or_insert(self.now.at);
        let number = self.serial();
        let session = self.edit(&SESSIONS, key, |session| {
            session.queued += 1;
            session.number
        })?;
        self.put(&INBOX, &(session, number), Queued { number, job, input });
        self.stirred.push(key.clone());
        Ok(())
    }

    fn dequeue(&mut self, session: &Session, queued: &Queued) -> Result<()> {
        self.delete(&INBOX, &(session.number, queued.number));
        self.edit(&SESSIONS, &session.key, |session| session.queued -= 1)
    }

    /// Starts an idle session's next turn: for results that are due, or else for its oldest input.
    pub(super) fn advance(&mut self, key: &SessionKey) -> Result<()> {
        let session = SESSIONS.need(self, key)?;
        if session.turn.is_some() {
            return Ok(());
        }
        if let Some(job) = due(&session.owed) {
            let results = self.take_results(key, job)?;
            return self.start_turn(key, job, results, true);
        }
        if let Some((job, ending)) = self.due_ending(&session)? {
            return self.start_turn(key, job, ending.into(), true);
        }
        if session.queued > 0
            && let Some(queued) = INBOX.scan(&session.number).first(self)?
        {
            self.dequeue(&session, &queued)?;
            return self.start_turn(key, queued.job, queued.input, false);
        }
        Ok(())
    }

    /// Hands over every settled task of the job, each exactly once.
    fn take_results(&mut self, key: &SessionKey, job: Job) -> Result<Input> {
        let settled: Vec<Owed> = self.edit(&SESSIONS, key, |session| {
            session.owed.extract_if(.., |owed| owed.job == job && owed.state != OwedState::Open).collect()
        })?;
        let tasks: Vec<Task> = settled.iter().map(|owed| TASKS.need(self, &owed.task)).collect::<Result<_, _>>()?;
        let request = REQUESTS.need(self, &job.request)?;
        let mut results = briefing::results(&tasks, &request);
        if job.task.is_none() {
            results.advice = self.gather_files(&request, &tasks)?;
        }
        Ok(results)
    }

    fn start_turn(&mut self, key: &SessionKey, job: Job, mut input: Input, reviews: bool) -> Result<()> {
        let notes = self.edit(&SESSIONS, key, |session| std::mem::take(&mut session.notes))?;
        if !notes.is_empty() {
            self.append(key, None, Body::Input(format!("[Meanwhile]\n{}", notes.join("\n")).into()))?;
        }
        input.text = self.config.redact(&input.text);
        input.written.take_if(|written| self.now.at.duration_since(*written).as_mins() < 1);
        let first = self.append(key, Some(job.request), Body::Input(input))?;
        match job.task {
            _ if reviews => {}
            Some(task) => self.edit(&TASKS, &task, |task| task.opening = first)?,
            None => self.edit(&REQUESTS, &job.request, |request| request.opening = first)?,
        }
        let party = self.party(&REQUESTS.need(self, &job.request)?.origin)?;
        let turn = Turn::new(TurnId(self.serial()), job, party, first, reviews);
        self.edit(&SESSIONS, key, |session| session.turn = Some(turn))?;
        self.issue_ticket(key)
    }

    /// Makes a session's turn runnable. Until it is claimed, its task is in a queue and its clock stands still.
    pub(super) fn issue_ticket(&mut self, key: &SessionKey) -> Result<()> {
        let number = self.serial();
        let (turn, job, party) = self.edit_turn(key, |turn| {
            turn.ticket = Some(number);
            (turn.id, turn.job, turn.party)
        })?;
        self.put(&TICKETS, &(key.agent(), job.lane(), number), Ticket { number, session: key.clone(), turn, party });
        self.effects.push(Effect::Wake(key.agent()));
        self.set_held(job.task, true)
    }

    pub(super) fn revoke_ticket(&mut self, key: &SessionKey) -> Result<()> {
        let (number, lane) = self.edit_turn(key, |turn| {
            turn.active = false;
            (turn.ticket.take(), turn.job.lane())
        })?;
        if let Some(number) = number {
            self.delete(&TICKETS, &(key.agent(), lane, number));
        }
        Ok(())
    }

    /// Ends a session's turn. Calls that it leaves get `why` for a result, so the journal always pairs up.
    pub(super) fn end_turn(&mut self, key: &SessionKey, why: &str) -> Result<()> {
        self.close_calls(key, why)?;
        self.stop_waiting(key)?;
        self.revoke_ticket(key)?;
        self.edit(&SESSIONS, key, |session| session.turn = None)?;
        self.emit(Event::Session(key.clone()));
        self.stirred.push(key.clone());
        Ok(())
    }

    /// Drops all that a session does for a job: its queued input, its turn, and the tasks that it waits for.
    pub(super) fn abandon(&mut self, key: &SessionKey, job: Job, why: &str) -> Result<()> {
        let session = SESSIONS.need(self, key)?;
        self.take_asides(&session, job)?;
        if let Some(turn) = session.turn.as_ref().filter(|turn| turn.job == job) {
            self.effects.push(Effect::Abort(session.agent.clone(), turn.id));
            self.end_turn(key, why)?;
        } else if session.queued > 0 {
            // The scan stops at the job's one input. Jobs are dropped oldest first, so that is seldom far.
            let mut after = 0;
            while let Some(queued) = INBOX.scan(&session.number).after(&after).first(self)? {
                if queued.job == job {
                    self.dequeue(&session, &queued)?;
                    break;
                }
                after = queued.number;
            }
        }
        for owed in session.owed.iter().filter(|owed| owed.job == job) {
            self.withdraw(owed.task, why)?;
        }
        Ok(())
    }

    /// `/new`: the session forgets its history, and nothing that it had started can reach it again.
    pub(super) fn reset(&mut self, key: &SessionKey, why: &str) -> Result<()> {
        let session = SESSIONS.need(self, key)?;
        let mut jobs: Vec<Job> = session.turn.iter().map(|turn| turn.job).collect();
        jobs.extend(INBOX.scan(&session.number).read(self)?.iter().map(|queued| queued.job));
        jobs.extend(session.owed.iter().map(|owed| owed.job));
        jobs.extend(session.background.iter().map(|row| row.job));
        for job in jobs {
            match job.task {
                Some(task) => self.settle(task, Report::new(TaskState::Cancelled, why))?,
                // Only a session that several chats share has open requests left by now.
                None if REQUESTS.need(self, &job.request)?.outcome.is_none() => self.interrupt(job.request, why)?,
                None => {}
            }
        }
        let seq = self.append(key, None, Body::Reset)?;
        self.edit(&SESSIONS, key, |session| {
            session.window = seq;
            session.reset_at = seq;
            session.notes.clear();
        })?;
        self.emit(Event::Session(key.clone()));
        Ok(())
    }

    /// Stops a request that its own chat did not ask to stop, and tells that chat.
    pub(super) fn interrupt(&mut self, id: RequestId, why: &str) -> Result<()> {
        let request = REQUESTS.need(self, &id)?;
        self.alert(&request, None, format!("\"{}\" was stopped: {why}.", request.title))?;
        self.stop_request(id, why)
    }
}

/// A job to wake: one whose task went wrong, or one with a turn whose tasks have all settled.
fn due(owed: &[Owed]) -> Option<Job> {
    owed.chunk_by(|a, b| a.batch == b.batch).find_map(|batch| {
        let any = |state| batch.iter().any(|owed| owed.state == state);
        (any(OwedState::Troubled) || !any(OwedState::Open)).then_some(batch[0].job)
    })
}
