//! Gets a new file's first bytes onto DataNodes, although the NameNode may offer dead nodes.
//!
//! The client cannot exclude a node or retry a block, and notices a bad node only when it syncs. So the first bytes are
//! synced at once. Each further attempt is a new file, which replaces the first file if it succeeds. A slow attempt
//! keeps running while the next begins, since a dead node cannot be told from a busy node.

use std::time::{Duration, Instant};

use bytes::Bytes;
use hdfs_native::file::FileWriter;
use hdfs_native::{HdfsError, WriteOptions};
use tokio::task::JoinSet;

use super::connection::Connection;
use super::explain::{DATANODE_HELP, is_of_datanodes};
use super::replicas::{self, Shortfall};
use super::site::Site;
use crate::store::{Kind, Location, Result, StoreError};

/// How long the first attempt runs alone, on a cluster that seems healthy.
const HEAD_START: Duration = Duration::from_secs(2);
/// The shortest wait between further attempts. The wait grows, so that a busy cluster is not made busier.
const STAGGER: Duration = Duration::from_millis(200);
const MAX_TRIES: u32 = 60;
/// After this many attempts there is a pause before each, to spare the NameNode.
const TRIES_WITHOUT_PAUSE: u32 = 15;
const PAUSE: Duration = Duration::from_millis(200);
/// How long to wait for a DataNode's refusal before syncing. A sync that is sent just before a refusal arrives hangs,
/// while a sync that is sent just after fails at once.
const TIME_TO_REFUSE: Duration = Duration::from_millis(20);

pub struct Start<'a> {
    site: &'a Site,
    connection: &'a Connection,
    location: &'a Location,
    /// The folder in which further attempts are created, so that they inherit the same group and ACL as the first.
    folder: &'a Location,
    options: &'a WriteOptions,
    bytes: Bytes,
    running: JoinSet<hdfs_native::Result<Attempt>>,
    /// The paths of the further attempts.
    spares: Vec<Location>,
}

struct Attempt {
    writer: FileWriter,
    path: Location,
    /// The number of replicas that the file should have, if the attempt began with one fewer.
    wanted: Option<u32>,
}

impl<'a> Start<'a> {
    pub fn new(
        site: &'a Site,
        connection: &'a Connection,
        location: &'a Location,
        folder: &'a Location,
        options: &'a WriteOptions,
        bytes: Bytes,
    ) -> Self {
        Self { site, connection, location, folder, options, bytes, running: JoinSet::new(), spares: Vec::new() }
    }

    /// Returns the writer of a file that is at `location` and whose first bytes are on disk.
    pub fn run(mut self, empty: FileWriter) -> Result<FileWriter> {
        let expects_trouble = self.site.health.lock().needs_fewer_replicas();
        let outcome = self.race(empty, expects_trouble);
        self.connection.note_leaks(self.running.len());
        self.running.abort_all();
        let Self { connection, location, .. } = self;
        let client = &connection.client;
        // Errors are ignored. Files begin in the ledger's own folders, so the ledger's clean-up removes any that
        // remain.
        let mut losers = self.spares.iter().filter(|path| !outcome.as_ref().is_ok_and(|won| won.path == **path));
        losers.try_for_each(|path| connection.run("remove", path, client.delete(path.path(), false)).map(drop)).ok();

        let Attempt { writer, path, wanted } = outcome?;
        if let Some(wanted) = wanted {
            // Restore the replication now, so that it applies whoever closes the file. The NameNode adds the replica
            // once the block is complete.
            connection.run("set the replication of", &path, client.set_replication(path.path(), wanted))?;
            if !expects_trouble && self.site.health.lock().fall_back() {
                tracing::warn!(
                    "{}: new files cannot get {wanted} replicas, so they begin with {}, and HDFS adds the last \
                     when it can (help: {DATANODE_HELP})",
                    self.site.settings.url,
                    wanted - 1
                );
            }
        } else if self.site.health.lock().is_time_to_count_replicas() {
            self.warn_of_missing_replicas(&path);
        }
        if path != *location {
            connection.run("create", location, client.rename(path.path(), location.path(), true))?;
        }
        Ok(writer)
    }

