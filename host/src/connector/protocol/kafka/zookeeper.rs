//! A minimal ZooKeeper client for old configurations. It reads the brokers' addresses, and offsets from before Kafka
//! 0.9.
//!
//! The client never writes and does not log in. Each lookup has a session of its own.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use weir_core::config::{Invalid, Value};

use super::address::is_address;

const DEADLINE: Duration = Duration::from_secs(5);
/// A node holds at most 1 MiB.
const MAX_REPLY_BYTES: usize = 2 << 20;
/// Any one broker tells the client about the rest, so a few are enough.
const MAX_BROKERS: usize = 16;
const GET_DATA: i32 = 4;
const GET_CHILDREN: i32 = 8;
const CLOSE: i32 = -11;
const NO_NODE: i32 = -101;

#[derive(Clone)]
pub struct ZooKeeper {
    servers: Vec<String>,
    /// Kafka's root node, such as `/kafka`. It may be empty.
    root: String,
}

impl Value for ZooKeeper {
    const KIND: &'static str = "addresses";

    fn parse(text: &str) -> Result<Self, Invalid> {
        let (list, root) = text.split_at(text.find('/').unwrap_or(text.len()));
        let with_port =
            |it: &str| if it.contains(':') && !it.ends_with(']') { it.to_owned() } else { format!("{it}:2181") };
        let servers: Vec<_> = list.split(',').map(str::trim).filter(|it| !it.is_empty()).map(with_port).collect();
        if servers.is_empty() || !servers.iter().all(|server| is_address(server)) {
            let help = "write host:port for each, with commas between them, and then any path: a:2181,b:2181/kafka";
            return Err(Invalid::new(format!("{text:?} does not name ZooKeeper's servers"), help));
        }
        Ok(Self { servers, root: root.trim_end_matches('/').to_owned() })
    }
}

impl fmt::Display for ZooKeeper {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.servers.join(","), self.root)
    }
}

/// What a broker has registered in ZooKeeper.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Registration {
    /// Addresses such as `INTERNAL://host:9092`. Brokers before Kafka 0.9 have only `host` and `port`.
    endpoints: Vec<String>,
    listener_security_protocol_map: BTreeMap<String, String>,
    host: Option<String>,
    port: i32,
}

impl Registration {
    fn address(&self, protocol: &str) -> Option<String> {
        let mut endpoints = self.endpoints.iter().filter_map(|endpoint| endpoint.split_once("://"));
        let speaks =
            |name: &str| self.listener_security_protocol_map.get(name).map_or(name, String::as_str) == protocol;
        let listed =
            endpoints.clone().find(|(name, _)| *name == protocol).or_else(|| endpoints.find(|it| speaks(it.0)));
        let plain = self.host.as_ref().filter(|_| protocol == "PLAINTEXT").map(|host| format!("{host}:{}", self.port));
        listed.map(|(_, address)| address.to_owned()).or(plain).filter(|address| is_address(address))
    }
}

impl ZooKeeper {
    /// Returns the addresses of the brokers' listeners for this security protocol, separated by commas.
    pub fn brokers(&self, protocol: &str) -> Result<String> {
        let addresses = self.ask(|session| {
            let mut addresses = Vec::new();
            for id in session.children("/brokers/ids")?.iter().take(MAX_BROKERS) {
                let json = session.data(&format!("/brokers/ids/{id}"))?.unwrap_or_default();
                addresses.extend(serde_json::from_slice(&json).ok().and_then(|it: Registration| it.address(protocol)));
            }
            Ok(addresses)
        })?;
        ensure!(!addresses.is_empty(), "ZooKeeper at {self} lists no broker that speaks {protocol}");
        Ok(addresses.join(","))
    }

    /// Returns the group's committed offset in each partition of the topic.
    pub fn offsets(&self, group: &str, topic: &str) -> Result<BTreeMap<i32, i64>> {
        let node = format!("/consumers/{group}/offsets/{topic}");
        self.ask(|session| {
            let mut offsets = BTreeMap::new();
            for partition in session.children(&node)? {
                let text = session.data(&format!("{node}/{partition}"))?.unwrap_or_default();
                let offset = String::from_utf8_lossy(&text).trim().parse().ok().filter(|offset: &i64| *offset >= 0);
                offsets.extend(partition.parse::<i32>().ok().zip(offset));
            }
            Ok(offsets)
        })
    }

    /// Runs `question` against each server in turn, until one server answers.
    fn ask<T>(&self, question: impl Fn(&mut Session) -> Result<T>) -> Result<T> {
        let mut failure = anyhow!("it has no server");
        for server in &self.servers {
            match Session::open(server, &self.root).and_then(|mut session| question(&mut session)) {
                Ok(answer) => return Ok(answer),
                Err(error) => failure = error,
            }
        }
        Err(failure.context(format!("cannot read ZooKeeper at {self}")))
    }
}

struct Session<'a> {
    stream: TcpStream,
    root: &'a str,
}

