//! What the index holds, and who may find it.

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    domain::*,
    ledger::{self, briefing},
    store::{
        self, Store,
        tables::{REQUESTS, SESSIONS, TASKS},
    },
};

/// Bits of [`Item::order`] that tell apart the items of one millisecond.
const TIE_BITS: u32 = 22;

/// A message or a task, whole, so that showing it needs no look into the archive.
#[derive(Debug, Serialize, Deserialize)]
pub struct Item {
    pub subject: Subject,
    pub chat: Address,
    /// When the message was written, or the task last began or ended.
    pub at: Timestamp,
    pub request: Option<RequestId>,
    /// The sender, or the agent that asked for the task.
    pub from: String,
    /// The agent that was asked.
    pub to: Option<AgentId>,
    pub text: String,
    pub files: Vec<FileRef>,
    /// None for what only operators find.
    side: Option<Side>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Subject {
    Message {
        seq: u64,
        kind: MessageKind,
    },
    Task {
        id: TaskId,
        state: TaskState,
        title: String,
        report: String,
    },
}

/// Whose files a request worked with. A chat's side changes with the config, and a rehearsal may be held in any chat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Side {
    Team,
    Guest,
    Rehearsal,
}

/// What an item needs to know of its request.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Context {
    chat: Address,
    side: Side,
    agent: AgentId,
}

impl From<Request> for Context {
    fn from(Request { origin, agent, .. }: Request) -> Self {
        let side = match origin.access.reach {
            _ if origin.rehearsal => Side::Rehearsal,
            Reach::Guest => Side::Guest,
            Reach::Team | Reach::TeamGroup => Side::Team,
        };
        Self {
            chat: origin.address,
            side,
            agent,
        }
    }
}

/// An exact value that items are filed under.
pub(super) enum Label<'a> {
    Message(&'a Address, u64),
    Task(TaskId),
    MessagesOf(RequestId),
    TasksOf(RequestId),
    /// What was said in a chat, for real or in rehearsals.
    Said {
        chat: &'a Address,
        rehearsal: bool,
    },
    /// The tasks that an agent did or asked for on a chat's behalf.
    Work {
        chat: &'a Address,
        rehearsal: bool,
        guest: bool,
        agent: &'a str,
    },
}

impl Label<'_> {
    pub fn text(&self) -> String {
        // Threads share their chat, and so do all of our bots in one group.
        let whole = |chat: &Address| {
            json!([
                chat.channel,
                (chat.kind == PeerKind::Direct).then_some(&chat.account),
                chat.kind,
                chat.peer
            ])
        };
        match self {
            Self::Message(chat, seq) => json!([chat, seq]).to_string(),
            Self::Task(id) => id.to_string(),
            Self::MessagesOf(id) => format!("messages of {id}"),
            Self::TasksOf(id) => format!("tasks of {id}"),
            Self::Said { chat, rehearsal } => format!("said {} {rehearsal}", whole(chat)),
            Self::Work {
                chat,
                rehearsal,
                guest,
                agent,
            } => format!("work {} {rehearsal} {guest} {agent}", whole(chat)),
        }
    }
}

impl Side {
    fn said(self, chat: &Address) -> String {
        Label::Said {
            chat,
            rehearsal: self == Self::Rehearsal,
        }
        .text()
    }

    fn work(self, chat: &Address, agent: &str) -> String {
        Label::Work {
            chat,
            rehearsal: self == Self::Rehearsal,
            guest: self == Self::Guest,
            agent,
        }
        .text()
    }
}

impl Item {
    /// None for a notice of progress, which says nothing that its task does not.
    pub(super) fn of_message(chat: Address, message: ChatMessage, context: Option<&Context>) -> Option<Self> {
        let ChatMessage {
            seq,
            at,
            kind,
            sender,
            text,
            files,
            request,
            progress,
            ..
        } = message;
        (!progress).then(|| Self {
            subject: Subject::Message { seq, kind },
            from: sender,
            to: context
                .filter(|_| kind == MessageKind::User)
                .map(|context| context.agent.clone()),
            side: context.map(|context| context.side),
            chat,
            at,
            request,
            text,
            files,
        })
    }

    pub(super) fn of_task(task: Task, context: &Context) -> Self {
        let report = task
            .report
            .as_ref()
            .map(briefing::report_for_people)
            .unwrap_or_default();
        Self {
            subject: Subject::Task {
                id: task.id,
                state: task.state,
                title: task.title(),
                report,
            },
            chat: context.chat.clone(),
            at: task.ended.unwrap_or(task.created),
            request: Some(task.request),
            from: task.owner.agent().to_string(),
            side: (task.is_shown() || task.kind == TaskKind::Run).then_some(context.side),
            to: Some(task.agent),
            text: task.text,
            files: task
                .report
                .into_iter()
                .flat_map(|report| report.artifacts)
                .chain(task.files)
                .collect(),
        }
    }

