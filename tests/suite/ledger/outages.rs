//! Work waits for a provider that is down, and goes on from its step.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU16, Ordering},
    },
    time::Duration,
};

use serde_json::{Value, json};

use crate::support::{model::*, service::*};

/// The status with which the provider fails, or 0 while it is up.
#[derive(Clone, Default)]
struct Health(Arc<AtomicU16>);

impl Health {
    fn set(&self, status: u16) {
        self.0.store(status, Ordering::SeqCst);
    }

    /// The failure asks for no pause, so that the attempts before a wait take no time.
    fn failure(&self) -> Option<Answer> {
        let status = self.0.load(Ordering::SeqCst);
        (status != 0).then(|| Answer::error(status, "out of order").header("retry-after", "0"))
    }
}

/// To "Go N", `a` starts N tasks. Each reads a file and then meets the outage, which only `b`'s model has.
fn delegating(status: u16) -> (FakeModel, Health) {
    let health = Health::default();
    health.set(status);
    let known = health.clone();
    let model = FakeModel::start(move |request| match request.model.as_str() {
        "b" if request.tool_result().is_none() && !request.tools.is_empty() => {
            Answer::call("read", json!({"path": "none.txt"}))
        }
        "b" if request.tools.is_empty() => known.failure().unwrap_or_else(|| Answer::text("OK")),
        "b" => known
            .failure()
            .unwrap_or_else(|| Answer::report("completed", "counted")),
        _ if request.is_results() => Answer::text(request.last()),
        _ => {
            let count = request.last().rsplit("Go ").next().unwrap().parse().unwrap_or(0);
            (0..count).fold(Answer::text(""), |answer, task: usize| {
                answer.and_spawn("b", &format!("count {task}"))
            })
        }
    });
    (model, health)
}

fn waiting(service: &Service) -> Vec<Value> {
    service
        .tasks()
        .into_iter()
        .filter(|task| task["waitingOn"]["kind"] == "provider")
        .collect()
}

fn told(service: &Service, room: &str) -> usize {
    service
        .texts(room, "notice")
        .iter()
        .filter(|text| text.contains("Work waits"))
        .count()
}

fn answer(service: &Service, asked: &Value) -> String {
    service.wait_for_request(asked)["answer"].as_str().unwrap().into()
}

#[test]
fn twelve_tasks_wait_through_a_restart_with_one_probe_and_no_time_or_budget_spent() {
    let (model, health) = delegating(503);
    // Exactly the calls that succeed, and one for a probe that the kill may catch.
    let team = Team::new(&model, &["a", "b"]).set("budgets.request.modelCalls", json!(2 + 12 * 2 + 1));
    let mut service = team
        .set("agents.defaults.subagents.runTimeoutSeconds", json!(5))
        .serve();
    let asked = service.say("lab", "ann", "Go 12");
    wait_until("all to wait", || waiting(&service).len() == 12);
    let task = &waiting(&service)[0];
    assert_eq!(
        (&task["state"], &task["waitingOn"]["provider"]),
        (&json!("waiting"), &json!("fake"))
    );
    assert!(
        service
            .run(&["tasks", "show", "t1"])
            .ok()
            .contains("the provider fake, which is unavailable")
    );
    assert!(service.run(&["status"]).ok().contains("12 turns for fake"));

    // Probes are 2, 4 and 8 seconds apart, and so these outlast the deadline.
    let before = model.count();
    model.wait_for_count(before + 2);
    std::thread::sleep(Duration::from_secs(1));
    assert!(model.count() <= before + 4, "one probe serves all");
    service.restart();
    assert_eq!(waiting(&service).len(), 12);
    health.set(0);
    assert_eq!(answer(&service, &asked).matches("b: completed").count(), 12);
    let first_steps = model
        .requests_to("b")
        .iter()
        .filter(|request| request.tool_result().is_none())
        .count();
    assert_eq!((first_steps, told(&service, "lab")), (12, 1));
    assert_eq!(
        (waiting(&service).len(), &service.get("/api/v1/status")["outages"]),
        (0, &json!([]))
    );
}

#[test]
fn a_refused_key_waits_and_a_saved_config_ends_the_wait() {
    let model = FakeModel::start(|request| match request.header("authorization") {
        "Bearer the-right-key" => Answer::text("Hello."),
        _ => Answer::error(401, "Incorrect API key"),
    });
    let team = Team::new(&model, &["a"]);
    let service = team.serve();
    let asked = ["lab", "lab", "den"].map(|room| service.say(room, "ann", "Hi"));
    assert!(
        service
            .wait_for_notice("den", "refuses the key")
            .contains("check the provider's apiKey")
    );
    wait_until("both to wait", || {
        service.get("/api/v1/status")["outages"][0]["waiting"] == 2
    });
    assert_eq!(service.get("/api/v1/requests/r1")["waitingOn"]["cause"], "key_refused");
    service.reconfigure(&team.set("models.providers.fake.apiKey", json!("the-right-key")));
    assert_eq!(asked.map(|asked| answer(&service, &asked)), ["Hello."; 3]);
    assert_eq!([told(&service, "lab"), told(&service, "den")], [1, 1]);
}

#[test]
fn a_reminder_that_falls_into_an_outage_is_delivered_after_it() {
    let health = Health::default();
    health.set(500);
    let known = health.clone();
    let model = FakeModel::start(move |_| known.failure().unwrap_or_else(|| Answer::text("Phone the bank.")));
    let service = Team::new(&model, &["a"]).serve();
    service
        .run(&["cron", "add", "--at", "1s", "--message", "Remind me", "--to", "lab"])
        .ok();
    service.wait_for_notice("lab", "is failing");
    let before = model.count();
    model.wait_for_count(before + 1);
    assert!(
        !model.requests()[before].contains("Remind me"),
        "a probe does not pay for the whole request again"
    );
    health.set(0);
    assert_eq!(service.wait_for_replies("lab", 1), ["Phone the bank."]);
}

