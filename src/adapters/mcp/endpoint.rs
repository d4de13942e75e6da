//! HTTP requests to a server, with its headers and its token, and what their failures mean.

use std::sync::Arc;

use reqwest::{
    Client, Method, RequestBuilder, Response, StatusCode,
    header::{ACCEPT, AUTHORIZATION, CONNECTION, HeaderMap, HeaderValue, WWW_AUTHENTICATE},
};
use rmcp::transport::auth::WWWAuthenticateParams;

use super::{oauth::Tokens, wire::Fault};
use crate::{
    adapters::rpc,
    config::{McpEndpoint, Secret},
    net,
};

pub(super) struct Endpoint {
    pub url: String,
    client: &'static Client,
    headers: HeaderMap,
    tokens: Option<Arc<Tokens>>,
}

impl Endpoint {
    pub fn new(settings: &McpEndpoint, tokens: Option<Arc<Tokens>>) -> Result<Self, String> {
        let mut headers = HeaderMap::new();
        for (name, value) in &settings.headers {
            let header = net::secret_header(name, value.expose());
            let (name, value) =
                header.ok_or_else(|| format!("its header {name} holds a character that HTTP forbids"))?;
            headers.insert(name, value);
        }
        if settings.oauth.is_some() {
            headers.remove(AUTHORIZATION);
        }
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        // A server may close an idle connection just as a call sets out on it, and nobody could say whether that ran.
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
        let client = net::client(&settings.url).map_err(|error| error.to_string())?;
        Ok(Self {
            url: settings.url.clone(),
            client,
            headers,
            tokens,
        })
    }

    pub fn request(&self, method: Method, url: &str) -> RequestBuilder {
        self.client.request(method, url).headers(self.headers.clone())
    }

    /// The response, if its status says that the request was taken.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response, Fault> {
        let response = match &self.tokens {
            Some(tokens) => with_token(request, tokens).await?,
            None => request.send().await.map_err(unanswered)?,
        };
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(self.refusal(response).await)
        }
    }

    async fn refusal(&self, response: Response) -> Fault {
        let status = response.status();
        if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            let why = format!("HTTP {status}; {}", self.advice(&response));
            // A 403 may be about one tool alone.
            return if status == StatusCode::FORBIDDEN {
                Fault::Rejected(why)
            } else {
                Fault::Unauthorized(why)
            };
        }
        // Other bodies are left out: error pages repeat the URL, which often holds a key.
        let error = rpc::messages(&body(response).await.unwrap_or_default()).pop();
        let why = match error.filter(|body| body["error"].is_object()).map(rpc::outcome) {
            Some(Err(error)) => format!("HTTP {status}: {error}"),
            _ => format!("HTTP {status}"),
        };
        match status {
            // A new session would only add to the load, and lose what the server remembers.
            StatusCode::TOO_MANY_REQUESTS => Fault::Refused(why),
            _ if status.is_client_error() => Fault::Rejected(why),
            _ => Fault::Lost(why),
        }
    }

    fn advice(&self, response: &Response) -> String {
        let challenge = challenge(response).map(|header| WWWAuthenticateParams::parse(header, response.url()));
        let lacking = challenge.as_ref().filter(|challenge| challenge.is_insufficient_scope());
        match (&self.tokens, lacking.and_then(|challenge| challenge.scope.as_ref())) {
            (Some(tokens), Some(scope)) => format!("add \"{scope}\" to its oauth.scope, and {}", tokens.advice()),
            (Some(tokens), None) => tokens.advice(),
            (None, _) if challenge.is_some() => "check its headers, or set auth: \"oauth\" if it uses OAuth".into(),
            (None, _) => "check its headers".into(),
        }
    }
}

/// A request whose token was refused did not run, so it goes once more with a new one.
async fn with_token(request: RequestBuilder, tokens: &Arc<Tokens>) -> Result<Response, Fault> {
    let send = |request: RequestBuilder, token: &Secret| request.bearer_auth(token.expose()).send();
    let again = request.try_clone();
    let token = tokens.get(None).await?;
    let response = send(request, &token).await.map_err(unanswered)?;
    match again.filter(|_| response.status() == StatusCode::UNAUTHORIZED) {
        Some(again) => send(again, &tokens.get(Some(token)).await?).await.map_err(unanswered),
        None => Ok(response),
    }
}

pub(super) fn challenge(response: &Response) -> Option<&str> {
    response.headers().get(WWW_AUTHENTICATE)?.to_str().ok()
}

fn unanswered(error: reqwest::Error) -> Fault {
    if error.is_connect() {
        Fault::Undelivered(net::describe(error))
    } else {
        Fault::Lost(net::describe(error))
    }
}

pub(super) async fn body(mut response: Response) -> Result<Vec<u8>, Fault> {
    let read = net::read_up_to(&mut response, rpc::MAX_MESSAGE_BYTES).await;
    let body = read.map_err(|error| Fault::Lost(net::describe(error)))?;
    if body.len() > rpc::MAX_MESSAGE_BYTES {
        Err(Fault::Lost(rpc::too_large()))
    } else {
        Ok(body)
    }
}