    /// Its text, its report and the names of its files.
    pub fn words(&self) -> String {
        let task = match &self.subject {
            Subject::Task { title, report, .. } => [title.as_str(), report],
            Subject::Message { .. } => [""; 2],
        };
        let title = if self.text.starts_with(task[0]) { "" } else { task[0] };
        let parts = [title, &self.text, task[1]]
            .into_iter()
            .chain(self.files.iter().map(|file| file.name.as_str()));
        Vec::from_iter(parts.filter(|part| !part.is_empty())).join("\n")
    }

    /// Larger for a later item, and all but never the same for two.
    pub fn order(&self) -> u64 {
        let tie = match self.subject {
            Subject::Message { seq, .. } => text::digest([self.chat.to_string().as_str()]) + seq,
            Subject::Task { id, .. } => id.0,
        };
        first_order(self.at) | (tie % (1 << TIE_BITS))
    }

    /// The label that it alone has.
    pub(super) fn key(&self) -> String {
        match self.subject {
            Subject::Message { seq, .. } => Label::Message(&self.chat, seq).text(),
            Subject::Task { id, .. } => Label::Task(id).text(),
        }
    }

    pub(super) fn labels(&self) -> Vec<String> {
        let of_request = self.request.map(|id| match self.subject {
            Subject::Message { .. } => Label::MessagesOf(id).text(),
            Subject::Task { .. } => Label::TasksOf(id).text(),
        });
        [self.key()]
            .into_iter()
            .chain(of_request)
            .chain(self.audiences())
            .collect()
    }

    /// A [`Reader`] with one of these labels may find it.
    fn audiences(&self) -> Vec<String> {
        let Some(side) = self.side else { return Vec::new() };
        match self.subject {
            Subject::Message { .. } => vec![side.said(&self.chat)],
            Subject::Task { .. } => {
                let agents = [self.from.as_str()]
                    .into_iter()
                    .chain(self.to.as_ref().map(AgentId::as_str));
                agents.map(|agent| side.work(&self.chat, agent)).collect()
            }
        }
    }
}

/// The least [`Item::order`] of a time.
pub(super) fn first_order(at: Timestamp) -> u64 {
    (at.as_millisecond().max(0) as u64).min(u64::MAX >> TIE_BITS) << TIE_BITS
}

/// An agent that looks back. This is the one place that draws the line between chats.
pub struct Reader {
    pub(super) audiences: Vec<String>,
    /// It knows of the chat only what its tasks told it.
    pub(super) is_specialist: bool,
    /// The request at hand, which is not yet the past.
    pub(super) request: Option<RequestId>,
}

impl Reader {
    /// The job's chat counts, not the session's, since several chats may share a session. With no job an operator is
    /// asking, who gets the chat that the session was opened for; None if there is no such session.
    pub fn of(store: &Store, session: &SessionKey, job: Option<Job>) -> store::Result<Option<Self>> {
        let (context, is_specialist) = match job {
            Some(job) => {
                let is_specialist = match job.task.map(|id| TASKS.need(store, &id)).transpose()? {
                    None => false,
                    Some(task) if task.kind == TaskKind::Run => task.parent.is_some(),
                    // A schedule's task answers the chat itself, and may be asked to sum up its week.
                    Some(task) => ledger::Reader::of(store, &task)? != ledger::Reader::Schedule,
                };
                (Context::from(REQUESTS.need(store, &job.request)?), is_specialist)
            }
            None => {
                let Some(Session {
                    chat,
                    agent,
                    rehearsal,
                    owner,
                    ..
                }) = SESSIONS.get(store, session)?
                else {
                    return Ok(None);
                };
                (
                    Context {
                        chat,
                        side: if rehearsal { Side::Rehearsal } else { Side::Team },
                        agent,
                    },
                    owner.is_some(),
                )
            }
        };
        let Context { chat, side, .. } = context;
        let mut audiences = vec![side.work(&chat, session.agent().as_str())];
        audiences.extend((!is_specialist).then(|| side.said(&chat)));
        Ok(Some(Self {
            audiences,
            is_specialist,
            request: job.map(|job| job.request),
        }))
    }

    pub(super) fn may_find(&self, item: &Item) -> bool {
        item.audiences()
            .iter()
            .any(|audience| self.audiences.contains(audience))
    }
}
