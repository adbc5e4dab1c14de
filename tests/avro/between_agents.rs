//! Two Weir agents, where the Avro sink of the first feeds the Avro source of the second.

use std::collections::BTreeSet;

use super::{receiver, sender};
use crate::support::assert_mentions;
use crate::support::key_store::KeyStore;
use crate::support::lines::joined;
use crate::support::network::free_port;
use crate::support::pipes::dead_letters;
use crate::support::process::Process;

fn numbers(range: std::ops::Range<u32>) -> impl Iterator<Item = String> {
    range.map(|number| number.to_string())
}

#[test]
fn nothing_is_lost_when_a_receiver_with_a_file_channel_is_killed() {
    const ROUND: u32 = 3000;
    let port = free_port();
    let (mut receiver, mut sender) = (receiver(port, ""), sender(port, ""));
    let positions = sender.position_file();
    sender.config.set("sources.k1.positionFile", positions.display()).set("sources.k1.writePosInterval", 100);
    let (data, checkpoint) = (receiver.path("data"), receiver.path("checkpoint"));
    receiver.config.remove("channels.r1.").set("channels.r1.type", "file");
    receiver.config.set("channels.r1.dataDirs", data.display()).set("channels.r1.checkpointDir", checkpoint.display());

    let (log, mut sending) = (sender.log("k1"), sender.spawn());
    for round in 0..4 {
        let mut receiving = receiver.start();
        log.append(joined(numbers(round * ROUND..(round + 1) * ROUND)));
        // Kill the receiver during the traffic in even rounds, and just after the last acknowledgement in odd rounds.
        if round % 2 == 0 {
            let first = (round * ROUND).to_string();
            receiving.wait_until("the round's first event", || receiver.table.committed().contains(&first));
        } else {
            sending.wait_until("all to be acknowledged", || sender.position(&log) == Some(log.size()));
        }
        receiving.kill();
    }
    sending.stop();

    let (mut receiving, all) = (receiver.start(), BTreeSet::from_iter(numbers(0..4 * ROUND)));
    receiving.wait_until("every event", || BTreeSet::from_iter(receiver.table.committed()) == all);
    receiving.stop();
    assert_eq!(BTreeSet::from_iter(receiver.table.events()), all);
}

#[test]
fn a_receiver_with_a_memory_channel_can_be_restarted_under_load() {
    let port = free_port();
    let (receiver, sender) = (receiver(port, ""), sender(port, "batch-size = 5"));
    sender.log("k1").append(joined(numbers(0..20_000)));
    let (mut receiving, sending) = (receiver.start(), Process::spawn(&mut sender.command(&["run", "--drain"])));
    receiver.wait_for_events(&mut receiving, 1);
    receiving.stop();

    let receiving = receiver.start();
    sending.wait().expect_code(0);
    receiving.stop();
    assert_eq!(BTreeSet::from_iter(receiver.table.events()), BTreeSet::from_iter(numbers(0..20_000)));
}

#[test]
fn events_that_are_too_large_become_dead_letters_and_hold_up_no_others() {
    let (port, deflate) = (free_port(), "compression-type = deflate");
    let receiver = receiver(port, &format!("{deflate}; maxRequestSize = 10000; maxEventSize = 5000"));
    let (sender, fits) = (sender(port, deflate), "a".repeat(5000));
    sender.log("k1").append(joined([&fits, &"b".repeat(5001), &fits, &"c".repeat(10 << 20), "last"]));
    let receiving = receiver.start();
    sender.run(&["run", "--drain"]);
    receiving.stop();

    assert_eq!(receiver.table.events(), [&fits, &fits, "last"]);
    for (job, expected) in [(&receiver, ["bbb", "maxEventSize"]), (&sender, ["ccc", "maxRequestSize"])] {
        let [letter] = &dead_letters(job)[..] else { panic!("not one dead letter") };
        assert_mentions(&letter.to_string(), &expected);
    }
}

