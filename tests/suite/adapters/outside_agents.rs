//! Programs as specialists: the same tasks, reports, deadlines and approvals as any other.

use serde_json::json;

use crate::support::{
    desk::all_end,
    model::{Answer, FakeModel},
    service::*,
};

/// Asks for permission, and says what it was told.
const ACP_AGENT: &str = r#"
echo $$ >> pids
echo "a banner, not a message"
send() { printf '{"jsonrpc":"2.0",%s}\n' "$1"; }
update() { send "\"method\":\"session/update\",\"params\":{\"sessionId\":\"s\",\"update\":{$1}}"; }
say() { update "\"sessionUpdate\":\"agent_message_chunk\",\"content\":{\"type\":\"text\",\"text\":\"$1\"}"; }
while read -r line; do
    case $line in
    *'"initialize"'*) send '"id":1,"result":{"protocolVersion":1}' ;;
    *'"session/new"'*) send '"id":2,"result":{"sessionId":"s"}' ;;
    *'give up'*) say "Half of"; send '"id":3,"result":{"stopReason":"max_tokens"}' ;;
    *'"session/prompt"'*)
        printf %s "$line" > prompt
        say "Let me see."
        update '"sessionUpdate":"tool_call","toolCallId":"c","title":"Delete build/"'
        send '"id":"f","method":"fs/read_text_file","params":{}' ;;
    *'-32601'*)
        options='{"optionId":"ever","kind":"allow_always"},{"optionId":"yes","kind":"allow_once"},{"optionId":"no","kind":"reject_once"}'
        send '"id":3,"method":"session/request_permission","params":{"toolCall":{"toolCallId":"c"},"options":['"$options"']}' ;;
    *'"optionId"'*)
        choice=${line##*optionId\":\"}
        say "I was told "; say "${choice%%\"*}"
        send '"id":3,"result":{"stopReason":"end_turn"}' ;;
    esac
done
"#;

/// A coordinator that passes on what it is told, and answers with the results.
fn coordinator() -> FakeModel {
    FakeModel::start(|request| match request.last().strip_prefix("ann: ") {
        Some(task) => Answer::spawn("tool", task),
        None => Answer::text(request.last()),
    })
}

fn team(model: &FakeModel, kind: &str) -> Team {
    Team::new(model, &["boss", "tool"]).agent(
        "tool",
        "runtime",
        json!({"type": kind, "command": "sh", "args": ["${AGENT_FOLDER}/agent.sh"]}),
    )
}

/// An unconfined program may not lie in a workspace.
fn home(team: &Team) -> Home {
    let home = team.write();
    home.env("AGENT_FOLDER", home.path("bin").to_str().unwrap())
}

fn serve(team: &Team, script: &str) -> Service {
    let home = home(team).env("SERVICE_SECRET", "leaked");
    home.write("bin/agent.sh", script)
        .write("workspaces/tool/SOUL.md", "Be careful.");
    home.serve()
}

#[test]
fn a_plain_command_reads_the_task_and_its_output_is_the_report() {
    let model = coordinator();
    let script = r#"read -r task
        case $task in
        fail) echo "out of paper" >&2; exit 4 ;;
        nothing) ;;
        file) echo 1 > out.txt; echo '{"status": "completed", "summary": "Made it", "artifacts": ["out.txt"]}' ;;
        lie) echo run >> runs; echo '{"status": "completed", "summary": "Made it", "artifacts": ["none.txt"]}' ;;
        *) echo "got <$task>$SERVICE_SECRET" ;;
        esac"#;
    let service = serve(&team(&model, "command"), script);
    for (task, state, words) in [
        ("say \"$HOME\" 'x' 中文", "completed", "got <say \"$HOME\" 'x' 中文>"),
        ("fail", "failed", "exited with code 4. out of paper"),
        ("nothing", "failed", "empty answer"),
        ("file", "completed", "out.txt (text, 2 bytes)\nMade it"),
        ("lie", "failed", "none.txt does not exist"),
    ] {
        let results = service.ask("lab", task);
        assert!(
            results.contains(&format!("tool: {state}")) && results.contains(words),
            "{results}"
        );
        assert!(!results.contains("leaked"));
    }
    assert_eq!(service.home.read("workspaces/tool/runs"), "run\nrun\n");
    assert_eq!(service.ask("lab", "@tool hello"), "got <ann: hello>");
    assert_eq!(model.requests_to("tool").len(), 0);
}

