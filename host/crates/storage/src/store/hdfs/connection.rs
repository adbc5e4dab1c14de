//! One HDFS client on its own runtime, with a deadline on each call.
//!
//! The client never frees its own resources, nor the tasks and socket of a file that was not closed. It also does not
//! fail over when a NameNode leaves a change unanswered. So a connection that has had such trouble is retired, and new
//! work gets a new connection. When a retired connection's last file is dropped, its runtime shuts down, which ends its
//! tasks, its sockets and the renewal of its lease.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hdfs_native::{Client, HdfsError};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};

use super::explain::{Explanation, explain};
use super::site::Settings;
use super::{active, client};
use crate::store::{Kind, Location, Result, StoreError};

const MAX_LEAKS: usize = 32;

pub struct Connection {
    pub client: Client,
    /// The bytes that the connection's files have written and that no DataNode has acknowledged.
    pub bytes_in_flight: Arc<AtomicUsize>,
    /// The block size that the first file got, from the XML files or from the NameNode. Later files ask for this size.
    pub block_size: OnceLock<u64>,
    settings: Settings,
    /// The error that the NameNodes gave when the connection was made, kept until a call succeeds. A call that times
    /// out reports this error, since the client's retries may outlast the deadline and hide the cause.
    refusal: Mutex<Option<HdfsError>>,
    leaks: AtomicUsize,
    runtime: Runtime,
}

/// A Tokio runtime that shuts down without waiting for a stuck name lookup.
struct Runtime(Handle, Option<tokio::runtime::Runtime>);

impl Drop for Runtime {
    fn drop(&mut self) {
        if let Some(runtime) = self.1.take() {
            runtime.shutdown_background();
        }
    }
}

impl Connection {
    pub fn new(settings: &Settings, location: &Location) -> Result<Self> {
        let runtime = Builder::new_multi_thread().worker_threads(2).thread_name("hdfs").enable_all().build();
        let runtime = runtime.map_err(StoreError::io("connect to", location))?;
        let runtime = Runtime(runtime.handle().clone(), Some(runtime));
        let (namenodes, refusal) = runtime.0.block_on(active::first(settings));
        let client = client::build(settings, &namenodes, &runtime.0)
            .map_err(|error| explain(&error, settings).about("connect to", location))?;
        let (bytes_in_flight, block_size, leaks) = Default::default();
        let (settings, refusal) = (settings.clone(), refusal.into());
        Ok(Self { client, bytes_in_flight, block_size, settings, refusal, leaks, runtime })
    }

    pub fn handle(&self) -> &Handle {
        &self.runtime.0
    }

    pub fn retire(&self) {
        self.note_leaks(MAX_LEAKS);
    }

    /// Counts writers that were dropped in the middle of a call. Enough of them retire the connection.
    pub fn note_leaks(&self, count: usize) {
        self.leaks.fetch_add(count, Ordering::Relaxed);
    }

    pub fn is_retired(&self) -> bool {
        self.leaks.load(Ordering::Relaxed) >= MAX_LEAKS
    }

    pub fn run<T>(
        &self,
        action: &'static str,
        location: &Location,
        call: impl Future<Output = hdfs_native::Result<T>>,
    ) -> Result<T> {
        let deadline = self.settings.call_timeout;
        self.run_within(deadline, action, location, call)?.ok_or_else(|| {
            if let Some(refusal) = &*self.refusal.lock() {
                return self.explain(refusal).about(action, location);
            }
            let cause = format!("no answer within {} (hdfs.callTimeout)", humantime::format_duration(deadline));
            StoreError::new(Kind::Unreachable, action, location, cause)
        })
    }

    /// Runs a call. If the deadline passes, retires the connection and returns `None`.
    pub fn run_within<T>(
        &self,
        deadline: Duration,
        action: &'static str,
        location: &Location,
        call: impl Future<Output = hdfs_native::Result<T>>,
    ) -> Result<Option<T>> {
        // The client's futures are large, and without the box each wrapper would put more copies on the stack.
        let call = Box::pin(call);
        let call = async {
            match (call.await, self.settings.conf.login()) {
                (Err(error @ HdfsError::NoSASLMechanism), Some(login)) => Err(login.failure().await.unwrap_or(error)),
                (outcome, _) => outcome,
            }
        };
        let timed = async { tokio::time::timeout(deadline, call).await };
        // The client can panic when several DataNodes fail at once.
        match catch_unwind(AssertUnwindSafe(|| self.handle().block_on(timed))) {
            Ok(Ok(Ok(value))) => {
                self.refusal.lock().take();
                Ok(Some(value))
            }
            Ok(Ok(Err(error))) => Err(self.explain(&error).about(action, location)),
            Ok(Err(_)) => {
                self.retire();
                Ok(None)
            }
            Err(_) => {
                self.retire();
                Err(StoreError::new(Kind::Other, action, location, "the HDFS client failed"))
            }
        }
    }

    pub fn explain(&self, error: &HdfsError) -> Explanation {
        explain(error, &self.settings)
    }
}
