//! Tool calls: each gets exactly one result, and a ledger action commits together with its own.

use super::{
    LedgerError, Result, Txn, answers, background, briefing, checks, delegate, forward, history, limits, plans,
    questions, runs, schedules, sessions, steering, tasks, turns,
};
use crate::{
    domain::*,
    notices::Cause,
    notices::Unit,
    prompts::{Page, page},
    store::tables::{JOURNAL, SESSIONS},
};

const WORDS: Page = page!("calls");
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
    /// The call gets its result when a person has answered.
    Park,
    Report(Box<Report>),
    Fail(Notice),
}

/// Why an action is not taken. A model is also told what to do instead; a person whose workflow asked for it is not.
pub(super) struct Refused {
    why: Notice,
    advice: String,
}

impl Refused {
    pub(super) fn new(why: impl Into<Notice>) -> Self {
        Self {
            why: why.into(),
            advice: String::new(),
        }
    }

    pub(super) fn advise(self, advice: impl Into<String>) -> Self {
        let advice = advice.into();
        Self { advice, ..self }
    }

    pub(super) fn for_model(&self) -> String {
        let why = self.why.to_string();
        let gap = if why.contains('\n') { '\n' } else { ' ' };
        format!("{why}{gap}{}", self.advice).trim_end().into()
    }
}

impl From<Refused> for Applied {
    fn from(refused: Refused) -> Self {
        Self::error(refused.for_model())
    }
}

impl From<Refused> for LedgerError {
    fn from(refused: Refused) -> Self {
        Self::invalid(refused.why)
    }
}

impl Applied {
    pub(super) fn ok(text: String) -> Self {
        Self {
            text,
            is_error: false,
            then: Then::GoOn,
        }
    }

    pub(super) fn error(text: String) -> Self {
        Self {
            text,
            is_error: true,
            then: Then::GoOn,
        }
    }

    pub(super) fn into_result(self) -> Result<String, String> {
        if self.is_error { Err(self.text) } else { Ok(self.text) }
    }

    pub(super) fn parked() -> Self {
        Self {
            then: Then::Park,
            ..Self::ok(String::new())
        }
    }

    pub(super) fn reported(text: String, report: Report) -> Self {
        Self {
            then: Then::Report(report.into()),
            ..Self::ok(text)
        }
    }

    pub(super) fn is_error(&self) -> bool {
        self.is_error
    }

    pub(super) fn waiting(text: String) -> Self {
        Self {
            text,
            is_error: false,
            then: Then::Wait,
        }
    }
}

/// Marks the next call as started. After this commit it may change the outside world.
pub fn begin_call(txn: &mut Txn, token: &Token) -> Result<()> {
    turns::resume(txn, token)?;
    txn.sync();
    set_call_state(txn, &token.session, CallState::InFlight)
}

pub(super) fn set_call_state(txn: &mut Txn, key: &SessionKey, state: CallState) -> Result<()> {
    turns::edit_turn(txn, key, |turn| turn.calls.as_mut().map(|calls| calls.next = state))?.ok_or(LedgerError::Stale)
}

/// Gives the next calls their results, in order. Gives the turn if it goes on.
pub fn answer(txn: &mut Txn, token: &Token, outputs: Vec<ToolOutput>) -> Result<Option<Turn>> {
    turns::held_turn(txn, token)?;
    answer_calls(txn, token, outputs)
}

