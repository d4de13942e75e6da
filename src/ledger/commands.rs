//! All that the runner of an agent's turn may ask of the ledger, as data, so that it can run on another machine.

use serde::{Deserialize, Serialize};

use super::{
    Estimate, Result, Txn, budget, calls, direct, outages, questions::approvals, refusals, requests, sessions,
    steering, turns,
};
use crate::{
    config::{Config, Redact},
    domain::*,
    notices::RequestNotice,
    store::{
        self, Rows,
        tables::{JOURNAL, REQUESTS, SESSIONS},
    },
};

/// Each stands for the ledger's function of the same name.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Pause,
    AnnounceDelay(Notice),
    AnnounceChange(InstructionChange),
    Reserve(Estimate),
    CallFailed {
        error: String,
        used: Spend,
    },
    Pinged {
        model: String,
        used: Spend,
    },
    AwaitProvider {
        down: ModelDown,
        error: Notice,
    },
    ContentRefused(Notice),
    Record {
        reply: Reply,
        price: Option<Price>,
    },
    Compact {
        summary: String,
        window: u64,
        spend: Spend,
    },
    NotePicture {
        note: PictureNote,
        spend: Spend,
    },
    AskApproval(Notice),
    BeginCall,
    Answer(Vec<ToolOutput>),
    OpenCall {
        text: String,
        name: String,
        arguments: String,
    },
    Say(Reply),
    Fail(Notice),
}

impl Redact for Command {
    fn redact(&mut self, config: &Config) {
        match self {
            Self::AnnounceDelay(why)
            | Self::AskApproval(why)
            | Self::AwaitProvider { error: why, .. }
            | Self::ContentRefused(why)
            | Self::Fail(why) => why.redact(config),
            Self::CallFailed { error: text, .. } | Self::OpenCall { text, .. } => text.redact(config),
            Self::Record { reply, .. } | Self::Say(reply) => reply.media.redact(config),
            // The executor has redacted tools' outputs, and the others hold no text from outside.
            Self::Answer(_)
            | Self::Pause
            | Self::AnnounceChange(_)
            | Self::Reserve(_)
            | Self::Pinged { .. }
            | Self::Compact { .. }
            | Self::NotePicture { .. }
            | Self::BeginCall => {}
        }
    }
}

/// What a runner has yet to read of its session.
#[derive(Debug, Serialize, Deserialize)]
pub struct Unread {
    pub session: Session,
    pub entries: Vec<Entry>,
    /// The entry that started the job, if compaction has dropped it.
    pub opening: Option<Entry>,
}

impl Unread {
    /// For a runner that has the entries up to `read`, and whose job started with the entry `opening`.
    pub fn read(rows: &impl Rows, key: &SessionKey, read: u64, opening: u64) -> store::Result<Self> {
        let session = SESSIONS.need(rows, key)?;
        let Session {
            number,
            window,
            entries: last,
            ..
        } = session;
        let from = window.max(read.saturating_add(1));
        let entries = if from <= last {
            JOURNAL.scan(&number).from(&from).before(&(last + 1)).read(rows)?
        } else {
            Vec::new()
        };
        let dropped = (session.reset_at + 1..window).contains(&opening);
        let opening = dropped.then(|| JOURNAL.need(rows, &(number, opening))).transpose()?;
        Ok(Self {
            session,
            entries,
            opening,
        })
    }
}

/// Gives the turn if its runner goes on with it.
pub fn apply(txn: &mut Txn, token: &Token, command: Command) -> Result<Option<Turn>> {
    let starts_step = matches!(
        command,
        Command::Reserve(_) | Command::BeginCall | Command::AskApproval(_)
    );
    if starts_step && steering::interject(txn, token)? {
        return Ok(None);
    }
    match command {
        Command::Record { reply, price } => {
            let turn = turns::record(txn, token, reply, price)?;
            // The model chose its calls without having read the message, so none of them starts.
            let is_outdated = turn.is_some() && steering::has_unread(txn, token)? && steering::interject(txn, token)?;
            return Ok(turn.filter(|_| !is_outdated));
        }
        Command::Answer(outputs) => return calls::answer(txn, token, outputs),
        Command::Pause => turns::pause(txn, token)?,
        Command::AnnounceDelay(why) => turns::announce_delay(txn, token, why)?,
        Command::AnnounceChange(change) => announce_change(txn, token, &change)?,
        Command::Reserve(estimate) => _ = budget::reserve(txn, token, &estimate)?,
        Command::CallFailed { error, used } => budget::call_failed(txn, token, &error, used)?,
        Command::Pinged { model, used } => outages::pinged(txn, token, &model, used)?,
        Command::AwaitProvider { down, error } => outages::await_provider(txn, token, down, error)?,
        Command::ContentRefused(why) => refusals::content_refused(txn, token, why)?,
        Command::Compact { summary, window, spend } => turns::compact(txn, token, summary, window, spend)?,
        Command::NotePicture { note, spend } => note_picture(txn, token, note, spend)?,
        Command::AskApproval(question) => approvals::ask_approval(txn, token, question)?,
        Command::BeginCall => calls::begin_call(txn, token)?,
        Command::OpenCall { text, name, arguments } => _ = direct::open_call(txn, token, text, &name, arguments)?,
        Command::Say(reply) => direct::say(txn, token, reply)?,
        Command::Fail(why) => turns::fail(txn, token, &why)?,
    }
    Ok(SESSIONS
        .need(txn, &token.session)?
        .turn
        .filter(|turn| token.holds(turn)))
}

/// It is a message of its own, since a line of progress is soon replaced.
pub fn announce_change(txn: &mut Txn, token: &Token, change: &InstructionChange) -> Result<()> {
    turns::held_turn(txn, token)?;
    let (request, agent) = (REQUESTS.need(txn, &token.job.request)?, token.session.agent());
    let files = text::one_line(&change.files.join(", "), 400);
    let changed = RequestNotice::ChangedInstructions {
        agent,
        files,
        kept: change.kept.clone(),
    };
    let notice = ChatMessage {
        request: Some(request.id),
        task: token.job.task,
        ..requests::notice_for(txn, &request.origin.address, changed)?
    };
    requests::post(txn, &request.origin.address, notice).map(drop)
}

/// `spend` is that of the model call that described it, if one did.
fn note_picture(txn: &mut Txn, token: &Token, note: PictureNote, spend: Spend) -> Result<()> {
    turns::held_turn(txn, token)?;
    if spend.calls > 0 {
        budget::settle_reservation(txn, token, spend)?;
    }
    sessions::append(txn, &token.session, Some(token.job.request), Body::Picture(note)).map(drop)
}
