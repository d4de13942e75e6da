//! Who gets in, and with what rights.

use std::collections::HashMap;

use super::{
    Admission, ChatCommand,
    bindings::{Chat, Naming},
    parse,
};
use crate::{
    config::{AccessRules, AllowBots, Config, DmPolicy, Feature, GroupPolicy, GroupRules, Platform},
    domain::{Access, AgentId, Notice, Reach, Sender},
    notices::NotAdmitted,
    policy,
};

pub fn admit(config: &Config, chat: &Chat<'_>, naming: Naming, agent: &AgentId) -> (Admission, Access) {
    if chat.inbound.address.is_built_in() {
        return (Admission::Admitted, Access::OPERATOR);
    }
    // Bindings can be tried out before their channel is set up.
    let usual = AccessRules::default();
    let rules = chat.account.map_or(&usual, |account| &account.rules);
    let gate = Screening {
        config,
        chat,
        rules,
        agent,
        operator: is_operator(config, chat, rules),
    };
    let (admission, reach) = gate
        .decide(naming)
        .unwrap_or_else(|reason| (Admission::Refused(Notice::from(reason)), Reach::Guest));
    (
        admission,
        Access {
            operator: gate.operator,
            reach,
        },
    )
}

fn is_operator(config: &Config, chat: &Chat<'_>, rules: &AccessRules) -> bool {
    let (sender, channel) = (&chat.inbound.sender, &chat.inbound.address.channel);
    match (&config.owners, &rules.allow_from[..]) {
        (Some(owners), _) => owners.iter().any(|owner| match &owner.channel {
            Some(only) => only == channel && is(sender, channel, &owner.id),
            // It may be meant for another platform, and here anybody could take it as a username.
            None if Feature::Usernames.is_on(channel) => sender.id.eq_ignore_ascii_case(&owner.id),
            None => is(sender, channel, &owner.id),
        }),
        (None, [only]) => is(sender, channel, only),
        (None, _) => false,
    }
}

fn is(sender: &Sender, channel: &str, id: &str) -> bool {
    // A username may be all digits, and so spell somebody else's id.
    let by_id_only = Feature::Usernames.is_on(channel) && id.chars().all(|c| c.is_ascii_digit());
    let aliases = sender.aliases.iter().filter(|_| !by_id_only);
    id != "*"
        && [&sender.id]
            .into_iter()
            .chain(aliases)
            .any(|own| own.trim_start_matches('@').eq_ignore_ascii_case(id))
}

struct Screening<'a> {
    config: &'a Config,
    chat: &'a Chat<'a>,
    rules: &'a AccessRules,
    agent: &'a AgentId,
    operator: bool,
}

impl<'a> Screening<'a> {
    fn channel(&self) -> &str {
        &self.chat.inbound.address.channel
    }

    fn lists_sender(&self, ids: &[String]) -> bool {
        ids.iter()
            .any(|id| id == "*" || is(&self.chat.inbound.sender, self.channel(), id))
    }

    fn accounts_on_channel(&self) -> usize {
        self.config
            .accounts
            .iter()
            .filter(|account| account.channel == self.channel())
            .count()
    }

    /// Err is the reason for a refusal.
    fn decide(&self, naming: Naming) -> Result<(Admission, Reach), NotAdmitted> {
        let channel = self.channel();
        if Platform::named(channel).is_none() {
            return Err(NotAdmitted::UnknownChannel {
                channel: channel.into(),
            });
        }
        if self.chat.account.is_none() && self.accounts_on_channel() > 0 {
            return Err(NotAdmitted::UnknownAccount {
                channel: channel.into(),
                account: self.chat.account_id.to_string(),
            });
        }
        let decision = if self.chat.is_direct() {
            self.direct()?
        } else {
            self.group(naming)?
        };
        if let Some(commanders) = self.config.commanders.get(channel).or(self.config.commanders.get("*"))
            && decision.0 != Admission::Unaddressed
            && !self.operator
            && !self.lists_sender(commanders)
            && parse(self.config, &self.chat.inbound.text).command.is_some()
        {
            return Err(NotAdmitted::Command);
        }
        Ok(decision)
    }

    fn direct(&self) -> Result<(Admission, Reach), NotAdmitted> {
        self.check_bot(self.rules.allow_bots)?;
        let admission = match self.rules.dm_policy {
            DmPolicy::Disabled => return Err(NotAdmitted::DirectOff),
            DmPolicy::Open => Admission::Admitted,
            _ if self.lists_sender(&self.rules.allow_from) => Admission::Admitted,
            DmPolicy::Allowlist => {
                return Err(NotAdmitted::SenderUnlisted);
            }
            DmPolicy::Pairing if self.operator => Admission::Admitted,
            DmPolicy::Pairing => Admission::NeedsPairing,
        };
        Ok((admission, if self.operator { Reach::Team } else { Reach::Guest }))
    }

    fn check_bot(&self, policy: AllowBots) -> Result<(), NotAdmitted> {
        if self.chat.inbound.sender.is_bot && policy == AllowBots::No {
            return Err(NotAdmitted::Bot);
        }
        Ok(())
    }

