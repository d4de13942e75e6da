//! Search over a million messages in one chat, half of them in Chinese.
//!
//! They are written straight into the archive, where all but the last month of such a history would be. A search reads
//! only the index, wherever its messages came from.

use std::fs::File;

use clawcrew::{
    domain::*,
    store::{
        Archive, Batch, Store,
        tables::{CHATS, COUNTERS, Counters, MESSAGES, REQUESTS},
    },
};
use serde_json::json;

use crate::{
    Row, Size,
    measure::{median, median_ms, resident_mb, settle, timed},
    support::service::{Home, wait_until},
    team::{COORDINATOR, Crew},
};

const ROOM: &str = "shop";
/// Requests that are added to the archive at once.
const GROUP: u64 = 20_000;
const ENGLISH: &str = "budget keyword listing margin supplier refund review coupon shipment forecast poster banner";
const CHINESE: &str = "预算 关键词 链接 利润 供应商 退款 评论 优惠券 发货 预测 海报 横幅";
/// Every message in its language holds the common ones, and one exchange the rare ones.
const QUERIES: [(&str, &str); 4] = [
    ("common English words", "the client approved the spring sale"),
    ("a rare English word", "B0C42 client"),
    ("common Chinese words", "客户确认了春季促销"),
    ("a rare Chinese word", "订单43 促销"),
];

pub fn run(size: Size) -> Vec<Row> {
    let messages = size.pick(1_000_000, 2000);
    let (tenth, full) = (measure(messages / 10, size), measure(messages, size));
    let mut rows = vec![
        Row::new(
            format!("Making the index of {messages} messages"),
            full.making / 1e3,
            "s",
        ),
        Row::tenfold("Making the index", tenth.making, full.making),
        Row::new("The first search after a start", full.first, "ms"),
        Row::new("A search that first indexes a new exchange", full.fresh, "ms").at_most(100.0),
        Row::new("Idle memory after these searches", full.idle, "MB"),
    ];
    let total = |times: &Times| times.searches.iter().map(|(_, ms)| ms).sum();
    rows.push(Row::tenfold("All searches", total(&tenth), total(&full)));
    rows.extend(
        full.searches
            .into_iter()
            .map(|(what, ms)| Row::new(what, ms, "ms").at_most(100.0)),
    );
    rows
}

struct Times {
    making: f64,
    first: f64,
    fresh: f64,
    idle: f64,
    searches: Vec<(String, f64)>,
}

fn measure(messages: usize, size: Size) -> Times {
    let crew = Crew::new();
    seed(&crew.home, messages as u64 / 2);
    let making = timed(|| assert!(crew.home.run(&["search", "B0C42"]).ok().contains("r42")));
    let service = crew.home.serve();
    let route = |words: &str| {
        let words: String = url::form_urlencoded::byte_serialize(words.as_bytes()).collect();
        assert!(!service.list(&format!("/api/v1/search?q={words}")).is_empty());
    };
    let tool = |words: &str| {
        let call = json!({"tool": "memory_search", "sessionKey": session(), "args": {"query": words}});
        assert!(service.post("/tools/invoke", call).text().contains("from ann"));
    };
    let (first, rounds) = (timed(|| route("client")), size.pick(15, 1));
    let fresh = median((0..rounds).map(|_| {
        service.ask(ROOM, "Good morning");
        timed(|| tool("spring sale"))
    }));
    let mut searches = Vec::new();
    for (what, words) in QUERIES {
        searches.push((format!("The route, {what}"), median_ms(rounds, |_| route(words))));
        searches.push((format!("memory_search, {what}"), median_ms(rounds, |_| tool(words))));
    }
    settle(&service);
    Times {
        making,
        first,
        fresh,
        idle: resident_mb(&service),
        searches,
    }
}

fn session() -> SessionKey {
    SessionKey::new(&COORDINATOR.into(), format_args!("web:group:{ROOM}"))
}

fn seed(home: &Home, requests: u64) {
    let (room, now, mut random) = (Address::room(ROOM), Timestamp::now(), fastrand::Rng::with_seed(1));
    let words = [ENGLISH, CHINESE].map(|words| Vec::from_iter(words.split(' ')));
    let (store, mut lines) = (Store::open(&home.path("store")).unwrap(), Vec::new());
    for number in 1..=requests {
        let (id, at) = (
            RequestId(number),
            now - jiff::SignedDuration::from_mins((requests - number) as i64),
        );
        let origin = Origin::operator(room.clone(), false);
        lines.push(REQUESTS.line(&id, &Request::new(id, origin, String::new(), session(), at)));
        let speakers = [(MessageKind::User, "ann"), (MessageKind::Reply, COORDINATOR)];
        for ((kind, sender), seq) in speakers.into_iter().zip(2 * number - 1..) {
            let words = &words[number as usize % 2];
            let some = Vec::from_iter((0..5).map(|_| words[random.usize(..words.len())]));
            let text = match number % 2 {
                0 => format!(
                    "The client approved the spring sale of B0C{number}: see to its {}.",
                    some.join(", ")
                ),
                _ => format!("客户确认了春季促销的订单{number}，请跟进{}。", some.join("和")),
            };
            let message = json!({"seq": seq, "at": at, "kind": kind, "sender": sender, "text": text, "request": id});
            lines.push(MESSAGES.line(&(room.clone(), seq), &serde_json::from_value(message).unwrap()));
        }
        if number % GROUP == 0 || number == requests {
            Archive::new(&store, home.path("archive"))
                .add(&std::mem::take(&mut lines))
                .unwrap();
        }
    }
    let mut batch = Batch::new(&store);
    let chat: Chat =
        serde_json::from_value(json!({"address": room, "messages": 2 * requests, "updated": now})).unwrap();
    batch.put(&CHATS, &room, chat);
    batch.put(
        &COUNTERS,
        &(),
        Counters {
            request: requests,
            ..Counters::default()
        },
    );
    batch.commit().unwrap();
    drop((batch, store));
    wait_until("sled to let go of the store", || {
        File::open(home.path("store/db")).unwrap().try_lock().is_ok()
    });
}
