//! Hands what a flow finds amiss in its sources to the log, to the accounts of its tables, and to a drain's status.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, bail};
use parking_lot::Mutex;
use weir_storage::ledger::{Snapshot, backups_in, stranded_files};
use weir_storage::manifest::{Coverage, Gap, GapKind, Manifest, ManifestQueue, Stranded};
use weir_storage::store::Location;

use super::{Flow, Mode};
use crate::topology::{FlowPlan, PlannedSource};

pub struct Audit {
    pub outbox: Arc<ManifestQueue>,
    sources: Vec<SourceAudit>,
    removed_files: AtomicU64,
}

struct SourceAudit {
    /// Those that its events can reach, through durable channels too.
    tables: BTreeSet<Location>,
    /// As it was last posted.
    coverage: Mutex<Option<Arc<Coverage>>>,
    /// Since the flow started. Repeats do not count, since an operator who moves a position back asks for them.
    gaps: AtomicU64,
}

impl Audit {
    pub fn new(plan: &FlowPlan, outbox: &Arc<ManifestQueue>) -> Self {
        let of_source = |source: &PlannedSource| {
            let sinks = plan.sinks_of(source).filter(|sink| sink.state_folder().is_none());
            let tables = sinks.filter_map(|sink| Some(sink.describe().files?.root)).collect();
            SourceAudit { tables, coverage: Mutex::default(), gaps: AtomicU64::new(0) }
        };
        let sources = plan.sources.iter().map(of_source).collect();
        Self { outbox: outbox.clone(), sources, removed_files: AtomicU64::new(0) }
    }

    pub fn note_removed_file(&self, table: &Location, gap: Gap) {
        self.removed_files.fetch_add(1, Ordering::Relaxed);
        self.outbox.push(table, None, &[gap]);
    }
}

impl SourceAudit {
    /// What the ledger has when the flow first sees it is posted too, but is no news.
    fn follow(&self, coverage: Arc<Coverage>, key: &str, outbox: &ManifestQueue) {
        let mut earlier = self.coverage.lock().replace(coverage.clone());
        // A backup has replaced a ledger that was too old, and whose gaps were therefore none.
        if earlier.take_if(|earlier| earlier.gaps_found_since(&coverage) > 0).is_some() {
            self.tables.iter().for_each(|table| outbox.withdraw(table, key));
            self.gaps.store(0, Ordering::Relaxed);
        }
        let (is_first, earlier) = (earlier.is_none(), earlier.unwrap_or_default());
        if earlier.revision() == coverage.revision() {
            return;
        }
        let gaps = Vec::from_iter(coverage.gaps_since(&earlier).map(|(gap, _)| gap.clone()));
        self.tables.iter().for_each(|table| outbox.push(table, Some(coverage.account(key)), &gaps));
        if !is_first {
            self.announce(&coverage, &earlier);
        }
    }

    fn announce(&self, coverage: &Coverage, earlier: &Coverage) {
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

impl Flow {
    /// For the ledger as a writer finds it, and then after each checkpoint.
    pub(super) fn audit_sources(&self, snapshot: &Snapshot) {
        for (audit, planned) in self.audit.sources.iter().zip(&self.plan.sources) {
            let key = self.plan.ledger_key(planned);
            audit.follow(snapshot.coverage(&key), &key, &self.audit.outbox);
        }
    }

    /// For a flow that has delivered all that it could.
    pub(super) fn fail_drain_for_gaps(&self) -> Result<()> {
        if matches!(self.mode, Mode::Follow) || !self.reads_sources {
            return Ok(());
        }
        let mut files = BTreeSet::new();
        for root in self.plan.tables() {
            // The table of a sink that is left out may be out of reach.
            let found = backups_in(&self.stores, &root).and_then(|all| stranded_files(&self.stores, &root, &all));
            files.extend(found.into_iter().flatten());
        }
        let Audit { sources, removed_files, .. } = &self.audit;
        let tables = BTreeSet::from_iter(sources.iter().flat_map(|source| &source.tables));
        let mut stranded = Vec::from_iter(files.iter().map(Stranded::to_gap));
        stranded.iter().for_each(|gap| tracing::error!("{}: {gap}", self.plan.name));
        for table in &tables {
            if !stranded.is_empty() {
                let accounts = Manifest::of(&self.stores, table).read()?;
                stranded.retain(|gap| !accounts.is_acknowledged(&gap.key()));
            }
        }
        let counts = sources.iter().map(|source| &source.gaps).chain([removed_files]);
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
