//! Messages for work that is under way.
//!
//! A message waits in its task's session. When the runner next asks to call a model or to start a command, the message
//! is journaled instead, and the turn gets a new ticket. So every kind of runner reads it as it would after a restart.

pub(super) mod in_chat;
pub(super) mod joining;

use super::{LedgerError, Result, Txn, briefing, calls, calls::Applied, questions, requests, sessions, tasks, turns};
use crate::{
    config::Redact,
    domain::*,
    notices::SteeringNotice,
    prompts::{Page, page},
    store::tables::{REQUESTS, SESSIONS, TASKS},
};

const WORDS: Page = page!("steering");
/// Messages that one task may have yet to read.
const MAX_UNREAD: usize = 20;

/// A person's message for an open task. The caller has checked that they may direct it.
pub fn steer(txn: &mut Txn, id: TaskId, person: &str, input: Input) -> Result<SteerDelivery> {
    txn.check_disk(txn.config.limits.min_free_bytes)?;
    let task = tasks::known_task(txn, id)?;
    if let Some(why) = refusal(txn, &task)? {
        return Err(LedgerError::conflict(why));
    }
    send(txn, &task, Some(person.into()), input)
}

fn refusal(txn: &Txn, task: &Task) -> Result<Option<SteeringNotice>> {
    let id = task.id;
    Ok(if !task.state.is_open() {
        Some(SteeringNotice::HasEnded { id })
    } else if matches!(task.kind, TaskKind::Run | TaskKind::Prompt) {
        Some(SteeringNotice::TakesNoMessages { id })
    } else {
        let unread = SESSIONS.need(txn, &task.session)?.steering;
        let count = unread.iter().filter(|steer| steer.job == task.job()).count();
        (count >= MAX_UNREAD).then_some(SteeringNotice::TooManyUnread { id, count })
    })
}

fn send(txn: &mut Txn, task: &Task, person: Option<String>, mut input: Input) -> Result<SteerDelivery> {
    txn.sync();
    let delivery = delivery_to(txn, task);
    input.redact(&txn.config);
    let job = task.job();
    let steer = Steer { job, person, input };
    if let SteerDelivery::AsAnswer(question) = delivery {
        let by = Sender::named(&describe(task, &steer).0);
        questions::asking::answer(txn, question, steer.input.clone(), &by)?;
        return note_delivery(txn, task, &steer).map(|()| delivery);
    }
    txn.edit(&SESSIONS, &task.session, |it| it.steering.push(steer))?;
    txn.to_advance.push(task.session.clone());
    Ok(delivery)
}

fn delivery_to(txn: &Txn, task: &Task) -> SteerDelivery {
    match task.waiting_on {
        Some(WaitingOn::Person {
            question, takes_text, ..
        }) => match takes_text {
            true => SteerDelivery::AsAnswer(question),
            false => SteerDelivery::AfterApproval(question),
        },
        _ if task.opening == 0 => SteerDelivery::AtStart,
        _ if task.state == TaskState::Running && is_program(txn, &task.agent) => SteerDelivery::AfterProgram,
        _ => SteerDelivery::BeforeNextStep,
    }
}

fn is_program(txn: &Txn, agent: &AgentId) -> bool {
    let agent = txn.config.agents.get(agent);
    agent.is_some_and(|agent| agent.runtime.program().is_some())
}

/// What the sender of a message is told.
pub fn receipt(id: TaskId, delivery: SteerDelivery) -> SteeringNotice {
    match delivery {
        SteerDelivery::BeforeNextStep => SteeringNotice::BeforeNextStep { id },
        SteerDelivery::AtStart => SteeringNotice::AtStart { id },
        SteerDelivery::AfterApproval(question) => SteeringNotice::AfterApproval { id, question },
        SteerDelivery::AfterProgram => SteeringNotice::AfterProgram { id },
        SteerDelivery::AsAnswer(question) => SteeringNotice::AsAnswer { id, question },
    }
}

