//! The keys of one interceptor. The host reads `type` and the keys under `wasm.`, and the guest gets all the others.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use weir_core::config::{Bytes, Invalid, Positive, Section, Value, nearest};

use super::trial_limits::TrialLimits;
use crate::sandbox::{BuiltIn, CompileLimits, Limits, MASK};

const PROTECTIVE: &str = "wasm.protective";

const MAX_WORKERS: u64 = 256;

/// The upper bound of `wasm.maxOutput`, since offsets within a batch have 32 bits.
const MAX_OUTPUT: u64 = 1 << 30;

/// What happens to an event that the guest fails on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFailure {
    Reject,
    Pass,
    Stop,
}

/// The limits on a guest's output and failures, and what happens when the guest fails.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub on_failure: OnFailure,
    pub max_failures: u64,
    pub revert_after: u64,
    pub max_output: usize,
}

/// One interceptor's keys, parsed and with their defaults.
pub struct Keys {
    pub kind: Option<String>,
    pub is_protective: bool,
    pub limits: Limits,
    pub compiling: CompileLimits,
    pub policy: Policy,
    pub trial: TrialLimits,
    pub probation: Duration,
    pub poll: Duration,
    pub workers: Option<usize>,
    pub sha256: Option<Sha256>,
    pub max_module_size: u64,
    pub data: BTreeMap<String, Arc<[u8]>>,
    pub settings: BTreeMap<String, String>,
}

/// Reads every key of an interceptor, for the reference page.
pub fn declare_keys(keys: &mut Section) {
    Keys::read(keys);
}

impl Keys {
    pub fn read(keys: &mut Section) -> Self {
        let kind = keys.required(
            "type",
            "A built-in guest's name, a module's path from the file that names it, or its hdfs:// URL.",
        );
        keys.optional::<StrictBool>(
            PROTECTIVE,
            "`true` for `mask`, else `false`",
            "The flow never runs without this guest, and what it has not passed is never stored under a table.",
        );
        let Bytes(memory) = keys.or("wasm.memory", "64MiB", "The most memory that one instance of the guest may have.");
        let timeout = keys.or("wasm.timeout", "5s", "The longest that the guest may take over one batch.");
        let workers = keys.optional(
            "wasm.workers",
            "the number of cores",
            "How many instances of a stateless guest run at once. Any other guest has one.",
        );
        let workers = workers.map(|Positive(workers)| at_most(keys, "wasm.workers", workers, MAX_WORKERS));
        let sha256 = keys.optional("wasm.sha256", "any", "The digest that the module must have.");
        let data = read_data(keys, memory);
        let on_failure = keys.choice(
            "wasm.onFailure",
            &[("reject", OnFailure::Reject), ("pass", OnFailure::Pass), ("stop", OnFailure::Stop)],
            "What an event that the guest fails on does: go to the dead letters, pass unchanged, or stop the flow.",
        );
        let Positive(max_failures) = keys.or(
            "wasm.maxFailures",
            "200",
            "How many events in a row, or nearly, may go to the dead letters as failures before the flow pauses.",
        );
        let Bytes(max_output) = keys.or("wasm.maxOutput", "64MiB", "The most that the guest may make of one batch.");
        let max_output = at_most(keys, "wasm.maxOutput", max_output, MAX_OUTPUT);
        let Bytes(max_module_size) = keys.or("wasm.maxModuleSize", "64MiB", "The largest module that is loaded.");
        let Positive(revert_after) = keys.or(
            "wasm.revertAfter",
            "10",
            "How many events in a row, or nearly, that the earlier guest handles a new one fails on before it is reverted.",
        );
        Self {
            kind,
            is_protective: is_meant_to_protect(keys),
            compiling: read_compile_limits(keys),
            trial: TrialLimits::read(keys),
            probation: keys.or("wasm.probation", "1h", "How long after its first event a new guest can be reverted."),
            poll: keys.or("wasm.poll", "10s", "How often a module on HDFS is looked at."),
            limits: Limits { memory: usize::try_from(memory).unwrap_or(usize::MAX), timeout },
            policy: Policy { on_failure, max_failures, revert_after, max_output },
            workers,
            sha256,
            max_module_size,
            data,
            settings: read_settings(keys),
        }
    }
}

