//! Reports the gaps that a flow finds: to the log, to the manifests of its tables, and in the exit status of a drain.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, bail};
use parking_lot::Mutex;
use weir_storage::ledger::{Snapshot, backups_in, stranded_files};
use weir_storage::manifest::{Coverage, Gap, GapKind, Manifest, ManifestQueue, Stranded};
use weir_storage::store::Location;

use super::context::FlowContext;
use crate::topology::{FlowPlan, PlannedSource};

pub struct GapReporter {
    /// Holds the gaps until a writer adds them to the manifests.
    pub queue: Arc<ManifestQueue>,
    sources: Vec<SourceGaps>,
    /// The number of output files that were removed before they were published.
    removed_files: AtomicU64,
}

struct SourceGaps {
    /// The tables that the source's events can reach, also through durable channels.
    tables: BTreeSet<Location>,
    /// The source's coverage as it was last pushed to the queue.
    coverage: Mutex<Option<Arc<Coverage>>>,
    /// The gaps since the flow started. Repeats do not count: an operator who moves a position back asks for them.
    gaps: AtomicU64,
}

impl GapReporter {
    pub fn new(plan: &FlowPlan, queue: &Arc<ManifestQueue>) -> Self {
        let of_source = |source: &PlannedSource| {
            let sinks = plan.sinks_of(source).filter(|sink| sink.state_folder().is_none());
            let tables = sinks.filter_map(|sink| Some(sink.describe().files?.root)).collect();
            SourceGaps { tables, coverage: Mutex::default(), gaps: AtomicU64::new(0) }
        };
        let sources = plan.sources.iter().map(of_source).collect();
        Self { queue: queue.clone(), sources, removed_files: AtomicU64::new(0) }
    }

    pub fn report_removed_file(&self, table: &Location, gap: Gap) {
        self.removed_files.fetch_add(1, Ordering::Relaxed);
        self.queue.push(table, None, &[gap]);
    }

    /// Reports the sources' new gaps. Call it with the ledger as a new writer finds it, and after each checkpoint.
    pub fn report_sources(&self, plan: &FlowPlan, snapshot: &Snapshot) {
        for (source, planned) in self.sources.iter().zip(&plan.sources) {
            let key = plan.ledger_key(planned);
            source.report(snapshot.coverage(&key), &key, &self.queue);
        }
    }

    /// Fails a drain that has delivered all that it could, if the drain has found a gap or if events are stranded.
    pub fn check_drain(&self, context: &FlowContext) -> Result<()> {
        let FlowContext { plan, stores, .. } = context;
        if !context.is_drain() || !context.reads_sources {
            return Ok(());
        }
        let mut files = BTreeSet::new();
        for root in plan.tables() {
            // An error is ignored, because the table of an excluded sink may be out of reach.
            let found = backups_in(stores, &root).and_then(|all| stranded_files(stores, &root, &all));
            files.extend(found.into_iter().flatten());
        }
        let tables = BTreeSet::from_iter(self.sources.iter().flat_map(|source| &source.tables));
        let mut stranded = Vec::from_iter(files.iter().map(Stranded::to_gap));
        stranded.iter().for_each(|gap| tracing::error!("{}: {gap}", plan.name));
        for table in &tables {
            if !stranded.is_empty() {
                let manifest = Manifest::of(stores, table).read()?;
                stranded.retain(|gap| !manifest.is_acknowledged(&gap.key()));
            }
        }
        let counts = self.sources.iter().map(|source| &source.gaps).chain([&self.removed_files]);
        let found = match (counts.map(|count| count.load(Ordering::Relaxed)).sum::<u64>(), stranded.first()) {
            (0, None) => return Ok(()),
            (0, Some(first)) => format!("events are stranded in {}", first.stream),
            (1, _) => "it has found a gap".to_owned(),
            (gaps, _) => format!("it has found {gaps} gaps"),
        };
        let help = match tables.is_empty() {
            true => "the log says what is missing",
            false => "`weir verify` says what is missing, and `weir verify --acknowledge` records that you know",
        };
        bail!("the drain has delivered all that it could, but {found}\n  help: {help}")
    }
}

impl SourceGaps {
    /// The gaps that the ledger has when the flow starts are queued too, but they are neither logged nor counted.
    fn report(&self, coverage: Arc<Coverage>, key: &str, queue: &ManifestQueue) {
        let mut earlier = self.coverage.lock().replace(coverage.clone());
        // If gaps have vanished, a backup has replaced a ledger that was too old. That ledger's gaps were not real.
        if earlier.take_if(|earlier| earlier.gaps_found_since(&coverage) > 0).is_some() {
            self.tables.iter().for_each(|table| queue.withdraw(table, key));
            self.gaps.store(0, Ordering::Relaxed);
        }
        let (is_first, earlier) = (earlier.is_none(), earlier.unwrap_or_default());
        if earlier.revision() == coverage.revision() {
            return;
        }
        let gaps = Vec::from_iter(coverage.gaps_since(&earlier).map(|(gap, _)| gap.clone()));
        self.tables.iter().for_each(|table| queue.push(table, Some(coverage.to_entry(key)), &gaps));
        if !is_first {
            self.log_and_count(&coverage, &earlier);
        }
    }

    fn log_and_count(&self, coverage: &Coverage, earlier: &Coverage) {
        let mut found = coverage.gaps_found_since(earlier);
        for (gap, _) in coverage.gaps_since(earlier).filter(|(_, is_new)| *is_new) {
            if gap.kind == GapKind::Repeat {
                tracing::warn!("{}: a repeat is recorded in {gap}", gap.source);
                found -= 1;
            } else {
                tracing::error!("{}: a gap is recorded in {gap}", gap.source);
            }
        }
        self.gaps.fetch_add(found, Ordering::Relaxed);
    }
}
