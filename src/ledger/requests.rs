//! Requests, from asking to their outcome, and what is posted to their chats.

use super::{LedgerError, Result, Txn, chats::outbox, deadlines, memos, plans, sessions, tasks};
use crate::{
    domain::*,
    notices::{Cause, RequestNotice},
    prompts::{Page, page},
    store::tables::{CHATS, MESSAGES, OPEN_REQUESTS, REQUEST_TASKS, REQUESTS, SESSIONS},
};

const WORDS: Page = page!("messages");
/// Who notices come from.
const RUNTIME: &str = "clawcrew";

pub(super) struct NewRequest {
    pub origin: Origin,
    pub title: String,
    /// The session that is asked, and what it is told.
    pub session: SessionKey,
    pub input: Input,
    /// The session that takes over what is out of scope.
    pub fallback: Option<SessionKey>,
    pub notify: Option<SessionKey>,
    pub hops: u32,
    pub began_with: Option<RequestId>,
    pub roles: Vec<String>,
}

pub(super) fn next_request(txn: &mut Txn) -> RequestId {
    txn.counters.request += 1;
    RequestId(txn.counters.request)
}

/// Opens a request and queues its first turn.
pub(super) fn ask(txn: &mut Txn, id: RequestId, new: NewRequest) -> Result<()> {
    let request = Request {
        fallback: new.fallback.map(|session| Fallback {
            session,
            input: new.input.clone(),
        }),
        notify: new.notify,
        hops: new.hops,
        began_with: new.began_with,
        roles: new.roles,
        ..Request::new(id, new.origin, new.title, new.session.clone(), txn.now.at)
    };
    let job = request.job();
    open_request(txn, request)?;
    sessions::enqueue(txn, &new.session, job, new.input)
}

/// Opens a request. It stays open until its session has nothing left to do or to wait for on its behalf.
pub(super) fn open_request(txn: &mut Txn, request: Request) -> Result<()> {
    let id = request.id;
    sessions::open_chat_session(txn, &request.session, &request.origin.address, request.origin.rehearsal)?;
    txn.put(&OPEN_REQUESTS, &(request.origin.address.clone(), id), id);
    txn.put(&REQUESTS, &id, request);
    Ok(())
}

/// Tells a request's chat what its agent could not. The request fails, unless tasks are still out.
pub(super) fn report_failure(txn: &mut Txn, id: RequestId, notice: impl Into<Notice>) -> Result<()> {
    let request = REQUESTS.need(txn, &id)?;
    let text = &word(txn, &request.origin.address, notice)?;
    let notice = ChatMessage {
        request: Some(id),
        files: request.files.clone(),
        ..new_notice(txn, text)
    };
    let seq = post(txn, &request.origin.address, notice)?;
    if SESSIONS.need(txn, &request.session)?.awaits(request.job()) {
        return Ok(());
    }
    end_request(txn, id, Ending::Failed, Some(seq), text)
}

/// Stops a request for an operator. Its chat is told.
pub fn cancel_request(txn: &mut Txn, id: RequestId, by: &str) -> Result<()> {
    match REQUESTS.get(txn, &id)? {
        None => Err(LedgerError::not_found(RequestNotice::Unknown { id })),
        Some(Request { outcome: Some(_), .. }) => Err(LedgerError::conflict(RequestNotice::AlreadyEnded { id })),
        Some(_) => sessions::interrupt(txn, id, &Cause::CancelledBy { by: by.into() }.into()),
    }
}

/// Ends a request and every task below it. Nothing of it wakes anybody afterwards.
pub(super) fn stop_request(txn: &mut Txn, id: RequestId, why: impl Into<Notice>) -> Result<()> {
    let why = &why.into();
    let request = REQUESTS.need(txn, &id)?;
    if request.outcome.is_none() {
        sessions::abandon(txn, &request.session, request.job(), why)?;
        sessions::note(
            txn,
            &request.session,
            WORDS.fill("stopped", &[("title", &request.title), ("why", why)]),
        )?;
        end_request(txn, id, Ending::Stopped, None, &why.to_string())?;
    }
    for task in REQUEST_TASKS.scan(&id).read(txn)? {
        tasks::withdraw(txn, task, why)?;
    }
    Ok(())
}

pub(super) fn end_request(
    txn: &mut Txn,
    id: RequestId,
    ending: Ending,
    message: Option<u64>,
    last_word: &str,
) -> Result<()> {
    let asked = REQUESTS.need(txn, &id)?;
    // An invocation may speak for a session that has never been opened.
    if let Some(session) = SESSIONS.get(txn, &asked.session)? {
        plans::drop_steps(txn, &session, asked.job())?;
    }
    let mut request = REQUESTS.need(txn, &id)?;
    if let Some(due) = request.progress_at.take() {
        deadlines::clear_timer(txn, due, &Timer::Progress(id));
    }
    request.outcome = Some(Outcome {
        ending,
        message,
        at: txn.now.at,
    });
    txn.delete(&OPEN_REQUESTS, &(request.origin.address.clone(), id));
    txn.put(&REQUESTS, &id, request.clone());
    if let Some(session) = request.notify.as_ref().filter(|session| **session != request.session) {
        sessions::open_chat_session(txn, session, &request.origin.address, request.origin.rehearsal)?;
        let (who, agent, title) = (&request.origin.sender.name, &request.agent, &request.title);
        let outcome = text::clip(last_word, 1000);
        sessions::note(
            txn,
            session,
            WORDS.fill(
                "asked directly",
                &[("who", who), ("agent", agent), ("title", title), ("outcome", &outcome)],
            ),
        )?;
    }
    for joined in &request.joined {
        // One that was cancelled by itself may be in the archive by now.
        if REQUESTS.get(txn, joined)?.is_some_and(|it| it.outcome.is_none()) {
            end_request(txn, *joined, ending, message, last_word)?;
        }
    }
    memos::remember_request(txn, &request, last_word);
    txn.emit(Event::Request(id));
    txn.sync();
    Ok(())
}