pub(super) fn answer_calls(txn: &mut Txn, token: &Token, outputs: Vec<ToolOutput>) -> Result<Option<Turn>> {
    let calls = unanswered(txn, &token.session)?;
    if outputs.len() > calls.len() {
        return Err(LedgerError::Stale);
    }
    if SESSIONS.need(txn, &token.session)?.turn.is_some_and(|turn| turn.checks) {
        let (call, output) = calls
            .first()
            .zip(outputs.into_iter().next())
            .ok_or(LedgerError::Stale)?;
        return checks::judge(txn, token, call, output).map(|()| None);
    }
    let mut layout = plans::Layout::of(&calls, &outputs);
    let last = calls.len().saturating_sub(1);
    for (index, (call, output)) in calls.into_iter().zip(outputs).enumerate() {
        let (mut applied, pictures) = match output {
            ToolOutput::Text(text) => (Applied::ok(text), Vec::new()),
            ToolOutput::Pictures(text, pictures) => (Applied::ok(text), pictures),
            ToolOutput::Error(text) => (Applied::error(text), Vec::new()),
            ToolOutput::Action(action) => match layout.apply(txn, token, index)? {
                Some(step) => (step, Vec::new()),
                None => (act(txn, token, action)?, Vec::new()),
            },
        };
        if matches!(applied.then, Then::Park) {
            return Ok(None);
        }
        let yields = count_answer(txn, token, &call, &applied, &pictures)?;
        if index == last && matches!(applied.then, Then::GoOn | Then::Wait) {
            applied.then = if yields {
                Then::Wait
            } else {
                guard_round(txn, token, &mut applied.text)?
            };
            turns::edit_turn(txn, &token.session, |turn| turn.calls = None)?;
            if matches!(applied.then, Then::GoOn)
                && let Some(endings) = background::take_endings(txn, &token.session, token.job)?
            {
                applied.text = format!("{}\n{endings}", applied.text);
            }
        }
        let Applied { text, is_error, then } = applied;
        let result = ToolResult {
            call_id: call.id,
            name: call.name,
            text,
            is_error,
            pictures,
        };
        sessions::append(txn, &token.session, Some(token.job.request), Body::Result(result))?;
        match then {
            Then::Wait if index == last => turns::wait(txn, token)?,
            Then::GoOn | Then::Wait | Then::Park => continue,
            Then::Report(report) => turns::conclude_with(txn, token, *report)?,
            Then::Fail(why) => turns::fail(txn, token, &why)?,
        }
        return Ok(None);
    }
    limits::look_ahead(txn, token)
}

pub(super) fn act(txn: &mut Txn, token: &Token, mut action: Action) -> Result<Applied> {
    let problems = forward::into_action(txn, token, &mut action)?;
    if !problems.is_empty() {
        return Ok(Applied::error(problems.join("\n")));
    }
    match action {
        Action::Delegate(delegation) => match steering::from_requester(txn, token, &delegation)? {
            Some(passed_on) => Ok(passed_on),
            None => delegate::delegate(txn, token, delegation),
        },
        Action::Report(_) | Action::Ask(_) if steering::has_unread(txn, token)? => Ok(steering::read_first()),
        Action::Ask(ask) => questions::asking::ask(txn, token, ask),
        Action::Report(report) => Ok(Applied::reported(WORDS.part("reported").into(), report)),
        Action::BadReport(flaw) => {
            let repairs = turns::edit_turn(txn, &token.session, |turn| {
                turn.repairs += 1;
                turn.repairs
            })?;
            let then = if repairs > 1 {
                Then::Fail(Unit::detailed(Cause::BadReport, Notice::verbatim(&flaw)))
            } else {
                Then::GoOn
            };
            Ok(Applied {
                then,
                ..Applied::error(WORDS.fill("report refused", &[("flaw", &flaw)]))
            })
        }
        Action::Background(action) => background::act_on_background(txn, token, action),
        Action::Remark(speech) => answers::remark(txn, token, speech),
        Action::Run(run) => runs::run_for_agent(txn, token, *run),
        Action::Schedule(action) => schedules::schedule_for_agent(txn, token, action),
        Action::ListTasks => Ok(Applied::ok(briefing::task_list(
            txn,
            &SESSIONS.need(txn, &token.session)?,
        )?)),
        Action::ShowTask { id, offset } => history::show(txn, token, JournalPath::Task(id), offset),
        Action::ShowEntry { path, offset } => history::show(txn, token, path, offset),
        Action::CancelTask(id) => Ok(match tasks::own_task(txn, token, id)? {
            Ok(task) if task.state.is_open() => {
                tasks::cancel_own(txn, token, &task)?;
                Applied::ok(briefing::WORDS.fill("cancelled", &[("id", &id)]))
            }
            Ok(task) => Applied::error(briefing::WORDS.fill("already ended", &[("id", &id), ("state", &task.state)])),
            Err(refusal) => refusal,
        }),
    }
}

