//! What is kept about a chat beside its messages goes when the chat has long been quiet. Its next message brings it back.

use std::collections::HashSet;

use super::groups;
use crate::{
    domain::*,
    ledger::{Result, Txn, budget, guests},
    store::tables::{ACCOUNT_VALUES, CHATS, GROUPS, GUEST_USAGE, OPEN_REQUESTS, SCHEDULES, SEEN},
};

/// Drops the group rows and adapters' values of those `chats` that have had no message since `cutoff`.
pub(in crate::ledger) fn forget_quiet(txn: &mut Txn, chats: Vec<Address>, cutoff: Timestamp) -> Result<()> {
    let chats: HashSet<Address> = chats
        .iter()
        .filter(|chat| !chat.is_built_in())
        .map(Address::without_thread)
        .collect();
    if chats.is_empty() {
        return Ok(());
    }
    // A slot may be months away, and needs the group's place or the person's WeChat token.
    let schedules = SCHEDULES.scan(&()).read(txn)?;
    let scheduled: HashSet<&String> = schedules.iter().map(|it| &it.origin.address.peer).collect();
    for chat in chats.iter().filter(|chat| !scheduled.contains(&chat.peer)) {
        let mut in_use = false;
        for view in groups::other_accounts(&txn.config, chat).iter().chain([chat]) {
            in_use = in_use || is_in_use(txn, view, cutoff)?;
        }
        if !in_use {
            txn.delete(&GROUPS, &(chat.channel.clone(), chat.peer.clone()));
            if guests::guest_usage(txn, chat)?.day != Some(budget::today_of(txn)) {
                txn.delete(&GUEST_USAGE, &(chat.channel.clone(), chat.peer.clone()));
            }
            for name in PEER_VALUES.map(|prefix| format!("{prefix}{}", chat.peer)) {
                txn.delete(&ACCOUNT_VALUES, &(chat.channel.clone(), chat.account.clone(), name));
            }
        }
    }
    Ok(())
}

fn is_in_use(txn: &Txn, chat: &Address, cutoff: Timestamp) -> Result<bool> {
    Ok(SEEN.scan(chat).first(txn)?.is_some()
        || OPEN_REQUESTS.scan(chat).first(txn)?.is_some()
        || CHATS.get(txn, chat)?.is_some_and(|chat| chat.updated >= cutoff))
}
