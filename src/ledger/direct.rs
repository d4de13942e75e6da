//! Calls that no model made: those that stand for an outside program's work, and those of `/tools/invoke`.

use super::{LedgerError, Result, Txn, answers::final_speech};
use crate::{domain::*, store::tables::SESSIONS};

/// What an action came to.
pub struct Invoked {
    pub text: String,
    /// The task that it started.
    pub task: Option<TaskId>,
    pub pictures: Vec<FileRef>,
}

impl Txn {
    /// Journals a reply with one call. Unlike a model's, it costs nothing.
    pub fn open_call(&mut self, token: &Token, text: String, name: &str, arguments: String) -> Result<Turn> {
        self.turn(token)?;
        let call = ToolCall { id: format!("call_{}", self.serial()), name: name.into(), arguments };
        let reply = Reply { text, calls: vec![call], ..Reply::default() };
        let entry = self.append(&token.session, Some(token.job.request), Body::Reply(reply))?;
        self.watch(token.job.request)?;
        self.edit_turn(&token.session, |turn| {
            turn.steps += 1;
            // What was set aside for a program stays spent. Its rounds all look alike, and are no loop.
            turn.reserved = None;
            turn.rounds.clear();
            turn.calls = Some(OpenCalls { entry, answered: 0, yields: true, digest: 0, next: CallState::Ready });
            turn.clone()
        })
    }

    /// Ends a turn with a program's answer.
    pub fn say(&mut self, token: &Token, reply: Reply) -> Result<()> {
        self.turn(token)?;
        let speech = final_speech(&reply);
        self.append(&token.session, Some(token.job.request), Body::Reply(reply))?;
        self.conclude(token, speech)
    }

    /// Takes an action in a session's name, under a request of its own. The session hears of any task that it starts.
    pub fn invoke(&mut self, origin: Origin, session: SessionKey, tool: &str, action: Action) -> Result<Invoked> {
        self.check_disk(self.config.limits.min_free_bytes)?;
        let request =
            Request::new(self.next_request(), origin, format!("/tools/invoke {tool}"), session.clone(), self.now.at);
        let (job, tasks) = (request.job(), self.counters.task);
        self.open_request(request)?;
        let token = Token { session, turn: TurnId(self.serial()), job, attempt: 0 };
        let text = self.act(&token, action)?.into_result().map_err(LedgerError::Invalid)?;
        let task = (self.counters.task > tasks).then_some(TaskId(self.counters.task));
        match task.filter(|_| SESSIONS.need(self, &token.session).is_ok_and(|session| session.awaits(job))) {
            Some(task) => {
                let title = self.known_task(task)?.title();
                self.note(&token.session, format!("An operator started {task} in your name: {title}"))?;
            }
            None => self.end_request(job.request, Ending::Answered, None, &text)?,
        }
        self.sync();
        Ok(Invoked { text, task, pictures: Vec::new() })
    }
}
