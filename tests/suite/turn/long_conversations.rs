//! Requests stay valid and within the window, however long the work goes on.

use serde_json::json;

use crate::support::{model::*, service::*};

const WINDOW: &str = "models.providers.fake.models.0.contextWindow";

fn is_summary(request: &Request) -> bool {
    request.system.starts_with("Summarise")
}

/// Thirty rounds of one to three reads, under a provider that has `limit` and a config that says `window`.
fn thirty_rounds(limit: u64, window: u64) {
    let mut round = 0;
    let model = FakeModel::start(move |request| {
        if is_summary(request) {
            return Answer::text("Read some files.");
        }
        assert!(request.contains("the original dispatch"), "the task is lost");
        round += 1;
        let read = |n: u64| json!({"path": "data.txt", "offset": round * 10 + n});
        match round {
            31 => Answer::text("Finished."),
            _ => (0..round % 3).fold(Answer::call("read", read(9)), |all, n| all.and_call("read", read(n))),
        }
    });
    let model = model.context_limit(limit);
    let home = Team::new(&model, &["a"]).set(WINDOW, json!(window)).write();
    home.write("workspaces/a/data.txt", "some words 一些文字 ".repeat(150));
    let service = home.serve();
    assert_eq!(
        service.ask("lab", "the original dispatch"),
        "Finished.",
        "with a limit of {limit}"
    );
    let requests = model.requests();
    assert!(requests.iter().any(is_summary));
    assert_eq!(requests.iter().any(|request| request.tokens() > limit), window > limit);
    wait_until("the whole transcript", || {
        let files = std::fs::read_dir(home.path("agents/a/agent/transcripts"))
            .into_iter()
            .flatten();
        let text: String = files
            .map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap())
            .collect();
        text.matches(r#""role":"tool""#).count() == 60
    });
}

#[test]
fn thirty_rounds_stay_paired_and_within_small_windows() {
    [3000, 4500, 8000, 16_000]
        .into_iter()
        .for_each(|limit| thirty_rounds(limit, limit));
}

#[test]
fn a_provider_that_calls_a_request_too_long_gets_a_shorter_one() {
    [4000, 9000].into_iter().for_each(|limit| thirty_rounds(limit, 200_000));
}

#[test]
fn six_large_reads_are_cut_to_fit_and_can_be_paged() {
    let model = FakeModel::start(|request| match request.tool_results()[..] {
        [] => (1..6).fold(Answer::call("read", json!({"path": "0"})), |all, n| {
            all.and_call("read", json!({"path": n.to_string()}))
        }),
        [.., last] if last.contains("the end of 5") => Answer::text("Found it."),
        [.., last] => {
            let (_, how) = last.split_once("read path \"").unwrap();
            let (path, offset) = how.trim_end_matches(']').split_once("\" with offset ").unwrap();
            Answer::call("read", json!({"path": path, "offset": offset}))
        }
    });
    let model = model.context_limit(10_000);
    let home = Team::new(&model, &["a"]).set(WINDOW, json!(10_000)).write();
    for n in 0..6 {
        home.write(
            &format!("workspaces/a/{n}"),
            format!("{}the end of {n}", "word ".repeat(2000)),
        );
    }
    assert_eq!(home.serve().ask("lab", "the dispatch"), "Found it.");
    assert!(
        model
            .requests()
            .iter()
            .all(|request| request.tokens() <= 10_000 && request.contains("the dispatch"))
    );
}

#[test]
fn a_large_result_comes_as_a_preview_and_the_rest_in_pages() {
    let text: String = (0..5000).map(|n| format!("{n},")).collect();
    let (whole, mut read) = (text.clone(), String::new());
    let model = FakeModel::start(move |request| match request.model.as_str() {
        "b" => Answer::text(&whole),
        _ if request.last() == "ann: Go" => Answer::spawn("b", "Count"),
        _ => {
            read += request
                .last()
                .lines()
                .find(|line| line.matches(',').count() > 100)
                .unwrap();
            match request.last().rsplit_once("offset ") {
                Some((_, at)) => Answer::call(
                    "tasks",
                    json!({"action": "show", "id": "t1", "offset": at.trim_end_matches(']')}),
                ),
                None => Answer::text(&read),
            }
        }
    });
    assert_eq!(Team::new(&model, &["a", "b"]).serve().ask("lab", "Go"), text);
    assert!(model.requests_to("a")[1].last().len() < 9000);
}

#[test]
fn compaction_keeps_open_tasks_in_view_and_lets_the_agent_remember() {
    let model = FakeModel::start(|request| match request.last() {
        _ if request.model == "b" => Answer::hang(),
        _ if is_summary(request) => Answer::text("They chatted.\n[Keep]\n- Ann is allergic to walnuts"),
        "ann: Go" => Answer::spawn("b", "the long survey"),
        _ => Answer::text("chatter ".repeat(200)),
    });
    let service = Team::new(&model, &["a", "b"]).set(WINDOW, json!(5000)).serve();
    service.say("lab", "ann", "Go");
    (0..12).for_each(|n| drop(service.ask("lab", &format!("message {n}"))));
    let last = model.requests_to("a").pop().unwrap();
    assert!(last.messages[0].text.contains("They chatted.") && !last.contains("ann: Go"));
    assert!(last.tail.contains("t1 b running: the long survey") && last.system.contains("allergic to walnuts"));
}

#[test]
fn each_request_starts_with_all_of_the_last_and_an_edited_file_counts_from_the_next_turn() {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "a" if !request.is_results() => Answer::spawn("b", request.last()),
        _ => Answer::text("ok"),
    });
    let service = Team::new(&model, &["a", "b"]).serve();
    (0..5).for_each(|n| drop(service.ask("lab", &format!("job {n}"))));
    for pair in model.requests_to("a").windows(2) {
        let [before, after] = [0, 1].map(|n| pair[n].body["messages"].as_array().unwrap());
        assert!(after[1..].starts_with(&before[1..]) && pair[0].body["tools"] == pair[1].body["tools"]);
        // The system prompt holds the date.
        assert_eq!(pair[0].system.len(), pair[1].system.len());
    }
    service.home.write("workspaces/a/SOUL.md", "Be curt.");
    service.ask("lab", "one more");
    assert!(model.requests_to("a").pop().unwrap().system.contains("Be curt."));
}
