//! The methods that hide a value: redacting, hashing and removing. A hash always has a secret key, so that nobody can
//! recover a value by hashing guesses.

use hmac::{Hmac, KeyInit, Mac};
use serde::Deserialize;
use sha2::Sha256;
use weir_parse::field;
use weir_sdk::{SettingError, host};

const MIN_KEY_BYTES: usize = 16;
const ALL_DIGITS: usize = 64;
/// With fewer hex digits, two values among a billion would be likely to share a hash.
const MIN_DIGITS: usize = 16;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MethodName {
    #[default]
    Redact,
    Hash,
    Remove,
}

pub enum Method {
    Redact(String),
    Hash { keyed: Box<Hmac<Sha256>>, digits: String, length: usize },
    Remove,
}

impl Method {
    pub fn new(name: MethodName, replacement: Option<String>, length: Option<usize>) -> Result<Self, SettingError> {
        let needs = |key, method| {
            Err(SettingError::new(key, "it has no effect").help(format_args!("set method = {method}, or remove it")))
        };
        match name {
            MethodName::Hash | MethodName::Remove if replacement.is_some() => needs("replacement", "redact"),
            MethodName::Redact | MethodName::Remove if length.is_some() => needs("hashLength", "hash"),
            MethodName::Redact => Ok(Self::Redact(replacement.unwrap_or_else(|| "***".to_owned()))),
            MethodName::Remove => Ok(Self::Remove),
            MethodName::Hash => {
                let length = length.unwrap_or(ALL_DIGITS);
                if !(MIN_DIGITS..=ALL_DIGITS).contains(&length) {
                    return Err(SettingError::new("hashLength", format_args!("{length} is out of range"))
                        .help(format_args!("write a number of digits from {MIN_DIGITS} to {ALL_DIGITS}")));
                }
                Ok(Self::Hash { keyed: Box::new(read_key()?), digits: String::new(), length })
            }
        }
    }

    /// Returns the text that replaces `secret`, or `None` if the value is to be removed.
    pub fn substitute(&mut self, secret: &[u8]) -> Option<&str> {
        match self {
            Self::Redact(replacement) => Some(replacement),
            Self::Hash { keyed, digits, length } => {
                let hash = Hmac::clone(keyed).chain_update(secret).finalize().into_bytes();
                let halves = hash.iter().flat_map(|byte| [byte >> 4, byte & 15]);
                digits.clear();
                digits.extend(halves.take(*length).map(|half| char::from(b"0123456789abcdef"[usize::from(half)])));
                Some(digits)
            }
            Self::Remove => None,
        }
    }
}

/// Reads the hash key. The key comes from a granted file and not from a setting, because the agent shows and stores a
/// guest's settings.
fn read_key() -> Result<Hmac<Sha256>, SettingError> {
    let help = "make a file with `openssl rand -hex 32`, and name it in this interceptor's wasm.data.key";
    let file = host::read_data("key").ok_or_else(|| SettingError::new("method", "hash needs a key").help(help))?;
    let key = Some(field::line(&file).trim_ascii()).filter(|key| key.len() >= MIN_KEY_BYTES);
    key.and_then(|key| Hmac::new_from_slice(key).ok()).ok_or_else(|| {
        SettingError::new("wasm.data.key", format_args!("the key has fewer than {MIN_KEY_BYTES} bytes")).help(help)
    })
}
