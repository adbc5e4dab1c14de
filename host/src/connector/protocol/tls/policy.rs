//! Flume's lists of TLS protocols and cipher suites. As in Java, the lists narrow what is offered, and add nothing.

use openssl::error::ErrorStack;
use openssl::ssl::{SslContextBuilder, SslVersion, cipher_name};
use weir_core::config::{Invalid, Section};

use super::global;
use crate::connector::component::Context;
use crate::connector::java_regex::JavaRegex;

const SUITES_OF_1_3: [&str; 3] = ["TLS_AES_256_GCM_SHA384", "TLS_AES_128_GCM_SHA256", "TLS_CHACHA20_POLY1305_SHA256"];

/// The suites of TLS 1.2 are the valid pairs of a key exchange and a cipher, best first. Java 17 offers these suites
/// too.
const EXCHANGES: [&str; 4] = ["ECDHE_ECDSA", "ECDHE_RSA", "DHE_RSA", "RSA"];
const CIPHERS: [&str; 8] = [
    "AES_256_GCM_SHA384",
    "AES_128_GCM_SHA256",
    "CHACHA20_POLY1305_SHA256",
    "AES_256_CBC_SHA384",
    "AES_256_CBC_SHA256",
    "AES_128_CBC_SHA256",
    "AES_256_CBC_SHA",
    "AES_128_CBC_SHA",
];

pub struct Policy {
    protocols: Filter,
    suites: Filter,
}

struct Filter {
    include: List,
    exclude: List,
}

struct List {
    key: String,
    names: Vec<String>,
}

impl Policy {
    pub fn read(keys: &mut Section, context: &Context) -> Self {
        let mut filter = |key: &str, property: &str, meaning| {
            let [include, exclude] = ["include", "exclude"].map(|verb| {
                let (key, property) = (format!("{verb}-{key}"), format!("flume.ssl.{verb}.{property}"));
                let global =
                    || Some(global::setting(context, &property, &property.replace('.', "_").to_uppercase())?.1);
                List::new(&key, keys.optional(&key, "", meaning).or_else(global))
            });
            Filter { include, exclude }
        };
        Self {
            protocols: filter("protocols", "protocols", "Narrows the protocols, which are `TLSv1.2 TLSv1.3`."),
            suites: filter("cipher-suites", "cipherSuites", "Narrows the cipher suites, by Java's names."),
        }
    }

    /// Takes the excluded protocols from an older key, unless the newer is set.
    pub fn or_excluded_protocols_from(mut self, keys: &mut Section, old_key: &str) -> Self {
        let old = keys.optional(old_key, "", "The older name of `exclude-protocols`.");
        if old.is_some() && !keys.has(&self.protocols.exclude.key) {
            self.protocols.exclude = List::new(old_key, old);
        }
        self
    }

    /// Restricts `builder`. Reports an error in `keys` if the lists leave nothing to offer.
    pub fn apply(&self, keys: &mut Section, builder: &mut SslContextBuilder) -> Result<(), ErrorStack> {
        let (allows_old, allows_new) = (self.protocols.allows("TLSv1.2"), self.protocols.allows("TLSv1.3"));
        let pairs = EXCHANGES.iter().flat_map(|exchange| CIPHERS.map(|cipher| format!("TLS_{exchange}_WITH_{cipher}")));
        let old = pairs.filter(|suite| allows_old && self.suites.allows(suite)).map(|suite| cipher_name(&suite));
        let old: Vec<_> = old.filter(|name| *name != "(NONE)").collect();
        let new: Vec<_> = SUITES_OF_1_3.into_iter().filter(|suite| allows_new && self.suites.allows(suite)).collect();

        if !allows_old && !allows_new {
            keys.error(self.protocols.key(), Invalid::new("no protocol is left", "allow TLSv1.2 or TLSv1.3"));
        } else if old.is_empty() && new.is_empty() {
            let example = if allows_old { "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384" } else { SUITES_OF_1_3[0] };
            keys.error(
                self.suites.key(),
                Invalid::new("no cipher suite is left", format!("allow one such as {example}")),
            );
        }
        builder.set_min_proto_version(Some(if old.is_empty() { SslVersion::TLS1_3 } else { SslVersion::TLS1_2 }))?;
        builder.set_max_proto_version(Some(if new.is_empty() { SslVersion::TLS1_2 } else { SslVersion::TLS1_3 }))?;
        if !old.is_empty() {
            builder.set_cipher_list(&old.join(":"))?;
        }
        builder.set_ciphersuites(&new.join(":"))
    }
}

impl Filter {
    fn allows(&self, name: &str) -> bool {
        (self.include.names.is_empty() || self.include.has(name)) && !self.exclude.has(name)
    }

    fn key(&self) -> &str {
        if self.include.names.is_empty() { &self.exclude.key } else { &self.include.key }
    }
}

impl List {
    fn new(key: &str, text: Option<String>) -> Self {
        let text = text.unwrap_or_default().replace(',', " ");
        Self { key: key.to_owned(), names: text.split_whitespace().map(str::to_owned).collect() }
    }

    /// Flume's HTTP source also takes patterns, such as `.*_CBC_.*`.
    fn has(&self, name: &str) -> bool {
        let matches = |pattern: &str| JavaRegex::whole(pattern).is_ok_and(|it| it.is_match(name).unwrap_or(false));
        self.names.iter().any(|it| it.eq_ignore_ascii_case(name) || it.contains('*') && matches(it))
    }
}
