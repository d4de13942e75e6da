//! A call that went wrong is an error that says how.

use std::{sync::Arc, time::Duration};

use clawcrew::{
    adapters::model::{Fault, ModelError},
    config::{Api::*, Secret},
    net,
};
use serde_json::{Value, json};

use super::{call, outcome, prompt};
use crate::support::{
    model::{Answer, FakeModel},
    model_apis::{KEY, framed, model_at},
};

async fn error(answer: Answer) -> ModelError {
    outcome(OpenaiCompletions, answer).await.unwrap_err()
}

#[tokio::test]
async fn errors_and_refusals_inside_a_200_are_failures() {
    let finish = |reason| json!({"choices": [{"delta": {"content": "Half"}, "finish_reason": reason}]});
    let response = |response: Value| json!({"type": "response.incomplete", "response": response});
    let incomplete = |reason| response(json!({"status": "incomplete", "incomplete_details": {"reason": reason}}));
    let stop = |reason| json!({"type": "message_delta", "delta": {"stop_reason": reason}});
    let candidate = |reason| json!({"candidates": [{"finishReason": reason}]});
    let refusal = json!({"type": "message", "content": [{"type": "refusal", "refusal": "No."}]});
    let reported = Fault::Reported(None);
    for (api, event, fault, text) in [
        (
            OpenaiCompletions,
            finish("content_filter"),
            Fault::Refused,
            "content_filter",
        ),
        (
            OpenaiCompletions,
            finish("insufficient_system_resource"),
            reported,
            "insufficient",
        ),
        (
            OpenaiCompletions,
            json!({"choices": [{"message": {"refusal": "No."}}]}),
            Fault::Refused,
            "No.",
        ),
        (
            OpenaiCompletions,
            json!({"error": {"code": 502, "message": "Lost"}}),
            Fault::Reported(Some(502)),
            "Lost",
        ),
        (
            OpenaiCompletions,
            json!({"base_resp": {"status_code": 1008, "status_msg": "Lost"}}),
            reported,
            "Lost",
        ),
        (
            OpenaiResponses,
            incomplete("content_filter"),
            Fault::Refused,
            "content_filter",
        ),
        (
            OpenaiResponses,
            response(json!({"status": "failed", "error": {"message": "Lost"}})),
            reported,
            "Lost",
        ),
        (
            OpenaiResponses,
            json!({"type": "error", "code": "server_error", "message": "Lost"}),
            reported,
            "Lost",
        ),
        (
            OpenaiResponses,
            json!({"type": "response.output_item.done", "item": refusal}),
            Fault::Refused,
            "No.",
        ),
        (AnthropicMessages, stop("refusal"), Fault::Refused, "refused"),
        (
            AnthropicMessages,
            json!({"type": "error", "error": {"message": "Overloaded"}}),
            reported,
            "Overloaded",
        ),
        (GoogleGenerativeAi, candidate("SAFETY"), Fault::Refused, "SAFETY"),
        (
            GoogleGenerativeAi,
            candidate("MALFORMED_FUNCTION_CALL"),
            reported,
            "MALFORMED",
        ),
        (
            GoogleGenerativeAi,
            json!({"promptFeedback": {"blockReason": "OTHER"}}),
            Fault::Refused,
            "OTHER",
        ),
        (Ollama, json!({"error": "out of memory"}), reported, "out of memory"),
    ] {
        let error = outcome(api, framed(api, vec![event])).await.unwrap_err();
        assert_eq!(error.fault, fault, "{error}");
        assert!(
            error.to_string().contains(text) && error.may_have_cost() && !error.is_overflow(),
            "{error}"
        );
    }
}

