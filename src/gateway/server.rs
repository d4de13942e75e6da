//! The listener.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
};

use axum::serve::ListenerExt;
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::task::TaskTracker;

use super::{
    Gateway,
    guard::{self, Guard},
    presence::{Announcement, Presence, Role},
    route,
};

/// Connections that may wait to be accepted. A burst beyond it would stall for a second or more.
const BACKLOG: u32 = 4096;

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("cannot listen on {address} ({source}): choose another port with --port or gateway.port")]
    Listen { address: SocketAddr, source: io::Error },
    #[error("cannot write to {}: {source}", .path.display())]
    Write { path: PathBuf, source: io::Error },
}

pub struct Server {
    gateway: Gateway,
    presence: Presence,
    announcement: Option<Announcement>,
    serving: TaskTracker,
}

impl Server {
    /// Serves on `address`, and lets commands find it.
    pub fn start(gateway: &Gateway, address: SocketAddr, role: Role) -> Result<Self, ServeError> {
        let (listener, bound) = listen(address).map_err(|source| ServeError::Listen { address, source })?;
        let config = gateway.config();
        let unwritable = |path: PathBuf| |source| ServeError::Write { path, source };
        let guard = Guard {
            local: guard::new_token(),
            loopback: bound.ip().is_loopback(),
        };
        gateway.token(&config).map_err(unwritable(config.home.token_file()))?;
        gateway.runtime.keep_secret(guard.local.clone());
        let token = guard.local.expose().into();
        let presence = Presence {
            pid: std::process::id(),
            role,
            rehearsal: gateway.runtime.rehearses(),
            address: reachable(bound),
            token,
        };
        let announcement = presence
            .announce(&config.home)
            .map_err(unwritable(config.home.store()))?;
        let router = route::router(gateway, Some(Arc::new(guard)));
        let listener = listener.tap_io(|connection| _ = connection.set_nodelay(true));
        // Given a plain router, axum would rebuild its routes for every connection.
        let serve = axum::serve(listener, router.into_make_service());
        let serving = TaskTracker::new();
        serving.spawn(
            serve
                .with_graceful_shutdown(gateway.closing.clone().cancelled_owned())
                .into_future(),
        );
        serving.close();
        Ok(Self {
            gateway: gateway.clone(),
            presence,
            announcement: Some(announcement),
            serving,
        })
    }

    pub fn presence(&self) -> &Presence {
        &self.presence
    }

    /// Takes no more calls, and resolves when those in progress have their answers.
    pub async fn close(&mut self) {
        self.announcement = None;
        self.gateway.closing.cancel();
        self.serving.wait().await;
    }
}

fn listen(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    // A restart must not have to wait for the last run's connections to time out.
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    let bound = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, bound))
}

fn reachable(mut bound: SocketAddr) -> SocketAddr {
    if bound.ip().is_unspecified() {
        bound.set_ip(if bound.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    bound
}
