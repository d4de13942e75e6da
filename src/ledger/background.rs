//! Background commands. The ledger cannot see a process, so each machine reports those that it runs.

use super::{Result, Txn, calls::Applied, sessions};
use crate::{
    domain::*,
    prompts::{Page, page},
    store::tables::{BACKGROUND, REQUESTS, SESSIONS, TASKS},
};

const PAGE: Page = page!("tools/process");
/// How often a row notes that its host has reported, and after how long a silent worker counts as gone.
const NOTED_EVERY_MS: u64 = 5_000;
const SILENCE_MS: u64 = 30_000;

pub(super) fn act_on_background(txn: &mut Txn, token: &Token, action: BackgroundAction) -> Result<Applied> {
    let BackgroundAction { id, change, text } = action;
    let (key, job, heard) = (&token.session, token.job, txn.now.uptime);
    match change {
        BackgroundChange::Awaited => {
            let found = edit_background(txn, key, |rows| {
                rows.iter_mut()
                    .find(|row| row.id == id)
                    .map(|row| row.awaited = true)
                    .is_some()
            })?;
            return Ok(if found {
                Applied::waiting(text)
            } else {
                Applied::error(PAGE.part("no wait").into())
            });
        }
        BackgroundChange::Started { title } => {
            let row = BackgroundRow {
                id,
                job,
                title,
                heard,
                awaited: false,
                ending: None,
            };
            edit_background(txn, key, |rows| rows.push(row))?;
        }
        BackgroundChange::SeenEnded => edit_background(txn, key, |rows| rows.retain(|row| row.id != id))?,
    }
    Ok(Applied::ok(text))
}

/// Takes a host's report, which may be a repeat. Gives the jobs in it that are over. A worker speaks for `agent`.
pub fn apply_host_report(
    txn: &mut Txn,
    report: &HostReport,
    agent: Option<&AgentId>,
) -> Result<Vec<(SessionKey, Job)>> {
    let (mut over, now) = (Vec::new(), txn.now.uptime);
    for JobReport { session, job, endings } in &report.jobs {
        if agent.is_some_and(|agent| *agent != session.agent()) || !is_at_work(txn, session, *job)? {
            over.push((session.clone(), *job));
            continue;
        }
        edit_background(txn, session, |rows| {
            for row in rows
                .iter_mut()
                .filter(|row| row.id.host == report.host && row.ending.is_none())
            {
                row.ending = endings
                    .iter()
                    .find(|(number, _)| *number == row.id.number)
                    .map(|it| it.1.clone());
                if now.saturating_sub(row.heard) >= NOTED_EVERY_MS {
                    row.heard = now;
                }
            }
        })?;
    }
    Ok(over)
}

/// Forgets the commands of jobs that are over, and gives up those whose host is gone. Says whether any are left.
pub fn sweep_background(txn: &mut Txn, service: &HostReport) -> Result<bool> {
    let (sessions, now) = (BACKGROUND.scan(&()).read(txn)?, txn.now.uptime);
    for key in &sessions {
        let mut kept = Vec::new();
        for mut row in SESSIONS
            .get(txn, key)?
            .map(|session| session.background)
            .unwrap_or_default()
        {
            let is_heard = txn.config.is_remote(&key.agent()) && now.saturating_sub(row.heard) < SILENCE_MS;
            let is_here = row.id.host == service.host && service.jobs.iter().any(|it| it.job == row.job);
            if !is_here && !is_heard && row.ending.is_none() {
                row.ending = Some(lost(&row));
            }
            kept.extend(is_at_work(txn, key, row.job)?.then_some(row));
        }
        if kept.is_empty() {
            txn.delete(&BACKGROUND, key);
        }
        edit_background(txn, key, |rows| *rows = kept)?;
    }
    Ok(!sessions.is_empty())
}

/// What a job has yet to be told of its background commands. It is told once.
pub(super) fn take_endings(txn: &mut Txn, key: &SessionKey, job: Job) -> Result<Option<String>> {
    let ended = edit_background(txn, key, |rows| {
        Vec::from_iter(rows.extract_if(.., |row| row.job == job && row.ending.is_some()))
    })?;
    Ok(ended
        .into_iter()
        .filter_map(|row| row.ending)
        .reduce(|first, second| format!("{first}\n{second}")))
}

/// The job that a command's end wakes an idle session for, and what it is told.
pub(super) fn due_ending(txn: &mut Txn, session: &Session) -> Result<Option<(Job, String)>> {
    for row in session.background.iter().filter(|row| row.ending.is_some()) {
        if !session.is_suspended(row.job) && is_at_work(txn, &session.key, row.job)? {
            return Ok(take_endings(txn, &session.key, row.job)?.map(|text| (row.job, text)));
        }
    }
    Ok(None)
}

/// Before a turn that resumes asks its model again, tells it of the commands that have ended meanwhile.
pub(super) fn tell_endings(txn: &mut Txn, token: &Token) -> Result<()> {
    if let Some(text) = take_endings(txn, &token.session, token.job)? {
        sessions::append(txn, &token.session, Some(token.job.request), Body::Input(text.into()))?;
    }
    Ok(())
}

/// Whether the job is open, and still this session's.
fn is_at_work(txn: &Txn, key: &SessionKey, job: Job) -> Result<bool> {
    Ok(match job.task {
        Some(id) => TASKS.get(txn, &id)?.is_some_and(|task| task.state.is_open()),
        None => REQUESTS
            .get(txn, &job.request)?
            .is_some_and(|it| it.outcome.is_none() && it.session == *key),
    })
}

/// Writes nothing unless the rows change, since hosts report often.
fn edit_background<T>(txn: &mut Txn, key: &SessionKey, change: impl FnOnce(&mut Vec<BackgroundRow>) -> T) -> Result<T> {
    let Some(session) = SESSIONS.get(txn, key)? else {
        return Ok(change(&mut Vec::new()));
    };
    let mut background = session.background.clone();
    let output = change(&mut background);
    if background != session.background {
        txn.put(&BACKGROUND, key, key.clone());
        txn.put(&SESSIONS, key, Session { background, ..session });
        txn.to_advance.push(key.clone());
    }
    Ok(output)
}

fn lost(row: &BackgroundRow) -> String {
    PAGE.fill("lost", &[("id", &row.id), ("command", &row.title)])
}
