//! A strict, scripted OpenAI-compatible model server.
//!
//! ```ignore
//! let model = FakeModel::start(|request| match request.model.as_str() {
//!     "worker" => Answer::report("completed", "4"),
//!     _ if request.is_results() => Answer::text("It is 4."),
//!     _ => Answer::spawn("worker", "Add 2 and 2"),
//! });
//! let config = json!({"models": {"providers": {"fake": model.provider(&["boss", "worker"])}}});
//! ```
//!
//! It runs on a thread of its own, so it serves plain and async tests alike. It refuses what providers refuse, and a
//! test in which it had to, or whose script panicked, fails when the server is dropped.

use std::{
    net::{SocketAddr, TcpListener},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, Uri},
    response::Response,
    serve::ListenerExt,
};
use parking_lot::{Condvar, Mutex};
use serde_json::{Value, json};
use tokio::sync::oneshot;

pub use super::{model_answer::*, model_request::*};

const PATIENCE: Duration = Duration::from_secs(60);

/// Says why a provider would refuse the request.
pub type Rules = fn(&Request) -> Result<(), String>;
type Script = Box<dyn FnMut(&Request) -> Answer + Send>;

pub struct FakeModel {
    address: SocketAddr,
    shared: Arc<Shared>,
    _stop: oneshot::Sender<()>,
}

struct Shared {
    rules: Rules,
    script: Mutex<Script>,
    log: Mutex<Log>,
    changed: Condvar,
}

#[derive(Default)]
struct Log {
    requests: Vec<Request>,
    count: usize,
    in_flight: usize,
    peak: usize,
    complaints: Vec<String>,
    context_limit: Option<u64>,
    unrecorded: bool,
    scripts_reports: bool,
}

impl FakeModel {
    pub fn start(script: impl FnMut(&Request) -> Answer + Send + 'static) -> Self {
        Self::with_rules(Request::check, script)
    }

    /// Gives these answers in order. A request too many fails the test.
    pub fn answering(answers: impl IntoIterator<Item = Answer>) -> Self {
        let mut answers = Vec::from_iter(answers).into_iter();
        Self::start(move |request| {
            answers
                .next()
                .unwrap_or_else(|| panic!("no answer left for {:?}", request.last()))
        })
    }

