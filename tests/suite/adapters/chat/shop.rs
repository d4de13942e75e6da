//! The shop of `examples/`, at work in its own Feishu group.

use serde_json::json;

use crate::{
    documents::made::workbook,
    project::examples::example,
    support::{
        chat::{Chat, FakeChat, Platform, Said, Who, feishu::Feishu},
        model::{Answer, FakeModel},
    },
};

#[test]
fn reports_go_in_a_sheet_comes_back_and_the_result_is_found_after_new() {
    let model = FakeModel::start(|request| match (request.file(), &request.tool_results()[..]) {
        ("", []) if request.last().contains("结论") => Answer::call("memory_search", json!({"query": "瑜伽垫"})),
        ("", []) => Answer::text("NO_REPLY"),
        (file, []) => Answer::call("read", json!({"path": file})),
        (file, [text]) if file.ends_with(".xlsx") && text.contains("瑜伽垫 3") => {
            Answer::call("exec", json!({"command": format!("cp '{file}' 清洗后.xlsx")}))
        }
        (_, [_, _]) => Answer::text("瑜伽垫再观察两周。\nMEDIA:清洗后.xlsx"),
        (_, results) => Answer::text(results[0]),
    });
    let (chat, home, group) = (FakeChat::<Feishu>::start(), example("shop"), Chat::Group(1));
    let mut config: serde_json::Value =
        json5::from_str(&home.read("openclaw.json").replace("oc_keywords", "oc_1")).unwrap();
    config["channels"]["feishu"] = chat.platform.account(0);
    config["models"] = json!({"providers": {"fake": model.provider(&["model"])}});
    config["agents"]["defaults"] = json!({"model": "fake/model"});
    let _service = home.write("openclaw.json", config.to_string()).serve();
    let ask = |text| chat.say(Said::new(group, Who::Person(1), text).to(Who::Bot(0)));

    chat.say(Said::new(group, Who::Person(1), "").with_file("搜索词.xlsx", workbook(3)));
    ask("清洗一下");
    let sheet = chat.wait("the sheet", |log| {
        log.posts(group).into_iter().find_map(|post| post.file)
    });
    assert_eq!((sheet.name.as_str(), sheet.bytes), ("清洗后.xlsx", workbook(3)));
    assert!(
        model.requests()[0]
            .system
            .contains("the group chat \"Group 1\" on Feishu")
    );

    let csv = encoding_rs::GBK
        .encode("搜索词,点击,备注\r\n跳绳,12,库存足够，可以加大投放\r\n")
        .0;
    chat.say(Said::new(group, Who::Person(1), "").with_file("搜索词.csv", csv));
    ask("再看这份");
    chat.wait_for_post(group, "库存足够，可以加大投放");

    ask("/new");
    ask("上次的结论是什么？");
    let found = model.wait_for(|request| request.last_user().contains("结论") && request.tool_result().is_some());
    assert_eq!(found.messages.len(), 3, "the conversation began anew");
    assert!(
        found.last().contains("再观察两周") && found.last().contains("清洗后.xlsx"),
        "{}",
        found.last()
    );
}
