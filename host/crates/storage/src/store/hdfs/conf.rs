//! Hadoop's configuration, which decides the agent's user and how paths are resolved.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::bail;
use weir_core::config::Invalid;

use super::Login;
use super::xml::Properties;
use crate::store::Location;

const FILES: [&str; 2] = ["core-site.xml", "hdfs-site.xml"];
const DEFAULT_PORT: u16 = 8020;

#[derive(Default, PartialEq)]
pub struct HadoopConf {
    values: BTreeMap<String, String>,
    /// The agent's user name when Kerberos is not used.
    user: String,
    /// The user to impersonate when a sink sets no `hdfs.proxyUser`.
    proxy_user: Option<String>,
    login: OnceLock<Login>,
    /// The path of `hive-site.xml`, which is read only for a sink that has a Hive table.
    hive_site: Option<PathBuf>,
}

impl HadoopConf {
    /// Reads the first of the usual folders that has `core-site.xml` or `hdfs-site.xml`. If no folder has either, paths
    /// are local. `system` holds the properties that `-D` sets.
    pub fn load(given: Option<&Path>, system: &BTreeMap<String, String>) -> anyhow::Result<Self> {
        if let Some(folder) = given.filter(|folder| !folder.is_dir()) {
            bail!("-c {}: no such folder\n  help: give the folder that holds core-site.xml", folder.display());
        }
        let folders = [
            given.map(Path::to_owned),
            env::var_os("HADOOP_CONF_DIR").map(PathBuf::from),
            env::var_os("HADOOP_HOME").map(|home| Path::new(&home).join("etc/hadoop")),
            Some("/etc/hadoop/conf".into()),
        ];
        let of_hive = [given.map(Path::to_owned), env::var_os("HIVE_CONF_DIR").map(PathBuf::from)];
        let of_hive = of_hive.into_iter().chain(folders.clone()).chain([Some("/etc/hive/conf".into())]);
        let hive_site = of_hive.flatten().map(|folder| folder.join("hive-site.xml")).find(|file| file.exists());
        let has_files = |folder: &PathBuf| FILES.iter().any(|name| folder.join(name).exists());
        let mut properties = Properties::default();
        if let Some(folder) = folders.into_iter().flatten().find(has_files) {
            let mut files = FILES.iter().map(|name| folder.join(name)).filter(|file| file.exists());
            files.try_for_each(|file| properties.read(&file))?;
        }
        let setting = |name| env::var(name).ok().or(system.get(name).cloned()).filter(|value| !value.is_empty());
        // Java predefines these system properties.
        let mut known = BTreeMap::from([("user.name".to_owned(), system_user())]);
        known.extend(env::var("HOME").ok().map(|home| ("user.home".to_owned(), home)));
        known.extend(system.clone());
        Ok(Self {
            values: properties.expand(&known),
            user: setting("HADOOP_USER_NAME").unwrap_or_else(system_user),
            proxy_user: setting("HADOOP_PROXY_USER"),
            login: OnceLock::new(),
            hive_site,
        })
    }

    /// The properties of `hive-site.xml`. Empty if none of the usual folders has that file.
    pub(crate) fn hive_site(&self) -> anyhow::Result<BTreeMap<String, String>> {
        let mut properties = Properties::default();
        self.hive_site.iter().try_for_each(|file| properties.read(file))?;
        Ok(properties.expand(&BTreeMap::new()))
    }

    /// As in Flume, an agent has one login, which serves every sink.
    pub fn log_in(&self, login: Login) -> Result<(), Invalid> {
        let first = self.login.get_or_init(|| login.clone());
        if *first == login {
            return Ok(());
        }
        Err(Invalid::new(
            format!(
                "another sink logs in as {} with {}, and an agent has one login",
                first.principal,
                first.keytab.display()
            ),
            "give every sink the same principal and keytab, and set hdfs.proxyUser where users must differ",
        ))
    }

    pub(crate) fn login(&self) -> Option<&Login> {
        self.login.get()
    }

    pub(super) fn uses_kerberos(&self) -> bool {
        let method = self.get("hadoop.security.authentication");
        self.login().is_some() || method.is_some_and(|method| !method.eq_ignore_ascii_case("simple"))
    }

