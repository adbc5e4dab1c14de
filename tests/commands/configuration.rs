//! What `check` and `run` say about a configuration.

use std::fs;

use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::lines::numbered;
use crate::support::network::Relay;
use crate::support::process::Process;
use crate::support::store::Store;

/// Extracts the message about a key from the output, from the file and line to the end of the help.
#[track_caller]
fn problem_with(job: &Job, key: &str, output: &str) -> String {
    let place = format!("agent.conf:{}: a1.{key}: ", job.config.line_of(key));
    let Some((_, rest)) = output.split_once(&place) else { panic!("no {place:?} in:\n{output}") };
    let problem = rest.split("agent.conf:").next().unwrap();
    assert_mentions(problem, &["help: "]);
    problem.to_owned()
}

#[test]
fn a_bad_value_gets_its_file_line_key_and_a_fix() {
    // Each case is a key, a bad value, and text that the message must suggest.
    let cases = [
        ("sources.r1.type", "TAILDIRR", "taildir"),
        ("sources.r1.channels", "c2", "c1"),
        ("sources.r1.filegroups.f1", "/var/log/*.log", ".*"),
        ("sources.r1.checkpoint.interval", "often", "often"),
        ("sources.r1.maxEventSize", "big", "MiB"),
        ("sources.r1.interceptors.i1.type", "com.example.Mine$Builder", "-f"),
        ("sources.r1.interceptors.i1.type", "missing.wasm", "missing.wasm"),
        ("sources.r1.interceptors.i1.timeZone", "Europe/Berln", "berln"),
        ("sources.r1.interceptors.i1.onError", "explode", "fallback"),
        ("channels.c1.type", "memroy", "memory"),
        ("sinks.k1.channel", "c9", "c1"),
        ("sinks.k1.hdfs.rollSize", "32 megs", "32 megs"),
        ("sinks.k1.hdfs.timeZone", "UTC+8", "GMT+8"),
        ("sinks.k1.hdfs.fileType", "Datastrem", "DataStream"),
        ("sinks.k1.hdfs.codeC", "gzp", "gzip"),
        ("sinks.k1.hdfs.path", "s3a://bucket/table", "hdfs://"),
        ("sinks.k1.hdfs.path", "webhdfs://namenode:9870/table", "hdfs://namenode:8020"),
        ("sinks.k1.hdfs.path", "swebhdfs://namenode/table", "only HDFS's RPC"),
    ];
    let mut unhelpful = Vec::new();
    for (key, value, fix) in cases {
        let mut job =
            if key.contains("interceptors") { Job::unchanged(Store::Local) } else { Job::plain(Store::Local) };
        job.config.set(key, value);
        let problem = problem_with(&job, key, &job.run(&["check"]).expect_code(1).output());
        if !problem.to_lowercase().contains(&fix.to_lowercase()) {
            unhelpful.push(format!("no {fix:?} in: {problem}"));
        }
    }
    assert_eq!(unhelpful, [""; 0]);
}

#[test]
fn a_sink_that_writes_where_a_source_reads_is_warned_of() {
    let mut job = Job::plain(Store::Local);
    let is_warned = |job: &mut Job, path: &str| {
        let path = job.path(path);
        job.config.sink("path", path.display()).sink("useLocalTimeStamp", true);
        let report = job.run(&["check"]).expect_code(0).stdout;
        report.contains("a1.sinks.k1.hdfs.path: the source r1 reads files in")
    };
    let paths = ["middlelog", "conf/../middlelog/", "%{kind}", "middlelog/%Y", "middlelog/out", "middlelog2", "%Y"];
    assert_eq!(paths.map(|path| is_warned(&mut job, path)), [true, true, true, false, false, false, false]);

    let folder = job.path("middlelog");
    job.config.remove("sources.r1.filegroups").remove("sources.r1.positionFile");
    job.config.source("type", "spooldir").source("spoolDir", folder.display()).source("recursiveDirectorySearch", true);
    assert_eq!(paths.map(|path| is_warned(&mut job, path)), [true, true, true, true, true, false, false]);

    job.config
        .remove("sinks.k1.hdfs")
        .set("sinks.k1.type", "file_roll")
        .set("sinks.k1.sink.directory", folder.display());
    let report = job.run(&["check"]).expect_code(0).stdout;
    assert_mentions(&problem_with(&job, "sinks.k1.sink.directory", &report), &["may come back as events"]);
}

