//! A team's delegation while one guest floods the service with messages and with tasks that never end.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use serde_json::json;

use crate::{
    Row, Size,
    measure::median_ms,
    support::{
        chat::{Chat, FakeChat, Platform, Said, Who, telegram::Telegram},
        model::Answer,
        service::wait_until,
    },
    team::{COORDINATOR, Crew, ask},
};

const FLOOD: &str = "Flood";
/// Between the guest's messages. It is far quicker than a platform lets anybody write.
const PAUSE: Duration = Duration::from_millis(10);

pub fn run(size: Size) -> Vec<Row> {
    let chat = FakeChat::<Telegram>::start();
    // The guest's tasks go to the specialist that the team needs.
    let crew = Crew::scripted(|request| match request.last().contains(FLOOD) {
        true if request.model == COORDINATOR => Some((0..20).fold(Answer::text(""), |answer, task| {
            answer.and_spawn("researcher", &format!("{FLOOD} {} {task}", request.index))
        })),
        true => Some(Answer::hang()),
        false => None,
    });
    let crew = crew.configured(|team| {
        team.set("channels.telegram", chat.platform.account(0))
            .set("channels.telegram.dmPolicy", json!("open"))
            .set("channels.telegram.allowFrom", json!(["*"]))
            .set("agents.defaults.subagents.maxChildrenPerAgent", json!(200))
    });
    let service = crew.home.serve();
    chat.wait("the connection", |log| (log.open[0] > 0).then_some(()));
    let rounds = size.pick(501, 2);
    let delegation = |name: &str| median_ms(rounds, |round| ask(&service, &format!("{name}-{round}"), "Delegate 1"));
    let usual = delegation("usual");
    let over = AtomicBool::new(false);
    let flooded = thread::scope(|scope| {
        scope.spawn(|| {
            while !over.load(Ordering::Relaxed) {
                chat.say(Said::new(Chat::Direct(2), Who::Person(2), FLOOD));
                thread::sleep(PAUSE);
            }
        });
        wait_until("the guest's backlog", || {
            service.get("/api/v1/status")["openTasks"].as_u64() >= Some(100)
        });
        let flooded = delegation("flooded");
        over.store(true, Ordering::Relaxed);
        flooded
    });
    vec![
        Row::new("A team's delegation", usual, "ms"),
        Row::new("The same while one guest floods", flooded, "ms"),
        Row::new("Flooded, as a multiple of the usual time", flooded / usual, "").at_most(2.0),
    ]
}
