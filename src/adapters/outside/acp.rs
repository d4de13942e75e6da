//! One prompt to a program that speaks version 1 of the Agent Client Protocol.
//!
//! We offer it no files and no terminal, so it uses its own, and all that it can ask of us is permission.

use std::time::Duration;

use serde_json::{Value, json};

use super::{MAX_ANSWER_BYTES, OutsideError};
use crate::{
    adapters::rpc::{self, Peer},
    config::Program,
    domain::text,
    workspace::Workspace,
};

const VERSION: u64 = 1;
/// Long enough for `npx` to fetch the program first.
const START_TIME: Duration = Duration::from_secs(120);
/// How long a program whose work is cancelled gets to stop by itself.
const CANCEL_TIME: Duration = Duration::from_secs(1);
const PROMPT: &str = "session/prompt";
const ALLOW_ONCE: &str = "allow_once";

pub enum Step {
    /// It waits for [`Acp::permit`].
    Asks(String),
    Answers(String),
}

/// Dropping it cancels the prompt and ends the program.
pub struct Acp {
    /// Taken only when this is dropped.
    peer: Option<Peer>,
    /// The session whose prompt is still running.
    session: Option<Value>,
    requests: u64,
    /// The permission request that waits for our answer.
    asked: Option<Value>,
    /// The last tool call that it announced, which a permission request may name by its id alone.
    announced: Value,
    said: String,
    /// It has used a tool since it last spoke, so what it said then was not its answer yet.
    worked: bool,
}

impl Acp {
    pub async fn start(program: &Program, workspace: &Workspace, prompt: &str) -> Result<Self, OutsideError> {
        let peer = Some(Peer::new(super::command(program, workspace)?.spawn().await?));
        let mut acp = Self {
            peer,
            session: None,
            requests: 0,
            asked: None,
            announced: Value::Null,
            said: "".into(),
            worked: false,
        };
        let folder = program
            .cwd
            .as_deref()
            .unwrap_or(workspace.working_folder())
            .to_string_lossy();
        let late = |_| OutsideError::Protocol(format!("it opened no session within {}s", START_TIME.as_secs()));
        let session = tokio::time::timeout(START_TIME, acp.open_session(&folder))
            .await
            .map_err(late)??;
        acp.request(
            PROMPT,
            json!({"sessionId": session, "prompt": [{"type": "text", "text": prompt}]}),
        )?;
        acp.session = Some(session);
        Ok(acp)
    }

    async fn open_session(&mut self, folder: &str) -> Result<Value, OutsideError> {
        let greeting = json!({"protocolVersion": VERSION, "clientCapabilities": {}, "clientInfo": rpc::client_info()});
        let version = self.call("initialize", greeting).await?["protocolVersion"].clone();
        if version != VERSION {
            return Err(OutsideError::Protocol(format!(
                "it speaks version {version}, and we speak {VERSION}"
            )));
        }
        let opened = self
            .call("session/new", json!({"cwd": folder, "mcpServers": []}))
            .await?;
        opened
            .get("sessionId")
            .cloned()
            .ok_or_else(|| OutsideError::Protocol("its session has no id".into()))
    }

    /// Lets it work until it needs a person or has finished.
    pub async fn step(&mut self) -> Result<Step, OutsideError> {
        let Some(result) = self.listen(PROMPT).await? else {
            // Nobody is asked a question to which they could not say yes.
            return match self.asked.as_ref().and_then(|asked| option(asked, ALLOW_ONCE)) {
                Some(_) => Ok(Step::Asks(self.question())),
                None => Err(OutsideError::NotJustOnce(self.question())),
            };
        };
        self.session = None;
        match result["stopReason"].as_str() {
            Some("end_turn") => Ok(Step::Answers(std::mem::take(&mut self.said))),
            reason => Err(OutsideError::Unfinished(reason.unwrap_or("it gave no reason").into())),
        }
    }

