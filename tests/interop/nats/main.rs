//! Remote agents against a real `nats-server`. `run`, beside this file, installs it and runs these.

mod contract;
mod faults;
mod guards;
pub mod machines;
mod pictures;
mod recall;
mod waiting;

#[path = "../../suite/support"]
pub mod support {
    mod http;
    pub mod model;
    mod model_answer;
    mod model_request;
    mod process;
    pub mod service;
    mod team;
}

use machines::{Nats, Process};
use serde_json::{Value, json};
use support::{
    model::{Answer, FakeModel, Request},
    service::{Service, Team},
};

/// The service, whose `boss` may spawn the remote `builder`, which may spawn the local `helper`.
struct Crew {
    nats: Nats,
    model: FakeModel,
    team: Team,
    service: Service,
}

impl Crew {
    /// `script` answers for the specialists. The boss passes on what it is told, and answers with the results.
    fn start(mut script: impl FnMut(&Request) -> Answer + Send + 'static) -> Self {
        Self::scripted(move |request| match request.last().strip_prefix("ann: ") {
            _ if request.model != "boss" => script(request),
            Some(task) => Answer::spawn("builder", task),
            None => Answer::text(request.last()),
        })
    }

    fn scripted(script: impl FnMut(&Request) -> Answer + Send + 'static) -> Self {
        let (nats, model) = (Nats::documented(), FakeModel::start(script));
        let team = Team::new(&model, &["boss", "builder", "helper"])
            .set("nats", nats.section("service"))
            .set(
                "agents.entries.builder",
                json!({"remote": true, "model": "unknown-here/model"}),
            )
            .allow("builder", &["helper"])
            .agent("helper", "description", json!("Looks things up"));
        Self {
            service: team.serve(),
            nats,
            model,
            team,
        }
    }

    /// A worker's config. It knows no other agent, and its model is named after the worker.
    fn config_of(&self, name: &str) -> Team {
        Team(json!({
            "models": {"providers": {"fake": self.model.provider(&[name])}},
            "agents": {"entries": {"builder": {"model": format!("fake/{name}"), "workspace": "work"}}},
            "tools": {"exec": {"security": "full", "ask": "off"}},
            "nats": self.nats.section("builder"),
        }))
    }

    /// Starts a worker in a home of its own, and waits until it is online.
    fn worker(&self, name: &str) -> Process {
        self.worker_with(name, self.config_of(name))
    }

    fn worker_with(&self, name: &str, config: Team) -> Process {
        let worker = Process::worker(&config.write(), "builder", name);
        worker.wait_for_log("works for builder");
        worker
    }

    /// The content of a task's first artifact.
    fn artifact(&self, task: &Value) -> Vec<u8> {
        let hash = task["report"]["artifacts"][0]["sha256"]
            .as_str()
            .unwrap_or_else(|| panic!("{task:#}"));
        self.service
            .call("GET", &format!("/api/v1/files/{hash}"))
            .send()
            .body
            .to_vec()
    }

    fn ended(&self, id: &str) -> Value {
        self.service
            .wait_for_task(|task| task["id"] == id && !task["endedAt"].is_null())
    }
}

fn write(path: &str, content: &str) -> Answer {
    Answer::call("write", json!({"path": path, "content": content}))
}

fn exec(command: &str) -> Answer {
    Answer::call("exec", json!({"command": command}))
}

fn hand_back(path: &str) -> Answer {
    Answer::call(
        "task_report",
        json!({"status": "completed", "summary": "Made it.", "artifacts": [path]}),
    )
}
