//! What a session is for does not depend on how its key is spelt.

use clawcrew::{
    domain::*,
    store::{Store, tables::*},
};
use serde_json::json;

use crate::support::{model::*, service::*};

#[test]
fn a_key_that_a_caller_spells_like_a_hubs_names_an_ordinary_session() {
    let model = FakeModel::answering([
        Answer::spawn("worker", "Add"),
        Answer::call("sessions_send", json!({"agentId": "boss", "message": "Add what?"})),
        Answer::report("completed", "2 and 2"),
        Answer::report("completed", "4"),
        Answer::text("It is 4."),
    ]);
    let mut service = Team::new(&model, &["boss", "worker"]).serve();
    let body = json!({"model": "openclaw", "messages": [{"role": "user", "content": "Go"}]});
    let call = service.call("POST", "/v1/chat/completions");
    call.header("x-openclaw-session-key", "agent:boss:hub:1f")
        .json(&body)
        .send()
        .expect(200);
    service.kill();
    let store = Store::open(&service.home.path("store")).unwrap();
    let question = TASKS.need(&store, &TaskId(2)).unwrap();
    assert_eq!(question.session.as_str(), "agent:boss:hub:1f");
    assert!(question.is_shown());
    let session = SESSIONS.need(&store, &question.session).unwrap();
    assert_eq!((session.kind(), session.is_one_off()), (SessionKind::Named, false));
}

#[test]
fn a_session_that_was_stored_with_no_kind_keeps_the_one_that_it_had() {
    let room = Address::room("lab");
    let once = Address::one_off();
    for (rest, chat, has_owner, kind) in [
        ("web:group:lab".to_string(), &room, false, SessionKind::Chat),
        (format!("hub:{}", room.tag()), &room, false, SessionKind::Hub),
        (format!("rehearsal:hub:{}", room.tag()), &room, false, SessionKind::Hub),
        ("subagent:1".into(), &room, true, SessionKind::Task),
        (
            format!("api:default:direct:{}", once.peer),
            &once,
            false,
            SessionKind::Chat,
        ),
        ("hub:notes".into(), &once, false, SessionKind::Named),
    ] {
        let key = SessionKey::new(&"boss".into(), rest);
        let row = json!({
            "key": key, "number": 1, "agent": "boss", "chat": chat, "owner": has_owner.then_some("agent:boss:main"),
            "created": Timestamp::UNIX_EPOCH, "updated": Timestamp::UNIX_EPOCH, "entries": 0,
        });
        assert_eq!(serde_json::from_value::<Session>(row).unwrap().kind(), kind, "{key}");
    }
}
