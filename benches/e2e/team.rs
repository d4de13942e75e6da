//! The team that every scenario runs: a coordinator and three specialists, each with four one-line workspace files.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    time::Instant,
};

use serde_json::json;

use crate::support::{
    model::{Answer, FakeModel, Request},
    service::{Home, PATIENCE, Service, Team},
};

pub const COORDINATOR: &str = "main";
const AGENTS: [&str; 4] = [COORDINATOR, "researcher", "writer", "reviewer"];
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
        let hanging = Arc::new(AtomicBool::new(false));
        let (reviewed, reviews) = mpsc::channel();
        let hang = hanging.clone();
        let model = FakeModel::start(move |request| {
            if request.is_results() {
                _ = reviewed.send(Instant::now());
            }
            answer(request, hang.load(Ordering::SeqCst))
        });
        let home = Team::new(&model, &AGENTS).write();
        for (agent, file) in AGENTS.iter().flat_map(|agent| ["AGENTS", "SOUL", "TOOLS", "MEMORY"].map(|it| (agent, it)))
        {
            home.write(
                &format!("workspaces/{agent}/{file}.md"),
                format!("This is the {file} file of the {agent} agent.\n"),
            );
        }
        Self { model: model.unrecorded(), home, hanging, reviews }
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
        return if hang { Answer::hang() } else { Answer::report("completed", "The sum is 4.") };
    }
    match request.last().split_once("Delegate ") {
        Some((_, count)) => (0..count.parse().unwrap()).fold(Answer::text(""), |answer, task: usize| {
            answer.and_spawn(AGENTS[1 + task % 3], &format!("Add 2 and 2, and report it as sum {task}."))
        }),
        None => Answer::text(ANSWER),
    }
}

/// One message over the OpenAI-compatible route, which returns with the final answer.
pub fn ask(service: &Service, conversation: &str, text: &str) {
    let body = json!({"model": "openclaw", "user": conversation, "messages": [{"role": "user", "content": text}]});
    assert_eq!(service.post("/v1/chat/completions", body).expect(200)["choices"][0]["message"]["content"], ANSWER);
}
