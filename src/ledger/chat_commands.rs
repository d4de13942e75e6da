//! Commands that people type in a chat. They skip the queue and cost no model call.

use std::collections::BTreeSet;

use super::{LedgerError, Result, Txn, briefing, intake::Handled};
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

impl Txn {
    pub(super) fn run_chat_command(
        &mut self,
        inbound: &Inbound,
        route: &Route,
        command: &ChatCommand,
    ) -> Result<Handled> {
        let chat = &inbound.address;
        Ok(Handled::Answered(match command {
            ChatCommand::Agent(name) => self.choose_agent(chat, route, name.trim())?,
            ChatCommand::Agents(_) => self.list_agents(chat, route)?,
            ChatCommand::Tasks(_) => self.list_tasks(chat)?,
            ChatCommand::Status(_) => self.status(chat, route)?,
            ChatCommand::Usage(_) => self.usage(chat, route)?,
            ChatCommand::Stop(_) => match self.stop_chat(chat, &format!("{} sent /stop", inbound.sender.name))? {
                (0, 0) => "Nothing is running.".into(),
                (requests, tasks) => format!("Stopped {} and {}.", count(requests, "request"), count(tasks, "task")),
            },
            ChatCommand::New(words) => self.start_afresh(inbound, words)?,
            ChatCommand::Approve(id) => self.decide_in_chat(inbound, route, id.trim(), true)?,
            ChatCommand::Deny(id) => self.decide_in_chat(inbound, route, id.trim(), false)?,
            ChatCommand::Unknown(name) => format!("There is no command /{name}.\n{HELP}"),
            _ => HELP.into(),
        }))
    }

    /// Stops all work that came from a chat. Gives how many requests and tasks were open.
    fn stop_chat(&mut self, chat: &Address, why: &str) -> Result<(usize, usize)> {
        let (requests, tasks) = (OPEN_REQUESTS.scan(chat).read(self)?, OPEN_TASKS.scan(chat).read(self)?);
        for request in &requests {
            self.stop_request(*request, why)?;
        }
        // What is left was sent with no wish for an answer, by requests that have ended.
        for task in OPEN_TASKS.scan(chat).read(self)? {
            self.withdraw(task, why)?;
        }
        Ok((requests.len() + self.stop_on_platform(chat, why)?, tasks.len()))
    }

    /// As [`Txn::stop_chat`], but real work goes on. Gives how many tasks were open.
    fn stop_rehearsals(&mut self, chat: &Address, why: &str) -> Result<usize> {
        let mut requests = OPEN_REQUESTS.scan(chat).read(self)?;
        let tasks = briefing::load(self, OPEN_TASKS.scan(chat).read(self)?)?;
        requests.extend(tasks.iter().map(|task| task.request));
        let mut stopped = BTreeSet::new();
        for id in requests {
            if REQUESTS.need(self, &id)?.origin.rehearsal && stopped.insert(id) {
                self.stop_request(id, why)?;
            }
        }
        Ok(tasks.iter().filter(|task| stopped.contains(&task.request)).count())
    }

    fn start_afresh(&mut self, inbound: &Inbound, words: &str) -> Result<String> {
        let why = format!("{} sent /new", inbound.sender.name);
        let chat = &inbound.address;
        // A rehearsal leaves real work and real conversations alone.
        let tasks = if inbound.rehearsal { self.stop_rehearsals(chat, &why)? } else { self.stop_chat(chat, &why)?.1 };
        // A caller may name a session that another chat opened.
        let sessions: BTreeSet<_> = self.chat(chat)?.sessions.into_iter().chain(inbound.session.clone()).collect();
        for session in sessions {
            if SESSIONS.get(self, &session)?.is_some_and(|it| it.rehearsal || !inbound.rehearsal) {
                self.reset(&session, &why)?;
            }
        }
        let stopped = if tasks == 0 { String::new() } else { format!(" Stopped {}.", count(tasks, "task")) };
        let unread = if words.trim().is_empty() { "" } else { " No agent has read the rest: send it by itself." };
        Ok(format!("A new conversation starts here.{stopped}{unread}"))
    }

    fn choose_agent(&mut self, chat: &Address, route: &Route, name: &str) -> Result<String> {
        if name.is_empty() {
            return Ok(format!("{} answers here. /agent NAME picks another.", self.answering(chat, route)?));
        }
        let name = name.trim_start_matches('@');
        let Some(agent) = routing::parse(&self.config, &format!("@{name}")).agent else {
            return Ok(format!(
                "There is no agent \"{}\".\n{}",
                text::one_line(name, 60),
                self.list_agents(chat, route)?
            ));
        };
        if let Err(refusal) = policy::may_address(&self.config, route.access, &route.agent, &agent) {
            return Ok(refusal.to_string());
        }
        self.edit(&CHATS, chat, |chat| chat.agent = Some(agent.clone()).filter(|agent| *agent != route.agent))?;
        Ok(format!("{agent} answers here from now on."))
    }

