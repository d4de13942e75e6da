//! Questions are decided once and end with their work. A message for a task is read once, or given back.

use std::collections::BTreeSet;

use clawcrew::{domain::*, store::tables::*};

use super::{super::world::World, State};

impl World {
    pub(super) fn check_questions(&mut self, state: &State) {
        for question in &state.questions {
            let id = question.id;
            if let Some(decision) = &question.decision {
                self.witness.decisions.entry(id).or_insert_with(|| decision.clone());
            } else {
                assert!(state.is_open(question.job), "{id} does not stay open for ended work");
            }
            let first = self.witness.decisions.get(&id);
            assert_eq!(first, question.decision.as_ref(), "{id} is decided once");
        }
        let open = BTreeSet::from_iter(state.open_questions().map(|question| question.id));
        let tracked = Vec::from_iter(state.sessions.values().flat_map(|session| &session.questions));
        assert!(
            tracked.iter().all(|it| state.is_open(it.job)),
            "no turn is kept aside for ended work"
        );
        let tracked = Vec::from_iter(tracked.iter().filter(|it| !it.decided).map(|it| it.question));
        for listed in [tracked, self.all(&OPEN_QUESTIONS), self.all(&CHAT_QUESTIONS)] {
            assert_eq!(open, BTreeSet::from_iter(listed), "open questions are listed");
        }
        for session in state.sessions.values() {
            for Steer { job, .. } in &session.steering {
                assert!(state.is_open(*job), "no message waits for ended work");
                let only_waits = session.turn.is_none() && session.awaits(*job) && !session.is_suspended(*job);
                assert!(!only_waits, "a message wakes a task that waits for its own tasks");
            }
        }
    }

    /// `entries` are those of all journals.
    pub(super) fn check_steers(&self, state: &State, entries: &[&Entry]) {
        for (id, tag, is_taken) in &self.witness.steers {
            let Some(task) = state.tasks.get(id) else { continue };
            let as_read = format!("about your task {id}]\n{tag}");
            let read: usize = entries.iter().map(|it| it.body.text().matches(&as_read).count()).sum();
            let anomalies = task.report.iter().flat_map(|report| &report.anomalies);
            let given_back = anomalies.filter(|line| line.contains(tag.as_str())).count();
            let decisions = state.questions.iter().filter_map(|it| it.decision.as_ref());
            let answers = decisions.filter_map(|decision| decision.answer.as_ref());
            let times = read + given_back + answers.filter(|answer| answer.text == *tag).count();
            let is_once = times == 1 || times == 0 && !is_taken;
            assert!(is_once, "{tag} for {id} is read once or given back, not {times} times");
        }
    }
}
