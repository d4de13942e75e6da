//! What NATS and the service refuse. The worker here is the test itself, so that it can say what a real one would not.

use std::time::Duration;

use async_nats::{
    Client, ConnectOptions, Event, HeaderMap, Message, ServerError,
    jetstream::{self, object_store::ObjectStore},
};
use clawcrew::remote::protocol::{VERSION, VERSION_HEADER};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::{runtime::Runtime, sync::mpsc};

use crate::{
    Crew,
    machines::{Nats, Process, password, remote_agent},
    support::{
        model::Answer,
        service::{PATIENCE, Team, wait_for},
    },
};

struct Caller {
    client: Client,
    complaints: mpsc::UnboundedReceiver<String>,
    runtime: Runtime,
    agent: String,
}

impl Caller {
    fn new(nats: &Nats, user: &str) -> Self {
        let (runtime, (complain, complaints)) = (Runtime::new().unwrap(), mpsc::unbounded_channel());
        let options = ConnectOptions::with_user_and_password(user.into(), password(user))
            .add_root_certificates(nats.process.home.path("ca.pem"))
            .custom_inbox_prefix(format!("clawcrew.{user}.inbox"))
            .event_callback(move |event| {
                if let Event::ServerError(ServerError::Other(complaint)) = event {
                    _ = complain.send(complaint);
                }
                async {}
            });
        Self {
            client: runtime.block_on(options.connect(nats.url())).unwrap(),
            complaints,
            runtime,
            agent: user.into(),
        }
    }

    /// Asks until the service listens.
    fn send(&self, version: &str, call: &Value) -> Message {
        wait_for("an answer", || {
            let (subject, payload) = (format!("clawcrew.{}.calls", self.agent), call.to_string().into());
            self.runtime
                .block_on(self.client.request_with_headers(subject, headers(version), payload))
                .ok()
        })
    }

    fn call(&self, call: Value) -> Value {
        serde_json::from_slice(&self.send(VERSION, &call).payload).unwrap()
    }

    /// Polls until it is offered a turn.
    fn offer(&self) -> Value {
        let id = uuid::Uuid::new_v4();
        let worker = json!({"id": id, "name": "test", "version": "0", "site": "here", "slots": 1, "stopping": false});
        let poll = json!({"poll": {"worker": worker, "holds": []}});
        wait_for("an offer", || self.call(poll.clone())["Ok"]["offered"].get(0).cloned())
    }

    fn claim(&self) -> Value {
        let hold = self.offer();
        assert!(self.call(json!({"claim": hold}))["Ok"].is_object());
        hold
    }

    fn apply(&self, hold: &Value, number: u64, commands: Value) -> Value {
        let commands = json!({"number": number, "commands": commands, "made": [], "site": "here"});
        self.call(json!({"apply": {"hold": hold, "commands": commands, "read": 0, "opening": 1}}))
    }

    /// Waits until the builder's bucket is there.
    fn bucket(&self) -> ObjectStore {
        let find = || async {
            jetstream::new(self.client.clone())
                .get_object_store("clawcrew-builder")
                .await
        };
        wait_for("the bucket", || self.runtime.block_on(find()).ok())
    }

    fn complaint(&mut self) -> String {
        self.runtime
            .block_on(async { tokio::time::timeout(PATIENCE, self.complaints.recv()).await })
            .unwrap()
            .unwrap()
    }
}

fn headers(version: &str) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert(VERSION_HEADER, version);
    headers
}

/// The commands of a model call that answers with one call of a tool.
fn think(tool: &str) -> Value {
    let reply = json!({"calls": [{"id": "c", "name": tool, "arguments": "{}"}]});
    json!([{"reserve": {"model": "m", "spend": {"calls": 1}}}, {"record": {"reply": reply, "price": null}}])
}

fn act(action: Value) -> Value {
    json!([{"answer": [{"action": action}]}])
}

#[test]
fn the_documented_permissions_keep_a_worker_to_its_own_agent() {
    let nats = Nats::documented();
    let mut gpu = Caller::new(&nats, "gpu");
    for subject in [
        "clawcrew.builder.calls",
        "clawcrew.builder.inbox.x",
        "clawcrew.gpu.inbox.x",
        "$O.clawcrew-builder.C.x",
        "$JS.API.DIRECT.GET.OBJ_clawcrew-builder",
        "$JS.API.STREAM.PURGE.OBJ_clawcrew-builder",
        "$JS.API.CONSUMER.CREATE.OBJ_clawcrew-gpu",
    ] {
        gpu.runtime.block_on(gpu.client.publish(subject, "".into())).unwrap();
        assert!(
            gpu.complaint().contains("Permissions Violation for Publish"),
            "{subject}"
        );
    }
    for subject in [
        "clawcrew.builder.inbox.>",
        "clawcrew.gpu.calls",
        "clawcrew-service.>",
        "$O.>",
        ">",
    ] {
        let subscription = gpu.runtime.block_on(gpu.client.subscribe(subject)).unwrap();
        assert!(
            gpu.complaint().contains("Permissions Violation for Subscription"),
            "{subject}"
        );
        gpu.runtime.block_on(async { drop(subscription) });
    }
}

