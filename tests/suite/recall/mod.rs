//! Finding what was said and done before.

mod index;
mod lines;
mod long_memory;

use serde_json::{Value, json};

use crate::support::{
    model::{Answer, FakeModel, Request},
    service::*,
};

/// `LOOK {…}` calls `memory_search` and answers with its result, `TASK text` delegates, and `FILE name` makes a file.
/// The boss agrees to anything else, and the worker calls it done.
fn script(request: &Request) -> Answer {
    let said = request.last_user();
    let after = |word: &str| Some(said.split_once(word)?.1.lines().next()?.trim());
    let end = |text: &str| {
        if request.model == "worker" {
            Answer::report("completed", text)
        } else {
            Answer::text(text)
        }
    };
    if request.is_results() {
        return Answer::text("The worker is done.");
    }
    match (
        after("TASK ").filter(|_| request.model == "boss"),
        after("LOOK "),
        after("FILE "),
        request.tool_result(),
    ) {
        (Some(task), ..) => Answer::spawn("worker", task),
        (_, Some(_), _, Some(found)) => end(found),
        (_, Some(args), _, None) => Answer::call("memory_search", serde_json::from_str(args).unwrap()),
        (_, _, Some(name), None) => Answer::call("write", json!({"path": name, "content": "term,clicks"})),
        (_, _, Some(name), _) => Answer::call(
            "task_report",
            json!({"status": "completed", "summary": "Cleaned.", "artifacts": [name]}),
        ),
        _ if request.model == "worker" => end("Done, with a margin of 31%."),
        _ => end("Agreed: two weeks."),
    }
}

fn team(model: &FakeModel) -> Team {
    Team::new(model, &["boss", "worker"])
}

#[track_caller]
fn look(service: &Service, room: &str, args: Value) -> String {
    service.ask(room, &format!("LOOK {args}"))
}

#[track_caller]
fn search(service: &Service, words: &str, more: &str) -> Vec<Value> {
    let words: String = url::form_urlencoded::byte_serialize(words.as_bytes()).collect();
    service.list(&format!("/api/v1/search?q={words}{more}"))
}

