//! The status page, in a real browser.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::browser::Browser;
use super::{GUESTS_WORDS, MODULE, PARTITION, another_build, proxy, serve, unruly_job};
use crate::support::feeder::Feeder;
use crate::support::hdfs::Layout;
use crate::support::job::Job;
use crate::support::lines::joined;
use crate::support::log::Rotation;
use crate::support::own_hdfs::OwnHdfs;
use crate::support::process::Signal;
use crate::support::wait::wait_until;
use crate::support::{assert_mentions, checkout};

#[test]
#[ignore = "needs Java and Chromium"]
fn the_page_shows_rates_move_a_swap_and_a_stopped_hdfs_as_the_cause_of_a_stall() {
    let hdfs = OwnHdfs::start(Layout::SMALLEST);
    let job = Job::reference(hdfs.store());
    // Create the log before the start, because the source skips a log that is rotated before it has been seen.
    job.log("a.log").append("");
    let (agent, address) = serve(&job);
    let mut browser = Browser::open(&format!("http://{address}/"));
    browser.wait_for_text("h1", "No events are arriving");

    let (mut feeder, mut rates) = (Feeder::new([(job.log("a.log"), Rotation::Rename)]), BTreeSet::new());
    feeder.feed_until("three rates of the sink", || {
        rates.extend(Some(browser.text(".part.sink .rate b")).filter(|rate| rate != "0"));
        rates.len() >= 3
    });
    feeder.feed_until("the headline", || browser.text("h1") == "Data is flowing");
    feeder.feed_until("each edge to move", || browser.evaluate("document.querySelectorAll('.moving').length") == 3);
    let written = feeder.pause().end;
    let number = |text: &str| text.replace(',', "").parse::<u64>().unwrap();
    wait_until("the chart to add up to what was logged", || {
        browser.text(".partitions .total").lines().map(number).sum::<u64>() >= written
    });
    assert_mentions(&browser.text(".partitions th"), &["dt=2020-07-21", "dt=2020-07-20"]);

    assert_mentions(&browser.text(".guest"), &["r1.i1 runs", "never swapped"]);
    let module = another_build(fs::read(checkout("host/guests/event-time.wasm")).unwrap());
    fs::write(job.path("second.wasm"), &module).unwrap();
    job.run(&["swap", "i1", "second.wasm"]).expect_code(0);
    feeder.feed_until("the swap", || browser.text(".swap").contains("second.wasm"));
    let digest = format!("{:x}", Sha256::digest(&module));
    assert_mentions(&browser.text(".guest h4"), &["second.wasm", &digest[..12]]);
    assert_mentions(&browser.text(".swap"), &["by a command", &digest[..12]]);
    browser.assert_legible("flowing");
    assert_eq!(browser.complaints(), [&Value::Null; 0]);

    let namenode = format!("127.0.0.1:{}", hdfs.port);
    drop(hdfs);
    feeder.feed_until("the NameNode as the cause", || {
        let problems = browser.text(".problem");
        problems.contains(&namenode) && problems.contains("refused")
    });
    assert_eq!(browser.text("h1"), "Data is not flowing");
    browser.wait_for_text(".help", "check that HDFS is up");
    // A checkpoint may be the first to fail, and is no component's. The sink's probe then fails at the rewind.
    browser.wait_for_text("[data-trouble=stuck]", "k1");
    wait_until("the sink's rate to fall", || browser.text(".part.sink .rate b") == "0");
    browser.assert_legible("stalled");

    agent.kill();
    browser.wait_for_text("h1", "The agent does not answer");
    browser.assert_legible("silent");
}

#[test]
#[ignore = "needs Chromium"]
fn behind_a_prefix_the_page_holds_many_flows_and_partitions_and_keeps_text_as_text() {
    let mut job = unruly_job();
    let names: Vec<_> = (0..12).map(|number| format!("{}{number}", "a_very_long_name_".repeat(5))).collect();
    for name in names.iter().map(String::as_str) {
        let keys = [("sources", "type", "seq"), ("sources", "totalEvents", "1"), ("sources", "channels", name)];
        let more = [("channels", "type", "memory"), ("sinks", "type", "null"), ("sinks", "channel", name)];
        for (kind, key, value) in keys.into_iter().chain(more) {
            job.config.set(&format!("{kind}.{name}.{key}"), value);
        }
    }
    for (kind, first) in [("sources", "r1"), ("channels", "c1"), ("sinks", "k1")] {
        job.config.set(kind, format!("{first} {}", names.join(" ")));
    }
    let (mut agent, address) = serve(&job);
    let url = proxy::before(&address);
    let mut browser = Browser::open(&url);
    let log = job.log("a.log");
    log.append(joined((0..300).map(|number| format!("{}{number}", "wide".repeat(30)))));
    browser.wait_for_text(".partitions", "all others");
    log.append(joined([PARTITION; 5]));
    browser.wait_for_text(".partitions th", "<b>bold");
    let totals = browser.text(".partitions .total");
    let totals: Vec<u64> = totals.lines().map(|total| total.parse().unwrap()).collect();
    assert!(totals.len() <= 13 && totals.iter().sum::<u64>() == 305, "{totals:?}");

    job.run(&["swap", "i1", MODULE]).expect_code(0);
    browser.wait_for_text(".swap", "<img src=x>");
    log.append("!\n");
    browser.wait_for_text("h1", "1 of 13 flows is stuck");
    agent.wait_for_log(GUESTS_WORDS);
    assert_mentions(&browser.text(".problem"), &["r1.i1"]);
    assert!(!browser.text("body").contains("hunter2"), "a guest's words may quote events");
    assert_eq!(browser.evaluate("document.querySelectorAll('main img, marquee, .partitions b').length"), 0);
    browser.assert_legible("crowded");

    // The element that the user has opened and focused must stay so when the page refreshes its data.
    let (button, graphs) = ("document.querySelector('.flow:last-child button')", "document.querySelectorAll('.graph')");
    assert_eq!(browser.evaluate(&format!("{graphs}.length")), 4);
    browser.evaluate(&format!("{button}.focus(); {button}.click()"));
    assert_eq!(browser.complaints(), [&Value::Null; 0]);
    agent.signal(Signal::STOP);
    browser.wait_for_text("h1", "The agent does not answer");
    agent.signal(Signal::CONT);
    browser.wait_for_text("h1", "stuck");
    assert_eq!(browser.evaluate(&format!("{graphs}.length == 5 && document.activeElement == {button}")), true);

    assert!(browser.requests().iter().all(|request| request.starts_with(&url)), "{:?}", browser.requests());
    let parse_markup = "try { document.body.innerHTML = '<p>'; 'allowed' } catch { 'forbidden' }";
    assert_eq!(browser.evaluate(parse_markup), "forbidden");
}
