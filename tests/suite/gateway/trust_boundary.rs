//! Who may call the gateway, and what it refuses.

use std::{
    io::{Read, Write},
    net::TcpStream,
    os::unix::fs::PermissionsExt,
};

use serde_json::{Value, json};

use crate::{gateway::rooms::echoing, support::service::*};

/// Sends bytes as they are, and gives the answer's status.
fn raw(service: &Service, request: &[u8]) -> u16 {
    let mut socket = TcpStream::connect(service.url.trim_start_matches("http://")).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(request).unwrap();
    let mut line = [0; "HTTP/1.1 200".len()];
    socket.read_exact(&mut line).unwrap();
    str::from_utf8(&line)
        .unwrap()
        .rsplit(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

#[test]
fn every_described_route_needs_the_token_unless_it_says_otherwise() {
    let model = echoing();
    let service = Team::new(&model, &["boss"]).serve();
    assert!(service.url.starts_with("http://127.0.0.1:"));
    let description = service.get("/openapi.json");
    let mut public = Vec::new();
    for (path, operations) in description["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let call = || service.anonymous(&method.to_uppercase(), &path.replace(['{', '}'], ""));
            if operation["security"] == json!([{}]) {
                assert!(!call().send().text().contains("gateway.token"), "{method} {path}");
                public.push(path.as_str());
                continue;
            }
            let forwarded = call()
                .header("x-forwarded-for", "127.0.0.1")
                .header("x-real-ip", "127.0.0.1");
            for call in [
                call(),
                forwarded,
                call().header("authorization", "Bearer "),
                call().header("authorization", "Bearer x"),
            ] {
                assert!(call.send().error(401).contains("gateway.token"), "{method} {path}");
            }
        }
    }
    public.sort();
    assert_eq!(
        public,
        [
            "/",
            "/api/v1/sign-in",
            "/console/{version}/{path}",
            "/healthz",
            "/readyz"
        ]
    );
    for (method, path, status) in [
        ("GET", "/nothing", 401),
        ("PUT", "/api/v1/tasks", 401),
        ("PUT", "/healthz", 405),
    ] {
        service.anonymous(method, path).send().error(status);
    }
    service.anonymous("GET", "/readyz").send().expect(200);
    service.anonymous("GET", "/openapi.json").send().error(401);
    service
        .anonymous("GET", &format!("/api/v1/tasks?token={}", service.token))
        .send()
        .error(401);
    assert_eq!(model.count(), 0);
}

#[test]
fn a_generated_token_that_is_pasted_in_a_chat_is_blanked_out_under_every_config() {
    let model = echoing();
    let team = Team::new(&model, &["boss"]);
    let service = team.serve();
    service.ask("lab", &format!("first {}", service.token));
    service.reconfigure(&team.set("agents.defaults.maxSteps", json!(9)));
    service.ask("lab", &format!("second {}", service.token));
    assert_eq!(service.texts("lab", "user"), ["first [secret]", "second [secret]"]);
    assert!(model.requests().iter().all(|request| !request.contains(&service.token)));
}

#[test]
fn the_description_defines_all_that_it_refers_to() {
    fn references<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
        found.extend(value["$ref"].as_str());
        let children = value
            .as_array()
            .into_iter()
            .flatten()
            .chain(value.as_object().into_iter().flat_map(|it| it.values()));
        children.for_each(|child| references(child, found));
    }
    let model = echoing();
    let description = Team::new(&model, &["boss"]).serve().get("/openapi.json");
    let mut found = Vec::new();
    references(&description, &mut found);
    assert!(found.contains(&"#/components/schemas/TaskView"));
    found.retain(|reference| description.pointer(reference.trim_start_matches('#')).is_none());
    assert_eq!(found, [""; 0]);
}

#[test]
fn the_generated_token_lasts_until_the_config_names_one() {
    let model = echoing();
    let team = Team::new(&model, &["boss"]);
    let mut service = team.serve();
    let generated = service.home.read("gateway.token").trim().to_owned();
    assert!(generated.len() >= 32);
    service.restart();
    let status = |token: &str| {
        service
            .anonymous("GET", "/api/v1/tasks")
            .header("authorization", &format!("bearer {token}"))
            .send()
            .status
    };
    assert_eq!((status(&generated), status(&format!("{generated}0"))), (200, 401));
    service.reconfigure(&team.set("gateway.auth.token", json!("named-in-the-config")));
    assert_eq!((status(&generated), status("named-in-the-config")), (401, 200));
    assert!(!service.log().contains(&generated) && !service.log().contains("named-in"));
}

#[test]
fn state_is_readable_by_its_owner_only() {
    let model = echoing();
    let service = Team::new(&model, &["boss"]).serve();
    service.ask("lab", "hello");
    for path in ["gateway.token", "store", "store/db", "store/service.json"] {
        assert_eq!(
            service.home.path(path).metadata().unwrap().permissions().mode() & 0o077,
            0,
            "{path}"
        );
    }
}

