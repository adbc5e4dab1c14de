//! Finds the way from a source to the table, and refuses a redo that could do harm on that way.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use weir_core::event::{Epoch, Guest, Lineage, TIMESTAMP};
use weir_storage::manifest::{
    Entry, EpochRecord, ManifestContents, Reader, Redone, StretchEntry, Tally, VersionCounts, now,
};

use super::repeat::Repeat;
use super::{Epochs, Redo, RedoReport, refuse};
use crate::connector::sink::SinkPlan;
use crate::connector::source::{Missing, Rereader};
use crate::topology::{FlowPlan, PlannedSource};

pub struct Route<'a> {
    pub source: &'a PlannedSource,
    /// The version that the source's chain is now.
    pub version: Arc<Lineage>,
    /// For each of the source's channels, the sink that takes its events to the table.
    pub sinks: Vec<Option<&'a dyn SinkPlan>>,
    pub repeats: Vec<Repeat>,
    /// The sinks of the source's other tables.
    pub other_tables: Vec<String>,
}

impl<'a> Route<'a> {
    /// One route for each source that has read any of the epochs.
    pub fn all(redo: &Redo<'a>, epochs: &Epochs, contents: &ManifestContents) -> Result<Vec<Self>> {
        let names = BTreeSet::from_iter(epochs.values().filter_map(|record| Some(&record.reader()?.version.source)));
        let route = |name: &String| {
            let root = &redo.rewriter.table.root;
            let mut sources = redo.flows.iter().flat_map(|flow| flow.sources.iter().map(move |source| (flow, source)));
            let found = sources.find(|(flow, it)| it.name == *name && flow.tables_of(it).contains_key(root));
            let help = "use the configuration of the agent that has read it";
            let (flow, source) = found.with_context(|| format!("no source {name} feeds the table\n  help: {help}"))?;
            let writes_table = |sink: &&dyn SinkPlan| sink.table().is_some_and(|table| table.root == *root);
            let sink = |&channel: &usize| flow.channels[channel].ends.iter().map(|sink| &**sink).find(writes_table);
            let (sinks, version) = (source.channels.iter().map(sink).collect(), flow.version_of(source).into());
            let others =
                flow.sinks_of(source).filter_map(SinkPlan::table).filter(|it| it.root != *root && flow.feeds(&it.root));
            let other_tables = others.map(|sink| sink.name.clone()).collect();
            let mut route = Self { source, version, sinks, repeats: Vec::new(), other_tables };
            route.check(flow, epochs)?;
            if !redo.unmasks {
                route.check_protection(epochs)?;
            }
            let oldest = route.own(epochs).next().map_or(i64::MAX, |(epoch, _)| epoch.began());
            let due = contents.rewritten().iter().filter(|rewritten| rewritten.until >= oldest);
            route.repeats = due.map(|rewritten| Repeat::load(redo, &source.chain, rewritten)).collect::<Result<_>>()?;
            Ok(route)
        };
        names.into_iter().map(route).collect()
    }

