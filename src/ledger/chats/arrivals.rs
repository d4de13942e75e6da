//! A platform's message is judged and stored before its ack. Whatever needs the network comes after, in order per chat.

use super::inbound;
use crate::{
    config::TELEGRAM,
    domain::*,
    ledger::{Result, Txn},
    routing::{self, Admission, ChatCommand, Route},
    store::tables::{ACCOUNT_VALUES, ARRIVALS, BOTS, SEEN, Seen},
};

/// What was fetched for an [`Arrival`].
pub struct Fetched {
    /// With the names and the quoted text filled in.
    pub arrival: Arrival,
    pub files: Vec<FileRef>,
}

/// What becomes of a message that is not a repeat, and why.
enum Verdict {
    Take,
    Overhear(String),
    Refuse(String),
}

impl Txn {
    pub fn identify(&mut self, channel: &str, account: &str, bot: Identity) -> Result<()> {
        let key = (channel.to_owned(), account.to_owned());
        let known = BOTS.get(self, &key)?;
        // Telegram numbers messages for each bot from 1, so another bot's first ones would pass for repeats.
        if channel == TELEGRAM && known.as_ref().is_some_and(|known| known.id != bot.id) {
            for seen in SEEN.scan(&key).read(self)? {
                self.delete(&SEEN, &(seen.chat, seen.id));
            }
        }
        if known.as_ref() != Some(&bot) {
            self.put(&BOTS, &key, bot);
        }
        Ok(())
    }

    /// Stores what an account received. Once this has committed, it may be acknowledged.
    pub fn hear(&mut self, channel: &str, account: &str, batch: Batch, rehearsal: bool) -> Result<Vec<Heard>> {
        if !batch.messages.is_empty() {
            self.sync();
        }
        for (name, value) in batch.values {
            let key = (channel.to_owned(), account.to_owned(), name);
            match value {
                Some(value) => self.put(&ACCOUNT_VALUES, &key, value),
                None => self.delete(&ACCOUNT_VALUES, &key),
            }
        }
        self.effects.extend(batch.stirred.into_iter().map(|chat| Effect::Chat(chat, Way::Out)));
        let mut heard = Vec::new();
        for message in batch.messages {
            let key = (message.address.without_thread(), message.id.clone());
            if SEEN.get(self, &key)?.is_none() {
                let (chat, id) = key.clone();
                self.put(&SEEN, &key, Seen { chat, id, at: self.now.at, seq: None, request: None, answer: None });
                heard.push(self.hear_new(message, rehearsal)?);
            }
        }
        Ok(heard)
    }

    fn hear_new(&mut self, mut message: Received, rehearsal: bool) -> Result<Heard> {
        message.text = self.config.redact(&message.text);
        if let Some(quote) = &mut message.quote {
            quote.text = self.config.redact(&quote.text);
        }
        let direct = message.address.kind == PeerKind::Direct;
        if direct {
            // What was held for this person can go now.
            self.effects.push(Effect::Chat(message.address.clone(), Way::Out));
        }
        // In a topic every message answers the first, which is neither a mention nor worth quoting each time.
        if message.quote.as_ref().is_some_and(|quote| Some(&quote.id) == message.address.thread.as_ref()) {
            if self.chat(&message.address)?.messages > 0 {
                message.quote = None;
            }
        } else {
            message.mentioned |= self.answers_its_bot(&message)?;
        }
        let route = routing::route(&self.config, &inbound(&message));
        let verdict = self.judge(&message, &route)?;
        let heard = Heard {
            at: self.now.at,
            address: message.address.clone(),
            place: message.place.clone(),
            sender: message.sender.clone(),
            preview: text::one_line(&message.text, 60),
            mentioned: message.mentioned,
            agent: route.agent.clone(),
            admitted: matches!(verdict, Verdict::Take),
            why: String::new(),
        };
        let why = match verdict {
            Verdict::Take => self.take(message, &route, rehearsal).map(|()| "admitted".into())?,
            Verdict::Overhear(why) => self.overhear(message).map(|()| why)?,
            Verdict::Refuse(why) => why,
        };
        Ok(Heard { why, ..heard })
    }