    fn group(&self, naming: Naming) -> Result<(Admission, Reach), NotAdmitted> {
        if self.rules.group_policy == GroupPolicy::Disabled {
            return Err(NotAdmitted::GroupsOff);
        }
        let (levels, listed) = if Feature::Guilds.is_on(self.channel()) {
            self.guild_levels(naming)?
        } else {
            self.group_levels(naming)?
        };
        if let Some(why) = levels.iter().find_map(|level| level.off.as_ref()) {
            return Err(NotAdmitted::GroupOff { why: why.to_string() });
        }
        let bots = levels
            .iter()
            .find_map(|level| level.allow_bots)
            .unwrap_or(self.rules.allow_bots);
        self.check_bot(bots)?;
        self.check_sender(&levels)?;
        let required = levels
            .iter()
            .find_map(|level| level.require_mention)
            .or(self.rules.require_mention);
        let reach = match naming {
            Naming::Group => Reach::Team,
            Naming::ByCommonName if listed => Reach::Team,
            Naming::Guild => Reach::TeamGroup,
            _ if listed => Reach::TeamGroup,
            _ => Reach::Guest,
        };
        let inbound = self.chat.inbound;
        let addressed = match bots {
            AllowBots::Mentions if inbound.sender.is_bot => inbound.mentioned,
            _ => inbound.mentioned || required == Some(false) || self.text_addresses(reach),
        };
        Ok((
            if addressed {
                Admission::Admitted
            } else {
                Admission::Unaddressed
            },
            reach,
        ))
    }

    /// The entry of a map that names this chat by its id, its parent's or its name.
    fn entry(&self, map: &'a HashMap<String, GroupRules>) -> Option<&'a GroupRules> {
        self.chat.peers.iter().find_map(|(id, _)| match id.strip_prefix('#') {
            Some(name) => map.get(name).filter(|entry| !entry.by_id),
            None => map.get(id),
        })
    }

    /// The settings that apply, the closest first, and whether the config lists the group.
    fn group_levels(&self, naming: Naming) -> Result<(Vec<&'a GroupRules>, bool), NotAdmitted> {
        let groups = &self.rules.groups;
        let (own, any) = (self.entry(groups), groups.get("*"));
        let by_wildcard = any.is_some() && !Feature::WildcardAdmitsNoGroup.is_on(self.channel());
        let restricted = !groups.is_empty() && Feature::GroupsAlwaysRestrict.is_on(self.channel());
        let open = self.rules.group_policy == GroupPolicy::Open && !restricted;
        if own.is_none() && !by_wildcard && !open && naming != Naming::Group {
            return Err(NotAdmitted::GroupUnlisted);
        }
        // Telegram's General topic comes without its id.
        let thread = self.chat.inbound.address.thread.as_deref().unwrap_or("1");
        let topic = own
            .or(any)
            .and_then(|group| group.children.get(thread).or(group.children.get("*")));
        let any = any.filter(|any| own.is_none() || any.off.is_none());
        Ok(([topic, own, any].into_iter().flatten().collect(), own.is_some()))
    }

    fn guild_levels(&self, naming: Naming) -> Result<(Vec<&'a GroupRules>, bool), NotAdmitted> {
        let guilds = &self.rules.guilds;
        let own = self.chat.guild.as_ref().and_then(|id| guilds.get(id));
        let is_named = own.is_some() || naming >= Naming::Guild;
        let Some(guild) = own.or(guilds.get("*")) else {
            if is_named || self.rules.group_policy == GroupPolicy::Open && guilds.is_empty() {
                return Ok((Vec::new(), is_named));
            }
            return Err(NotAdmitted::GuildUnlisted);
        };
        let channel = self.entry(&guild.children).or(guild.children.get("*"));
        if channel.is_none() && !guild.children.is_empty() && !matches!(naming, Naming::Group | Naming::ByCommonName) {
            return Err(NotAdmitted::ChannelUnlisted);
        }
        Ok((channel.into_iter().chain([guild]).collect(), is_named))
    }

    fn check_sender(&self, levels: &[&GroupRules]) -> Result<(), NotAdmitted> {
        let everywhere = Some(&self.rules.group_senders).filter(|ids| !ids.is_empty());
        let senders = levels.iter().find_map(|level| level.senders.as_ref()).or(everywhere);
        let roles = levels.iter().find_map(|level| level.roles.as_ref());
        let listed =
            senders.is_some_and(|ids| self.lists_sender(ids)) || roles.is_some_and(|ids| self.chat.has_any_role(ids));
        if listed || senders.is_none() && roles.is_none() {
            return Ok(());
        }
        Err(NotAdmitted::NoSpeaker)
    }

    /// Whether the text calls on this bot without the platform's own mention. Where several of our bots may hear
    /// it, only the bound agent's patterns count, or they would all answer.
    fn text_addresses(&self, reach: Reach) -> bool {
        let text = &self.chat.inbound.text;
        let alone = self.accounts_on_channel() <= 1;
        let matches = |id: &AgentId| {
            self.config
                .agents
                .get(id)
                .is_some_and(|agent| agent.mention_patterns.iter().any(|pattern| pattern.is_match(text)))
        };
        if matches(self.agent) {
            return true;
        }
        let (parsed, access) = (
            parse(self.config, text),
            Access {
                operator: self.operator,
                reach,
            },
        );
        let for_another_bot = text.split_whitespace().next().is_some_and(|word| word.contains('@'));
        let commands =
            self.operator && !for_another_bot && !matches!(parsed.command, None | Some(ChatCommand::Unknown(_)));
        let calls = |id: &AgentId| matches(id) && policy::may_address(self.config, access, self.agent, id).is_ok();
        alone && (commands || parsed.agent.as_ref().is_some_and(calls))
    }
}
