//! What people are told: in their language, and never in words that were meant for a model.

use clawcrew::notices::{self, CommandNotice, Language, Notice, SUBJECTS};
use regex::Regex;
use serde_json::json;

use crate::support::{
    model::{Answer, FakeModel, Request},
    service::Team,
};

/// Fails on three English words in a row.
#[track_caller]
pub fn assert_chinese(text: &str) {
    let own = Regex::new("`[^`]*`").unwrap().replace_all(text, "");
    let english = Regex::new(r"(^|[^/\w.-])[A-Za-z]+ [a-z]+ [a-z]+\b").unwrap();
    assert!(
        own.contains(|c| ('一'..='龥').contains(&c)) && !english.is_match(&own),
        "{text}"
    );
    assert!(!text.contains(['\u{2068}', '\u{2069}']), "{text:?}");
}

fn obliging(request: &Request) -> Answer {
    match request.last_user() {
        _ if request.is_results() => Answer::text("办好了。"),
        asked if request.is_task() && asked.contains("慢") => Answer::hang(),
        asked if request.is_task() && asked.contains("空") => Answer::text(""),
        _ if request.is_task() => Answer::report("completed", "共四个。"),
        asked if asked.contains("交办") => Answer::spawn("scout", asked),
        _ => Answer::text("好。"),
    }
}

#[test]
fn every_entry_can_be_worded_and_the_chinese_ones_are_chinese() {
    let english = Regex::new(r"(^|[^/\w.-])[A-Za-z]+ [a-z]+ [a-z]+\b").unwrap();
    let command = Regex::new("`[^`]*`").unwrap();
    for subject in SUBJECTS {
        for (id, fields) in subject.variants {
            let notice = Notice::Entry {
                subject: subject.name.into(),
                id: (*id).into(),
                args: fields.iter().map(|it| ((*it).into(), Notice::Number(7))).collect(),
            };
            let [in_english, in_chinese] = Language::ALL.map(|language| notice.word(language));
            for text in [&in_english, &in_chinese] {
                assert!(!text.is_empty() && !text.contains("{$"), "{id}: {text}");
            }
            assert!(
                !english.is_match(&command.replace_all(&in_chinese, "")),
                "{id}: {in_chinese}"
            );
        }
    }
}

#[test]
fn peoples_text_stays_text_and_stored_text_still_shows() {
    let name = "{ $name } {\"x\"} \\u0041\n  *[other] 1.50";
    let notice = Notice::from(CommandNotice::Unknown { name: name.into() });
    assert_eq!(notice.to_string(), format!("There is no command /{name}."));
    let stored: Notice = serde_json::from_value(json!(notice)).unwrap();
    assert_eq!(stored.word(Language::Chinese), format!("没有 /{name} 这个命令。"));

    let read = |row| serde_json::from_value::<Notice>(row).unwrap().word(Language::Chinese);
    assert_eq!(read(json!("b's t1 ended as failed")), "b's t1 ended as failed");
    let retired = json!({"subject": "Cause", "id": "Retired", "args": [["by", "ann"]]});
    assert_eq!(read(retired), "Retired (ann)");
}

#[test]
fn only_a_persons_own_sentence_changes_the_language() {
    let (english, chinese) = (Some(Language::English), Some(Language::Chinese));
    let neutral = [
        "ok",
        "OK, thanks!",
        "好的",
        "👍",
        "",
        "/status",
        "/approve a12",
        "/Users/li/文档/季度销售报告.xlsx",
        "C:\\Users\\li\\My Documents\\the plan.docx",
        "季度销售报告.xlsx",
        "https://example.com/what-is-the-plan",
        "cargo build --release --locked",
        "Error: the file is not in the folder",
        "```\nfor x in the list do it\n```",
        "[a voice message that is not transcribed]",
        "What does 塞翁失马 mean?",
        "Translate this: 今天的天气非常好，我们去公园吧",
        "今日の会議資料を確認してください",
    ];
    for message in neutral {
        for known in [english, chinese] {
            assert_eq!(notices::follow(known, message), known, "{message}");
        }
    }
    for message in [
        "帮我整理一下这份表格",
        "Python 怎么安装？",
        "@writer 写一首诗",
        "帮我翻译：The quick brown fox jumps over the lazy dog",
        "/hub 总结一下这些文件",
    ] {
        assert_eq!(notices::follow(english, message), chinese, "{message}");
    }
    for message in ["What's the plan today?", "Please read 季度销售报告.xlsx for me"] {
        assert_eq!(notices::follow(chinese, message), english, "{message}");
    }
    for first in ["你好", "iPhone 15 Pro Max 多少钱", "帮我看看销售报告.xlsx"] {
        assert_eq!(notices::follow(None, first), chinese, "{first}");
    }
    assert_eq!(notices::follow(None, "hi"), None);
}

