//! Workers, NATS and the service die in turn, and every task still settles once.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::json;

use crate::{
    Crew, exec, hand_back,
    machines::{Process, remote_agent, wait_for_workers},
    support::{
        model::{Answer, Gate},
        service::wait_until,
    },
    write,
};

/// Each task makes its artifact in two steps, and waits at its round's gate between them.
#[derive(Clone, Default)]
struct Rounds(Arc<Mutex<HashMap<String, Gate>>>);

impl Rounds {
    fn gate(&self, round: &str) -> Gate {
        self.0.lock().entry(round.into()).or_insert_with(Gate::new).clone()
    }

    fn crew(&self) -> Crew {
        let rounds = self.clone();
        Crew::start(move |request| {
            let name = request.last_user().lines().last().unwrap();
            match request.tool_results().len() {
                0 => write(&format!("{name}.txt"), &format!("{name} began\n")),
                1 => {
                    exec(&format!("echo and ended >> {name}.txt")).after(&rounds.gate(name.split_once('-').unwrap().0))
                }
                _ => hand_back(&format!("{name}.txt")),
            }
        })
    }

    /// Brings four tasks to their gate, lets `fault` happen, and sees them through.
    fn run(&self, crew: &mut Crew, round: &str, fault: impl FnOnce(&mut Crew)) {
        let names = Vec::from_iter((0..4).map(|task| format!("{round}-{task}")));
        names.iter().for_each(|name| drop(crew.service.say(name, "ann", name)));
        for name in &names {
            crew.model
                .wait_for(|request| request.tool_result().is_some() && request.last_user().ends_with(name));
        }
        fault(crew);
        self.gate(round).open();
        crew.service.wait_until_idle();
        for name in &names {
            let tasks = Vec::from_iter(crew.service.tasks().into_iter().filter(|task| task["task"] == *name));
            assert_eq!(
                (tasks.len(), &tasks[0]["state"]),
                (1, &json!("completed")),
                "{tasks:#?}"
            );
            assert_eq!(
                String::from_utf8(crew.artifact(&tasks[0])).unwrap(),
                format!("{name} began\nand ended\n")
            );
            assert_eq!(crew.service.texts(name, "reply").len(), 1);
            let ends = crew
                .service
                .texts(name, "notice")
                .into_iter()
                .filter(|text| text.contains("completed"));
            assert_eq!(ends.count(), 1);
            let calls = crew
                .model
                .requests()
                .into_iter()
                .filter(|it| it.is_task() && it.last().ends_with(name));
            assert_eq!(calls.count(), 1, "a journaled step was made again");
        }
    }
}

fn calls_of(crew: &Crew, round: &str) -> usize {
    crew.model
        .requests()
        .iter()
        .filter(|request| request.model != "boss" && request.contains(round))
        .count()
}

#[test]
fn a_worker_then_nats_then_the_service_are_killed_and_a_worker_sleeps_past_its_lease() {
    let rounds = Rounds::default();
    let mut crew = rounds.crew();
    let (mut one, two) = (crew.worker("one"), crew.worker("two"));
    rounds.run(&mut crew, "killed", |crew| {
        assert_eq!(remote_agent(&crew.service)["workers"][0]["turns"], 2);
        one.kill();
    });
    let status = crew.service.run(&["tasks", "list", "--json"]).ok();
    assert!(
        status.contains("the worker one fell silent") || status.contains("its worker fell silent"),
        "{status}"
    );
    let one = Process::worker(&one.home, "builder", "one");
    wait_for_workers(&crew.service, 2);

    // The steps end while nobody listens, and NATS comes back with an empty disk.
    rounds.run(&mut crew, "unlinked", |crew| {
        crew.nats.process.kill();
        rounds.gate("unlinked").open();
        one.wait_for_log("waiting: the service does not answer");
        std::fs::remove_dir_all(crew.nats.process.home.path("jetstream")).unwrap();
        crew.nats.restart();
    });
    assert_eq!(calls_of(&crew, "unlinked-"), 4 * 3);
    wait_for_workers(&crew.service, 2);

    rounds.run(&mut crew, "orphaned", |crew| {
        crew.service.kill();
        rounds.gate("orphaned").open();
        crew.model.wait_for_open(0);
        crew.service.restart();
    });
    assert_eq!(calls_of(&crew, "orphaned-"), 4 * 3);
    wait_for_workers(&crew.service, 2);

    // It wakes with its model's answers in hand, while the other worker is in the middle of the same turns.
    rounds.run(&mut crew, "asleep", |crew| {
        two.signal(Signal::STOP);
        wait_until("the other worker to resume its turns", || {
            calls_of(crew, "asleep-") == 4 * 2 + 2
        });
        rounds.gate("asleep").open();
        two.signal(Signal::CONT);
    });
    wait_for_workers(&crew.service, 2);
    for file in (0..4).map(|task| format!("work/asleep-{task}.txt")) {
        assert!(!two.home.read(&file).contains("ended") && one.home.read(&file).contains("ended"));
    }
}

