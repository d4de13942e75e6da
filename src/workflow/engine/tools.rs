//! `openclaw.invoke`, `openclaw.agent` and `llm.invoke`.

use serde_json::{Value, json};

use super::{
    Flow, agents,
    calls::{Caller, StepCall},
    context::RunContext,
    steps::Attempt,
};
use crate::{
    domain::*,
    notices::RunNotice,
    policy,
    prompts::page,
    tools::{self, Args, Toolbox},
    turn::executor,
    workflow::lang::{
        pipeline::Stage,
        reference::{Scope, plain},
    },
};

/// `values` fills in the stage's references.
pub(super) async fn invoke(
    cx: &RunContext<'_>,
    caller: &Caller<'_>,
    key: &str,
    stage: &Stage,
    values: &Scope,
    items: Vec<Value>,
) -> Flow<Vec<Value>> {
    let tool = stage.option("tool", values).unwrap_or_default();
    let Value::Object(mut args) = stage.json_option("args-json", values)?.unwrap_or_else(|| json!({})) else {
        return Err(format!("{} --args-json must be an object", stage.name).into());
    };
    if let Some(action) = stage.option("action", values) {
        args.entry("action").or_insert(action.into());
    }
    if !stage.has("each") {
        return Ok(vec![call_tool(cx, caller, key, &tool, Args(args)).await?]);
    }
    let (field, mut results) = (
        stage.option("item-key", values).unwrap_or_else(|| "item".into()),
        Vec::new(),
    );
    for (index, item) in items.into_iter().enumerate() {
        args.insert(field.clone(), item);
        results.push(call_tool(cx, caller, &format!("{key}.{index}"), &tool, Args(args.clone())).await?);
    }
    Ok(results)
}

async fn call_tool(cx: &RunContext<'_>, caller: &Caller<'_>, key: &str, name: &str, args: Args) -> Flow<Value> {
    match name {
        "llm-task" => return llm_task(cx, caller, key, &args).await,
        "message" => return message(cx, key, &args).await,
        _ => {}
    }
    let delegates = matches!(name, "sessions_spawn" | "sessions_send");
    if let Some(result) = cx.log.recall(key).filter(|_| !delegates) {
        return Ok(result);
    }
    let scope = tool_scope(cx)?;
    let remote = if delegates {
        Vec::new()
    } else {
        tools::mcp_tools(&scope).await
    };
    let toolbox = Toolbox::new(&scope, cx.services.tools.iter().cloned().chain(remote));
    // An operator's run may ask any agent, so it does not matter whom the run's own agent could.
    let prepared = match toolbox
        .find(name)
        .filter(|_| delegates && cx.run.starter != Starter::Agent)
    {
        Some(tool) => Ok((tool, args)),
        None => toolbox.prepare(&ToolCall {
            id: String::new(),
            name: name.into(),
            arguments: json!(args.0).to_string(),
        }),
    };
    let site = StepCall {
        cx,
        caller,
        key,
        tool: name,
    };
    let result = match executor::execute(&site, &scope, prepared).await? {
        // The text names each picture's path in the workspace, which is what a later step can use.
        ToolOutput::Text(text) | ToolOutput::Pictures(text, _) => Value::from(text),
        ToolOutput::Error(why) => return Err(why.into()),
        ToolOutput::Action(Action::Delegate(delegation)) => {
            return delegate_for(cx, caller, key, delegation).await;
        }
        ToolOutput::Action(Action::Background(it)) if it.change != BackgroundChange::Awaited => it.text.into(),
        ToolOutput::Action(_) => return Err(cx.word(RunNotice::OnlyInTurns { tool: name.into() }).into()),
    };
    cx.log.note(StepEntry::done(key, result.clone()));
    Ok(result)
}

async fn delegate_for(cx: &RunContext<'_>, caller: &Caller<'_>, key: &str, delegation: Delegation) -> Flow<Value> {
    let (_, fields) = agents::delegate(cx, caller.attempt, key, delegation, Some(caller.scope)).await?;
    *caller.task.lock() = Some(fields.clone());
    Ok(fields)
}

fn tool_scope(cx: &RunContext<'_>) -> Result<tools::Scope, String> {
    Ok(tools::Scope {
        config: cx.config.clone(),
        agent: cx.agent.clone(),
        origin: cx.origin.clone(),
        session: cx.token.session.clone(),
        job: Some(cx.token.job),
        session_kind: SessionKind::Task,
        delegated: cx.is_confined() && cx.task.parent.is_some(),
        reports: false,
        workspace: cx.workspace()?.clone(),
        blobs: cx.services.blobs.clone(),
        received: Vec::new(),
    })
}

/// Refuses a confined run what its agent may not do.
pub(super) fn may_use(cx: &RunContext<'_>, tool: &str) -> Result<(), String> {
    let allowed = || {
        policy::may_use_tool(&cx.config, &cx.agent, tool, cx.task.parent.is_some())?;
        policy::may_grant(&cx.config, cx.origin.access, policy::Grant::Tool(tool))
    };
    if cx.is_confined() {
        allowed().map_err(|refusal| cx.word(refusal))
    } else {
        Ok(())
    }
}

async fn message(cx: &RunContext<'_>, key: &str, args: &Args) -> Flow<Value> {
    if ["to", "target"].iter().any(|field| args.get(field).is_some()) {
        return Err(cx.word(RunNotice::MessageHasTarget).into());
    }
    agents::say(cx, key, None, args.text("message")?).await?;
    Ok(json!({"sent": true}))
}

