//! A team of 200 agents against one of 20. The coordinator may delegate to all of them.

use serde_json::json;

use crate::{
    Row, Size,
    measure::{median, median_ms, resident_mb, settle, timed},
    support::model::Answer,
    team::{COORDINATOR, Crew, QUESTION, ask},
};

pub fn run(size: Size) -> Vec<Row> {
    let agents = size.pick(200, 10);
    let ((usual, _), (large, memory)) = (times(agents / 10, size), times(agents, size));
    let mut rows = vec![Row::new(
        format!("Memory, {agents} agents that have each done a task"),
        memory,
        "MB",
    )];
    for ((what, usual), (_, large)) in usual.into_iter().zip(large) {
        rows.push(Row::new(format!("{what}, {agents} agents"), large, "ms"));
        rows.push(Row::tenfold(what, usual, large));
    }
    rows
}

fn times(agents: usize, size: Size) -> ([(&'static str, f64); 5], f64) {
    let ids: Vec<String> = (0..agents).map(|number| format!("agent-{number}")).collect();
    let crew = Crew::scripted(|request| Some(Answer::spawn(request.last().split_once("Call ")?.1, "Add 2 and 2.")));
    let crew = crew.configured(|team| {
        ids.iter().fold(team.allow(COORDINATOR, &["*"]), |team, id| {
            team.agent(id, "model", json!("fake/writer"))
                .agent(id, "description", json!("Adds small numbers"))
        })
    });
    for id in &ids {
        crew.home
            .write(&format!("workspaces/{id}/AGENTS.md"), format!("You are {id}.\n"));
    }
    let rounds = size.pick(7, 1);
    let check = median_ms(rounds, |_| _ = crew.home.run(&["check"]).ok());
    let mut service = crew.home.serve();
    let start = median((0..rounds).map(|_| {
        service.terminate();
        timed(|| {
            service.restart();
            ask(&service, "first", QUESTION);
        })
    }));
    let turn = median_ms(size.pick(201, 1), |round| {
        ask(&service, &format!("turn-{round}"), QUESTION)
    });
    let delegation = median_ms(agents, |at| ask(&service, &ids[at], &format!("Call {}", ids[at])));
    let list = median_ms(rounds, |_| _ = service.run(&["agents", "list"]).ok());
    settle(&service);
    let times = [
        ("`check`", check),
        ("Start until the first reply", start),
        ("A turn", turn),
        ("A delegation", delegation),
        ("`agents list`", list),
    ];
    (times, resident_mb(&service))
}
