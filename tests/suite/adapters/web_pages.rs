//! Pages come back as text, and private addresses stay out of reach. Only a server started here is ever called.

mod searching;

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use axum::{
    Router,
    body::Body,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{Html, Redirect},
    routing::get,
};
use clawcrew::{
    adapters::web::{fetch, is_public},
    config::{Glob, WebFetch},
};

const PAGE: &str = "<html><head><style>p{}</style><script>track()</script></head><body><nav>Menu</nav><h1>价格</h1>\
                    <p>Tea &amp; <a href='/cake'>cake</a></p><footer>Legal</footer></body></html>";

/// Its port, and how often `/inner` was asked for.
async fn site() -> (u16, Arc<AtomicUsize>) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (port, visits) = (listener.local_addr().unwrap().port(), Arc::new(AtomicUsize::new(0)));
    let counter = visits.clone();
    let endless = || futures_util::stream::repeat_with(|| Ok::<_, std::io::Error>("中文".repeat(1000)));
    let site = Router::new()
        .route("/page", get(Html(PAGE)))
        .route("/deep", get(Html(format!("<p>top</p>{}bottom", "<span>".repeat(3000)))))
        .route(
            "/quoted",
            get(Html(format!(
                "{}<p>one</p><ul><li>two<li>three",
                "<blockquote>".repeat(150)
            ))),
        )
        .route(
            "/table",
            get(Html(
                "<table><tr><th>Item<th>Price<tr><td>Tea<td><tr><td>Cake<td>4</table>",
            )),
        )
        .route(
            "/inner",
            get(async move || counter.fetch_add(1, Ordering::SeqCst).to_string()),
        )
        .route("/moved", get(Redirect::to("/page")))
        .route("/by-name", get(Redirect::to(&format!("http://localhost:{port}/inner"))))
        .route(
            "/by-number",
            get(Redirect::to(&format!("http://[::ffff:127.0.0.1]:{port}/inner"))),
        )
        .route("/loop", get(Redirect::to("/loop")))
        .route(
            "/gbk",
            get(([(CONTENT_TYPE, "text/plain; charset=gbk")], &b"\xd6\xd0\xce\xc4"[..])),
        )
        .route("/logo", get(([(CONTENT_TYPE, "image/png")], "PNG")))
        .route("/gone", get((StatusCode::GONE, "It was removed.")))
        .route("/hang", get(std::future::pending::<()>))
        .route("/endless", get(async move || Body::from_stream(endless())));
    tokio::spawn(axum::serve(listener, site).into_future());
    (port, visits)
}

fn trusting_the_site() -> WebFetch {
    WebFetch {
        allowed_hosts: vec![Glob::new("127.0.0.1")],
        max_response_bytes: 30_000,
        ..WebFetch::default()
    }
}

#[test]
fn only_addresses_of_the_public_internet_are_public() {
    let private = "0.0.0.0 10.1.2.3 100.64.0.1 100.127.255.255 127.0.0.1 127.9.9.9 169.254.1.1 172.16.0.1 172.31.255.255 \
                   192.0.0.8 192.168.1.1 198.19.0.1 203.0.113.5 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 \
                   64:ff9b::7f00:1 64:ff9b:1::1 2002:c0a8:101:: 2001::1 2001:db8::1 fc00::1 fd12::1 fe80::1 fec0::1 ff02::1";
    let public = "1.1.1.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255 \
                  ::ffff:8.8.8.8 64:ff9b::808:808 2001:4860::8888 2606:4700::1111";
    for (addresses, expected) in [(private, false), (public, true)] {
        for address in addresses.split_whitespace() {
            assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
        }
    }
}

#[tokio::test]
async fn a_local_server_is_refused_however_it_is_spelt_and_after_redirects() {
    let (port, visits) = site().await;
    for host in [
        "127.0.0.1",
        "localhost",
        "2130706433",
        "0x7f.1",
        "[::ffff:127.0.0.1]",
        "someone@127.0.0.1",
    ] {
        let error = fetch(&WebFetch::default(), &format!("http://{host}:{port}/inner"))
            .await
            .unwrap_err();
        assert!(
            error.to_string().contains("private or local address"),
            "{host}: {error}"
        );
    }
    for path in ["by-name", "by-number"] {
        let error = fetch(&trusting_the_site(), &format!("http://127.0.0.1:{port}/{path}"))
            .await
            .unwrap_err();
        assert!(
            error.to_string().contains("private or local address"),
            "{path}: {error}"
        );
    }
    assert_eq!(visits.load(Ordering::SeqCst), 0);
    let open = WebFetch {
        allow_private_network: true,
        ..WebFetch::default()
    };
    assert_eq!(
        fetch(&open, &format!("http://localhost:{port}/inner")).await.unwrap(),
        "0"
    );
}

#[tokio::test]
async fn pages_become_text_or_say_why_not() {
    let (port, _) = site().await;
    let get = async |path: &str| fetch(&trusting_the_site(), &format!("http://127.0.0.1:{port}/{path}")).await;
    assert_eq!(get("page").await.unwrap(), "# 价格\n\nTea & [cake][1]\n\n[1]: /cake");
    assert!(
        get("moved")
            .await
            .unwrap()
            .starts_with(&format!("[redirected to http://127.0.0.1:{port}/page]\n# 价格"))
    );
    assert_eq!(get("gbk#part").await.unwrap(), "中文");
    assert_eq!(get("gbk").await.unwrap(), "中文");
    assert_eq!(get("deep").await.unwrap(), "top");
    assert_eq!(get("table").await.unwrap(), "Item | Price\nTea |\nCake | 4");
    let quoted = get("quoted").await.unwrap();
    let words = Vec::from_iter(quoted.split_whitespace().filter(|word| *word != ">"));
    assert!(quoted.len() < 100 && words == ["one", "two", "three"], "{quoted}");
    assert_eq!(
        get("endless").await.unwrap(),
        format!("[only the first 30000 bytes were fetched]\n{}", "中文".repeat(5000))
    );
    for (path, why) in [
        ("logo", "image/png"),
        ("gone", "410 Gone: It was removed."),
        ("loop", "more than 5 times"),
    ] {
        let error = get(path).await.unwrap_err().to_string();
        assert!(error.contains(why), "{path}: {error}");
    }
    let hasty = WebFetch {
        timeout: std::time::Duration::from_millis(50),
        ..trusting_the_site()
    };
    assert!(
        fetch(&hasty, &format!("http://127.0.0.1:{port}/hang"))
            .await
            .unwrap_err()
            .to_string()
            .contains("longer than")
    );
    for url in ["file:///no/such/file", "not a URL"] {
        assert!(
            fetch(&hasty, url)
                .await
                .unwrap_err()
                .to_string()
                .contains("not an http or https URL"),
            "{url}"
        );
    }
}
