//! Reads all the keys of a Kafka client, and makes librdkafka's configuration from them.

use std::fmt;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use weir_core::config::{Invalid, Section};

use super::keys::{Keys, Role};
use super::native::NativeSettings;
use super::sasl::Sasl;
use super::servers::Brokers;
use super::settings;
use super::tls::Tls;
use super::zookeeper::ZooKeeper;
use crate::connector::component::Context;

/// The checked settings of a Kafka client, from which consumers or producers are made.
#[derive(Clone)]
pub struct Client {
    /// The brokers' addresses, or a description of the ZooKeeper that lists the brokers.
    pub(super) servers: String,
    looks_up: bool,
    zookeeper: Option<ZooKeeper>,
    /// The full key that names the servers, such as `a1.sources.r1.kafka.bootstrap.servers`.
    pub(super) servers_key: String,
    /// The full prefix of the client's keys, such as `a1.sources.r1.kafka.consumer.`.
    pub(super) full_prefix: String,
    /// Where the trusted certificates and the login come from, in words for error messages.
    pub(super) trust_origin: String,
    pub(super) login_origin: String,
    pub(super) native: NativeSettings,
}

impl Client {
    /// Reads every unread key under the role's prefix. The keys are checked even if `brokers` had an error and is
    /// `None`.
    pub fn configure(keys: &mut Section, brokers: Option<Brokers>, role: Role, context: &Context) -> Option<Client> {
        let prefix = role.prefix();
        keys.ignore(&[&format!("{prefix}bootstrap.servers")], "As in Flume, `kafka.bootstrap.servers` overrides it.");
        let protocols = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"].map(|word| (word, word));
        let protocol = keys.choice(&format!("{prefix}security.protocol"), &protocols, "How to talk to the brokers.");
        let keys = &mut Keys { section: keys, prefix };
        let (tls, sasl) = (Tls::read(keys, context), Sasl::read(keys));
        let mut native = settings::configure(keys, role);
        native.set("security.protocol", protocol);

        let trust_origin = if protocol.ends_with("SSL") { tls.apply(keys, &mut native) } else { String::new() };
        let login_origin = protocol.starts_with("SASL").then(|| sasl.apply(keys, context, &mut native));
        warn_of_unused_security(keys, protocol);

        let Brokers { key: servers_key, addresses, zookeeper } = brokers.filter(|_| !keys.section.is_broken())?;
        let (full_prefix, login_origin) = (keys.full(""), login_origin.flatten().unwrap_or_default());
        let looks_up = addresses.is_none();
        let servers = addresses.or_else(|| Some(format!("ZooKeeper {}", zookeeper.as_ref()?)))?;
        Some(Client { servers, looks_up, zookeeper, servers_key, full_prefix, trust_origin, login_origin, native })
    }

    pub fn servers(&self) -> &str {
        &self.servers
    }

    pub fn zookeeper(&self) -> Option<&ZooKeeper> {
        self.zookeeper.as_ref()
    }

    /// Compares addresses as text, so two names for one broker count as different brokers.
    pub fn shares_a_broker_with(&self, other: &Self) -> bool {
        self.servers.split(',').any(|ours| other.servers.split(',').any(|theirs| ours.eq_ignore_ascii_case(theirs)))
    }

    /// Whether a producer should be idempotent if the brokers allow it: `acks` is `all`, and no key sets idempotence.
    pub fn prefers_idempotence(&self) -> bool {
        self.native.get("acks") == Some("all") && self.native.get("enable.idempotence").is_none()
    }

    pub fn session_timeout(&self) -> Duration {
        Duration::from_millis(self.native.session_timeout_ms().unsigned_abs())
    }

    /// Returns the settings with the brokers' addresses, which may need a lookup in ZooKeeper. The settings hold
    /// secrets, so never log them.
    pub fn config(&self) -> anyhow::Result<ClientConfig> {
        let servers = match self.zookeeper().filter(|_| self.looks_up) {
            Some(zookeeper) => {
                zookeeper.brokers(self.native.get("security.protocol").unwrap_or_default()).map_err(|error| {
                    anyhow::anyhow!(
                        "{error:#} (help: check {}, or name the brokers in kafka.bootstrap.servers)",
                        self.servers_key
                    )
                })?
            }
            None => self.servers.clone(),
        };
        let mut config = self.settings();
        config.set("bootstrap.servers", servers);
        Ok(config)
    }

    pub(super) fn settings(&self) -> ClientConfig {
        let mut config: ClientConfig = self.native.0.clone().into_iter().collect();
        // A broker that hangs up causes no error, only a log line at this level.
        config.set("log.thread.name", "false").set_log_level(RDKafkaLogLevel::Info);
        config
    }
}

/// Warns of security keys that the protocol leaves unused. A user who sets them believes that the connection is
/// protected.
fn warn_of_unused_security(keys: &mut Keys, protocol: &str) {
    for (name, layer) in
        [("ssl.truststore.location", "SSL"), ("ssl.keystore.location", "SSL"), ("sasl.jaas.config", "SASL")]
    {
        if keys.has(name) && !protocol.contains(layer) {
            let help = format!("set {} to a protocol with {layer}, or remove the key", keys.full("security.protocol"));
            keys.warn(name, Invalid::new(format!("this key has no effect, since the protocol is {protocol}"), help));
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Client").field("servers", &self.servers).finish_non_exhaustive()
    }
}
