//! The agent's identity on HDFS: a plain user name, a proxy user, or a Kerberos principal.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::support::assert_mentions;
use crate::support::hdfs::{Hdfs, Layout};
use crate::support::job::Job;
use crate::support::kafka::Kafka;
use crate::support::lines::numbered;
use crate::support::network::Relay;
use crate::support::own_hdfs::OwnHdfs;
use crate::support::process::{Exit, Process};
use crate::support::store::Store;
use crate::support::table::{Table, partition_of};

const TICKET_SECONDS: u64 = 15;

fn owners(hdfs: &Hdfs, table: &Table) -> Vec<String> {
    let statuses = table.published().into_iter().flat_map(|file| hdfs.list(&table.path(partition_of(&file))));
    let owners: BTreeSet<_> = statuses.map(|status| status["owner"].as_str().unwrap().to_owned()).collect();
    owners.into_iter().collect()
}

fn log_in(job: &mut Job, principal: &str, keytab: &Path) {
    job.config.sink("kerberosPrincipal", principal).sink("kerberosKeytab", keytab.display());
}

#[track_caller]
fn run_in_realm(hdfs: &Hdfs, job: &Job, args: &[&str]) -> Exit {
    Process::spawn(hdfs.in_realm(&mut job.command(args))).wait()
}

#[test]
#[ignore = "needs Java"]
fn with_no_variable_that_names_a_user_the_agent_is_the_system_user() {
    let job = Job::reference(Store::hdfs());
    job.log("a.log").append(numbered(0..100));
    Process::spawn(job.command(&["run", "--drain"]).env_remove("HADOOP_USER_NAME")).wait().expect_code(0);
    let name = whoami::username().unwrap_or_else(|_| rustix::process::geteuid().as_raw().to_string());
    assert_eq!(owners(Hdfs::shared(), &job.table), [name]);
}

#[test]
#[ignore = "needs Java"]
fn each_sink_has_its_own_proxy_user_and_a_file_is_finished_as_its_owner_after_its_sink_is_gone() {
    let mut job = Job::reference(Store::hdfs());
    let second = Table { root: format!("{}-2", job.table.root), ..job.table.clone() };
    let one_sink = job.config.sink("proxyUser", "alice").clone();
    job.config.copy("channels.c1", "channels.c2").copy("sinks.k1", "sinks.k2");
    job.config.set("channels", "c1 c2").set("sinks", "k1 k2").source("channels", "c1 c2").set("sinks.k2.channel", "c2");
    job.config.set("sinks.k2.hdfs.path", second.path("dt=%{eventDate}")).set("sinks.k2.hdfs.proxyUser", "bob");
    job.log("a.log").append(numbered(0..100));
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 100);
    agent.wait_until("the second table", || second.committed().len() == 100);
    agent.kill();

    job.config = one_sink;
    job.drain();

    for (table, owner) in [(&job.table, "alice"), (&second, "bob")] {
        table.assert_exactly_once(0..100);
        assert_eq!(owners(Hdfs::shared(), table), [owner]);
    }
}

#[test]
#[ignore = "needs Java"]
fn check_finds_that_the_agent_may_not_write_its_table_and_makes_nothing() {
    let mut job = Job::reference(Store::hdfs());
    job.partition_by("not/there/yet/dt=%{eventDate}");
    job.table.store.forbid(&job.table.root);
    assert_mentions(&job.run(&["check", "--connect"]).expect_code(1).output(), &["user=weir", &job.table.root]);
    job.table.store.allow(&job.table.root);
    job.run(&["check", "--connect"]).expect_code(0);
    assert_eq!(job.table.store.list(&job.table.root), []);
}

/// A keytab with an empty key for `NAME@R`.
fn keytab_for(job: &Job, name: u8) -> PathBuf {
    let path = job.path(&format!("{}.keytab", char::from(name)));
    fs::write(&path, [&b"\x05\x02\0\0\0\x08\0\x01\0\x01R\0\x01"[..], &[name]].concat()).unwrap();
    path
}

#[test]
fn a_login_that_cannot_work_is_refused_with_its_line_before_any_server_is_asked() {
    let mut job = Job::reference(Store::Local);
    let refusal = |job: &Job| job.run(&["check"]).expect_code(1).output();
    job.config.sink("kerberosPrincipal", "a");
    assert_mentions(&refusal(&job), &["both a principal and a keytab", "a1.sinks.k1.hdfs.kerberosKeytab = "]);

    let (of_a, of_b) = (keytab_for(&job, b'a'), keytab_for(&job, b'b'));
    for (keytab, cause) in [
        (job.path("absent"), "No such file"),
        (job.save(), "not a keytab"),
        (of_b.clone(), "no key for a, only for b@R"),
    ] {
        log_in(&mut job, "a", &keytab);
        assert_mentions(
            &refusal(&job),
            &[&format!("agent.conf:{}:", job.config.line_of("sinks.k1.hdfs.kerberosKeytab")), cause],
        );
    }

    log_in(&mut job, "a", &of_a);
    job.config.copy("sinks.k1", "sinks.k2").set("sinks", "k1 k2");
    job.run(&["check"]).expect_code(0);
    log_in(&mut job, "b", &of_b);
    assert_mentions(&refusal(&job), &["an agent has one login", "hdfs.proxyUser"]);
}

