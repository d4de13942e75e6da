//! Commands that people type in a chat. They skip the queue and cost no model call.

use std::collections::BTreeSet;

use super::{
    Result, Txn, briefing, budget,
    chats::arrivals,
    choices,
    intake::{self, Handled},
    questions, requests, sessions, steering, tasks, updates,
};
use crate::{
    domain::*,
    notices::{Cause, CommandNotice, RefusalNotice, Unit},
    policy,
    routing::{self, ChatCommand, Route},
    store::tables::{CHATS, DAILY_TOTAL, MESSAGES, OPEN_REQUESTS, OPEN_TASKS, REQUEST_TASKS, REQUESTS, SESSIONS},
};

/// Messages that are looked through for a chat's latest requests.
const LOOK_BACK: usize = 200;
const RECENT_REQUESTS: usize = 5;

pub(super) fn run_chat_command(
    txn: &mut Txn,
    inbound: &Inbound,
    route: &Route,
    command: &ChatCommand,
) -> Result<Handled> {
    let chat = &inbound.address;
    let speaker = intake::origin(inbound, route.access);
    Ok(Handled::Answered(match command {
        ChatCommand::Agent(name) => choose_agent(txn, chat, route, name.trim())?,
        ChatCommand::Agents(_) => list_agents(txn, chat, route)?,
        ChatCommand::Tasks(_) => list_tasks(txn, chat)?,
        ChatCommand::Status(_) => status_text(txn, inbound, route)?,
        ChatCommand::Usage(_) => usage_text(txn, chat, route)?,
        ChatCommand::Stop(tasks) => {
            steering::in_chat::stop(txn, &speaker, tasks)?.map_or_else(|| stop_all(txn, inbound), Ok)?
        }
        ChatCommand::New(words) => start_new_conversation(txn, inbound, words)?,
        ChatCommand::Approve(words) => questions::in_chat::decide(txn, &speaker, words, true)?,
        ChatCommand::Deny(words) => questions::in_chat::decide(txn, &speaker, words, false)?,
        ChatCommand::Answer(words) => questions::in_chat::answer(txn, &speaker, &inbound.files, words)?,
        ChatCommand::Unknown(name) => {
            Notice::lines([CommandNotice::Unknown { name: name.to_string() }, CommandNotice::Help])
        }
        _ => CommandNotice::Help.into(),
    }))
}

fn stop_all(txn: &mut Txn, inbound: &Inbound) -> Result<Notice> {
    Ok(Notice::from(
        match stop_chat(txn, &inbound.address, &sent(inbound, "stop"))? {
            (0, 0) => CommandNotice::NothingRunning,
            (requests, tasks) => CommandNotice::Stopped {
                requests: Unit::Requests { count: requests }.into(),
                tasks: Unit::Tasks { count: tasks }.into(),
            },
        },
    ))
}

fn sent(inbound: &Inbound, command: &str) -> Notice {
    Notice::from(Cause::SentCommand {
        by: inbound.sender.name.clone(),
        command: command.into(),
    })
}

/// Stops all work that came from a chat. Gives how many requests and tasks were open.
fn stop_chat(txn: &mut Txn, chat: &Address, why: &Notice) -> Result<(usize, usize)> {
    let (requests, tasks) = (OPEN_REQUESTS.scan(chat).read(txn)?, OPEN_TASKS.scan(chat).read(txn)?);
    for request in &requests {
        requests::stop_request(txn, *request, why)?;
    }
    // What is left was sent with no wish for an answer, by requests that have ended.
    for task in OPEN_TASKS.scan(chat).read(txn)? {
        tasks::withdraw(txn, task, why)?;
    }
    Ok((
        requests.len() + arrivals::stop_on_platform(txn, chat, why)?,
        tasks.len(),
    ))
}

/// As [`stop_chat`], but real work goes on. Gives how many tasks were open.
fn stop_rehearsals(txn: &mut Txn, chat: &Address, why: &Notice) -> Result<usize> {
    let mut requests = OPEN_REQUESTS.scan(chat).read(txn)?;
    let tasks = briefing::load(txn, OPEN_TASKS.scan(chat).read(txn)?)?;
    requests.extend(tasks.iter().map(|task| task.request));
    let mut stopped = BTreeSet::new();
    for id in requests {
        if REQUESTS.need(txn, &id)?.origin.rehearsal && stopped.insert(id) {
            requests::stop_request(txn, id, why)?;
        }
    }
    Ok(tasks.iter().filter(|task| stopped.contains(&task.request)).count())
}

fn start_new_conversation(txn: &mut Txn, inbound: &Inbound, words: &str) -> Result<Notice> {
    let why = sent(inbound, "new");
    let chat = &inbound.address;
    // A rehearsal leaves real work and real conversations alone.
    let tasks = if inbound.rehearsal {
        stop_rehearsals(txn, chat, &why)?
    } else {
        stop_chat(txn, chat, &why)?.1
    };
    // A caller may name a session that another chat opened.
    let sessions: BTreeSet<_> = requests::load_chat(txn, chat)?
        .sessions
        .into_iter()
        .chain(inbound.session.clone())
        .collect();
    for session in sessions {
        if SESSIONS
            .get(txn, &session)?
            .is_some_and(|it| it.rehearsal || !inbound.rehearsal)
        {
            sessions::reset(txn, &session, &why)?;
        }
    }
    let mut answer = vec![CommandNotice::NewConversation];
    if tasks > 0 {
        let tasks = Unit::Tasks { count: tasks }.into();
        answer.push(CommandNotice::StoppedTasks { tasks });
    }
    answer.extend((!words.trim().is_empty()).then_some(CommandNotice::RestUnread));
    Ok(Notice::sentences(answer))
}