#[tokio::test]
async fn an_end_marker_does_not_make_a_refusal_or_half_a_call_whole() {
    let ended = |delta: Value| {
        Answer::raw([format!(
            "data: {}\n\ndata: [DONE]\n\n",
            json!({"choices": [{"delta": delta}]})
        )])
    };
    assert_eq!(error(ended(json!({"refusal": "No."}))).await.fault, Fault::Refused);
    let half = json!({"tool_calls": [{"id": "x", "function": {"name": "read", "arguments": "{\"pa"}}]});
    assert_eq!(error(ended(half)).await.fault, Fault::Cut);
}

#[tokio::test]
async fn what_is_not_the_api_at_all_is_named_as_such() {
    for body in [
        "<html>Sign in to the network</html>",
        "{\"status\": \"ok\"}",
        "data: {\"choices\": oops\n\n",
    ] {
        let error = error(Answer::raw([body])).await;
        assert_eq!(error.fault, Fault::Garbled, "{error}");
        assert!(error.to_string().contains("baseUrl"), "{error}");
    }
}

#[tokio::test]
async fn silence_is_noticed_before_the_headers_within_the_stream_and_behind_keep_alives() {
    let limit = Duration::from_millis(150);
    let chatter = |piece: &'static str| Answer::raw(std::iter::repeat_n(piece, 20_000)).pace(Duration::from_millis(10));
    let empty_deltas = chatter("data: {\"choices\":[{\"delta\":{\"content\":\"\"}}]}\n\n");
    for answer in [
        Answer::hang(),
        Answer::text("Half").stall(),
        chatter(": keep-alive\n\n"),
        empty_deltas,
    ] {
        let server = FakeModel::start(move |_| answer.clone());
        let mut model = model_at(&server.url(), OpenaiCompletions, "m");
        Arc::make_mut(&mut model.provider).idle_timeout = limit;
        assert_eq!(call(&model, &prompt()).await.unwrap_err().fault, Fault::Silent(limit));
        tokio::task::spawn_blocking(move || server.wait_for_open(0))
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn a_reply_without_end_is_refused_at_a_limit() {
    let endless_line = Answer::raw(std::iter::repeat_n("x".repeat(1 << 20), 9)).stall();
    assert_eq!(error(endless_line).await.fault, Fault::Length);
    let calls = (0..1100).fold(Answer::text(""), |answer, _| answer.and_call("read", json!({})));
    assert!(error(calls).await.to_string().contains("more than 1024 tool calls"));
}

#[tokio::test]
async fn a_finished_reply_counts_even_if_the_connection_then_breaks_or_stays_open() {
    let finished = "data: {\"choices\":[{\"delta\":{\"content\":\"Hi\"},\"finish_reason\":\"stop\"}]}\n\n";
    for answer in [
        Answer::raw([finished]).cut(),
        Answer::raw([finished, "data: [DONE]\n\n"]).stall(),
    ] {
        assert_eq!(outcome(OpenaiCompletions, answer).await.unwrap().text, "Hi");
    }
}

#[tokio::test]
async fn overflow_is_recognised_in_each_provider_s_words() {
    for (status, message, overflow) in [
        (400, "This model's maximum context length is 128000 tokens.", true),
        (400, "Your input exceeds the context window of this model.", true),
        (400, "prompt is too long: 213462 tokens > 200000 maximum", true),
        (
            400,
            "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).",
            true,
        ),
        (
            400,
            "Invalid request: Your request exceeded model token limit: 131072",
            true,
        ),
        (400, "Range of input length should be [1, 30720]", true),
        (400, "Prompt exceeds max length", true),
        (
            500,
            "the request exceeds the available context size, try increasing it",
            true,
        ),
        (413, "", true),
        (400, "Invalid value for 'tools'", false),
        (
            429,
            "Tokens a minute are used up; reduce the length of the messages or wait",
            false,
        ),
    ] {
        let error = error(Answer::error(status, message)).await;
        assert_eq!(
            (error.is_overflow(), error.may_have_cost()),
            (overflow, false),
            "{error}"
        );
    }
    let server = FakeModel::answering([]).context_limit(10);
    assert!(
        call(&model_at(&server.url(), OpenaiCompletions, "m"), &prompt())
            .await
            .unwrap_err()
            .is_overflow()
    );
}

#[tokio::test]
async fn the_provider_s_text_is_kept_and_its_secrets_are_not() {
    let message = format!(
        "Incorrect API key {KEY} with proxy token proxy-secret-1 {}",
        "长".repeat(5000)
    );
    let server = FakeModel::answering([Answer::error(401, &message)]);
    let mut model = model_at(&server.url(), OpenaiCompletions, "m");
    Arc::make_mut(&mut model.provider).headers = vec![("x-proxy".into(), Secret::new("Bearer proxy-secret-1"))];
    let text = call(&model, &prompt()).await.unwrap_err().to_string();
    assert!(
        text.contains("HTTP 401: Incorrect API key [secret] with proxy token [secret] 长"),
        "{text}"
    );
    assert!(
        text.ends_with("(check the provider's apiKey)") && text.chars().count() < 800,
        "{text}"
    );

    Arc::make_mut(&mut model.provider).api_key = Some(Secret::new("two\nlines"));
    let error = call(&model, &prompt()).await.unwrap_err();
    assert!(
        error.fault == Fault::Setup && !error.to_string().contains("lines"),
        "{error}"
    );
}

#[tokio::test]
async fn a_dead_server_is_reported_without_its_url() {
    // Bound but not listening, so that no other test can be given the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!(
        "http://{}/token-in-path?key=token-in-query",
        socket.local_addr().unwrap()
    );
    let error = call(&model_at(&url, OpenaiCompletions, "m"), &prompt())
        .await
        .unwrap_err();
    assert_eq!((error.fault, error.may_have_cost()), (Fault::Unreachable, false));
    assert!(
        error.to_string().contains("could not connect") && !error.to_string().contains("token-in"),
        "{error}"
    );
}

#[tokio::test]
async fn a_redirect_never_takes_a_key_to_another_origin() {
    let elsewhere = FakeModel::answering([]);
    let moved = |to: &str| Answer::error(307, "moved").header("location", to);
    let server = FakeModel::with_rules(|_| Ok(()), {
        let mut answers = [moved("/here"), moved(&elsewhere.url())].into_iter();
        move |_| answers.next().unwrap()
    });
    let response = net::client(&server.url())
        .unwrap()
        .get(server.url())
        .send()
        .await
        .unwrap();
    assert_eq!(
        (response.status().as_u16(), response.url().path(), elsewhere.count()),
        (307, "/here", 0)
    );
}

#[tokio::test]
async fn retry_after_is_read_in_all_its_forms() {
    let limited = || Answer::error(429, "Slow down");
    let dated = |at| {
        limited()
            .header("date", "Wed, 21 Oct 2026 07:28:00 GMT")
            .header("retry-after", at)
    };
    let google = json!([{"error": {"message": "Slow down", "details": [{"retryDelay": "37s"}]}}]);
    for (answer, millis) in [
        (limited().header("retry-after", "3"), Some(3000)),
        (limited().header("retry-after", "0.5"), Some(500)),
        (
            limited().header("retry-after", "3").header("retry-after-ms", "250"),
            Some(250),
        ),
        (limited().header("x-ms-retry-after-ms", "250"), Some(250)),
        (dated("Wed, 21 Oct 2026 07:28:09 GMT"), Some(9000)),
        (dated("Wed, 21 Oct 2026 07:27:00 GMT"), Some(0)),
        (Answer::raw([google.to_string()]).status(429), Some(37_000)),
        (limited().header("retry-after", "soon"), None),
        (limited().header("retry-after", "-1e999"), None),
    ] {
        let error = error(answer).await;
        assert_eq!(
            (error.retry_after, error.detail.as_str()),
            (millis.map(Duration::from_millis), "Slow down")
        );
    }
}
