//! The same bytes sent to the netcat, syslog and HTTP sources of Flume and of Weir.

use std::collections::BTreeMap;
use std::fs;
use std::net::UdpSocket;

use chrono::Utc;

use crate::support::clients::{connect, request, send, status_of, udp_client};
use crate::support::flume::start_flume;
use crate::support::job::Job;
use crate::support::network::free_port;
use crate::support::pipes::job_of;
use crate::support::process::Process;

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

/// A source, its inputs, and the number of events that they make. Each input gets its own connection or datagram.
struct Case {
    name: &'static str,
    keys: &'static str,
    inputs: Vec<Vec<u8>>,
    events: usize,
}

fn case<I: AsRef<[u8]>>(name: &'static str, keys: &'static str, inputs: &[I], events: usize) -> Case {
    Case { name, keys, inputs: inputs.iter().map(|input| input.as_ref().to_vec()).collect(), events }
}

fn netcat_cases() -> Vec<Case> {
    let lines = ["one\n\ntelnet\r\n  é€😀 \nhalf", "123456789\n", "éééééé😀é\n", "1234567890"];
    let datagrams = ["one", "two\n", "", "three\r\nfour\n"];
    vec![
        case("netcat", "type = netcat; max-line-length = 10", &lines, 6),
        case("quiet", "type = netcat; ack-every-event = false; encoding = GBK", &[b"\xd6\xd0\xce\xc4\n"], 1),
        case("wide", "type = netcat; encoding = UTF-16", &[b"\xff\xfea\0\n\0\xe9\0\n\0"], 2),
        case("netcatudp", "type = netcatudp; remoteAddress = from", &datagrams, 4),
    ]
}

fn syslog_cases() -> Vec<Case> {
    // The time is of this year, because Flume's multiport source puts a message of last December in 1999.
    let now = Utc::now().format("%b %e %H:%M:%S");
    // The order matters, because Flume copies a message's priority and version to later messages that do not parse.
    let messages = [
        "no priority".to_owned(),
        "<1x>bad priority".to_owned(),
        "<>empty priority".to_owned(),
        "<13>short".to_owned(),
        format!("<34>{now} web-1.example.com su[7]: 'su root' failed"),
        format!("<034>{now} 10.0.0.7  two blanks"),
        "<191>2003-10-11T22:14:15+05:30 host no version".to_owned(),
        "<165>1 2003-10-11T22:14:15.003Z host app 1 ID47 [x@1 a=\"b\"] text".to_owned(),
        "<165>1 2003-08-24T05:14:15.123456Z host micros".to_owned(),
        "<0>1 2003-08-24T05:14:15-07:00 host ".to_owned(),
    ];
    let stream = [messages.join("\n") + "\n"];
    let odd = [
        "<13>1 2003-10-11T22:14:15Z fe80::1 colons\n<13>1 2003-10-11T22:14:15 host local\n<13>1 2003-10-11T22:14:15Z - nil\n",
    ];
    let long = ["<13>1 2003-10-11T22:14:15Z host 0123456789<14>1 2003-10-11T22:14:16Z host rest\n"];
    let custom = "type = syslogtcp; format.regex = <([0-9]+)>(v?)(.{16}) ([a-z]+): (.*); format.search = h; \
                  format.replace = :; format.dateFormat = dd/MM/yyyy HH:mm";
    let latin = "type = multiport_syslogtcp; charset.port.PORT = ISO-8859-1; keepFields = hostname priority";
    vec![
        case("tcp", "type = syslogtcp; clientIPHeader = ip; clientHostnameHeader = name", &stream, 10),
        case("tcp_all", "type = syslogtcp; keepFields = true", &stream, 10),
        case("tcp_some", "type = syslogtcp; keepFields = priority version timestamp", &stream, 10),
        case("tcp_odd", "type = syslogtcp", &[odd[0], "\n\n<13>1 - - nothing known\n"], 4),
        case("tcp_long", "type = syslogtcp; eventSize = 42", &long, 2),
        case("tcp_custom", custom, &["<13>05/07/2020 14h30 web: text\n"], 1),
        case("udp", "type = syslogudp; clientIPHeader = ip", &messages, 10),
        case("multi", "type = multiport_syslogtcp; portHeader = port; clientIPHeader = ip", &stream, 10),
        case("multi_some", "type = multiport_syslogtcp; keepFields = version timestamp", &stream, 10),
        case("multi_odd", "type = multiport_syslogtcp", &odd, 3),
        case("multi_long", "type = multiport_syslogtcp; eventSize = 42", &long, 2),
        case("multi_latin", latin, &[b"<13>1 2003-10-11T22:14:15.5+02:00 host caf\xe9\n"], 1),
    ]
}

