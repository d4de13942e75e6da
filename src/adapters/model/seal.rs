//! Claude from 5.1 on signs each thinking block over all that came before it, and refuses the request if any of that
//! has since changed: the tail, an edited workspace file, a compaction. It does take a history without the block.
//!
//! So such a reply is stamped with a digest of its prompt, and its reasoning goes back only while that still fits.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Message, Prompt, history};
use crate::config::Model;

const FIELD: &str = "prompt_sha256";

/// A digest of a prompt so far. None for models that need none.
pub(super) struct Seal(Option<Sha256>);

impl Seal {
    pub fn new(model: &Model, prompt: &Prompt) -> Self {
        let start = || Sha256::new_with_prefix(json!([prompt.system, prompt.tools]).to_string());
        Self(signs_whole_prompt(model).then(start))
    }

    pub fn stamp(mut native: Value, model: &Model, prompt: &Prompt) -> Value {
        let mut seal = Self::new(model, prompt);
        prompt
            .messages
            .iter()
            .chain(&prompt.tail().map(Message::user))
            .for_each(|message| seal.add(message));
        if let Some(digest) = seal.digest() {
            native[FIELD] = digest.into();
        }
        native
    }

    pub fn add(&mut self, message: &Message) {
        let Some(hash) = &mut self.0 else { return };
        let content = match message {
            Message::User { text, images } => json!([text, images.len()]),
            Message::Assistant(reply) => json!([reply.text, reply.calls]),
            Message::Tool(result, images) if images.is_empty() => json!(result),
            Message::Tool(result, images) => json!([result, images.len()]),
        };
        hash.update(content.to_string());
    }

    /// Whether `native` may go back after the messages added so far.
    pub fn holds(&self, native: &Value) -> bool {
        self.digest().is_none_or(|digest| native[FIELD] == digest)
    }

    fn digest(&self) -> Option<String> {
        self.0.clone().map(|hash| format!("{:x}", hash.finalize()))
    }
}

pub fn signs_whole_prompt(model: &Model) -> bool {
    history::version(model, "claude") >= (5, 1)
}
