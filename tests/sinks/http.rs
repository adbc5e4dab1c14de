//! The HTTP sink, against a test server whose answers are scripted by the events' bodies.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex};
use std::thread;

use openssl::ssl::SslAcceptor;

use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::key_store::KeyStore;
use crate::support::pipes::{dead_letters, from_log, job_of};

/// A body lists the server's action on each of its arrivals in turn: a status code, `drop`, `ignore` or `slow`.
struct Server {
    port: u16,
    requests: Arc<Mutex<Vec<Request>>>,
}

#[derive(Clone)]
struct Request {
    head: String,
    body: String,
    connection: usize,
}

impl Server {
    fn start(tls: Option<SslAcceptor>) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let requests = server.requests.clone();
        thread::spawn(move || {
            for (connection, stream) in listener.incoming().flatten().enumerate() {
                let (requests, tls) = (requests.clone(), tls.clone());
                thread::spawn(move || match tls {
                    Some(tls) => serve(tls.accept(stream).ok()?, connection, &requests).ok(),
                    None => serve(stream, connection, &requests).ok(),
                });
            }
        });
        server
    }

    fn job(&self, keys: &str, lines: &str) -> Job {
        let job =
            job_of([("k1", from_log(), format!("type = http; {}", keys.replace("PORT", &self.port.to_string())))]);
        job.log("k1").append(lines);
        job
    }

    fn bodies(&self) -> Vec<String> {
        self.requests.lock().unwrap().iter().map(|request| request.body.clone()).collect()
    }
}

fn serve(stream: impl Read + Write, connection: usize, requests: &Mutex<Vec<Request>>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        let length: usize =
            head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap();
        if length > 1 << 20 {
            return stream.get_mut().write_all(b"HTTP/1.1 413 No\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
        }
        let body = io::read_to_string(stream.by_ref().take(length as u64))?;
        let mut requests = requests.lock().unwrap();
        let arrivals = requests.iter().filter(|request| request.body == body).count();
        requests.push(Request { head, body: body.clone(), connection });
        drop(requests);
        match body.split(' ').take(arrivals + 1).last().unwrap() {
            "drop" => return Ok(()),
            "ignore" => {}
            "slow" => {
                thread::sleep(std::time::Duration::from_millis(500));
                stream.get_mut().write_all(b"HTTP/1.1 200 X\r\nContent-Length: 0\r\n\r\n")?;
            }
            status => {
                let answer = format!("HTTP/1.1 {status} X\r\nLocation: /moved\r\nContent-Length: 6\r\n\r\nreason");
                stream.get_mut().write_all(answer.as_bytes())?;
            }
        }
    }
}

#[test]
fn each_body_is_posted_once_and_in_order_on_one_connection() {
    let server = Server::start(None);
    let keys = "endpoint = http://me:s3cret@127.0.0.1:PORT/in?key=s3cret; contentTypeHeader = application/json; \
                requestTimeout = 180000";
    let job = server.job(keys, "200\n\n201\n202\n");
    let ran = job.run(&["run", "--drain", "--json"]).expect_code(0);
    assert_mentions(&ran.stdout, &["k1.empty_not_sent"]);
    assert!(!(ran.output() + &job.run(&["check"]).output()).contains("s3cret"));

    assert_eq!(server.bodies(), ["200", "201", "202"]);
    let requests = server.requests.lock().unwrap().clone();
    assert_eq!(requests[0].connection, requests[2].connection);
    let expected =
        ["POST /in?key=s3cret ", "content-type: application/json", "accept: text/plain", "Basic bWU6czNjcmV0"];
    assert_mentions(&requests[0].head, &expected);
}

#[test]
fn what_may_pass_is_sent_again_and_what_is_refused_for_good_is_a_dead_letter() {
    let server = Server::start(None);
    let lines = format!("503 200\n400\n302 200\n{}\n500\ndrop 200\n", "x".repeat(12 << 20));
    let job = server.job("endpoint = http://127.0.0.1:PORT/; rollback.500 = false; requestTimeout = 180000", &lines);
    let ran = job.run(&["run", "--drain"]);
    assert_mentions(&ran.log, &["it answered 503", "rollback.503 = false", "redirects are not followed"]);
    assert_eq!(server.bodies(), ["503 200", "503 200", "400", "302 200", "302 200", "500", "drop 200", "drop 200"]);

    let reasons: Vec<_> = dead_letters(&job).iter().map(|letter| letter["reason"].to_string()).collect();
    assert_eq!(reasons.len(), 3);
    for (reason, status) in reasons.iter().zip(["answered 400 Bad Request: \\\"reason", "answered 413", "answered 500"])
    {
        assert_mentions(reason, &[status]);
    }
}

#[test]
fn a_server_that_does_not_answer_is_asked_again() {
    let server = Server::start(None);
    let job = server.job("endpoint = http://127.0.0.1:PORT/; requestTimeout = 300", "ignore 200\n");
    assert_mentions(&job.run(&["run", "--drain"]).expect_code(0).log, &["timeout"]);
    assert!(server.bodies().len() >= 2);
}

#[test]
fn https_reaches_only_a_server_that_is_trusted() {
    let (own, other) = (KeyStore::new("127.0.0.1"), KeyStore::new("127.0.0.1"));
    let server = Server::start(Some(own.acceptor()));
    let mut job = server.job("endpoint = https://127.0.0.1:PORT/; requestTimeout = 180000", "200\n");
    job.config.set("sinks.k1.truststore", other.certificate().display());
    let mut agent = job.spawn();
    agent.wait_for_log("certificate verify failed");
    agent.kill();
    assert_eq!(server.bodies(), [""; 0]);

    job.config.set("sinks.k1.truststore", own.certificate().display());
    job.drain();
    assert_eq!(server.bodies(), ["200"]);
}

#[test]
fn a_stop_leaves_a_slow_servers_events_to_the_next_start() {
    let server = Server::start(None);
    let job = server.job("endpoint = http://127.0.0.1:PORT/", &"slow\n".repeat(4000));
    let mut agent = job.start();
    agent.wait_until("the first post", || !server.bodies().is_empty());

    assert_mentions(&agent.stop().log, &["too slow to wait for"]);

    let posted = server.bodies().len();
    let mut agent = job.start();
    agent.wait_until("the rest to go on", || server.bodies().len() > posted + 1);
}
