//! The outbox. An item is written in the commit of the message that it carries, and stays until it is delivered.

use super::groups;
use crate::{
    domain::*,
    ledger::{Result, Txn},
    store::tables::{DELIVERY_FAILURES, OUTBOX, REQUESTS},
};

const DELIVERY_FAILURES_KEPT: usize = 50;
const STATUS_LINES: usize = 10;
const STATUS_LINE_CHARS: usize = 160;

/// Queues a chat's new message for its platform, if it has one.
pub(in crate::ledger) fn send(txn: &mut Txn, chat: &Address, message: &ChatMessage) -> Result<()> {
    if chat.is_built_in() || message.kind == MessageKind::User {
        return Ok(());
    }
    let request = message.request.map_or(Ok(None), |id| REQUESTS.get(txn, &id))?;
    let mut item = new_item(txn, chat, &message.text);
    item.files = message.files.clone();
    if let Some(request) = request {
        item.progress.reply_to = request.origin.message_id.filter(|_| chat.kind != PeerKind::Direct);
        if message.progress {
            (item.kind, item.text) = (OutboxKind::Status(request.id), update_status(txn, request.id, message)?);
        } else if message.kind == MessageKind::Reply {
            // A task's message is its own agent's. The bot stands for the chat's agent, so any other says who it is.
            let author = if message.task.is_some() {
                message.sender.as_str().into()
            } else {
                request.agent.clone()
            };
            let stands_in = request.fallback.is_some() || author != request.agent;
            if let Some(agent) = txn.config.agents.get(&author).filter(|_| stands_in) {
                item.text = format!("**{}**\n\n{}", agent.display_name(), item.text);
            }
            item.kind = OutboxKind::Reply {
                request: request.id,
                author,
            };
        }
    }
    queue(txn, item);
    Ok(())
}

/// Says that the item just queued for a chat asks a question.
pub(in crate::ledger) fn mark_as_question(txn: &mut Txn, chat: &Address, id: QuestionId) -> Result<()> {
    let Some(item) = OUTBOX.scan(chat).reverse().first(txn)? else {
        return Ok(());
    };
    txn.edit(&OUTBOX, &(chat.clone(), item.number), |item| {
        item.kind = OutboxKind::Question(id)
    })
}

pub(super) fn new_item(txn: &mut Txn, chat: &Address, text: &str) -> OutboxItem {
    OutboxItem {
        number: txn.serial(),
        chat: chat.clone(),
        kind: OutboxKind::Notice,
        text: text.into(),
        files: Vec::new(),
        queued: txn.now.at,
        seed: uuid::Uuid::new_v4(),
        progress: Progress::default(),
    }
}

pub(super) fn queue(txn: &mut Txn, item: OutboxItem) {
    txn.effects.push(Effect::Chat(item.chat.clone(), Direction::Out));
    txn.put(&OUTBOX, &(item.chat.clone(), item.number), item);
}

/// Works a progress notice into its request's status message, and gives that message's new text.
fn update_status(txn: &mut Txn, request: RequestId, notice: &ChatMessage) -> Result<String> {
    let line = text::clip(
        notice.text.trim(),
        if notice.task.is_some() { STATUS_LINE_CHARS } else { 1000 },
    )
    .into();
    txn.edit(&REQUESTS, &request, |request| {
        let lines = &mut request.status.lines;
        // A word on the whole request sums up its tasks, and is outdated by the next word on any of them.
        lines.retain(|(task, _)| task.is_some());
        match lines.iter_mut().find(|(task, _)| *task == notice.task) {
            Some((_, old)) => *old = line,
            None => lines.push((notice.task, line)),
        }
        lines.drain(..lines.len().saturating_sub(STATUS_LINES));
        lines
            .iter()
            .map(|(_, line)| line.as_str())
            .collect::<Vec<_>>()
            .join("\n")
    })
}

/// The item whose turn it is. Going through the writer means that its commit is already on disk.
pub fn next_item(txn: &mut Txn, chat: &Address) -> Result<Option<OutboxItem>> {
    loop {
        let mut items = OUTBOX.scan(chat).limit(2).read(txn)?.into_iter();
        let (Some(first), second) = (items.next(), items.next()) else {
            return Ok(None);
        };
        let OutboxKind::Status(id) = first.kind else {
            return Ok(Some(first));
        };
        let request = REQUESTS.get(txn, &id)?;
        let pointless = request.is_none_or(|request| request.outcome.is_some() && request.status.id.is_none());
        let outdated = second.is_some_and(|second| second.kind == first.kind) && first.progress.unconfirmed.is_none();
        if !pointless && !outdated {
            return Ok(Some(first));
        }
        txn.delete(&OUTBOX, &(chat.clone(), first.number));
    }
}

/// Records how far an item has got, before an attempt and after it.
pub fn record_progress(txn: &mut Txn, chat: &Address, number: u64, progress: Progress) -> Result<()> {
    txn.sync();
    let posted = progress.posted.clone();
    let (before, kind) = txn.edit(&OUTBOX, &(chat.clone(), number), |it| {
        (std::mem::replace(&mut it.progress, progress), it.kind.clone())
    })?;
    let Some(id) = posted.filter(|id| !id.is_empty() && before.posted.as_ref() != Some(id)) else {
        return Ok(());
    };
    if let OutboxKind::Question(question) = kind {
        crate::ledger::questions::note_post(txn, question, id.clone())?;
    }
    groups::remember_post(txn, chat, &id)
}

/// Ends an item's delivery.
pub fn close_item(txn: &mut Txn, chat: &Address, number: u64, progress: Progress) -> Result<()> {
    record_progress(txn, chat, number, progress)?;
    let key = (chat.clone(), number);
    let item = OUTBOX.need(txn, &key)?;
    txn.delete(&OUTBOX, &key);
    match (&item.kind, &item.progress.posted) {
        (OutboxKind::Status(request), Some(id)) if !id.is_empty() && REQUESTS.get(txn, request)?.is_some() => {
            txn.edit(&REQUESTS, request, |request| request.status.id = Some(id.clone()))
        }
        (OutboxKind::Reply { request, author }, Some(_)) => groups::relay_to_bots(txn, &item, *request, author),
        _ => Ok(()),
    }
}

pub fn record_failure(txn: &mut Txn, failure: DeliveryFailure) -> Result<()> {
    let mut failures = DELIVERY_FAILURES.get(txn, &())?.unwrap_or_default();
    failures.push(failure);
    failures.drain(..failures.len().saturating_sub(DELIVERY_FAILURES_KEPT));
    txn.put(&DELIVERY_FAILURES, &(), failures);
    Ok(())
}
