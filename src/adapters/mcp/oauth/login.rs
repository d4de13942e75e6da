//! An operator's login to a server, in a browser.

use axum::{Router, extract::State, http::Uri};
use reqwest::Method;
use rmcp::transport::auth::{AuthError, AuthorizationManager};
use serde_json::json;
use tokio::{net::TcpListener, sync::mpsc};
use tokio_util::task::AbortOnDropHandle;
use url::{Host, Url};

use super::file::{LoginFile, Saved};
use crate::{
    adapters::{
        mcp::endpoint::{self, Endpoint},
        rpc,
    },
    config::{Home, McpEndpoint, McpOauth, McpServer, McpTransport},
    domain::text,
};

/// Port 0 picks a free one, which is then registered.
const USUAL_REDIRECT: &str = "http://127.0.0.1:0/oauth/callback";

#[derive(Debug, thiserror::Error)]
pub enum LoginError {
    #[error("{0} does not use OAuth. Give it a url and auth: \"oauth\"")]
    NotOauth(String),
    #[error("no login waits for a code. Start one without --code")]
    NotBegun,
    #[error("that address belongs to another login. Open the latest link")]
    Stale,
    #[error("the login was refused: {0}")]
    Refused(String),
    #[error("cannot listen at oauth.redirectUrl: {0}")]
    Listen(#[from] std::io::Error),
    #[error("{0}")]
    Failed(String),
}

impl From<AuthError> for LoginError {
    fn from(error: AuthError) -> Self {
        let advice = match error {
            AuthError::RegistrationFailed(_) => ". Register an app with the service, and set oauth.clientId",
            _ => "",
        };
        Self::Failed(format!("{}{advice}", text::one_line(&error.to_string(), 700)))
    }
}

pub struct Login<'a> {
    server: &'a McpServer,
    endpoint: &'a McpEndpoint,
    oauth: &'a McpOauth,
    file: LoginFile,
}

/// A login that waits for the browser.
pub struct Begun {
    /// For the operator to open.
    pub link: String,
    /// None if the redirect does not lead to this machine.
    pub callback: Option<Callback>,
}

pub struct Callback {
    visits: mpsc::Receiver<String>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Callback {
    /// The address that the browser was sent to.
    pub async fn visit(&mut self) -> Option<String> {
        self.visits.recv().await
    }
}

impl<'a> Login<'a> {
    pub fn new(server: &'a McpServer, home: &Home) -> Result<Self, LoginError> {
        let (endpoint, oauth) = server.oauth().ok_or_else(|| LoginError::NotOauth(server.key.clone()))?;
        Ok(Self {
            server,
            endpoint,
            oauth,
            file: LoginFile::of(home, server, &endpoint.url),
        })
    }

    pub async fn begin(&self) -> Result<Begun, LoginError> {
        let redirect = self.oauth.redirect_url.as_deref().unwrap_or(USUAL_REDIRECT);
        let mut redirect = Url::parse(redirect).map_err(AuthError::from)?;
        let listener = listen(&mut redirect).await?;
        let mut manager = AuthorizationManager::new(&self.endpoint.url).await?;
        let challenge = self.challenge().await?;
        let metadata = manager
            .resolve_metadata_from_challenge(challenge.as_deref())
            .await?
            .metadata;
        manager.set_metadata(metadata.clone());
        let scopes = match &self.oauth.scope {
            Some(scope) => Vec::from_iter(scope.split_whitespace().map(String::from)),
            None => manager.select_initial_scopes(&[]).await,
        };
        let scopes = Vec::from_iter(scopes.iter().map(String::as_str));

        let takes_documents =
            metadata.additional_fields.get("client_id_metadata_document_supported") == Some(&json!(true));
        let document = self.oauth.client_metadata_url.as_ref().filter(|_| takes_documents);
        let (client_id, client_secret) = match self.oauth.client_id.as_ref().or(document) {
            Some(id) => (
                id.clone(),
                self.oauth.client_secret.as_ref().map(|secret| secret.expose().into()),
            ),
            None => {
                let client = manager.register_client("clawcrew", redirect.as_str(), &scopes).await?;
                (client.client_id, client.client_secret)
            }
        };
        let draft = self.file.draft();
        let redirect_url = redirect.to_string();
        draft.write(&Saved {
            metadata,
            client_id,
            client_secret,
            redirect_url,
            pending: None,
            credentials: None,
        })?;
        let link = draft.manager().await?.get_authorization_url(&scopes).await?;
        Ok(Begun {
            link,
            callback: listener.map(|listener| serve(listener, redirect)),
        })
    }

