//! The team that every scenario runs: a coordinator and three specialists, each with four one-line workspace files.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    time::Instant,
};

use serde_json::{Value, json};

use crate::support::{
    model::{Answer, FakeModel, Request},
    service::{Call, Home, PATIENCE, Reply, Service, Team},
};

pub const COORDINATOR: &str = "main";
const AGENTS: [&str; 4] = [COORDINATOR, "researcher", "writer", "reviewer"];
pub const QUESTION: &str = "What is 2 and 2?";
pub const ANSWER: &str = "It is 4.";

pub struct Crew {
    pub model: FakeModel,
    pub home: Home,
    hanging: Arc<AtomicBool>,
    /// When the coordinator's model was given results.
    reviews: mpsc::Receiver<Instant>,
}

impl Crew {
    /// To "Delegate N" the coordinator starts N tasks. Anything else it answers itself.
    pub fn new() -> Self {
        Self::scripted(|_| None)
    }

    /// With a script that is asked before the usual one.
    pub fn scripted(mut first: impl FnMut(&Request) -> Option<Answer> + Send + 'static) -> Self {
        let hanging = Arc::new(AtomicBool::new(false));
        let (reviewed, reviews) = mpsc::channel();
        let hang = hanging.clone();
        let model = FakeModel::start(move |request| {
            if request.is_results() {
                _ = reviewed.send(Instant::now());
            }
            first(request).unwrap_or_else(|| answer(request, hang.load(Ordering::SeqCst)))
        });
        let home = Team::new(&model, &AGENTS).write();
        for (agent, file) in AGENTS
            .iter()
            .flat_map(|agent| ["AGENTS", "SOUL", "TOOLS", "MEMORY"].map(|it| (agent, it)))
        {
            home.write(
                &format!("workspaces/{agent}/{file}.md"),
                format!("This is the {file} file of the {agent} agent.\n"),
            );
        }
        Self {
            model: model.unrecorded(),
            home,
            hanging,
            reviews,
        }
    }

    /// Changes the saved config.
    pub fn configured(self, change: impl FnOnce(Team) -> Team) -> Self {
        self.home.save(&change(Team(
            serde_json::from_str(&self.home.read("openclaw.json")).unwrap(),
        )));
        self
    }

    /// Whether specialists' model calls hang from now on.
    pub fn hang_specialists(&self, hang: bool) {
        self.hanging.store(hang, Ordering::SeqCst);
    }

    /// When the coordinator's model next got results.
    pub fn next_review(&self) -> Instant {
        self.reviews.recv_timeout(PATIENCE).unwrap()
    }
}

fn answer(request: &Request, hang: bool) -> Answer {
    if request.model != COORDINATOR {
        return if hang {
            Answer::hang()
        } else {
            Answer::report("completed", "The sum is 4.")
        };
    }
    match request
        .last()
        .split_once("Delegate ")
        .and_then(|(_, count)| count.parse().ok())
    {
        Some(count) => (0..count).fold(Answer::text(""), |answer, task: usize| {
            answer.and_spawn(
                AGENTS[1 + task % 3],
                &format!("Add 2 and 2, and report it as sum {task}."),
            )
        }),
        None => Answer::text(ANSWER),
    }
}

/// One message over the OpenAI-compatible route, which returns with the final answer.
pub fn ask(service: &Service, conversation: &str, text: &str) {
    assert_eq!(
        answer_in(completion(service, Some(conversation), &[text]).send()),
        ANSWER
    );
}

/// The call for what a user and the team said in turn. Without a conversation, it stands alone.
pub fn completion(service: &Service, conversation: Option<&str>, said: &[&str]) -> Call {
    let roles = ["user", "assistant"].into_iter().cycle();
    let messages: Value = roles
        .zip(said)
        .map(|(role, text)| json!({"role": role, "content": text}))
        .collect();
    let body = json!({"model": "openclaw", "user": conversation, "messages": messages});
    service.call("POST", "/v1/chat/completions").json(&body)
}

pub fn answer_in(reply: Reply) -> String {
    reply.expect(200)["choices"][0]["message"]["content"]
        .as_str()
        .unwrap()
        .into()
}
