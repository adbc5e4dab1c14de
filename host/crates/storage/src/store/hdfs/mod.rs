//! The HDFS store, built on the hdfs-native client. That client can wait for ever, so Weir runs every call under a
//! deadline.

mod acl;
mod active;
mod client;
mod conf;
mod connection;
mod explain;
mod file;
mod health;
mod in_flight;
mod login;
mod replicas;
mod site;
mod start;
mod xml;

use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hdfs_native::Client;
use hdfs_native::acl::FsAction;
use parking_lot::Mutex;

pub use self::conf::HadoopConf;
use self::file::{HdfsFile, HdfsReader};
pub use self::login::Login;
pub(crate) use self::login::with_host;
use self::site::{Settings, Site};
use super::{
    Access, Inheritance, Item, Kind, Location, OpenFile, Permissions, Result, Revision, Sealed, Store, StoreError,
};

/// The pauses between polls of a lease recovery. Polling too soon can restart the recovery.
const LEASE_POLL: [Duration; 3] = [Duration::from_millis(1500), Duration::from_secs(3), Duration::from_secs(4)];

#[derive(Clone, Debug)]
pub struct HdfsOptions {
    pub call_timeout: Duration,
}

impl HdfsOptions {
    /// Combines the options of two sinks that are in one flow.
    pub fn merge(self, other: Self) -> Self {
        Self { call_timeout: self.call_timeout.max(other.call_timeout) }
    }
}

impl Default for HdfsOptions {
    fn default() -> Self {
        Self { call_timeout: Duration::from_secs(30) }
    }
}

pub struct Hdfs {
    conf: Arc<HadoopConf>,
    call_timeout: Duration,
    /// The clusters in use, keyed by [`Location::site`].
    sites: Mutex<HashMap<String, Arc<Site>>>,
}

impl Hdfs {
    /// Makes the store. No connection is made until the first call.
    pub fn new(conf: Arc<HadoopConf>, options: &HdfsOptions) -> Self {
        Self { conf, call_timeout: options.call_timeout, sites: Mutex::default() }
    }

    pub fn revision(&self, file: &Location) -> Result<Revision> {
        let status = self.call("look for", file, async |client| client.get_file_info(file.path()).await)?;
        Ok(Revision { modified: status.modification_time, length: status.length as u64 })
    }

    fn site(&self, location: &Location) -> Arc<Site> {
        let find = || Site::shared(Settings::new(location.site(), self.conf.clone(), self.call_timeout));
        self.sites.lock().entry(location.site().to_owned()).or_insert_with(find).clone()
    }

    fn call<T>(
        &self,
        action: &'static str,
        location: &Location,
        call: impl AsyncFnOnce(&Client) -> hdfs_native::Result<T>,
    ) -> Result<T> {
        let connection = self.site(location).connection(location)?;
        connection.run(action, location, call(&connection.client))
    }

    fn length(&self, path: &Location) -> Result<u64> {
        Ok(self.call("look for", path, async |client| client.get_file_info(path.path()).await)?.length as u64)
    }
}

impl Store for Hdfs {
    fn create(&self, file: &Location, access: Access) -> Result<Box<dyn OpenFile>> {
        Ok(Box::new(HdfsFile::create(self.site(file), &file.parent(), file, access)?))
    }

    fn create_through(&self, template: &Location, file: &Location) -> Result<Box<dyn OpenFile>> {
        Ok(Box::new(HdfsFile::create(self.site(file), template, file, Access::Everyone)?))
    }

    fn read(&self, file: &Location) -> Result<Box<dyn Read>> {
        let connection = self.site(file).connection(file)?;
        let reader = connection.run("read", file, connection.client.read(file.path()))?;
        Ok(Box::new(HdfsReader { reader, connection, location: file.clone() }))
    }

    fn exists(&self, path: &Location) -> Result<bool> {
        unless_missing(self.length(path).map(|_| true))
    }

    fn list(&self, folder: &Location) -> Result<Vec<String>> {
        Ok(self.items(folder)?.into_iter().map(|item| item.name).collect())
    }

