//! What tools may do: name rules, commands, skills, the web and MCP servers.

use std::{collections::BTreeMap, fmt, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use crate::config::{HostRule, Secret};

/// A name in which `*` stands for any text. OutboxItem case does not matter.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Glob(String);

impl Glob {
    pub fn new(pattern: &str) -> Self {
        Self(pattern.trim().to_lowercase())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn matches(&self, name: &str) -> bool {
        let lowered;
        let name = if name.chars().any(char::is_uppercase) {
            lowered = name.to_lowercase();
            &lowered
        } else {
            name
        };
        let Some((first, others)) = self.0.split_once('*') else {
            return self.0 == name;
        };
        let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
        let inner = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
        let mut parts = middle.split('*');
        inner
            .and_then(|inner| parts.try_fold(inner, |rest, part| Some(rest.split_once(part)?.1)))
            .is_some()
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Patterns, and the config key that gave them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NameList {
    pub key: String,
    pub patterns: Vec<Glob>,
}

impl NameList {
    pub fn contains(&self, name: &str) -> bool {
        self.patterns.iter().any(|pattern| pattern.matches(name))
    }
}

/// One layer of policy over names. Deny wins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NameRule {
    /// None allows everything.
    pub allow: Option<NameList>,
    pub deny: NameList,
}

impl NameRule {
    pub fn permits(&self, name: &str) -> bool {
        !self.deny.contains(name) && self.allow.as_ref().is_none_or(|allow| allow.contains(name))
    }
}

/// A child process that the config names. It gets `env` and no other secret.
#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    pub command: String,
    pub args: Vec<String>,
    pub env: Vec<(String, Secret)>,
    /// None leaves it to `launch`.
    pub cwd: Option<PathBuf>,
    /// `dataPaths`: folders that agents write in, and that the program takes no code from.
    pub data_paths: Vec<PathBuf>,
}

/// `tools.exec`, with the agent's own settings laid over the defaults and the global ones.
#[derive(Clone, Debug, PartialEq)]
pub struct Exec {
    pub security: ExecSecurity,
    pub ask: ExecAsk,
    /// `allowlist` and `safeBins`: globs over a program's name or path.
    pub allowlist: Vec<String>,
    pub timeout: Duration,
    pub limits: ExecLimits,
    /// `readPaths`: readable besides the system folders.
    pub read_paths: Vec<PathBuf>,
    /// `writePaths`: writable besides the workspace.
    pub write_paths: Vec<PathBuf>,
    /// `changeInstructions`: an operator's commands may, also in a workspace that others have used.
    pub change_instructions: bool,
    /// `pathPrepend`.
    pub path_prepend: Vec<PathBuf>,
    pub env: Vec<(String, Secret)>,
    /// `envHosts`: the variables of `env` that commands get only placeholders for, and where each may go.
    pub env_hosts: BTreeMap<String, Vec<HostRule>>,
    pub network: ExecNetwork,
    /// `allowHosts`: reachable besides what `network` allows.
    pub allow_hosts: Vec<HostRule>,
    /// What an OpenClaw `sandbox` setting forces. With one, a command that cannot be confined so does not run at all.
    pub sandbox: Option<Sandbox>,
    /// The file of OpenClaw's that allows less than the config, and has had its way.
    pub tightened: Option<&'static str>,
}

impl Default for Exec {
    fn default() -> Self {
        Self {
            security: ExecSecurity::Full,
            ask: ExecAsk::Off,
            allowlist: Vec::new(),
            timeout: Duration::from_secs(600),
            limits: ExecLimits {
                memory_bytes: None,
                processes: 2048,
                disk_bytes: 20 << 30,
            },
            read_paths: Vec::new(),
            write_paths: Vec::new(),
            change_instructions: false,
            path_prepend: Vec::new(),
            env: Vec::new(),
            env_hosts: BTreeMap::new(),
            network: ExecNetwork::Public,
            allow_hosts: Vec::new(),
            sandbox: None,
            tightened: None,
        }
    }
}

/// What one command may use, with all its processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExecLimits {
    /// None means half of the machine's.
    pub memory_bytes: Option<u64>,
    /// Threads count too.
    pub processes: u64,
    pub disk_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExecNetwork {
    None,
    /// The internet, and the servers that the same task started.
    Public,
    Any,
}

/// The strictest is the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub enum ExecSecurity {
    Deny,
    Allowlist,
    /// Any command, confined.
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub enum ExecAsk {
    Off,
    /// Ask about a command that the allowlist lacks.
    OnMiss,
    Always,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sandbox {
    /// Commands may not write in the workspace.
    pub read_only: bool,
    /// Commands may use the network.
    pub network: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Skills {
    /// `skills.load.extraDirs`, searched after the workspace's and the home's `skills/`.
    pub extra_dirs: Vec<PathBuf>,
    pub entries: BTreeMap<String, SkillEntry>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SkillEntry {
    /// `policy::may_use_skill` refuses one that is not.
    pub enabled: bool,
    /// Goes into the variable that the skill's own `primaryEnv` names.
    pub api_key: Option<Secret>,
    pub env: Vec<(String, Secret)>,
    /// Where its keys may go. None means the hosts that the skill's own files name.
    pub hosts: Option<Vec<HostRule>>,
    /// The variables that its commands get as they are, and so can show to the model.
    pub reveal: Vec<Glob>,
}

/// `tools.web.fetch`.
#[derive(Clone, Debug, PartialEq)]
pub struct WebFetch {
    pub max_chars: usize,
    pub max_response_bytes: u64,
    /// For a PDF or an Office file, which is of no use in part.
    pub max_document_bytes: u64,
    pub max_redirects: usize,
    pub timeout: Duration,
    pub user_agent: Option<String>,
    pub allow_private_network: bool,
    /// `ssrfPolicy.allowedHostnames`: hosts that may be private.
    pub allowed_hosts: Vec<Glob>,
}

impl Default for WebFetch {
    fn default() -> Self {
        Self {
            max_chars: 20_000,
            max_response_bytes: 2 << 20,
            max_document_bytes: 50 << 20,
            max_redirects: 5,
            timeout: Duration::from_secs(30),
            user_agent: None,
            allow_private_network: false,
            allowed_hosts: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct McpServer {
    /// Where the config has it.
    pub key: String,
    /// Its key in `mcp.servers`, made safe for providers. Its tools are offered as `<name>__<tool>`.
    pub name: String,
    pub transport: McpTransport,
    /// `toolFilter`, over the server's own names for its tools.
    pub tools: NameRule,
    pub connect_timeout: Duration,
    pub request_timeout: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum McpTransport {
    Stdio(Program),
    Http(Box<McpEndpoint>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct McpEndpoint {
    pub url: String,
    pub kind: McpHttp,
    pub headers: Vec<(String, Secret)>,
    /// Set by `auth: "oauth"`.
    pub oauth: Option<McpOauth>,
}

/// Which of MCP's transports a URL speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum McpHttp {
    /// Streamable HTTP if it takes that, and else SSE.
    Either,
    Streamable,
    Sse,
}

#[derive(Clone, Debug, PartialEq)]
pub struct McpOauth {
    pub scope: Option<String>,
    pub redirect_url: Option<String>,
    pub client_metadata_url: Option<String>,
    /// Of an app that the operator has registered. Without one, each login registers its own.
    pub client_id: Option<String>,
    pub client_secret: Option<Secret>,
}

impl McpServer {
    pub fn oauth(&self) -> Option<(&McpEndpoint, &McpOauth)> {
        match &self.transport {
            McpTransport::Http(endpoint) => Some((endpoint, endpoint.oauth.as_ref()?)),
            McpTransport::Stdio(_) => None,
        }
    }
}

/// `tools.toolSearch`: how many schemas one search gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ToolSearch {
    pub usual_results: usize,
    pub max_results: usize,
}
