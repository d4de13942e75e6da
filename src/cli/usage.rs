//! `usage`

use super::{Context, Result, client::with_query, table::table};
use crate::{
    domain::text,
    gateway::usage::{SpendView, UsageFilter, UsageView},
};

#[derive(clap::Args)]
pub struct Args {
    /// How many days to count, today included
    #[arg(long, value_name = "N", default_value_t = 30)]
    days: u32,
    /// How many of the latest requests to list
    #[arg(long, value_name = "N", default_value_t = 10)]
    requests: usize,
}

pub async fn run(cx: &Context, args: Args) -> Result {
    let filter = UsageFilter {
        days: Some(args.days),
        requests: Some(args.requests),
    };
    cx.show(&cx.get(&with_query("/api/v1/usage", &filter)?).await?, show)
}

fn show(usage: &UsageView) -> String {
    let period = format!("{} to {}", usage.from, usage.to);
    if usage.total.calls == 0 {
        return format!("No model was called from {period}.");
    }
    let agents = usage.agents.iter().map(|it| (it.agent_id.to_string(), it.usage));
    let requests = usage
        .requests
        .iter()
        .map(|it| (format!("{} {}", it.id, text::one_line(&it.title, 30)), it.usage));
    let mut parts = vec![
        format!("Usage from {period}\n"),
        by("AGENT", agents.chain([("(all)".into(), usage.total)])),
        by("DAY", usage.days.iter().map(|it| (it.day.to_string(), it.usage))),
        by("REQUEST", requests),
    ];
    if usage.total.usd.is_none() {
        parts.push("A cost is unknown until its model has a `cost` under models.providers.".into());
    }
    parts.join("\n")
}

fn by(what: &str, rows: impl Iterator<Item = (String, SpendView)>) -> String {
    let share = |part: u64, whole: u64| format!("{:.0}%", 100.0 * part as f64 / whole.max(1) as f64);
    let row = |(name, usage): (String, SpendView)| {
        let [calls, input, output] = [usage.calls, usage.input_tokens, usage.output_tokens].map(|it| it.to_string());
        let cached = share(usage.cached_tokens, usage.input_tokens);
        [
            name,
            calls,
            input,
            output,
            cached,
            share(usage.coordination_tokens, usage.tokens),
            usage.cost(),
        ]
    };
    table(
        &[what, "CALLS", "INPUT", "OUTPUT", "CACHE HITS", "COORDINATION", "COST"],
        rows.map(row),
    )
}