#[test]
#[ignore = "needs Java"]
fn a_topic_reaches_a_kerberized_hdfs_across_the_expiry_of_a_ticket_and_a_failover_and_each_failed_login_is_explained() {
    let hdfs = OwnHdfs::start(Layout { has_kerberos: true, has_standby: true, ..Layout::SMALLEST });
    let keytab = hdfs.add_principal("weir", TICKET_SECONDS);
    let (topic, relay) = (Kafka::shared().topic(2), Relay::to(hdfs.port));
    let mut job = Job::reading(&topic, hdfs.store());
    job.hadoop.insert("dfs.namenode.rpc-address.pair.nn1", relay.address.to_string());
    log_in(&mut job, "weir@WEIR.TEST", &keytab);
    job.config.sink("proxyUser", "alice");
    let mut agent = Process::spawn(hdfs.in_realm(&mut job.on_a_new_host()).env("WEIR_LOG", "trace"));
    topic.add(1000);
    topic.wait_until_read(&mut agent);
    let expiry = Instant::now() + Duration::from_secs(TICKET_SECONDS + 1);

    a_ticket_cache_serves_as_a_login(&hdfs);
    failed_logins_are_explained(&hdfs, &keytab);
    a_namenode_that_does_not_prove_who_it_is_is_refused(&hdfs, &keytab);

    thread::sleep(expiry.saturating_duration_since(Instant::now()));
    // Write first over the connection that the expired ticket opened, and then over a connection that needs a new
    // ticket.
    topic.add(1000);
    topic.wait_until_read(&mut agent);
    relay.cut();
    relay.mend();
    topic.add(1000);
    topic.wait_until_read(&mut agent);
    hdfs.fail_over(|| ());
    let numbers = topic.add(1000);
    topic.wait_until_read(&mut agent);
    let log = agent.stop().log;

    job.table.assert_exactly_once(numbers);
    assert_eq!(owners(&hdfs, &job.table), ["alice"]);
    for text in ["Kerberos login", "TokenProto", "RpcSaslProto", "password"] {
        assert!(!log.contains(text), "{text:?} in:\n{log}");
    }
}

fn a_ticket_cache_serves_as_a_login(hdfs: &OwnHdfs) {
    let job = Job::reference(hdfs.store());
    job.log("a.log").append(numbered(0..100));
    let mut agent = Process::spawn(hdfs.in_realm(&mut job.command(&["run"])));
    agent.wait_for_log("run kinit");

    hdfs.krb5(&["kinit", "-kt", hdfs.add_principal("carol", 3600).to_str().unwrap(), "carol"]);
    job.wait_for_events(&mut agent, 100);
    agent.stop();
    job.table.assert_exactly_once(0..100);
    assert_eq!(owners(hdfs, &job.table), ["carol"]);
}

fn a_namenode_that_does_not_prove_who_it_is_is_refused(hdfs: &OwnHdfs, keytab: &Path) {
    let failure = |job: &Job| run_in_realm(hdfs, job, &["check", "--connect"]).expect_code(1).output();
    let mut job = Job::reference(Store::hdfs());
    log_in(&mut job, "weir", keytab);
    assert_mentions(&failure(&job), &["offers no Kerberos"]);

    let mut job = Job::reference(hdfs.store());
    log_in(&mut job, "weir", keytab);
    job.hadoop.insert("dfs.namenode.kerberos.principal", "other/localhost@WEIR.TEST".to_owned());
    assert_mentions(&failure(&job), &["dfs.namenode.kerberos.principal"]);
}

fn failed_logins_are_explained(hdfs: &OwnHdfs, weirs_keytab: &Path) {
    let mut job = Job::reference(hdfs.store());
    let failure = |job: &Job| run_in_realm(hdfs, job, &["check", "--connect"]).expect_code(1).output();
    let keytab = hdfs.add_principal("dave", 3600);
    log_in(&mut job, "dave", &keytab);
    run_in_realm(hdfs, &job, &["check", "--connect"]).expect_code(0);

    fs::write(job.path("libgssapi_krb5.so.2"), "").unwrap();
    let mut without_library = job.command(&["check", "--connect"]);
    let exit = Process::spawn(hdfs.in_realm(&mut without_library).env("LD_LIBRARY_PATH", job.path(""))).wait();
    assert_mentions(&exit.expect_code(1).output(), &["libgssapi_krb5.so.2", "install"]);

    hdfs.kadmin(&["cpw", "-randkey", "dave"]);
    assert_mentions(&failure(&job), &["as dave", keytab.to_str().unwrap(), "the keytab is wrong"]);
    hdfs.kadmin(&["delprinc", "-force", "dave"]);
    assert_mentions(&failure(&job), &["as dave", "not found in Kerberos database", "hdfs.kerberosPrincipal"]);

    log_in(&mut job, "weir", weirs_keytab);
    job.config.sink("proxyUser", "mallory").sink("callTimeout", 8000);
    assert_mentions(&failure(&job), &["mallory", "hadoop.proxyuser"]);

    job.config.remove("sinks.k1.hdfs.kerberos").remove("sinks.k1.hdfs.proxyUser");
    job.hadoop.remove("hadoop.security.authentication");
    assert_mentions(&failure(&job), &["wants Kerberos", "pass -c"]);
}