    /// The user name that is sent to the NameNode when a sink sets no `hdfs.proxyUser`. Under Kerberos this may be
    /// `None`, since the ticket names the user.
    pub(super) fn claimed_user(&self) -> Option<&str> {
        self.proxy_user.as_deref().or((!self.uses_kerberos()).then_some(&self.user))
    }

    pub(super) fn values(&self) -> &BTreeMap<String, String> {
        &self.values
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    /// The ids of a name service's NameNodes. Empty if `service` is a plain host.
    pub(super) fn namenodes(&self, service: &str) -> Vec<&str> {
        let ids = self.get(&format!("dfs.ha.namenodes.{service}")).unwrap_or_default();
        ids.split(',').map(str::trim).filter(|id| !id.is_empty()).collect()
    }

    /// The file system of paths without a scheme, or `None` for the local file system.
    fn default_fs(&self) -> Option<&str> {
        self.get("fs.defaultFS").filter(|url| !url.starts_with("file:"))
    }

    /// Resolves a path or URL as Hadoop would.
    pub fn locate(&self, text: &str) -> Result<Location, Invalid> {
        self.locate_as(None, text)
    }

    /// Resolves a path or URL for a proxy user. The user becomes part of the location, so that any agent that finds the
    /// file in a ledger recovers the file as its owner.
    pub fn locate_as(&self, proxy_user: Option<&str>, text: &str) -> Result<Location, Invalid> {
        let (scheme, authority, path) = split_url(text);
        let (default_scheme, default_authority, _) = split_url(self.default_fs().unwrap_or("file:///"));
        let scheme = if scheme.is_empty() { default_scheme } else { scheme }.to_ascii_lowercase();
        let uses_default = authority.is_empty() && scheme.eq_ignore_ascii_case(default_scheme);
        let authority = if uses_default { default_authority } else { authority };
        match scheme.as_str() {
            "file" if !["", "localhost"].contains(&authority) => Err(Invalid::new(
                format!("{authority:?} would be a host"),
                "a local URL has three slashes: file:///data",
            )),
            "file" => {
                Ok(Location::local(&<PathBuf as weir_core::config::Value>::parse(&format!("{path}{}", dot(path)))?))
            }
            "hdfs" | "viewfs" if authority.is_empty() => Err(Invalid::new(
                "it names no NameNode, and no core-site.xml gives fs.defaultFS",
                "write hdfs://namenode:8020/…, or pass -c with the folder of Hadoop's XML files",
            )),
            "hdfs" | "viewfs" => {
                let home = self.home_of(proxy_user);
                let user = proxy_user.map(|user| format!("{user}@")).unwrap_or_default();
                let site = format!("{scheme}://{user}{}", self.host(&scheme, authority)?);
                Ok(Location::new(&site, if path.starts_with('/') { "" } else { &home }).join(path))
            }
            "webhdfs" | "swebhdfs" => {
                let (host, _) = host_and_port(authority);
                let host = if host.is_empty() { "namenode" } else { host };
                Err(Invalid::new(
                    format!("Weir speaks only HDFS's RPC, and {scheme}: is its HTTP interface"),
                    format!("write hdfs://{host}:{DEFAULT_PORT}/…, or the NameNode's RPC port if that is another"),
                ))
            }
            _ => Err(Invalid::new(
                format!("Weir cannot write to {scheme}:, since it needs a store that renames atomically"),
                "write to hdfs:// or file://, and copy finished files from there with distcp or rclone",
            )),
        }
    }

    /// The home folder, on the location's cluster, of the user that accesses the location.
    pub fn home_on(&self, location: &Location) -> Location {
        let authority = location.site().split_once("://").map_or("", |(_, authority)| authority);
        Location::new(location.site(), &self.home_of(authority.split_once('@').map(|(user, _)| user)))
    }

    fn home_of(&self, proxy_user: Option<&str>) -> String {
        format!("{}/{}", self.get("dfs.user.home.dir.prefix").unwrap_or("/user"), self.acting_user(proxy_user))
    }

    /// The user as whom a sink acts, given the sink's `hdfs.proxyUser`.
    pub(crate) fn acting_user<'a>(&'a self, proxy_user: Option<&'a str>) -> &'a str {
        proxy_user.or(self.claimed_user()).or(self.login().map(Login::short_name)).unwrap_or(&self.user)
    }

    /// Adds the default port to a plain host, because the client takes a host without a port for a name service.
    fn host(&self, scheme: &str, authority: &str) -> Result<String, Invalid> {
        // Hadoop ignores a user in a URL, and a port after a name service.
        let (host, port) = host_and_port(authority);
        let authority = without_user(authority);
        match port {
            _ if authority.contains("${") => Err(Invalid::new(
                format!("nothing gives a value to the ${{…}} in {authority}"),
                "set it in Hadoop's XML files, or with -D",
            )),
            Some(port) if port.parse::<u16>().is_err() => {
                Err(Invalid::new(format!("{port:?} is not a port"), "write hdfs://namenode:8020/…"))
            }
            _ if scheme == "viewfs" || !self.namenodes(host).is_empty() => Ok(host.to_owned()),
            Some(_) => Ok(authority.to_owned()),
            None => Ok(format!("{host}:{DEFAULT_PORT}")),
        }
    }

    /// An estimate of the packet size. The real size comes from the NameNode's own value of this key.
    pub(super) fn packet_size(&self) -> u64 {
        self.get("dfs.client-write-packet-size").and_then(|size| size.parse().ok()).unwrap_or(0).max(64 * 1024)
    }
}

/// The suffix that turns an empty path into the working folder.
fn dot(path: &str) -> &str {
    if path.is_empty() { "." } else { "" }
}

/// Splits a URL into scheme, authority and path, each of which may be empty.
fn split_url(text: &str) -> (&str, &str, &str) {
    let is_scheme = |word: &str| word.chars().all(|character| character.is_ascii_alphanumeric());
    let Some((scheme, rest)) = text.split_once(':').filter(|(word, rest)| is_scheme(word) && rest.starts_with('/'))
    else {
        return ("", "", text);
    };
    match rest.strip_prefix("//") {
        Some(rest) => rest.find('/').map_or((scheme, rest, "/"), |at| (scheme, &rest[..at], &rest[at..])),
        None => (scheme, "", rest),
    }
}

/// The process's user name, or else its uid. A service often has no `USER`, and a container's user often has no entry
/// in `/etc/passwd`.
fn system_user() -> String {
    let named = whoami::username().ok().or_else(|| env::var("USER").ok()).filter(|name| !name.is_empty());
    named.unwrap_or_else(|| rustix::process::geteuid().as_raw().to_string())
}

fn without_user(authority: &str) -> &str {
    authority.rsplit('@').next().unwrap_or_default()
}

/// Splits `[user@]host[:port]` into host and port. The host may be an IPv6 address in brackets.
fn host_and_port(authority: &str) -> (&str, Option<&str>) {
    let address = without_user(authority);
    let with_port = address.rsplit_once(':').filter(|(_, port)| !port.ends_with(']'));
    with_port.map_or((address, None), |(host, port)| (host, Some(port)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_resolve_as_in_hadoop() {
        let values = [("fs.defaultFS", "hdfs://ha"), ("dfs.ha.namenodes.ha", "a,b")];
        let values = values.map(|(key, value)| (key.into(), value.into())).into();
        let conf = HadoopConf { values, user: "weir".into(), ..HadoopConf::default() };
        assert_eq!(conf.locate_as(Some("alice"), "data").unwrap().to_string(), "hdfs://alice@ha/user/alice/data");
        for (text, expected) in [
            ("/data/", "hdfs://ha/data"),
            ("hdfs:///data", "hdfs://ha/data"),
            ("hdfs://bob@ha:8020/data", "hdfs://ha/data"),
            ("data", "hdfs://ha/user/weir/data"),
            ("HDFS://host/data", "hdfs://host:8020/data"),
            ("hdfs://host:9000", "hdfs://host:9000/"),
            ("file:///data", "/data"),
            ("file:/data", "/data"),
        ] {
            assert_eq!(conf.locate(text).unwrap().to_string(), expected);
        }
        assert_eq!(HadoopConf::default().locate("/data").unwrap().to_string(), "/data");
        for text in ["hdfs:///data", "s3a://bucket/data", "file://data/x", "hdfs://host:port/x"] {
            assert!(HadoopConf::default().locate(text).is_err(), "{text}");
        }
    }
}
