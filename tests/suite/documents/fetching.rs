//! `web_fetch` converts what `read` does. Only a server started here is ever called.

use std::{io::Write, sync::Arc};

use axum::{
    Router,
    extract::Path,
    http::{HeaderMap, HeaderName},
    routing::get,
};
use encoding_rs::GBK;
use flate2::{Compression, write::GzEncoder};
use parking_lot::Mutex;
use serde_json::json;

use super::{ORDERS, made, pages, sample, team};
use crate::gateway::tool_invocation::{invoke, output};

const MERGED: &str = "<table><tr><td rowspan=2>a<td>b<td>c<tr><td>d<td>e<tr><td colspan=2>f<td>g</table>";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(bytes).unwrap();
    packed.finish().unwrap()
}

/// Its media type and bytes. A name that ends in `.gz` is sent compressed.
fn file(name: &str) -> (&'static str, Vec<u8>) {
    let gbk = |text: &str| GBK.encode(text).0.into();
    match name {
        "meta" => (
            "text/html",
            gbk("<meta http-equiv=Content-Type content='text/html; charset=gb2312'><p>联通"),
        ),
        "wrong-header" => ("text/html; charset=utf-8", gbk("<meta charset=\"GBK\"><p>联系")),
        "wrong-meta" => ("text/html", "<meta charset=gbk><p>联系".into()),
        "quoted" => ("text/plain; charset=\"GBK\"", gbk("联通")),
        "csv" => ("application/octet-stream", gbk("日期,搜索词\n今天,瑜伽垫")),
        "merged" => ("text/html", MERGED.into()),
        "notes" => (
            "text/html",
            "<aside>Menu</aside><main><aside>Back up first.</aside></main><footer>Legal".into(),
        ),
        "long.pdf" => ("application/pdf", made::pdf(12)),
        "spaces" => ("text/plain", vec![b' '; 5 << 20]),
        "huge.pdf" => ("application/pdf", [&b"%PDF-1.4"[..], &vec![b' '; 5 << 20]].concat()),
        _ => ("application/octet-stream", sample(name)),
    }
}

#[test]
fn documents_charsets_and_compression() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let (address, visits) = (listener.local_addr().unwrap(), Arc::new(Mutex::new(Vec::new())));
    let seen = visits.clone();
    let serve = async move |Path(name): Path<String>, asked: HeaderMap| {
        seen.lock().push((name.clone(), asked.contains_key("accept-encoding")));
        let (kind, bytes) = file(name.trim_end_matches(".gz"));
        let packed = name.ends_with(".gz");
        let headers = [
            ("content-type", kind),
            ("content-encoding", if packed { "gzip" } else { "identity" }),
        ];
        (
            headers.map(|(name, value)| (HeaderName::from_static(name), value)),
            if packed { gzip(&bytes) } else { bytes },
        )
    };
    runtime.spawn(axum::serve(listener, Router::new().route("/{name}", get(serve))).into_future());
    let rules = json!({
        "ssrfPolicy": {"allowedHostnames": ["127.0.0.1"]}, "maxChars": 8000, "maxResponseBytes": 3000, "maxDocumentBytes": 1_000_000,
    });
    let service = team().set("tools.web.fetch", rules).serve();
    let fetch = |name: &str, offset: usize| {
        invoke(
            &service,
            "main",
            "web_fetch",
            json!({"url": format!("http://{address}/{name}"), "offset": offset}),
        )
    };

    for (name, text) in [
        ("meta", "联通"),
        ("wrong-header", "联系"),
        ("wrong-meta.gz", "联系"),
        ("quoted", "联通"),
        ("csv", "日期,搜索词\n今天,瑜伽垫"),
        ("notes", "Back up first."),
        ("orders.xls", ORDERS),
        ("orders.xls.gz", ORDERS),
    ] {
        assert_eq!(output(fetch(name, 0)), text, "{name}");
    }
    assert_eq!(
        output(fetch("spaces.gz", 0)),
        format!("[only the first 3000 bytes were fetched]\n{}", " ".repeat(3000))
    );
    assert_eq!(output(fetch("merged", 0)).replace(' ', ""), "a|b|c\n|d|e\nf||g");
    for (name, why) in [
        ("huge.pdf", "maxDocumentBytes"),
        ("huge.pdf.gz", "maxDocumentBytes"),
        ("scan.pdf", "a scan"),
    ] {
        assert!(fetch(name, 0).error(400).contains(why), "{name}");
    }

    let fetches = || visits.lock().iter().filter(|(name, _)| name == "long.pdf").count();
    let pages = pages(|offset| output(fetch("long.pdf", offset)));
    assert!(pages.len() > 3 && pages.concat().matches("three working days").count() == 12 * 45);
    assert_eq!(fetches(), 1);
    output(fetch("long.pdf", 0));
    assert_eq!(fetches(), 2);

    // The client of models and channels asks for no compression, and leaves a download as it was sent.
    let url = format!("http://{address}/csv.gz");
    let plain = runtime.block_on(async {
        clawcrew::net::client(&url)
            .unwrap()
            .get(&url)
            .send()
            .await?
            .bytes()
            .await
    });
    assert_eq!(plain.unwrap(), gzip(&file("csv").1));
    assert_eq!(visits.lock().last(), Some(&("csv.gz".into(), false)));
}