pub(super) async fn agent_stage(
    cx: &RunContext<'_>,
    caller: &Caller<'_>,
    key: &str,
    stage: &Stage,
    items: &[Value],
) -> Flow<Value> {
    let option = |name| stage.option(name, caller.scope);
    let prompt = option("message").unwrap_or_else(|| stage.option_or_words("prompt", caller.scope));
    let agent = option("agent").unwrap_or_else(|| cx.agent.id.to_string());
    let to = match option("session-key").or_else(|| option("session-id")) {
        Some(name) => {
            Target::Session(SessionKey::parse(&name).unwrap_or_else(|| SessionKey::new(&(&agent).into(), name)))
        }
        None => Target::Spawn(agent),
    };
    let timeout_seconds = stage
        .number_option("timeout", caller.scope)?
        .filter(|seconds| *seconds > 0);
    let delegation = Delegation {
        timeout_seconds,
        ..Delegation::new(to, with_input(prompt, items))
    };
    let mut answer = delegate_for(cx, caller, key, delegation).await?;
    // Where `openclaw agent --json` puts the words.
    answer["result"] = json!({"payloads": [{"text": answer["summary"]}]});
    Ok(answer)
}

pub(super) async fn llm_stage(
    cx: &RunContext<'_>,
    caller: &Caller<'_>,
    key: &str,
    stage: &Stage,
    mut items: Vec<Value>,
) -> Flow<Value> {
    let scope = caller.scope;
    if let Some(Value::Array(artifacts)) = stage.json_option("artifacts-json", scope)? {
        items.extend(artifacts);
    }
    let question = Question {
        prompt: with_input(stage.option_or_words("prompt", scope), &items),
        model: ModelChoice {
            name: stage.option("model", scope),
            max_tokens: stage.number_option("max-output-tokens", scope)?,
        },
        schema: stage.json_option("output-schema", scope)?,
        repairs: stage.number_option("max-validation-retries", scope)?.unwrap_or(1),
    };
    let mut answer = consult(cx, caller.attempt, key, question).await?;
    answer["kind"] = stage.name.into();
    answer["metadata"] = stage.json_option("metadata-json", scope)?.into();
    Ok(answer)
}

async fn llm_task(cx: &RunContext<'_>, caller: &Caller<'_>, key: &str, args: &Args) -> Flow<Value> {
    let question = Question {
        prompt: with_input(
            args.text("prompt")?,
            args.get("input").map_or(&[], std::slice::from_ref),
        ),
        model: ModelChoice {
            name: args.optional("model")?,
            max_tokens: args.number("maxTokens")?,
        },
        schema: Some(args.get("schema").cloned().unwrap_or(json!({}))),
        repairs: 1,
    };
    Ok(consult(cx, caller.attempt, key, question).await?["output"]["data"].take())
}

/// Asks a model with no instructions and no tools, and again while its answer breaks the schema.
async fn consult(cx: &RunContext<'_>, attempt: &Attempt<'_>, key: &str, question: Question) -> Flow<Value> {
    let Question {
        mut prompt,
        model,
        schema,
        repairs,
    } = question;
    let label = Some(text::one_line(&prompt, 80));
    if let Some(schema) = &schema {
        schema::check(schema)?;
        prompt += &format!("\n\n{}", page!("workflows").fill("json alone", &[("schema", &schema)]));
    }
    let mut flaw: Option<String> = None;
    let mut spend = Spend::default();
    for round in 0..=repairs {
        let to = Target::Spawn(cx.agent.id.to_string());
        let again = flaw
            .as_ref()
            .map(|why| format!("\n\n{}", page!("workflows").fill("answer refused", &[("why", why)])));
        let delegation = Delegation {
            label: label.clone(),
            ..Delegation::new(to, prompt.clone() + &again.unwrap_or_default())
        };
        let assignment = Assignment {
            delegation,
            limit_ms: None,
            manner: Manner::Prompt(model.clone()),
        };
        let task = agents::await_task(cx, attempt, &format!("{key}.{round}"), || Ok(assignment)).await?;
        if task.state != TaskState::Completed {
            let why = task.report.map(|report| report.gist()).unwrap_or_default();
            return Err(cx
                .word(RunNotice::ModelCallEnded {
                    id: task.id,
                    state: task.state,
                    why,
                })
                .into());
        }
        let answer = task.report.map(|report| report.summary).unwrap_or_default();
        spend += task.spend;
        let data = unfenced(&answer).parse::<Value>();
        let checked = schema
            .as_ref()
            .map(|it| schema::validate(it, data.as_ref().map_err(|_| "it is not JSON")?));
        if let Some(Err(why)) = checked {
            flaw = Some(why);
            continue;
        }
        return Ok(json!({
            "taskId": task.id,
            "status": "completed",
            "model": model.name.or_else(|| Some(cx.agent.models_for(true).ok()?.first()?.name.clone())),
            "output": {"format": if data.is_ok() { "json" } else { "text" }, "text": answer, "data": data.ok()},
            "usage": {"inputTokens": spend.input, "outputTokens": spend.output, "totalTokens": spend.tokens()},
            "attemptCount": round + 1,
        }));
    }
    let why = flaw.unwrap_or_default();
    Err(cx.word(RunNotice::NeverMetSchema { why }).into())
}

struct Question {
    prompt: String,
    model: ModelChoice,
    schema: Option<Value>,
    repairs: u64,
}

fn with_input(prompt: String, items: &[Value]) -> String {
    if items.is_empty() {
        prompt
    } else {
        format!(
            "{prompt}\n\n[Input]\n{}",
            Vec::from_iter(items.iter().map(plain)).join("\n")
        )
    }
}

/// Models wrap JSON in a code fence even when told not to.
fn unfenced(answer: &str) -> &str {
    let inside = answer
        .trim()
        .strip_prefix("```")
        .and_then(|rest| rest.strip_suffix("```"));
    inside.map_or(answer, |inside| inside.trim_start_matches("json"))
}
