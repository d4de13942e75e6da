//! Content that a provider refuses.

use super::*;
use crate::support::model_apis::APIS;

fn refusal(api: Api) -> Answer {
    let event = match api {
        Api::OpenaiCompletions => return Answer::error(400, "Content Exists Risk"),
        Api::Ollama => return Answer::error(403, "Your input was flagged"),
        Api::OpenaiResponses => {
            let response = json!({"status": "incomplete", "incomplete_details": {"reason": "content_filter"}});
            json!({"type": "response.incomplete", "response": response})
        }
        Api::AnthropicMessages => json!({"type": "message_delta", "delta": {"stop_reason": "refusal"}}),
        Api::GoogleGenerativeAi => json!({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}),
    };
    framed(api, vec![event])
}

/// Refuses any request that holds TOUCHY, and gives the others these replies in order.
fn touchy(api: Api, replies: impl IntoIterator<Item = Says>) -> FakeModel {
    let mut replies = Vec::from_iter(replies).into_iter();
    strict(api, move |request| {
        if request.body.to_string().contains("TOUCHY") {
            return refusal(api);
        }
        replies.next().unwrap().over(api, request)
    })
}

fn last_sent(server: &FakeModel) -> String {
    sent(server, server.count() - 1)
}

#[test]
fn a_refused_message_is_set_aside_for_good_and_the_rest_stays() {
    for api in APIS {
        let server = touchy(api, [says("Noted."), says("Four.")]);
        let mut service = team_on(api, &server, &["a"]).serve();
        service.ask("lab", "I like walnuts.");
        for _ in 0..2 {
            let told = service.ask("lab", "TOUCHY");
            assert!(
                told.contains("could not answer") && told.contains("you can go on"),
                "{api:?}: {told}"
            );
        }
        service.restart();
        assert_eq!(service.ask("lab", "What is 2 + 2?"), "Four.");
        assert!(last_sent(&server).contains("walnuts") && last_sent(&server).contains("Noted."));
    }
}

#[test]
fn a_refused_result_is_left_out_and_the_turn_goes_on() {
    for api in APIS {
        let read = calls("read", json!({"path": "news.md"}));
        let server = touchy(api, [read, says("I could not read it."), says("Four.")]);
        let home = team_on(api, &server, &["a"]).write();
        let service = home.write("workspaces/a/news.md", "TOUCHY").serve();
        assert_eq!(service.ask("lab", "Read the news."), "I could not read it.", "{api:?}");
        assert!(last_sent(&server).contains("Read the news.") && last_sent(&server).contains("refused this content"));
        assert_eq!(service.ask("lab", "What is 2 + 2?"), "Four.");
        assert_eq!(server.count(), 4);
    }
}

#[test]
fn the_models_own_earlier_answer_is_found_out() {
    let api = Api::OpenaiCompletions;
    let server = touchy(api, [says("TOUCHY"), says("Four.")]);
    let service = team_on(api, &server, &["a"]).serve();
    service.ask("lab", "I like walnuts.");
    assert!(service.ask("lab", "What is 2 + 2?").contains("Content Exists Risk"));
    assert_eq!(service.ask("lab", "What is 2 + 2?"), "Four.");
    assert!(last_sent(&server).contains("walnuts"));
}

#[test]
fn a_fallback_that_takes_the_content_gets_it_whole() {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "a" => refusal(Api::OpenaiCompletions),
        _ => Answer::text(request.last()),
    });
    assert_eq!(
        with_fallback(Team::new(&model, &["a"])).serve().ask("lab", "TOUCHY"),
        "ann: TOUCHY"
    );
}
