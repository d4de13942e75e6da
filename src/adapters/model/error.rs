//! Why a model call failed, in the provider's own words where it gave any.

use std::{fmt, time::Duration};

use jiff::{Timestamp, fmt::rfc2822};
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::{
    config::{Model, Secret},
    domain::{Notice, OutageCause, text},
    notices::{ModelNotice, Unit},
};

const MAX_DETAIL_CHARS: usize = 600;
/// Shorter values are placeholders such as `ollama` or `x`, and blanking those would garble the message.
const MIN_SECRET_BYTES: usize = 7;

/// How each provider says that the prompt does not fit, in lower case.
const OVERFLOW: &[&str] = &[
    "context_length_exceeded",              // OpenAI, Groq
    "maximum context length",               // OpenAI, DeepSeek, OpenRouter, Mistral, vLLM
    "context window",                       // OpenAI Responses, MiniMax
    "context_window_exceeded",              // Anthropic's stop reason, Zhipu
    "prompt is too long",                   // Anthropic
    "exceed context limit",                 // Anthropic, counting max_tokens
    "request_too_large",                    // Anthropic
    "input is too long",                    // Bedrock
    "model_length",                         // Mistral's finish reason
    "exceeds the maximum number of tokens", // Gemini
    "maximum prompt length",                // xAI
    "reduce the length of the messages",    // Groq
    "exceeded model token limit",           // Moonshot
    "range of input length",                // Qwen
    "prompt exceeds max length",            // Zhipu
    "prompt 超长",                          // Zhipu
    "exceeds the available context size",   // llama.cpp
    "context length",                       // LM Studio, Ollama, Together
    "prompt too long",                      // Ollama
    "longer than the maximum model length", // vLLM
];

/// How providers say that an account is out of money, often under the status of a rate limit.
const NO_CREDIT: &[&str] = &[
    "insufficient_quota",        // OpenAI
    "credit balance is too low", // Anthropic
    "insufficient balance",      // DeepSeek, MiniMax
    "insufficient credits",      // OpenRouter
    "exceeded_current_quota",    // Moonshot
    "arrearage",                 // Qwen
    "余额不足",                  // Zhipu
];

/// How providers say that their content filter has refused a request, in lower case.
const FILTERED: &[&str] = &[
    "content exists risk",        // DeepSeek
    "considered high risk",       // Moonshot
    "data_inspection_failed",     // Qwen
    "datainspectionfailed",       // Qwen
    "inappropriate content",      // Qwen
    "敏感内容",                   // Zhipu
    "sensitive content",          // Zhipu
    "sensitivecontentdetected",   // Doubao
    "new_sensitive",              // MiniMax
    "content_filter",             // Azure
    "content management policy",  // Azure
    "content_policy_violation",   // OpenAI
    "violating our usage policy", // OpenAI
    "content filtering policy",   // Anthropic
    "your input was flagged",     // OpenRouter
];

/// Groq checks the model's own tool calls, and answers a bad one with HTTP 400.
const BAD_CALL: &[&str] = &["tool_use_failed", "tool call validation failed"];

/// Gemini refuses a key with HTTP 400.
const BAD_KEY: &[&str] = &["api key not valid", "api key expired"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The config does not make a valid request.
    Setup,
    /// No connection was made.
    Unreachable,
    /// An HTTP error.
    Status(u16),
    /// An error inside a 200, with the HTTP status that it stands for, if it names one.
    Reported(Option<u16>),
    /// Nothing but keep-alives came for this long.
    Silent(Duration),
    /// The model wrote next to nothing for this long.
    Slow(Duration),
    /// The stream ended before the reply did.
    Cut,
    /// The answer is not in the API's format.
    Garbled,
    /// The model or a content filter declined.
    Refused,
    /// The reply is too large to hold.
    Length,
}

#[derive(Clone, Debug, thiserror::Error)]
pub struct ModelError {
    /// `provider/id`.
    pub model: String,
    pub fault: Fault,
    /// The provider's own text, less secrets. May be empty.
    pub detail: String,
    /// How long the provider asked us to wait.
    pub retry_after: Option<Duration>,
    /// About how many tokens the model wrote before it failed.
    pub output: u64,
}

impl ModelError {
    /// The prompt is too long for the model: compacting it may help.
    pub fn is_overflow(&self) -> bool {
        match self.fault {
            Fault::Status(413) => true,
            // Limits on tokens a minute are put in similar words.
            Fault::Status(429) | Fault::Reported(Some(429)) => false,
            Fault::Status(_) | Fault::Reported(_) => self.says(OVERFLOW),
            _ => false,
        }
    }

    /// The provider minds what the request says, and will mind it in every later request that holds it.
    pub fn is_about_content(&self) -> bool {
        match self.fault {
            Fault::Refused => true,
            Fault::Status(451) => true,
            Fault::Status(_) | Fault::Reported(_) => self.says(FILTERED),
            _ => false,
        }
    }

    /// The model wrote a tool call that its server would not pass on. It may well do better at the next try.
    pub(super) fn is_about_a_call(&self) -> bool {
        self.says(BAD_CALL)
    }

