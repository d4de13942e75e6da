//! The service with a fake platform and a fake model, and what the tests of chats have in common.

use serde_json::{Value, json};

use crate::support::{
    chat::{Chat, FakeChat, Platform, Said, Who},
    model::{Answer, FakeModel, Gate, Request},
    service::{Service, Team, wait_until},
};

pub const AGENTS: [&str; 5] = ["main", "writer", "operations", "keywords", "casual"];
pub const OWNER: Who = Who::Person(1);
pub const BOT: Who = Who::Bot(0);
pub const DIRECT: Chat = Chat::Direct(1);
pub const GROUP: Chat = Chat::Group(1);
pub const SETTLE: &str = "settle";
pub const RESULT: &str = "the result is in";
pub const PNG: &[u8] = b"\x89PNG\x0d\x0a\x1a\x0a\0\0\0\x0dIHDR\0\0\0\x01\0\0\0\x01\x08\0\0\0\0\x3a\x7e\x9bU\
    \0\0\0\x0aIDATx\x9cc\x60\0\0\0\x02\0\x01H\xaf\xa4q\0\0\0\0IEND\xaeB\x60\x82";

/// The agent's id and the last thing said to it, less the speaker's name.
pub fn echo(request: &Request) -> Answer {
    let said = request.last_user().rsplit(": ").next().unwrap();
    Answer::text(format!("{}: {said}", request.model))
}

/// As [`echo`], but "delegate this" goes to the writer, who takes until the gate opens.
pub fn delegating(request: &Request, gate: &Gate) -> Answer {
    match request.last() {
        _ if request.is_task() => Answer::report("completed", "done").after(gate),
        _ if request.is_results() => Answer::text(RESULT),
        said if said.ends_with("delegate this") => Answer::spawn("writer", "draft"),
        _ => echo(request),
    }
}

pub fn binding<P: Platform>(agent: &str, group: u64) -> Value {
    let mut matched = P::group_match(group);
    matched["channel"] = P::CHANNEL.into();
    json!({"agentId": agent, "match": matched})
}

pub struct Crew<P> {
    /// First, so that it ends before the fakes do.
    pub service: Service,
    pub chat: FakeChat<P>,
    pub model: FakeModel,
    pub config: Value,
}

pub trait Script: FnMut(&Request) -> Answer + Send + 'static {}

impl<F: FnMut(&Request) -> Answer + Send + 'static> Script for F {}

impl<P: Platform> Crew<P> {
    /// One bot, which its owner may write to.
    pub fn start(script: impl Script) -> Self {
        Self::with(script, |_| {})
    }

    /// With the first group bound to `main`.
    pub fn in_group(script: impl Script) -> Self {
        Self::with(script, |config| config["bindings"] = json!([binding::<P>("main", 1)]))
    }

    pub fn with(script: impl Script, change: impl FnOnce(&mut Value)) -> Self {
        Self::with_bots(1, script, change)
    }

    /// The accounts are `bot0`, `bot1` and so on.
    pub fn with_bots(bots: usize, script: impl Script, change: impl FnOnce(&mut Value)) -> Self {
        Self::serve(bots, script, change, &[])
    }

    pub fn rehearsing() -> Self {
        Self::serve(1, echo, |_| {}, &["--rehearse"])
    }

    fn serve(bots: usize, script: impl Script, change: impl FnOnce(&mut Value), args: &[&str]) -> Self {
        let (chat, model) = (FakeChat::<P>::start(), FakeModel::start(script));
        let accounts: Value = (0..bots)
            .map(|bot| (format!("bot{bot}"), chat.platform.account(bot)))
            .collect();
        let mut channel = json!({"accounts": accounts, "allowFrom": [P::person(1)]});
        // There, `allowFrom` would otherwise also say who may speak in groups.
        if P::CHANNEL == "telegram" {
            channel["groupAllowFrom"] = json!(["*"]);
        }
        let mut team = Team::new(&model, &AGENTS).set(&format!("channels.{}", P::CHANNEL), channel);
        change(&mut team.0);
        let service = Service::start(&team.write(), args);
        chat.wait("every bot to connect", |log| {
            (!log.open[..bots].contains(&0)).then_some(())
        });
        Self {
            service,
            chat,
            model,
            config: team.0,
        }
    }

    /// The owner writes to the bot directly.
    pub fn write(&self, text: &str) -> u64 {
        self.ask(DIRECT, text)
    }

    /// The owner addresses the first bot.
    pub fn ask(&self, chat: Chat, text: &str) -> u64 {
        let said = Said::new(chat, OWNER, text);
        self.chat.say(if chat == DIRECT { said } else { said.to(BOT) })
    }

    /// What was posted in a chat, once a later message has been answered. A chat's order makes that everything.
    #[track_caller]
    pub fn settle(&self, chat: Chat) -> Vec<String> {
        let marker = format!("{SETTLE} {}", self.chat.log().messages.len());
        self.ask(chat, &marker);
        self.chat.wait_for_post(chat, &marker);
        self.chat
            .log()
            .posts(chat)
            .into_iter()
            .map(|post| post.text)
            .filter(|text| !text.contains(SETTLE))
            .collect()
    }

    #[track_caller]
    pub fn wait_for_ack(&self, id: u64) {
        self.chat
            .wait("the ack", |log| log.acked.contains_key(&(0, id)).then_some(()));
    }

    pub fn channels(&self) -> Value {
        self.service.get("/api/v1/channels")
    }

    #[track_caller]
    pub fn wait_for_state(&self, state: &str) {
        wait_until(state, || self.channels()["accounts"][0]["state"] == state);
    }

    /// Waits until the first account's problem or advice holds `text`.
    #[track_caller]
    pub fn wait_for_remark(&self, text: &str) {
        wait_until(text, || self.channels()["accounts"][0].to_string().contains(text));
    }

    #[track_caller]
    pub fn wait_for_empty_outbox(&self) {
        wait_until("an empty outbox", || self.channels()["undelivered"] == json!([]));
    }

    #[track_caller]
    pub fn wait_for_status(&self, holds: impl Fn(&Value) -> bool) {
        wait_until("the status", || holds(&self.service.get("/api/v1/status")));
    }

    pub fn save(&self) {
        self.service.home.save(&Team(self.config.clone()));
    }

    /// What a command prints.
    #[track_caller]
    pub fn text(&self, args: &[&str]) -> String {
        self.service.run(args).ok()
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        self.service.run(&[args, &["--json"]].concat()).json()
    }
}
