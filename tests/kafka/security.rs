//! TLS and SASL, with the stores that keytool writes and the logins that Java's client takes.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::LazyLock;
use std::{fs, thread};

use super::plain_job;
use crate::support::job::Job;
use crate::support::kafka::{Kafka, Topic};
use crate::support::network::free_port;
use crate::support::process::Process;
use crate::support::{assert_mentions, checkout};

/// Every password in these tests, right or wrong, starts with this text.
const SECRET: &str = "s3cret";
const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";
const SCRAM: &str = "org.apache.kafka.common.security.scram.ScramLoginModule required";

const KEYTOOL: [&str; 6] = [
    "-genkeypair -keystore broker.p12 -alias it -keyalg EC -dname CN=broker -ext san=ip:127.0.0.1",
    "-exportcert -keystore broker.p12 -alias it -rfc -file broker.pem",
    "-importcert -keystore trust.jks -storetype JKS -noprompt -file broker.pem",
    "-genkeypair -keystore agent.jks -storetype JKS -alias it -keyalg RSA -dname CN=agent -keypass s3cret-key",
    "-exportcert -keystore agent.jks -alias it -rfc -file agent.pem",
    "-importkeystore -J-Dkeystore.pkcs12.legacy -destkeystore legacy.p12 -destkeypass s3cret-store \
     -srckeystore agent.jks -srcstorepass s3cret-store -alias it -srckeypass s3cret-key",
];

struct Secured {
    kafka: Kafka,
    sasl_port: u16,
    /// The port of the TLS listener that requires a client certificate.
    mutual_port: u16,
    stores: BTreeMap<&'static str, Vec<u8>>,
}

fn secured() -> &'static Secured {
    static SECURED: LazyLock<Secured> = LazyLock::new(|| {
        let dir = tempfile::tempdir().unwrap();
        for arguments in KEYTOOL {
            let mut keytool = Command::new(checkout("scripts/cluster"));
            keytool.arg("keytool").args(arguments.split(' ')).args(["-storepass", "s3cret-store"]).current_dir(&dir);
            Process::spawn(&mut keytool).quietly().wait().expect_code(0);
        }
        let (sasl_port, mutual_port, home) = (free_port(), free_port(), dir.path().display());
        let settings = format!(
            "ssl.keystore.location={home}/broker.p12
             ssl.keystore.password=s3cret-store
             ssl.truststore.location={home}/agent.pem
             ssl.truststore.type=PEM
             listener.name.ssl.ssl.client.auth=required
             sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
             listener.name.sasl_ssl.plain.sasl.jaas.config={PLAIN} user_weir=\"s3cret plain\";
             listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={SCRAM};
             SCRAM-SHA-512=[name=weir,password=s3cret-scram]"
        );
        let listeners = [format!("SASL_SSL://127.0.0.1:{sasl_port}"), format!("SSL://127.0.0.1:{mutual_port}")];
        let kafka = Kafka::start_with(&listeners, &Vec::from_iter(settings.lines().map(|it| it.trim().to_owned())));
        let names = ["broker.pem", "trust.jks", "agent.jks", "agent.pem", "legacy.p12"];
        let stores = names.map(|name| (name, fs::read(dir.path().join(name)).unwrap())).into();
        Secured { kafka, sasl_port, mutual_port, stores }
    });
    &SECURED
}

/// A job that connects to this port. The key stores are in the job's working folder.
fn job_on(port: u16, protocol: &str) -> (Topic, Job) {
    let topic = secured().kafka.topic(2);
    let mut job = plain_job(&topic);
    secured().stores.iter().for_each(|(name, bytes)| fs::write(job.path(name), bytes).unwrap());
    job.config.source("kafka.bootstrap.servers", format!("127.0.0.1:{port}"));
    job.consumer("security.protocol", protocol);
    job.consumer("ssl.truststore.location", "trust.jks").consumer("ssl.truststore.password", "s3cret-store");
    (topic, job)
}

fn scram_job() -> (Topic, Job) {
    let (topic, mut job) = job_on(secured().sasl_port, "SASL_SSL");
    job.consumer("sasl.mechanism", "SCRAM-SHA-512");
    job.consumer("sasl.jaas.config", &format!("{SCRAM} username=\"weir\" password=\"s3cret-scram\";"));
    (topic, job)
}

/// Runs `weir ARGS` with trace logging, checks that the output holds no password or key, and returns the output.
#[track_caller]
fn run_discreetly(job: &Job, args: &[&str], code: i32) -> String {
    let output = Process::spawn(job.command(args).env("WEIR_LOG", "trace")).wait().expect_code(code).output();
    assert!(!output.contains(SECRET) && !output.contains("PRIVATE KEY"), "{output}");
    output
}

#[track_caller]
fn deliver(topic: &Topic, job: &Job, args: &[&str]) {
    let written = topic.add(500);
    run_discreetly(job, &[&["check", "--connect", "--json"], args].concat(), 0);
    run_discreetly(job, &[&["run", "--drain"], args].concat(), 0);
    assert_eq!(job.table.events().len(), written.count());
}

#[test]
#[ignore = "needs Java"]
fn scram_over_tls_works_with_a_jks_trust_store() {
    let (topic, job) = scram_job();
    deliver(&topic, &job, &[]);
}

