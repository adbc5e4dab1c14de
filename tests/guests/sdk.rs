//! The guarantees of the Rust SDK that can be tested only in the real sandbox.

use crate::support::job::Job;
use crate::support::store::Store;
use crate::support::{assert_mentions, compile_guest};

#[test]
#[ignore = "needs the wasm toolchain"]
fn a_panics_message_and_place_reach_the_operator() {
    let mut job = Job::plain(Store::Local);
    job.config.source("interceptors", "i1").guest("type", compile_guest("panicking-guest").display());

    job.config.guest("skip", 0);
    assert_mentions(&job.run(&["check"]).expect_code(1).output(), &["there is nothing to skip", "src/lib.rs:"]);

    job.config.guest("skip", 3);
    job.log("a.log").append("1: before\n2:\n3: after\n");
    let log = job.run(&["run", "--drain"]).expect_code(0).log;

    assert_eq!(job.table.events(), ["before", "after"]);
    let [letter] = job.dead_letters().try_into().unwrap();
    for told in [&log, letter["reason"].as_str().unwrap()] {
        assert_mentions(told, &["only 2 bytes", "panicking-guest/src/lib.rs:"]);
    }
}
