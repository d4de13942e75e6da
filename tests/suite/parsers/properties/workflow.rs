//! Workflow files and the small languages in them. Nothing here runs a command.

use clawcrew::{
    domain::schema,
    workflow::{
        file::{Known, Workflow},
        lang::{
            condition::Condition,
            pipeline,
            reference::{Reference, Scope},
            shell,
        },
        stages::{self, Shaped},
    },
};
use serde_json::{Value, json};

use super::Target;

/// `${v}` and `$s.stdout` are `value`.
fn scope(value: &str) -> Scope {
    let args = json!({"v": value, "n": "3", "名": true});
    let mut scope = Scope {
        args: args.as_object().unwrap().clone().into(),
        ..Scope::default()
    };
    let data = json!({"n": 5, "list": [1, "中", null], "passed": false});
    scope.set(
        "s",
        json!({"stdout": value, "status": "completed", "verdict": "rejected", "json": data}).into(),
    );
    scope
}

pub const CONDITIONS: Target = Target {
    name: "conditions",
    samples: &[
        "!($s.json.n >= -1.5 && ${n} != 3) || $s.status == rejected",
        "$s.json.list.1 == '中\\'' || !${名} < null",
    ],
    nests: &[("", "(", ")"), ("", "!", ""), ("", "1&&", ""), ("", "1==(", ")")],
    check: |input| {
        let scope = scope("a");
        let Ok(condition) = Condition::parse(input) else { return };
        let holds = condition.holds(&scope);
        assert!(condition.explain(&scope).contains(input.trim()));
        assert!(
            condition
                .reads()
                .iter()
                .all(|(reference, _)| input.contains(&reference.to_string()))
        );
        for (text, same) in [
            (format!("!({input})"), false),
            (format!("false || {input}\r\n"), true),
            (format!("({input}) && !!({input})"), true),
        ] {
            match Condition::parse(&text) {
                Ok(built) => assert_eq!(built.holds(&scope), holds.clone().map(|holds| holds == same), "{text}"),
                Err(why) => assert!(why.contains("nested"), "{text}: {why}"),
            }
        }
    },
};

