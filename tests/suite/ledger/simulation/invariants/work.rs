//! Work is open just while something will carry it on, and its clocks, timers and budgets agree with it.

use std::collections::BTreeSet;

use clawcrew::{domain::*, store::tables::*};

use super::{
    super::world::{REMOTE, World},
    State,
};

impl World {
    pub(super) fn check_work(&mut self, state: &State) {
        self.check_turns(state);
        for session in state.sessions.values() {
            check_session(state, session);
        }
        for task in state.tasks.values() {
            self.check_task(state, task);
            check_clock(state, task);
        }
        for request in state.requests.values() {
            self.check_request(state, request);
        }
        self.check_indexes(state);
    }

    fn check_turns(&self, state: &State) {
        let tickets = self.all(&TICKETS);
        let outages = self.all(&OUTAGES);
        let waiters = self.all(&WAITERS);
        let holds_a_turn = |it: &&Question| matches!(it.kind, QuestionKind::Approval | QuestionKind::Ask);
        let asked = Vec::from_iter(state.open_questions().filter(holds_a_turn).map(|it| it.id));
        let mut turns = 0;
        for session in state.sessions.values() {
            let suspended = session.questions.iter().filter(|it| it.suspended.is_some());
            turns += suspended.filter(|it| !it.decided).count();
            let Some(turn) = &session.turn else { continue };
            turns += 1;
            let waiter = waiters.iter().find(|waiter| waiter.session == session.key);
            let ways = [
                tickets.iter().any(|ticket| ticket.turn == turn.id),
                turn.asked().is_some_and(|id| asked.contains(&id)),
                waiter.is_some_and(|waiter| !waiter.probing),
            ];
            let ways = ways.into_iter().filter(|way| *way).count();
            assert_eq!(ways, 1, "{} is runnable, or waits for a person or a provider", turn.id);
            assert_eq!(
                waiter.is_some(),
                turn.waiting_on.is_some(),
                "{} knows of its outage",
                turn.id
            );
            if waiter.is_some() {
                let upstream = &turn.provider_wait.as_ref().unwrap().upstream;
                let is_known = outages.iter().any(|outage| outage.upstream == *upstream);
                assert!(is_known, "a probe will come for {upstream}");
            }
        }
        let parked = waiters.iter().filter(|waiter| !waiter.probing).count();
        let waits = tickets.len() + asked.len() + parked;
        assert_eq!(waits, turns, "no ticket, question or wait outlives its turn");
        assert!(waiters.iter().all(|it| state.sessions[&it.session].turn.is_some()));
    }

    fn check_task(&mut self, state: &State, task: &Task) {
        let id = task.id;
        assert_eq!(task.state.is_open(), task.report.is_none());
        if let Some(report) = &task.report {
            let first = self.witness.reports.entry(id).or_insert_with(|| report.clone());
            assert_eq!(first, report, "{id} ends once");
            assert_eq!(task.waiting_on, None, "{id} waits for nothing once it has ended");
            return;
        }
        assert!(state.sessions.contains_key(&task.session), "{id} has its session");
        let pending = state.sessions[&task.owner].pending.iter().find(|it| it.task == id);
        let waits_for_inputs = !task.missing_inputs().is_empty();
        let is_early = waits_for_inputs || pending.is_some_and(|it| it.needs_room);
        let sleeps = state.timers.iter().any(|(_, timer)| *timer == Timer::Wake(id));
        let is_alive = is_early || sleeps || is_carried_on(state, &task.session, task.job());
        assert!(is_alive, "somebody will work on {id}");
        if !task.detached {
            assert!(pending.is_some() != waits_for_inputs, "{id} is awaited");
            assert!(state.is_open(task.owners_job()), "{id} is no orphan");
        }
        match &task.waiting_on {
            Some(WaitingOn::Tasks { .. }) => {}
            // A run may go on with other steps while one asks.
            None if task.kind == TaskKind::Run => {}
            shown => check_waiting_on(&state.sessions[&task.session], task.job(), shown.as_ref()),
        }
    }

    fn check_request(&self, state: &State, request: &Request) {
        let id = request.id;
        let granted = self.witness.granted.get(&id).copied().unwrap_or(0);
        let charged = request.total().calls;
        let is_fair = granted <= charged && charged <= self.setup.call_budget;
        assert!(is_fair, "every call of {id} is charged, within the budget");
        if request.outcome.is_some() {
            assert_eq!(request.waiting_on, None, "{id} waits for nothing once it has ended");
            return;
        }
        let mut others = state.requests.values();
        let has_joined = others.any(|it| it.outcome.is_none() && it.joined.contains(&id));
        let is_run = state.run_of(id).is_some_and(|run| run.state.is_open());
        let is_alive = has_joined || is_run || is_carried_on(state, &request.session, request.job());
        assert!(is_alive, "somebody will answer {id}");
        let session = &state.sessions[&request.session];
        check_waiting_on(session, request.job(), request.waiting_on.as_ref());
    }

