//! Makes a TLS connector from a sink's keys. The trust store is read when the configuration is loaded.

use std::io;
use std::pin::Pin;

use openssl::error::ErrorStack;
use openssl::ssl::{SslConnector, SslMethod, SslVerifyMode};
use openssl::x509::store::{X509Lookup, X509Store, X509StoreBuilder};
use openssl::x509::verify::X509VerifyFlags;
use openssl::x509::{X509, X509VerifyResult};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_openssl::SslStream;
use weir_core::config::{Invalid, Section};

use crate::connector::component::Context;
use crate::connector::protocol::tls::{Policy, StoreKeys, store};

pub struct ClientTls {
    connector: SslConnector,
    checks_name: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum TlsFailure {
    #[error(
        "its certificate is not trusted: {0} (help: put it, or its issuer's, in the store that `truststore` names)"
    )]
    Untrusted(&'static str),
    #[error(
        "its certificate does not name {0} (help: set `hostname` to a name that it has. If `truststore` holds only \
         this server's own certificate, `verify-hostname = false` is safe too)"
    )]
    OtherName(String),
    #[error("the TLS handshake failed: {0} (help: it must have TLS on, and share a protocol and a cipher suite)")]
    Handshake(String),
}

impl ClientTls {
    /// Returns `None` if TLS is off, or if the keys have an error, which is reported in `keys`.
    pub fn read(keys: &mut Section, context: &Context) -> Option<Self> {
        let is_on = keys.flag("ssl", false, "Connects with TLS.");
        let trusts_all =
            keys.flag("trust-all-certs", false, "Takes any certificate, so anyone can pose as the server.");
        let truststore = StoreKeys::read(keys, context, "trust", "JKS, PKCS#12 or PEM. Without one, the system's.");
        let meaning = "The certificate must name the host. Without a trust store, it always must.";
        let wants_name = keys.flag("verify-hostname", true, meaning);
        let policy = Policy::read(keys, context);
        if !is_on {
            if keys.has("truststore") && !keys.has("ssl") {
                keys.warn("truststore", Invalid::new("TLS is off, so this has no effect", "set ssl = true"));
            }
            return None;
        }
        // A public authority certifies anyone, so without a trust store only the host name identifies the server.
        let checks_name = wants_name || !truststore.is_set();
        let trusted =
            if truststore.is_set() && !trusts_all { truststore.open(keys, store::trusted)? } else { Vec::new() };
        let build = || {
            let mut builder = SslConnector::builder(SslMethod::tls_client())?;
            policy.apply(keys, &mut builder)?;
            if trusts_all {
                builder.set_verify(SslVerifyMode::NONE);
            } else {
                builder.set_cert_store(store_of(&trusted)?);
                // As in Java, a server's own certificate in the trust store is accepted even when it has expired.
                builder.set_verify_callback(SslVerifyMode::PEER, move |is_valid, check| {
                    let is_own = || check.current_cert().is_some_and(|seen| trusted.iter().any(|it| it == seen));
                    is_valid || check.error().as_raw() == HAS_EXPIRED && check.error_depth() == 0 && is_own()
                });
            }
            Ok(Self { connector: builder.build(), checks_name })
        };
        let built: Result<_, ErrorStack> = { build }();
        let unusable = |error| Invalid::new(format!("TLS cannot be set up: {error}"), "check the trusted certificates");
        built.map_err(|error| keys.error("ssl", unusable(error))).ok()
    }

    pub async fn connect<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        host: &str,
        stream: S,
    ) -> Result<SslStream<S>, TlsFailure> {
        let ssl = self.connector.configure().and_then(|it| it.verify_hostname(self.checks_name).into_ssl(host));
        let stream = ssl.and_then(|ssl| SslStream::new(ssl, stream));
        let mut stream = stream.map_err(|error| TlsFailure::Handshake(error.to_string()))?;
        let Err(error) = Pin::new(&mut stream).connect().await else { return Ok(stream) };
        let reason = error.ssl_error().and_then(|stack| stack.errors().iter().find_map(|it| it.reason()));
        let verified = stream.ssl().verify_result();
        if verified != X509VerifyResult::OK && reason == Some("certificate verify failed") {
            return Err(match verified.as_raw() {
                HOSTNAME_MISMATCH | IP_ADDRESS_MISMATCH => TlsFailure::OtherName(host.to_owned()),
                _ => TlsFailure::Untrusted(verified.error_string()),
            });
        }
        let reason = reason.map(str::to_owned).or_else(|| error.io_error().map(io::Error::to_string));
        Err(TlsFailure::Handshake(reason.unwrap_or_else(|| "it hung up".to_owned())))
    }
}

/// Three of OpenSSL's `X509_V_ERR_` codes.
const HAS_EXPIRED: i32 = 10;
const HOSTNAME_MISMATCH: i32 = 62;
const IP_ADDRESS_MISMATCH: i32 = 64;

/// Builds a store of the trusted certificates, or of the system's authorities if `trusted` is empty.
fn store_of(trusted: &[X509]) -> Result<X509Store, ErrorStack> {
    let mut store = X509StoreBuilder::new()?;
    // Java trusts each certificate in the store, root or not.
    store.set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
    trusted.iter().try_for_each(|certificate| store.add_cert(certificate.clone()))?;
    if trusted.is_empty()
        && let Some(bundle) = openssl_probe::probe().cert_file
    {
        store.add_lookup(X509Lookup::file())?.load_cert_file(bundle, openssl::ssl::SslFiletype::PEM)?;
    }
    Ok(store.build())
}
