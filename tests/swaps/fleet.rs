//! `weir guest publish`, which swaps a module in many agents with one upload, and swaps in a flow that reads Kafka.

use super::guests::{digest, version};
use super::*;
use crate::support::assert_mentions;
use crate::support::hdfs::Hdfs;
use crate::support::kafka::Kafka;
use crate::support::network::{ClosedPort, Relay};

on_each_store!(a_published_module_reaches_every_agent_and_previous_takes_it_back);

/// The location in the job's store to which modules are published.
fn url(job: &Job) -> String {
    let path = job.path("library/guest.wasm").display().to_string();
    match job.table.store {
        Store::Local => path,
        Store::Hdfs(hdfs) => hdfs.url() + &path,
    }
}

#[track_caller]
fn publish(job: &Job, guest: &TestGuest, url: &str) -> Value {
    put(job, "upload.wasm", guest);
    ask(job, &["guest", "publish", "upload.wasm", url, "--json"]).expect_code(0).json()
}

fn job_following(url: &str) -> Job {
    let mut job = job_with(&version("unused"));
    job.config.guest("type", url).guest("wasm.poll", "100ms");
    job
}

fn a_published_module_reaches_every_agent_and_previous_takes_it_back(store: Store) {
    let desk = Job::plain(store);
    let url = url(&desk);
    publish(&desk, &version("v1"), &url);
    assert_mentions(&ask(&desk, &["guest", "publish", "--previous", &url]).expect_code(1).log, &["no previous"]);
    let mut fleet = [(); 2].map(|()| job_following(&url)).map(|job| (job.start(), job));
    let mut expect = |name, numbers: Range<u64>| {
        for (agent, job) in &mut fleet {
            wait_until_live(job, agent, &version(name));
            feed(job, agent, numbers.clone());
        }
    };
    expect("v1", 0..100);

    fs::write(desk.path("cut.wasm"), &version("v2").component()[..500]).unwrap();
    assert_mentions(&ask(&desk, &["guest", "publish", "cut.wasm", &url]).expect_code(1).log, &["not published"]);
    assert_eq!(publish(&desk, &version("v2"), &url)["replaced"], digest(&version("v1")));
    // Publishing the same module again must not overwrite the previous version.
    publish(&desk, &version("v2"), &url);
    expect("v2", 100..200);
    ask(&desk, &["guest", "publish", "--previous", &url]).expect_code(0);
    expect("v1", 200..300);

    assert_eq!(store.list(desk.path("library").to_str().unwrap()).len(), 2);
    for (agent, job) in fleet {
        agent.stop();
        assert_versions(&job, &[("v1", 0..100), ("v2", 100..200), ("v1", 200..300)]);
    }
}

#[test]
#[ignore = "needs Java"]
fn an_agent_starts_from_its_copy_while_hdfs_is_down_and_catches_up_afterwards() {
    let (desk, relay) = (Job::plain(Store::hdfs()), Relay::to(Hdfs::shared().port));
    publish(&desk, &version("v1"), &url(&desk));
    let job = job_following(&format!("hdfs://{}{}", relay.address, desk.path("library/guest.wasm").display()));
    job.start().stop();

    relay.cut();
    publish(&desk, &version("v2"), &url(&desk));
    let mut agent = job.start();
    assert_mentions(&agent.log(), &["goes on with its copy"]);
    feed(&job, &mut agent, 0..100);
    agent.wait_until("the status to tell", || guest_status(&job)["fault"].is_string());
    relay.mend();
    wait_until_live(&job, &mut agent, &version("v2"));
    feed(&job, &mut agent, 100..200);
    agent.stop();
    assert_versions(&job, &[("v1", 0..100), ("v2", 100..200)]);
}

#[test]
fn check_leaves_a_module_on_hdfs_alone_and_an_agent_with_no_copy_says_why_it_cannot_start() {
    let dead = ClosedPort::new();
    let job = job_following(&format!("hdfs://{}/guest.wasm", dead.address()));
    assert_mentions(&job.run(&["check"]).expect_code(0).stdout, &["has not been checked", "r1.i1: hdfs://"]);
    assert_mentions(&job.run(&["run"]).expect_code(1).log, &["i1.type: cannot read hdfs://", "weir guest publish"]);
}

#[test]
#[ignore = "needs Java"]
fn swaps_under_kafka_leave_the_assignment_and_the_open_files_alone() {
    let topic = Kafka::shared().topic(3);
    let mut job = Job::reading(&topic, Store::Local);
    job.config.source("interceptors", "i1 i2").source("interceptors.i2.type", "guest.wasm");
    // A session timeout on a busy machine would also cause a new assignment.
    job.consumer("session.timeout.ms", "120000");
    put(&job, "guest.wasm", &version("v1"));
    topic.add(3000);
    let mut agent = job.join();
    job.wait_for_events(&mut agent, 3000);
    let (open, flood) = (job.table.open(), topic.keep_adding());

    put(&job, "guest.wasm", &version("v2"));
    agent.wait_for_log("by a change of its file");
    put(&job, "candidate.wasm", &version("v3"));
    ask(&job, &["swap", "i2", "candidate.wasm"]).expect_code(0);
    ask(&job, &["rollback", "i2"]).expect_code(0);
    job.config.source("interceptors", "i1").remove("sources.r1.interceptors.i2");
    job.save();
    agent.wait_for_log("reloaded: swapped interceptors of r1\n");
    flood.stop();
    let written = topic.add(100);
    topic.wait_until_read(&mut agent);

    let still_open = job.table.open();
    assert!(open.iter().all(|file| still_open.contains(file)), "{still_open:?}");
    assert_eq!((agent.assignments(), job.table.published().len()), (1, 0));
    agent.stop();
    job.table.assert_exactly_once(written);
}
