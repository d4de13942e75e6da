//! Once nothing more comes in, everything ends, and everybody has heard what they were owed exactly once.

use std::collections::HashMap;

use clawcrew::{domain::*, store::tables::*};

use super::{
    super::{platform, runners::ZOMBIE, world::World},
    State,
};

impl World {
    pub fn check_finished(&self) {
        let state = self.state();
        for task in state.tasks.values() {
            assert!(!task.state.is_open(), "{} ends", task.id);
        }
        for request in state.requests.values() {
            assert!(request.outcome.is_some(), "{} ends", request.id);
        }
        assert!(self.all(&BACKGROUND).is_empty(), "no command outlives its job");
        assert!(self.all(&WORKTREE_TASKS).is_empty(), "no worktree is left");
        assert!(self.all(&ASIDES).is_empty(), "no words are left unsaid");
        // The rest reads the whole past.
        if self.witness.swept {
            return;
        }
        let mut journals = HashMap::new();
        for session in state.sessions.values() {
            let journal = JOURNAL.scan(&session.number).read(&self.store).unwrap();
            self.check_journal(&journal);
            journals.insert(session.key.clone(), journal);
        }
        let messages = self.all(&MESSAGES);
        for task in state.tasks.values() {
            check_started_once(task, &journals[&task.session], &messages);
            check_heard_once(&state, task, &journals[&task.owner]);
        }
        for request in state.requests.values() {
            check_outcome(&state, request, &messages);
        }
        self.check_steers(&state, &Vec::from_iter(journals.values().flatten()));
        self.check_messages(&messages);
    }

    /// After a last sweep.
    pub fn check_emptied(&self) {
        let left = [
            ("requests", self.all(&REQUESTS).len()),
            ("tasks", self.all(&TASKS).len()),
            ("questions", self.all(&QUESTIONS).len()),
            ("gates", self.all(&GATES).len()),
            ("runs", self.all(&RUNS).len()),
            ("steps", self.all(&STEPS).len()),
            ("followers", self.all(&FOLLOWERS).len()),
            ("names", self.all(&TASK_NAMES).len()),
            ("owned tasks", self.all(&OWNED_TASKS).len()),
        ];
        for (table, rows) in left {
            assert_eq!(rows, 0, "retention leaves no {table}");
        }
    }

    fn check_journal(&self, journal: &[Entry]) {
        let mut unanswered: &[ToolCall] = &[];
        let mut asked = Vec::new();
        for Entry { body, .. } in journal {
            let text = body.text();
            assert!(!text.contains(ZOMBIE), "a fenced runner writes nothing");
            if let Body::Result(result) = body {
                let call = unanswered.split_off_first().map(|call| &call.id);
                assert_eq!(call, Some(&result.call_id), "each result has its call");
            } else {
                assert!(unanswered.is_empty(), "each call has its result");
                unanswered = body.calls();
            }
            if text.starts_with("pat: ") && !text.contains("not its job") {
                asked.extend(self.witness.acked.iter().position(|(tag, _)| text.contains(tag)));
            }
        }
        assert!(unanswered.is_empty(), "each call has its result");
        assert!(
            asked.is_sorted_by(|a, b| a < b),
            "messages are handled once and in order"
        );
    }

    fn check_messages(&self, messages: &[ChatMessage]) {
        let said = Vec::from_iter(messages.iter().filter(|it| it.kind == MessageKind::User));
        let times = |tag: &str| said.iter().filter(|it| it.text.contains(tag)).count();
        for (tag, request) in &self.witness.acked {
            let times = times(tag);
            assert!(times == 1 || times == 0 && request.is_none(), "{tag} is taken in once");
        }
        for tag in &self.witness.arrived {
            assert_eq!(times(tag), 1, "{tag} from the platform is taken in once");
        }
        let chat = platform::chat_with(platform::OPERATOR);
        let mut owed = MESSAGES.scan(&chat).read(&self.store).unwrap();
        owed.retain(|message| message.kind != MessageKind::User && !message.progress);
        let posted = &self.witness.posted;
        assert_eq!(posted.len(), owed.len(), "each message goes out to its platform");
        assert!(posted.is_sorted_by(|a, b| a < b), "messages go out in order");
    }
}

fn check_started_once(task: &Task, journal: &[Entry], messages: &[ChatMessage]) {
    let id = task.id;
    let heading = format!("[Task {id} from ");
    let given = journal.iter().filter(|it| it.body.text().starts_with(&heading));
    assert_eq!(given.count(), usize::from(task.opening > 0), "{id} starts once");
    if task.is_shown() && task.review_of.is_none() {
        let about = messages.iter().filter(|it| it.task == Some(id));
        let took = format!("{} took {id} ", task.agent);
        let told = about.filter(|it| it.text.starts_with(&took)).count();
        let may_be_untold = !task.after.is_empty() && task.opening == 0;
        assert!(
            told == 1 || told == 0 && may_be_untold,
            "the chat is told once that {id} was taken"
        );
    }
}

fn check_heard_once(state: &State, task: &Task, journal: &[Entry]) {
    let id = task.id;
    let times = journal.iter().filter(|it| it.body.reports().contains(&id)).count();
    let may_hear = !task.detached && task.review_of.is_none();
    // The result of an input goes to the step behind it.
    let is_input = state.tasks.values().any(|step| step.after.contains(&id));
    let must_hear = may_hear && !is_input && task.state != TaskState::Cancelled && owner_waited(state, task);
    let allowed = usize::from(must_hear)..=usize::from(may_hear);
    assert!(allowed.contains(&times), "{id} was heard {times} times");
}

/// False if a task's requester may have ended without its result.
fn owner_waited(state: &State, task: &Task) -> bool {
    if let Some(parent) = task.parent.map(|id| &state.tasks[&id]) {
        // A run reads its tasks' rows, and a result that is submitted for acceptance drops the tasks behind it.
        let is_plain = parent.kind != TaskKind::Run && !parent.acceptance.is_demanded();
        return is_plain && parent.report.as_ref().unwrap().anomalies.is_empty();
    }
    let request = &state.requests[&task.request];
    // A report ends a request and drops its tasks. A directly addressed specialist may make one, and `ask` comes to
    // one for a caller of the API.
    let may_report = task.owner.agent().as_str() != "lead" || request.origin.address.channel == API;
    !may_report && request.outcome.as_ref().unwrap().ending != Ending::Stopped
}

fn check_outcome(state: &State, request: &Request, messages: &[ChatMessage]) {
    let id = request.id;
    let outcome = request.outcome.as_ref().unwrap();
    let mut replies = messages
        .iter()
        .filter(|it| it.kind == MessageKind::Reply && it.task.is_none());
    let is_late = replies.any(|reply| reply.request == Some(id) && reply.at > outcome.at);
    assert!(!is_late, "nothing is said after the end of {id}");
    // An agent that has used `message` may have nothing to add, and an invocation answers its caller.
    let mut answered_with = state
        .requests
        .values()
        .filter(|it| it.id == id || it.joined.contains(&id));
    let may_be_silent = answered_with.any(|it| it.remarks > 0) || request.origin.address.channel == API;
    let is_told = match outcome.ending {
        Ending::Stopped => outcome.message.is_none() || state.run_of(id).is_some(),
        _ => outcome.message.is_some() || may_be_silent,
    };
    assert!(is_told, "the chat hears how {id} ended");
}
