//! Tests of how Java's settings are translated, and of how errors are explained. No test needs a broker.

use std::fs;
use std::sync::Arc;

use rdkafka::consumer::BaseConsumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::BaseProducer;
use weir_core::config::{Section, Zone};

use super::explain::explain;
use super::{Brokers, Client, Role};
use crate::connector::component::Context;
use crate::connector::protocol::tls::store::samples;

const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";

/// Returns the client, and the problems as a user reads them.
fn configure_source(text: &str, system: &[(&str, &str)]) -> (Option<Client>, String) {
    let system = system.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
    let context = Context { zone: Zone::named("UTC").unwrap(), hadoop: Arc::default(), system, infers_schema: false };
    let mut keys = Section::of_text("a1.sources.r1", text);
    let role = if text.contains("kafka.producer.") { Role::Producer("all") } else { Role::Consumer };
    let brokers = Brokers::configure(&mut keys);
    let client = Client::configure(&mut keys, brokers, role, &context);
    (client, keys.finish().sorted().iter().map(|problem| format!("{problem}\n")).collect())
}

/// Configures a consumer. The settings start on line 2 of the file.
fn configure(settings: &[&str], system: &[(&str, &str)]) -> (Option<Client>, String) {
    let lines: String = settings.iter().map(|setting| format!("kafka.consumer.{setting}\n")).collect();
    configure_source(&format!("kafka.bootstrap.servers = 127.0.0.1:9092\n{lines}"), system)
}

#[track_caller]
fn accepted(settings: &[&str], system: &[(&str, &str)]) -> Client {
    let (client, problems) = configure(settings, system);
    assert_eq!(problems, "");
    let client = client.unwrap();
    // librdkafka checks settings against each other only when it makes a client. With no brokers, nothing connects.
    client.settings().set("group.id", "g").create::<BaseConsumer>().unwrap();
    client
}

#[track_caller]
fn refused(settings: &[&str], system: &[(&str, &str)], parts: &[&str]) {
    let (client, problems) = configure(settings, system);
    assert!(client.is_none() && !problems.contains("hunter2"), "{problems}");
    assert!(parts.iter().all(|part| problems.contains(part)), "not all of {parts:?} in {problems}");
}

#[test]
fn brokers_are_named_by_the_new_key_or_the_old() {
    let servers = |text| configure_source(text, &[]).0.map(|client| client.servers().to_owned());
    assert_eq!(
        servers("kafka.bootstrap.servers = PLAINTEXT://a:1 , [::1]:2,\nbrokerList = c:3").unwrap(),
        "a:1,[::1]:2"
    );
    assert_eq!(servers("brokerList = c:3\nzookeeperConnect = z:2181").unwrap(), "c:3");
    assert_eq!(servers("zookeeperConnect = z/kafka").unwrap(), "ZooKeeper z:2181/kafka");
    for wrong in ["", "a", "a:", "a:0", ":1", "a:1 b:2", "a:1;b:2"] {
        assert!(configure_source(&format!("kafka.bootstrap.servers = {wrong}"), &[]).0.is_none(), "{wrong}");
    }
}

#[test]
fn java_names_and_values_become_those_of_librdkafka() {
    let assignors = "partition.assignment.strategy = org.apache.kafka.clients.consumer.RangeAssignor, \
                     org.apache.kafka.clients.consumer.CooperativeStickyAssignor";
    let cases = [
        ("fetch.max.wait.ms = 20", "fetch.wait.max.ms", "20"),
        ("receive.buffer.bytes = -1", "socket.receive.buffer.bytes", "0"),
        ("request.timeout.ms = 305000", "socket.timeout.ms", "300000"),
        ("max.poll.interval.ms = 2147483647", "max.poll.interval.ms", "86400000"),
        ("max.poll.interval.ms = 5000", "session.timeout.ms", "5000"),
        ("fetch.max.bytes = 4096", "fetch.max.bytes", "4096"),
        ("fetch.max.bytes = 2147483647", "fetch.max.bytes", "2000000000"),
        ("metadata.max.age.ms = 1000", "topic.metadata.refresh.interval.ms", "1000"),
        (assignors, "partition.assignment.strategy", "range"),
        ("enable.auto.commit = true", "isolation.level", "read_committed"),
    ];
    for (setting, name, value) in cases {
        assert_eq!(accepted(&[setting], &[]).settings().get(name), Some(value), "{setting}");
    }
}

#[test]
fn a_bad_value_is_an_error_at_its_line() {
    refused(&["client.id = a", "session.timeout.ms = 10s"], &[], &["agent.conf:3", "session.timeout.ms"]);
    refused(&["isolation.level = committed"], &[], &["agent.conf:2", "committed"]);
    refused(&["value.deserializer = io.example.AvroDeserializer"], &[], &["interceptor"]);
    refused(&["security.protocol = TLS"], &[], &["SASL_SSL"]);
}

