//! A table's `_weir/notices`, in which commands leave word for every agent that writes the table.
//!
//! Each notice is an empty file. An agent learns all the notices from one listing, and removes none, since other agents
//! may not have seen them yet.

use std::collections::BTreeSet;

use anyhow::Result;
use weir_core::ids::random_name;

use super::Table;
use crate::manifest::now;
use crate::store::{Access, Kind, Location};

/// The rest of the name is the time before which partitions have expired.
const EXPIRED: &str = ".expired-1-";
/// Asks agents to end their epochs, and to close their files.
const CLOSE: &str = ".close-1-";
/// A request of this age has outlived its command.
const STALE_MILLIS: i64 = 86_400_000;

#[derive(Default)]
pub struct Notices {
    /// A partition whose period ends at or before this time has expired.
    pub horizon: Option<i64>,
    /// The names of the requests to close files.
    pub requests: BTreeSet<String>,
}

impl Table {
    /// Reads the notices, and tells the sinks which partitions have expired.
    pub fn read_notices(&self) -> Result<Notices> {
        let names = self.store().list(&self.notice(""))?;
        let horizon = names.iter().filter_map(|name| name.strip_prefix(EXPIRED)?.parse().ok()).max();
        self.sinks.iter().flat_map(|sink| &sink.partitioning).for_each(|it| it.set_horizon(horizon));
        Ok(Notices { horizon, requests: names.into_iter().filter(|name| name.starts_with(CLOSE)).collect() })
    }

    /// Has agents drop the events of the partitions that end at or before `horizon`, for good.
    pub fn announce_expiry(&self, horizon: i64) -> Result<()> {
        if self.read_notices()?.horizon < Some(horizon) {
            self.post(&format!("{EXPIRED}{horizon}"))?;
        }
        let latest = self.read_notices()?.horizon;
        let is_earlier = |name: &&String| name.strip_prefix(EXPIRED).is_some_and(|time| time.parse().ok() < latest);
        let names = self.store().list(&self.notice(""))?;
        Ok(names.iter().filter(is_earlier).try_for_each(|name| self.store().remove(&self.notice(name)))?)
    }

    /// Asks agents to end their epochs, and to close their files. Returns the name of the request.
    pub fn ask_to_close(&self) -> Result<String> {
        let is_stale = |name: &&String| {
            let time = name[CLOSE.len()..].split('-').next().and_then(|time| time.parse::<i64>().ok());
            time.is_some_and(|time| now().saturating_sub(time) > STALE_MILLIS)
        };
        self.read_notices()?.requests.iter().filter(is_stale).try_for_each(|name| self.withdraw(name))?;
        let name = format!("{CLOSE}{}-{}", now(), random_name());
        self.post(&name).map(|()| name)
    }

    pub fn withdraw(&self, request: &str) -> Result<()> {
        Ok(self.store().remove(&self.notice(request))?)
    }

    fn post(&self, name: &str) -> Result<()> {
        self.store().make_folder(&self.notice(""), Access::Everyone)?;
        match self.store().create(&self.notice(name), Access::Everyone) {
            Err(error) if error.kind == Kind::Exists => Ok(()),
            file => Ok(file?.close()?),
        }
    }

    fn notice(&self, name: &str) -> Location {
        let folder = self.root.join("_weir/notices");
        if name.is_empty() { folder } else { folder.join(name) }
    }
}
