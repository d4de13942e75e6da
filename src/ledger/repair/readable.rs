//! Putting back what only the readable state files, or a chat's messages, still know of.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::RowRepairs;
use crate::{
    domain::*,
    ledger::{Result, Txn},
    store::{Store, tables::*},
};

/// The room of work whose chat is no longer known.
const ROOM: &str = "recovered";

pub struct Readable {
    /// The last line on each.
    pub tasks: Vec<Task>,
    pub transcripts: Vec<Transcript>,
    /// Gives a session's file name, from which its key cannot be read back.
    pub name_of: fn(&SessionKey, u64) -> String,
}

pub struct Transcript {
    pub agent: AgentId,
    pub number: u64,
    pub name: String,
    pub entries: Vec<Entry>,
}

/// What is known of a request from the rows that name it.
#[derive(Default)]
struct Traces {
    /// When it was asked, and in what words.
    asked: Option<(Timestamp, String)>,
    chat: Option<Address>,
    session: Option<SessionKey>,
    /// When it was answered, and by which message.
    answered: Option<(Timestamp, Option<u64>)>,
}

pub(super) fn recover(txn: &mut Txn, history: &Store, readable: Readable, repairs: &mut RowRepairs) -> Result<()> {
    let mut traces = BTreeMap::<RequestId, Traces>::new();
    for Chat { address, .. } in CHATS.scan(&()).read(txn)? {
        for message in MESSAGES.scan(&address).read(txn)? {
            let Some(traces) = message.request.map(|id| traces.entry(id).or_default()) else {
                continue;
            };
            traces.chat = Some(address.clone());
            traces.answered = (message.kind == MessageKind::Reply).then_some((message.at, Some(message.seq)));
            traces
                .asked
                .get_or_insert((message.at, text::one_line(&message.text, 80)));
        }
    }
    recover_steps(txn, history, &readable, &mut traces, repairs)?;

    let mut lost = Vec::new();
    for read in readable.tasks {
        match TASKS.get(txn, &read.id)? {
            Some(task) if task.state.is_open() && !read.state.is_open() => {
                txn.put(
                    &TASKS,
                    &read.id,
                    Task {
                        state: read.state,
                        ended: read.ended,
                        report: read.report,
                        ..task
                    },
                );
                repairs.recovered_tasks.push(read.id);
            }
            None if TASKS.get(history, &read.id)?.is_none() => lost.push(read),
            _ => {}
        }
    }
    for task in TASKS.scan(&()).read(txn)?.iter().chain(&lost) {
        let traces = traces.entry(task.request).or_default();
        traces.asked.get_or_insert((task.created, task.title()));
        traces.session.get_or_insert(task.owner.clone());
    }
    for (id, traces) in traces {
        if REQUESTS.get(history, &id)?.is_none() {
            recover_request(txn, id, traces)?;
            repairs.recovered_requests.push(id);
        }
    }
    for mut task in lost {
        let parent = task
            .parent
            .map_or(Ok(None), |id| TASKS.get(txn, &id))?
            .map(|parent| parent.session);
        let asker = parent.or(REQUESTS.get(txn, &task.request)?.map(|request| request.session));
        task.owner = asker
            .filter(|key| key.agent() == task.owner.agent())
            .unwrap_or(task.owner);
        repairs.recovered_tasks.push(task.id);
        txn.put(&TASKS, &task.id.clone(), task);
    }
    Ok(())
}

fn recover_steps(
    txn: &mut Txn,
    history: &Store,
    readable: &Readable,
    traces: &mut BTreeMap<RequestId, Traces>,
    repairs: &mut RowRepairs,
) -> Result<()> {
    let sessions: HashMap<u64, Session> = SESSIONS
        .scan(&())
        .read(txn)?
        .into_iter()
        .map(|it| (it.number, it))
        .collect();
    let of_chats = CHATS.scan(&()).read(txn)?.into_iter().flat_map(|chat| chat.sessions);
    let keys = readable.tasks.iter().map(|task| task.session.clone()).chain(of_chats);
    let keys: HashMap<_, _> = keys
        .map(|key| ((key.agent(), (readable.name_of)(&key, 0)), key))
        .collect();
    let of_tasks: HashSet<&SessionKey> = readable.tasks.iter().map(|task| &task.session).collect();
    for Transcript {
        agent,
        number,
        name,
        entries,
    } in &readable.transcripts
    {
        let key = match sessions.get(number) {
            // A file of another name is left from a store that an import replaced.
            Some(session) if session.agent != *agent || (readable.name_of)(&session.key, *number) != *name => {
                continue;
            }
            Some(session) => session.key.clone(),
            None if entries.is_empty() => continue,
            None if JOURNAL.scan(number).first(txn)?.is_none() && JOURNAL.scan(number).first(history)?.is_some() => {
                continue;
            }
            None => {
                let known = keys.get(&(agent.clone(), name.replace(&format!(".{number}.jsonl"), ".0.jsonl")));
                let key = match known {
                    Some(key) if SESSIONS.get(txn, key)?.is_none() => key.clone(),
                    _ => SessionKey::new(agent, format_args!("{ROOM}:{number}")),
                };
                let chat = entries
                    .iter()
                    .find_map(|entry| traces.get(&entry.request?)?.chat.clone());
                super::reopen_session(txn, &key, &chat.unwrap_or_else(|| Address::room(ROOM)), None, false)?;
                txn.edit(&SESSIONS, &key, |session| session.number = *number)?;
                key
            }
        };
        let window = SESSIONS.need(txn, &key)?.window;
        for entry in entries {
            // What lies before the window may be in the archive.
            if entry.seq >= window && JOURNAL.get(txn, &(*number, entry.seq))?.is_none() {
                txn.put(&JOURNAL, &(*number, entry.seq), entry.clone());
                repairs.recovered_steps += 1;
            }
            if entry.body == Body::Reset && entry.seq > window {
                txn.edit(&SESSIONS, &key, |session| {
                    (session.window, session.reset_at) = (entry.seq, entry.seq)
                })?;
            }
            let Some(traces) = entry.request.map(|id| traces.entry(id).or_default()) else {
                continue;
            };
            if !of_tasks.contains(&key) {
                traces.session = Some(key.clone());
                traces
                    .asked
                    .get_or_insert((entry.at, text::one_line(entry.body.text(), 80)));
                if traces.chat.is_none() {
                    let is_answer = matches!(&entry.body, Body::Reply(reply) if reply.calls.is_empty());
                    traces.answered = is_answer.then_some((entry.at, None));
                }
            }
        }
    }
    Ok(())
}

/// Who asked is not known, so it has the rights of a guest, and a retry of its tasks has no more.
fn recover_request(txn: &mut Txn, id: RequestId, traces: Traces) -> Result<()> {
    let origin = Origin {
        sender: Sender::named("unknown"),
        access: Access {
            operator: false,
            reach: Reach::Guest,
        },
        ..Origin::operator(traces.chat.unwrap_or_else(|| Address::room(ROOM)), false)
    };
    let (created, title) = traces.asked.unwrap_or((txn.now.at, id.to_string()));
    let session = traces
        .session
        .unwrap_or_else(|| SessionKey::new(&txn.config.coordinator, ROOM));
    let outcome = traces.answered.map(|(at, message)| Outcome {
        ending: Ending::Answered,
        message,
        at,
    });
    txn.put(
        &REQUESTS,
        &id,
        Request {
            outcome,
            ..Request::new(id, origin, title, session, created)
        },
    );
    Ok(())
}
