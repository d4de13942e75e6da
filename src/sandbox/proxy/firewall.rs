//! What one command may reach, and what it has been refused.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use hyper::{Uri, header::HeaderValue};
use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use tokio_util::sync::CancellationToken;
use url::Host;

use super::{keys::Key, route::Upstream};
use crate::{
    config::{Exec, ExecNetwork, HostRule},
    prompts::page,
};

/// More would tell a model nothing new.
const MAX_REFUSALS: usize = 5;

/// Where a command asks to connect.
#[derive(Clone)]
pub(super) struct Target {
    pub host: Host,
    pub port: u16,
}

impl Target {
    /// `Host` reads every spelling of an address, such as `0x7f.1`, as the address.
    pub fn of(uri: &Uri, usual_port: u16) -> Option<Self> {
        let host = Host::parse(uri.host()?.trim_end_matches('.')).ok()?;
        Some(Self {
            host,
            port: uri.port_u16().unwrap_or(usual_port),
        })
    }

    pub fn address(&self) -> Option<IpAddr> {
        match self.host {
            Host::Domain(_) => None,
            Host::Ipv4(address) => Some(address.into()),
            Host::Ipv6(address) => Some(address.into()),
        }
    }

    /// The host, with no brackets around an address.
    pub fn name(&self) -> String {
        self.address()
            .map_or_else(|| self.host.to_string(), |address| address.to_string())
    }

    pub fn is_among(&self, rules: &[HostRule]) -> bool {
        rules.iter().any(|rule| rule.matches(&self.host, self.port))
    }
}

impl From<SocketAddr> for Target {
    fn from(address: SocketAddr) -> Self {
        let host = match address.ip().to_canonical() {
            IpAddr::V4(address) => Host::Ipv4(address),
            IpAddr::V6(address) => Host::Ipv6(address),
        };
        Self {
            host,
            port: address.port(),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[derive(Clone)]
pub struct Firewall(Arc<Inner>);

struct Inner {
    network: ExecNetwork,
    allow_hosts: Vec<HostRule>,
    /// None where the command needs no proxy.
    address: Option<SocketAddr>,
    login: String,
    keys: Vec<Key>,
    upstream: Upstream,
    record: Mutex<Record>,
    closed: CancellationToken,
}

#[derive(Default)]
struct Record {
    refusals: Vec<String>,
    /// The command has called a host that one of its keys may go to.
    used_keys: bool,
    /// The first host that it called which gets none.
    keyless: Option<Target>,
}

impl Firewall {
    pub(super) fn new(exec: &Exec, address: Option<SocketAddr>, keys: Vec<Key>, upstream: Upstream) -> Self {
        Self(Arc::new(Inner {
            network: exec.network,
            allow_hosts: exec.allow_hosts.clone(),
            address,
            login: format!("command:{}", uuid::Uuid::new_v4().simple()),
            keys,
            upstream,
            record: Mutex::default(),
            closed: CancellationToken::new(),
        }))
    }

    /// Whether the command may connect there itself. The servers of its own task are the sandbox's to judge.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub fn admits(&self, address: SocketAddr) -> bool {
        let address = SocketAddr::new(address.ip().to_canonical(), address.port());
        self.0.address == Some(address) || Target::from(address).is_among(&self.0.allow_hosts)
    }

    /// What the command was refused since this was last asked. Most programs do not show what a proxy tells them.
    pub fn refusals(&self) -> Vec<String> {
        let mut record = self.0.record.lock();
        let mut refusals = std::mem::take(&mut record.refusals);
        // A request in a tunnel is out of sight, so this is a guess: a command that has keys was meant to use them.
        if let Some(target) = record.keyless.take().filter(|_| !record.used_keys) {
            refusals.extend(self.0.keys.last().map(|key| key.not_for(&target)));
        }
        refusals
    }

    pub fn refuse(&self, words: String) {
        let refusals = &mut self.0.record.lock().refusals;
        if refusals.len() < MAX_REFUSALS && !refusals.contains(&words) {
            refusals.push(words);
        }
    }

    pub(super) fn network(&self) -> ExecNetwork {
        self.0.network
    }

    pub(super) fn upstream(&self) -> &Upstream {
        &self.0.upstream
    }

    /// Whether the operator has allowed it, whatever kind of address it has.
    pub(super) fn lists(&self, target: &Target) -> bool {
        let for_key = || self.0.keys.iter().any(|key| key.listed && target.is_among(&key.hosts));
        target.is_among(&self.0.allow_hosts)
            || self.0.network == ExecNetwork::Any
            || self.0.network == ExecNetwork::Public && for_key()
    }

    pub(super) fn has_keys(&self) -> bool {
        !self.0.keys.is_empty()
    }

    pub(super) fn keys(&self) -> &[Key] {
        &self.0.keys
    }

    /// Whether a key may go to a host that the command is about to call.
    pub(super) fn calls_with_keys(&self, target: &Target) -> bool {
        let with_keys = self.0.keys.iter().any(|key| target.is_among(&key.hosts));
        let mut record = self.0.record.lock();
        record.used_keys |= with_keys;
        record.keyless.get_or_insert_with(|| target.clone());
        with_keys
    }

    /// This machine's names, under which a command calls its own servers. One that a key goes to needs the proxy.
    pub(super) fn direct_hosts(&self) -> Vec<String> {
        let hosts = [
            Host::Domain("localhost".into()),
            Host::Ipv4(Ipv4Addr::LOCALHOST),
            Host::Ipv4(Ipv4Addr::UNSPECIFIED),
            Host::Ipv6(Ipv6Addr::LOCALHOST),
        ];
        let rules = || self.0.keys.iter().flat_map(|key| &key.hosts);
        let gets_key = |host: &Host| {
            let ports = rules().chain(&self.0.allow_hosts).map(|rule| rule.port().unwrap_or(80));
            let mut targets = ports.map(|port| Target {
                host: host.clone(),
                port,
            });
            targets.any(|target| self.lists(&target) && rules().any(|rule| rule.matches(host, target.port)))
        };
        hosts
            .into_iter()
            .filter(|host| !gets_key(host))
            .map(|host| Target { host, port: 0 }.name())
            .collect()
    }

    pub(super) fn login(&self) -> &str {
        &self.0.login
    }

    pub(super) fn is_login(&self, header: Option<&HeaderValue>) -> bool {
        let given = header.and_then(|value| BASE64_STANDARD.decode(value.to_str().ok()?.split_once(' ')?.1).ok());
        given.is_some_and(|given| given.ct_eq(self.0.login.as_bytes()).into())
    }

    /// Runs `work` until the command ends.
    pub(super) fn spawn(&self, work: impl Future<Output: Send + 'static> + Send + 'static) {
        tokio::spawn(self.0.closed.clone().run_until_cancelled_owned(work));
    }

    pub(super) fn close(&self) {
        self.0.closed.cancel();
    }
}

impl Key {
    pub fn not_for(&self, target: &Target) -> String {
        let hosts = Vec::from_iter(self.hosts.iter().take(8).map(ToString::to_string)).join(", ");
        page!("proxy").fill(
            "other host",
            &[
                ("name", &self.variable),
                ("hosts", &hosts),
                ("target", &target),
                ("setting", &self.setting),
            ],
        )
    }
}