#[test]
fn a_worker_cannot_have_nats_answer_on_another_agents_subject() {
    let nats = Nats::documented();
    let (gpu, service) = (Caller::new(&nats, "gpu"), Caller::new(&nats, "service"));
    let (question, foreign) = ("$JS.API.STREAM.INFO.OBJ_clawcrew-gpu", "$O.clawcrew-builder.C.x");
    let first = service.runtime.block_on(async {
        let mut arrivals = service.client.subscribe(foreign).await.unwrap();
        service.client.request("$JS.API.INFO", "".into()).await.unwrap();
        gpu.client
            .publish_with_reply(question, foreign, "".into())
            .await
            .unwrap();
        // By the answer to this one, the last has been answered too.
        gpu.client.request(question, "".into()).await.unwrap();
        service
            .client
            .publish(foreign, "the service's own".into())
            .await
            .unwrap();
        arrivals.next().await.unwrap()
    });
    assert_eq!(first.payload, "the service's own");
}

#[test]
fn a_worker_with_a_wrong_password_or_an_unknown_authority_says_so_and_ends() {
    let crew = Crew::start(|_| unreachable!());
    let other = Nats::documented();
    let refusal = |config: Team| {
        let mut worker = Process::worker(&config.write(), "builder", "one");
        assert_eq!(worker.wait_for_exit().code(), Some(1));
        worker.log()
    };
    for (key, value, words) in [
        (
            "nats.credentials.password",
            json!("not-the-word"),
            "Check nats.credentials",
        ),
        ("nats.tls.ca", json!(other.process.home.path("ca.pem")), "certificate"),
    ] {
        let said = refusal(crew.config_of("one").set(key, value));
        assert!(said.contains(words) && !said.contains("not-the-word"), "{said}");
    }
    let plain = Nats::with("");
    let config = crew.config_of("one").set("nats.url", json!(plain.url()));
    assert!(refusal(config).contains("Check nats.tls"));

    let guarded = Nats::with("authorization { token: the-right-token }");
    let with = |token| {
        crew.config_of("one")
            .set("nats", json!({"url": guarded.url(), "credentials": {"token": token}}))
    };
    assert!(refusal(with("another-token")).contains("Check nats.credentials"));
    Process::worker(&with("the-right-token").write(), "builder", "one").wait_for_log("it is not running");
}

#[test]
fn another_version_is_refused_at_both_ends() {
    let mut crew = Crew::start(|_| unreachable!());
    let answer = Caller::new(&crew.nats, "builder").send("99.0", &json!("words of the future"));
    assert!(answer.payload.is_empty());
    assert_eq!(answer.headers.unwrap().get(VERSION_HEADER).unwrap().as_str(), VERSION);
    assert_eq!(remote_agent(&crew.service)["workers"], json!([]));
    assert!(
        crew.service
            .run(&["status"])
            .ok()
            .contains("a worker of version 99.0 was refused")
    );
    drop(crew.worker("upgraded"));
    assert!(!crew.service.run(&["status"]).ok().contains("was refused"));

    crew.service.kill();
    let Caller { client, runtime, .. } = Caller::new(&crew.nats, "service");
    runtime.spawn(async move {
        let mut calls = client.subscribe("clawcrew.builder.calls").await.unwrap();
        while let Some(call) = calls.next().await {
            client
                .publish_with_headers(call.reply.unwrap(), headers("99.0"), "".into())
                .await
                .unwrap();
        }
    });
    let said = crew
        .config_of("one")
        .write()
        .run(&["worker", "--agent", "builder"])
        .failed(1);
    assert!(
        said.contains(&format!("the other end is clawcrew 99.0 and this one is {VERSION}")),
        "{said}"
    );
    runtime.shutdown_timeout(Duration::ZERO);
}

