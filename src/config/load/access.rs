//! Who gets in through an account, and who is an operator.

use std::collections::HashMap;

use super::channels::Settings;
use crate::config::{
    AccessRules, AllowBots, DmPolicy, GroupPolicy, GroupRules, Owner, Platform, bare_id, channel_name, source::Field,
};

const DM_POLICIES: &[(&str, DmPolicy)] = &[
    ("disabled", DmPolicy::Disabled),
    ("pairing", DmPolicy::Pairing),
    ("allowlist", DmPolicy::Allowlist),
    ("open", DmPolicy::Open),
];
const GROUP_POLICIES: &[(&str, GroupPolicy)] = &[
    ("disabled", GroupPolicy::Disabled),
    ("allowlist", GroupPolicy::Allowlist),
    ("open", GroupPolicy::Open),
];
const BOT_POLICIES: &[(&str, AllowBots)] = &[
    ("false", AllowBots::No),
    ("mentions", AllowBots::Mentions),
    ("true", AllowBots::Yes),
];

pub fn rules(settings: Settings<'_>) -> AccessRules {
    let Settings { own, shared, .. } = settings;
    let channel = settings.platform.name;
    let usual = own.context.root().at("channels.defaults");
    let either = |key, older| own.get(key).or(own.at(older)).or(shared.get(key).or(shared.at(older)));
    let (dm_policy, allow_from) = (either("dmPolicy", "dm.policy"), either("allowFrom", "dm.allowFrom"));
    let mut rules = AccessRules {
        dm_policy: dm_policy.choice(DM_POLICIES).unwrap_or_default(),
        allow_from: people(allow_from, channel),
        group_policy: settings
            .at("groupPolicy")
            .or(usual.get("groupPolicy"))
            .choice(GROUP_POLICIES)
            .unwrap_or_default(),
        group_senders: settings.people("groupAllowFrom"),
        require_mention: settings.at("requireMention").flag_or(true),
        allow_bots: settings.at("allowBots").choice(BOT_POLICIES).unwrap_or_default(),
        groups: settings.groups("groups"),
        guilds: HashMap::new(),
    };
    (settings.platform.access)(settings, &mut rules);
    match rules.dm_policy {
        _ if settings.at("dm.enabled").is_off() => rules.dm_policy = DmPolicy::Disabled,
        DmPolicy::Allowlist if rules.allow_from.is_empty() => dm_policy.warn("admits nobody. List people in allowFrom"),
        DmPolicy::Open if !rules.allow_from.is_empty() && !rules.allow_from.iter().any(|id| id == "*") => {
            dm_policy.warn("admits only those in allowFrom. Add \"*\" there to admit everyone");
            rules.dm_policy = DmPolicy::Allowlist;
        }
        _ => {}
    }
    let by_person = [settings.at("direct"), settings.at("dms")]
        .into_iter()
        .flat_map(Field::entries);
    for (_, person) in by_person.filter(|(_, person)| restricts_direct_chat(*person)) {
        person.warn("keeps direct chats off: rules for one direct chat are not supported. Restrict its agent instead");
        rules.dm_policy = DmPolicy::Disabled;
    }
    apply_send_policy(&mut rules, own.context.root().at("session.sendPolicy"), channel);
    rules
}

fn restricts_tools(scope: Field<'_>) -> bool {
    let tools = scope.get("tools");
    let listed = if tools.is_object() {
        [tools.get("allow"), tools.get("deny")]
    } else {
        [tools; 2]
    };
    listed
        .into_iter()
        .chain([scope.get("toolsBySender")])
        .any(|list| !list.is_empty())
        || scope.get("skills").is_set()
}

fn restricts_direct_chat(person: Field<'_>) -> bool {
    restricts_tools(person) || person.get("enabled").is_off() || person.get("dmPolicy").is_set()
}

/// `session.sendPolicy` silences chats. We can only shut them, by channel and kind.
fn apply_send_policy(rules: &mut AccessRules, policy: Field<'_>, channel: &str) {
    let denies = |action: Field<'_>| action.text().as_deref() == Some("deny");
    let listed = policy
        .get("rules")
        .records()
        .filter(|(_, rule)| denies(rule.get("action")));
    let listed = listed.map(|(_, rule)| (rule, rule.at("match.channel").text(), rule.at("match.chatType").text()));
    for (rule, only, kind) in listed.chain(denies(policy.get("default")).then_some((policy, None, None))) {
        if only.is_none_or(|only| channel_name(&only) == channel) {
            rule.warn("keeps every chat of its channel and chatType off: finer send rules are not supported");
            if !matches!(kind.as_deref(), Some("group" | "channel")) {
                rules.dm_policy = DmPolicy::Disabled;
            }
            if !matches!(kind.as_deref(), Some("direct" | "dm")) {
                rules.group_policy = GroupPolicy::Disabled;
            }
        }
    }
}

