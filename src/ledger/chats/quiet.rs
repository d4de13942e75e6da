//! What is kept about a chat beside its messages goes when the chat has long been quiet. Its next message brings it back.

use std::collections::HashSet;

use crate::{
    domain::*,
    ledger::{Result, Txn},
    store::tables::{ACCOUNT_VALUES, CHATS, GROUPS, GUEST_USAGE, OPEN_REQUESTS, SCHEDULES, SEEN},
};

impl Txn {
    /// Drops the group rows and adapters' values of those `chats` that have had no message since `cutoff`.
    pub(in crate::ledger) fn forget_quiet(&mut self, chats: Vec<Address>, cutoff: Timestamp) -> Result<()> {
        let chats: HashSet<Address> =
            chats.iter().filter(|chat| !chat.is_built_in()).map(Address::without_thread).collect();
        if chats.is_empty() {
            return Ok(());
        }
        // A slot may be months away, and needs the group's place or the person's WeChat token.
        let schedules = SCHEDULES.scan(&()).read(self)?;
        let scheduled: HashSet<&String> = schedules.iter().map(|it| &it.origin.address.peer).collect();
        for chat in chats.iter().filter(|chat| !scheduled.contains(&chat.peer)) {
            let mut in_use = false;
            for view in self.other_accounts(chat).iter().chain([chat]) {
                in_use = in_use || self.is_in_use(view, cutoff)?;
            }
            if !in_use {
                self.delete(&GROUPS, &(chat.channel.clone(), chat.peer.clone()));
                if self.guest_usage(chat)?.day != Some(self.today()) {
                    self.delete(&GUEST_USAGE, &(chat.channel.clone(), chat.peer.clone()));
                }
                for name in PEER_VALUES.map(|prefix| format!("{prefix}{}", chat.peer)) {
                    self.delete(&ACCOUNT_VALUES, &(chat.channel.clone(), chat.account.clone(), name));
                }
            }
        }
        Ok(())
    }

    fn is_in_use(&self, chat: &Address, cutoff: Timestamp) -> Result<bool> {
        Ok(SEEN.scan(chat).first(self)?.is_some()
            || OPEN_REQUESTS.scan(chat).first(self)?.is_some()
            || CHATS.get(self, chat)?.is_some_and(|chat| chat.updated >= cutoff))
    }
}
