//! Work that waits for a model provider.
//!
//! A turn whose models are all down gives up its ticket and joins the provider's outage. From time to time one waiter
//! gets a ticket, and its call is the probe for all. It goes on waiting meanwhile, so a probe costs it no time.

mod notices;

use std::collections::{BTreeSet, HashSet};

use super::{Result, Txn};
use crate::{
    domain::*,
    store::tables::{OUTAGES, REQUESTS, SESSIONS, TASKS, WAITERS},
};

/// The wait before a probe doubles from the first to the longest, so that a short outage ends quickly.
const FIRST_PROBE_MS: u64 = 2_000;
const PROBE_EVERY_MS: u64 = 60_000;
/// How long an outage is remembered with no waiter. Work that was queued behind one that gave up then gives up too.
const REMEMBERED_MS: u64 = 600_000;
/// Waiters that one command gives up on, so that a backlog never holds up people's messages for long.
const EXPIRED_AT_ONCE: usize = 256;

impl Txn {
    /// Has a turn wait for its provider. If it may not, or no longer, the turn fails with `error`.
    pub fn await_provider(&mut self, token: &Token, down: ModelDown, error: &str) -> Result<()> {
        let (turn, request) = (self.turn(token)?, REQUESTS.need(self, &token.job.request)?);
        if self.config.limits.outage.is_zero() || request.origin.holds_connection() && request.outcome.is_none() {
            return self.fail(token, if request.origin.access.is_guest() { NO_MODEL_FOR_GUESTS } else { error });
        }
        let (key, now) = (&token.session, self.now.uptime);
        let upstream = self.upstream(key, &down.model);
        let alone = WAITERS.scan(&upstream).first(self)?.is_none();
        self.leave_outage(key)?;
        let mut outage = self.note_failure(&upstream, &down, error)?;
        if turn.stall.is_some() && turn.waiting_on.is_none() {
            // It was woken and failed again. Each answer to another request would otherwise have it try once more.
            outage.trusts_others_at = now + PROBE_EVERY_MS;
        }
        if alone {
            // A provider that limits calls has asked for patience, and the turn has already tried for a while.
            outage.probes = if down.cause == OutageCause::RateLimited { 3 } else { 0 };
            self.plan_probe(&mut outage);
        }
        let age = self.now.at.duration_since(request.created).as_millis().max(0) as u64;
        let since = turn.stall.as_ref().map_or(now.saturating_sub(age).max(outage.began), |stall| stall.since);
        if self.has_waited_enough(since) {
            self.put(&OUTAGES, &upstream, outage.clone());
            return self.give_up_on(&outage, token);
        }
        self.tell_of_outage(&request, token.job, &mut outage, turn.stall.is_none())?;
        self.put(&OUTAGES, &upstream, outage);
        let waiter = Waiter { session: key.clone(), since, tried: self.serial(), probing: false };
        self.put(&WAITERS, &(upstream.clone(), key.clone()), waiter);
        self.revoke_ticket(key)?;
        self.edit_turn(key, |turn| turn.stall = Some(Stall { upstream, since }))?;
        self.set_held(token.job.task, true)?;
        let task = token.job.task.map(|id| TASKS.need(self, &id)).transpose()?;
        self.set_state(task.filter(|task| task.state != TaskState::Waiting).map(|task| task.id), TaskState::Waiting)?;
        self.set_waiting_on(key, Some(WaitingOn::Provider(down)))
    }

    fn upstream(&self, session: &SessionKey, model: &str) -> Upstream {
        let workers_of = Some(session.agent()).filter(|agent| self.config.is_remote(agent));
        Upstream { provider: provider_of(model).into(), workers_of }
    }

