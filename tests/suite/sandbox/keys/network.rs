//! Where the proxy lets a command go, and who may use it.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    thread,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use clawcrew::config::HostRule;
use url::{Host, Url};

use super::*;

#[test]
fn a_local_address_is_refused_in_every_spelling_until_it_is_listed() {
    let (site, listed) = (Site::start(), Site::start());
    let allowed = json!([format!("localhost:{}", listed.port)]);
    let home = drawing(&listed, "nowhere", |team| team.set("tools.exec.allowHosts", allowed));
    let service = home.serve();
    let command = Held::start(&service, None);
    let proxy = Url::parse(&command.variables["HTTPS_PROXY"]).unwrap();
    for host in [
        "localhost",
        "LOCALHOST.",
        "127.0.0.1",
        "0x7f.1",
        "2130706433",
        "[::ffff:127.0.0.1]",
    ] {
        for line in [
            format!("CONNECT {host}:{}", site.port),
            format!("GET http://{host}:{}/", site.port),
        ] {
            let answer = ask(&proxy, &login(&proxy), &line);
            assert!(
                answer.starts_with("HTTP/1.1 403") && answer.contains("tools.exec.allowHosts"),
                "{line}: {answer}"
            );
        }
    }
    assert!(site.heard.lock().is_empty());
    for scheme in ["http", "https"] {
        let echoed = command
            .call("POST", &listed.url(scheme, "/a?b=c"))
            .body("茶")
            .send()
            .text();
        assert!(
            echoed.starts_with("POST /a?b=c\n") && echoed.ends_with('茶') && !echoed.contains("proxy-"),
            "{echoed}"
        );
    }
    assert!(
        command
            .end()
            .contains(&format!("localhost:{} is a private or local address", site.port))
    );
}

#[test]
fn with_no_network_only_listed_hosts_are_reached() {
    let (site, listed) = (Site::start(), Site::start());
    let exec = json!({"network": "none", "allowHosts": [format!("127.0.0.0/8:{}", listed.port)]});
    let service = drawing(&site, "nowhere", |team| team.set("tools.exec", exec)).serve();
    let command = Held::start(&service, None);
    assert!(
        command
            .call("GET", &site.url("http", "/"))
            .send()
            .text()
            .contains("tools.exec.network")
    );
    assert!(
        command
            .call("GET", &listed.url("http", "/"))
            .send()
            .text()
            .starts_with("GET /")
    );
    assert!(site.heard.lock().is_empty());
    command.end();
}

#[test]
fn a_proxy_serves_its_own_command_alone_and_ends_with_it() {
    let site = Site::start();
    let service = drawing(&site, "nowhere", |team| {
        team.set("tools.exec.allowHosts", json!(["localhost"]))
    })
    .serve();
    let (one, other) = (Held::start(&service, None), Held::start(&service, None));
    let [proxy, others] = [&one, &other].map(|it| Url::parse(&it.variables["HTTPS_PROXY"]).unwrap());
    let line = format!("GET {}", site.url("http", "/"));
    for wrong in ["", "Basic", "Basic Og==", &login(&others)] {
        assert!(ask(&proxy, wrong, &line).starts_with("HTTP/1.1 407"), "{wrong}");
    }
    assert!(site.heard.lock().is_empty());
    assert!(ask(&proxy, &login(&proxy), &line).starts_with("HTTP/1.1 200"));

    let mut tunnel = TcpStream::connect(("127.0.0.1", proxy.port().unwrap())).unwrap();
    tunnel.set_read_timeout(Some(PATIENCE)).unwrap();
    write!(
        tunnel,
        "CONNECT localhost:{} HTTP/1.1\r\nproxy-authorization: {}\r\n\r\n",
        site.port,
        login(&proxy)
    )
    .unwrap();
    assert!(head_of(&tunnel).starts_with("HTTP/1.1 200"));
    one.end();
    assert_eq!(tunnel.read(&mut [0]).unwrap(), 0);
    other.end();
}

