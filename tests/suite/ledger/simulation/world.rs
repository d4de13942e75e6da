//! The store, the clock and the power switch, and the one seeded generator that plays everybody else.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use clawcrew::{
    config::{Config, Env},
    domain::*,
    ledger::{LedgerError, Moment, Txn},
    store::{Batch, Key, Store, Table},
};
use fastrand::Rng;
use serde::de::DeserializeOwned;
use serde_json::json;
use uuid::Uuid;

use super::runners::Runner;

pub const AGENTS: [&str; 4] = ["lead", "ann", "bob", REMOTE];
/// Its turns run on workers, and it sometimes leaves the config.
pub const REMOTE: &str = "cat";
pub const MAX_CHILDREN: usize = 4;
const EPOCH_MS: i64 = 1_800_000_000_000;

/// What a config is made from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Setup {
    pub agents: usize,
    pub queue_mode: &'static str,
    pub call_budget: u64,
    pub has_project: bool,
}

/// Each history dwells on a few of these. One that did a little of everything would get far in nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Topic {
    Plans,
    Acceptance,
    /// Most checks fail and most reviews reject.
    HardToPlease,
    Steering,
    Questions,
    Outages,
    Workflows,
    Platform,
    Invocations,
    Background,
    Retention,
}

/// What the outside world has done and seen in one history, to hold the store against.
#[derive(Default)]
pub struct Witness {
    /// Messages to rooms that were acknowledged, in order: their tags and what they started.
    pub acked: Vec<(String, Option<RequestId>)>,
    /// The tags of the operator's messages on the platform.
    pub arrived: Vec<String>,
    /// The outbox items that were posted to the operator, less status messages.
    pub posted: Vec<u64>,
    /// Messages for tasks: for which, their tags, and whether the ledger is known to have taken them.
    pub steers: Vec<(TaskId, String, bool)>,
    /// Model calls that went out.
    pub granted: HashMap<RequestId, u64>,
    /// When each task's agent last went to work on it.
    pub worked: HashMap<TaskId, Timestamp>,
    /// The first that was seen of each.
    pub reports: HashMap<TaskId, Report>,
    pub decisions: HashMap<QuestionId, Decision>,
    pub replacements: HashMap<TaskId, TaskId>,
    /// Finished work has left the store.
    pub swept: bool,
}

pub struct World {
    pub store: Store,
    home: PathBuf,
    configs: HashMap<Setup, Arc<Config>>,
    pub setup: Setup,
    pub topics: Vec<Topic>,
    pub rng: Rng,
    pub uptime: u64,
    pub crashes: bool,
    /// Models start nothing new, and providers answer.
    pub calm: bool,
    /// This run of the service, which a crash ends.
    pub host: Uuid,
    pub runners: Vec<Runner>,
    /// Runners that outlived a crash, as one on another machine might.
    pub zombies: Vec<Token>,
    serial: u64,
    pub witness: Witness,
    pub log: Vec<String>,
    /// Commands that have committed, in any history.
    pub reached: BTreeSet<String>,
}

impl World {
    pub fn new(home: &Path) -> Self {
        std::fs::create_dir(home.join("app")).unwrap();
        Self {
            store: Store::open(&home.join("store")).unwrap(),
            home: home.into(),
            configs: HashMap::new(),
            setup: Setup::default(),
            topics: Vec::new(),
            rng: Rng::new(),
            uptime: 0,
            crashes: false,
            calm: false,
            host: Uuid::nil(),
            runners: Vec::new(),
            zombies: Vec::new(),
            serial: 0,
            witness: Witness::default(),
            log: Vec::new(),
            reached: BTreeSet::new(),
        }
    }

    /// Empties the store, so that a history does not depend on what ran before.
    pub fn reset(&mut self, seed: u64) {
        let mut batch = Batch::new(&self.store);
        self.store.dump().for_each(|line| batch.delete_line(line.unwrap()));
        batch.commit().unwrap();
        self.rng = Rng::with_seed(seed);
        (self.uptime, self.serial, self.crashes, self.calm) = (0, 0, false, false);
        (self.runners, self.zombies, self.witness, self.log) = Default::default();
    }

    fn config(&mut self) -> Arc<Config> {
        let (setup, home) = (self.setup, &self.home);
        self.configs.entry(setup).or_insert_with(|| config(home, setup)).clone()
    }

