//! Lines for agents' daily notes. Each is a row until it is in its file, so that a crash loses none.

use super::{Result, Txn};
use crate::{
    domain::*,
    store::tables::{MEMOS, Memo, REMOTE_MEMOS, SESSIONS},
};

/// Characters of an outcome that a line holds.
const OUTCOME_SIZE: usize = 300;

/// For the worker and the requester of a task that has just ended.
pub(super) fn remember_task(txn: &mut Txn, task: &Task, origin: &Origin) {
    let Some(report) = &task.report else { return };
    let (id, worker, requester) = (task.id, &task.agent, &task.owner.agent());
    let what = format!(
        "{} → {}: {}",
        task.title(),
        task.state,
        outcome(&report.summary, &report.artifacts)
    );
    remember(txn, &task.session, origin, format!("{id} from {requester}: {what}"));
    if requester != worker {
        remember(txn, &task.owner, origin, format!("{id} to {worker}: {what}"));
    }
}

/// For a request that has just ended, if it went past the chat's own agent; and for the agent that is to learn of it.
pub(super) fn remember_request(txn: &mut Txn, request: &Request, last_word: &str) {
    let (id, agent, origin) = (request.id, &request.agent, &request.origin);
    let learner = request.notify.as_ref().filter(|learner| learner.agent() != *agent);
    if learner.is_none() && request.fallback.is_none() {
        return;
    }
    let (who, what) = (
        &origin.sender.name,
        format!("{} → {}", request.title, outcome(last_word, &request.files)),
    );
    remember(txn, &request.session, origin, format!("{id} from {who}: {what}"));
    if let Some(learner) = learner {
        remember(txn, learner, origin, format!("{id} from {who} to {agent}: {what}"));
    }
}

fn remember(txn: &mut Txn, session: &SessionKey, origin: &Origin, line: String) {
    if !origin.leaves_records() {
        return;
    }
    let (number, agent, line) = (txn.serial(), session.agent(), txn.config.redact(&line));
    let memo = Memo {
        number,
        agent: agent.clone(),
        origin: origin.clone(),
        at: txn.now.at,
        line,
    };
    if txn.config.is_remote(&agent) {
        let site = SESSIONS
            .get(txn, session)
            .ok()
            .flatten()
            .and_then(|session| session.placement?.site);
        txn.put(&REMOTE_MEMOS, &(agent, number), (site, memo));
    } else {
        txn.put(&MEMOS, &number, memo);
    }
}

/// As [`forget_memos`], for lines that a worker of `agent` has written.
pub fn forget_remote_memos(txn: &mut Txn, agent: &AgentId, numbers: &[u64]) -> Result<()> {
    numbers
        .iter()
        .for_each(|number| txn.delete(&REMOTE_MEMOS, &(agent.clone(), *number)));
    Ok(())
}

/// The lines are in their files. Writing one again would do no harm.
pub fn forget_memos(txn: &mut Txn, numbers: &[u64]) -> Result<()> {
    numbers.iter().for_each(|number| txn.delete(&MEMOS, number));
    Ok(())
}

fn outcome(words: &str, files: &[FileRef]) -> String {
    let names: Vec<&str> = files.iter().map(|file| file.name.as_str()).collect();
    let files = if names.is_empty() {
        String::new()
    } else {
        format!(" [{}]", names.join(", "))
    };
    text::one_line(words, OUTCOME_SIZE) + &files
}