#[test]
#[ignore = "needs Java"]
fn a_sink_logs_in_too_and_says_when_it_is_refused() {
    let ((from, mut job), to) = (scram_job(), secured().kafka.topic(2));
    job.config.kafka_sink("k1", "c1", &to).copy("sources.r1.kafka.consumer", "sinks.k1.kafka.producer");
    job.config.set("sinks.k1.kafka.bootstrap.servers", format!("127.0.0.1:{}", secured().sasl_port));
    let written = from.add(500);
    run_discreetly(&job, &["run", "--drain"], 0);
    to.assert_at_least_once(written);

    job.config
        .set("sinks.k1.kafka.producer.sasl.jaas.config", format!("{SCRAM} username=\"weir\" password=\"s3cret-no\";"));
    let output = run_discreetly(&job, &["check", "--connect"], 1);
    assert_mentions(&output, &["refuses the user name or the password", "a1.sinks.k1.kafka.producer.sasl.jaas.config"]);
}

#[test]
#[ignore = "needs Java"]
fn plain_over_tls_works_with_a_jaas_file_and_the_agents_own_trust_store() {
    let (topic, mut job) = job_on(secured().sasl_port, "SASL_SSL");
    job.consumer("sasl.mechanism", "PLAIN").config.remove("sources.r1.kafka.consumer.ssl");
    let jaas = format!("KafkaClient {{\n  {PLAIN}\n  username=\"weir\"\n  password=\"s3cret plain\";\n}};\n");
    fs::write(job.path("jaas.conf"), jaas).unwrap();
    deliver(&topic, &job, &["-Djava.security.auth.login.config=jaas.conf", "-Djavax.net.ssl.trustStore=broker.pem"]);
}

#[test]
#[ignore = "needs Java"]
fn the_environment_can_say_whom_to_trust() {
    let (_, mut job) = scram_job();
    job.config.remove("sources.r1.kafka.consumer.ssl");
    for (variable, store) in [("FLUME_SSL_TRUSTSTORE_PATH", "trust.jks"), ("SSL_CERT_FILE", "broker.pem")] {
        Process::spawn(job.command(&["check", "--connect"]).env(variable, store)).wait().expect_code(0);
    }
}

#[test]
#[ignore = "needs Java"]
fn the_agents_certificate_comes_from_jks_or_from_an_old_keytools_pkcs12() {
    let (topic, mut job) = job_on(secured().mutual_port, "SSL");
    job.consumer("ssl.keystore.location", "legacy.p12").consumer("ssl.keystore.password", "s3cret-store");
    deliver(&topic, &job, &[]);
    job.consumer("ssl.keystore.location", "agent.jks").consumer("ssl.key.password", "s3cret-key");
    deliver(&topic, &job, &[]);
}

#[test]
#[ignore = "needs Java"]
fn a_running_agent_names_a_wrong_password_as_the_cause() {
    let (_, mut job) = scram_job();

    job.consumer("sasl.jaas.config", &format!("{SCRAM} username=\"weir\" password=\"s3cret-wrong\";"));
    let mut agent = Process::spawn(job.command(&["run"]).env("WEIR_LOG", "trace"));
    agent.wait_for_log("refuses the user name or the password");
    let output = agent.kill().output();
    assert_mentions(&output, &["a1.sources.r1.kafka.consumer.sasl.jaas.config"]);
    assert!(!output.contains(SECRET), "{output}");
}

#[test]
#[ignore = "needs Java"]
fn a_certificate_for_another_host_is_refused_unless_flumes_key_allows_it() {
    let (_, mut job) = scram_job();
    job.config.source("kafka.bootstrap.servers", format!("localhost:{}", secured().sasl_port));
    assert_mentions(&run_discreetly(&job, &["check", "--connect"], 1), &["ssl.disableTLSHostnameVerification"]);
    job.consumer("ssl.disableTLSHostnameVerification", "true");
    run_discreetly(&job, &["check", "--connect"], 0);
}

#[test]
#[ignore = "needs Java"]
fn each_mistake_is_named_with_the_key_that_mends_it() {
    let Secured { kafka, sasl_port, mutual_port, .. } = secured();
    let (sasl, mutual) = (format!("127.0.0.1:{sasl_port}"), format!("127.0.0.1:{mutual_port}"));
    // Each case is an address, a key, its value, and what the report must say.
    let mistakes = [
        (&sasl, "sasl.mechanism", "PLAIN", ["user name or the password", "consumer.sasl.jaas.config"]),
        (&sasl, "sasl.mechanism", "SCRAM-SHA-256", ["does not offer", "consumer.sasl.mechanism to one of"]),
        (&sasl, "ssl.truststore.location", "agent.pem", ["not trusted by agent.pem", "consumer.ssl.truststore"]),
        (&sasl, "ssl.truststore.location", "", ["the system's CA certificates", "consumer.ssl.truststore"]),
        (&sasl, "ssl.truststore.password", "s3cret-wrong", ["password is wrong", "consumer.ssl.truststore"]),
        (&sasl, "security.protocol", "PLAINTEXT", ["another protocol", "consumer.security.protocol"]),
        (&sasl, "security.protocol", "SSL", ["another protocol", "consumer.security.protocol"]),
        (&mutual, "security.protocol", "SSL", ["requires a certificate", "consumer.ssl.keystore.location"]),
        (&kafka.address(), "security.protocol", "SSL", ["another protocol", "consumer.security.protocol"]),
        (&kafka.address(), "security.protocol", "SASL_PLAINTEXT", ["no SASL login", "consumer.security.protocol"]),
    ];
    // Run the cases at once, because each waits for a timeout.
    thread::scope(|scope| {
        for (address, key, value, parts) in mistakes {
            scope.spawn(move || {
                let (_, mut job) = scram_job();
                job.consumer(key, value).config.source("kafka.bootstrap.servers", address);
                let exit = job.run(&["check", "--connect"]).expect_code(1);
                assert!(!exit.output().contains(SECRET));
                assert_mentions(&exit.output(), &parts);
            });
        }
    });
}
