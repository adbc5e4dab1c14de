//! Tells each Parquet sink how its sources read times, so that a row's timestamp agrees with its partition, and
//! checks the keys that would give readers a table which they cannot trust.

use std::collections::BTreeMap;

use weir_core::config::{Invalid, Section, Value};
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

pub fn lint(sinks: &mut [Draft<SinkParts>]) {
    let value = |keys: &Section, wanted: &str| keys.entries().find(|(key, _)| *key == wanted).map(|it| it.1.to_owned());
    // For each root: the first sink that writes Parquet there, and where its columns come from.
    let mut roots = BTreeMap::new();
    for Draft { keys, part, .. } in sinks {
        let Some((table, typed)) = part.as_ref().and_then(|part| part.plan.table().zip(part.plan.typed())) else {
            continue;
        };
        let columns = ["parquet.schema", "hive.database", "hive.table"].map(|key| value(keys, key));
        let (first, its_columns) = roots.entry(table.root.clone()).or_insert((table.name.clone(), columns.clone()));
        if *its_columns != columns {
            let cause = format!("{first} writes other columns under {}, and a table has one schema", table.root);
            keys.error("hdfs.path", Invalid::new(cause, "give each table its own folder, before the first escape"));
        }
        let declared = typed.is_declared().then(|| typed.columns().ok()).flatten();
        let in_hive = table.hive.iter().flat_map(|hive| hive.partition_columns()).map(String::as_str);
        let mut taken = table.partition_columns().into_iter().chain(in_hive);
        if let Some(name) = taken.find(|it| declared.iter().any(|all| all.position(it).is_some())) {
            let cause =
                format!("{name} is both a column and a partition's column, and readers would see only the folder");
            let help =
                format!("remove the column, or give it another name and fill it with parquet.column.<name> = {name}");
            keys.error("parquet.schema", Invalid::new(cause, help));
        }
        let mapping = typed.mapping();
        if mapping.keeps_mismatches && mapping.extra.is_none() {
            let cause = "with parquet.extra = off, a value that does not fit is lost";
            keys.warn("parquet.onMismatch", Invalid::new(cause, "remove one of the two keys"));
        }
        if value(keys, "hdfs.fileSuffix").is_some_and(|suffix| !suffix.to_ascii_lowercase().contains("parq")) {
            let cause = "Parquet files get this ending, so a reader that looks for *.parquet misses them";
            keys.warn("hdfs.fileSuffix", Invalid::new(cause, "remove this key"));
        }
        if keys.has("serializer") {
            keys.warn("serializer", Invalid::new("Parquet has no serializer, so this key has no effect", "remove it"));
        }
        part.take_if(|_| keys.is_broken());
    }
}
