//! Programs and servers that the config names: outside agents and MCP.

use std::{sync::Arc, time::Duration};

use super::roster::{Member, Roster};
use crate::config::{
    Glob, McpEndpoint, McpHttp, McpOauth, McpServer, McpTransport, NameList, NameRule, Program, Runtime, ToolSearch,
    source::Field,
};

/// How to start the agents that `runtime.acp.agent` may name without a command. They must be installed.
const ACP_PROGRAMS: &[(&str, &[&str])] = &[
    ("claude", &["claude-agent-acp"]),
    ("codex", &["codex-acp"]),
    ("gemini", &["gemini", "--acp"]),
    ("cursor", &["cursor-agent", "acp"]),
    ("opencode", &["opencode", "acp"]),
    ("kimi", &["kimi", "acp"]),
    ("qwen", &["qwen", "--acp"]),
];

/// What runs the agent; or what is wrong with its `runtime`.
pub fn runtime(entry: Field<'_>, lacks_sandbox: bool) -> Result<Runtime, String> {
    let field = entry.get("runtime");
    let kind = if field.is_object() {
        field.get("type").text()
    } else {
        field.text()
    };
    let runtime = match kind.as_deref() {
        Some("acp") if field.is_object() => acp(field).map(Runtime::Acp),
        Some("command") if field.is_object() => program(field, field).map(Runtime::Command),
        None if field.is_object() && field.get("command").is_set() => Err("needs type: \"acp\" or \"command\"".into()),
        None | Some("embedded" | "model" | "subagent") => Ok(Runtime::Model),
        Some(_) => Err("is not supported. Write { type: \"acp\" or \"command\", command, args }".into()),
    };
    let runtime = runtime.and_then(|runtime| match runtime {
        Runtime::Acp(_) | Runtime::Command(_) if lacks_sandbox => {
            Err("needs a sandbox that is not supported. Set its workspaceAccess to \"rw\" or \"ro\"".into())
        }
        runtime => Ok(runtime),
    });
    runtime.inspect_err(|problem| field.warn(format!("the agent is off: its runtime {problem}")))
}

fn acp(runtime: Field<'_>) -> Result<Program, String> {
    let acp = runtime.get("acp");
    acp.accept(&["backend", "mode"]);
    let name = acp.get("agent").text().unwrap_or_default();
    let own = if acp.get("command").is_set() || !runtime.get("command").is_set() {
        acp
    } else {
        runtime
    };
    if own.get("command").is_set() {
        return program(own, own);
    }
    let registered = runtime
        .context
        .root()
        .at("plugins.entries.acpx.config.agents")
        .entry(&name);
    match ACP_PROGRAMS.iter().find(|(known, _)| *known == name) {
        _ if registered.is_set() => program(registered, acp),
        Some((_, words)) => launch(words.iter().map(|word| word.to_string()).collect(), acp),
        None => Err("needs the program to start. Add command and args".into()),
    }
}

/// The `command` and `args` of `field`, in the `env` and `cwd` of `setting`.
fn program(field: Field<'_>, setting: Field<'_>) -> Result<Program, String> {
    let command = field.get("command");
    let mut words: Vec<String> = command.items().filter_map(Field::exact_text).collect();
    // One string may be a whole command line, unless it is the path of a file.
    if let [line] = &words[..]
        && !command.is_list()
        && !command.path().is_some_and(|path| path.is_file())
    {
        words = shlex::split(line).ok_or("has a command with an unclosed quote. Close it")?;
    }
    words.extend(field.get("args").items().filter_map(Field::exact_text));
    launch(words, setting)
}

fn launch(words: Vec<String>, setting: Field<'_>) -> Result<Program, String> {
    let (env, cwd) = (
        setting.get("env").secret_map(),
        setting.get("cwd").or(setting.get("workingDirectory")).path(),
    );
    let data_paths = setting.get("dataPaths").paths();
    let mut words = words.into_iter();
    let mut command = words.next().ok_or("needs the program to start. Add command")?;
    if command.contains('/') {
        command = setting.context.resolve_path(&command).display().to_string();
    }
    Ok(Program {
        command,
        args: words.collect(),
        env: env.map_err(|problem| format!("lacks a secret: {problem}"))?,
        cwd,
        data_paths,
    })
}

/// A server, and the agents that it is for.
pub struct McpOffer {
    pub server: Arc<McpServer>,
    /// As the config spells it.
    key: String,
    /// None means all.
    agents: Option<Vec<Glob>>,
}

pub fn mcp_servers(root: Field<'_>, roster: &Roster<'_>) -> Vec<McpOffer> {
    let mut offers = Vec::<McpOffer>::new();
    for (key, field) in root.at("mcp.servers").entries() {
        field.accept(&["description"]);
        let agents = field.get("agents");
        let agents = agents.is_set().then(|| roster.patterns(agents));
        let enabled = !field.get("enabled").is_off() && field.get("disabled").flag_or(true) != Some(true);
        match mcp_server(key, field) {
            _ if !enabled => {}
            Ok(server)
                if offers
                    .iter()
                    .any(|offer| offer.server.name.eq_ignore_ascii_case(&server.name)) =>
            {
                field.warn(format!(
                    "is off: another server's tools are called {}__… too. Rename one",
                    server.name
                ));
            }
            Ok(server) => offers.push(McpOffer {
                server: Arc::new(server),
                key: key.into(),
                agents,
            }),
            Err(problem) => field.warn(format!("is off: it {problem}")),
        }
    }
    offers
}