    fn check_indexes(&self, state: &State) {
        let mut timers = BTreeSet::new();
        for outage in self.all(&OUTAGES) {
            timers.insert((outage.probe_at, Timer::Probe(outage.upstream).subject()));
        }
        let reminders = state.questions.iter().map(|it| (it.remind_at, it.id.to_string()));
        let deadlines = state.tasks.values().map(|it| (it.clock.deadline(), it.id.to_string()));
        let progress = state.requests.values().map(|it| (it.progress_at, it.id.to_string()));
        let all = reminders.chain(deadlines).chain(progress);
        timers.extend(all.filter_map(|(due, subject)| Some((due?, subject))));
        // A run's wake-up is only a hint, and is left to fire.
        let stored = state.timers.iter().filter(|(_, it)| !matches!(it, Timer::Wake(_)));
        let stored = BTreeSet::from_iter(stored.map(|(due, timer)| (*due, timer.subject())));
        assert_eq!(timers, stored, "each timer is set, and no other");

        let slots = BTreeSet::from_iter(self.all(&SCHEDULES).iter().filter_map(|it| Some((it.next?, it.id))));
        assert_eq!(
            slots,
            BTreeSet::from_iter(self.all(&SLOTS)),
            "each schedule has one slot"
        );
        let tasks = state.tasks.values().filter(|task| task.state.is_open());
        assert_eq!(self.all(&OPEN_TASKS).len(), tasks.count(), "open tasks are listed");
        let requests = state.requests.values().filter(|it| it.outcome.is_none());
        assert_eq!(
            self.all(&OPEN_REQUESTS).len(),
            requests.count(),
            "open requests are listed"
        );
        let queued: u32 = state.sessions.values().map(|session| session.queued).sum();
        assert_eq!(state.inbox.len(), queued as usize, "inputs are counted");
        assert!(
            state.inbox.iter().all(|it| state.is_open(it.job)),
            "no input waits for ended work"
        );
    }
}

fn is_carried_on(state: &State, key: &SessionKey, job: Job) -> bool {
    let session = &state.sessions[key];
    session.turn.as_ref().is_some_and(|turn| turn.job == job)
        || session.awaits(job)
        || session.plans.iter().any(|plan| plan.job == job)
        || state.is_queued(job)
}

fn check_session(state: &State, session: &Session) {
    let turn = session.turn.iter().map(|turn| turn.job);
    let mut jobs = turn.chain(session.pending.iter().map(|it| it.job));
    assert!(
        jobs.all(|job| state.is_open(job)),
        "a session does nothing for ended work"
    );
    let mut awaits_commit = false;
    for pending in &session.pending {
        let task = &state.tasks[&pending.task];
        let is_open = pending.state == PendingState::Open;
        assert_eq!(
            is_open,
            task.state.is_open(),
            "the owner of {} knows its state",
            task.id
        );
        awaits_commit |= !is_open && task.project.as_ref().is_some_and(|it| it.changes.is_none());
    }
    if session.turn.is_some() {
        return;
    }
    assert_eq!(session.queued, 0, "an idle session leaves no input waiting");
    assert!(session.questions.iter().all(|it| !it.decided), "a decided turn goes on");
    if awaits_commit {
        return;
    }
    for pending in session.pending.iter().filter(|it| !session.is_suspended(it.job)) {
        let mut batch = session.pending.iter().filter(|it| it.batch == pending.batch);
        let may_wait = pending.state != PendingState::Unsuccessful && batch.any(|it| it.state == PendingState::Open);
        assert!(may_wait, "an idle session is woken for {}", pending.task);
    }
    let is_stuck = session.plans.iter().any(|plan| !session.awaits(plan.job));
    assert!(!is_stuck, "an idle session is woken for a plan that is stuck");
}

fn check_waiting_on(session: &Session, job: Job, shown: Option<&WaitingOn>) {
    let mut asked = session.questions.iter().filter(|it| it.job == job && !it.decided);
    let turn = session.turn.as_ref().filter(|turn| turn.job == job);
    let is_true = match shown {
        Some(WaitingOn::Person { question, .. }) => asked.any(|it| it.question == *question),
        _ => asked.next().is_none() && shown == turn.and_then(|turn| turn.waiting_on.as_ref()),
    };
    assert!(is_true, "a job says what it waits for\n{job:?} says {shown:?}");
}

fn check_clock(state: &State, task: &Task) {
    let (id, clock) = (task.id, &task.clock);
    let below = state.tasks.values().filter(|it| it.parent == Some(id) && !it.detached);
    let holds = u32::from(clock.held) + below.map(|child| child.clock.holds).sum::<u32>();
    assert_eq!(clock.holds, holds, "{id} counts the holds below it");
    let runs = task.state.is_open() && holds == 0;
    assert_eq!(clock.since.is_some(), runs, "{id}'s clock runs unless held");
    // A wait for a worker may never end, so it counts.
    if task.agent.as_str() == REMOTE {
        return;
    }
    let is_free = task.state != TaskState::Queued || clock.used_ms == 0;
    assert!(is_free, "queueing costs {id} no time");
    let waits = matches!(task.waiting_on, Some(WaitingOn::Provider(_) | WaitingOn::Person { .. }));
    if waits || !task.missing_inputs().is_empty() {
        let is_free = task.state == TaskState::Waiting && clock.since.is_none();
        assert!(is_free, "waiting costs {id} no time, even while it probes");
    }
}
