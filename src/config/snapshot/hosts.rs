//! Lists of hosts: those that commands may reach, and those that a key may go to.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr},
    str::FromStr,
};

use ipnet::IpNet;
use url::{Host, Url};

use super::Glob;

/// `api.example.com`, `*.example.com`, `10.0.0.0/8`, any of them with a port, or a URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostRule {
    hosts: Hosts,
    /// None means any.
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Hosts {
    Names(Glob),
    Addresses(IpNet),
}

impl HostRule {
    pub fn matches(&self, host: &Host, port: u16) -> bool {
        let is_local = |address: IpAddr| address == Ipv4Addr::LOCALHOST || address.is_ipv6() && address.is_loopback();
        let address = match host {
            Host::Domain(name) => (name == "localhost").then_some(Ipv4Addr::LOCALHOST.into()),
            Host::Ipv4(address) => Some(IpAddr::from(*address)),
            Host::Ipv6(address) => Some(address.to_canonical()),
        };
        self.port.is_none_or(|own| own == port)
            && match &self.hosts {
                Hosts::Names(names) if names.as_str() == "localhost" => address.is_some_and(is_local),
                Hosts::Names(names) => names.matches(&host.to_string()),
                Hosts::Addresses(block) => address.is_some_and(|address| block.contains(&address)),
            }
    }

    pub fn port(&self) -> Option<u16> {
        self.port
    }
}

impl FromStr for HostRule {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const HOW: &str = "is not a host. Write one such as \"api.example.com\", \"*.example.com\", \
                           \"localhost:8080\" or \"10.0.0.0/8\"";
        let text = text.trim();
        if let Ok(block) = text
            .parse::<IpNet>()
            .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        {
            return Ok(Self {
                hosts: Hosts::Addresses(block),
                port: None,
            });
        }
        let (host, port) = if text.contains("://") {
            let url = Url::parse(text).map_err(|_| HOW)?;
            (url.host_str().ok_or(HOW)?.to_owned(), url.port_or_known_default())
        } else {
            match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
                Some((host, port)) => (host.into(), Some(port.parse().map_err(|_| HOW)?)),
                None => (text.into(), None),
            }
        };
        let hosts = match (host.parse(), Host::parse(host.trim_end_matches('.'))) {
            (Ok(block), _) => Hosts::Addresses(block),
            (_, Ok(Host::Domain(name))) => Hosts::Names(Glob::new(&name)),
            (_, Ok(Host::Ipv4(address))) => Hosts::Addresses(IpAddr::from(address).into()),
            (_, Ok(Host::Ipv6(address))) => Hosts::Addresses(IpAddr::from(address).into()),
            (_, Err(_)) => return Err(HOW),
        };
        Ok(Self { hosts, port })
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hosts {
            Hosts::Names(names) => write!(f, "{names}"),
            Hosts::Addresses(block) if block.prefix_len() < block.max_prefix_len() => write!(f, "{block}"),
            Hosts::Addresses(IpNet::V4(block)) => write!(f, "{}", block.addr()),
            Hosts::Addresses(IpNet::V6(block)) => write!(f, "[{}]", block.addr()),
        }?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}
