//! A session's tools, and calls to them.

use std::sync::{Arc, atomic::Ordering};

use rmcp::model::{CallToolRequestParams, PaginatedRequestParams};
use serde_json::{Map, Value, json};

use super::{Answer, McpError, RemoteTool, oauth::Tokens, session::Session, wire::Fault};
use crate::{
    config::{Config, McpServer, McpTransport},
    domain::text,
};

const MAX_PAGES: usize = 1000;
const MAX_CAUSE_CHARS: usize = 700;

pub(super) struct Connection {
    session: Session,
    secrets: Secrets,
}

/// What must stay out of everything that a server says.
struct Secrets {
    settings: Arc<McpServer>,
    tokens: Option<Arc<Tokens>>,
}

impl Secrets {
    fn without_tokens(&self, text: String) -> String {
        self.tokens.iter().fold(text, |text, tokens| tokens.redact(text))
    }

    /// The URL goes too, as it often holds a key.
    fn hide(&self, text: String) -> String {
        let (text, secrets) = match &self.settings.transport {
            McpTransport::Stdio(program) => (text, &program.env),
            McpTransport::Http(http) => (text.replace(&http.url, "its URL"), &http.headers),
        };
        let secrets = secrets.iter().filter(|(_, secret)| secret.is_worth_hiding());
        self.without_tokens(secrets.fold(text, |text, (_, secret)| secret.redact(&text)))
    }

    fn explain(&self, fault: &Fault) -> String {
        text::one_line(&self.hide(fault.to_string()), MAX_CAUSE_CHARS)
    }
}

impl Connection {
    pub async fn open(settings: &Arc<McpServer>, config: &Config) -> Result<Self, String> {
        let secrets = Secrets {
            settings: settings.clone(),
            tokens: Tokens::of(settings, &config.home).map(Arc::new),
        };
        let opened = Box::pin(Session::open(settings, config, secrets.tokens.clone())).await;
        Ok(Self {
            session: opened.map_err(|fault| secrets.explain(&fault))?,
            secrets,
        })
    }

    pub fn is_alive(&self) -> bool {
        self.session.is_alive()
    }

    /// It is alive, and its tools are those that it last listed.
    pub fn is_current(&self) -> bool {
        self.is_alive() && !self.session.signals.tools_changed.load(Ordering::Relaxed)
    }

    /// In an order that does not depend on the server's, so that the prompt stays cached.
    pub async fn list(&self) -> Result<Vec<RemoteTool>, String> {
        self.session.signals.tools_changed.store(false, Ordering::Relaxed);
        let mut tools = Vec::new();
        let mut cursor = None;
        for _ in 0..MAX_PAGES {
            let params = PaginatedRequestParams::default().with_cursor(cursor.clone());
            let page = self.session.client.list_tools(Some(params)).await;
            let page = page.map_err(|error| self.secrets.explain(&self.session.fault(error)))?;
            tools.extend(
                page.tools
                    .iter()
                    .filter_map(|tool| RemoteTool::new(&self.secrets.settings, tool)),
            );
            if page.next_cursor.is_none() || page.next_cursor == cursor {
                tools.sort_by(|a, b| a.spec.name.cmp(&b.spec.name));
                tools.dedup_by(|a, b| a.spec.name == b.spec.name);
                return Ok(tools);
            }
            cursor = page.next_cursor;
        }
        Err(format!("its list of tools has more than {MAX_PAGES} pages"))
    }

    /// Dropping the future cancels the call at the server.
    pub async fn call(&self, tool: &RemoteTool, arguments: Map<String, Value>) -> Result<Answer, McpError> {
        let server = self.secrets.settings.name.clone();
        let limit = self.secrets.settings.request_timeout;
        let Ok(outcome) = tokio::time::timeout(limit, Box::pin(self.request(tool.call(arguments)))).await else {
            return Err(McpError::TimedOut { server, limit });
        };
        match outcome {
            Ok(result) => {
                let mut answer = Answer::read(&result);
                answer.text = self.secrets.without_tokens(answer.text);
                if result["isError"] == true {
                    Err(McpError::Tool(answer.text))
                } else {
                    Ok(answer)
                }
            }
            Err(Fault::Refused(why) | Fault::Rejected(why)) => Err(McpError::Tool(self.secrets.hide(why))),
            Err(fault) => {
                let why = self.secrets.explain(&fault);
                self.session.signals.end(&why);
                Err(match fault {
                    Fault::Lost(_) => McpError::Lost { server, why },
                    _ => McpError::Connect { server, why },
                })
            }
        }
    }

    async fn request(&self, call: CallToolRequestParams) -> Result<Value, Fault> {
        match self
            .session
            .client
            .call_tool(call)
            .await
            .map_err(|error| self.session.fault(error))
        {
            Ok(result) => Ok(json!(result)),
            Err(Fault::Rejected(why) | Fault::Unauthorized(why)) => Err(if self.is_shut_out().await {
                Fault::Undelivered(why)
            } else {
                Fault::Rejected(why)
            }),
            Err(fault) => Err(fault),
        }
    }

    /// Servers say in many ways that they have forgotten a session, and some tools fail in the same ways. Only when a
    /// harmless request is rejected too is it the session, and then the call never reached its tool.
    async fn is_shut_out(&self) -> bool {
        let listed = self.session.client.list_tools(None).await;
        matches!(
            listed.map_err(|error| self.session.fault(error)),
            Err(Fault::Rejected(_) | Fault::Unauthorized(_))
        )
    }
}
