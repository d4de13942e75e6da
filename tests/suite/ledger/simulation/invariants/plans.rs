//! A step starts when its inputs have completed: no sooner, no later, and once.

use std::collections::BTreeSet;

use clawcrew::{domain::*, store::tables::*};

use super::{
    super::world::{MAX_CHILDREN, World},
    State,
};

impl World {
    pub(super) fn check_plans(&mut self, state: &State) {
        let mut waiting = BTreeSet::new();
        for step in state.tasks.values() {
            check_inputs(state, step);
            self.check_replacement(state, step);
            for input in step.missing_inputs() {
                waiting.insert(step.id);
                let follows = FOLLOWERS.get(&self.store, &(input, step.id)).unwrap().is_some();
                assert!(follows, "{} will hear of {input}", step.id);
            }
        }
        let rows = self.all(&WAITING_STEPS);
        let listed = BTreeSet::from_iter(rows.iter().map(|row| row.task));
        assert_eq!(waiting, listed, "the steps that wait are listed");
        let plans = Vec::from_iter(state.sessions.values().flat_map(|session| &session.plans));
        assert!(plans.iter().all(|it| state.is_open(it.job)), "no plan outlives its job");
        let counted: u32 = plans.iter().map(|plan| plan.waiting).sum();
        assert_eq!(counted as usize, rows.len(), "the steps that wait are counted");
        for session in state.sessions.values() {
            let is_full = session.tasks_at_work() >= MAX_CHILDREN;
            let open = session.pending.iter().filter(|it| it.state == PendingState::Open);
            for ready in open.filter(|it| it.needs_room) {
                let may_wait = is_full || awaits_commit(state, &state.tasks[&ready.task]);
                assert!(may_wait, "{} starts once it is ready and there is room", ready.task);
            }
        }
    }

    fn check_replacement(&mut self, state: &State, task: &Task) {
        let Some(new) = task.replaced_by else { return };
        let id = task.id;
        assert!(task.fell_short(), "{id} is replaced only if it did not complete");
        let first = *self.witness.replacements.entry(id).or_insert(new);
        assert_eq!(first, new, "{id} is replaced once");
        let waits_in_vain = state.tasks.values().any(|step| step.missing_inputs().contains(&id));
        assert!(!waits_in_vain, "the steps behind {id} wait for its replacement");
        if let Some(new) = state.tasks.get(&new) {
            let (before, after) = (&task.acceptance, &new.acceptance);
            let keeps_check = before.check.is_none() || after.check.is_some();
            let keeps_review = before.reviewer.is_none() || after.reviewer.is_some();
            let is_retry = new.retry_of.is_some_and(|of| of != id);
            assert!(
                is_retry || keeps_check && keeps_review,
                "{id}'s replacement must pass as much"
            );
        }
    }
}

/// In a project, a step is told its inputs' branches, so their work must have been committed.
fn awaits_commit(state: &State, step: &Task) -> bool {
    let inputs = step.after.iter().filter_map(|id| state.tasks.get(id));
    let mut parts = inputs.filter_map(|input| input.project.as_ref());
    parts.any(|part| part.changes.is_none())
}

fn check_inputs(state: &State, step: &Task) {
    let id = step.id;
    // Those of an earlier request may be in the archive.
    let inputs = Vec::from_iter(step.after.iter().filter_map(|id| state.tasks.get(id)));
    let missing = inputs.iter().filter(|input| input.state != TaskState::Completed);
    let missing = BTreeSet::from_iter(missing.map(|input| input.id));
    if step.opening > 0 || state.is_queued(step.job()) {
        let came_first = |input: &&Task| step.started.is_none() || input.ended <= step.started;
        let is_in_order = missing.is_empty() && inputs.iter().all(came_first);
        assert!(is_in_order, "{id} starts only when its inputs have completed");
    } else if step.state.is_open() {
        let mut shown = BTreeSet::from_iter(step.missing_inputs());
        shown.retain(|id| state.tasks.contains_key(id));
        assert_eq!(shown, missing, "{id} waits for just the inputs that have not completed");
    }
}
