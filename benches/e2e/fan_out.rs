//! One message that starts 200 tasks, against one that starts 20.

use serde_json::json;

use crate::{
    Row, Size,
    measure::{mean_ms, peak_mb, settle},
    team::{Crew, ask},
};

pub fn run(size: Size) -> Vec<Row> {
    let (tasks, rounds) = (size.pick(200, 10), size.pick(9, 1));
    let crew = Crew::new().configured(|team| {
        team.set("agents.defaults.subagents.maxChildrenPerAgent", json!(tasks))
            .set("budgets.request.modelCalls", json!(2 * tasks))
    });
    let service = crew.home.serve();
    let fan_out = |tasks, rounds| {
        mean_ms(rounds, |round| {
            ask(&service, &format!("{tasks}-{round}"), &format!("Delegate {tasks}"))
        })
    };
    let idle_ms = settle(&service);
    let usual = fan_out(tasks / 10, rounds * 10);
    let (calls, cpu_ms) = (crew.model.count(), settle(&service));
    let usual_cpu = (cpu_ms - idle_ms) / (rounds * 10 + 1) as f64;
    let (large, rounds) = (fan_out(tasks, rounds), rounds + 1);
    let calls = (crew.model.count() - calls) as f64 / rounds as f64;
    let large_cpu = (settle(&service) - cpu_ms) / rounds as f64;
    vec![
        Row::new(format!("Request until the final answer, {tasks} tasks"), large, "ms"),
        Row::tenfold("The same", usual, large),
        Row::new("Model calls", calls, "").at_most(tasks as f64 + 2.0),
        Row::new("The service's CPU a task", large_cpu / tasks as f64, "ms"),
        Row::tenfold("The service's CPU", usual_cpu, large_cpu),
        Row::new("Memory at its peak", peak_mb(&service), "MB").at_most(150.0),
    ]
}