    /// The provider will not take a picture in the prompt: it is damaged, animated or too large.
    pub fn is_about_an_image(&self) -> bool {
        matches!(self.fault, Fault::Status(400 | 415 | 422) | Fault::Reported(Some(400)))
            && self.says(&["image", "图片"])
    }

    /// Of an error about images: it is their number that the provider minds.
    pub fn counts_images(&self) -> bool {
        self.says(&["too many", "at most", "up to", "number of image", "数量"])
    }

    /// The provider took the call on, so it may charge for it.
    pub fn may_have_cost(&self) -> bool {
        !matches!(self.fault, Fault::Setup | Fault::Unreachable | Fault::Status(_))
    }

    /// Why the model may be down for every request. None if the fault lies with this one, or with the config.
    pub fn outage(&self) -> Option<OutageCause> {
        let status = match self.fault {
            _ if self.is_overflow() || self.is_about_content() => return None,
            Fault::Setup | Fault::Refused | Fault::Length => return None,
            Fault::Unreachable => return Some(OutageCause::Unavailable),
            Fault::Silent(_) | Fault::Slow(_) | Fault::Cut | Fault::Garbled => return Some(OutageCause::Failing),
            Fault::Status(status) => Some(status),
            Fault::Reported(status) => status,
        };
        Some(match status {
            _ if status == Some(402) || self.is_out_of_credit() => OutageCause::NoCredit,
            Some(401 | 403) => OutageCause::KeyRefused,
            Some(400) if self.says(BAD_KEY) => OutageCause::KeyRefused,
            // It is larger than a whole minute's allowance of tokens.
            Some(429) if self.says(&["request too large"]) => return None,
            Some(429) => OutageCause::RateLimited,
            Some(503 | 529) => OutageCause::Unavailable,
            None if self.says(&["overloaded"]) => OutageCause::Unavailable,
            None | Some(408 | 409 | 425 | 500 | 502..) => OutageCause::Failing,
            Some(_) => return None,
        })
    }

    /// Of an outage: this one request could be the cause as well. Filters on content answer 403, too.
    pub fn may_be_the_request(&self) -> bool {
        self.outage() == Some(OutageCause::Failing)
            || matches!(self.fault, Fault::Status(403) | Fault::Reported(Some(403)))
    }

    pub(super) fn is_out_of_credit(&self) -> bool {
        self.says(NO_CREDIT)
    }

    pub(super) fn says(&self, phrases: &[&str]) -> bool {
        let detail = self.detail.to_lowercase();
        phrases.iter().any(|phrase| detail.contains(phrase))
    }

    /// What failed, in the provider's words too, and what to check.
    pub fn notice(&self) -> Notice {
        let mut what = Notice::from(self.what());
        if !self.detail.is_empty() {
            what = Unit::detailed(what, Notice::verbatim(&self.detail));
        }
        let wait = self
            .retry_after
            .map(|wait| ModelNotice::AsksToWait { time: span(wait) });
        let notes = wait.into_iter().chain(self.fix());
        notes.fold(what, |what, note| {
            ModelNotice::Noted {
                what,
                note: note.into(),
            }
            .into()
        })
    }

    fn what(&self) -> ModelNotice {
        let model = self.model.clone();
        match self.fault {
            Fault::Setup => ModelNotice::CannotBeCalled { model },
            Fault::Unreachable => ModelNotice::Unreachable { model },
            Fault::Status(status) => ModelNotice::Status { model, status },
            Fault::Reported(_) => ModelNotice::Reported { model },
            Fault::Silent(limit) => ModelNotice::Silent {
                model,
                time: span(limit),
            },
            Fault::Slow(limit) => ModelNotice::Slow {
                model,
                time: span(limit),
            },
            Fault::Cut => ModelNotice::BrokeOff { model },
            Fault::Garbled => ModelNotice::Garbled { model },
            Fault::Refused => ModelNotice::Refused { model },
            Fault::Length => ModelNotice::TooLong { model },
        }
    }

    fn fix(&self) -> Option<ModelNotice> {
        Some(match self.fault {
            _ if self.is_overflow() => ModelNotice::CheckWindow,
            _ if self.is_about_content() => return None,
            Fault::Setup => ModelNotice::CheckSetup,
            Fault::Unreachable | Fault::Status(300..=399) => ModelNotice::CheckAddress,
            Fault::Status(401) if self.model.starts_with("moonshot/") => ModelNotice::CheckMoonshotKey,
            Fault::Status(401 | 403) => ModelNotice::CheckKey,
            Fault::Status(404) => ModelNotice::CheckId,
            Fault::Garbled => ModelNotice::CheckApi,
            Fault::Silent(_) | Fault::Slow(_) => ModelNotice::RaiseTimeout,
            Fault::Length => ModelNotice::AskForLess,
            _ => return None,
        })
    }
}

fn span(duration: Duration) -> Notice {
    Unit::duration(duration.as_millis() as u64)
}

