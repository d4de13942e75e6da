//! The language of each chat's notices: the configured one, or else the one that its people write in.

use super::{Result, Txn, requests};
use crate::{
    config::Config,
    domain::*,
    notices,
    store::{self, Rows, tables::CHATS},
};

pub fn language_of(rows: &impl Rows, config: &Config, chat: &Address) -> store::Result<Language> {
    match config.language {
        Some(language) => Ok(language),
        None => Ok(remembered(rows, chat)?.unwrap_or_default()),
    }
}

/// A thread in which nobody has said much yet goes by its chat.
fn remembered(rows: &impl Rows, chat: &Address) -> store::Result<Option<Language>> {
    match CHATS.get(rows, chat)?.and_then(|row| row.language) {
        None if chat.thread.is_some() => remembered(rows, &chat.without_thread()),
        own => Ok(own),
    }
}

/// Takes note of what a person wrote in a chat.
pub(super) fn follow(txn: &mut Txn, chat: &Address, message: &str) -> Result<()> {
    let known = remembered(txn, chat)?;
    let language = notices::follow(known, message);
    if language != known {
        remember(txn, chat, language)?;
    }
    Ok(())
}

pub(super) fn remember(txn: &mut Txn, chat: &Address, language: Option<Language>) -> Result<()> {
    let mut row = requests::load_chat(txn, chat)?;
    row.language = language;
    txn.put(&CHATS, chat, row);
    // Where each message opens a thread, that is all that the chat has to go by.
    let whole = chat.without_thread();
    if chat.thread.is_some() && remembered(txn, &whole)?.is_none() {
        remember(txn, &whole, language)?;
    }
    Ok(())
}
