//! A message comes in: it is handled once, admitted or not, and becomes a command or a request.

use super::{
    LedgerError, NewRequest, Result, Txn, briefing, chat_commands,
    chats::groups,
    choices, language, outages, questions, requests, runs, sessions,
    steering::{self, in_chat::Steered},
};
use crate::{
    config::Redact,
    domain::*,
    notices::RequestNotice,
    policy,
    routing::{self, Addressee, Admission, ChatCommand, Parsed, Route},
    store::tables::{MESSAGES, REQUESTS, SEEN, SESSIONS, Seen},
};

pub const MAX_MESSAGE_BYTES: usize = 4 << 20;
/// Messages that may wait for one session.
const MAX_QUEUED: u32 = 1000;

#[derive(Clone, Debug, Default)]
pub struct Receipt {
    /// The message's place in its chat. None if it was not let in.
    pub seq: Option<u64>,
    /// The work that it started.
    pub request: Option<RequestId>,
    /// What the runtime answered in place of starting work.
    pub answer: Option<String>,
    /// Its id had been handled before.
    pub repeat: bool,
}

/// What came of an admitted message.
pub(super) enum Handled {
    Started(RequestId),
    Answered(Notice),
}

/// Takes in a message. Once this has committed, the message may be acknowledged.
pub fn receive(txn: &mut Txn, inbound: Inbound) -> Result<Receipt> {
    txn.sync();
    let seen_key = inbound.id.clone().map(|id| (inbound.address.without_thread(), id));
    if let Some(seen) = seen_key.as_ref().map_or(Ok(None), |key| SEEN.get(txn, key))? {
        return Ok(Receipt {
            seq: seen.seq,
            request: seen.request,
            answer: seen.answer,
            repeat: true,
        });
    }
    let route = routing::route(&txn.config, &inbound);
    let receipt = match route.admission {
        Admission::Admitted => {
            language::follow(txn, &inbound.address, &inbound.text)?;
            admit(txn, inbound, &route)?
        }
        _ => Receipt::default(),
    };
    if let Some(key) = seen_key {
        let (chat, id) = key.clone();
        let (seq, request, answer) = (receipt.seq, receipt.request, receipt.answer.clone());
        txn.put(
            &SEEN,
            &key,
            Seen {
                chat,
                id,
                at: txn.now.at,
                seq,
                request,
                answer,
            },
        );
    }
    Ok(receipt)
}

pub(super) fn admit(txn: &mut Txn, mut inbound: Inbound, route: &Route) -> Result<Receipt> {
    if inbound.text.len() > MAX_MESSAGE_BYTES {
        let limit = MAX_MESSAGE_BYTES >> 20;
        return Err(LedgerError::invalid(RequestNotice::TooLong { limit }));
    }
    inbound.redact(&txn.config);
    inbound.rehearsal |= txn.config.rehearsing;
    let chat = inbound.address.clone();
    let mut said = requests::new_message(txn, MessageKind::User, &inbound.sender.name, inbound.text.clone());
    said.files = inbound.files.clone();
    let parsed = routing::parse(&txn.config, &inbound.text);
    let seq = requests::post(txn, &chat, said)?;
    Ok(match handle(txn, inbound, route, parsed)? {
        Handled::Started(request) => {
            txn.edit(&MESSAGES, &(chat, seq), |said| said.request = Some(request))?;
            Receipt {
                seq: Some(seq),
                request: Some(request),
                ..Receipt::default()
            }
        }
        Handled::Answered(answer) => {
            let notice = requests::notice_for(txn, &chat, answer)?;
            let text = notice.text.clone();
            requests::post(txn, &chat, notice)?;
            Receipt {
                seq: Some(seq),
                answer: Some(text),
                ..Receipt::default()
            }
        }
    })
}

fn handle(txn: &mut Txn, inbound: Inbound, route: &Route, mut parsed: Parsed) -> Result<Handled> {
    let thinking = choices::take_inline_level(route, &mut parsed);
    if let Some(answer) = choices::run(txn, &inbound, route, &parsed)? {
        return Ok(Handled::Answered(answer));
    }
    if inbound.address.channel == WEB {
        groups::reset_bot_turns(txn, &inbound.address)?;
    }
    let speaker = origin(&inbound, route.access);
    let advice = match &parsed.command {
        Some(ChatCommand::Steer(words)) => {
            match steering::in_chat::steer(txn, &speaker, parsed.agent.as_ref(), words, &inbound.files)? {
                Steered::Answered(notice) => return Ok(Handled::Answered(notice)),
                Steered::ToAgent(advice) => advice,
            }
        }
        Some(command) => {
            let started = runs::run_from_chat(txn, &inbound, route, parsed.agent.clone(), command)?;
            return started.map_or_else(|| chat_commands::run_chat_command(txn, &inbound, route, command), Ok);
        }
        None => match take_as_reply(txn, &speaker, &inbound, &parsed)? {
            Some(notice) => return Ok(Handled::Answered(notice)),
            None => questions::in_chat::advice(txn, &speaker)?,
        },
    };
    ask_agent(txn, inbound, route, parsed, advice, thinking)
}

