//! What an agent remembers of one interceptor's swaps, so that a restart changes nothing.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::Result;
use chrono::{SecondsFormat, Utc};
use serde::{Deserialize, Serialize};
use weir_core::config::Invalid;
use weir_storage::envelope::Envelope;

use super::shelf::{decode, encode};
use crate::chain::unfit::Unfit;

const ENVELOPE: Envelope = Envelope { magic: "weir-swaps", format: 1 };

/// How many swaps are listed, and how many refused modules are known again.
const REMEMBERED: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Journal {
    /// The fingerprint of the interceptor's keys.
    pub keys: String,
    /// The digest of what its `type` named when last seen, whether or not that runs.
    pub offered: String,
    pub live: Option<Kept>,
    pub earlier: Option<Kept>,
    /// Whether the live guest may still be reverted to the earlier one.
    pub is_on_probation: bool,
    pub swaps: u64,
    /// Oldest first.
    pub history: Vec<Swap>,
    /// The last refusal, until a guest goes live.
    pub complaint: Option<Refusal>,
    /// Modules that failed a trial or were reverted. Those that do not even load need no remembering.
    refused: Vec<Refusal>,
    /// Keys that a reload's trial refused, with their fingerprint as `digest`. Such refusals are now saved with the chain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused_keys: Option<Refusal>,
}

/// A guest that can be had again from the shelf.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    /// Where it came from.
    pub module: String,
    pub digest: String,
    pub settings: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Swap {
    pub at: String,
    pub by: Cause,
    pub module: String,
    pub digest: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    File,
    Configuration,
    Command,
    Rollback,
    Revert,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub at: String,
    pub module: String,
    pub digest: String,
    pub reason: String,
}

impl Journal {
    /// Under other keys, a module may do better.
    pub fn reconfigure(&mut self, fingerprint: &str) {
        (self.keys, self.offered) = (fingerprint.to_owned(), String::new());
        (self.complaint, self.refused) = (None, Vec::new());
    }

    /// Notes a swap, unless this guest is the first or is live already.
    pub fn go_live(&mut self, kept: Kept, by: Cause) {
        let before = self.live.replace(kept.clone());
        let Some(before) = before.filter(|before| !before.is(&kept.digest, &kept.settings)) else { return };
        self.earlier = (by != Cause::Revert).then_some(before);
        self.is_on_probation = !matches!(by, Cause::Rollback | Cause::Revert);
        self.complaint = None;
        self.refused.retain(|refusal| refusal.digest != kept.digest);
        self.swaps += 1;
        remember(&mut self.history, Swap { at: now(), by, module: kept.module, digest: kept.digest });
    }

    pub fn complain(&mut self, module: &str, digest: &str, reason: String) {
        self.complaint = Some(Refusal::new(module, digest, reason));
    }

    /// From now on, only a command can swap this module in.
    pub fn refuse(&mut self, kept: &Kept, reason: String) {
        self.complain(&kept.module, &kept.digest, reason);
        self.refused.retain(|refusal| refusal.digest != kept.digest);
        // If only its settings were wrong, the module itself is still running.
        let is_live = self.live.as_ref().is_some_and(|live| live.digest == kept.digest);
        if let Some(refusal) = self.complaint.clone().filter(|_| !is_live) {
            remember(&mut self.refused, refusal);
        }
    }

    pub fn check_not_refused(&self, digest: &str) -> Result<(), Unfit> {
        let Some(Refusal { at, reason, .. }) = self.refused.iter().find(|it| it.digest == digest) else {
            return Ok(());
        };
        let cause = format!("this module was refused at {at}: {reason}");
        Err(Unfit::of_type(Invalid::new(cause, "put a fixed one in its place, or try it again with weir swap")))
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        encode(&ENVELOPE, self)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        decode(&ENVELOPE, bytes)
    }
}

impl Refusal {
    pub fn new(module: &str, digest: &str, reason: String) -> Self {
        Self { at: now(), module: module.to_owned(), digest: digest.to_owned(), reason }
    }
}

impl Kept {
    pub fn is(&self, digest: &str, settings: &BTreeMap<String, String>) -> bool {
        self.digest == digest && self.settings == *settings
    }
}

impl fmt::Display for Kept {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} ({:.12})", self.module, self.digest)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::File => "a change of its file",
            Self::Configuration => "a change of the configuration",
            Self::Command => "a command",
            Self::Rollback => "a rollback",
            Self::Revert => "an automatic revert",
        })
    }
}

fn remember<T>(list: &mut Vec<T>, entry: T) {
    list.push(entry);
    list.drain(..list.len().saturating_sub(REMEMBERED));
}

fn now() -> String {
    Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &[u8] = include_bytes!("../../../../../../tests/samples/swaps-v1");

    #[test]
    fn a_journal_of_the_first_format_is_read_and_written_alike() {
        let journal = Journal::decode(SAMPLE).unwrap();
        assert_eq!((journal.swaps, journal.history[0].by), (1, Cause::Command));
        assert!(journal.check_not_refused(&journal.offered).is_err());
        assert_eq!(journal.encode().unwrap(), SAMPLE);
    }

    #[test]
    fn a_journal_that_is_cut_or_changed_anywhere_is_not_believed() {
        for place in 0..SAMPLE.len() {
            let mut changed = SAMPLE.to_vec();
            changed[place] ^= 1;
            assert!(Journal::decode(&changed).is_err() && Journal::decode(&SAMPLE[..place]).is_err());
        }
    }
}
