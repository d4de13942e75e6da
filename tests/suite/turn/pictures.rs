//! A picture reaches the model upright and readable, or the model is told why not. None spoils its conversation.

use std::io::Cursor;

use axum::{Router, http::header::CONTENT_TYPE, routing::get};
use base64::{Engine, engine::general_purpose::STANDARD};
use clawcrew::convert::picture::fit;
use image::{ImageFormat, Rgb, RgbImage, Rgba, RgbaImage};
use serde_json::{Value, json};

use crate::{
    gateway::tool_invocation::{invoke, output},
    support::{model::*, service::*},
};

/// Its top left quarter is red, and the rest is a grey that tells it from others.
fn drawn(width: u32, height: u32, grey: u8, format: ImageFormat) -> Vec<u8> {
    let colour = |x, y| {
        Rgb(if x < width / 2 && y < height / 2 {
            [255, 0, 0]
        } else {
            [grey; 3]
        })
    };
    let mut bytes = Vec::new();
    RgbImage::from_fn(width, height, colour)
        .write_to(&mut Cursor::new(&mut bytes), format)
        .unwrap();
    bytes
}

fn png(grey: u8) -> Vec<u8> {
    drawn(16, 16, grey, ImageFormat::Png)
}

/// A photo from a phone that was held upright: it lies on its side, and EXIF says to turn it clockwise.
fn phone_photo(width: u32, height: u32) -> Vec<u8> {
    let exif = b"\xff\xe1\0\x22Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let jpeg = drawn(width, height, 200, ImageFormat::Jpeg);
    [&jpeg[..2], exif, &jpeg[2..]].concat()
}

/// Posts files to a room, and waits for the answer.
fn show(service: &Service, files: &[(&str, &[u8])]) {
    let upload = |(name, content): &(&str, &[u8])| {
        service
            .call("POST", &format!("/api/v1/files?name={name}"))
            .body(*content)
            .send()
            .expect(201)
    };
    let message = json!({"sender": "ann", "text": "Look", "files": files.iter().map(upload).collect::<Value>()});
    service.wait_for_request(&service.post("/api/v1/rooms/lab/messages", message).expect(202));
}

fn pictures(request: &Request) -> Vec<RgbImage> {
    let decode = |url: &String| {
        let (kind, data) = url.strip_prefix("data:").unwrap().split_once(";base64,").unwrap();
        let format = ImageFormat::from_mime_type(kind).unwrap();
        image::load_from_memory_with_format(&STANDARD.decode(data).unwrap(), format)
            .unwrap()
            .to_rgb8()
    };
    request
        .messages
        .iter()
        .flat_map(|message| &message.images)
        .map(decode)
        .collect()
}

fn greys(request: &Request) -> Vec<u8> {
    pictures(request)
        .iter()
        .map(|it| it.get_pixel(it.width() - 1, it.height() - 1)[1])
        .collect()
}

fn last(model: &FakeModel) -> Request {
    model.requests().pop().unwrap()
}

fn seeing() -> FakeModel {
    FakeModel::start(|_| Answer::text("Seen."))
}

/// Calls `tool` with the arguments that a person's message holds.
fn calling(tool: &'static str) -> FakeModel {
    FakeModel::start(move |request| match request.last().split_once("ann: ") {
        Some((_, arguments)) => Answer::call(tool, serde_json::from_str(arguments.lines().next().unwrap()).unwrap()),
        None => Answer::text("Seen."),
    })
}

fn text_only(team: Team) -> Team {
    team.set("models.providers.fake.models.0.input", json!(["text"]))
}