/// Takes a message that needs no agent: an answer to a question, or a reply to a task's status.
fn take_as_reply(txn: &mut Txn, speaker: &Origin, inbound: &Inbound, parsed: &Parsed) -> Result<Option<Notice>> {
    if parsed.agent.is_some() {
        return Ok(None);
    }
    match questions::in_chat::take_as_answer(txn, speaker, inbound, &parsed.text)? {
        None => steering::in_chat::take_reply(txn, speaker, inbound, &parsed.text),
        answered => Ok(answered),
    }
}

/// Opens a request for a message. `advice` goes with it, for the model alone.
fn ask_agent(
    txn: &mut Txn,
    inbound: Inbound,
    route: &Route,
    parsed: Parsed,
    advice: Option<String>,
    thinking: Option<Thinking>,
) -> Result<Handled> {
    txn.check_disk(txn.config.limits.min_free_bytes)?;
    let (agent, notify) = match routing::addressee(&txn.config, route, &parsed) {
        Ok(named) => addressee(txn, &inbound, route, named)?,
        Err(refusal) => return Ok(Handled::Answered(refusal.into())),
    };
    if !txn.config.agents.contains_key(&agent) {
        return Err(LedgerError::not_found(briefing::unknown_agent(
            &txn.config,
            agent.as_str(),
        )));
    }
    let session = session_for(txn, &agent, &inbound)?;
    let id = requests::next_request(txn);
    let request = NewRequest {
        title: text::one_line(&parsed.text, 80),
        input: Input {
            advice,
            thinking,
            ..briefing::message(&inbound, &parsed.text, id)
        },
        session,
        fallback: (agent != route.agent).then(|| chat_session(txn, &route.agent, &inbound)),
        notify: notify.map(|agent| chat_session(txn, &agent, &inbound)),
        roles: inbound.place.roles.clone(),
        origin: origin(&inbound, route.access),
        hops: 0,
        began_with: None,
    };
    requests::ask(txn, id, request)?;
    if parsed.command.is_some() {
        txn.edit(&REQUESTS, &id, |request| request.steers = true)?;
    }
    steering::joining::interrupt_for(txn, id)?;
    outages::refuse_behind_outage(txn, id)?;
    Ok(Handled::Started(id))
}

/// The session that takes a message, if it can. A new one starts with the history that the caller brought.
fn session_for(txn: &mut Txn, agent: &AgentId, inbound: &Inbound) -> Result<SessionKey> {
    let (chat, rehearsal) = (&inbound.address, inbound.rehearsal);
    let named = inbound.session.as_ref().filter(|key| key.agent() == *agent);
    let session = match named {
        Some(key) => key.for_rehearsal(rehearsal),
        None => chat_session(txn, agent, inbound),
    };
    if let Some(known) = SESSIONS.get(txn, &session)? {
        if known.rehearsal != rehearsal {
            return Err(LedgerError::invalid(RequestNotice::RehearsalSession { session }));
        }
        if known.queued >= MAX_QUEUED {
            let agent = agent.clone();
            return Err(LedgerError::busy(RequestNotice::QueueFull {
                count: MAX_QUEUED,
                agent,
            }));
        }
        return Ok(session);
    }
    if named.is_some() {
        sessions::open_session(txn, &session, SessionKind::Named, chat, None, rehearsal)?;
    }
    sessions::open_chat_session(txn, &session, chat, rehearsal)?;
    for earlier in inbound.history.iter().cloned() {
        sessions::append(txn, &session, None, earlier)?;
    }
    Ok(session)
}

/// Who is asked, and who learns the outcome.
fn addressee(txn: &Txn, inbound: &Inbound, route: &Route, addressee: Addressee) -> Result<(AgentId, Option<AgentId>)> {
    let by_caller = inbound
        .session
        .as_ref()
        .map(SessionKey::agent)
        .or_else(|| inbound.agent.clone());
    Ok(match (addressee, by_caller) {
        (Addressee::Named(agent), _) | (_, Some(agent)) => (agent, None),
        (Addressee::Keyword(keyword), None) => (keyword.agent.clone(), keyword.notify.clone()),
        (Addressee::Usual, None) => (answering(txn, &inbound.address, route)?, None),
    })
}

/// The agent that `/agent` chose, while the sender may address it; otherwise the chat's bound agent.
pub(super) fn answering(txn: &Txn, chat: &Address, route: &Route) -> Result<AgentId> {
    let chosen = requests::load_chat(txn, chat)?.agent.filter(|agent| {
        txn.config.agents.contains_key(agent)
            && policy::may_address(&txn.config, route.access, &route.agent, agent).is_ok()
    });
    Ok(chosen.unwrap_or_else(|| route.agent.clone()))
}

/// The session in which `agent` talks to the message's chat.
pub(super) fn chat_session(txn: &Txn, agent: &AgentId, inbound: &Inbound) -> SessionKey {
    routing::session_key(&txn.config, agent, &inbound.address).for_rehearsal(inbound.rehearsal)
}

pub(super) fn origin(inbound: &Inbound, access: Access) -> Origin {
    Origin {
        address: inbound.address.clone(),
        message_id: inbound.id.clone(),
        sender: inbound.sender.clone(),
        access,
        rehearsal: inbound.rehearsal,
        unattended: false,
    }
}
