//! The tools that models call. A tool gives its output or an action for the ledger; it never calls the runtime.

mod args;
mod ask;
mod coerce;
mod cron;
mod delegation;
mod exec;
mod handover;
mod mcp;
mod memory_search;
mod merge;
mod message;
mod process;
mod read;
mod registry;
mod report;
mod tasks;
mod tool_search;
mod web_fetch;
mod web_search;
mod workflow;
mod workflow_list;
mod write;

use std::sync::{Arc, Weak};

pub use args::{Args, Unlisted};
use async_trait::async_trait;
pub use coerce::coerce_arguments;
pub use handover::{MAX_FILES, pin, try_pin};
pub use mcp::{mcp_tools, missing_servers};
pub use memory_search::{MemorySearch, Past};
use parking_lot::Mutex;
pub use read::journal_reader;
use registry::{BUILT_IN, register};
use serde_json::{Value, json};

use crate::{
    config::{Agent, Config},
    domain::{Attachment, Job, Origin, SessionKey, SessionKind, ToolCall, ToolOutput, ToolSpec, text},
    policy,
    prompts::{Page, page},
    workspace::{Blobs, Workspace},
};

/// For whom a tool runs.
#[derive(Clone)]
pub struct Scope {
    pub config: Arc<Config>,
    pub agent: Arc<Agent>,
    pub origin: Origin,
    pub session: SessionKey,
    pub session_kind: SessionKind,
    /// None outside a turn, as in a preview or under `/tools/invoke`.
    pub job: Option<Job>,
    /// The session was opened for a task, not for people.
    pub delegated: bool,
    /// The turn may end with `task_report`.
    pub reports: bool,
    pub workspace: Workspace,
    pub blobs: Blobs,
    /// Files that were handed to the session, oldest first.
    pub received: Vec<Attachment>,
}

/// What a crash in the middle of a call means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Safety {
    /// It changes nothing but the ledger. It may run again, and beside other such calls.
    ReadOnly,
    /// Running it twice does what running it once does. It runs alone.
    Repeatable,
    /// It is marked as started before it runs, and is never run again unasked.
    Unsafe,
}

/// A tool's description and the JSON Schema of its arguments.
pub struct Offer {
    pub description: String,
    pub parameters: Value,
}

impl Offer {
    pub fn new(description: impl Into<String>, properties: Value, required: &[&str]) -> Self {
        // Inside `json!` they would be copied.
        let mut parameters = json!({"type": "object", "properties": null, "required": required});
        parameters["properties"] = properties;
        Self {
            description: description.into(),
            parameters,
        }
    }

    /// With the page's `description`, and for each argument the part of its name, if there is one.
    pub fn from_page(page: Page, mut properties: Value, required: &[&str]) -> Self {
        for (name, text) in page.parts() {
            if let Some(property) = properties.get_mut(name) {
                property["description"] = text.into();
            }
        }
        Self::new(page.part("description"), properties, required)
    }

    /// Adds to the description, on a line of its own.
    pub fn and(mut self, line: impl AsRef<str>) -> Self {
        self.description.extend(["\n", line.as_ref()]);
        self
    }
}

/// A tool's errors are text for the model to act on.
pub type Outcome = Result<ToolOutput, String>;

#[async_trait]
pub trait Tool: Send + Sync {
    fn name(&self) -> &str;

    /// How to use it here; or why it is of no use here, which hides it and refuses its calls.
    fn offer(&self, scope: &Scope) -> Result<Offer, String>;

    /// Arguments that models send though the offer lacks them. Any other is refused. None leaves that to the tool.
    fn unlisted(&self) -> Option<&'static [(&'static str, Unlisted)]> {
        Some(&[])
    }

    fn safety(&self, _args: &Args) -> Safety {
        Safety::ReadOnly
    }

    /// What to ask an operator, if this call may not run without one's approval.
    fn approval(&self, _scope: &Scope, _args: &Args) -> Option<crate::domain::Notice> {
        None
    }

    async fn call(&self, scope: &Scope, args: Args) -> Outcome;
}

/// The tools of one turn. The same decision hides a tool from the model and refuses a call to it.
pub struct Toolbox {
    tools: Vec<(Arc<dyn Tool>, Result<(), String>)>,
    pub specs: Arc<[ToolSpec]>,
    /// The MCP tools that are not offered, but found with `tool_search`.
    deferred: Arc<[ToolSpec]>,
    workspace: Workspace,
}

