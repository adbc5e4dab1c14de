//! Keys, certificates and stores, made when a test asks for them.

use std::fs;
use std::process::Command;

use openssl::asn1::Asn1Time;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkcs12::{Pkcs12, Pkcs12Builder};
use openssl::pkey::{PKey, Private};
use openssl::stack::Stack;
use openssl::x509::{X509, X509Name};
use weir_core::config::{Secret, Value};

use super::Identity;

pub fn secret(text: &str) -> Secret {
    Secret::parse(text).unwrap()
}

/// Makes a key, its certificate, and the certificate of the authority that signed it.
pub fn identity() -> Identity {
    let (authority, key) = (new_key(), new_key());
    let chain = vec![certificate("client", &key, &authority), certificate("authority", &authority, &authority)];
    Identity { key, chain }
}

pub fn pem(certificates: &[X509]) -> String {
    certificates.iter().map(|certificate| String::from_utf8(certificate.to_pem().unwrap()).unwrap()).collect()
}

pub fn pkcs12(identity: &Identity, password: &str, choose_ciphers: impl FnOnce(&mut Pkcs12Builder)) -> Vec<u8> {
    let mut authorities = Stack::new().unwrap();
    authorities.push(identity.chain[1].clone()).unwrap();
    let mut builder = Pkcs12::builder();
    choose_ciphers(builder.name("client").pkey(&identity.key).cert(&identity.chain[0]).ca(authorities));
    builder.build2(password).unwrap().to_der().unwrap()
}

/// The store that keytool writes, given `input` as the file `in`.
pub fn keytool(input: &[u8], arguments: &str) -> Vec<u8> {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("in"), input).unwrap();
    let mut keytool = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/cluster"));
    keytool.arg("keytool").args(arguments.split(' ')).current_dir(&dir).env("LC_ALL", "C.UTF-8");
    let ran = keytool.output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()));
    fs::read(dir.path().join("out")).unwrap()
}

fn new_key() -> PKey<Private> {
    let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap();
    PKey::from_ec_key(EcKey::generate(&curve).unwrap()).unwrap()
}

fn certificate(subject: &str, key: &PKey<Private>, authority: &PKey<Private>) -> X509 {
    let name = |common: &str| {
        let mut name = X509Name::builder().unwrap();
        name.append_entry_by_nid(Nid::COMMONNAME, common).unwrap();
        name.build()
    };
    let mut certificate = X509::builder().unwrap();
    certificate.set_subject_name(&name(subject)).unwrap();
    certificate.set_issuer_name(&name("authority")).unwrap();
    certificate.set_not_before(&Asn1Time::days_from_now(0).unwrap()).unwrap();
    certificate.set_not_after(&Asn1Time::days_from_now(1).unwrap()).unwrap();
    certificate.set_pubkey(key).unwrap();
    certificate.sign(authority, MessageDigest::sha256()).unwrap();
    certificate.build()
}
