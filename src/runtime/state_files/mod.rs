//! Each agent's readable state: `status.md`, `tasks.jsonl` and `transcripts/`. They are copies; the store is the truth.

mod render;
mod tidying;
mod transcript;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    fs::{self, File, OpenOptions},
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::Path,
    time::{Duration, Instant},
};

use ractor::ActorProcessingErr;
use tokio_util::sync::CancellationToken;

pub(super) use self::tidying::{move_to_its_folder, trim_task_log};
use super::Runtime;
use crate::{
    backup::{TASK_LOG, TRANSCRIPTS},
    config::{Agent, Config},
    domain::*,
    ledger,
    store::{
        Result, Store, private_folder,
        tables::{EVENTS, MIRRORED, OPEN_TASKS, SESSIONS, TASKS},
    },
};

const REST: Duration = Duration::from_millis(400);
/// How often to look for files that somebody has deleted.
const CHECK: Duration = Duration::from_secs(3);
/// Rows that are read at once.
const PAGE: usize = 1024;

#[derive(Default)]
struct StateFiles {
    /// The last event that the files reflect. None before the first round.
    cursor: Option<u64>,
    /// For each agent, a line on each open task that it does or waits for.
    open: HashMap<AgentId, BTreeMap<TaskId, String>>,
    checked: Option<Instant>,
    /// Agents whose folder cannot be written. They are reported once, and rebuilt when it can.
    broken: HashSet<AgentId>,
}

pub(super) async fn run(runtime: Runtime, stop: CancellationToken) -> Result<(), ActorProcessingErr> {
    let (mut files, mut is_last) = (StateFiles::default(), false);
    while !is_last {
        is_last = stop.run_until_cancelled(tokio::time::sleep(REST)).await.is_none();
        let sessions = std::mem::take(&mut *runtime.0.dispatcher.journaled.lock());
        let (before, store, config) = (files.cursor, runtime.ledger().store().clone(), runtime.config());
        files = tokio::task::spawn_blocking(move || files.update(&store, &config, sessions).map(|()| files)).await??;
        if let Some(cursor) = files.cursor.filter(|_| files.cursor != before) {
            runtime
                .ledger()
                .apply(move |txn| ledger::retention::mirrored(txn, cursor))
                .await?;
        }
    }
    Ok(())
}

/// What is new for one agent.
#[derive(Default)]
struct Changes {
    task_lines: String,
    sessions: Vec<SessionKey>,
}

impl StateFiles {
    fn update(&mut self, store: &Store, config: &Config, mut sessions: HashSet<SessionKey>) -> Result<()> {
        let mut news: HashMap<AgentId, Changes> = HashMap::new();
        let mut cursor = match self.cursor {
            Some(cursor) => cursor,
            None => {
                for id in OPEN_TASKS.scan(&()).read(store)? {
                    self.track(&TASKS.need(store, &id)?);
                }
                news.extend(config.agents.keys().map(|id| (id.clone(), Changes::default())));
                MIRRORED.get(store, &())?.unwrap_or(0)
            }
        };
        let mut tasks = BTreeSet::new();
        let mut more = true;
        while more {
            let events = EVENTS.scan(&()).after(&cursor).limit(PAGE).read(store)?;
            more = events.len() == PAGE;
            for (id, event) in events {
                cursor = id;
                match event {
                    Event::Task(task) => drop(tasks.insert(task)),
                    Event::Session(session) => drop(sessions.insert(session)),
                    _ => {}
                }
            }
        }
        self.cursor = Some(cursor);
        for id in tasks {
            let Some(task) = TASKS.get(store, &id)? else { continue };
            self.track(&task);
            let line = render::task(&task);
            concerned(&task).for_each(|agent| news.entry(agent).or_default().task_lines += &line);
        }
        sessions
            .into_iter()
            .for_each(|key| news.entry(key.agent()).or_default().sessions.push(key));
        if self.checked.is_none_or(|at| at.elapsed() > CHECK) {
            self.checked = Some(Instant::now());
            for agent in config.agents.values().filter(|agent| self.is_lost(agent)) {
                news.entry(agent.id.clone()).or_default();
            }
        }
        for (agent, news) in news
            .iter()
            .filter_map(|(id, news)| Some((config.agents.get(id)?, news)))
        {
            match self.write(store, config, agent, news) {
                Ok(()) => drop(self.broken.remove(&agent.id)),
                Err(error) if self.broken.insert(agent.id.clone()) => {
                    tracing::warn!(
                        "cannot write {}'s state to {}: {error}",
                        agent.id,
                        agent.state_dir.display()
                    );
                }
                Err(_) => {}
            }
        }
        Ok(())
    }

