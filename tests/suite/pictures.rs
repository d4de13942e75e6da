//! No picture spoils the conversation that it is in.

use serde_json::{Value, json};

use crate::support::{model::*, service::*};

const JPEG: &[u8] = b"\xff\xd8\xff\xe0 pixels";

/// Posts files to a room, and waits for the answer.
fn show(service: &Service, files: &[(&str, &[u8])]) {
    let upload = |(name, content): &(&str, &[u8])| {
        service.call("POST", &format!("/api/v1/files?name={name}")).body(*content).send().expect(201)
    };
    let message = json!({"sender": "ann", "text": "Look", "files": files.iter().map(upload).collect::<Value>()});
    service.wait_for_request(&service.post("/api/v1/rooms/lab/messages", message).expect(202));
}

fn pictures(request: &Request) -> Vec<&str> {
    request.messages.iter().flat_map(|message| &message.images).map(String::as_str).collect()
}

#[test]
fn a_files_content_says_whether_it_is_a_picture_and_of_which_type() {
    let model = FakeModel::start(|_| Answer::text("Seen."));
    let service = Team::new(&model, &["a"]).serve();
    show(&service, &[("chart.png", b"<svg/>"), ("photo.png", JPEG)]);
    assert_eq!(pictures(&model.requests()[0]), ["data:image/jpeg;base64,/9j/4CBwaXhlbHM="]);
}

#[test]
fn a_picture_that_the_provider_refuses_is_left_out_and_the_chat_goes_on() {
    let model = FakeModel::start(|request| match pictures(request).len() {
        0 => Answer::text("Answered."),
        _ => Answer::error(400, "At least one of the image dimensions exceed max allowed size"),
    });
    let service = Team::new(&model, &["a"]).serve();
    show(&service, &[("tall.jpg", JPEG)]);
    service.ask("lab", "And now?");
    assert_eq!(service.texts("lab", "reply"), ["Answered.", "Answered."]);
}

#[test]
fn pictures_that_fill_the_window_leave_room_for_a_whole_summary() {
    let summary = format!("{}The end.", "A fact. ".repeat(200));
    let model = FakeModel::start(move |request| {
        Answer::text(if request.system.starts_with("Summarise") { summary.as_str() } else { "Seen." })
    });
    let service = Team::new(&model, &["a"]).set("models.providers.fake.models.0.contextWindow", json!(10_000)).serve();
    (0..8).for_each(|_| show(&service, &[("photo.jpg", JPEG)]));
    assert!(model.requests().last().unwrap().contains("The end."));
}
