//! `/model`, `/think` and `/compact`. Each changes what a conversation costs, so none is for guests.

use std::sync::Arc;

use super::{Result, Txn, intake, sessions};
use crate::{
    config::{Agent, Model},
    domain::*,
    notices::ChoiceNotice,
    policy,
    routing::{ChatCommand, Parsed, Route},
    store::tables::SESSIONS,
};

/// Characters of a person's wishes for a summary.
const FOCUS_CHARS: usize = 2000;

/// The session that a command is about.
struct Conversation {
    agent: Arc<Agent>,
    key: SessionKey,
    choices: Choices,
    /// Its last entry, if there is any that a summary could replace.
    last_entry: Option<u64>,
}

/// Answers one of these commands. Gives nothing for any other.
pub(super) fn run(txn: &mut Txn, inbound: &Inbound, route: &Route, parsed: &Parsed) -> Result<Option<Notice>> {
    let command: fn(&mut Conversation, &str) -> ChoiceNotice = match parsed.command {
        Some(ChatCommand::Model(_)) => model,
        Some(ChatCommand::Think(_)) => think,
        Some(ChatCommand::Compact(_)) => compact,
        _ => return Ok(None),
    };
    let mut conversation = match conversation(txn, inbound, route, parsed.agent.as_ref())? {
        Ok(conversation) => conversation,
        Err(refusal) => return Ok(Some(refusal)),
    };
    let before = conversation.choices.clone();
    let answer = command(&mut conversation, parsed.text.trim());
    let Conversation { key, choices, .. } = conversation;
    if choices != before {
        if inbound.session.is_some() {
            sessions::open_session(txn, &key, SessionKind::Named, &inbound.address, None, inbound.rehearsal)?;
        }
        sessions::open_chat_session(txn, &key, &inbound.address, inbound.rehearsal)?;
        txn.edit(&SESSIONS, &key, |session| session.choices = choices)?;
    }
    Ok(Some(answer.into()))
}

/// Turns `/think high <message>` into that message, and gives the level at which it alone is answered.
pub(super) fn take_inline_level(route: &Route, parsed: &mut Parsed) -> Option<Thinking> {
    if !matches!(parsed.command, Some(ChatCommand::Think(_))) || route.access.is_guest() {
        return None;
    }
    let (name, message) = parsed.text.trim().split_once(char::is_whitespace)?;
    let level = Thinking::parse(name)?;
    parsed.text = message.trim_start().into();
    parsed.command = None;
    Some(level)
}

/// The model that `agent` tries first in the message's chat.
pub(super) fn first_model(txn: &Txn, inbound: &Inbound, agent: &AgentId) -> Result<Option<Arc<Model>>> {
    let choices = SESSIONS
        .get(txn, &session_key(txn, inbound, agent))?
        .map(|it| it.choices);
    let agent = txn.config.agents.get(agent);
    Ok(agent.and_then(|agent| chosen_model(agent, &choices.unwrap_or_default())))
}

fn conversation(
    txn: &Txn,
    inbound: &Inbound,
    route: &Route,
    named: Option<&AgentId>,
) -> Result<Result<Conversation, Notice>> {
    if route.access.is_guest() {
        return Ok(Err(ChoiceNotice::NotForGuests.into()));
    }
    if let Some(named) = named
        && let Err(refusal) = policy::may_address(&txn.config, route.access, &route.agent, named)
    {
        return Ok(Err(refusal.into()));
    }
    let by_caller = inbound
        .session
        .as_ref()
        .map(SessionKey::agent)
        .or(inbound.agent.clone());
    let id = match named.cloned().or(by_caller) {
        Some(id) => id,
        None => intake::answering(txn, &inbound.address, route)?,
    };
    let Some(agent) = txn.config.agents.get(&id).cloned() else {
        return Ok(Err(ChoiceNotice::NoModel { agent: id }.into()));
    };
    if agent.runtime.program().is_some() {
        return Ok(Err(ChoiceNotice::RunsItsOwnProgram { agent: id }.into()));
    }
    let key = session_key(txn, inbound, &id);
    let session = SESSIONS.get(txn, &key)?;
    Ok(Ok(Conversation {
        agent,
        key,
        last_entry: session
            .as_ref()
            .filter(|it| it.entries > it.window)
            .map(|it| it.entries),
        choices: session.map(|it| it.choices).unwrap_or_default(),
    }))
}