#[test]
fn names_with_no_keys_and_keys_with_no_listed_name_are_only_warned_of() {
    let mut job = Job::plain(Store::Local);
    job.config.set("sources", "r0 r1").set("channels", "c1 c2").set("sinks", "group k1");
    job.config.source("interceptors.old.key", "k").source("interceptors.old.type", "static");

    let report = job.run(&["check"]).expect_code(0).stdout;

    for (list, name) in [("sources", "r0"), ("channels", "c2"), ("sinks", "group")] {
        assert_mentions(&problem_with(&job, list, &report), &[&format!("{name:?} has no keys")]);
    }
    assert_mentions(&problem_with(&job, "sources.r1.interceptors.old.type", &report), &["\"old\" is not listed"]);
    assert!(!report.contains("old.key"), "{report}");
    job.config.source("channels", "c1 c2");
    assert_mentions(&job.run(&["check"]).expect_code(1).stdout, &["a1.channels.c2.type: this key is required"]);
}

#[test]
fn odd_settings_that_flume_runs_are_only_warned_of() {
    let mut job = Job::plain(Store::Local);
    job.config.set("sinks", "k1 k2 k3 k4 k5").set("sinkgroups", "g0 g1").set("sinkgroups.g1.sinks", "k2 k3");
    for (sink, kind) in
        [("k2", "logger"), ("k3", "logger"), ("k4", "logger"), ("k5", "org.apache.flume.sink.kafka.KafkaSink")]
    {
        job.config.set(&format!("sinks.{sink}.type"), kind).set(&format!("sinks.{sink}.channel"), "c1");
    }
    job.config.set("sinks.k5.kafka.bootstrap.servers", "127.0.0.1:1").set("sinks.k5.kafka.producer.acks", "all");
    let cases = [
        ("sinks.k2.maxBytesToLog", "0", "16 is used"),
        ("sinks.k3.maxBytesToLog", "-1", "16 is used"),
        ("sinks.k4.maxBytesToLog", "all", "16 is used"),
        ("sinks.k5.requiredAcks", "2", "no effect"),
        ("sinkgroups.g1.processor.maxpenalty", "10s", "30000 is used"),
        ("sinkgroups.g1.processor.selector.maxTimeOut", "long", "30000 is used"),
    ];
    cases.iter().for_each(|(key, value, _)| _ = job.config.set(key, value));

    let report = job.run(&["check"]).expect_code(0).stdout;

    for (key, _, outcome) in cases {
        assert_mentions(&problem_with(&job, key, &report), &[outcome]);
    }
    assert_mentions(&problem_with(&job, "sinkgroups", &report), &["\"g0\" has no keys"]);
}

#[test]
fn every_problem_is_reported_at_once_and_the_agent_does_not_start() {
    let mut job = Job::plain(Store::Local);
    job.config.source("maxEventSize", "big").sink("rollCount", "ten").remove("sinks.k1.hdfs.path");
    job.log("a.log").append("foo\n");
    for command in ["check", "run"] {
        let output = job.run(&[command]).expect_code(1).output();
        problem_with(&job, "sources.r1.maxEventSize", &output);
        problem_with(&job, "sinks.k1.hdfs.rollCount", &output);
        assert_mentions(&output, &["a1.sinks.k1.hdfs.path"]);
    }
    assert!(!job.position_file().exists());
}

#[test]
fn an_unknown_key_is_a_warning_with_the_nearest_known_one() {
    let mut job = Job::plain(Store::Local);
    job.config.sink("rollsize", 1);
    let output = job.run(&["check"]).expect_code(0).output();
    assert_mentions(&problem_with(&job, "sinks.k1.hdfs.rollsize", &output), &["rollSize"]);
}

#[test]
fn an_unknown_key_is_not_corrected_to_one_that_means_something_else() {
    let mut job = Job::plain(Store::Local);
    job.config.sink("failcount", 10).sink("type", "DataStream").set("channel.type", "memory").set("sinks.k1", "hdfs");
    let output = job.run(&["check"]).expect_code(0).output();
    assert!(!output.contains("did you mean"), "{output}");
    assert_mentions(&problem_with(&job, "channel.type", &output), &["a1.channels.NAME.type"]);
    assert_mentions(&problem_with(&job, "sinks.k1", &output), &["a1.sinks.k1.type"]);
}

