//! `weir agent` in place of `flume-ng agent`, and config filters.

use std::fs;

use crate::support::job::Job;
use crate::support::process::{Exit, Process, Signal};
use crate::support::store::Store;
use crate::support::wait::wait_until;
use crate::support::{assert_mentions, checkout};

fn spawn(job: &Job, line: &str) -> Process {
    job.save();
    Process::spawn(job.weir().args(line.split_whitespace()))
}

fn drain_with_prefix(job: &mut Job, prefix: &str, flags: &str) -> Exit {
    job.config.sink("filePrefix", prefix);
    job.log("a.log").append("foo\n");
    spawn(job, &format!("agent -f agent.conf --drain {flags}")).wait()
}

#[test]
fn flume_ngs_flags_are_taken_in_all_their_spellings() {
    let job = Job::plain(Store::Local);
    for line in [
        "agent --conf conf --conf-file agent.conf --name a1 -Dflume.root.logger=INFO,console",
        "agent -Xmx2g -XX:+UseG1GC -n a1 -javaagent:jmx.jar=9404:a.yml -c conf -f agent.conf -agentlib:jdwp=server=y",
        "node -name a1 -conf ./nowhere -conf-file agent.conf -no-reload-conf -Dlog4j2.debug -n a1",
        "agent --n a1 --f agent.conf -C lib/*:x.jar --plugins-path plugins.d -i 10 --backup-directory /var/tmp",
        &format!("agent -n a1 -u file://{}", job.path("agent.conf").display()),
    ] {
        job.log("a.log").append("foo\n");
        assert_mentions(&spawn(&job, &format!("{line} --drain")).wait().expect_code(0).stdout, &["1 written"]);
    }
    assert_mentions(&spawn(&job, "version").wait().expect_code(0).stdout, &["weir "]);
    spawn(&job, "agent -n a1").wait().expect_code(2);
    for (flags, cause) in
        [("-z 127.0.0.1:1 -p /flume", "ZooKeeper"), ("-u http://me:hunter2@127.0.0.1:1/a.conf", "curl")]
    {
        let output = spawn(&job, &format!("agent -n a1 {flags}")).wait().expect_code(1).output();
        assert!(output.contains(cause) && output.contains("pass -f") && !output.contains("hunter2"), "{output}");
    }
}

#[test]
fn stray_words_are_only_warned_of() {
    let job = Job::plain(Store::Local);
    job.log("a.log").append("foo\n");
    let line = "agent -Dflume.root.logger=INFO, console -f agent.conf - Dflume.a=1 Dssl.password=hunter2 --drain";
    let output = spawn(&job, line).wait().expect_code(0).output();
    for word in ["console", "-", "Dflume.a=1", "Dssl.password=…"] {
        assert_mentions(&output, &[&format!("{word:?} has no effect")]);
    }
    assert!(output.contains("1 written") && !output.contains("hunter2"), "{output}");
}

#[test]
fn flume_env_gives_the_environment_and_the_properties_that_the_command_line_does_not() {
    let mut job = Job::plain(Store::Local);
    let script = "export SITE=east\nJAVA_OPTS=\"-Xms1g -Drack=$((3 + 4))\"\nJAVA_OPTS=\"$JAVA_OPTS -Drow=1 -Dssl.password=hunter2\"\nset -- x";
    fs::write(job.path("conf/flume-env.sh"), script).unwrap();
    let quiet = "-c conf -Drow=2 -Dflume.root.logger=WARN,LOGFILE";
    let exit = drain_with_prefix(&mut job, "${env:SITE}-${sys:rack}-${sys:row}", quiet).expect_code(0);
    assert_mentions(&job.table.published()[0], &["east-7-2."]);
    assert_eq!(exit.logged_at("INFO"), [""; 0]);

    let shown = spawn(&job, "agent -n a1 -c conf -f agent.conf -Xmx1g --dryrun").wait().expect_code(0).stdout;
    assert_eq!(shown, "weir run -f agent.conf -c conf -n a1 -Drack=7 -Drow=1 '-Dssl.password=…'\n");
}

