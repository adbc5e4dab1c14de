//! Gives each file channel, listener and command the folder of its channel log. That is the folder that its keys name,
//! unless the log that it had before still has events or unpublished files.

use std::path::{Path, PathBuf};

use weir_storage::channel_log::Settings;

use super::record::{Kind, Record, SavedConfiguration};
use super::records::Records;
use super::{ChannelLogs, source_folder};
use crate::connector::channel::{ChannelPlan, Durable};
use crate::topology::FlowPlan;
use crate::topology::draft::{Draft, SinkParts, SourceParts};
use crate::topology::wiring::has_only_kafka_before_it;

/// A component that has a channel log, or could take one over.
struct Candidate {
    name: String,
    inputs: Vec<String>,
    sinks: Vec<String>,
    copies: Vec<PathBuf>,
}

impl ChannelLogs {
    /// Call this before the components are wired, and [`Self::keep_to`] after.
    pub(in crate::topology) fn assign(
        sources: &mut [Draft<SourceParts>],
        channels: &mut [Draft<ChannelPlan>],
        sinks: &[Draft<SinkParts>],
        state: &Path,
    ) -> Self {
        let records = Records { state: state.to_owned(), of_sources: own_folders(sources.iter()) };
        // Records that cannot be read are ignored here. They refuse a start later, but other commands still work.
        let earlier = records.read().unwrap_or_default();
        let mut logs = Self { records: Some(records), ..Self::default() };
        logs.assign_channels(channels, sources, sinks, &earlier, state);
        logs.assign_sources(sources, channels, &earlier, state);
        logs
    }

    /// Forgets the logs that no flow uses. A file channel may have become a memory queue, or an error may have left its
    /// flow out.
    pub fn keep_to(&mut self, flows: &[FlowPlan], has_errors: bool) {
        let is_in_a_flow = |record: &Record| {
            flows.iter().any(|flow| {
                flow.logs().contains(&&record.folder) || record.kind == Kind::Channel && flow.fills(&record.name)
            })
        };
        let left_out = Vec::from_iter(self.used.extract_if(.., |record| !is_in_a_flow(record)));
        self.broken.extend(left_out.into_iter().filter(|_| has_errors).map(|record| (record.kind, record.name)));
    }

    fn assign_channels(
        &mut self,
        channels: &mut [Draft<ChannelPlan>],
        sources: &[Draft<SourceParts>],
        sinks: &[Draft<SinkParts>],
        earlier: &[Record],
        state: &Path,
    ) {
        let candidate = |channel: &Draft<ChannelPlan>| {
            let name = channel.keys.name().to_owned();
            let copies = own_folders(sources.iter().filter(|source| source.channels.contains(&name)));
            Candidate { inputs: names_on(&name, sources), sinks: names_on(&name, sinks), name, copies }
        };
        let candidates = Vec::from_iter(channels.iter().map(candidate));
        for (channel, candidate) in channels.iter_mut().zip(&candidates) {
            let (own, is_queue_behind_kafka) = match &channel.part {
                Some(ChannelPlan::Queue) => (None, true),
                Some(ChannelPlan::Durable(durable)) => match durable.exit.log() {
                    Some(log) => (Some(log.clone()), durable.is_queue_behind_kafka),
                    // Other programs read a Kafka channel's topic, so a log on disk cannot replace it.
                    None => continue,
                },
                None => {
                    self.broken.push((Kind::Channel, candidate.name.clone()));
                    continue;
                }
            };
            // A new log between Kafka and the sinks would move the group's ledger, so only a log that was there before
            // is kept.
            let is_queue_for_kafka = is_queue_behind_kafka && has_only_kafka_before_it(&candidate.name, sources, sinks);
            let kept = predecessor(Kind::Channel, candidate, &candidates, earlier, state)
                .filter(|record| !is_queue_for_kafka || (own.is_none() && record.inputs == candidate.inputs));
            let usual = own.as_ref().map(|own| own.folder.clone());
            let Some(mut log) = own.or_else(|| Some(Settings::plain(&candidate.name, kept?.folder.clone()))) else {
                continue;
            };
            self.use_log(Kind::Channel, candidate, &mut log, kept, usual.is_none());
            channel.part = Some(ChannelPlan::Durable(Durable::on_disk(log, is_queue_behind_kafka && usual.is_some())));
        }
    }

