//! Work that waits for a model provider.
//!
//! A turn whose models are all down gives up its ticket and joins the provider's outage. From time to time one waiter
//! gets a ticket, and its call is the probe for all. It goes on waiting meanwhile, so a probe costs it no time.

pub(super) mod notices;

use std::collections::{BTreeSet, HashSet};

use super::{Result, Txn, budget, deadlines, reaping, requests, sessions, tasks, turns};
use crate::{
    domain::*,
    notices::{OutageNotice, RequestNotice},
    store::tables::{OUTAGES, REQUESTS, SESSIONS, TASKS, WAITERS},
};

/// The wait before a probe doubles from the first to the longest, so that a short outage ends quickly.
const FIRST_PROBE_MS: u64 = 2_000;
const PROBE_EVERY_MS: u64 = 60_000;
/// How long an outage is remembered with no waiter. Work that was queued behind one that gave up then gives up too.
const REMEMBERED_MS: u64 = 600_000;
/// Waiters that one command gives up on, so that a backlog never holds up people's messages for long.
const EXPIRED_AT_ONCE: usize = 256;

/// Has a turn wait for its provider. If it may not, or no longer, the turn fails with `error`.
pub fn await_provider(txn: &mut Txn, token: &Token, down: ModelDown, error: Notice) -> Result<()> {
    let (turn, request) = (turns::held_turn(txn, token)?, REQUESTS.need(txn, &token.job.request)?);
    if txn.config.limits.outage.is_zero() || request.origin.holds_connection() && request.outcome.is_none() {
        return turns::fail(
            txn,
            token,
            if request.origin.access.is_guest() {
                OutageNotice::NoModel.into()
            } else {
                error
            },
        );
    }
    let (key, now) = (&token.session, txn.now.uptime);
    let upstream = upstream_of(txn, key, &down.model);
    let alone = WAITERS.scan(&upstream).first(txn)?.is_none();
    leave_outage(txn, key)?;
    let mut outage = note_failure(txn, &upstream, &down, error)?;
    if turn.provider_wait.is_some() && turn.waiting_on.is_none() {
        // It was woken and failed again. Each answer to another request would otherwise have it try once more.
        outage.trusts_others_at = now + PROBE_EVERY_MS;
    }
    if alone {
        // A provider that limits calls has asked for patience, and the turn has already tried for a while.
        outage.probes = if down.cause == OutageCause::RateLimited { 3 } else { 0 };
        plan_probe(txn, &mut outage);
    }
    let age = txn.now.at.duration_since(request.created).as_millis().max(0) as u64;
    let since = turn
        .provider_wait
        .as_ref()
        .map_or(now.saturating_sub(age).max(outage.began), |wait| wait.since);
    if has_waited_enough(txn, since) {
        txn.put(&OUTAGES, &upstream, outage.clone());
        return notices::give_up_on(txn, &outage, token);
    }
    notices::tell_of_outage(txn, &request, token.job, &mut outage, turn.provider_wait.is_none())?;
    txn.put(&OUTAGES, &upstream, outage);
    let waiter = Waiter {
        session: key.clone(),
        since,
        tried: txn.serial(),
        probing: false,
    };
    txn.put(&WAITERS, &(upstream.clone(), key.clone()), waiter);
    sessions::revoke_ticket(txn, key)?;
    turns::edit_turn(txn, key, |turn| {
        turn.provider_wait = Some(ProviderWait { upstream, since })
    })?;
    deadlines::set_held(txn, token.job.task, true)?;
    let task = token.job.task.map(|id| TASKS.need(txn, &id)).transpose()?;
    tasks::set_state(
        txn,
        task.filter(|task| task.state != TaskState::Waiting).map(|task| task.id),
        TaskState::Waiting,
    )?;
    set_waiting_on(txn, key, Some(WaitingOn::Provider(down)))
}

fn upstream_of(txn: &Txn, session: &SessionKey, model: &str) -> Upstream {
    let workers_of = Some(session.agent()).filter(|agent| txn.config.is_remote(agent));
    Upstream {
        provider: provider_of(model).into(),
        workers_of,
    }
}

