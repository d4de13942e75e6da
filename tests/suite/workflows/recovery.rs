//! Runs survive `kill -9`, and no finished step is repeated.

use serde_json::json;

use super::*;

#[test]
fn a_restart_while_paused_and_two_approvals_append_each_line_once() {
    let mut service = bare_home().serve();
    let workflow =
        "steps:\n- {id: a, run: echo one >> lines}\n- {id: ok, approval: Go on?}\n- {id: b, run: echo two >> lines}";
    service.home.write("workflows/lines.yaml", workflow);
    let accepted = service.say("lab", "ann", "/run lines");
    service.wait_for_notice("lab", "Go on?");
    service.home.write("workflows/lines.yaml", "edited meanwhile");
    service.restart();
    assert_eq!(service.ask("lab", "/approve a1"), "Approved a1.");
    assert_has(service.ask("lab", "/approve a1"), "a1 is already used");
    assert_eq!(service.wait_for_request(&accepted)["ending"], "answered");
    assert_eq!(service.home.read("lines"), "one\ntwo\n");
}

fn killed_in_the_second_step(more: &str) -> Service {
    let mut service = bare_home().serve();
    let second = "echo b >> lines; [ -e restarted ] || sleep 600";
    let workflow = format!(
        "steps:\n- {{id: a, run: echo a >> lines}}\n- {{id: b, run: '{second}'{more}}}\n- {{id: c, run: echo c >> lines}}"
    );
    service.home.write("workflows/three.yaml", workflow);
    service.say("lab", "ann", "/run three");
    wait_until("the second step", || service.home.read("lines") == "a\nb\n");
    service.kill();
    service.home.write("restarted", "");
    service.restart();
    service
}

#[test]
fn a_command_that_was_in_flight_is_repeated_only_if_a_person_says_so() {
    for (answer, ending, lines) in [("/approve", "completed", "a\nb\nb\nc\n"), ("/deny", "failed", "a\nb\n")] {
        let service = killed_in_the_second_step("");
        service.wait_for_notice("lab", "Step \"b\" was interrupted");
        assert_eq!(service.home.read("lines"), "a\nb\n");
        service.ask("lab", answer);
        service.wait_for_notice("lab", &format!("(t1) {ending}"));
        assert_eq!(service.home.read("lines"), lines);
    }
}

#[test]
fn a_step_that_may_be_retried_is_repeated_unasked() {
    let service = killed_in_the_second_step(", retry: {max: 2, delay_ms: 0}");
    service.wait_for_notice("lab", "(t1) completed");
    assert_eq!(service.home.read("lines"), "a\nb\nb\nc\n");
}

#[test]
fn a_killed_command_line_run_goes_on_with_resume() {
    let home = bare_home();
    home.write("f.yaml", "steps:\n- {id: a, run: echo a >> lines}\n- {id: b, run: 'touch started; [ -e again ] || sleep 600; echo $KEY'}");
    let mut child = home
        .command(&["workflow", "run", "f.yaml"])
        .env("KEY", "first")
        .spawn()
        .unwrap();
    wait_until("the second step", || home.path("started").exists());
    child.kill().and_then(|()| child.wait()).unwrap();
    home.env("KEY", "second").write("again", "");
    assert_eq!(envelope(&home, &["resume", "t1"])["status"], "needs_approval");
    assert_eq!(
        envelope(&home, &["resume", "t1", "--approve"])["output"],
        json!(["second\n"])
    );
    assert_eq!(home.read("lines"), "a\n");
}

#[test]
fn a_kill_during_an_agents_step_repeats_only_the_call_that_was_cut() {
    let model = FakeModel::answering([Answer::text("first"), Answer::hang(), Answer::text("second")]);
    let mut service = Team::new(&model, &["main", "dev"]).serve();
    let second = r#"openclaw.invoke --tool sessions_spawn --args-json '{\"agentId\": \"dev\", \"task\": \"Two\"}'"#;
    service.home.write(
        "workflows/two.yaml",
        format!("steps:\n- {{id: a, agent: dev, task: One}}\n- {{id: b, run: \"{second}\"}}"),
    );
    let accepted = service.say("lab", "ann", "/run two");
    model.wait_for_count(2);
    service.restart();
    assert_eq!(
        service.wait_for_request(&accepted)["answer"],
        "workflow two (t1) completed\nsecond"
    );
    assert_eq!((model.count(), service.tasks().len()), (3, 3));
}