#[test]
fn an_unknown_setting_warns_with_the_nearest_name_and_without_its_value() {
    let (client, problems) = configure(&["sesion.timeout.ms = 1", "ssl.truststore.pasword = hunter2"], &[]);
    assert!(client.is_some() && !problems.contains("hunter2"));
    for near in ["session.timeout.ms", "ssl.truststore.password"] {
        assert!(problems.contains(&format!("did you mean a1.sources.r1.kafka.consumer.{near}?")), "{problems}");
    }
}

#[test]
fn any_values_are_refused_at_their_line_or_make_a_working_client() {
    let values = ["", "0", "1", "-1", "999", "60000", "2147483647", "99999999999", "true", "x", "\\u0000"];
    let (names, mut random) = (super::settings::names(Role::Consumer).collect::<Vec<_>>(), fastrand::Rng::with_seed(5));
    for _ in 0..1500 {
        let mut setting =
            || format!("{} = {}", names[random.usize(..names.len())], values[random.usize(..values.len())]);
        let settings = [setting(), setting()];
        if let (Some(client), _) = configure(&[&settings[0], &settings[1]], &[]) {
            // No group is set, because leaving a group would take a while.
            let made = client.settings().create::<BaseConsumer>();
            assert!(made.is_ok(), "{settings:?}: {:?}", made.err());
        }
    }
}

fn producer(settings: &[&str]) -> (Option<Client>, String) {
    let lines: String = settings.iter().map(|setting| format!("kafka.producer.{setting}\n")).collect();
    configure_source(&format!("kafka.bootstrap.servers = 127.0.0.1:9092\n{lines}"), &[])
}

#[test]
fn a_producers_settings_are_translated_too() {
    for (setting, name, value) in [
        ("linger.ms = 5000", "partitioner", "murmur2_random"),
        ("retries = 0", "acks", "all"),
        ("acks = ALL", "acks", "all"),
        ("enable.idempotence = TRUE", "acks", "all"),
        ("max.request.size = 2147483647", "message.max.bytes", "1000000000"),
        ("partitioner.class = org.apache.kafka.clients.producer.RoundRobinPartitioner", "partitioner", "random"),
        ("partitioner.ignore.keys = true", "partitioner", "random"),
    ] {
        let (client, problems) = producer(&[setting]);
        assert_eq!((client.unwrap().settings().get(name), problems.as_str()), (Some(value), ""), "{setting}");
    }
    assert!(producer(&["acks = 0"]).1.contains("can be lost"));
    assert!(producer(&["partitioner.class = com.example.ByUser"]).1.contains("partitionIdHeader"));
}

#[test]
fn any_values_are_refused_or_make_a_working_producer() {
    let values = ["0", "1", "-1", "999", "60000", "2147483647", "true", "all", "zstd"];
    let names: Vec<_> = super::settings::names(Role::Producer("1")).collect();
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..300 {
        let setting = format!("{} = {}", names[random.usize(..names.len())], values[random.usize(..values.len())]);
        let settings = [setting.as_str(), ["enable.idempotence = true", "acks = 1", "retries = 1"][random.usize(..3)]];
        if let (Some(client), _) = producer(&settings) {
            let mut config = client.settings();
            if client.prefers_idempotence() {
                config.set("enable.idempotence", "true");
            }
            let made = config.create::<BaseProducer>();
            assert!(made.is_ok(), "{settings:?}: {:?}", made.err());
        }
    }
}

#[test]
fn a_login_is_read_inline_or_else_from_the_jaas_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("KafkaClient {{ {PLAIN} username=\"${{who}}\" password=\"hunter2\"; }};")).unwrap();
    let system = [("java.security.auth.login.config", file.path().to_str().unwrap()), ("who", "filed")];
    let inline = format!("sasl.jaas.config = {PLAIN} \\\n username=\"inline\" password=\"hunter2\";");
    let sasl = ["security.protocol = sasl_ssl", "sasl.mechanism = PLAIN"];

    for (settings, user) in [(&[sasl[0], sasl[1], &inline][..], "inline"), (&sasl, "filed")] {
        let client = accepted(settings, &system);
        let config = client.settings();
        assert_eq!((config.get("sasl.username"), config.get("sasl.password")), (Some(user), Some("hunter2")));
        assert!(!format!("{client:?}{config:?}").contains("hunter2"));
    }
}

#[test]
fn a_faulty_login_is_explained_without_its_password() {
    let cases = [
        ("PLAIN", format!("{PLAIN} username=u password=\"hunter2\""), "`;`"),
        ("PLAIN", format!("{PLAIN} username=u password hunter2;"), "`=`"),
        ("PLAIN", format!("{PLAIN} password=hunter2;"), "no username"),
        ("PLAIN", format!("{PLAIN} username=u password=\"hunter2\\\\0\";"), "NUL"),
        ("PLAIN", "hunter2 required;".to_owned(), "PlainLoginModule"),
        ("GSSAPI", format!("{PLAIN} username=u password=hunter2;"), "sasl.mechanism"),
        ("OAUTHBEARER", format!("{PLAIN} username=u password=hunter2;"), "SCRAM-SHA-512"),
    ];
    for (mechanism, login, part) in cases {
        let (mechanism, login) = (format!("sasl.mechanism = {mechanism}"), format!("sasl.jaas.config = {login}"));
        refused(&["security.protocol = SASL_PLAINTEXT", &mechanism, &login], &[], &[part]);
    }
    refused(&["security.protocol = SASL_SSL"], &[], &["add the line a1.sources.r1.kafka.consumer.sasl.jaas.config"]);
}

