//! `kill -9`, SIGTERM and a full disk lose nothing and repeat nothing.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::json;

use crate::support::{model::*, service::*};

#[test]
fn a_task_killed_in_its_model_call_resumes_at_that_step_and_the_room_gets_one_answer() {
    let model = FakeModel::answering([
        Answer::spawn("worker", "Write it"),
        Answer::call("write", json!({"path": "a.md", "content": "text"})),
        Answer::hang(),
        Answer::report("completed", "written"),
        Answer::text("Done."),
    ]);
    let mut service = Team::new(&model, &["boss", "worker"]).serve();
    service.say("lab", "ann", "Go");
    model.wait_for_count(3);
    service.restart();
    service.wait_until_idle();
    assert_eq!(service.texts("lab", "reply"), ["Done."]);
    let requests = model.requests();
    assert_eq!(
        requests[2].body, requests[3].body,
        "only the call in flight is made again"
    );
    assert_eq!((service.tasks().len(), service.texts("lab", "notice").len()), (1, 2));
}

#[test]
fn queued_messages_survive_in_order_and_a_repeated_id_is_handled_once() {
    let mut first = true;
    let model = FakeModel::start(move |it| {
        if std::mem::take(&mut first) {
            Answer::hang()
        } else {
            Answer::text(it.last())
        }
    });
    let mut service = Team::new(&model, &["boss"]).serve();
    let post = |service: &Service, n: u32| {
        service
            .post(
                "/api/v1/rooms/lab/messages",
                json!({"id": format!("m{n}"), "sender": "ann", "text": n.to_string()}),
            )
            .expect(202)
    };
    (0..5).for_each(|n| drop(post(&service, n)));
    model.wait_for_count(1);
    service.restart();
    (3..6).for_each(|n| drop(post(&service, n)));
    service.wait_until_idle();
    assert_eq!(
        service.texts("lab", "reply"),
        (0..6).map(|n| format!("ann: {n}")).collect::<Vec<_>>()
    );
}

#[test]
fn a_turn_that_dies_five_times_at_one_step_fails_and_its_requester_hears() {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "boss" if request.is_results() => Answer::text(request.last()),
        "boss" => Answer::spawn("worker", "Poison"),
        _ => Answer::hang(),
    });
    let mut service = Team::new(&model, &["boss", "worker"]).serve();
    service.say("lab", "ann", "Go");
    for attempt in 1..=6 {
        model.wait_for_count(1 + attempt);
        service.restart();
    }
    assert!(service.wait_for_replies("lab", 1)[0].contains("resumed 5 times"));
    assert_eq!(model.requests_to("worker").len(), 6);
}

#[test]
fn sigterm_lets_the_call_in_flight_finish_and_starts_no_other() {
    let gate = Gate::new();
    let model = FakeModel::answering([
        Answer::spawn("worker", "Add"),
        Answer::text("4").after(&gate),
        Answer::text("It is 4."),
    ]);
    let mut service = Team::new(&model, &["boss", "worker"]).serve();
    service.say("lab", "ann", "Go");
    model.wait_for_count(2);
    service.signal(rustix::process::Signal::TERM);
    service.wait_for_log("stopping");
    gate.open();
    assert!(service.wait_for_exit().success());
    assert_eq!(model.count(), 2);
    assert!(
        service
            .home
            .read("agents/worker/agent/tasks.jsonl")
            .contains("completed")
    );
    service.restart();
    assert_eq!(service.wait_for_replies("lab", 1), ["It is 4."]);
}

#[test]
fn a_nearly_full_disk_refuses_new_work_clearly_and_damages_nothing() {
    let model = FakeModel::start(|request| Answer::text(format!("{} messages", request.messages.len())));
    let team = Team::new(&model, &["boss"]);
    let service = team.serve();
    assert_eq!(service.ask("lab", "one"), "1 messages");
    service.reconfigure(&team.clone().set("store.minFreeMb", json!(1u64 << 40)));
    let refusal = service
        .post("/api/v1/rooms/lab/messages", json!({"sender": "ann", "text": "two"}))
        .expect(507);
    assert!(refusal.to_string().contains("disk is nearly full"), "{refusal}");
    assert_eq!(service.ask("lab", "/stop"), "Nothing is running.");
    service.reconfigure(&team);
    assert_eq!(service.ask("lab", "three"), "3 messages");
}

#[test]
fn a_write_that_fails_stops_the_process_with_its_reason_and_the_next_start_works() {
    let model = FakeModel::start(|_| Answer::text("Here."));
    let home = Team::new(&model, &["boss"]).write();
    // A limit on the size of files stands in for a full disk.
    let mut limited = std::process::Command::new("/bin/sh");
    limited.args([
        "-c",
        "trap '' XFSZ; ulimit -f 200; exec \"$@\"",
        "sh",
        env!("CARGO_BIN_EXE_clawcrew"),
    ]);
    limited
        .args(["send", &"x".repeat(110_000)])
        .env_clear()
        .env("CLAWCREW_CONFIG", home.path("openclaw.json"));
    let said = Ran::from(limited.env("HOME", home.root()).output().unwrap()).failed(1);
    assert!(
        said.contains("If the disk is full") && !said.contains("a bug"),
        "{said}"
    );
    assert_eq!(home.run(&["send", "Again"]).ok().trim(), "Here.");
}

