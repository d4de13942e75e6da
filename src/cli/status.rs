//! `status`

use super::{
    Context, Result, channels, mcp,
    table::{fields, joined, spend, time},
    worker,
};
use crate::{
    domain::{
        Upstream,
        text::{self, count},
    },
    gateway::{outages::OutageView, status::StatusView},
};

pub async fn run(cx: &Context) -> Result {
    cx.show(&cx.get("/api/v1/status").await?, show)
}

fn outage(
    OutageView {
        provider,
        workers_of,
        cause,
        error,
        since,
        waiting,
    }: &OutageView,
) -> String {
    let upstream = Upstream {
        provider: provider.clone(),
        workers_of: workers_of.clone(),
    };
    format!(
        "{} for {upstream}, which {cause} (since {}): {error}",
        count(*waiting, "turn"),
        time(*since)
    )
}

fn show(status: &StatusView) -> String {
    let service = match (&status.url, status.pid, status.uptime_ms) {
        (Some(url), Some(pid), Some(up)) => {
            let doing = if status.rehearsal { "rehearsing" } else { "running" };
            format!(
                "{doing} for {} at {url} (pid {pid}, version {})",
                text::duration(up),
                status.version
            )
        }
        (Some(_), ..) => "starting or stopping".into(),
        _ => "stopped; `clawcrew serve` starts it".into(),
    };
    let open = [
        (status.open_requests, "request"),
        (status.open_tasks, "task"),
        (status.open_approvals, "approval"),
    ];
    let broken = status
        .config_error
        .iter()
        .map(|error| format!("{error}\nThe last good config stays in use."));
    let full = status
        .disk_full
        .then(|| format!("only {} MB free, so new work is refused", status.disk_free_bytes >> 20));
    fields([
        ("Service", service),
        ("Config", status.config.clone()),
        ("Not applied", broken.collect()),
        (
            "Team",
            format!("{}, led by {}", count(status.agents, "agent"), status.coordinator),
        ),
        (
            "Model",
            joined(
                status
                    .model_note
                    .iter()
                    .chain(&status.model)
                    .chain(&status.model_problem)
                    .take(1),
                "",
            ),
        ),
        ("Channels", channels::describe(&status.channels).join("\n")),
        (
            "Workers",
            joined(status.remote_agents.iter().flat_map(worker::describe), "\n"),
        ),
        ("MCP", joined(status.mcp_servers.iter().map(mcp::describe), "\n")),
        ("Open", joined(open.map(|(number, thing)| count(number, thing)), ", ")),
        ("Waiting", joined(status.outages.iter().map(outage), "\n")),
        ("Today", spend(&status.today)),
        ("Disk", full.unwrap_or_default()),
        ("Warnings", status.warnings.join("\n")),
    ])
}
