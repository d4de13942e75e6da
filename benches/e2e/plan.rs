//! A chain of 200 steps that one reply lays out, against one of 20.

use std::{sync::mpsc, time::Instant};

use serde_json::json;

use crate::{
    Row, Size,
    measure::{mean_ms, median, ms, peak_mb, settle},
    support::model::Answer,
    team::{COORDINATOR, Crew, ask},
};

fn chain(steps: usize) -> Answer {
    (0..steps).fold(Answer::text(""), |answer, step| {
        let after = Vec::from_iter(step.checked_sub(1).map(|before| format!("step {before}")));
        let label = format!("step {step}");
        let arguments = json!({"agentId": "researcher", "task": "Add 2 to the sum.", "label": label, "after": after});
        answer.and_call("sessions_spawn", arguments)
    })
}

pub fn run(size: Size) -> Vec<Row> {
    let steps = size.pick(200, 20);
    let rounds = size.pick(9, 1);
    let (called, step_calls) = mpsc::channel();
    let crew = Crew::scripted(move |request| {
        if request.model != COORDINATOR {
            _ = called.send(Instant::now());
        }
        Some(chain(request.last().split_once("Plan ")?.1.parse().ok()?))
    });
    let crew = crew.configured(|team| team.set("budgets.request.modelCalls", json!(2 * steps)));
    let service = crew.home.serve();
    let plan = |steps, rounds| {
        mean_ms(rounds, |round| {
            ask(&service, &format!("{steps}-{round}"), &format!("Plan {steps}"))
        })
    };

    let idle_cpu = settle(&service);
    let usual = plan(steps / 10, rounds * 10);
    let cpu = settle(&service);
    let usual_cpu = (cpu - idle_cpu) / (rounds * 10 + 1) as f64;

    let calls = crew.model.count();
    step_calls.try_iter().for_each(drop);
    let large = plan(steps, rounds);
    let large_cpu = (settle(&service) - cpu) / (rounds + 1) as f64;
    let calls = (crew.model.count() - calls) as f64 / (rounds + 1) as f64;
    // The model answers at once, so this is all the time between a step's report and the next one's model call.
    let times = Vec::from_iter(step_calls.try_iter());
    let gaps = times
        .chunks(steps)
        .flat_map(|plan| plan.windows(2))
        .map(|pair| ms(pair[1] - pair[0]));

    let tenfold =
        |what: &str, ratio| Row::new(format!("{what}, against a tenth of the size"), ratio, "×").at_most(12.0);
    vec![
        Row::new(format!("Request until the final answer, {steps} steps"), large, "ms"),
        tenfold("The same", large / usual),
        Row::new("Model calls", calls, "").at_most(steps as f64 + 2.0),
        Row::new("From one step's model call to the next step's", median(gaps), "ms").at_most(5.0),
        Row::new("The service's CPU a step", large_cpu / steps as f64, "ms"),
        tenfold("The service's CPU", large_cpu / usual_cpu),
        Row::new("Memory at its peak", peak_mb(&service), "MB").at_most(150.0),
    ]
}
