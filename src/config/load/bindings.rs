//! Bindings, keyword routes and session rules, and the bindings that can never take effect.

use std::{collections::HashMap, sync::Arc};

use super::roster::Roster;
use crate::{
    config::{
        Account, Binding, Bindings, DmPolicy, DmScope, Feature, GroupPolicy, KeywordRoute, Platform, SessionRules,
        bare_id, channel_name, fold, peer_kind, source::Field,
    },
    domain::{API, DEFAULT_ACCOUNT, PeerKind, WEB, text},
};

const DM_SCOPES: &[(&str, DmScope)] = &[
    ("per-account-channel-peer", DmScope::PerAccountChannelPeer),
    ("per-channel-peer", DmScope::PerChannelPeer),
    ("per-peer", DmScope::PerPeer),
    ("main", DmScope::Main),
];

pub fn read(root: Field<'_>, roster: &Roster<'_>, accounts: &[Arc<Account>]) -> Bindings {
    let (mut bindings, mut fields) = (Bindings::default(), Vec::new());
    let list = root.get("bindings");
    if list.is_set() && !list.is_list() && !list.is_empty() {
        list.error("must be a list, such as [{ agentId: \"main\", match: { channel: \"feishu\" } }]");
        return bindings;
    }
    for (position, field) in list.records() {
        if let Some(binding) = binding(position, field, roster, accounts) {
            bindings.push(binding);
            fields.push(field);
        }
    }
    let mut review = Review::new(accounts, &bindings);
    for (binding, field) in bindings.all().iter().zip(fields) {
        if let Some(problem) = review.unreachable(binding) {
            field.warn(format!("is unreachable: {problem}"));
        }
        if let Some(earlier) = review.shadowing(binding) {
            let Binding { position, agent, .. } = earlier;
            field.warn(format!(
                "is shadowed by bindings[{position}], which takes the same chats to {agent}. Remove one, or narrow it"
            ));
        }
    }
    bindings
}

fn binding(position: usize, field: Field<'_>, roster: &Roster<'_>, accounts: &[Arc<Account>]) -> Option<Binding> {
    field.accept(&["description", "name"]);
    if field.get("type").text().is_some_and(|kind| kind != "route") {
        field
            .get("type")
            .unsupported("is read as \"route\": the agent's own runtime decides what runs it");
    }
    let terms = if field.get("match").is_set() {
        field.get("match")
    } else {
        field
    };
    let agent = field.get("agentId").or(field.get("agent"));
    let (name, channel) = (agent.text(), terms.get("channel").or(terms.get("provider")).text());
    let [guild, team, account] = ["guildId", "teamId", "accountId"].map(|key| terms.get(key).text());
    let (peer, roles) = (peer(terms.get("peer")), terms.get("roles").texts());
    let (Some(name), Some(channel), Ok(peer)) = (name, channel, peer) else {
        field.warn(
            "is ignored. Write it as { agentId, match: { channel, peer: { kind: \"group\", id } } }; peer is optional",
        );
        return None;
    };
    // To drop a condition would hand the agent more chats than its author meant.
    if field.get("match").is_set()
        && let Some(key) = terms.unread_key()
    {
        field.warn(format!(
            "is ignored, because it cannot match on \"{key}\". Use accountId, peer, guildId, roles or teamId"
        ));
        return None;
    }
    if !field.get("match").is_set() {
        field.warn("has no match, so its own keys are read as one. Move them into match: { … }");
    }
    let channel = channel_name(&channel);
    let has_literal_default = || {
        accounts
            .iter()
            .any(|account| account.channel == channel && account.id == DEFAULT_ACCOUNT)
    };
    let unknown = |problem| agent.warn(format!("its chats are refused: {problem}"));
    Some(Binding {
        position,
        agent: roster
            .find(&name)
            .map_err(unknown)
            .unwrap_or_else(|()| name.as_str().into()),
        account: account
            .map(|id| id.to_lowercase())
            .filter(|id| id != DEFAULT_ACCOUNT || has_literal_default()),
        channel,
        peer,
        guild: guild.as_deref().map(bare_id),
        roles: roles.iter().map(|role| bare_id(role)).collect(),
        team: team.as_deref().map(bare_id),
    })
}

/// `{kind, id}`. Err if it is there and incomplete.
fn peer(field: Field<'_>) -> Result<Option<(PeerKind, String)>, ()> {
    if !field.is_set() {
        return Ok(None);
    }
    let field = field.optional_object();
    let (kind, id) = (field.get("kind").text(), field.get("id").text());
    kind.as_deref()
        .and_then(peer_kind)
        .zip(id.as_deref().map(bare_id))
        .map(Some)
        .ok_or(())
}