fn http_cases() -> Vec<Case> {
    let post = |body: &str| request("POST /any/path", JSON, body);
    let utf16: Vec<u8> = "[{body:'é'}]".encode_utf16().flat_map(u16::to_be_bytes).collect();
    let utf32: Vec<u8> = "[{body:'é'}]".chars().flat_map(|it| u32::from(it).to_be_bytes()).collect();
    let json = [
        post(r#"[{"headers": {"a": "1", "b": "x y"}, "body": "é\t\u20ac\ud83d\ude00\/"}, {"body": "2"}, {}]"#),
        post("/* lenient */ [{headers: {'n' = 1.50; t => TRUE}, other: [{}, 1], body: 12e3}]"),
        post(r#"[{"headers": [], "body": null}, {"headers": [["k", "v"]], "body": "\ud83d"}]"#),
        request("GET /", "text/plain; charset=\"UTF-8\"", r#"[{"body": "é"}]"#),
        request("POST /", "application/json; charset=utf-16", utf16),
        request("POST /", "application/json; charset=UTF-32", utf32),
        post("[]"),
        post(""),
        post(r#"{"body": "no array"}"#),
        post(r#"[{"body": "first"}, {"body": "#),
        post(r#"[{"body": {"an": "object"}}]"#),
        post(r#"["no object"]"#),
        request("POST /", "application/json; charset=ISO-8859-1", "[{}]"),
        request("OPTIONS /", JSON, ""),
        request("TRACE /", JSON, ""),
        request("PUT /", JSON, "[{}]"),
    ];
    let blobs = [
        request("POST /?id=1&id=2&to=a+b%21", "image/png", b"\x89PNG\0\xff"),
        request("POST /?id=3", FORM, "a=b&c=d"),
        request("GET /?id", "text/plain", ""),
        request("POST /?other=1", "text/plain", "no id"),
    ];
    let blob = "type = http; handler = org.apache.flume.source.http.BLOBHandler; handler.mandatoryParameters = id";
    vec![
        case("json", "type = http", &json, 9),
        case("blob", blob, &blobs, 3),
        case("typed_blob", "type = http; handler = org.apache.flume.sink.solr.morphline.BlobHandler", &blobs, 4),
    ]
}

/// The source's answers, and its events with their headers sorted.
type Outcome = (Vec<String>, Vec<String>);

fn exercise(job: &Job, mut agent: Process, cases: &[(Case, u16, UdpSocket)]) -> BTreeMap<&'static str, Outcome> {
    let answers = cases.iter().map(|(case, port, udp)| {
        let answer = |input: &Vec<u8>| match case.keys {
            keys if keys.contains("udp") => udp.send(input).unwrap().to_string(),
            keys if keys.contains("http") => status_of(connect(*port), input).to_string(),
            _ => send(*port, input),
        };
        case.inputs.iter().map(answer).collect()
    });
    let answers: Vec<Vec<_>> = answers.collect();
    for (case, ..) in cases {
        agent.wait_until(&format!("the events of {}", case.name), || events(job, case.name).len() >= case.events);
    }
    // Kill the agent to free its ports, because Flume is slow to stop cleanly.
    agent.kill();
    cases.iter().zip(answers).map(|((case, ..), answers)| (case.name, (answers, events(job, case.name)))).collect()
}

fn events(job: &Job, name: &str) -> Vec<String> {
    let files = fs::read_dir(job.path(name)).unwrap().flatten();
    let mut files = Vec::from_iter(files.filter(|file| !file.file_name().to_string_lossy().starts_with(['.', '_'])));
    // Sort by length first, because Flume's file counter has no leading zeros.
    files.sort_by_key(|file| (file.file_name().len(), file.file_name()));
    let bytes: Vec<u8> = files.iter().flat_map(|file| fs::read(file.path()).unwrap_or_default()).collect();
    let in_order = |line: &[u8]| {
        let line = line.strip_suffix(b"\n")?.escape_ascii().to_string();
        let (headers, body) = line.strip_prefix('{').unwrap().split_once("} ").unwrap();
        let mut headers: Vec<_> = headers.split(", ").collect();
        headers.sort_unstable();
        Some(format!("{headers:?} {body}"))
    };
    bytes.split_inclusive(|byte| *byte == b'\n').filter_map(in_order).collect()
}

#[test]
#[ignore = "needs Java"]
fn listeners_give_the_same_answers_events_and_headers_as_flumes() {
    let cases = [netcat_cases(), syslog_cases(), http_cases()].into_iter().flatten();
    let cases: Vec<_> =
        cases.map(|case| (case, free_port())).map(|(case, port)| (case, port, udp_client(port))).collect();
    let job = || {
        let job = job_of(cases.iter().map(|(case, port, _)| {
            let host = if case.keys.contains("syslog") { "host" } else { "bind" };
            let port_key = if case.keys.contains("multiport") { "ports" } else { "port" };
            let source = format!("{}; {host} = 127.0.0.1; {port_key} = PORT", case.keys);
            let sink = "type = file_roll; sink.directory = HOME/NAME; sink.rollInterval = 1; sink.serializer = header_and_text";
            (case.name, source.replace("PORT", &port.to_string()), sink.to_owned())
        }));
        cases.iter().for_each(|(case, ..)| fs::create_dir(job.path(case.name)).unwrap());
        job
    };
    let (of_flume, of_weir) = (job(), job());
    let expected = exercise(&of_flume, start_flume(&of_flume), &cases);
    let found = exercise(&of_weir, of_weir.start(), &cases);

    let differences: Vec<_> = expected.iter().zip(&found).filter(|(flume, weir)| flume != weir).collect();
    assert!(differences.is_empty(), "Flume, then Weir: {differences:#?}");
}
