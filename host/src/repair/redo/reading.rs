//! Reads a route's epochs from the source, and takes their events the way that an agent would, up to the table's files.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use weir_core::event::{Batch, DeadLetter, Epoch, Lineage, Origin, TIMESTAMP, parse_timestamp};
use weir_core::sequencer::SequenceNumber;
use weir_storage::dead_letters::LetterDraft;
use weir_storage::format::Wrapping;
use weir_storage::format::read::{Kind, Records};
use weir_storage::manifest::{EpochRecord, LineageRun, Range, VersionCounts};
use weir_storage::store::{folder_of, name_of};
use weir_wasm::chain::{ChainRun, Passed};
use weir_wasm::sandbox::with_clock_at;

use super::difference::Comparison;
use super::repeat::{Erased, RepeatRun};
use super::route::Route;
use super::{Epochs, Letters};
use crate::connector::sink::{SinkPlan, Sorted, Sorter};
use crate::repair::name::NamePattern;
use crate::repair::output::Trace;
use crate::repair::outputs::Outputs;
use crate::repair::purge::{LetterPurge, Purge};
use crate::repair::{Rewriter, pipeline};

pub enum Destination<'d, 'a> {
    Preview(&'d mut Comparison),
    /// There is a draft for each of the `letters`.
    Table {
        outputs: &'d mut Outputs<'a>,
        letters: &'d [Letters],
        drafts: &'d mut [LetterDraft],
    },
}

/// What has become of one batch of an epoch.
#[derive(Default)]
struct Made {
    rows: Vec<NewRows>,
    letters: Vec<DeadLetter>,
    counts: VersionCounts,
    expired: u64,
}

struct NewRows {
    partition: String,
    pattern: NamePattern,
    kind: Kind,
    records: Records,
    lineage: Arc<Lineage>,
    is_late: bool,
}

struct Worker<'a> {
    route: &'a Route<'a>,
    chain: &'a ChainRun<'a>,
    repeats: &'a [RepeatRun<'a>],
    /// One for each of the source's channels.
    sorters: Vec<Option<Sorter<'a>>>,
    /// One for each of the route's repeats.
    judges: Vec<LetterPurge<'a>>,
}

impl Route<'_> {
    /// Adds to the `counts` of each epoch, and returns how many events were for expired partitions.
    pub fn read(
        &self,
        rewriter: &Rewriter,
        epochs: &Epochs,
        destination: &mut Destination,
        counts: &mut BTreeMap<Epoch, VersionCounts>,
    ) -> Result<u64> {
        let (mut rereader, chain, mut expired) = (self.rereader()?, self.source.chain.start(), 0);
        let repeats = Vec::from_iter(self.repeats.iter().map(|repeat| repeat.start(rewriter)));
        let read = |send: &mut dyn FnMut(_) -> Result<()>| {
            self.own(epochs).try_for_each(|(epoch, record)| {
                rereader.read(&Vec::from_iter(record.stretches()), &mut |batch, refused| send((epoch, batch, refused)))
            })
        };
        let start_worker = || {
            let sorters = self.sinks.iter().map(|sink| sink.and_then(SinkPlan::sorter)).collect();
            let judges = self.repeats.iter().map(|repeat| repeat.judge()).collect();
            let mut worker = Worker { route: self, chain: &chain, repeats: &repeats, sorters, judges };
            move |number, (epoch, batch, refused): (Epoch, _, _)| {
                // A time that was too far ahead on arrival must not pass for a good one now.
                let arrival = epochs[&epoch].arrival().unwrap_or(epoch.began());
                Ok((epoch, with_clock_at(arrival, || worker.work(number, epoch, batch, refused))?))
            }
        };
        let mut traces = Vec::<Trace>::new();
        let write = |(epoch, made): (Epoch, Made)| {
            *counts.entry(epoch).or_default() += made.counts;
            expired += made.expired;
            rewriter.progress.inc(made.counts.read);
            let (outputs, letters, drafts) = match destination {
                Destination::Table { outputs, letters, drafts } => (outputs, letters, drafts),
                Destination::Preview(comparison) => {
                    return made
                        .rows
                        .iter()
                        .try_for_each(|it| comparison.add_new(&it.partition, &it.kind, &it.records));
                }
            };
            traces.retain(|trace| trace.epoch == Some(epoch.redone()));
            for NewRows { partition, pattern, kind, records, lineage, is_late } in made.rows {
                let known = traces.iter().position(|trace| trace.run.lineage == lineage).unwrap_or_else(|| {
                    traces.push(Trace {
                        run: run_of(lineage, epochs[&epoch]),
                        epoch: Some(epoch.redone()),
                        original: None,
                    });
                    traces.len() - 1
                });
                let late = if is_late { records.values.len() as u64 } else { 0 };
                outputs.add((&partition, &pattern, &kind), records, &traces[known], late)?;
            }
            made.letters.into_iter().try_for_each(|letter| {
                let of_sink = letters.iter().position(|it| it.own_sinks.contains(&letter.refused_by));
                let store = of_sink.or_else(|| letters.iter().position(|it| it.sources.contains(&self.source.name)));
                drafts[store.context("no flow takes its dead letters")?]
                    .add(&DeadLetter { epoch: Some(epoch.redone()), ..letter })
            })
        };
        let cancel = || repeats.iter().map(|repeat| &repeat.guests).chain([&chain]).for_each(ChainRun::cancel);
        pipeline::run(read, start_worker, write, cancel).map(|()| expired)
    }
}