#[test]
fn a_command_in_flight_on_a_dead_worker_is_not_run_again() {
    let crew = Crew::start(|request| {
        request
            .tool_result()
            .map_or_else(|| exec("touch ran; sleep 100"), Answer::text)
    });
    let mut one = crew.worker("one");
    let accepted = crew.service.say("lab", "ann", "Go");
    wait_until("the command to start", || one.home.path("work/ran").exists());
    let two = crew.worker("two");
    one.kill();
    assert!(
        crew.service.wait_for_request(&accepted)["answer"]
            .as_str()
            .unwrap()
            .contains("outcome unknown")
    );
    assert!(!two.home.path("work/ran").exists());
}

#[test]
fn a_stopped_worker_finishes_its_step_and_hands_the_turn_on() {
    let crew = Crew::start(|request| match request.tool_result() {
        None => exec("touch .started; until [ -e .go ]; do sleep 0.05; done; echo whole > out.txt"),
        Some(_) => hand_back("out.txt"),
    });
    let mut one = crew.worker("one");
    crew.service.say("lab", "ann", "Go");
    wait_until("the command to start", || one.home.path("work/.started").exists());
    let _two = crew.worker("two");
    one.signal(Signal::TERM);
    one.wait_for_log("stopping");
    one.home.write("work/.go", "");
    assert!(one.wait_for_exit().success());
    let task = crew.ended("t1");
    assert_eq!(crew.artifact(&task), b"whole\n");
    assert!(
        task["timeline"]
            .as_array()
            .unwrap()
            .iter()
            .all(|mark| mark["kind"] != "restart"),
        "{task:#}"
    );
    assert_eq!(["one", "two"].map(|name| crew.model.requests_to(name).len()), [1, 1]);
}

#[test]
fn with_no_worker_a_task_waits_visibly_for_one_or_for_its_deadline() {
    let crew = Crew::start(|_| Answer::report("completed", "Done."));
    crew.service.say("patient", "ann", "Go");
    crew.service
        .wait_for_notice("patient", "t1 waits for a worker of builder");
    let status = crew.service.run(&["status"]).ok();
    assert!(
        status.contains("builder: no worker is online") && status.contains("1 turn waiting"),
        "{status}"
    );
    crew.service.reconfigure(
        &crew
            .team
            .clone()
            .set("agents.defaults.subagents.runTimeoutSeconds", json!(1)),
    );
    assert!(crew.service.ask("hasty", "Go").contains("timed_out"));
    let _worker = crew.worker("one");
    assert_eq!(crew.ended("t1")["state"], "completed");
}

#[test]
fn the_service_and_a_worker_may_start_before_nats() {
    let mut crew = Crew::start(|_| Answer::report("completed", "Done."));
    crew.nats.process.kill();
    crew.service.restart();
    let worker = Process::worker(&crew.config_of("one").write(), "builder", "one");
    worker.wait_for_log("cannot be reached");
    assert_eq!(crew.service.ask("lab", "@helper Hello"), "Done.");
    crew.service.say("lab", "ann", "Go");
    assert!(
        crew.service
            .wait_for_notice("lab", "waits for a worker")
            .contains("cannot be reached")
    );
    crew.nats.restart();
    assert_eq!(crew.ended("t1")["state"], "completed");
}

#[test]
fn a_worker_that_comes_back_with_an_empty_workspace_gets_its_files_again() {
    let rounds = Rounds::default();
    let mut crew = rounds.crew();
    let mut one = crew.worker("one");
    rounds.run(&mut crew, "wiped", |_| {
        one.kill();
        std::fs::remove_dir_all(one.home.path("work")).unwrap();
        one = Process::worker(&one.home, "builder", "one");
    });
}
