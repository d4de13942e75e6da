//! Questions to people, of every kind. The wait is a row, so it survives restarts and holds no slot.
//!
//! A question is opened, asked in its request's chat, asked once more after a day, and closed once.

pub mod approvals;
pub mod asking;
pub mod gates;
pub(super) mod in_chat;
pub(super) mod suspension;

use super::{LedgerError, Result, Txn, calls, chats::outbox, deadlines, reaping, requests, sessions, tasks, waiting};
use crate::{
    domain::*,
    notices::QuestionNotice,
    store::tables::{CHAT_QUESTIONS, GATES, OPEN_QUESTIONS, QUESTIONS, REQUESTS, SESSIONS},
};

const REMIND_AFTER_MS: u64 = 24 * 3600 * 1000;
/// Who closes a question that nobody waits for any more.
const RUNTIME: &str = "clawcrew";

/// Stores a new question of the token's job. The caller then [posts](post) it.
fn open(txn: &mut Txn, token: &Token, kind: QuestionKind, text: &str, options: &[String]) -> Result<QuestionId> {
    txn.counters.approval += 1;
    let id = QuestionId(txn.counters.approval);
    let question = Question {
        id,
        kind,
        session: token.session.clone(),
        agent: token.session.agent(),
        job: token.job,
        chat: REQUESTS.need(txn, &token.job.request)?.origin.address,
        text: txn.config.redact(text),
        options: options.iter().map(|option| txn.config.redact(option)).collect(),
        asked: txn.now.at,
        posts: Vec::new(),
        remind_at: None,
        reminded: false,
        decision: None,
    };
    track(txn, &question)?;
    txn.put(&QUESTIONS, &id, question);
    txn.put(&OPEN_QUESTIONS, &id, id);
    txn.emit(Event::Question(id));
    move_reminder(txn, id, Some(txn.now.uptime + REMIND_AFTER_MS))?;
    Ok(id)
}

fn track(txn: &mut Txn, question: &Question) -> Result<()> {
    let pending = PendingAnswer {
        question: question.id,
        job: question.job,
        suspended: None,
        decided: false,
    };
    txn.put(&CHAT_QUESTIONS, &(question.chat.clone(), question.id), question.id);
    txn.edit(&SESSIONS, &question.session, |session| session.questions.push(pending))
}

/// Asks a question in its chat.
fn post(txn: &mut Txn, id: QuestionId) -> Result<()> {
    let question = QUESTIONS.need(txn, &id)?;
    let again = question.reminded.then_some(QuestionNotice::StillWaiting { id });
    let notice = Notice::lines(again.into_iter().chain([wording(txn, &question)?]));
    let message = ChatMessage {
        request: Some(question.job.request),
        task: question.job.task,
        ..requests::notice_for(txn, &question.chat, notice)?
    };
    let seq = requests::post(txn, &question.chat, message)?;
    if question.chat.is_built_in() {
        return note_post(txn, id, seq.to_string());
    }
    outbox::mark_as_question(txn, &question.chat, id)
}

fn wording(txn: &Txn, question: &Question) -> Result<QuestionNotice> {
    let (id, agent, text) = (question.id, question.agent.clone(), question.text.clone());
    Ok(match question.kind {
        QuestionKind::Approval => QuestionNotice::NeedsApproval { id, agent, text },
        QuestionKind::Gate | QuestionKind::Input => gates::wording(question, GATES.need(txn, &id)?),
        QuestionKind::Ask => {
            let options = (1..).zip(&question.options).map(|(n, it)| format!("\n{n}. {it}"));
            let text = text + &String::from_iter(options);
            QuestionNotice::Asks { id, agent, text }
        }
    })
}

/// Remembers the id of a message that asks a question, so that a reply to it answers.
pub(super) fn note_post(txn: &mut Txn, id: QuestionId, post: String) -> Result<()> {
    if OPEN_QUESTIONS.get(txn, &id)?.is_none() {
        return Ok(());
    }
    txn.edit(&QUESTIONS, &id, |question| question.posts.push(post))
}

/// Has a turn wait at its next call until the question is decided.
fn park(txn: &mut Txn, token: &Token, id: QuestionId) -> Result<()> {
    calls::set_call_state(txn, &token.session, CallState::Asked(id))?;
    sessions::revoke_ticket(txn, &token.session)?;
    tasks::set_state(txn, token.job.task, TaskState::Waiting)?;
    // Other work may be queued behind the turn already.
    txn.to_advance.push(token.session.clone());
    wait_for_people(txn, &token.session, token.job)
}

/// Says which question an idle job waits for, if any. Its task's clock stands still meanwhile.
pub(super) fn wait_for_people(txn: &mut Txn, key: &SessionKey, job: Job) -> Result<()> {
    let session = SESSIONS.need(txn, key)?;
    let first = session.questions.iter().find(|it| it.job == job && !it.decided);
    deadlines::set_held(txn, job.task, first.is_some())?;
    let Some(first) = first else { return Ok(()) };
    let question = QUESTIONS.need(txn, &first.question)?;
    let on = WaitingOn::Person {
        question: question.id,
        takes_text: question.kind.takes_text(),
        summary: text::one_line(&question.text, 200),
    };
    waiting::set(txn, job, Some(on))
}

