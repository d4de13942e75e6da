//! The proxy of commands, and the keys that it holds for them. Only servers started here are ever called.

mod instruction_files;
mod network;
mod ownership;
mod swapping;

use std::{collections::HashMap, convert::Infallible, io::Write, sync::Arc};

use axum::{body::Body, response::IntoResponse};
use hyper::{Request, body::Incoming};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::json;
use tokio::runtime::Runtime;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs::default_provider, pki_types::PrivatePkcs8KeyDer},
};

use crate::support::{model::FakeModel, service::*};

const KEY: &str = "made-up/key+4711";

/// A server that keeps each request as text, and answers with that text.
struct Site {
    port: u16,
    certificate: String,
    heard: Arc<Mutex<Vec<String>>>,
    _runtime: Runtime,
}

impl Site {
    /// It speaks TLS or plain HTTP, as its client does.
    fn start() -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let made = rcgen::generate_simple_self_signed(["localhost".into(), "draw.test".into()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
        let config = ServerConfig::builder_with_provider(default_provider().into());
        let config = config
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let tls = TlsAcceptor::from(Arc::new(
            config
                .with_single_cert(vec![made.cert.der().clone()], key.into())
                .unwrap(),
        ));
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (port, heard) = (
            listener.local_addr().unwrap().port(),
            Arc::<Mutex<Vec<String>>>::default(),
        );
        let log = heard.clone();
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (tls, log) = (tls.clone(), log.clone());
                let service = hyper::service::service_fn(move |request| echo(request, log.clone()));
                tokio::spawn(async move {
                    let (http, mut first) = (hyper::server::conn::http1::Builder::new(), [0]);
                    stream.peek(&mut first).await.ok()?;
                    match first {
                        [0x16] => http
                            .serve_connection(TokioIo::new(tls.accept(stream).await.ok()?), service)
                            .await
                            .ok(),
                        _ => http.serve_connection(TokioIo::new(stream), service).await.ok(),
                    }
                });
            }
        });
        Self {
            port,
            certificate: made.cert.pem(),
            heard,
            _runtime: runtime,
        }
    }

    fn url(&self, scheme: &str, path: &str) -> String {
        format!("{scheme}://localhost:{}{path}", self.port)
    }

    fn last(&self) -> String {
        self.heard.lock().last().cloned().expect("the site was called")
    }
}

async fn echo(
    request: Request<Incoming>,
    log: Arc<Mutex<Vec<String>>>,
) -> Result<axum::response::Response, Infallible> {
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(Body::new(body), usize::MAX).await.unwrap();
    let headers = head
        .headers
        .iter()
        .map(|(name, value)| format!("{name}: {}\n", value.to_str().unwrap()));
    let text = format!(
        "{} {}\n{}\n{}",
        head.method,
        head.uri,
        String::from_iter(headers),
        String::from_utf8_lossy(&body)
    );
    log.lock().push(text.clone());
    Ok(match head.uri.path() {
        "/gzip" => {
            let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            packed.write_all(text.as_bytes()).unwrap();
            ([("content-encoding", "gzip")], packed.finish().unwrap()).into_response()
        }
        "/pieces" => {
            let mut sizes = fastrand::Rng::with_seed(text.len() as u64);
            let (mut pieces, mut rest) = (Vec::new(), text.as_bytes());
            while !rest.is_empty() {
                let (piece, after) = rest.split_at(sizes.usize(1..9).min(rest.len()));
                pieces.push(Ok::<_, Infallible>(piece.to_vec()));
                rest = after;
            }
            Body::from_stream(futures_util::stream::iter(pieces)).into_response()
        }
        _ => ([("x-asked", head.uri.to_string())], text).into_response(),
    })
}

/// A team whose shared skill `draw` names `urls`, and whose service trusts `site`.
fn drawing(site: &Site, urls: &str, change: impl FnOnce(Team) -> Team) -> Home {
    let team = Team::new(&FakeModel::answering([]), &["ann", "bob"]).set("skills.entries.draw.apiKey", json!(KEY));
    let home = change(team).write();
    home.write("skills/draw/SKILL.md", skill_file(urls))
        .write("trusted.pem", &site.certificate);
    home.env("SSL_CERT_FILE", home.path("trusted.pem").to_str().unwrap())
}

fn skill_file(urls: &str) -> String {
    format!("---\nname: draw\nmetadata: {{ \"openclaw\": {{ \"primaryEnv\": \"DRAW_KEY\" }} }}\n---\nPost to {urls}.")
}

/// A command that waits, while the test uses its variables as the command's own programs would.
struct Held<'a> {
    service: &'a Service,
    name: String,
    variables: HashMap<String, String>,
    call: Pending,
    client: reqwest::Client,
}

impl<'a> Held<'a> {
    fn start(service: &'a Service, skill: Option<&str>) -> Self {
        let name = format!("held-{}", fastrand::u64(..));
        let command = format!(
            "cat \"${{SSL_CERT_FILE:-/dev/null}}\" > {name}.pem; env > {name}.new; mv {name}.new {name}.env; \
             until [ -e {name}.end ]; do sleep 0.02; done"
        );
        let mut args = json!({"command": command});
        skill.into_iter().for_each(|skill| args["skill"] = json!(skill));
        let call = service
            .call("POST", "/tools/invoke")
            .json(&json!({"agentId": "ann", "tool": "exec", "args": args}));
        let (call, name) = (call.start(), format!("workspaces/ann/{name}"));
        let listed = wait_for("the command", || {
            Some(service.home.read(&format!("{name}.env"))).filter(|it| !it.is_empty())
        });
        let pairs = listed.lines().filter_map(|line| line.split_once('='));
        let variables: HashMap<String, String> = pairs.map(|(name, value)| (name.into(), value.into())).collect();
        // With no key there is no bundle of the proxy's, and a tunnel leads to the site's own certificate.
        let bundle = if variables.contains_key("CURL_CA_BUNDLE") {
            format!("{name}.pem")
        } else {
            "trusted.pem".into()
        };
        let trusted = reqwest::Certificate::from_pem_bundle(service.home.read(&bundle).as_bytes());
        let client = reqwest::Client::builder()
            .tls_certs_only(trusted.unwrap())
            .no_gzip()
            .no_proxy();
        let client = variables
            .get("HTTPS_PROXY")
            .into_iter()
            .fold(client, |it, url| it.proxy(reqwest::Proxy::all(url).unwrap()));
        Self {
            service,
            name,
            variables,
            call,
            client: client.build().unwrap(),
        }
    }

    fn call(&self, method: &str, url: &str) -> Call {
        Call::new(&self.client, method, url)
    }

    /// What the model is shown.
    fn end(self) -> String {
        self.service.home.write(&format!("{}.end", self.name), "");
        self.call.wait().unwrap().text()
    }
}
