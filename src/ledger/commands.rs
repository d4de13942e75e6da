//! All that the runner of an agent's turn may ask of the ledger, as data, so that it can run on another machine.

use serde::{Deserialize, Serialize};

use super::{Estimate, Result, Txn};
use crate::{
    domain::*,
    store::{
        self, Rows,
        tables::{JOURNAL, REQUESTS, SESSIONS},
    },
};

/// Each stands for the method of [`Txn`] of the same name.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Pause,
    AnnounceDelay(String),
    AnnounceChange(InstructionChange),
    Reserve(Estimate),
    CallFailed { error: String, used: Spend },
    Pinged { model: String, used: Spend },
    AwaitProvider { down: ModelDown, error: String },
    Record { reply: Reply, price: Option<Price> },
    Compact { summary: String, window: u64, spend: Spend },
    NotePicture { note: PictureNote, spend: Spend },
    AskApproval(String),
    BeginCall,
    Answer(Vec<ToolOutput>),
    OpenCall { text: String, name: String, arguments: String },
    Say(Reply),
    Fail(String),
}

/// What a runner has yet to read of its session.
#[derive(Debug, Serialize, Deserialize)]
pub struct News {
    pub session: Session,
    pub entries: Vec<Entry>,
    /// The entry that started the job, if compaction has dropped it.
    pub opening: Option<Entry>,
}

impl News {
    /// For a runner that has the entries up to `read`, and whose job started with the entry `opening`.
    pub fn read(rows: &impl Rows, key: &SessionKey, read: u64, opening: u64) -> store::Result<Self> {
        let session = SESSIONS.need(rows, key)?;
        let Session { number, window, entries: last, .. } = session;
        let from = window.max(read.saturating_add(1));
        let entries =
            if from <= last { JOURNAL.scan(&number).from(&from).before(&(last + 1)).read(rows)? } else { Vec::new() };
        let dropped = (session.reset_at + 1..window).contains(&opening);
        let opening = dropped.then(|| JOURNAL.need(rows, &(number, opening))).transpose()?;
        Ok(Self { session, entries, opening })
    }
}

impl Txn {
    /// Gives the turn if its runner goes on with it.
    pub fn command(&mut self, token: &Token, command: Command) -> Result<Option<Turn>> {
        match command {
            Command::Record { reply, price } => return self.record(token, reply, price),
            Command::Answer(outputs) => return self.answer(token, outputs),
            Command::Pause => self.pause(token)?,
            Command::AnnounceDelay(why) => self.announce_delay(token, &why)?,
            Command::AnnounceChange(change) => self.announce_change(token, &change)?,
            Command::Reserve(estimate) => _ = self.reserve(token, &estimate)?,
            Command::CallFailed { error, used } => self.call_failed(token, &error, used)?,
            Command::Pinged { model, used } => self.pinged(token, &model, used)?,
            Command::AwaitProvider { down, error } => self.await_provider(token, down, &error)?,
            Command::Compact { summary, window, spend } => self.compact(token, summary, window, spend)?,
            Command::NotePicture { note, spend } => self.note_picture(token, note, spend)?,
            Command::AskApproval(question) => self.ask_approval(token, &question)?,
            Command::BeginCall => self.begin_call(token)?,
            Command::OpenCall { text, name, arguments } => _ = self.open_call(token, text, &name, arguments)?,
            Command::Say(reply) => self.say(token, reply)?,
            Command::Fail(why) => self.fail(token, &why)?,
        }
        Ok(SESSIONS.need(self, &token.session)?.turn.filter(|turn| token.holds(turn)))
    }

    /// It is a message of its own, since a line of progress is soon replaced.
    pub fn announce_change(&mut self, token: &Token, change: &InstructionChange) -> Result<()> {
        self.turn(token)?;
        let (request, agent) = (REQUESTS.need(self, &token.job.request)?, token.session.agent());
        let files = text::one_line(&change.files.join(", "), 400);
        let text = format!("{agent} changed its instructions or skills: {files}. Any old text is in {}", change.kept);
        let notice = ChatMessage { request: Some(request.id), task: token.job.task, ..self.notice(&text) };
        self.post(&request.origin.address, notice).map(drop)
    }

    /// `spend` is that of the model call that described it, if one did.
    fn note_picture(&mut self, token: &Token, note: PictureNote, spend: Spend) -> Result<()> {
        self.turn(token)?;
        if spend.calls > 0 {
            self.settle_reservation(token, spend)?;
        }
        self.append(&token.session, Some(token.job.request), Body::Picture(note)).map(drop)
    }
}
