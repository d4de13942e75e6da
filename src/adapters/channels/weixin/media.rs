//! Files, which travel through a CDN encrypted with AES-128 in ECB mode.

use aes::{
    Aes128,
    cipher::{BlockDecrypt, BlockEncrypt, KeyInit},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use md5::{Digest, Md5};
use reqwest::Method;
use serde_json::{Value, json};
use url::form_urlencoded::Serializer;
use uuid::Uuid;

use super::{
    api::{Api, DOMAINS},
    message::{FILE, IMAGE},
};
use crate::{
    adapters::channels::{
        Failure, read_file,
        wire::{Answer, Fields, Wire},
    },
    config::Connection,
};

const BLOCK: usize = 16;
/// Uploads number their kinds differently from the items of a message.
const UPLOAD_IMAGE: u64 = 1;
const UPLOAD_FILE: u64 = 3;

pub struct Cdn {
    base: String,
    wire: Wire,
}

impl Cdn {
    pub fn new(base: Option<&str>, connection: &Connection) -> Self {
        // A server of one's own that names no CDN is taken to be its own.
        let base = base.or(connection.base_url.as_deref().filter(|base| !base.ends_with(".qq.com")));
        let base = base
            .unwrap_or("https://novac2c.cdn.weixin.qq.com/c2c")
            .trim_end_matches('/');
        Self {
            base: base.into(),
            wire: Wire::new(base, DOMAINS, connection.proxy.as_ref()),
        }
    }

    /// What `download` needs for the file of an item: its key in hexadecimal, if any, a space, and its address.
    pub fn handle(&self, item: &Value) -> Option<String> {
        let media = &item["media"];
        let built = || {
            Some(self.url(
                "download",
                &[("encrypted_query_param", &media.id("encrypt_query_param")?)],
            ))
        };
        let url = media.id("full_url").or_else(built)?;
        // `aes_key` is the base64 of either the key or its hexadecimal spelling.
        let key = item.id("aeskey").or_else(|| {
            let key = BASE64_STANDARD.decode(media.text("aes_key")).ok()?;
            key.as_slice()
                .try_into()
                .map(hex)
                .ok()
                .or_else(|| String::from_utf8(key).ok())
        });
        Some(format!("{} {url}", key.unwrap_or_default()))
    }

    pub async fn download(&self, handle: &str, max: u64) -> Result<Bytes, Failure> {
        let (key, url) = handle.split_once(' ').unwrap_or_default();
        let body = read_file(self.wire.fetch(url, None).await?, max.saturating_add(BLOCK as u64)).await?;
        if key.is_empty() {
            return Ok(body);
        }
        let plain = u128::from_str_radix(key, 16)
            .ok()
            .and_then(|key| decrypt(key.to_be_bytes(), body.into()));
        plain
            .map(Bytes::from)
            .ok_or_else(|| Failure::Refused("the file does not decrypt with its key".into()))
    }

    /// Returns the item that shows the file in a message.
    pub async fn upload(&self, api: &Api, to: &str, name: &str, mime: &str, bytes: &[u8]) -> Result<Value, Failure> {
        let is_image = matches!(mime, "image/jpeg" | "image/png" | "image/gif" | "image/webp");
        let (key, file_key) = (Uuid::new_v4().into_bytes(), Uuid::new_v4().simple().to_string());
        let sealed = encrypt(key, bytes.to_vec());
        let size = sealed.len();
        let request = json!({
            "filekey": file_key, "media_type": if is_image { UPLOAD_IMAGE } else { UPLOAD_FILE }, "to_user_id": to,
            "rawsize": bytes.len(), "rawfilemd5": hex(Md5::digest(bytes).into()), "filesize": size,
            "no_need_thumb": true, "aeskey": hex(key),
        });
        let slot = api.call("getuploadurl", request).await?;
        let query = [
            ("encrypted_query_param", slot.text("upload_param")),
            ("filekey", &file_key),
        ];
        let url = slot.id("upload_full_url").unwrap_or_else(|| self.url("upload", &query));
        let request = self
            .wire
            .follow(Method::POST, &url)?
            .header("content-type", "application/octet-stream");
        let answer = Answer::to(request.body(sealed)).await?;
        let Some(ticket) = answer
            .header("x-encrypted-param")
            .filter(|_| answer.status.is_success())
        else {
            return Err(answer.failure(answer.header("x-error-message").unwrap_or("the upload failed")));
        };
        let media =
            json!({"encrypt_query_param": ticket, "aes_key": BASE64_STANDARD.encode(hex(key)), "encrypt_type": 1});
        Ok(if is_image {
            json!({"type": IMAGE, "image_item": {"media": media, "mid_size": size}})
        } else {
            json!({"type": FILE, "file_item": {"media": media, "file_name": name, "len": bytes.len().to_string()}})
        })
    }

    fn url(&self, action: &str, query: &[(&str, &str)]) -> String {
        format!(
            "{}/{action}?{}",
            self.base,
            Serializer::new(String::new()).extend_pairs(query).finish()
        )
    }
}

fn hex(bytes: [u8; BLOCK]) -> String {
    format!("{:032x}", u128::from_be_bytes(bytes))
}

/// Padded as in PKCS #7.
fn encrypt(key: [u8; BLOCK], mut data: Vec<u8>) -> Vec<u8> {
    let padding = BLOCK - data.len() % BLOCK;
    data.resize(data.len() + padding, padding as u8);
    let cipher = Aes128::new(&key.into());
    data.chunks_exact_mut(BLOCK)
        .for_each(|block| cipher.encrypt_block(block.into()));
    data
}

fn decrypt(key: [u8; BLOCK], mut data: Vec<u8>) -> Option<Vec<u8>> {
    let cipher = Aes128::new(&key.into());
    data.chunks_exact_mut(BLOCK)
        .for_each(|block| cipher.decrypt_block(block.into()));
    let padding = *data.last()?;
    let length = data.len().checked_sub(padding.into())?;
    let is_padded = (1..=BLOCK as u8).contains(&padding) && data[length..].iter().all(|byte| *byte == padding);
    (data.len().is_multiple_of(BLOCK) && is_padded).then(|| {
        data.truncate(length);
        data
    })
}