#[test]
fn calls_go_through_the_operators_proxy_whose_login_no_command_sees() {
    let site = Site::start();
    let (upstream, heard) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        Arc::<Mutex<Vec<String>>>::default(),
    );
    let (address, log, port) = (upstream.local_addr().unwrap(), heard.clone(), site.port);
    // Whatever it is asked for, it leads to the site.
    thread::spawn(move || {
        for mut near in upstream.incoming().flatten() {
            let (head, mut far) = (head_of(&near), TcpStream::connect(("127.0.0.1", port)).unwrap());
            log.lock().push(head.to_lowercase());
            match head.starts_with("CONNECT") {
                true => near.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap(),
                false => far.write_all(head.as_bytes()).unwrap(),
            }
            for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
    let home = drawing(&site, "https://draw.test/v1", |team| {
        team.set("tools.exec.allowHosts", json!(["*.test"]))
    });
    let service = home
        .env("ALL_PROXY", &format!("http://office:pass%40word@{address}"))
        .serve();
    let command = Held::start(&service, Some("draw"));
    assert!(command.variables.values().all(|value| !value.contains("office")));

    command
        .call("GET", "https://draw.test/v1")
        .header("x-key", &command.variables["DRAW_KEY"])
        .send();
    assert!(site.last().contains(&format!("x-key: {KEY}\n")));
    command.call("GET", "http://plain.test/page").send();
    let login = format!(
        "proxy-authorization: basic {}",
        BASE64_STANDARD.encode("office:pass@word").to_lowercase()
    );
    let heard = heard.lock().clone();
    assert!(heard[0].starts_with("connect draw.test:443 ") && heard[1].starts_with("get http://plain.test/page "));
    assert!(
        heard.iter().all(|head| head.contains(&login) && !head.contains("4711")),
        "{heard:?}"
    );
    command.end();
}

#[test]
fn a_host_is_written_as_a_name_a_pattern_a_block_or_a_url() {
    for (rule, host, port, matches) in [
        ("API.example.com", "api.example.com", 8, true),
        ("api.example.com", "api.example.com.evil.test", 443, false),
        ("*.example.com", "a.b.example.com", 443, true),
        ("*.example.com", "evilexample.com", 443, false),
        ("https://example.com/v1", "example.com", 80, false),
        ("例子.测试", "xn--fsqu00a.xn--0zwm56d", 443, true),
        ("10.0.0.0/8", "10.9.8.7", 22, true),
        ("10.0.0.0/8:80", "10.9.8.7", 22, false),
        ("[::1]:80", "[::1]", 80, true),
        ("localhost:80", "127.0.0.1", 80, true),
    ] {
        let parsed: HostRule = rule.parse().unwrap();
        assert_eq!(
            parsed.matches(&Host::parse(host).unwrap(), port),
            matches,
            "{rule} {host}"
        );
        assert_eq!(parsed.to_string().parse(), Ok(parsed));
    }
    assert!(
        ["", "a b", "host:port", "example.com/path"]
            .iter()
            .all(|text| text.parse::<HostRule>().is_err())
    );
}

fn login(proxy: &Url) -> String {
    format!(
        "Basic {}",
        BASE64_STANDARD.encode(format!("{}:{}", proxy.username(), proxy.password().unwrap()))
    )
}

/// The proxy's whole answer to a request line.
fn ask(proxy: &Url, login: &str, line: &str) -> String {
    let mut stream = TcpStream::connect(("127.0.0.1", proxy.port().unwrap())).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    write!(
        stream,
        "{line} HTTP/1.1\r\nproxy-authorization: {login}\r\nconnection: close\r\n\r\n"
    )
    .unwrap();
    io::read_to_string(stream).unwrap()
}

fn head_of(stream: &TcpStream) -> String {
    let (mut head, mut reader) = (String::new(), BufReader::with_capacity(1, stream));
    while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head).unwrap() > 0 {}
    head
}