/// Each hit's kind and id.
#[track_caller]
fn found(service: &Service, words: &str) -> Vec<String> {
    let name = |hit: &Value| {
        format!(
            "{} {}",
            hit["kind"].as_str().unwrap(),
            hit["id"].as_str().unwrap_or("-")
        )
    };
    let mut names = Vec::from_iter(search(service, words, "").iter().map(name));
    names.sort();
    names
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

#[test]
fn a_question_is_found_with_its_answer_and_date_after_a_new_start() {
    let model = FakeModel::start(script);
    let service = team(&model).set("agents.defaults.userTimezone", json!("UTC")).serve();
    let asked = service.say("lab", "ann", "How long shall we watch the pilates mats?");
    service.wait_for_request(&asked);
    service.ask("lab", "/new");
    let day = search(&service, "pilates", "")[0]["at"]
        .as_str()
        .unwrap()
        .split_once('T')
        .unwrap()
        .0
        .to_string();
    let text = look(
        &service,
        "lab",
        json!({"query": "what did we conclude about the pilates mat?", "since": day}),
    );
    assert_has(
        &text,
        &[&day, "r1 from ann to boss: How long", "from boss: Agreed: two weeks."],
    );
    assert!(!text.contains("LOOK"), "the question at hand is no hit: {text}");
    for range in [
        json!({"query": "pilates", "until": "2020-01-01"}),
        json!({"query": "pilates", "since": "2999-01-01"}),
    ] {
        assert_has(&look(&service, "lab", range), &["Nothing matches"]);
    }
    assert_has(
        &look(&service, "lab", json!({"query": "x", "since": "last week"})),
        &["`since` must be a date"],
    );
    assert_has(&look(&service, "lab", json!({})), &["Give `query`"]);
}

#[test]
fn an_opened_hit_comes_whole_with_its_neighbours_its_tasks_and_its_files() {
    let model = FakeModel::start(script);
    let service = team(&model).serve();
    service.ask("lab", "Good morning");
    service.ask("lab", "TASK Clean the report FILE 搜索词报告.csv");
    service.ask("lab", &format!("Thanks. {} The end.", "长".repeat(13_000)));
    service.ask("lab", "/new");
    std::fs::remove_dir_all(service.home.path("workspaces/boss/inbox")).unwrap();
    assert_has(
        &look(&service, "lab", json!({"query": "搜索词"})),
        &[
            "t1 from boss to worker",
            "→ completed: Cleaned.",
            "搜索词报告.csv]",
            "Open a hit to get its files",
        ],
    );

    let opened = look(&service, "lab", json!({"open": "r2"}));
    assert_has(&opened, &["Clean the report", "[Its tasks]", "Good morning", "Thanks."]);
    let task = look(&service, "lab", json!({"open": "t1"}));
    let path = task.split_once("is now at ").unwrap().1.trim_end_matches(']');
    assert_eq!(service.home.read(&format!("workspaces/boss/{path}")), "term,clicks");
    assert_has(
        &look(&service, "lab", json!({"open": "r3", "offset": 12_000})),
        &["The end."],
    );

    for folder in ["workspaces/boss/inbox", "store/files"] {
        std::fs::remove_dir_all(service.home.path(folder)).unwrap();
    }
    assert_has(
        &look(&service, "lab", json!({"open": "t1"})),
        &["Cleaned.", "no longer kept"],
    );
    assert_has(
        &look(&service, "lab", json!({"open": "MEMORY.md"})),
        &["not the id of a hit"],
    );
}

#[test]
fn the_route_and_the_command_find_what_holds_all_the_words_in_any_script() {
    let model = FakeModel::start(script);
    let service = team(&model).serve();
    service.ask("lab", "把Ｂ０Ｃ１２的猫粮广告停了，预算３００元");
    service.ask("shop", "TASK Check B0C123 and the ZÜRICH listings");
    service.ask("office", "/usage");
    for (words, hits) in [
        ("b0c12", &["request r1"][..]),
        ("Ｂ０Ｃ１２３", &["request r2", "task t1"]),
        ("猫", &["request r1"]),
        ("广告 B0C12 300", &["request r1"]),
        ("猫粮广告", &["request r1"]),
        ("广告猫粮", &[]),
        ("30", &[]),
        ("zürich listing margins", &["task t1"]),
        ("zürich 猫", &[]),
        ("agreed", &["message r1"]),
        ("\"check\" AND* title:(", &[]),
    ] {
        assert_eq!(found(&service, words), hits, "{words}");
    }
    assert!(found(&service, "usage").contains(&"message -".to_string()));
    assert_has(
        &service.call("GET", "/api/v1/search?q=%3F").send().error(400),
        &["nothing to search for"],
    );
    assert_eq!(service.anonymous("GET", "/api/v1/search?q=cat").send().status, 401);
    assert_has(
        &service.run(&["search", "margin", "zürich"]).ok(),
        &["t1", "web:shop", "31%"],
    );
    assert_has(&service.run(&["search", "walrus"]).ok(), &["Nothing holds"]);
}

#[test]
fn pages_add_up_while_new_messages_come_and_a_task_is_found_once_as_it_changes() {
    let gate = crate::support::model::Gate::new();
    let held = gate.clone();
    let model = FakeModel::start(move |request| {
        if request.model == "worker" {
            script(request).after(&held)
        } else {
            script(request)
        }
    });
    let service = team(&model).serve();
    (1..=7).for_each(|number| _ = service.ask(&format!("room{}", number % 2), "a walrus"));
    let (mut ids, mut more) = (Vec::new(), "&limit=3".to_string());
    while let page @ [.., last] = &search(&service, "walrus", &more)[..] {
        ids.extend(page.iter().map(|hit| hit["id"].as_str().unwrap().to_string()));
        more = format!("&limit=3&before={}", last["cursor"].as_str().unwrap());
        service.ask("lab", "another walrus");
    }
    assert_eq!(ids, ["r7", "r6", "r5", "r4", "r3", "r2", "r1"]);

    let asked = service.say("lab", "ann", "TASK count badgers");
    service.wait_for_task(|task| task["state"] == "running");
    let states = || {
        Vec::from_iter(
            search(&service, "badgers", "")
                .iter()
                .filter_map(|hit| hit["state"].as_str().map(String::from)),
        )
    };
    assert_eq!(states(), ["running"]);
    gate.open();
    service.wait_for_request(&asked);
    assert_eq!(states(), ["completed"]);
}

#[test]
fn the_index_and_the_notes_agree_on_what_a_term_matches() {
    const PIECES: [&str; 16] = [
        "art",
        "article",
        "start",
        "t1",
        "t12",
        "b0c1",
        "B0C1x",
        "猫",
        "猫粮",
        "粮食",
        "Ａｒｔ",
        "é",
        " ",
        " ",
        "-",
        "，",
    ];
    let mut random = fastrand::Rng::with_seed(13);
    let mut text = |pieces: usize| String::from_iter((0..pieces).map(|_| PIECES[random.usize(..PIECES.len())]));
    let model = FakeModel::start(|_| Answer::text("NO_REPLY"));
    let service = team(&model).serve();
    let said = Vec::from_iter((0..30).map(|_| format!("so {}", text(6))));
    said.iter().for_each(|text| _ = service.ask("lab", text));
    let mut matched = 0;
    for words in (0..120).map(|round| text(1 + round % 2)) {
        let query = clawcrew::search::Query::new(&words);
        if !query.terms().is_empty() {
            let holds = |text: &&String| {
                query
                    .terms()
                    .iter()
                    .all(|term| term.is_in(&clawcrew::config::fold(text)))
            };
            let expected = said.iter().filter(holds).count();
            assert_eq!(
                search(&service, &words, "&limit=100").len(),
                expected,
                "{words:?} in {said:?}"
            );
            matched += expected;
        }
    }
    assert!(matched > 100, "{matched}");
}
