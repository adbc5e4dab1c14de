//! The packaged binary on glibc 2.17, with its bundled Kerberos library. `scripts/test-tarball` runs this test.

use std::fs;

use crate::support::assert_mentions;
use crate::support::hdfs::Layout;
use crate::support::job::Job;
use crate::support::kafka::Kafka;
use crate::support::network::free_port;
use crate::support::own_hdfs::OwnHdfs;
use crate::support::process::Process;

const LOGIN: &str = "com.sun.security.auth.module.Krb5LoginModule required";

#[test]
#[ignore = "needs a package"]
fn it_logs_in_at_both_ends_with_its_own_gssapi() {
    let binary = std::env::var_os("WEIR_PACKAGED").expect("scripts/test-tarball sets WEIR_PACKAGED");
    let hdfs = OwnHdfs::start(Layout { has_kerberos: true, ..Layout::SMALLEST });
    let (keytab, brokers) = (hdfs.add_principal("weir", 3600), hdfs.add_principal("kafka/127.0.0.1", 3600));
    let address = format!("127.0.0.1:{}", free_port());
    let settings = [
        format!("-Djava.security.krb5.conf={}", hdfs.krb5_conf().display()),
        "sasl.kerberos.service.name=kafka".to_owned(),
        format!(
            "listener.name.sasl_plaintext.gssapi.sasl.jaas.config=\
             {LOGIN} useKeyTab=true storeKey=true keyTab={brokers:?} principal=\"kafka/127.0.0.1@WEIR.TEST\";"
        ),
    ];
    let kafka = Kafka::start_with(&[format!("SASL_PLAINTEXT://{address}")], &settings);
    let topic = kafka.topic(2);

    let mut job = Job::reading(&topic, hdfs.store());
    job.binary = binary.into();
    // Leave the shared module cache out, so that this binary has to compile its guests itself.
    fs::remove_file(job.path("state/compiled")).unwrap();
    job.config.sink("kerberosPrincipal", "weir@WEIR.TEST").sink("kerberosKeytab", keytab.display());
    job.config.source("kafka.bootstrap.servers", &address);
    job.consumer("security.protocol", "SASL_PLAINTEXT");
    job.consumer("sasl.kerberos.kinit.cmd", hdfs.krb5(&["sh", "-c", "command -v kinit"]).trim());
    let with_keytab = format!("{LOGIN} useKeyTab=true keyTab={keytab:?} principal=\"weir@WEIR.TEST\";");
    job.consumer("sasl.jaas.config", &with_keytab);
    let run = |job: &Job, args: &[&str], cache: &str| {
        Process::spawn(hdfs.in_realm(&mut job.command(args)).env("KRB5CCNAME", job.path(cache))).wait()
    };

    topic.add(1000);
    run(&job, &["run", "--drain"], "tickets").expect_code(0);
    job.table.assert_exactly_once(0..1000);

    // Log in with the ticket that the keytab login cached, and then with no ticket.
    job.consumer("sasl.jaas.config", &format!("{LOGIN} useTicketCache=true;"));
    topic.add(1000);
    run(&job, &["run", "--drain"], "tickets").expect_code(0);
    job.table.assert_exactly_once(0..2000);
    let refusal = |job: &Job, cache| run(job, &["check", "--connect"], cache).expect_code(1).output();
    assert_mentions(&refusal(&job, "none"), &["the Kerberos login to Kafka fails", "No Kerberos credentials"]);

    job.consumer("sasl.jaas.config", &with_keytab).consumer("sasl.kerberos.service.name", "other");
    assert_mentions(&refusal(&job, "tickets"), &["other/127.0.0.1", "consumer.sasl.kerberos.service.name"]);

    job.consumer("sasl.kerberos.service.name", "kafka").consumer("sasl.kerberos.kinit.cmd", "/nowhere/kinit");
    assert_mentions(&refusal(&job, "none"), &["the Kerberos login to Kafka fails", "/nowhere/kinit"]);
}
