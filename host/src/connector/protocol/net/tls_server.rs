//! Makes a TLS acceptor from a source's keys. The key store is read when the configuration is loaded.

use std::io::{self, ErrorKind};
use std::pin::Pin;

use openssl::error::ErrorStack;
use openssl::ssl::{Ssl, SslAcceptor, SslMethod, SslOptions, SslVerifyMode};
use openssl::x509::X509;
use openssl::x509::verify::X509VerifyFlags;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_openssl::SslStream;
use weir_core::config::{Invalid, Section};

use crate::connector::component::Context;
use crate::connector::protocol::tls::store::{self, Identity};
use crate::connector::protocol::tls::{Policy, StoreKeys};

/// A source's TLS keys. A source that has other names for some keys changes these fields before it calls `open`.
pub struct TlsKeys {
    pub is_on: bool,
    pub keystore: StoreKeys,
    pub policy: Policy,
    /// The issuers that a client's certificate must come from. Without a trust store, no certificate is asked for.
    pub truststore: Option<StoreKeys>,
}

#[derive(Clone)]
pub struct ServerTls(SslAcceptor);

impl TlsKeys {
    pub fn read(keys: &mut Section, context: &Context) -> Self {
        Self {
            is_on: keys.flag("ssl", false, "Clients must use TLS."),
            keystore: StoreKeys::read(keys, context, "key", "JKS, PKCS#12 or PEM: the agent's key and certificate."),
            policy: Policy::read(keys, context),
            truststore: None,
        }
    }

    /// Returns `None` if TLS is off, or if the keys have an error, which is reported in `keys`.
    pub fn open(self, keys: &mut Section) -> Option<ServerTls> {
        if !self.is_on {
            if keys.has("keystore") && !keys.has("ssl") {
                keys.warn("keystore", Invalid::new("TLS is off, so this has no effect", "set ssl = true"));
            }
            return None;
        }
        if !self.keystore.is_set() {
            let help = format!("set {}, or pass -Djavax.net.ssl.keyStore", keys.full_key("keystore"));
            keys.error("keystore", Invalid::new("TLS needs a key store", help));
        }
        let identity = self.keystore.open(keys, |bytes, password| store::identity(bytes, password, None))?;
        let trusted = match &self.truststore {
            Some(truststore) => truststore.open(keys, store::trusted)?,
            None => Vec::new(),
        };
        let built = self.build(keys, identity, trusted);
        let unusable = |error: ErrorStack| {
            let cause = format!("the key or its certificates cannot be used: {}", reason(&error));
            keys.error(
                "keystore",
                Invalid::new(cause, "use an EC key or an RSA key of 2048 bits, signed with SHA-256"),
            );
        };
        built.map(ServerTls).map_err(unusable).ok()
    }

    fn build(&self, keys: &mut Section, identity: Identity, trusted: Vec<X509>) -> Result<SslAcceptor, ErrorStack> {
        let mut builder = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
        self.policy.apply(keys, &mut builder)?;
        builder.set_options(SslOptions::CIPHER_SERVER_PREFERENCE);
        // Send no session tickets. A client that never reads would close with a ticket unread, which resets the
        // connection and loses the client's last lines.
        builder.set_num_tickets(0)?;
        let mut chain = identity.chain.into_iter();
        chain.next().map(|own| builder.set_certificate(&own)).transpose()?;
        chain.try_for_each(|issuer| builder.add_extra_chain_cert(issuer))?;
        builder.set_private_key(&identity.key)?;
        if !trusted.is_empty() {
            builder.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
            // Java trusts each certificate in the store, root or not.
            builder.verify_param_mut().set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
            builder.set_session_id_context(b"weir")?;
            trusted.into_iter().try_for_each(|certificate| builder.cert_store_mut().add_cert(certificate))?;
        }
        Ok(builder.build())
    }
}

impl ServerTls {
    /// Reads and opens the usual keys: see [`TlsKeys::open`].
    pub fn read(keys: &mut Section, context: &Context) -> Option<Self> {
        TlsKeys::read(keys, context).open(keys)
    }

    pub async fn accept<S: AsyncRead + AsyncWrite + Unpin>(&self, stream: S) -> io::Result<SslStream<S>> {
        let mut stream = SslStream::new(Ssl::new(self.0.context())?, stream)?;
        let Err(error) = Pin::new(&mut stream).accept().await else { return Ok(stream) };
        Err(match error.ssl_error().map(reason) {
            Some(reason) if !reason.contains("unexpected eof") => {
                let help = "have it use TLS 1.2 or 1.3, and trust the agent's certificate";
                io::Error::other(format!("its TLS handshake failed: {reason}\n  help: {help}"))
            }
            _ => error.into_io_error().unwrap_or_else(|_| ErrorKind::UnexpectedEof.into()),
        })
    }
}

fn reason(error: &ErrorStack) -> &'static str {
    error.errors().iter().find_map(|error| error.reason()).unwrap_or("no reason is given")
}
