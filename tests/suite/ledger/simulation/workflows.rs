//! Schedules, and a workflow engine that takes any step at any time.

use clawcrew::{domain::*, ledger::run_timers::Wakeup, store::tables::*};
use serde_json::json;

use super::world::World;

pub fn flow(starter: Starter) -> Run {
    Run::new(Source::File("flow".into()), Default::default(), starter)
}

pub fn every_minute() -> Timing {
    Timing {
        every: Some("1m".into()),
        ..Timing::default()
    }
}

impl World {
    pub fn start_workflow(&mut self) {
        let origin = Origin::operator(self.room(), false);
        let lead = AgentId::from("lead");
        let run = flow(Starter::Operator);
        let schedules = self.all(&SCHEDULES);
        match self.pick(&schedules) {
            _ if self.one_in(3) => _ = apply!(self, runs::open_run(origin, &lead, run)),
            None => _ = apply!(self, schedules::add_schedule(None, &every_minute(), run, lead, origin)),
            Some(schedule) => _ = apply!(self, schedules::run_schedule(schedule.id)),
        }
    }

    pub fn remove_schedules(&mut self) {
        while let Some(schedule) = self.all(&SCHEDULES).pop() {
            apply!(self, schedules::remove_schedule(schedule.id));
        }
    }

    pub fn drive_run(&mut self, token: &Token, run: &Task) -> Option<()> {
        let session = SESSIONS.need(&self.store, &token.session).unwrap();
        let awaits = session.awaits(token.job);
        match if self.calm { usize::MAX } else { self.rng.usize(..14) } {
            0..3 => self.assign(token),
            3 | 4 => {
                let gate = Gate {
                    prompt: "go on?".into(),
                    response_schema: self.rng.bool().then(|| json!({"type": "string"})),
                    ..Gate::default()
                };
                apply!(self, questions::gates::open_gate(token, gate)).map(drop)
            }
            5 => {
                let value = Some(json!(self.serial()));
                apply!(self, runs::swap_value(token, "flow".into(), "count".into(), value))?;
                apply!(self, runs::log_steps(token, vec![StepEntry::done("step", json!(1))]))
            }
            6 => {
                let tasks = session.pending.iter().filter(|it| it.job == token.job);
                let questions = session.questions.iter().filter(|it| it.job == token.job);
                let step = StepEntry {
                    task: tasks.map(|it| it.task).next(),
                    approval: questions.map(|it| it.question).next(),
                    ..StepEntry::new("step", StepState::Cancelled)
                };
                apply!(self, runs::drop_step(token, &step))
            }
            7 => {
                let agent = run.detached.then(|| run.agent.clone());
                apply!(self, runs::post_for_run(token, agent, "so far"))
            }
            8 => self.finish_run(token),
            _ if self.calm && !awaits => self.finish_run(token),
            _ => self.park_run(token, awaits),
        }
    }

    fn assign(&mut self, token: &Token) -> Option<()> {
        let choice = ModelChoice {
            name: None,
            max_tokens: None,
        };
        let assignment = Assignment {
            delegation: self.spawn(),
            limit_ms: self.pick(&[None, Some(2000)])?,
            manner: self.pick(&[Manner::Task, Manner::Task, Manner::Hub, Manner::Prompt(choice)])?,
        };
        apply!(self, runs::assign(token, assignment)).map(drop)
    }

    /// A run that waits for nobody sleeps.
    fn park_run(&mut self, token: &Token, awaits: bool) -> Option<()> {
        let time = apply!(self, run_timers::read(token))?;
        let wakeup = Wakeup {
            uptime: (!awaits || self.upsets(3)).then_some(time.uptime + 800),
            used: self.upsets(3).then_some(time.used + 2000),
        };
        apply!(self, run_timers::set(token, wakeup))?;
        apply!(self, runs::park_run(token));
        None
    }

    fn finish_run(&mut self, token: &Token) -> Option<()> {
        let status = self.pick(&[TaskState::Completed, TaskState::Failed])?;
        apply!(self, runs::finish_run(token, Report::new(status, "ran")));
        None
    }
}