#[test]
fn what_is_invisible_or_a_habit_from_another_tool_is_named_at_its_line() {
    let cases = [
        ("a1.sinks.k1.hdfs.rollCount\u{a0}= 5", "no-break space (U+00A0)"),
        ("a1.sinks.k1.hdfs.rollSize＝5", "full-width"),
        ("a1.sinks.k1.hdfs.fileSuffix = .log\u{200b}", "zero width (U+200B)"),
        ("a1.sinks.k1.hdfs.filePrefix = “events”", "quotes"),
        ("a1.sinks.k1.hdfs.path = /data/%{+YYYY.MM.dd}", "%Y-%m-%d"),
        ("a1.sources.r1.positionFile = ~/position.json", "${env:HOME}"),
        ("export a1.channels.c1.capacity=5", "remove the word export"),
        ("agent.sinks.k1.hdfs.batchSize = 5", "start them with a1"),
        ("[sinks]", "no sections"),
    ];
    let job = Job::plain(Store::Local);
    fs::write(job.path("site.conf"), cases.map(|(line, _)| line).join("\n")).unwrap();

    let output = Process::spawn(job.command(&["check"]).args(["-f", "site.conf"])).wait().output();

    for ((line, advice), number) in cases.iter().zip(1..) {
        let mut problems = output.split("site.conf:").filter(|it| it.starts_with(&format!("{number}: ")));
        assert!(problems.any(|problem| problem.contains(advice)), "{line}: {output}");
    }
}

#[test]
fn commas_in_a_list_of_names_give_one_error_and_no_other_message() {
    let lists = [
        ("sources", "r1,"),
        ("channels", "c1,"),
        ("sinks", "k1, k2"),
        ("sinkgroups", "g1,"),
        ("sinkgroups.g1.sinks", "k1,k2"),
        ("sources.r1.channels", "c1,"),
        ("sources.r1.filegroups", "f1,"),
        ("sources.r1.interceptors", "i1,"),
    ];
    for (key, names) in lists {
        let mut job = Job::reference(Store::Local);
        job.config.set("sinks", "k1 k2").copy("sinks.k1", "sinks.k2").set("sinkgroups", "g1");
        job.config.set("sinkgroups.g1.sinks", "k1 k2").set("sinkgroups.g1.processor.type", "failover");
        job.config.set("sinkgroups.g1.processor.priority.k1", "2");
        let about_other_keys = |job: &Job| {
            let output = job.run(&["check"]).output();
            let own = format!(": a1.{key}: ");
            let lines = output.lines().filter(|line| line.contains("agent.conf:") && !line.contains(&own));
            (lines.count(), output)
        };
        let (usual, _) = about_other_keys(&job);

        job.config.set(key, names);
        let (others, output) = about_other_keys(&job);

        assert_mentions(&output, &["has a comma", "has 1 error"]);
        assert!(others <= usual, "{key}: {output}");
    }
}

#[test]
fn a_channel_that_no_mapping_names_is_not_called_optional() {
    let mut job = Job::plain(Store::Local);
    job.config.source("selector.type", "multiplexing");
    let output = job.run(&["check"]).expect_code(0).output();
    assert!(output.contains("it gets no events") && !output.contains("optional"), "{output}");
}

fn job_reading_kafka() -> Job {
    let mut job = Job::plain(Store::Local);
    job.config.remove("sources.r1.filegroups").remove("sources.r1.positionFile");
    job.config.source("type", "org.apache.flume.source.kafka.KafkaSource");
    job.config.source("kafka.bootstrap.servers", "127.0.0.1:1").source("kafka.topics", "t");
    job
}

#[test]
fn a_missing_login_is_shown_in_the_form_that_its_mechanism_needs() {
    let mut job = job_reading_kafka();
    job.config.source("kafka.consumer.security.protocol", "SASL_PLAINTEXT");
    job.config.source("kafka.consumer.sasl.kerberos.service.name", "kafka");
    for (mechanism, module) in [("", "Krb5"), ("PLAIN", "Plain"), ("SCRAM-SHA-256", "Scram")] {
        job.config.source("kafka.consumer.sasl.mechanism", mechanism);
        let output = job.run(&["check"]).expect_code(1).output();
        assert_mentions(&output, &[&format!("{module}LoginModule")]);
        assert_eq!(output.matches("LoginModule").count(), 1, "{output}");
    }
}