#[test]
fn a_photo_is_turned_upright_and_scaled_once() {
    let model = seeing();
    let service = Team::new(&model, &["a"])
        .set("agents.defaults.imageMaxDimensionPx", json!(100))
        .serve();
    show(&service, &[("receipt.png", &phone_photo(400, 300))]);
    let [photo] = &pictures(&last(&model))[..] else {
        panic!("{:?}", last(&model).messages)
    };
    assert_eq!(photo.dimensions(), (75, 100));
    assert!(
        photo.get_pixel(70, 5)[1] < 40 && photo.get_pixel(5, 5)[1] > 160,
        "red is now at the top right"
    );
    assert!(last(&model).contains("receipt.png: 300×400, shown at 75×100]"));

    std::fs::remove_dir_all(service.home.path("store/files")).unwrap();
    service.ask("lab", "Again");
    assert_eq!(pictures(&last(&model)), std::slice::from_ref(photo));
}

#[test]
fn a_long_screenshot_keeps_its_width_and_comes_in_parts() {
    let model = seeing();
    let service = Team::new(&model, &["a"])
        .set("agents.defaults.imageMaxDimensionPx", json!(100))
        .serve();
    show(&service, &[("chat.png", &drawn(80, 450, 9, ImageFormat::Png))]);
    let parts = pictures(&last(&model));
    assert!(parts.len() == 5 && parts.iter().all(|part| part.width() == 80));
    assert_eq!(
        (parts[0].get_pixel(0, 0).0, parts[4].get_pixel(0, 0).0),
        ([255, 0, 0], [9; 3])
    );
    assert!(last(&model).contains("80×450, in 5 overlapping parts from the top"));
}

#[test]
fn any_shape_fits_and_no_part_of_it_is_lost() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..60 {
        let (short, long) = (random.u32(1..40), 1 << random.u32(0..12) | random.u32(0..64));
        let (width, height) = if random.bool() {
            (short, long.max(1))
        } else {
            (long.max(1), short)
        };
        let format = [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::WebP][random.usize(0..3)];
        let (fitted, data) = fit(&drawn(width, height, 9, format), 64).unwrap();
        let (mut rest, mut length) = (&data[..], 0);
        for (kind, bytes) in &fitted.parts {
            let part = image::load_from_memory(rest.split_off(..*bytes).unwrap()).unwrap();
            assert!(
                part.width().max(part.height()) <= 64 && kind != "image/webp",
                "{fitted:?}"
            );
            length += part.width().max(part.height());
        }
        assert!(
            fitted.parts.len() <= 16 && length >= fitted.scaled.0.max(fitted.scaled.1),
            "{fitted:?}"
        );
    }
}

#[test]
fn damage_anywhere_gives_a_picture_or_a_reason() {
    let mut random = fastrand::Rng::with_seed(11);
    for whole in [
        png(1),
        phone_photo(24, 16),
        drawn(60, 60, 1, ImageFormat::Jpeg),
        drawn(16, 16, 1, ImageFormat::WebP),
    ] {
        for _ in 0..40 {
            let mut bytes = whole.clone();
            bytes.truncate(random.usize(whole.len() / 2..whole.len() * 2));
            let at = random.usize(0..bytes.len());
            bytes[at] ^= 1;
            if let Ok((fitted, data)) = fit(&bytes, 64) {
                assert!(image::load_from_memory(&data[..fitted.parts[0].1]).is_ok());
                assert!(fitted.parts[0].0 != "image/jpeg" || data.ends_with(b"\xff\xd9"));
            }
        }
    }
}

#[test]
fn what_is_transparent_becomes_white_when_a_picture_is_scaled() {
    let mut bytes = Vec::new();
    RgbaImage::from_pixel(100, 100, Rgba([0; 4]))
        .write_to(&mut Cursor::new(&mut bytes), ImageFormat::Png)
        .unwrap();
    let shown = image::load_from_memory(&fit(&bytes, 64).unwrap().1).unwrap().to_rgba8();
    assert_eq!(shown.get_pixel(9, 9).0, [255; 4]);
}