/// What a binding matches, with one role at a time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Terms<'a> {
    channel: &'a str,
    account: &'a str,
    peer: Option<(bool, &'a str)>,
    guild: Option<&'a str>,
    team: Option<&'a str>,
    role: Option<&'a str>,
}

struct Review<'a> {
    accounts: &'a [Arc<Account>],
    /// For each channel, whether some binding names a group, and whether one names a guild.
    named: HashMap<&'a str, (bool, bool)>,
    earlier: HashMap<Terms<'a>, &'a Binding>,
}

impl<'a> Review<'a> {
    fn new(accounts: &'a [Arc<Account>], bindings: &'a Bindings) -> Self {
        let mut named = HashMap::<&str, (bool, bool)>::new();
        for binding in bindings.all() {
            let (group, guild) = named.entry(&binding.channel).or_default();
            *group |= binding
                .peer
                .as_ref()
                .is_some_and(|(kind, id)| *kind != PeerKind::Direct && id != "*");
            *guild |= binding.guild.is_some();
        }
        Self {
            accounts,
            named,
            earlier: HashMap::new(),
        }
    }

    fn accounts_of(&self, binding: &'a Binding) -> impl Iterator<Item = &'a Account> + use<'a> {
        let fits = move |account: &&Account| {
            account.channel == binding.channel && binding.covers(&account.id, account.is_default)
        };
        self.accounts.iter().map(|account| &**account).filter(fits)
    }

    fn unreachable(&self, binding: &'a Binding) -> Option<String> {
        let channel = binding.channel.as_str();
        if channel == WEB || channel == API {
            return None;
        }
        if Platform::named(channel).is_none() {
            let names = Platform::all().into_iter().map(|platform| platform.name);
            let hint = text::nearest(channel, names).map(|name| format!(". Did you mean \"{name}\"?"));
            return Some(format!(
                "the channel {channel} is not supported{}",
                hint.unwrap_or_default()
            ));
        }
        for (id, key, feature) in [
            (&binding.guild, "guildId", Feature::Guilds),
            (&binding.team, "teamId", Feature::Teams),
        ] {
            if id.is_some() && !feature.is_on(channel) {
                return Some(format!("only {} can have a {key}. Remove it", feature.platforms()));
            }
        }
        if self.accounts_of(binding).next().is_none() {
            let ids: Vec<_> = self
                .accounts
                .iter()
                .filter(|account| account.channel == channel)
                .map(|account| account.id.as_str())
                .collect();
            return Some(match &binding.account {
                Some(id) if !ids.is_empty() => {
                    format!(
                        "{channel} has no account \"{id}\". Write one of {}",
                        text::clip(&ids.join(", "), 200)
                    )
                }
                _ => format!("channels.{channel} is not set up. Add it with its credentials"),
            });
        }
        let mut problems = self.accounts_of(binding).map(|account| self.shut(binding, account));
        problems
            .try_fold(None, |_, problem| problem.map(Some))?
            .map(|problem| format!("it admits no chat, because {problem}"))
    }

