//! HTTP requests with a `Content-Encoding`.

use std::io::Read;

use flate2::Compression;
use flate2::read::{GzEncoder, ZlibEncoder};

use super::listener;
use crate::support::assert_mentions;
use crate::support::clients::{request, send};

const BODY: &[u8] = br#"[{"body": "one"}]"#;

fn all_of(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

fn gzip(text: &[u8]) -> Vec<u8> {
    all_of(GzEncoder::new(text, Compression::default()))
}

fn post(port: u16, encoding: &str, body: &[u8]) -> String {
    send(port, request("POST /", &format!("application/json\r\nContent-Encoding: {encoding}"), body))
}

#[test]
fn a_compressed_body_is_inflated() {
    let (job, port) = listener("http", "");
    let agent = job.start();
    for (encoding, body) in [
        ("gzip", gzip(BODY)),
        ("GZIP", [gzip(&BODY[..5]), gzip(&BODY[5..])].concat()),
        ("deflate", all_of(ZlibEncoder::new(BODY, Compression::default()))),
        ("UTF-8", BODY.to_vec()),
    ] {
        assert_mentions(&post(port, encoding, &body), &["200 OK"]);
    }
    agent.stop();
    assert_eq!(job.table.events(), ["one"; 4]);
}

#[test]
fn a_body_that_is_damaged_or_inflates_past_the_limit_is_refused() {
    let (job, port) = listener("http", "");
    let agent = job.start();
    let (whole, before) = (gzip(BODY), agent.peak_memory().unwrap());
    assert_mentions(&post(port, "gzip", &whole[..whole.len() - 1]), &["400", "not gzip"]);
    assert_mentions(&post(port, "br", &whole), &["415", "Send gzip"]);
    assert_mentions(&post(port, "gzip", &gzip(&vec![b' '; 1 << 20]).repeat(1024)), &["413", "maxRequestSize"]);
    let growth = (agent.peak_memory().unwrap() - before) >> 20;
    agent.stop();
    assert!(growth < 200, "the agent grew by {growth} MiB");
    assert_eq!(job.table.events(), [""; 0]);
}
