//! Runs a pipeline. Stages that only reshape are worked out anew in each turn; the others are logged.

use serde_json::{Value, json};

use super::{
    Flow, agents::with_task, calls::Caller, collapse, commands, context::RunContext, gates, log, printed_json, sources,
    steps::Attempt, tools,
};
use crate::{
    domain::*,
    ledger,
    notices::RunNotice,
    workflow::{
        lang::{
            pipeline::{Stage, Verb},
            reference::{Scope, plain},
            shell::{self, Script},
        },
        stages::{self, Shaped},
    },
};

pub(super) async fn pipeline(
    cx: &RunContext<'_>,
    attempt: &Attempt<'_>,
    stages: &[Stage],
    stdin: Value,
    scope: &Scope,
) -> Flow<Value> {
    let mut items = match stdin {
        Value::Null => Vec::new(),
        Value::Array(items) => items,
        item => vec![item],
    };
    let (caller, mut printed) = (Caller::new(attempt, scope), String::new());
    for (index, stage) in stages.iter().enumerate() {
        items = match stages::shape(stage, items, scope)? {
            Shaped::Items(items) => items,
            Shaped::Printed(text) => {
                printed += &text;
                Vec::new()
            }
            Shaped::Untouched(items) => run_stage(cx, &caller, &attempt.effect(index), stage, items).await?,
        };
        check_depth("an item", &items).map_err(|why| format!("after {}, {why}", stage.name))?;
    }
    let mut result = json!({"stdout": printed});
    if printed.is_empty() && items.iter().all(Value::is_string) {
        result["stdout"] = lines(&items).into();
    } else if printed.is_empty() {
        result["stdout"] = plain(&collapse(items.clone())).into();
    }
    if !items.is_empty() {
        result["json"] = collapse(items);
    }
    Ok(with_task(result, caller.task.into_inner()))
}

async fn run_stage(
    cx: &RunContext<'_>,
    caller: &Caller<'_>,
    key: &str,
    stage: &Stage,
    items: Vec<Value>,
) -> Flow<Vec<Value>> {
    let scope = caller.scope;
    Ok(vec![match stage.verb {
        Verb::Exec => return exec(cx, caller, key, stage, &items).await,
        Verb::Invoke => return tools::invoke(cx, caller, key, stage, scope, items).await,
        Verb::Agent => tools::agent_stage(cx, caller, key, stage, &items).await?,
        Verb::Llm => tools::llm_stage(cx, caller, key, stage, items).await?,
        Verb::StateGet => remember(cx, key, &stage.option_or_words("key", scope), None).await?,
        Verb::StateSet | Verb::DiffLast => {
            let (name, after) = (stage.option_or_words("key", scope), collapse(items));
            let before = remember(cx, key, &name, Some(after.clone())).await?;
            match stage.verb {
                Verb::StateSet => after,
                _ => {
                    json!({"kind": stage.name, "key": name, "changed": before != after, "before": before, "after": after})
                }
            }
        }
        Verb::Approve => return approve(cx, key, stage, scope, &items).await.map(|()| items),
        Verb::Ask => ask(cx, key, stage, scope, &items).await?,
        // Only `template --file` is left.
        _ => {
            let file = sources::read_beside(cx, key, caller.attempt, &stage.option_or_words("file", scope)).await?;
            let rendered = items
                .iter()
                .map(|item| stages::render(&plain(&file), item, &Scope::default()).map(Value::from));
            return Ok(stages::gather(rendered)?);
        }
    }])
}

/// Returns once a person has approved the items.
async fn approve(cx: &RunContext<'_>, key: &str, stage: &Stage, scope: &Scope, items: &[Value]) -> Flow<()> {
    let limit = stage.number_option("limit", scope)?;
    let limit = limit.or(stage.number_option("preview-limit", scope)?);
    let shown = &items[..items.len().min(limit.unwrap_or(5) as usize)];
    let prompt = stage.option("prompt", scope);
    let gate = || Gate {
        prompt: prompt.unwrap_or_else(|| cx.word(RunNotice::Approve)),
        preview: stage.has("preview-from-stdin").then(|| lines(shown)),
        items: items.to_vec(),
        ..Gate::default()
    };
    gates::approval(cx, key, gate).await.map(drop)
}