/// The servers that list the agent or list nobody, narrowed by the agent's own `mcpServers`.
pub fn servers_of(member: &Member<'_>, offers: &[McpOffer]) -> Vec<Arc<McpServer>> {
    let wanted = member.field.get("mcpServers");
    if wanted.is_object() {
        wanted.warn("gives the agent no server. Define servers in mcp.servers, and list their names here");
    }
    let wanted = wanted
        .is_set()
        .then(|| if wanted.is_object() { Vec::new() } else { wanted.globs() });
    let admits = |list: &Option<Vec<Glob>>, name| {
        list.as_ref()
            .is_none_or(|list| list.iter().any(|glob| glob.matches(name)))
    };
    let given = offers
        .iter()
        .filter(|offer| admits(&offer.agents, member.id.as_str()) && admits(&wanted, &offer.key));
    given.map(|offer| offer.server.clone()).collect()
}

/// OpenClaw's modes differ in how a model searches. Here all are one.
pub fn tool_search(root: Field<'_>) -> Option<ToolSearch> {
    let field = root.at("tools.toolSearch");
    let is_off = !field.is_object() && field.flag() == Some(false);
    let field = if field.is_object() { field } else { root.absent() };
    field.accept(&["mode", "codeTimeoutMs"]);
    let search = ToolSearch {
        usual_results: field.get("searchDefaultLimit").count(1).unwrap_or(5),
        max_results: field.get("maxSearchLimit").count(1).unwrap_or(20),
    };
    (!is_off && !field.get("enabled").is_off()).then_some(search)
}

fn oauth(server: Field<'_>) -> Result<McpOauth, String> {
    let field = server.get("oauth");
    if server.get("auth").text().as_deref() != Some("oauth") {
        return Err("has an auth other than \"oauth\". Put a token in headers".into());
    }
    // One login for everybody would give each person the operator's account.
    if field
        .get("identity")
        .text()
        .is_some_and(|identity| identity != "shared")
    {
        return Err(
            "wants a login for each requester, which is not supported. Remove oauth.identity to share one".into(),
        );
    }
    if field.get("authProfileId").is_set() {
        return Err(
            "uses an auth profile of OpenClaw. Remove oauth.authProfileId, and run `clawcrew mcp login`".into(),
        );
    }
    let client_secret = field.get("clientSecret").secret().transpose();
    Ok(McpOauth {
        scope: field.get("scope").text(),
        redirect_url: field.get("redirectUrl").text(),
        client_metadata_url: field.get("clientMetadataUrl").text(),
        client_id: field.get("clientId").text(),
        client_secret: client_secret.map_err(|problem| format!("lacks a secret: {problem}"))?,
    })
}

fn mcp_server(key: &str, field: Field<'_>) -> Result<McpServer, String> {
    let list = |name, field: Field<'_>| NameList {
        key: format!("mcp.servers.{key}.toolFilter.{name}"),
        patterns: field.globs(),
    };
    let (include, exclude) = (field.at("toolFilter.include"), field.at("toolFilter.exclude"));
    let tools = NameRule {
        allow: (!include.is_empty()).then(|| list("include", include)),
        deny: list("exclude", exclude),
    };
    let timeout = |key, seconds| {
        field
            .get(key)
            .duration(Duration::from_millis(1))
            .unwrap_or(Duration::from_secs(seconds))
    };
    let (connect_timeout, request_timeout) = (timeout("connectionTimeoutMs", 30), timeout("requestTimeoutMs", 60));
    let kind = match field.get("transport").or(field.get("type")).text().as_deref() {
        None => McpHttp::Either,
        Some("sse") => McpHttp::Sse,
        Some(_) => McpHttp::Streamable,
    };
    let headers = field.get("headers").secret_map();
    let transport = match field.get("url").url() {
        None => McpTransport::Stdio(program(field, field)?),
        Some(url) => McpTransport::Http(Box::new(McpEndpoint {
            url: url.map_err(|problem| format!("has a url that {problem}"))?,
            kind,
            headers: headers.map_err(|problem| format!("lacks a secret: {problem}"))?,
            oauth: field.get("auth").is_set().then(|| oauth(field)).transpose()?,
        })),
    };
    let safe = key.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
    let name = if safe.starts_with(|c: char| c.is_ascii_alphabetic()) {
        safe
    } else {
        format!("mcp-{safe}")
    };
    Ok(McpServer {
        key: format!("mcp.servers.{key}"),
        name,
        transport,
        tools,
        connect_timeout,
        request_timeout,
    })
}