impl<'a> Session<'a> {
    fn open(server: &str, root: &'a str) -> Result<Self> {
        let mut attempts = server.to_socket_addrs()?.map(|address| TcpStream::connect_timeout(&address, DEADLINE));
        let first = attempts.next().context("its name has no address")?;
        let stream = first.or_else(|error| attempts.find(Result::is_ok).unwrap_or(Err(error)))?;
        stream.set_read_timeout(Some(DEADLINE))?;
        stream.set_write_timeout(Some(DEADLINE))?;
        let mut session = Self { stream, root };
        // The connect request: the protocol version, the last zxid seen, the session's timeout, and the session's id
        // and password, which are zeros for a new session.
        session.exchange(&[&[0; 12], &30_000_i32.to_be_bytes(), &[0; 8], &16_i32.to_be_bytes(), &[0; 16]])?;
        Ok(session)
    }

    /// A node that does not exist has no children.
    fn children(&mut self, path: &str) -> Result<Vec<String>> {
        let Some(reply) = self.get(GET_CHILDREN, path)? else { return Ok(Vec::new()) };
        names_in(&reply).context("its list of nodes is malformed")
    }

    fn data(&mut self, path: &str) -> Result<Option<Vec<u8>>> {
        let read = |reply: Vec<u8>| Some(sized(&mut &reply[..])?.to_vec());
        self.get(GET_DATA, path)?.map(|reply| read(reply).context("its node is malformed")).transpose()
    }

    fn get(&mut self, operation: i32, path: &str) -> Result<Option<Vec<u8>>> {
        let path = format!("{}{path}", self.root);
        let (number, length, watches) = (1_i32.to_be_bytes(), i32::try_from(path.len())?.to_be_bytes(), [0]);
        let reply = self.exchange(&[&number, &operation.to_be_bytes(), &length, path.as_bytes(), &watches])?;
        // Skip the reply's xid and zxid.
        let mut rest = reply.get(12..).unwrap_or_default();
        match integer(&mut rest).context("its reply is cut short")? {
            0 => Ok(Some(rest.to_vec())),
            NO_NODE => Ok(None),
            code => bail!("it refuses {path} with the code {code}, as it does if that needs a login"),
        }
    }

    fn exchange(&mut self, parts: &[&[u8]]) -> Result<Vec<u8>> {
        let (request, mut length) = (parts.concat(), [0; 4]);
        self.stream.write_all(&[&i32::try_from(request.len())?.to_be_bytes(), &request[..]].concat())?;
        self.stream.read_exact(&mut length).context("it does not answer as ZooKeeper does")?;
        let length = u32::from_be_bytes(length) as usize;
        ensure!(length <= MAX_REPLY_BYTES, "it does not answer as ZooKeeper does");
        let mut reply = vec![0; length];
        self.stream.read_exact(&mut reply)?;
        Ok(reply)
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.stream.write_all([8, 2, CLOSE].map(i32::to_be_bytes).as_flattened()).ok();
    }
}

fn names_in(mut rest: &[u8]) -> Option<Vec<String>> {
    (0..integer(&mut rest)?).map(|_| Some(String::from_utf8_lossy(sized(&mut rest)?).into_owned())).collect()
}

fn integer(rest: &mut &[u8]) -> Option<i32> {
    Some(i32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?))
}

/// Reads bytes that follow their length. A length of -1 stands for null, and gives no bytes.
fn sized<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    integer(rest).and_then(|length| rest.split_off(..usize::try_from(length).unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn servers_get_the_usual_port_and_share_one_path() {
        assert_eq!(ZooKeeper::parse("a, b:1,[::1]/kafka/").unwrap().to_string(), "a:2181,b:1,[::1]:2181/kafka");
        assert!(["/kafka", "a:b", "a b"].iter().all(|text| ZooKeeper::parse(text).is_err()));
    }

    #[test]
    fn a_broker_is_reached_at_the_listener_for_the_protocol() {
        let address = |json, protocol| serde_json::from_str::<Registration>(json).unwrap().address(protocol);
        let named = r#"{"listener_security_protocol_map":{"IN":"SSL"},"endpoints":["IN://a:1","SASL_SSL://a:2"],"host":null,"port":-1}"#;
        let found = ["SSL", "SASL_SSL", "PLAINTEXT"].map(|protocol| address(named, protocol));
        assert_eq!(found, [Some("a:1".to_owned()), Some("a:2".to_owned()), None]);
        assert_eq!(address(r#"{"host":"b","port":9092,"version":1}"#, "PLAINTEXT").as_deref(), Some("b:9092"));
    }

    #[test]
    fn any_bytes_give_names_within_them_or_nothing() {
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..20_000 {
            let bytes = Vec::from_iter((0..random.usize(..24)).filter_map(|_| random.choice([0, 0, 0, 1, 0x7f, 0xff])));
            assert!(names_in(&bytes).is_none_or(|names| names.len() <= bytes.len() / 4));
        }
    }
}