pub const REFERENCES: Target = Target {
    name: "references",
    samples: &[
        "${v}$s.json.list.0的$$s.stdout. ${名} $HOME ${",
        r#"{"a": "\"${v}\\", "b": [${v}, $s.json], "c": "${v}"}"#,
    ],
    nests: &[("", "${", "}"), ("$s", ".json", "")],
    check: |input| {
        for reference in Reference::all(input) {
            assert_eq!(Reference::whole(&reference.to_string()), Some(reference));
        }
        assert_eq!(Scope::default().fill(input), input);
        let scope_of_input = scope(input);
        assert_eq!(scope_of_input.fill("<${v}|$s.stdout>"), format!("<{input}|{input}>"));
        assert_eq!(
            stages::render("${v}{{.}}", &json!(input), &scope_of_input),
            Ok(input.repeat(2))
        );
        let filled = scope_of_input.fill_json(r#"["\"${v}", "C:\${v}", "${v}"]"#);
        let wanted = json!([format!("\"{input}"), format!("C:\\{input}"), input]);
        assert_eq!(serde_json::from_str::<Value>(&filled).ok(), Some(wanted), "{filled}");

        // As a template, it is JSON of one shape whatever the value.
        let shape = |value| {
            serde_json::from_str(&scope(value).fill_json(input))
                .ok()
                .map(|json| depth(&json))
        };
        if let Some(depth) = shape("v") {
            assert_eq!(shape("\", \"x\": [\\"), Some(depth));
        }
    },
};

/// How deep the value goes.
fn depth(value: &Value) -> usize {
    let inner = value
        .as_array()
        .into_iter()
        .flatten()
        .chain(value.as_object().into_iter().flat_map(|it| it.values()));
    1 + inner.map(depth).max().unwrap_or(0)
}

pub const PIPELINES: Target = Target {
    name: "pipelines",
    samples: &[
        "where 'n>=2' | sort --key=n --desc | dedupe --key k | head --n ${n} | pick k,n | table",
        "groupBy --key k | map --wrap g \"a={{key | upper | truncate 1}}\\\"\" | map --unwrap a | json",
        r#"template '{{at | date "YYYY-MM"}} {{n | round 1}} {{k | replace b "x|y" | split "|" | join + | default ${v}}}'"#,
        "exec --json ls -l | openclaw.invoke --tool t --each --args-json '{\"a\": $s.stdout}'",
    ],
    nests: &[("", "map --wrap a|", ""), ("template ", "{{", "}}")],
    check: |input| {
        let quoted = format!(
            "template \"x{}\" | json",
            input.replace('\\', "\\\\").replace('"', "\\\"")
        );
        assert_eq!(pipeline::parse(&quoted).unwrap()[0].words, [format!("x{input}")]);

        // An author can ask for a result that doubles with each of these.
        let doubles = ["replace", "json", "join", "split"]
            .iter()
            .map(|filter| input.matches(filter).count());
        let Some(pipeline) = pipeline::parse(input).ok().filter(|_| doubles.sum::<usize>() <= 3) else {
            return;
        };
        let mut items = vec![
            json!({"k": "b", "n": 10, "at": 86_400_000}),
            json!({"k": "中", "n": 2.345}),
            json!([null]),
        ];
        let scope = scope("| {{k}}");
        for stage in pipeline {
            let before = items.len();
            items = match stages::shape(&stage, items, &scope) {
                Ok(Shaped::Items(items) | Shaped::Untouched(items)) => items,
                Ok(Shaped::Printed(_)) | Err(_) => return,
            };
            let stored = json!(items).to_string();
            assert!(
                items.len() <= before && serde_json::from_str::<Value>(&stored).is_ok(),
                "{stored}"
            );
            if stored.len() > 2000 {
                return;
            }
        }
    },
};

pub const SHELL: Target = Target {
    name: "shell",
    samples: &[
        "echo ${v} '${v}' \"$(printf %s `a $s.stdout`)\" $${v} ${X:-${v}} \\\n# ${v}",
        "case a in a) cat <<-'E' <<F <<<${v};; esac\n\t$x ${v}\n\tE\n$(a ${v})\nF\n",
        "[[ ${n} -eq $((${n} + $[1])) ]] && let a[1]=${X:${n}}; x --args-json='{\"a\": \"${v}\"}'",
    ],
    nests: &[
        ("", "$(", ")"),
        ("", "\"${a:-", "}\""),
        ("", "$((", "))"),
        ("", "<<a\n$(", ")"),
    ],
    check: |input| {
        let value = "\u{e000}'\"$(a)`b`\n";
        let (plain, awkward) = (shell::bind(input, &scope("1")), shell::bind(input, &scope(value)));
        match (plain, awkward) {
            (Ok(plain), Ok(awkward)) => {
                assert_eq!(plain.text, awkward.text, "a value changed the script");
                assert!(
                    awkward
                        .vars
                        .iter()
                        .all(|(name, _)| awkward.text.contains(&format!("${{{name}}}")))
                );
            }
            (Ok(plain), Err(why)) => assert!(plain.computes && why.contains("arithmetic"), "{why}"),
            (Err(why), awkward) => assert!(awkward.is_err(), "{why}"),
        }
        if let Some(script) = shell::bind(input, &Scope::default())
            .ok()
            .filter(|_| !input.contains("<<"))
        {
            assert_eq!(script.text, input);
        }
        let quoted = format!("a '{}'", input.replace('\'', "'\\''"));
        assert_eq!(shell::simple_words(&quoted), Some(vec!["a".into(), input.into()]));
        shell::simple_words(input);
    },
};

pub const SCHEMAS: Target = Target {
    name: "schemas",
    samples: &[
        r#"[{"type":"object","required":["a"],"additionalProperties":false,"properties":{"a":{"enum":[1,"中"]}}},{"a":1}]"#,
        r#"[{"items":{"oneOf":[{"multipleOf":0.5},{"not":{"maxLength":1}}],"nullable":true},"uniqueItems":true},[1,"ab"]]"#,
    ],
    nests: &[("[", "{\"not\":", "}")],
    check: |input| {
        let Ok((rules, value)) = serde_json::from_str::<(Value, Value)>(input) else {
            return;
        };
        assert_eq!(schema::validate(&json!({"const": value}), &value), Ok(()));
        if schema::check(&rules).is_ok() {
            let meets = |rules: Value, value: Value| schema::validate(&rules, &value).is_ok();
            let met = schema::validate(&rules, &value).is_ok();
            assert_eq!(meets(json!({"not": rules}), value.clone()), !met);
            assert_eq!(meets(json!({"items": {"anyOf": [false, rules]}}), json!([value])), met);
        }
    },
};

pub const FILES: Target = Target {
    name: "workflows",
    samples: &[
        "name: 发布\nargs: {v: {default: 1}}\nsteps:\n  - id: a\n    run: echo ${v}\n    retry: {max: 2}\n    approval: ok?
  - id: b\n    agent: dev\n    task: >\n      do $a.stdout\n    when: $a.approved\n    on_error: continue\n",
        "steps:\n- &s {id: a, pipeline: 'head 1 | json'}\n- id: e\n  for_each: $a.json\n  steps:\n  - id: p\n    parallel:
      branches: [{id: x, command: 'openclaw.invoke --tool t'}, {id: y, workflow: b.lobster, stdin: $item.json}]\n",
        r#"{"steps":[{"id":"i","input":{"prompt":"?","responseSchema":{"type":"object"}}},
{"id":"l","loop":{"max":2,"until":"$r.status == approved","steps":[{"id":"r","agent":"a","task":"$i.response"}]}}]}"#,
    ],
    nests: &[("steps: ", "[", "]"), ("steps:\n", "- ", ""), ("steps: ", "[{id: a, for_each: $a.json, steps: ", "}]")],
    check: |input| {
        let parse = |text: &str| Workflow::parse("f", text, Known::default());
        let graph = |text: &str| parse(text).ok().map(|(workflow, _)| workflow.graph(&Scope::default()).mermaid());
        match parse(input) {
            Ok((workflow, _)) => {
                let graph = workflow.graph(&scope("\"\n"));
                assert_eq!(graph.nodes.len(), workflow.all_steps().len());
                assert_eq!(graph.mermaid().lines().count(), 1 + graph.nodes.len() + graph.edges.len());
            }
            Err(diagnosis) => {
                let lines = 1..=input.matches(['\n', '\r']).count() + 2;
                assert!(!diagnosis.problems.is_empty());
                assert!(diagnosis.problems.iter().all(|problem| lines.contains(&problem.line)), "{diagnosis}");
            }
        }
        if !input.contains('\r') {
            assert_eq!(graph(&format!("\u{feff}{}", input.replace('\n', "\r\n"))), graph(input));
        }
    },
};
