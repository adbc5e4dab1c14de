//! Runs every command of each guide. The scripts in `bin/` start the real Flume, Kafka and Spark programs that the
//! guides name.
//!
//! `languages/tutorial.rs` runs the two guides that need a compiler.

use std::fs;
use std::process::Command;

use super::files;
use crate::support::checkout;
use crate::support::hdfs::Hdfs;
use crate::support::kafka::Kafka;
use crate::support::metastore::Metastore;
use crate::support::network::free_port;
use crate::support::walkthrough::{Walkthrough, blocks, page};

/// An empty folder with the first pipeline's `agent.conf`, where most guides start.
fn with_first_configuration() -> Walkthrough {
    let mut walkthrough = Walkthrough::new();
    walkthrough.copy_from(&page("docs/guides/first-pipeline.md"), "agent.conf");
    walkthrough
}

fn on_a_free_port(page: &str) -> String {
    page.replace("9464", &free_port().to_string())
}

/// Downloads programs in advance, so that the download does not count against a deadline.
fn fetch(what: &[&str]) {
    let fetched = Command::new(checkout("scripts/cluster")).arg("fetch").args(what).output().unwrap();
    assert!(fetched.status.success(), "{}", String::from_utf8_lossy(&fetched.stderr));
}

#[test]
fn first_pipeline() {
    Walkthrough::new().follow(&page("docs/guides/first-pipeline.md"));
}

#[test]
#[ignore = "needs Java"]
fn moving_from_flume() {
    fetch(&["flume"]);
    Walkthrough::new().follow(&page("docs/guides/moving-from-flume.md"));
}

/// Follows a guide that writes in `/warehouse/` on HDFS, and that queries through a Hive metastore.
fn follow_with_hive(guide: &str, warehouse: &str) {
    fetch(&["spark"]);
    let (hdfs, metastore, conf) = (Hdfs::shared(), Metastore::shared(), tempfile::tempdir().unwrap());
    hdfs.make_folder(warehouse, 0o777);
    for file in [hdfs.conf_dir().join("core-site.xml"), hdfs.conf_dir().join("hdfs-site.xml"), metastore.site()] {
        fs::copy(&file, conf.path().join(file.file_name().unwrap())).unwrap();
    }
    let guide = guide.replace("thrift://localhost:9083", &metastore.uri()).replace("/warehouse/", warehouse);
    Walkthrough::with(|shell| _ = shell.env("HADOOP_CONF_DIR", conf.path()).env("HADOOP_USER_NAME", "weir"))
        .follow(&guide);
}

#[test]
#[ignore = "needs Java"]
fn kafka_to_hive() {
    let guide = page("docs/guides/kafka-to-hive.md").replace("localhost:9092", &Kafka::shared().address());
    follow_with_hive(&guide, "/kafka-to-hive/");
}

#[test]
#[ignore = "needs Java"]
fn typed_table() {
    follow_with_hive(&page("docs/guides/typed-table.md"), "/typed-table/");
}

#[test]
fn production() {
    // `scripts/test-package` installs the package, and runs the unit's commands as its user. No test runs systemd.
    let root_commands = [
        "sudo apt install ./dist/weir_*_amd64.deb",
        "sudo install -m 640 -g weir agent.conf /etc/weir/logs.conf",
        "sudo systemctl enable --now weir@logs",
    ];
    with_first_configuration().follow_except(&on_a_free_port(&page("docs/guides/production.md")), &root_commands);
}

#[test]
fn troubleshooting() {
    with_first_configuration().follow(&page("docs/guides/troubleshooting.md"));
}

#[test]
#[ignore = "needs Java"]
fn backfill() {
    let guide = page("docs/guides/backfill.md").replace("localhost:9092", &Kafka::shared().address());
    with_first_configuration().follow(&guide);
}

#[test]
fn expiry() {
    with_first_configuration().follow(&page("docs/guides/expiry.md"));
}

#[test]
fn erasure() {
    with_first_configuration().follow(&page("docs/guides/erasure.md"));
}

#[test]
fn bad_deploy() {
    with_first_configuration().follow(&page("docs/guides/bad-deploy.md"));
}

#[test]
fn every_guide_has_a_test_and_no_example_outside_a_fenced_block() {
    let tests = [include_str!("guides.rs"), include_str!("../languages/tutorial.rs")].concat();
    for guide in files(&["docs/guides"], "md") {
        let name = guide.file_name().unwrap().display();
        assert!(tests.contains(&format!("page(\"docs/guides/{name}\")")), "no test follows {name}");
        let text = fs::read_to_string(&guide).unwrap();
        let mut prose = text.split("\n```").step_by(2);
        assert_eq!(prose.find(|prose| prose.contains("\n\n    ")), None, "{name} has an indented block");
    }
}

#[test]
fn the_readme_prints_what_it_says_and_quotes_its_other_examples_from_the_guides() {
    let readme = page("README.md");
    let (quoting, quick_start) = readme.split_once("\n## Quick start\n").unwrap();
    Walkthrough::new().follow(quick_start);

    let unindented = |text: &str| Vec::from_iter(text.lines().map(str::trim_start)).join("\n");
    let [interceptor, swap] = Vec::from_iter(blocks(quoting)).try_into().ok().unwrap();
    let writing = page("docs/guides/writing-an-interceptor.md");
    assert!(unindented(&writing).contains(&unindented(interceptor.text)), "not in the guide:\n{}", interceptor.text);

    let changing = page("docs/guides/changing-an-interceptor.md");
    let mut tested = blocks(&changing).filter(|block| block.kind == "console").flat_map(|block| block.steps());
    for step in swap.steps() {
        assert!(tested.any(|tested| tested == step), "not in the guide, or not in this order: {step:?}");
    }
}

#[test]
fn a_page_that_is_wrong_would_be_noticed() {
    let wrong = [
        "```console\n$ echo one\ntwo\n```",
        "```console\n$ false\n```",
        "```console\n$ echo 'error: none'\nerror: none\n```",
        "```console\n$ echo 'warning: hidden'\n…\n```",
        "```console\n$ true\n```\n\n```sh\nuntested\n```",
        "```console\n$ true\n```\n\n```console root\n$ sudo unnamed\n```",
    ];
    for page in wrong {
        // The walkthrough outlives the panic, so its folder is not kept.
        let mut walkthrough = Walkthrough::new();
        let follow = std::panic::AssertUnwindSafe(|| _ = walkthrough.follow(&format!("# A page\n\n{page}\n")));
        assert!(std::panic::catch_unwind(follow).is_err(), "this passed:\n{page}");
    }
}
