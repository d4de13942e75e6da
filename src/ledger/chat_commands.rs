//! Commands that people type in a chat. They skip the queue and cost no model call.

use std::collections::BTreeSet;

use super::{
    LedgerError, Result, Txn, approvals, briefing, budget,
    chats::arrivals,
    gates,
    intake::{self, Handled},
    requests, sessions, tasks,
};
use crate::{
    domain::{text::count, *},
    policy,
    routing::{self, ChatCommand, Route},
    store::tables::{CHATS, DAILY_TOTAL, MESSAGES, OPEN_REQUESTS, OPEN_TASKS, REQUEST_TASKS, REQUESTS, SESSIONS},
};

const HELP: &str = "@agent … talks to one agent directly
/agents lists them; /agent NAME picks who answers here
/tasks, /status and /usage show this chat's work and what it cost
/stop ends all of it; /new also starts a fresh conversation
/run NAME starts a workflow; /save and /hub share files between agents (/hub help)
/approve and /deny decide what waits for an operator";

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
    Ok(Handled::Answered(Notice::Verbatim(match command {
        ChatCommand::Agent(name) => choose_agent(txn, chat, route, name.trim())?,
        ChatCommand::Agents(_) => list_agents(txn, chat, route)?,
        ChatCommand::Tasks(_) => list_tasks(txn, chat)?,
        ChatCommand::Status(_) => status_text(txn, chat, route)?,
        ChatCommand::Usage(_) => usage_text(txn, chat, route)?,
        ChatCommand::Stop(_) => match stop_chat(txn, chat, &format!("{} sent /stop", inbound.sender.name))? {
            (0, 0) => "Nothing is running.".into(),
            (requests, tasks) => format!("Stopped {} and {}.", count(requests, "request"), count(tasks, "task")),
        },
        ChatCommand::New(words) => start_new_conversation(txn, inbound, words)?,
        ChatCommand::Approve(id) => decide_in_chat(txn, inbound, route, id.trim(), true)?,
        ChatCommand::Deny(id) => decide_in_chat(txn, inbound, route, id.trim(), false)?,
        ChatCommand::Unknown(name) => format!("There is no command /{name}.\n{HELP}"),
        _ => HELP.into(),
    })))
}

