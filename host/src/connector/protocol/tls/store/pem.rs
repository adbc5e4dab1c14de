//! Reads PEM as Kafka does. Line breaks do not matter, because a properties file removes them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use openssl::pkey::{PKey, Private};
use openssl::x509::X509;
use weir_core::config::Secret;

use super::StoreError::{self, Damaged, KeyPassword};
use super::pkcs12::allow_legacy_ciphers;

const BEGIN: &str = "-----BEGIN ";

pub fn is_pem(bytes: &[u8]) -> bool {
    memchr::memmem::find(bytes, BEGIN.as_bytes()).is_some()
}

pub fn certificates(bytes: &[u8]) -> Result<Vec<X509>, StoreError> {
    blocks(bytes, "CERTIFICATE")?.iter().map(|(_, der)| X509::from_der(der).map_err(|_| Damaged)).collect()
}

pub fn key(bytes: &[u8], password: Option<&Secret>) -> Result<Option<PKey<Private>>, StoreError> {
    let Some((label, der)) = blocks(bytes, "PRIVATE KEY")?.into_iter().next() else { return Ok(None) };
    if !label.starts_with("ENCRYPTED") {
        return PKey::private_key_from_der(&der).map(Some).map_err(|_| Damaged);
    }
    let password = password.ok_or(KeyPassword)?.expose().as_bytes();
    let decrypt = || PKey::private_key_from_pkcs8_passphrase(&der, password);
    let key = decrypt().or_else(|_| {
        allow_legacy_ciphers();
        decrypt()
    });
    key.map(Some).map_err(|_| KeyPassword)
}

/// The label and the content of each block whose label ends with `kind`.
fn blocks(bytes: &[u8], kind: &str) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
    let mut blocks = Vec::new();
    for block in String::from_utf8_lossy(bytes).split(BEGIN).skip(1) {
        let (label, rest) = block.split_once("-----").ok_or(Damaged)?;
        let (content, _) = rest.split_once("-----END ").ok_or(Damaged)?;
        if label.ends_with(kind) {
            let content: String = content.split_whitespace().collect();
            blocks.push((label.to_owned(), BASE64_STANDARD.decode(content).map_err(|_| Damaged)?));
        }
    }
    Ok(blocks)
}
