//! The JSON description of Flume's protocol and its hash, which the two ends exchange in the handshake.

use std::sync::LazyLock;

use serde_json::{Value, json};

pub type Hash = [u8; 16];

pub static TEXT: LazyLock<String> = LazyLock::new(|| {
    let message = |name, r#type| json!({ "request": [{ "name": name, "type": r#type }], "response": "Status" });
    let protocol = json!({
        "protocol": "AvroSourceProtocol",
        "namespace": "org.apache.flume.source.avro",
        "types": [
            { "type": "enum", "name": "Status", "symbols": ["OK", "FAILED", "UNKNOWN"] },
            { "type": "record", "name": "AvroFlumeEvent", "fields": [
                { "name": "headers", "type": { "type": "map", "values": "string" } },
                { "name": "body", "type": "bytes" },
            ] },
        ],
        "messages": {
            "append": message("event", json!("AvroFlumeEvent")),
            "appendBatch": message("events", json!({ "type": "array", "items": "AvroFlumeEvent" })),
        },
    });
    protocol.to_string()
});

pub static HASH: LazyLock<Hash> = LazyLock::new(|| {
    let digest = openssl::hash::hash(openssl::hash::MessageDigest::md5(), TEXT.as_bytes());
    digest.ok().and_then(|digest| Hash::try_from(&*digest).ok()).expect("the OpenSSL that is built in has MD5")
});

/// Whether a client with this protocol lays out events as Flume does. Hashes cannot tell, because equivalent protocols
/// differ in comments and annotations.
pub fn has_flumes_events(text: &[u8]) -> bool {
    let protocol: Value = serde_json::from_slice(text).unwrap_or_default();
    let is = |schema: &Value, name: &str| *schema == name || schema["type"] == name;
    let mut records = protocol["types"].as_array().into_iter().flatten().filter_map(|it| it["fields"].as_array());
    records.any(|fields| match &fields[..] {
        [headers, body] => is(&headers["type"]["values"], "string") && is(&body["type"], "bytes"),
        _ => false,
    })
}