/// Each file of an epoch gets the ranges of the whole epoch.
fn run_of(lineage: Arc<Lineage>, record: &EpochRecord) -> Arc<LineageRun> {
    let ranges = record.stretches().filter(|stretch| stretch.events > 0);
    let ranges =
        ranges.map(|it| Range { stream: it.stream.clone(), first: it.start, last: it.end - 1, events: it.events });
    LineageRun { lineage, events: 0, ranges: ranges.collect() }.into()
}

impl Worker<'_> {
    fn work(&mut self, number: SequenceNumber, epoch: Epoch, batch: Batch, refused: Vec<DeadLetter>) -> Result<Made> {
        let (route, read) = (self.route, (batch.len() + refused.len()) as u64);
        let mut made = Made { letters: refused, ..Made::default() };
        // The repeats are in the order of their times.
        let due = self.repeats.partition_point(|it| it.repeat.until < epoch.began());
        let mut erased = BTreeMap::new();
        for (RepeatRun { repeat, .. }, judge) in self.repeats.iter().zip(&mut self.judges).skip(due) {
            for (event, how) in repeat.erased(judge, &batch)? {
                let known = erased.entry(key_of(batch.origins()[event])).or_insert(how);
                *known = how.max(*known);
            }
        }
        let Passed { mut batches, dead_letters, dropped, .. } = self.chain.pass_chosen(&|_, _| true, number, batch)?;
        made.counts.dropped = dropped + leave_out(&mut batches, &erased);
        made.letters.extend(dead_letters);
        for mut batch in batches {
            batch.set_lineage(route.version.clone());
            let routed = route.source.selector.share(batch);
            made.counts.dropped += routed.unrouted.map_or(0, |(events, _)| events);
            for (channel, batch) in routed.batches {
                let Some(sorter) = &mut self.sorters[channel] else { continue };
                sort(sorter, &batch, epoch, &self.repeats[due..], &mut made)?;
            }
        }
        // A dead letter must not bring back what a rewrite has taken out either.
        for judge in &mut self.judges[due..] {
            for mut letter in std::mem::take(&mut made.letters) {
                match judge.apply(&mut letter)? {
                    Purge::Removed => made.counts.dropped += 1,
                    _ => made.letters.push(letter),
                }
            }
        }
        (made.counts.read, made.counts.rejected) = (read, made.letters.len() as u64);
        Ok(made)
    }
}

fn key_of(Origin { stream, offset }: Origin) -> (u32, u64) {
    (stream, offset)
}

/// Takes the erased events out of the chain's outputs, and returns their number.
fn leave_out(batches: &mut [Batch], erased: &BTreeMap<(u32, u64), Erased>) -> u64 {
    if erased.is_empty() {
        return 0;
    }
    let mut parts = BTreeMap::<_, u64>::new();
    batches.iter().flat_map(Batch::origins).for_each(|origin| *parts.entry(key_of(*origin)).or_default() += 1);
    parts.retain(|key, parts| erased.get(key).is_some_and(|how| *how == Erased::Surely || *parts == 1));
    for batch in batches {
        let kept = (0..).zip(batch.origins()).filter(|(_, origin)| !parts.contains_key(&key_of(**origin)));
        *batch = batch.select(&Vec::from_iter(kept.map(|(event, _)| event)));
    }
    parts.values().sum()
}

fn sort(sorter: &mut Sorter, batch: &Batch, epoch: Epoch, repeats: &[RepeatRun], made: &mut Made) -> Result<()> {
    let (arrival, format) = (epoch.began(), sorter.sink.format);
    let Sorted { rows, files, refused, expired } = sorter.sort(batch, arrival)?;
    made.letters.extend(refused);
    (made.expired, made.counts.dropped) = (made.expired + expired, made.counts.dropped + expired);
    let timestamps = batch.header(TIMESTAMP);
    let time = |&event: &u32| timestamps.and_then(|it| parse_timestamp(it.get(event as usize)?)).unwrap_or(arrival);
    for (key, events) in files {
        let (kind, path) = (format.kind(key.schema.as_ref()), sorter.layout.final_name(&key.bucket, arrival, "0"));
        let wrapping = if key.schema.is_some() { Wrapping::None } else { Wrapping::of(&kind, format) };
        let keys = events.iter().filter(|_| format.stores_time()).map(time).collect();
        let mut records = Records { values: wrapping.records(rows.as_ref().unwrap_or(batch), &events), keys };
        let mut lineage = batch.lineage().cloned().unwrap_or_default();
        for repeat in repeats {
            let (dropped, letters) = repeat.apply((&path, &kind), &mut records, &mut lineage)?;
            made.counts.dropped += dropped;
            made.letters.extend(letters);
        }
        made.counts.written += records.values.len() as u64;
        let (partition, pattern) = (folder_of(&path).to_owned(), NamePattern::of(name_of(&path)));
        let is_late = sorter.layout.period_end(&key.bucket).is_some_and(|end| arrival >= end);
        made.rows.push(NewRows { partition, pattern, kind, records, lineage, is_late });
    }
    Ok(())
}
