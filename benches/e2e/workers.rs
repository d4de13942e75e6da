//! Remote agents, with `nats-server`, the workers and the service all on this machine.

use std::{thread, time::Duration};

use serde_json::json;

use crate::{
    Row, Size,
    machines::{Nats, Process, wait_for_workers},
    measure::{median, settle, timed},
    support::{
        model::{Answer, FakeModel},
        service::{Service, Team},
    },
    team::{ANSWER, ask},
};

/// Tasks that the coordinator starts with one reply, under load.
const FAN_OUT: usize = 16;

pub fn run(size: Size) -> Vec<Row> {
    if !Nats::is_installed() {
        eprintln!("workers: skipped, because nats-server is not on the PATH");
        return Vec::new();
    }
    let one_task = |workers| {
        let crew = Crew::new(Duration::ZERO, workers, 32);
        median((0..size.pick(201, 2)).map(|round| timed(|| ask(&crew.service, &round.to_string(), "Delegate 1"))))
    };
    let (local, remote) = (one_task(0), one_task(1));
    let slow = |workers| Crew::new(Duration::from_millis(200), workers, 2).rate(4, size.pick(workers, 1));
    let (one, four) = (slow(1), slow(4));
    let crew = Crew::new(Duration::ZERO, 4, 32);
    let (rounds, before) = (size.pick(25, 1), settle(&crew.service));
    let most = crew.rate(8, rounds);
    let cpu = (settle(&crew.service) - before) / (8 * rounds * FAN_OUT) as f64;
    vec![
        Row::new("Request until the final answer, one remote task", remote, "ms"),
        Row::new("What the task's being remote adds", remote - local, "ms").at_most(10.0),
        Row::new("Tasks a second, 200 ms model, one worker with 2 slots", one, ""),
        Row::new("Four such workers against one", four / one, "×").at_least(3.5),
        Row::new("Remote tasks a second on one ledger, instant model", most, ""),
        Row::new("The service's CPU a remote task", cpu, "ms"),
    ]
}

struct Crew {
    service: Service,
    _workers: Vec<Process>,
    _nats: Nats,
    _model: FakeModel,
}

impl Crew {
    /// With no workers the specialist is local. Its model takes `delay`.
    fn new(delay: Duration, workers: usize, slots: usize) -> Self {
        let model = FakeModel::start(move |request| match request.last().split_once("Delegate ") {
            _ if request.model == "builder" => Answer::report("completed", "The sum is 4.").delay(delay),
            Some((_, count)) => (0..count.parse().unwrap()).fold(Answer::text(""), |answer, task: usize| {
                answer.and_spawn("builder", &format!("Sum {task}"))
            }),
            None => Answer::text(ANSWER),
        });
        let (model, nats) = (
            model.unrecorded(),
            Nats::with("jetstream { store_dir: \"./jetstream\" }"),
        );
        let team = Team::new(&model, &["main", "builder"]).set("nats.url", json!(nats.url()));
        let service = team.clone().agent("builder", "remote", json!(workers > 0)).serve();
        let team = team.set("agents.defaults.maxConcurrent", json!(slots));
        let started = Vec::from_iter((0..workers).map(|at| Process::worker(&team.write(), "builder", &at.to_string())));
        if workers > 0 {
            wait_for_workers(&service, workers);
        }
        Self {
            service,
            _workers: started,
            _nats: nats,
            _model: model,
        }
    }

    /// Tasks a second, while each of several conversations fans out again and again.
    fn rate(&self, conversations: usize, rounds: usize) -> f64 {
        let (service, text) = (&self.service, &format!("Delegate {FAN_OUT}"));
        let took = timed(|| {
            thread::scope(|scope| {
                for at in 0..conversations {
                    scope.spawn(move || (0..rounds).for_each(|round| ask(service, &format!("{at}-{round}"), text)));
                }
            });
        });
        (conversations * rounds * FAN_OUT) as f64 / took * 1e3
    }
}
