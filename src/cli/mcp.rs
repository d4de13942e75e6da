//! `mcp login` and `mcp logout`

use std::time::Duration;

use serde_json::json;

use super::{Context, Failure, Result, output};
use crate::{
    adapters::mcp::oauth::{self, Login, LoginError},
    config::{Config, McpServer},
    gateway::status::mcp::{McpServerView, McpState},
};

const PATIENCE: Duration = Duration::from_secs(600);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Log in to an MCP server that uses OAuth
    Login {
        /// Its key in mcp.servers
        name: String,
        /// Finish a login whose browser is on another machine: the address that it ended at, or the code in that
        #[arg(long, allow_hyphen_values = true)]
        code: Option<String>,
    },
    /// Forget the login to an MCP server
    Logout {
        /// Its key in mcp.servers
        name: String,
    },
}

pub async fn run(cx: &Context, command: Command) -> Result {
    let config = cx.config()?;
    match command {
        Command::Login { name, code } => {
            let server = find(&config, &name)?;
            let login = Login::new(server, &config.home).map_err(Failure::invalid)?;
            let outcome = match code {
                Some(code) => login.finish(&code).await.map(|()| true),
                None => in_browser(&login, &server.name).await,
            };
            let logged_in = outcome.map_err(|error| Failure::failed(config.redact(&error.to_string())))?;
            cx.show(
                &json!({"server": server.name, "loggedIn": logged_in}),
                |_| match logged_in {
                    true => format!("Logged in to {name}. Agents have its tools from their next turn."),
                    false => format!("The login to {name} waits for its code."),
                },
            )
        }
        Command::Logout { name } => {
            let server = find(&config, &name)?;
            let had_login = oauth::logout(server, &config.home).await?;
            cx.show(
                &json!({"server": server.name, "loggedIn": false}),
                |_| match had_login {
                    true => format!("Logged out of {name}."),
                    false => format!("There was no login to {name}."),
                },
            )
        }
    }
}

/// False if the login has to be finished with `--code`.
async fn in_browser(login: &Login<'_>, name: &str) -> Result<bool, LoginError> {
    let begun = login.begin().await?;
    output::note(format_args!(
        "Open this in a browser:\n\n{}\n\nIf the browser is on another machine, copy the address that it ends at, and run\n  \
         clawcrew mcp login {name} --code 'ADDRESS'",
        begun.link
    ));
    let Some(mut callback) = begun.callback else {
        return Ok(false);
    };
    let deadline = tokio::time::Instant::now() + PATIENCE;
    while let Ok(Some(address)) = tokio::time::timeout_at(deadline, callback.visit()).await {
        match login.finish(&address).await {
            Err(stale @ LoginError::Stale) => output::note(stale),
            outcome => return outcome.map(|()| true),
        }
    }
    Err(LoginError::Failed(
        "no browser came back within 10 minutes. Start again, or use --code".into(),
    ))
}

fn find<'a>(config: &'a Config, name: &str) -> Result<&'a McpServer> {
    let key = format!("mcp.servers.{name}");
    let found = config
        .mcp_servers
        .iter()
        .find(|server| server.key == key || server.name == name);
    let missing = || Failure::invalid(format!("{key} is not in the config, or is off: see `clawcrew check`"));
    found.map(|server| &**server).ok_or_else(missing)
}

/// A server's line in `status`.
pub fn describe(server: &McpServerView) -> String {
    let state = match server.state {
        McpState::Idle => "starts when an agent first needs it".into(),
        McpState::Starting => "starting".into(),
        McpState::Ready => crate::domain::text::count(server.tools.unwrap_or_default(), "tool"),
        McpState::Failed => "cannot start; see the warnings".into(),
    };
    format!("{}: {state}", server.name)
}
