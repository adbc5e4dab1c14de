//! HDFS files that are open for writing or reading.

use std::future::poll_fn;
use std::io::{self, Read};
use std::mem;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use bytes::Bytes;
use hdfs_native::WriteOptions;
use hdfs_native::file::{FileReader, FileWriter};

use super::connection::Connection;
use super::in_flight::InFlight;
use super::site::Site;
use super::start::Start;
use crate::store::{Access, Kind, Location, OpenFile, Result, StoreError};

/// The most bytes that are sent again with each attempt to start a file.
const FIRST_BYTES: usize = 1024 * 1024;
/// How long a DataNode usually needs to tell the NameNode of a finished block.
const TIME_TO_REPORT: Duration = Duration::from_millis(10);
/// DataNodes that have acknowledged nothing for this long may have failed.
const TIME_TO_ACKNOWLEDGE: Duration = Duration::from_secs(2);

pub struct HdfsFile {
    /// `None` after an error, since the client's writer has then lost its state.
    writer: Option<FileWriter>,
    site: Arc<Site>,
    connection: Arc<Connection>,
    /// Where the file was created. The file may have been renamed since.
    location: Location,
    /// The folder from which the file inherited its group and ACL.
    folder: Location,
    options: WriteOptions,
    block_size: u64,
    in_flight: InFlight,
    written: u64,
    synced: u64,
    is_closed: bool,
}

impl HdfsFile {
    /// Creates the file in `folder`, and then moves the file to `location` if that is in another folder.
    pub fn create(site: Arc<Site>, folder: &Location, location: &Location, access: Access) -> Result<Self> {
        let connection = site.connection(location)?;
        let (client, first) = (&connection.client, folder.join(location.name()));
        let mut options = WriteOptions::default().permission(access.file_mode()).create_parent(false);
        options.block_size = connection.block_size.get().copied();
        let writer = Some(connection.run("create", location, client.create(first.path(), &options))?);
        if first != *location {
            connection.run("create", location, client.rename(first.path(), location.path(), false))?;
        }
        let block_size = match options.block_size {
            Some(size) => size,
            None => connection.run("create", location, client.get_file_info(location.path()))?.blocksize.unwrap_or(0),
        };
        if block_size == 0 {
            return Err(StoreError::new(Kind::Other, "create", location, "the NameNode gave it no block size"));
        }
        connection.block_size.set(block_size).ok();
        let in_flight = InFlight::new(connection.bytes_in_flight.clone(), site.settings.conf.packet_size());
        let (location, folder, options) = (location.clone(), folder.clone(), options.block_size(block_size));
        let (written, synced) = (0, 0);
        Ok(Self {
            writer,
            site,
            connection,
            location,
            folder,
            options,
            block_size,
            in_flight,
            written,
            synced,
            is_closed: false,
        })
    }

    fn left_in_block(&self) -> u64 {
        self.block_size - self.written % self.block_size
    }

    fn take_writer(&mut self, action: &'static str) -> Result<FileWriter> {
        self.writer.take().ok_or_else(|| StoreError::new(Kind::Other, action, &self.location, "it has failed before"))
    }

    fn send<T>(
        &mut self,
        action: &'static str,
        call: impl AsyncFnOnce(&mut FileWriter) -> hdfs_native::Result<T>,
    ) -> Result<()> {
        let mut writer = self.take_writer(action)?;
        // hsync never returns if a DataNode dies during the call, so every write has a time limit.
        let limit = self.site.health.lock().stall_limit(self.site.settings.call_timeout);
        if self.connection.run_within(limit, action, &self.location, call(&mut writer))?.is_none() {
            self.site.health.lock().note_stall(limit);
            let cause = format!("no answer within {}", humantime::format_duration(limit));
            let help = "look for a DataNode or NameNode that is down. If HDFS is only slow, raise hdfs.callTimeout";
            return Err(StoreError::new(Kind::Unreachable, action, &self.location, cause).with_help(help));
        }
        self.writer = Some(writer);
        Ok(())
    }

    fn write_within_block(&mut self, mut bytes: Bytes) -> Result<()> {
        let length = bytes.len() as u64;
        if self.written == 0 {
            let (empty, first) = (self.take_writer("write")?, bytes.split_to(bytes.len().min(FIRST_BYTES)));
            self.synced = first.len() as u64;
            let start = Start::new(&self.site, &self.connection, &self.location, &self.folder, &self.options, first);
            self.writer = Some(start.run(empty)?);
        }
        self.written += length;
        if bytes.is_empty() {
            return Ok(());
        }
        let bytes = self.in_flight.track(bytes);
        self.send("write", async |writer| writer.write_bytes(bytes).await)?;
        // The client repairs a pipeline only during a call. So if acknowledgements stall, call sync, which has a
        // deadline.
        if self.in_flight.wait_for_room(TIME_TO_ACKNOWLEDGE) { Ok(()) } else { self.sync() }
    }
}

impl OpenFile for HdfsFile {
    fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        while !bytes.is_empty() {
            // A sync covers only the current block, and the client finishes a full block without flushing it to disk.
            if self.written.is_multiple_of(self.block_size) {
                self.sync()?;
            }
            let length = self.left_in_block().min(bytes.len() as u64);
            self.write_within_block(bytes.split_to(length as usize))?;
        }
        Ok(())
    }

    fn room(&self) -> Option<u64> {
        // The margin allows for the last event, and for the bytes that the format adds.
        let room = self.left_in_block().saturating_sub(self.block_size / 16);
        self.site.health.lock().is_risky_to_start_blocks().then_some(room)
    }

    fn sync(&mut self) -> Result<()> {
        if self.synced < self.written {
            self.send("sync", FileWriter::hsync)?;
            self.synced = self.written;
        }
        Ok(())
    }

    fn close(mut self: Box<Self>) -> Result<()> {
        // Finishing a block does not flush it to disk.
        self.sync()?;
        if self.written > 0 {
            self.send("close", async |writer| pause_after_first_step(writer.close()).await)?;
        } else {
            self.send("close", FileWriter::close)?;
        }
        self.is_closed = true;
        Ok(())
    }
}

impl Drop for HdfsFile {
    fn drop(&mut self) {
        if !self.is_closed {
            self.connection.retire();
        }
    }
}

/// Pauses after the first step of a close, which finishes the last block.
///
/// The NameNode closes a file only once a DataNode has reported that block. The client asks at once, nearly always too
/// early, and then waits half a second. That wait would be most of the time of every commit.
async fn pause_after_first_step<T>(call: impl Future<Output = T>) -> T {
    let (mut call, mut has_waited, began) = (pin!(call), false, Instant::now());
    let first_step = poll_fn(|context| match mem::replace(&mut has_waited, true) {
        false => call.as_mut().poll(context).map(Some),
        true => Poll::Ready(None),
    });
    if let Some(outcome) = first_step.await {
        return outcome;
    }
    // A DataNode that is slow to finish a block is also slow to report the block.
    tokio::time::sleep(began.elapsed().clamp(TIME_TO_REPORT, TIME_TO_REPORT * 10)).await;
    call.await
}

pub struct HdfsReader {
    pub reader: FileReader,
    pub connection: Arc<Connection>,
    pub location: Location,
}

impl Read for HdfsReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.connection.run("read", &self.location, self.reader.read_into(buffer)).map_err(io::Error::other)
    }
}