    fn judge(&mut self, message: &Received, route: &Route) -> Result<Verdict> {
        if message.sender.is_bot && self.is_our_own(message)? {
            return Ok(Verdict::Refuse("one of our own bots wrote it, and agents hear each other directly".into()));
        }
        let addressed = match &route.admission {
            Admission::Admitted => true,
            Admission::Unaddressed => false,
            Admission::NeedsPairing if self.is_paired(&message.address)? => true,
            Admission::NeedsPairing => return self.ask_to_pair(message).map(Verdict::Refuse),
            Admission::Refused(why) => return Ok(Verdict::Refuse(why.clone())),
        };
        if !message.sender.is_bot {
            self.hear_person(message)?;
        }
        if !addressed {
            return Ok(Verdict::Overhear(
                "it does not mention the bot (requireMention), so it is kept as context".into(),
            ));
        }
        if let Some(other) = self.meant_for_another_bot(message, route)? {
            return Ok(Verdict::Overhear(format!("it is meant for {other}, who has a bot of its own here")));
        }
        if message.sender.is_bot && !self.grant_bot_turn(&message.address)? {
            return Ok(Verdict::Refuse("bots have had too many turns in a row".into()));
        }
        let flood = if route.access.is_guest() { self.throttle(message)? } else { None };
        Ok(flood.map_or(Verdict::Take, Verdict::Refuse))
    }

    fn take(&mut self, message: Received, route: &Route, rehearsal: bool) -> Result<()> {
        let chat = message.address.clone();
        let command = routing::parse(&self.config, &message.text).command;
        if matches!(command, Some(ChatCommand::New(_))) {
            self.take_context(&chat)?;
        }
        // Commands wait for no download.
        if command.is_some() {
            return self.admit_or_say(Inbound { rehearsal, ..inbound(&message) }, route).map(drop);
        }
        let (number, context) = (self.serial(), self.take_context(&chat)?);
        self.put(&ARRIVALS, &(chat.clone(), number), Arrival { number, message, context, rehearsal });
        self.effects.push(Effect::Chat(chat, Way::In));
        Ok(())
    }

    /// Stops a platform chat's work that is not among its own open requests, and says how many there were.
    pub(in crate::ledger) fn stop_on_platform(&mut self, chat: &Address, why: &str) -> Result<usize> {
        let waiting = ARRIVALS.scan(chat).read(self)?;
        waiting.iter().for_each(|arrival| self.delete(&ARRIVALS, &(chat.clone(), arrival.number)));
        Ok(waiting.len() + if chat.is_built_in() { 0 } else { self.stop_bots(chat, why)? })
    }

    /// Turns an arrival into a request, unless `/stop` has withdrawn it.
    pub fn take_in(&mut self, Fetched { arrival, files }: Fetched) -> Result<Option<RequestId>> {
        let Arrival { number, message, context, rehearsal } = arrival;
        let key = (message.address.clone(), number);
        if ARRIVALS.get(self, &key)?.is_none() {
            return Ok(None);
        }
        self.delete(&ARRIVALS, &key);
        self.note_title(&message)?;
        let quote = message.quote.as_ref().filter(|quote| !quote.text.is_empty());
        let inbound = Inbound {
            quoted: quote.map(|quote| format!("{}: {}", quote.sender, quote.text)),
            context: context.iter().map(|message| self.context_line(message)).collect(),
            files,
            rehearsal,
            ..inbound(&message)
        };
        let route = routing::route(&self.config, &inbound);
        // The config may have changed since it was judged.
        if matches!(route.admission, Admission::Refused(_)) { Ok(None) } else { self.admit_or_say(inbound, &route) }
    }

    /// A platform would only send a refused message again, so its people are told instead.
    fn admit_or_say(&mut self, inbound: Inbound, route: &Route) -> Result<Option<RequestId>> {
        let chat = inbound.address.clone();
        match self.admit(inbound, route) {
            Ok(receipt) => Ok(receipt.request),
            Err(error) => self.post(&chat, self.notice(&format!("Not handled: {error}."))).map(|_| None),
        }
    }
}
