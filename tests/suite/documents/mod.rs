//! `read` and `web_fetch` give a file's text as people saved it, or say why they cannot. `files/make.py` wrote the files.

mod converter;
mod encodings;
mod fetching;
pub mod made;

use std::{fs, path::Path};

use serde_json::json;

use crate::{
    gateway::tool_invocation::{invoke, output},
    support::{
        model::FakeModel,
        service::{Reply, Service, Team},
    },
};

const ORDERS: &str = "## 订单\n\n十二月\n\n| 日期 | 词 | 货号 | 邮编 | 转化 | 花费 |\n|---|---|---|---|---|---|\n\
                      | 2026-12-03 | 瑜伽垫 \\| 加厚 | 007431 | 010020 | 12.5% | ¥86.456 |\n\
                      | 2026-12-04 09:30:00 | 两<br>行 | 000012 | 518000 | 7% | -¥1200 |";

fn sample(name: &str) -> Vec<u8> {
    fs::read(
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/suite/documents/files")
            .join(name),
    )
    .unwrap()
}

fn team() -> Team {
    Team::new(&FakeModel::answering([]), &["main"])
}

fn read(service: &Service, name: &str, content: impl AsRef<[u8]>) -> Reply {
    service.home.write(&format!("workspaces/main/{name}"), content);
    invoke(service, "main", "read", json!({"path": name}))
}

fn read_sample(service: &Service, name: &str) -> String {
    output(read(service, name, sample(name)))
}

/// Every page, each from the offset that the last one names.
fn pages(mut page: impl FnMut(usize) -> String) -> Vec<String> {
    let (mut pages, mut offset) = (Vec::new(), Some(0));
    while let Some(at) = offset {
        let text = page(at);
        let (part, next) = text
            .rsplit_once("\n[")
            .filter(|(_, note)| note.contains("more"))
            .unwrap_or((&text, ""));
        offset = next.trim_end_matches(']').rsplit(' ').next().unwrap().parse().ok();
        pages.push(part.into());
    }
    pages
}

#[test]
fn a_workbook_keeps_its_names_dates_zeros_and_filtered_rows() {
    let service = team().serve();
    assert_eq!(read_sample(&service, "orders.xls"), ORDERS);
    assert_eq!(
        read_sample(&service, "orders.xlsx"),
        format!(
            "{ORDERS}\n\n## 合计 (hidden)\n\n[a formula is shown where the file holds no result for it]\n\n\
             | 总计 | =SUM(订单!F4:F5) |\n|---|---|"
        )
    );
    let values = read_sample(&service, "values.xlsx");
    assert!(
        values.ends_with("| 2026-12-03 | 09:05:00 | 30:00:00 | TRUE | 6901234567892 | 0.3 | =F2*2 |"),
        "{values}"
    );
    let formats = read_sample(&service, "formats.xlsx");
    assert!(
        formats.contains("| -5% | 5% | € 1234.5 | -¥3 | 12345 | 12345 | 0600042 | 0.5 | -5 | -5元 |"),
        "{formats}"
    );
    assert_eq!(
        read_sample(&service, "calculated.xlsx"),
        "## Sheet1\n\n| 2 | 0 | #DIV/0! |\n|---|---|---|"
    );
}

#[test]
fn nothing_is_left_out_without_a_word() {
    let service = team().serve();
    assert!(read_sample(&service, "formula.xls").ends_with("| 3 | =A1*2 |\n|---|---|"));
    let reviewed = read_sample(&service, "reviewed.docx");
    assert!(
        reviewed.starts_with("初稿\n\n[not shown: any comments, pictures in this file."),
        "{reviewed}"
    );
    assert!(!read_sample(&service, "brief.docx").contains("not shown"));
}

#[test]
fn word_powerpoint_and_pdf_become_markdown() {
    let service = team().serve();
    for (name, parts) in [
        ("brief.docx", &["# 春季海报", "主色用深蓝。", "| 横幅 | 1200x400 |"][..]),
        ("deck.pptx", &["第一季度", "销量上升", "库存不足", "先讲补货"]),
        (
            "report.pdf",
            &[
                "of 3 pages",
                "missing: 1]",
                "Page 2",
                "Returns are free",
                "退货期限为三十天",
            ],
        ),
        ("no-printing.pdf", &["Returns are free for a month."]),
    ] {
        let text = read_sample(&service, name);
        assert!(parts.iter().all(|part| text.contains(part)), "{name}: {text}");
    }
    assert!(
        read_sample(&service, "statement.pdf").starts_with("|日期|摘要|金额|\n|---|---|---|\n|2026-12-01|货款 A1|3.5|")
    );
    assert!(read_sample(&service, "terms.pdf").starts_with("<!-- Page 1 -->"));
}

#[test]
fn the_bytes_decide_what_a_file_is() {
    let service = team().serve();
    assert_eq!(output(read(&service, "download", sample("orders.xls"))), ORDERS);
    assert_eq!(output(read(&service, "orders.csv", sample("orders.xls"))), ORDERS);
    assert_eq!(output(read(&service, "export.xls", "a\tb\r\n1\t2")), "a\tb\n1\t2");
    assert_eq!(
        output(read(&service, "about.md", "A PDF starts with %PDF-1.7")),
        "A PDF starts with %PDF-1.7"
    );
}