#[test]
fn a_chat_keeps_its_language_across_a_restart_and_other_chats_keep_theirs() {
    let model = FakeModel::start(obliging);
    let mut service = Team::new(&model, &["boss", "scout"]).serve();
    service.ask("cn", "你好");
    service.ask("cn", "ok");
    service.ask("en", "What is new today?");
    service.restart();
    assert_eq!(service.ask("cn", "/stop"), "目前没有正在进行的工作。");
    assert_eq!(service.ask("en", "/stop"), "Nothing is running.");
    service.ask("cn", "Let us go on in English now");
    assert_eq!(service.ask("cn", "/stop"), "Nothing is running.");
}

#[test]
fn a_configured_language_holds_whatever_people_write() {
    let model = FakeModel::start(obliging);
    let team = |language| Team::new(&model, &["boss"]).set("agents.defaults.language", json!(language));
    let service = team("zh-CN").serve();
    service.ask("lab", "What is new today?");
    assert_eq!(service.ask("lab", "/tasks"), "这个聊天还没有任务。");
    service.reconfigure(&team("en"));
    service.ask("lab", "今天有什么新消息？");
    assert_eq!(service.ask("lab", "/tasks"), "This chat has no tasks.");
}

#[test]
fn commands_and_tasks_are_told_in_chinese() {
    let model = FakeModel::start(obliging);
    let service = Team::new(&model, &["boss", "scout"]).serve();
    service.ask("lab", "请交办清点");
    service.ask("lab", "请交办一件空的事");
    service.say("lab", "ann", "请交办一件慢的事");
    service.wait_for_notice("lab", "交办的 t3");
    for command in [
        "/help",
        "/stauts",
        "/status",
        "/tasks",
        "/usage",
        "/agents",
        "/agent",
        "/agent nobody",
        "/approve",
        "/deny x",
        "/approve a9",
        "/stop",
        "/agent scout",
        "/new 再来",
        "/run",
        "/run nothing",
        "/hub",
        "/hub ls",
        "/hub show x.md",
        "/hub restore",
        "/hub clear",
        "/save",
        "/save a.md @nobody 写一首诗",
        "/hub debate @scout 辩一辩",
        "/save a.md 写一首诗",
        "/hub on a.md @scout 改一改",
        "/hub ls",
    ] {
        service.ask("lab", command);
    }
    let notices = service.texts("lab", "notice");
    for part in [
        "scout 接下了 boss 交办的 t1",
        "scout 已完成 t1",
        "t2 未能完成（失败）：fake/scout 的回复是空的",
        "t3 未能完成（已取消）：ann 发送了 /stop",
        "已停止 1 个请求和 1 个任务。",
    ] {
        assert!(
            notices.iter().any(|notice| notice.contains(part)),
            "{part}: {notices:#?}"
        );
    }
    notices.iter().for_each(|notice| assert_chinese(notice));
    // Programs and models go on reading English.
    assert_eq!(service.get("/api/v1/tasks/t3")["report"]["summary"], "ann sent /stop");
    assert!(model.requests().iter().any(|it| it.contains("gave an empty answer")));
}

