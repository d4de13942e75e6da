//! What people do in rooms and as operators.

use clawcrew::{domain::*, ledger::Receipt, store::tables::*};
use serde_json::json;

use super::world::{Topic, World};

impl World {
    /// Sends a message until it is acknowledged, as a client does.
    fn type_in(&mut self, room: Address, text: &str) -> Receipt {
        self.log.push(format!("{}: {text}", room.peer));
        let inbound = Inbound {
            id: Some(self.tag()),
            ..Inbound::new(room, Sender::named("pat"), text)
        };
        let receipt = (0..20).find_map(|_| apply!(self, intake::receive(inbound.clone())));
        receipt.expect("a message is taken in")
    }

    pub fn room(&mut self) -> Address {
        Address::room(self.pick(&["a", "a", "b"]).unwrap())
    }

    pub fn say(&mut self) {
        let tag = self.tag();
        let text = match self.rng.usize(..16) {
            0 => "/stop".into(),
            1 => "/new".into(),
            2..5 => format!("@{} {tag}", self.agent()),
            5..8 if self.has(Topic::Workflows) => format!("/run flow note={tag}"),
            _ => tag.clone(),
        };
        let room = self.room();
        let receipt = self.type_in(room, &text);
        self.witness.acked.push((tag, receipt.request));
    }

    pub fn any_task(&mut self) -> TaskId {
        let last = COUNTERS.need(&self.store, &()).unwrap().task;
        TaskId(self.rng.u64(1..=last.max(1)))
    }

    /// Mostly one that is open.
    fn likely_task(&mut self) -> TaskId {
        let open = self.all(&OPEN_TASKS);
        match self.pick(&open) {
            Some(task) if !self.one_in(8) => task,
            _ => self.any_task(),
        }
    }

    pub fn cancel_or_retry(&mut self) {
        let choice = self.rng.usize(..10);
        let task = if choice < 4 {
            self.likely_task()
        } else {
            self.any_task()
        };
        self.log.push(format!("about {task}"));
        match choice {
            0..3 => _ = apply!(self, tasks::cancel_task(task, "pat")),
            3 => _ = self.type_in(Address::room("a"), &format!("/stop {task}")),
            4 => {
                let open = self.all(&OPEN_REQUESTS);
                let request = self.pick(&open).unwrap_or(RequestId(1));
                self.log.push(format!("no, about {request}"));
                apply!(self, requests::cancel_request(request, "pat"));
            }
            _ => {
                let fresh = self.rng.bool();
                apply!(self, tasks::retry_task(task, fresh));
            }
        }
    }

    pub fn steer(&mut self) {
        let task = self.likely_task();
        let tag = self.tag();
        let is_taken = if self.one_in(3) {
            self.type_in(Address::room("a"), &format!("/steer {task} {tag}"));
            false
        } else {
            self.log.push(format!("{tag} for {task}"));
            apply!(self, steering::steer(task, "pat", tag.clone().into())).is_some()
        };
        self.note_steer(task, tag, is_taken);
    }

    /// Where its sender could not tell, a message counts as taken if it now waits for its task.
    pub fn note_steer(&mut self, task: TaskId, tag: String, is_taken: bool) {
        let session = TASKS.get(&self.store, &task).unwrap().map(|task| task.session);
        let session = session.and_then(|key| SESSIONS.get(&self.store, &key).unwrap());
        let waits = session.is_some_and(|it| it.steering.iter().any(|steer| steer.input.text == tag));
        self.witness.steers.push((task, tag, is_taken || waits));
    }

    /// False if nothing is asked.
    pub fn answer(&mut self) -> bool {
        let open = self.all(&OPEN_QUESTIONS);
        let Some(id) = self.pick(&open) else { return false };
        let question = QUESTIONS.need(&self.store, &id).unwrap();
        if self.one_in(5) {
            let text = match question.kind.takes_text() {
                true => format!("/answer {id} blue"),
                false => format!("/approve {id}"),
            };
            self.type_in(Address::room("a"), &text);
        } else {
            self.decide(&question);
        }
        true
    }

    /// Somebody else comes to a question too late.
    pub fn answer_again(&mut self) {
        let mut questions = self.all(&QUESTIONS);
        questions.retain(|question| question.decision.is_some());
        if let Some(question) = self.pick(&questions) {
            assert!(self.decide(&question).is_none(), "a question is decided once");
        }
    }

    fn decide(&mut self, question: &Question) -> Option<Question> {
        let id = question.id;
        let by = Sender::named("pat");
        let approved = !self.one_in(3);
        self.log.push(format!("{id} {:?}, approved {approved}", question.kind));
        match question.kind {
            QuestionKind::Ask | QuestionKind::Input if self.one_in(3) => {
                apply!(self, questions::asking::respond(id, approved, json!("blue"), &by))
            }
            QuestionKind::Ask | QuestionKind::Input if approved => {
                let answer = Input {
                    files: Vec::from_iter(self.one_in(3).then(sample)),
                    ..Input::from("blue".to_string())
                };
                apply!(self, questions::asking::answer(id, answer, &by))
            }
            QuestionKind::Gate if self.rng.bool() => {
                apply!(self, questions::gates::answer_gate(id, approved, None, &by))
            }
            _ => apply!(self, questions::decide(id, approved, "pat")),
        }
    }

    /// Calls a tool through the API, in the name of the coordinator.
    pub fn invoke(&mut self) {
        let lead = AgentId::from("lead");
        let own = SessionKey::new(&lead, format!("invoke:{}", self.serial()));
        let named = SessionKey::new(&lead, "named");
        let origin = Origin::operator(Address::api("tools"), false);
        let call = ToolCall {
            id: "call".into(),
            name: "tool".into(),
            arguments: "{}".into(),
        };
        apply!(self, invocations::open(origin, &own, named, &call));
    }
}

fn sample() -> Attachment {
    Attachment {
        path: "inbox/sample.txt".into(),
        file: FileRef {
            name: "sample.txt".into(),
            sha256: "0".repeat(64),
            bytes: 1,
        },
    }
}
