//! `cost_limit`, and what a run reports as its cost.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{Flow, Frame, Halt, context::RunContext, steps::Attempt};
use crate::{domain::*, notices::RunNotice, store::tables::PROMPTS};

/// Dollars for a million tokens, as `{"model": {"input": 1, "output": 2}}`.
const PRICES: &str = "LOBSTER_LLM_PRICING_JSON";

/// Counts what a task has spent, once.
pub(super) fn price_task(cx: &RunContext<'_>, key: &str, task: &Task) {
    let model = cx
        .config
        .agents
        .get(&task.agent)
        .and_then(|agent| agent.models_for(true).ok()?.first());
    let chosen = PROMPTS
        .get(cx.store(), &task.id)
        .ok()
        .flatten()
        .and_then(|choice| choice.name);
    price(
        cx,
        key,
        chosen.as_deref().or(model.map(|model| model.name.as_str())),
        task.spend,
    );
}

/// Counts calls that a command made itself and reported as `{model, usage}`.
pub(super) fn price_printed(cx: &RunContext<'_>, attempt: &Attempt<'_>, key: &str, stdout: &str) {
    let Some(Ok(printed)) = stdout.contains("\"usage\"").then(|| stdout.parse::<Value>()) else {
        return;
    };
    let items = printed.as_array().map_or(std::slice::from_ref(&printed), Vec::as_slice);
    // An item with a task's id is only a copy of a call that has been counted.
    for (index, item) in items
        .iter()
        .filter(|it| it["usage"].is_object() && it["taskId"].is_null())
        .enumerate()
    {
        let count = |names: [&str; 3]| names.iter().find_map(|name| item["usage"][name].as_u64()).unwrap_or(0);
        let input = count(["inputTokens", "input_tokens", "prompt_tokens"]);
        let output = count(["outputTokens", "output_tokens", "completion_tokens"]);
        let model = item["model"].as_str();
        let spend = Spend::of_call(
            Usage {
                input,
                output,
                ..Usage::default()
            },
            model.and_then(|it| price_of(cx, it)),
        );
        price(cx, &format!("{key}#{}.{index}", attempt.failures), model, spend);
    }
}

fn price_of(cx: &RunContext<'_>, model: &str) -> Option<Price> {
    let table = cx
        .variable(PRICES)
        .map(serde_json::from_str::<HashMap<String, Value>>)
        .transpose();
    let table = table.inspect_err(|error| cx.log.warn("#prices", format!("{PRICES} is ignored: {error}")));
    let rates = table.ok().flatten().and_then(|mut table| table.remove(model));
    let given = rates.and_then(|rates| {
        Some(Price {
            input: rates["input"].as_f64()?,
            output: rates["output"].as_f64()?,
            ..Price::default()
        })
    });
    let mut configured = cx
        .config
        .agents
        .values()
        .flat_map(|agent| agent.models.iter().flatten());
    given.or_else(|| configured.find(|it| it.id == model || it.name == model)?.price(0))
}

fn price(cx: &RunContext<'_>, key: &str, model: Option<&str>, spend: Spend) {
    let step = key.split('#').next().and_then(|path| path.rsplit('/').next());
    let key = format!("{key}#cost");
    if spend.calls == 0 || cx.log.entry(&key).is_some() {
        return;
    }
    let cost = json!({
        "stepId": step,
        "model": model,
        "inputTokens": spend.input,
        "outputTokens": spend.output,
        "costUsd": spend.priced_usd(),
        "priced": spend.usd().is_some(),
    });
    cx.log.note(StepEntry::done(&key, cost));
}

pub(super) fn check_cost(cx: &RunContext<'_>, frame: &Frame) -> Flow<()> {
    let Some(limit) = frame.workflow.cost_limit else {
        return Ok(());
    };
    let (mut spent, mut unpriced) = (0.0, None);
    for (_, cost) in cx
        .log
        .costs
        .lock()
        .range(frame.root.clone()..)
        .take_while(|(key, _)| key.starts_with(&frame.root))
    {
        spent += cost["costUsd"].as_f64().unwrap_or_default();
        if cost["priced"] == false {
            unpriced = Some(cost["model"].as_str().unwrap_or("an unnamed model").to_string());
        }
    }
    let (name, why) = match unpriced {
        _ if spent > limit.max_usd => (
            "limit",
            cx.word(RunNotice::OverCostLimit {
                spent: format!("{spent:.4}"),
                limit: limit.max_usd.to_string(),
            }),
        ),
        Some(model) => ("price", cx.word(RunNotice::UnknownPrice { model })),
        None => return Ok(()),
    };
    if limit.stops {
        return Err(Halt::End(TaskState::Failed, why));
    }
    cx.log.warn(&format!("{}#{name}", frame.root), why);
    Ok(())
}

/// In the form of Lobster's `_meta.cost`. Null if nothing was spent.
pub(super) fn total(cx: &RunContext<'_>) -> Value {
    let costs = cx.log.costs.lock();
    let tokens = |field: &str| costs.values().filter_map(|cost| cost[field].as_u64()).sum::<u64>();
    let usd: f64 = costs.values().filter_map(|cost| cost["costUsd"].as_f64()).sum();
    let summary = json!({
        "totalInputTokens": tokens("inputTokens"),
        "totalOutputTokens": tokens("outputTokens"),
        "estimatedCostUsd": (usd * 1e6).round() / 1e6,
        "byStep": Vec::from_iter(costs.values()),
    });
    if costs.is_empty() { Value::Null } else { summary }
}
