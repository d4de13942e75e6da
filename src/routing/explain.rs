//! A routing decision with its working shown.

use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::{
    Addressee, Admission, Tier, addressee,
    bindings::{Chat, Miss},
    decide, parse, session_key,
    text::keyword_in,
};
use crate::{
    config::{Binding, Config, fold},
    domain::{Address, AgentId, Inbound, Place, Reach, SessionKey},
};

#[derive(Clone, Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    /// Who answers, or would if the message got in.
    pub agent_id: AgentId,
    pub session_key: SessionKey,
    /// The chat and its sender get in. A mention may still be needed.
    pub admitted: bool,
    /// `admitted`, `unaddressed`, `needs_pairing` or `refused`.
    pub admission: &'static str,
    /// Why the message gets no answer, if it gets none.
    pub reason: Option<String>,
    pub sender: String,
    pub operator: bool,
    pub reach: Reach,
    pub bound_agent_id: AgentId,
    /// What chose `agent_id`, in words.
    pub matched_by: String,
    /// Why no message can arrive through this account at present.
    pub account_off: Option<String>,
    pub bindings: Vec<BindingVerdict>,
    pub routes: Vec<RouteVerdict>,
    /// An entry for `bindings` that takes exactly this chat.
    pub binding_to_paste: Value,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct BindingVerdict {
    pub index: usize,
    pub agent_id: AgentId,
    pub won: bool,
    /// None if it does not match.
    pub tier: Option<Tier>,
    pub reason: String,
}

/// A keyword route that has a keyword in the text.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RouteVerdict {
    pub keyword: String,
    pub agent_id: AgentId,
    pub notify: Option<AgentId>,
    pub won: bool,
    pub reason: &'static str,
}

pub fn explain(config: &Config, inbound: &Inbound) -> Explanation {
    let chat = Chat::new(config, inbound);
    let found = chat.search(config);
    let route = decide(config, &chat, &found);
    let parsed = parse(config, &inbound.text);
    let asked = addressee(config, &route, &parsed);
    let (agent, matched_by) = match (&asked, found.winner) {
        (Ok(Addressee::Named(agent)), _) => (agent, format!("@{agent} in the text")),
        (Ok(Addressee::Keyword(routed)), _) => (&routed.agent, "a keyword route".into()),
        (_, Some((tier, binding))) => (&route.agent, format!("bindings[{}], by {tier}", binding.position)),
        (_, None) => (&route.agent, "no binding, so the coordinator".into()),
    };
    let (admission, reason) = match &route.admission {
        Admission::Admitted => ("admitted", asked.as_ref().err().map(ToString::to_string)),
        Admission::Unaddressed => (
            "unaddressed",
            Some("it does not mention the bot (requireMention)".into()),
        ),
        Admission::NeedsPairing => (
            "needs_pairing",
            Some("the sender must be paired, or be in allowFrom (dmPolicy)".into()),
        ),
        Admission::Refused(reason) => ("refused", Some(reason.to_string())),
    };
    let folded = fold(&parsed.text);
    let hits = config
        .routes
        .iter()
        .filter_map(|route| Some((route, keyword_in(route, &folded)?)));
    let routes = hits.enumerate().map(|(rank, (hit, keyword))| {
        let won = rank == 0 && matches!(asked, Ok(Addressee::Keyword(_)));
        let reason = match rank {
            _ if won => "it is the first route with a keyword in the text",
            _ if parsed.agent.is_some() || parsed.command.is_some() => "an @agent or a command beats it",
            0 => "the sender may not address its agent: the bound agent's subagents.allowAgents lacks it",
            _ => "an earlier route has a keyword in the text",
        };
        RouteVerdict {
            keyword: keyword.into(),
            agent_id: hit.agent.clone(),
            notify: hit.notify.clone(),
            won,
            reason,
        }
    });
    let address = &inbound.address;
    let account_off = match chat.account {
        Some(account) => account.connection.as_ref().err().cloned(),
        None => (!address.is_built_in()).then(|| format!("it is not set up under channels.{}", address.channel)),
    };
    Explanation {
        agent_id: agent.clone(),
        session_key: session_key(config, agent, address),
        admitted: matches!(route.admission, Admission::Admitted | Admission::Unaddressed),
        admission,
        reason,
        sender: inbound.sender.id.clone(),
        operator: route.access.operator,
        reach: route.access.reach,
        bound_agent_id: route.agent.clone(),
        matched_by,
        account_off,
        bindings: config
            .bindings
            .all()
            .iter()
            .map(|binding| verdict(&chat, binding, found.winner))
            .collect(),
        routes: routes.collect(),
        binding_to_paste: binding_for(&route.agent, address, &inbound.place),
    }
}

/// An entry for `bindings` that takes this chat, with its threads, to `agent`.
pub fn binding_for(agent: &AgentId, address: &Address, place: &Place) -> Value {
    let peer = json!({ "kind": address.kind, "id": place.parent_peer.as_ref().unwrap_or(&address.peer) });
    json!({ "agentId": agent, "match": { "channel": address.channel, "accountId": address.account, "peer": peer } })
}

fn verdict(chat: &Chat<'_>, binding: &Binding, winner: Option<(Tier, &Binding)>) -> BindingVerdict {
    let fit = chat.fit(binding);
    let won = winner.is_some_and(|(_, winner)| winner.position == binding.position);
    let reason = match (fit, winner) {
        (Err(miss), _) => missed(chat, binding, miss),
        (Ok(tier), Some((best, winner))) if !won && tier == best => {
            format!("it matches by {tier}, but bindings[{}] comes first", winner.position)
        }
        (Ok(tier), Some((best, winner))) if !won => {
            format!(
                "it matches by {tier}, but bindings[{}] is closer, by {best}",
                winner.position
            )
        }
        (Ok(tier), _) => format!("it matches by {tier}"),
    };
    BindingVerdict {
        index: binding.position,
        agent_id: binding.agent.clone(),
        won,
        tier: fit.ok(),
        reason,
    }
}

fn missed(chat: &Chat<'_>, binding: &Binding, miss: Miss) -> String {
    let (address, place) = (&chat.inbound.address, &chat.inbound.place);
    let or_none = |id: &Option<String>| id.clone().unwrap_or("none".into());
    let (kind, peer) = binding
        .peer
        .as_ref()
        .map(|(kind, id)| (kind.to_string(), id.clone()))
        .unwrap_or_default();
    let (what, wanted, actual) = match miss {
        Miss::Channel => ("channel", binding.channel.clone(), address.channel.clone()),
        Miss::Account if binding.account.is_none() => {
            return format!(
                "it has no accountId, so it is for the default account, which {} is not",
                chat.account_id
            );
        }
        Miss::Account => ("accountId", or_none(&binding.account), chat.account_id.clone()),
        Miss::PeerKind => ("peer kind", kind, address.kind.to_string()),
        Miss::Peer => ("peer id", peer, address.peer.clone()),
        Miss::Guild => ("guildId", or_none(&binding.guild), or_none(&place.guild)),
        Miss::Team => ("teamId", or_none(&binding.team), or_none(&place.team)),
        Miss::Roles => return format!("the sender has none of its roles: {}", binding.roles.join(", ")),
    };
    format!("its {what} is {wanted}, and the message's is {actual}")
}