/// The provider's outage with this as its latest failure. The caller stores it.
fn note_failure(txn: &Txn, upstream: &Upstream, down: &ModelDown, error: Notice) -> Result<Outage> {
    let (now, cause, error) = (
        txn.now.uptime,
        down.cause,
        error.map_text(&|words| txn.config.redact(&text::one_line(words, 1000))),
    );
    let mut outage = match OUTAGES.get(txn, upstream)? {
        Some(known) => Outage {
            cause,
            error,
            failed_at: now,
            ..known
        },
        None => Outage {
            upstream: upstream.clone(),
            cause,
            error,
            failed_at: now,
            models: BTreeSet::new(),
            since: txn.now.at,
            began: now,
            probe_at: now,
            probes: 0,
            trusts_others_at: now,
            told_operators: false,
        },
    };
    outage.models.insert(down.model.clone());
    Ok(outage)
}

fn plan_probe(txn: &mut Txn, outage: &mut Outage) {
    let wait = (FIRST_PROBE_MS << outage.probes.min(8)).min(PROBE_EVERY_MS);
    move_probe(txn, outage, txn.now.uptime + wait);
}

fn move_probe(txn: &mut Txn, outage: &mut Outage, due: u64) {
    let timer = Timer::Probe(outage.upstream.clone());
    deadlines::clear_timer(txn, std::mem::replace(&mut outage.probe_at, due), &timer);
    deadlines::set_timer(txn, due, timer);
}

fn has_waited_enough(txn: &Txn, since: u64) -> bool {
    u128::from(txn.now.uptime.saturating_sub(since)) >= txn.config.limits.outage.as_millis()
}

/// An outage's timer: gives up on those who have waited too long, and has the next in turn try the provider.
pub(super) fn probe(txn: &mut Txn, upstream: &Upstream) -> Result<()> {
    let mut outage = OUTAGES.need(txn, upstream)?;
    let mut waiters = WAITERS.scan(upstream).read(txn)?;
    if waiters.is_empty() && txn.now.uptime >= outage.failed_at + REMEMBERED_MS {
        return end_outage(txn, upstream);
    }
    outage.probes = outage.probes.saturating_add(1);
    plan_probe(txn, &mut outage);
    waiters.retain(|waiter| !waiter.probing && !txn.config.rehearsing);
    let (expired, waiting): (Vec<_>, Vec<_>) = waiters.into_iter().partition(|it| has_waited_enough(txn, it.since));
    if expired.len() > EXPIRED_AT_ONCE {
        move_probe(txn, &mut outage, txn.now.uptime + 1);
    } else if let Some(next) = waiting.into_iter().min_by_key(|waiter| waiter.tried) {
        send_probe(txn, upstream, next)?;
    }
    txn.put(&OUTAGES, upstream, outage.clone());
    for Waiter { session, .. } in expired.into_iter().take(EXPIRED_AT_ONCE) {
        // The end of one may have ended another.
        if WAITERS.get(txn, &(upstream.clone(), session.clone()))?.is_some() {
            sessions::issue_ticket(txn, &session)?;
            let (turn, job, attempt) = turns::edit_turn(txn, &session, |turn| (turn.id, turn.job, turn.attempt))?;
            notices::give_up_on(
                txn,
                &outage,
                &Token {
                    session,
                    turn,
                    job,
                    attempt,
                },
            )?;
        }
    }
    Ok(())
}

fn send_probe(txn: &mut Txn, upstream: &Upstream, waiter: Waiter) -> Result<()> {
    sessions::issue_ticket(txn, &waiter.session)?;
    txn.put(
        &WAITERS,
        &(upstream.clone(), waiter.session.clone()),
        Waiter {
            probing: true,
            ..waiter
        },
    );
    Ok(())
}

/// The keys or models of `agent`, or of any agent, may have changed. One of each agent's waiters tries at once.
pub fn probe_now(txn: &mut Txn, agent: Option<&AgentId>) -> Result<()> {
    for Outage { upstream, .. } in OUTAGES.scan(&()).read(txn)? {
        let mut waiters = WAITERS.scan(&upstream).read(txn)?;
        waiters.retain(|waiter| !waiter.probing && agent.is_none_or(|agent| *agent == waiter.session.agent()));
        waiters.sort_by_key(|waiter| waiter.tried);
        let mut seen = HashSet::new();
        for waiter in waiters.into_iter().filter(|waiter| seen.insert(waiter.session.agent())) {
            send_probe(txn, &upstream, waiter)?;
        }
        if !seen.is_empty() {
            // A call that is still out with the old key would otherwise leave its turn for a whole minute.
            let mut outage = Outage {
                probes: 0,
                ..OUTAGES.need(txn, &upstream)?
            };
            plan_probe(txn, &mut outage);
            txn.put(&OUTAGES, &upstream, outage);
        }
    }
    Ok(())
}