#[test]
fn a_request_that_alone_gets_a_500_fails_and_nothing_waits() {
    let model = FakeModel::start(|request| match request.contains("poison") {
        true => Answer::error(500, "cannot digest that").header("retry-after", "0"),
        false => Answer::text("Fine."),
    });
    let service = Team::new(&model, &["a"]).serve();
    let failure = service.ask("lab", "poison");
    assert!(
        failure.contains("cannot digest that") && failure.contains("answer other requests"),
        "{failure}"
    );
    assert_eq!((service.ask("den", "Hi"), told(&service, "lab")), ("Fine.".into(), 0));
}

#[test]
fn fallbacks_come_first_and_one_that_is_back_ends_the_wait() {
    let health = Health::default();
    let known = health.clone();
    let model = FakeModel::start(move |request| match request.model.as_str() {
        "a" => Answer::error(402, "Insufficient Balance"),
        _ => known.failure().unwrap_or_else(|| Answer::text("From the spare.")),
    });
    let models = json!({"primary": "fake/a", "fallbacks": ["fake/spare"]});
    let service = Team::new(&model, &["a", "spare"]).agent("a", "model", models).serve();
    assert_eq!(
        (service.ask("lab", "Hi"), told(&service, "lab")),
        ("From the spare.".into(), 0)
    );
    health.set(503);
    let asked = service.say("lab", "ann", "Hi");
    assert!(
        service
            .wait_for_notice("lab", "no credit left")
            .contains("fake/spare answered HTTP 503")
    );
    health.set(0);
    assert_eq!(answer(&service, &asked), "From the spare.");
}

#[test]
fn a_caller_that_holds_a_connection_hears_of_the_failure() {
    let (model, _) = delegating(503);
    let service = Team::new(&model, &["a", "b"]).serve();
    let told = service.run(&["send", "Go 1"]).ok();
    assert!(told.contains("t1 b: failed") && told.contains("HTTP 503"), "{told}");
    assert_eq!(service.get("/api/v1/status")["outages"], json!([]));
}

#[test]
fn work_waits_if_the_call_that_started_it_has_returned() {
    let (model, health) = delegating(503);
    let service = Team::new(&model, &["a", "b"]).serve();
    service
        .home
        .write("workflows/count.yaml", "steps: [{id: count, agent: b, task: count}]");
    service.run(&["send", "Go 1"]).ok();
    let followed = service
        .post("/api/v1/runs", json!({"workflow": "count", "attended": true}))
        .expect(202);
    service.wait_for_task(|task| task["parentId"] == followed["id"] && task["state"] == "failed");

    service.run(&["tasks", "retry", "t1"]).ok();
    service.post("/api/v1/runs", json!({"workflow": "count"})).expect(202);
    let spawn = json!({"tool": "sessions_spawn", "sessionKey": "main", "args": {"agentId": "b", "task": "count"}});
    service.post("/tools/invoke", spawn).expect(200);
    wait_until("all three to wait", || waiting(&service).len() == 3);
    health.set(0);
    service.wait_until_idle();
    let is_done = |task: &&Value| task["agentId"] == "b" && task["state"] == "completed";
    assert_eq!(service.tasks().iter().filter(is_done).count(), 3);
}

#[test]
fn waiting_work_can_be_cancelled_stopped_and_reset() {
    let (model, health) = delegating(503);
    let service = Team::new(&model, &["a", "b"]).serve();
    let asked = ["cancel", "stop", "new"].map(|room| {
        let asked = service.say(room, "ann", "Go 1");
        service.wait_for_notice(room, "Work waits");
        asked
    });
    service.run(&["tasks", "cancel", "t1"]).ok();
    assert!(answer(&service, &asked[0]).contains("t1 b: cancelled"));
    assert_eq!(
        service.say("stop", "ann", "/stop")["answer"],
        "Stopped 1 request and 1 task."
    );
    service.say("new", "ann", "/new");
    service.wait_until_idle();
    assert_eq!(
        (waiting(&service).len(), &service.get("/api/v1/status")["outages"]),
        (0, &json!([]))
    );

    let again = service.say("stop", "ann", "Go 1");
    wait_until("the chat to be told anew", || told(&service, "stop") == 2);
    health.set(0);
    assert!(answer(&service, &again).contains("t4 b: completed"));
}

#[test]
fn work_gives_up_after_outage_minutes_and_a_retry_goes_on_from_its_last_step() {
    let (model, health) = delegating(503);
    let service = Team::new(&model, &["a", "b"])
        .set("agents.defaults.outageMinutes", json!(0.02))
        .serve();
    let failure = service.ask("lab", "Go 1");
    assert!(
        failure.contains("t1 b: failed") && failure.contains("agents.defaults.outageMinutes"),
        "{failure}"
    );
    health.set(0);
    let first_call_of = |args: &[&str], replies| {
        let before = model.requests_to("b").len();
        service.run(args).ok();
        service.wait_for_replies("lab", replies);
        service.wait_until_idle();
        model.requests_to("b").remove(before)
    };
    let resumed = first_call_of(&["tasks", "retry", "t1"], 2);
    assert!(resumed.contains("none.txt") && resumed.contains("Go on from your last step"));
    assert!(!first_call_of(&["tasks", "retry", "t1", "--fresh"], 3).contains("none.txt"));
}
