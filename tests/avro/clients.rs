//! The Avro source, tested with a client that encodes its own requests.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use super::{avro_sink, avro_source, receiver};
use crate::support::network::free_port;
use crate::support::pipes::job_of;
use crate::support::wait::deadline;

const PROTOCOL: &[u8] = br#"{"types":[{"fields":[{"type":{"values":"string"}},{"type":"bytes"}]}]}"#;
const OK: [u8; 3] = [0, 0, 0];
const FAILED: [u8; 3] = [0, 0, 2];

struct Client(TcpStream);

impl Client {
    fn connect(port: u16) -> Self {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
        stream.set_read_timeout(Some(deadline())).unwrap();
        Self(stream)
    }

    fn greeted(port: u16) -> Self {
        let mut client = Self::connect(port);
        client.call(&[hello(Some(PROTOCOL), &[0; 16]), vec![0, 0]].concat());
        client
    }

    fn call(&mut self, payload: &[u8]) -> Vec<u8> {
        self.0.write_all(&[&[77, 1, payload.len() as u32].map(u32::to_be_bytes).concat(), payload].concat()).unwrap();
        let mut head = [0; 12];
        self.0.read_exact(&mut head).unwrap();
        assert_eq!(head[..8], [0, 0, 0, 77, 0, 0, 0, 1]);
        let mut reply = vec![0; u32::from_be_bytes(head[8..].try_into().unwrap()) as usize];
        self.0.read_exact(&mut reply).unwrap();
        reply
    }
}

/// Prefixes the bytes with their length, which must be at most 8191.
fn sized(bytes: &[u8]) -> Vec<u8> {
    let zigzag = bytes.len() * 2;
    [&[zigzag as u8 | 0x80, (zigzag >> 7) as u8], bytes].concat()
}

fn hello(protocol: Option<&[u8]>, server_hash: &[u8]) -> Vec<u8> {
    [&[7; 16][..], &protocol.map_or(vec![0], |text| [vec![2], sized(text)].concat()), server_hash, &[0]].concat()
}

fn append(body: &str) -> Vec<u8> {
    [&b"\0\x0cappend\0"[..], &sized(body.as_bytes())].concat()
}

#[test]
fn a_call_goes_ahead_only_once_the_clients_protocol_is_known() {
    let port = free_port();
    let job = receiver(port, "");
    let (agent, mut client) = (job.start(), Client::connect(port));

    let none = client.call(&[hello(None, &[7; 16]), append("too early")].concat());
    let hash = &none[none.len() - 17..none.len() - 1];
    assert_eq!(none[0], 4);
    let text = &none[4..none.len() - 18];
    assert_eq!(hash, &*openssl::hash::hash(openssl::hash::MessageDigest::md5(), text).unwrap());

    let both = [&[0; 4][..], &OK].concat();
    assert_eq!(client.call(&[hello(Some(PROTOCOL), hash), append("first")].concat()), both);
    assert_eq!(client.call(&append("second")), OK);
    assert_eq!(Client::connect(port).call(&[hello(None, hash), append("third")].concat()), both);
    agent.stop();
    assert_eq!(job.table.events(), ["first", "second", "third"]);
}

#[test]
fn a_bad_request_delivers_nothing_and_ends_only_its_own_connection() {
    let port = free_port();
    let job = receiver(port, "");
    let (agent, mut good) = (job.start(), Client::greeted(port));
    for (request, cause) in [(&b"\0\x16appendBatch\x04\0\x02a\0\x7e"[..], "malformed"), (b"\0\x08ping", "neither")] {
        let mut bad = Client::greeted(port);
        let reply = bad.call(request);
        assert_eq!(bad.0.read(&mut [0]).unwrap(), 0);
        assert!(reply.starts_with(&[0, 1, 0]) && String::from_utf8_lossy(&reply).contains(cause), "{reply:?}");
    }
    let mut browser = Client::connect(port);
    browser.0.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    assert_eq!(browser.0.read(&mut [0]).unwrap(), 0);

    assert_eq!(good.call(&append("good")), OK);
    agent.stop();
    assert_eq!(job.table.events(), ["good"]);
}

#[test]
fn a_client_that_stalls_in_a_request_is_cut_off() {
    let port = free_port();
    let job = receiver(port, "clientTimeout = 200ms");
    let (mut agent, mut client) = (job.start(), Client::connect(port));
    client.0.write_all(&[0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 1, 0, 0]).unwrap();
    assert_eq!(client.0.read(&mut [0]).unwrap(), 0);
    agent.wait_for_log("clientTimeout");
}

#[test]
fn a_full_source_refuses_requests_and_keeps_those_that_it_took() {
    let (port, onward) = (free_port(), free_port());
    let (relay, last) =
        (job_of([("r1", avro_source(port, "bufferSize = 15KiB"), avro_sink(onward, ""))]), receiver(onward, ""));
    let (mut relaying, body) = (relay.spawn(), |number| format!("{number:8000}"));
    relaying.wait_for_log("cannot send to");
    let mut client = Client::greeted(port);
    assert_eq!([0, 1, 2].map(|number| client.call(&append(&body(number)))), [OK, OK, FAILED]);

    let mut receiving = last.start();
    relaying.wait_until("room", || client.call(&append(&body(3))) == OK);
    last.wait_for_events(&mut receiving, 3);
    receiving.stop();
    assert_eq!(last.table.events(), [0, 1, 3].map(body));
}