#[test]
#[cfg(not(feature = "gssapi"))]
fn kerberos_in_a_build_without_it_names_the_feature() {
    let login = "sasl.jaas.config = com.sun.security.auth.module.Krb5LoginModule required useTicketCache=true;";
    refused(&["security.protocol = SASL_PLAINTEXT", login], &[], &["--features gssapi"]);
}

#[test]
fn security_keys_that_the_protocol_leaves_unused_get_a_warning() {
    let (client, problems) = configure(&["ssl.truststore.location = /nowhere"], &[]);
    assert!(client.is_some() && problems.contains("security.protocol"), "{problems}");
}

#[test]
fn stores_come_from_the_keys_or_else_from_the_agents_properties() {
    let (identity, file) = (samples::identity(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, samples::pkcs12(&identity, "hunter2", |_| ())).unwrap();
    let (path, chain) = (file.path().to_str().unwrap(), samples::pem(&identity.chain));
    let location = format!("ssl.keystore.location = {path}");
    let system = [("javax.net.ssl.trustStore", path), ("javax.net.ssl.trustStorePassword", "hunter2")];

    let config =
        accepted(&["security.protocol = SSL", &location, "ssl.keystore.password = hunter2"], &system).settings();
    assert_eq!((config.get("ssl.ca.pem"), config.get("ssl.certificate.pem")), (Some(&*chain), Some(&*chain)));
    assert!(!format!("{config:?}").contains("BEGIN PRIVATE KEY"));

    let wrong = ["security.protocol = SSL", &location, "ssl.keystore.password = hunter22"];
    refused(&wrong, &[], &["agent.conf:4", "the password is wrong"]);
    refused(&wrong[..1], &system[..1], &["-Djavax.net.ssl.trustStore", "needs a password"]);
    refused(&[wrong[0], "ssl.truststore.location = /dev/zero"], &[], &["agent.conf:3", "not a file"]);
}

#[test]
fn host_names_are_checked_unless_either_key_says_not_to() {
    let cases = [
        ("ssl.cipher.suites = TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384, TLS_AES_128_GCM_SHA256", "https"),
        ("ssl.endpoint.identification.algorithm = HTTPS", "https"),
        ("ssl.endpoint.identification.algorithm =", "none"),
        ("ssl.disableTLSHostnameVerification = true", "none"),
    ];
    for (setting, algorithm) in cases {
        let config = accepted(&["security.protocol = SSL", setting], &[]).settings();
        assert_eq!(config.get("ssl.endpoint.identification.algorithm"), Some(algorithm), "{setting}");
    }
}

#[test]
fn only_an_early_hang_up_is_blamed_on_the_protocol() {
    let client = accepted(&["security.protocol = SSL"], &[]);
    let cases = [
        ("Disconnected: SSL connection closed by peer (after 88ms in state SSL_HANDSHAKE)", "security.protocol"),
        ("Disconnected: SSL connection closed by peer (after 6ms in state UP)", "security.protocol"),
        ("Send failed: error:80000020:system library::Broken pipe (after 1ms in state UP)", "security.protocol"),
        ("Disconnected: SSL connection closed by peer (after 90210ms in state UP)", "kafka.bootstrap.servers"),
        ("Connect to ipv4#127.0.0.1:9092 failed: Connection refused (after 0ms in state CONNECT)", "brokers run"),
    ];
    for (reason, fix) in cases {
        let (message, is_specific) =
            explain(&client, &KafkaError::Global(RDKafkaErrorCode::BrokerTransportFailure), reason);
        assert!(message.contains(fix) && !is_specific, "{message}");
    }
}

#[test]
fn a_reason_from_the_clients_log_is_explained_without_its_code() {
    let client = accepted(&["security.protocol = SSL"], &[]);
    let cases = [
        ("SSL handshake failed: error:0A000086:SSL routines::certificate verify failed", "ssl.truststore.location"),
        ("SASL authentication error: Authentication failed: Invalid username or password", "user name or the password"),
        ("Failed to initialize SASL authentication: SASL handshake failed (start (-1))", "user name or the password"),
    ];
    for (reason, cause) in cases {
        let (message, is_specific) =
            explain(&client, &KafkaError::Global(RDKafkaErrorCode::BrokerTransportFailure), reason);
        assert!(message.contains(cause) && is_specific, "{message}");
    }
}