#[test]
fn the_model_is_told_why_it_does_not_see_a_picture() {
    let model = seeing();
    let service = Team::new(&model, &["a"]).serve();
    let mut huge = png(1);
    huge[16..24].copy_from_slice(&[0, 0, 0xc3, 0x50].repeat(2));
    let sum = crc32fast::hash(&huge[12..29]);
    huge[29..33].copy_from_slice(&sum.to_be_bytes());
    let heic = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic";
    let files: [(&str, &[u8]); 5] = [
        ("a.png", b"<svg/>"),
        ("b.heic", heic),
        ("c.png", &png(1)[..50]),
        ("d.png", &huge),
        ("e.jpg", &png(7)),
    ];
    show(&service, &files);
    let request = last(&model);
    assert_eq!(greys(&request), [7]);
    for (name, why) in [
        ("a.png", "its content is not"),
        ("b.heic", "it is in the HEIC"),
        ("c.png", "it is damaged"),
        ("d.png", "it is too large"),
    ] {
        assert!(
            request.contains(&format!("{name}: not shown, because {why}")),
            "{}",
            request.last()
        );
    }
}

#[test]
fn a_picture_that_the_provider_refuses_is_left_out_for_good_and_others_are_still_shown() {
    let model = FakeModel::start(|request| match greys(request).contains(&13) {
        true => Answer::error(400, "At least one of the image dimensions exceed max allowed size"),
        false => Answer::text("Answered."),
    });
    let service = Team::new(&model, &["a"]).serve();
    [1, 13, 2]
        .into_iter()
        .for_each(|grey| show(&service, &[("it.png", &png(grey))]));
    assert_eq!(service.texts("lab", "reply"), ["Answered."; 3]);
    assert_eq!((greys(&last(&model)), model.count()), (vec![1, 2], 4));
    assert!(last(&model).contains("the provider refused it") && last(&model).contains("max allowed size"));
}

#[test]
fn a_provider_that_takes_few_pictures_gets_the_latest() {
    let model = FakeModel::start(|request| match greys(request).len() {
        0..=2 => Answer::text("Answered."),
        _ => Answer::error(400, "Too many images provided. This model supports up to 2 images"),
    });
    let service = Team::new(&model, &["a"]).serve();
    (1..=3).for_each(|grey| show(&service, &[("it.png", &png(grey))]));
    assert_eq!(greys(&last(&model)), [3]);
}

#[test]
fn old_pictures_give_way_many_at_a_time() {
    let model = seeing();
    let service = Team::new(&model, &["a"]).serve();
    (1..=24).for_each(|grey| show(&service, &[("it.png", &png(grey))]));
    let requests = model.requests();
    assert!(requests.iter().all(|request| greys(request).len() <= 20));
    assert_eq!(greys(&requests[23]), Vec::from_iter(12..=24));
    assert!(requests[23].messages[0].text.contains("To see it again, read its path"));
    assert_eq!(
        requests
            .windows(2)
            .filter(|pair| !pair[1].messages.starts_with(&pair[0].messages))
            .count(),
        1
    );
}

#[test]
fn of_too_many_pictures_at_once_the_rest_are_named() {
    let model = seeing();
    let service = Team::new(&model, &["a"])
        .set("models.providers.fake.models.0.contextWindow", json!(10_000))
        .serve();
    show(&service, &[("a.png", &png(1)), ("b.png", &png(2)), ("c.png", &png(3))]);
    assert_eq!(greys(&last(&model)), [1, 2]);
    assert!(last(&model).contains("c.png: not shown, because one request holds only so many"));
}

#[test]
fn pictures_that_fill_the_window_leave_room_for_a_whole_summary() {
    let summary = format!("{}The end.", "A fact. ".repeat(200));
    let model = FakeModel::start(move |request| {
        Answer::text(if request.system.starts_with("Summarise") {
            summary.as_str()
        } else {
            "Seen."
        })
    });
    let service = Team::new(&model, &["a"])
        .set("models.providers.fake.models.0.contextWindow", json!(10_000))
        .serve();
    (0..8).for_each(|_| show(&service, &[("photo.png", &png(1))]));
    assert!(last(&model).contains("The end."));
}

