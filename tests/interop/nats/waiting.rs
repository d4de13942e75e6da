//! A worker's turns wait for its provider and for people as the service's own do.

use serde_json::json;

use crate::{
    Crew,
    machines::Process,
    support::model::{Answer, Gate},
};

#[test]
fn a_remote_agent_asks_a_person_through_a_restart_and_is_steered() {
    let gate = Gate::new();
    let held = gate.clone();
    let mut crew = Crew::start(move |request| match request.last() {
        _ if request.is_task() => Answer::call("ask", json!({"question": "Which target?"})),
        "ann answered: arm" => Answer::report("completed", "too early").after(&held),
        said => Answer::report("completed", said),
    });
    let home = crew.config_of("one").write();
    let worker = Process::worker(&home, "builder", "one");
    worker.wait_for_log("works for builder");
    let asked = crew.service.say("lab", "ann", "Build");
    crew.service.wait_for_notice("lab", "builder asks: Which target?");
    crew.service.restart();
    crew.service.say("lab", "ann", "/answer arm");
    crew.model.wait_for(|request| request.last() == "ann answered: arm");
    crew.service.say("lab", "ann", "/steer and x86 too");
    gate.open();
    let answer = crew.service.wait_for_request(&asked)["answer"].to_string();
    assert!(
        answer.contains("and x86 too") && !answer.contains("too early"),
        "{answer}"
    );
}

#[test]
fn a_workers_model_is_corrected_and_what_its_provider_refuses_is_left_out() {
    let crew = Crew::start(|request| match request.tool_result() {
        Some(result) if result.contains("TOUCHY") => Answer::error(400, "Content Exists Risk"),
        Some(_) => Answer::text("Bu").finish_reason("length"),
        None if request.tail.contains("cut off") => Answer::text("ilt without the news."),
        None if request.tail.contains("as text") => Answer::call("read", json!({"path": "news.md"})),
        None => Answer::text("<tool_call>{\"name\": \"read\"}</tool_call>"),
    });
    let home = crew.config_of("one").write();
    home.write("work/news.md", "TOUCHY");
    let worker = Process::worker(&home, "builder", "one");
    worker.wait_for_log("works for builder");
    let told = crew.service.ask("lab", "Build");
    assert!(
        told.contains("t1 builder: completed") && told.contains("Built without the news."),
        "{told}"
    );
    worker.wait_for_log("Content Exists Risk");
}

#[test]
fn a_workers_refused_key_waits_until_its_config_is_fixed() {
    let crew = Crew::start(|request| match request.header("authorization") {
        "Bearer the-right-key" => Answer::report("completed", "built"),
        _ => Answer::error(401, "Incorrect API key"),
    });
    let home = crew.config_of("one").write();
    let worker = Process::worker(&home, "builder", "one");
    worker.wait_for_log("works for builder");
    let asked = crew.service.say("lab", "ann", "Build");
    crew.service
        .wait_for_notice("lab", "fake (on the workers of builder) refuses the key");
    crew.service
        .wait_for_task(|task| task["waitingOn"]["cause"] == "key_refused");
    home.save(
        &crew
            .config_of("one")
            .set("models.providers.fake.apiKey", json!("the-right-key")),
    );
    assert!(
        crew.service.wait_for_request(&asked)["answer"]
            .as_str()
            .unwrap()
            .contains("t1 builder: completed")
    );
}
