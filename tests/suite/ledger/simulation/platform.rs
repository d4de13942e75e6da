//! A chat platform: an operator and a stranger write to a bot, and its outbox is delivered.

use clawcrew::{
    domain::*,
    ledger::{self, Fetched},
    store::tables::*,
};

use super::world::World;

pub const OPERATOR: &str = "101";
const STRANGER: &str = "202";
const CHANNEL: &str = "telegram";

pub fn chat_with(person: &str) -> Address {
    Address::new(CHANNEL, DEFAULT_ACCOUNT, PeerKind::Direct, person)
}

impl World {
    pub fn use_platform(&mut self) {
        match self.rng.usize(..12) {
            0 | 1 => {
                let tag = self.arrive(OPERATOR);
                self.witness.arrived.push(tag);
            }
            2 => {
                let bot = Identity {
                    id: "1".into(),
                    name: "bot".into(),
                };
                apply!(self, chats::arrivals::identify(CHANNEL, DEFAULT_ACCOUNT, bot));
            }
            3..6 => self.deal_with_stranger(),
            6..9 => _ = self.take_in(),
            _ => _ = self.deliver(),
        }
    }

    /// The platform sends a message until it is acknowledged, and sometimes after that too.
    fn arrive(&mut self, person: &str) -> String {
        let tag = self.tag();
        let message = Received::new(chat_with(person), tag.clone(), Sender::named(person), tag.clone());
        loop {
            let batch = Batch::of(vec![message.clone()]).set("cursor", tag.clone());
            let heard = apply!(
                self,
                chats::arrivals::receive_from_platform(CHANNEL, DEFAULT_ACCOUNT, batch)
            );
            if heard.is_some() && !self.one_in(3) {
                return tag;
            }
        }
    }

    fn deal_with_stranger(&mut self) {
        self.arrive(STRANGER);
        match ledger::pending_pairings(&self.store, self.now()).unwrap().pop() {
            Some(pairing) => _ = apply!(self, chats::pairing::approve_pairing(None, &pairing.code)),
            None => _ = apply!(self, chats::pairing::revoke_pairing(CHANNEL, STRANGER)),
        }
    }

    /// False if nothing has arrived.
    pub fn take_in(&mut self) -> bool {
        let Some(arrival) = ARRIVALS.scan(&()).first(&self.store).unwrap() else {
            return false;
        };
        let files = Vec::new();
        apply!(self, chats::arrivals::take_in(Fetched { arrival, files }));
        true
    }

    /// False if the outbox is empty.
    pub fn deliver(&mut self) -> bool {
        let Some(first) = OUTBOX.scan(&()).first(&self.store).unwrap() else {
            return false;
        };
        self.post_next(&first.chat);
        true
    }

    fn post_next(&mut self, chat: &Address) -> Option<()> {
        let item = apply!(self, chats::outbox::next_item(chat))??;
        let mut progress = item.progress;
        progress.unconfirmed = Some(Unconfirmed {
            since: self.now(),
            repeated: false,
        });
        apply!(
            self,
            chats::outbox::record_progress(chat, item.number, progress.clone())
        )?;
        let is_owed = chat.peer == OPERATOR && !matches!(item.kind, OutboxKind::Status(_));
        // After a crash the same item is posted again, marked as a possible repeat.
        if is_owed && self.witness.posted.last() != Some(&item.number) {
            self.witness.posted.push(item.number);
        }
        if self.one_in(5) {
            let failure = DeliveryFailure {
                at: self.now(),
                chat: chat.clone(),
                kind: DeliveryFailureKind::Uncertain,
                why: "no answer".into(),
                preview: String::new(),
            };
            apply!(self, chats::outbox::record_failure(failure))?;
        }
        progress.unconfirmed = None;
        progress.posted = Some(format!("post {}", item.number));
        apply!(self, chats::outbox::close_item(chat, item.number, progress))
    }
}
