//! What is wrong with a file shows before its first step, with its line.

use clawcrew::workflow::file::{Known, Workflow};

use super::*;

fn diagnose(text: &str) -> String {
    let agents = ["dev-1".to_string(), "dev-review".into()];
    match Workflow::parse(
        "f",
        text,
        Known {
            args: None,
            agents: Some(&agents),
        },
    ) {
        Ok((_, diagnosis)) | Err(diagnosis) => diagnosis.to_string(),
    }
}

#[test]
fn each_mistake_is_named_with_its_line_and_the_nearest_right_name() {
    let start = "args: {target: {default: x}}\nsteps:\n  - id: build\n    run: make\n  - id: review\n    agent: dev-review\n    task: Look\n  - id: next\n";
    for (rest, line, words) in [
        (
            "run: x\nwhen: $biuld.status == completed",
            10,
            "no step \"biuld\"; did you mean \"build\"?",
        ),
        (
            "run: x\ncondition: $build.stauts == completed",
            10,
            "did you mean \"status\"?",
        ),
        ("run: x\nwhen: $build.success", 10, "no field \"success\""),
        (
            "run: x\nwhen: $review.status == \"aproved\"",
            10,
            "did you mean \"approved\"?",
        ),
        (
            "run: x\nwhen: $build.status == \"approved\"",
            10,
            "only an agent's step gives",
        ),
        ("run: x\nwhen: $build.approved", 10, "has no approval"),
        ("run: x\nwhen: $next.skipped", 10, "no result at this point"),
        ("run: x\nwhen: $build.status = completed", 10, "compare with =="),
        ("run: x\nwhen: $build.error and true", 10, "write &&"),
        ("run: x\nwhen: build.error", 10, "did you mean $build.error?"),
        ("run: x\nwhen: !$build.error", 10, "Put the whole value in quotes"),
        ("run: x\nwhen: ! $build.error", 10, "Put the whole value in quotes"),
        ("run: x\nwhen:", 10, "when is empty"),
        ("run: x\ncondtion: $build.error", 10, "did you mean \"condition\"?"),
        ("run: x\nif: $build.error", 10, "did you mean \"when\"?"),
        (
            "run: x\nretry: {maxx: 2}",
            10,
            "retry.maxx is not a key; did you mean \"max\"?",
        ),
        ("run: x\ntimeout_ms: soon", 10, "must be a whole number"),
        ("run: x\npipeline: json", 10, "cannot stand beside run"),
        (
            "run: |\n  echo fine\n  echo $biuld.stdout",
            11,
            "did you mean \"build\"?",
        ),
        ("run: echo ${build.stdout}", 9, "write $build.stdout"),
        ("run: echo ${traget}", 9, "did you mean \"target\"?"),
        ("run: cat\nstdin: $nothing.json", 10, "no step \"nothing\""),
        ("pipeline: json | hed --n 1", 9, "did you mean \"head\"?"),
        (
            "pipeline: gog.gmail.search --query x",
            9,
            "there is no stage \"gog.gmail.search\"",
        ),
        ("pipeline: dedupe id", 9, "needs --key before"),
        ("pipeline: where a=1 && b=2", 9, "needs one test"),
        (
            "agent: dev-1\ntask: x\nfront_matter: {by: $biuld.stdout}",
            11,
            "did you mean \"build\"?",
        ),
        ("run: x\nrun: y", 10, "duplicate mapping key"),
        ("pipeline: sort --keys a", 9, "did you mean --key?"),
        ("pipeline: template '{{a | uper}}'", 9, "did you mean \"upper\"?"),
        ("agent: dev-reviw\ntask: x", 9, "did you mean \"dev-review\"?"),
        (
            "run: >\n  openclaw.invoke --tool sessions_spawn --args-json '{\"agentId\": \"dev1\"}'",
            10,
            "did you mean \"dev-1\"?",
        ),
        (
            "input: {prompt: x, responseSchema: {type: strng}}",
            9,
            "not a valid \"type\"",
        ),
        (
            "parallel: {branches: [{id: a, run: x}, {id: b, run: echo $a.stdout}]}",
            9,
            "no result at this point",
        ),
        ("loop: {max: 2}\nsteps: [{id: a, run: x}]", 9, "until is missing"),
    ] {
        let text = format!("{start}    {}\n", rest.replace('\n', "\n    "));
        for text in [text.clone(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            let found = diagnose(&text);
            assert!(
                found.contains(&format!("f:{line}: error")) && found.contains(words),
                "{rest}\n=> {found}"
            );
        }
    }
}

#[test]
fn harmless_keys_shell_variables_and_chinese_names_pass() {
    let text = r#"
name: 日报
description: fine
version: "1"
steps:
  - {id: 收集, description: fine, x-mine: 1, run: 'name=a; cat $name.json $FILE.json ${HOME} "${X:-y}"; echo costs $5.00'}
  - {id: use, run: echo $收集.stdout的内容, when: $收集.json.数量 > 1}
"#;
    assert_eq!(diagnose(text), "");
    assert_eq!(
        diagnose("steps: [{id: a, run: x, outputs: y}]"),
        "f:1: warning: step \"a\": outputs is not a key here and has no effect"
    );
}

#[test]
fn what_would_have_no_effect_gets_a_warning() {
    for (argument, step, words) in [
        (
            "{}",
            "run: 'ls ${dir:-.}'",
            "${dir:-.} reads a shell variable, not the argument",
        ),
        (
            "{}",
            "run: cat, stdin: {path: '${dir}'}",
            "${dir} is not filled in inside a list or a mapping",
        ),
        ("{enum: [a, b]}", "run: ls", "args.dir.enum is not a key here"),
    ] {
        let found = diagnose(&format!("args: {{dir: {argument}}}\nsteps: [{{id: a, {step}}}]"));
        assert!(found.contains("warning") && found.contains(words), "{found}");
    }
    assert_eq!(
        diagnose("args: {dir: {}}\nsteps: [{id: a, env: {dir: '${dir}'}, run: 'ls ${dir:-.}'}]"),
        ""
    );
}

#[test]
fn json_in_a_plain_yaml_value_gets_a_diagnosis_that_says_what_to_write() {
    let one_line = "steps:\n  - id: a\n    command: openclaw.invoke --args-json '{ \"agentId\": \"dev-1\" }'\n";
    let spread = "steps:\n  - id: a\n    command: openclaw.invoke --args-json '{\n      \"agentId\": \"dev-1\",\n      \"task\": \"x\"\n    }'\n";
    for text in [one_line, spread] {
        let found = diagnose(text);
        assert!(
            found.starts_with("f:3: error: this is not valid YAML") && found.contains("Write `command: >`"),
            "{found}"
        );
    }
    assert_has(diagnose(&one_line.replace("\n ", "")), "its line breaks are lost");
    assert_has(
        diagnose("name:\u{a0}x\nsteps:\n- {id: a, run: x}"),
        "f:1: error: this is not valid YAML: a no-break space",
    );
    assert_has(
        diagnose("# Notes\n\n---\ntitle: x\n---\n\nSome prose: and: more."),
        "this is not a workflow",
    );
}

#[test]
fn a_misspelt_step_name_is_rejected_before_any_step_runs_even_in_a_sub_workflow() {
    let home = bare_home();
    home.write(
        "inner.yaml",
        "steps:\n- {id: first, run: echo}\n- {id: second, run: echo, when: $frist.skipped}",
    );
    home.write(
        "outer.yaml",
        "steps: [{id: a, run: touch ran}, {id: b, workflow: inner.yaml}]",
    );
    for command in ["check", "run", "graph"] {
        assert_has(
            home.run(&["workflow", command, "outer.yaml"]).failed(2),
            "inner.yaml:3: error",
        );
    }
    assert!(!home.path("store").exists());
    let service = home.serve();
    assert_has(
        service.ask("lab", &format!("/run {}", home.path("outer.yaml").display())),
        "did you mean \"first\"?",
    );
    assert!(!home.path("ran").exists());
}

#[test]
fn check_and_graph_need_no_config_and_write_nothing() {
    let home = Home::empty();
    home.write("f.yaml", "steps:\n- {id: end, run: 'echo \"<a>\" | cat'}\n- {id: ok, approval: Go?, stdin: $end.stdout}\n- {id: c, run: x, when: $ok.approved}");
    assert_eq!(
        home.run(&["workflow", "check", "f.yaml"]).ok(),
        "f.yaml is sound: 3 steps\n"
    );
    let expected = r#"flowchart TD
  s0["end<br/>run: echo #34;#60;a#62;#34; #124; cat"]
  s1{"ok<br/>approval: Go?"}
  s2["c<br/>run: x"]
  s0 --> s1
  s0 -.->|"stdin"| s1
  s1 -->|"when #36;ok.approved"| s2
"#;
    assert_eq!(home.run(&["workflow", "graph", "f.yaml"]).ok(), expected);
    assert_eq!(std::fs::read_dir(home.root()).unwrap().count(), 1);
}

#[test]
fn damaged_files_never_panic() {
    let whole = r#"
args: {a: {default: 1}}
steps:
  - {id: 一, run: "echo $(( ${a} )) '$x.json'", approval: {prompt: p}, retry: {max: 2}}
  - {id: b, for_each: $一.json, steps: [{id: c, pipeline: "where a>1 | template '{{a | round 2}}'"}]}
  - {id: d, loop: {until: "!($e.status == approved)"}, steps: [{id: e, agent: dev-1, task: t}]}
  - {id: f, parallel: {branches: [{id: g, input: {prompt: p, responseSchema: {type: object}}}]}}
"#;
    let mut rng = fastrand::Rng::with_seed(6);
    let mut refused = 0;
    for _ in 0..600 {
        let mut chars = Vec::from_iter(whole.chars());
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..chars.len());
            chars[at] = rng
                .choice("{}[]:,'\"$.&*!|#\n 一0".chars().collect::<Vec<_>>())
                .unwrap();
        }
        refused += usize::from(diagnose(&String::from_iter(chars)).contains("error"));
    }
    assert_eq!(diagnose(whole), "");
    assert!(refused > 300, "{refused}");
}