/// Whether the keys describe a protective guest. No key is marked as read. In doubt the answer is yes, because a typo
/// in a mask's keys must not leave the flow running without the mask.
pub fn is_meant_to_protect(keys: &Section) -> bool {
    let value = |wanted| keys.entries().find(|(key, _)| *key == wanted).map(|(_, value)| value);
    let is_mask = |kind: &str| {
        let is_file = kind.contains(['.', '/']) || beside(keys, "type", kind).is_file();
        let first_word = kind.split_whitespace().next().unwrap_or_default();
        let built_in = BuiltIn::named(kind).map(|guest| guest.name);
        let meant = || nearest(first_word, BuiltIn::ALL.iter().map(|guest| guest.name)).filter(|_| !is_file);
        built_in.or_else(meant) == Some(MASK)
    };
    value(PROTECTIVE).map_or_else(|| value("type").is_some_and(is_mask), |flag| !flag.eq_ignore_ascii_case("false"))
}

fn read_compile_limits(keys: &mut Section) -> CompileLimits {
    let time = keys.optional("wasm.compileTime", "`1m`", "The most processor time that compiling the module may take.");
    let memory = keys.optional("wasm.compileMemory", "`1GiB`", "The most memory that compiling the module may take.");
    let usual = CompileLimits::default();
    CompileLimits { time: time.unwrap_or(usual.time), memory: memory.map_or(usual.memory, |Bytes(memory)| memory) }
}

fn at_most(keys: &mut Section, key: &str, value: u64, most: u64) -> usize {
    if value > most {
        keys.error(key, Invalid::new(format!("{value} is too much"), format!("write at most {most}")));
    }
    value.min(most) as usize
}

fn read_data(keys: &mut Section, memory: u64) -> BTreeMap<String, Arc<[u8]>> {
    let granted = keys.family("wasm.data.<name>", "A file that the guest may read under this name.");
    let read = |(name, path): (String, String)| {
        let key = format!("wasm.data.{name}");
        let contents = read_file(&beside(keys, &key, &path), memory, &keys.full_key("wasm.memory"));
        Some((name, contents.map_err(|what| keys.error(&key, what)).ok()?.into()))
    };
    granted.into_iter().filter_map(read).collect()
}

/// Takes every key that is left, so it must be called last.
fn read_settings(keys: &mut Section) -> BTreeMap<String, String> {
    let rest = keys.family("<key>", "Any other key is a setting of the guest's.");
    let (unknown, settings): (BTreeMap<_, _>, _) = rest.into_iter().partition(|(key, _)| key.starts_with("wasm."));
    for key in unknown.keys() {
        let help = match nearest(key, keys.declared().iter().map(|known| known.name.as_str())) {
            Some(known) => format!("did you mean {}?", keys.full_key(known)),
            None => "remove it, or see docs/reference/keys.md for the keys under wasm.".to_owned(),
        };
        keys.warn(key, Invalid::new("this key is unknown, and has no effect", help));
    }
    settings
}

/// Resolves `path` against the folder of the configuration file that sets `key`.
pub fn beside(keys: &Section, key: &str, path: &str) -> PathBuf {
    let path = keys.place(key).file.parent().unwrap_or(Path::new("")).join(path);
    std::path::absolute(&path).unwrap_or(path)
}

pub fn read_file(path: &Path, limit: u64, limit_key: &str) -> Result<Vec<u8>, Invalid> {
    let help =
        "name a file that the agent's user can read; in a configuration, a relative path starts at that file's folder";
    let unreadable = |why: String| Invalid::new(format!("cannot read {path:?}: {why}"), help);
    // Opening a named pipe would wait for a writer.
    if !fs::metadata(path).map_err(|error| unreadable(error.to_string()))?.is_file() {
        return Err(unreadable("it is not a regular file".to_owned()));
    }
    let mut contents = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit.saturating_add(1)).read_to_end(&mut contents))
        .map_err(|error| unreadable(error.to_string()))?;
    if contents.len() as u64 > limit {
        return Err(Invalid::new(format!("{path:?} is over {}", ByteSize(limit)), format!("raise {limit_key}")));
    }
    Ok(contents)
}

/// Accepts only `true` or `false`. Flume's flags take any other word as `false`, which would turn protection off.
struct StrictBool;

impl Value for StrictBool {
    const KIND: &'static str = "boolean";

    fn parse(text: &str) -> Result<Self, Invalid> {
        let is_known = ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(text));
        is_known
            .then_some(Self)
            .ok_or_else(|| Invalid::new(format!("{text:?} is not a choice here"), "write true or false"))
    }
}

/// A digest in lower-case hexadecimal.
pub struct Sha256(pub String);

impl Value for Sha256 {
    const KIND: &'static str = "SHA-256";

    fn parse(text: &str) -> Result<Self, Invalid> {
        if text.len() != 64 || !text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Invalid::new(format!("{text:?} is not a digest"), "write the 64 digits that sha256sum prints"));
        }
        Ok(Self(text.to_ascii_lowercase()))
    }
}
