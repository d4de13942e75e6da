//! Rooms, their tasks, files and events, over HTTP.

use serde_json::{Value, json};

use crate::support::{model::*, service::*};

/// The boss delegates everything, and the worker answers once the gate is open.
pub fn delegating(gate: &Gate) -> FakeModel {
    let gate = gate.clone();
    FakeModel::start(move |request| match request.model.as_str() {
        "worker" => Answer::report("completed", "4").after(&gate).usage(200, 20, 50),
        _ if request.is_results() => Answer::text("It is 4.").usage(300, 30, 100),
        _ => Answer::spawn("worker", "Add 2 and 2").usage(100, 10, 0),
    })
}

#[test]
fn a_room_gets_one_answer_after_a_kill_during_delegated_work() {
    let gate = Gate::new();
    let model = delegating(&gate);
    let mut service = Team::new(&model, &["boss", "worker"]).serve();
    service.say("lab", "ann", "Add 2 and 2");
    model.wait_for(|request| request.model == "worker");
    service.restart();
    gate.open();
    assert_eq!(service.wait_for_replies("lab", 1), ["It is 4."]);
    let task = service.wait_for_task(|task| task["state"] == "completed");
    assert_eq!((&task["agentId"], &task["parentId"]), (&json!("worker"), &json!(null)));
    assert_eq!(
        (&task["task"], &task["report"]["summary"]),
        (&json!("Add 2 and 2"), &json!("4"))
    );
    assert_eq!(service.run(&["send", "Again"]).ok(), "It is 4.\n");
    assert!(service.terminate().success());
    assert_eq!(service.run(&["send", "Again"]).ok(), "It is 4.\n");
}

/// Every agent repeats what it was told.
pub fn echoing() -> FakeModel {
    FakeModel::start(|request| Answer::text(format!("{} heard {}", request.model, request.last_user())))
}

fn column(rows: &[Value], key: &str) -> Value {
    rows.iter().map(|row| row[key].clone()).collect()
}

#[test]
fn a_repeated_id_is_handled_once_even_across_a_restart() {
    let model = echoing();
    let mut service = Team::new(&model, &["boss"]).serve();
    let message = json!({"id": "m1", "sender": "小林", "text": "你好"});
    let first = service
        .post("/api/v1/rooms/研究 一组/messages", message.clone())
        .expect(202);
    service.wait_for_request(&first);
    service.restart();
    let again = service.post("/api/v1/rooms/研究 一组/messages", message).expect(202);
    assert_eq!(
        (&again["requestId"], &again["repeat"]),
        (&first["requestId"], &json!(true))
    );
    assert_eq!(
        column(&service.messages("研究 一组"), "text"),
        json!(["你好", "boss heard 小林: 你好"])
    );
    assert_eq!(model.count(), 1);
}

#[test]
fn rooms_and_their_messages_come_in_pages() {
    let model = echoing();
    let service = Team::new(&model, &["boss"]).serve();
    for room in ["b", "a", "a", "a", "c"] {
        service.say(room, "ann", "/status");
    }
    service.run(&["send", "not in a room"]).ok();
    let seqs = |query: &str| column(&service.list(&format!("/api/v1/rooms/a/messages?{query}")), "seq");
    assert_eq!(seqs(""), json!([1, 2, 3, 4, 5, 6]));
    assert_eq!(seqs("limit=2"), json!([5, 6]));
    assert_eq!(seqs("after=1&limit=2"), json!([2, 3]));
    assert_eq!(seqs("before=4&limit=2"), json!([2, 3]));
    assert_eq!(seqs("after=99"), json!([]));
    assert_eq!(column(&service.list("/api/v1/rooms"), "name"), json!(["a", "b", "c"]));
    assert_eq!(
        column(&service.list("/api/v1/rooms?after=a&limit=1"), "name"),
        json!(["b"])
    );
    assert!(service.messages("unused").is_empty());
}

