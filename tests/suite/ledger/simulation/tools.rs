//! What tool calls come to.

use clawcrew::{domain::*, ledger::Command, store::tables::*};

use super::{
    runners::Runner,
    workflows,
    world::{Topic, World},
};

/// The output of a check that passes.
pub const PASSED: &str = "all pass";
const LABELS: [&str; 4] = ["a", "b", "c", "d"];

impl World {
    pub fn run_call(&mut self, runner: &mut Runner, task: Option<&Task>) -> Option<()> {
        if self.needs_approval(runner) {
            return self.ask_approval(runner);
        }
        if self.upsets(14) {
            return self.send(runner, Command::BeginCall);
        }
        let session = SESSIONS.get(&self.store, &runner.token.session).unwrap()?;
        let output = match task {
            Some(task) if task.review_of.is_some() && !self.upsets(5) => ToolOutput::Action(self.verdict()),
            _ if self.calm => ToolOutput::Text("ok".into()),
            _ if self.has(Topic::Plans) && self.one_in(2) => return self.lay_out_plan(runner, &session),
            _ if self.upsets(if runner.turn.reviews { 2 } else { 8 }) => return self.follow_up(runner, &session),
            _ => self.any_output(&runner.token, &session),
        };
        self.send(runner, Command::Answer(vec![output]))
    }

    fn needs_approval(&mut self, runner: &Runner) -> bool {
        let is_ready = runner.turn.calls.as_ref().is_some_and(|it| it.next == CallState::Ready);
        is_ready && self.upsets(if self.has(Topic::Questions) { 6 } else { 30 })
    }

    fn ask_approval(&mut self, runner: &mut Runner) -> Option<()> {
        self.send(runner, Command::AskApproval(Notice::verbatim("may I?")))
    }

    fn is_pleased(&mut self) -> bool {
        self.one_in(6) == self.has(Topic::HardToPlease)
    }

    pub fn run_check(&mut self, runner: &mut Runner) -> Option<()> {
        if self.needs_approval(runner) {
            return self.ask_approval(runner);
        }
        if runner.turn.calls.as_ref()?.next != CallState::InFlight {
            return self.send(runner, Command::BeginCall);
        }
        let output = match self.is_pleased() {
            true => ToolOutput::Text(PASSED.into()),
            false => ToolOutput::Error("1 failed".into()),
        };
        self.send(runner, Command::Answer(vec![output]))
    }

    fn verdict(&mut self) -> Action {
        let verdict = match self.is_pleased() {
            true => Verdict::Approved,
            false => Verdict::Rejected,
        };
        Action::Report(Report {
            verdict: Some(verdict),
            ..Report::new(TaskState::Completed, "reviewed")
        })
    }

    pub fn run_invocation(&mut self, runner: &mut Runner) -> Option<()> {
        if runner.turn.calls.is_none() || self.upsets(6) {
            apply!(self, invocations::close(&runner.token.session));
            return None;
        }
        if self.needs_approval(runner) {
            return self.ask_approval(runner);
        }
        if self.upsets(3) {
            return self.send(runner, Command::BeginCall);
        }
        let output = match self.rng.usize(..3) {
            0 => ToolOutput::Text("ok".into()),
            1 => ToolOutput::Error("no".into()),
            _ => ToolOutput::Action(Action::Delegate(self.spawn())),
        };
        apply!(self, invocations::finish(&runner.token, output));
        None
    }

    fn any_output(&mut self, token: &Token, session: &Session) -> ToolOutput {
        // As `task_report` is offered: the bound agent has none for its own chat.
        let may_report = token.job.task.is_some() || session.agent.as_str() != "lead";
        ToolOutput::Action(match self.rng.usize(..40) {
            0..2 => return ToolOutput::Text("ok".into()),
            2..4 => Action::CancelTask(self.any_task()),
            4 => Action::BadReport("no such file".into()),
            5 => Action::Remark(Speech::from("on my way".to_string())),
            6 => Action::ListTasks,
            7..13 if may_report => Action::Report(Report::new(self.pick(&Report::STATUSES).unwrap(), "report")),
            13..19 if self.has(Topic::Questions) => Action::Ask(Ask {
                question: "which colour?".into(),
                options: vec!["red".into(), "blue".into()],
            }),
            19..22 if self.has(Topic::Workflows) => Action::Run(Box::new(workflows::flow(Starter::Agent))),
            22 if self.has(Topic::Workflows) => Action::Schedule(ScheduleAction::Add {
                timing: workflows::every_minute(),
                run: Box::new(workflows::flow(Starter::Agent)),
            }),
            23..33 if self.has(Topic::Background) => Action::Background(self.background(token, session)),
            33..36 => {
                let to = Target::Agent(self.agent());
                Action::Delegate(self.delegation(to))
            }
            36..38 => {
                let to = Target::Session(self.any_session());
                Action::Delegate(self.delegation(to))
            }
            _ => Action::Delegate(self.spawn()),
        })
    }

