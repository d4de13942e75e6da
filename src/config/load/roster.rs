//! Which agents there are, and what a name elsewhere in the config refers to.

use std::cell::Cell;

use indexmap::IndexMap;

use crate::{
    config::{Glob, source::Field, spell_agent_id},
    domain::{AgentId, text},
};

/// Each hint compares a name with every agent, so their number is capped to keep loading linear.
const MAX_HINTS: usize = 200;

pub struct Member<'a> {
    pub id: AgentId,
    /// Such as `agents.list[2]`.
    pub key: String,
    pub field: Field<'a>,
}

pub struct Roster<'a> {
    /// By id in lower case. Never empty.
    members: IndexMap<String, Member<'a>>,
    pub defaults: Field<'a>,
    pub coordinator: AgentId,
    hints: Cell<usize>,
}

impl<'a> Roster<'a> {
    pub fn read(root: Field<'a>) -> Self {
        let agents = root.get("agents");
        let (defaults, lists) = if agents.is_list() {
            (agents.absent(), vec![("agents", agents)])
        } else {
            agents.accept(&["ownership"]);
            (
                agents.get("defaults"),
                vec![
                    ("agents.list", agents.get("list")),
                    ("agents.entries", agents.get("entries")),
                ],
            )
        };
        let mut roster = Self {
            members: IndexMap::new(),
            defaults,
            coordinator: "main".into(),
            hints: Cell::new(0),
        };
        for (key, list) in lists {
            if list.is_object() {
                for (name, field) in list.entries() {
                    field.accept(&["id"]);
                    roster.add(name, format!("{key}.{name}"), field, field);
                }
            } else if list.is_list() {
                for (index, field) in list.records() {
                    match field.get("id").text() {
                        Some(id) => roster.add(&id, format!("{key}[{index}]"), field, field.get("id")),
                        None => field.error("an agent needs an id. Add one, such as id: \"writer\""),
                    }
                }
            } else if list.is_set() {
                list.error("must hold the agents, such as [{ id: \"main\" }]");
            }
        }
        if roster.members.is_empty() {
            roster.add("main", "agents.entries.main".into(), agents.absent(), agents);
        }
        roster.coordinator = roster.choose_coordinator();
        roster
    }

    fn add(&mut self, written: &str, key: String, field: Field<'a>, id_field: Field<'a>) {
        let id = match spell_agent_id(written) {
            Ok(id) => id,
            Err(problem) => return id_field.error(problem),
        };
        if id.as_str() != written {
            id_field.warn(format!(
                "is read as \"{id}\". Write an id with only letters, digits, - and _"
            ));
        }
        match self.members.get(&id.as_str().to_lowercase()) {
            Some(first) => id_field.error(format!(
                "\"{id}\" is a duplicate of the id of {}. Rename one",
                first.key
            )),
            None => {
                _ = self
                    .members
                    .insert(id.as_str().to_lowercase(), Member { id, key, field })
            }
        }
    }

    fn choose_coordinator(&self) -> AgentId {
        let marked: Vec<_> = self
            .members()
            .filter(|member| member.field.get("default").flag() == Some(true))
            .collect();
        for member in marked.iter().skip(1) {
            member
                .field
                .get("default")
                .warn(format!("{} is the default already. Keep only one", marked[0].id));
        }
        let usual = &marked.first().copied().unwrap_or(&self.members[0]).id;
        let field = self.defaults.at("systemAgent.agentId");
        let named = field
            .text()
            .and_then(|name| self.find(&name).map_err(|problem| field.error(problem)).ok());
        named.unwrap_or_else(|| usual.clone())
    }

    pub fn members(&self) -> impl ExactSizeIterator<Item = &Member<'a>> {
        self.members.values()
    }

    /// The agent called `name`; or the complaint, with the nearest name.
    pub fn find(&self, name: &str) -> Result<AgentId, String> {
        let member = spell_agent_id(name)
            .ok()
            .and_then(|id| self.members.get(&id.as_str().to_lowercase()));
        member.map(|member| member.id.clone()).ok_or_else(|| {
            let ids = self.members().map(|member| member.id.as_str());
            let hint = (self.hints.replace(self.hints.get() + 1) < MAX_HINTS).then(|| text::nearest(name, ids));
            let fix = hint
                .flatten()
                .map_or("Add it, or remove this".into(), |id| format!("Did you mean \"{id}\"?"));
            format!("there is no agent \"{}\". {fix}", text::clip(name, 64))
        })
    }

    /// An allowlist of agents. An unknown name is reported and left out.
    pub fn patterns(&self, list: Field<'_>) -> Vec<Glob> {
        let pattern = |item: Field<'_>| match item.text()? {
            pattern if pattern.contains('*') => Some(Glob::new(&pattern)),
            name => self
                .find(&name)
                .map(|id| Glob::new(id.as_str()))
                .map_err(|problem| item.warn(problem))
                .ok(),
        };
        list.items().filter_map(pattern).collect()
    }
}
