//! Where a syslog message ends, as real clients send it. `weir try` must agree with a run.

use std::process::Command;

use super::listener;
use crate::support::assert_mentions;
use crate::support::clients::{send, udp_client};
use crate::support::pipes::dead_letters;
use crate::support::process::Process;

const HEADER: &str = "<13>1 - - ";

#[test]
#[ignore = "needs logger from util-linux"]
fn each_message_from_logger_is_one_event() {
    let messages = ["order 7 paid", &"é".repeat(9000), "12 <13>looks like a length"];
    for (r#type, transport) in [("syslogtcp", "--tcp"), ("multiport_syslogtcp", "--tcp"), ("syslogudp", "--udp")] {
        let (job, port) = listener(r#type, "");
        let (agent, mut expected) = (job.start(), Vec::new());
        std::fs::write(job.path("messages"), messages.join("\n") + "\n").unwrap();
        for (format, tag) in [("--rfc3164", "shop:"), ("--rfc5424=notq", "shop - - -")] {
            for framing in [None, Some("--octet-count")] {
                let mut logger = Command::new("logger");
                logger.args(["-n", "127.0.0.1", "-P", &port.to_string(), transport, format]).args(framing);
                logger.args(["--size", "20000", "--tag", "shop", "--file"]).arg(job.path("messages"));
                Process::spawn(&mut logger).wait().expect_code(0);
                expected.extend(messages.map(|message| format!("{tag} {message}")));
            }
        }
        agent.stop();
        let mut events = job.table.events();
        [&mut events, &mut expected].into_iter().for_each(|list| list.sort());
        assert!(events == expected, "{type}: {:?}", Vec::from_iter(events.iter().map(|it| format!("{it:.50}"))));
    }
}

#[test]
fn both_transports_take_the_endings_that_clients_send() {
    for (r#type, endings) in
        [("syslogtcp", &["\n", "\r\n", "\0", "\n\0"][..]), ("syslogudp", &["", "\n", "\r\n", "\0", "\n\0"])]
    {
        let (job, port) = listener(r#type, "");
        let agent = job.start();
        for ending in endings {
            let messages = ["one", "two"].map(|text| format!("{HEADER}{text}{ending}"));
            match r#type {
                "syslogtcp" => drop(send(port, messages.concat())),
                _ => messages.iter().for_each(|it| _ = udp_client(port).send(it.as_bytes()).unwrap()),
            }
        }
        agent.stop();
        assert_eq!(job.table.events(), ["one", "two"].repeat(endings.len()), "{type}");
        assert_eq!(dead_letters(&job).len(), 0);
    }
}

#[test]
fn a_counted_message_may_have_several_lines_and_one_that_is_cut_short_is_a_dead_letter() {
    let (job, port) = listener("syslogtcp", "");
    let whole = format!("17 {HEADER}one\ntwo");
    assert_eq!(job.try_lines(&whole)[0]["events"][0]["body"], "one\ntwo");
    let agent = job.start();
    send(port, format!("{whole}99 {HEADER}half"));
    agent.stop();
    assert_eq!(job.table.events(), ["one", "two"]);
    let [letter] = dead_letters(&job).try_into().unwrap();
    assert_eq!(letter["body"], format!("{HEADER}half"));

    // At a length of 15, only a newline is missing.
    for length in [99, 15] {
        let [_, cut] = job.try_lines(format!("{whole}{length} {HEADER}half")).try_into().unwrap();
        assert_mentions(cut["reason"].as_str().unwrap(), &[letter["reason"].as_str().unwrap()]);
    }
}

#[test]
fn try_shows_the_last_message_however_the_sample_ends() {
    for (r#type, between) in [("syslogtcp", "\n"), ("syslogtcp", "\0"), ("syslogudp", "\n")] {
        let (job, _) = listener(r#type, "");
        for end in ["", "\n", between] {
            let tried = job.try_lines(format!("{HEADER}one{between}{HEADER}two{end}"));
            let bodies = Vec::from_iter(tried.iter().map(|fate| &fate["events"][0]["body"]));
            assert_eq!(bodies, ["one", "two"], "{type} {between:?} {end:?}");
        }
    }
}

#[test]
fn a_long_message_is_cut_only_when_asked_and_try_shows_the_same() {
    let stream = format!("{HEADER}{}\n{HEADER}short\n", "x".repeat(200_000));
    for (r#type, keys, lengths, refused) in [
        ("syslogtcp", "", &[200_000, 5][..], None),
        ("multiport_syslogtcp", "", &[200_000, 5], None),
        ("syslogtcp", "eventSize = 150010", &[150_000, 50_000, 5], None),
        ("syslogtcp", "maxEventSize = 100000", &[5], Some("raise maxEventSize")),
    ] {
        let (job, port) = listener(r#type, keys);
        let agent = job.start();
        send(port, &stream);
        agent.stop();

        let (events, tried) = (job.table.events(), job.try_lines(&stream));
        assert_eq!(Vec::from_iter(events.iter().map(String::len)), lengths, "{type} {keys}");
        assert!(tried.iter().filter_map(|fate| fate["events"][0]["body"].as_str()).eq(&events), "{type} {keys}");
        if let Some(reason) = refused {
            assert_mentions(tried[0]["reason"].as_str().unwrap(), &[reason]);
            assert_mentions(dead_letters(&job)[0]["reason"].as_str().unwrap(), &[reason]);
        }
    }
}

#[test]
fn try_shows_what_netcat_does_with_a_return_and_a_long_line() {
    let (job, port) = listener("netcat", "");
    let stream = format!("telnet\r\n{}\n", "x".repeat(600));
    let agent = job.start();
    assert_mentions(&send(port, &stream), &["OK\nFAILED"]);
    agent.stop();
    let [kept, refused] = job.try_lines(&stream).try_into().unwrap();
    assert_eq!(kept["events"][0]["body"], job.table.events()[0]);
    assert_mentions(refused["reason"].as_str().unwrap(), &[dead_letters(&job)[0]["reason"].as_str().unwrap()]);
}
