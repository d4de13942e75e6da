//! Tool calls: each gets exactly one result, and a ledger action commits together with its own.

use super::{LedgerError, Result, Txn, briefing};
use crate::{
    domain::*,
    store::tables::{JOURNAL, SESSIONS},
};

const OUTCOME_UNKNOWN: &str = "Interrupted, outcome unknown: this call had started, and may or may not have taken \
                               effect. Check before you rely on it or try again.";
/// Characters in a page of a long result.
const PAGE: usize = 12_000;
/// After this many identical rounds in a row the model is warned, and one more ends the turn.
const REPEATS: usize = 3;
/// The longest cycle of rounds that the guard notices.
const CYCLE: usize = 3;

/// What one call comes to.
pub(super) struct Applied {
    text: String,
    is_error: bool,
    then: Then,
}

enum Then {
    GoOn,
    /// The turn may end here and wait for what the call started.
    Wait,
    Report(Report),
    Fail(String),
}

impl Applied {
    pub(super) fn ok(text: String) -> Self {
        Self { text, is_error: false, then: Then::GoOn }
    }

    pub(super) fn error(text: String) -> Self {
        Self { text, is_error: true, then: Then::GoOn }
    }

    pub(super) fn into_result(self) -> Result<String, String> {
        if self.is_error { Err(self.text) } else { Ok(self.text) }
    }

    pub(super) fn waiting(text: String) -> Self {
        Self { text, is_error: false, then: Then::Wait }
    }
}

impl Txn {
    /// Marks the next call as started. After this commit it may change the outside world.
    pub fn begin_call(&mut self, token: &Token) -> Result<()> {
        self.resume(token)?;
        self.sync();
        self.set_call_state(&token.session, CallState::InFlight)
    }

    pub(super) fn set_call_state(&mut self, key: &SessionKey, state: CallState) -> Result<()> {
        self.edit_turn(key, |turn| turn.calls.as_mut().map(|calls| calls.next = state))?.ok_or(LedgerError::Stale)
    }

    /// Gives the next calls their results, in order. Gives the turn if it goes on.
    pub fn answer(&mut self, token: &Token, outputs: Vec<ToolOutput>) -> Result<Option<Turn>> {
        self.turn(token)?;
        self.answer_calls(token, outputs)
    }

    pub(super) fn answer_calls(&mut self, token: &Token, outputs: Vec<ToolOutput>) -> Result<Option<Turn>> {
        let calls = self.unanswered(&token.session)?;
        if outputs.len() > calls.len() {
            return Err(LedgerError::Stale);
        }
        let last = calls.len().saturating_sub(1);
        for (index, (call, output)) in calls.into_iter().zip(outputs).enumerate() {
            let (mut applied, pictures) = match output {
                ToolOutput::Text(text) => (Applied::ok(text), Vec::new()),
                ToolOutput::Pictures(text, pictures) => (Applied::ok(text), pictures),
                ToolOutput::Error(text) => (Applied::error(text), Vec::new()),
                ToolOutput::Action(action) => (self.act(token, action)?, Vec::new()),
            };
            let yields = self.count_answer(token, &call, &applied, &pictures)?;
            if index == last && matches!(applied.then, Then::GoOn | Then::Wait) {
                applied.then = if yields { Then::Wait } else { self.guard_round(token, &mut applied.text)? };
                self.edit_turn(&token.session, |turn| turn.calls = None)?;
                if matches!(applied.then, Then::GoOn)
                    && let Some(endings) = self.take_endings(&token.session, token.job)?
                {
                    applied.text = format!("{}\n{endings}", applied.text);
                }
            }
            let Applied { text, is_error, then } = applied;
            let result = ToolResult { call_id: call.id, name: call.name, text, is_error, pictures };
            self.append(&token.session, Some(token.job.request), Body::Result(result))?;
            match then {
                Then::Wait if index == last => self.wait(token)?,
                Then::GoOn | Then::Wait => continue,
                Then::Report(report) => self.conclude_with(token, report)?,
                Then::Fail(why) => self.fail(token, &why)?,
            }
            return Ok(None);
        }
        self.edit_turn(&token.session, |turn| Some(turn.clone()))
    }

