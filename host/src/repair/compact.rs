//! `weir compact`: merges the small files of each partition. With a conversion, it also rewrites every file that is
//! of another kind, however large.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use foldhash::HashMap;
use serde::Serialize;
use weir_storage::manifest::{FileEntry, ManifestContents};
use weir_storage::store::{folder_of, in_parallel};
use weir_storage::table::File;

use super::draft::{Changes, Draft};
use super::name::NamePattern;
use super::original::{LeftAlone, Original};
use super::output::{Output, Trace};
use super::{Rewriter, UNCHANGED, by_partition};

const COMMAND: &str = "compact";

pub struct Compaction {
    pub mixes_prefixes: bool,
    pub applies: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Compacted {
    pub partitions: Vec<Merged>,
    pub left_alone: Vec<LeftAlone>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Merged {
    pub partition: String,
    pub events: u64,
    pub old_files: u64,
    pub old_bytes: u64,
    /// An estimate, if nothing was written.
    pub new_files: u64,
    /// The values that a conversion keeps only in `extra`, because they do not fit their columns.
    pub mismatched: u64,
}

impl Compaction {
    /// `files` must be sorted by partition. After an error, `report` has what was done before it.
    pub fn run(
        &self,
        rewriter: &Rewriter,
        files: &[File],
        contents: &ManifestContents,
        report: &mut Compacted,
    ) -> Result<()> {
        let (converts, is_small) = (rewriter.conversion.is_some(), |length| length < rewriter.size / 2);
        let chosen = Vec::from_iter(files.iter().filter(|file| converts || is_small(file.length)).cloned());
        let chosen =
            Vec::from_iter(by_partition(&chosen).filter(|files| converts || files.len() > 1).flatten().cloned());
        for round in rewriter.rounds(&chosen) {
            rewriter.show_progress("reading", round.iter().map(|file| file.length).sum());
            let surveyed = in_parallel(round, |file| rewriter.survey(file, contents, |_, _| Ok(())));
            let mut originals = Vec::new();
            for found in surveyed {
                match found.context(UNCHANGED)? {
                    Ok(original) => originals.push(original),
                    Err(file) => report.left_alone.push(file),
                }
            }
            originals.retain(|original| original.is_converted || is_small(original.file.length));
            originals.sort_by(|one, other| order(one).cmp(&order(other)));
            report.partitions.extend(self.commit(rewriter, &self.groups(&originals))?);
        }
        Ok(())
    }

    /// Groups the files that can be merged with each other.
    fn groups<'a>(&self, originals: &'a [Original<'a>]) -> Vec<Vec<&'a Original<'a>>> {
        let mut groups: Vec<Vec<&Original>> = Vec::new();
        let mut by_name: HashMap<_, Vec<usize>> = HashMap::default();
        for original in originals {
            let NamePattern { prefix, extension } = &original.pattern;
            let prefix = (!self.mixes_prefixes).then_some(prefix);
            let key = (folder_of(&original.file.path), prefix, extension, &original.restriction);
            let named_alike = by_name.entry(key).or_default();
            match named_alike.iter().find(|&&group| groups[group][0].kind == original.kind) {
                Some(&group) => groups[group].push(original),
                None => {
                    named_alike.push(groups.len());
                    groups.push(vec![original]);
                }
            }
        }
        groups.into_iter().flat_map(apart_by_version).filter(|group| group.len() > 1 || group[0].is_converted).collect()
    }

    fn commit<'a>(&self, rewriter: &Rewriter, groups: &[Vec<&'a Original<'a>>]) -> Result<Vec<Merged>> {
        let mut summaries: Vec<Merged> = Vec::new();
        for group in groups {
            let partition = folder_of(&group[0].file.path);
            let known = summaries.pop_if(|last| last.partition == partition);
            let mut summary = known.unwrap_or_else(|| Merged { partition: partition.to_owned(), ..Merged::default() });
            let bytes: u64 = group.iter().map(|original| original.file.length).sum();
            summary.events += group.iter().map(|original| original.file.events).sum::<u64>();
            summary.old_files += group.len() as u64;
            summary.old_bytes += bytes;
            summary.mismatched += group.iter().map(|original| original.mismatches).sum::<u64>();
            summary.new_files += bytes.div_ceil(rewriter.size);
            summaries.push(summary);
        }
        if !self.applies || groups.is_empty() {
            return Ok(summaries);
        }
        rewriter.conversion.as_ref().and(rewriter.sink.typed.as_ref()).map_or(Ok(()), |typed| typed.record())?;
        rewriter.show_progress("merging", summaries.iter().map(|summary| summary.old_bytes).sum());
        let (draft, mut new) = (Draft::begin(rewriter, COMMAND)?, Vec::new());
        for merged in in_parallel(groups, |group| self.merge(&draft, group)) {
            new.extend(merged.context(UNCHANGED)?);
        }
        for summary in &mut summaries {
            summary.new_files = new.iter().filter(|file| file.partition() == summary.partition).count() as u64;
        }
        let old = groups.iter().flatten().map(|original| original.file.clone());
        draft.commit(Changes { old: old.collect(), new, ..Changes::default() }).map(|()| summaries)
    }

    /// Only a conversion splits an original, so other new files' manifest entries are exact sums of old entries.
    fn merge<'a>(&self, draft: &Draft, group: &[&'a Original<'a>]) -> Result<Vec<FileEntry>> {
        let (mut pattern, partition) = (group[0].pattern.clone(), folder_of(&group[0].file.path));
        if group.iter().any(|original| original.pattern != pattern) {
            pattern.prefix = NamePattern::PLAIN_PREFIX.to_owned();
        }
        let (mut closed, mut open) = (Vec::new(), None::<Output>);
        for &original in group.iter().filter(|original| original.records > 0) {
            let (mut late, mut is_first) = (original.entry.map_or(0, |entry| entry.late), true);
            draft.rewriter.read_again(original, |piece| {
                // Nothing tells how large a file will be in another format, so a conversion checks the size as it goes.
                let coming = if original.is_converted { Some(0) } else { is_first.then_some(original.file.length) };
                if let Some((output, more)) = open.as_mut().zip(coming)
                    && output.exceeds(draft.rewriter.size, more)?
                {
                    closed.extend(open.take().map(|full| full.close()?.finish(draft, &[])).transpose()?);
                }
                let output = match &mut open {
                    Some(output) => output,
                    none => none.insert(Output::create(draft, partition, &pattern, &original.kind)?),
                };
                let mut count = |run, epoch, events: u64| {
                    output.count(&Trace { run, epoch, original: Some(original) }, events, late.min(events));
                    late -= late.min(events);
                };
                match original.entry.filter(|_| original.records != original.file.events) {
                    Some(entry) if is_first => {
                        entry.traced_rows().into_iter().for_each(|it| count(it.run, it.epoch, it.events))
                    }
                    Some(_) => {}
                    None => count(piece.run, piece.epoch, piece.records.values.len() as u64),
                }
                is_first = false;
                output.append(draft, piece.records)
            })?;
        }
        closed.extend(open.map(|output| output.close()?.finish(draft, &[])).transpose()?);
        Ok(closed)
    }
}

/// A file in which an event has several lines can only be replaced whole. So a redo could not take one version's
/// events out of it.
fn apart_by_version<'a>(mut group: Vec<&'a Original<'a>>) -> Vec<Vec<&'a Original<'a>>> {
    if group.iter().all(|original| original.records == original.file.events) {
        return vec![group];
    }
    let versions = |original: &&'a Original| {
        let traced = original.entry.into_iter().filter(|entry| entry.epochs().next().is_some());
        BTreeSet::from_iter(traced.flat_map(|entry| &entry.lineage_runs).map(|run| &run.lineage))
    };
    group.sort_by_key(versions);
    group.chunk_by(|one, next| versions(one) == versions(next)).map(Vec::from).collect()
}

fn order<'a>(original: &'a Original) -> (&'a str, &'a str) {
    (folder_of(&original.file.path), &original.file.path)
}
