//! A flow as it is planned: its sources, channels and sinks, and the routes between them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use weir_core::event::{Batch, Lineage};
use weir_core::fault::Fatal;
use weir_storage::channel_log::Folder;
use weir_storage::store::{Hdfs, HdfsOptions, Location, Stores};
use weir_wasm::chain::Chain;
use weir_wasm::sandbox::digest;

use super::selector::Selector;
use crate::connector::component::Context;
use crate::connector::sink::SinkPlan;
use crate::connector::source::{self, SourcePlan};

/// The sources, channels and sinks that memory channels join. They share one ledger and take checkpoints together.
pub struct FlowPlan {
    /// Such as `r1 -> c1 -> k1`.
    pub name: String,
    /// There is at least one source.
    pub sources: Vec<PlannedSource>,
    pub channels: Vec<PlannedChannel>,
    pub sinks: Vec<PlannedSink>,
    pub checkpoint_interval: Duration,
    /// The checkpoint interval, if a key sets it.
    pub(super) chosen_interval: Option<Duration>,
    /// The agent's state folder.
    pub state_folder: PathBuf,
    /// The roots of the tables of all the agent's flows.
    pub agents_tables: Vec<Location>,
    /// The flow runs only to deliver what waits in channel logs on this host's disk, and takes in nothing new.
    pub reads_only_logs: bool,
    /// The flow reads only a part of its topics, so it cannot tell that a partition is complete.
    pub is_backfill: bool,
}

pub struct PlannedSource {
    pub name: String,
    /// The source's name in the ledger, which stays when the source is renamed.
    pub ledger_name: String,
    pub plan: Box<dyn SourcePlan>,
    pub chain: Chain,
    pub selector: Selector,
    /// Indices into the flow's channels, at least one, in the selector's order.
    pub channels: Vec<usize>,
    /// The source reads a durable channel that this agent also fills, so its events were already counted as read.
    pub is_relay: bool,
    /// The value of the source's key `deadLetters.dir`.
    pub dead_letter_folder: Option<Location>,
}

pub struct PlannedChannel {
    pub name: String,
    pub role: Role,
    /// No selector requires this channel, so the flow goes on when the channel cannot take events.
    pub is_optional: bool,
    /// Flume's key `capacity`. Weir only reports it, in Flume's metrics.
    pub nominal_capacity: u64,
    /// The groups take batches in turn. Each group lists indices into the flow's sinks, by priority, and the first sink
    /// that works takes the batch. A sink that has no failover is a group of one.
    pub failover_groups: Vec<Vec<usize>>,
    /// The sinks that finally get the channel's events in this agent. Behind a durable channel they are in another
    /// flow.
    pub ends: Vec<Arc<dyn SinkPlan>>,
}

/// What a configured channel is to one flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A memory channel.
    Queue,
    /// A file channel that needs no disk, since Kafka already holds its events.
    QueueForDisk,
    /// The side of a durable channel that events enter. The flow has a sink with the channel's name.
    Entrance,
    /// The side of a durable channel that events leave. It is the flow's only source.
    Exit,
}

pub struct PlannedSink {
    pub name: String,
    pub plan: Arc<dyn SinkPlan>,
    /// The folder under which the sink writes files, if it writes any.
    pub root: Option<Location>,
    /// The longest time that the sink is left out after a failure, before it is tried again.
    pub max_backoff: Duration,
    /// The sink fills a durable channel that this agent also empties, so its events do not count as written yet.
    pub is_relay: bool,
}

/// Where one event would go: the start of each file's name, or a topic or a URL. The second part is the name of the
/// first sink that would refuse the event, with its reason.
pub type Destinations = (Vec<String>, Option<(String, String)>);

impl PlannedSource {
    /// The lineage with which the source's events start.
    pub fn lineage(&self) -> Lineage {
        Lineage { source: self.name.clone(), is_transient: !self.plan.replays(), ..Lineage::default() }
    }
}

impl PlannedChannel {
    pub fn sinks(&self) -> impl Iterator<Item = usize> {
        self.failover_groups.iter().flatten().copied()
    }
}

impl PlannedSink {
    /// The root of the sink's table. The folder of a file channel is no table.
    pub fn table(&self) -> Option<&Location> {
        self.root.as_ref().filter(|_| self.plan.state_folder().is_none())
    }
}

impl FlowPlan {
    pub fn tables(&self) -> Vec<Location> {
        Vec::from_iter(BTreeSet::from_iter(self.sinks.iter().filter_map(|sink| sink.table().cloned())))
    }

    /// Fails if a schema would break its table's readers. A table that is out of reach is checked when the flow runs.
    pub fn check_schemas(&self) -> anyhow::Result<()> {
        let mut errors = self.sinks.iter().filter_map(|sink| sink.plan.typed()?.schema().err());
        errors.find(anyhow::Error::is::<Fatal>).map_or(Ok(()), Err)
    }

    /// Whether this plan's Parquet sinks make the same rows as those of `next`, which has the same keys.
    pub fn makes_rows_like(&self, next: &Self) -> bool {
        let mut pairs =
            self.sinks.iter().zip(&next.sinks).filter_map(|(it, next)| it.plan.typed().zip(next.plan.typed()));
        pairs.all(|(typed, next)| typed.makes_rows_like(next))
    }

    pub fn open_sinks(&self) -> anyhow::Result<()> {
        self.check_schemas()?;
        self.sinks.iter().try_for_each(|sink| sink.plan.open())
    }

