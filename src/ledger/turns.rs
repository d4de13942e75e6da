//! The commands of a turn's runner: claiming the turn, recording replies, and ending it.

use serde::{Deserialize, Serialize};

use super::{Audience, LedgerError, Reader, Result, Txn, answers::final_speech, briefing};
use crate::{
    domain::*,
    store::tables::{JOURNAL, REQUESTS, SESSIONS, TASKS},
};

/// A turn that keeps killing its runner is given up after this many resumptions without progress.
const MAX_DEATHS: u32 = 5;

/// A turn in the hands of one runner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    pub token: Token,
    pub session: Session,
    pub turn: Turn,
    pub origin: Origin,
    /// It may end with `task_report`: it does a task, or a person addressed its agent directly.
    pub reports: bool,
    /// The journal entry that started its job, or 0.
    pub opening: u64,
    /// Of its task.
    pub kind: Option<TaskKind>,
    pub audience: Audience,
}

impl Txn {
    /// Takes a turn over from whoever had it. None if there is nothing left to run.
    pub fn claim(&mut self, ticket: &Ticket) -> Result<Option<Claim>> {
        let key = &ticket.session;
        let waiting = SESSIONS.get(self, key)?.and_then(|session| session.turn);
        let Some(before) = waiting.filter(|turn| turn.ticket == Some(ticket.number)) else { return Ok(None) };
        let (job, died) = (before.job, before.active);
        let (attempt, deaths) = self.edit_turn(key, |turn| {
            turn.attempt += 1;
            turn.deaths += u32::from(died);
            turn.active = true;
            // The call may have gone out, so what was set aside for it stays spent.
            turn.reserved = None;
            (turn.attempt, turn.deaths)
        })?;
        let token = Token { session: key.clone(), turn: before.id, job, attempt };
        if deaths > MAX_DEATHS {
            self.fail(&token, &format!("it was resumed {MAX_DEATHS} times and never got a step further"))?;
            return Ok(None);
        }
        if died {
            self.mark(job.task, MarkKind::Restart, "")?;
        }
        self.set_running(job.task)?;
        if before.calls.is_none() {
            self.tell_endings(&token)?;
        }
        if before.calls.is_some_and(|calls| calls.next == CallState::InFlight) {
            self.give_up_call(&token)?;
        }
        self.claimed(token)
    }

    /// What the holder of a new token starts from. None if the turn has ended meanwhile.
    pub(super) fn claimed(&self, token: Token) -> Result<Option<Claim>> {
        let (session, job) = (SESSIONS.need(self, &token.session)?, token.job);
        let Some(turn) = session.turn.clone() else { return Ok(None) };
        let request = REQUESTS.need(self, &job.request)?;
        let reports = job.task.is_some() || request.fallback.is_some();
        let task = job.task.map(|id| TASKS.need(self, &id)).transpose()?;
        let reader = task.as_ref().map_or(Ok(Reader::People), |task| Reader::of(self, task))?;
        let audience = Audience::of(self, &self.config, &session.agent, (&request.origin, &request.roles), reader)?;
        let (opening, kind) = task.map_or((request.opening, None), |task| (task.opening, Some(task.kind)));
        Ok(Some(Claim { token, session, turn, origin: request.origin, reports, opening, kind, audience }))
    }

    /// The runner stops work for now, in a queue or for a shutdown. That is no death, and costs the task no time.
    pub fn pause(&mut self, token: &Token) -> Result<()> {
        let turn = self.turn(token)?;
        self.edit_turn(&token.session, |turn| turn.active = false)?;
        if turn.waiting_on.is_some() {
            return Ok(());
        }
        self.mark(token.job.task, MarkKind::Queued, "")?;
        self.set_held(token.job.task, true)?;
        if let Some(id) = token.job.task
            && TASKS.need(self, &id)?.spend.calls == 0
        {
            // It never got to its first model call, so it has not started after all.
            self.edit(&TASKS, &id, |task| {
                (task.state, task.started, task.clock.used_ms) = (TaskState::Queued, None, 0)
            })?;
            self.emit(Event::Task(id));
        }
        Ok(())
    }

