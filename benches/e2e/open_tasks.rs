//! 10,000 open tasks whose specialists' model hangs.

use crate::{
    Row, Size,
    load::Cost,
    measure::{peak_mb, settle, timed},
    support::service::wait_until,
    team::Crew,
};

/// The most that one session may have open by default.
const TASKS_A_ROOM: usize = 20;

pub fn run(size: Size) -> Vec<Row> {
    let rooms = size.pick(500, 3);
    let crew = Crew::new();
    let mut service = crew.home.serve();
    crew.hang_specialists(true);
    for room in 0..rooms {
        service.say(&format!("room-{room}"), "ann", &format!("Delegate {TASKS_A_ROOM}"));
    }
    let tasks = rooms * TASKS_A_ROOM;
    wait_until("the tasks to be open", || {
        service.get("/api/v1/status")["openTasks"] == tasks
    });

    let mut rows = vec![Row::new("Open tasks", tasks as f64, "")];
    rows.extend(Cost::against_empty(&service, size));
    service.kill();
    let calls = crew.model.count();
    let resumed = timed(|| {
        service.restart();
        crew.model.wait_for_count(calls + 1);
    });
    settle(&service);
    assert_eq!(service.get("/api/v1/status")["openTasks"], tasks);
    rows.push(Row::new("Restart after kill -9 until a task calls its model", resumed, "ms").at_most(1000.0));
    rows.push(Row::new("Memory at its peak, after the restart", peak_mb(&service), "MB").at_most(150.0));
    rows
}
