//! Flume's `hdfs` sink, for HDFS and for local folders. It delivers exactly once.
//!
//! This module only routes each event by the escapes in `hdfs.path`. The module `file` writes the files.

mod keys;
mod parquet;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use weir_core::event::Batch;
use weir_core::fault::Throttle;
use weir_storage::ledger::Writer;
use weir_storage::store::folder_of;
use weir_storage::table::TableSink;
use weir_storage::table::layout::DEFAULT_PARTITION;
use weir_storage::table::layout::route::{Route, Router};

pub use self::keys::configure;
use super::file::{FileLayout, FileSink, Rows};
use super::{Description, Files, PathTime, RetryPolicy, Sink, SinkPlan, Sorter};

/// The destination of an event that is dropped.
const EXPIRED: &str = "no file, since its partition has expired";

struct HdfsSink {
    file_sink: FileSink,
    is_local_by_default: bool,
    router: Router,
    table: Arc<TableSink>,
    extension: String,
    missing_headers: AtomicU64,
    missing_header_warning: Throttle,
    expired: AtomicU64,
}

impl HdfsSink {
    fn has_expired(&self, route: &Route) -> bool {
        route.bucket.as_ref().is_ok_and(|bucket| self.table.has_expired(folder_of(bucket)))
    }

    fn note_missing_header(&self, header: &str, events: usize) {
        self.missing_headers.fetch_add(events as u64, Ordering::Relaxed);
        if self.missing_header_warning.is_due() {
            tracing::warn!(
                "{}: events lack the header {header:?}, so in their path %{{{header}}} is empty, or {} after `name=` \
                 (help: set it in an interceptor)",
                self.file_sink.name,
                DEFAULT_PARTITION
            );
        }
    }
}

impl FileLayout for HdfsSink {
    fn route(&self, batch: &Batch, now: i64) -> Vec<Route> {
        for header in self.router.template.headers() {
            let lacking = |codes: &[u32]| codes.iter().filter(|&&code| code == 0).count();
            match batch.header(header).map_or(batch.len(), |column| lacking(column.codes())) {
                0 => {}
                events => self.note_missing_header(header, events),
            }
        }
        let mut routes = self.router.route(batch, now);
        for route in routes.extract_if(.., |route| self.has_expired(route)) {
            self.expired.fetch_add(route.events.len() as u64, Ordering::Relaxed);
        }
        for route in &routes {
            if let (Some(partitioning), Ok(bucket)) = (&self.table.partitioning, &route.bucket) {
                partitioning.note_events(folder_of(bucket), route.events.len());
            }
        }
        routes
    }

    fn period_end(&self, bucket: &str) -> Option<i64> {
        Some(self.table.partitioning.as_ref()?.period(folder_of(bucket))?.end)
    }

    fn final_name(&self, bucket: &str, name_millis: i64, serial: &str) -> String {
        format!("{bucket}.{name_millis}{serial}{}", self.extension)
    }
}

impl SinkPlan for HdfsSink {
    fn describe(&self) -> Description {
        let Router { template, clock, uses_arrival, .. } = &self.router;
        let files = Files {
            root: self.file_sink.root.clone(),
            template: template.text().to_owned(),
            headers: template.headers().to_vec(),
            time: template.time_step().map(|_| PathTime { uses_arrival: *uses_arrival, zone: clock.zone }),
            is_local_by_default: self.is_local_by_default,
        };
        let writes = self.table.path.clone();
        Description { name: self.file_sink.name.clone(), r#type: "hdfs", writes, files: Some(files) }
    }

    fn table(&self) -> Option<&Arc<TableSink>> {
        Some(&self.table)
    }

    fn sorter(&self) -> Option<Sorter<'_>> {
        Some(self.file_sink.sorter(self))
    }

    fn visibility(&self) -> Option<String> {
        Some(self.file_sink.rolling.visibility(self.table.partitioning.as_ref()?.has_periods()))
    }

    fn destinations(&self, batch: &Batch) -> Vec<Result<String, String>> {
        let routes = self.router.route(batch, chrono::Utc::now().timestamp_millis());
        let expired = Vec::from_iter(routes.iter().filter(|it| self.has_expired(it)).flat_map(|it| it.events.clone()));
        let mut destinations = self.file_sink.destinations(batch, routes);
        expired.into_iter().for_each(|event| destinations[event as usize] = Ok(EXPIRED.to_owned()));
        destinations
    }

    fn probe(&self) -> anyhow::Result<()> {
        self.file_sink.probe()
    }

    fn counters(&self) -> Vec<(String, u64)> {
        let own = [("missing-header", &self.missing_headers), ("expired", &self.expired)];
        let mut counters = Vec::from(own.map(|(name, count)| (name, count.load(Ordering::Relaxed))));
        counters.extend(self.file_sink.rows.as_ref().map(|rows| ("mismatched", rows.mismatches())));
        counters.into_iter().map(|(name, count)| (format!("{}.{name}", self.file_sink.name), count)).collect()
    }

    fn extra_fields(&self) -> Vec<(String, u64)> {
        self.file_sink.rows.as_ref().map(Rows::extra_fields).unwrap_or_default()
    }

    fn pressure(&self) -> Option<String> {
        self.file_sink.rows.as_ref()?.pressure()
    }

    fn start<'a>(&'a self, writer: &Arc<Writer>, _: Box<dyn RetryPolicy + 'a>) -> Box<dyn Sink + 'a> {
        self.file_sink.start(self, writer)
    }
}
