//! The file's tree to typed steps.

use serde_json::Value;

use super::{fields::Fields, problem::Findings, *};
use crate::{
    domain::{check_depth, schema},
    workflow::lang::{pipeline, reference::is_name},
};

const STEP_KEYS: &str = "id run command pipeline agent task context hub save front_matter workflow workflow_args env \
    cwd stdin approval input when condition parallel for_each item_var index_var batch_size pause_ms loop steps \
    timeout_ms on_error retry";
const KINDS: [&str; 9] = [
    "run", "command", "pipeline", "agent", "workflow", "parallel", "for_each", "loop", "input",
];
/// Keys that mean something only beside one of these kinds.
const COMPANIONS: [(&str, &[&str]); 4] = [
    ("task context hub save front_matter", &["agent"]),
    ("workflow_args", &["workflow"]),
    ("item_var index_var batch_size pause_ms", &["for_each"]),
    ("steps", &["for_each", "loop"]),
];
const APPROVAL_KEYS: &str = "prompt items preview initiated_by initiatedBy required_approver requiredApprover \
    require_different_approver requireDifferentApprover";
const MAX_ROUNDS: u64 = 100;

pub fn workflow(tree: &Value, findings: &mut Findings) -> Workflow {
    let Some(map) = tree.as_object() else {
        findings.error(
            "",
            "this is not a workflow, which is a YAML or JSON mapping with a `steps:` list".into(),
        );
        return Workflow::default();
    };
    if let Err(why) = check_depth("the file", [tree]) {
        findings.error("", why);
        return Workflow::default();
    }
    let mut top = Fields::new(map, String::new(), String::new(), findings);
    top.only("name args env cwd steps cost_limit");
    let cost_limit = top.inner("cost_limit", "max_usd action").map(|mut limit| {
        limit.require("max_usd");
        let stops = limit.choice("action", &["warn", "stop"]) == Some("stop");
        CostLimit {
            max_usd: limit.amount("max_usd").unwrap_or_default(),
            stops,
        }
    });
    Workflow {
        name: top.text("name"),
        args: args(&mut top),
        env: top.texts("env"),
        cwd: top.text("cwd"),
        cost_limit,
        steps: steps(&mut top, "steps"),
        ..Workflow::default()
    }
}

fn args(top: &mut Fields) -> IndexMap<String, Arg> {
    let declared = top.object("args");
    let read = |(name, spec): (&String, &Value)| {
        let Some(map) = spec.as_object() else {
            return (
                name.clone(),
                Arg {
                    default: Some(spec.clone()).filter(|spec| !spec.is_null()),
                    required: false,
                },
            );
        };
        let mut fields = Fields::new(map, format!("/args/{name}"), format!("args.{name}."), top.findings);
        fields.only("default required type example");
        let required = fields.flag("required");
        let default = map
            .get("default")
            .cloned()
            .or((required == Some(false)).then(|| "".into()));
        (
            name.clone(),
            Arg {
                default,
                required: required == Some(true),
            },
        )
    };
    declared.into_iter().flatten().map(read).collect()
}

fn steps(parent: &mut Fields, key: &str) -> Vec<Step> {
    parent.require(key);
    let Some(list) = parent.list(key) else {
        return Vec::new();
    };
    if list.is_empty() {
        parent.error(key, "is empty; list at least one step");
    }
    let read = |(index, tree)| step(tree, format!("{}/{key}/{index}", parent.at), parent.findings);
    list.iter().enumerate().filter_map(read).collect()
}

fn step(tree: &Value, at: String, findings: &mut Findings) -> Option<Step> {
    let Some(map) = tree.as_object() else {
        findings.error(&at, "a step must be a mapping with an `id`".into());
        return None;
    };
    let mut fields = Fields::new(map, at.clone(), "a step's ".into(), findings);
    let id = fields.needed_text("id");
    if !id.is_empty() {
        fields.prefix = format!("step \"{id}\": ");
    }
    fields.only(STEP_KEYS);
    fields.not_empty(&["when", "condition", "approval"]);
    if fields.get("when").is_some() && fields.get("condition").is_some() {
        fields.error("condition", "and when are the same key; join them with &&");
    }
    let approval = approval(&mut fields);
    let on_error = match fields.choice("on_error", &["stop", "continue", "skip_rest"]) {
        Some("continue") => OnError::Continue,
        Some("skip_rest") => OnError::SkipRest,
        _ => OnError::Stop,
    };
    Some(Step {
        work: work(&mut fields, approval.is_some()),
        when: fields.condition(fields.spelt("when", "condition")),
        env: fields.texts("env"),
        cwd: fields.text("cwd"),
        stdin: fields.get("stdin").cloned(),
        timeout_ms: fields.count("timeout_ms"),
        retry: fields
            .inner("retry", "max backoff delay_ms max_delay_ms jitter")
            .map(retry)
            .unwrap_or_default(),
        approval,
        on_error,
        id,
        at,
    })
}