    /// What the server answers to a request without a token, which says where to log in.
    async fn challenge(&self) -> Result<Option<String>, LoginError> {
        let server = Endpoint::new(self.endpoint, None).map_err(LoginError::Failed)?;
        let request = server
            .request(Method::POST, &server.url)
            .json(&rpc::request(0, "ping", json!({})));
        let response = request.timeout(self.server.connect_timeout).send().await;
        let unreachable =
            |error| LoginError::Failed(format!("the server cannot be reached: {}", crate::net::describe(error)));
        Ok(endpoint::challenge(&response.map_err(unreachable)?).map(Into::into))
    }

    /// Takes the address that the browser was sent to, or only the code in it.
    pub async fn finish(&self, answer: &str) -> Result<(), LoginError> {
        let draft = self.file.draft();
        let (state, _) = draft
            .read()
            .ok()
            .and_then(|saved| saved.pending)
            .ok_or(LoginError::NotBegun)?;
        let address = Url::parse(answer.trim()).ok().filter(Url::has_host);
        let given = |name| {
            Some(
                address
                    .as_ref()?
                    .query_pairs()
                    .find(|(key, _)| key == name)?
                    .1
                    .into_owned(),
            )
        };
        if address.is_some() && given("state").as_ref() != Some(&state) {
            return Err(LoginError::Stale);
        }
        if let Some(error) = given("error") {
            return Err(LoginError::Refused(given("error_description").unwrap_or(error)));
        }
        let code = given("code").unwrap_or_else(|| answer.trim().into());
        draft
            .manager()
            .await?
            .exchange_code_for_token_with_issuer(&code, &state, given("iss").as_deref())
            .await?;
        let _turn = self.file.lock().await?;
        self.file.write(&Saved {
            pending: None,
            ..draft.read()?
        })?;
        draft.remove()?;
        Ok(())
    }
}

/// Whether there was a login. It works for a server whose `auth` has been removed, too.
pub async fn logout(server: &McpServer, home: &Home) -> Result<bool, LoginError> {
    let McpTransport::Http(endpoint) = &server.transport else {
        return Err(LoginError::NotOauth(server.key.clone()));
    };
    let file = LoginFile::of(home, server, &endpoint.url);
    let _turn = file.lock().await?;
    file.draft().remove()?;
    Ok(file.remove()?)
}

/// Listens where a redirect leads, if that is loopback, and writes the port into it.
async fn listen(redirect: &mut Url) -> std::io::Result<Option<TcpListener>> {
    let address: std::net::IpAddr = match redirect.host().filter(|_| redirect.scheme() == "http") {
        Some(Host::Domain("localhost")) => std::net::Ipv4Addr::LOCALHOST.into(),
        Some(Host::Ipv4(address)) if address.is_loopback() => address.into(),
        Some(Host::Ipv6(address)) if address.is_loopback() => address.into(),
        _ => return Ok(None),
    };
    let listener = TcpListener::bind((address, redirect.port().unwrap_or(80))).await?;
    redirect.set_port(Some(listener.local_addr()?.port())).ok();
    Ok(Some(listener))
}

fn serve(listener: TcpListener, redirect: Url) -> Callback {
    async fn visit(State((mut redirect, visits)): State<(Url, mpsc::Sender<String>)>, uri: Uri) -> &'static str {
        if uri.path() == redirect.path() {
            redirect.set_query(uri.query());
            visits.send(redirect.into()).await.ok();
        }
        "You can close this page and return to the terminal.\n可以关闭此页面，回到终端。"
    }
    let (sender, visits) = mpsc::channel(1);
    let routes = Router::new().fallback(visit).with_state((redirect, sender));
    Callback {
        visits,
        _server: AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future())),
    }
}
