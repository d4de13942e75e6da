//! People, runners, providers, the clock and the power switch, all played by one seeded generator.

use std::{collections::HashMap, path::Path, sync::Arc};

use clawcrew::{
    config::{Config, Env},
    domain::*,
    ledger::{self, Command, Estimate, LedgerError, Moment, Txn},
    store::{Batch, Store, tables::*},
};
use fastrand::Rng;
use serde_json::json;

const AGENTS: [&str; 4] = ["lead", "ann", "bob", "cat"];
pub const CALL_BUDGET: u64 = 14;

pub struct World {
    pub store: Store,
    /// The whole team, and the team without its last agent.
    configs: [Arc<Config>; 2],
    config: Arc<Config>,
    rng: Rng,
    uptime: u64,
    runners: Vec<(Token, Turn)>,
    /// Runners that outlived a crash, as one on another machine might.
    zombies: Vec<Token>,
    crashes: bool,
    /// Messages that were acknowledged, in order: their text and what they started.
    pub acked: Vec<(String, Option<RequestId>)>,
    /// Model calls that were allowed to go out.
    pub granted: HashMap<RequestId, u64>,
    /// The first report seen of each task.
    pub reports: HashMap<TaskId, Report>,
    pub log: Vec<String>,
}

impl World {
    pub fn new(home: &Path) -> Self {
        let configs = [4, 3].map(|size| {
            let list: Vec<_> = AGENTS[..size].iter().map(|id| json!({"id": id, "subagents": {"allowAgents": ["*"]}})).collect();
            let config = json!({
                "agents": {"list": list, "defaults": {"maxSteps": 4, "outageMinutes": 2, "subagents": {"maxSpawnDepth": 3, "maxChildrenPerAgent": 4}}},
                "tools": {"agentToAgent": {"enabled": true, "allow": ["*"]}},
                "budgets": {"request": {"modelCalls": CALL_BUDGET}},
                "store": {"minFreeMb": 0},
            });
            Arc::new(Config::parse(&config.to_string(), &home.join("openclaw.json"), &Env::default()).unwrap())
        });
        Self {
            store: Store::open(&home.join("store")).unwrap(),
            config: configs[0].clone(),
            configs,
            rng: Rng::new(),
            uptime: 0,
            runners: Vec::new(),
            zombies: Vec::new(),
            crashes: false,
            acked: Vec::new(),
            granted: HashMap::new(),
            reports: HashMap::new(),
            log: Vec::new(),
        }
    }

    pub fn history(&mut self, seed: u64) {
        self.start(seed);
        self.say();
        for _ in 0..self.rng.usize(10..60) {
            match self.rng.usize(..100) {
                0..6 => self.say(),
                6..86 => drop(self.work(false)),
                86..90 => self.pass_time(),
                90..94 => self.steer(),
                94..97 => self.haunt(),
                97..99 => drop(self.decide()),
                _ => self.reconfigure(),
            }
            if self.rng.usize(..12) == 0 {
                self.check();
            }
        }
        // Whatever happened, well-behaved runners and people must now be able to finish everything.
        self.check();
        self.crashes = false;
        let mut steps = 0;
        while self.work(true) || self.decide() || self.outwait() {
            steps += 1;
            assert!(steps < 2000, "the work never ends");
        }
        self.check();
        self.check_finished();
    }

    /// Empties the store, so that a seed gives the same history whatever ran before.
    fn start(&mut self, seed: u64) {
        let mut batch = Batch::new(&self.store);
        self.store.dump().for_each(|line| batch.delete_line(line.unwrap()));
        batch.commit().unwrap();
        (self.rng, self.uptime, self.config) = (Rng::with_seed(seed), 0, self.configs[0].clone());
        (self.runners, self.zombies, self.acked, self.log) = Default::default();
        (self.granted, self.reports) = Default::default();
        self.crashes = false;
        self.apply("start", ledger::reaping::reap_orphans);
        self.crashes = true;
    }

