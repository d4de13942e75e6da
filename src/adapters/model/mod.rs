//! Model calls: one streamed attempt over any provider's API, and the policy for trying again.
//!
//! An adapter only translates. It turns a [`history`] into a request and feeds each event to a [`draft`]; the
//! [`exchange`] owns the connection, the clock and the verdict.

mod anthropic;
mod attempts;
mod draft;
mod effort;
mod error;
mod exchange;
mod frames;
mod gemini;
mod health;
mod history;
mod markup;
mod ollama;
mod openai_completions;
mod openai_responses;
mod pace;
mod quirks;
pub mod refused_tools;
mod rehearse;
mod seal;
mod think;

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};

pub use attempts::Attempts;
pub use error::{Fault, ModelError};
pub use frames::{Frame, Frames};
pub use health::{HEALTH, Health};
pub use markup::find_written_call;
pub use quirks::max_concurrent;
pub use rehearse::{REHEARSAL_MODEL, rehearse};
pub use seal::signs_whole_prompt;
pub use think::ThinkFilter;

use crate::{
    config::{Api, Model},
    domain::{Reply, ToolResult, ToolSpec, text::estimate_tokens},
};

/// About what providers charge for a picture of a common size.
pub const IMAGE_TOKENS: u64 = 1200;
/// The role and separators around each message.
const MESSAGE_TOKENS: u64 = 4;

/// What a model is asked. Calls and results pair up, and the first message is a user's.
#[derive(Clone, Debug, Default)]
pub struct Prompt {
    pub system: String,
    pub tools: Arc<[ToolSpec]>,
    pub messages: Vec<Message>,
    /// Text that changes from call to call. It goes last, so that providers can cache all that comes before.
    pub tail: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Message {
    User { text: String, images: Vec<Image> },
    Assistant(Reply),
    Tool(ToolResult, Vec<Image>),
}

#[derive(Clone, Debug)]
pub struct Image {
    pub media_type: String,
    pub data: Vec<u8>,
}

impl Prompt {
    /// A cautious guess at its size in tokens.
    pub fn estimate_tokens(&self) -> u64 {
        let tools = serde_json::to_string(&self.tools).unwrap_or_default();
        let fixed = [&self.system, &tools]
            .into_iter()
            .chain(&self.tail)
            .map(|text| estimate_tokens(text));
        fixed.chain(self.messages.iter().map(Message::estimate_tokens)).sum()
    }

    fn tail(&self) -> Option<&str> {
        self.tail.as_deref().filter(|tail| !tail.trim().is_empty())
    }
}

impl Message {
    pub fn user(text: impl Into<String>) -> Self {
        Self::User {
            text: text.into(),
            images: Vec::new(),
        }
    }

    /// A cautious guess at its size in tokens.
    pub fn estimate_tokens(&self) -> u64 {
        MESSAGE_TOKENS
            + match self {
                Self::User { text, images } => estimate_tokens(text) + images.len() as u64 * IMAGE_TOKENS,
                Self::Assistant(reply) => reply_tokens(reply),
                Self::Tool(result, images) => estimate_tokens(&result.text) + images.len() as u64 * IMAGE_TOKENS,
            }
    }
}

fn reply_tokens(reply: &Reply) -> u64 {
    let calls = reply
        .calls
        .iter()
        .map(|call| estimate_tokens(&call.name) + estimate_tokens(&call.arguments));
    estimate_tokens(&reply.text) + calls.sum::<u64>()
}

impl Image {
    pub fn base64(&self) -> String {
        STANDARD.encode(&self.data)
    }

    fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64())
    }
}

/// Makes one streamed attempt. `on_text` gets the answer as it is written, and never reasoning or a call written as
/// text. If the server says that it wants the request in another form, it gets that.
///
/// Dropping the future closes the connection, which stops the provider.
pub async fn call(model: &Model, prompt: &Prompt, on_text: &mut (dyn FnMut(&str) + Send)) -> Result<Reply, ModelError> {
    loop {
        let known = quirks::of(model);
        match send(model, prompt, on_text).await {
            Err(error) if quirks::learn(model, known, &error) => tracing::info!("adapting the request: {error}"),
            outcome => return outcome,
        }
    }
}

async fn send(model: &Model, prompt: &Prompt, on_text: &mut (dyn FnMut(&str) + Send)) -> Result<Reply, ModelError> {
    let outcome = match model.provider.api {
        Api::OpenaiCompletions => exchange::run::<openai_completions::Completions>(model, prompt, on_text).await,
        Api::OpenaiResponses => exchange::run::<openai_responses::Responses>(model, prompt, on_text).await,
        Api::AnthropicMessages => exchange::run::<anthropic::Messages>(model, prompt, on_text).await,
        Api::GoogleGenerativeAi => exchange::run::<gemini::Gemini>(model, prompt, on_text).await,
        Api::Ollama => exchange::run::<ollama::Ollama>(model, prompt, on_text).await,
    };
    outcome.map_err(|failure| failure.of(model))
}
