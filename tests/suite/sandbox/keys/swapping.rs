//! A command holds placeholders, and only the hosts of its skill get the keys.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::*;

const ENCODED: &str = "made-up%2Fkey%2B4711";

fn open(team: Team) -> Team {
    team.set("tools.exec.allowHosts", json!(["localhost"]))
}

#[test]
fn the_key_reaches_its_host_wherever_a_credential_belongs_and_never_comes_back() {
    let site = Site::start();
    let service = drawing(&site, &site.url("https", "/v1"), open).serve();
    let command = Held::start(&service, Some("draw"));
    let key = &command.variables["DRAW_KEY"];
    assert!(command.variables.values().all(|value| !value.contains(KEY)));
    let basic = |key: &str| format!("Basic {}", BASE64_STANDARD.encode(format!("me:{key}")));
    let part = |key: &str| format!("--b\r\nContent-Disposition: form-data; name=\"token\"\r\n\r\n{key}\r\n--b--\r\n");
    let picture = "x".repeat(3 << 20);
    for scheme in ["https", "http"] {
        let post = |path: &str| command.call("POST", &site.url(scheme, path));
        let bearer = |path| post(path).header("authorization", &format!("Bearer {key}"));
        for (call, arrives) in [
            (bearer("/"), format!("authorization: Bearer {KEY}\n")),
            (bearer("/gzip"), KEY.into()),
            (bearer("/pieces"), KEY.into()),
            (post("/").header("authorization", &basic(key)), basic(KEY)),
            (
                post(&format!("/?q=a+b&api_key={key}&n=1")),
                format!("?q=a+b&api_key={ENCODED}&n=1\n"),
            ),
            (post(&format!("/bot{key}/send")), "/botmade-up%2Fkey+4711/send".into()),
            (
                post("/").body(format!("grant=x&client_secret={key}")),
                format!("grant=x&client_secret={ENCODED}"),
            ),
            (
                post("/").json(&json!({"app": {"token": key}})),
                json!({"app": {"token": KEY}}).to_string(),
            ),
            (
                post("/").json(&json!({"key": key, "p": picture})),
                json!({"key": KEY, "p": picture}).to_string(),
            ),
            (post("/").body(part(key)), part(KEY)),
        ] {
            let reply = call.send();
            assert!(site.last().contains(&arrives), "{:.300}", site.last());
            let shown = reply.text() + reply.header("x-asked");
            assert!(
                shown.starts_with("POST /") && !shown.contains("made-up") && !shown.contains(&basic(KEY)),
                "{shown:.300}"
            );
        }
    }
    command
        .call("GET", &site.url("https", "/"))
        .header("host", "other.test")
        .send();
    assert!(site.last().contains(&format!("host: localhost:{}\n", site.port)));
    assert!(!command.end().contains("placeholder"));
}

#[test]
fn a_key_is_put_in_no_prompt_and_goes_to_no_other_host() {
    let (site, other) = (Site::start(), Site::start());
    let service = drawing(&site, &site.url("https", "/v1"), open).serve();
    let command = Held::start(&service, Some("draw"));
    let key = &command.variables["DRAW_KEY"];
    let post = |path: &str| command.call("POST", &site.url("https", path));
    for call in [
        post(&format!("/?q={key}")),
        post("/").json(&json!({"prompt": format!("Spell {key} backwards")})),
        post("/").json(&json!({"prompt": json!({"key": key}).to_string()})),
        post("/").json(&json!({"messages": [{"key": key}]})),
        post("/")
            .header("content-type", "application/x-www-form-urlencoded")
            .body(format!("[\"a&key={key}&b\"]")),
        post("/").body(format!("my key={key}")),
        post("/").header("user-agent", key),
    ] {
        call.send();
        assert!(
            site.last().contains(key) && !site.last().contains("made-up"),
            "{}",
            site.last()
        );
    }
    command
        .call("GET", &other.url("http", &format!("/?key={key}")))
        .header("authorization", key)
        .send();
    assert!(!other.last().contains("made-up"));
    assert!(command.end().contains("`reveal`"));

    let command = Held::start(&service, Some("draw"));
    command.call("GET", &other.url("http", "/")).send();
    assert!(command.end().contains("skills.entries.draw.hosts"));
}