impl Toolbox {
    /// `extra` are tools beyond the built-in ones. The agent's policy applies to them as well.
    pub fn new(scope: &Scope, extra: impl IntoIterator<Item = Arc<dyn Tool>>) -> Self {
        let mut specs = Vec::new();
        let tools = BUILT_IN.iter().cloned().chain(extra).map(|tool| {
            let allowed = policy::may_use_tool(&scope.config, &scope.agent, tool.name(), scope.delegated)
                .and_then(|()| policy::may_grant(&scope.config, scope.origin.access, policy::Grant::Tool(tool.name())));
            let offer = allowed
                .map_err(|refusal| refusal.to_string())
                .and_then(|()| tool.offer(scope));
            let usable = offer.map(
                |Offer {
                     description,
                     parameters,
                 }| {
                    specs.push(ToolSpec {
                        name: tool.name().into(),
                        description,
                        parameters,
                    });
                },
            );
            (tool, usable)
        });
        Self {
            tools: tools.collect(),
            specs: shared(specs),
            deferred: Arc::default(),
            workspace: scope.workspace.clone(),
        }
    }

    pub fn empty(scope: &Scope) -> Self {
        Self {
            tools: Vec::new(),
            specs: Arc::default(),
            deferred: Arc::default(),
            workspace: scope.workspace.clone(),
        }
    }

    /// A tool, whether or not this agent may use it.
    pub fn find(&self, name: &str) -> Option<Arc<dyn Tool>> {
        self.tools
            .iter()
            .map(|(tool, _)| tool)
            .find(|tool| tool.name() == name)
            .cloned()
    }

    /// The tools that are not offered, and why.
    pub fn withheld(&self) -> impl Iterator<Item = (&str, &str)> {
        self.tools
            .iter()
            .filter_map(|(tool, usable)| Some((tool.name(), usable.as_ref().err()?.as_str())))
    }

    pub fn has(&self, name: &str) -> bool {
        self.specs.iter().any(|spec| spec.name == name)
    }

    /// Whether it makes files that belong in its job's own folder. In a project they belong there.
    pub fn makes_files(&self) -> bool {
        (self.has("write") || self.has("exec")) && self.workspace.project_folder().is_none()
    }

    /// The tool and the arguments of a call, or why it does not run.
    pub fn prepare(&self, call: &ToolCall) -> Result<(Arc<dyn Tool>, Args), String> {
        let call = &*self.unwrap_call(call)?;
        let Some((tool, usable)) = self.tools.iter().find(|(tool, _)| tool.name() == call.name) else {
            // Models also try to call a skill as if it were a tool.
            if let Some(denial) = self.workspace.denied_skill(&call.name) {
                return Err(denial.to_string());
            }
            let names: Vec<&str> = self.specs.iter().map(|spec| spec.name.as_str()).collect();
            return Err(page!("tools/refusals").fill(
                "no such tool",
                &[("name", &(text::clip(&call.name, 80))), ("tools", &names.join(", "))],
            ));
        };
        if usable.is_err() && !read::reads_journal(call) {
            usable.clone()?;
        }
        let mut args = Args::parse(&call.arguments)?;
        if let Some(spec) = self.spec(&call.name) {
            args.coerce(spec)?;
        }
        if let Some((unlisted, spec)) = tool
            .unlisted()
            .zip(self.specs.iter().find(|spec| spec.name == call.name))
        {
            args.check_names(spec, unlisted)?;
        }
        Ok((tool.clone(), args))
    }
}

/// The same list that other open turns hold, if one does. Schemas are much of a waiting turn's memory.
fn shared(specs: Vec<ToolSpec>) -> Arc<[ToolSpec]> {
    const KEPT: usize = 16;
    static RECENT: Mutex<Vec<Weak<[ToolSpec]>>> = Mutex::new(Vec::new());
    let held = Vec::from_iter(RECENT.lock().iter().filter_map(Weak::upgrade));
    held.into_iter().find(|held| **held == *specs).unwrap_or_else(|| {
        let (specs, mut recent) = (Arc::from(specs), RECENT.lock());
        recent.truncate(KEPT - 1);
        recent.insert(0, Arc::downgrade(&specs));
        specs
    })
}

/// Runs file work off the async threads.
pub async fn blocking<T: Send + 'static, E: ToString + Send + 'static>(
    scope: &Scope,
    work: impl FnOnce(&Workspace, &Blobs) -> Result<T, E> + Send + 'static,
) -> Result<T, String> {
    let (workspace, blobs) = (scope.workspace.clone(), scope.blobs.clone());
    match tokio::task::spawn_blocking(move || work(&workspace, &blobs)).await {
        Ok(done) => done.map_err(|error| error.to_string()),
        Err(crash) => Err(page!("tools/refusals").fill("crashed", &[("crash", &crash)])),
    }
}