    /// Tells the chat why a turn is taking long.
    pub(super) fn announce_delay(&mut self, token: &Token, why: &str) -> Result<()> {
        self.turn(token)?;
        let request = REQUESTS.need(self, &token.job.request)?;
        // It quotes the provider, which may name the account.
        let why = if request.origin.access.is_guest() { "the model is slow to answer." } else { why };
        self.tell(&request, token.job.task, format!("{} is delayed: {why}", token.session.agent()))
    }

    /// Ends a pause, if there was one.
    pub(super) fn resume(&mut self, token: &Token) -> Result<()> {
        if self.turn(token)?.active {
            return Ok(());
        }
        self.edit_turn(&token.session, |turn| turn.active = true)?;
        self.set_running(token.job.task)
    }

    /// Journals a model's reply. Gives the turn if it goes on.
    pub fn record(&mut self, token: &Token, reply: Reply, price: Option<Price>) -> Result<Option<Turn>> {
        let turn = match self.turn(token) {
            Err(LedgerError::Stale) => return self.record_late(token, reply.text).map(|()| None),
            turn => turn?,
        };
        let mut spend = Spend::of_call(reply.usage, price);
        if turn.reviews || reply.calls.iter().any(|call| COORDINATION_TOOLS.contains(&call.name.as_str())) {
            spend.coordination = spend.tokens();
        }
        self.settle_reservation(token, spend)?;
        self.model_answered(token, &turn, &reply.model)?;
        let (answers, problems) = (reply.calls.is_empty(), reply.media.clone().unwrap_or_default().problems);
        let is_last = answers || reply.calls.iter().any(|call| call.name == "task_report");
        let speech = if is_last { final_speech(&reply) } else { reply.speech() };
        let entry = self.append(&token.session, Some(token.job.request), Body::Reply(reply))?;
        if answers {
            if let Some(turn) = self.refuse_missing_files(token, &problems)? {
                return Ok(Some(turn));
            }
            return self.conclude(token, speech).map(|()| None);
        }
        self.set_aside(&token.session, token.job, speech)?;
        self.watch(token.job.request)?;
        self.edit_turn(&token.session, |turn| {
            turn.steps += 1;
            turn.deaths = 0;
            turn.calls = Some(OpenCalls { entry, answered: 0, yields: true, digest: 0, next: CallState::Ready });
            Some(turn.clone())
        })
    }

