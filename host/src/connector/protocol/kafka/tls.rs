//! The `ssl.*` settings. The key store and the trust store are read once, here, and reach librdkafka as PEM in memory.

use std::env;
use std::path::Path;

use openssl::error::ErrorStack;
use openssl::symm::Cipher;
use openssl::x509::{X509, X509VerifyResult};
use weir_core::config::{Invalid, Secret};

use super::keys::Keys;
use super::native::NativeSettings;
use crate::connector::component::Context;
use crate::connector::protocol::tls::store::{self, Identity, StoreError};
use crate::connector::protocol::tls::{file, global};

/// The keys that only TLS reads.
pub struct Tls {
    trust: StoreKeys,
    own: StoreKeys,
    key_password: Option<Secret>,
    checks_host_name: bool,
    cipher_suites: Option<String>,
    protocols: Option<String>,
}

struct StoreKeys {
    /// `truststore` or `keystore`.
    name: &'static str,
    content: Option<Content>,
    password: Option<Secret>,
}

enum Content {
    /// A configuration key, and the PEM text that is its value.
    Inline(&'static str, String),
    File(String),
    /// The property or variable that names a store for the whole agent, and the store's path.
    Global(String, String),
}

impl Tls {
    pub fn read(keys: &mut Keys, context: &Context) -> Self {
        keys.ignore(&["ssl.truststore.type", "ssl.keystore.type"], "A store's content tells its format.");
        keys.ignore(
            &["ssl.protocol", "ssl.keymanager.algorithm", "ssl.trustmanager.algorithm", "ssl.provider"],
            "It chooses among Java's implementations.",
        );
        let mut trust =
            StoreKeys::read(keys, context, "trust", "JKS, PKCS#12 or PEM: whom to trust. Else the system's.");
        let mut own = StoreKeys::read(keys, context, "key", "JKS, PKCS#12 or PEM: the agent's key and certificate.");
        if let Some(pem) = keys.get("ssl.truststore.certificates", "Whom to trust, as PEM text.") {
            trust.content = Some(Content::Inline("ssl.truststore.certificates", pem));
        }
        let chain: Option<String> =
            keys.get("ssl.keystore.certificate.chain", "The agent's certificates, as PEM text.");
        let key: Option<Secret> = keys.get("ssl.keystore.key", "The agent's key, as PEM text.");
        if chain.is_some() || key.is_some() {
            let pem = chain.unwrap_or_default() + key.as_ref().map_or("", Secret::expose);
            own.content = Some(Content::Inline("ssl.keystore.key", pem));
        }
        Self {
            trust,
            own,
            key_password: keys.get("ssl.key.password", "The key's password, if it is not the store's."),
            checks_host_name: checks_host_name(keys),
            cipher_suites: keys.get("ssl.cipher.suites", "The suites to offer for TLS 1.2, by Java's names."),
            protocols: keys.get("ssl.enabled.protocols", "Only checked: Weir offers TLS 1.2 and 1.3."),
        }
    }

    /// Adds the TLS settings to `native`, and returns where the trusted certificates come from, in words.
    pub fn apply(self, keys: &mut Keys, native: &mut NativeSettings) -> String {
        native.set("ssl.endpoint.identification.algorithm", if self.checks_host_name { "https" } else { "none" });
        self.restrict(keys, native);
        if let Some(identity) =
            self.own.open(keys, |bytes, word| store::identity(bytes, word, self.key_password.as_ref()))
            && set_identity(&identity, native).is_err()
        {
            self.own.refuse(keys, StoreError::Damaged);
        }
        if let Some(certificates) = self.trust.open(keys, store::trusted) {
            self.set_trust(&certificates, keys, native);
        }
        let Some(content) = &self.trust.content else {
            // The built-in OpenSSL knows no distribution's certificate paths, but it does obey these variables.
            if env::var_os("SSL_CERT_FILE").is_none() && env::var_os("SSL_CERT_DIR").is_none() {
                native.set("ssl.ca.location", "probe");
            }
            return "the system's CA certificates".to_owned();
        };
        content.describe(keys)
    }

    fn set_trust(&self, certificates: &[X509], keys: &mut Keys, native: &mut NativeSettings) {
        match pem(certificates) {
            Ok(pem) => native.set("ssl.ca.pem", pem),
            Err(_) => self.trust.refuse(keys, StoreError::Damaged),
        }
        if !certificates.iter().any(|it| it.issued(it) == X509VerifyResult::OK) {
            let cause = "the trust store holds no root certificate, and unlike Java, Weir trusts no chain without one";
            keys.warn(
                &self.trust.key_for_errors(),
                Invalid::new(cause, "add the certificate of the root authority to it"),
            );
        }
    }

