//! Reads secrets from a JCEKS key store. Each secret is a serialized Java object, encrypted inside another object.
//!
//! Those objects hold only strings and byte arrays, so only that part of Java's serialization is parsed. No code from
//! the store is run.

use openssl::error::ErrorStack;
use openssl::hash::{Hasher, MessageDigest};
use openssl::symm::{Cipher, decrypt};

const STORE_MAGIC: &[u8] = b"\xce\xce\xce\xce";
const STREAM_MAGIC: &[u8] = b"\xac\xed\x00\x05";
/// The most rounds of key derivation. Java has the same limit.
const MAX_ROUNDS: usize = 5_000_000;

// The tags of Java's serialization.
const NULL: u8 = 0x70;
const REFERENCE: u8 = 0x71;
const CLASS: u8 = 0x72;
const OBJECT: u8 = 0x73;
const STRING: u8 = 0x74;
const ARRAY: u8 = 0x75;
const END: u8 = 0x78;

#[derive(Debug, PartialEq, Eq)]
pub enum Unreadable {
    Damaged,
    Password,
}

/// Returns the secret with this alias, if the store has one. Case is ignored, because Java stores aliases in lower
/// case.
pub fn secret(store: &[u8], password: &str, alias: &str) -> Result<Option<String>, Unreadable> {
    let (signed, digest) = store.split_last_chunk::<20>().ok_or(Unreadable::Damaged)?;
    let entries = Reader(signed).entries().ok_or(Unreadable::Damaged)?;
    let wide: Vec<u8> = password.encode_utf16().flat_map(u16::to_be_bytes).collect();
    if openssl::sha::sha1(&[&wide, &b"Mighty Aphrodite"[..], signed].concat()) != *digest {
        return Err(Unreadable::Password);
    }
    let entry = entries.iter().find(|entry| entry.alias.eq_ignore_ascii_case(alias.as_bytes()));
    entry.map(|entry| unseal(&entry.fields, password).ok_or(Unreadable::Damaged)).transpose()
}

fn unseal(fields: &[&[u8]], password: &str) -> Option<String> {
    let [parameters, sealed, _, b"PBEWithMD5AndTripleDES"] = fields else { return None };
    // The parameters are a DER sequence of the salt and the number of rounds.
    let [0x30, _, 0x04, 8, rest @ ..] = parameters else { return None };
    let (salt, [0x02, width @ 1..=4, rounds @ ..]) = rest.split_at_checked(8)? else { return None };
    let rounds = Reader(rounds).number(usize::from(*width)).filter(|rounds| (1..=MAX_ROUNDS).contains(rounds))?;
    let derived = derive(password, salt, rounds).ok()?;
    let (key, vector) = derived.split_at(24);
    let plain = decrypt(Cipher::des_ede3_cbc(), key, Some(vector), sealed).ok()?;
    let [_algorithm, secret] = Reader(&plain).object()?[..] else { return None };
    String::from_utf8(secret.to_vec()).ok()
}

/// Derives the key and the initialization vector, by hashing each half of the salt with the password `rounds` times.
fn derive(password: &str, salt: &[u8], rounds: usize) -> Result<Vec<u8>, ErrorStack> {
    let (mut derived, mut md5) = (Vec::new(), Hasher::new(MessageDigest::md5())?);
    for half in salt.chunks(4) {
        let mut digest = half.to_vec();
        for _ in 0..rounds {
            digest.extend_from_slice(password.as_bytes());
            md5.update(&digest)?;
            digest.clear();
            digest.extend_from_slice(&md5.finish()?);
        }
        derived.extend(digest);
    }
    Ok(derived)
}

struct Entry<'a> {
    alias: &'a [u8],
    fields: Vec<&'a [u8]>,
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn entries(&mut self) -> Option<Vec<Entry<'a>>> {
        self.0 = self.0.strip_prefix(STORE_MAGIC)?;
        let (_version, count) = (self.number(4)?, self.number(4)?);
        let entry = |_| match (self.number(4)?, self.sized(2)?, self.0.split_off(..8)?) {
            (3, alias, _time) => Some(Entry { alias, fields: self.object()? }),
            _ => None,
        };
        (0..count).map(entry).collect()
    }

    /// Returns the field values of the stream's only object. A back-reference to an earlier value is returned as empty.
    fn object(&mut self) -> Option<Vec<&'a [u8]>> {
        self.0 = self.0.strip_prefix(STREAM_MAGIC)?.strip_prefix(&[OBJECT])?;
        let field = |reader: &mut Self| match reader.0.strip_prefix(&[ARRAY]) {
            Some(rest) => {
                reader.0 = rest;
                reader.class().and_then(|_| reader.sized(4))
            }
            None => reader.string(),
        };
        (0..self.class()?).map(|_| field(self)).collect()
    }

    /// Skips the descriptions of a class and its ancestors, and returns how many fields they have.
    fn class(&mut self) -> Option<usize> {
        let mut fields = 0;
        loop {
            match *self.0.split_off_first()? {
                NULL => return Some(fields),
                REFERENCE => return self.number(4).map(|_| fields),
                CLASS => {
                    let (_name, _version_and_flags) = (self.sized(2)?, self.0.split_off(..9)?);
                    for _ in 0..self.number(2)? {
                        let (_kind, _name, _class) = (self.number(1)?, self.sized(2)?, self.string()?);
                        fields += 1;
                    }
                    self.0 = self.0.strip_prefix(&[END])?;
                }
                _ => return None,
            }
        }
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        match *self.0.split_off_first()? {
            STRING => self.sized(2),
            REFERENCE => self.number(4).map(|_| &[][..]),
            _ => None,
        }
    }

    fn sized(&mut self, width: usize) -> Option<&'a [u8]> {
        self.number(width).and_then(|size| self.0.split_off(..size))
    }

    fn number(&mut self, width: usize) -> Option<usize> {
        Some(self.0.split_off(..width)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Made by `hadoop credential create`, with the store's password `open sesame`.
    const SAMPLE: &[u8] = include_bytes!("../../../../../../tests/samples/credentials.jceks");

    #[test]
    fn hadoops_store_gives_its_secrets_to_the_right_password() {
        assert_eq!(secret(SAMPLE, "open sesame", "DB_Password"), Ok(Some("hünter2".to_owned())));
        assert_eq!(secret(SAMPLE, "open sesame", "other"), Ok(None));
        assert_eq!(secret(SAMPLE, "none", "prefix"), Err(Unreadable::Password));
    }

    #[test]
    fn a_store_that_is_cut_or_changed_anywhere_gives_an_error() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..5000 {
            let mut bytes = SAMPLE.to_vec();
            assert!(secret(&bytes[..random.usize(..SAMPLE.len())], "open sesame", "prefix").is_err());
            bytes[random.usize(..SAMPLE.len())] ^= random.u8(1..);
            assert!(secret(&bytes, "open sesame", "prefix").is_err());
        }
    }
}
