//! A command's variables, with placeholders where the keys would be.

use percent_encoding::percent_decode_str;
use sha2::{Digest, Sha256};
use url::Url;

use crate::{
    config::{HostRule, Secret, secret_parts, without_issuer},
    workspace::{Skill, Workspace},
};

/// Outbox items and digits pass through every encoding unchanged.
pub(super) const PLACEHOLDER: &str = "clawcrewkey[0-9a-f]{16}";

#[derive(Clone, Default)]
pub struct Keys {
    /// What the command sees.
    pub(super) variables: Vec<(String, Secret)>,
    pub(super) hidden: Vec<Key>,
    /// A proxy that the config names. Ours goes through it, so its login stays with us.
    proxies: Vec<(String, Secret)>,
}

/// A secret that only the proxy holds.
#[derive(Clone)]
pub(super) struct Key {
    pub variable: String,
    pub placeholder: String,
    pub secret: Secret,
    pub hosts: Vec<HostRule>,
    /// The operator listed `hosts` in the config, so they may be private ones.
    pub listed: bool,
    /// The config key that lists them.
    pub setting: String,
}

impl Keys {
    /// This blocks.
    pub fn of_skill(workspace: &Workspace, skill: &Skill) -> Self {
        let mut keys = Self::default();
        let Some(entry) = workspace.config().skills.entries.get(skill.entry()) else {
            return keys;
        };
        let setting = format!("skills.entries.{}.hosts", skill.entry());
        let named = std::cell::LazyCell::new(|| {
            // A base URL in the config is the operator's word on where the skill's service is.
            let mut hosts = workspace.hosts_named_by(skill);
            let settings = entry.env.iter().filter(|(name, _)| !is_proxy_setting(name));
            hosts.extend(settings.filter_map(|(_, value)| host_of(value)));
            hosts
        });
        for (name, value) in &skill.keys {
            let parts = match secret_parts(name, value.expose()) {
                _ if entry.reveal.iter().any(|revealed| revealed.matches(name)) => Vec::new(),
                parts if parts.is_empty() && entry.api_key.as_ref() == Some(value) => {
                    vec![without_issuer(value.expose())]
                }
                parts => parts,
            };
            let hosts = || match (&entry.hosts, host_of(value)) {
                (Some(listed), _) => listed.clone(),
                (None, Some(own)) => vec![own],
                (None, None) => Vec::clone(&named),
            };
            keys.add(name, value, &parts, hosts, entry.hosts.is_some(), &setting);
        }
        keys
    }

    /// `tools.exec.env`. A variable without `envHosts` is the operator's to give as it is, but no key is a guest's.
    pub(super) fn of_commands(workspace: &Workspace) -> Self {
        let (exec, mut keys) = (&workspace.agent().exec, Self::default());
        for (name, value) in &exec.env {
            let parts = secret_parts(name, value.expose());
            let hosts = exec.env_hosts.get(name);
            let parts = match hosts {
                _ if is_proxy_setting(name) => Vec::new(),
                _ if workspace.access().is_guest() && (hosts.is_some() || !parts.is_empty()) => continue,
                Some(_) if parts.is_empty() => vec![value.expose()],
                Some(_) => parts,
                None => Vec::new(),
            };
            let setting = format!("tools.exec.envHosts.{name}");
            keys.add(
                name,
                value,
                &parts,
                || hosts.cloned().unwrap_or_default(),
                true,
                &setting,
            );
        }
        keys
    }

    fn add(
        &mut self,
        name: &str,
        value: &Secret,
        parts: &[&str],
        hosts: impl Fn() -> Vec<HostRule>,
        listed: bool,
        setting: &str,
    ) {
        if is_proxy_setting(name) {
            return self.proxies.push((name.into(), value.clone()));
        }
        let mut shown = value.expose().to_owned();
        for (index, part) in parts.iter().enumerate().filter(|(_, part)| !part.is_empty()) {
            // The same in every command, as a script may save it. Knowing it gives nothing.
            let digest = format!("{:x}", Sha256::digest(format!("{setting} {name} {index}")));
            let placeholder = format!("clawcrewkey{digest:.16}");
            shown = shown.replace(part, &placeholder);
            let is_in_url = value.expose().contains("://");
            let secret = if is_in_url {
                percent_decode_str(part).decode_utf8_lossy()
            } else {
                (*part).into()
            };
            let (variable, secret, setting) = (name.into(), Secret::new(secret), setting.into());
            self.hidden.push(Key {
                variable,
                placeholder,
                secret,
                hosts: hosts(),
                listed,
                setting,
            });
        }
        self.variables.push((name.into(), Secret::new(shown)));
    }

    pub(super) fn and(mut self, more: &Self) -> Self {
        self.variables.extend_from_slice(&more.variables);
        self.hidden.extend_from_slice(&more.hidden);
        self.proxies.extend_from_slice(&more.proxies);
        self
    }

    pub(super) fn proxy_setting(&self, name: &str) -> Option<String> {
        let (_, value) = self.proxies.iter().rfind(|(own, _)| own.eq_ignore_ascii_case(name))?;
        Some(value.expose().into())
    }
}

fn is_proxy_setting(name: &str) -> bool {
    ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"]
        .iter()
        .any(|known| known.eq_ignore_ascii_case(name))
}

fn host_of(value: &Secret) -> Option<HostRule> {
    Url::parse(value.expose()).ok()?.port_or_known_default()?;
    value.expose().parse().ok()
}
