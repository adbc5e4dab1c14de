//! The `hive.` keys that name a table and its metastore, and the search for a server that answers.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use weir_core::config::{Invalid, Section};

use super::transport::Transport;
use super::{Client, Table};
use crate::store::{HadoopConf, with_host};

const URIS: &str = "hive.metastore";
const DATABASE: &str = "hive.database";
const PRINCIPAL: &str = "hive.kerberosPrincipal";
const TIMEOUT: &str = "hive.timeout";
const DEFAULT_PORT: u16 = 9083;
/// A server that does not answer its first message within this time is passed over for the next. The flow of events
/// waits no longer than this for any call.
const SHORT_TIMEOUT: Duration = Duration::from_secs(10);

/// In lower case, as the metastore keeps names.
#[derive(Debug, PartialEq)]
pub struct TableName {
    pub database: String,
    pub table: String,
}

/// One table's metastore, which may have several servers.
pub struct Metastore {
    pub table: TableName,
    pub hadoop: Arc<HadoopConf>,
    servers: Vec<Server>,
    /// The metastore's own principal, in which `_HOST` stands for a server's host. `None` without Kerberos.
    principal: Option<String>,
    proxy_user: Option<String>,
    timeout: Duration,
    /// The index of the server that answered last, which is tried first.
    preferred: AtomicUsize,
    is_old: Mutex<Option<bool>>,
}

#[derive(Debug, PartialEq)]
struct Server {
    host: String,
    port: u16,
}

impl Metastore {
    pub const TABLE: &str = "hive.table";

    /// Returns `None` if the sink has no Hive table, or if a key has an error.
    pub fn configure(keys: &mut Section, hadoop: &Arc<HadoopConf>, proxy_user: Option<&str>) -> Option<Self> {
        let uris: Option<String> = keys.optional(
            URIS,
            "`hive.metastore.uris` of `hive-site.xml`",
            "The metastore's servers, such as `thrift://metastore:9083`, with commas between.",
        );
        let database: Option<String> = keys.optional(DATABASE, "`default`", "The table's database, which must exist.");
        let table: Option<String> =
            keys.optional(Self::TABLE, "none", "The table to create, to keep up to date, and to add partitions to.");
        let principal: Option<String> = keys.optional(
            PRINCIPAL,
            "that of `hive-site.xml`, or `none`",
            "The metastore's own principal, if it asks for Kerberos. `_HOST` stands for each server's host.",
        );
        let timeout: Duration = keys.or(TIMEOUT, "1m", "How long one call to the metastore may take.");
        let Some(table) = table else {
            let key = keys.entries().map(|(key, _)| key.to_owned()).find(|key| key.starts_with("hive."))?;
            let help = format!("add the line {} = NAME", keys.full_key(Self::TABLE));
            keys.error(&key, Invalid::new("the sink names no Hive table", help));
            return None;
        };
        if timeout.is_zero() {
            keys.error(TIMEOUT, Invalid::new("no call can end in no time", "write a time such as 1m"));
        }
        let site = hadoop.hive_site().map_err(|error| Invalid::new(format!("{error:#}"), "mend that file"));
        let site = site.map_err(|what| keys.error(Self::TABLE, what)).ok()?;
        let table = TableName::parse(database.as_deref(), &table).map_err(|what| keys.error(Self::TABLE, what));
        let Some(uris) = uris.as_ref().or(site.get("hive.metastore.uris").filter(|it| !it.trim().is_empty())) else {
            let help = format!("add the line {} = thrift://HOST:9083", keys.full_key(URIS));
            keys.error(Self::TABLE, Invalid::new("neither a key nor a hive-site.xml names the metastore", help));
            return None;
        };
        let servers = Server::parse_list(uris).map_err(|what| keys.error(URIS, what));
        let principal = server_principal(principal, &site).map_err(|what| keys.error(PRINCIPAL, what));
        Some(Self {
            table: table.ok()?,
            hadoop: hadoop.clone(),
            servers: servers.ok()?,
            principal: principal.ok()?,
            proxy_user: proxy_user.map(str::to_owned),
            timeout,
            preferred: AtomicUsize::new(0),
            is_old: Mutex::default(),
        })
    }

    /// Whether the metastore is older than Hive 2.3. `None` until a server has answered.
    pub fn is_old(&self) -> Option<bool> {
        *self.is_old.lock()
    }

