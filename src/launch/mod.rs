//! Starting the programs that the config names and that run unconfined: MCP servers and outside agents.
//!
//! Whoever can change such a program gets all the rights of the service's user. So it does not start if any of its code
//! could come from a folder that agents write in. Confining it instead would still hand over the keys in its `env`.

mod words;
mod writable;

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    io::{BufRead, BufReader, Read},
    path::{Component, Path, PathBuf},
};

use words::{CommandLine, Kind, Word};
pub use writable::real;
use writable::{Folder, Writable};

use crate::{
    config::{Agent, Config, Finding, McpServer, McpTransport, Program, Runtime, Severity},
    sandbox::Command,
};

/// The folder of the home in which each MCP server has a working folder.
const SERVERS: &str = "mcp";
const MOVE_IT: &str = "Keep the program outside the folders that agents write in";
const IF_DATA: &str = "Move it elsewhere; or, if the program only uses it as data, list it in dataPaths";

#[derive(Debug, thiserror::Error)]
#[error("{key}: {problem}")]
pub struct Changeable {
    key: String,
    problem: String,
}

/// An MCP server's command, and the folder that it runs in, which may not exist yet.
///
/// Servers such as a browser let their caller read and write in their working folder. So that is not the home, with
/// its config and token, unless the config says so or an argument names a file there.
pub fn server(config: &Config, server: &McpServer, program: &Program) -> Result<(Command, PathBuf), Changeable> {
    let home = config.home.root();
    let mut launch = Launch::new(config, server.key.clone(), program, home);
    let is_in_home = |word: &Word| {
        let path = home.join(&word.text);
        Path::new(&word.text).is_relative() && (path.exists() || path.with_added_extension("py").exists())
    };
    if program.cwd.is_none() && !launch.line.arguments().iter().any(is_in_home) {
        launch.cwd = home.join(SERVERS).join(&server.name);
        // Nobody but the server's own callers would have put these here.
        if let Some(runner) = launch.line.runs_code_from_cwd()
            && let Some(planted) = fs::read_dir(&launch.cwd)
                .into_iter()
                .flatten()
                .flatten()
                .find(|entry| words::is_project_file(&entry.file_name().to_string_lossy()))
        {
            let problem = format!(
                "is not started: it would run unconfined, and `{runner}` would take code or settings from {:?}, which \
                 an agent may have written through the server. Delete that, or set cwd",
                planted.path()
            );
            return Err(Changeable {
                key: format!("{}.cwd", server.key),
                problem,
            });
        }
    }
    if let Some(folder) = launch.writable.holder(&launch.cwd) {
        return Err(launch.refuse("cwd", "its working folder", folder, "Set cwd to another folder"));
    }
    Ok((launch.command()?, launch.cwd))
}

/// An outside agent's command. It works in `workspace` unless the config says where.
pub fn agent(config: &Config, agent: &Agent, program: &Program, workspace: &Path) -> Result<Command, Changeable> {
    let key = format!("{}.runtime", agent.key.as_deref().unwrap_or_default());
    let mut launch = Launch::new(config, key, program, workspace);
    // Coding agents run the hooks and servers that the settings in their working folder name.
    if let Some(folder) = launch
        .writable
        .holders(&launch.cwd)
        .find(|folder| !folder.is_only_for(agent))
    {
        let advice = "Give the agent a workspace of its own and no other cwd, or a sandbox";
        return Err(launch.refuse(
            "cwd",
            "its working folder, whose settings and scripts it may run,",
            folder,
            advice,
        ));
    }
    if let (Some(folder), Some(runner)) = (launch.writable.holder(&launch.cwd), launch.line.runs_code_from_cwd()) {
        if !matches!(agent.runtime, Runtime::Acp(_)) {
            let what = format!("the working folder, where `{runner}` looks for code,");
            let advice = "Name the installed program itself, or give the agent a sandbox";
            return Err(launch.refuse("command", &what, folder, advice));
        }
        // The protocol tells the program where to work, so it can start elsewhere.
        launch.cwd = config.home.root().into();
        if let Some(folder) = launch.writable.holder(&launch.cwd) {
            return Err(launch.refuse("command", "the home, where it starts,", folder, MOVE_IT));
        }
    }
    launch.command()
}

/// A program on the service's `PATH` that no agent can change.
pub fn installed(config: &Config, name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    let writable = Writable::of(config);
    let mut files = env::split_paths(&path).map(|folder| folder.join(name));
    files.find(|file| file.is_absolute() && file.is_file() && writable.holder(file).is_none())
}

/// What `check` says of the programs that would not start.
pub fn findings(config: &Config) -> Vec<Finding> {
    let servers = config
        .mcp_servers
        .iter()
        .filter_map(|settings| match &settings.transport {
            McpTransport::Stdio(program) => server(config, settings, program).err(),
            McpTransport::Http { .. } => None,
        });
    let unconfined = config.agents.values().filter(|it| it.exec.sandbox.is_none());
    let agents = unconfined.filter_map(|it| agent(config, it, it.runtime.program()?, &it.workspace).err());
    let finding = |Changeable { key, problem }| Finding {
        severity: Severity::Warning,
        file: config.path.clone(),
        line: None,
        key,
        message: problem,
    };
    servers.chain(agents).map(finding).collect()
}

struct Launch<'a> {
    /// Where the config has it.
    key: String,
    program: &'a Program,
    line: CommandLine<'a>,
    cwd: PathBuf,
    writable: Writable,
}

