//! Putting keys in place of their placeholders in a request, and taking them out of its response.
//!
//! A key goes only where a credential belongs. In a prompt or a message, the host would hand it back in a form that we
//! cannot recognise.

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use hyper::{
    HeaderMap,
    header::{self, HeaderValue},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::bytes::{Captures, Regex};

use super::{
    firewall::{Firewall, Target},
    keys::{Key, PLACEHOLDER},
};
use crate::{config::names_credential, prompts::page};

const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const IN_PATH: &AsciiSet = &IN_QUERY.remove(b':').remove(b'@').remove(b'=').remove(b'+');
/// In one header, URL or body.
const MAX_PLACEHOLDERS: usize = 32;
/// Deeper in JSON lie messages and documents, not logins.
const MAX_JSON_DEPTH: usize = 2;
/// Fields that services take keys in, besides those whose names say so.
const LOGIN_FIELDS: [&str; 8] = ["appid", "app_id", "client_id", "code", "k", "tk", "user", "username"];

static PLACEHOLDERS: LazyLock<Regex> = LazyLock::new(|| pattern(PLACEHOLDER));
/// Each matches the text before a placeholder, and captures the name of the field that it is in.
static FORM_FIELD: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:[\w.%\[\]-]+=[^&]*&)*([\w.%\[\]-]+)=[\w.%+-]*$"));
static JSON_FIELD: LazyLock<Regex> = LazyLock::new(|| pattern(r#"[{,]\s*"([\w.-]+)"\s*:\s*"[\w .:-]*$"#));
static PART_FIELD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?i)^\r\ncontent-disposition: form-data; name="([\w.-]+)"\r\n\r\n[\w .:-]*$"#));

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?-u){text}")).expect("the pattern is valid")
}

/// How a key is written at a place, or None if none may go there.
type Place = Option<fn(&str) -> String>;

/// The keys of one request.
pub(super) struct Swap<'a> {
    firewall: &'a Firewall,
    target: &'a Target,
    is_secure: bool,
    /// Logins as they were sent, and as the command wrote them.
    logins: Vec<(String, String)>,
}

impl<'a> Swap<'a> {
    pub fn new(firewall: &'a Firewall, target: &'a Target, is_secure: bool) -> Self {
        Self {
            firewall,
            target,
            is_secure,
            logins: Vec::new(),
        }
    }

    /// `place` is given the text before each placeholder.
    fn fill(&self, text: &[u8], place: impl Fn(&[u8]) -> Place) -> Vec<u8> {
        let filled = PLACEHOLDERS.replacen(text, MAX_PLACEHOLDERS, |found: &Captures<'_>| {
            let key = self
                .firewall
                .keys()
                .iter()
                .find(|key| key.placeholder.as_bytes() == &found[0]);
            let before = &text[..found.get(0).map_or(0, |whole| whole.start())];
            let written = key.map(|key| self.write(key, place(before)));
            let written = written.and_then(|written| written.map_err(|refusal| self.firewall.refuse(refusal)).ok());
            written.map_or_else(|| found[0].to_vec(), String::into_bytes)
        });
        filled.into_owned()
    }

    fn write(&self, key: &Key, place: Place) -> Result<String, String> {
        let name = &key.variable;
        match place {
            _ if !self.target.is_among(&key.hosts) => Err(key.not_for(self.target)),
            _ if !self.is_secure && self.target.port == 443 => {
                Err(page!("proxy").fill("https only", &[("name", &name)]))
            }
            Some(write) => Ok(write(key.secret.expose())),
            None => Err(page!("proxy").fill("wrong place", &[("name", &name)])),
        }
    }

    pub fn path_and_query(&self, text: &str) -> Vec<u8> {
        self.fill(text.as_bytes(), |before| match memchr::memchr(b'?', before) {
            None => Some(|key| utf8_percent_encode(key, IN_PATH).to_string()),
            Some(mark) => in_form(
                before[mark + 1..]
                    .rsplit(|byte| *byte == b'&')
                    .next()
                    .unwrap_or_default(),
            ),
        })
    }

    pub fn headers(&mut self, headers: &mut HeaderMap) {
        for (name, value) in headers.iter_mut() {
            // Hosts keep and show these.
            let is_public = [header::USER_AGENT, header::REFERER, header::ORIGIN].contains(name);
            let place: Place = if is_public || name.as_str().starts_with("content-") {
                None
            } else {
                Some(as_it_is)
            };
            let login = value.to_str().ok().and_then(|value| value.strip_prefix("Basic "));
            let filled = match login.and_then(|login| Some((login, BASE64_STANDARD.decode(login).ok()?))) {
                Some((login, decoded)) => {
                    let filled = BASE64_STANDARD.encode(self.fill(&decoded, |_| place));
                    self.logins.push((filled.clone(), login.into()));
                    format!("Basic {filled}").into_bytes()
                }
                None => self.fill(value.as_bytes(), |_| place),
            };
            if let Ok(filled) = HeaderValue::from_bytes(&filled) {
                *value = filled;
            }
        }
    }

    /// The start of a body. Its own first bytes say what it is, as a host may ignore the type that it is labelled with.
    pub fn body(&self, start: &[u8]) -> Vec<u8> {
        let boundary = start
            .strip_prefix(b"--")
            .and_then(|_| start.split(|byte| *byte == b'\r').next());
        self.fill(start, |before| match boundary {
            Some(boundary) => {
                let part = &before[memchr::memmem::rfind(before, boundary)? + boundary.len()..];
                is_credential(&PART_FIELD, part).then_some(as_it_is as _)
            }
            None if start.trim_ascii_start().starts_with(b"{") => {
                (is_credential(&JSON_FIELD, before) && json_depth(before) <= MAX_JSON_DEPTH).then_some(in_json as _)
            }
            None => in_form(before),
        })
    }

    /// What takes the keys out of the response again.
    pub fn blanker(self) -> Blanker {
        let mut pairs = self.logins;
        for key in self.firewall.keys().iter().filter(|key| key.secret.is_worth_hiding()) {
            let secret = key.secret.expose();
            let encoded = [IN_QUERY, IN_PATH].map(|set| utf8_percent_encode(secret, set).to_string());
            let forms = [secret.into(), in_json(secret), in_json(secret).replace('/', "\\/")]
                .into_iter()
                .chain(encoded);
            pairs.extend(forms.map(|form| (form, key.placeholder.clone())));
        }
        pairs.retain(|(secret, shown)| secret != shown);
        pairs.sort_unstable();
        pairs.dedup();
        Blanker {
            pairs,
            held: Vec::new(),
        }
    }
}

