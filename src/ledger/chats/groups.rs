//! Life in a group: context, several of our bots, agents that address each other, and the cap on bots' turns.
//!
//! Our agents never hear each other through the platform, because some platforms forward a bot's messages and some do
//! not. The word is passed here, in the commit that records the delivery.

use super::{account_key, inbound};
use crate::{
    config::Config,
    domain::*,
    ledger::{NewRequest, Result, Txn, briefing},
    policy,
    routing::{self, Admission, Route},
    store::tables::{BOTS, GROUPS, OPEN_REQUESTS, OUTBOX, OVERHEARD, REQUESTS},
};

/// Of one overheard message, and of all that go with one request.
const LINE_CHARS: usize = 500;
const CONTEXT_CHARS: usize = 4000;
const CONTEXT_SECONDS: i64 = 24 * 3600;
const RECENT_MINUTES: i64 = 5;
const POSTS_REMEMBERED: usize = 32;
/// After this long without a bot's turn the count starts again, so that a bot that posts alerts is not shut out for good.
const BOT_PAUSE_SECONDS: i64 = 600;

/// Whether the text has `@name` as a word.
fn calls(text: &str, name: &str) -> bool {
    let (text, in_word) = (text.to_lowercase(), |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    !name.is_empty()
        && text.match_indices(&format!("@{}", name.to_lowercase())).any(|(at, found)| {
            let (before, after) = (text.split_at(at).0, text.split_at(at + found.len()).1);
            !before.ends_with(in_word) && !after.starts_with(in_word)
        })
}

/// The same chat as each of the channel's other accounts sees it.
fn other_accounts(config: &Config, chat: &Address) -> Vec<Address> {
    let accounts = config.accounts.iter().filter(|account| {
        chat.kind != PeerKind::Direct
            && account.channel == chat.channel
            && account.id != chat.account
            && account.connection.is_ok()
    });
    accounts.map(|account| Address { account: account.id.clone(), ..chat.clone() }).collect()
}

/// The agents that `asked`'s sender can reach in its chat through other bots, each with the first such bot.
pub fn other_speakers(config: &Config, asked: &Inbound) -> Vec<(Address, Route)> {
    let mut speakers: Vec<(Address, Route)> = Vec::new();
    for address in other_accounts(config, &asked.address) {
        let probe = Inbound::new(address.clone(), asked.sender.clone(), "");
        let route = routing::route(config, &Inbound { place: asked.place.clone(), mentioned: true, ..probe });
        if matches!(route.admission, Admission::Admitted) && speakers.iter().all(|(_, it)| it.agent != route.agent) {
            speakers.push((address, route));
        }
    }
    speakers
}

impl Txn {
    pub(in crate::ledger) fn group(&self, chat: &Address) -> Result<Group> {
        Ok(GROUPS.get(self, &(chat.channel.clone(), chat.peer.clone()))?.unwrap_or_default())
    }

    fn change_group<T>(&mut self, chat: &Address, change: impl FnOnce(&mut Group) -> T) -> Result<T> {
        let before = self.group(chat)?;
        let mut group = before.clone();
        let output = change(&mut group);
        if group != before {
            self.put(&GROUPS, &(chat.channel.clone(), chat.peer.clone()), group);
        }
        Ok(output)
    }

    pub(super) fn hear_person(&mut self, message: &Received) -> Result<()> {
        let place = Place { roles: Vec::new(), ..message.place.clone() };
        self.change_group(&message.address, |group| (group.place, group.bot_turns) = (place, 0))
    }

    pub(super) fn note_title(&mut self, message: &Received) -> Result<()> {
        let Some(title) = &message.group_title else { return Ok(()) };
        self.change_group(&message.address, |group| group.title = Some(title.clone()))
    }

    /// An overheard message on one line, with its time unless that is about now.
    pub(super) fn context_line(&self, message: &Received) -> String {
        let files: String =
            message.files.iter().map(|file| format!(" [file {}]", text::one_line(&file.name, 80))).collect();
        let earlier = message.written.filter(|at| self.now.at.duration_since(*at).as_mins() >= RECENT_MINUTES);
        let when = earlier.map(|at| format!(" [{}]", text::moment(at, &self.config.timezone))).unwrap_or_default();
        let (name, said) = (text::one_line(&message.sender.name, 60), text::one_line(&message.text, LINE_CHARS));
        format!("{name}: {said}{files}{when}")
    }

    pub(super) fn overhear(&mut self, mut message: Received) -> Result<()> {
        let chat = message.address.clone();
        (message.text, message.quote) = (text::clip(&message.text, LINE_CHARS).into(), None);
        let number = OVERHEARD.scan(&chat).reverse().first(self)?.map_or(0, |last| last.number + 1);
        self.put(&OVERHEARD, &(chat.clone(), number), Overheard { number, at: self.now.at, message });
        if let Some(oldest) = number.checked_sub(self.history_limit(&chat) as u64) {
            self.delete(&OVERHEARD, &(chat, oldest));
        }
        Ok(())
    }

    fn history_limit(&self, chat: &Address) -> usize {
        self.config.account(&chat.channel, &chat.account).map_or(0, |account| account.history_limit)
    }

    /// The latest of what was overheard, the oldest first. It enters the session's history, so it is given once.
    pub(super) fn take_context(&mut self, chat: &Address) -> Result<Vec<Received>> {
        let (mut context, mut chars) = (Vec::new(), 0);
        for Overheard { number, at, message } in OVERHEARD.scan(chat).reverse().read(self)? {
            self.delete(&OVERHEARD, &(chat.clone(), number));
            chars += message.text.chars().count();
            if chars <= CONTEXT_CHARS && self.now.at.as_second() - at.as_second() < CONTEXT_SECONDS {
                context.push(message);
            }
        }
        context.truncate(self.history_limit(chat));
        context.reverse();
        Ok(context)
    }

    pub(super) fn remember_post(&mut self, chat: &Address, id: &str) -> Result<()> {
        if chat.kind == PeerKind::Direct || id.is_empty() {
            return Ok(());
        }
        self.change_group(chat, |group| {
            group.posted.push((chat.account.clone(), id.into()));
            group.posted.drain(..group.posted.len().saturating_sub(POSTS_REMEMBERED));
        })
    }

    /// Some platforms say only which message is answered, not whose it is.
    pub(super) fn answers_its_bot(&self, message: &Received) -> Result<bool> {
        let Some(quote) = &message.quote else { return Ok(false) };
        Ok(self.group(&message.address)?.posted.contains(&(message.address.account.clone(), quote.id.clone())))
    }

    /// Whether another of our accounts posted it. Feishu gives each app its own ids for other bots, so there the
    /// message is known by its id, or by its words while the send has not returned.
    pub(super) fn is_our_own(&self, message: &Received) -> Result<bool> {
        let chat = &message.address;
        let words = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).collect::<String>();
        let start = words(text::head(&message.text, 60));
        for other in self.other_accounts(chat) {
            let in_flight = OUTBOX.scan(&other).first(self)?.filter(|letter| letter.progress.doubt.is_some());
            if BOTS.get(self, &account_key(&other))?.is_some_and(|bot| bot.id == message.sender.id)
                || in_flight.is_some_and(|letter| words(&letter.text).contains(&start))
            {
                return Ok(true);
            }
        }
        Ok(self.group(chat)?.posted.iter().any(|(account, id)| *account != chat.account && *id == message.id))
    }

    pub(super) fn other_accounts(&self, chat: &Address) -> Vec<Address> {
        other_accounts(&self.config, chat)
    }

    /// The agent that a message names, if that agent's own bot will answer it.
    pub(super) fn meant_for_another_bot(&self, message: &Received, route: &Route) -> Result<Option<AgentId>> {
        let text = &message.text;
        if message.mentioned || !text.contains('@') || self.names(text, &message.address, &route.agent)? {
            return Ok(None);
        }
        for (address, other) in other_speakers(&self.config, &inbound(message)) {
            // An agent's name is no mention, so its bot takes that only where it needs none.
            let as_heard = Inbound { address: address.clone(), ..inbound(message) };
            let takes_it = || routing::route(&self.config, &as_heard).admission == Admission::Admitted;
            if other.agent != route.agent
                && (self.names_bot(text, &address)? || self.names_agent(text, &other.agent) && takes_it())
            {
                return Ok(Some(other.agent));
            }
        }
        Ok(None)
    }

    /// Whether the text has `@` and a name of the agent or of its bot.
    fn names(&self, text: &str, bot: &Address, agent: &AgentId) -> Result<bool> {
        Ok(text.contains('@') && (self.names_agent(text, agent) || self.names_bot(text, bot)?))
    }

    fn names_agent(&self, text: &str, agent: &AgentId) -> bool {
        self.config.agents.get(agent).is_some_and(|agent| {
            let names = [Some(agent.id.as_str()), agent.name.as_deref(), agent.identity.name.as_deref()];
            names.into_iter().flatten().any(|name| calls(text, name))
        })
    }

    /// Slack's mentions hold an id where the others' hold a name.
    fn names_bot(&self, text: &str, bot: &Address) -> Result<bool> {
        Ok(BOTS.get(self, &account_key(bot))?.is_some_and(|bot| calls(text, &bot.name) || calls(text, &bot.id)))
    }

    /// Counts a turn that a bot asks for. The first one too many is answered with a notice, which addresses nobody.
    pub(super) fn grant_bot_turn(&mut self, chat: &Address) -> Result<bool> {
        let (now, limit) = (self.now.at, self.config.limits.max_hops);
        let turns = self.change_group(chat, |group| {
            let rested = (now.as_second() - group.last_bot_turn.as_second()).abs() > BOT_PAUSE_SECONDS;
            group.bot_turns = if rested { 1 } else { group.bot_turns.saturating_add(1) };
            if group.bot_turns <= limit {
                group.last_bot_turn = now;
            }
            group.bot_turns
        })?;
        if turns == limit.saturating_add(1) {
            let text = format!("Bots have taken {limit} turns in a row here, so they wait until a person writes.");
            self.post(chat, self.notice(&text))?;
        }
        Ok(turns <= limit)
    }

    /// `/stop` to one bot also ends what the bots of the group have asked of each other.
    pub(super) fn stop_bots(&mut self, chat: &Address, why: &str) -> Result<usize> {
        let (now, mut stopped) = (self.now.at, 0);
        self.change_group(chat, |group| (group.bot_turns, group.last_bot_turn, group.stopped) = (u32::MAX, now, now))?;
        for other in self.other_accounts(chat) {
            for id in OPEN_REQUESTS.scan(&other).read(self)? {
                let request = REQUESTS.need(self, &id)?;
                if request.hops > 0 || request.origin.sender.is_bot {
                    self.stop_request(id, why)?;
                    stopped += 1;
                }
            }
        }
        Ok(stopped)
    }

    /// Lets the group's other agents hear a reply that was delivered: as a request if it names them, else as context.
    pub(super) fn pass_the_word(&mut self, letter: &Letter, request: RequestId, author: &AgentId) -> Result<()> {
        if self.other_accounts(&letter.chat).is_empty() {
            return Ok(());
        }
        let Some(Request { origin, hops, began_with, roles, .. }) = REQUESTS.get(self, &request)? else {
            return Ok(());
        };
        let Group { place, stopped, .. } = self.group(&letter.chat)?;
        let asked = Inbound {
            place: Place { roles: roles.clone(), ..place },
            ..Inbound::new(letter.chat.clone(), origin.sender.clone(), "")
        };
        let sender = Sender { is_bot: true, ..Sender::named(author.as_str()) };
        for (address, route) in other_speakers(&self.config, &asked) {
            let allowed = policy::may_hand_over(&self.config, author, &route.agent);
            if route.agent == *author {
                continue;
            }
            // A stop that lies ahead was made before the clock was set back.
            let is_since_stop = letter.queued > stopped || stopped > self.now.at;
            let addressed = allowed && is_since_stop && self.names(&letter.text, &address, &route.agent)?;
            if !(addressed && self.grant_bot_turn(&letter.chat)? && hops < self.config.limits.max_hops) {
                if !origin.rehearsal {
                    self.overhear(Received::new(address, "", sender.clone(), &letter.text))?;
                }
                continue;
            }
            let said = Inbound {
                context: self.take_context(&address)?.iter().map(|it| self.context_line(it)).collect(),
                files: letter.files.clone(),
                rehearsal: origin.rehearsal,
                ..Inbound::new(address.clone(), sender.clone(), &letter.text)
            };
            let id = self.next_request();
            let onward = NewRequest {
                // The rights stay those of the person who began it, and no more than they have with this bot.
                origin: Origin {
                    address,
                    message_id: None,
                    access: Access { operator: origin.access.operator && route.access.operator, ..route.access },
                    ..origin.clone()
                },
                title: text::one_line(&letter.text, 80),
                session: self.chat_session(&route.agent, &said),
                input: briefing::message(&said, &said.text, id),
                fallback: None,
                notify: None,
                hops: hops + 1,
                began_with: began_with.or(Some(request)),
                roles: roles.clone(),
            };
            self.ask(id, onward)?;
        }
        Ok(())
    }
}
