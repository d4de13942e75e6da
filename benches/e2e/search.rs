//! `memory_search` over many notes, half of them in Chinese.

use serde_json::json;

use crate::{
    Row, Size,
    measure::{median, timed},
    team::{COORDINATOR, Crew},
};

const QUERIES: [&str; 2] = [
    "which poster did the client approve for the spring sale",
    "客户确认的春季促销海报是哪一张",
];

pub fn run(size: Size) -> Vec<Row> {
    let notes = size.pick(10_000, 100);
    let note = |number: usize| match number % 2 {
        0 => format!(
            "- 09:30 t{number} from main: Draw poster {number} for the spring sale → completed: the client approved it\n"
        ),
        _ => {
            format!("- 09:30 t{number} from main: 为春季促销画第 {number} 张海报 → completed: 客户已经确认，可以发布\n")
        }
    };
    let mut rows = Vec::new();
    for per_file in [25, 1] {
        let crew = Crew::new();
        for first in (0..notes).step_by(per_file) {
            let lines: String = (first..first + per_file).map(note).collect();
            crew.home
                .write(&format!("workspaces/{COORDINATOR}/memory/{first:05}.md"), lines);
        }
        let service = crew.home.serve();
        let search = |round: usize| {
            let call = json!({"tool": "memory_search", "args": {"query": QUERIES[round % 2]}});
            timed(|| assert!(service.post("/tools/invoke", call).text().contains("completed")))
        };
        let what = format!("{notes} notes in {} files", notes / per_file);
        rows.push(Row::new(format!("The first search of {what}"), search(0), "ms"));
        rows.push(
            Row::new(
                format!("Later searches of {what}"),
                median((0..size.pick(40, 2)).map(search)),
                "ms",
            )
            .at_most(20.0),
        );
    }
    rows
}
