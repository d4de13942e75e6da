//! `/model`, `/think` and `/compact`.

use crate::domain::*;

notices! {
    pub enum ChoiceNotice {
        NotForGuests,
        RunsItsOwnProgram { agent: AgentId },
        ModelsAreTheWorkers { agent: AgentId },
        Model { agent: AgentId, model: String, allowed: Vec<String> },
        ModelChosen { agent: AgentId, model: String },
        ModelNotAllowed { name: String, allowed: Vec<String> },
        NoModel { agent: AgentId },
        Level { agent: AgentId, level: String, allowed: Vec<String> },
        NoLevel { agent: AgentId, allowed: Vec<String> },
        LevelChosen { agent: AgentId, level: String },
        LevelCleared { agent: AgentId },
        LevelNotAllowed { name: String, allowed: Vec<String> },
        TakesNoLevel { model: String },
        WillCompact { agent: AgentId },
        NothingToCompact,
    }
}
