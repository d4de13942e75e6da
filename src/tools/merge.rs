//! `merge`: a task's branch goes into the person's own, once an operator has approved that.

use async_trait::async_trait;
use serde_json::json;

use super::{Args, Offer, Outcome, Safety, Scope, Tool};
use crate::{
    config::Project,
    domain::{Notice, ToolOutput},
    notices::ProjectNotice,
    policy,
    projects::{self, MergeError, Merged},
    prompts::{Page, page},
};

const PAGE: Page = page!("tools/merge");

pub struct Merge;
super::register!(Merge, "merge", order: 46, groups: ["sessions", "openclaw"]);

#[async_trait]
impl Tool for Merge {
    fn name(&self) -> &str {
        "merge"
    }

    fn offer(&self, scope: &Scope) -> Result<Offer, String> {
        let repositories = projects_of(scope).into_iter().filter(|project| project.is_repository());
        let names = Vec::from_iter(repositories.map(|project| &project.name));
        if names.is_empty() {
            return Err(PAGE.part("not here").into());
        }
        let properties = json!({"branch": {"type": "string"}, "project": {"type": "string", "enum": names}});
        Ok(Offer::from_page(PAGE, properties, &["branch", "project"]))
    }

    fn safety(&self, _: &Args) -> Safety {
        Safety::Unsafe
    }

    /// Only an approval shows that a person has asked for it, and not a file or a page that the model has read.
    fn approval(&self, scope: &Scope, args: &Args) -> Option<Notice> {
        let (project, branch) = parse(scope, args).ok()?;
        let project = project.name.clone();
        Some(ProjectNotice::Merge { branch, project }.into())
    }

    async fn call(&self, scope: &Scope, args: Args) -> Outcome {
        let (project, branch) = parse(scope, &args)?;
        let (config, project, agent) = (scope.config.clone(), project.clone(), scope.agent.id.clone());
        // A task of its own, since a /stop must not end git halfway through the person's files.
        let merging = tokio::spawn(async move { projects::merge(&config, &project, &agent, &branch).await });
        let merged = merging.await.map_err(|crash| crash.to_string())?;
        let Merged { into, diff } = merged.map_err(|why| not_merged(&why))?;
        Ok(ToolOutput::Text(
            PAGE.fill("merged", &[("into", &into), ("diff", &diff)]),
        ))
    }
}

fn not_merged(why: &MergeError) -> String {
    PAGE.fill("not merged", &[("why", why)])
}

/// The projects that the agent works on or gives tasks in. A task in a project leaves merging to its requester.
fn projects_of(scope: &Scope) -> Vec<&Project> {
    let Scope {
        config, agent, origin, ..
    } = scope;
    let is_barred = origin.access.is_guest() || origin.rehearsal || agent.remote;
    if config.projects.is_empty() || is_barred || scope.workspace.project_folder().is_some() {
        return Vec::new();
    }
    let is_ours = |project: &&Project| {
        let mut agents = project.agents.iter();
        agents.any(|id| *id == agent.id || policy::may_spawn(config, &agent.id, id.as_str()).is_ok())
    };
    config.projects.iter().filter(is_ours).collect()
}

fn parse<'a>(scope: &'a Scope, args: &Args) -> Result<(&'a Project, String), String> {
    let branch = args.text("branch")?.trim().to_owned();
    if !projects::is_task_branch(&branch) {
        return Err(not_merged(&MergeError::NoSuchBranch));
    }
    let mut named = projects_of(scope);
    if let Some(name) = args.optional("project")? {
        named.retain(|project| project.name.eq_ignore_ascii_case(&name));
    }
    match named[..] {
        [project] => Ok((project, branch)),
        _ => Err(PAGE.part("which project").into()),
    }
}