    /// Why the account admits none of the binding's chats, if that is so.
    fn shut(&self, binding: &Binding, account: &Account) -> Option<&'static str> {
        let rules = &account.rules;
        let (names_group, names_guild) = self.named[binding.channel.as_str()];
        let listed = |id: &str| id == "*" || rules.allow_from.iter().any(|entry| entry == id || entry == "*");
        let direct = |id: &str| match rules.dm_policy {
            DmPolicy::Disabled => Some("direct chats are disabled. See dmPolicy and enabled"),
            DmPolicy::Allowlist if !listed(id) => Some("allowFrom lacks this person. Add the id there"),
            _ => None,
        };
        let group = |id: &str| match rules.group_policy {
            GroupPolicy::Disabled => Some("groups are disabled. See groupPolicy and enabled"),
            _ if rules.groups.get(id).is_some_and(|group| group.off.is_some()) => Some("that group is off"),
            _ if id.starts_with('#') && !Feature::NamedChannels.is_on(&account.channel) => {
                Some("this platform's chats cannot be named with #. Write the id, which `routing debug` shows")
            }
            GroupPolicy::Open => None,
            _ if !rules.guilds.is_empty() || names_guild => None,
            _ if id.starts_with('#') && Feature::Guilds.is_on(&account.channel) => {
                Some("a #name is looked up only in admitted guilds. Add guildId to it, or the guild to guilds")
            }
            _ if !names_group && rules.groups.is_empty() => {
                Some("no group is on the allowlist. Name one, or set groupPolicy")
            }
            _ => None,
        };
        match &binding.peer {
            Some((PeerKind::Direct, id)) => direct(id),
            Some((_, id)) => group(id),
            None if binding.guild.is_some() => group("*"),
            None => direct("*")
                .and(group("*"))
                .map(|_| "neither direct chats nor groups get in. See dmPolicy, groupPolicy and enabled"),
        }
    }

    /// An earlier binding of the same tier that matches whatever this one does.
    fn shadowing(&mut self, binding: &'a Binding) -> Option<&'a Binding> {
        let default = || {
            self.accounts_of(binding)
                .next()
                .map_or(DEFAULT_ACCOUNT, |account| &account.id)
        };
        let terms = Terms {
            channel: &binding.channel,
            account: binding.account.as_deref().unwrap_or_else(default),
            peer: binding
                .peer
                .as_ref()
                .map(|(kind, id)| (*kind == PeerKind::Direct, id.as_str())),
            guild: binding.guild.as_deref(),
            team: binding.team.as_deref(),
            role: None,
        };
        let by_role = binding.roles.iter().map(|role| Terms {
            role: Some(role),
            ..terms
        });
        let all: Vec<_> = by_role.chain(binding.roles.is_empty().then_some(terms)).collect();
        let covering = |terms: &Terms<'a>| wider(*terms).iter().find_map(|terms| self.earlier.get(terms).copied());
        let shadows: Option<Vec<_>> = all.iter().map(covering).collect();
        for terms in all {
            self.earlier.entry(terms).or_insert(binding);
        }
        shadows?.pop()
    }
}

/// `terms`, and each way to loosen them that stays in their tier.
fn wider(terms: Terms<'_>) -> Vec<Terms<'_>> {
    let (peer, guild, team) = (terms.peer.is_some(), terms.guild.is_some(), terms.team.is_some());
    let mut all = vec![terms];
    let mut loosen = |stays: bool, change: fn(Terms<'_>) -> Terms<'_>| {
        if stays {
            all.extend(all.clone().into_iter().map(change));
        }
    };
    loosen(peer || guild || team, |terms| Terms { account: "*", ..terms });
    loosen(team && (peer || guild), |terms| Terms { team: None, ..terms });
    loosen(guild && peer, |terms| Terms { guild: None, ..terms });
    loosen(terms.role.is_some() && peer, |terms| Terms { role: None, ..terms });
    all
}

pub fn routes(root: Field<'_>, roster: &Roster<'_>) -> Vec<KeywordRoute> {
    let route = |(_, field): (usize, Field<'_>)| {
        let agent = |key| {
            let field = field.get(key);
            roster
                .find(&field.text()?)
                .map_err(|problem| field.warn(format!("is ignored: {problem}")))
                .ok()
        };
        let keywords: Vec<_> = field
            .get("keywords")
            .texts()
            .iter()
            .map(|keyword| fold(keyword))
            .collect();
        let (agent, notify) = (agent("agentId"), agent("notify"));
        if keywords.is_empty() || !field.get("agentId").is_set() {
            field.warn("is ignored. Write it as { keywords: [\"urgent\"], agentId }");
            return None;
        }
        Some(KeywordRoute {
            keywords,
            agent: agent?,
            notify,
        })
    };
    root.get("routes").records().filter_map(route).collect()
}

pub fn session_rules(root: Field<'_>) -> SessionRules {
    let session = root.get("session");
    let mut dm_scope = session.get("dmScope").choice(DM_SCOPES).unwrap_or_default();
    for (_, binding) in root.get("bindings").records() {
        let field = binding.at("session.dmScope");
        if let Some(scope) = field.choice(DM_SCOPES).filter(|scope| *scope != dm_scope) {
            field.warn("is not supported for one binding, so the scope that shares less applies to all chats");
            dm_scope = dm_scope.max(scope);
        }
    }
    let mut identities = HashMap::new();
    for (name, links) in session.get("identityLinks").entries() {
        for link in links.texts() {
            let channel = link
                .split_once(':')
                .map_or("*".into(), |(channel, _)| channel_name(channel));
            identities.insert(format!("{channel}:{}", bare_id(&link)), name.to_lowercase());
        }
    }
    SessionRules {
        dm_scope,
        main_key: session.get("mainKey").text().unwrap_or("main".into()).to_lowercase(),
        identities,
    }
}
