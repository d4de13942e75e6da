//! Routing among many bindings. One decision is far too short to see through a socket, so it is timed in this process.

use std::hint::black_box;

use clawcrew::{
    config::{Config, Env},
    domain::{Address, Inbound, PeerKind, Sender},
    routing,
};
use serde_json::json;

use crate::{
    Row, Size,
    measure::{median, timed},
    support::service::Home,
};

const AGENTS: usize = 200;

pub fn run(size: Size) -> Vec<Row> {
    let count = size.pick(10_000, 400);
    let agents: Vec<_> = (0..AGENTS)
        .map(|n| json!({"id": format!("agent-{n}"), "model": "ollama/any"}))
        .collect();
    let binding = |n: usize| {
        let terms = json!({"channel": "feishu", "peer": {"kind": "group", "id": format!("oc_{n}")}});
        json!({"agentId": format!("agent-{}", n % AGENTS), "match": terms})
    };
    let bindings: Vec<_> = (0..count).map(binding).collect();
    let channels = json!({"feishu": {"appId": "cli_bench", "appSecret": "never used"}});
    let home = Home::empty();
    home.write(
        "openclaw.json",
        json!({"agents": {"list": agents}, "channels": channels, "bindings": bindings}).to_string(),
    );

    let load = || Config::load(&home.path("openclaw.json"), &Env::default()).unwrap();
    let loading = median((0..size.pick(9, 1)).map(|_| timed(|| drop(load()))));
    let config = load();
    let decisions = (0..count).map(|n| {
        let address = Address::new("feishu", "default", PeerKind::Group, &format!("oc_{n}"));
        let inbound = Inbound {
            mentioned: true,
            ..Inbound::new(address, Sender::named("ou_1"), "@agent-199 hello")
        };
        timed(|| {
            let route = routing::route(&config, &inbound);
            assert_eq!(route.agent, config.agents[n % AGENTS].id);
            black_box((
                routing::parse(&config, &inbound.text),
                routing::session_key(&config, &route.agent, &inbound.address),
            ));
        })
    });
    vec![
        Row::new(
            format!("Route one message among {count} bindings"),
            median(decisions) * 1e3,
            "µs",
        )
        .at_most(1000.0),
        Row::new(
            format!("Load a config of {AGENTS} agents and {count} bindings"),
            loading,
            "ms",
        ),
    ]
}