#[test]
fn limits_outages_and_missing_files_are_told_in_chinese() {
    let model = FakeModel::start(|request| match request {
        _ if request.contains("故障") => Answer::error(401, "密钥无效"),
        _ if request.contains("附件") => Answer::text("给你。\nMEDIA:lost.csv"),
        _ => obliging(request),
    });
    let team = || Team::new(&model, &["boss", "scout"]);
    let service = team().serve();
    assert_eq!(
        service.ask("files", "把附件发给我"),
        "给你。\n\n（有一个文件未能发送：lost.csv 不存在）"
    );

    service.reconfigure(&team().set("agents.defaults.subagents.runTimeoutSeconds", json!(1)));
    service.ask("slow", "请交办一件慢的事");
    assert_chinese(&service.wait_for_notice("slow", "超过 1 秒仍无结果"));

    service.reconfigure(&team().set("budgets.request.modelCalls", json!(2)));
    let told = service.ask("budget", "请交办清点");
    assert!(
        told.contains("2 次模型调用的预算已用完") && told.contains("共四个。"),
        "{told}"
    );
    assert_chinese(&told);

    service.say("outage", "ann", "模拟一次故障");
    assert_chinese(&service.wait_for_notice("outage", "不接受当前密钥"));
}

#[test]
fn a_schedule_that_misses_a_slot_says_so_in_the_chats_language() {
    let model = FakeModel::start(obliging);
    let service = Team::new(&model, &["boss"]).serve();
    service.ask("lab", "大家早上好");
    let flow = "steps:\n  - id: wait\n    approval: 继续吗？\n";
    service.home.write("workflows/slow.lobster", flow);
    service
        .run(&["cron", "add", "--every", "1s", "--workflow", "slow", "--to", "lab"])
        .ok();
    service.wait_for_notice("lab", "本次没有执行：上一次运行");
    service.texts("lab", "notice").iter().for_each(|it| assert_chinese(it));
}

#[test]
fn advice_for_a_model_never_reaches_a_person() {
    let model = FakeModel::start(|request| match request {
        _ if request.is_task() && request.contains("Stall") => Answer::hang(),
        _ if request.is_task() => Answer::report("completed", &"long ".repeat(3000)),
        _ if request.is_results() => Answer::error(400, "no"),
        _ => Answer::spawn("scout", request.last_user()),
    });
    let service = Team::new(&model, &["boss", "scout"]).serve();
    assert!(service.ask("long", "Write").contains("t1 scout completed:\nlong long"));
    let accepted = service.say("stall", "ann", "Stall");
    model.wait_for(|request| request.is_task() && request.contains("Stall"));
    let mut seen = service.run(&["tasks", "cancel", "t2"]).ok().to_string();
    service.wait_for_request(&accepted);

    seen += &service.run(&["tasks", "show", "t2"]).ok();
    seen += &service.get("/api/v1/tasks/t2").to_string();
    seen += &["long", "stall"]
        .map(|room| service.texts(room, "notice").concat())
        .concat();
    assert!(seen.contains("cancelled it"), "{seen}");
    for advice in ["do not start it again", "with offset"] {
        assert!(!seen.contains(advice), "{advice}: {seen}");
        assert!(model.requests().iter().any(|it| it.contains(advice)), "{advice}");
    }
}

#[test]
fn why_a_workflow_failed_is_told_in_chinese() {
    let model = FakeModel::start(obliging);
    let service = Team::new(&model, &["boss"]).serve();
    service.ask("lab", "大家早上好");
    for (name, flow, why) in [
        ("exits", "steps:\n  - {id: a, run: exit 3}", "退出码 3"),
        (
            "lacks",
            "args: {who: {}}\nsteps:\n  - {id: a, run: 'echo ${who}'}",
            "它也没有默认值",
        ),
        (
            "prints",
            "steps:\n  - {id: a, pipeline: exec --json echo no}",
            "不是 JSON",
        ),
    ] {
        service.home.write(&format!("workflows/{name}.lobster"), flow);
        let told = service.ask("lab", &format!("/run {name}"));
        assert!(told.contains(why), "{told}");
        assert_chinese(told.trim_end_matches(|c: char| c.is_ascii()));
    }
}

#[test]
fn what_the_runtime_adds_to_a_report_is_in_the_chats_language() {
    let model = FakeModel::start(|request| match request {
        _ if request.is_results() => Answer::error(400, "不行"),
        _ => obliging(request),
    });
    let service = Team::new(&model, &["boss", "scout"]).serve();
    service.say("lab", "ann", "请交办一件慢的事");
    model.wait_for(|request| request.is_task());
    service.ask("lab", "/steer t1 改成六十天");
    service.post("/api/v1/tasks/t1/cancel", json!({})).expect(200);
    service.wait_for_notice("lab", "异常：它结束前没有读到 ann 的这条消息：改成六十天");
}
