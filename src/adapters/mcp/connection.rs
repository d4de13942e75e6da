//! One session with an MCP server: the greeting, its tools, and calls to them.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::{
    Answer, McpError, RemoteTool,
    http::Http,
    stdio::Stdio,
    transport::{Fault, News, Transport},
};
use crate::{
    adapters::rpc,
    config::{Config, McpServer, McpTransport},
    domain::{ToolSpec, text},
    launch,
};

/// The last version that has a greeting. A server may choose an earlier one: tools are listed and called alike in all.
const VERSION: &str = "2025-11-25";
/// The longest tool name that every provider takes.
const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 2000;
const MAX_PAGES: usize = 1000;

pub(super) struct Connection {
    settings: Arc<McpServer>,
    transport: Box<dyn Transport>,
    news: Arc<News>,
    requests: AtomicU64,
}

impl Connection {
    pub async fn open(settings: &Arc<McpServer>, config: &Config) -> Result<Self, String> {
        let news = Arc::<News>::default();
        let transport: Box<dyn Transport> = match &settings.transport {
            McpTransport::Stdio(program) => {
                let (command, folder) = launch::server(config, settings, program).map_err(|error| error.to_string())?;
                if program.cwd.is_none() {
                    let made = tokio::fs::DirBuilder::new()
                        .recursive(true)
                        .mode(0o700)
                        .create(&folder)
                        .await;
                    made.map_err(|error| format!("cannot make {}: {error}", folder.display()))?;
                }
                let process = command.spawn().await.map_err(|error| error.to_string())?;
                Box::new(Stdio::new(process, news.clone()))
            }
            McpTransport::Http { url, headers } => Box::new(Http::new(url, headers, news.clone())?),
        };
        let mut connection = Self {
            settings: settings.clone(),
            transport,
            news,
            requests: 1.into(),
        };
        let greeting = json!({"protocolVersion": VERSION, "capabilities": {}, "clientInfo": rpc::client_info()});
        let greeted = connection.ask("initialize", greeting).await?;
        let version = greeted["protocolVersion"]
            .as_str()
            .ok_or("its greeting names no version of MCP")?;
        let begun = connection
            .transport
            .begin(version, &rpc::notification("notifications/initialized", json!({})))
            .await;
        begun.map_err(|fault| connection.explain(fault))?;
        Ok(connection)
    }

    pub fn is_alive(&self) -> bool {
        !self.news.ended.load(Ordering::Relaxed)
    }

    /// It is alive, and its tools are those that it last listed.
    pub fn is_current(&self) -> bool {
        self.is_alive() && !self.news.tools_changed.load(Ordering::Relaxed)
    }

    /// In an order that does not depend on the server's, so that the prompt stays cached.
    pub async fn list(&self) -> Result<Vec<RemoteTool>, String> {
        self.news.tools_changed.store(false, Ordering::Relaxed);
        let (mut tools, mut params) = (Vec::new(), json!({}));
        for _ in 0..MAX_PAGES {
            let page = self.ask("tools/list", params.clone()).await?;
            let listed = page["tools"]
                .as_array()
                .ok_or("its answer to tools/list holds no list")?;
            tools.extend(listed.iter().filter_map(|tool| offer(&self.settings, tool)));
            let next = &page["nextCursor"];
            if next.is_null() || *next == params["cursor"] {
                tools.sort_by(|a, b| a.spec.name.cmp(&b.spec.name));
                tools.dedup_by(|a, b| a.spec.name == b.spec.name);
                return Ok(tools);
            }
            params["cursor"] = next.clone();
        }
        Err(format!("its list of tools has more than {MAX_PAGES} pages"))
    }