    /// Keeps an answer that came after its task had ended. It wakes nobody.
    fn record_late(&mut self, token: &Token, text: String) -> Result<()> {
        match token.job.task {
            Some(id) if !text.is_empty() && !TASKS.need(self, &id)?.state.is_open() => {
                self.edit(&TASKS, &id, |task| task.late = Some(text))?;
                self.emit(Event::Task(id));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Replaces the entries before `window` with a summary, in what models see. The journal keeps them.
    pub fn compact(&mut self, token: &Token, summary: String, window: u64, spend: Spend) -> Result<()> {
        self.turn(token)?;
        self.settle_reservation(token, spend)?;
        self.append(&token.session, Some(token.job.request), Body::Summary(summary))?;
        self.edit_turn(&token.session, |turn| turn.deaths = 0)?;
        self.edit(&SESSIONS, &token.session, |session| session.window = window)
    }

    /// Ends a turn with plain words. They are its job's answer, unless the job still has tasks out.
    pub(super) fn conclude(&mut self, token: &Token, answer: Speech) -> Result<()> {
        let (session, request) = (SESSIONS.need(self, &token.session)?, token.job.request);
        let (waiting, is_blank) = (session.awaits(token.job), answer.text.trim().is_empty() && answer.is_empty());
        // Having said it all beside a call or in a message, a model often has nothing to add.
        let has_spoken =
            || Ok::<_, LedgerError>(token.job.task.is_none() && REQUESTS.need(self, &request)?.remarks > 0);
        if is_blank && !waiting && !self.has_asides(&session, token.job)? && !has_spoken()? {
            return self.fail(token, "the model gave an empty answer");
        }
        match token.job.task {
            Some(_) if waiting => {
                self.set_aside(&token.session, token.job, answer)?;
                self.wait(token)
            }
            Some(task) => {
                let artifacts = answer.files.unwrap_or_default();
                let mut report = Report { artifacts, ..Report::new(TaskState::Completed, answer.text) };
                if self.turn(token)?.repairs > 0 && report.artifacts.is_empty() {
                    report.anomalies.push("Its report was refused and never mended: it handed over no file.".into());
                }
                self.end_turn(&token.session, "")?;
                self.settle(task, report)
            }
            None => {
                self.end_turn(&token.session, "")?;
                let mut asides = self.take_asides(&session, token.job)?;
                asides.files.take_if(|_| answer.files.is_some());
                let answer = answer.after(asides);
                if waiting {
                    self.post_early(&REQUESTS.need(self, &request)?, token, answer)
                } else {
                    self.answer_request(request, answer)
                }
            }
        }
    }

    /// Ends a turn whose job goes on when its tasks have settled.
    pub(super) fn wait(&mut self, token: &Token) -> Result<()> {
        self.end_turn(&token.session, "")?;
        self.post_asides(token)?;
        self.set_state(token.job.task, TaskState::Waiting)
    }

    /// Ends a turn with a report.
    pub(super) fn conclude_with(&mut self, token: &Token, mut report: Report) -> Result<()> {
        self.end_turn(&token.session, "the report had ended the turn")?;
        if let Some(task) = token.job.task {
            return self.settle(task, report);
        }
        let id = token.job.request;
        // An agent that has left the config meanwhile would never run the turn.
        match REQUESTS.need(self, &id)?.fallback.filter(|it| self.config.agents.contains_key(&it.session.agent())) {
            Some(fallback) if report.status == TaskState::OutOfScope => self.hand_over(id, fallback, &report.summary),
            _ => {
                report.add(self.take_asides(&SESSIONS.need(self, &token.session)?, token.job)?);
                self.abandon(&token.session, token.job, "its requester has finished")?;
                let files = Some(report.artifacts.clone()).filter(|files| !files.is_empty());
                self.answer_request(id, Speech { text: briefing::report_for_people(&report), files })
            }
        }
    }

    /// Ends a turn that cannot go on. Its task fails; or the chat is told, with any results that it was to review.
    pub fn fail(&mut self, token: &Token, why: &str) -> Result<()> {
        let turn = self.turn(token)?;
        let why = self.config.redact(why);
        self.end_turn(&token.session, &why)?;
        if let Some(task) = token.job.task {
            return self.settle(task, Report::new(TaskState::Failed, why));
        }
        let session = SESSIONS.need(self, &token.session)?;
        let said = self.take_asides(&session, token.job)?;
        self.post_speech(&REQUESTS.need(self, &token.job.request)?, &session.agent, None, said)?;
        let mut text = format!("{} could not answer: {why}", session.agent);
        if turn.reviews
            && let Body::Input(results) = JOURNAL.need(self, &(session.number, turn.first))?.body
        {
            text = format!("{text}\n\n{}", results.text);
        }
        self.report_failure(token.job.request, &text)
    }

    /// The token's turn, if the token still has the right to write.
    pub(super) fn turn(&self, token: &Token) -> Result<Turn> {
        let turn = SESSIONS.get(self, &token.session)?.and_then(|session| session.turn);
        turn.filter(|turn| token.holds(turn)).ok_or(LedgerError::Stale)
    }

    pub(super) fn edit_turn<T>(&mut self, key: &SessionKey, change: impl FnOnce(&mut Turn) -> T) -> Result<T> {
        self.edit(&SESSIONS, key, |session| session.turn.as_mut().map(change))?.ok_or(LedgerError::Stale)
    }
}
