//! Reads key stores and trust stores in JKS, PKCS#12 and PEM. As in Java, a store's content decides its format,
//! whatever the type key says.

mod jks;
mod pem;
mod pkcs12;
#[cfg(test)]
pub mod samples;
#[cfg(test)]
mod tests;

use openssl::pkey::{PKey, Private};
use openssl::x509::X509;
use weir_core::config::{Invalid, Secret};

/// A private key and its certificate chain.
pub struct Identity {
    pub key: PKey<Private>,
    /// The key's own certificate comes first.
    pub chain: Vec<X509>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreError {
    UnknownFormat,
    Jceks,
    Damaged,
    StorePassword,
    KeyPassword,
    NoCertificate,
    NoKey,
    KeyWithoutItsCertificate,
}

impl StoreError {
    /// `store` describes the store, and `password_key` is the key that holds the password in question.
    pub fn explain(self, store: &str, has_password: bool, password_key: &str) -> Invalid {
        let set_password = format!("set {password_key} to the right one");
        let (cause, help) = match self {
            Self::UnknownFormat => ("is not JKS, PKCS#12 or PEM", "give a store in one of those formats"),
            Self::Jceks => ("is JCEKS", "convert it with keytool -importkeystore -deststoretype PKCS12"),
            Self::Damaged => ("is damaged, or is no store", "copy it again; keytool -list or openssl can check it"),
            Self::StorePassword if !has_password => ("needs a password", &*set_password),
            Self::StorePassword => ("does not open: the password is wrong", &*set_password),
            Self::KeyPassword => ("holds a key whose password is wrong or missing", &*set_password),
            Self::NoCertificate => ("holds no certificate", "add that of the authority which signed the other side's"),
            Self::NoKey => ("holds no private key", "give the store with the agent's key"),
            Self::KeyWithoutItsCertificate => ("lacks the certificate of its key", "add that certificate"),
        };
        Invalid::new(format!("{store} {cause}"), help)
    }
}

enum Format {
    Jks,
    Pkcs12,
    Pem,
}

fn format(bytes: &[u8]) -> Result<Format, StoreError> {
    match bytes {
        [0xfe, 0xed, 0xfe, 0xed, ..] => Ok(Format::Jks),
        [0xce, 0xce, 0xce, 0xce, ..] => Err(StoreError::Jceks),
        [0x30, 0x80..=0x84, ..] => Ok(Format::Pkcs12),
        _ if pem::is_pem(bytes) => Ok(Format::Pem),
        _ => Err(StoreError::UnknownFormat),
    }
}

/// Returns the certificates that a store trusts.
pub fn trusted(bytes: &[u8], password: Option<&Secret>) -> Result<Vec<X509>, StoreError> {
    let certificates = match format(bytes)? {
        Format::Jks => jks::trusted(bytes, password)?,
        Format::Pkcs12 => pkcs12::open(bytes, password)?.1,
        Format::Pem => pem::certificates(bytes)?,
    };
    if certificates.is_empty() { Err(StoreError::NoCertificate) } else { Ok(certificates) }
}

/// Returns a store's first key with its chain. Without `key_password`, the store's password is used for the key.
pub fn identity(
    bytes: &[u8],
    password: Option<&Secret>,
    key_password: Option<&Secret>,
) -> Result<Identity, StoreError> {
    let key_password = key_password.or(password);
    let (key, mut chain) = match format(bytes)? {
        Format::Jks => jks::first_key(bytes, password, key_password)?,
        Format::Pkcs12 => pkcs12::open(bytes, password.or(key_password))?,
        Format::Pem => (pem::key(bytes, key_password)?, pem::certificates(bytes)?),
    };
    let key = key.ok_or(StoreError::NoKey)?;
    let own = chain.iter().position(|certificate| certificate.public_key().is_ok_and(|public| public.public_eq(&key)));
    chain[..=own.ok_or(StoreError::KeyWithoutItsCertificate)?].rotate_right(1);
    Ok(Identity { key, chain })
}
