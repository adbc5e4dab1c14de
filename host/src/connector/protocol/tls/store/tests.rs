//! Tests of each store format, with right and wrong passwords and with damaged bytes.

use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::symm::Cipher;

use super::StoreError::{Damaged, Jceks, KeyPassword, KeyWithoutItsCertificate, NoKey, StorePassword, UnknownFormat};
use super::samples::{self, keytool, secret};
use super::{Identity, StoreError, identity, trusted};

#[track_caller]
fn assert_same(read: Result<Identity, StoreError>, written: &Identity) {
    let read = read.unwrap();
    assert_eq!(read.key.private_key_to_der().unwrap(), written.key.private_key_to_der().unwrap());
    assert_eq!(read.chain, written.chain);
}

/// Checks that damage causes no panic, and that a truncated store is never accepted.
fn withstand_damage(store: &[u8], password: &str) {
    let (mut random, password) = (fastrand::Rng::with_seed(7), secret(password));
    for _ in 0..300 {
        let mut damaged = store.to_vec();
        for _ in 0..random.usize(1..4) {
            damaged[random.usize(..store.len())] = [0, 0xff, random.u8(..)][random.usize(..3)];
        }
        let _ = trusted(&damaged, None);
        let _ = identity(&damaged, None, Some(&password));
        assert!(identity(&store[..random.usize(..store.len() - 40)], Some(&password), None).is_err());
    }
}

#[test]
fn a_pkcs12_store_yields_its_key_and_chain_to_its_password_alone() {
    let written = samples::identity();
    let store = samples::pkcs12(&written, "pässword", |builder| _ = builder.key_iter(2).mac_iter(2));
    assert_same(identity(&store, Some(&secret("pässword")), None), &written);
    assert_eq!(trusted(&store, Some(&secret("pässword"))).unwrap(), written.chain);
    assert_eq!(identity(&store, Some(&secret("password")), None).err(), Some(StorePassword));
    assert_eq!(trusted(&store, None).err(), Some(StorePassword));
    withstand_damage(&store, "pässword");
}

#[test]
fn a_pkcs12_store_with_rc2_and_triple_des_is_read() {
    super::pkcs12::allow_legacy_ciphers();
    let written = samples::identity();
    let store = samples::pkcs12(&written, "changeit", |builder| {
        builder.cert_algorithm(Nid::PBE_WITHSHA1AND40BITRC2_CBC).mac_md(MessageDigest::sha1());
        builder.key_algorithm(Nid::PBE_WITHSHA1AND3_KEY_TRIPLEDES_CBC);
    });
    assert_same(identity(&store, Some(&secret("changeit")), None), &written);
}

#[test]
fn pem_is_read_in_any_order_and_without_its_line_breaks() {
    let written = samples::identity();
    let key = String::from_utf8(written.key.private_key_to_pem_pkcs8().unwrap()).unwrap();
    let text =
        format!("Bag Attributes\n{}{key}{}", samples::pem(&written.chain[1..]), samples::pem(&written.chain[..1]));
    for line_break in ["\n", "\r\n", " ", ""] {
        assert_same(identity(text.replace('\n', line_break).as_bytes(), None, None), &written);
    }
    withstand_damage(text.as_bytes(), "");
}

#[test]
fn an_encrypted_pem_key_needs_its_password() {
    let written = samples::identity();
    let mut text = written.key.private_key_to_pem_pkcs8_passphrase(Cipher::aes_128_cbc(), b"sesame").unwrap();
    text.extend(samples::pem(&written.chain).bytes());
    assert_same(identity(&text, None, Some(&secret("sesame"))), &written);
    assert_eq!(identity(&text, None, Some(&secret("barley"))).err(), Some(KeyPassword));
    assert_eq!(identity(&text, None, None).err(), Some(KeyPassword));
}

#[test]
fn each_unusable_store_has_its_own_cause() {
    let (one, other) = (samples::identity(), samples::identity());
    let mismatched = [one.key.private_key_to_pem_pkcs8().unwrap(), samples::pem(&other.chain).into()].concat();
    let cases: [(&[u8], _); 6] = [
        (b"", UnknownFormat),
        (b"\xce\xce\xce\xce\0\0\0\x02", Jceks),
        (b"\xfe\xed\xfe\xed\0\0\0\x02\xff\xff\xff\xff", Damaged),
        (b"-----BEGIN CERTIFICATE-----\nAAAA", Damaged),
        (&one.chain[0].to_pem().unwrap(), NoKey),
        (&mismatched, KeyWithoutItsCertificate),
    ];
    for (store, cause) in cases {
        assert_eq!(identity(store, None, None).err(), Some(cause));
    }
}

#[test]
#[ignore = "needs Java"]
fn a_jks_store_from_keytool_yields_its_key_to_its_two_passwords() {
    let written = samples::identity();
    let store = keytool(
        &samples::pkcs12(&written, "source", |_| ()),
        "-importkeystore -srckeystore in -srcstorepass source -alias client \
         -destkeystore out -deststoretype JKS -deststorepass 仓库的密码1 -destkeypass of-the-key",
    );
    let (password, key_password, wrong) = (secret("仓库的密码1"), secret("of-the-key"), secret("wrong"));
    assert_same(identity(&store, Some(&password), Some(&key_password)), &written);
    assert_eq!(identity(&store, Some(&wrong), Some(&key_password)).err(), Some(StorePassword));
    assert_eq!(identity(&store, Some(&password), None).err(), Some(KeyPassword));
    assert_eq!(trusted(&store, None).unwrap(), written.chain[..1]);
    withstand_damage(&store, "of-the-key");
}

#[test]
#[ignore = "needs Java"]
fn trust_stores_from_keytool_yield_their_certificates() {
    let authority = &samples::identity().chain[1..];
    for format in ["JKS", "PKCS12"] {
        let arguments = format!("-importcert -noprompt -file in -keystore out -storepass changeit -storetype {format}");
        let store = keytool(samples::pem(authority).as_bytes(), &arguments);
        assert_eq!(trusted(&store, Some(&secret("changeit"))).unwrap(), authority, "{format}");
        assert_eq!(trusted(&store, Some(&secret("wrong"))).err(), Some(StorePassword), "{format}");
        assert_eq!(identity(&store, Some(&secret("changeit")), None).err(), Some(NoKey), "{format}");
    }
}
