//! Who reads what a job says, and where.

use serde::{Deserialize, Serialize};

use super::chats::{other_speakers, rooms};
use crate::{
    config::Config,
    domain::*,
    policy,
    store::{
        Result, Rows,
        tables::{GROUPS, RUNS},
    },
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Audience {
    pub reader: Reader,
    pub chat_name: Option<String>,
    /// Agents that take over when an answer says `@name`: in a group, those with bots of their own there.
    pub colleagues: Vec<AgentId>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reader {
    /// Those in the request's chat.
    #[default]
    People,
    /// The agent that gave the task.
    Requester(AgentId),
    /// The chat of the schedule that started the task, where nobody has just asked.
    Schedule,
    /// The later steps of a workflow.
    Workflow,
}

impl Reader {
    pub fn of(rows: &impl Rows, task: &Task) -> Result<Self> {
        Ok(
            match task
                .parent
                .map(|parent| RUNS.get(rows, &parent))
                .transpose()?
                .flatten()
                .map(|run| run.source)
            {
                None => Self::Requester(task.owner.agent()),
                Some(Source::Message { .. }) => Self::Schedule,
                Some(Source::Hub { .. }) => Self::People,
                Some(Source::File(_)) => Self::Workflow,
            },
        )
    }
}

impl Audience {
    /// `roles` are those of the request's sender.
    pub fn of(
        rows: &impl Rows,
        config: &Config,
        agent: &AgentId,
        (origin, roles): (&Origin, &[String]),
        reader: Reader,
    ) -> Result<Self> {
        let chat = &origin.address;
        if chat.is_built_in() || chat.kind == PeerKind::Direct {
            let hands_over = chat.channel == WEB && reader == Reader::People;
            return Ok(Self {
                reader,
                chat_name: (chat.channel == WEB).then(|| chat.peer.clone()),
                colleagues: if hands_over {
                    rooms::colleagues(config, agent)
                } else {
                    Vec::new()
                },
            });
        }
        let Group { place, title, .. } = GROUPS
            .get(rows, &(chat.channel.clone(), chat.peer.clone()))?
            .unwrap_or_default();
        let chat_name = title.or(place.name.clone());
        let place = Place {
            roles: roles.into(),
            ..place
        };
        let asked = Inbound {
            place,
            ..Inbound::new(chat.clone(), origin.sender.clone(), "")
        };
        let speakers = other_speakers(config, &asked).into_iter().map(|(_, route)| route.agent);
        let colleagues =
            speakers.filter(|other| reader == Reader::People && policy::may_hand_over(config, agent, other));
        Ok(Self {
            colleagues: colleagues.collect(),
            chat_name,
            reader,
        })
    }
}