#[test]
fn a_program_is_ended_by_its_deadline_and_is_not_run_again_after_a_crash() {
    let model = coordinator();
    let team = team(&model, "command");
    let mut service = serve(&team, "echo $$ >> pids; sleep 100");
    service.say("lab", "ann", "work");
    wait_until("the program to start", || {
        service.home.read("workspaces/tool/pids").ends_with('\n')
    });
    service.restart();
    let results = service.wait_for_replies("lab", 1).remove(0);
    assert!(
        results.contains("tool: failed") && results.contains("outcome unknown"),
        "{results}"
    );
    assert_eq!(service.home.read("workspaces/tool/pids").lines().count(), 1);

    service.reconfigure(&team.set("agents.defaults.subagents.runTimeoutSeconds", json!(1)));
    assert!(service.ask("lab", "work again").contains("tool: timed_out"));
    all_end(&service.home.path("workspaces/tool/pids"));
}

#[test]
fn a_rehearsal_starts_no_program() {
    let model = coordinator();
    let home = home(&team(&model, "command"));
    home.write("bin/agent.sh", "echo ran");
    let answer = home.run(&["send", "--rehearse", "--agent", "tool", "work"]).ok();
    assert!(
        answer.starts_with("[rehearsal]") && !answer.contains("ran\n"),
        "{answer}"
    );
}

#[test]
fn an_acp_agent_that_waits_for_permission_outlives_another_message_to_it() {
    let model = coordinator();
    let service = serve(&team(&model, "acp"), ACP_AGENT);
    let first = service.say("lab", "ann", "@tool Tidy up");
    service.wait_for_notice("lab", "/approve a1");
    service.say("lab", "ann", "@tool Tidy more");
    service.wait_for_notice("lab", "/approve a2");
    service.say("lab", "ann", "/approve a1");
    assert_eq!(service.wait_for_request(&first)["answer"], "I was told yes");
    assert_eq!(service.home.read("workspaces/tool/pids").lines().count(), 2);
}

#[test]
fn an_acp_agents_questions_go_to_an_operator() {
    let model = coordinator();
    let service = serve(&team(&model, "acp"), ACP_AGENT);
    for (count, (command, told)) in [("/approve a1", "yes"), ("/deny a2", "no")].into_iter().enumerate() {
        service.say("lab", "ann", &format!("Tidy up {count}"));
        assert!(
            service
                .wait_for_notice("lab", command)
                .contains("tool needs approval: Delete build/")
        );
        service.wait_for_task(|task| task["state"] == "waiting");
        service.say("lab", "ann", command);
        let results = service.wait_for_replies("lab", count + 1).remove(count);
        assert!(
            results.contains("tool: completed") && results.ends_with(&format!("\nI was told {told}")),
            "{results}"
        );
    }
    let prompt = service.home.read("workspaces/tool/prompt");
    assert!(
        prompt.contains("Be careful.") && prompt.contains("Tidy up 1"),
        "{prompt}"
    );
    assert_eq!(service.home.read("workspaces/tool/pids").lines().count(), 2);
    let results = service.ask("lab", "give up");
    assert!(
        results.contains("tool: failed") && results.contains("max_tokens"),
        "{results}"
    );
    all_end(&service.home.path("workspaces/tool/pids"));
}

