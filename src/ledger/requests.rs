//! Requests, from asking to their outcome, and what is posted to their chats.

use super::{LedgerError, Result, Txn};
use crate::{
    domain::*,
    store::tables::{CHATS, MESSAGES, OPEN_REQUESTS, REQUEST_TASKS, REQUESTS, SESSIONS},
};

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

impl Txn {
    pub(super) fn next_request(&mut self) -> RequestId {
        self.counters.request += 1;
        RequestId(self.counters.request)
    }

    /// Opens a request and queues its first turn.
    pub(super) fn ask(&mut self, id: RequestId, new: NewRequest) -> Result<()> {
        let request = Request {
            fallback: new.fallback.map(|session| Fallback { session, input: new.input.clone() }),
            notify: new.notify,
            hops: new.hops,
            began_with: new.began_with,
            roles: new.roles,
            ..Request::new(id, new.origin, new.title, new.session.clone(), self.now.at)
        };
        let job = request.job();
        self.open_request(request)?;
        self.enqueue(&new.session, job, new.input)
    }

    /// Opens a request. It stays open until its session has nothing left to do or to wait for on its behalf.
    pub(super) fn open_request(&mut self, request: Request) -> Result<()> {
        let id = request.id;
        self.open_chat_session(&request.session, &request.origin.address, request.origin.rehearsal)?;
        self.put(&OPEN_REQUESTS, &(request.origin.address.clone(), id), id);
        self.put(&REQUESTS, &id, request);
        Ok(())
    }

    /// Tells a request's chat what its agent could not. The request fails, unless tasks are still out.
    pub(super) fn report_failure(&mut self, id: RequestId, text: &str) -> Result<()> {
        let request = REQUESTS.need(self, &id)?;
        let notice = ChatMessage { request: Some(id), files: request.files.clone(), ..self.notice(text) };
        let seq = self.post(&request.origin.address, notice)?;
        if SESSIONS.need(self, &request.session)?.awaits(request.job()) {
            return Ok(());
        }
        self.end_request(id, Ending::Failed, Some(seq), text)
    }

    /// Stops a request for an operator. Its chat is told.
    pub fn cancel_request(&mut self, id: RequestId, by: &str) -> Result<()> {
        match REQUESTS.get(self, &id)? {
            None => Err(LedgerError::NotFound(format!("there is no request {id} in the store"))),
            Some(Request { outcome: Some(_), .. }) => Err(LedgerError::Conflict(format!("{id} has already ended"))),
            Some(_) => self.interrupt(id, &format!("{by} cancelled it")),
        }
    }

    /// Ends a request and every task below it. Nothing of it wakes anybody afterwards.
    pub(super) fn stop_request(&mut self, id: RequestId, why: &str) -> Result<()> {
        let request = REQUESTS.need(self, &id)?;
        if request.outcome.is_none() {
            self.abandon(&request.session, request.job(), why)?;
            self.note(&request.session, format!("\"{}\" was stopped ({why}). Do not go on with it.", request.title))?;
            self.end_request(id, Ending::Stopped, None, why)?;
        }
        for task in REQUEST_TASKS.scan(&id).read(self)? {
            self.withdraw(task, why)?;
        }
        Ok(())
    }

    pub(super) fn end_request(
        &mut self,
        id: RequestId,
        ending: Ending,
        message: Option<u64>,
        last_word: &str,
    ) -> Result<()> {
        let mut request = REQUESTS.need(self, &id)?;
        if let Some(due) = request.progress_at.take() {
            self.clear_timer(due, &Timer::Progress(id));
        }
        request.outcome = Some(Outcome { ending, message, at: self.now.at });
        self.delete(&OPEN_REQUESTS, &(request.origin.address.clone(), id));
        self.put(&REQUESTS, &id, request.clone());
        if let Some(session) = request.notify.as_ref().filter(|session| **session != request.session) {
            self.open_chat_session(session, &request.origin.address, request.origin.rehearsal)?;
            let (who, agent, title) = (&request.origin.sender.name, &request.agent, &request.title);
            let outcome = text::clip(last_word, 1000);
            self.note(session, format!("{who} asked {agent} directly: \"{title}\". Outcome: {outcome}"))?;
        }
        self.remember_request(&request, last_word);
        self.emit(Event::Request(id));
        self.sync();
        Ok(())
    }

    /// Passes a request that is not its agent's job to the chat's bound agent.
    pub(super) fn hand_over(&mut self, id: RequestId, fallback: Fallback, why: &str) -> Result<()> {
        let request = REQUESTS.need(self, &id)?;
        let from = &request.agent;
        self.abandon(&request.session, request.job(), "the request was passed on")?;
        self.open_chat_session(&fallback.session, &request.origin.address, request.origin.rehearsal)?;
        let to = fallback.session.agent();
        self.edit(&REQUESTS, &id, |request| {
            (request.agent, request.session) = (to.clone(), fallback.session.clone());
            request.fallback = None;
        })?;
        let why = text::one_line(why, 300);
        self.tell(&request, None, format!("{from} passed this to {to}: {why}"))?;
        let text =
            format!("{}\n[Runtime] {from} was asked first and says it is not its job: {why}", fallback.input.text);
        self.enqueue(&fallback.session, request.job(), Input { text, ..fallback.input })
    }

    pub(super) fn message(&self, kind: MessageKind, sender: &str, text: String) -> ChatMessage {
        let (at, sender) = (self.now.at, sender.into());
        ChatMessage { seq: 0, at, kind, sender, text, files: Vec::new(), request: None, task: None, progress: false }
    }

    pub(super) fn notice(&self, text: &str) -> ChatMessage {
        self.message(MessageKind::Notice, RUNTIME, self.config.redact(text))
    }

    /// Tells a request's chat how its work is going.
    pub(super) fn tell(&mut self, request: &Request, task: Option<TaskId>, text: String) -> Result<()> {
        let notice = ChatMessage { request: Some(request.id), task, progress: true, ..self.notice(&text) };
        self.post(&request.origin.address, notice).map(drop)
    }

    /// Tells a request's chat something that must reach it whatever the platform.
    pub(super) fn alert(&mut self, request: &Request, task: Option<TaskId>, text: String) -> Result<()> {
        let notice = ChatMessage { request: Some(request.id), task, ..self.notice(&text) };
        self.post(&request.origin.address, notice).map(drop)
    }

    /// Adds a message to a chat's log, and gives its `seq`.
    pub(super) fn post(&mut self, address: &Address, message: ChatMessage) -> Result<u64> {
        let mut chat = self.chat(address)?;
        chat.messages += 1;
        chat.updated = self.now.at;
        let seq = chat.messages;
        self.put(&CHATS, address, chat);
        self.mail(address, &message)?;
        self.put(&MESSAGES, &(address.clone(), seq), ChatMessage { seq, ..message });
        self.emit(Event::Message(address.clone(), seq));
        self.sync();
        Ok(seq)
    }

    /// A chat's row, or a blank one.
    pub(super) fn chat(&self, address: &Address) -> Result<Chat> {
        let blank =
            || Chat { address: address.clone(), messages: 0, updated: self.now.at, agent: None, sessions: Vec::new() };
        Ok(CHATS.get(self, address)?.unwrap_or_else(blank))
    }
}