/// A person's answer about the items.
async fn ask(cx: &RunContext<'_>, key: &str, stage: &Stage, scope: &Scope, items: &[Value]) -> Flow<Value> {
    let decision = json!({"type": "string", "enum": ["approve", "reject", "redraft"]});
    let properties = json!({"decision": decision, "feedback": {"type": "string"}});
    let usual = json!({"type": "object", "properties": properties, "required": ["decision"]});
    let schema = stage.json_option("schema", scope)?.unwrap_or(usual);
    check_depth("the schema", [&schema])?;
    schema::check(&schema)?;
    let subject = || json!({"text": text::head(&lines(items), 2000)});
    let prompt = stage.option("prompt", scope);
    let gate = Gate {
        prompt: prompt.unwrap_or_else(|| cx.word(RunNotice::YourAnswer)),
        response_schema: Some(schema),
        subject: stage.has("subject-from-stdin").then(subject).into(),
        ..Gate::default()
    };
    gates::input(cx, key, gate).await
}

/// The value that runs keep under a name, as it was before `new` replaced it.
async fn remember(cx: &RunContext<'_>, key: &str, name: &str, new: Option<Value>) -> Flow<Value> {
    let space = match cx.is_confined() {
        true => format!("{}:{}", cx.agent.id, cx.origin.address),
        false => "operator".into(),
    };
    // A stand-in's answer must not become what a real run compares with.
    let space = cx.origin.state_name(&space, ':');
    swap(cx, key, space, name.trim().to_lowercase(), new).await
}

/// Reads a kept value, and replaces it if `new` is given, exactly once.
pub(super) async fn swap(
    cx: &RunContext<'_>,
    key: &str,
    space: String,
    name: String,
    new: Option<Value>,
) -> Flow<Value> {
    if let Some(before) = cx.log.recall(key) {
        return Ok(before);
    }
    let entry = log::commit(cx, StepEntry::done(key, Value::Null), |txn, token, entry| {
        ledger::runs::swap_value(txn, token, space, name, new).map(|before| entry.value = before)
    });
    Ok(entry.await?.value)
}

async fn exec(cx: &RunContext<'_>, caller: &Caller<'_>, key: &str, stage: &Stage, items: &[Value]) -> Flow<Vec<Value>> {
    let scope = caller.scope;
    let stdout = match cx.log.recall(key) {
        Some(stdout) => stdout,
        None => {
            let script = match (stage.options.get("shell"), &stage.words[..]) {
                (Some(line), _) => shell::bind(line, scope)?,
                (None, [line]) if line.contains(char::is_whitespace) => shell::bind(line, scope)?,
                (None, words) => {
                    let words = Vec::from_iter(words.iter().map(|word| scope.fill(word)));
                    let text = shlex::try_join(words.iter().map(String::as_str)).map_err(|error| error.to_string())?;
                    Script {
                        text,
                        ..Script::default()
                    }
                }
            };
            let stdin = match stage.option("stdin", scope).as_deref() {
                None => String::new(),
                Some("raw") => lines(items),
                Some("json") => json!(items).to_string(),
                Some("jsonl") => items.iter().map(|item| format!("{item}\n")).collect(),
                Some(other) => return Err(format!("exec --stdin takes raw, json or jsonl, not {other}").into()),
            };
            let stdout = commands::run_command(cx, caller.attempt, key, script, stdin, scope).await?["stdout"].take();
            cx.log.note(StepEntry::done(key, stdout.clone()));
            stdout
        }
    };
    let stdout = plain(&stdout);
    if !stage.has("json") {
        return Ok(stdout
            .lines()
            .filter(|line| !line.is_empty())
            .map(Value::from)
            .collect());
    }
    if stdout.trim().is_empty() {
        return Ok(vec![Value::Null]);
    }
    match printed_json(&stdout) {
        Ok(Value::Array(items)) => Ok(items),
        Ok(item) => Ok(vec![item]),
        Err(error) => Err(cx
            .word(RunNotice::PrintedNoJson {
                error: error.to_string(),
            })
            .into()),
    }
}

fn lines(items: &[Value]) -> String {
    Vec::from_iter(items.iter().map(plain)).join("\n")
}
