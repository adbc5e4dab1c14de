//! Tells each Parquet sink how its sources read times, so that a row's timestamp agrees with its partition.

use weir_core::config::{Invalid, Value};
use weir_parquet::fill::{TimeFormat, TimeRules};
use weir_wasm::chain::Chain;

use super::draft::{Draft, SinkParts, SourceParts};

/// How the chain's `event-time` reads times, if the chain has one.
pub fn time_rules(chain: &Chain) -> Option<TimeRules> {
    chain.event_time().map(|it| TimeRules { zone: it.zone, format: TimeFormat::parse(&it.format).unwrap_or_default() })
}

pub fn settle_times(sources: &[Draft<SourceParts>], sinks: &mut [Draft<SinkParts>]) {
    for sink in sinks {
        let Some(typed) = sink.part.as_ref().and_then(|part| part.plan.typed()) else { continue };
        let feeders = sources.iter().filter(|source| source.channels.iter().any(|it| sink.channels.contains(it)));
        if !typed.settle(&Vec::from_iter(feeders.filter_map(|source| time_rules(&source.part.as_ref()?.chain)))) {
            let help = format!(
                "add the line {} = …, for the times that have no offset",
                sink.keys.full_key("parquet.timeZone")
            );
            sink.keys.error("hdfs.fileType", Invalid::new("the sink's sources read times in different zones", help));
            sink.part = None;
        }
    }
}