/// Stops all work that came from a chat. Gives how many requests and tasks were open.
fn stop_chat(txn: &mut Txn, chat: &Address, why: &str) -> Result<(usize, usize)> {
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
fn stop_rehearsals(txn: &mut Txn, chat: &Address, why: &str) -> Result<usize> {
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

fn start_new_conversation(txn: &mut Txn, inbound: &Inbound, words: &str) -> Result<String> {
    let why = format!("{} sent /new", inbound.sender.name);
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
    let stopped = if tasks == 0 {
        String::new()
    } else {
        format!(" Stopped {}.", count(tasks, "task"))
    };
    let unread = if words.trim().is_empty() {
        ""
    } else {
        " No agent has read the rest: send it by itself."
    };
    Ok(format!("A new conversation starts here.{stopped}{unread}"))
}

fn choose_agent(txn: &mut Txn, chat: &Address, route: &Route, name: &str) -> Result<String> {
    if name.is_empty() {
        return Ok(format!(
            "{} answers here. /agent NAME picks another.",
            intake::answering(txn, chat, route)?
        ));
    }
    let name = name.trim_start_matches('@');
    let Some(agent) = routing::parse(&txn.config, &format!("@{name}")).agent else {
        return Ok(format!(
            "There is no agent \"{}\".\n{}",
            text::one_line(name, 60),
            list_agents(txn, chat, route)?
        ));
    };
    if let Err(refusal) = policy::may_address(&txn.config, route.access, &route.agent, &agent) {
        return Ok(refusal.to_string());
    }
    txn.edit(&CHATS, chat, |chat| {
        chat.agent = Some(agent.clone()).filter(|agent| *agent != route.agent)
    })?;
    Ok(format!("{agent} answers here from now on."))
}

fn list_agents(txn: &Txn, chat: &Address, route: &Route) -> Result<String> {
    let answering = intake::answering(txn, chat, route)?;
    let agents = txn.config.agents.values();
    let known = agents.filter(|it| policy::may_address(&txn.config, route.access, &route.agent, &it.id).is_ok());
    let lines = known.map(|agent| {
        let here = if agent.id == answering { " (answers here)" } else { "" };
        let about = agent.description.as_deref().or(agent.name.as_deref());
        format!(
            "@{}{here}{}",
            agent.id,
            about.map(|about| format!(": {about}")).unwrap_or_default()
        )
    });
    Ok(lines.collect::<Vec<_>>().join("\n"))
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

fn list_tasks(txn: &Txn, chat: &Address) -> Result<String> {
    let mut tasks = briefing::load(txn, OPEN_TASKS.scan(chat).read(txn)?)?;
    for request in recent_requests(txn, chat)? {
        let latest = briefing::load(txn, REQUEST_TASKS.scan(&request.id).reverse().limit(10).read(txn)?)?;
        tasks.extend(latest.into_iter().filter(|task| !task.state.is_open()));
    }
    Ok(if tasks.is_empty() {
        "This chat has no tasks.".into()
    } else {
        briefing::list(&tasks)
    })
}

fn status_text(txn: &Txn, chat: &Address, route: &Route) -> Result<String> {
    let agent = intake::answering(txn, chat, route)?;
    let model = txn
        .config
        .agents
        .get(&agent)
        .and_then(|agent| agent.models.as_ref().ok()?.first());
    let requests = count(OPEN_REQUESTS.scan(chat).read(txn)?.len(), "request");
    let tasks = count(OPEN_TASKS.scan(chat).read(txn)?.len(), "task");
    let on = model.map(|model| format!(", on {}", model.name)).unwrap_or_default();
    let mut lines = vec![format!("{agent} answers here{on}. Open: {requests}, {tasks}.")];
    let waiting = approvals::open_approvals(txn, |approval| approval.chat == *chat)?.into_iter();
    lines.extend(waiting.map(|it| format!("{} waits for approval: {}", it.id, text::one_line(&it.question, 200))));
    Ok(lines.join("\n"))
}

fn usage_text(txn: &Txn, chat: &Address, route: &Route) -> Result<String> {
    let line = |what: &str, spend: Spend| {
        format!(
            "{what}: {}, {} tokens, cost {}",
            count(spend.calls as usize, "model call"),
            spend.tokens(),
            spend.cost()
        )
    };
    let requests = recent_requests(txn, chat)?;
    let mut lines: Vec<String> = requests
        .iter()
        .map(|it| line(&format!("\"{}\"", it.title), it.total()))
        .collect();
    if route.access.operator {
        lines.push(line(
            "Today, in all chats",
            DAILY_TOTAL.get(txn, &budget::today_of(txn))?.unwrap_or_default(),
        ));
    }
    Ok(if lines.is_empty() {
        "This chat has used nothing yet.".into()
    } else {
        lines.join("\n")
    })
}

fn decide_in_chat(txn: &mut Txn, inbound: &Inbound, route: &Route, id: &str, approved: bool) -> Result<String> {
    if let Some(answer) = gates::gate_in_chat(txn, inbound, route.access.operator, id, approved)? {
        return Ok(answer);
    }
    if !route.access.operator {
        return Ok("Only an operator can decide that. commands.ownerAllowFrom names the operators.".into());
    }
    let id = if id.is_empty() {
        match approvals::open_approvals(txn, |approval| approval.chat == inbound.address)?.as_slice() {
            [] => return Ok("Nothing in this chat waits for approval.".into()),
            [only] => only.id,
            _ => {
                return Ok(format!(
                    "Several wait, so name one by its id.\n{}",
                    status_text(txn, &inbound.address, route)?
                ));
            }
        }
    } else {
        match id.parse() {
            Ok(id) => id,
            Err(error) => return Ok(format!("{error}.")),
        }
    };
    match approvals::decide(txn, id, approved, &inbound.sender.name) {
        Ok(_) => Ok(format!("{} {id}.", if approved { "Approved" } else { "Denied" })),
        Err(error @ (LedgerError::NotFound(_) | LedgerError::Conflict(_))) => Ok(format!("Not done: {error}.")),
        Err(error) => Err(error),
    }
}
