//! `cron`

use axum::http::Method;
use serde_json::json;

use super::{
    Context, Result,
    client::{Client, parse},
    table::table,
    workflow::{arguments, follow},
};
use crate::{
    domain::{AgentId, ScheduleId, Timing, WEB, text},
    gateway::{
        run_views::RunView,
        schedules::{NewSchedule, ScheduleView},
    },
};

const SCHEDULES: &str = "/api/v1/schedules";

#[derive(clap::Subcommand)]
pub enum Action {
    /// Add a schedule. It fires while `serve` or `chat` runs
    Add(Box<Add>),
    /// List the schedules
    List,
    /// Remove a schedule
    #[command(alias = "rm")]
    Remove { id: ScheduleId },
    /// Run a schedule now, and wait for its result
    Run { id: ScheduleId },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("when").required(true), group = clap::ArgGroup::new("what").required(true))]
pub struct Add {
    #[arg(long)]
    name: Option<String>,
    /// A cron expression, such as "0 9 * * 1-5"
    #[arg(long, group = "when", value_name = "EXPRESSION")]
    cron: Option<String>,
    /// An interval, such as 30m
    #[arg(long, group = "when", value_name = "INTERVAL")]
    every: Option<String>,
    /// One time, such as 2030-01-31T09:00, or a delay such as 20m
    #[arg(long, group = "when", value_name = "TIME")]
    at: Option<String>,
    /// The zone of --cron and --at [default: the config's]
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,
    /// What to ask
    #[arg(long, group = "what", value_name = "TEXT")]
    message: Option<String>,
    /// Whom to ask [default: the coordinator]
    #[arg(long, value_name = "ID", conflicts_with = "workflow")]
    agent: Option<String>,
    /// A workflow to run: a path, or a name in the home's workflows folder
    #[arg(long, group = "what", value_name = "FILE")]
    workflow: Option<String>,
    #[arg(long, value_name = "JSON", requires = "workflow")]
    args_json: Option<String>,
    /// The room that gets the results, or with --channel the chat's id
    #[arg(long, visible_alias = "room", value_name = "CHAT", allow_hyphen_values = true)]
    to: String,
    #[arg(long)]
    channel: Option<String>,
    #[arg(long, value_name = "ID", requires = "channel")]
    account: Option<String>,
    #[arg(long, value_name = "ID", requires = "channel")]
    thread_id: Option<String>,
}

pub async fn run(cx: &Context, action: Action) -> Result {
    match action {
        Action::Add(add) => {
            let added: ScheduleView = cx.post(SCHEDULES, &add.schedule()?).await?;
            cx.show(&added, |added| {
                format!("Added {}: {}. Next: {}", added.id, added.when, next(added))
            })
        }
        Action::List => cx.show(&cx.get::<Vec<ScheduleView>>(SCHEDULES).await?, |schedules| {
            list(schedules)
        }),
        Action::Remove { id } => {
            let removed: ScheduleView = parse(
                &cx.fetch(Method::DELETE, &format!("{SCHEDULES}/{id}"), Vec::new())
                    .await?,
            )?;
            cx.show(&removed, |removed| format!("Removed {id}: {}", removed.name))
        }
        Action::Run { id } => {
            let dispatch = async |api: &Client| {
                let run: RunView = api.post(&format!("{SCHEDULES}/{id}/run"), &json!({})).await?;
                follow(cx, api, run.id, false).await
            };
            cx.dispatch(false, &|| cx.config(), dispatch).await
        }
    }
}

impl Add {
    fn schedule(self) -> Result<NewSchedule> {
        let is_path = |name: &&String| std::path::Path::new(name).is_file();
        let path = self
            .workflow
            .as_ref()
            .filter(is_path)
            .map(std::path::absolute)
            .transpose()?;
        Ok(NewSchedule {
            name: self.name,
            timing: Timing {
                cron: self.cron,
                every: self.every,
                at: self.at,
                tz: self.tz,
            },
            message: self.message,
            agent_id: self.agent.as_ref().map(AgentId::from),
            workflow: path.map(|path| path.to_string_lossy().into()).or(self.workflow),
            args: arguments(self.args_json.as_deref())?.unwrap_or_default(),
            to: self.to,
            channel: self.channel,
            account: self.account,
            thread: self.thread_id,
        })
    }
}

fn next(schedule: &ScheduleView) -> String {
    schedule.next_at.map_or("never".into(), |at| format!("{at:.0}"))
}

fn list(schedules: &[ScheduleView]) -> String {
    let rows = schedules.iter().map(|it| {
        let chat = if it.chat.channel == WEB {
            it.chat.peer.clone()
        } else {
            format!("{} {}", it.chat.channel, it.chat.peer)
        };
        let last = it.problem.clone().or(it
            .last_run_id
            .zip(it.last_state)
            .map(|(id, state)| format!("{id} {state}")));
        [
            it.id.to_string(),
            text::one_line(&it.name, 40),
            it.when.clone(),
            next(it),
            chat,
            last.unwrap_or_default(),
        ]
    });
    if schedules.is_empty() {
        "There are no schedules.".into()
    } else {
        table(&["ID", "NAME", "WHEN", "NEXT", "TO", "LAST"], rows)
    }
}
