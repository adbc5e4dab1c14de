//! Finds the events whose topic header only says where they were read. Obeying that header would send the events round
//! in a loop.
//!
//! Within an agent, an event's stream names the partition that the event came from. An event that leaves the agent with
//! its headers, in Flume's format, carries its origin in the header `weir.origin`.

use std::borrow::Cow;
use std::sync::OnceLock;

use anyhow::Result;
use weir_core::event::{Batch, Column};

use super::producer;
use crate::connector::protocol::kafka::Client;
use crate::connector::source::kafka::{Cluster, Kafka as Source};

/// The header's value is `<topic>@<cluster id>`.
const ORIGIN: &str = "weir.origin";

#[derive(Default)]
pub struct Origins {
    /// The agent's Kafka sources and channels, each with its cluster's id once the id has been needed.
    sources: OnceLock<Vec<(Source, OnceLock<String>)>>,
    own_cluster: OnceLock<String>,
}

impl Origins {
    pub fn learn(&self, sources: &[Source]) {
        self.sources.get_or_init(|| sources.iter().map(|source| (source.clone(), OnceLock::new())).collect());
    }

    /// Returns, for each event, whether `header` names the topic that the event came from, in the cluster of `client`.
    pub fn returning(&self, batch: &Batch, header: &Column, client: &Client) -> Result<Vec<bool>> {
        let own_cluster = || cached(&self.own_cluster, || producer::cluster_id(client));
        let marks = batch.header(ORIGIN);
        let is_returning = |event: usize| {
            let Some(topic) = header.get(event).and_then(|it| str::from_utf8(it).ok()) else { return Ok(false) };
            let mark = marks.and_then(|marks| marks.get(event)?.strip_prefix(topic.as_bytes())?.strip_prefix(b"@"));
            if let Some(cluster) = mark
                && cluster == own_cluster()?.as_bytes()
            {
                return Ok(true);
            }
            if topic_of(batch, event) != Some(topic) {
                return Ok(false);
            }
            // A file channel may hold events of a source that has since been removed.
            let Some((source, cluster)) = self.source_of(batch, topic) else { return Ok(true) };
            anyhow::Ok(client.shares_a_broker_with(&source.client) || cluster_of(source, cluster)? == own_cluster()?)
        };
        let (mut returning, mut previous) = (Vec::<bool>::with_capacity(batch.len()), None);
        for (event, origin) in batch.origins().iter().enumerate() {
            let kind = (origin.stream, header.codes()[event], marks.map(|marks| marks.codes()[event]));
            let is_like_previous = previous.replace(kind) == Some(kind);
            returning.push(if is_like_previous { returning[event - 1] } else { is_returning(event)? });
        }
        Ok(returning)
    }

    /// Like `returning`, for samples, which come from no partition. No broker is asked.
    pub fn returning_samples(&self, header: &Column, client: &Client) -> Vec<bool> {
        let is_read_here = |topic: &[u8]| {
            let topic = String::from_utf8_lossy(topic);
            self.sources().any(|(source, _)| source.reads(&topic) && client.shares_a_broker_with(&source.client))
        };
        (0..header.codes().len()).map(|event| header.get(event).is_some_and(is_read_here)).collect()
    }

    /// Sets the origin header on each event that still has the topic header that its source set.
    pub fn mark<'a>(&self, batch: &'a Batch) -> Result<Cow<'a, Batch>> {
        let (mut marked, mut first) = (Cow::Borrowed(batch), 0);
        for run in batch.origins().chunk_by(|one, next| one.stream == next.stream) {
            let events = first..first + run.len();
            first = events.end;
            let Some(topic) = topic_of(batch, events.start) else { continue };
            let Some((source, cluster)) = self.source_of(batch, topic) else { continue };
            let Some(header) = source.topic_header().and_then(|name| batch.header(name)) else { continue };
            let mark = format!("{topic}@{}", cluster_of(source, cluster)?);
            for event in events.filter(|&event| header.get(event) == Some(topic.as_bytes())) {
                marked.to_mut().header_mut(ORIGIN).set(event, &mark);
            }
        }
        Ok(marked)
    }

    fn sources(&self) -> impl Iterator<Item = &(Source, OnceLock<String>)> {
        self.sources.get().into_iter().flatten()
    }

    /// Prefers the batch's own source, because two sources may read topics of one name in different clusters.
    fn source_of(&self, batch: &Batch, topic: &str) -> Option<&(Source, OnceLock<String>)> {
        let name = batch.lineage().map(|lineage| &lineage.source);
        self.sources().filter(|(source, _)| source.reads(topic)).min_by_key(|(source, _)| Some(&source.name) != name)
    }
}

/// Returns the event's source topic, if the event's stream is a partition such as `logs-3`.
fn topic_of(batch: &Batch, event: usize) -> Option<&str> {
    let (topic, number) = batch.stream(batch.origins()[event]).rsplit_once('-')?;
    number.parse::<u32>().ok().map(|_| topic)
}

fn cluster_of<'a>(source: &Source, id: &'a OnceLock<String>) -> Result<&'a str> {
    cached(id, || Ok(Cluster::of(source).id_if_any()?.unwrap_or_default()))
}

fn cached(cell: &OnceLock<String>, ask: impl FnOnce() -> Result<String>) -> Result<&str> {
    match cell.get() {
        Some(id) => Ok(id),
        None => ask().map(|id| cell.get_or_init(|| id).as_str()),
    }
}