#[test]
fn a_repeated_step_applies_once_and_a_false_one_not_at_all() {
    let crew = Crew::start(|_| Answer::hang());
    let team = crew.team.clone().set("agents.entries.gpu", json!({"remote": true}));
    crew.service
        .reconfigure(&team.agent("builder", "tools.deny", json!(["sessions_spawn"])));
    let secret = crew
        .service
        .call("POST", "/api/v1/files?name=pay.csv")
        .body("salaries")
        .send();
    let secret: Value = serde_json::from_str(&secret.text()).unwrap();
    crew.service.say("lab", "ann", "Go");
    let (builder, gpu) = (Caller::new(&crew.nats, "builder"), Caller::new(&crew.nats, "gpu"));
    let hold = builder.claim();
    let entries = |answer: &Value| {
        answer["Ok"]["news"]["entries"]
            .as_array()
            .unwrap_or_else(|| panic!("{answer}"))
            .clone()
    };

    let (first, repeat) = (
        builder.apply(&hold, 1, think("tasks")),
        builder.apply(&hold, 1, think("tasks")),
    );
    assert_eq!((entries(&first).len(), &first), (2, &repeat));
    assert_eq!(crew.service.tasks()[0]["usage"]["calls"], 1);
    assert!(
        builder.apply(&hold, 2, think("tasks"))["Err"]["failed"]
            .as_str()
            .unwrap()
            .contains("out of order")
    );

    let (over, fail) = (json!({"Err": "over"}), json!([{"fail": "not mine"}]));
    let mut guessed = hold.clone();
    guessed["lease"] = json!(uuid::Uuid::new_v4());
    assert_eq!(builder.apply(&guessed, 2, fail.clone()), over);
    assert_eq!(builder.apply(&hold, 3, fail.clone()), over);
    assert_eq!(gpu.apply(&hold, 2, fail), over);
    assert_eq!(gpu.call(json!({"claim": hold})), over);
    for entry in [json!(1), Value::Null] {
        let fetch = json!({"fetch": {"hold": hold, "entry": entry, "file": secret}});
        assert_eq!(gpu.call(fetch.clone()), over);
        assert_eq!(
            builder.call(fetch),
            json!({"Err": {"failed": "the session was given no such file"}})
        );
    }
    let report = json!({"report": {"status": "completed", "summary": "s", "artifacts": [secret]}});
    assert_eq!(builder.apply(&hold, 2, act(report)), json!({"Err": "lacks_files"}));
    assert!(
        builder.call(json!({"apply": 7}))["Err"]["failed"]
            .as_str()
            .unwrap()
            .contains("cannot be read")
    );

    let spawn = json!({"to": {"spawn": "helper"}, "text": "x", "files": [], "detached": false, "more": false});
    let refused = [
        (
            json!({"report": {"status": "running", "summary": "s"}}),
            "may not do that",
        ),
        (json!({"schedule": "list"}), "may not do that"),
        (json!({"delegate": spawn}), "tools.deny"),
    ];
    for ((action, words), number) in refused.into_iter().zip((2..).step_by(2)) {
        let last = entries(&builder.apply(&hold, number, act(action))).pop().unwrap();
        assert!(
            last["body"]["result"]["text"].as_str().unwrap().contains(words),
            "{last}"
        );
        builder.apply(&hold, number + 1, think(&format!("tool{number}")));
    }
    assert_eq!(crew.service.tasks().len(), 1);

    let report = act(json!({"report": {"status": "completed", "summary": "Honest at last."}}));
    assert_eq!(builder.apply(&hold, 8, report.clone()), json!({"Ok": null}));
    assert_eq!(builder.apply(&hold, 8, report), over);
    assert!(crew.service.wait_for_replies("lab", 1)[0].contains("Honest at last."));
}

#[test]
fn a_file_that_does_not_match_its_hash_is_refused() {
    let crew = Crew::start(|_| unreachable!());
    crew.service.say("lab", "ann", "Go");
    let builder = Caller::new(&crew.nats, "builder");
    let (hold, object) = (builder.claim(), uuid::Uuid::new_v4().to_string());
    let bucket = builder.bucket();
    builder
        .runtime
        .block_on(bucket.put(object.as_str(), &mut b"other".as_slice()))
        .unwrap();
    let transfer = json!({"object": object, "sha256": "0".repeat(64), "bytes": 5});
    let answer = builder.call(json!({"store": {"hold": hold, "parcel": transfer}}));
    assert!(
        answer["Err"]["again"]
            .as_str()
            .unwrap()
            .contains("hash or size differs"),
        "{answer}"
    );
}

#[test]
fn a_turn_that_was_only_offered_when_nats_died_is_seen_to_wait() {
    let mut crew = Crew::start(|_| Answer::report("completed", "Done."));
    let builder = Caller::new(&crew.nats, "builder");
    crew.service.say("lab", "ann", "Go");
    builder.offer();
    crew.nats.process.kill();
    crew.service.wait_for_notice("lab", "t1 waits for a worker of builder");
    crew.nats.restart();
    let _worker = crew.worker("one");
    assert_eq!(crew.ended("t1")["state"], "completed");
}

#[test]
fn a_bucket_that_was_removed_is_made_again() {
    let crew = Crew::start(|_| unreachable!());
    let operator = Caller::new(&crew.nats, "service");
    operator.bucket();
    let remove = async {
        jetstream::new(operator.client.clone())
            .delete_object_store("clawcrew-builder")
            .await
    };
    operator.runtime.block_on(remove).unwrap();
    assert!(
        operator
            .runtime
            .block_on(operator.bucket().put("file", &mut b"content".as_slice()))
            .is_ok()
    );
}

#[test]
fn a_worker_without_a_workspace_takes_no_task() {
    let crew = Crew::start(|_| unreachable!());
    let home = crew.config_of("one").write();
    home.write("work", "a file in the folder's place");
    let mut worker = Process::worker(&home, "builder", "one");
    assert!(!worker.wait_for_exit().success());
    assert!(worker.log().contains("workspace cannot be used"), "{}", worker.log());
}
