//! A server's key and its self-signed certificate, in files that both Java and Weir read.

use std::fs;
use std::path::PathBuf;

use openssl::asn1::Asn1Time;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::ssl::{SslAcceptor, SslMethod};
use openssl::x509::extension::SubjectAlternativeName;
use openssl::x509::{X509, X509Name};
use tempfile::TempDir;

pub const PASSWORD: &str = "s3cret-store";

pub struct KeyStore {
    key: PKey<Private>,
    certificate: X509,
    dir: TempDir,
}

impl KeyStore {
    pub fn new(address: &str) -> Self {
        Self::valid_until(address, &Asn1Time::days_from_now(1).unwrap())
    }

    pub fn expired(address: &str) -> Self {
        Self::valid_until(address, &Asn1Time::from_unix(1_600_000_000).unwrap())
    }

    fn valid_until(address: &str, end: &Asn1Time) -> Self {
        let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap();
        let key = PKey::from_ec_key(EcKey::generate(&curve).unwrap()).unwrap();
        let mut name = X509Name::builder().unwrap();
        name.append_entry_by_nid(Nid::COMMONNAME, "collector").unwrap();
        let (name, mut builder) = (name.build(), X509::builder().unwrap());
        builder.set_version(2).unwrap();
        builder.set_subject_name(&name).unwrap();
        builder.set_issuer_name(&name).unwrap();
        builder.set_not_before(&Asn1Time::from_unix(1_500_000_000).unwrap()).unwrap();
        builder.set_not_after(end).unwrap();
        builder.set_pubkey(&key).unwrap();
        let names = SubjectAlternativeName::new().ip(address).build(&builder.x509v3_context(None, None)).unwrap();
        builder.append_extension(names).unwrap();
        builder.sign(&key, MessageDigest::sha256()).unwrap();

        let store = Self { key, certificate: builder.build(), dir: tempfile::tempdir().unwrap() };
        let pkcs12 = Pkcs12::builder().name("it").pkey(&store.key).cert(&store.certificate).build2(PASSWORD).unwrap();
        fs::write(store.path(), pkcs12.to_der().unwrap()).unwrap();
        fs::write(store.certificate(), store.certificate.to_pem().unwrap()).unwrap();
        store
    }

    /// The path of the key store, in PKCS#12 format.
    pub fn path(&self) -> PathBuf {
        self.dir.path().join("store.p12")
    }

    /// The path of the certificate, in PEM format.
    pub fn certificate(&self) -> PathBuf {
        self.dir.path().join("certificate.pem")
    }

    /// Flume's keys that turn TLS on and name this store. `kind` is `key` for a key store, or `trust` for a trust
    /// store.
    pub fn keys(&self, kind: &str) -> String {
        let path = self.path();
        format!(
            "ssl = true; {kind}store = {}; {kind}store-password = {PASSWORD}; {kind}store-type = PKCS12",
            path.display()
        )
    }

    pub fn acceptor(&self) -> SslAcceptor {
        let mut builder = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server()).unwrap();
        builder.set_private_key(&self.key).unwrap();
        builder.set_certificate(&self.certificate).unwrap();
        builder.build()
    }
}