#[test]
fn no_reload_conf_leaves_a_changed_file_for_sighup() {
    let mut job = Job::plain(Store::Local);
    job.config.sink("rollCount", 1).sink("filePrefix", "old");
    fs::write(job.path("conf/flume-env.sh"), "").unwrap();
    let mut agent = spawn(&job, "agent -c conf -f agent.conf --no-reload-conf");
    // A second agent does reload. Once it has reloaded twice, the first agent has had time to notice its own change.
    let mut witness = Job::plain(Store::Local);
    let mut watching = witness.start();
    agent.wait_for_log(": running");
    job.config.sink("filePrefix", "new");
    job.save();
    for round in 1..=2 {
        witness.config.sink("filePrefix", round);
        witness.save();
        wait_until("a reload", || watching.log().matches(": running").count() > round || watching.has_exited());
    }
    assert_eq!(agent.log().matches(": running").count(), 1);

    agent.signal(Signal::HUP);
    wait_until("the reload", || agent.log().matches(": running").count() == 2);
    job.log("a.log").append("foo\n");
    job.wait_for_events(&mut agent, 1);
    agent.stop();
    assert_mentions(&job.table.published()[0], &["new."]);
}

fn with_filters() -> Job {
    let mut job = Job::plain(Store::Local);
    fs::write(job.path("vault.sh"), "echo \"$@\" >>asked; [ $2 != absent ] && printf '%s-hunter2\\r\\nmore\\n' $2")
        .unwrap();
    fs::write(job.path("conf/password"), "\u{feff}open sesame\r\n").unwrap();
    let store = format!("jceks://file{}", checkout("tests/samples/credentials.jceks").display());
    for (key, value) in [
        ("e.type", "ENV"),
        ("x.type", "org.apache.flume.configfilter.ExternalProcessConfigFilter"),
        ("x.command", "sh  vault.sh ${env:TZ}"),
        ("h.type", "hadoop"),
        ("h.credential.provider.path", &store),
        ("h.credstore.java-keystore-provider.password-file", "password"),
    ] {
        job.config.set("configfilters", "e x h").set(&format!("configfilters.{key}"), value);
    }
    job
}

#[test]
fn config_filters_fill_values_from_the_environment_a_command_and_hadoops_store() {
    let mut job = with_filters();
    let prefix = "${e['HADOOP_USER_NAME']}+${x[\"a\"]}+${x[a]}+${h['prefix']}";
    drain_with_prefix(&mut job, prefix, "-c conf").expect_code(0);
    assert_mentions(&job.table.published()[0], &["weir+a-hunter2+a-hunter2+sealed."]);
    assert_eq!(fs::read_to_string(job.path("asked")).unwrap(), "UTC a\n");
    for form in [&[][..], &["--json"]] {
        let report = job.run(&[&["check", "--connect", "-c", "conf"], form].concat()).expect_code(0).stdout;
        assert!(report.contains("+<filtered>+") && !report.contains("hunter2"), "{report}");
    }
}

#[test]
fn a_filter_that_fails_is_an_error_and_no_message_shows_what_one_gave() {
    let mut job = with_filters();
    job.config.sink("rollCount", "${x['count']}");
    assert_mentions(&job.run(&["check"]).output(), &["has not been run", "--connect"]);
    assert!(!job.path("asked").exists());

    let output =
        drain_with_prefix(&mut job, "${x['absent']}${h['other']}${e['UNSET']}", "-c conf").expect_code(1).output();
    assert_mentions(&output, &["gives no absent", "exit status: 1", "hadoop credential create other", "no UNSET"]);
    assert_mentions(&output, &["\"<filtered>\" is not a whole number"]);
    assert!(!output.contains("hunter2"), "{output}");
}
