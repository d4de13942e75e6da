//! Every table. A name is part of the stored format.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::{Table, Volume};
use crate::domain::*;

/// The last number given out of each kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counters {
    pub request: u64,
    pub task: u64,
    pub approval: u64,
    pub schedule: u64,
    pub event: u64,
    /// For whatever needs only an order: sessions, turns, tickets, queued inputs.
    pub serial: u64,
    /// Milliseconds that a service has been awake on this store.
    pub uptime: u64,
}

/// A message that was handled, kept to notice it when it comes again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seen {
    pub chat: Address,
    pub id: String,
    pub at: Timestamp,
    pub seq: Option<u64>,
    pub request: Option<RequestId>,
    /// What the runtime answered in place of starting a request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<String>,
}

/// A line that is yet to be written into an agent's daily notes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Memo {
    pub number: u64,
    pub agent: AgentId,
    /// Decides whose notes: the team's or a guest chat's.
    pub origin: Origin,
    pub at: Timestamp,
    pub line: String,
}

/// What repairs have given up, so that no later one lists it again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Gone {
    /// The first and last of each run of ids that were lost or left unused.
    pub requests: Vec<(u64, u64)>,
    pub tasks: Vec<(u64, u64)>,
    /// The hashes of pinned files.
    pub files: Vec<String>,
}

pub const FORMAT: Table<(), u32> = Table::new("format");
pub const COUNTERS: Table<(), Counters> = Table::new("counters");
/// The agents of the last config, to notice one that is gone without reading every open task.
pub const ROSTER: Table<(), Vec<AgentId>> = Table::new("roster");
pub const EVENTS: Table<u64, (u64, Event)> = Table::new("event");
/// The last event that the readable state files reflect.
pub const MIRRORED: Table<(), u64> = Table::new("mirrored");
/// The archive's files, by table and name.
pub const VOLUMES: Table<(String, String), Volume> = Table::new("volume");
/// What the wall clock read at some uptimes of the last period of retention, the oldest first.
pub const CLOCK_READINGS: Table<(), Vec<(u64, Timestamp)>> = Table::new("clock-readings");
pub const GONE: Table<(), Gone> = Table::new("gone");
/// By uptime, then by the id of what the timer is for.
pub const TIMERS: Table<(u64, String), (u64, Timer)> = Table::new("timer");

pub const CHATS: Table<Address, Chat> = Table::new("chat");
pub const MESSAGES: Table<(Address, u64), ChatMessage> = Table::new("message");
pub const SEEN: Table<(Address, String), Seen> = Table::new("seen");

/// By channel and account.
pub const BOTS: Table<(String, String), Identity> = Table::new("bot");
/// An adapter's own values, by channel, account and name.
pub const ACCOUNT_VALUES: Table<(String, String, String), String> = Table::new("account-value");
/// By channel and peer.
pub const GROUPS: Table<(String, String), Group> = Table::new("group");
pub const ARRIVALS: Table<(Address, u64), Arrival> = Table::new("arrival");
pub const CONTEXT_MESSAGES: Table<(Address, u64), ContextMessage> = Table::new("overheard");
pub const OUTBOX: Table<(Address, u64), OutboxItem> = Table::new("outbox");
/// The latest, the oldest first.
pub const DELIVERY_FAILURES: Table<(), Vec<DeliveryFailure>> = Table::new("mishaps");
/// Codes that were given out, by channel and account.
pub const PAIRINGS: Table<(String, String), Vec<Pairing>> = Table::new("pairings");
/// People who were approved, by channel, account and person.
pub const PAIRED: Table<(String, String, String), Pairing> = Table::new("paired");

pub const REQUESTS: Table<RequestId, Request> = Table::new("request");
/// Requests with no outcome yet.
pub const OPEN_REQUESTS: Table<(Address, RequestId), RequestId> = Table::new("open-request");

