//! A task completes only once its last work has passed its check and its review, in a bounded number of rounds.

use clawcrew::domain::*;

use super::{
    super::{tools::PASSED, world::World},
    State,
};

impl World {
    pub(super) fn check_acceptance(&self, state: &State) {
        for task in state.tasks.values() {
            check_rounds(state, task);
            if task.state == TaskState::Completed {
                self.check_completed(state, task);
            }
        }
    }

    fn check_completed(&self, state: &State, task: &Task) {
        let (id, acceptance) = (task.id, &task.acceptance);
        let is_of_last_work = |at: Timestamp| self.witness.worked.get(&id).is_none_or(|worked| *worked < at);
        if acceptance.check.is_some() {
            let last = acceptance.checks.last();
            let passed = last.is_some_and(|run| run.passed && run.output == PASSED && is_of_last_work(run.at));
            assert!(passed, "{id} completes only when its last work has passed its check");
        }
        if let Some(reviewer) = &acceptance.reviewer {
            let approved = acceptance.reviews.last().is_some_and(|round| {
                let review = &state.tasks[&round.task];
                let verdict = review.report.as_ref().and_then(|report| report.verdict);
                let is_sound = review.agent == *reviewer && review.state == TaskState::Completed;
                is_sound && verdict == Some(Verdict::Approved) && is_of_last_work(review.created)
            });
            assert!(approved, "{id} completes only when its last work was approved");
        }
    }
}

fn check_rounds(state: &State, task: &Task) {
    let (id, acceptance) = (task.id, &task.acceptance);
    let failed = acceptance.checks.iter().filter(|run| !run.passed).count();
    let rejected = acceptance.reviews.iter().filter(|it| it.verdict == Verdict::Rejected);
    // The failure that ends a task does not go back to it.
    let most = MAX_ROUNDS + usize::from(task.state == TaskState::Failed);
    assert!(failed <= most, "{id} is sent back by its check only so often");
    assert!(
        rejected.count() <= most,
        "{id} is sent back by its reviewer only so often"
    );

    let reviews = state.tasks.values().filter(|it| it.review_of == Some(id));
    let open = Vec::from_iter(reviews.filter(|it| it.state.is_open()).map(|it| it.id));
    let shown = match &task.waiting_on {
        Some(WaitingOn::Tasks { tasks }) if task.opening > 0 => tasks.clone(),
        _ => Vec::new(),
    };
    assert_eq!(open, shown, "{id} waits for its one open review");
    if !open.is_empty() {
        let turn = state.sessions[&task.session].turn.as_ref();
        let is_still = acceptance.submitted.is_some() && turn.is_none_or(|turn| turn.job != task.job());
        assert!(is_still, "{id} does not change while it is reviewed");
    }
}