#[test]
fn an_acp_agent_that_offers_only_a_standing_permission_fails_and_says_why() {
    let model = coordinator();
    let service = serve(
        &team(&model, "acp"),
        &ACP_AGENT.replace(r#"{"optionId":"yes","kind":"allow_once"},"#, ""),
    );
    let results = service.ask("lab", "Tidy up");
    assert!(
        results.contains("tool: failed") && results.contains("no standing permission: Delete build/"),
        "{results}"
    );
    assert!(!service.texts("lab", "notice").concat().contains("/approve"));
    all_end(&service.home.path("workspaces/tool/pids"));
}

#[test]
fn a_waiting_acp_agent_can_be_stopped_and_its_question_survives_a_restart() {
    let model = coordinator();
    let mut service = serve(&team(&model, "acp"), ACP_AGENT);
    service.say("lab", "ann", "Tidy up");
    service.wait_for_notice("lab", "/approve a1");
    service.say("lab", "ann", "/stop");
    all_end(&service.home.path("workspaces/tool/pids"));

    service.say("lab", "ann", "Tidy up again");
    service.wait_for_notice("lab", "/approve a2");
    service.restart();
    service.say("lab", "ann", "/approve a2");
    assert!(service.wait_for_replies("lab", 1)[0].ends_with("I was told yes"));
    assert!(
        service
            .home
            .read("workspaces/tool/prompt")
            .contains("A restart interrupted you")
    );
}

#[test]
fn another_team_behind_its_openai_endpoint_works_as_a_specialist() {
    let far_model =
        FakeModel::start(|request| Answer::text(format!("Far away: {}", request.last().lines().nth(1).unwrap())));
    let far = Team::new(&far_model, &["main"]).serve();
    let provider = json!({"baseUrl": format!("{}/v1", far.url), "api": "openai-completions", "apiKey": far.token});
    let model = coordinator();
    let team = Team::new(&model, &["boss", "tool"]).set("models.providers.far", provider);
    let results = team
        .agent("tool", "model", json!("far/openclaw"))
        .serve()
        .ask("lab", "Count sheep");
    assert!(
        results.contains("tool: completed") && results.ends_with("Far away: Count sheep"),
        "{results}"
    );
}

#[test]
fn a_program_is_confined_where_its_agent_has_a_sandbox() {
    let model = coordinator();
    let sandbox = json!({"mode": "all", "workspaceAccess": "rw", "docker": {"network": "bridge"}});
    let team =
        team(&model, "command")
            .agent("tool", "sandbox", sandbox)
            .agent("tool", "runtime.args", json!(["own.sh"]));
    let service = serve(&team, "");
    service
        .home
        .write("workspaces/tool/own.sh", "cat SOUL.md ../../gateway.token 2>&1; true");
    let results = service.ask("lab", "Look around");
    let expected = if clawcrew::sandbox::can_confine() {
        "Be careful."
    } else {
        "demands a sandbox"
    };
    assert!(
        results.contains(expected) && !results.contains(&service.token),
        "{results}"
    );
}

#[test]
fn a_secret_in_an_acp_agents_question_is_not_stored_and_the_answer_still_fits_after_a_restart() {
    let (model, key) = (coordinator(), "fake-model-key");
    let team = team(&model, "acp");
    let mut service = serve(
        &team,
        &ACP_AGENT.replace("Delete build/", &format!("Log in with {key}")),
    );
    service.say("lab", "ann", "Tidy up");
    assert!(service.wait_for_notice("lab", "/approve a1").contains("Log in with"));
    service.restart();
    service.say("lab", "ann", "/approve a1");
    assert!(service.wait_for_replies("lab", 1)[0].ends_with("I was told yes"));
    service.terminate();
    let store = clawcrew::store::Store::open(&service.home.path("store")).unwrap();
    let rows = String::from_iter(store.dump().map(|row| row.unwrap().value.get().to_owned()));
    assert!(rows.contains("Log in with") && !rows.contains(key));
}