    /// Connects to the first server that answers, and reads the table if the table exists.
    pub fn open<'a>(&'a self, is_over: &'a dyn Fn() -> bool) -> Result<(Client<'a>, Option<Table>)> {
        self.open_within(self.timeout, is_over)
    }

    /// Reads the table for a caller that events wait for.
    pub fn look_up(&self) -> Result<Option<Table>> {
        Ok(self.open_within(self.timeout.min(SHORT_TIMEOUT), &|| false)?.1)
    }

    fn open_within<'a>(
        &'a self,
        timeout: Duration,
        is_over: &'a dyn Fn() -> bool,
    ) -> Result<(Client<'a>, Option<Table>)> {
        let (first, mut failures) = (self.preferred.load(Ordering::Relaxed), Vec::new());
        for index in (first..self.servers.len()).chain(0..first) {
            match self.connect(&self.servers[index], timeout, is_over).and_then(|mut it| Ok((it.table()?, it))) {
                Ok((table, client)) => {
                    self.preferred.store(index, Ordering::Relaxed);
                    *self.is_old.lock() = Some(client.is_old);
                    return Ok((client, table));
                }
                Err(error) => failures.push(format!("{error:#}")),
            }
            if is_over() {
                break;
            }
        }
        bail!("cannot read {} from the metastore: {}", self.table, failures.join("; "))
    }

    fn connect<'a>(&'a self, at: &Server, timeout: Duration, is_over: &'a dyn Fn() -> bool) -> Result<Client<'a>> {
        let (server, first_timeout) = (at.to_string(), timeout.min(SHORT_TIMEOUT));
        let transport = Transport::connect(&at.host, at.port, is_over).context(server.clone())?;
        let user = self.hadoop.acting_user(self.proxy_user.as_deref());
        let mut client = Client { transport, name: &self.table, user, timeout, server: server.clone(), is_old: false };
        match &self.principal {
            Some(principal) => {
                let principal = with_host(principal, || &at.host);
                client.transport.authenticate(&principal, self.hadoop.login(), first_timeout).context(server)?;
            }
            None => client.set_user(first_timeout)?,
        }
        Ok(client)
    }
}

fn server_principal(given: Option<String>, site: &BTreeMap<String, String>) -> Result<Option<String>, Invalid> {
    let has_sasl = site.get("hive.metastore.sasl.enabled").is_some_and(|it| it.trim().eq_ignore_ascii_case("true"));
    let of_site = || site.get("hive.metastore.kerberos.principal").map_or("", |it| it.trim()).to_owned();
    match given.or_else(|| has_sasl.then(of_site)) {
        Some(principal) if principal.eq_ignore_ascii_case("none") => Ok(None),
        Some(principal) if !principal.contains('/') => Err(Invalid::new(
            format!("{principal:?} is not the principal of a service"),
            "write the metastore's own, such as hive/_HOST@EXAMPLE.COM. The agent logs in with hdfs.kerberosPrincipal",
        )),
        principal => Ok(principal),
    }
}

impl TableName {
    /// The table may be written with its database, as in a query.
    fn parse(database: Option<&str>, table: &str) -> Result<Self, Invalid> {
        let (own, table) = table.split_once('.').map_or((None, table), |(database, table)| (Some(database), table));
        let name = |text: &str| {
            let name = text.trim_matches('`').to_ascii_lowercase();
            let is_valid = !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
            let cause = || format!("{text:?} cannot name a table or a database");
            is_valid.then_some(name).ok_or_else(|| Invalid::new(cause(), "use letters, digits and _"))
        };
        match (own.map(name).transpose()?, database.map(name).transpose()?) {
            (Some(own), Some(other)) if own != other => {
                Err(Invalid::new(format!("the table is in {own}, but {DATABASE} is {other}"), "name the database once"))
            }
            (own, other) => Ok(Self { database: own.or(other).unwrap_or("default".into()), table: name(table)? }),
        }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.database, self.table)
    }
}

impl Server {
    fn parse_list(text: &str) -> Result<Vec<Self>, Invalid> {
        const HELP: &str = "write thrift://HOST:9083, as hive.metastore.uris has it. HiveServer2's address will not do";
        let uris = text.split(|it: char| it == ',' || it.is_whitespace()).filter(|uri| !uri.is_empty());
        let parse =
            |uri| Self::parse(uri).ok_or_else(|| Invalid::new(format!("{uri:?} is not a metastore's URI"), HELP));
        let servers = uris.map(parse).collect::<Result<Vec<_>, _>>()?;
        if servers.is_empty() { Err(Invalid::new("it names no server", HELP)) } else { Ok(servers) }
    }

    fn parse(uri: &str) -> Option<Self> {
        let uri = uri.to_ascii_lowercase();
        let address = uri.strip_prefix("thrift://").unwrap_or(&uri).trim_end_matches('/');
        let (host, port) = match address.rsplit_once(':').filter(|_| !address.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok()?),
            None => (address, DEFAULT_PORT),
        };
        let in_brackets = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let is_name = !host.is_empty() && host.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it));
        Some(Self { host: in_brackets.or(is_name.then_some(host))?.to_owned(), port })
    }
}

impl fmt::Display for Server {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(out, "thrift://[{host}]:{port}") } else { write!(out, "thrift://{host}:{port}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uris_are_read_as_people_write_them() {
        let servers = Server::parse_list("thrift://a:1, THRIFT://B.test/ c:2,thrift://[::1]").unwrap();
        let uris = ["thrift://a:1", "thrift://b.test:9083", "thrift://c:2", "thrift://[::1]:9083"];
        assert_eq!(Vec::from_iter(servers.iter().map(Server::to_string)), uris);
        for wrong in ["", "jdbc:hive2://a:10000", "http://a:9083", "thrift://a:port", "thrift://:9083"] {
            assert!(Server::parse_list(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_table_may_be_written_with_its_database() {
        let parse = |database, table| TableName::parse(database, table).ok().map(|name| name.to_string());
        assert_eq!(parse(None, "Log").unwrap(), "default.log");
        assert_eq!(parse(Some("ODS"), "`ods`.`log`").unwrap(), "ods.log");
        assert_eq!([parse(Some("a"), "b.log"), parse(None, "start-log"), parse(None, "a.b.c")], [None, None, None]);
    }
}