    pub(super) fn act(&mut self, token: &Token, action: Action) -> Result<Applied> {
        match action {
            Action::Delegate(delegation) => self.delegate(token, delegation),
            Action::Report(report) => Ok(Applied { then: Then::Report(report), ..Applied::ok("Reported.".into()) }),
            Action::BadReport(flaw) => {
                let repairs = self.edit_turn(&token.session, |turn| {
                    turn.repairs += 1;
                    turn.repairs
                })?;
                let then =
                    if repairs > 1 { Then::Fail(format!("its report stayed wrong: {flaw}")) } else { Then::GoOn };
                Ok(Applied { then, ..Applied::error(format!("Report refused: {flaw}\nMend that and report again.")) })
            }
            Action::Background(action) => self.act_on_background(token, action),
            Action::Remark(speech) => self.remark(token, speech),
            Action::Run(run) => self.run_for_agent(token, *run),
            Action::Schedule(action) => self.schedule_for_agent(token, action),
            Action::ListTasks => Ok(Applied::ok(briefing::task_list(self, &SESSIONS.need(self, &token.session)?)?)),
            Action::ShowTask { id, offset } => Ok(match self.own_task(token, id)? {
                Ok(task) => Applied::ok(text::page(&briefing::whole_task(&task), offset, PAGE)),
                Err(refusal) => refusal,
            }),
            Action::ShowEntry { seq, offset } => {
                let session = SESSIONS.need(self, &token.session)?;
                Ok(match JOURNAL.get(self, &(session.number, seq))?.filter(|_| seq > session.reset_at) {
                    Some(entry) => Applied::ok(text::page(entry.body.text(), offset, PAGE)),
                    None => Applied::error(format!("This session has no {JOURNAL_PATH}{seq}.")),
                })
            }
            Action::CancelTask(id) => Ok(match self.own_task(token, id)? {
                Ok(task) if task.state.is_open() => {
                    self.cancel_own(token, &task)?;
                    Applied::ok(format!("Cancelled {id}."))
                }
                Ok(task) => Applied::error(format!("{id} has already ended: {}.", task.state)),
                Err(refusal) => refusal,
            }),
        }
    }

    /// Counts one result. Says whether every result of the round so far lets the turn end and wait.
    fn count_answer(
        &mut self,
        token: &Token,
        call: &ToolCall,
        applied: &Applied,
        pictures: &[FileRef],
    ) -> Result<bool> {
        let pictures = pictures.iter().map(|picture| picture.sha256.as_str());
        let digest = text::digest([call.name.as_str(), &call.arguments, &applied.text].into_iter().chain(pictures));
        let yields = self.edit_turn(&token.session, |turn| {
            turn.deaths = 0;
            let calls = turn.calls.as_mut()?;
            calls.answered += 1;
            calls.next = CallState::Ready;
            calls.digest = calls.digest.wrapping_add(digest);
            calls.yields &= matches!(applied.then, Then::Wait);
            Some(calls.yields)
        })?;
        yields.ok_or(LedgerError::Stale)
    }

    /// Stops a model that goes round in circles: the same calls, with the same results, again and again.
    fn guard_round(&mut self, token: &Token, result: &mut String) -> Result<Then> {
        let repeats = self.edit_turn(&token.session, |turn| {
            if turn.rounds.len() == CYCLE * (REPEATS + 1) {
                turn.rounds.remove(0);
            }
            turn.rounds.extend(turn.calls.as_ref().map(|calls| calls.digest));
            (1..=CYCLE).map(|length| repeats(&turn.rounds, length)).max().unwrap_or(0)
        })?;
        Ok(if repeats < REPEATS {
            Then::GoOn
        } else if SESSIONS.need(self, &token.session)?.awaits(token.job) {
            Then::Wait
        } else if repeats == REPEATS {
            result.push_str(
                "\n[Runtime] You keep repeating this call, and nothing changes. Do something else, or answer.",
            );
            Then::GoOn
        } else {
            Then::Fail(format!("the model repeated the same tool calls {repeats} times with the same results"))
        })
    }

    /// Answers a call that was in flight when its runner died. It is not run again.
    pub(super) fn give_up_call(&mut self, token: &Token) -> Result<()> {
        let digest = self.unanswered(&token.session)?.first().map(ToolCall::digest);
        self.edit_turn(&token.session, |turn| turn.doubtful.extend(digest))?;
        self.answer_calls(token, vec![ToolOutput::Error(OUTCOME_UNKNOWN.into())]).map(drop)
    }

    /// Answers all that a turn leaves unanswered.
    pub(super) fn close_calls(&mut self, key: &SessionKey, why: &str) -> Result<()> {
        let calls = self.unanswered(key)?;
        let (job, open) = self.edit_turn(key, |turn| (turn.job, turn.calls.take()))?;
        let mut state = open.map(|open| open.next);
        if let Some(CallState::Asked(approval)) = state {
            self.close_approval(approval, false, "clawcrew")?;
        }
        for call in calls {
            let text = match state.take() {
                Some(CallState::InFlight) => format!("{OUTCOME_UNKNOWN} ({why})"),
                _ => format!("Not run: {why}."),
            };
            let result = ToolResult { call_id: call.id, name: call.name, text, is_error: true, pictures: Vec::new() };
            self.append(key, Some(job.request), Body::Result(result))?;
        }
        Ok(())
    }

    fn unanswered(&self, key: &SessionKey) -> Result<Vec<ToolCall>> {
        let session = SESSIONS.need(self, key)?;
        let Some(open) = session.turn.and_then(|turn| turn.calls) else { return Ok(Vec::new()) };
        Ok(JOURNAL.need(self, &(session.number, open.entry))?.body.calls()[open.answered..].to_vec())
    }
}

/// How many times in a row `rounds` ends with the same `length` rounds.
fn repeats(rounds: &[u64], length: usize) -> usize {
    let mut cycles = rounds.rchunks_exact(length);
    cycles.next().map_or(0, |last| 1 + cycles.take_while(|cycle| *cycle == last).count())
}
