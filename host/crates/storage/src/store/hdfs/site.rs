//! An HDFS cluster as one user sees it. Flows with the same settings share a site and its connection.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::HadoopConf;
use super::connection::Connection;
use super::health::Health;
use crate::store::{Location, Result};

static SITES: Mutex<Vec<Weak<Site>>> = Mutex::new(Vec::new());

#[derive(Clone, PartialEq)]
pub struct Settings {
    /// The cluster's URL, such as `hdfs://namenode:8020`.
    pub url: String,
    pub proxy_user: Option<String>,
    pub conf: Arc<HadoopConf>,
    pub call_timeout: Duration,
}

impl Settings {
    /// `site` comes from [`Location::site`], and may name a user, as in `hdfs://alice@namenode:8020`.
    pub fn new(site: &str, conf: Arc<HadoopConf>, call_timeout: Duration) -> Self {
        let (scheme, authority) = site.split_once("://").unwrap_or_default();
        let (user, host) = authority.rsplit_once('@').map_or((None, authority), |(user, host)| (Some(user), host));
        Self { url: format!("{scheme}://{host}"), proxy_user: user.map(str::to_owned), conf, call_timeout }
    }

    /// A host with its port, a name service, or a mount table.
    pub fn authority(&self) -> &str {
        self.url.split_once("://").unwrap_or_default().1
    }

    pub fn is_one_namenode(&self) -> bool {
        self.authority().contains(':')
    }
}

pub struct Site {
    pub settings: Settings,
    pub health: Mutex<Health>,
    connection: Mutex<Option<Arc<Connection>>>,
}

impl Site {
    pub fn shared(settings: Settings) -> Arc<Self> {
        let mut sites = SITES.lock();
        sites.retain(|site| site.strong_count() > 0);
        if let Some(site) = sites.iter().filter_map(Weak::upgrade).find(|site| site.settings == settings) {
            return site;
        }
        let site = Arc::new(Self { settings, health: Mutex::default(), connection: Mutex::default() });
        sites.push(Arc::downgrade(&site));
        site
    }

    /// Returns the connection for new work, and replaces a retired connection. `location` is used only in errors.
    pub fn connection(&self, location: &Location) -> Result<Arc<Connection>> {
        let mut current = self.connection.lock();
        current.take_if(|connection| connection.is_retired());
        match &*current {
            Some(connection) => Ok(connection.clone()),
            None => Ok(current.insert(Arc::new(Connection::new(&self.settings, location)?)).clone()),
        }
    }
}