    fn assign_sources(
        &mut self,
        sources: &mut [Draft<SourceParts>],
        channels: &[Draft<ChannelPlan>],
        earlier: &[Record],
        state: &Path,
    ) {
        let candidate = |source: &Draft<SourceParts>| {
            let inputs = source.part.as_ref().map(|part| part.plan.describe().reads).unwrap_or_default();
            Candidate { name: source.keys.name().to_owned(), inputs, sinks: Vec::new(), copies: Vec::new() }
        };
        let candidates = Vec::from_iter(sources.iter().map(candidate));
        for (source, candidate) in sources.iter_mut().zip(&candidates) {
            let Some(part) = &mut source.part else {
                self.broken.push((Kind::Source, candidate.name.clone()));
                continue;
            };
            let Some(log) = part.plan.log_mut() else { continue };
            // A user who gives a source a file channel has chosen the disk for its events, so the source's log goes
            // there too.
            let mut own_channels = channels.iter().filter(|it| source.channels.iter().any(|own| own == it.keys.name()));
            let in_channel = own_channels.find_map(|channel| match &channel.part {
                Some(ChannelPlan::Durable(durable)) => Some(durable.exit.log()?.folder.of_source(&candidate.name)),
                _ => None,
            });
            log.folder = in_channel.unwrap_or_else(|| source_folder(state, &candidate.name));
            let kept = predecessor(Kind::Source, candidate, &candidates, earlier, state);
            self.use_log(Kind::Source, candidate, log, kept, false);
        }
    }

    fn use_log(
        &mut self,
        kind: Kind,
        candidate: &Candidate,
        log: &mut Settings,
        kept: Option<&Record>,
        is_queue: bool,
    ) {
        let Candidate { name, inputs, sinks, copies } = candidate;
        if let Some(record) = kept.filter(|record| is_queue || record.folder != log.folder) {
            self.deferrals.push(format!(
                "{name}: it goes on with the log in {}, which it had before its name, type or folder changed. \
                 The change holds from the first start or reload that finds that log empty, as after `weir run --drain`",
                record.folder.0
            ));
            (log.folder, log.ledger_name) = (record.folder.clone(), record.ledger_name.clone());
        }
        log.position_copy = self.records.as_ref().map(|records| records.position_copy(&log.folder));
        self.used.push(Record {
            kind,
            name: name.clone(),
            folder: log.folder.clone(),
            ledger_name: log.ledger_name.clone(),
            inputs: inputs.clone(),
            sinks: sinks.clone(),
            copies: copies.clone(),
            was_left_empty: false,
            configuration: SavedConfiguration::default(),
        });
    }
}

/// The log that this component had before, if that log still has work. The component may have had another name then,
/// provided that no other component could be its successor.
fn predecessor<'a>(
    kind: Kind,
    candidate: &Candidate,
    all: &[Candidate],
    earlier: &'a [Record],
    state: &Path,
) -> Option<&'a Record> {
    let earlier = || earlier.iter().filter(|record| record.kind == kind);
    let is_new = |candidate: &Candidate| earlier().all(|record| record.name != candidate.name);
    // A channel may have been filled while it had no sink, and may now be emptied while it has no source.
    let fits = |record: &Record, Candidate { inputs, sinks, .. }: &Candidate| {
        let (has_inputs, has_sinks) = (record.inputs == *inputs, record.sinks == *sinks);
        (has_inputs && (has_sinks || record.sinks.is_empty())) || (has_sinks && !sinks.is_empty() && inputs.is_empty())
    };
    let is_renamed = |record: &&Record| {
        let successors = Vec::from_iter(all.iter().filter(|it| is_new(it) && fits(record, it)));
        all.iter().all(|it| it.name != record.name) && matches!(successors[..], [only] if only.name == candidate.name)
    };
    let own = earlier().filter(|record| record.name == candidate.name);
    own.chain(earlier().filter(is_renamed)).find(|record| record.is_likely_to_have_work(state))
}

fn own_folders<'a>(sources: impl Iterator<Item = &'a Draft<SourceParts>>) -> Vec<PathBuf> {
    sources.filter_map(|source| source.part.as_ref()?.plan.state_folder()).collect()
}

/// The sorted names of the sources or the sinks that are on this channel.
fn names_on<T>(channel: &str, components: &[Draft<T>]) -> Vec<String> {
    let on_channel = components.iter().filter(|component| component.channels.iter().any(|name| name == channel));
    let mut names = Vec::from_iter(on_channel.map(|component| component.keys.name().to_owned()));
    names.sort();
    names
}
