//! JKS, Sun's key store format: entries, and then a SHA-1 digest that is keyed with the password.
//!
//! The `jks` crate is not used, because it allocates whatever a length field says, and encodes passwords wrongly unless
//! they are ASCII.

use openssl::pkey::{PKey, Private};
use openssl::sha::Sha1;
use openssl::x509::X509;
use weir_core::config::Secret;

use super::StoreError::{self, Damaged};

const DIGEST: usize = 20;

struct JksEntry<'a> {
    protected_key: Option<&'a [u8]>,
    chain: Vec<&'a [u8]>,
}

/// Returns the first certificate of every entry, because Java also trusts the certificate of each private key.
pub fn trusted(bytes: &[u8], password: Option<&Secret>) -> Result<Vec<X509>, StoreError> {
    open(bytes, password)?.iter().filter_map(|entry| entry.chain.first()).map(certificate).collect()
}

pub fn first_key(
    bytes: &[u8],
    password: Option<&Secret>,
    key_password: Option<&Secret>,
) -> Result<(Option<PKey<Private>>, Vec<X509>), StoreError> {
    let entries = open(bytes, password)?;
    let with_key = entries.iter().find_map(|entry| Some((entry.protected_key?, &entry.chain)));
    let (protected, chain) = with_key.ok_or(StoreError::NoKey)?;
    let key = unprotect(protected, key_password.ok_or(StoreError::KeyPassword)?)?;
    Ok((Some(key), chain.iter().map(certificate).collect::<Result<_, _>>()?))
}

fn certificate(der: &&[u8]) -> Result<X509, StoreError> {
    X509::from_der(der).map_err(|_| Damaged)
}

/// Parses the entries and checks the digest. As in Java, the check is skipped if there is no password.
fn open<'a>(bytes: &'a [u8], password: Option<&Secret>) -> Result<Vec<JksEntry<'a>>, StoreError> {
    let mut input = Input(bytes);
    let entries = input.entries().ok_or(Damaged)?;
    let signed = &bytes[..bytes.len() - input.0.len()];
    let digest = input.take(DIGEST).ok_or(Damaged)?;
    if password.is_some_and(|password| sha1(password, &[b"Mighty Aphrodite", signed]) != digest) {
        return Err(StoreError::StorePassword);
    }
    Ok(entries)
}

/// Decrypts a key. A protected key has three parts: a salt, the PKCS#8 bytes XORed with a chain of digests that starts
/// at the salt, and a digest of the plain text.
fn unprotect(protected: &[u8], password: &Secret) -> Result<PKey<Private>, StoreError> {
    let (salt, rest) = encrypted_data(protected).and_then(<[u8]>::split_first_chunk::<DIGEST>).ok_or(Damaged)?;
    let (hidden, check) = rest.split_last_chunk::<DIGEST>().ok_or(Damaged)?;
    let (mut pad, mut plain) = (*salt, Vec::new());
    for block in hidden.chunks(DIGEST) {
        pad = sha1(password, &[&pad]);
        plain.extend(block.iter().zip(pad).map(|(byte, pad)| byte ^ pad));
    }
    if sha1(password, &[&plain]) != *check {
        return Err(StoreError::KeyPassword);
    }
    PKey::private_key_from_pkcs8(&plain).map_err(|_| Damaged)
}

/// Returns the second field of an `EncryptedPrivateKeyInfo`. The first field names the algorithm, and JKS has only one
/// algorithm.
fn encrypted_data(der: &[u8]) -> Option<&[u8]> {
    let mut fields = Input(Input(der).der_value()?);
    fields.der_value()?;
    fields.der_value()
}

fn sha1(password: &Secret, parts: &[&[u8]]) -> [u8; DIGEST] {
    let mut digest = Sha1::new();
    password.expose().encode_utf16().for_each(|unit| digest.update(&unit.to_be_bytes()));
    parts.iter().for_each(|part| digest.update(part));
    digest.finish()
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn entries(&mut self) -> Option<Vec<JksEntry<'a>>> {
        let (_magic, version, count) = (self.number(4)?, self.number(4)?, self.number(4)?);
        (0..count).map(|_| self.entry(version)).collect()
    }

    fn entry(&mut self, version: usize) -> Option<JksEntry<'a>> {
        let (tag, _alias, _time) = (self.number(4)?, self.counted(2)?, self.take(8)?);
        let (protected_key, certificates) = match tag {
            1 => (Some(self.counted(4)?), self.number(4)?),
            2 => (None, 1),
            _ => return None,
        };
        let chain = (0..certificates).map(|_| self.certificate(version)).collect::<Option<_>>()?;
        Some(JksEntry { protected_key, chain })
    }

    fn certificate(&mut self, version: usize) -> Option<&'a [u8]> {
        if version > 1 {
            let _type = self.counted(2)?;
        }
        self.counted(4)
    }

    fn der_value(&mut self) -> Option<&'a [u8]> {
        match (self.take(1)?, self.number(1)?) {
            (_tag, length @ ..0x80) => self.take(length),
            (_tag, width @ 0x80..=0x84) => self.counted(width - 0x80),
            _ => None,
        }
    }

    fn counted(&mut self, width: usize) -> Option<&'a [u8]> {
        let count = self.number(width)?;
        self.take(count)
    }

    fn number(&mut self, width: usize) -> Option<usize> {
        Some(self.take(width)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }
}
