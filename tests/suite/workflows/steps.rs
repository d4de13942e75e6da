//! Every kind of step, run from the command line with no service and no model.

use serde_json::json;

use super::*;

#[test]
fn steps_pass_data_on_by_stdin_reference_argument_and_variable() {
    let home = bare_home().env("FROM_CALLER", "outer");
    home.write("sub/marker", "here");
    let workflow = r#"
args: {who: {default: world}, place: {default: "${MISSING:-nowhere}"}}
env: {GREETING: "hello ${who}"}
steps:
  - {id: data, run: "echo '{\"list\": [7, 8]}'"}
  - id: use
    cwd: sub
    stdin: $data.json.list
    command: echo "$GREETING $(cat) $data.json.list.1 $LOBSTER_ARG_WHO $FROM_CALLER $(cat marker) ${place}"
"#;
    assert_eq!(
        output(&home, workflow),
        json!(["hello world [7,8] 8 world outer here nowhere\n"])
    );
    let plain = home
        .run(&["workflow", "run", "flow.lobster", "--args-json", r#"{"who": "你"}"#])
        .ok();
    assert_eq!(plain, "hello 你 [7,8] 8 你 outer here nowhere\n");
}

#[test]
fn a_running_service_runs_it_in_the_callers_folder_and_environment() {
    let service = bare_home().serve();
    service
        .home
        .env("ONLY_THE_CALLER", "s3cret-value")
        .write("here", "found");
    assert_eq!(
        output(
            &service.home,
            "steps: [{id: a, run: 'echo ${#ONLY_THE_CALLER} $(cat here)'}]"
        ),
        json!(["12 found\n"])
    );
    assert_eq!(service.list("/api/v1/runs")[0]["state"], "completed");
    let log = String::from_utf8_lossy(&std::fs::read(service.home.path("store/log")).unwrap()).into_owned();
    assert!(log.contains("12 found") && !log.contains("s3cret-value"));
}

#[test]
fn two_steps_with_a_false_condition_are_both_skipped_with_reasons() {
    let home = bare_home();
    let workflow = r#"
steps:
  - {id: probe, run: "echo '{\"count\": 2}'"}
  - {id: first, run: echo one, when: $probe.json.count > 3}
  - {id: second, run: cat, stdin: $first.stdout, when: $probe.json.count > 3}
"#;
    let reason = "`$probe.json.count > 3` is false: $probe.json.count is 2";
    assert_eq!(
        run(&home, workflow)["remarks"],
        json!([format!("skipped first: {reason}"), format!("skipped second: {reason}")])
    );
    assert_eq!(envelope_of_show(&home)["steps"][2]["reason"], reason);
    let traced = home.run(&["workflow", "run", "flow.lobster", "--verbose"]).stderr;
    let expected = format!(
        "[probe] running\n[probe] completed: {{\"count\": 2}}\n[first] skipped: {reason}\n[second] skipped: {reason}\n"
    );
    assert_eq!(traced, expected);
}

fn envelope_of_show(home: &Home) -> serde_json::Value {
    home.run(&["workflow", "show", "t1", "--json"]).json()
}

#[test]
fn a_condition_on_a_misspelt_key_of_the_data_fails_the_run() {
    let workflow = r#"steps: [{id: a, run: "echo '{\"count\": 2}'"}, {id: b, run: echo, when: $a.json.cuont > 1}]"#;
    assert_has(
        failure(&bare_home(), workflow),
        "the data has \"count\" and no \"cuont\"",
    );
}

#[test]
fn a_failed_step_stops_continues_or_skips_the_rest() {
    let home = bare_home();
    let workflow = |policy: &str| {
        format!(
            "steps:\n- {{id: a, run: echo 1}}\n- {{id: b, run: 'echo broken >&2; exit 3', on_error: {policy}}}\n\
             - {{id: c, run: 'echo $b.status $b.error', when: $b.error}}"
        )
    };
    let message = failure(&home, &workflow("stop"));
    assert!(
        message.starts_with("step \"b\" failed") && message.contains('3') && message.ends_with("broken"),
        "{message}"
    );
    assert_eq!(output(&home, &workflow("continue")), json!(["failed true\n"]));
    let skipped = run(&home, &workflow("skip_rest"));
    assert_eq!(skipped["output"], json!([1]));
    assert_has(&skipped["remarks"][1], "skipped c");
}

#[test]
fn a_step_is_retried_and_timed_out() {
    let home = bare_home();
    let flaky = |max| {
        format!(
            "steps: [{{id: a, run: 'echo x >> n{max}; test $(wc -l < n{max}) = 3', retry: {{max: {max}, delay_ms: 1}}}}]"
        )
    };
    assert_eq!(output(&home, &flaky(5)), json!([]));
    assert_has(failure(&home, &flaky(2)), "step \"a\" failed");
    assert_eq!((home.read("n5").len(), home.read("n2").len()), (6, 4));
    assert_has(
        failure(&home, "steps: [{id: a, run: sleep 600, timeout_ms: 50}]"),
        "timed out after 50ms",
    );
}

#[test]
fn branches_run_side_by_side_and_a_race_ends_its_losers() {
    let home = bare_home();
    let all = r#"
steps:
  - id: both
    parallel:
      branches:
        - {id: a, run: 'touch a; until [ -e b ]; do sleep 0.01; done; echo 1'}
        - {id: b, run: 'touch b; until [ -e a ]; do sleep 0.01; done; echo 2'}
  - {id: sum, run: 'echo $(( $a.stdout + $both.json.b ))'}
"#;
    assert_eq!(output(&home, all), json!([3]));
    let any =
        "steps: [{id: race, parallel: {wait: any, branches: [{id: slow, run: sleep 600}, {id: fast, run: echo 5}]}}]";
    assert_eq!(output(&home, any), json!([{"fast": 5}]));
    let steps = home.run(&["workflow", "show", "t2"]).ok();
    assert!(!steps.contains("running"), "{steps}");
}

#[test]
fn for_each_and_sub_workflows_nest() {
    let home = bare_home();
    home.write(
        "double.yaml",
        "args: {n: {required: true}}\nsteps: [{id: x, run: 'echo $(( ${n} * 2 ))'}]",
    );
    let workflow = r#"
steps:
  - {id: list, run: "echo '[1, 2, 3]'"}
  - id: each
    for_each: $list.json
    item_var: n
    steps:
      - {id: twice, workflow: double.yaml, workflow_args: {n: $n.json}, when: $n.json != 2}
"#;
    let expected = json!([{"n": 1, "index": 0, "twice": 2}, {"n": 2, "index": 1}, {"n": 3, "index": 2, "twice": 6}]);
    assert_eq!(output(&home, workflow), expected);
    assert_has(
        failure(&home, "steps: [{id: again, workflow: flow.lobster}]"),
        "leads back to itself",
    );
}

#[test]
fn pipelines_shape_data_and_keep_state_between_runs() {
    let home = bare_home();
    let workflow = r#"
steps:
  - {id: rows, run: cat rows.json}
  - id: changed
    stdin: $rows.json
    pipeline: where n>=2 | sort --key n --desc | template '{{name | upper}}={{n}}' | exec --stdin raw cat | diff.last --key seen | pick changed,after
"#;
    home.write(
        "rows.json",
        r#"[{"name": "a", "n": 1}, {"name": "b", "n": 2}, {"name": "c", "n": 10}]"#,
    );
    assert_eq!(
        output(&home, workflow),
        json!([{"changed": true, "after": ["C=10", "B=2"]}])
    );
    assert_eq!(output(&home, workflow)[0]["changed"], false);
    assert_eq!(
        output(&home, "steps: [{id: a, pipeline: state.get seen}]"),
        json!(["C=10", "B=2"])
    );
}

#[test]
fn cost_limit_stops_before_the_next_step() {
    let home = bare_home().env("LOBSTER_LLM_PRICING_JSON", r#"{"m": {"input": 1000, "output": 0}}"#);
    let workflow = |action: &str| {
        format!(
            r#"
cost_limit: {{max_usd: 0.5, action: {action}}}
steps:
  - {{id: a, run: "echo '{{\"model\": \"m\", \"usage\": {{\"inputTokens\": 1000}}}}'"}}
  - {{id: b, run: touch {action}}}
"#
        )
    };
    assert_has(failure(&home, &workflow("stop")), "cost $1.0000");
    let warned = run(&home, &workflow("warn"));
    assert_eq!(warned["_meta"]["cost"]["estimatedCostUsd"], 1.0);
    assert_has(&warned["remarks"], "cost_limit is $0.5");
    assert_has(failure(&bare_home(), &workflow("stop")), "the price of m is unknown");
    assert_eq!((home.path("stop").exists(), home.path("warn").exists()), (false, true));
}

#[test]
fn run_in_a_chat_takes_arguments_and_stop_ends_its_command() {
    let service = bare_home().serve();
    service
        .home
        .write("workflows/greet.lobster", "steps: [{id: a, run: 'echo hello ${who}'}]");
    service.home.write(
        "workflows/slow.yaml",
        "steps: [{id: a, run: 'echo $$ > pid; exec sleep 600'}]",
    );
    assert_eq!(
        service.ask("lab", "/run greet who='Ann Lee'"),
        "workflow greet (t1) completed\nhello Ann Lee"
    );
    assert_has(service.ask("lab", "/run gret"), "did you mean \"greet\"?");
    service.say("lab", "ann", "/run slow");
    let pid = wait_for("the command", || {
        service
            .home
            .read("pid")
            .trim()
            .parse()
            .ok()
            .and_then(rustix::process::Pid::from_raw)
    });
    assert_has(service.run(&["workflow", "list"]).ok(), "step a");
    assert_has(service.ask("lab", "/stop"), "Stopped 1 request");
    wait_until("the command to end", || {
        rustix::process::test_kill_process(pid).is_err()
    });
    assert_eq!(service.get("/api/v1/runs/t3")["steps"][0]["state"], "cancelled");
}

#[test]
fn an_argument_given_as_text_counts_as_the_flag_or_number_that_it_spells() {
    let service = bare_home().serve();
    let workflow = r#"
args: {deploy: {default: false}, copies: {default: 1}}
steps:
  - {id: deploy, run: touch deployed, when: "${deploy}"}
  - {id: hold, run: echo held, when: "${deploy} == false && ${copies} == 3 && ${copies} == '3' && ${copies} != 4"}
"#;
    service.home.write("workflows/ship.yaml", workflow);
    assert_has(service.ask("lab", "/run ship deploy=false copies=3"), "completed\nheld");
    assert!(!service.home.path("deployed").exists());
}

#[test]
fn a_misspelt_key_in_a_command_or_its_input_fails_the_step() {
    let home = bare_home();
    for reader in [
        "run: echo $a.json.cuont",
        "run: cat, stdin: $a.json.cuont",
        "run: env, env: {N: $a.json.cuont}",
        "pipeline: exec echo $a.json.cuont",
        "approval: Send $a.json.cuont",
    ] {
        let workflow = format!("steps: [{{id: a, stdin: [{{count: 1}}], pipeline: head}}, {{id: b, {reader}}}]");
        assert_has(failure(&home, &workflow), "the data has \"count\" and no \"cuont\"");
    }
}

#[test]
fn an_argument_with_no_value_fails_the_step_that_would_use_it() {
    let home = bare_home();
    for rest in [
        r#"steps: [{id: a, run: "touch ./${dir}/ran"}]"#,
        r#"steps: [{id: a, run: touch ran, approval: "Clear ${dir}?"}]"#,
        "env: {DIR: '${dir}'}\nsteps: [{id: a, run: touch ran}]",
    ] {
        assert_has(
            failure(&home, &format!("args: {{dir: {{}}}}\n{rest}")),
            "${dir} was not given and has no default",
        );
    }
    assert!(!home.path("ran").exists());
    let guarded = r#"
args: {dir: {}, note: {required: false}, tag: {default: ""}}
steps: [{id: a, when: "${dir}", run: "ls ${dir}"}, {id: b, run: "echo '<${note}${tag}>'"}]
"#;
    assert_eq!(output(&home, guarded), json!(["<>\n"]));
    let check = |args| {
        home.run(&["workflow", "check", "flow.lobster", "--args-json", args])
            .ok()
    };
    assert!(!check("{}").contains("will fail"));
    home.write(
        "flow.lobster",
        "args: {dir: {}}\nsteps: [{id: a, run: pwd}, {id: b, run: 'ls ${dir}'}]",
    );
    assert_has(check("{}"), "step \"b\": ${dir} has no value, so this step will fail");
    assert!(!check(r#"{"dir": "."}"#).contains("will fail"));
}

#[test]
fn json_that_a_command_prints_may_start_with_a_bom() {
    let home = bare_home();
    home.write("data.json", "\u{feff}{\"n\": 1}\r\n");
    for step in ["run: cat data.json", "pipeline: exec --json cat data.json"] {
        assert_eq!(output(&home, &format!("steps: [{{id: a, {step}}}]")), json!([{"n": 1}]));
    }
}

#[test]
fn a_rehearsal_keeps_values_of_its_own_and_says_that_its_commands_are_real() {
    let home = bare_home();
    let workflow = "steps: [{id: a, run: echo 1}, {id: b, stdin: $a.json, pipeline: diff.last --key seen}]";
    let service = Service::start(&home, &["--rehearse"]);
    assert_has(&run(&home, workflow)["remarks"], "commands are real");
    drop(service);
    assert_eq!(output(&home, workflow)[0]["changed"], true);
    assert_eq!(output(&home, workflow)[0]["changed"], false);
}

#[test]
fn an_approval_previews_as_many_items_as_it_is_told_to() {
    let workflow = "steps: [{id: a, stdin: [1, 2, 3], pipeline: approve --preview-from-stdin --preview-limit 2}]";
    assert_eq!(run(&bare_home(), workflow)["requiresApproval"]["preview"], "1\n2");
}

#[test]
fn where_finds_a_text_that_holds_two_ampersands() {
    let home = bare_home();
    home.write("jobs.json", r#"[{"c": "make"}, {"c": "make && test"}]"#);
    let flow = r#"steps: [{id: a, pipeline: 'exec --json cat jobs.json | where "c==make && test"'}]"#;
    assert_eq!(output(&home, flow), json!([{"c": "make && test"}]));
}

#[test]
fn stages_that_multiply_their_input_fail_before_they_take_all_memory() {
    let home = bare_home();
    home.write("one.json", json!({"a": "x".repeat(100_000)}).to_string());
    home.write(
        "rows.json",
        json!([vec![json!({"a": "x".repeat(100_000)})], vec![json!({"a": 1}); 1000]].concat()).to_string(),
    );
    let long = "x".repeat(1000);
    for (file, stages) in [
        ("one", format!("template --text '{{{{a | replace x {long}}}}}'")),
        ("one", format!("template --text '{{{{a | split x | join {long}}}}}'")),
        ("one", ["map a={{a}}{{a}}{{a}}{{a}}"; 30].join(" | ")),
        ("rows", "table".into()),
    ] {
        let flow = json!({"steps": [{"id": "a", "pipeline": format!("exec --json cat {file}.json | {stages}")}]});
        assert_has(failure(&home, &flow.to_string()), "larger than 64 MiB");
    }
}

#[test]
fn json_too_deep_to_be_read_back_is_refused_wherever_a_run_would_store_it() {
    let service = bare_home().serve();
    let (home, words) = (&service.home, "nested more than 64 deep");
    let nested = |depth| format!("{}1{}", "{\"a\":".repeat(depth), "}".repeat(depth));
    home.write("fits.json", nested(64)).write("deep.json", nested(126));
    let kept = "steps: [{id: a, run: cat fits.json}, {id: b, stdin: $a.json, pipeline: state.set k}]";
    assert_eq!(output(home, kept)[0].to_string(), nested(64));
    for step in [
        "run: cat deep.json",
        "pipeline: exec --json cat deep.json | state.set k",
        "pipeline: state.get k | map --wrap a | approve",
    ] {
        assert_has(failure(home, &format!("steps: [{{id: a, {step}}}]")), words);
    }
    assert_has(
        failure(
            home,
            &format!(
                r#"{{"steps": [{{"id": "a", "approval": true, "stdin": {}}}]}}"#,
                nested(120)
            ),
        ),
        words,
    );
    let deep = nested(120);
    assert_has(&envelope(home, &["run", "hello", "--args-json", &deep])["error"], words);
    let add = [
        "cron",
        "add",
        "--every",
        "1h",
        "--workflow",
        "hello",
        "--args-json",
        &deep,
        "--to",
        "lab",
    ];
    assert_has(service.run(&add).failed(2), words);
    let call = json!({"tool": "workflow", "args": {"name": "hello", "args": deep}});
    assert_has(service.post("/tools/invoke", call).text(), words);
    run(
        home,
        "steps: [{id: a, input: {prompt: Say, responseSchema: {type: object}}}]",
    );
    assert_has(
        &envelope(home, &["resume", "a1", "--response-json", &deep])["error"],
        words,
    );
    assert_eq!(
        envelope(home, &["resume", "a1", "--response-json", "{}"])["status"],
        "ok"
    );
}