fn choose_agent(txn: &mut Txn, chat: &Address, route: &Route, name: &str) -> Result<Notice> {
    if name.is_empty() {
        let agent = intake::answering(txn, chat, route)?;
        return Ok(CommandNotice::WhoAnswers { agent }.into());
    }
    let name = name.trim_start_matches('@');
    let Some(agent) = routing::parse(&txn.config, &format!("@{name}")).agent else {
        let unknown = RefusalNotice::UnknownAgent {
            name: text::one_line(name, 60),
        };
        return Ok(Notice::lines([unknown.into(), list_agents(txn, chat, route)?]));
    };
    if let Err(refusal) = policy::may_address(&txn.config, route.access, &route.agent, &agent) {
        return Ok(refusal.into());
    }
    txn.edit(&CHATS, chat, |chat| {
        chat.agent = Some(agent.clone()).filter(|agent| *agent != route.agent)
    })?;
    Ok(CommandNotice::Chosen { agent }.into())
}

fn list_agents(txn: &Txn, chat: &Address, route: &Route) -> Result<Notice> {
    let answering = intake::answering(txn, chat, route)?;
    let agents = txn.config.agents.values();
    let known = agents.filter(|it| policy::may_address(&txn.config, route.access, &route.agent, &it.id).is_ok());
    let lines = known.map(|agent| {
        let named = CommandNotice::Agent {
            agent: agent.id.clone(),
            here: agent.id == answering,
        };
        match agent.description.as_ref().or(agent.name.as_ref()) {
            Some(about) => Unit::detailed(named, Notice::verbatim(about)),
            None => named.into(),
        }
    });
    Ok(Notice::lines(lines))
}

/// The chat's latest requests, newest first.
fn recent_requests(txn: &Txn, chat: &Address) -> Result<Vec<Request>> {
    let messages = MESSAGES.scan(chat).reverse().limit(LOOK_BACK).read(txn)?;
    let ids: BTreeSet<RequestId> = messages.iter().filter_map(|message| message.request).collect();
    ids.iter()
        .rev()
        .take(RECENT_REQUESTS)
        .filter_map(|id| REQUESTS.get(txn, id).transpose())
        .map(|it| Ok(it?))
        .collect()
}

fn list_tasks(txn: &Txn, chat: &Address) -> Result<Notice> {
    let mut tasks = briefing::load(txn, OPEN_TASKS.scan(chat).read(txn)?)?;
    for request in recent_requests(txn, chat)? {
        let latest = briefing::load(txn, REQUEST_TASKS.scan(&request.id).reverse().limit(10).read(txn)?)?;
        tasks.extend(latest.into_iter().filter(|task| !task.state.is_open()));
    }
    Ok(if tasks.is_empty() {
        CommandNotice::NoTasks.into()
    } else {
        updates::list(&tasks)
    })
}

fn status_text(txn: &Txn, inbound: &Inbound, route: &Route) -> Result<Notice> {
    let chat = &inbound.address;
    let agent = intake::answering(txn, chat, route)?;
    let model = choices::first_model(txn, inbound, &agent)?;
    let requests = OPEN_REQUESTS.scan(chat).read(txn)?.len();
    let tasks = OPEN_TASKS.scan(chat).read(txn)?.len();
    let status = CommandNotice::Status {
        agent,
        model: model.map(|model| {
            CommandNotice::OnModel {
                model: model.name.clone(),
            }
            .into()
        }),
        requests: Unit::Requests { count: requests }.into(),
        tasks: Unit::Tasks { count: tasks }.into(),
    };
    Ok(Notice::lines([status.into(), questions::in_chat::list(txn, chat)?]))
}

fn usage_text(txn: &Txn, chat: &Address, route: &Route) -> Result<Notice> {
    let line = |what: CommandNotice, spend: Spend| CommandNotice::Usage {
        what: what.into(),
        calls: spend.calls,
        tokens: spend.tokens(),
        cost: Unit::cost(spend),
    };
    let requests = recent_requests(txn, chat)?;
    let mut lines: Vec<_> = requests
        .iter()
        .map(|it| {
            line(
                CommandNotice::Quoted {
                    title: it.title.clone(),
                },
                it.total(),
            )
        })
        .collect();
    if route.access.operator {
        lines.push(line(
            CommandNotice::Today,
            DAILY_TOTAL.get(txn, &budget::today_of(txn))?.unwrap_or_default(),
        ));
    }
    Ok(if lines.is_empty() {
        CommandNotice::NothingUsed.into()
    } else {
        Notice::lines(lines)
    })
}