/// `sessions_send` to an open task of the caller's. None if it is to be a task of its own.
pub(super) fn from_requester(txn: &mut Txn, token: &Token, delegation: &Delegation) -> Result<Option<Applied>> {
    let Some(task) = open_target(txn, token, &delegation.to)? else {
        return Ok(None);
    };
    let asking = REQUESTS.need(txn, &token.job.request)?.origin;
    if task.request != token.job.request && !asking.may_steer(&REQUESTS.need(txn, &task.request)?.origin) {
        return Ok(Some(Applied::error(WORDS.fill("not theirs", &[("id", &task.id)]))));
    }
    if let Some(why) = refusal(txn, &task)? {
        return Ok(Some(Applied::error(format!("{why}."))));
    }
    let input = briefing::with_files(delegation.text.clone(), &task.id.to_string(), &delegation.files);
    let delivery = send(txn, &task, None, input)?;
    let text = WORDS.fill("passed on", &[("when", &receipt(task.id, delivery))]);
    let is_awaited = !task.detached && (task.request, task.parent) == (token.job.request, token.job.task);
    Ok(Some(if is_awaited {
        Applied::waiting(text)
    } else {
        Applied::ok(text)
    }))
}

fn open_target(txn: &Txn, token: &Token, to: &Target) -> Result<Option<Task>> {
    let task = match to {
        Target::Task(id) => TASKS.get(txn, id)?,
        Target::Session(key) => {
            let pending = SESSIONS.need(txn, &token.session)?.pending;
            let open = pending.iter().filter(|it| it.state == PendingState::Open);
            let open = briefing::load(txn, open.map(|it| it.task))?;
            // A session that goes on takes one task after another, so only a spawned one stands for its task.
            open.into_iter()
                .find(|it| it.session == *key && it.kind == TaskKind::Spawn)
        }
        Target::Spawn(_) | Target::Agent(_) => None,
    };
    Ok(task.filter(|task| task.owner == token.session && task.state.is_open()))
}

pub(super) fn has_unread(txn: &Txn, token: &Token) -> Result<bool> {
    Ok(token.job.task.is_some() && SESSIONS.need(txn, &token.session)?.has_steering(token.job))
}

/// Gives a turn the messages that wait for it, in place of its next step. If it did, the runner's token is spent.
pub(super) fn interject(txn: &mut Txn, token: &Token) -> Result<bool> {
    let session = SESSIONS.need(txn, &token.session)?;
    if session.steering.is_empty() && session.queued == 0 {
        return Ok(false);
    }
    let turn = turns::held_turn(txn, token)?;
    // What an operator has approved runs, and the calls that stand for a check or for a program are no model's.
    let is_bound = |calls: &OpenCalls| calls.next != CallState::Ready || is_program(txn, &session.agent);
    if turn.checks || turn.calls.as_ref().is_some_and(is_bound) {
        return Ok(false);
    }
    let inputs = match token.job.task {
        Some(_) => Vec::from_iter(take(txn, &session.key, token.job)?),
        None => joining::take(txn, &session, &turn)?,
    };
    if inputs.is_empty() {
        return Ok(false);
    }
    go_on_with(txn, token, inputs).map(|()| true)
}

/// Keeps a task open whose agent has answered without having read a message. Says whether it did.
pub(super) fn defer_answer(txn: &mut Txn, token: &Token) -> Result<bool> {
    if !has_unread(txn, token)? {
        return Ok(false);
    }
    let inputs = take(txn, &token.session, token.job)?.map(|input| Input {
        advice: Some(WORDS.part("answer again").into()),
        ..input
    });
    go_on_with(txn, token, Vec::from_iter(inputs)).map(|()| true)
}

/// The result of a report or a question that was made without having read a message.
pub(super) fn read_first() -> Applied {
    Applied::error(page!("calls").fill("not run", &[("why", &WORDS.part("read first"))]))
}

fn go_on_with(txn: &mut Txn, token: &Token, inputs: Vec<Input>) -> Result<()> {
    let key = &token.session;
    calls::close_calls(txn, key, WORDS.part("read first"))?;
    for input in inputs {
        sessions::append(txn, key, Some(token.job.request), Body::Input(input))?;
    }
    turns::edit_turn(txn, key, |turn| {
        turn.attempt += 1;
        turn.deaths = 0;
    })?;
    sessions::revoke_ticket(txn, key)?;
    sessions::issue_ticket(txn, key)
}