    pub fn now(&self) -> Timestamp {
        Timestamp::from_millisecond(EPOCH_MS + self.uptime as i64).unwrap()
    }

    /// Applies a command. None if it was refused, or if a crash came before its caller heard of it.
    pub fn apply<T>(&mut self, name: &str, command: impl FnOnce(&mut Txn) -> Result<T, LedgerError>) -> Option<T> {
        let mut txn = self.begin();
        let result = txn.apply(command);
        let survives = self.commit(name, txn, result.as_ref().err());
        result.ok().filter(|_| survives)
    }

    pub fn begin(&mut self) -> Txn {
        self.uptime += self.rng.u64(1..50);
        let now = Moment {
            at: self.now(),
            uptime: self.uptime,
        };
        let config = self.config();
        Txn::begin(&self.store, config, now).unwrap()
    }

    /// False if the service crashes, before the commit or after it.
    fn commit(&mut self, name: &str, txn: Txn, error: Option<&LedgerError>) -> bool {
        let crashes = self.crashes && self.one_in(30);
        let commits = !crashes || self.rng.bool();
        let refusal = error.map(|error| format!(" refused: {error}")).unwrap_or_default();
        let fate = match (crashes, commits) {
            (false, _) => "",
            (true, true) => " CRASH after the commit",
            (true, false) => " CRASH before the commit",
        };
        self.log.push(format!("  {name}{refusal}{fate}"));
        let is_fault = matches!(error, Some(LedgerError::Store(_) | LedgerError::Bug));
        assert!(!is_fault, "{name} failed\n{refusal}");
        if commits && error.is_none() {
            self.reach(name);
        }
        for effect in if commits { txn.commit().unwrap() } else { Vec::new() } {
            if let Effect::Abort(_, turn) = effect {
                let aborted = self.runners.extract_if(.., |runner| runner.token.turn == turn);
                self.zombies.extend(aborted.map(|runner| runner.token));
            }
        }
        if crashes {
            self.zombies.extend(self.runners.drain(..).map(|runner| runner.token));
            self.host = Uuid::new_v4();
        }
        !crashes
    }

    pub fn reach(&mut self, name: &str) {
        if !self.reached.contains(name) {
            self.reached.insert(name.into());
        }
    }

    pub fn all<K: Key, V: DeserializeOwned + Clone + 'static>(&self, table: &Table<K, V>) -> Vec<V> {
        table.scan(&()).read(&self.store).unwrap()
    }

    pub fn has(&self, topic: Topic) -> bool {
        self.topics.contains(&topic)
    }

    pub fn one_in(&mut self, times: usize) -> bool {
        self.rng.usize(..times) == 0
    }

    /// As [`Self::one_in`], and never once things are calm.
    pub fn upsets(&mut self, times: usize) -> bool {
        !self.calm && self.one_in(times)
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> Option<T> {
        self.rng.choice(items).cloned()
    }

    pub fn agent(&mut self) -> String {
        self.pick(&AGENTS).unwrap().into()
    }

    pub fn serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// Text that stands nowhere else, by which a message is found again.
    pub fn tag(&mut self) -> String {
        format!("<m{}>", self.serial())
    }
}

fn config(home: &Path, setup: Setup) -> Arc<Config> {
    let agent = |id: &&str| json!({"id": id, "remote": *id == REMOTE, "subagents": {"allowAgents": ["*"]}});
    let mut config = json!({
        "agents": {
            "list": Vec::from_iter(AGENTS[..setup.agents].iter().map(agent)),
            "defaults": {
                "maxSteps": 4,
                "outageMinutes": 2,
                "subagents": {"maxSpawnDepth": 3, "maxChildrenPerAgent": MAX_CHILDREN},
            },
        },
        "tools": {"agentToAgent": {"enabled": true, "allow": ["*"]}},
        "channels": {"telegram": {"botToken": "1:x", "dmPolicy": "pairing", "allowFrom": [super::platform::OPERATOR]}},
        "messages": {"queue": {"mode": setup.queue_mode}},
        "budgets": {"request": {"modelCalls": setup.call_budget}},
        "store": {"minFreeMb": 0},
    });
    if setup.has_project {
        config["projects"] = json!({"app": {"path": home.join("app"), "agents": ["ann", "bob"]}});
    }
    let file = home.join("service/openclaw.json");
    Arc::new(Config::parse(&config.to_string(), &file, &Env::default()).unwrap())
}
