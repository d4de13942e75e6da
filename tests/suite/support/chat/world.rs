//! What happens on a fake platform, in no platform's terms.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    net::SocketAddr,
    panic::AssertUnwindSafe,
    sync::OnceLock,
    time::{Duration, Instant},
};

use futures_util::FutureExt;
use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::Notify;

use super::BOTS;

const PATIENCE: Duration = Duration::from_secs(60);
/// Messages are numbered from here, so that their numbers are not mistaken for those of people, groups or threads.
const FIRST_MESSAGE: u64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Chat {
    /// With this person.
    Direct(u64),
    Group(u64),
    /// A thread or topic, numbered from 2, of a group.
    Thread(u64, u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Who {
    Person(u64),
    /// From [`BOTS`] on, a bot that somebody else runs.
    Bot(usize),
}

impl Who {
    /// The name that a fake gives it.
    pub fn name(self) -> String {
        match self {
            Self::Person(number) => format!("Person{number}"),
            Self::Bot(number) => format!("Robot{number}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    /// One that ends in `.png` is sent as a picture.
    pub name: String,
    pub bytes: Vec<u8>,
}

/// A message in a chat, by a person or a bot.
#[derive(Clone, Debug)]
pub struct Said {
    /// Given when it is said or posted.
    pub id: u64,
    pub chat: Chat,
    pub from: Who,
    /// Mentions go before it. From a bot, it is as it was sent, in the platform's markup.
    pub text: String,
    pub mentions: Vec<Who>,
    pub reply_to: Option<u64>,
    pub file: Option<File>,
    /// Earlier texts, if it was edited.
    pub was: Vec<String>,
}

impl Said {
    pub fn new(chat: Chat, from: Who, text: impl Into<String>) -> Self {
        Self {
            id: 0,
            chat,
            from,
            text: text.into(),
            mentions: Vec::new(),
            reply_to: None,
            file: None,
            was: Vec::new(),
        }
    }

    pub fn to(mut self, who: Who) -> Self {
        self.mentions.push(who);
        self
    }

    pub fn replying(self, id: u64) -> Self {
        Self {
            reply_to: Some(id),
            ..self
        }
    }

    pub fn with_file(self, name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            file: Some(File {
                name: name.into(),
                bytes: bytes.into(),
            }),
            ..self
        }
    }
}

/// What goes wrong with one attempt to post.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Not posted: wait one second.
    Throttled,
    /// Not posted: HTTP 503.
    Down,
    /// Not posted: the bot may never post here.
    Forbidden,
    /// Not posted: the message that it replies to was deleted.
    TargetGone,
    /// Posted, but the connection breaks: answer with [`super::cut`].
    Cut,
    /// Posted, and never answered. A platform never sees this one.
    Stall,
}

#[derive(Default)]
pub struct Log {
    /// Everything said and posted, in order.
    pub messages: Vec<Said>,
    /// Messages whose receipt a bot confirmed, and when it first did.
    pub acked: HashMap<(usize, u64), Instant>,
    /// When bots tried to post, whatever came of it.
    pub attempts: Vec<Instant>,
    /// Signs of typing: where, and whether on.
    pub typing: Vec<(Chat, bool)>,
    pub downloads: usize,
    /// For each bot: its open sockets or polls, and how many it ever opened.
    pub open: [usize; BOTS],
    pub opened: [usize; BOTS],
    /// How often bots asked who they are.
    pub look_ups: usize,
    pub complaints: Vec<String>,

    /// For the next attempts to post, in order. None lets one through.
    pub faults: VecDeque<Option<Fault>>,
    /// Messages that can no longer be replied to or edited.
    pub deleted: HashSet<u64>,
    /// Asking who a bot is gives HTTP 500.
    pub identity_down: bool,
    /// What a bot posts in a group reaches the other bots, with `@Robot1` as a mention.
    pub forwards_bots: bool,
    keys: HashMap<(usize, String), u64>,
}

type Deliver = Box<dyn Fn(usize, &Said) + Send + Sync>;

impl Log {
    pub fn message(&self, id: u64) -> Option<&Said> {
        self.messages.get(id.checked_sub(FIRST_MESSAGE)? as usize)
    }

    /// What our bots posted in a chat.
    pub fn posts(&self, chat: Chat) -> Vec<Said> {
        let ours = |said: &&Said| said.chat == chat && matches!(said.from, Who::Bot(..BOTS));
        self.messages.iter().filter(ours).cloned().collect()
    }

    fn add(&mut self, mut said: Said) -> Said {
        said.id = FIRST_MESSAGE + self.messages.len() as u64;
        self.messages.push(said.clone());
        said
    }
}

pub struct World {
    /// Both without a slash at the end.
    pub url: String,
    pub socket_url: String,
    log: Mutex<Log>,
    changed: Condvar,
    hang_up: Notify,
    deliver: OnceLock<Deliver>,
}

/// For tests.
impl World {
    pub fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock()
    }

    /// Says something that the first bot hears, and returns its id.
    pub fn say(&self, said: Said) -> u64 {
        self.say_to(&[0], said)
    }

    pub fn say_to(&self, bots: &[usize], said: Said) -> u64 {
        let id = self.change(|log| log.add(said)).id;
        bots.iter().for_each(|&bot| self.repeat(bot, id));
        id
    }

    /// Delivers a message again, in a new event.
    pub fn repeat(&self, bot: usize, id: u64) {
        let said = self.log().message(id).unwrap().clone();
        self.deliver.get().unwrap()(bot, &said);
    }

    pub fn fail_next(&self, faults: impl IntoIterator<Item = Option<Fault>>) {
        self.log().faults.extend(faults);
    }

    /// Breaks every open socket, without a close frame.
    pub fn hang_up(&self) {
        self.hang_up.notify_waiters();
    }

    #[track_caller]
    pub fn wait<T>(&self, what: &str, find: impl Fn(&Log) -> Option<T>) -> T {
        let deadline = Instant::now() + PATIENCE;
        let mut log = self.log();
        loop {
            if let Some(found) = find(&log) {
                return found;
            }
            let late = self.changed.wait_until(&mut log, deadline).timed_out();
            let brief = |said: &Said| format!("{:?} in {:?}: {:.200}", said.from, said.chat, said.text);
            let latest: Vec<String> = log.messages.iter().rev().take(12).rev().map(brief).collect();
            assert!(
                !late && log.complaints.is_empty(),
                "waited for {what}: {:?}\n{latest:#?}",
                log.complaints
            );
        }
    }

    /// The first post in the chat that holds `text`.
    #[track_caller]
    pub fn wait_for_post(&self, chat: Chat, text: &str) -> Said {
        self.wait(text, |log| {
            log.posts(chat).into_iter().find(|post| post.text.contains(text))
        })
    }
}

/// For platforms. They refuse what the real one refuses, and panic at what a correct client never does.
impl World {
    pub(super) fn new(http: SocketAddr, sockets: SocketAddr) -> Self {
        Self {
            url: format!("http://{http}"),
            socket_url: format!("ws://{sockets}"),
            log: Mutex::default(),
            changed: Condvar::new(),
            hang_up: Notify::new(),
            deliver: OnceLock::new(),
        }
    }

    pub(super) fn deliver_with(&self, deliver: impl Fn(usize, &Said) + Send + Sync + 'static) {
        assert!(self.deliver.set(Box::new(deliver)).is_ok());
    }

    /// Turns a panic into a complaint.
    pub(super) async fn strictly<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let complain = |panic: Box<dyn std::any::Any + Send>| {
            let text = panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(panic.downcast_ref().copied());
            self.change(|log| log.complaints.push(text.unwrap_or("a panic").into()));
        };
        AssertUnwindSafe(work).catch_unwind().await.map_err(complain).ok()
    }

    pub fn hung_up(&self) -> impl Future<Output = ()> {
        self.hang_up.notified()
    }

    /// Changes the log and wakes whoever waits on it.
    pub fn change<T>(&self, change: impl FnOnce(&mut Log) -> T) -> T {
        let changed = change(&mut self.log());
        self.changed.notify_all();
        changed
    }

    pub fn ack(&self, bot: usize, id: u64) {
        self.change(|log| *log.acked.entry((bot, id)).or_insert_with(Instant::now));
    }

    /// Counts a socket or poll as open until the result is dropped.
    pub fn connection(&self, bot: usize) -> Connection<'_> {
        self.change(|log| (log.open[bot], log.opened[bot]) = (log.open[bot] + 1, log.opened[bot] + 1));
        Connection(self, bot)
    }

    /// Counts a look-up of a bot's identity, and says whether to answer it.
    pub fn identifies(&self) -> bool {
        self.change(|log| {
            log.look_ups += 1;
            !log.identity_down
        })
    }

    /// The content of a message's file, counted as a download.
    pub fn download(&self, id: u64) -> Vec<u8> {
        self.change(|log| {
            log.downloads += 1;
            log.message(id)
                .and_then(|said| said.file.clone())
                .expect("a download of no file")
                .bytes
        })
    }

    /// A bot's attempt to post. `key` is given where the platform posts once for each.
    pub async fn post(&self, said: Said, key: Option<&str>) -> Result<u64, Fault> {
        let Who::Bot(bot) = said.from else {
            panic!("only bots post")
        };
        let (id, fault, forward) = self.change(|log| {
            log.attempts.push(Instant::now());
            let gone = said.reply_to.is_some_and(|id| log.deleted.contains(&id));
            let fault = if gone {
                Some(Fault::TargetGone)
            } else {
                log.faults.pop_front().flatten()
            };
            if let Some(fault) = fault.filter(|fault| !matches!(fault, Fault::Cut | Fault::Stall)) {
                return Err(fault);
            }
            if let Some(&id) = key.and_then(|key| log.keys.get(&(bot, key.into()))) {
                return Ok((id, fault, None));
            }
            let said = log.add(said);
            log.keys.extend(key.map(|key| ((bot, key.into()), said.id)));
            Ok((
                said.id,
                fault,
                (log.forwards_bots && !matches!(said.chat, Chat::Direct(_))).then_some(said),
            ))
        })?;
        if let Some(mut said) = forward {
            said.mentions = (0..BOTS)
                .map(Who::Bot)
                .filter(|who| said.text.contains(&format!("@{}", who.name())))
                .collect();
            (0..BOTS).for_each(|hearer| self.deliver.get().unwrap()(hearer, &said));
        }
        match fault {
            Some(Fault::Stall) => std::future::pending().await,
            Some(fault) => Err(fault),
            None => Ok(id),
        }
    }

    pub fn edit(&self, bot: usize, id: u64, text: &str) -> Result<(), Fault> {
        self.change(|log| {
            if log.deleted.contains(&id) {
                return Err(Fault::TargetGone);
            }
            let said = &mut log.messages[(id - FIRST_MESSAGE) as usize];
            assert_eq!(said.from, Who::Bot(bot), "an edit of somebody else's message");
            let old = std::mem::replace(&mut said.text, text.into());
            said.was.push(old);
            Ok(())
        })
    }
}

pub struct Connection<'a>(&'a World, usize);

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        self.0.change(|log| log.open[self.1] -= 1);
    }
}