    /// Answers its question, for this once: a standing permission would reach further than the person agreed to.
    pub fn permit(&mut self, allowed: bool) -> Result<(), OutsideError> {
        let Some(asked) = self.asked.take() else { return Ok(()) };
        let kinds: &[&str] = if allowed {
            &[ALLOW_ONCE]
        } else {
            &["reject_once", "reject_always"]
        };
        let outcome = match kinds.iter().find_map(|kind| option(&asked, kind)) {
            Some(option) => json!({"outcome": "selected", "optionId": option["optionId"]}),
            None => json!({"outcome": "cancelled"}),
        };
        self.peer()?
            .input
            .send(&rpc::answer(&asked, json!({"outcome": outcome})));
        Ok(())
    }

    fn question(&self) -> String {
        let call = self
            .asked
            .as_ref()
            .map_or(&Value::Null, |asked| &asked["params"]["toolCall"]);
        let announced = Some(&self.announced).filter(|announced| announced["toolCallId"] == call["toolCallId"]);
        let field = |name| {
            Some(call)
                .into_iter()
                .chain(announced)
                .map(|call| &call[name])
                .find(|value| !value.is_null())
        };
        let title = field("title").and_then(Value::as_str).unwrap_or("use a tool");
        let input = field("rawInput").map(Value::to_string).unwrap_or_default();
        format!("{} {}", text::one_line(title, 300), text::clip(&input, 3000))
            .trim()
            .into()
    }

    async fn call(&mut self, method: &'static str, params: Value) -> Result<Value, OutsideError> {
        self.request(method, params)?;
        let early = || OutsideError::Protocol("it asked for permission before it had a task".into());
        self.listen(method).await?.ok_or_else(early)
    }

    fn request(&mut self, method: &str, params: Value) -> Result<(), OutsideError> {
        self.requests += 1;
        let request = rpc::request(self.requests, method, params);
        self.peer()?.input.send(&request);
        Ok(())
    }

    /// The result of our last request, or None when the program asks for permission first.
    async fn listen(&mut self, method: &'static str) -> Result<Option<Value>, OutsideError> {
        loop {
            let message = self.peer()?.receive().await.map_err(OutsideError::Died)?;
            match (message["method"].as_str(), message.get("id")) {
                (Some("session/update"), _) => self.follow(&message["params"]["update"]),
                (Some("session/request_permission"), Some(_)) => {
                    self.asked = Some(message);
                    return Ok(None);
                }
                (Some(_), Some(_)) => self.peer()?.input.send(&rpc::not_offered(&message)),
                _ if rpc::answered(&message) == Some(self.requests) => {
                    let refused = |why: String| OutsideError::Refused {
                        method,
                        why: text::one_line(&why, 500),
                    };
                    return rpc::outcome(message).map(Some).map_err(refused);
                }
                _ => {}
            }
        }
    }

    fn follow(&mut self, update: &Value) {
        match (update["sessionUpdate"].as_str(), update["content"]["text"].as_str()) {
            (Some("agent_message_chunk"), Some(words)) => {
                if !words.trim().is_empty() && std::mem::take(&mut self.worked) {
                    self.said.clear();
                }
                self.said += text::head(words, MAX_ANSWER_BYTES.saturating_sub(self.said.len()));
            }
            (Some("tool_call"), _) => (self.worked, self.announced) = (true, update.clone()),
            _ => {}
        }
    }

    fn peer(&mut self) -> Result<&mut Peer, OutsideError> {
        self.peer
            .as_mut()
            .ok_or_else(|| OutsideError::Died("it was cancelled".into()))
    }
}

fn option<'a>(asked: &'a Value, kind: &str) -> Option<&'a Value> {
    asked["params"]["options"]
        .as_array()?
        .iter()
        .find(|option| option["kind"] == kind)
}

impl Drop for Acp {
    fn drop(&mut self) {
        let (Some(mut peer), Some(session)) = (self.peer.take(), self.session.take()) else {
            return;
        };
        let Ok(runtime) = tokio::runtime::Handle::try_current() else {
            return;
        };
        peer.input
            .send(&rpc::notification("session/cancel", json!({"sessionId": session})));
        if let Some(asked) = &self.asked {
            peer.input
                .send(&rpc::answer(asked, json!({"outcome": {"outcome": "cancelled"}})));
        }
        let prompt = self.requests;
        runtime.spawn(tokio::time::timeout(CANCEL_TIME, async move {
            while peer
                .receive()
                .await
                .is_ok_and(|message| rpc::answered(&message) != Some(prompt))
            {}
        }));
    }
}
