//! Text is the same text in any encoding.

use encoding_rs::{BIG5, EUC_KR, GB18030, SHIFT_JIS, WINDOWS_1251, WINDOWS_1252};
use serde_json::json;

use super::pages;
use crate::support::desk::Desk;

const CHINESE: &str = "日期,搜索词,备注\n2026-12-03,瑜伽垫,库存不够，先暂停广告\n";

fn desk() -> Desk {
    Desk::new(&json!({"agents": {"list": [{"id": "ann"}, {"id": "bob"}]}}))
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

/// As UTF-8 with a mark, as GB18030, and as UTF-16 both ways.
fn saved(text: &str) -> [Vec<u8>; 4] {
    let marked = format!("\u{feff}{text}").into();
    [
        marked,
        GB18030.encode(text).0.into(),
        utf16(text, u16::to_le_bytes),
        utf16(text, u16::to_be_bytes),
    ]
}

#[test]
fn the_usual_encodings_are_recognised() {
    let desk = desk();
    let read = |bytes: &[u8]| {
        desk.put("workspaces/ann/a.csv", bytes);
        desk.workspace("ann").read("a.csv", 0).unwrap()
    };
    for bytes in saved(&CHINESE.replace('\n', "\r\n")) {
        assert_eq!(read(&bytes), CHINESE);
    }
    for (encoding, text) in [
        (GB18030, "姓名,金额\n张三,12"),
        (WINDOWS_1252, "DESCRIÇÃO,VALOR\n"),
        (BIG5, "日期,關鍵字,備註\n這個月的庫存不夠"),
        (SHIFT_JIS, "日付,商品名\n在庫がありません"),
        (EUC_KR, "날짜,상품명\n재고가 없습니다"),
        (WINDOWS_1252, "Name;Größe\nMüller;12 €"),
        (WINDOWS_1251, "Дата;Товар\nНет на складе"),
    ] {
        assert_eq!(read(&encoding.encode(text).0), text);
    }
    assert_eq!(read(format!("{CHINESE}\0").as_bytes()), format!("{CHINESE}\0"));
    assert!(read(&utf16(CHINESE, u16::to_le_bytes)[2..]).contains("UTF-16 without a byte order mark"));
    // What the guess goes by may end inside a character.
    let sparse = format!("é{}中", "a".repeat(131_069));
    assert!(read(sparse.as_bytes()).starts_with("éa"));
}

#[test]
fn the_pages_of_a_large_file_add_up_wherever_its_first_chinese_is() {
    let (desk, mut random) = (desk(), fastrand::Rng::with_seed(7));
    for (number, ascii) in [0, 131_071, 300_001, 65_535].into_iter().enumerate() {
        let mut text = "a".repeat(ascii);
        while text.len() < 1_100_000 {
            text += random.choice([CHINESE, CHINESE, "🎉", "12,5\n"]).unwrap();
        }
        let name = format!("{number}.txt");
        desk.put(&format!("workspaces/ann/{name}"), &saved(&text)[[0, 1, 1, 2][number]]);
        let ann = desk.workspace("ann");
        assert!(
            pages(|offset| ann.read(&name, offset).unwrap()).concat() == text,
            "after {ascii}"
        );
        let back = String::from_iter(text.chars().skip(400_000).take(20));
        assert!(ann.read(&name, 400_000).unwrap().starts_with(&back));
    }
}

#[test]
fn instructions_and_skills_reach_the_prompt_in_any_encoding() {
    let desk = desk();
    let skill = "---\nname: stock\ndescription: 查询库存，并且提醒补货\n---\n";
    for (rules, skill) in saved("请用中文回答，金额保留两位小数。").into_iter().zip(saved(skill)) {
        desk.put("workspaces/ann/AGENTS.md", rules);
        desk.put("workspaces/ann/skills/stock/SKILL.md", skill);
        let prompt = desk.workspace("ann").instructions().unwrap();
        assert!(
            prompt.contains("\n请用中文回答，金额保留两位小数。\n") && prompt.contains("查询库存，并且提醒补货"),
            "{prompt}"
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_name_in_gbk_is_listed_as_text() {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

    let desk = desk();
    let name = GB18030.encode("十二月的销售报表.csv").0;
    std::fs::write(desk.workspace("ann").root().join(OsStr::from_bytes(&name)), "").unwrap();
    assert!(
        desk.workspace("ann")
            .read(".", 0)
            .unwrap()
            .starts_with("十二月的销售报表.csv [this name is not UTF-8")
    );
}
