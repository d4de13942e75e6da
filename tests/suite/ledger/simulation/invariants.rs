//! What must be true of the store after every commit, and once all work is done.

use std::collections::{BTreeSet, HashMap};

use clawcrew::{
    domain::*,
    store::{Key, Table, tables::*},
};
use serde::de::DeserializeOwned;

use super::world::{CALL_BUDGET, World};

impl World {
    fn all<K: Key, V: DeserializeOwned + Clone + 'static>(&self, table: &Table<K, V>) -> Vec<V> {
        table.scan(&()).read(&self.store).unwrap()
    }

    pub fn check(&mut self) {
        let sessions: HashMap<SessionKey, Session> =
            self.all(&SESSIONS).into_iter().map(|it| (it.key.clone(), it)).collect();
        let tasks: HashMap<TaskId, Task> = self.all(&TASKS).into_iter().map(|task| (task.id, task)).collect();
        let requests = self.all(&REQUESTS);
        let (tickets, approvals, inbox) = (self.all(&TICKETS), self.all(&OPEN_QUESTIONS), self.all(&INBOX));
        let (outages, waiters) = (self.all(&OUTAGES), self.all(&WAITERS));
        let waiting_on = |key: &SessionKey, job: Job| {
            let session = &sessions[key];
            let asked = session.questions.iter().find(|it| it.job == job && !it.decided);
            let person = asked.map(|it| WaitingOn::Person {
                question: it.question,
                takes_text: false,
                summary: "may I?".into(),
            });
            let turn = session.turn.as_ref().filter(|turn| turn.job == job);
            person.or(turn.and_then(|turn| turn.waiting_on.clone()))
        };
        let is_alive = |key: &SessionKey, job: Job| {
            let session = &sessions[key];
            session.turn.as_ref().is_some_and(|turn| turn.job == job)
                || session.awaits(job)
                || inbox.iter().any(|queued| queued.job == job)
        };

        for session in sessions.values() {
            match &session.turn {
                Some(turn) => {
                    let asked = turn
                        .calls
                        .as_ref()
                        .is_some_and(|it| matches!(it.next, CallState::Asked(id) if approvals.contains(&id)));
                    let waiter = waiters.iter().find(|waiter| waiter.session == session.key);
                    let runnable = tickets.iter().any(|it| it.turn == turn.id);
                    let ways = [runnable, asked, waiter.is_some_and(|waiter| !waiter.probing)];
                    assert_eq!(
                        ways.into_iter().filter(|way| *way).count(),
                        1,
                        "a turn is runnable, or waits for a person or for a provider"
                    );
                    assert_eq!(waiter.is_some(), turn.waiting_on.is_some());
                    if waiter.is_some() {
                        let upstream = &turn.provider_wait.as_ref().unwrap().upstream;
                        assert!(
                            outages.iter().any(|it| it.upstream == *upstream),
                            "a probe will come for {upstream}"
                        );
                    }
                }
                None => {
                    assert_eq!(session.queued, 0, "an idle session leaves no input waiting");
                    assert!(session.questions.iter().all(|it| !it.decided), "a decided turn goes on");
                    for pending in session.pending.iter().filter(|it| !session.is_suspended(it.job)) {
                        let open_sibling = session
                            .pending
                            .iter()
                            .any(|it| it.batch == pending.batch && it.state == PendingState::Open);
                        assert!(
                            open_sibling && pending.state != PendingState::Unsuccessful,
                            "an idle session is woken for {pending:?}"
                        );
                    }
                }
            }
            for pending in &session.pending {
                assert_eq!(
                    pending.state == PendingState::Open,
                    tasks[&pending.task].state.is_open()
                );
            }
        }
        let turns = sessions.values().filter(|session| session.turn.is_some()).count();
        let parked = waiters.iter().filter(|waiter| !waiter.probing).count();
        let asked = sessions.values().flat_map(|session| &session.questions);
        let suspended = asked.filter(|it| it.suspended.is_some() && !it.decided).count();
        assert_eq!(
            tickets.len() + approvals.len() + parked,
            turns + suspended,
            "no ticket, approval or wait outlives its turn"
        );
        assert!(waiters.iter().all(|waiter| sessions[&waiter.session].turn.is_some()));
        assert_eq!(
            inbox.len() as u32,
            sessions.values().map(|session| session.queued).sum::<u32>()
        );

        let probe = |outage: &Outage| (outage.probe_at, Timer::Probe(outage.upstream.clone()).subject());
        let mut timers = BTreeSet::from_iter(outages.iter().map(probe));
        let questions = self.all(&QUESTIONS);
        timers.extend(
            questions
                .iter()
                .filter_map(|it| Some((it.remind_at?, it.id.to_string()))),
        );
        for task in tasks.values() {
            let open = task.state.is_open();
            assert_eq!(
                open,
                is_alive(&task.session, task.job()),
                "{} is open just while somebody will work on it",
                task.id
            );
            assert_eq!(open, task.report.is_none());
            if let Some(report) = &task.report {
                assert_eq!(
                    self.reports.entry(task.id).or_insert_with(|| report.clone()),
                    report,
                    "a task ends once"
                );
            } else if !task.detached {
                assert!(
                    sessions[&task.owner]
                        .pending
                        .iter()
                        .any(|pending| pending.task == task.id),
                    "{} is awaited",
                    task.id
                );
                assert!(
                    task.parent.is_none_or(|parent| tasks[&parent].state.is_open()),
                    "{} is no orphan",
                    task.id
                );
            }
            let below = tasks
                .values()
                .filter(|child| child.parent == Some(task.id) && !child.detached);
            assert_eq!(
                task.clock.holds,
                u32::from(task.clock.held) + below.map(|child| child.clock.holds).sum::<u32>()
            );
            assert_eq!(
                task.clock.since.is_some(),
                open && task.clock.holds == 0,
                "{}'s clock runs unless held",
                task.id
            );
            assert!(
                task.state != TaskState::Queued || task.clock.used_ms == 0,
                "queueing costs no time"
            );
            assert_eq!(
                task.waiting_on,
                waiting_on(&task.session, task.job()),
                "{} says what it waits for",
                task.id
            );
            assert!(
                task.waiting_on.is_none() || task.state == TaskState::Waiting && task.clock.since.is_none(),
                "an outage costs {} no time, even while it probes",
                task.id
            );
            timers.extend(task.clock.deadline().map(|due| (due, task.id.to_string())));
        }
        for request in &requests {
            assert_eq!(
                request.outcome.is_none(),
                is_alive(&request.session, request.job()),
                "{} is open while alive",
                request.id
            );
            let (granted, charged) = (
                self.granted.get(&request.id).copied().unwrap_or(0),
                request.total().calls,
            );
            assert!(
                granted <= charged && charged <= CALL_BUDGET,
                "every call is charged, within the budget"
            );
            assert_eq!(request.waiting_on, waiting_on(&request.session, request.job()));
            timers.extend(request.progress_at.map(|due| (due, request.id.to_string())));
        }
        assert_eq!(
            timers,
            self.all(&TIMERS)
                .iter()
                .map(|(due, timer)| (*due, timer.subject()))
                .collect()
        );
        assert_eq!(
            self.all(&OPEN_TASKS).len(),
            tasks.values().filter(|task| task.state.is_open()).count()
        );
        assert_eq!(
            self.all(&OPEN_REQUESTS).len(),
            requests.iter().filter(|request| request.outcome.is_none()).count()
        );
    }

    pub fn check_finished(&self) {
        let (tasks, requests, messages) = (self.all(&TASKS), self.all(&REQUESTS), self.all(&MESSAGES));
        assert!(tasks.iter().all(|task| !task.state.is_open()), "every task ends");
        let mut heard: Vec<(SessionKey, String)> = Vec::new();
        for session in self.all(&SESSIONS) {
            let mut unanswered: Vec<String> = Vec::new();
            let mut asked = Vec::new();
            for entry in JOURNAL.scan(&session.number).read(&self.store).unwrap() {
                assert!(
                    !entry.body.text().contains("<zombie>"),
                    "a fenced runner writes nothing"
                );
                match &entry.body {
                    Body::Result(result) => assert_eq!(unanswered.remove(0), result.call_id),
                    other => {
                        assert!(unanswered.is_empty(), "each call has its result");
                        unanswered = other.calls().iter().map(|call| call.id.clone()).collect();
                    }
                }
                let text = entry.body.text();
                if text.starts_with("[Results]") {
                    heard.extend(
                        text.lines()
                            .filter_map(|line| Some((session.key.clone(), line.strip_prefix("## ")?.into()))),
                    );
                } else if text.starts_with("pat: ") && !text.contains("not its job") {
                    asked.extend(self.acked.iter().position(|(id, _)| text.contains(id)));
                }
            }
            assert!(unanswered.is_empty() && session.pending.is_empty());
            assert!(
                asked.is_sorted_by(|a, b| a < b),
                "messages are handled once and in order"
            );
        }
        for task in &tasks {
            let times = heard
                .iter()
                .filter(|(key, line)| *key == task.owner && line.starts_with(&format!("{} ", task.id)))
                .count();
            let waited = match task.parent {
                Some(parent) => tasks[parent.0 as usize - 1]
                    .report
                    .as_ref()
                    .unwrap()
                    .anomalies
                    .is_empty(),
                None => {
                    let request = &requests[task.request.0 as usize - 1];
                    // A directly addressed specialist may end its request with a report, and so drop its tasks.
                    request.outcome.as_ref().unwrap().ending != Ending::Stopped && task.owner.agent().as_str() == "lead"
                }
            };
            let must_hear = waited && !task.detached && task.state != TaskState::Cancelled;
            assert!(
                times <= usize::from(!task.detached) && times >= usize::from(must_hear),
                "{} was heard {times} times",
                task.id
            );
            assert_eq!(
                messages
                    .iter()
                    .filter(|it| it.task == Some(task.id) && it.text.contains(" took "))
                    .count(),
                1
            );
        }
        for (id, request) in &self.acked {
            let said = messages
                .iter()
                .filter(|it| it.kind == MessageKind::User && it.text.contains(id))
                .count();
            assert!(
                said <= 1 && (said == 1 || request.is_none()),
                "a message is taken in once"
            );
        }
        for request in &requests {
            let outcome = request.outcome.as_ref().expect("every request ends");
            assert_eq!(
                outcome.message.is_none(),
                outcome.ending == Ending::Stopped,
                "its chat hears how"
            );
            let replies = messages
                .iter()
                .filter(|it| it.request == Some(request.id) && it.kind == MessageKind::Reply);
            assert!(
                replies.into_iter().all(|reply| reply.at <= outcome.at),
                "nothing is said after the end"
            );
        }
    }
}