#[test]
fn a_model_that_takes_no_pictures_is_told_the_key() {
    let model = seeing();
    let service = text_only(Team::new(&model, &["a"])).serve();
    show(&service, &[("it.png", &png(1))]);
    assert!(greys(&last(&model)).is_empty() && last(&model).contains("agents.defaults.imageModel"));
}

#[test]
fn the_image_model_describes_a_picture_once_and_is_paid_for() {
    let model = FakeModel::start(|request| match (request.model.as_str(), &greys(request)[..]) {
        ("eyes", [13]) => Answer::error(400, "no such thing"),
        ("eyes", [grey]) => Answer::text(format!("合计 {grey} 元")),
        (_, []) => Answer::text("Read."),
        _ => Answer::error(400, "this model is blind"),
    });
    let team = text_only(Team::new(&model, &["a"])).set("agents.defaults.imageModel", json!("fake/eyes"));
    let mut service = team.serve();
    show(&service, &[("it.png", &png(42))]);
    assert!(last(&model).last().contains("合计 42 元"));
    assert_eq!(service.list("/api/v1/requests")[0]["usage"]["calls"], 2);
    service.restart();
    show(&service, &[("again.png", &png(42)), ("bad.png", &png(13))]);
    assert!(last(&model).last().contains("合计 42 元") && last(&model).last().contains("could not describe it"));
    service.ask("lab", "And?");
    assert_eq!(model.requests_to("eyes").len(), 2);

    service.reconfigure(&team.set("budgets.request.modelCalls", json!(1)));
    show(&service, &[("a.png", &png(1)), ("b.png", &png(2))]);
    assert_eq!(model.requests_to("eyes").len(), 3);
    service.wait_for_notice("lab", "budgets.request.modelCalls");
}