    fn track(&mut self, task: &Task) {
        for agent in concerned(task) {
            let open = self.open.entry(agent).or_default();
            if task.state.is_open() {
                open.insert(task.id, render::open_task(task));
            } else {
                open.remove(&task.id);
            }
        }
    }

    fn is_lost(&self, agent: &Agent) -> bool {
        self.broken.contains(&agent.id)
            || !agent.status_file().exists()
            || [TASK_LOG, TRANSCRIPTS]
                .iter()
                .any(|name| !agent.state_dir.join(name).exists())
    }

    fn write(&self, store: &Store, config: &Config, agent: &Agent, news: &Changes) -> Result<()> {
        let (dir, _writing) = (&agent.state_dir, tidying::WRITING.lock());
        if self.is_lost(agent) {
            rebuild(store, agent)?;
        } else {
            if !news.task_lines.is_empty() {
                let (mut log, _) = transcript::open_lines(&dir.join(TASK_LOG))?;
                log.write_all(news.task_lines.as_bytes())?;
            }
            for key in &news.sessions {
                if let Some(session) = SESSIONS.get(store, key)? {
                    transcript::update(store, dir, &session)?;
                }
            }
        }
        let status = render::status(
            store,
            config,
            agent,
            self.open.get(&agent.id).unwrap_or(&BTreeMap::new()),
        )?;
        let draft = dir.join(".status.md.new");
        create(&draft)?.write_all(status.as_bytes())?;
        Ok(fs::rename(draft, agent.status_file())?)
    }
}

/// The agent that does a task, and the one that asked for it.
fn concerned(task: &Task) -> impl Iterator<Item = AgentId> + use<> {
    let owner = Some(task.owner.agent()).filter(|owner| *owner != task.agent);
    [task.agent.clone()].into_iter().chain(owner)
}

/// `status.md` is gone until this is done, so a rebuild that is cut short starts again.
fn rebuild(store: &Store, agent: &Agent) -> Result<()> {
    let dir = &agent.state_dir;
    _ = fs::remove_file(agent.status_file());
    private_folder(&dir.join(TRANSCRIPTS))?;
    // A log that is still there may hold tasks that have since been archived.
    let (mut log, _) = transcript::open_lines(&dir.join(TASK_LOG))?;
    let mut after = TaskId(0);
    loop {
        let tasks = TASKS.scan(&()).after(&after).limit(PAGE).read(store)?;
        let Some(end) = tasks.last() else { break };
        after = end.id;
        let own = tasks.iter().filter(|task| concerned(task).any(|id| id == agent.id));
        log.write_all(own.map(render::task).collect::<String>().as_bytes())?;
    }
    let (mut after, end) = (format!("agent:{}", agent.id), format!("agent:{};", agent.id));
    loop {
        let sessions = SESSIONS.scan(&()).after(&after).before(&end).limit(PAGE).read(store)?;
        let Some(last) = sessions.last() else { return Ok(()) };
        after = last.key.to_string();
        for session in sessions.iter().filter(|session| session.agent == agent.id) {
            transcript::update(store, dir, session)?;
        }
    }
}

fn create(path: &Path) -> std::io::Result<File> {
    OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(path)
}
