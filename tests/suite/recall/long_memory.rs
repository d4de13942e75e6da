//! A MEMORY.md that has outgrown the prompt.

use serde_json::json;

use crate::support::desk::Desk;

#[test]
fn the_first_rules_and_the_newest_facts_both_reach_the_prompt() {
    let desk = Desk::new(&json!({"agents": {"list": [{"id": "ann"}]}}));
    for ending in ["\n", "\r\n"] {
        let facts = String::from_iter((0..3000).map(|number| format!("- 第{number}条：客户喜欢蓝色{ending}")));
        desk.put("workspaces/ann/MEMORY.md", facts);
        desk.workspace("ann").keep("- The ferry leaves at nine").unwrap();
        let prompt = desk.workspace("ann").instructions().unwrap();
        assert!(prompt.contains("第0条") && prompt.ends_with("第2999条：客户喜欢蓝色\n- The ferry leaves at nine"));
        assert!(!prompt.contains("第1000条") && prompt.contains("tidy the file"));
        assert!((19_000..20_500).contains(&prompt.chars().count()));
        assert!(
            prompt.lines().all(|line| line.starts_with(['#', '-', '['])),
            "no line is cut"
        );
        assert_eq!(desk.workspace("ann").search("第1000条", 1)[0].line, 1001);
    }
}

#[test]
fn notes_in_another_encoding_are_found_and_stay_readable_when_a_line_is_added() {
    let desk = Desk::new(&json!({"agents": {"list": [{"id": "ann"}]}}));
    let text = "客户喜欢蓝色的海报，不喜欢红色的横幅。\r\n";
    let utf16 = Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    for saved in [encoding_rs::GBK.encode(text).0.into_owned(), utf16] {
        desk.put("workspaces/ann/MEMORY.md", saved);
        assert_eq!(desk.workspace("ann").search("海报", 5).len(), 1);
        desk.workspace("ann").keep("渡轮九点开").unwrap();
        assert_eq!(desk.text("workspaces/ann/MEMORY.md"), format!("{text}渡轮九点开\n"));
    }
}
