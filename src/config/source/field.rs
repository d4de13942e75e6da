//! A typed view of one key, which may be absent. A value of the wrong kind leaves a remark and reads as absent, so
//! one pass finds every fault.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    ops::RangeInclusive,
    path::PathBuf,
    time::Duration,
};

use super::{Files, Node, Value, clean_path};
use crate::{
    config::{Env, Glob, Severity},
    domain::text,
};

const MAX_SECONDS: f64 = 100.0 * 365.0 * 24.0 * 3600.0;
/// How a placeholder starts, such as a variable that is not set.
const PLACEHOLDER: [char; 3] = ['<', '{', '$'];

/// What reading any field may need.
pub struct Context<'a> {
    root: &'a Node,
    pub env: Env,
    pub home: PathBuf,
    pub files: RefCell<Files>,
    /// Values that `Config::redact` must hide.
    pub secrets: RefCell<BTreeSet<String>>,
    /// Secret files, each read once.
    pub(super) vaults: RefCell<HashMap<PathBuf, Result<String, String>>>,
}

impl<'a> Context<'a> {
    pub fn new(root: &'a Node, env: Env, home: PathBuf, files: Files) -> Self {
        Self {
            root,
            env,
            home,
            files: files.into(),
            secrets: RefCell::default(),
            vaults: RefCell::default(),
        }
    }

    pub fn root(&'a self) -> Field<'a> {
        Field {
            node: Some(self.root),
            nearest: self.root,
            context: self,
        }
    }

    /// An absolute path. `~` is the user's folder, and a relative path starts in the home.
    pub fn resolve_path(&self, text: &str) -> PathBuf {
        clean_path(&match text.split_once('/').unwrap_or((text, "")) {
            ("~" | "$HOME", rest) => self.home.join(self.env.get("HOME").unwrap_or_default()).join(rest),
            _ => self.home.join(text),
        })
    }
}

#[derive(Clone, Copy)]
pub struct Field<'a> {
    node: Option<&'a Node>,
    /// The node itself, or else the closest one above it. Remarks go there.
    nearest: &'a Node,
    pub context: &'a Context<'a>,
}

impl<'a> Field<'a> {
    fn child(self, node: &'a Node) -> Self {
        node.seen.set(true);
        Self {
            node: Some(node).filter(|node| !matches!(node.value, Value::Null)),
            nearest: node,
            ..self
        }
    }

    pub fn absent(self) -> Self {
        Self { node: None, ..self }
    }