/// Passes a request that is not its agent's job to the chat's bound agent.
pub(super) fn hand_over(txn: &mut Txn, id: RequestId, fallback: Fallback, why: &str) -> Result<()> {
    let request = REQUESTS.need(txn, &id)?;
    let from = &request.agent;
    sessions::abandon(txn, &request.session, request.job(), Cause::PassedOn)?;
    sessions::open_chat_session(
        txn,
        &fallback.session,
        &request.origin.address,
        request.origin.rehearsal,
    )?;
    let to = fallback.session.agent();
    txn.edit(&REQUESTS, &id, |request| {
        (request.agent, request.session) = (to.clone(), fallback.session.clone());
        request.fallback = None;
    })?;
    let why = text::one_line(why, 300);
    let passed = RequestNotice::PassedOn {
        from: from.clone(),
        to,
        why: why.clone(),
    };
    tell(txn, &request, None, passed)?;
    let text = WORDS.fill(
        "passed on",
        &[("text", &fallback.input.text), ("from", from), ("why", &why)],
    );
    sessions::enqueue(txn, &fallback.session, request.job(), Input { text, ..fallback.input })
}

pub(super) fn new_message(txn: &Txn, kind: MessageKind, sender: &str, text: String) -> ChatMessage {
    let (at, sender) = (txn.now.at, sender.into());
    ChatMessage {
        seq: 0,
        at,
        kind,
        sender,
        text,
        files: Vec::new(),
        request: None,
        task: None,
        progress: false,
    }
}

fn new_notice(txn: &Txn, text: &str) -> ChatMessage {
    new_message(txn, MessageKind::Notice, RUNTIME, txn.config.redact(text))
}

/// A notice in the language of a chat.
pub(super) fn word(txn: &Txn, chat: &Address, notice: impl Into<Notice>) -> Result<String> {
    let language = super::language_of(txn, &txn.config, chat)?;
    Ok(notice.into().word(language))
}

/// A notice in the language of a request's chat, for text that may end up there, such as a report.
pub(super) fn word_for(txn: &Txn, request: RequestId, notice: impl Into<Notice>) -> Result<String> {
    word(txn, &REQUESTS.need(txn, &request)?.origin.address, notice)
}

/// A message that gives a chat a notice, for a caller that has something to add before it is posted.
pub(super) fn notice_for(txn: &Txn, chat: &Address, notice: impl Into<Notice>) -> Result<ChatMessage> {
    Ok(new_notice(txn, &word(txn, chat, notice)?))
}

/// Tells a chat something that belongs to no request.
pub(super) fn notify(txn: &mut Txn, chat: &Address, notice: impl Into<Notice>) -> Result<()> {
    let message = notice_for(txn, chat, notice)?;
    post(txn, chat, message).map(drop)
}

/// Tells a request's chat how its work is going.
pub(super) fn tell(txn: &mut Txn, request: &Request, task: Option<TaskId>, notice: impl Into<Notice>) -> Result<()> {
    let notice = ChatMessage {
        request: Some(request.id),
        task,
        progress: true,
        ..notice_for(txn, &request.origin.address, notice)?
    };
    post(txn, &request.origin.address, notice).map(drop)
}

/// Tells a request's chat something that must reach it whatever the platform.
pub(super) fn alert(txn: &mut Txn, request: &Request, task: Option<TaskId>, notice: impl Into<Notice>) -> Result<()> {
    let notice = ChatMessage {
        request: Some(request.id),
        task,
        ..notice_for(txn, &request.origin.address, notice)?
    };
    post(txn, &request.origin.address, notice).map(drop)
}

/// Adds a message to a chat's log, and gives its `seq`.
pub(super) fn post(txn: &mut Txn, address: &Address, message: ChatMessage) -> Result<u64> {
    let mut chat = load_chat(txn, address)?;
    chat.messages += 1;
    chat.updated = txn.now.at;
    let seq = chat.messages;
    txn.put(&CHATS, address, chat);
    outbox::send(txn, address, &message)?;
    txn.put(&MESSAGES, &(address.clone(), seq), ChatMessage { seq, ..message });
    txn.emit(Event::Message(address.clone(), seq));
    txn.sync();
    Ok(seq)
}

/// A chat's row, or a blank one.
pub(super) fn load_chat(txn: &Txn, address: &Address) -> Result<Chat> {
    let blank = || Chat {
        address: address.clone(),
        messages: 0,
        updated: txn.now.at,
        agent: None,
        language: None,
        sessions: Vec::new(),
    };
    Ok(CHATS.get(txn, address)?.unwrap_or_else(blank))
}