fn session_key(txn: &Txn, inbound: &Inbound, agent: &AgentId) -> SessionKey {
    match &inbound.session {
        Some(key) if key.agent() == *agent => key.for_rehearsal(inbound.rehearsal),
        _ => intake::chat_session(txn, agent, inbound),
    }
}

fn chosen_model(agent: &Arc<Agent>, choices: &Choices) -> Option<Arc<Model>> {
    let agent = agent.with_choices(choices.model.as_deref(), choices.thinking);
    agent.models.as_ref().ok()?.first().cloned()
}

fn model(Conversation { agent, choices, .. }: &mut Conversation, name: &str) -> ChoiceNotice {
    let id = agent.id.clone();
    if agent.remote {
        return ChoiceNotice::ModelsAreTheWorkers { agent: id };
    }
    let allowed = Vec::from_iter(agent.allowed.models.iter().map(|it| match &it.alias {
        Some(alias) => format!("{} ({alias})", it.model.name),
        None => it.model.name.clone(),
    }));
    let asks = matches!(name, "" | "list" | "status");
    match agent.allowed.model(name) {
        _ if asks => {}
        _ if name == "default" => choices.model = None,
        Some(model) => choices.model = Some(model.name.clone()),
        None => {
            let name = text::one_line(name, 100);
            return ChoiceNotice::ModelNotAllowed { name, allowed };
        }
    }
    match chosen_model(agent, choices).map(|model| model.name.clone()) {
        Some(model) if asks => ChoiceNotice::Model {
            agent: id,
            model,
            allowed,
        },
        Some(model) => ChoiceNotice::ModelChosen { agent: id, model },
        None => ChoiceNotice::NoModel { agent: id },
    }
}

fn think(Conversation { agent, choices, .. }: &mut Conversation, name: &str) -> ChoiceNotice {
    let most = agent.allowed.thinking;
    let allowed = Vec::from_iter(most.names_up_to().map(String::from));
    // A worker has its own models, which are not known here.
    let model = chosen_model(agent, choices).filter(|_| !agent.remote);
    let agent = agent.id.clone();
    if name == "default" {
        choices.thinking = None;
        return ChoiceNotice::LevelCleared { agent };
    }
    if let Some(model) = model.as_ref().filter(|model| !model.reasons) {
        return ChoiceNotice::TakesNoLevel {
            model: model.name.clone(),
        };
    }
    if name.is_empty() {
        let level = model.map_or(choices.thinking, |model| model.thinking);
        return match level.map(|level| level.name().into()) {
            Some(level) => ChoiceNotice::Level { agent, level, allowed },
            None => ChoiceNotice::NoLevel { agent, allowed },
        };
    }
    let Some(level) = Thinking::parse(name).filter(|level| *level <= most) else {
        let name = text::one_line(name, 40);
        return ChoiceNotice::LevelNotAllowed { name, allowed };
    };
    choices.thinking = Some(level);
    let level = level.name().into();
    ChoiceNotice::LevelChosen { agent, level }
}

/// The summary is made by the next request, whose budget pays for it.
fn compact(conversation: &mut Conversation, focus: &str) -> ChoiceNotice {
    let Some(through) = conversation.last_entry else {
        return ChoiceNotice::NothingToCompact;
    };
    let focus = text::clip(focus, FOCUS_CHARS).into();
    conversation.choices.compact = Some(CompactRequest { through, focus });
    let agent = conversation.agent.id.clone();
    ChoiceNotice::WillCompact { agent }
}