/// A question that can still be decided.
fn undecided(txn: &Txn, id: QuestionId) -> Result<Question> {
    let missing = || LedgerError::not_found(QuestionNotice::NoSuchQuestion { id });
    let question = QUESTIONS.get(txn, &id)?.ok_or_else(missing)?;
    let Some(Decision { approved, by, .. }) = question.decision else {
        return Ok(question);
    };
    Err(LedgerError::conflict(match question.kind {
        QuestionKind::Ask if approved => QuestionNotice::AlreadyAnswered { id, by },
        QuestionKind::Ask => QuestionNotice::NoLongerAsked { id },
        _ => QuestionNotice::AlreadyUsed { id, by, approved },
    }))
}

fn decision(txn: &Txn, approved: bool, by: &str) -> Decision {
    Decision {
        approved,
        by: by.into(),
        at: txn.now.at,
        answer: None,
    }
}

/// Records the decision. A turn that has made way is due to go on; the caller wakes any other job.
fn close(txn: &mut Txn, id: QuestionId, decision: Decision) -> Result<Question> {
    move_reminder(txn, id, None)?;
    txn.delete(&OPEN_QUESTIONS, &id);
    txn.emit(Event::Question(id));
    let question = txn.edit(&QUESTIONS, &id, |question| {
        question.decision = Some(decision);
        question.clone()
    })?;
    txn.delete(&CHAT_QUESTIONS, &(question.chat.clone(), id));
    txn.edit(&SESSIONS, &question.session, |session| {
        session.questions.retain_mut(|pending| {
            pending.decided |= pending.question == id;
            !pending.decided || pending.suspended.is_some()
        })
    })?;
    if matches!(waiting::get(txn, question.job)?, Some(WaitingOn::Person { question, .. }) if question == id) {
        waiting::set(txn, question.job, None)?;
    }
    reaping::watch(txn, question.job.request)?;
    Ok(question)
}

/// Closes a question whose answer nobody waits for any more, unless it is closed.
pub(super) fn withdraw(txn: &mut Txn, id: QuestionId) -> Result<()> {
    if OPEN_QUESTIONS.get(txn, &id)?.is_some() {
        close(txn, id, decision(txn, false, RUNTIME))?;
    }
    Ok(())
}

/// Drops all that a job has asked, and its turn if that has made way.
pub(super) fn abandon(txn: &mut Txn, session: &Session, job: Job) -> Result<()> {
    for pending in session.questions.iter().filter(|pending| pending.job == job) {
        withdraw(txn, pending.question)?;
        if let Some(turn) = &pending.suspended {
            txn.effects.push(Effect::Abort(session.agent.clone(), turn.id));
            txn.edit(&SESSIONS, &session.key, |it| it.questions.retain(|it| it.job != job))?;
        }
    }
    Ok(())
}

/// Says yes or no to a question of any kind, once. The caller has checked that `by` is entitled to.
pub fn decide(txn: &mut Txn, id: QuestionId, approved: bool, by: &str) -> Result<Question> {
    match undecided(txn, id)?.kind {
        QuestionKind::Gate | QuestionKind::Input => gates::answer_gate(txn, id, approved, None, &Sender::named(by)),
        QuestionKind::Ask if approved => Err(LedgerError::invalid(QuestionNotice::NeedsWords { id })),
        QuestionKind::Ask | QuestionKind::Approval => suspension::go_on(txn, id, decision(txn, approved, by)),
    }
}

fn move_reminder(txn: &mut Txn, id: QuestionId, due: Option<u64>) -> Result<()> {
    let before = txn.edit(&QUESTIONS, &id, |it| std::mem::replace(&mut it.remind_at, due))?;
    before.inspect(|due| deadlines::clear_timer(txn, *due, &Timer::Remind(id)));
    due.inspect(|due| deadlines::set_timer(txn, *due, Timer::Remind(id)));
    Ok(())
}

/// A question's timer. While `rehearsing`, a real one is left to the next start.
pub(super) fn remind(txn: &mut Txn, id: QuestionId) -> Result<()> {
    move_reminder(txn, id, None)?;
    let request = QUESTIONS.need(txn, &id)?.job.request;
    if txn.config.holds_back(&REQUESTS.need(txn, &request)?.origin) {
        return Ok(());
    }
    txn.edit(&QUESTIONS, &id, |question| question.reminded = true)?;
    post(txn, id)
}

/// At a start. Timers run on uptime, but a person's day also passes while the service is down.
pub fn catch_up(txn: &mut Txn) -> Result<()> {
    for id in OPEN_QUESTIONS.scan(&()).read(txn)? {
        let question = QUESTIONS.need(txn, &id)?;
        adopt(txn, &question)?;
        let waited = txn.now.at.duration_since(question.asked).as_millis().max(0) as u64;
        let due = txn.now.uptime + REMIND_AFTER_MS.saturating_sub(waited);
        // A quick restart calls for no write.
        if !question.reminded && question.remind_at.is_none_or(|planned| due + 60_000 < planned) {
            move_reminder(txn, id, Some(due))?;
        }
    }
    Ok(())
}

/// A question from an older store has no kind, and neither its session nor its job knows of it.
fn adopt(txn: &mut Txn, question: &Question) -> Result<()> {
    let (id, session) = (question.id, SESSIONS.need(txn, &question.session)?);
    if session.questions.iter().any(|pending| pending.question == id) {
        return Ok(());
    }
    if let Some(gate) = GATES.get(txn, &id)? {
        txn.edit(&QUESTIONS, &id, |question| question.kind = gates::kind_of(&gate))?;
    }
    track(txn, question)?;
    txn.to_advance.push(session.key.clone());
    if session.turn.is_none_or(|turn| turn.ticket.is_none()) {
        wait_for_people(txn, &question.session, question.job)?;
    }
    Ok(())
}
