//! Telling the keys among a command's variables from its plain settings.

use url::Url;

/// A variable whose name ends so is a setting, whatever comes before: `AUTH_TYPE`, `KEY_FILE`, `APP_ID`.
const SETTINGS: [&str; 25] = [
    "region", "zone", "host", "domain", "port", "endpoint", "url", "model", "voice", "version", "id", "name", "user",
    "username", "email", "bucket", "project", "type", "mode", "header", "file", "path", "dir", "home", "options",
];
const CREDENTIAL_PARTS: [&str; 9] = [
    "key",
    "secret",
    "token",
    "passw",
    "pwd",
    "auth",
    "cookie",
    "credential",
    "session",
];
const CREDENTIAL_WORDS: [&str; 8] = ["ak", "sk", "pat", "pass", "jwt", "sig", "sign", "signature"];
/// Scripts check these, and they say nothing but who issued the key.
const ISSUERS: [&str; 9] = [
    "sk-ant-",
    "sk-",
    "ghp_",
    "github_pat_",
    "xoxb-",
    "xoxp-",
    "hf_",
    "tvly-",
    "Bearer ",
];

/// Whether a variable, header or field of this name is meant for a credential.
pub fn names_credential(name: &str) -> bool {
    let name = name
        .to_lowercase()
        .replace("keyword", "")
        .replace("authori", "auth")
        .replace("author", "");
    CREDENTIAL_PARTS.iter().any(|part| name.contains(part))
        || name.split(['_', '-']).any(|word| CREDENTIAL_WORDS.contains(&word))
}

/// The parts of a variable's value that a model must not see. A plain setting has none.
pub fn secret_parts<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    if let Some((_, rest)) = value.split_once("://").filter(|_| Url::parse(value).is_ok()) {
        return in_url(rest);
    }
    let name = name.to_lowercase();
    let is_setting = name.rsplit('_').next().is_some_and(|word| SETTINGS.contains(&word)) && !name.contains("session");
    let is_switch = ["true", "false", "yes", "no", "on", "off", "0", "1", ""].contains(&value.to_lowercase().as_str());
    let is_count = name.contains("tokens") && value.parse::<u32>().is_ok();
    let is_path = value.starts_with('/') && std::path::Path::new(value).exists();
    let is_secret = names_credential(&name) || looks_random(value, 12);
    if is_secret && !(is_setting || is_switch || is_count || is_path) {
        vec![without_issuer(value)]
    } else {
        vec![]
    }
}

pub fn without_issuer(key: &str) -> &str {
    ISSUERS
        .iter()
        .find_map(|issuer| key.strip_prefix(issuer))
        .filter(|rest| !rest.is_empty())
        .unwrap_or(key)
}

/// The login of a database's address, or the token in a webhook's. `rest` follows the scheme.
fn in_url(rest: &str) -> Vec<&str> {
    let (authority, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let login = authority
        .rsplit_once('@')
        .and_then(|(login, _)| match login.split_once(':') {
            Some((user, "")) => Some(user),
            Some((_, password)) => Some(password),
            None => Some(login).filter(|user| looks_random(user, 12)),
        });
    let segments = path.split('/').filter(|segment| looks_random(segment, 16));
    let fields = query.split('&').filter_map(|field| field.split_once('='));
    let fields = fields
        .filter(|(name, _)| names_credential(name) || *name == "code")
        .map(|(_, value)| value);
    login
        .into_iter()
        .chain(segments)
        .chain(fields)
        .filter(|part| !part.is_empty())
        .collect()
}

fn looks_random(text: &str, least: usize) -> bool {
    let count = |kind: fn(&u8) -> bool| text.bytes().filter(kind).count();
    let mixes_case = count(u8::is_ascii_uppercase).min(count(u8::is_ascii_lowercase)) * 4 >= text.len();
    text.len() >= least
        && count(u8::is_ascii_graphic) == text.len()
        && (mixes_case || count(u8::is_ascii_digit) > 0 && count(u8::is_ascii_alphabetic) > 0)
}