    fn restrict(&self, keys: &mut Keys, native: &mut NativeSettings) {
        if self.protocols.as_ref().is_some_and(|protocols| !protocols.contains("TLSv1.2")) {
            let what =
                Invalid::new("Weir offers TLS 1.2 and 1.3, whatever this says", "set the versions on the brokers");
            keys.warn("ssl.enabled.protocols", what);
        }
        let suites = self.cipher_suites.iter().flat_map(|list| list.split(',')).map(str::trim);
        let mut names = Vec::new();
        // Only the suites of TLS 1.3 lack `_WITH_`, and librdkafka cannot choose among the suites of TLS 1.3.
        for suite in suites.filter(|suite| suite.contains("_WITH_")) {
            match openssl::ssl::cipher_name(&suite.replace('\0', "")) {
                "(NONE)" => {
                    let help = "write a name such as TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384";
                    keys.error("ssl.cipher.suites", Invalid::new(format!("Weir has no cipher suite {suite:?}"), help));
                }
                name => names.push(name),
            }
        }
        if !names.is_empty() {
            native.set("ssl.cipher.suites", names.join(":"));
        } else if self.cipher_suites.as_ref().is_some_and(|list| !list.is_empty()) {
            let what =
                Invalid::new("this names no suite of TLS 1.2, so it has no effect", "set the suites on the brokers");
            keys.warn("ssl.cipher.suites", what);
        }
    }
}

fn checks_host_name(keys: &mut Keys) -> bool {
    const KEY: &str = "ssl.endpoint.identification.algorithm";
    let is_off = keys.flag("ssl.disableTLSHostnameVerification", "Accepts a certificate that names another host.");
    match keys.get::<String>(KEY, "`https`, or nothing to accept a certificate that names another host.") {
        Some(algorithm) if algorithm.is_empty() => return false,
        Some(algorithm) if !algorithm.eq_ignore_ascii_case("https") => {
            keys.error(KEY, Invalid::new(format!("{algorithm:?} is not a choice here"), "write https, or no value"));
        }
        _ => {}
    }
    !is_off
}

fn set_identity(identity: &Identity, native: &mut NativeSettings) -> Result<(), ErrorStack> {
    // rdkafka's `Debug` hides the key's password but not the key, so the key gets a password that nobody knows.
    let mut random = [0; 24];
    openssl::rand::rand_bytes(&mut random)?;
    let password = openssl::base64::encode_block(&random);
    let key = identity.key.private_key_to_pem_pkcs8_passphrase(Cipher::aes_256_cbc(), password.as_bytes())?;
    native.set("ssl.key.pem", String::from_utf8_lossy(&key));
    native.set("ssl.key.password", password);
    native.set("ssl.certificate.pem", pem(&identity.chain)?);
    Ok(())
}

fn pem(certificates: &[X509]) -> Result<String, ErrorStack> {
    certificates.iter().map(|it| Ok(String::from_utf8_lossy(&it.to_pem()?).into_owned())).collect()
}

impl StoreKeys {
    /// `kind` is `trust` or `key`. Flume's settings for the whole agent fill in what the keys leave out.
    fn read(keys: &mut Keys, context: &Context, kind: &str, meaning: &'static str) -> Self {
        let name = if kind == "trust" { "truststore" } else { "keystore" };
        let location = keys.get::<String>(&format!("ssl.{name}.location"), meaning).filter(|path| !path.is_empty());
        let content = location.map(Content::File);
        let password = keys.get(&format!("ssl.{name}.password"), "The store's password.");
        Self {
            name,
            content: content
                .or_else(|| global::store_path(context, kind).map(|(origin, path)| Content::Global(origin, path))),
            password: password.or_else(|| global::store_password(context, kind)),
        }
    }

    /// Returns `None` if no store is set, or if the store has an error, which is reported in `keys`.
    fn open<T>(&self, keys: &mut Keys, read: impl Fn(&[u8], Option<&Secret>) -> Result<T, StoreError>) -> Option<T> {
        let bytes = match self.content.as_ref()? {
            Content::Inline(_, pem) => Ok(pem.clone().into_bytes()),
            Content::File(path) => file::read(Path::new(path)),
            Content::Global(origin, path) => {
                file::read(Path::new(path)).map_err(|what| Invalid::new(format!("{origin}: {}", what.cause), what.help))
            }
        };
        let bytes = bytes.map_err(|what| keys.error(&self.key_for_errors(), what)).ok()?;
        read(&bytes, self.password.as_ref()).map_err(|why| self.refuse(keys, why)).ok()
    }

    fn key_for_errors(&self) -> String {
        match self.content {
            Some(Content::Inline(key, _)) => key.to_owned(),
            Some(Content::File(_)) => format!("ssl.{}.location", self.name),
            Some(Content::Global(..)) | None => "security.protocol".to_owned(),
        }
    }

    fn refuse(&self, keys: &mut Keys, why: StoreError) {
        let password_key = match why {
            StoreError::KeyPassword => "ssl.key.password".to_owned(),
            _ => format!("ssl.{}.password", self.name),
        };
        let is_password = matches!(why, StoreError::StorePassword | StoreError::KeyPassword) && keys.has(&password_key);
        let store = self.content.as_ref().map(|content| content.describe(keys)).unwrap_or_default();
        let what = why.explain(&store, self.password.is_some(), &keys.full(&password_key));
        let key = if is_password { password_key } else { self.key_for_errors() };
        keys.error(&key, what);
    }
}

impl Content {
    fn describe(&self, keys: &Keys) -> String {
        match self {
            Self::Inline(key, _) => format!("the text of {}", keys.full(key)),
            Self::File(path) => path.clone(),
            Self::Global(origin, path) => format!("{path} (from {origin})"),
        }
    }
}