    pub(super) fn value(self) -> Option<&'a Value> {
        self.node.map(|node| &node.value)
    }

    pub fn is_set(self) -> bool {
        self.node.is_some()
    }

    pub fn is_object(self) -> bool {
        matches!(self.value(), Some(Value::Object(_)))
    }

    pub fn is_list(self) -> bool {
        matches!(self.value(), Some(Value::List(_)))
    }

    pub fn is_empty(self) -> bool {
        match self.value() {
            Some(Value::Object(object)) => object.is_empty(),
            Some(Value::List(items)) => items.is_empty(),
            value => value.is_none(),
        }
    }

    /// This field if it is set, else `other`.
    pub fn or(self, other: Self) -> Self {
        if self.is_set() || !other.is_set() { self } else { other }
    }

    /// For settings that no harm comes from ignoring: a value that is not an object is passed over with a warning.
    pub fn optional_object(self) -> Self {
        if self.is_set() && !self.is_object() {
            self.warn("is ignored, because it is not an object. Write it as { key: value }");
            return self.absent();
        }
        self
    }

    /// For settings that no harm comes from ignoring: a list or an object is passed over with a warning.
    pub fn optional_text(self) -> Option<String> {
        if self.is_object() || self.is_list() {
            self.warn("is ignored, because it is not text. Write it as one string");
            return None;
        }
        self.text()
    }

    fn object(self) -> Option<&'a indexmap::IndexMap<String, Node>> {
        let Value::Object(object) = self.value()? else {
            return self.expected("an object, written { key: value }");
        };
        self.nearest.opened.set(true);
        Some(object)
    }

    pub fn get(self, key: &'static str) -> Self {
        let field = self.entry(key);
        if self.is_object() && !field.is_set() && !self.nearest.missed.borrow().contains(&key) {
            self.nearest.missed.borrow_mut().push(key);
        }
        field
    }

    /// The value under a name that the user chose.
    pub fn entry(self, name: &str) -> Self {
        self.object()
            .and_then(|object| object.get(name))
            .map_or(self.absent(), |node| self.child(node))
    }

    /// The field at a path such as `auth.token`.
    pub fn at(self, path: &'static str) -> Self {
        path.split('.').fold(self, Self::get)
    }

    pub fn entries(self) -> impl Iterator<Item = (&'a str, Self)> {
        let entries = self
            .object()
            .into_iter()
            .flatten()
            .map(move |(key, node)| (key.as_str(), self.child(node)));
        entries.filter(|(_, field)| field.is_set())
    }

    /// The items of a list. Any other value counts as a list of one.
    pub fn items(self) -> impl Iterator<Item = Self> {
        let nodes = match self.node {
            Some(
                node @ Node {
                    value: Value::List(items),
                    ..
                },
            ) => {
                node.opened.set(true);
                items.as_slice()
            }
            Some(node) => std::slice::from_ref(node),
            None => &[],
        };
        nodes.iter().map(move |node| self.child(node))
    }

    /// The objects of a list with their positions, less the items that stand for comments.
    pub fn records(self) -> impl Iterator<Item = (usize, Self)> {
        let is_comment = |item: Self| matches!(item.value(), Some(Value::Text(text)) if text.starts_with(['/', '#']));
        self.items()
            .enumerate()
            .filter(move |&(_, item)| !item.is_empty() && !is_comment(item))
    }

    /// Keys that need nothing done, because they describe what we do anyway or are only labels.
    pub fn accept(self, keys: &[&str]) {
        keys.iter().for_each(|key| _ = self.entry(key));
    }

    /// A key of this object that nothing has read so far.
    pub fn unread_key(self) -> Option<&'a str> {
        self.object()?
            .iter()
            .find(|(_, node)| !node.seen.get())
            .map(|(key, _)| key.as_str())
    }

    /// The text with its variables filled in, and the first of them that is not set.
    pub(super) fn substituted(self) -> Option<(String, Option<&'a str>)> {
        let text = match self.value()? {
            Value::Text(text) => text,
            Value::Integer(number) => return Some((number.to_string(), None)),
            Value::Float(number) => return Some((number.to_string(), None)),
            Value::Bool(flag) => return Some((flag.to_string(), None)),
            _ => return self.expected("text in quotes"),
        };
        let done = self.context.env.substitute(text);
        for name in done.used {
            self.context
                .hide_if_sensitive(name, self.context.env.get(name).unwrap_or_default());
        }
        Some((done.text, done.unset.first().copied()))
    }

    /// The text exactly as it is, blank or not. Numbers count, since ids are often written so.
    pub fn exact_text(self) -> Option<String> {
        let (text, unset) = self.substituted()?;
        unset.inspect(|name| {
            self.warn(format!(
                "the variable {name} is not set. Set it, or write the value here"
            ))
        });
        Some(text)
    }

    /// The trimmed text, unless it is blank.
    pub fn text(self) -> Option<String> {
        self.exact_text()
            .map(|text| text.trim().to_owned())
            .filter(|text| !text.is_empty())
    }

    pub fn texts(self) -> Vec<String> {
        self.items().filter_map(Self::text).collect()
    }

    pub fn globs(self) -> Vec<Glob> {
        self.texts().iter().map(|pattern| Glob::new(pattern)).collect()
    }

    fn parsed<T: std::str::FromStr>(self, wanted: &str, valid: impl Fn(&T) -> bool) -> Option<T> {
        if self.is_object() || self.is_list() {
            return self.expected(wanted);
        }
        let text = self.text()?;
        if text.starts_with(PLACEHOLDER) {
            self.warn(format!("is a placeholder, so the default applies. Write {wanted}"));
            return None;
        }
        text.to_lowercase()
            .parse()
            .ok()
            .filter(valid)
            .or_else(|| self.expected(wanted))
    }

    pub fn flag(self) -> Option<bool> {
        self.parsed("true or false", |_| true)
    }

    pub fn is_false(self) -> bool {
        self.flag() == Some(false)
    }

    /// For a switch that guards something. Where its text is blank or a placeholder, it counts as `safe`.
    pub fn flag_or(self, safe: bool) -> Option<bool> {
        let is_text = matches!(self.value(), Some(Value::Text(_)));
        if is_text && self.text().is_none_or(|text| text.starts_with(PLACEHOLDER)) {
            self.warn(format!(
                "is blank or a placeholder, so it counts as {safe}. Write true or false"
            ));
            return Some(safe);
        }
        self.flag()
    }

    /// For a switch that lets somebody in or something run.
    pub fn is_off(self) -> bool {
        self.flag_or(false) == Some(false)
    }

    pub fn whole<T: TryFrom<u64>>(self, range: RangeInclusive<u64>) -> Option<T> {
        self.node?;
        let wanted = format!("a whole number from {} to {}", range.start(), range.end());
        self.parsed(&wanted, |number| range.contains(number))?.try_into().ok()
    }

    /// A whole number from `least` up to more than any real use.
    pub fn count<T: TryFrom<u64>>(self, least: u64) -> Option<T> {
        self.whole(least..=u32::MAX.into())
    }

    pub fn amount(self) -> Option<f64> {
        self.parsed("a number, 0 or more", |number: &f64| {
            number.is_finite() && *number >= 0.0
        })
    }

    /// A length of time, written as a number of `unit`.
    pub fn duration(self, unit: Duration) -> Option<Duration> {
        self.amount()
            .map(|amount| Duration::from_secs_f64((amount * unit.as_secs_f64()).min(MAX_SECONDS)))
    }

    pub fn seconds(self) -> Option<Duration> {
        self.duration(Duration::from_secs(1))
    }

    /// A size, written in megabytes.
    pub fn megabytes(self) -> Option<u64> {
        self.amount().map(|amount| (amount * f64::from(1 << 20)) as u64)
    }

    /// One of `options`. A misspelling is an error. Any other word may come from another version of OpenClaw, and
    /// is read as the first option, which must be the safest.
    pub fn choice<T: Copy>(self, options: &[(&str, T)]) -> Option<T> {
        self.position_among(&Vec::from_iter(options.iter().map(|(name, _)| *name)))
            .map(|index| options[index].1)
    }

    fn position_among(self, names: &[&str]) -> Option<usize> {
        let word = self.text()?;
        if let Some(index) = names.iter().position(|name| name.eq_ignore_ascii_case(&word)) {
            return Some(index);
        }
        let unknown = format!("\"{}\" is not one of {}", text::clip(&word, 40), names.join(", "));
        match super::report::misspelling_of(&word, names.iter().copied()) {
            Some(name) => self.error(format!("{unknown}. Did you mean \"{name}\"?")),
            None => self.warn(format!(
                "{unknown}, so it is read as \"{}\". Choose one of them",
                names[0]
            )),
        }
        Some(0)
    }

    pub fn path(self) -> Option<PathBuf> {
        let text = self.text()?;
        if text.starts_with('~') && self.context.env.get("HOME").is_none() {
            self.warn("HOME is not set, so ~ stands for the config's folder. Write the path in full");
        }
        if cfg!(unix) && text.contains(":\\") {
            self.warn("is a Windows path, which here names a folder beside the config. Write this machine's path");
        }
        Some(self.context.resolve_path(&text))
    }

    pub fn paths(self) -> Vec<PathBuf> {
        self.items().filter_map(Self::path).collect()
    }

    /// An HTTP address without a slash at its end; or what is wrong with it.
    pub fn url(self) -> Option<Result<String, String>> {
        let (text, unset) = self.substituted().filter(|(text, _)| !text.trim().is_empty())?;
        let url = url::Url::parse(&text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        Some(match (unset, url) {
            (Some(name), _) => Err(format!("needs the variable {name}. Set it")),
            (None, None) => Err("is not a URL. Write one that starts with https:// or http://".into()),
            (None, Some(url)) => {
                self.context.hide(url.password().unwrap_or_default());
                url.query_pairs()
                    .for_each(|(name, value)| self.context.hide_if_sensitive(&name, &value));
                Ok(text.trim().trim_end_matches('/').into())
            }
        })
    }

    fn expected<T>(self, wanted: &str) -> Option<T> {
        self.error(format!("must be {wanted}"));
        None
    }

    pub fn has_error(self) -> bool {
        self.nearest
            .remarks
            .borrow()
            .iter()
            .any(|(severity, _)| *severity == Severity::Error)
    }

    pub fn error(self, message: impl Into<String>) {
        self.nearest.remark(Severity::Error, message.into());
    }

    pub fn warn(self, message: impl Into<String>) {
        self.nearest.remark(Severity::Warning, message.into());
    }

    pub fn unsupported(self, message: impl Into<String>) {
        self.nearest.remark(Severity::Unsupported, message.into());
    }
}