#[test]
fn a_ledger_that_would_land_at_the_root_of_hdfs_is_warned_of() {
    let mut job = job_reading_kafka();
    let is_warned = |job: &mut Job, path: &str| {
        job.config.sink("path", format!("hdfs://127.0.0.1:1/{path}"));
        job.run(&["check"]).expect_code(0).output().contains("the ledger would land in")
    };
    assert_eq!(["%{topic}/%Y", "logs-%Y", "logs/%{topic}"].map(|path| is_warned(&mut job, path)), [true, true, false]);
    job.config.source("ledger.dir", "hdfs://127.0.0.1:1/ledgers");
    assert!(!is_warned(&mut job, "%{topic}/%Y"));
}

#[test]
fn check_says_when_events_become_visible_and_warns_if_nothing_bounds_that() {
    let mut job = Job::unchanged(Store::Local);
    let output = |job: &Job| job.run(&["check"]).expect_code(0).output();
    job.config.sink("inUsePrefix", "tmp/");
    assert_mentions(&output(&job), &["within 1h (hdfs.publishWithin)", "after its period ends"]);
    assert!(!output(&job).contains("hdfs.inUsePrefix"), "{}", output(&job));
    job.config.sink("publishWithin", "OFF");
    assert_mentions(&output(&job), &["warning", "no timer closes files"]);
    job.config.sink("publishWithin", "60");
    assert_mentions(&job.run(&["check"]).expect_code(1).output(), &["hdfs.publishWithin", "or off"]);
}

#[test]
fn check_describes_the_flow_and_touches_neither_network_nor_data() {
    let mut job = Job::unchanged(Store::Local);
    // The relay is cut from the start, so it only counts connections.
    let namenode = Relay::to(0);
    namenode.cut();
    job.hadoop.insert("fs.defaultFS", format!("hdfs://{}", namenode.address));
    job.log("a.log").append("foo\n");

    let report = job.run(&["check"]).expect_code(0).stdout;

    assert_mentions(&report, &["exactly once", "startlog_position.json.weir", &namenode.address, "UTC", "unknow"]);
    assert!(job.run(&["check", "--json"]).expect_code(0).json().is_object());
    assert_eq!(namenode.turned_away(), 0);
    assert_eq!(fs::read_dir(job.path("conf")).unwrap().count(), 0);
}

#[test]
fn a_missing_file_or_agent_is_named() {
    let job = Job::unchanged(Store::Local);
    let missing = Process::spawn(job.weir().args(["check", "-f", "nowhere.conf"])).wait().expect_code(1);
    assert_mentions(&missing.output(), &["nowhere.conf"]);
    assert_mentions(&job.run(&["check", "-n", "a2"]).expect_code(1).output(), &["a2", "a1"]);
}

#[test]
fn a_later_file_overrides_an_earlier_one_and_values_are_substituted() {
    let job = Job::plain(Store::Local);
    job.log("a.log").append("foo\n");
    let site = "\u{feff}a1.sinks.k1.hdfs.filePrefix = ${env:SITE}-${sys:rack}-九江\r\n";
    fs::write(job.path("site.conf"), site).unwrap();
    let mut command = job.command(&["run", "--drain", "-Drack=7"]);
    Process::spawn(command.args(["-f", "site.conf"]).env("SITE", "east")).wait().expect_code(0);
    assert_mentions(&job.table.published()[0], &["east-7-九江."]);
}

#[test]
fn skip_broken_runs_the_rest() {
    let mut job = Job::reference(Store::Local);
    job.config.set("sinks", "k1 k2").copy("sinks.k1", "sinks.k2").set("sinks.k2.hdfs.rollSize", "lots");
    job.log("a.log").append(numbered(0..100));
    job.run(&["run", "--drain"]).expect_code(1);
    assert_mentions(&job.run(&["run", "--drain", "--skip-broken"]).expect_code(0).log, &["k2"]);
    job.table.assert_exactly_once(0..100);
}
