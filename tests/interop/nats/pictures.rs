//! A picture that a worker's tool found is kept by the service, and follows the session to another worker.

use std::io::Cursor;

use base64::{Engine, engine::general_purpose::STANDARD};
use image::{ImageFormat, RgbImage};
use serde_json::json;

use crate::{Crew, support::model::Answer};

#[test]
fn a_picture_follows_its_session_to_a_worker_that_needs_it_described() {
    let mut chart = Vec::new();
    RgbImage::new(8, 8)
        .write_to(&mut Cursor::new(&mut chart), ImageFormat::Png)
        .unwrap();
    let crew = Crew::start(|request| match request.model.as_str() {
        "one" if request.is_task() => Answer::call("read", json!({"path": "chart.png"})),
        "one" => Answer::hang(),
        "eyes" => Answer::text("All black."),
        _ => Answer::report("completed", request.last()),
    });
    let mut one = crew.worker("one");
    one.home.write("work/chart.png", &chart);
    crew.service.say("lab", "ann", "Look");
    let shown = [format!("data:image/png;base64,{}", STANDARD.encode(&chart))];
    crew.model
        .wait_for(|request| request.model == "one" && request.messages.last().unwrap().images == shown);
    one.kill();

    let blind = crew
        .config_of("two")
        .set("models.providers.fake.models.0.input", json!(["text"]));
    let _two = crew.worker_with("two", blind.set("agents.defaults.imageModel", json!("fake/eyes")));
    let task = crew.ended("t1");
    assert!(
        task["report"]["summary"].as_str().unwrap().contains("All black."),
        "{task:#}"
    );
    assert_eq!(crew.model.requests_to("eyes")[0].messages[0].images, shown);
}
