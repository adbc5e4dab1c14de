//! Lints: faults in a configuration that show only when components are compared.

use std::path::Path;

use weir_core::config::{Invalid, Section};
use weir_storage::store::Location;
use weir_wasm::chain::Chain;

use super::draft::{Draft, SinkParts, SourceParts};
use crate::connector::sink::{Files, SinkPlan};
use crate::connector::source::{SourcePlan, Watched};

pub fn refuse_shared_state(sources: &mut [Draft<SourceParts>]) {
    let mut users = std::collections::HashMap::new();
    for source in sources {
        let Some(folder) = source.part.as_ref().and_then(|part| part.plan.state_folder()) else { continue };
        if let Some(other) = users.insert(folder, source.keys.name().to_owned()) {
            let (key, kind) =
                if source.keys.has("spoolDir") { ("trackerDir", "folder") } else { ("positionFile", "file") };
            let cause = format!("the source {other} uses the same {kind}");
            source.keys.error(key, Invalid::new(cause, format!("give each source a {key} of its own")));
            source.part = None;
        }
    }
}

pub fn refuse_shared_ports(sources: &mut [Draft<SourceParts>]) {
    for index in 0..sources.len() {
        let Some(cause) = sources[..index].iter().find_map(|earlier| port_clash(earlier, &sources[index])) else {
            continue;
        };
        let source = &mut sources[index];
        let key = if source.keys.has("ports") { "ports" } else { "port" };
        source.keys.error(key, Invalid::new(cause, "give each source a port of its own"));
        source.part = None;
    }
}

fn port_clash(earlier: &Draft<SourceParts>, later: &Draft<SourceParts>) -> Option<String> {
    let (taken, wanted) = (earlier.part.as_ref()?.plan.bindings(), later.part.as_ref()?.plan.bindings());
    let binding = taken.iter().find(|taken| wanted.iter().any(|it| it.clashes_with(taken)))?;
    Some(format!("the source {} already listens on {binding}", earlier.keys.name()))
}

/// Warns of a sink whose files the agent may read again, and so write again without end.
pub fn on_watched_folder(source: &Draft<SourceParts>, sink: &mut Draft<SinkParts>) {
    let (Some(reader), Some(writer)) = (&source.part, &sink.part) else { return };
    let Some(Watched { folder, .. }) = reader.plan.folders().into_iter().find(|it| writes_in(&*writer.plan, it)) else {
        return;
    };
    let (name, folder) = (source.keys.name(), folder.display());
    let cause = format!("the source {name} reads files in {folder}, so those of this sink may come back as events");
    let help = format!("write to another folder, or make sure that the pattern of {name} leaves their names out");
    let key = if sink.keys.has("hdfs.path") { "hdfs.path" } else { "sink.directory" };
    sink.keys.warn(key, Invalid::new(cause, help));
}

/// Symbolic links are not followed, because a lint does not look at the disk.
fn writes_in(sink: &dyn SinkPlan, watched: &Watched) -> bool {
    let Some(Files { root, .. }) = sink.describe().files.filter(|files| files.root.is_local()) else { return false };
    let folder = Location::local(watched.folder);
    let (root, folder) = (Path::new(root.path()), Path::new(folder.path()));
    match folder.strip_prefix(root).map(Path::to_string_lossy) {
        Ok(below) if watched.is_recursive => sink.table().is_some_and(|table| table.shape.leads_to_partitions(&below)),
        Ok(below) => sink.table().is_some_and(|table| table.shape.is_partition(&below)),
        Err(_) => watched.is_recursive && root.starts_with(folder),
    }
}

/// Warns of a path whose escapes will not show what its author expects.
pub fn on_path(source: &Draft<SourceParts>, sink: &mut Draft<SinkParts>) {
    let (Some(SourceParts { plan, chain, .. }), Some(path)) =
        (&source.part, sink.part.as_ref().and_then(|it| it.plan.describe().files))
    else {
        return;
    };
    if !sink.channels.iter().any(|channel| source.channels.contains(channel)) {
        return;
    }
    let (name, time) = (source.keys.name(), path.time.filter(|time| !time.uses_arrival));
    if let Some((time, guest)) = time.zip(chain.event_time()).filter(|(time, guest)| !time.zone.agrees_with(guest.zone))
    {
        let cause =
            format!("time escapes use {}, while {} dates events in {}", time.zone, guest.interceptor, guest.zone);
        sink.keys.warn("hdfs.timeZone", Invalid::new(cause, format!("set it to {}", guest.zone)));
    }
    let Some(given) = headers_after(&**plan, chain) else { return };
    on_headers(name, &given, &path, "add an event-time interceptor", "add an interceptor that sets it", &mut sink.keys);
}

/// All the headers that events can have after the chain. `None` if the source or a guest may set any header.
fn headers_after(source: &dyn SourcePlan, chain: &Chain) -> Option<Vec<String>> {
    Some([source.describe().headers?, chain.headers()?].concat())
}

/// The headers that the paths of these channels' sinks use, and that the source is not known to set.
pub fn needed_headers(source: Option<&dyn SourcePlan>, channels: &[String], sinks: &[Draft<SinkParts>]) -> Vec<String> {
    let fed = sinks.iter().filter(|sink| sink.channels.iter().any(|channel| channels.contains(channel)));
    let paths = fed.filter_map(|sink| sink.part.as_ref()?.plan.describe().files);
    let given = source.and_then(|source| source.describe().headers).unwrap_or_default();
    // A Kafka source sets these headers, beside any that its records bring.
    let of_kafka = |header: &String| {
        source.is_some_and(|it| it.as_kafka().is_some())
            && ["topic", "partition", "key", "timestamp"].contains(&&**header)
    };
    let used = |path: Files| {
        let of_time = path.time.filter(|time| !time.uses_arrival).map(|_| weir_core::event::TIMESTAMP.to_owned());
        path.headers.into_iter().chain(of_time)
    };
    paths.flat_map(used).filter(|header| !given.contains(header) && !of_kafka(header)).collect()
}

/// Warns of a path that uses a header which events lack. `given` are all the headers that the events of the component
/// `name` have. `for_time` is the help for a missing timestamp, and `for_others` is the help for any other header.
pub fn on_headers(name: &str, given: &[String], path: &Files, for_time: &str, for_others: &str, keys: &mut Section) {
    if path.time.is_some_and(|time| !time.uses_arrival)
        && !given.iter().any(|header| header == weir_core::event::TIMESTAMP)
    {
        let cause =
            format!("it has time escapes and events of {name} have no timestamp, so all go to the dead letters");
        keys.warn("hdfs.path", Invalid::new(cause, format!("{for_time}, or set hdfs.useLocalTimeStamp = true")));
    }
    for header in path.headers.iter().filter(|header| !given.contains(header)) {
        let cause =
            format!("events of {name} have no header {header:?}, and nothing sets it, so %{{{header}}} has no value");
        keys.warn("hdfs.path", Invalid::new(cause, for_others));
    }
}

pub fn on_selector(source: &mut Draft<SourceParts>) {
    let Some(SourceParts { plan, chain, selector, .. }) = &source.part else { return };
    let Some(given) = headers_after(&**plan, chain) else { return };
    if let Some(header) = selector.header().filter(|header| !given.iter().any(|it| it == header)) {
        let cause = format!("its events have no header {header:?}, so no mapping applies");
        source.keys.warn("selector.header", Invalid::new(cause, "add an interceptor that sets it"));
    }
}
