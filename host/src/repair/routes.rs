//! Divides a repartition's new files among passes, and remembers which new file each event is for.
//!
//! The guests are run only in the first pass. If they were run again and answered differently, an event could be
//! written twice or never.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use foldhash::HashMap;
use weir_storage::format::read::Kind;
use weir_storage::store::Permissions;

use super::name::NamePattern;
use super::original::Original;

/// The most files that one pass writes. Each open file holds a frame in memory.
const MAX_OPEN_FILES: u32 = 256;
const SCRATCH: &str = "cannot use a temporary file (help: set TMPDIR to a folder with room for 4 bytes an event)";

/// Numbers one combination of partition, name pattern, kind and permissions. Events with one target can share a file.
pub type Target = u32;
/// The indices of some records of one batch, in order, grouped by target.
pub type RecordsByTarget = BTreeMap<Target, Vec<u32>>;

/// The records of an original, from `first` to the end, whose targets are in the scratch file.
pub struct DeferredFile<'a> {
    pub original: &'a Original<'a>,
    first: u64,
    offset: u64,
    pub passes: BTreeSet<u32>,
}

#[derive(Default)]
pub struct Routes<'a> {
    kinds: Vec<&'a Kind>,
    targets: HashMap<(String, &'a NamePattern, usize, &'a Option<Permissions>), Target>,
    partitions: Vec<String>,
    pub deferred_files: Vec<DeferredFile<'a>>,
    scratch: Option<File>,
    length: u64,
}

impl<'a> Routes<'a> {
    pub fn target(&mut self, partition: String, original: &'a Original<'a>) -> Target {
        let kind = self.kinds.iter().position(|kind| **kind == original.kind).unwrap_or_else(|| {
            self.kinds.push(&original.kind);
            self.kinds.len() - 1
        });
        let key = (partition, &original.pattern, kind, &original.restriction);
        *self.targets.entry(key).or_insert_with_key(|(partition, ..)| {
            self.partitions.push(partition.clone());
            self.partitions.len() as Target - 1
        })
    }

    pub fn partition(&self, target: Target) -> &str {
        &self.partitions[target as usize]
    }

    pub fn passes(&self) -> u32 {
        (self.partitions.len() as u32).div_ceil(MAX_OPEN_FILES)
    }

    /// Takes the targets of a whole batch, which follows `before` records of the original. Returns those that belong to
    /// the first pass, and saves the others for later passes.
    pub fn defer(
        &mut self,
        original: &'a Original<'a>,
        before: u64,
        mut by_target: RecordsByTarget,
    ) -> Result<RecordsByTarget> {
        if self.passes() <= 1 {
            return Ok(by_target);
        }
        let mut targets = vec![[0; size_of::<Target>()]; by_target.values().map(Vec::len).sum()];
        for (target, records) in &by_target {
            records.iter().for_each(|&record| targets[record as usize] = target.to_le_bytes());
        }
        let begun = self.deferred_files.pop_if(|deferred| deferred.original.file.path == original.file.path);
        let mut deferred =
            begun.unwrap_or(DeferredFile { original, first: before, offset: self.length, passes: BTreeSet::new() });
        deferred.passes.extend(by_target.split_off(&MAX_OPEN_FILES).keys().map(|target| target / MAX_OPEN_FILES));
        self.deferred_files.push(deferred);
        let scratch = match &mut self.scratch {
            Some(scratch) => scratch,
            none => none.insert(tempfile::tempfile().context(SCRATCH)?),
        };
        scratch.write_all_at(targets.as_flattened(), self.length).context(SCRATCH)?;
        self.length += targets.as_flattened().len() as u64;
        Ok(by_target)
    }

    /// The targets in a later pass of the `count` records that follow `before`. Batches need not end where they did in
    /// the first pass.
    pub fn read_deferred(
        &self,
        deferred: &DeferredFile,
        pass: u32,
        before: u64,
        count: u64,
    ) -> Result<RecordsByTarget> {
        // A file may have grown since the first pass. It is refused once it has been read to its end.
        let wanted = before.max(deferred.first)..(before + count).min(deferred.original.records);
        let mut targets = vec![[0; size_of::<Target>()]; wanted.end.saturating_sub(wanted.start) as usize];
        let offset = deferred.offset + (wanted.start - deferred.first) * size_of::<Target>() as u64;
        let scratch = self.scratch.as_ref().expect("a deferred file is in the scratch file");
        scratch.read_exact_at(targets.as_flattened_mut(), offset).context(SCRATCH)?;
        let mut by_target = RecordsByTarget::new();
        for (record, target) in wanted.zip(targets.into_iter().map(Target::from_le_bytes)) {
            if target / MAX_OPEN_FILES == pass {
                by_target.entry(target).or_default().push((record - before) as u32);
            }
        }
        Ok(by_target)
    }
}
