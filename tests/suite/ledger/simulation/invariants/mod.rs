//! What must be true of the store after any commit, and once all work is done.

mod acceptance;
mod directing;
mod finished;
mod plans;
mod work;

use std::collections::{BTreeMap, HashMap};

use clawcrew::{domain::*, store::tables::*};

use super::world::World;

/// The rows that most invariants read.
struct State {
    sessions: HashMap<SessionKey, Session>,
    tasks: BTreeMap<TaskId, Task>,
    requests: BTreeMap<RequestId, Request>,
    questions: Vec<Question>,
    inbox: Vec<Queued>,
    timers: Vec<(u64, Timer)>,
}

impl State {
    fn is_open(&self, job: Job) -> bool {
        match job.task {
            Some(id) => self.tasks.get(&id).is_some_and(|task| task.state.is_open()),
            None => self.requests.get(&job.request).is_some_and(|it| it.outcome.is_none()),
        }
    }

    fn is_queued(&self, job: Job) -> bool {
        self.inbox.iter().any(|queued| queued.job == job)
    }

    fn open_questions(&self) -> impl Iterator<Item = &Question> {
        self.questions.iter().filter(|question| question.decision.is_none())
    }

    /// The run that a request was opened for.
    fn run_of(&self, request: RequestId) -> Option<&Task> {
        let mut tasks = self.tasks.values();
        tasks.find(|task| task.request == request && task.kind == TaskKind::Run && task.detached)
    }
}

impl World {
    fn state(&self) -> State {
        State {
            sessions: HashMap::from_iter(self.all(&SESSIONS).into_iter().map(|it| (it.key.clone(), it))),
            tasks: BTreeMap::from_iter(self.all(&TASKS).into_iter().map(|it| (it.id, it))),
            requests: BTreeMap::from_iter(self.all(&REQUESTS).into_iter().map(|it| (it.id, it))),
            questions: self.all(&QUESTIONS),
            inbox: self.all(&INBOX),
            timers: self.all(&TIMERS),
        }
    }

    pub fn check(&mut self) {
        let state = self.state();
        self.check_plans(&state);
        self.check_acceptance(&state);
        self.check_questions(&state);
        self.check_work(&state);
    }
}