impl<'a> Launch<'a> {
    fn new(config: &Config, key: String, program: &'a Program, folder: &Path) -> Self {
        let cwd = program.cwd.as_deref().unwrap_or(folder).into();
        Self {
            key,
            program,
            line: CommandLine::new(program),
            cwd,
            writable: Writable::of(config),
        }
    }

    fn command(&self) -> Result<Command, Changeable> {
        // The program looks up others in its PATH too, so folders that agents can fill are left out of it.
        let path = self
            .variable("PATH")
            .unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
        let is_safe = |folder: &PathBuf| folder.is_absolute() && self.writable.holder(folder).is_none();
        let (safe, left_out): (Vec<_>, Vec<_>) = env::split_paths(&path).partition(is_safe);
        let find = |name: &str| {
            let folders = safe.iter().chain(&left_out);
            let mut files = folders.map(|folder| self.cwd.join(folder).join(name));
            if name.contains('/') {
                Some(self.cwd.join(name))
            } else {
                files.find(|file| file.is_file())
            }
        };
        if let Some(file) = find(&self.program.command) {
            self.check_code("command", "its program", &file)?;
            for interpreter in first_line(&file).split_whitespace().filter_map(find) {
                self.check_code("command", "its program's interpreter", &interpreter)?;
            }
        }
        for file in self.line.wrapped().filter(|name| !name.contains('/')).filter_map(find) {
            self.check_code("args", "a program that it runs", &file)?;
        }
        for word in self.line.arguments() {
            self.check_word("args", &format!("\"{}\"", word.text), &word)?;
        }
        for (name, value) in self.program.env.iter().filter(|(name, _)| name != "PATH") {
            for word in words::of_variable(name, value.expose()) {
                self.check_word(&format!("env.{name}"), "a path in it", &word)?;
            }
        }
        if let Some(home) = self.home() {
            if let Some(folder) = self.writable.holder(&home) {
                return Err(self.refuse("command", "its HOME, whose settings it loads,", folder, "Set env.HOME"));
            }
            for packages in self.line.package_folders().map(|folder| home.join(folder)) {
                if let Some(folder) = self
                    .writable
                    .holder(&packages)
                    .or(self.writable.inside(&packages).next())
                {
                    return Err(self.refuse("command", "the folder of its packages", folder, "Set env.HOME"));
                }
            }
        }
        // An empty PATH would mean the working folder.
        let path = env::join_paths(safe)
            .ok()
            .filter(|path| !path.is_empty())
            .unwrap_or_else(|| "/usr/bin:/bin".into());
        Ok(Command::configured(self.program, &self.cwd)
            .cwd(&self.cwd)
            .env([("PATH", path)]))
    }

    /// A word that may name a file. Nothing tells code from data, so any that agents can change is refused, except the
    /// plain words of a program that works in such a folder.
    fn check_word(&self, key: &str, what: &str, word: &Word) -> Result<(), Changeable> {
        let path = self.expanded(&word.text).unwrap_or_else(|| PathBuf::from(&word.text));
        let is_plain = path.is_relative() && word.kind == Kind::Plain && self.writable.holder(&self.cwd).is_some();
        let path = self.cwd.join(path);
        if word.kind == Kind::Code {
            return self.check_code(key, what, &path);
        }
        let holder = self
            .writable
            .holder(&path)
            .filter(|_| !is_plain && !self.is_data(&path));
        holder.map_or(Ok(()), |folder| Err(self.refuse(key, what, folder, IF_DATA)))
    }

    /// What a shell makes of a path that starts with `~/` or with a variable.
    fn expanded(&self, text: &str) -> Option<PathBuf> {
        let (start, rest) = text.split_once('/')?;
        let folder = match if start == "~" {
            "HOME"
        } else {
            start.strip_prefix('$')?.trim_matches(['{', '}'])
        } {
            "PWD" => self.cwd.clone(),
            name => self.cwd.join(self.variable(name)?),
        };
        Some(folder.join(rest.trim_start_matches('/')))
    }

    /// A file that runs, and the folders around it that it may load more from.
    fn check_code(&self, key: &str, what: &str, file: &Path) -> Result<(), Changeable> {
        if let Some(folder) = self.writable.holder(file) {
            return Err(self.refuse(key, what, folder, MOVE_IT));
        }
        match self.writable.beside(file).find(|folder| !self.is_data(&folder.path)) {
            Some(folder) => Err(self.refuse(key, &format!("code beside {what}"), folder, IF_DATA)),
            None => Ok(()),
        }
    }

    fn is_data(&self, path: &Path) -> bool {
        let climbs = path.components().any(|part| part == Component::ParentDir);
        !climbs
            && self
                .program
                .data_paths
                .iter()
                .any(|data| path.starts_with(data) || real(data) == path)
    }

    fn variable(&self, name: &str) -> Option<OsString> {
        let own = self.program.env.iter().find(|(own, _)| own == name);
        own.map(|(_, value)| value.expose().into())
            .or_else(|| env::var_os(name))
    }

    fn home(&self) -> Option<PathBuf> {
        self.variable("HOME").map(|home| self.cwd.join(home))
    }

    fn refuse(&self, key: &str, what: &str, folder: &Folder, advice: &str) -> Changeable {
        let problem =
            format!("is not started: it would run unconfined, and {what} can be changed in {folder}. {advice}");
        Changeable {
            key: format!("{}.{key}", self.key),
            problem,
        }
    }
}

/// What follows a script's `#!`.
fn first_line(file: &Path) -> String {
    let mut line = String::new();
    _ = File::open(file).map(|file| BufReader::new(file.take(256)).read_line(&mut line));
    line.strip_prefix("#!").unwrap_or_default().into()
}
