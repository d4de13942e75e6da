//! Whole teams as people run them.

use serde_json::json;

use crate::{
    ledger::delegation::session_key,
    support::{model::*, service::*},
};

/// An online shop: a reviewer in front, one specialist for stock and one for search terms.
fn shop() -> (FakeModel, Service) {
    let model = FakeModel::start(|request| match (request.model.as_str(), request.last()) {
        ("main", "ann: 算一下补货量") => Answer::spawn("stock", "根据销量表计算补货量"),
        ("main", "ann: 安排发货") => Answer::spawn("stock", "安排这批货的发货"),
        ("main", "ann: 发到深圳仓") => {
            let earlier = request
                .messages
                .iter()
                .rev()
                .find_map(|said| said.text.lines().find_map(|it| it.strip_prefix("sessionKey: ")));
            Answer::call("sessions_send", json!({"sessionKey": earlier, "message": "仓库是深圳"}))
        }
        ("main", "ann: 清洗搜索词") => Answer::spawn("stock", "清洗搜索词"),
        ("main", last) if last.contains("out_of_scope") || last.contains("not its job") => {
            Answer::spawn("terms", "清洗搜索词")
        }
        ("main", last) if last.contains("needs_input") => Answer::text("请问发到哪个仓库？"),
        ("main", last) => Answer::text(format!("已审阅：\n{last}")),
        ("stock", last) if last.contains("补货量") => {
            Answer::call("write", json!({"path": "补货.csv", "content": "A1,40"})).and_call(
                "task_report",
                json!({
                    "status": "completed", "summary": "A1 需补 40 件", "artifacts": ["补货.csv"],
                    "evidence": ["近 30 天销量 120"], "stats": {"skus": 1}, "anomalies": ["B2 没有销量记录"],
                }),
            )
        }
        ("stock", last) if last.contains("深圳") => Answer::report("completed", "已发往深圳"),
        ("stock", last) if last.contains("发货") => Answer::call(
            "task_report",
            json!({"status": "needs_input", "summary": "还不能发货", "missing": ["目的仓库"]}),
        ),
        ("stock", _) => Answer::report("out_of_scope", "搜索词归 terms 管"),
        _ => Answer::report("completed", "去掉了 12 个重复词"),
    });
    let service = Team::new(&model, &["main", "stock", "terms"]).serve();
    (model, service)
}

#[test]
fn finished_work_comes_back_with_artifacts_evidence_statistics_and_anomalies() {
    let (_model, service) = shop();
    let answer = service.ask("shop", "算一下补货量");
    for part in [
        "inbox/t1/补货.csv",
        "Evidence: 近 30 天销量 120",
        r#"Stats: {"skus":1}"#,
        "Anomalies: B2 没有销量记录",
    ] {
        assert!(answer.contains(part), "{part} is not in {answer}");
    }
    assert_eq!(service.home.read("workspaces/main/inbox/t1/补货.csv"), "A1,40");
    let senders: Vec<_> = service
        .messages("shop")
        .into_iter()
        .filter(|it| it["kind"] == "reply")
        .map(|it| it["sender"].clone())
        .collect();
    assert_eq!(senders, ["main"], "only the coordinator answers");
}

#[test]
fn a_missing_input_is_asked_for_and_the_task_goes_on_where_it_was() {
    let (model, service) = shop();
    assert_eq!(service.ask("shop", "安排发货"), "请问发到哪个仓库？");
    assert_eq!(service.tasks()[0]["report"]["missing"], json!(["目的仓库"]));
    assert!(service.ask("shop", "发到深圳仓").contains("已发往深圳"));
    assert!(model.requests_to("stock")[1].contains("安排这批货的发货"));
}

#[test]
fn work_that_is_out_of_scope_is_given_to_another_specialist() {
    let (_model, service) = shop();
    assert!(service.ask("shop", "清洗搜索词").contains("去掉了 12 个重复词"));
    let ended: Vec<_> = service
        .tasks()
        .iter()
        .map(|task| format!("{} {}", task["agentId"], task["state"]))
        .collect();
    assert_eq!(ended, [r#""terms" "completed""#, r#""stock" "out_of_scope""#]);
}

#[test]
fn a_specialist_that_is_addressed_directly_answers_or_hands_over() {
    let (model, service) = shop();
    assert_eq!(service.ask("shop", "@terms 去重"), "去掉了 12 个重复词");
    assert!(model.requests_to("main").is_empty());
    assert!(service.ask("shop", "@stock 清洗搜索词").starts_with("已审阅"));
    assert!(
        service
            .wait_for_notice("shop", "stock 已将此事转交给 main")
            .contains("搜索词归 terms 管")
    );
}

#[test]
fn a_developer_gets_a_review_reworks_and_reports_to_the_cto_but_may_not_spawn_the_designer() {
    let review = |verdict: &str, summary: &str| {
        Answer::call(
            "task_report",
            json!({"status": "completed", "summary": summary, "verdict": verdict}),
        )
    };
    let model = FakeModel::start(move |request| match (request.model.as_str(), request.last()) {
        ("cto", _) if request.is_results() => Answer::text("Login has shipped."),
        ("cto", _) => Answer::spawn("dev", "Build the login page"),
        ("dev", last) if last.starts_with("[Task") => Answer::spawn("designer", "Draw it"),
        ("dev", last) if last.contains("allowAgents") => {
            Answer::call("write", json!({"path": "login.js", "content": "v1"})).and_call(
                "sessions_spawn",
                json!({"agentId": "reviewer", "task": "Review it", "files": ["login.js"]}),
            )
        }
        ("dev", last) if last.starts_with("Started") => Answer::text("Waiting for the review."),
        ("dev", last) if last.contains("verdict rejected") => Answer::call(
            "sessions_send",
            json!({"sessionKey": session_key(request), "message": "Hashed now"}),
        ),
        ("dev", _) => Answer::report("completed", "Built and approved"),
        (_, "v1") => review("rejected", "Passwords are stored in plain text"),
        (_, last) if last.contains("Hashed") => review("approved", "Good"),
        _ => Answer::call("read", json!({"path": "inbox/t2/login.js"})),
    });
    let team = Team::new(&model, &["cto", "dev", "reviewer", "designer"])
        .allow("cto", &["*"])
        .allow("dev", &["reviewer"]);
    let service = team.serve();
    assert_eq!(service.ask("eng", "We need a login"), "Login has shipped.");
    let tree: Vec<_> = service
        .tasks()
        .iter()
        .rev()
        .map(|it| json!([it["agentId"], it["parentId"], it["report"]["verdict"]]))
        .collect();
    assert_eq!(
        json!(tree),
        json!([
            ["dev", null, null],
            ["reviewer", "t1", "rejected"],
            ["reviewer", "t1", "approved"]
        ])
    );
    assert!(
        model.requests_to("dev")[1].last().contains("reviewer"),
        "the refusal says who is allowed"
    );
    assert!(model.requests_to("designer").is_empty());
    assert_eq!(
        (model.requests_to("cto").len(), service.texts("eng", "reply").len()),
        (2, 1)
    );
}