#[test]
fn a_file_that_cannot_be_read_gets_the_cause_and_a_way_on() {
    let service = team().serve();
    let half = |name| sample(name)[..sample(name).len() / 2].to_vec();
    for (name, content, cause) in [
        ("scan.pdf", sample("scan.pdf"), "it is a scan"),
        ("gbk-font.pdf", sample("gbk-font.pdf"), "font"),
        ("locked.pdf", sample("locked.pdf"), "encrypted with a password"),
        ("locked.xlsx", sample("locked.xlsx"), "encrypted with a password"),
        ("photos.zip", sample("photos.zip"), "ZIP archive"),
        ("half.docx", half("brief.docx"), "damaged"),
        ("half.xlsx", half("orders.xlsx"), "damaged"),
        ("half.xls", half("orders.xls"), "damaged"),
        ("stub.pdf", b"%PDF-1.7\n1 0 obj".to_vec(), "damaged"),
        ("guarded.xlsx", b"\x17\x04\0\0\x9c".to_vec(), "company software"),
    ] {
        let error = read(&service, name, content).error(400);
        assert!(
            error.starts_with(name) && error.contains(cause) && error.to_lowercase().contains("ask for"),
            "{error}"
        );
    }
    let huge = fs::File::options()
        .write(true)
        .open(service.home.path("workspaces/main/stub.pdf"))
        .unwrap();
    huge.set_len(200 << 20).unwrap();
    assert!(
        invoke(&service, "main", "read", json!({"path": "stub.pdf"}))
            .error(400)
            .contains("over 100 MB")
    );
}

#[test]
fn a_changed_byte_gives_text_or_an_error_but_never_garbage() {
    let (service, mut random) = (team().serve(), fastrand::Rng::with_seed(13));
    for name in ["orders.xls", "orders.xlsx", "report.pdf"].repeat(8) {
        let mut bytes = sample(name);
        let at = random.usize(8..bytes.len());
        bytes[at] = random.u8(..);
        let reply = read(&service, &format!("{at}-{name}"), bytes);
        let text = reply.text();
        assert!([200, 400].contains(&reply.status), "{name} at {at}: {text}");
        assert!(
            !text.contains('\u{fffd}') && !text.contains("endobj") && !text.contains("could not be"),
            "{text}"
        );
    }
}

#[test]
fn the_pages_of_a_long_workbook_hold_each_row_whole_and_once() {
    let service = team().serve();
    let first = output(read(&service, "long.xlsx", made::workbook(1500)));
    let page = |offset: usize| {
        output(invoke(
            &service,
            "main",
            "read",
            json!({"path": "long.xlsx", "offset": offset}),
        ))
    };
    let pages = pages(page);
    assert!(pages.len() > 5 && pages[1..].iter().all(|page| page.starts_with(['|', '\n', '#'])));
    let whole = pages.concat();
    assert!(
        whole
            .lines()
            .filter_map(|line| line.split("瑜伽垫 ").nth(1)?.split(' ').next()?.parse::<usize>().ok())
            .eq(1..=1500)
    );
    let offset = first
        .split_once("\"Totals\": 1 table rows, counting any header row but no title; to jump to it, use offset ")
        .unwrap()
        .1
        .split(']')
        .next()
        .unwrap();
    assert!(first.lines().next().unwrap().contains(": 1500 table rows"), "{first}");
    assert!(page(offset.parse().unwrap()).starts_with("## Totals\n"));
    assert!(page(1 << 40).starts_with("[nothing at offset"));
    assert_eq!(
        output(read(&service, "long.xlsx", sample("orders.xls"))),
        ORDERS,
        "a new version is converted anew"
    );
}

#[test]
fn openclaws_arguments_never_give_another_part_than_was_meant() {
    let service = team().serve();
    service.home.write("workspaces/main/a.txt", "one\ntwo\nthree");
    let call = |args| invoke(&service, "main", "read", args);
    assert_eq!(
        output(call(json!({"path": "a.txt", "offset": 1, "limit": null}))),
        "one\ntwo\nthree"
    );
    assert!(
        call(json!({"path": "a.txt", "offset": 2, "limit": 1}))
            .error(400)
            .contains("characters, not lines")
    );
    assert!(call(json!({"file_path": "a.txt"})).error(400).contains("Use `path`"));
}

#[test]
fn a_path_from_home_works_where_it_leads_into_the_agents_folders() {
    let service = team().serve();
    let call = |tool, path: &str| invoke(&service, "main", tool, json!({"path": path}));
    service
        .home
        .write("workspaces/main/a.txt", "mine")
        .write("skills/draw/SKILL.md", "Draw.")
        .write("diary.txt", "x");
    assert_eq!(output(call("read", "~/workspaces/main/a.txt")), "mine");
    assert_eq!(output(call("read", "~/skills/draw/SKILL.md")), "Draw.");
    let command = format!(
        "echo made > ~/out.txt; ln -s {} ~/link",
        service.home.path("diary.txt").display()
    );
    output(invoke(&service, "main", "exec", json!({"command": command})));
    assert_eq!(output(call("read", "~/out.txt")), "made\n");
    for path in [
        "~/diary.txt",
        "~/openclaw.json",
        "~/link",
        "~/../../../../diary.txt",
        "~//diary.txt",
    ] {
        assert!(call("read", path).error(400).contains("tools.exec.readPaths"), "{path}");
    }
    for path in ["~/out.txt", "~/new.txt"] {
        invoke(&service, "main", "write", json!({"path": path, "content": "x"})).error(400);
    }
    assert!(!service.home.path("workspaces/main/~").exists());
}
