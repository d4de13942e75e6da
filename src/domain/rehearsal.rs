//! What it means that a request is a rehearsal, and what it may then do.
//!
//! Intake marks the request, and all its work inherits the mark. A rehearsal also has sessions and files of its own: see
//! [`SessionKey::for_rehearsal`](super::SessionKey::for_rehearsal), and the workspace's `REHEARSALS` folder.

use super::Origin;

const LABEL: &str = "[rehearsal] ";

impl Origin {
    /// Whether it counts in what outlasts it: daily spend, usage, agents' track records, their notes and a group's context.
    pub fn leaves_records(&self) -> bool {
        !self.rehearsal
    }

    /// Whether it may use models, MCP servers and outside agents. If not, a stand-in answers.
    pub fn uses_services(&self) -> bool {
        !self.rehearsal
    }

    /// Whether its tasks may work in a project. If not, they stay in their agents' workspaces.
    pub fn uses_projects(&self) -> bool {
        !self.rehearsal
    }

    /// What its answers start with, so that nobody takes the stand-in's for a model's.
    pub fn answer_label(&self) -> &'static str {
        if self.rehearsal { LABEL } else { "" }
    }

    /// The name under which it keeps shared state, so that a rehearsal never changes what real work reads.
    pub fn state_name(&self, name: &str, separator: char) -> String {
        if self.rehearsal {
            format!("rehearsal{separator}{name}")
        } else {
            name.into()
        }
    }
}