    fn warn_of_missing_replicas(&self, path: &Location) {
        let shortfall = replicas::shortfall(&self.connection.client, path.path());
        if let Ok(Some(Shortfall { granted, wanted })) = self.connection.run("examine", path, shortfall) {
            tracing::warn!(
                "{}: new files get {granted} of their {wanted} replicas, and are written all the same \
                 (help: add or start DataNodes, or lower dfs.replication in hdfs-site.xml)",
                self.site.settings.url
            );
        }
    }

    fn race(&mut self, empty: FileWriter, expects_trouble: bool) -> Result<Attempt> {
        let Self { site, connection, location, .. } = *self;
        let (began, mut failure) = (Instant::now(), None);
        if !expects_trouble {
            self.begin(Attempt { writer: empty, path: location.clone(), wanted: None }, Duration::ZERO);
            if let Some(success) = self.next_outcome(HEAD_START.min(site.settings.call_timeout), &mut failure)? {
                return Ok(success);
            }
        }
        // The number of replicas may be the NameNode's default, so ask for it.
        let status = connection.run("create", location, connection.client.get_file_info(location.path()))?;
        let replicas = status.replication.unwrap_or(1);
        // Falling back to a single replica requires more failed attempts.
        let full_tries = if expects_trouble {
            0
        } else if replicas > 2 {
            3
        } else {
            10
        };
        for number in (1..MAX_TRIES).take_while(|_| began.elapsed() < site.settings.call_timeout) {
            let wanted = (replicas > 1 && number >= full_tries).then_some(replicas);
            if failure.is_some() || wanted.is_some() {
                site.health.lock().note_failed_start();
            }
            if number > TRIES_WITHOUT_PAUSE {
                std::thread::sleep(PAUSE);
            }
            let path = self.folder.join(&format!("{}.{number}", location.name()));
            let options = self.options.clone().replication(replicas - u32::from(wanted.is_some()));
            let writer = connection.run("create", location, connection.client.create(path.path(), options))?;
            self.spares.push(path.clone());
            self.begin(Attempt { writer, path, wanted }, TIME_TO_REFUSE);
            if let Some(success) = self.next_outcome(STAGGER.max(began.elapsed() / 4), &mut failure)? {
                return Ok(success);
            }
        }
        let cause =
            format!("no DataNodes took it: {}", failure.as_deref().unwrap_or("no answer within hdfs.callTimeout"));
        Err(StoreError::new(Kind::Unreachable, "write", location, cause).with_help(DATANODE_HELP))
    }

    fn begin(&mut self, mut attempt: Attempt, pause: Duration) {
        let mut bytes = self.bytes.clone();
        let write = async move {
            if !pause.is_zero() {
                attempt.writer.write_bytes(bytes.split_to(1)).await?;
                tokio::time::sleep(pause).await;
            }
            attempt.writer.write_bytes(bytes).await?;
            attempt.writer.hsync().await.map(|()| attempt)
        };
        self.running.spawn_on(write, self.connection.handle());
    }

    /// Waits for an attempt to end. `None` means that another attempt is needed. An error means that no attempt would
    /// succeed.
    fn next_outcome(&mut self, timeout: Duration, failure: &mut Option<String>) -> Result<Option<Attempt>> {
        let next = async { tokio::time::timeout(timeout, self.running.join_next()).await };
        let Ok(Some(joined)) = self.connection.handle().block_on(next) else { return Ok(None) };
        match joined.unwrap_or_else(|_| Err(HdfsError::DataTransferError("the HDFS client failed".to_owned()))) {
            Ok(success) => Ok(Some(success)),
            Err(error) if is_of_datanodes(&error) => {
                *failure = Some(self.connection.explain(&error).cause);
                Ok(None)
            }
            Err(error) => Err(self.connection.explain(&error).about("write", self.location)),
        }
    }
}