/// Each message becomes two tasks, one of which writes a file and asks a third agent.
fn busy_model() -> FakeModel {
    let mut rng = fastrand::Rng::with_seed(1);
    FakeModel::start(move |request| {
        let name = request.last_user().split(['<', '>']).nth(1).unwrap_or_default();
        let answer = match (request.model.as_str(), request.is_results()) {
            ("boss", false) => Answer::spawn("lead", &format!("<{name}>")).and_spawn("helper", &format!("<{name}>")),
            ("boss", true) => Answer::text(format!("{name} {}", request.last().matches(": completed").count())),
            ("lead", false) if request.tool_result().is_none() => {
                Answer::call("write", json!({"path": name, "content": name}))
            }
            ("lead", false) => Answer::spawn("helper", &format!("<{name}> again")),
            _ => Answer::report("completed", &format!("<{name}>")),
        };
        answer.delay(Duration::from_millis(rng.u64(..8)))
    })
}

/// `KILLS=200` makes it a long run.
#[test]
fn a_service_that_is_killed_again_and_again_under_load_loses_nothing_and_repeats_nothing() {
    const ROOMS: usize = 6;
    const CALLS_A_MESSAGE: usize = 7;
    let kills = std::env::var("KILLS").map_or(5, |kills| kills.parse().unwrap());
    let model = busy_model().unrecorded();
    let team = Team::new(&model, &["boss", "lead", "helper"]).allow("lead", &["helper"]);
    let mut service = team
        .set("gateway.auth.token", json!("a-token-for-this-test"))
        .set("agents.defaults.maxConcurrent", json!(8))
        .serve();
    let (url, done, acked) = (
        Mutex::new(service.url.clone()),
        AtomicBool::new(false),
        AtomicUsize::new(0),
    );
    let sent: Vec<usize> = std::thread::scope(|scope| {
        let send_all = |room: usize| {
            let (client, mut sent) = (client(), 0);
            let call = |method, query: &str| {
                Call::new(
                    &client,
                    method,
                    &format!("{}/api/v1/rooms/r{room}/messages{query}", url.lock()),
                )
                .header("authorization", "Bearer a-token-for-this-test")
            };
            while !done.load(SeqCst) {
                let name = format!("m{room}-{sent}");
                // As a platform does, it sends the same id until that is acknowledged.
                let seq = wait_for("an ack", || {
                    let reply = call("POST", "")
                        .json(&json!({"id": name, "sender": "ann", "text": format!("<{name}>")}))
                        .start()
                        .wait()
                        .ok()?;
                    Some(reply.expect(202)["seq"].as_u64().unwrap())
                });
                sent += 1;
                acked.fetch_add(1, SeqCst);
                if sent % 2 == 0 {
                    wait_until("an answer", || {
                        call("GET", &format!("?after={seq}"))
                            .start()
                            .wait()
                            .is_ok_and(|it| it.text().contains(&format!("{name} ")))
                    });
                }
            }
            sent
        };
        let senders: Vec<_> = (0..ROOMS).map(|room| scope.spawn(move || send_all(room))).collect();
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..kills {
            // Every run gets some way, or turns would rightly be given up as poison.
            let (calls, acks) = (model.count() + rng.usize(25..50), acked.load(SeqCst));
            wait_until("progress", || model.count() >= calls && acked.load(SeqCst) > acks);
            std::thread::sleep(Duration::from_micros(rng.u64(..5000)));
            service.restart();
            url.lock().clone_from(&service.url);
        }
        done.store(true, SeqCst);
        senders.into_iter().map(|sender| sender.join().unwrap()).collect()
    });
    service.wait_until_idle();

    for (room, sent) in sent.iter().enumerate() {
        let names: Vec<String> = (0..*sent).map(|n| format!("m{room}-{n}")).collect();
        let room = format!("r{room}");
        assert_eq!(
            service.texts(&room, "user"),
            names.iter().map(|name| format!("<{name}>")).collect::<Vec<_>>()
        );
        let mut replies = service.texts(&room, "reply");
        replies.sort_by_key(|reply| names.iter().position(|name| reply.starts_with(&format!("{name} "))));
        assert_eq!(
            replies,
            names.iter().map(|name| format!("{name} 2")).collect::<Vec<_>>()
        );
        assert_eq!(
            service.texts(&room, "notice").len(),
            sent * 6,
            "each of three tasks starts once and ends once"
        );
    }
    let messages: usize = sent.iter().sum();
    let mut states: HashMap<String, usize> = HashMap::new();
    service
        .tasks()
        .iter()
        .for_each(|task| *states.entry(task["state"].as_str().unwrap().into()).or_default() += 1);
    assert_eq!(states, [("completed".into(), (messages * 3).min(10_000))].into());
    let repeated = model.count() - messages * CALLS_A_MESSAGE;
    assert!(
        repeated <= kills * 8,
        "{repeated} calls were made again, more than can have been in flight"
    );
    println!(
        "{kills} kills, {messages} messages, {} tasks, {repeated} calls in flight made again",
        messages * 3
    );
}