#[test]
fn the_sink_connects_anew_after_the_reset_interval() {
    // A dead letter names the connection that delivered the event, which shows when the sink reconnects.
    let port = free_port();
    let (receiver, sender) = (receiver(port, "maxEventSize = 1"), sender(port, "reset-connection-interval = 1"));
    let (_receiving, mut sending) = (receiver.start(), sender.start());
    sending.wait_until("events from two connections", || {
        sender.log("k1").append("long\n");
        BTreeSet::from_iter(dead_letters(&receiver).iter().map(|letter| letter["stream"].to_string())).len() > 1
    });
    assert_eq!(sending.stop().logged_at("ERROR"), [""; 0]);
}

/// The output of `check --connect` for a sink with these keys, or `None` if the check passes.
fn refusal(port: u16, keys: &str) -> Option<String> {
    let checked = sender(port, keys).run(&["check", "--connect"]);
    (!checked.status.success()).then(|| checked.output())
}

#[test]
fn the_sink_checks_the_servers_certificate_and_its_name() {
    let (port, own, other) = (free_port(), KeyStore::expired("127.0.0.2"), KeyStore::new("127.0.0.1"));
    let receiver = receiver(port, &format!("{}; compression-type = deflate", own.keys("key")));
    let _receiving = receiver.start();
    let refusal = |keys: &str| refusal(port, &format!("{keys}; compression-type = deflate"));

    assert_mentions(&refusal(&own.keys("trust")).unwrap(), &["does not name 127.0.0.1", "verify-hostname"]);
    assert_eq!(refusal(&format!("{}; verify-hostname = false", own.keys("trust"))), None);
    assert_eq!(refusal("ssl = true; trust-all-certs = true"), None);
    for keys in [&other.keys("trust"), "ssl = true"] {
        assert_mentions(&refusal(keys).unwrap(), &["its certificate is not trusted", "truststore"]);
    }
}

#[test]
fn a_tls_client_that_is_killed_is_no_cause_for_a_warning() {
    let (port, store) = (free_port(), KeyStore::new("127.0.0.1"));
    let (receiver, sender) = (receiver(port, &store.keys("key")), sender(port, &store.keys("trust")));
    sender.log("k1").append("one\n");
    let (mut receiving, sending) = (receiver.start(), sender.start());
    receiver.wait_for_events(&mut receiving, 1);
    sending.kill();
    assert_eq!(receiving.stop().logged_at("WARN"), [""; 0]);
}

#[test]
fn ends_that_disagree_say_so() {
    let store = KeyStore::new("127.0.0.1");
    let modes = |tls: String| ["ssl = false".to_owned(), "compression-type = deflate".to_owned(), tls];
    for (own, keys) in modes(store.keys("key")).iter().enumerate() {
        let port = free_port();
        let receiver = receiver(port, keys);
        let mut receiving = receiver.start();
        for (theirs, keys) in modes(store.keys("trust")).iter().enumerate() {
            let refusal = refusal(port, keys);
            assert_eq!(refusal.is_none(), own == theirs, "{refusal:?}");
            refusal
                .inspect(|refusal| assert_mentions(refusal, &[&format!("cannot send to 127.0.0.1:{port}"), "help: "]));
        }
        receiving.wait_for_log("r1: client 127.0.0.1");
    }
}

#[test]
fn the_ip_filter_turns_clients_away() {
    for (rules, is_denied) in
        [("allow:name:localhost", false), ("allow:ip:10.*", true), ("deny:ip:127.0.0.?, allow:ip:*", true)]
    {
        let port = free_port();
        let receiver = receiver(port, &format!("ipFilter = true; ipFilterRules = {rules}"));
        let mut receiving = receiver.start();
        assert_eq!(refusal(port, "").is_some(), is_denied);
        if is_denied {
            receiving.wait_for_log("ipFilterRules denies it");
        }
    }
}