#[test]
fn another_sites_page_is_refused_unless_listed_and_then_still_needs_the_token() {
    let model = echoing();
    let listed = "https://desk.example";
    let service = Team::new(&model, &["boss"])
        .set("gateway.controlUi.allowedOrigins", json!([listed]))
        .serve();
    let from = |origin| service.call("GET", "/api/v1/tasks").header("origin", origin).send();
    for origin in [
        "https://other.example",
        "https://desk.example.other.example",
        "null",
        "http://127.0.0.1:1",
    ] {
        assert!(from(origin).error(403).contains("allowedOrigins"));
    }
    assert_eq!(from(&service.url).status, 200);
    assert_eq!(from(listed).header("access-control-allow-origin"), listed);
    let upgrade = |origin| {
        let call = service.anonymous("GET", "/api/v1/events").header("origin", origin);
        call.header("connection", "upgrade")
            .header("upgrade", "websocket")
            .send()
            .status
    };
    assert_eq!((upgrade("https://other.example"), upgrade(listed)), (403, 401));
    let preflight = service
        .anonymous("OPTIONS", "/v1/chat/completions")
        .header("origin", listed);
    let preflight = preflight
        .header("access-control-request-headers", "authorization")
        .send();
    assert_eq!(
        (preflight.status, preflight.header("access-control-allow-headers")),
        (204, "authorization")
    );

    let as_host = |host| service.call("GET", "/api/v1/tasks").header("host", host).send().status;
    assert_eq!(["other.example", "localhost.other.example"].map(as_host), [403; 2]);
    assert_eq!(["localhost:8080", "[::1]:80", "desk.example"].map(as_host), [200; 3]);
}

#[test]
fn a_body_over_the_limit_is_refused_unread() {
    let model = echoing();
    let service = Team::new(&model, &["boss"]).serve();
    let head = |path: &str, size: &str| {
        format!(
            "POST {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {}\r\n{size}\r\n\r\n",
            service.token
        )
    };
    for path in ["/api/v1/rooms/lab/messages", "/v1/chat/completions", "/api/v1/files"] {
        assert_eq!(raw(&service, head(path, "content-length: 200000000").as_bytes()), 413);
    }
    let (head, size) = (
        head("/api/v1/rooms/lab/messages", "transfer-encoding: chunked"),
        (8 << 20) + 1,
    );
    assert_eq!(
        raw(&service, format!("{head}{size:x}\r\n{}", " ".repeat(size)).as_bytes()),
        413
    );
}

#[test]
fn every_refusal_is_json() {
    let model = echoing();
    let service = Team::new(&model, &["boss"]).serve();
    for (method, path, status, cause) in [
        ("GET", "/api/v1/nothing", 404, "/openapi.json"),
        ("DELETE", "/api/v1/tasks", 405, "method"),
        ("GET", "/api/v1/tasks?limit=-1", 400, "limit"),
        ("GET", "/api/v1/tasks/seven", 400, "t12"),
        ("GET", "/api/v1/agents/bos", 404, "did you mean \"boss\""),
        ("GET", "/api/v1/sessions/agent:boss:none/transcript", 404, "no session"),
        ("GET", "/api/v1/usage?days=0", 400, "days"),
        ("POST", "/api/v1/approvals/a1/approve", 404, "no approval"),
    ] {
        let why = service.call(method, path).send().error(status);
        assert!(why.contains(cause), "{path}: {why}");
    }
    assert_eq!(
        service.call("PUT", "/api/v1/requests").send().header("allow"),
        "GET,HEAD,POST"
    );
}

#[test]
fn a_full_disk_refuses_work_and_fails_the_readiness_probe() {
    let model = echoing();
    let service = Team::new(&model, &["boss"])
        .set("store.minFreeMb", json!(1_000_000_000))
        .serve();
    service
        .post("/api/v1/rooms/lab/messages", json!({"sender": "ann", "text": "hello"}))
        .error(507);
    service.call("POST", "/api/v1/files").body("x").send().error(507);
    service.anonymous("GET", "/readyz").send().error(503);
    service.anonymous("GET", "/healthz").send().expect(200);
}

#[test]
fn a_token_is_generated_when_a_saved_config_drops_its_own() {
    let model = echoing();
    let team = Team::new(&model, &["boss"]);
    let service = team
        .clone()
        .set("gateway.auth.token", json!("named-in-the-config"))
        .serve();
    assert_eq!(service.home.read("gateway.token"), "");
    service.reconfigure(&team);
    let call = |token: &str| {
        service
            .anonymous("GET", "/v1/models")
            .header("authorization", &format!("Bearer {token}"))
    };
    call("named-in-the-config").send().error(401);
    call(service.home.read("gateway.token").trim()).send().expect(200);
}
