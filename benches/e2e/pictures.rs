//! What it takes to scale a phone photo, which happens once.

use std::io::Cursor;

use image::{ImageFormat, Rgb, RgbImage};
use serde_json::json;

use crate::{
    Row, Size,
    measure::{median_ms, peak_mb},
    support::{model::FakeModel, service::Team},
};

pub fn run(size: Size) -> Vec<Row> {
    let (width, rounds) = (size.pick(4000, 160) as u32, size.pick(5, 1));
    let mut random = fastrand::Rng::with_seed(1);
    let model = FakeModel::answering([]);
    let service = Team::new(&model, &["main"]).serve();
    for round in 0..rounds {
        let grainy = |x: u32, y: u32| Rgb([x, y, x + y].map(|along| (along / 40) as u8 + random.u8(..48)));
        let mut photo = Vec::new();
        RgbImage::from_fn(width, width * 3 / 4, grainy)
            .write_to(&mut Cursor::new(&mut photo), ImageFormat::Jpeg)
            .unwrap();
        service.home.write(&format!("workspaces/main/{round}.jpg"), photo);
    }
    let read = |round: usize| {
        let call = json!({"tool": "read", "args": {"path": format!("{round}.jpg")}});
        assert_eq!(
            service.post("/tools/invoke", call).expect(200)["result"]["content"][1]["type"],
            "image"
        );
    };
    vec![
        Row::new("Reading a 12-megapixel photo", median_ms(rounds, read), "ms").at_most(1000.0),
        Row::new("Reading it again", median_ms(rounds, read), "ms"),
        Row::new("The service's peak memory meanwhile", peak_mb(&service), "MB"),
    ]
}