#[test]
fn a_reference_in_another_tools_spelling_is_not_called_sound() {
    let file = |command: &str| {
        let steps = serde_json::json!([{"id": "list", "run": "ls"}, {"id": "use", "run": command}]);
        diagnose(&format!(
            "args: {{shelf: {{}}, 店名: {{}}}}\nenv: {{TOKEN: x}}\nsteps: {steps}"
        ))
    };
    for (written, level, right) in [
        ("$args.shelf", "error", "${shelf}"),
        ("$args.店名", "error", "${店名}"),
        ("${args.shelf}", "error", "${shelf}"),
        ("$inputs.shelf", "error", "${shelf}"),
        ("${{ inputs.shelf }}", "error", "${shelf}"),
        ("{{args.shelf}}", "error", "${shelf}"),
        ("$steps.list.stdout", "error", "$list.stdout"),
        ("$env.TOKEN", "error", "$TOKEN"),
        ("$shelf", "warning", "${shelf}"),
        ("{{ shelf }}", "warning", "${shelf}"),
        ("{{list.stdout}}", "warning", "$list.stdout"),
        ("${list}", "warning", "$list.stdout"),
    ] {
        let found = file(&format!("echo at={written}"));
        assert_has(
            &found,
            &format!("{level}: step \"use\": {written} is never filled in: write {right}"),
        );
        assert_eq!(found.matches("never filled in").count(), 1, "{found}");
    }
    for command in [
        "echo ${shelf} $list.stdout $TOKEN $LOBSTER_ARG_SHELF \\$args.shelf",
        "shelf=${shelf}; echo $shelf",
        "while read -r shelf; do echo $shelf; done",
        "jq -n --argjson args '{}' '$args.shelf, $ARGS.named'",
        "docker ps --format '{{.Names}}'; cat $input.txt",
    ] {
        assert_eq!(file(command), "", "{command}");
    }
}
