//! A remote agent looks back through the service.

use serde_json::json;

use crate::{Crew, hand_back, support::model::Answer, write};

#[test]
fn a_worker_finds_an_earlier_task_of_the_same_chat_and_gets_its_file() {
    let crew = Crew::start(
        |request| match (request.last_user().contains("Look"), &request.tool_results()[..]) {
            (false, []) => write("tides.txt", "High at nine"),
            (false, _) => hand_back("tides.txt"),
            (true, []) => Answer::call("memory_search", json!({"query": "tides"})),
            (true, [_]) => Answer::call("memory_search", json!({"open": "t1"})),
            (true, [_, opened]) if opened.contains("is now at ") => Answer::call(
                "read",
                json!({"path": opened.split_once("is now at ").unwrap().1.trim_end_matches(']')}),
            ),
            (true, results) => Answer::report("completed", &results.join("\n")),
        },
    );
    let mut first = crew.worker("one");
    crew.service.ask("lab", "List the tides");
    first.terminate();
    let _second = crew.worker("two");
    let found = crew.service.ask("lab", "Look back");
    assert!(
        found.contains("t1 from boss to builder: List the tides") && found.contains("High at nine"),
        "{found}"
    );
    let elsewhere = crew.service.ask("other", "Look back");
    assert!(
        elsewhere.contains("Nothing matches") && elsewhere.contains("This chat has no t1"),
        "{elsewhere}"
    );
}
