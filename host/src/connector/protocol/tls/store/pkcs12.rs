//! PKCS#12, which keytool has written by default since Java 9.

use std::sync::OnceLock;

use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::provider::Provider;
use openssl::x509::X509;
use weir_core::config::Secret;

use super::StoreError;

/// Returns the store's first key, and all its certificates.
pub fn open(bytes: &[u8], password: Option<&Secret>) -> Result<(Option<PKey<Private>>, Vec<X509>), StoreError> {
    let store = Pkcs12::from_der(bytes).map_err(|_| StoreError::Damaged)?;
    let parse = || store.parse2(password.map_or("", Secret::expose));
    let parsed = parse().or_else(|_| {
        allow_legacy_ciphers();
        parse()
    });
    let parsed = parsed.map_err(|_| StoreError::StorePassword)?;
    Ok((parsed.pkey, parsed.cert.into_iter().chain(parsed.ca.into_iter().flatten()).collect()))
}

/// Loads OpenSSL's legacy provider, because older keytools encrypt certificates with 40-bit RC2. TLS connections never
/// offer the legacy ciphers, even once they are loaded.
pub(super) fn allow_legacy_ciphers() {
    static LEGACY: OnceLock<Option<Provider>> = OnceLock::new();
    LEGACY.get_or_init(|| Provider::try_load(None, "legacy", true).ok());
}
