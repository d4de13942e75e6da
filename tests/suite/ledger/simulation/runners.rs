//! Runners, here and on workers, and the models and providers behind them.

use clawcrew::{
    domain::*,
    ledger::{Command, Estimate, Numbered},
    store::tables::*,
};

use super::world::{REMOTE, Topic, World};

/// What a runner writes when it must be ignored.
pub const ZOMBIE: &str = "<zombie>";

pub struct Runner {
    pub token: Token,
    pub turn: Turn,
    /// On a worker: its hold, and the number of its last commands.
    lease: Option<(LeaseToken, u64)>,
}

impl World {
    /// Claims a turn or takes one a step further. False if there is nothing to do.
    pub fn work(&mut self) -> bool {
        let mut tickets = self.all(&TICKETS);
        tickets.retain(|ticket| self.runners.iter().all(|it| it.token.turn != ticket.turn));
        if tickets.is_empty() && self.runners.is_empty() {
            return false;
        }
        let index = self.rng.usize(..tickets.len() + self.runners.len());
        let runner = match index.checked_sub(tickets.len()) {
            None => self.claim(&tickets[index]),
            Some(index) => {
                let mut runner = self.runners.swap_remove(index);
                self.step(&mut runner).map(|()| runner)
            }
        };
        self.runners.extend(runner);
        true
    }

    fn claim(&mut self, ticket: &Ticket) -> Option<Runner> {
        self.log.push(format!("{} of {}", ticket.turn, ticket.session));
        let hold = (ticket.session.agent().as_str() == REMOTE).then(|| LeaseToken {
            lease: LeaseId::random(),
            ticket: ticket.clone(),
        });
        let claim = match &hold {
            None => apply!(self, turns::claim(ticket))??,
            Some(_) if self.upsets(6) => {
                apply!(self, leases::await_worker(ticket, None))?;
                if self.rng.bool() {
                    apply!(self, leases::await_slot(ticket));
                }
                return None;
            }
            Some(hold) => apply!(self, leases::lease(hold, WorkerId::random(), "w"))??,
        };
        Some(Runner {
            token: claim.token,
            turn: claim.turn,
            lease: hold.map(|hold| (hold, 0)),
        })
    }

    /// Here and below, None means that the runner is done with its turn, or dead.
    fn step(&mut self, runner: &mut Runner) -> Option<()> {
        let job = runner.token.job;
        let task = job.task.map(|id| TASKS.need(&self.store, &id).unwrap());
        let name = job.task.map(|id| id.to_string()).unwrap_or_default();
        self.log
            .push(format!("{} for {} {name}", runner.token.turn, job.request));
        if let Some((hold, _)) = &runner.lease
            && self.upsets(15)
        {
            apply!(self, leases::release(hold, "the worker is gone"));
            return None;
        }
        match &task {
            Some(run) if run.kind == TaskKind::Run => self.drive_run(&runner.token, run),
            _ if runner.turn.on_behalf_of.is_some() => self.run_invocation(runner),
            _ if runner.turn.checks => self.run_check(runner),
            _ if runner.turn.calls.is_some() => self.run_call(runner, task.as_ref()),
            _ if runner.turn.reserved.is_some() => self.hear_from_model(runner, task.as_ref()),
            _ => self.call_model(runner),
        }
    }

    pub fn send(&mut self, runner: &mut Runner, command: Command) -> Option<()> {
        let line = format!("{command:?}");
        let variant = String::from_iter(line.chars().take_while(char::is_ascii_alphabetic));
        self.log.push(format!("  {line}"));
        let turn = match &mut runner.lease {
            None => apply!(self, commands::apply(&runner.token, command))?,
            Some((hold, number)) => {
                *number += 1;
                self.send_from_worker(hold, *number, command)?
            }
        };
        self.reach(&variant);
        runner.turn = turn?;
        Some(())
    }

    fn send_from_worker(&mut self, hold: &LeaseToken, number: u64, command: Command) -> Option<Option<Turn>> {
        let agent = AgentId::from(REMOTE);
        let numbered = |command: Command| Numbered {
            number,
            commands: vec![command],
            made: Vec::new(),
            site: "site".into(),
            left: Vec::new(),
        };
        if !apply!(self, leases::apply_leased(&agent, hold, numbered(command)))? {
            return Some(None);
        }
        if self.upsets(6) {
            let repeat = numbered(Command::Fail(Notice::verbatim(ZOMBIE)));
            let goes_on = apply!(self, leases::apply_leased(&agent, hold, repeat))?;
            assert!(goes_on, "commands that come again are not applied again");
        }
        Some(SESSIONS.need(&self.store, &hold.ticket.session).unwrap().turn)
    }