    fn list_agents(&self, chat: &Address, route: &Route) -> Result<String> {
        let answering = self.answering(chat, route)?;
        let agents = self.config.agents.values();
        let known = agents.filter(|it| policy::may_address(&self.config, route.access, &route.agent, &it.id).is_ok());
        let lines = known.map(|agent| {
            let here = if agent.id == answering { " (answers here)" } else { "" };
            let about = agent.description.as_deref().or(agent.name.as_deref());
            format!("@{}{here}{}", agent.id, about.map(|about| format!(": {about}")).unwrap_or_default())
        });
        Ok(lines.collect::<Vec<_>>().join("\n"))
    }

    /// The chat's latest requests, newest first.
    fn recent_requests(&self, chat: &Address) -> Result<Vec<Request>> {
        let messages = MESSAGES.scan(chat).reverse().limit(LOOK_BACK).read(self)?;
        let ids: BTreeSet<RequestId> = messages.iter().filter_map(|message| message.request).collect();
        ids.iter()
            .rev()
            .take(RECENT_REQUESTS)
            .filter_map(|id| REQUESTS.get(self, id).transpose())
            .map(|it| Ok(it?))
            .collect()
    }

    fn list_tasks(&self, chat: &Address) -> Result<String> {
        let mut tasks = briefing::load(self, OPEN_TASKS.scan(chat).read(self)?)?;
        for request in self.recent_requests(chat)? {
            let latest = briefing::load(self, REQUEST_TASKS.scan(&request.id).reverse().limit(10).read(self)?)?;
            tasks.extend(latest.into_iter().filter(|task| !task.state.is_open()));
        }
        Ok(if tasks.is_empty() { "This chat has no tasks.".into() } else { briefing::list(&tasks) })
    }

    fn status(&self, chat: &Address, route: &Route) -> Result<String> {
        let agent = self.answering(chat, route)?;
        let model = self.config.agents.get(&agent).and_then(|agent| agent.models.as_ref().ok()?.first());
        let requests = count(OPEN_REQUESTS.scan(chat).read(self)?.len(), "request");
        let tasks = count(OPEN_TASKS.scan(chat).read(self)?.len(), "task");
        let on = model.map(|model| format!(", on {}", model.name)).unwrap_or_default();
        let mut lines = vec![format!("{agent} answers here{on}. Open: {requests}, {tasks}.")];
        let waiting = self.open_approvals(|approval| approval.chat == *chat)?.into_iter();
        lines.extend(waiting.map(|it| format!("{} waits for approval: {}", it.id, text::one_line(&it.question, 200))));
        Ok(lines.join("\n"))
    }

    fn usage(&self, chat: &Address, route: &Route) -> Result<String> {
        let line = |what: &str, spend: Spend| {
            format!(
                "{what}: {}, {} tokens, cost {}",
                count(spend.calls as usize, "model call"),
                spend.tokens(),
                spend.cost()
            )
        };
        let requests = self.recent_requests(chat)?;
        let mut lines: Vec<String> = requests.iter().map(|it| line(&format!("\"{}\"", it.title), it.total())).collect();
        if route.access.operator {
            lines.push(line("Today, in all chats", DAILY_TOTAL.get(self, &self.today())?.unwrap_or_default()));
        }
        Ok(if lines.is_empty() { "This chat has used nothing yet.".into() } else { lines.join("\n") })
    }

    fn decide_in_chat(&mut self, inbound: &Inbound, route: &Route, id: &str, approved: bool) -> Result<String> {
        if let Some(answer) = self.gate_in_chat(inbound, route.access.operator, id, approved)? {
            return Ok(answer);
        }
        if !route.access.operator {
            return Ok("Only an operator can decide that. commands.ownerAllowFrom names the operators.".into());
        }
        let id = if id.is_empty() {
            match self.open_approvals(|approval| approval.chat == inbound.address)?.as_slice() {
                [] => return Ok("Nothing in this chat waits for approval.".into()),
                [only] => only.id,
                _ => {
                    return Ok(format!(
                        "Several wait, so name one by its id.\n{}",
                        self.status(&inbound.address, route)?
                    ));
                }
            }
        } else {
            match id.parse() {
                Ok(id) => id,
                Err(error) => return Ok(format!("{error}.")),
            }
        };
        match self.decide(id, approved, &inbound.sender.name) {
            Ok(_) => Ok(format!("{} {id}.", if approved { "Approved" } else { "Denied" })),
            Err(error @ (LedgerError::NotFound(_) | LedgerError::Conflict(_))) => Ok(format!("Not done: {error}.")),
            Err(error) => Err(error),
        }
    }
}
