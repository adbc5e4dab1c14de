//! A listener's messages to the operator, and its handling of input that makes no event.

use std::net::{TcpListener, UdpSocket};

use super::listener;
use crate::support::assert_mentions;
use crate::support::clients::{request, send, udp_client};
use crate::support::pipes::{dead_letters, job_of};

#[test]
fn a_port_in_use_refuses_the_start_but_not_the_check() {
    for r#type in ["netcat", "netcatudp", "syslogtcp", "syslogudp", "multiport_syslogtcp", "http"] {
        let (job, port) = listener(r#type, "");
        let _held = (TcpListener::bind(("127.0.0.1", port)).unwrap(), UdpSocket::bind(("127.0.0.1", port)).unwrap());
        job.run(&["check"]).expect_code(0);
        let refused = job.run(&["run"]);
        assert!(!refused.status.success(), "{type}");
        assert_mentions(&refused.log, &[&format!("r1: cannot listen on 127.0.0.1:{port}"), "in use", "help:"]);
    }
}

#[test]
fn two_sources_on_one_port_fail_the_check() {
    let check = |one: &str, other: &str| {
        let pipe = |name, keys: &str| (name, keys.to_owned(), "type = null".to_owned());
        job_of([pipe("r1", one), pipe("r2", other)]).run(&["check"])
    };
    let netcat = "type = netcat; bind = 127.0.0.1; port = 5140";
    for (one, other, key) in [
        (netcat, netcat, "r2.port:"),
        (netcat, "type = http; port = 5140", "r2.port:"),
        (netcat, "type = avro; bind = localhost; port = 5140", "r2.port:"),
        (netcat, "type = multiport_syslogtcp; ports = 5139 5140", "r2.ports:"),
        ("type = syslogudp; host = 127.0.0.1; port = 5140", "type = netcatudp; port = 5140", "r2.port:"),
    ] {
        let report = check(one, other).expect_code(1).output();
        assert_mentions(&report, &[key, "the source r1 already listens on 127.0.0.1:5140", "a port of its own"]);
    }
    for (one, other) in [
        (netcat, "type = syslogudp; port = 5140"),
        (netcat, "type = http; port = 5141"),
        (netcat, "type = http; bind = 127.0.0.2; port = 5140"),
        ("type = http; port = 0", "type = http; port = 0"),
    ] {
        check(one, other).expect_code(0);
    }
}

#[test]
fn a_wrong_key_is_named_with_the_way_out() {
    for (r#type, keys, expected) in [
        ("netcat", "port = 70000", ["r1.port", "up to 65535"]),
        ("netcat", "encoding = EBCDIC-9", ["r1.encoding", "such as UTF-8"]),
        ("http", "handler = com.example.Mine; handler.x = 1", ["com.example.Mine", "BLOBHandler"]),
        ("http", "handler = JsonHandler", ["r1.handler", "write org.apache.flume.source.http.JSONHandler"]),
        ("http", "enableSSL = true", ["r1.keystore", "needs a key store"]),
        ("syslogtcp", "format.regex = (", ["r1.format.regex", "not a regular expression"]),
        ("syslogudp", "keepFields = everything", ["r1.keepFields", "priority, version"]),
        ("multiport_syslogtcp", "ports = 514,515", ["r1.ports", "with spaces"]),
        ("multiport_syslogtcp", "charset.port.514 = UTF-16", ["r1.charset.port.514", "send UTF-8"]),
    ] {
        let checked = listener(r#type, keys).0.run(&["check"]);
        assert!(!checked.status.success(), "{keys}");
        assert_mentions(&checked.output(), &expected);
    }
}

#[test]
fn try_parses_sample_lines_as_syslog() {
    let (job, _) = listener("syslogudp", "clientIPHeader = from");
    let tried = job.try_lines("<34>1 2003-10-11T22:14:15.003Z web1 su failed\n")[0].to_string();
    assert_mentions(&tried, &[r#""su failed""#, r#""host":"web1""#, r#""1065910455003""#, r#""from":"127.0.0.1""#]);
}

#[test]
fn what_flume_would_discard_becomes_dead_letters() {
    let letters = |job: &_| -> Vec<_> { dead_letters(job).iter().map(|letter| letter["body"].clone()).collect() };
    let (job, port) = listener("netcat", "max-line-length = 8");
    let agent = job.start();
    assert_eq!(send(port, "whole\nhalf"), "OK\n");
    assert_mentions(&send(port, "fits\nfar too long\n"), &["OK\nFAILED: Event exceeds the maximum length (8 chars"]);
    assert_mentions(&agent.stop().log, &["r1: client 127.0.0.1:", "raise max-line-length"]);
    assert_eq!(job.table.events(), ["whole", "fits"]);
    assert_eq!(letters(&job), ["half", "far too long"]);

    let (job, port) = listener("syslogudp", "");
    let agent = job.start();
    udp_client(port).send(b"<13>1 - - first\nsecond").unwrap();
    agent.stop();
    assert_eq!(job.table.events(), ["first"]);
    assert_eq!(letters(&job), ["second"]);
}

#[test]
fn a_bad_request_is_told_where_it_goes_wrong_and_none_of_it_enters() {
    let (job, port) = listener("http", "");
    let agent = job.start();
    let answer = send(port, request("POST /", "application/json", r#"[{"body": "good"}, {"body": {}}]"#));
    assert_mentions(&answer, &["400 Bad Request", "expected a string at byte 29"]);
    assert_mentions(&send(port, "\x16\x03\x01 not HTTP\r\n\r\n"), &["400 Bad Request"]);
    let chunked = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n5\r\n[{bod\r\n6\r\ny:ok}]\r\n0\r\n\r\n";
    assert_mentions(&send(port, chunked.repeat(2)), &["200 OK"]);
    agent.stop();
    assert_eq!(job.table.events(), ["ok", "ok"]);
}