    fn call_model(&mut self, runner: &mut Runner) -> Option<()> {
        if self.upsets(15) {
            self.send(runner, Command::Pause)?;
            self.rng.bool().then_some(())?;
        }
        if self.upsets(40) {
            self.send(runner, Command::AnnounceDelay(Notice::verbatim("slow")))?;
        }
        if self.upsets(40) {
            let change = InstructionChange {
                files: vec!["SOUL.md".into()],
                kept: "kept".into(),
            };
            self.send(runner, Command::AnnounceChange(change))?;
        }
        let estimate = Estimate {
            model: "m".into(),
            spend: one_call(),
        };
        self.send(runner, Command::Reserve(estimate))?;
        let now = self.now();
        self.witness.worked.extend(runner.token.job.task.map(|id| (id, now)));
        Some(())
    }

    fn hear_from_model(&mut self, runner: &mut Runner, task: Option<&Task>) -> Option<()> {
        let model = String::from(self.pick(&["p/m", "p/m", "p/n", "q/m"])?);
        if self.has(Topic::Outages) && self.upsets(3) {
            return self.fail_call(runner, model);
        }
        let session = SESSIONS.get(&self.store, &runner.token.session).unwrap()?;
        *self.witness.granted.entry(runner.token.job.request).or_default() += 1;
        // These stand for an outside program, which never waits for a provider.
        let is_program = runner.turn.provider_wait.is_none();
        let spend = one_call();
        let command = match if self.calm { usize::MAX } else { self.rng.usize(..50) } {
            0 => Command::Fail(Notice::verbatim("no model")),
            1 => Command::Pinged { model, used: spend },
            2 => Command::Compact {
                summary: "so far".into(),
                window: session.window,
                spend,
            },
            3 => Command::NotePicture {
                note: picture(session.entries, model),
                spend,
            },
            4 if is_program => Command::OpenCall {
                text: String::new(),
                name: "program".into(),
                arguments: "{}".into(),
            },
            5 if is_program => Command::Say(Reply {
                text: "done".into(),
                ..Reply::default()
            }),
            _ => Command::Record {
                reply: self.reply(&runner.turn, task, model),
                price: None,
            },
        };
        self.send(runner, command)
    }

    fn fail_call(&mut self, runner: &mut Runner, model: String) -> Option<()> {
        let failed = Command::CallFailed {
            error: "down".into(),
            used: Spend::default(),
        };
        self.send(runner, failed)?;
        let error = Notice::verbatim("down");
        if self.one_in(6) {
            return self.send(runner, Command::ContentRefused(error));
        }
        let causes = [
            OutageCause::Unavailable,
            OutageCause::RateLimited,
            OutageCause::KeyRefused,
        ];
        let cause = self.pick(&causes)?;
        let down = ModelDown { model, cause };
        self.send(runner, Command::AwaitProvider { down, error })
    }

    fn reply(&mut self, turn: &Turn, task: Option<&Task>, model: String) -> Reply {
        let calls = match task {
            Some(task) if task.review_of.is_some() => usize::from(!self.one_in(5)),
            _ if self.calm => 0,
            Some(_) if self.rng.bool() => 0,
            None if self.one_in(if turn.reviews { 3 } else { 6 }) => 0,
            _ => self.rng.usize(1..4),
        };
        let calls = Vec::from_iter((0..calls).map(|_| ToolCall {
            id: format!("c{}", self.serial()),
            name: "tool".into(),
            arguments: "{}".into(),
        }));
        let flaw = if calls.is_empty() { Flaw::CutText } else { Flaw::CutCall };
        let speaks = calls.is_empty() && !self.upsets(12);
        Reply {
            text: if speaks { "done" } else { "" }.into(),
            calls,
            model,
            flaw: self.upsets(25).then_some(flaw),
            ..Reply::default()
        }
    }

    /// A runner that has lost its turn tries to answer. Unless nobody has claimed the turn since, it must be fenced.
    pub fn haunt(&mut self) {
        let Some(token) = self.pick(&self.zombies.clone()) else {
            return;
        };
        let turn = SESSIONS
            .get(&self.store, &token.session)
            .unwrap()
            .and_then(|it| it.turn);
        if turn.is_none_or(|turn| turn.id != token.turn || turn.attempt != token.attempt) {
            let reply = Reply {
                text: ZOMBIE.into(),
                ..Reply::default()
            };
            apply!(self, turns::record(&token, reply, None));
        }
    }
}

fn one_call() -> Spend {
    Spend::of_call(Usage::default(), None)
}

fn picture(entry: u64, model: String) -> PictureNote {
    PictureNote {
        entry,
        sha256: "0".repeat(64),
        model,
        text: "a cat".into(),
        failed: false,
    }
}
