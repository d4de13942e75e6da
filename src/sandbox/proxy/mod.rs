//! The HTTP proxy through which a confined command reaches the network, and which holds its keys for it.
//!
//! Each command has a port and a login of its own, so no other process can use its rights. Both end with it.

mod firewall;
mod keys;
mod route;
mod serve;
mod swap;
mod tls;

use std::{
    env,
    ffi::OsString,
    io::{self, Write},
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::Path,
};

pub use firewall::Firewall;
pub use keys::Keys;
use tempfile::TempPath;

use self::route::Upstream;
use crate::{config::ExecNetwork, workspace::Workspace};

const PROXY_VARIABLES: [&str; 6] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
];
/// How OpenSSL and Go, Python's requests, curl, Node, git, Deno, cargo and the AWS tools are told whom to trust.
const TRUST_VARIABLES: [&str; 8] = [
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "DENO_CERT",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
];

/// Dropping it closes its port and cuts its connections.
pub struct Proxy {
    firewall: Firewall,
    variables: Vec<(String, OsString)>,
    files: Vec<TempPath>,
}

impl Proxy {
    /// `temp` is a folder that the command can read. This blocks, and must be called within the runtime.
    pub fn open(workspace: &Workspace, skill: &Keys, temp: &Path) -> io::Result<Self> {
        let exec = &workspace.agent().exec;
        let keys = Keys::of_commands(workspace).and(skill);
        let upstream = Upstream::new(|name| keys.proxy_setting(name).or_else(|| env::var(name).ok()));
        let is_needed = exec.network != ExecNetwork::Any || !keys.hidden.is_empty() || upstream.is_set();
        let listener = is_needed
            .then(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
            .transpose()?;
        let address = listener.as_ref().map(TcpListener::local_addr).transpose()?;
        let firewall = Firewall::new(exec, address, keys.hidden, upstream);
        let variables = keys
            .variables
            .into_iter()
            .map(|(name, value)| (name, value.expose().into()))
            .collect();
        let mut proxy = Self {
            firewall,
            variables,
            files: Vec::new(),
        };
        proxy.prepare_node(temp)?;
        if let (Some(listener), Some(address)) = (listener, address) {
            proxy.advertise(address, temp)?;
            listener.set_nonblocking(true)?;
            proxy.firewall.spawn(serve::accept(
                proxy.firewall(),
                tokio::net::TcpListener::from_std(listener)?,
            ));
        }
        Ok(proxy)
    }

    fn advertise(&mut self, address: SocketAddr, temp: &Path) -> io::Result<()> {
        self.set(&PROXY_VARIABLES, format!("http://{}@{address}", self.firewall.login()));
        self.set(&["NO_PROXY", "no_proxy"], self.firewall.direct_hosts().join(","));
        if self.firewall.has_keys() {
            let bundle = self.keep(temp, ".pem", tls::Authority::get()?.bundle.as_bytes())?;
            self.set(&TRUST_VARIABLES, bundle);
        }
        Ok(())
    }

    fn prepare_node(&mut self, temp: &Path) -> io::Result<()> {
        let preload = self.keep(temp, ".cjs", include_bytes!("node.cjs"))?;
        let given = self.variables.iter().rfind(|(name, _)| name == "NODE_OPTIONS");
        let given = given.map(|(_, options)| options.to_string_lossy()).unwrap_or_default();
        let options = format!("--require {} {given}", serde_json::json!(preload.to_string_lossy()));
        self.set(&["NODE_OPTIONS"], options.trim_end());
        Ok(())
    }

    fn set(&mut self, names: &[&str], value: impl Into<OsString>) {
        let value = value.into();
        self.variables
            .extend(names.iter().map(|name| (name.to_string(), value.clone())));
    }

    fn keep(&mut self, temp: &Path, suffix: &str, content: &[u8]) -> io::Result<OsString> {
        let mut file = tempfile::Builder::new()
            .prefix(".proxy-")
            .suffix(suffix)
            .tempfile_in(temp)?;
        file.write_all(content)?;
        let path = file.path().into();
        self.files.push(file.into_temp_path());
        Ok(path)
    }

    /// `tools.exec.env`, the skill's variables, and those that point programs here. The last of a name counts.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &OsString)> {
        self.variables.iter().map(|(name, value)| (name.as_str(), value))
    }

    pub fn firewall(&self) -> Firewall {
        self.firewall.clone()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.firewall.close();
    }
}
