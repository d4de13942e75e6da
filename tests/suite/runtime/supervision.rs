//! Panics and dying actors. They cannot be caused from outside, so these tests embed the runtime.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use async_trait::async_trait;
use clawcrew::{
    config::{Config, Env},
    domain::{Address, Inbound, Sender, ToolOutput},
    runtime::{Options, Runtime},
    store::tables::MESSAGES,
    tools::{Args, Offer, Outcome, Safety, Scope, Tool},
};
use serde_json::json;

use crate::support::{model::*, service::*};

/// Panics on its first few calls.
struct Fragile {
    safety: Safety,
    panics: usize,
    calls: AtomicUsize,
}

#[async_trait]
impl Tool for Fragile {
    fn name(&self) -> &str {
        "fragile"
    }

    fn offer(&self, _: &Scope) -> Result<Offer, String> {
        Ok(Offer::new("May break.", json!({}), &[]))
    }

    fn safety(&self, _: &Args) -> Safety {
        self.safety
    }

    async fn call(&self, _: &Scope, _: Args) -> Outcome {
        assert!(
            self.calls.fetch_add(1, SeqCst) >= self.panics,
            "the tool breaks on purpose"
        );
        Ok(ToolOutput::Text("it worked".into()))
    }
}

struct Embedded {
    runtime: Runtime,
    tool: Arc<Fragile>,
    tokio: tokio::runtime::Runtime,
    _home: Home,
}

impl Embedded {
    fn start(model: &FakeModel, safety: Safety, panics: usize) -> Self {
        let home = Team::new(model, &["a", "b"]).write();
        let config = Config::load(&home.path("openclaw.json"), &Env::default()).unwrap();
        let tool = Arc::new(Fragile {
            safety,
            panics,
            calls: 0.into(),
        });
        let runtime = Runtime::open(
            config.into(),
            Options {
                tools: vec![tool.clone()],
                ..Options::default()
            },
        )
        .unwrap();
        let tokio = tokio::runtime::Runtime::new().unwrap();
        tokio.block_on(runtime.start()).unwrap();
        Self {
            runtime,
            tool,
            tokio,
            _home: home,
        }
    }

    fn say(&self, room: &str, text: &str) {
        self.tokio
            .block_on(
                self.runtime
                    .receive(Inbound::new(Address::room(room), Sender::named("ann"), text)),
            )
            .unwrap();
    }

    fn wait_for(&self, room: &str, part: &str) {
        let messages = || {
            MESSAGES
                .scan(&Address::room(room))
                .read(self.runtime.ledger().store())
                .unwrap()
        };
        wait_until(part, || messages().iter().any(|message| message.text.contains(part)));
    }
}

#[test]
fn a_turn_that_keeps_panicking_is_given_up_and_disturbs_no_other() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = FakeModel::start(move |request| match request.last() {
        "ann: break" => Answer::call("fragile", json!({})),
        _ => Answer::text("undisturbed").after(&held),
    });
    let crew = Embedded::start(&model, Safety::ReadOnly, usize::MAX);
    crew.say("calm", "hello");
    crew.say("wild", "break");
    crew.wait_for("wild", "resumed 5 times");
    gate.open();
    crew.wait_for("calm", "undisturbed");
    assert_eq!((model.count(), crew.tool.calls.load(SeqCst)), (2, 6));
}

#[test]
fn a_dead_agent_is_restarted_and_resumes_while_the_others_go_on() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = FakeModel::start(move |request| Answer::text(format!("from {}", request.model)).after(&held));
    let crew = Embedded::start(&model, Safety::ReadOnly, 0);
    crew.say("one", "hello");
    crew.say("two", "@b hello");
    model.wait_for_count(2);
    crew.runtime.agent_actor(&"a".into()).unwrap().kill();
    model.wait_for_count(3);
    gate.open();
    crew.wait_for("one", "from a");
    crew.wait_for("two", "from b");
    assert_eq!((model.requests_to("a").len(), model.requests_to("b").len()), (2, 1));
}

#[test]
fn an_unsafe_call_that_was_interrupted_runs_again_only_with_approval() {
    let model = FakeModel::start(|request| match request.tool_result() {
        Some(result) if !result.contains("outcome unknown") => Answer::text(result),
        None if request.last().ends_with("anybody there?") => Answer::text("Still here."),
        _ => Answer::call("fragile", json!({})),
    });
    let crew = Embedded::start(&model, Safety::Unsafe, 2);
    crew.say("lab", "go");
    crew.wait_for("lab", "/approve a1");
    assert_eq!(crew.tool.calls.load(SeqCst), 1);
    crew.say("lab", "/approve");
    crew.wait_for("lab", "/approve a2");
    crew.say("lab", "/approve a1");
    crew.wait_for("lab", "a1 is already used");
    crew.say("lab", "anybody there?");
    crew.wait_for("lab", "Still here.");
    crew.say("lab", "/deny a2");
    crew.wait_for("lab", "Not run: ann denied it");
    assert_eq!(crew.tool.calls.load(SeqCst), 2);
}