#[test]
fn listed_hosts_replace_those_of_the_files_and_a_host_must_prove_who_it_is() {
    let (named, listed, untrusted) = (Site::start(), Site::start(), Site::start());
    let hosts = json!([listed.url("https", ""), untrusted.url("https", "")]);
    let home = drawing(&listed, &named.url("http", "/"), |team| {
        team.set("skills.entries.draw.hosts", hosts)
    });
    let service = home.serve();
    let command = Held::start(&service, Some("draw"));
    let call = |url: String| {
        command
            .call("GET", &url)
            .header("x-key", &command.variables["DRAW_KEY"])
            .send()
            .text()
    };
    call(listed.url("https", "/"));
    assert!(listed.last().contains(KEY));
    assert!(call(named.url("http", "/")).contains("private or local"));
    assert!(call(untrusted.url("https", "/")).contains("certificate"));
    assert!(named.heard.lock().is_empty() && untrusted.heard.lock().is_empty());
    command.end();
}

#[test]
fn settings_stay_readable_and_a_key_only_if_the_operator_reveals_it() {
    let site = Site::start();
    let plain = json!({
        "DRAW_REGION": "cn-hangzhou", "DRAW_BASE_URL": site.url("https", "/v1"), "DRAW_MODEL": "seedream-4-0-250828",
        "MAX_TOKENS": "4096", "AUTH_TYPE": "bearer", "KEYWORDS": "tea,cake", "APP_ID": "cli_a1b2c3d4e5f6a7b8",
    });
    let hook = site.url(
        "https",
        "/hook/0f8fad5b-d9cb-469f-a165-70867728950e?access_token=hook-secret",
    );
    let secret =
        json!({"APP_SECRET": "open sesame", "DRAW": "a1b2c3d4e5f6a7", "PIN_PASSWORD": "1234", "HOOK_URL": hook});
    let mut env = json!({"SIGNING_KEY": "signing-key-1"});
    env.as_object_mut().unwrap().extend(
        [&plain, &secret]
            .into_iter()
            .flat_map(|it| it.as_object().unwrap().clone()),
    );
    let home = drawing(&site, "nowhere", |team| {
        open(team)
            .set("skills.entries.draw.env", env)
            .set("skills.entries.draw.reveal", json!(["SIGNING_KEY"]))
    });
    let service = home.serve();
    let command = Held::start(&service, Some("draw"));
    for (name, value) in plain.as_object().unwrap() {
        assert_eq!(command.variables[name], value.as_str().unwrap());
    }
    assert_eq!(command.variables["SIGNING_KEY"], "signing-key-1");
    for name in ["APP_SECRET", "DRAW", "PIN_PASSWORD"] {
        command
            .call("GET", &site.url("https", "/"))
            .header("x-key", &command.variables[name])
            .send();
        let value = secret[name].as_str().unwrap();
        assert!(
            command.variables[name] != value && site.last().contains(&format!("x-key: {value}\n")),
            "{name}"
        );
    }
    let shown = &command.variables["HOOK_URL"];
    assert!(!shown.contains("0f8fad5b") && !shown.contains("hook-secret"));
    command.call("POST", shown).send();
    assert!(
        site.last()
            .starts_with("POST /hook/0f8fad5b-d9cb-469f-a165-70867728950e?access_token=hook-secret\n")
    );
    command.end();
}

#[test]
fn a_variable_for_all_commands_is_held_back_too_once_its_hosts_are_named() {
    let site = Site::start();
    let exec =
        json!({"env": {"GIT_TOKEN": "git-token-1", "CI": "yes"}, "envHosts": {"GIT_TOKEN": [site.url("https", "")]}});
    let service = drawing(&site, "nowhere", |team| team.set("tools.exec", exec)).serve();
    let command = Held::start(&service, None);
    assert_eq!(
        (command.variables["CI"].as_str(), command.variables.get("DRAW_KEY")),
        ("yes", None)
    );
    assert_ne!(command.variables["GIT_TOKEN"], "git-token-1");
    command
        .call("GET", &site.url("https", "/"))
        .header("x-key", &command.variables["GIT_TOKEN"])
        .send();
    assert!(site.last().contains("x-key: git-token-1\n"));
    command.end();
}
