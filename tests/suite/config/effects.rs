//! Keys that guard something do in the running service what the manual says.

use std::{
    io::{BufRead, BufReader},
    net::TcpListener,
};

use serde_json::{Value, json};

use crate::{
    gateway::tool_invocation::invoke,
    support::{
        model::{Answer, FakeModel},
        service::*,
    },
};

fn exec(service: &Service, agent: &str, command: &str) -> Reply {
    invoke(service, agent, "exec", json!({"command": command}))
}

/// It takes connections, and answers nothing.
fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

#[test]
fn strict_inline_eval_asks_about_every_command_with_or_without_an_allowlist() {
    let model = FakeModel::answering([]);
    let service = Team::new(&model, &["full", "listed"])
        .set("tools.exec.strictInlineEval", json!(true))
        .agent(
            "listed",
            "tools.exec",
            json!({"mode": "allowlist", "allowlist": ["sh"]}),
        )
        .serve();
    for agent in ["full", "listed"] {
        assert_eq!(exec(&service, agent, "sh -c true").status, 403, "{agent}");
    }
}

#[test]
fn a_sandbox_has_the_network_only_if_docker_network_gives_it() {
    let (model, (_listener, port)) = (FakeModel::answering([]), listener());
    let service = Team::new(&model, &["unset", "none", "bridge"])
        .set(
            "agents.defaults.sandbox",
            json!({"mode": "all", "workspaceAccess": "rw"}),
        )
        .agent("none", "sandbox.docker.network", json!("none"))
        .agent("bridge", "sandbox.docker.network", json!("bridge"))
        .agent("bridge", "tools.exec.network", json!("any"))
        .serve();
    let can = clawcrew::sandbox::can_confine() && std::path::Path::new("/bin/bash").exists();
    for (agent, expected) in [("unset", false), ("none", false), ("bridge", can)] {
        let said = exec(
            &service,
            agent,
            &format!("true > /dev/tcp/127.0.0.1/{port} && echo got$((1+1))"),
        )
        .text();
        assert_eq!(said.contains("got2"), expected, "{agent}: {said}");
    }
}

#[test]
fn files_outside_the_workspace_stay_out_of_reach_whatever_workspace_only_says() {
    let model = FakeModel::answering([]);
    let service = Team::new(&model, &["main"])
        .set("tools.fs.workspaceOnly", json!(false))
        .serve();
    let path = service.home.write("diary.txt", "private").path("diary.txt");
    for tool in ["read", "write"] {
        assert_eq!(
            invoke(&service, "main", tool, json!({"path": path, "content": "x"})).status,
            400
        );
    }
    assert_eq!(service.home.read("diary.txt"), "private");
    assert!(service.run(&["check"]).ok().contains("workspaceOnly: is ignored"));
}

#[test]
fn web_fetch_reaches_a_local_page_only_where_a_key_allows_it() {
    let model = FakeModel::answering([]);
    let team = Team::new(&model, &["main"]);
    let (site, service) = (team.serve(), team.serve());
    for (settings, reached) in [
        (json!({"allowPrivateNetwork": true}), true),
        (json!({"allowPrivateNetwork": false}), false),
        (json!({"ssrfPolicy": {"dangerouslyAllowPrivateNetwork": true}}), true),
        (json!({"ssrfPolicy": {"allowedHostnames": ["localhost"]}}), false),
        (json!({"ssrfPolicy": {"allowedHostnames": ["127.0.0.1"]}}), true),
        (
            json!({"allowPrivateNetwork": true, "ssrfPolicy": {"blockedHostnames": ["localhost"]}}),
            false,
        ),
    ] {
        service.reconfigure(&team.clone().set("tools.web.fetch", settings.clone()));
        let reply = invoke(
            &service,
            "main",
            "web_fetch",
            json!({"url": format!("{}/readyz", site.url)}),
        );
        assert_eq!(reply.status == 200, reached, "{settings}: {}", reply.text());
    }
}

#[test]
fn what_needs_a_login_for_each_requester_or_a_stored_secret_is_off_and_never_called() {
    let (model, (server, port)) = (FakeModel::answering([Answer::text("Hi.")]), listener());
    let url = format!("http://127.0.0.1:{port}");
    let secret = |source: &str| -> Value { json!({"source": source, "id": "KEY"}) };
    let servers = json!({
        "a": {"url": url, "auth": "oauth", "oauth": {"identity": "per-requester"}},
        "b": {"url": url, "auth": "oauth", "oauth": {"authProfileId": "docs:mcp"}},
        "c": {"url": url, "headers": {"Authorization": secret("store")}},
    });
    let team = Team::new(&model, &["main"]).set("mcp.servers", servers);
    let team = team.set("channels.telegram", json!({"apiRoot": url, "botToken": secret("exec")}));
    let service = team.write().env("KEY", "1:not-this-one").serve();
    assert_eq!(service.ask("lab", "Hello"), "Hi.");
    assert!(server.accept().is_err());
    let said = service.run(&["check"]).ok();
    for words in ["each requester", "auth profile", "source \"store\"", "source \"exec\""] {
        assert!(said.contains(words), "{words}\n{said}");
    }
}

#[test]
fn a_call_beyond_loopback_goes_through_https_proxy() {
    let (model, (proxy, port), (_provider, far)) =
        (FakeModel::answering([Answer::text("Hi.")]), listener(), listener());
    // This spelling does not count as loopback, and still could not leave the machine.
    let provider = json!({"baseUrl": format!("https://[::ffff:7f00:1]:{far}/v1"), "apiKey": "secret"});
    let team = Team::new(&model, &["near", "far"]).set("models.providers.far", provider);
    let home = team.agent("far", "model", json!("far/any")).write();
    let address = format!("http://127.0.0.1:{port}");
    let service = home.env("HTTPS_PROXY", &address).env("HTTP_PROXY", &address).serve();
    assert_eq!(service.ask("lab", "Hello"), "Hi.");
    service.say("lab", "ann", "@far Hello");
    let (connection, _) = wait_for("a call to the proxy", || proxy.accept().ok());
    connection.set_nonblocking(false).unwrap();
    let asked = BufReader::new(connection).lines().next().unwrap().unwrap();
    assert_eq!(asked, format!("CONNECT [::ffff:7f00:1]:{far} HTTP/1.1"));
}

#[test]
fn a_creds_file_may_end_with_its_seed() {
    let (model, (nats, port)) = (FakeModel::answering([]), listener());
    let settings = json!({"url": format!("nats://127.0.0.1:{port}"), "credentials": "user.creds"});
    let home = Team::new(&model, &["main", "far"])
        .agent("far", "remote", json!(true))
        .set("nats", settings)
        .write();
    let block = |name: &str, body: &str| format!("-----BEGIN {name}-----\n{body}\n------END {name}------\n");
    let seed_of_zeros = "SUAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAEQ";
    home.write(
        "user.creds",
        block("NATS USER JWT", "a.b.c") + &block("USER NKEY SEED", seed_of_zeros),
    );
    let _service = home.serve();
    wait_until("a connection", || nats.accept().is_ok());
}
