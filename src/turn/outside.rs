//! The turn of an agent that is a program. Its work is journaled as unsafe calls, so it is cancelled, timed and
//! approved as any command is, and is never run again unasked.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Runner, Stop};
use crate::{
    adapters::outside::{self, Acp, OutsideError, Step},
    config::{Program, Runtime},
    domain::*,
    ledger::{Command, Estimate},
    notices::RunNotice,
    prompts::page,
    tools::Toolbox,
};

/// The calls that stand in the journal for the program at work, and for its going on once it has permission.
const RUN: &str = "program";
const PERMISSION: &str = "permission";
const REPORT: &str = "task_report";
/// Characters of one earlier entry that a program is reminded of, and of all of them.
const RECALL: (usize, usize) = (8_000, 60_000);

/// Programs that wait for a person's answer, while their turns are only rows.
#[derive(Default)]
pub struct Parked(Mutex<HashMap<TurnId, Acp>>);

impl Parked {
    pub fn has(&self, turn: TurnId) -> bool {
        self.0.lock().contains_key(&turn)
    }

    /// Dropping what this gives ends the program.
    pub fn take(&self, turn: TurnId) -> Option<Acp> {
        self.0.lock().remove(&turn)
    }
}

/// Ends a parked program unless the ledger has taken its question.
struct Parking<'a>(Option<(&'a Parked, TurnId)>);

impl Drop for Parking<'_> {
    fn drop(&mut self) {
        self.0.and_then(|(parked, turn)| parked.take(turn));
    }
}

impl From<OutsideError> for Stop {
    fn from(error: OutsideError) -> Self {
        Self::failed(error)
    }
}