/// Counts one result. Says whether every result of the round so far lets the turn end and wait.
fn count_answer(
    txn: &mut Txn,
    token: &Token,
    call: &ToolCall,
    applied: &Applied,
    pictures: &[FileRef],
) -> Result<bool> {
    let pictures = pictures.iter().map(|picture| picture.sha256.as_str());
    let digest = text::digest(
        [call.name.as_str(), &call.arguments, &applied.text]
            .into_iter()
            .chain(pictures),
    );
    let yields = turns::edit_turn(txn, &token.session, |turn| {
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
fn guard_round(txn: &mut Txn, token: &Token, result: &mut String) -> Result<Then> {
    let repeats = turns::edit_turn(txn, &token.session, |turn| {
        if turn.rounds.len() == CYCLE * (REPEATS + 1) {
            turn.rounds.remove(0);
        }
        turn.rounds.extend(turn.calls.as_ref().map(|calls| calls.digest));
        (1..=CYCLE)
            .map(|length| repeats(&turn.rounds, length))
            .max()
            .unwrap_or(0)
    })?;
    Ok(if repeats < REPEATS {
        Then::GoOn
    } else if SESSIONS.need(txn, &token.session)?.awaits(token.job) {
        Then::Wait
    } else if repeats == REPEATS {
        result.extend(["\n", WORDS.part("repeating")]);
        Then::GoOn
    } else {
        Then::Fail(Cause::Repeating { times: repeats }.into())
    })
}

/// Answers a call that was in flight when its runner died. It is not run again.
pub(super) fn give_up_call(txn: &mut Txn, token: &Token) -> Result<()> {
    let digest = unanswered(txn, &token.session)?.first().map(ToolCall::digest);
    turns::edit_turn(txn, &token.session, |turn| turn.doubtful.extend(digest))?;
    answer_calls(
        txn,
        token,
        vec![ToolOutput::Error(WORDS.part("outcome unknown").into())],
    )
    .map(drop)
}

/// Answers all that a turn leaves unanswered.
pub(super) fn close_calls(txn: &mut Txn, key: &SessionKey, why: &str) -> Result<()> {
    let calls = unanswered(txn, key)?;
    let (job, open) = turns::edit_turn(txn, key, |turn| (turn.job, turn.calls.take()))?;
    let mut state = open.map(|open| open.next);
    if let Some(CallState::Asked(question)) = state {
        questions::withdraw(txn, question)?;
    }
    for call in calls {
        let text = match state.take() {
            Some(CallState::InFlight) => format!("{} ({why})", WORDS.part("outcome unknown")),
            _ => WORDS.fill("not run", &[("why", &why)]),
        };
        let result = ToolResult {
            call_id: call.id,
            name: call.name,
            text,
            is_error: true,
            pictures: Vec::new(),
        };
        sessions::append(txn, key, Some(job.request), Body::Result(result))?;
    }
    Ok(())
}

pub(super) fn unanswered(txn: &Txn, key: &SessionKey) -> Result<Vec<ToolCall>> {
    let session = SESSIONS.need(txn, key)?;
    let Some(open) = session.turn.and_then(|turn| turn.calls) else {
        return Ok(Vec::new());
    };
    Ok(JOURNAL.need(txn, &(session.number, open.entry))?.body.calls()[open.answered..].to_vec())
}

/// How many times in a row `rounds` ends with the same `length` rounds.
fn repeats(rounds: &[u64], length: usize) -> usize {
    let mut cycles = rounds.rchunks_exact(length);
    cycles
        .next()
        .map_or(0, |last| 1 + cycles.take_while(|cycle| *cycle == last).count())
}
