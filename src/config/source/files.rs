//! Reading a config's files, and joining them where `$include` says.

use std::{
    fs::File,
    io::{self, Read},
    path::{Component, Path, PathBuf},
};

use super::{Node, Value, parse::parse};
use crate::config::{Env, Finding, Severity};

/// For all files together, counting a file each time that it is included.
const MAX_BYTES: u64 = 16 << 20;
const MAX_FILES: usize = 5000;
const MAX_INCLUDE_DEPTH: usize = 10;

#[derive(Default)]
pub struct Files {
    /// Every file that was opened or tried, in order.
    pub paths: Vec<PathBuf>,
    bytes_read: u64,
    /// The folders that includes may come from.
    roots: Vec<PathBuf>,
}

impl Files {
    /// A file's text without its byte order mark; or what is wrong with it.
    pub fn read(&mut self, path: &Path) -> Result<String, String> {
        self.paths.push(path.into());
        if self.paths.len() > MAX_FILES {
            return Err(format!(
                "is one of more than {MAX_FILES} files in this config. Include fewer"
            ));
        }
        let (mut bytes, room) = (Vec::new(), MAX_BYTES - self.bytes_read);
        File::open(path)
            .and_then(|file| file.take(room + 1).read_to_end(&mut bytes))
            .map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => "does not exist. Correct the path, or create the file".into(),
                _ => format!("cannot be read: {error}"),
            })?;
        if bytes.len() as u64 > room {
            return Err(format!("takes the config past its limit of {} MB", MAX_BYTES >> 20));
        }
        self.bytes_read += bytes.len() as u64;
        let text = String::from_utf8(bytes).map_err(|_| "is not UTF-8 text. Save it as UTF-8")?;
        Ok(text.trim_start_matches('\u{feff}').into())
    }

    /// As [`Files::read`], for a file that no key names.
    pub fn read_whole(&mut self, path: &Path) -> Result<String, Finding> {
        self.read(path).map_err(|problem| {
            let message = match path.try_exists() {
                Ok(false) => {
                    "this file does not exist. Correct the path, or run `clawcrew init` for an example team".into()
                }
                _ if path.is_dir() => "this is a folder. Name the openclaw.json in it".into(),
                _ => format!("this file {problem}"),
            };
            Finding::about_file(Severity::Error, path.into(), message)
        })
    }

    /// The tree of the config at `path`, with its includes in place. `text` stands for the file's own.
    pub fn tree(&mut self, text: Option<&str>, path: &Path, env: &Env) -> Result<Node, Finding> {
        let extra = env
            .get("OPENCLAW_INCLUDE_ROOTS")
            .into_iter()
            .flat_map(std::env::split_paths);
        self.roots = extra
            .filter(|root| root.is_absolute())
            .chain([path.with_file_name("")])
            .collect();
        let text = match text {
            Some(text) => {
                self.paths.push(path.into());
                text
            }
            None => &self.read_whole(path)?,
        };
        self.parse_last(text, &mut Vec::new())
    }

    /// Parses the file that was read last. `chain` holds the files that led to it.
    fn parse_last(&mut self, text: &str, chain: &mut Vec<PathBuf>) -> Result<Node, Finding> {
        let file = self.paths.len() - 1;
        let mut tree = parse(text, file).map_err(|(line, message)| self.fault(file, line, "", message))?;
        chain.push(self.paths[file].clone());
        self.expand(&mut tree, chain)?;
        chain.pop();
        Ok(tree)
    }

    fn expand(&mut self, node: &mut Node, chain: &mut Vec<PathBuf>) -> Result<(), Finding> {
        let object = match &mut node.value {
            Value::List(items) => return items.iter_mut().try_for_each(|item| self.expand(item, chain)),
            Value::Object(object) => object,
            _ => return Ok(()),
        };
        let include = object.shift_remove("$include");
        object.values_mut().try_for_each(|child| self.expand(child, chain))?;
        let Some(include) = include else { return Ok(()) };
        let has_siblings = !object.is_empty();
        let mut joined = Node::new(Value::Null, node.file, node.line);
        let names = if let Value::List(names) = &include.value {
            names
        } else {
            std::slice::from_ref(&include)
        };
        for name in names {
            merge(&mut joined, self.include(name, chain)?);
        }
        if has_siblings && !matches!(joined.value, Value::Object(_) | Value::Null) {
            let message = "has keys beside it, so the included file must hold an object";
            return Err(self.fault(include.file, include.line, "$include", message.into()));
        }
        let siblings = std::mem::replace(node, joined);
        if has_siblings {
            merge(node, siblings);
        }
        Ok(())
    }

    fn include(&mut self, name: &Node, chain: &mut Vec<PathBuf>) -> Result<Node, Finding> {
        let text = self.locate(name, chain).and_then(|path| {
            self.read(&path)
                .map_err(|problem| format!("{} {problem}", path.display()))
        });
        let text = text.map_err(|message| self.fault(name.file, name.line, "$include", message))?;
        self.parse_last(&text, chain)
    }

    fn locate(&self, name: &Node, chain: &[PathBuf]) -> Result<PathBuf, String> {
        let Value::Text(relative) = &name.value else {
            return Err("must be a file's path, or a list of them".into());
        };
        let path = clean_path(&self.paths[name.file].with_file_name("").join(relative));
        if chain.contains(&path) {
            let circle: Vec<_> = chain
                .iter()
                .chain([&path])
                .map(|path| path.display().to_string())
                .collect();
            Err(format!(
                "the includes form a cycle: {}. Remove one of them",
                circle.join(" → ")
            ))
        } else if chain.len() > MAX_INCLUDE_DEPTH {
            Err(format!(
                "includes are nested more than {MAX_INCLUDE_DEPTH} deep. Include this file from higher up"
            ))
        } else if !self.roots.iter().any(|root| path.starts_with(root)) {
            let path = path.display();
            Err(format!(
                "{path} is outside the config's folder. Move it, or add its folder to OPENCLAW_INCLUDE_ROOTS"
            ))
        } else {
            Ok(path)
        }
    }

    fn fault(&self, file: usize, line: u32, key: &str, message: String) -> Finding {
        Finding {
            severity: Severity::Error,
            file: self.paths[file].clone(),
            line: Some(line),
            key: key.into(),
            message,
        }
    }
}

/// As in OpenClaw: objects merge, lists join, and otherwise the later value wins.
fn merge(base: &mut Node, later: Node) {
    match (&mut base.value, later.value) {
        (Value::List(items), Value::List(more)) => items.extend(more),
        (Value::Object(object), Value::Object(more)) => {
            for (key, node) in more {
                merge(
                    object
                        .entry(key)
                        .or_insert_with(|| Node::new(Value::Null, node.file, node.line)),
                    node,
                );
            }
        }
        (_, value) => *base = Node { value, ..later },
    }
}

/// `path` without `.` and `..`, worked out without the file system, since it need not exist yet.
pub fn clean_path(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(clean.pop()),
            part => clean.push(part),
        }
    }
    clean
}
