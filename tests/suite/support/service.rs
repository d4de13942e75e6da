//! The real binary, serving a scratch home on a free port.
//!
//! ```ignore
//! let mut service = Team::new(&model, &["boss", "worker"]).serve();
//! service.say("lab", "ann", "Add 2 and 2");
//! service.wait_for_task(|task| task["state"] == "running");
//! service.kill();
//! service.restart();
//! assert_eq!(service.wait_for_replies("lab", 1), ["It is 4."]);
//! ```
//!
//! Every call blocks. A wait that lasts a minute fails the test, and a failed test shows the service's log.

use std::{
    ops::{Deref, DerefMut},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

pub use super::{http::*, process::Process, team::*};

pub const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `found` gives something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "waited in vain for {what}");
        std::thread::sleep((started.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(100)));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// It is a [`Process`] too, whose log is that of all its runs.
pub struct Service {
    /// Such as `http://127.0.0.1:40000`. A restart changes it.
    pub url: String,
    /// The one in `gateway.token`, or else the one of this run.
    pub token: String,
    args: Vec<String>,
    process: Process,
    client: reqwest::Client,
}

impl Service {
    /// Runs `serve` with more arguments, on port 0 unless they name one, and waits until it has started.
    #[track_caller]
    pub fn start(home: &Home, args: &[&str]) -> Self {
        let args: Vec<String> = args.iter().map(ToString::to_string).collect();
        let process = spawn(home, &args);
        let mut service = Self {
            url: String::new(),
            token: String::new(),
            args,
            process,
            client: client(),
        };
        service.connect();
        service
    }

    #[track_caller]
    fn connect(&mut self) {
        let presence = wait_for("the service to listen", || {
            assert_eq!(self.exit_status(), None, "the service ended as it started");
            let presence = serde_json::from_str::<Value>(&self.home.read("store/service.json")).ok();
            presence.filter(|presence| presence["pid"] == self.pid())
        });
        self.url = format!("http://{}", presence["address"].as_str().unwrap());
        let generated = self.home.read("gateway.token");
        self.token = if generated.is_empty() {
            presence["token"].as_str().unwrap()
        } else {
            generated.trim()
        }
        .into();
        wait_until("the service to start", || {
            !self.anonymous("GET", "/readyz").send().text().contains("starting")
        });
    }

    /// Starts it again, after `kill -9` if it still runs.
    #[track_caller]
    pub fn restart(&mut self) {
        self.kill();
        self.process = spawn(&self.home, &self.args);
        self.connect();
    }

    /// Saves a config, and waits until it is in use.
    #[track_caller]
    pub fn reconfigure(&self, team: &Team) {
        let applied = || self.log().matches("applied the saved config").count();
        let before = applied();
        self.home.save(team);
        wait_until("the config to be applied", || applied() > before);
    }

    /// Runs a command in its home.
    pub fn run(&self, args: &[&str]) -> Ran {
        self.home.run(args)
    }

    /// A request with no token.
    pub fn anonymous(&self, method: &str, path: &str) -> Call {
        Call::new(&self.client, method, &format!("{}{path}", self.url))
    }

    /// A request with the token.
    pub fn call(&self, method: &str, path: &str) -> Call {
        self.anonymous(method, path)
            .header("authorization", &format!("Bearer {}", self.token))
    }

    /// The JSON of a route that must answer 200.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call("GET", path).send().expect(200)
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path)).unwrap()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.call("POST", path).json(&body).send()
    }

    /// Posts in a room. Gives `{seq, requestId, answer}`, where `answer` is that to a command such as `/tasks`.
    #[track_caller]
    pub fn say(&self, room: &str, sender: &str, text: &str) -> Value {
        self.post(
            &format!("/api/v1/rooms/{room}/messages"),
            json!({"sender": sender, "text": text}),
        )
        .expect(202)
    }

    /// Posts in a room, and waits until all the work has ended. Gives the answer, or the notice of what went wrong.
    #[track_caller]
    pub fn ask(&self, room: &str, text: &str) -> String {
        let accepted = self.say(room, "ann", text);
        let ended = if accepted["requestId"].is_null() {
            accepted
        } else {
            self.wait_for_request(&accepted)
        };
        ended["answer"].as_str().unwrap_or_default().into()
    }

    /// Waits for the end of the request that [`Service::say`] started. Gives `{ending, answer, tasks, usage, …}`.
    #[track_caller]
    pub fn wait_for_request(&self, accepted: &Value) -> Value {
        let path = format!(
            "/api/v1/requests/{}",
            accepted["requestId"].as_str().expect("it started no request")
        );
        wait_for("the request to end", || {
            Some(self.get(&path)).filter(|request| !request["ending"].is_null())
        })
    }

    /// Oldest first.
    #[track_caller]
    pub fn messages(&self, room: &str) -> Vec<Value> {
        self.list(&format!("/api/v1/rooms/{room}/messages?after=0&limit=10000"))
    }

    /// The texts of a room's messages of one kind: `user`, `reply` or `notice`.
    #[track_caller]
    pub fn texts(&self, room: &str, kind: &str) -> Vec<String> {
        let messages = self
            .messages(room)
            .into_iter()
            .filter(|message| message["kind"] == kind);
        messages
            .map(|message| message["text"].as_str().unwrap().into())
            .collect()
    }

    /// Waits until a room has at least `count` replies, and gives them all.
    #[track_caller]
    pub fn wait_for_replies(&self, room: &str, count: usize) -> Vec<String> {
        wait_for(&format!("{count} replies"), || {
            Some(self.texts(room, "reply")).filter(|all| all.len() >= count)
        })
    }

    /// Waits for a notice that holds `part`, and gives its text.
    #[track_caller]
    pub fn wait_for_notice(&self, room: &str, part: &str) -> String {
        let find = || self.texts(room, "notice").into_iter().find(|text| text.contains(part));
        wait_for(&format!("a notice with {part:?}"), find)
    }

    /// Newest first.
    #[track_caller]
    pub fn tasks(&self) -> Vec<Value> {
        self.list("/api/v1/tasks?limit=10000")
    }

    #[track_caller]
    pub fn wait_for_task(&self, wanted: impl Fn(&Value) -> bool) -> Value {
        wait_for("the task", || self.tasks().into_iter().find(&wanted))
    }

    /// Waits until no request and no task is open.
    #[track_caller]
    pub fn wait_until_idle(&self) {
        wait_until("all work to end", || {
            let status = self.get("/api/v1/status");
            status["openRequests"] == 0 && status["openTasks"] == 0
        });
    }
}

fn spawn(home: &Home, args: &[String]) -> Process {
    let port: &[&str] = if args.iter().any(|arg| arg == "--port") {
        &[]
    } else {
        &["--port", "0"]
    };
    Process::spawn(home, "service.log", home.command(&["serve"]).args(port).args(args))
}

impl Deref for Service {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Service {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
