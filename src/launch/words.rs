//! What a command line says about where its code comes from.

use crate::config::Program;

const SHELLS: [&str; 5] = ["sh", "bash", "dash", "zsh", "fish"];
/// Their arguments hold another command.
const WRAPPERS: [&str; 7] = ["env", "nice", "nohup", "timeout", "stdbuf", "sudo", "xvfb-run"];
/// The first argument that is no option is a script.
const INTERPRETERS: [&str; 10] = [
    "python", "node", "ruby", "perl", "php", "lua", "java", "tsx", "source", ".",
];
const SCRIPTS: [&str; 12] = [
    "sh", "bash", "py", "js", "mjs", "cjs", "ts", "rb", "pl", "php", "lua", "jar",
];
/// They take programs, plug-ins or settings from the working folder. With each, where under `HOME` it keeps packages.
const RUNNERS: [(&str, &[&str]); 21] = [
    ("npx", &[".npm", ".npmrc"]),
    ("npm", &[".npm", ".npmrc"]),
    ("pnpm", &[".cache/pnpm", ".local/share/pnpm", ".npmrc"]),
    ("pnpx", &[".cache/pnpm", ".local/share/pnpm", ".npmrc"]),
    ("yarn", &[".yarn", ".cache/yarn"]),
    ("bun", &[".bun"]),
    ("bunx", &[".bun"]),
    ("deno", &[".cache/deno"]),
    ("uv", &[".cache/uv", ".local/share/uv", ".config/uv"]),
    ("uvx", &[".cache/uv", ".local/share/uv", ".config/uv"]),
    ("pipx", &[".cache/pipx", ".local/share/pipx", ".local/pipx"]),
    ("poetry", &[".cache/pypoetry"]),
    ("pipenv", &[".local/share/virtualenvs"]),
    ("cargo", &[".cargo", ".rustup"]),
    ("go", &["go/pkg", ".cache/go-build"]),
    ("bundle", &[".bundle", ".gem"]),
    ("dotnet", &[".nuget"]),
    ("mvn", &[".m2"]),
    ("gradle", &[".gradle"]),
    ("make", &[]),
    ("just", &[]),
];
/// What they look for there.
const PROJECT_FILES: [&str; 14] = [
    "node_modules",
    "package.json",
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    "bunfig.toml",
    "deno.json",
    ".env",
    "pyproject.toml",
    "uv.toml",
    ".python-version",
    ".venv",
    ".cargo",
    "Makefile",
];
const PYTHON_PACKAGES: &str = ".local/lib";
const NODE_LOADS: [&str; 8] = [
    "-e",
    "-p",
    "-r",
    "--eval",
    "--print",
    "--require",
    "--import",
    "--loader",
];

/// Something that may be a path.
pub struct Word {
    pub text: String,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Any word.
    Plain,
    /// It starts with `./` or `../`.
    Path,
    Code,
}

pub struct CommandLine<'a> {
    program: &'a Program,
    /// The command and its arguments. Those of a shell or another wrapper are cut into words.
    words: Vec<&'a str>,
    wraps: bool,
}

impl<'a> CommandLine<'a> {
    pub fn new(program: &'a Program) -> Self {
        let wraps = SHELLS
            .iter()
            .chain(&WRAPPERS)
            .any(|wrapper| *wrapper == name(&program.command));
        let args = program.args.iter().flat_map(|arg| {
            if wraps {
                pieces(arg).collect()
            } else {
                vec![arg.as_str()]
            }
        });
        Self {
            program,
            words: [program.command.as_str()].into_iter().chain(args).collect(),
            wraps,
        }
    }