    /// The provider's outage with this as its latest failure. The caller stores it.
    fn note_failure(&self, upstream: &Upstream, down: &ModelDown, error: &str) -> Result<Outage> {
        let (now, cause, error) = (self.now.uptime, down.cause, self.config.redact(&text::one_line(error, 1000)));
        let mut outage = match OUTAGES.get(self, upstream)? {
            Some(known) => Outage { cause, error, failed_at: now, ..known },
            None => Outage {
                upstream: upstream.clone(),
                cause,
                error,
                failed_at: now,
                models: BTreeSet::new(),
                since: self.now.at,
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

    fn plan_probe(&mut self, outage: &mut Outage) {
        let wait = (FIRST_PROBE_MS << outage.probes.min(8)).min(PROBE_EVERY_MS);
        self.move_probe(outage, self.now.uptime + wait);
    }

    fn move_probe(&mut self, outage: &mut Outage, due: u64) {
        let timer = Timer::Probe(outage.upstream.clone());
        self.clear_timer(std::mem::replace(&mut outage.probe_at, due), &timer);
        self.set_timer(due, timer);
    }

    fn has_waited_enough(&self, since: u64) -> bool {
        u128::from(self.now.uptime.saturating_sub(since)) >= self.config.limits.outage.as_millis()
    }

    /// An outage's timer: gives up on those who have waited too long, and has the next in turn try the provider.
    pub(super) fn probe(&mut self, upstream: &Upstream, rehearsing: bool) -> Result<()> {
        let mut outage = OUTAGES.need(self, upstream)?;
        let mut waiters = WAITERS.scan(upstream).read(self)?;
        if waiters.is_empty() && self.now.uptime >= outage.failed_at + REMEMBERED_MS {
            return self.end_outage(upstream);
        }
        outage.probes = outage.probes.saturating_add(1);
        self.plan_probe(&mut outage);
        waiters.retain(|waiter| !waiter.probing && !rehearsing);
        let (expired, waiting): (Vec<_>, Vec<_>) = waiters.into_iter().partition(|it| self.has_waited_enough(it.since));
        if expired.len() > EXPIRED_AT_ONCE {
            self.move_probe(&mut outage, self.now.uptime + 1);
        } else if let Some(next) = waiting.into_iter().min_by_key(|waiter| waiter.tried) {
            self.send_probe(upstream, next)?;
        }
        self.put(&OUTAGES, upstream, outage.clone());
        for Waiter { session, .. } in expired.into_iter().take(EXPIRED_AT_ONCE) {
            // The end of one may have ended another.
            if WAITERS.get(self, &(upstream.clone(), session.clone()))?.is_some() {
                self.issue_ticket(&session)?;
                let (turn, job, attempt) = self.edit_turn(&session, |turn| (turn.id, turn.job, turn.attempt))?;
                self.give_up_on(&outage, &Token { session, turn, job, attempt })?;
            }
        }
        Ok(())
    }

    fn send_probe(&mut self, upstream: &Upstream, waiter: Waiter) -> Result<()> {
        self.issue_ticket(&waiter.session)?;
        self.put(&WAITERS, &(upstream.clone(), waiter.session.clone()), Waiter { probing: true, ..waiter });
        Ok(())
    }

    /// The keys or models of `agent`, or of any agent, may have changed. One of each agent's waiters tries at once.
    pub fn probe_now(&mut self, agent: Option<&AgentId>) -> Result<()> {
        for Outage { upstream, .. } in OUTAGES.scan(&()).read(self)? {
            let mut waiters = WAITERS.scan(&upstream).read(self)?;
            waiters.retain(|waiter| !waiter.probing && agent.is_none_or(|agent| *agent == waiter.session.agent()));
            waiters.sort_by_key(|waiter| waiter.tried);
            let mut seen = HashSet::new();
            for waiter in waiters.into_iter().filter(|waiter| seen.insert(waiter.session.agent())) {
                self.send_probe(&upstream, waiter)?;
            }
            if !seen.is_empty() {
                // A call that is still out with the old key would otherwise leave its turn for a whole minute.
                let mut outage = Outage { probes: 0, ..OUTAGES.need(self, &upstream)? };
                self.plan_probe(&mut outage);
                self.put(&OUTAGES, &upstream, outage);
            }
        }
        Ok(())
    }

    /// `model` has answered a turn. That ends the outage that the turn was probing, and any of that model.
    pub(super) fn model_answered(&mut self, token: &Token, turn: &Turn, model: &str) -> Result<()> {
        if let Some(stall) = &turn.stall {
            if turn.waiting_on.is_some() {
                self.end_outage(&stall.upstream)?;
            }
            self.edit_turn(&token.session, |turn| turn.stall = None)?;
        }
        let (upstream, now) = (self.upstream(&token.session, model), self.now.uptime);
        match OUTAGES.get(self, &upstream)? {
            Some(outage) if outage.models.contains(model) && now >= outage.trusts_others_at => {
                self.end_outage(&upstream)
            }
            _ => Ok(()),
        }
    }

    /// `model` has answered a request of next to nothing, which is no step of the turn.
    pub(super) fn pinged(&mut self, token: &Token, model: &str, used: Spend) -> Result<()> {
        let turn = self.turn(token)?;
        self.settle_reservation(token, used)?;
        self.model_answered(token, &turn, model)?;
        // Its own request has yet to be answered, so its time to wait does not start anew.
        self.edit_turn(&token.session, |now| now.stall = turn.stall)
    }

    fn end_outage(&mut self, upstream: &Upstream) -> Result<()> {
        let outage = OUTAGES.need(self, upstream)?;
        self.clear_timer(outage.probe_at, &Timer::Probe(upstream.clone()));
        self.delete(&OUTAGES, upstream);
        self.forget_who_was_told(upstream)?;
        let mut waiters = WAITERS.scan(upstream).read(self)?;
        waiters.sort_by_key(|waiter| waiter.since);
        for Waiter { session, probing, .. } in waiters {
            self.delete(&WAITERS, &(upstream.clone(), session.clone()));
            self.set_waiting_on(&session, None)?;
            if !probing {
                self.issue_ticket(&session)?;
            }
            let (job, active) = self.edit_turn(&session, |turn| (turn.job, turn.active))?;
            if active {
                self.set_running(job.task)?;
            }
            self.watch(job.request)?;
        }
        Ok(())
    }

    /// Takes a session's turn out of the outage that it waits in, if there is one.
    fn leave_outage(&mut self, key: &SessionKey) -> Result<bool> {
        let turn = SESSIONS.need(self, key)?.turn.filter(|turn| turn.waiting_on.is_some());
        let Some(stall) = turn.and_then(|turn| turn.stall) else { return Ok(false) };
        self.delete(&WAITERS, &(stall.upstream, key.clone()));
        Ok(true)
    }

    /// A session's turn is about to end.
    pub(super) fn stop_waiting(&mut self, key: &SessionKey) -> Result<()> {
        if self.leave_outage(key)? { self.set_waiting_on(key, None) } else { Ok(()) }
    }

    /// Sets it on a turn, and on the task or request by which people see that turn.
    fn set_waiting_on(&mut self, key: &SessionKey, on: Option<WaitingOn>) -> Result<()> {
        let (before, job) = self.edit_turn(key, |it| (std::mem::replace(&mut it.waiting_on, on.clone()), it.job))?;
        if before == on {
            return Ok(());
        }
        let Some(id) = job.task else { return self.edit(&REQUESTS, &job.request, |request| request.waiting_on = on) };
        self.emit(Event::Task(id));
        self.edit(&TASKS, &id, |task| task.waiting_on = on)
    }

    /// Fails a new request at once if its caller holds a connection and its session waits for a provider.
    pub(super) fn refuse_behind_outage(&mut self, request: &Request, on: &WaitingOn) -> Result<()> {
        if !request.origin.holds_connection() {
            return Ok(());
        }
        self.abandon(&request.session, request.job(), "")?;
        self.report_failure(request.id, &format!("{} could not answer: this session waits for {on}", request.agent))
    }
}
