//! What an agent's model would be sent, built as a turn builds it and sent nowhere.

use super::{
    Services, Stop,
    gallery::Gallery,
    preamble::preamble,
    prompt::{self, View},
};
use crate::{
    adapters::model::Prompt,
    domain::*,
    ledger::{Audience, Reader, Unread},
    store::tables::{REQUESTS, TASKS},
    tools::{Scope, Toolbox},
    workspace::InstructionPart,
};

pub struct Preview {
    pub prompt: Prompt,
    /// What `prompt.system` is made of.
    pub preamble: String,
    pub instructions: Vec<InstructionPart>,
    pub toolbox: Toolbox,
    /// The model that would be tried first, and the tokens that a request to it may have.
    pub model: Option<(String, u64)>,
}

fn audience(services: &Services, scope: &Scope, session: Option<&Session>) -> Result<Audience, Stop> {
    let store = services.ledger.store();
    let reader = match session.and_then(|session| session.turn.as_ref()?.job.task) {
        Some(task) => Reader::of(store, &TASKS.need(store, &task)?)?,
        None if scope.delegated => {
            let owner = session.and_then(|session| session.owner.as_ref());
            Reader::Requester(owner.map_or_else(|| scope.config.coordinator.clone(), SessionKey::agent))
        }
        None => Reader::People,
    };
    Ok(Audience::of(
        store,
        &scope.config,
        &scope.agent.id,
        (&scope.origin, &[]),
        reader,
    )?)
}

/// The next request of `session` as it stands, or without one the start of every request of a new session.
pub async fn preview(services: &Services, scope: &Scope, session: Option<&Session>) -> Result<Preview, Stop> {
    let toolbox = super::toolbox(scope, &services.tools).await;
    let chosen = session.map(|session| prompt::agent(&scope.agent, session, None));
    let model = chosen
        .as_ref()
        .unwrap_or(&scope.agent)
        .models_for(scope.delegated)
        .ok()
        .and_then(<[_]>::first);
    let room = model.map(|model| prompt::room(&scope.config, model));
    let audience = audience(services, scope, session)?;
    let system = prompt::system(scope, &audience, &toolbox)?;
    let mut prompt = Prompt {
        system,
        tools: toolbox.specs.clone(),
        ..Prompt::default()
    };
    if let Some(session) = session {
        let store = services.ledger.store();
        let opening = match session.turn.as_ref().map(|turn| turn.job) {
            Some(Job { task: Some(task), .. }) => TASKS.need(store, &task)?.opening,
            Some(Job { request, .. }) => REQUESTS.need(store, &request)?.opening,
            None => 0,
        };
        let mut unread = Unread::read(store, &session.key, 0, opening)?;
        let entries = unread.opening.iter_mut().chain(&mut unread.entries);
        session.withhold(entries, super::think::WORDS.part("withheld"));
        let gallery = match model.zip(room) {
            Some((model, room)) => Gallery::new(scope, model, room, &unread.entries, unread.opening.as_ref()).await,
            None => Gallery::default(),
        };
        let zone = &scope.config.timezone;
        let view = View::new(
            model.map(|it| &**it),
            room.unwrap_or(u64::MAX),
            &gallery,
            &toolbox,
            zone,
        );
        let messages = view.messages(&unread.session, &unread.entries, unread.opening.as_ref());
        prompt.messages = messages.into_iter().map(|(_, message)| message).collect();
        prompt.tools = prompt::tools(&toolbox, &prompt.messages);
        prompt.tail = prompt::tail(store, session)?;
    }
    Ok(Preview {
        prompt,
        preamble: preamble(scope, &audience, &toolbox),
        instructions: scope.workspace.instruction_parts()?,
        toolbox,
        model: model.map(|model| model.name.clone()).zip(room),
    })
}