    /// The epochs that this route's source has read.
    pub fn own<'e>(&self, epochs: &Epochs<'e>) -> impl Iterator<Item = (Epoch, &'e EpochRecord)> {
        let is_own = |record: &EpochRecord| record.reader().is_some_and(|it| it.version.source == self.source.name);
        epochs.iter().map(|(epoch, record)| (*epoch, *record)).filter(move |(_, record)| is_own(record))
    }

    pub fn rereader(&self) -> Result<Box<dyn Rereader + 'a>> {
        self.source.plan.rereader().with_context(|| {
            format!(
                "{}: only a kafka or a taildir source can read its input again\n  help: `weir repartition` and \
                 `weir rewrite` can mend what is in the table",
                self.source.name
            )
        })
    }

    fn check(&self, flow: &FlowPlan, epochs: &Epochs) -> Result<()> {
        let (source, name) = (self.source, &self.source.name);
        self.rereader()?;
        let sinks = Vec::from_iter(self.sinks.iter().flatten().map(|sink| sink.describe()));
        let times = || sinks.iter().filter_map(|sink| Some((&sink.name, sink.files.as_ref()?.time.as_ref()?)));
        let help = "a redo cannot know just when each event first arrived. A second -f file can change that key for this command";
        if let Some((sink, _)) = times().find(|(_, time)| time.uses_arrival) {
            refuse(&format!("{sink}: hdfs.useLocalTimeStamp would file every event under today"), help)?;
        }
        let has_time = source.plan.describe().headers.is_none_or(|headers| headers.iter().any(|it| it == TIMESTAMP));
        let names_time =
            sinks.iter().flat_map(|sink| &sink.files).any(|it| it.headers.iter().any(|it| it == TIMESTAMP));
        if let Some((guest, setting)) =
            source.chain.clock_readers(has_time, names_time || times().next().is_some()).first()
        {
            refuse(
                &format!("{guest}: with {setting}, where an event goes depends on the clock, today or at its arrival"),
                help,
            )?;
        }

        let is_shared = |(&channel, sink): (&usize, &Option<&dyn SinkPlan>)| {
            let root = |sink: &dyn SinkPlan| sink.table().map(|table| table.root.clone());
            sink.is_some_and(|own| flow.channels[channel].ends.iter().any(|other| root(&**other) != root(own)))
        };
        let is_split = self.own(epochs).any(|(_, record)| record.counts().taken < record.counts().sent);
        if (source.selector.is_balancing() && self.sinks.iter().any(Option::is_none))
            || (is_split && source.channels.iter().zip(&self.sinks).any(is_shared))
        {
            let cause = format!("{name}: other sinks have taken some of the events, and nothing says which");
            refuse(&cause, "`weir repartition` and `weir rewrite` can mend what is in the table")?;
        }
        Ok(())
    }

    fn check_protection(&self, epochs: &Epochs) -> Result<()> {
        let mut earlier = self.own(epochs).flat_map(|(_, record)| record.reader()).flat_map(|it| &it.version.guests);
        let current = self.source.chain.guests();
        let is_kept = |old: &Guest| current.iter().any(|it| it.is_protective && (it.name == old.name || it.is(old)));
        earlier.find(|guest| guest.is_protective && !is_kept(guest)).map_or(Ok(()), |guest| {
            let cause =
                format!("those events have passed the protective {}, which the chain no longer has", guest.name);
            refuse(&cause, "list it again, in a second -f file. To write the events without it, pass --unmask")
        })
    }

    /// Takes out the epochs of which the source no longer has everything. With `is_thorough`, it reads them to see.
    pub fn leave_out_missing(&self, epochs: &mut Epochs, is_thorough: bool, report: &mut RedoReport) -> Result<()> {
        let mut rereader = self.rereader()?;
        for (epoch, record) in Vec::from_iter(self.own(epochs)) {
            let known = report.missing.len();
            for stretch in record.stretches() {
                let mut found = rereader.held_until(stretch).map(drop);
                if is_thorough && found.is_ok() {
                    found = rereader.read(&[stretch], &mut |_, _| Ok(()));
                }
                report.missing.extend(found.err().map(anyhow::Error::downcast::<Missing>).transpose()?);
            }
            if report.missing.len() > known {
                report.left_out += record.counts().read;
                epochs.remove(&epoch);
            }
        }
        report.missing.sort_by(|one, other| (&one.stream, one.start).cmp(&(&other.stream, other.start)));
        report.missing.dedup_by(|next, last| {
            let continues = (&last.stream, last.end, &last.cause) == (&next.stream, next.start, &next.cause);
            last.end = if continues { next.end } else { last.end };
            continues
        });
        Ok(())
    }

    /// The entries that say that the rewrite `id` has redone this route's epochs.
    pub fn entries(&self, epochs: &Epochs, counts: &BTreeMap<Epoch, VersionCounts>, id: &str) -> Vec<Entry> {
        let (mut entries, time) = (Vec::new(), now());
        for (old, record) in self.own(epochs) {
            let (epoch, counts) = (old.redone(), counts.get(&old).copied().unwrap_or_default());
            let reader = Some(Reader {
                version: self.version.clone(),
                first: time,
                last: time,
                arrived: record.arrival(),
                open_in: None,
            });
            entries.push(Entry::Redone(Redone { epoch: old, by: id.to_owned() }));
            entries.push(Entry::Tally(Tally { epoch, id: Tally::OF_SOURCE.to_owned(), revision: 1, counts, reader }));
            let stretches = record.stretches().cloned().enumerate();
            entries.extend(stretches.map(|(number, stretch)| Entry::Stretch(StretchEntry { epoch, number, stretch })));
        }
        entries
    }
}
