//! Configures a Kafka client. Flume's files hold the settings of Kafka's Java client, and this module translates them
//! for librdkafka. It also explains librdkafka's errors in terms of Flume's keys.
//!
//! Only the lookups in ZooKeeper use the network. No password or private key appears in a message.

mod address;
mod client;
mod client_errors;
mod explain;
mod jaas;
mod kerberos;
mod keys;
mod native;
mod producer_settings;
mod rule;
mod sasl;
mod servers;
mod settings;
#[cfg(test)]
mod tests;
mod tls;
mod topic;
mod zookeeper;

pub use self::client::Client;
pub use self::client_errors::ClientErrors;
pub use self::explain::explain;
pub use self::keys::Role;
pub use self::servers::Brokers;
pub use self::topic::{TOPIC_NAMES, is_topic_name, topic_key};
