//! The search index as a worker's turn reaches it. The service decides what the turn may find.

use std::sync::Arc;

use async_trait::async_trait;

use super::client::ServiceClient;
use crate::{
    domain::LeaseToken,
    remote::protocol::Call,
    search::{Lookup, Recalled},
    tools::{self, Past, Scope},
    turn::Stop,
};

pub(super) struct RemotePast {
    pub client: Arc<ServiceClient>,
    pub hold: LeaseToken,
}

#[async_trait]
impl Past for RemotePast {
    async fn look_up(&self, scope: &Scope, lookup: Lookup) -> Result<Option<Recalled>, String> {
        let call = Call::Recall {
            hold: self.hold.clone(),
            lookup,
        };
        let found: Option<Recalled> = self
            .client
            .call(&call)
            .await
            .map_err(|denial| Stop::from(denial).to_string())?;
        for file in found.iter().flat_map(|found| &found.files) {
            match self.client.fetch(&self.hold, None, file).await {
                Ok(content) => {
                    let name = file.name.clone();
                    tools::blocking(scope, move |_, blobs| blobs.put(&name, &content)).await?;
                }
                Err(denial) => tracing::warn!("{} was not fetched: {}", file.name, Stop::from(denial)),
            }
        }
        Ok(found)
    }
}