fn work(fields: &mut Fields, gated: bool) -> Work {
    let kinds = Vec::from_iter(KINDS.into_iter().filter(|kind| fields.get(kind).is_some()));
    for (keys, owners) in COMPANIONS
        .into_iter()
        .filter(|(_, owners)| !owners.iter().any(|kind| kinds.contains(kind)))
    {
        for key in keys
            .split(' ')
            .filter(|key| fields.get(key).is_some())
            .collect::<Vec<_>>()
        {
            fields.warning(key, &format!("has no effect without {}", owners.join(" or ")));
        }
    }
    let kind = match kinds[..] {
        [] if gated => return Work::Nothing,
        [] => {
            let message = format!(
                "{}it does nothing; give it one of {} or approval",
                fields.prefix,
                KINDS.join(", ")
            );
            fields.findings.error(&fields.at, message);
            return Work::Nothing;
        }
        [only] => only,
        [first, second, ..] => {
            fields.error(
                second,
                &format!("cannot stand beside {first}; make it a step of its own"),
            );
            first
        }
    };
    let work = match kind {
        "pipeline" => {
            let stages = fields.text(kind).map(|text| pipeline::parse(&text)).transpose();
            stages
                .map_err(|why| fields.error(kind, &format!("cannot run: {why}")))
                .ok()
                .flatten()
                .map(Work::Pipeline)
        }
        "agent" => Some(agent(fields)),
        "workflow" => {
            let args = fields.object("workflow_args").cloned().unwrap_or_default();
            Some(Work::Workflow {
                path: fields.needed_text(kind),
                args,
            })
        }
        "parallel" => fields
            .inner(kind, "wait timeout_ms branches")
            .map(|mut parallel| Work::Parallel {
                any: parallel.choice("wait", &["all", "any"]) == Some("any"),
                timeout_ms: parallel.count("timeout_ms"),
                branches: steps(&mut parallel, "branches"),
            }),
        "for_each" => Some(for_each(fields)),
        "loop" => rounds(fields),
        "input" => input(fields, gated),
        _ => Some(Work::Shell(fields.needed_text(kind))),
    };
    work.unwrap_or(Work::Nothing)
}

fn agent(fields: &mut Fields) -> Work {
    let hub = match fields.get("hub") {
        Some(Value::String(file)) => vec![file.clone()],
        _ => fields
            .list("hub")
            .into_iter()
            .flatten()
            .map(|file| file.as_str().unwrap_or_default().into())
            .collect(),
    };
    Work::Agent(AgentStep {
        agent: fields.needed_text("agent"),
        task: fields.needed_text("task"),
        context: fields.flag("context").unwrap_or(true),
        hub,
        save: fields.text("save"),
        front_matter: fields.texts("front_matter"),
    })
}

fn for_each(fields: &mut Fields) -> Work {
    let mut name = |key: &str, default: &str| {
        let name = fields.text(key).unwrap_or_else(|| default.into());
        if name.is_empty() || !name.chars().all(is_name) {
            fields.error(key, "must be a name of letters, digits, _ and -");
        }
        name
    };
    let (item_var, index_var) = (name("item_var", "item"), name("index_var", "index"));
    if item_var == index_var {
        fields.error("index_var", "must differ from item_var");
    }
    if fields.get("stdin").is_some() {
        fields.error("stdin", "cannot stand beside for_each, which names the input");
    }
    Work::ForEach(ForEach {
        items: fields.needed_text("for_each"),
        item_var,
        index_var,
        batch_size: fields.count("batch_size").unwrap_or(1),
        pause_ms: fields.amount("pause_ms").unwrap_or_default() as u64,
        steps: steps(fields, "steps"),
    })
}

fn rounds(fields: &mut Fields) -> Option<Work> {
    let steps = steps(fields, "steps");
    let mut spec = fields.inner("loop", "until max")?;
    spec.require("until");
    let max = spec.count("max").unwrap_or(3);
    if max > MAX_ROUNDS {
        spec.error("max", &format!("may be {MAX_ROUNDS} at most"));
    }
    Some(Work::Loop {
        until: spec.condition("until")?,
        max,
        steps,
    })
}

fn input(fields: &mut Fields, gated: bool) -> Option<Work> {
    if gated {
        fields.error("input", "cannot stand beside approval; make it a step of its own");
    }
    let mut input = fields.inner("input", "prompt responseSchema defaults")?;
    let prompt = input.needed_text("prompt");
    input.require("responseSchema");
    let schema = Value::Object(input.object("responseSchema")?.clone());
    if let Err(why) = schema::check(&schema) {
        input.error("responseSchema", &format!("cannot be used: {why}"));
    }
    Some(Work::Input {
        prompt,
        schema,
        defaults: input.get("defaults").cloned(),
    })
}

fn approval(fields: &mut Fields) -> Option<ApprovalSpec> {
    match fields.get("approval")? {
        Value::Bool(gated) => gated.then(ApprovalSpec::default),
        Value::String(prompt) if prompt.trim().is_empty() => None,
        Value::String(prompt) => {
            if matches!(prompt.as_str(), "optional" | "no" | "none" | "false") {
                fields.warning(
                    "approval",
                    &format!("takes \"{prompt}\" as its question, so it does wait for a person"),
                );
            }
            Some(ApprovalSpec {
                prompt: (prompt != "required").then(|| prompt.clone()),
                ..ApprovalSpec::default()
            })
        }
        _ => {
            let mut spec = fields.inner("approval", APPROVAL_KEYS)?;
            let different = spec.spelt("require_different_approver", "requireDifferentApprover");
            Some(ApprovalSpec {
                prompt: spec.text("prompt"),
                items: spec.list("items").cloned(),
                preview: spec.text("preview"),
                initiated_by: spec.text(spec.spelt("initiated_by", "initiatedBy")),
                required_approver: spec.text(spec.spelt("required_approver", "requiredApprover")),
                different_approver: spec.flag(different) == Some(true),
            })
        }
    }
}

fn retry(mut fields: Fields) -> Retry {
    let default = Retry::default();
    Retry {
        max: fields.count("max").unwrap_or(default.max),
        exponential: fields.choice("backoff", &["fixed", "exponential"]) == Some("exponential"),
        delay_ms: fields.amount("delay_ms").map_or(default.delay_ms, |ms| ms as u64),
        max_delay_ms: fields
            .amount("max_delay_ms")
            .map_or(default.max_delay_ms, |ms| ms as u64),
        jitter: fields.flag("jitter") == Some(true),
    }
}
