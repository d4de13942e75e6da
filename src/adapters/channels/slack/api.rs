//! Slack's Web API, which reports most failures with status 200.

use reqwest::Method;
use serde_json::Value;

use crate::{
    adapters::channels::{
        Failure,
        wire::{Answer, Fields, Wire},
    },
    config::{Connection, Secret},
};

const DOMAINS: &[&str] = &["slack.com", "slack-gov.com", "slack-files.com", "slack-edge.com"];

pub struct Api {
    pub wire: Wire,
    pub bot_token: Secret,
    app_token: Secret,
}

impl Api {
    pub fn new(connection: &Connection, bot_token: &Secret, app_token: &Secret) -> Self {
        let base = connection
            .base_url
            .as_deref()
            .unwrap_or("https://slack.com")
            .trim_end_matches("/api");
        let wire = Wire::new(format!("{base}/api"), DOMAINS, connection.proxy.as_ref());
        Self {
            wire,
            bot_token: bot_token.clone(),
            app_token: app_token.clone(),
        }
    }

    pub async fn call(&self, method: &str, arguments: &[(&str, &str)]) -> Result<Value, Failure> {
        self.call_as(&self.bot_token, "botToken (xoxb-…)", method, arguments)
            .await
    }

    /// A call that people cannot see.
    pub async fn read(&self, method: &str, arguments: &[(&str, &str)]) -> Result<Value, Failure> {
        self.call(method, arguments).await.map_err(Failure::harmless)
    }

    /// An address that is good for one connection.
    pub async fn socket_url(&self) -> Result<String, Failure> {
        let opened = self
            .call_as(&self.app_token, "appToken (xapp-…)", "apps.connections.open", &[])
            .await?;
        Ok(opened.text("url").into())
    }

    async fn call_as(
        &self,
        token: &Secret,
        key: &str,
        method: &str,
        arguments: &[(&str, &str)],
    ) -> Result<Value, Failure> {
        let request = self
            .wire
            .request(Method::POST, &format!("/{method}"))?
            .bearer_auth(token.expose());
        let answer = Answer::to(request.form(arguments)).await?;
        if answer.body["ok"] == true {
            return Ok(answer.body);
        }
        let error = token.redact(answer.body.text("error"));
        let why = format!("{method}: {error}");
        Err(match error.as_str() {
            _ if !answer.status.is_success() || error.is_empty() => answer.failure(&why),
            // What was asked for is so already.
            "already_reacted" | "no_reaction" => return Ok(answer.body),
            "ratelimited" | "rate_limited" => Failure::retry_after(answer.seconds("retry-after"), why),
            "not_authed"
            | "invalid_auth"
            | "account_inactive"
            | "token_revoked"
            | "token_expired"
            | "not_allowed_token_type"
            | "user_removed_from_team"
            | "team_disabled" => Failure::Fatal(format!("Slack refused the token ({why}); check {key}")),
            "missing_scope" => Failure::Refused(format!(
                "{method} needs the scope {}; add it to the app and install the app again",
                answer.body.text("needed")
            )),
            "not_in_channel" => Failure::Refused(format!("{why}; /invite the bot there")),
            "message_not_found" | "cant_update_message" | "edit_window_closed" => Failure::TargetGone(why),
            "msg_too_long" => Failure::Format(why),
            "service_unavailable" | "request_timeout" | "team_added_to_org" => Failure::Unavailable(why),
            // Slack says of these that a part of the work may have been done.
            "internal_error" | "fatal_error" => Failure::Unknown(why),
            _ => Failure::Refused(why),
        })
    }
}