/// The job that a message wakes an idle session for, because it only waits for tasks of its own, and what it is told.
pub(super) fn due(txn: &mut Txn, session: &Session) -> Result<Option<(Job, Input)>> {
    let mut jobs = session.steering.iter().map(|steer| steer.job);
    match jobs.find(|job| session.awaits(*job) && !session.is_suspended(*job)) {
        Some(job) => Ok(reopen(txn, &session.key, job)?.map(|input| (job, input))),
        None => Ok(None),
    }
}

/// The unread messages of a task that has no turn. A result that it has submitted is outdated by them.
pub(super) fn reopen(txn: &mut Txn, key: &SessionKey, job: Job) -> Result<Option<Input>> {
    let (Some(id), Some(mut input)) = (job.task, take(txn, key, job)?) else {
        return Ok(None);
    };
    if TASKS.need(txn, &id)?.acceptance.submitted.is_some() {
        input.advice = Some(WORDS.part("answer again").into());
    }
    Ok(Some(input))
}

fn remove(txn: &mut Txn, key: &SessionKey, job: Job) -> Result<Vec<Steer>> {
    if !SESSIONS.need(txn, key)?.has_steering(job) {
        return Ok(Vec::new());
    }
    txn.edit(&SESSIONS, key, |it| {
        it.steering.extract_if(.., |it| it.job == job).collect()
    })
}

/// A task's unread messages as one input. Its chat is told that they have been delivered.
fn take(txn: &mut Txn, key: &SessionKey, job: Job) -> Result<Option<Input>> {
    let (Some(id), steers) = (job.task, remove(txn, key, job)?) else {
        return Ok(None);
    };
    if steers.is_empty() {
        return Ok(None);
    }
    let task = TASKS.need(txn, &id)?;
    let mut texts = Vec::new();
    let mut files = Vec::new();
    for steer in steers {
        note_delivery(txn, &task, &steer)?;
        let (from, _) = describe(&task, &steer);
        texts.push(WORDS.fill("message", &[("id", &id), ("from", &from), ("text", &steer.input.text)]));
        super::amendments::add_message(txn, id, &from, &steer.input)?;
        files.extend(steer.input.files);
    }
    Ok(Some(Input {
        files,
        ..texts.join("\n").into()
    }))
}

/// Says in a task's timeline and in its chat that it has got a message.
fn note_delivery(txn: &mut Txn, task: &Task, steer: &Steer) -> Result<()> {
    let (id, (from, summary)) = (task.id, describe(task, steer));
    tasks::mark(txn, Some(id), MarkKind::Steered, &format!("{from}: {summary}"))?;
    let request = REQUESTS.need(txn, &task.request)?;
    let notice = SteeringNotice::Delivered { id, from, summary };
    match steer.person {
        Some(_) => requests::alert(txn, &request, Some(id), notice),
        None => requests::tell(txn, &request, Some(id), notice),
    }
}

/// Who sent it, and its start.
fn describe(task: &Task, steer: &Steer) -> (String, String) {
    let from = match &steer.person {
        Some(name) => text::one_line(name, 60),
        None => task.owner.agent().to_string(),
    };
    (from, text::one_line(&steer.input.text, 80))
}

/// A task ends. What it has not read goes to its requester in its report, and its chat is told.
pub(super) fn return_unread(txn: &mut Txn, task: &Task, report: &mut Report) -> Result<()> {
    for steer in remove(txn, &task.session, task.job())? {
        let (id, (from, summary)) = (task.id, describe(task, &steer));
        let unread = SteeringNotice::Unread {
            from: from.clone(),
            text: steer.input.text,
        };
        report.anomalies.push(requests::word_for(txn, task.request, unread)?);
        let request = REQUESTS.need(txn, &task.request)?;
        requests::alert(
            txn,
            &request,
            Some(id),
            SteeringNotice::NotDelivered { id, from, summary },
        )?;
    }
    Ok(())
}
