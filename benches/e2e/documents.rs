//! `read` of a large workbook, a long PDF and a large CSV.

#[path = "../../tests/suite/documents/made.rs"]
mod made;

use serde_json::json;

use crate::{
    Row, Size,
    measure::{median, timed},
    team::{COORDINATOR, Crew},
};

pub fn run(size: Size) -> Vec<Row> {
    let crew = Crew::new();
    let service = crew.home.serve();
    let put = |name: &str, bytes: &[u8]| _ = crew.home.write(&format!("workspaces/{COORDINATOR}/{name}"), bytes);
    let read = |name: &str, offset: usize| {
        let reply = service.post(
            "/tools/invoke",
            json!({"tool": "read", "args": {"path": name, "offset": offset}}),
        );
        reply.expect(200)["result"]["content"][0]["text"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let mut rows = Vec::new();
    let workbook: fn(usize) -> Vec<u8> = made::workbook;
    for (kind, unit, count, make, words) in [
        ("xlsx", "row", size.pick(50_000, 500), workbook, "瑜伽垫 1 "),
        ("pdf", "page", size.pick(200, 10), made::pdf, "three working days"),
    ] {
        let first_page = |count: usize| {
            let bytes = make(count);
            // A file of a new name is converted anew.
            median((0..size.pick(3, 1)).map(|round| {
                let name = format!("{count}-{round}.{kind}");
                put(&name, &bytes);
                timed(|| assert!(read(&name, 0).contains(words)))
            }))
        };
        let (tenth, whole, what) = (
            first_page(count / 10),
            first_page(count),
            format!("a {count}-{unit} {kind}"),
        );
        let later = (1..=20).map(|page| timed(|| drop(read(&format!("{count}-0.{kind}"), page * 12_000))));
        rows.push(Row::new(format!("The first page of {what}"), whole, "ms").at_most(2000.0));
        rows.push(Row::tenfold(&format!("The first page of {what}"), tenth, whole));
        rows.push(Row::new(format!("A later page of {what}"), median(later), "ms"));
    }
    let every_page = |lines: usize| {
        let text = "2026-12-03,瑜伽垫 加厚,412,86.5,库存不够，先暂停广告\n".repeat(lines);
        let name = format!("{lines}.csv");
        put(&name, &encoding_rs::GBK.encode(&text).0);
        let next = |offset: &usize| {
            read(&name, *offset)
                .rsplit_once("with offset ")?
                .1
                .trim_end_matches(']')
                .parse()
                .ok()
        };
        timed(|| assert!(std::iter::successors(Some(0), next).count() > lines / 400))
    };
    let lines = size.pick(500_000, 5000);
    let (tenth, whole, what) = (
        every_page(lines / 10),
        every_page(lines),
        format!("Every page of a {lines}-row GBK CSV"),
    );
    rows.extend([Row::new(&what, whole, "ms"), Row::tenfold(&what, tenth, whole)]);
    rows
}