#[test]
fn a_bad_message_is_refused_with_its_cause_and_leaves_no_trace() {
    let model = echoing();
    let service = Team::new(&model, &["boss"]).serve();
    let long = json!({"sender": "ann", "text": "长".repeat(1_500_000)}).to_string();
    let nested = format!(r#"{{"sender": "ann", "text": {}"#, "[".repeat(100_000));
    for (body, cause) in [
        ("", "EOF"),
        (r#"{"sender": "ann"}"#, "text"),
        (r#"{"sender": 7, "text": "hi"}"#, "sender"),
        (r#"{"sender": "a\nb", "text": "hi"}"#, "sender must be one line"),
        (r#"{"sender": "ann", "text": " "}"#, "empty"),
        (r#"{"sender": "ann", "text": "hi"} {}"#, "trailing"),
        (
            r#"{"sender": "ann", "text": "hi", "files": [{"name": "a", "sha256": "00"}]}"#,
            "upload it first",
        ),
        (&long, "4 MiB"),
        (&nested, "text"),
    ] {
        let why = service
            .call("POST", "/api/v1/rooms/lab/messages")
            .body(body)
            .send()
            .error(400);
        assert!(why.contains(cause), "{why}");
    }
    assert!(service.list("/api/v1/rooms").is_empty());
    service
        .call("POST", "/api/v1/rooms/lab/messages")
        .body("\u{feff}{\"sender\": \"a\", \"text\": \"hi\"}\r\n")
        .send()
        .expect(202);
}

#[test]
fn an_upload_reaches_the_agent_and_comes_back_only_as_an_attachment() {
    let model = echoing();
    let service = Team::new(&model, &["boss"]).serve();
    let page = "<script>alert(1)</script>";
    let file = service
        .call("POST", "/api/v1/files?name=../页面.html")
        .body(page)
        .send()
        .expect(201);
    assert_eq!(
        (&file["name"], &file["bytes"]),
        (&json!("页面.html"), &json!(page.len()))
    );
    service
        .post(
            "/api/v1/rooms/lab/messages",
            json!({"sender": "ann", "text": "Look", "files": [file]}),
        )
        .expect(202);
    assert!(service.wait_for_replies("lab", 1)[0].contains("页面.html"));
    let download = service
        .call(
            "GET",
            &format!("/api/v1/files/{}?name=页\";.html", file["sha256"].as_str().unwrap()),
        )
        .send();
    assert_eq!(download.text(), page);
    assert_eq!(
        download.header("content-disposition"),
        "attachment; filename*=UTF-8''%E9%A1%B5%22%3B.html"
    );
    assert_eq!(download.header("content-type"), "application/octet-stream");
    assert_eq!(download.header("x-content-type-options"), "nosniff");
    service.call("GET", "/api/v1/files/..%2Fconf").send().error(404);
}

#[test]
fn tasks_are_filtered_paged_cancelled_and_retried() {
    let gate = Gate::new();
    let model = delegating(&gate);
    let service = Team::new(&model, &["boss", "worker"]).serve();
    for (index, room) in ["a", "b", "c"].into_iter().enumerate() {
        service.say(room, "ann", "Add");
        wait_until("the task", || service.tasks().len() > index);
    }
    assert_eq!(
        service.post("/api/v1/tasks/t1/cancel", json!({})).expect(200)["state"],
        "cancelled"
    );
    assert_eq!(
        service.post("/api/v1/requests/r2/cancel", json!({})).expect(200)["ending"],
        "stopped"
    );
    service.wait_for_notice("b", "an operator cancelled it");
    let ids = |query: &str| column(&service.list(&format!("/api/v1/tasks?{query}")), "id");
    assert_eq!(ids("limit=2"), json!(["t3", "t2"]));
    assert_eq!(ids("before=t2"), json!(["t1"]));
    assert_eq!(ids("open=true"), json!(["t3"]));
    assert_eq!(ids("request=r2"), json!(["t2"]));
    assert_eq!(ids("room=c"), json!(["t3"]));
    for (path, status) in [
        ("tasks/t1/cancel", 409),
        ("tasks/t3/retry", 409),
        ("requests/r2/cancel", 409),
        ("tasks/t9/retry", 404),
        ("tasks/x/cancel", 400),
    ] {
        service.post(&format!("/api/v1/{path}"), json!({})).error(status);
    }
    assert_eq!(
        service.post("/api/v1/tasks/t2/retry", json!({})).expect(200)["retryOf"],
        "t2"
    );
    gate.open();
    assert_eq!(service.wait_for_replies("b", 1), ["It is 4."]);
}

#[test]
fn an_approval_is_listed_and_decided_once() {
    let model = FakeModel::start(|request| match request.tool_result() {
        Some(result) => Answer::text(result),
        None => Answer::call("exec", json!({"command": "echo ran"})),
    });
    let service = Team::new(&model, &["boss"])
        .set("tools.exec", json!({"security": "full", "ask": "always"}))
        .serve();
    for (verb, result) in [("approve", "ran"), ("deny", "denied")] {
        let said = service.say(verb, "ann", "Run it");
        let approval = wait_for("the approval", || service.list("/api/v1/approvals").pop());
        assert!(approval["question"].as_str().unwrap().contains("echo ran"));
        let path = format!("/api/v1/approvals/{}/{verb}", approval["id"].as_str().unwrap());
        assert_eq!(
            service.post(&path, json!({})).expect(200)["approved"],
            verb == "approve"
        );
        assert!(service.post(&path, json!({})).error(409).contains("already"));
        assert!(
            service.wait_for_request(&said)["answer"]
                .as_str()
                .unwrap()
                .contains(result)
        );
    }
}

/// The events up to the end of a request.
fn until_ended(events: &mut Events) -> Vec<Event> {
    let mut seen = Vec::new();
    while seen.last().is_none_or(|last: &Event| last.name != "request") {
        seen.push(events.next().unwrap());
    }
    seen
}

#[test]
fn events_bring_deltas_live_and_resume_by_id_after_a_restart() {
    let gate = Gate::new();
    gate.open();
    let model = delegating(&gate);
    let mut service = Team::new(&model, &["boss", "worker"]).serve();
    let mut events = service.call("GET", "/api/v1/events?room=lab").events();
    assert_eq!(events.next().unwrap().data, json!({"type": "ready", "gap": false}));
    service.ask("elsewhere", "Add");
    service.say("lab", "ann", "Add");
    let live = until_ended(&mut events);
    let answer = live
        .iter()
        .position(|event| event.data["message"]["kind"] == "reply")
        .unwrap();
    let streamed: String = live[..answer]
        .iter()
        .filter_map(|event| event.data["delta"]["text"].as_str())
        .collect();
    assert_eq!(streamed, "It is 4.");
    assert!(live.iter().any(|event| event.data["task"]["state"] == "completed"));
    assert!(live.iter().all(|event| !event.data.to_string().contains("elsewhere")));

    service.restart();
    let ids = |events: &[Event]| events.iter().filter_map(|event| event.id).collect::<Vec<_>>();
    let resume = service
        .call("GET", "/api/v1/events?room=lab&after=0")
        .header("last-event-id", &ids(&live)[2].to_string());
    assert_eq!(ids(&until_ended(&mut resume.events())), ids(&live)[2..]);
    assert_eq!(
        service
            .call("GET", "/api/v1/events?after=99999")
            .events()
            .next()
            .unwrap()
            .data["gap"],
        true
    );
}

#[test]
fn a_reader_far_behind_gets_every_event_in_order() {
    let model = echoing();
    let service = Team::new(&model, &["boss"]).serve();
    let post = || {
        service
            .call("POST", "/api/v1/rooms/lab/messages")
            .json(&json!({"sender": "a", "text": "/help"}))
            .start()
    };
    for pending in Vec::from_iter((0..150).map(|_| post())) {
        pending.wait().unwrap().expect(202);
    }
    let events = service
        .call("GET", "/api/v1/events?after=0")
        .events()
        .filter(|event| event.name == "message");
    let seqs: Vec<u64> = events
        .take(300)
        .map(|event| event.data["message"]["seq"].as_u64().unwrap())
        .collect();
    assert_eq!(seqs, Vec::from_iter(1..=300));
}

#[test]
fn a_room_bound_to_an_unknown_agent_says_so() {
    let model = echoing();
    let binding = json!([{"agentId": "bos", "match": {"channel": "web", "peer": {"kind": "group", "id": "lab"}}}]);
    let service = Team::new(&model, &["boss"]).set("bindings", binding).serve();
    assert!(
        service
            .post("/api/v1/rooms/lab/messages", json!({"sender": "ann", "text": "hi"}))
            .error(403)
            .contains("bos")
    );
    assert_eq!(service.ask("other", "hi"), "boss heard ann: hi");
}
