//! How people direct one task from a chat: `/steer`, a reply to its status message, and `/stop` with its id.

use super::WORDS;
use crate::{
    domain::*,
    ledger::{Result, Txn, briefing, requests, tasks, updates},
    notices::SteeringNotice,
    store::tables::{MESSAGES, OPEN_REQUESTS, OPEN_TASKS, REQUEST_TASKS, REQUESTS, TASKS},
};

/// What comes of `/steer`.
pub(in crate::ledger) enum Steered {
    Answered(Notice),
    /// No open task is meant, so it goes to the chat's agent as a message, perhaps with advice.
    ToAgent(Option<String>),
}

/// An id needs its letter, since a message may start with a number.
fn task_id(word: &str) -> Option<TaskId> {
    let word = word.trim_end_matches([',', ':', '，', '：', '、']).to_lowercase();
    word.parse().ok().filter(|_| word.starts_with('t'))
}

/// Another chat's task looks like one that does not exist, except to an operator.
fn visible_task(txn: &Txn, speaker: &Origin, id: TaskId) -> Result<Option<Task>> {
    let Some(task) = TASKS.get(txn, &id)? else {
        return Ok(None);
    };
    let chat = REQUESTS.need(txn, &task.request)?.origin.address;
    Ok((speaker.access.operator || speaker.address.is_within(&chat)).then_some(task))
}

/// `/steer [@AGENT] [TASK] TEXT`.
pub(in crate::ledger) fn steer(
    txn: &mut Txn,
    speaker: &Origin,
    agent: Option<&AgentId>,
    arguments: &str,
    files: &[FileRef],
) -> Result<Steered> {
    let (first, rest) = text::first_word(arguments);
    let named = task_id(first);
    let words = if named.is_some() { rest } else { arguments.trim() };
    if words.is_empty() {
        return Ok(Steered::Answered(SteeringNotice::Usage.into()));
    }
    let task = match named {
        Some(id) => match visible_task(txn, speaker, id)? {
            Some(task) => task,
            None => return Ok(Steered::Answered(SteeringNotice::NoSuchTask { id }.into())),
        },
        None => {
            let mut open = briefing::load(txn, OPEN_TASKS.scan(&speaker.address).read(txn)?)?;
            open.retain(|task| agent.is_none_or(|agent| task.agent == *agent));
            match &foremost(open)[..] {
                [] => return Ok(Steered::ToAgent(None)),
                [only] => only.clone(),
                several => return Ok(Steered::Answered(name_one(several))),
            }
        }
    };
    if !task.state.is_open() {
        requests::notify(txn, &speaker.address, SteeringNotice::GoesToAgent { id: task.id })?;
        return Ok(Steered::ToAgent(Some(WORDS.fill("too late", &[("id", &task.id)]))));
    }
    deliver(txn, speaker, &task, words, files).map(Steered::Answered)
}

/// The tasks that a message with no id may mean: the topmost of agents' open tasks, and of them those that have begun.
fn foremost(mut tasks: Vec<Task>) -> Vec<Task> {
    tasks.retain(|task| task.state.is_open() && task.is_shown());
    let ids: std::collections::HashSet<TaskId> = tasks.iter().map(|task| task.id).collect();
    tasks.retain(|task| task.parent.is_none_or(|parent| !ids.contains(&parent)));
    if tasks.iter().any(|task| task.opening > 0) {
        tasks.retain(|task| task.opening > 0);
    }
    tasks
}

fn name_one(several: &[Task]) -> Notice {
    Notice::lines([SteeringNotice::NameOne.into(), updates::list(several)])
}

fn deliver(txn: &mut Txn, speaker: &Origin, task: &Task, words: &str, files: &[FileRef]) -> Result<Notice> {
    let id = task.id;
    if !speaker.may_steer(&REQUESTS.need(txn, &task.request)?.origin) {
        return Ok(SteeringNotice::NotYours { id }.into());
    }
    if let Some(why) = super::refusal(txn, task)? {
        return Ok(SteeringNotice::NotSent { why: why.into() }.into());
    }
    let input = briefing::with_files(words.into(), &id.to_string(), files);
    let delivery = super::steer(txn, id, &speaker.sender.name, input)?;
    Ok(super::receipt(id, delivery).into())
}

/// Steers the one task that a status message is about, if the message replies to that. With several, or none any
/// more, the chat's agent gets it as any other.
pub(in crate::ledger) fn take_reply(
    txn: &mut Txn,
    speaker: &Origin,
    inbound: &Inbound,
    words: &str,
) -> Result<Option<Notice>> {
    let Some(replied_to) = &inbound.reply_to else {
        return Ok(None);
    };
    let tasks = briefing::load(txn, tasks_shown_by(txn, &speaker.address, replied_to)?)?;
    match &foremost(tasks)[..] {
        [only] if speaker.may_steer(&REQUESTS.need(txn, &only.request)?.origin) => {
            deliver(txn, speaker, only, words, &inbound.files).map(Some)
        }
        _ => Ok(None),
    }
}

fn tasks_shown_by(txn: &Txn, chat: &Address, message: &str) -> Result<Vec<TaskId>> {
    if chat.is_built_in() {
        let seq = message.parse().unwrap_or(0);
        let notice = MESSAGES.get(txn, &(chat.clone(), seq))?.filter(|it| it.progress);
        let task = notice.and_then(|notice| notice.task).map(|id| TASKS.get(txn, &id));
        return Ok(Vec::from_iter(task.transpose()?.flatten().map(|task| task.id)));
    }
    for chat in [chat.clone(), chat.without_thread()] {
        for id in OPEN_REQUESTS.scan(&chat).read(txn)? {
            if REQUESTS.need(txn, &id)?.status.id.as_deref() == Some(message) {
                return Ok(REQUEST_TASKS.scan(&id).read(txn)?);
            }
        }
    }
    Ok(Vec::new())
}

/// `/stop TASK…`. None if it names no task, and so means all of the chat's work.
pub(in crate::ledger) fn stop(txn: &mut Txn, speaker: &Origin, arguments: &str) -> Result<Option<Notice>> {
    let words = arguments.split(|c: char| c.is_whitespace() || ",，、".contains(c));
    let mut ids = Vec::new();
    // A slip in an id must not stop everything.
    for word in words.filter(|word| word.contains(char::is_numeric)) {
        let bare = word.parse().ok().filter(|_| word == arguments.trim());
        match task_id(word).or(bare) {
            Some(id) => ids.push(id),
            None => {
                let word = text::one_line(word, 40);
                return Ok(Some(SteeringNotice::NotATask { word }.into()));
            }
        }
    }
    let mut lines = Vec::new();
    for id in ids {
        lines.push(match visible_task(txn, speaker, id)? {
            None => SteeringNotice::NoSuchTask { id },
            Some(task) if !task.state.is_open() => SteeringNotice::NothingToStop { id },
            Some(_) => tasks::cancel_task(txn, id, &speaker.sender.name).map(|_| SteeringNotice::Stopped { id })?,
        });
    }
    Ok((!lines.is_empty()).then(|| Notice::lines(lines)))
}