pub const SESSIONS: Table<SessionKey, Session> = Table::new("session");
/// By session number.
pub const JOURNAL: Table<(u64, u64), Entry> = Table::new("journal");
/// By session number.
pub const INBOX: Table<(u64, u64), Queued> = Table::new("inbox");
/// Sessions that have background commands.
pub const BACKGROUND: Table<SessionKey, SessionKey> = Table::new("background");
/// By session number.
pub const ASIDES: Table<(u64, u64), Aside> = Table::new("aside");
pub const TICKETS: Table<(AgentId, Lane, u64), Ticket> = Table::new("ticket");

pub const TASKS: Table<TaskId, Task> = Table::new("task");
/// By the chat that the request came from.
pub const OPEN_TASKS: Table<(Address, TaskId), TaskId> = Table::new("open-task");
pub const REQUEST_TASKS: Table<(RequestId, TaskId), TaskId> = Table::new("request-task");
/// By the number of the session that asked.
pub const OWNED_TASKS: Table<(u64, TaskId), TaskId> = Table::new("owned-task");
/// By the number of the session that asked, and a digest: of a task's label, or of a step that waits.
pub const TASK_NAMES: Table<(u64, u64, TaskId), TaskId> = Table::new("task-name");
/// Steps that wait for their inputs, by the number of the session that asked.
pub const WAITING_STEPS: Table<(u64, TaskId), PendingResult> = Table::new("waiting-step");
/// By an input, the steps that wait for it or were dropped for want of it.
pub const FOLLOWERS: Table<(TaskId, TaskId), TaskId> = Table::new("follower");
/// By the name of a worktree, the tasks that are open in it, or have ended and are yet to be cleared up after.
pub const WORKTREE_TASKS: Table<(String, TaskId), TaskId> = Table::new("worktree-task");
pub const MEMOS: Table<u64, Memo> = Table::new("memo");
/// Those of remote agents, each with the site whose notes it belongs in.
pub const REMOTE_MEMOS: Table<(AgentId, u64), (Option<String>, Memo)> = Table::new("remote-memo");
pub const RECORDS: Table<AgentId, Record> = Table::new("record");

pub const QUESTIONS: Table<QuestionId, Question> = Table::new("approval");
pub const OPEN_QUESTIONS: Table<QuestionId, QuestionId> = Table::new("open-approval");
/// The open ones again, by the chat that they were asked in.
pub const CHAT_QUESTIONS: Table<(Address, QuestionId), QuestionId> = Table::new("chat-question");

pub const DAILY: Table<(Date, AgentId), DailySpend> = Table::new("daily");
pub const DAILY_TOTAL: Table<Date, Spend> = Table::new("daily-total");
/// By channel and peer.
pub const GUEST_USAGE: Table<(String, String), GuestUsage> = Table::new("guest-usage");

pub const OUTAGES: Table<Upstream, Outage> = Table::new("outage");
pub const WAITERS: Table<(Upstream, SessionKey), Waiter> = Table::new("waiter");
/// The chats that know of an outage, and the request by which each learnt of it.
pub const OUTAGE_CHATS: Table<(Upstream, Address), (Address, RequestId)> = Table::new("outage-chat");

pub const RUNS: Table<TaskId, Run> = Table::new("run");
/// Each run's log.
pub const STEPS: Table<(TaskId, u64), StepEntry> = Table::new("step");
pub const GATES: Table<QuestionId, Gate> = Table::new("gate");
pub const PROMPTS: Table<TaskId, ModelChoice> = Table::new("prompt");
/// What runs keep from one to the next, by whose it is and its name: `state.set`, and the hub's triggers.
pub const VALUES: Table<(String, String), serde_json::Value> = Table::new("value");
pub const SCHEDULES: Table<ScheduleId, Schedule> = Table::new("schedule");
/// Each schedule's next slot, by its millisecond on the wall clock.
pub const SLOTS: Table<(u64, ScheduleId), (Timestamp, ScheduleId)> = Table::new("slot");
/// The latest time from which a slot was planned. A clock that says less has been set back.
pub const PLANNED: Table<(), Timestamp> = Table::new("planned");