fn as_it_is(key: &str) -> String {
    key.into()
}

fn in_json(key: &str) -> String {
    let quoted = serde_json::json!(key).to_string();
    quoted
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
        .unwrap_or_default()
        .into()
}

fn in_form(before: &[u8]) -> Place {
    let write: fn(&str) -> String = |key| utf8_percent_encode(key, IN_QUERY).to_string();
    is_credential(&FORM_FIELD, before).then_some(write)
}

fn is_credential(field: &Regex, before: &[u8]) -> bool {
    field.captures(before).is_some_and(|found| {
        let name = String::from_utf8_lossy(&found[1]).to_lowercase();
        names_credential(&name) || LOGIN_FIELDS.contains(&name.as_str())
    })
}

fn json_depth(before: &[u8]) -> usize {
    let (mut depth, mut in_string, mut escaped) = (0_usize, false, false);
    for byte in before {
        match byte {
            _ if std::mem::take(&mut escaped) => {}
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    depth
}

/// Turns keys back into placeholders, so that a link to the next page still works.
pub(super) struct Blanker {
    pairs: Vec<(String, String)>,
    /// The end of the last chunk, if it may be the start of a key.
    held: Vec<u8>,
}

impl Blanker {
    /// For a stream whose frames state their own lengths.
    pub fn keeping_lengths(mut self) -> Self {
        self.pairs
            .iter_mut()
            .for_each(|(secret, shown)| *shown = "*".repeat(secret.len()));
        self
    }

    pub fn whole(&self, mut text: Vec<u8>) -> Vec<u8> {
        for (secret, shown) in &self.pairs {
            let (mut blanked, mut from) = (Vec::new(), 0);
            for at in memchr::memmem::find_iter(&text, secret) {
                blanked.extend_from_slice(&text[from..at]);
                blanked.extend_from_slice(shown.as_bytes());
                from = at + secret.len();
            }
            if from > 0 {
                blanked.extend_from_slice(&text[from..]);
                text = blanked;
            }
        }
        text
    }

    /// Holds back no more than it must, so that events are not delayed.
    pub fn chunk(&mut self, chunk: &[u8]) -> Vec<u8> {
        let mut text = self.whole([&self.held, chunk].concat());
        let started = |secret: &[u8]| (1..secret.len()).rfind(|length| text.ends_with(&secret[..*length]));
        let held = self
            .pairs
            .iter()
            .filter_map(|(secret, _)| started(secret.as_bytes()))
            .max()
            .unwrap_or(0);
        self.held = text.split_off(text.len() - held);
        text
    }

    pub fn finish(self) -> Vec<u8> {
        self.held
    }
}