    /// Any whose key a model can have seen.
    fn any_session(&mut self) -> SessionKey {
        let mut sessions = self.all(&SESSIONS);
        sessions.retain(|session| !session.key.as_str().contains(":invoke:"));
        // By number, because the keys of spawned sessions are random.
        sessions.sort_by_key(|session| session.number);
        self.pick(&sessions).unwrap().key
    }

    fn background(&mut self, token: &Token, session: &Session) -> BackgroundAction {
        let own = session.background.iter().find(|row| row.job == token.job);
        let (id, change) = match own {
            Some(row) if self.one_in(4) => (row.id, BackgroundChange::SeenEnded),
            Some(row) if self.rng.bool() => (row.id, BackgroundChange::Awaited),
            _ => {
                let id = BackgroundId {
                    host: self.host,
                    number: self.serial(),
                };
                (id, BackgroundChange::Started { title: "make".into() })
            }
        };
        let text = "running".into();
        BackgroundAction { id, change, text }
    }

    pub fn spawn(&mut self) -> Delegation {
        let to = Target::Spawn(self.agent());
        self.delegation(to)
    }

    fn delegation(&mut self, to: Target) -> Delegation {
        let demands = self.has(Topic::Acceptance);
        Delegation {
            timeout_seconds: self.pick(&[None, None, None, Some(1), Some(5)]).unwrap(),
            detached: self.one_in(10),
            more: self.one_in(5),
            check: (demands && self.rng.bool()).then(|| "make test".into()),
            review: (demands && self.rng.bool()).then(|| self.agent()),
            ..Delegation::new(to, format!("job {}", self.rng.usize(..6)))
        }
    }

    /// Answers all the calls that are left with steps. They name each other, earlier tasks, and labels that may be
    /// unknown or close a circle.
    fn lay_out_plan(&mut self, runner: &mut Runner, session: &Session) -> Option<()> {
        let open = runner.turn.calls.as_ref()?;
        let entry = JOURNAL.need(&self.store, &(session.number, open.entry)).unwrap();
        let earlier = OWNED_TASKS.scan(&session.number).read(&self.store).unwrap();
        let mut names = Vec::from_iter(earlier.iter().map(TaskId::to_string));
        let mut steps = Vec::new();
        for _ in open.answered..entry.body.calls().len() {
            let label = self.pick(&LABELS)?.to_string();
            let mut after = Vec::from_iter(names.last().cloned().filter(|_| !self.one_in(4)));
            if self.one_in(3) {
                after.extend(self.pick(&names));
            }
            if self.one_in(10) {
                after.push(self.pick(&LABELS)?.into());
            }
            names.push(label.clone());
            steps.push(ToolOutput::Action(Action::Delegate(Delegation {
                label: Some(label),
                after,
                detached: false,
                ..self.spawn()
            })));
        }
        self.send(runner, Command::Answer(steps))
    }

    /// Goes back to one of the session's tasks: reassigns it, or sends it a message, which steers it if it is open
    /// and has it reworked if not.
    fn follow_up(&mut self, runner: &mut Runner, session: &Session) -> Option<()> {
        let own = OWNED_TASKS.scan(&session.number).read(&self.store).unwrap();
        let own = Vec::from_iter(own.iter().map(|id| TASKS.need(&self.store, id).unwrap()));
        let failed = Vec::from_iter(own.iter().filter(|task| task.fell_short()).cloned());
        let choices = if failed.is_empty() || self.one_in(4) {
            own
        } else {
            failed
        };
        let task = self.pick(&choices);
        let tag = self.tag();
        let delegation = match &task {
            None => self.spawn(),
            Some(task) if task.fell_short() && self.rng.bool() => Delegation {
                label: Some(task.label.clone().unwrap_or(task.id.to_string())),
                ..self.spawn()
            },
            Some(task) => Delegation::new(Target::Task(task.id), tag.clone()),
        };
        let output = ToolOutput::Action(Action::Delegate(delegation));
        let goes_on = self.send(runner, Command::Answer(vec![output]));
        if let Some(task) = task {
            self.note_steer(task.id, tag, false);
        }
        goes_on
    }
}