    /// The words that may be programs that a wrapper runs.
    pub fn wrapped(&self) -> impl Iterator<Item = &'a str> {
        self.programs().skip(1).map(|(word, _)| word)
    }

    /// The program that would take code from its working folder, though no argument names a file there.
    pub fn runs_code_from_cwd(&self) -> Option<String> {
        self.programs().find_map(|(word, rest)| {
            let mut options = rest.iter().take_while(|word| word.starts_with('-'));
            let option = match name(word) {
                // Isolated, it leaves the working folder out.
                "python"
                    if options
                        .clone()
                        .any(|option| option.starts_with("-I") || option.starts_with("-P")) =>
                {
                    None
                }
                "python" => {
                    let mut own = rest
                        .iter()
                        .take_while(|word| !word.contains('/') && kind(word) != Kind::Code);
                    own.find(|option| is_short(option) && option.contains(['m', 'c']))
                }
                "node" => options.find(|option| NODE_LOADS.contains(&option.split('=').next().unwrap_or_default())),
                name => return RUNNERS.iter().any(|(runner, _)| *runner == name).then(|| name.into()),
            };
            option.map(|option| format!("{} {option}", name(word)))
        })
    }

    /// Relative to `HOME`.
    pub fn package_folders(&self) -> impl Iterator<Item = &'static str> {
        self.programs()
            .flat_map(|(word, _)| match name(word) {
                "python" => &[PYTHON_PACKAGES][..],
                name => RUNNERS
                    .iter()
                    .find(|(runner, _)| *runner == name)
                    .map_or(&[][..], |(_, folders)| folders),
            })
            .copied()
    }

    /// Whatever in the arguments may be a path.
    pub fn arguments(&self) -> Vec<Word> {
        let mut found = Vec::new();
        for (program, rest) in self.programs() {
            let options = rest.iter().take_while(|word| word.starts_with('-')).count();
            let has = |letter| {
                rest[..options]
                    .iter()
                    .any(|option| is_short(option) && option.contains(letter))
            };
            match rest.get(options) {
                Some(module) if name(program) == "python" && has('m') => {
                    found.push(word(&module.replace('.', "/"), Kind::Plain));
                }
                Some(script) if INTERPRETERS.iter().chain(&SHELLS).any(|it| *it == name(program)) && !has('c') => {
                    found.push(word(script, Kind::Code));
                }
                _ => {}
            }
        }
        found.extend(self.words[1..].iter().map(|text| word(text, kind(text))));
        found.extend(self.program.args.iter().flat_map(|arg| paths_in(arg)));
        found
    }

    /// Each word that may be a program, and the words after it.
    fn programs(&self) -> impl Iterator<Item = (&'a str, &[&'a str])> {
        let count = if self.wraps { self.words.len() } else { 1 };
        (0..count).map(|at| (self.words[at], &self.words[at + 1..]))
    }
}

/// Whatever in a variable may be a path. In a list such as `PYTHONPATH` each is code, and an empty one means `.`.
pub fn of_variable(name: &str, value: &str) -> Vec<Word> {
    if name.ends_with("PATH") && value.contains(':') || ["PYTHONPATH", "NODE_PATH", "CLASSPATH"].contains(&name) {
        return value.split(':').map(|folder| word(folder, Kind::Code)).collect();
    }
    paths_in(value).collect()
}

/// Whether a file of this name in the working folder could change what [`CommandLine::runs_code_from_cwd`] runs.
pub fn is_project_file(name: &str) -> bool {
    PROJECT_FILES.contains(&name) || name.ends_with(".py")
}

/// The text as a whole, what follows `--option=` or `-I`, and each of its words.
fn paths_in(text: &str) -> impl Iterator<Item = Word> {
    let value = text.split_once('=').map(|(_, value)| value);
    let attached = text.find('/').filter(|_| is_short(text)).map(|at| text.split_at(at).1);
    let words = pieces(text)
        .flat_map(|piece| piece.split([':', ',', '=']))
        .filter(|piece| !piece.is_empty());
    let all = [text].into_iter().chain(value).chain(attached).chain(words);
    // A sentence may mention a script without running it.
    let is_sentence = text.contains(' ') && !text.starts_with('-');
    all.filter(|text| !text.is_empty())
        .map(move |text| word(text, if is_sentence { Kind::Plain } else { kind(text) }))
}

fn word(text: &str, kind: Kind) -> Word {
    Word {
        text: text.into(),
        kind,
    }
}

fn pieces(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| letter.is_whitespace() || "\"'`;&|()<>".contains(letter))
        .filter(|it| !it.is_empty())
}

fn kind(text: &str) -> Kind {
    match text.rsplit_once('.') {
        _ if text.contains(' ') || text.starts_with('-') => Kind::Plain,
        Some((_, extension)) if SCRIPTS.contains(&extension) => Kind::Code,
        _ if text.starts_with("./") || text.starts_with("../") => Kind::Path,
        _ => Kind::Plain,
    }
}

fn is_short(option: &str) -> bool {
    option.starts_with('-') && !option.starts_with("--")
}

/// A program's name without its folder and version: `python` for `/usr/bin/python3.12`.
fn name(program: &str) -> &str {
    let file = program.rsplit('/').next().unwrap_or(program);
    if file == "." {
        file
    } else {
        file.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.')
    }
}
