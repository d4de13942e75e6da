//! The console's files, carried in the binary as they are in this folder.

use std::{borrow::Cow, sync::LazyLock};

use base64::{Engine, engine::general_purpose::STANDARD};
use rust_embed::Embed;
use sha2::{Digest, Sha256};

#[derive(Embed)]
#[folder = "src/console"]
#[include = "*.{mjs,js,css,svg}"]
struct Files;

/// With these, a page can run only our files, reach only our routes, and never turn a string into markup.
pub const POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

pub struct Page {
    /// Of all files. It is part of their paths, so browsers may keep them for good.
    pub version: String,
    pub html: String,
    pub policy: String,
}

pub static PAGE: LazyLock<Page> = LazyLock::new(|| {
    let hashes = Files::iter()
        .filter_map(|path| Files::get(&path))
        .flat_map(|file| file.metadata.sha256_hash());
    let version = format!("{:.16x}", Sha256::digest(hashes.collect::<Vec<u8>>()));
    let preloads: String = Files::iter()
        .filter(|path| path.ends_with("js"))
        .map(|path| format!("<link rel=\"modulepreload\" href=\"/console/VERSION/{path}\">\n"))
        .collect();
    let html = include_str!("index.html").replace("</head>", &format!("{preloads}</head>"));
    let html = html.replace("VERSION", &version).replace("\r\n", "\n");
    // An import map can only be inline, so the policy names it by its hash.
    let map = html
        .split_once("<script type=\"importmap\">")
        .and_then(|(_, rest)| rest.split_once("</script>"));
    let hash = STANDARD.encode(Sha256::digest(map.unwrap_or_default().0));
    Page {
        version,
        policy: format!("{POLICY}; script-src 'self' 'sha256-{hash}'"),
        html,
    }
});

pub fn file(path: &str) -> Option<Cow<'static, [u8]>> {
    Files::get(path).map(|file| file.data)
}