    fn items(&self, folder: &Location) -> Result<Vec<Item>> {
        let listed = self.call("list", folder, async |client| client.list_status(folder.path(), false).await);
        let items = unless_missing(listed)?.into_iter().map(|status| Item {
            name: status.path.rsplit('/').next().unwrap_or_default().to_owned(),
            length: (!status.isdir).then_some(status.length as u64),
        });
        Ok(items.collect())
    }

    fn make_folder(&self, folder: &Location, access: Access) -> Result<()> {
        // The parents are made one by one. If the NameNode made them, it would give them this folder's mode, or apply
        // the umask in spite of a default ACL.
        let mode = access.folder_mode();
        let make =
            || self.call("make the folder", folder, async |client| client.mkdirs(folder.path(), mode, false).await);
        match make() {
            Err(error) if error.kind == Kind::NotFound && folder.parent() != *folder => {
                self.make_folder(&folder.parent(), Access::Everyone).and_then(|()| make())
            }
            made => made,
        }
    }

    fn check_writable(&self, folder: &Location) -> Result<()> {
        let check = async |client: &Client| client.check_access(folder.path(), FsAction::WriteExecute).await;
        match self.call("write to", folder, check) {
            Err(error) if error.kind == Kind::NotFound && folder.parent() != *folder => {
                self.check_writable(&folder.parent())
            }
            checked => checked,
        }
    }

    fn inheritance(&self, folder: &Location) -> Result<Inheritance> {
        self.call("look into", folder, async |client| acl::inheritance(client, folder.path()).await)
    }

    fn permissions(&self, path: &Location) -> Result<Permissions> {
        self.call("look for", path, async |client| acl::permissions(client, path.path()).await)
    }

    fn set_mode(&self, path: &Location, mode: u32) -> Result<()> {
        self.call("restrict", path, async |client| client.set_permission(path.path(), mode).await)
    }

    fn copy_permissions(&self, from: &Location, to: &Location) -> Result<()> {
        self.call("copy the permissions of", from, async |client| acl::copy(client, from.path(), to.path()).await)
    }

    fn rename(&self, from: &Location, to: &Location) -> Result<()> {
        let moved = self.call("move a file to", to, async |client| client.rename(from.path(), to.path(), false).await);
        // The error names the folder, whose permissions are the cause. The file's name changes with each retry.
        moved.map_err(|error| match error.kind {
            Kind::Forbidden => StoreError { location: to.parent(), ..error },
            _ => error,
        })
    }

    fn replace(&self, from: &Location, to: &Location) -> Result<()> {
        self.call("replace", to, async |client| client.rename(from.path(), to.path(), true).await)
    }

    fn touch(&self, file: &Location) -> Result<()> {
        let now = chrono::Utc::now().timestamp_millis().unsigned_abs();
        // To the NameNode, -1 means that the access time is left unchanged. Some clusters do not keep access times.
        self.call("touch", file, async |client| client.set_times(file.path(), now, u64::MAX).await)
    }

    fn remove(&self, path: &Location) -> Result<()> {
        self.call("remove", path, async |client| client.delete(path.path(), true).await).map(drop)
    }

    fn remove_if_empty(&self, folder: &Location) {
        if self.list(folder).is_ok_and(|names| names.is_empty()) {
            self.call("remove", folder, async |client| client.delete(folder.path(), false).await).ok();
        }
    }

    /// Recovers the file's lease. The client cannot truncate, so the file keeps all its bytes.
    fn seal(&self, file: &Location, _length: u64) -> Result<Sealed> {
        let started = Instant::now();
        let mut pauses = LEASE_POLL.into_iter().chain(std::iter::repeat(LEASE_POLL[2]));
        while !self.call("recover the lease of", file, async |client| client.recover_lease(file.path()).await)? {
            if started.elapsed() > self.call_timeout {
                let cause = "the NameNode has not closed it yet, which needs a DataNode that holds its last block";
                let help = "start such a DataNode, or restart one that logs \"Block length mismatch\"";
                return Err(StoreError::new(Kind::Other, "recover the lease of", file, cause).with_help(help));
            }
            std::thread::sleep(pauses.next().unwrap_or_default());
        }
        Ok(Sealed::Final(self.length(file)?))
    }
}

fn unless_missing<T: Default>(result: Result<T>) -> Result<T> {
    result.or_else(|error| if error.kind == Kind::NotFound { Ok(T::default()) } else { Err(error) })
}