/// `model` has answered a turn. That ends the outage that the turn was probing, and any of that model.
pub(super) fn model_answered(txn: &mut Txn, token: &Token, turn: &Turn, model: &str) -> Result<()> {
    if let Some(wait) = &turn.provider_wait {
        if turn.waiting_on.is_some() {
            end_outage(txn, &wait.upstream)?;
        }
        turns::edit_turn(txn, &token.session, |turn| turn.provider_wait = None)?;
    }
    let (upstream, now) = (upstream_of(txn, &token.session, model), txn.now.uptime);
    match OUTAGES.get(txn, &upstream)? {
        Some(outage) if outage.models.contains(model) && now >= outage.trusts_others_at => end_outage(txn, &upstream),
        _ => Ok(()),
    }
}

/// `model` has answered a request of next to nothing, which is no step of the turn.
pub(super) fn pinged(txn: &mut Txn, token: &Token, model: &str, used: Spend) -> Result<()> {
    let turn = turns::held_turn(txn, token)?;
    budget::settle_reservation(txn, token, used)?;
    model_answered(txn, token, &turn, model)?;
    // Its own request has yet to be answered, so its time to wait does not start anew.
    turns::edit_turn(txn, &token.session, |now| now.provider_wait = turn.provider_wait)
}

fn end_outage(txn: &mut Txn, upstream: &Upstream) -> Result<()> {
    let outage = OUTAGES.need(txn, upstream)?;
    deadlines::clear_timer(txn, outage.probe_at, &Timer::Probe(upstream.clone()));
    txn.delete(&OUTAGES, upstream);
    notices::forget_who_was_told(txn, upstream)?;
    let mut waiters = WAITERS.scan(upstream).read(txn)?;
    waiters.sort_by_key(|waiter| waiter.since);
    for Waiter { session, probing, .. } in waiters {
        txn.delete(&WAITERS, &(upstream.clone(), session.clone()));
        set_waiting_on(txn, &session, None)?;
        if !probing {
            sessions::issue_ticket(txn, &session)?;
        }
        let (job, active) = turns::edit_turn(txn, &session, |turn| (turn.job, turn.active))?;
        if active {
            tasks::set_running(txn, job.task)?;
        }
        reaping::watch(txn, job.request)?;
    }
    Ok(())
}

/// Takes a session's turn out of the outage that it waits in, if there is one.
fn leave_outage(txn: &mut Txn, key: &SessionKey) -> Result<bool> {
    let turn = SESSIONS.need(txn, key)?.turn.filter(|turn| turn.waiting_on.is_some());
    let Some(wait) = turn.and_then(|turn| turn.provider_wait) else {
        return Ok(false);
    };
    txn.delete(&WAITERS, &(wait.upstream, key.clone()));
    Ok(true)
}

/// A session's turn is about to end.
pub(super) fn stop_waiting(txn: &mut Txn, key: &SessionKey) -> Result<()> {
    if leave_outage(txn, key)? {
        set_waiting_on(txn, key, None)
    } else {
        Ok(())
    }
}

/// Sets it on a turn, and on the task or request by which people see that turn.
fn set_waiting_on(txn: &mut Txn, key: &SessionKey, on: Option<WaitingOn>) -> Result<()> {
    let job = turns::edit_turn(txn, key, |turn| {
        turn.waiting_on = on.clone();
        turn.job
    })?;
    super::waiting::set(txn, job, on)
}

/// Fails a new request at once if its caller holds a connection and its session waits for a provider.
pub(super) fn refuse_behind_outage(txn: &mut Txn, id: RequestId) -> Result<()> {
    let request = REQUESTS.need(txn, &id)?;
    if !request.origin.holds_connection() {
        return Ok(());
    }
    let Some(on) = &SESSIONS
        .need(txn, &request.session)?
        .turn
        .and_then(|turn| turn.waiting_on)
    else {
        return Ok(());
    };
    sessions::abandon(txn, &request.session, request.job(), Notice::default())?;
    requests::report_failure(
        txn,
        request.id,
        RequestNotice::CouldNotAnswer {
            agent: request.agent.clone(),
            why: OutageNotice::SessionWaits { what: on.into() }.into(),
        },
    )
}
