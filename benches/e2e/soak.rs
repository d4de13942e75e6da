//! A steady load for 20 minutes, or for `SOAK_SECONDS`, with a retention of a fortieth of that: memory and the store
//! should level off. The archive and the readable state are meant to grow.

use std::{
    fs,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{
    Row, Size,
    measure::{median, resident_mb, timed},
    team::{ANSWER, Crew, QUESTION, answer_in, completion},
};

const REQUESTS_A_SECOND: u32 = 25;
/// Half of the requests go to these, which last and get compacted. The others stand alone.
const CONVERSATIONS: u32 = 8;
const SAMPLES: u32 = 10;

pub fn run(size: Size) -> Vec<Row> {
    let seconds = std::env::var("SOAK_SECONDS").map(|text| text.parse().expect("SOAK_SECONDS is a whole number"));
    let length = Duration::from_secs(seconds.unwrap_or(size.pick(1200, 4) as u64));
    let crew = Crew::new().configured(|team| {
        team.set("store.retentionDays", json!(length.as_secs_f64() / 40.0 / 86_400.0))
            .set("agents.defaults.contextTokens", json!(8000))
    });
    let service = crew.home.serve();
    let (began, mut asked) = (Instant::now(), 0);
    let (mut rows, mut samples) = (Vec::new(), Vec::new());
    for sample in 1..=SAMPLES {
        let mut times = Vec::new();
        while times.is_empty() || began.elapsed() < length * sample / SAMPLES {
            thread::sleep((Duration::from_secs(1) * asked / REQUESTS_A_SECOND).saturating_sub(began.elapsed()));
            let conversation = asked
                .is_multiple_of(2)
                .then(|| format!("lasting-{}", asked / 2 % CONVERSATIONS));
            let call = completion(
                &service,
                conversation.as_deref(),
                &[if asked % 5 == 0 { "Delegate 2" } else { QUESTION }],
            );
            times.push(timed(|| assert_eq!(answer_in(call.send()), ANSWER)));
            asked += 1;
        }
        let when = format!("After {:.0} s and {asked} requests", began.elapsed().as_secs_f64());
        let (memory, store) = (resident_mb(&service), size_mb(&crew.home.path("store")));
        eprintln!("{when}: {memory:.1} MB of memory, {store:.1} MB of store");
        rows.push(Row::new(format!("{when}: memory"), memory, "MB"));
        rows.push(Row::new(format!("{when}: the store"), store, "MB"));
        samples.push([memory, store, median(times)]);
    }
    let (middle, end) = (samples[samples.len() / 2 - 1], samples[samples.len() - 1]);
    for (at, what) in ["Memory", "The store", "A request's time"].into_iter().enumerate() {
        rows.push(
            Row::new(
                format!("{what} at the end, against half way"),
                end[at] / middle[at],
                "×",
            )
            .at_most(1.2),
        );
    }
    rows.push(Row::new(
        "The archive at the end",
        size_mb(&crew.home.path("archive")),
        "MB",
    ));
    rows.push(Row::new(
        "Readable state at the end",
        size_mb(&crew.home.path("agents")),
        "MB",
    ));
    rows
}

/// Files that vanish meanwhile count as empty.
fn size_mb(path: &Path) -> f64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| size_mb(&entry.path())).sum(),
        Err(_) => fs::metadata(path).map_or(0.0, |file| file.len() as f64 / 1e6),
    }
}