/// A map of groups, guilds, channels or topics, or a plain list of their ids.
pub fn groups(field: Field<'_>, channel: &str) -> HashMap<String, GroupRules> {
    let keyed = |key: &str, rules| {
        (
            bare_id(key).trim_start_matches('#').to_owned(),
            GroupRules {
                by_id: spells_id(key),
                ..rules
            },
        )
    };
    if field.is_object() {
        return field
            .entries()
            .map(|(key, entry)| keyed(key, group(entry, channel)))
            .collect();
    }
    let listed = |item: Field<'_>| match item.is_object() {
        true => Some(keyed(&item.get("id").text()?, group(item, channel))),
        false => Some(keyed(&item.text()?, GroupRules::default())),
    };
    field.items().filter_map(listed).collect()
}

/// Slack's ids are capitals and digits, and Discord's are long numbers. Both write channels' names in lower case.
fn spells_id(key: &str) -> bool {
    let id = key.trim().rsplit(':').next().unwrap_or_default();
    let has_digit = id.contains(|c: char| c.is_ascii_digit());
    id.len() >= 9 && has_digit && id.chars().all(|c| c.is_ascii_digit() || c.is_ascii_uppercase())
}

fn group(field: Field<'_>, channel: &str) -> GroupRules {
    let shut = Some("it is switched off in the config".to_owned());
    if !field.is_object() {
        return GroupRules {
            off: shut.filter(|_| field.is_off()),
            ..GroupRules::default()
        };
    }
    field.accept(&["name", "slug"]);
    let policy = field.get("groupPolicy").choice(GROUP_POLICIES);
    let disabled = field.get("enabled").or(field.get("allow")).is_off() || policy == Some(GroupPolicy::Disabled);
    let unsupported = if restricts_tools(field) {
        Some("rules for tools or skills in one group are not supported. Bind it to an agent that has those rules")
    } else if field.get("agentId").is_set() {
        Some("agentId is not supported here. Use a binding, whose peer id may be <chat>:topic:<topic>")
    } else {
        None
    };
    unsupported.inspect(|why| field.warn(format!("is off: {why}")));
    let listed = |list: Field<'_>| (!list.is_empty()).then(|| people(list, channel));
    let anyone = (policy == Some(GroupPolicy::Open)).then(|| vec!["*".into()]);
    GroupRules {
        by_id: false,
        off: if disabled { shut } else { unsupported.map(Into::into) },
        require_mention: field.get("requireMention").flag_or(true),
        allow_bots: field.get("allowBots").choice(BOT_POLICIES),
        senders: listed(field.get("allowFrom").or(field.get("users"))).or(anyone),
        roles: listed(field.get("roles")),
        children: groups(field.get("channels").or(field.get("topics")), channel),
    }
}

/// The ids of a list of people. An entry that cannot be worked out stays as it is, so that it matches nobody and
/// the list does not become empty, which would mean anyone.
pub fn people(list: Field<'_>, channel: &str) -> Vec<String> {
    let mut ids = Vec::new();
    for (item, entry) in list.items().filter_map(|item| Some((item, item.text()?))) {
        let members = entry
            .strip_prefix("accessGroup:")
            .map(|name| access_group(item, name, channel));
        match members.filter(|members| !members.is_empty()) {
            Some(members) => ids.extend(members.iter().map(|id| bare_id(id))),
            None => ids.push(bare_id(&entry)),
        }
    }
    ids
}

fn access_group(item: Field<'_>, name: &str, channel: &str) -> Vec<String> {
    let group = item.context.root().get("accessGroups").entry(name);
    if group.get("type").text().as_deref() != Some("message.senders") {
        item.warn("matches nobody. Define it in accessGroups with the type \"message.senders\"");
    }
    let lists = group
        .get("members")
        .entries()
        .filter(|(key, _)| *key == "*" || channel_name(key) == channel);
    lists.flat_map(|(_, list)| list.texts()).collect()
}

pub fn owners(root: Field<'_>) -> Option<Vec<Owner>> {
    let list = root.at("commands.ownerAllowFrom");
    let owner = |item: Field<'_>| {
        let entry = item.text()?;
        if bare_id(&entry) == "*" {
            item.warn("is ignored, because operators must be named. Write <channel>:<id>");
            return None;
        }
        let channel = entry.split_once(':').map(|(prefix, _)| channel_name(prefix));
        Some(Owner {
            channel: channel.filter(|name| Platform::named(name).is_some()),
            id: bare_id(&entry),
        })
    };
    (!list.is_empty()).then(|| list.items().filter_map(owner).collect())
}

pub fn commanders(root: Field<'_>) -> HashMap<String, Vec<String>> {
    let lists = root.at("commands.allowFrom");
    if lists.is_list() {
        return [("*".into(), people(lists, "*"))].into();
    }
    let list = |(name, list)| {
        let channel = channel_name(name);
        let ids = people(list, &channel);
        (channel, ids)
    };
    lists.entries().map(list).collect()
}
