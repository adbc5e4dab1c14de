//! The keys that name the bootstrap brokers, directly or through ZooKeeper.

use weir_core::config::{Invalid, Section, Value};

use super::address::is_address;
use super::zookeeper::ZooKeeper;

const KEY: &str = "kafka.bootstrap.servers";
const OLD_KEY: &str = "brokerList";
const ZOOKEEPER: &str = "zookeeperConnect";

/// `host:port` pairs with commas between them.
struct Servers(String);

impl Value for Servers {
    const KIND: &'static str = "addresses";

    fn parse(text: &str) -> Result<Self, Invalid> {
        const HELP: &str = "write host:port for each broker, with commas between them";
        let listed = text.split(',').map(str::trim).filter(|server| !server.is_empty());
        // Java ignores a listener's name before the address. librdkafka would take the name for the protocol.
        let servers: Vec<_> = listed.map(|server| server.split_once("://").map_or(server, |(_, rest)| rest)).collect();
        if let Some(wrong) = servers.iter().find(|server| !is_address(server)) {
            return Err(Invalid::new(format!("{wrong:?} is not a host and a port"), HELP));
        }
        if servers.is_empty() {
            return Err(Invalid::new("no broker is named", HELP));
        }
        Ok(Self(servers.join(",")))
    }
}

#[derive(Clone)]
pub struct Brokers {
    /// The full key that names the brokers.
    pub(super) key: String,
    /// `None` if the brokers must be looked up in ZooKeeper.
    pub(super) addresses: Option<String>,
    pub(super) zookeeper: Option<ZooKeeper>,
}

impl Brokers {
    pub fn configure(keys: &mut Section) -> Option<Self> {
        let meaning = "Brokers to ask first, as `host:port`, with commas between them.";
        let key = [KEY, OLD_KEY, ZOOKEEPER].into_iter().find(|key| keys.has(key)).unwrap_or(KEY);
        let listed = if key == KEY { keys.required(KEY, meaning) } else { None };
        let old = keys.optional(OLD_KEY, "", "The old name of `kafka.bootstrap.servers`.");
        let zookeeper = keys.optional(ZOOKEEPER, "", "Without either, the ZooKeeper in which to look the brokers up.");
        let addresses = listed.or(old).map(|Servers(addresses)| addresses);
        (addresses.is_some() || zookeeper.is_some()).then(|| Self { key: keys.full_key(key), addresses, zookeeper })
    }
}