impl fmt::Display for ModelError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.notice(), f)
    }
}

/// A [`ModelError`] whose text may still hold secrets.
pub struct Failure {
    fault: Fault,
    detail: String,
    retry_after: Option<Duration>,
    output: u64,
}

impl Failure {
    pub fn new(fault: Fault, detail: impl Into<String>) -> Self {
        Self {
            fault,
            detail: detail.into(),
            retry_after: None,
            output: 0,
        }
    }

    /// The model had written this many tokens by then.
    pub fn after_writing(self, output: u64) -> Self {
        Self { output, ..self }
    }

    /// The provider ended the reply for a reason of its own.
    pub fn stopped(reason: &str) -> Self {
        Self::new(Fault::Reported(None), format!("it stopped with \"{reason}\""))
    }

    pub fn from_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let json = serde_json::from_str(body).unwrap_or(Value::Null);
        // Gemini's OpenAI-compatible endpoint wraps its error in a list.
        let json = json.get(0).unwrap_or(&json);
        Self {
            fault: Fault::Status(status),
            detail: message(json).unwrap_or_else(|| body.into()),
            retry_after: wait_in_headers(headers).or_else(|| wait_in_body(json)),
            output: 0,
        }
    }

    /// The error that an event of a successful response carries, if any.
    pub fn from_event(event: &Value) -> Option<Self> {
        let error = &event["error"];
        let failed = error.as_object().is_some_and(|fields| !fields.is_empty())
            || error.as_str().is_some_and(|text| !text.is_empty())
            || event["type"] == "error"
            || event["object"] == "error"
            || event["base_resp"]["status_code"].as_u64().is_some_and(|code| code != 0);
        failed.then(|| Self::reported(event))
    }

    pub fn reported(event: &Value) -> Self {
        let error = event.get("error").unwrap_or(event);
        let status = error["code"]
            .as_u64()
            .filter(|code| (400..600).contains(code))
            .map(|code| code as u16);
        let status = status.or_else(|| {
            [&error["type"], &error["code"]]
                .into_iter()
                .find_map(|name| match name.as_str()? {
                    "invalid_request_error" | "invalid_prompt" => Some(400),
                    "rate_limit_error" | "rate_limit_exceeded" => Some(429),
                    _ => None,
                })
        });
        Self {
            fault: Fault::Reported(status),
            detail: message(event).unwrap_or_else(|| event.to_string()),
            retry_after: wait_in_body(event),
            output: 0,
        }
    }

    pub fn of(self, model: &Model) -> ModelError {
        let provider = &model.provider;
        let secrets = provider
            .api_key
            .iter()
            .chain(provider.headers.iter().map(|(_, value)| value));
        // A server that echoes `Bearer <token>` tends to leave out the scheme.
        let tokens = secrets
            .map(|secret| secret.expose().trim())
            .map(|value| value.trim_start_matches("Bearer "));
        let tokens = tokens.filter(|token| token.len() >= MIN_SECRET_BYTES);
        let detail = tokens.fold(self.detail, |detail, token| Secret::new(token).redact(&detail));
        ModelError {
            model: model.name.clone(),
            fault: self.fault,
            detail: text::one_line(&detail, MAX_DETAIL_CHARS),
            retry_after: self.retry_after,
            output: self.output,
        }
    }
}

fn message(body: &Value) -> Option<String> {
    let error = &body["error"];
    let places = [
        &error["message"],
        error,
        &body["message"],
        &body["msg"],
        &body["detail"],
        &body["base_resp"]["status_msg"],
    ];
    let mut message = places
        .into_iter()
        .find_map(|place| place.as_str().filter(|text| !text.is_empty()))?
        .to_owned();
    // OpenRouter's own message is only "Provider returned error".
    if let Some(upstream) = error["metadata"]["raw"].as_str() {
        message = format!("{message}: {upstream}");
    }
    let code = [&error["code"], &error["type"], &error["status"], &body["code"]]
        .into_iter()
        .find_map(Value::as_str);
    Some(match code {
        Some(code) => format!("{message} [{code}]"),
        None => message,
    })
}

fn wait_in_headers(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let millis = ["retry-after-ms", "x-ms-retry-after-ms"]
        .into_iter()
        .find_map(|name| seconds(header(name)?));
    millis.map(|wait| wait / 1000).or_else(|| {
        let value = header("retry-after")?;
        seconds(value).or_else(|| {
            let parse = |date| rfc2822::DateTimeParser::new().parse_timestamp(date).ok();
            // The server's own clock, where it tells it, cancels any error in ours.
            let now = header("date").and_then(parse).unwrap_or_else(Timestamp::now);
            Some(parse(value)?.duration_since(now).try_into().unwrap_or_default())
        })
    })
}

/// Google puts the wait in a `RetryInfo` detail, as in `"37s"`.
fn wait_in_body(body: &Value) -> Option<Duration> {
    let details = body["error"]["details"].as_array()?;
    details
        .iter()
        .find_map(|detail| seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?))
}

fn seconds(number: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(number.parse().ok()?).ok()
}
