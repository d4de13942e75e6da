//! Many busy Feishu groups: how long the platform waits for an ack, which comes only after a sync.

use std::{
    thread,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{
    Row, Size,
    measure::{median, ms, peak_mb},
    support::chat::{Chat, FakeChat, Platform, Said, Who, feishu::Feishu},
    team::{COORDINATOR, Crew},
};

/// Of each group's messages, one in this many asks the bot. The others become context.
const ASKING: u64 = 5;

pub fn run(size: Size) -> Vec<Row> {
    let (groups, seconds) = (size.pick(200, 5) as u64, size.pick(10, 1) as u64);
    let chat = FakeChat::<Feishu>::start();
    let bind = |group| json!({"agentId": COORDINATOR, "match": {"channel": "feishu", "peer": Feishu::group_match(group)["peer"]}});
    let crew = Crew::new().configured(|team| {
        team.set("channels.feishu", chat.platform.account(0))
            .set("bindings", (0..groups).map(bind).collect())
    });
    let service = crew.home.serve();
    chat.wait("the connection", |log| (log.open[0] == 1).then_some(()));

    let say = |group: u64, asks: bool| {
        let said = Said::new(
            Chat::Group(group),
            Who::Person(group),
            "What is 2 and 2? 二加二是多少？",
        );
        (Instant::now(), chat.say(if asks { said.to(Who::Bot(0)) } else { said }))
    };
    let ack_times = |sent: Vec<(Instant, u64)>| {
        let mut times: Vec<f64> = sent
            .iter()
            .map(|(at, id)| ms(chat.wait("an ack", |log| log.acked.get(&(0, *id)).copied()) - *at))
            .collect();
        times.sort_by(f64::total_cmp);
        times
    };
    let began = Instant::now();
    let paced = (0..groups * seconds).map(|number| {
        thread::sleep((Duration::from_secs(number) / groups as u32).saturating_sub(began.elapsed()));
        say(number % groups, (number + number / groups).is_multiple_of(ASKING))
    });
    let steady = ack_times(paced.collect());
    let burst = ack_times((0..groups).map(|group| say(group, true)).collect());
    let answers = (groups * seconds / ASKING + groups) as usize;
    chat.wait("every answer", |log| (log.attempts.len() == answers).then_some(()));
    vec![
        Row::new(
            format!("Ack, {groups} groups with a message a second each: median"),
            median(steady.clone()),
            "ms",
        ),
        Row::new("The same: 99th percentile", steady[steady.len() * 99 / 100], "ms").at_most(50.0),
        Row::new("The same: slowest", steady[steady.len() - 1], "ms"),
        Row::new(
            "Ack, all groups ask at the same moment: slowest",
            burst[burst.len() - 1],
            "ms",
        )
        .at_most(50.0),
        Row::new("Memory at its peak", peak_mb(&service), "MB"),
    ]
}
