//! OAuth for servers over HTTP. rmcp speaks the protocol; this keeps a login in a file, and its token fresh.

mod file;
mod login;

use std::sync::Arc;

use file::LoginFile;
pub use login::{Login, LoginError, logout};
use parking_lot::Mutex;
use rmcp::transport::auth::{AuthError, AuthorizationManager};
use tokio::sync::OnceCell;

use super::wire::Fault;
use crate::config::{Home, McpServer, Secret};

/// How many of its latest tokens are blanked out of what a server says.
const REMEMBERED: usize = 4;

pub(super) struct Tokens {
    server: String,
    file: LoginFile,
    manager: OnceCell<AuthorizationManager>,
    used: Mutex<Vec<Secret>>,
}

impl Tokens {
    /// None for a server without OAuth.
    pub fn of(server: &McpServer, home: &Home) -> Option<Self> {
        let (endpoint, _) = server.oauth()?;
        Some(Self {
            server: server.name.clone(),
            file: LoginFile::of(home, server, &endpoint.url),
            manager: OnceCell::new(),
            used: Mutex::default(),
        })
    }

    /// A token that has not expired, and is not the one that the server has just `refused`.
    pub async fn get(self: &Arc<Self>, refused: Option<Secret>) -> Result<Secret, Fault> {
        let tokens = self.clone();
        // A refresh token may be good for one use, so the answer to it is saved even if the caller has given up.
        let fetched = tokio::spawn(async move { tokens.fetch(refused).await }).await;
        let token = fetched
            .map_err(|error| Fault::Undelivered(error.to_string()))?
            .map_err(|error| match error {
                AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_) => {
                    Fault::Unauthorized(format!("it has no valid login; {}", self.advice()))
                }
                error => Fault::Undelivered(format!("{error}. If that lasts, {}", self.advice())),
            })?;
        let mut used = self.used.lock();
        if !used.contains(&token) {
            used.insert(0, token.clone());
            used.truncate(REMEMBERED);
        }
        Ok(token)
    }

    async fn fetch(&self, refused: Option<Secret>) -> Result<Secret, AuthError> {
        let manager = self.manager.get_or_try_init(|| self.file.manager()).await?;
        // Agents and processes share the login. Whoever comes second finds the token that the first has fetched.
        let _turn = self.file.lock().await?;
        if let Some(refused) = refused
            && manager.get_access_token().await? == refused.expose()
        {
            manager.refresh_token().await?;
        }
        manager.get_access_token().await.map(Secret::new)
    }

    pub fn advice(&self) -> String {
        format!("run `clawcrew mcp login {}`", self.server)
    }

    pub fn redact(&self, text: String) -> String {
        let used = self.used.lock();
        used.iter()
            .filter(|token| token.is_worth_hiding())
            .fold(text, |text, token| token.redact(&text))
    }

    /// Changes when somebody logs in.
    pub fn version(&self) -> Option<std::time::SystemTime> {
        self.file.modified()
    }
}