    pub async fn call(&self, tool: &str, arguments: &Map<String, Value>) -> Result<Answer, McpError> {
        let (server, limit) = (self.settings.name.clone(), self.settings.request_timeout);
        let id = self.requests.fetch_add(1, Ordering::Relaxed);
        let mut pending = Pending {
            transport: &*self.transport,
            id: Some(id),
        };
        let answered = async {
            match self
                .request(id, "tools/call", json!({"name": tool, "arguments": arguments}))
                .await
            {
                Err(Fault::Rejected(why)) if self.is_shut_out().await => Err(Fault::Undelivered(why)),
                outcome => outcome,
            }
        };
        let Ok(outcome) = tokio::time::timeout(limit, answered).await else {
            return Err(McpError::TimedOut { server, limit });
        };
        pending.id = None;
        match outcome {
            Ok(result) if result["isError"] == true => Err(McpError::Tool(Answer::read(&result).text)),
            Ok(result) => Ok(Answer::read(&result)),
            Err(Fault::Refused(why) | Fault::Rejected(why)) => Err(McpError::Tool(why)),
            Err(fault) => {
                self.news.ended.store(true, Ordering::Relaxed);
                let (never_ran, why) = (matches!(fault, Fault::Undelivered(_)), self.explain(fault));
                Err(if never_ran {
                    McpError::Connect { server, why }
                } else {
                    McpError::Lost { server, why }
                })
            }
        }
    }

    /// Servers say in many ways that they have forgotten a session, and some tools fail in the same ways. Only when a
    /// harmless request is rejected too is it the session, and then the call never reached its tool.
    async fn is_shut_out(&self) -> bool {
        let id = self.requests.fetch_add(1, Ordering::Relaxed);
        matches!(self.request(id, "tools/list", json!({})).await, Err(Fault::Rejected(_)))
    }

    /// A request that changes nothing, so that it matters only why it failed.
    async fn ask(&self, method: &str, params: Value) -> Result<Value, String> {
        let id = self.requests.fetch_add(1, Ordering::Relaxed);
        self.request(id, method, params)
            .await
            .map_err(|fault| self.explain(fault))
    }

    async fn request(&self, id: u64, method: &str, params: Value) -> Result<Value, Fault> {
        let answer = self.transport.exchange(id, &rpc::request(id, method, params)).await?;
        let names_session = |why: &str| why.to_lowercase().contains("session id");
        rpc::outcome(answer).map_err(|why| {
            if names_session(&why) {
                Fault::Rejected(why)
            } else {
                Fault::Refused(why)
            }
        })
    }

    /// A fault's words without the server's secrets, or its URL, which often holds a key.
    fn explain(&self, fault: Fault) -> String {
        let (why, secrets) = match &self.settings.transport {
            McpTransport::Stdio(program) => (fault.why(), &program.env),
            McpTransport::Http { url, headers } => (fault.why().replace(url, "its URL"), headers),
        };
        let secrets = secrets.iter().filter(|(_, secret)| secret.is_worth_hiding());
        text::one_line(&secrets.fold(why, |why, (_, secret)| secret.redact(&why)), 700)
    }
}

/// A request that the server is told to stop if nobody waits for it any more.
struct Pending<'a> {
    transport: &'a dyn Transport,
    id: Option<u64>,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            self.transport
                .notify(rpc::notification("notifications/cancelled", json!({"requestId": id})));
        }
    }
}

/// None if the server's `toolFilter` leaves it out.
fn offer(server: &McpServer, tool: &Value) -> Option<RemoteTool> {
    let own_name = tool["name"].as_str().filter(|name| server.tools.permits(name))?;
    let exact = format!("{}__{own_name}", server.name);
    let mut name = exact.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
    // Names that lost more than punctuation would collide.
    if !exact.is_ascii() || name.len() > MAX_NAME_CHARS {
        let digest = format!("{:x}", Sha256::digest(&exact));
        let start = text::head(&name, MAX_NAME_CHARS - 9);
        // Policy knows a server's tool by the `__`, which a long name of the server would push out.
        let start = if start.contains("__") {
            start.into()
        } else {
            format!("{}__", text::head(start, MAX_NAME_CHARS - 11))
        };
        name = format!("{start}-{}", text::head(&digest, 8));
    }
    let mut parameters = tool["inputSchema"].as_object().cloned().unwrap_or_default();
    parameters.shift_remove("$schema");
    parameters.insert("type".into(), "object".into());
    parameters.entry("properties").or_insert_with(|| Map::new().into());
    let description = text::clip(tool["description"].as_str().unwrap_or(own_name), MAX_DESCRIPTION_CHARS).into();
    Some(RemoteTool {
        spec: ToolSpec {
            name,
            description,
            parameters: parameters.into(),
        },
        read_only: tool["annotations"]["readOnlyHint"] == true,
        name: own_name.into(),
    })
}