    pub fn stores(&self, context: &Context) -> Stores {
        let ends = self.channels.iter().flat_map(|channel| &channel.ends);
        let options = ends.filter_map(|sink| Some(sink.table()?.hdfs_options.clone()));
        Stores::new(Hdfs::new(context.hadoop.clone(), &options.reduce(HdfsOptions::merge).unwrap_or_default()))
    }

    /// The sinks that a source's events can reach, through durable channels too.
    pub fn sinks_of(&self, source: &PlannedSource) -> impl Iterator<Item = &dyn SinkPlan> {
        source.channels.iter().flat_map(|&channel| &self.channels[channel].ends).map(|sink| &**sink)
    }

    /// The tables in which a source's events keep their lineage, each with the source's channels that lead there. A
    /// file channel passes lineage on, and a Kafka channel does not.
    pub fn tables_of(&self, source: &PlannedSource) -> BTreeMap<Location, Vec<usize>> {
        let mut tables = BTreeMap::<_, Vec<_>>::new();
        for &index in &source.channels {
            let channel = &self.channels[index];
            if channel.role != Role::Entrance || channel.sinks().all(|sink| self.sinks[sink].root.is_some()) {
                let roots = BTreeSet::from_iter(channel.ends.iter().filter_map(|sink| Some(&sink.table()?.root)));
                roots.into_iter().for_each(|root| tables.entry(root.clone()).or_default().push(index));
            }
        }
        tables
    }

    /// Whether any of the flow's events keep their lineage up to the table with this root.
    pub fn feeds(&self, root: &Location) -> bool {
        self.sources.iter().any(|source| self.tables_of(source).contains_key(root))
    }

    /// What the digests of a source's settings are salted with. All agents that write a table must find the same salt,
    /// however they spell the table's file system.
    pub fn salt_of(&self, source: &PlannedSource) -> String {
        self.tables_of(source).keys().map(Location::path).min().unwrap_or_default().to_owned()
    }

    /// The version of the source's chain that runs now.
    pub fn version_of(&self, source: &PlannedSource) -> Lineage {
        let salt = self.salt_of(source);
        Lineage { guests: source.chain.guests().iter().map(|guest| guest.salted(&salt)).collect(), ..source.lineage() }
    }

    /// Every place that each event can reach, and the first sink that would refuse it.
    pub fn destinations(&self, source: &PlannedSource, batch: &Batch) -> Vec<Destinations> {
        let mut all = vec![Destinations::default(); batch.len()];
        for (&channel, events) in source.channels.iter().zip(source.selector.reach(batch)) {
            for sink in &self.channels[channel].ends {
                let (name, destinations) = (sink.describe().name, sink.destinations(batch));
                for &event in &events {
                    let (paths, refusal) = &mut all[event as usize];
                    match destinations[event as usize].clone() {
                        Ok(path) => paths.push(path),
                        Err(reason) => _ = refusal.get_or_insert_with(|| (name.clone(), reason)),
                    }
                }
            }
        }
        all
    }

    /// [`Self::destinations`], in the form that a trial of the source's interceptors takes.
    pub fn trial_destinations(&self, source: &PlannedSource, batch: &Batch) -> Vec<Result<Vec<String>, String>> {
        let all = self.destinations(source, batch).into_iter();
        all.map(|(paths, refusal)| refusal.map_or(Ok(paths), |(sink, why)| Err(format!("{sink}: {why}")))).collect()
    }

    /// A digest of what a source reads, and of the routes that its events can take. Two versions of a chain are
    /// compared only if they ran with equal digests.
    pub fn route_of(&self, source: &PlannedSource) -> String {
        let source::Description { reads, headers, .. } = source.plan.describe();
        let channels = Vec::from_iter(source.channels.iter().map(|&channel| self.channels[channel].name.as_str()));
        let paths = self.sinks_of(source).map(SinkPlan::describe).map(|it| (it.writes, it.files.map(|it| it.template)));
        let route = serde_json::json!([reads, headers, source.selector.describe(&channels), Vec::from_iter(paths)]);
        digest(route.to_string().as_bytes())
    }

    /// The durable channel that this flow reads, if it reads one.
    pub fn exit(&self) -> Option<&str> {
        self.channels.iter().find(|channel| channel.role == Role::Exit).map(|channel| channel.name.as_str())
    }

    pub fn fills(&self, durable_channel: &str) -> bool {
        self.channels.iter().any(|channel| channel.role == Role::Entrance && channel.name == durable_channel)
    }

    /// Two plans with equal keys can have different folders, because a channel moves only once it is empty.
    pub fn has_folders_of(&self, other: &Self) -> bool {
        self.logs() == other.logs() && self.sinks.iter().map(|it| &it.root).eq(other.sinks.iter().map(|it| &it.root))
    }

    /// The folders of the channel logs that the flow's sources read.
    pub fn logs(&self) -> Vec<&Folder> {
        self.sources.iter().filter_map(|source| Some(&source.plan.log()?.folder)).collect()
    }

    pub fn channel_of(&self, sink: usize) -> &PlannedChannel {
        &self.channels[self.channel_index_of(sink)]
    }

    pub fn channel_index_of(&self, sink: usize) -> usize {
        self.channels.iter().position(|channel| channel.sinks().any(|it| it == sink)).expect("every sink has a channel")
    }
}