impl Runner<'_> {
    pub(super) async fn drive_program(&mut self, program: &Program, mut next: Option<Turn>) -> Result<(), Stop> {
        while let Some(turn) = next {
            self.catch_up()?;
            next = self.run_program(program, &turn).await?;
        }
        Ok(())
    }

    /// Lets the program work until it answers or needs a person. Gives the turn if it goes on.
    async fn run_program(&self, program: &Program, turn: &Turn) -> Result<Option<Turn>, Stop> {
        let last = self.entries.last().map(|entry| &entry.body);
        let call = turn.calls.as_ref().and(last).and_then(|reply| reply.calls().first());
        if let Some(open) = turn
            .calls
            .as_ref()
            .filter(|_| turn.checks || call.is_some_and(|call| call.name == REPORT))
        {
            return self.run_calls(&Toolbox::new(&self.scope, []), turn, open).await;
        }
        let _permit = self.permit(self.machine.tool_permits).await?;
        let parked = self.machine.parked.take(turn.id);
        match last {
            Some(Body::Result(result)) if result.name != REPORT && parked.is_none() => {
                return Err(Stop::failed(RunNotice::ProgramRestarted));
            }
            _ if call.is_some() => self.write(Command::BeginCall).await?,
            _ => self.begin_run(parked.is_none()).await?,
        }
        let workspace = &self.scope.workspace;
        if matches!(self.scope.agent.runtime, Runtime::Command(_)) {
            return self
                .take_answer(outside::ask_command(program, workspace, &self.task_text(turn)).await?)
                .await;
        }
        let mut approved = call
            .filter(|call| call.name == PERMISSION)
            .map(|call| call.arguments.as_str());
        let mut acp = match parked {
            Some(mut acp) => acp.permit(approved.take().is_some()).map(|()| acp)?,
            None => Acp::start(program, workspace, &self.briefing(turn)?).await?,
        };
        loop {
            match acp.step().await? {
                Step::Answers(answer) => return self.take_answer(answer).await,
                Step::Asks(question) => {
                    // It is journaled as a call's arguments, which are JSON and so are not redacted later.
                    let question = self.scope.config.redact(&question);
                    // A restart may have ended the program that asked this, and its successor asks the same.
                    if approved.take_if(|it| *it == asking(&question)).is_none() {
                        return self.park(acp, turn.id, question).await.map(|()| None);
                    }
                    acp.permit(true)?;
                }
            }
        }
    }

    /// Each start of a program counts as one model call, so that budgets hold for it too.
    async fn begin_run(&self, starts: bool) -> Result<(), Stop> {
        if starts {
            self.reserve(Estimate {
                model: RUN.into(),
                spend: Spend::of_call(Usage::default(), None),
            })
            .await?;
        }
        let begun = self
            .port
            .apply(vec![open_call(String::new(), RUN, "{}".into()), Command::BeginCall]);
        begun.await?.map(drop).ok_or(Stop::Over)
    }

    async fn park(&self, acp: Acp, turn: TurnId, question: String) -> Result<(), Stop> {
        let parked = self.machine.parked;
        parked.0.lock().insert(turn, acp);
        let mut parking = Parking(Some((parked, turn)));
        let asked = self.port.apply(vec![
            Command::Answer(vec![ToolOutput::Text(page!("outside").part("asks").into())]),
            open_call(String::new(), PERMISSION, asking(&question)),
            Command::AskApproval(Notice::Verbatim(question)),
        ]);
        asked.await?;
        parking.0 = None;
        Ok(())
    }

    async fn take_answer(&self, answer: String) -> Result<Option<Turn>, Stop> {
        let answer = self.scope.config.redact(answer.trim());
        if answer.is_empty() {
            return Err(Stop::failed(RunNotice::ProgramSaidNothing));
        }
        let report = report_in(&answer).filter(|_| self.scope.reports);
        let last = match report {
            Some(report) => open_call(answer, REPORT, report.to_string()),
            None => Command::Say(
                self.with_media(Reply {
                    text: answer,
                    ..Reply::default()
                })
                .await,
            ),
        };
        self.port.after_call(&self.scope.workspace, None).await;
        self.announce_changes().await?;
        self.port
            .apply(vec![
                Command::Answer(vec![ToolOutput::Text(page!("outside").part("answered").into())]),
                last,
            ])
            .await
    }

    /// What a plain command reads: the task's own words, after what came before if the task continues another.
    fn task_text(&self, turn: &Turn) -> String {
        let first = if self.scope.delegated { 0 } else { turn.first };
        self.recall(first, Input::without_heading).join("\n\n")
    }

    /// Each turn is a new ACP session, so the prompt holds all that the agent should know.
    fn briefing(&self, turn: &Turn) -> Result<String, Stop> {
        let role = page!("outside").fill("role", &[("name", &self.scope.agent.display_name())]);
        let mut parts = vec![role, self.scope.workspace.instructions()?];
        parts.extend(self.scope.reports.then(|| page!("outside").part("contract").into()));
        parts.extend(self.recall(0, |input| &input.text));
        if turn.calls.is_some() && turn.steps > 1 {
            parts.push(page!("outside").part("interrupted").into());
        }
        Ok(parts.join("\n\n"))
    }

    /// What was said from entry `first` on, as far back as there is room for. The latest input is never cut.
    fn recall(&self, first: u64, words_of: fn(&Input) -> &str) -> Vec<String> {
        let said = self
            .entries
            .iter()
            .rev()
            .take_while(|entry| entry.seq >= first)
            .filter_map(|entry| {
                let words = match &entry.body {
                    Body::Input(input) if entry.seq == self.opening => return Some((0, words_of(input).to_string())),
                    Body::Input(input) => words_of(input).to_string(),
                    Body::Reply(reply) if !reply.text.is_empty() => {
                        page!("outside").fill("earlier answer", &[("text", &reply.text)])
                    }
                    Body::Result(result) if result.is_error => {
                        page!("outside").fill("earlier error", &[("text", &result.text)])
                    }
                    _ => return None,
                };
                Some((
                    words.chars().count().min(RECALL.0),
                    text::clip(&words, RECALL.0).into_owned(),
                ))
            });
        let fitting = said.scan(RECALL.1, |room, (size, words)| {
            *room = room.checked_sub(size)?;
            Some(words)
        });
        let mut said: Vec<_> = fitting.collect();
        said.reverse();
        said
    }
}

fn open_call(text: String, name: &str, arguments: String) -> Command {
    Command::OpenCall {
        text,
        name: name.into(),
        arguments,
    }
}

fn asking(question: &str) -> String {
    json!({"question": question}).to_string()
}

/// The arguments of `task_report`, if the answer is them or ends with a code block of them.
fn report_in(answer: &str) -> Option<Value> {
    let block = answer.strip_suffix("```").and_then(|rest| rest.rsplit_once("```json"));
    let (before, json) = block.unwrap_or(("", answer));
    let mut report: Value = serde_json::from_str(json).ok()?;
    serde_json::from_value::<TaskState>(report.get("status")?.clone()).ok()?;
    report["summary"] = format!("{}\n{}", before.trim(), report["summary"].as_str()?)
        .trim()
        .into();
    Some(report)
}
