//! The keys of the file channel. The spillable memory channel is here too, because it runs as a file channel.

use std::fs;
use std::path::{Path, PathBuf};

use weir_core::config::{Invalid, Section, Value};
use weir_storage::channel_log::{Contents, Folder, LARGEST_SEGMENT, Log, Settings, USUAL_CAPACITY};

use super::{ChannelPlan, Durable};
use crate::connector::component::Context;
use crate::connector::sink::file_channel::FileChannelSink;
use crate::connector::source::file_channel::FileChannelSource;

const SMALLEST_RESERVE: i64 = 1 << 20;

pub fn configure(keys: &mut Section, _: &Context) -> Option<ChannelPlan> {
    let capacity =
        positive(keys, "capacity", USUAL_CAPACITY, "With this many events in the channel, its sources wait.");
    durable(keys, capacity, "capacity")
}

pub fn configure_spillable(keys: &mut Section, _: &Context) -> Option<ChannelPlan> {
    let in_memory: i64 = keys.or("memoryCapacity", "10000", "It is added to `overflowCapacity`.");
    let on_disk: i64 = keys.or(
        "overflowCapacity",
        "100000000",
        "With this many events in the channel, its sources wait. With 0 it is a memory channel.",
    );
    keys.ignore(&["capacity"], "The two capacities above take its place, as in Flume.");
    keys.ignore(
        &[
            "overflowTimeout",
            "overflowDeactivationThreshold",
            "avgEventSize",
            "byteCapacity",
            "byteCapacityBufferPercentage",
        ],
        "Every event goes to disk.",
    );
    let capacity = in_memory.max(0).unsigned_abs() + on_disk.max(0).unsigned_abs();
    match durable(keys, capacity.max(1), "overflowCapacity")? {
        ChannelPlan::Durable(channel) if on_disk <= 0 && !channel.may_hold_events => Some(ChannelPlan::Queue),
        plan => Some(plan),
    }
}

fn durable(keys: &mut Section, capacity: u64, capacity_key: &'static str) -> Option<ChannelPlan> {
    let folder = folder(keys);
    let is_queue_behind_kafka = keys.choice(
        "spool",
        &[("auto", true), ("always", false)],
        "With `auto`, a channel that only Kafka feeds is a queue in memory, since Kafka already holds its events.",
    );
    let segment_bytes = positive(keys, "maxFileSize", LARGEST_SEGMENT, "Where a segment ends, if below the default.");
    let reserve: i64 =
        keys.or("minimumRequiredSpace", "524288000", "With fewer bytes free on its disk, its sources wait.");
    refuse_encryption(keys);
    keys.ignore(&["transactionCapacity", "keep-alive"], "A full channel makes its sources wait, and fails no batch.");
    keys.ignore(&["fsyncPerTransaction", "fsyncInterval"], "Every checkpoint syncs the log.");
    keys.ignore(
        &[
            "checkpointInterval",
            "checkpointOnClose",
            "useDualCheckpoints",
            "backupCheckpointDir",
            "compressBackupCheckpoint",
            "use-fast-replay",
            "use-log-replay-v1",
        ],
        "The log has no index to save or to rebuild.",
    );
    let settings = Settings {
        capacity,
        capacity_key,
        segment_bytes: segment_bytes.min(LARGEST_SEGMENT),
        reserve: reserve.max(SMALLEST_RESERVE).unsigned_abs(),
        ..Settings::plain(keys.name(), folder?)
    };
    Some(ChannelPlan::Durable(Durable::on_disk(settings, is_queue_behind_kafka)))
}

/// Reads a number. As in Flume, the default replaces a number that is not above 0.
fn positive(keys: &mut Section, key: &str, default: u64, meaning: &'static str) -> u64 {
    match keys.optional::<i64>(key, &format!("`{default}`"), meaning) {
        Some(number @ 1..) => return number.unsigned_abs(),
        Some(number) => keys.warn(key, Invalid::new(format!("{number} counts as {default}"), "write 1 or more")),
        None => {}
    }
    default
}

fn folder(keys: &mut Section) -> Option<Folder> {
    let usual = |name| Some(std::env::home_dir()?.join(".flume/file-channel").join(name));
    let list: Option<String> = keys.optional(
        "dataDirs",
        "`~/.flume/file-channel/data`",
        "Folders, separated by commas. The channel is a folder of its own in the first.",
    );
    let checkpoints: Option<PathBuf> = keys.optional(
        "checkpointDir",
        "`~/.flume/file-channel/checkpoint`",
        "Weir only looks whether Flume has left files there.",
    );
    let listed = list.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|text| !text.is_empty());
    let parsed: Result<Vec<_>, _> = listed.map(<PathBuf as Value>::parse).collect();
    let mut data = parsed.map_err(|what| keys.error("dataDirs", what)).ok()?;
    if data.is_empty() {
        data.extend(usual("data"));
    }
    let checkpoints = checkpoints.or_else(|| usual("checkpoint"));
    let mut flumes = data.iter().map(|it| ("dataDirs", it)).chain(checkpoints.iter().map(|it| ("checkpointDir", it)));
    if let Some((key, folder)) = flumes.find(|(_, folder)| has_flume_files(folder)) {
        let cause =
            format!("{folder:?} holds Flume's own files. Weir leaves them alone, and will not deliver events in them");
        let help = "run Flume with no source until it has drained the channel, and then remove its files";
        keys.warn(key, Invalid::new(cause, help));
    }

    let full_key = keys.full_key("");
    let agent = full_key.split(".channels.").next().unwrap_or_default();
    let folders: Vec<_> = data.iter().map(|data| Folder::of(data, agent, keys.name())).collect();
    if folders.is_empty() {
        keys.error("dataDirs", Invalid::new("this user has no home folder for it", "set it to a path"));
    }
    // Prefer a folder that exists, because `dataDirs` may have been reordered since the channel was created.
    folders.iter().find(|folder| folder.path().exists()).or(folders.first()).cloned()
}

fn has_flume_files(folder: &Path) -> bool {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names = entries.filter(|entry| entry.path().is_file()).map(|entry| entry.file_name());
    names.any(|name| name.to_str().is_some_and(|name| name.starts_with("log-") || name.starts_with("checkpoint")))
}

fn refuse_encryption(keys: &mut Section) {
    const KEY: &str = "encryption.activeKey";
    let set = keys.family("encryption.<key>", "Weir does not encrypt a channel, so an `activeKey` is an error.");
    if set.iter().any(|(key, _)| key == "activeKey") {
        let help = "put dataDirs on an encrypted volume, and then remove this key or set it to nothing";
        keys.error(KEY, Invalid::new("Weir cannot encrypt a channel, and would store its events as they are", help));
    } else if let Some((key, _)) = set.first() {
        let what = Invalid::new("the channel's events are not encrypted", "remove the keys under encryption");
        keys.warn(&format!("encryption.{key}"), what);
    }
}

impl Durable {
    /// Makes both halves of a file channel that has these settings.
    pub fn on_disk(log: Settings, is_queue_behind_kafka: bool) -> Self {
        // An open channel counts even if it is empty, because it may take events until a reload stops it.
        let may_hold_events = Log::if_open(&log.folder).is_some() || Contents::has_events(&log.folder);
        let (entrance, exit) = (Box::new(FileChannelSink::new(log.clone())), Box::new(FileChannelSource(log)));
        Self { entrance, exit, is_queue_behind_kafka, may_hold_events }
    }
}
