//! `nats-server` and workers as processes on loopback, for these tests and the benchmark.

use std::process::Command;

use serde_json::{Value, json};

pub use crate::support::service::Process;
use crate::support::service::{Home, Service, wait_for, wait_until};

impl Process {
    pub fn worker(home: &Home, agent: &str, name: &str) -> Self {
        Self::afresh(
            home,
            &format!("{name}.log"),
            &mut home.command(&["worker", "--agent", agent, "--name", name]),
        )
    }

    /// With an empty log, so that a wait for a line is not met by an earlier run.
    fn afresh(home: &Home, log: &str, command: &mut Command) -> Self {
        Self::spawn(home.write(log, ""), log, command)
    }
}

pub struct Nats {
    pub process: Process,
    pub port: u16,
}

impl Nats {
    pub fn is_installed() -> bool {
        Command::new("nats-server").arg("--version").output().is_ok()
    }

    /// With the documented config, under a certificate of its own authority.
    pub fn documented() -> Self {
        let home = Home::empty();
        home.write("nats.conf", include_str!("../../../docs/workers/nats.conf"));
        let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2";
        for rest in [
            "-subj /CN=authority -keyout ca.key -out ca.pem",
            "-subj /CN=nats -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
        ] {
            let args = new.split_whitespace().chain(rest.split_whitespace());
            let made = Command::new("openssl")
                .args(args)
                .current_dir(home.root())
                .output()
                .unwrap();
            assert!(made.status.success(), "{made:?}");
        }
        Self::start(&home, "-1")
    }

    /// With this config.
    pub fn with(config: &str) -> Self {
        Self::start(Home::empty().write("nats.conf", config), "-1")
    }

    fn start(home: &Home, port: &str) -> Self {
        let mut command = Command::new("nats-server");
        command
            .args(["-c", "nats.conf", "--addr", "127.0.0.1", "--port", port])
            .current_dir(home.root());
        command.envs(["service", "builder", "gpu"].map(|it| (format!("{}_PASSWORD", it.to_uppercase()), password(it))));
        let process = Process::afresh(home, "nats.log", &mut command);
        process.wait_for_log("Server is ready");
        let port = wait_for("its port", || {
            process
                .log()
                .split_once("connections on 127.0.0.1:")?
                .1
                .lines()
                .next()?
                .parse()
                .ok()
        });
        Self { process, port }
    }

    /// Kills it if it runs, and starts it on the same port.
    pub fn restart(&mut self) {
        self.process.kill();
        *self = Self::start(&self.process.home, &self.port.to_string());
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }

    /// A config's `nats` section for a user of [`Nats::documented`].
    pub fn section(&self, user: &str) -> Value {
        let credentials = json!({"user": user, "password": password(user)});
        json!({"url": self.url(), "credentials": credentials, "tls": {"ca": self.process.home.path("ca.pem")}})
    }
}

pub fn password(user: &str) -> String {
    format!("word-of-{user}")
}

/// The first remote agent's entry in the status.
pub fn remote_agent(service: &Service) -> Value {
    service.get("/api/v1/status")["remoteAgents"][0].clone()
}

#[track_caller]
pub fn wait_for_workers(service: &Service, count: usize) {
    wait_until(&format!("{count} workers"), || {
        remote_agent(service)["workers"].as_array().unwrap().len() == count
    });
}