    /// A server for another API, whose script answers with [`Answer::raw`].
    pub fn with_rules(rules: Rules, script: impl FnMut(&Request) -> Answer + Send + 'static) -> Self {
        let script = Mutex::new(Box::new(script) as Script);
        let shared = Arc::new(Shared {
            rules,
            script,
            log: Mutex::default(),
            changed: Condvar::new(),
        });
        let app = Router::new()
            .fallback(handle)
            .layer(DefaultBodyLimit::disable())
            .with_state(shared.clone());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let (stop, stopped) = oneshot::channel();
        std::thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .unwrap()
                .block_on(async {
                    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
                    tokio::spawn(axum::serve(listener.tap_io(|tcp| drop(tcp.set_nodelay(true))), app).into_future());
                    let _ = stopped.await;
                });
        });
        Self {
            address,
            shared,
            _stop: stop,
        }
    }

    /// Answers a request of more than `tokens` with OpenAI's overflow error, without asking the script.
    pub fn context_limit(self, tokens: u64) -> Self {
        self.shared.log.lock().context_limit = Some(tokens);
        self
    }

    /// Has the script answer the reminder to report. Otherwise the server says the task's last words again,
    /// and does not count that request, so that a script may end a task in plain text.
    pub fn scripting_reports(self) -> Self {
        self.shared.log.lock().scripts_reports = true;
        self
    }

    /// Counts requests but keeps none, for load.
    pub fn unrecorded(self) -> Self {
        self.shared.log.lock().unrecorded = true;
        self
    }

    /// The provider's `baseUrl`.
    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// An entry for `models.providers` that lists these model ids.
    pub fn provider(&self, ids: &[&str]) -> Value {
        let models: Value = ids
            .iter()
            .map(|id| json!({"id": id, "input": ["text", "image"]}))
            .collect();
        json!({"baseUrl": self.url(), "api": "openai-completions", "apiKey": "fake-model-key", "models": models})
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.log.lock().requests.clone()
    }

    pub fn requests_to(&self, model: &str) -> Vec<Request> {
        self.shared
            .log
            .lock()
            .requests
            .iter()
            .filter(|request| request.model == model)
            .cloned()
            .collect()
    }

    pub fn count(&self) -> usize {
        self.shared.log.lock().count
    }

    /// The most requests that were open at once.
    pub fn peak(&self) -> usize {
        self.shared.log.lock().peak
    }

    /// Blocks until a request that `wanted` accepts has arrived, and returns the first such.
    #[track_caller]
    pub fn wait_for(&self, wanted: impl Fn(&Request) -> bool) -> Request {
        self.wait("the request", |log| {
            log.requests.iter().find(|request| wanted(request)).cloned()
        })
    }

    /// Blocks until at least `count` requests have arrived.
    #[track_caller]
    pub fn wait_for_count(&self, count: usize) {
        self.wait(&format!("{count} requests"), |log| (log.count >= count).then_some(()));
    }

    /// Blocks until exactly `count` requests are open. With 0, it shows that hung calls were dropped.
    #[track_caller]
    pub fn wait_for_open(&self, count: usize) {
        self.wait(&format!("{count} open requests"), |log| {
            (log.in_flight == count).then_some(())
        });
    }

    #[track_caller]
    fn wait<T>(&self, what: &str, found: impl Fn(&Log) -> Option<T>) -> T {
        let mut log = self.shared.log.lock();
        self.shared.changed.wait_while_for(
            &mut log,
            |log| found(log).is_none() && log.complaints.is_empty(),
            PATIENCE,
        );
        let Some(found) = found(&log) else {
            let seen: Vec<_> = log
                .requests
                .iter()
                .map(|request| (&request.model, request.last()))
                .collect();
            panic!(
                "the model server never saw {what}.\nComplaints: {:?}\nRequests: {seen:#?}",
                log.complaints
            );
        };
        found
    }
}

impl Drop for FakeModel {
    fn drop(&mut self) {
        let complaints = std::mem::take(&mut self.shared.log.lock().complaints);
        if std::thread::panicking() {
            complaints
                .iter()
                .for_each(|complaint| eprintln!("model server: {complaint}"));
        } else {
            assert!(
                complaints.is_empty(),
                "the model server had to refuse requests: {complaints:#?}"
            );
        }
    }
}

/// Counts a request as open until its answer is sent or its caller hangs up.
struct Open(Arc<Shared>);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.log.lock().in_flight -= 1;
        self.0.changed.notify_all();
    }
}

async fn handle(State(shared): State<Arc<Shared>>, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let (index, limit) = {
        let log = shared.log.lock();
        (log.count, log.context_limit)
    };
    let request = Request::parse(index, uri.to_string(), headers, &body);
    if let Some(words) = request.unreported().filter(|_| !shared.log.lock().scripts_reports) {
        return Answer::text(words).respond(&request, ()).await;
    }
    let answer = (shared.rules)(&request).and_then(|()| match limit.filter(|limit| request.tokens() > *limit) {
        Some(limit) => Ok(Answer::overflow(limit)),
        None => catch_unwind(AssertUnwindSafe(|| shared.script.lock()(&request))).map_err(|panic| {
            let text = panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(panic.downcast_ref::<&str>().copied());
            format!("the script panicked: {}", text.unwrap_or_default())
        }),
    });
    let answer = {
        let mut log = shared.log.lock();
        log.count += 1;
        log.in_flight += 1;
        log.peak = log.peak.max(log.in_flight);
        if !log.unrecorded {
            log.requests.push(request.clone());
        }
        answer.unwrap_or_else(|complaint| {
            log.complaints
                .push(format!("request {index} to {}: {complaint}", request.model));
            Answer::error(400, &complaint)
        })
    };
    shared.changed.notify_all();
    answer.respond(&request, Open(shared)).await
}