#[test]
fn read_shows_a_picture_as_it_was_also_after_an_export_and_import() {
    let model = calling("read");
    let team = Team::new(&model, &["a"]);
    let service = team.serve();
    service.home.write("workspaces/a/图表", png(5));
    service.ask("lab", r#"{"path": "图表"}"#);
    assert_eq!(greys(&last(&model)), [5]);
    let key = service.list("/api/v1/sessions")[0]["key"].as_str().unwrap().to_owned();
    let entries = service.list(&format!("/api/v1/sessions/{key}/transcript"));
    let pinned = &entries.iter().find(|entry| entry["kind"] == "result").unwrap()["files"][0];
    let hash = pinned["sha256"].as_str().unwrap();
    assert_eq!(
        service.call("GET", &format!("/api/v1/files/{hash}")).send().body,
        png(5)
    );
    wait_until("the transcript file to name it", || {
        let files = crate::support::tree::files_of_kind(&service.home.path("agents"), "jsonl");
        files
            .iter()
            .any(|file| std::fs::read_to_string(file).unwrap().contains(hash))
    });

    let content = &invoke(&service, "a", "read", json!({"path": "图表"})).expect(200)["result"]["content"];
    assert_eq!(
        content[1],
        json!({"type": "image", "data": STANDARD.encode(png(5)), "mimeType": "image/png"})
    );

    service.home.write("workspaces/a/图表", png(6));
    let export = service.home.path("all.tar");
    service.run(&["export", export.to_str().unwrap()]).ok();
    let other = team.write();
    other.run(&["import", export.to_str().unwrap()]).ok();
    other.serve().ask("lab", r#"{"path": "图表"}"#);
    assert_eq!(greys(&last(&model)), [5, 6]);
}

#[test]
fn read_names_a_picture_once() {
    let model = calling("read");
    let service = Team::new(&model, &["a"])
        .set("agents.defaults.imageMaxDimensionPx", json!(100))
        .serve();
    service
        .home
        .write("workspaces/a/wide.png", drawn(200, 100, 5, ImageFormat::Png));
    service.ask("lab", r#"{"path": "wide.png"}"#);
    let request = last(&model);
    let mut texts = request.messages.iter().map(|message| &message.text);
    assert!(
        texts.any(|it| it.starts_with("[Picture wide.png: 200×100, shown at 100×50]")),
        "{:?}",
        request.messages
    );
}

#[test]
fn a_requester_sees_the_picture_that_a_task_hands_back() {
    let report = json!({"status": "completed", "summary": "Drawn.", "artifacts": ["poster.png"]});
    let model = FakeModel::start(move |request| match request.model.as_str() {
        "artist" => Answer::call("task_report", report.clone()),
        _ if request.contains("Drawn.") => Answer::text("Good."),
        _ => Answer::spawn("artist", "Draw"),
    });
    let service = Team::new(&model, &["boss", "artist"]).serve();
    service.home.write("workspaces/artist/poster.png", png(8));
    service.ask("lab", "A poster");
    assert_eq!(greys(&last(&model)), [8]);
}

#[test]
fn an_mcp_servers_picture_is_shown_and_saved_in_the_workspace() {
    let script = r#"while read -r line; do
        id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
        case $line in
        *'"initialize"'*) result='{"protocolVersion":"2025-06-18"}' ;;
        *'"tools/list"'*) result='{"tools":[{"name":"snap"}]}' ;;
        *'"tools/call"'*) result=$(cat answer.json) ;;
        *) continue ;;
        esac
        printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$result"
    done"#;
    let content = json!([
        {"type": "image", "mimeType": "image/png", "data": STANDARD.encode(png(3))},
        {"type": "resource", "resource": {"uri": "x:y", "mimeType": "image/png", "blob": STANDARD.encode(png(4))}},
        {"type": "image", "mimeType": "image/png", "data": "%%"},
        {"type": "image", "mimeType": "image/svg+xml", "data": STANDARD.encode("<svg>plan</svg>")},
    ]);
    let model = calling("cam__snap");
    let home = Team::new(&model, &["a"])
        .set("mcp.servers.cam", json!({"command": "sh", "args": ["cam.sh"]}))
        .write();
    let service = home
        .write("cam.sh", script)
        .write("answer.json", json!({"content": content}).to_string())
        .serve();
    wait_until("the server", || {
        invoke(&service, "a", "cam__snap", json!({})).status == 200
    });
    service.ask("lab", "{}");
    assert_eq!(greys(&last(&model)), [3, 4]);
    assert!(last(&model).contains("not valid base64") && last(&model).contains("<svg>plan</svg>"));
    let said = output(invoke(&service, "a", "cam__snap", json!({})));
    let path = said.rsplit(' ').next().unwrap();
    assert!(last(&model).contains(path));
    assert_eq!(
        std::fs::read(service.home.path("workspaces/a").join(path)).unwrap(),
        png(4)
    );

    service.home.write(
        "flow.lobster",
        "steps: [{id: snap, command: openclaw.invoke --tool cam__snap}]",
    );
    let ran = service.run(&["--json", "workflow", "run", "flow.lobster"]).ok();
    assert!(ran.contains(path), "{ran}");
}

#[tokio::test(flavor = "multi_thread")]
async fn web_fetch_shows_a_picture_whatever_its_server_calls_it() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/logo", listener.local_addr().unwrap());
    let site = Router::new().route("/logo", get(([(CONTENT_TYPE, "application/octet-stream")], png(9))));
    tokio::spawn(axum::serve(listener, site).into_future());
    let fetch = move || {
        let model = calling("web_fetch");
        let service = Team::new(&model, &["a"])
            .set("tools.web.fetch.allowPrivateNetwork", json!(true))
            .serve();
        service.ask("lab", &json!({"url": url}).to_string());
        last(&model)
    };
    let request = tokio::task::spawn_blocking(fetch).await.unwrap();
    assert!(
        greys(&request) == [9] && request.contains("saved as inbox/pictures/web-"),
        "{:?}",
        request.messages
    );
}
