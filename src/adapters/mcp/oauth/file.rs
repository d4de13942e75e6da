//! A server's login on disk. It lies in `logins/`, which no export holds and no agent's tool or command reaches.

use std::{
    fs::{self, File},
    io,
    path::PathBuf,
    time::SystemTime,
};

use async_trait::async_trait;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, CredentialStore, OAuthClientConfig, StateStore,
    StoredAuthorizationState, StoredCredentials,
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    config::{Home, McpServer},
    domain::text,
    store,
};

#[derive(Clone)]
pub(super) struct LoginFile {
    path: PathBuf,
    url: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Saved {
    pub metadata: AuthorizationMetadata,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub redirect_url: String,
    /// Of a login that waits for the browser: its `state`, and what the exchange of its code needs.
    pub pending: Option<(String, StoredAuthorizationState)>,
    pub credentials: Option<StoredCredentials>,
}

impl LoginFile {
    /// The name depends on the URL, so that a token never goes to another address than it was issued for.
    pub fn of(home: &Home, server: &McpServer, url: &str) -> Self {
        let digest = format!("{:x}", Sha256::digest(url));
        let name = format!("mcp-{}-{}.json", text::head(&server.name, 100), text::head(&digest, 32));
        Self {
            path: home.root().join("logins").join(name),
            url: url.into(),
        }
    }

    /// Where a new login is kept until it succeeds, so that the old one works meanwhile.
    pub fn draft(&self) -> Self {
        Self {
            path: self.path.with_extension("pending"),
            url: self.url.clone(),
        }
    }

    pub fn modified(&self) -> Option<SystemTime> {
        fs::metadata(&self.path).and_then(|file| file.modified()).ok()
    }

    pub fn read(&self) -> Result<Saved, AuthError> {
        match fs::read(&self.path) {
            // The parser's own words could quote a token.
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|_| self.failed(io::Error::other("it is damaged"))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(AuthError::AuthorizationRequired),
            Err(error) => Err(self.failed(error)),
        }
    }

    pub fn write(&self, saved: &Saved) -> Result<(), AuthError> {
        let write = || -> io::Result<()> {
            store::private_folder(self.path.parent().unwrap_or(&self.path))?;
            store::replace_file(&self.path, serde_json::to_vec(saved)?)
        };
        write().map_err(|error| self.failed(error))
    }

    /// Whether there was one.
    pub fn remove(&self) -> Result<bool, AuthError> {
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true).map_err(|error| self.failed(error)),
        }
    }

    /// Keeps others from changing the login until the result is dropped.
    pub async fn lock(&self) -> Result<File, AuthError> {
        let path = self.path.with_extension("lock");
        let locked = tokio::task::spawn_blocking(move || {
            store::private_folder(path.parent().unwrap_or(&path))?;
            let file = File::create(path)?;
            file.lock().map(|()| file)
        });
        locked
            .await
            .unwrap_or_else(|error| Err(error.into()))
            .map_err(|error| self.failed(error))
    }

    /// rmcp's client for the authorization server that this file names. It keeps what it learns here.
    pub async fn manager(&self) -> Result<AuthorizationManager, AuthError> {
        let saved = self.read()?;
        let mut manager = AuthorizationManager::new(&self.url).await?;
        manager.set_metadata(saved.metadata);
        manager.set_credential_store(self.clone());
        manager.set_state_store(self.clone());
        let mut client = OAuthClientConfig::new(saved.client_id, saved.redirect_url);
        client.client_secret = saved.client_secret;
        manager.configure_client(client)?;
        Ok(manager)
    }

    fn update(&self, change: impl FnOnce(&mut Saved)) -> Result<(), AuthError> {
        let mut saved = self.read()?;
        change(&mut saved);
        self.write(&saved)
    }

    fn failed(&self, error: io::Error) -> AuthError {
        AuthError::CredentialStoreError(format!("{}: {error}", self.path.display()))
    }
}

#[async_trait]
impl CredentialStore for LoginFile {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read()?.credentials)
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.update(|saved| saved.credentials = Some(credentials))
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.update(|saved| saved.credentials = None)
    }
}

#[async_trait]
impl StateStore for LoginFile {
    async fn save(&self, state: &str, pending: StoredAuthorizationState) -> Result<(), AuthError> {
        self.update(|saved| saved.pending = Some((state.into(), pending)))
    }

    async fn load(&self, state: &str) -> Result<Option<StoredAuthorizationState>, AuthError> {
        Ok(self
            .read()?
            .pending
            .filter(|(known, _)| known == state)
            .map(|(_, pending)| pending))
    }

    /// The draft goes when the login succeeds. Until then, a mistyped code can be tried again.
    async fn delete(&self, _state: &str) -> Result<(), AuthError> {
        Ok(())
    }
}