    /// Applies a command. None if it was refused, or if a crash came before its caller heard of it.
    fn apply<T>(&mut self, what: &str, command: impl FnOnce(&mut Txn) -> Result<T, LedgerError>) -> Option<T> {
        self.uptime += self.rng.u64(..50);
        let now = Moment {
            at: Timestamp::from_millisecond(self.uptime as i64).unwrap(),
            uptime: self.uptime,
        };
        let mut txn = Txn::begin(&self.store, self.config.clone(), now).unwrap();
        let result = txn.apply(command);
        let crash = self.crashes && self.rng.usize(..25) == 0;
        let commits = !crash || self.rng.bool();
        self.log.push(format!(
            "{what}: {:?}, crash {crash}, commits {commits}",
            result.as_ref().err()
        ));
        assert!(!matches!(result, Err(LedgerError::Store(_) | LedgerError::Bug)));
        for effect in if commits { txn.commit().unwrap() } else { Vec::new() } {
            if let Effect::Abort(_, turn) = effect {
                self.zombies.extend(
                    self.runners
                        .extract_if(.., |(token, _)| token.turn == turn)
                        .map(|(token, _)| token),
                );
            }
        }
        if crash {
            self.zombies.extend(self.runners.drain(..).map(|(token, _)| token));
        }
        result.ok().filter(|_| !crash)
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> Option<T> {
        self.rng.choice(items).cloned()
    }

    fn agent(&mut self) -> String {
        self.pick(&AGENTS).unwrap().into()
    }

    /// Sends a message until it is acknowledged, as a platform does.
    fn say(&mut self) {
        let id = format!("<m{}>", self.log.len());
        let text = match self.rng.usize(..12) {
            0 => "/stop".into(),
            1 => "/new".into(),
            2..5 => format!("@{} {id}", self.agent()),
            _ => id.clone(),
        };
        let room = Address::room(self.pick(&["a", "a", "b"]).unwrap());
        let inbound = Inbound {
            id: Some(id.clone()),
            ..Inbound::new(room, Sender::named("pat"), &text)
        };
        loop {
            if let Some(receipt) = self.apply(&text, |txn| ledger::intake::receive(txn, inbound.clone())) {
                return self.acked.push((id, receipt.request));
            }
        }
    }

    fn pass_time(&mut self) {
        self.uptime += self.pick(&[900, 3000, 130_000]).unwrap();
        self.apply("timers", ledger::reaping::fire_timers);
    }

    /// Lets time pass until the next probe. False if nothing waits for a provider.
    fn outwait(&mut self) -> bool {
        let waits = WAITERS.scan(&()).first(&self.store).unwrap().is_some();
        waits.then(|| self.pass_time()).is_some()
    }

    fn any_task(&mut self) -> TaskId {
        TaskId(self.rng.u64(1..=COUNTERS.need(&self.store, &()).unwrap().task.max(1)))
    }

    fn steer(&mut self) {
        let task = self.any_task();
        if self.rng.bool() {
            self.apply(&format!("cancel {task}"), |txn| {
                ledger::tasks::cancel_task(txn, task, "pat")
            });
        } else {
            let fresh = self.rng.bool();
            self.apply(&format!("retry {task} {fresh}"), |txn| {
                ledger::tasks::retry_task(txn, task, fresh)
            });
        }
    }

    fn decide(&mut self) -> bool {
        let Some(id) = OPEN_QUESTIONS.scan(&()).first(&self.store).unwrap() else {
            return false;
        };
        let approved = self.rng.bool();
        self.apply(&format!("decide {id} {approved}"), |txn| {
            ledger::questions::decide(txn, id, approved, "pat")
        });
        true
    }

    fn reconfigure(&mut self) {
        self.config = self.configs[self.rng.usize(..2)].clone();
        while self
            .apply(&format!("{} agents", self.config.agents.len()), |txn| {
                ledger::reaping::reap_orphans(txn)
            })
            .is_none()
        {}
        self.apply("probe now", |txn| ledger::outages::probe_now(txn, None));
    }

    /// A runner that has lost its turn tries to answer. Unless nobody has claimed the turn since, it must be fenced.
    fn haunt(&mut self) {
        let Some(token) = self.pick(&self.zombies.clone()) else {
            return;
        };
        let turn = SESSIONS.need(&self.store, &token.session).unwrap().turn;
        if turn.is_none_or(|turn| turn.id != token.turn || turn.attempt != token.attempt) {
            let reply = Reply {
                text: "<zombie>".into(),
                ..Reply::default()
            };
            self.apply("zombie", |txn| ledger::turns::record(txn, &token, reply, None));
        }
    }

    /// Claims a turn or takes one a step further. False if there is nothing to do.
    fn work(&mut self, calm: bool) -> bool {
        let mut tickets = TICKETS.scan(&()).read(&self.store).unwrap();
        tickets.retain(|ticket| self.runners.iter().all(|(token, _)| token.turn != ticket.turn));
        if tickets.len() + self.runners.len() == 0 {
            return false;
        }
        let index = self.rng.usize(..tickets.len() + self.runners.len());
        let next = match index.checked_sub(tickets.len()) {
            None => {
                let claim = self.apply(&format!("claim {}", tickets[index].turn), |txn| {
                    ledger::turns::claim(txn, &tickets[index])
                });
                claim.flatten().map(|claim| (claim.token, claim.turn))
            }
            Some(index) => {
                let (token, turn) = self.runners.swap_remove(index);
                let next = if turn.calls.is_some() {
                    self.run_call(&token, &turn, calm)
                } else {
                    self.think(&token, calm)
                };
                next.map(|turn| (token, turn))
            }
        };
        self.runners.extend(next);
        true
    }

    fn think(&mut self, token: &Token, calm: bool) -> Option<Turn> {
        let who = format!("{} {:?}", token.turn, token.job);
        if !calm && self.rng.usize(..10) == 0 {
            self.apply(&format!("pause {who}"), |txn| ledger::turns::pause(txn, token))?;
            self.rng.bool().then_some(())?;
        }
        let estimate = Estimate {
            model: "m".into(),
            spend: Spend::of_call(Usage::default(), None),
        };
        self.apply(&format!("reserve {who}"), |txn| {
            ledger::budget::reserve(txn, token, &estimate)
        })?
        .then_some(())?;
        let model = String::from(self.pick(&["p/m", "p/m", "p/n", "q/m"])?);
        if !calm && self.rng.usize(..6) == 0 {
            let failed = Command::CallFailed {
                error: "down".into(),
                used: Spend::default(),
            };
            self.apply(&format!("call failed {who}"), |txn| {
                ledger::commands::apply(txn, token, failed)
            })?;
            let cause = self.pick(&[
                OutageCause::Unavailable,
                OutageCause::RateLimited,
                OutageCause::KeyRefused,
            ])?;
            let (what, down) = (format!("await {model} {who}"), ModelDown { model, cause });
            return self
                .apply(&what, |txn| {
                    ledger::outages::await_provider(txn, token, down, Notice::verbatim("down"))
                })
                .and(None);
        }
        *self.granted.entry(token.job.request).or_default() += 1;
        if !calm && self.rng.usize(..20) == 0 {
            let pinged = Command::Pinged {
                model,
                used: estimate.spend,
            };
            return self.apply(&format!("{pinged:?} {who}"), |txn| {
                ledger::commands::apply(txn, token, pinged)
            })?;
        }
        let (text, calls) = match if calm { 0 } else { self.rng.usize(..20) } {
            0..5 => ("done", 0),
            5 => ("", 0),
            6 => {
                return self
                    .apply(&format!("fail {who}"), |txn| {
                        ledger::turns::fail(txn, token, Notice::verbatim("no model"))
                    })
                    .and(None);
            }
            _ => ("", self.rng.usize(1..4)),
        };
        let call = |index| ToolCall {
            id: format!("c{}-{index}", self.log.len()),
            name: "tool".into(),
            arguments: "{}".into(),
        };
        let reply = Reply {
            text: text.into(),
            calls: (0..calls).map(call).collect(),
            model,
            ..Reply::default()
        };
        self.apply(&format!("reply {who} {text:?} {calls}"), |txn| {
            ledger::turns::record(txn, token, reply, None)
        })?
    }

    fn run_call(&mut self, token: &Token, turn: &Turn, calm: bool) -> Option<Turn> {
        let delegation = |world: &mut Self, to| {
            ToolOutput::Action(Action::Delegate(Delegation {
                timeout_seconds: world.pick(&[None, Some(1), Some(5)]).unwrap(),
                detached: world.rng.usize(..8) == 0,
                more: world.rng.usize(..4) == 0,
                ..Delegation::new(to, format!("job {}", world.rng.usize(..4)))
            }))
        };
        let output = match if calm { 0 } else { self.rng.usize(..20) } {
            0 => ToolOutput::Text("ok".into()),
            1 => {
                self.apply("begin", |txn| ledger::calls::begin_call(txn, token))?;
                ToolOutput::Text("changed".into())
            }
            2 if turn.calls.as_ref()?.next == CallState::Ready => {
                return self
                    .apply("ask", |txn| {
                        ledger::questions::approvals::ask_approval(txn, token, Notice::verbatim("may I?"))
                    })
                    .and(None);
            }
            2 | 3 => ToolOutput::Action(Action::CancelTask(self.any_task())),
            4 => ToolOutput::Action(Action::BadReport("no such file".into())),
            // As `task_report` is offered: the bound agent has none for its own chat.
            5..8 if token.job.task.is_some() || token.session.agent().as_str() != "lead" => {
                let states = [
                    TaskState::Completed,
                    TaskState::NeedsInput,
                    TaskState::OutOfScope,
                    TaskState::Failed,
                ];
                ToolOutput::Action(Action::Report(Report::new(self.pick(&states)?, "report")))
            }
            8..10 => {
                let to = Target::Agent(self.agent());
                delegation(self, to)
            }
            10..12 => {
                // By number, because the keys of spawned sessions are random.
                let mut sessions = SESSIONS.scan(&()).read(&self.store).unwrap();
                sessions.sort_by_key(|session| session.number);
                let to = Target::Session(self.pick(&sessions)?.key);
                delegation(self, to)
            }
            _ => {
                let to = Target::Spawn(self.agent());
                delegation(self, to)
            }
        };
        self.apply(&format!("answer {} {output:?}", token.turn), |txn| {
            ledger::calls::answer(txn, token, vec![output])
        })?
    }
}
