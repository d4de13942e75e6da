//! From the platform to an agent, in direct chats.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::mpsc,
    thread,
};

use serde_json::json;

use super::crew::*;
use crate::support::{
    chat::{Chat, Fault, Platform, Said, Who},
    model::{Answer, Gate},
};

pub fn a_message_is_acked_before_the_model_answers_and_work_is_shown<P: Platform>() {
    let gate = Gate::new();
    let held = gate.clone();
    let crew = Crew::<P>::start(move |request| echo(request).after(&held));
    let id = crew.write("你好 🦀");
    crew.wait_for_ack(id);
    crew.model.wait_for(|request| request.last_user() == "你好 🦀");
    crew.chat.wait("a sign of work", |log| {
        log.typing.contains(&(DIRECT, true)).then_some(())
    });
    assert!(crew.chat.log().posts(DIRECT).is_empty());
    gate.open();
    assert_eq!(crew.settle(DIRECT), ["main: 你好 🦀"]);
    assert_eq!(crew.model.count(), 2);
}

pub fn an_acked_message_survives_a_kill<P: Platform>() {
    let mut crew = Crew::<P>::start(|request| {
        if request.index == 0 {
            Answer::hang()
        } else {
            echo(request)
        }
    });
    let id = crew.write("remember me");
    crew.wait_for_ack(id);
    crew.model.wait_for(|_| true);
    crew.service.restart();
    crew.chat.wait_for_post(DIRECT, "remember me");
    assert_eq!(crew.settle(DIRECT), ["main: remember me"]);
}

pub fn a_repeat_is_handled_once_across_a_restart<P: Platform>() {
    let mut crew = Crew::<P>::start(echo);
    let id = crew.write("once");
    crew.chat.repeat(0, id);
    crew.chat.wait_for_post(DIRECT, "once");
    crew.wait_for_empty_outbox();
    crew.service.restart();
    crew.chat.repeat(0, id);
    assert_eq!(crew.settle(DIRECT), ["main: once"]);
    crew.write("once");
    assert_eq!(crew.settle(DIRECT), ["main: once", "main: once"]);
}

pub fn a_stranger_costs_nothing_until_paired<P: Platform>() {
    let crew = Crew::<P>::start(echo);
    let (chat, stranger) = (Chat::Direct(7), Who::Person(7));
    crew.chat.say(Said::new(chat, stranger, "let me in"));
    let offer = crew.chat.wait_for_post(chat, "pairing approve").text;
    crew.chat
        .say(Said::new(chat, stranger, "").with_file("bait.csv", "a,b"));
    crew.settle(DIRECT);
    assert_eq!((crew.model.count(), crew.chat.log().downloads), (1, 0));

    let waiting = crew.json(&["pairing", "list"]);
    let code = waiting[0]["code"].as_str().unwrap();
    assert!(
        offer.contains(code) && waiting[0]["senderId"] == P::person(7),
        "{offer} {waiting}"
    );
    assert!(
        crew.service
            .run(&["pairing", "approve", P::CHANNEL, "WRONG234"])
            .failed(1)
            .contains("nobody waits")
    );
    crew.json(&["pairing", "approve", P::CHANNEL, &code.to_lowercase()]);
    assert!(
        crew.service
            .run(&["pairing", "approve", code])
            .failed(1)
            .contains("nobody waits")
    );
    crew.chat.say(Said::new(chat, stranger, "thanks"));
    crew.chat.wait_for_post(chat, "main: thanks");
    assert_eq!(
        crew.chat.log().posts(chat).len(),
        3,
        "the code, the approval and the answer"
    );

    crew.json(&["pairing", "revoke", P::CHANNEL, &P::person(7)]);
    crew.chat.say(Said::new(chat, stranger, "and now"));
    crew.chat.wait("a new code", |log| {
        log.posts(chat)
            .get(3)
            .filter(|it| it.text.contains("pairing approve"))
            .cloned()
    });
}

pub fn a_picture_reaches_the_model<P: Platform>() {
    let crew = Crew::<P>::start(echo);
    crew.chat.say(Said::new(DIRECT, OWNER, "").with_file("shot.png", PNG));
    let request = crew.model.wait_for(|_| true);
    assert!(
        request.messages[0].images[0].starts_with("data:image/png;base64,iVBORw0KGgo"),
        "{:?}",
        request.messages
    );
}

pub fn a_file_over_the_limit_is_reported_to_the_agent<P: Platform>() {
    let crew = Crew::<P>::with(echo, |config| config["channels"][P::CHANNEL]["mediaMaxMb"] = 1.into());
    crew.chat
        .say(Said::new(DIRECT, OWNER, "").with_file("big.bin", vec![7; (1 << 20) + 4096]));
    let told = crew.model.wait_for(|_| true);
    assert!(
        told.last_user()
            .contains("big.bin could not be fetched: the file is larger than 1 MB"),
        "{}",
        told.last()
    );
}

