//! Logins, against an authorization server that checks PKCE and the resource, and takes each refresh token once.

use std::{collections::HashMap, os::unix::fs::PermissionsExt, sync::Arc};

use axum::{
    Json, Router,
    extract::{Request, State},
    http::{StatusCode, header::AUTHORIZATION},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use super::{
    fake::{Fake, Speaks, listen, tool},
    revisions::{call, status},
};
use crate::{
    gateway::tool_invocation::{invoke, output},
    support::{
        model::{Answer, FakeModel},
        service::*,
    },
};

#[derive(Default)]
struct Issuer {
    origin: String,
    registered: Value,
    /// The query of the link that the operator opened.
    asked: HashMap<String, String>,
    /// How many tokens it has given. Only the last is good, if any is.
    issued: u32,
    access_revoked: bool,
    refresh_revoked: bool,
    lifetime: u64,
}

type Shared = Arc<Mutex<Issuer>>;

async fn token(State(issuer): State<Shared>, body: String) -> Response {
    let form: HashMap<String, String> = url::form_urlencoded::parse(body.as_bytes()).into_owned().collect();
    let mut issuer = issuer.lock();
    assert_eq!(form["resource"], format!("{}/mcp", issuer.origin));
    let is_good = match form["grant_type"].as_str() {
        "authorization_code" => {
            assert_eq!(
                URL_SAFE_NO_PAD.encode(Sha256::digest(&form["code_verifier"])),
                issuer.asked["code_challenge"]
            );
            assert_eq!(form["redirect_uri"], issuer.asked["redirect_uri"]);
            form["code"] == "the-code"
        }
        _ => !issuer.refresh_revoked && form["refresh_token"] == format!("refresh-token-{}", issuer.issued),
    };
    if !is_good {
        return (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_grant"}))).into_response();
    }
    issuer.issued += 1;
    issuer.access_revoked = false;
    let [access, refresh] = ["access", "refresh"].map(|kind| format!("{kind}-token-{}", issuer.issued));
    Json(json!({"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": issuer.lifetime}))
        .into_response()
}

async fn register(State(issuer): State<Shared>, Json(mut client): Json<Value>) -> Json<Value> {
    client["client_id"] = "the-client".into();
    issuer.lock().registered = client.clone();
    Json(client)
}

async fn guard(State(issuer): State<Shared>, request: Request, next: Next) -> Response {
    let challenge = {
        let issuer = issuer.lock();
        let shown = Vec::from_iter(request.headers().get_all(AUTHORIZATION));
        let is_good = !issuer.access_revoked && shown == [&format!("Bearer access-token-{}", issuer.issued)];
        (!is_good).then(|| format!("Bearer resource_metadata=\"{}/about\", scope=\"notes\"", issuer.origin))
    };
    match challenge {
        Some(challenge) => (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response(),
        None => next.run(request).await,
    }
}

fn protected(speaks: Speaks) -> (Shared, Fake, Value) {
    let issuer = Shared::new(Mutex::new(Issuer {
        lifetime: 3600,
        ..Issuer::default()
    }));
    let fake = Fake::new(speaks, vec![tool("echo", "Does it.", json!({}))]);
    let origin = listen(|origin| {
        let resource = json!({"resource": format!("{origin}/mcp"), "authorization_servers": [origin]});
        let metadata = json!({
            "issuer": origin,
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "registration_endpoint": format!("{origin}/register"),
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
        });
        Router::new()
            .route("/about", get(move || async move { Json(resource) }))
            .route(
                "/.well-known/oauth-authorization-server",
                get(move || async move { Json(metadata) }),
            )
            .route("/register", post(register))
            .route("/token", post(token))
            .with_state(issuer.clone())
            .merge(fake.routes().route_layer(from_fn_with_state(issuer.clone(), guard)))
    });
    let server =
        json!({"url": format!("{origin}/mcp"), "auth": "oauth", "headers": {"Authorization": "Bearer ignored"}});
    issuer.lock().origin = origin;
    (issuer, fake, server)
}

/// Starts a login, and gives the address to which the authorization server would send the browser, less the code.
fn begin(home: &Home, issuer: &Shared, log: &str) -> (Process, String) {
    let login = Process::spawn(home, log, &mut home.command(&["mcp", "login", "notes"]));
    login.wait_for_log("--code");
    let link = Url::parse(login.log().lines().find(|line| line.starts_with("http")).unwrap()).unwrap();
    let asked: HashMap<String, String> = link.query_pairs().into_owned().collect();
    let address = format!("{}?state={}", asked["redirect_uri"], asked["state"]);
    issuer.lock().asked = asked;
    (login, address)
}

fn visit(address: &str) {
    // The command may end before its page is read.
    Call::new(&client(), "GET", address).start().wait().ok();
}

fn log_in(home: &Home, issuer: &Shared) {
    let (mut login, address) = begin(home, issuer, "login.log");
    visit(&format!("{address}0&code=the-code"));
    login.wait_for_log("another login");
    visit(&format!("{address}&code=the-code"));
    assert!(login.wait_for_exit().success(), "{}", login.log());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_login_reaches_a_running_service_and_its_tokens_are_refreshed_and_never_shown() {
    let model = FakeModel::start(|_| Answer::text("Hello."));
    let (issuer, fake, server) = protected(Speaks::Streamable);
    let team = Team::new(&model, &["boss", "other"])
        .set("mcp.servers.notes", server)
        .agent("other", "workspace", json!("."));
    let mut service = team.write().env("CLAWCREW_LOG", "trace").serve();
    service.ask("lab", "Hello");
    assert!(
        status(&service, "notes")["error"]
            .to_string()
            .contains("clawcrew mcp login notes")
    );

    log_in(&service.home, &issuer);
    {
        let issuer = issuer.lock();
        assert_eq!(
            [&issuer.asked["client_id"], &issuer.asked["scope"]],
            ["the-client", "notes"]
        );
        assert_eq!(
            issuer.registered["redirect_uris"],
            json!([issuer.asked["redirect_uri"]])
        );
    }
    service.ask("lab", "Again");
    assert!(model.requests().pop().unwrap().has_tool("notes__echo"));
    assert_eq!(
        output(call(&service, "notes__echo")),
        r#"echo {"q":"你好"} Bearer [secret]"#
    );

    // Two agents find the token refused at once, and one refresh serves both.
    wait_until("the other agent", || {
        invoke(&service, "other", "notes__echo", json!({})).status == 200
    });
    issuer.lock().access_revoked = true;
    let ran = fake.calls().len();
    std::thread::scope(|threads| {
        for agent in ["boss", "other"] {
            let service = &service;
            threads.spawn(move || output(invoke(service, agent, "notes__echo", json!({}))));
        }
    });
    assert_eq!((issuer.lock().issued, fake.calls().len()), (2, ran + 2));
    service.kill();
    service.restart();
    output(call(&service, "notes__echo"));

    let mut files = std::fs::read_dir(service.home.path("logins"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let file = files.find(|path| path.extension().unwrap() == "json").unwrap();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0);
    assert!(std::fs::read_to_string(&file).unwrap().contains("refresh-token-2"));
    let read = invoke(&service, "other", "read", json!({"path": file})).error(400);
    let export = tempfile::tempdir().unwrap();
    let export = export.path().join("all.tar");
    service.run(&["export", export.to_str().unwrap()]).ok();
    for text in [
        read,
        service.log(),
        String::from_utf8_lossy(&std::fs::read(export).unwrap()).into(),
    ] {
        assert!(!text.contains("access-token-") && !text.contains("refresh-token-"));
    }

    issuer.lock().access_revoked = true;
    issuer.lock().refresh_revoked = true;
    let error = call(&service, "notes__echo").error(400);
    assert!(
        error.contains("cannot be reached") && error.contains("clawcrew mcp login notes"),
        "{error}"
    );
    assert!(service.run(&["mcp", "logout", "notes"]).ok().contains("Logged out") && !file.exists());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_login_is_finished_by_its_code_and_a_token_is_renewed_before_it_expires() {
    let model = FakeModel::answering([]);
    let (issuer, _, mut server) = protected(Speaks::Sse);
    issuer.lock().lifetime = 0;
    server["oauth"] = json!({"scope": "read write", "clientId": "our-app"});
    let home = Team::new(&model, &["boss"]).set("mcp.servers.notes", server).write();
    let finish = |code: &str| home.run(&["mcp", "login", "notes", "--code", code]);
    assert!(finish("the-code").failed(1).contains("no login waits"));
    assert!(
        home.run(&["mcp", "login", "nothing"])
            .failed(2)
            .contains("mcp.servers.nothing")
    );
    let (_login, address) = begin(&home, &issuer, "login.log");
    assert!(
        finish(&format!("{address}&error=access_denied"))
            .failed(1)
            .contains("access_denied")
    );
    assert!(finish("mistyped").failed(1).contains("invalid_grant"));
    finish("the-code").ok();

    output(call(&home.serve(), "notes__echo"));
    let issuer = issuer.lock();
    assert_eq!(
        [&issuer.asked["client_id"], &issuer.asked["scope"]],
        ["our-app", "read write"]
    );
    assert!(issuer.registered.is_null() && issuer.issued > 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_login_does_not_follow_its_server_to_another_url() {
    let model = FakeModel::answering([]);
    let (issuer, _, mut server) = protected(Speaks::Newest);
    let team = |server: &Value| Team::new(&model, &["boss"]).set("mcp.servers.notes", server.clone());
    let service = team(&server).serve();
    log_in(&service.home, &issuer);
    output(call(&service, "notes__echo"));
    server["url"] = Fake::new(Speaks::Streamable, Vec::new()).serve().into();
    service.reconfigure(&team(&server));
    wait_until("the new URL to be tried", || {
        invoke(&service, "boss", "notes__echo", json!({}));
        status(&service, "notes")["error"]
            .to_string()
            .contains("no valid login")
    });
}
