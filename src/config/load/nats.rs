//! The `nats` section.

use std::path::PathBuf;

use url::{Host, Url};

use super::roster::Roster;
use crate::config::{Nats, NatsCredentials, NatsTls, source::Field};

/// The settings; or why there are none, and what to set.
pub fn read(root: Field<'_>, roster: &Roster<'_>) -> Result<Nats, String> {
    let field = root.get("nats");
    let nats = section(field);
    if let Err(problem) = &nats {
        let remote = roster
            .members()
            .map(|member| member.field.get("remote"))
            .find(|it| it.flag() == Some(true));
        let place = if field.is_set() { Some(field) } else { remote };
        place.inspect(|place| place.warn(format!("no worker can be reached: {problem}")));
    }
    nats
}

fn section(field: Field<'_>) -> Result<Nats, String> {
    let (credentials, setting) = (credentials(field.get("credentials")), field.get("tls"));
    let files = if setting.is_object() { setting } else { setting.absent() };
    let [ca, cert, key] = ["ca", "cert", "key"].map(|key| file(files.get(key), key));
    let urls = field
        .get("url")
        .texts()
        .iter()
        .map(|text| url(text))
        .collect::<Result<Vec<_>, _>>()?;
    if urls.is_empty() {
        return Err("nats.url is not set. Write one such as \"tls://nats.example.com:4222\"".into());
    }
    let identity = match (cert?, key?) {
        (Some(cert), Some(key)) => Some((cert, key)),
        (None, None) => None,
        _ => return Err("nats.tls needs both cert and key, or neither".into()),
    };
    // Beyond this machine, only a config that says so sends prompts and passwords in the clear.
    let chosen = if setting.is_object() {
        Some(true)
    } else {
        setting.flag()
    };
    let encrypted = urls.iter().any(|url| url.scheme() == "tls") || chosen.unwrap_or(!urls.iter().all(is_loopback));
    let tls = NatsTls { ca: ca?, identity };
    Ok(Nats {
        urls: urls.into_iter().map(Into::into).collect(),
        credentials: credentials?,
        tls: encrypted.then_some(tls),
    })
}

fn url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| ["nats", "tls"].contains(&url.scheme()) && url.has_host());
    let url = url.ok_or("nats.url is not an address. Write one such as \"tls://nats.example.com:4222\"")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("nats.url holds credentials, which would be logged. Move them to nats.credentials".into());
    }
    Ok(url)
}

fn is_loopback(url: &Url) -> bool {
    match url.host_str().and_then(|host| Host::parse(host).ok()) {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost".into())),
    }
}

fn credentials(field: Field<'_>) -> Result<Option<NatsCredentials>, String> {
    let found = if field.is_object() {
        match (
            field.get("user").text(),
            field.get("password").secret(),
            field.get("token").secret(),
        ) {
            (Some(user), Some(word), None) => Some(word.map(|word| NatsCredentials::Password(user, word))),
            (None, None, Some(token)) => Some(token.map(NatsCredentials::Token)),
            _ => Some(Err(
                "needs user and password, or token, or else the path of a .creds file".into(),
            )),
        }
    } else {
        field.secret_in_file().map(|text| text.map(NatsCredentials::File))
    };
    found
        .transpose()
        .map_err(|problem| format!("nats.credentials {problem}"))
}

/// Reading it makes it one of the config's sources, which no agent may read.
fn file(field: Field<'_>, key: &str) -> Result<Option<PathBuf>, String> {
    field
        .secret_in_file()
        .transpose()
        .map_err(|problem| format!("nats.tls.{key} {problem}"))?;
    Ok(field.path())
}