pub fn a_broken_connection_is_made_again<P: Platform>() {
    let crew = Crew::<P>::start(echo);
    crew.settle(DIRECT);
    let opened = crew
        .chat
        .wait("an open connection", |log| (log.open[0] == 1).then_some(log.opened[0]));
    crew.chat.hang_up();
    crew.chat
        .wait("a new connection", |log| (log.opened[0] > opened).then_some(()));
    crew.write("still there");
    assert_eq!(crew.settle(DIRECT), ["main: still there"]);
    crew.wait_for_state("ready");
}

pub fn a_reload_keeps_the_connection_and_running_work<P: Platform>() {
    let gate = Gate::new();
    let held = gate.clone();
    let mut crew = Crew::<P>::start(move |request| delegating(request, &held));
    let id = crew.write("delegate this");
    crew.wait_for_ack(id);
    crew.model.wait_for(|request| request.is_task());
    let opened = crew
        .chat
        .wait("an open connection", |log| (log.open[0] == 1).then_some(log.opened[0]));
    let binding = json!({"channel": P::CHANNEL, "peer": {"kind": "direct", "id": P::person(1)}});
    crew.config["agents"]["entries"]["late"] = json!({"model": "fake/late"});
    crew.config["bindings"] = json!([{"agentId": "late", "match": binding}]);
    crew.save();
    crew.wait_for_status(|status| status["agents"] == AGENTS.len() + 1);
    assert_eq!(crew.chat.log().opened[0], opened);
    crew.write("who is there");
    crew.chat.wait_for_post(DIRECT, "late: who is there");
    gate.open();
    crew.chat.wait_for_post(DIRECT, RESULT);
}

pub fn a_broken_config_changes_nothing<P: Platform>() {
    let mut crew = Crew::<P>::start(echo);
    crew.config["channels"][P::CHANNEL]["dmPolicy"] = "pairng".into();
    crew.save();
    crew.wait_for_status(|status| {
        status["configError"]
            .as_str()
            .is_some_and(|error| error.contains("dmPolicy"))
    });
    crew.write("as before");
    assert_eq!(crew.settle(DIRECT), ["main: as before"]);
}

pub fn a_rehearsal_is_labelled<P: Platform>() {
    let crew = Crew::<P>::rehearsing();
    crew.write("hello");
    crew.chat.wait_for_post(DIRECT, "[rehearsal]");
    assert_eq!(crew.model.count(), 0);
}

pub fn credentials_stay_in_the_config<P: Platform>() {
    let mut crew = Crew::<P>::start(echo);
    crew.chat.fail_next([Some(Fault::Cut), Some(Fault::Forbidden)]);
    crew.chat.say(Said::new(DIRECT, OWNER, "").with_file("a.csv", "1"));
    crew.settle(DIRECT);
    let mut seen = vec![crew.channels().to_string()];
    crew.service.terminate();
    seen.push(crew.service.log());
    for path in crate::support::tree::files(crew.service.home.root()) {
        if !path.ends_with("openclaw.json") {
            seen.push(String::from_utf8_lossy(&std::fs::read(path).unwrap()).into());
        }
    }
    let secret = format!("{}-secret", P::CHANNEL);
    assert!(crew.config.to_string().contains(&secret) && !seen.iter().any(|text| text.contains(&secret)));
}

/// An HTTP proxy to loopback: its URL, and the request line that opened each connection.
fn proxy() -> (String, mpsc::Receiver<String>) {
    let (listener, (seen, lines)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://{}", listener.local_addr().unwrap());
    let relay = |mut near: TcpStream, seen: mpsc::Sender<String>| {
        let (mut reader, mut line) = (BufReader::new(near.try_clone().ok()?), String::new());
        reader.read_line(&mut line).ok()?;
        let port = line
            .split_once("http://127.0.0.1:")?
            .1
            .split('/')
            .next()?
            .parse()
            .ok()?;
        let mut far = TcpStream::connect(("127.0.0.1", port)).ok()?;
        far.write_all(line.as_bytes()).ok()?;
        seen.send(line).ok()?;
        let mut answers = far.try_clone().ok()?;
        thread::spawn(move || (io::copy(&mut answers, &mut near), near.shutdown(Shutdown::Both)));
        _ = io::copy(&mut reader, &mut far);
        far.shutdown(Shutdown::Both).ok()
    };
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let seen = seen.clone();
            thread::spawn(move || relay(near, seen));
        }
    });
    (url, lines)
}

pub fn calls_and_sockets_go_through_the_accounts_proxy<P: Platform>() {
    let (url, lines) = proxy();
    let crew = Crew::<P>::with(echo, |config| config["channels"][P::CHANNEL]["proxy"] = url.into());
    crew.write("by proxy");
    crew.chat.wait_for_post(DIRECT, "main: by proxy");
    let seen = String::from_iter(lines.try_iter());
    assert!(seen.contains(&crew.chat.url), "{seen}");
    let has_socket = ["feishu", "discord", "slack"].contains(&P::CHANNEL);
    assert_eq!(
        seen.contains(crew.chat.socket_url.trim_start_matches("ws:")),
        has_socket,
        "{seen}"
    );
}
