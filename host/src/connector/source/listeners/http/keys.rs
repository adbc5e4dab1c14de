//! Reads the keys of the `http` source.

use std::sync::Arc;

use weir_core::config::{Bytes, Invalid, Positive, Section};

use super::Http;
use super::handler::Handler;
use crate::connector::component::Context;
use crate::connector::protocol::net::{Address, Limits, Listener, ServerTls, TlsKeys};
use crate::connector::protocol::tls::StoreKeys;
use crate::connector::source::listeners::at_most_largest;
use crate::connector::source::{SourcePlan, push};

const JSON: &str = "org.apache.flume.source.http.JSONHandler";
const BLOB: &str = "org.apache.flume.source.http.BLOBHandler";
const TYPED_BLOB: &str = "org.apache.flume.sink.solr.morphline.BlobHandler";

pub fn configure(keys: &mut Section, context: &Context) -> Option<Box<dyn SourcePlan>> {
    let (name, address, handler) = (keys.name().to_owned(), Address::read(keys, false), handler(keys));
    let largest = largest_request(keys, handler.as_ref());
    let (tls, limits) = (tls(keys, context), Limits::read(keys));
    for part in ["QueuedThreadPool", "HttpConfiguration", "ServerConnector"] {
        keys.family(&format!("{part}.<name>"), "Ignored: it tunes Jetty, which Weir does not use.");
    }
    let listener = address.map(|address| Listener::new(&name, vec![address], limits, tls));
    let http = |(listener, handler)| Http { name, listener, handler, largest, counts: Arc::default() };
    push::plan(keys, listener.zip(handler).map(http))
}

fn handler(keys: &mut Section) -> Option<Handler> {
    let class: String = keys.or("handler", JSON, "This, `…http.BLOBHandler` or `…solr.morphline.BlobHandler`.");
    let mandatory: Option<String> =
        keys.optional("handler.mandatoryParameters", "", "For `BLOBHandler`: what the query must hold, with commas.");
    let mandatory = mandatory.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|name| !name.is_empty());
    match class.as_str() {
        JSON => Some(Handler::Json),
        BLOB => Some(Handler::Blob { mandatory: mandatory.map(str::to_owned).collect() }),
        TYPED_BLOB => Some(Handler::TypedBlob),
        _ => {
            let is_meant = |known: &&str| known.to_lowercase().ends_with(&class.to_lowercase());
            let help = match [JSON, BLOB, TYPED_BLOB].into_iter().find(is_meant) {
                Some(known) => format!("write {known}"),
                None => format!("write {BLOB}, which makes each request an event, and parse that in an interceptor"),
            };
            keys.error("handler", Invalid::new(format!("Weir cannot run the Java class {class:?}"), help));
            keys.within("handler", "handler", Section::abandon);
            None
        }
    }
}

fn largest_request(keys: &mut Section, handler: Option<&Handler>) -> usize {
    let (own, of_blob) = ("maxRequestSize", "handler.maxBlobLength");
    let Bytes(size) = keys.or(own, "16MiB", "A larger request is refused with 413.");
    let Positive(blob) = keys.or(of_blob, "100000000", "For `BlobHandler`: the default of `maxRequestSize`, in bytes.");
    match handler {
        Some(Handler::TypedBlob) if !keys.has(own) => at_most_largest(keys, of_blob, blob),
        _ => at_most_largest(keys, own, size),
    }
}

fn tls(keys: &mut Section, context: &Context) -> Option<ServerTls> {
    let mut tls = TlsKeys::read(keys, context);
    let was_on = keys.flag("enableSSL", false, "The older name of `ssl`.");
    tls.is_on |= was_on && !keys.has("ssl");
    tls.keystore = tls.keystore.or_password_from(keys, "keystorePassword");
    tls.policy = tls.policy.or_excluded_protocols_from(keys, "excludeProtocols");

    let needs_certificate = ["SslContextFactory.needClientAuth", "SslContextFactory.NeedClientAuth"]
        .map(|key| keys.flag(key, false, "Clients must show a certificate that `truststore` vouches for."));
    let truststore = StoreKeys::read(keys, context, "trust", "JKS, PKCS#12 or PEM: whose clients to accept.");
    if tls.is_on && needs_certificate.contains(&true) {
        if !truststore.is_set() {
            let help = format!("set {}, or pass -Djavax.net.ssl.trustStore", keys.full_key("truststore"));
            keys.error("truststore", Invalid::new("checking clients' certificates needs a trust store", help));
        }
        tls.truststore = Some(truststore);
    } else if keys.has("truststore") {
        let help = "set ssl and SslContextFactory.needClientAuth to true";
        keys.warn("truststore", Invalid::new("clients are asked for no certificate, so this has no effect", help));
    }
    // Each of these keys gets a warning, because it may have been meant to keep some clients out.
    for (name, _) in keys.family("SslContextFactory.<name>", "Ignored, with a warning: it tunes Jetty's TLS.") {
        let help = "remove it. The keys include-protocols, include-cipher-suites and truststore restrict TLS";
        keys.warn(&format!("SslContextFactory.{name}"), Invalid::new("Weir has no Jetty, so this has no effect", help));
    }
    tls.open(keys)
}
