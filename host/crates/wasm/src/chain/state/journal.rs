//! The record of one interceptor's swaps and refusals, which keeps a restart from undoing them.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::Result;
use chrono::{SecondsFormat, Utc};
use serde::{Deserialize, Serialize};
use weir_core::config::Invalid;
use weir_core::event::Guest;
use weir_storage::envelope::Envelope;

use super::stored::Stored;

/// How many swaps, and how many refused modules, a journal keeps.
const REMEMBERED: usize = 20;
pub const PURGED: &str = "the reason has been purged";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Journal {
    /// The fingerprint of the interceptor's keys.
    pub keys: String,
    /// The digest of the module that `type` named when it was last read, whether or not that module runs.
    #[serde(rename = "offered")]
    pub configured_digest: String,
    pub live: Option<SavedGuest>,
    pub earlier: Option<SavedGuest>,
    /// Whether the live guest may still be reverted to the earlier one.
    pub is_on_probation: bool,
    pub swaps: u64,
    /// The last swaps, oldest first.
    pub history: Vec<Swap>,
    /// The last refusal. It is cleared when a guest goes live.
    #[serde(rename = "complaint")]
    pub last_refusal: Option<Refusal>,
    /// Modules that failed a trial or were reverted. A module that does not load is not listed, since it fails again.
    refused: Vec<Refusal>,
    /// Keys that a reload's trial refused, with their fingerprint as `digest`. Only earlier releases set this field:
    /// the saved chain holds such a refusal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused_keys: Option<Refusal>,
}

/// Names a guest that can be loaded again from the module cache.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedGuest {
    /// Where the module came from: a built-in guest's name, a path or a URL.
    pub module: String,
    pub digest: String,
    pub settings: BTreeMap<String, String>,
}

/// One entry of a journal's history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Swap {
    pub at: String,
    pub by: SwapCause,
    pub module: String,
    pub digest: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SwapCause {
    File,
    Configuration,
    Command,
    Rollback,
    Revert,
}

/// When and why a module was refused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub at: String,
    pub module: String,
    pub digest: String,
    pub reason: String,
}

impl Stored for Journal {
    const ENVELOPE: Envelope = Envelope { magic: "weir-swaps", format: 1 };
}

impl Journal {
    /// Records new keys, and forgets the refusals, because a refused module may work under other keys.
    pub fn reconfigure(&mut self, fingerprint: &str) {
        (self.keys, self.configured_digest) = (fingerprint.to_owned(), String::new());
        (self.last_refusal, self.refused) = (None, Vec::new());
    }

    /// Makes the guest the live one. A swap is recorded unless the guest is the first, or is live already.
    pub fn go_live(&mut self, saved_guest: SavedGuest, by: SwapCause) {
        let before = self.live.replace(saved_guest.clone());
        let Some(before) = before.filter(|before| !before.is(&saved_guest.digest, &saved_guest.settings)) else {
            return;
        };
        self.earlier = (by != SwapCause::Revert).then_some(before);
        self.is_on_probation = !matches!(by, SwapCause::Rollback | SwapCause::Revert);
        self.last_refusal = None;
        self.refused.retain(|refusal| refusal.digest != saved_guest.digest);
        self.swaps += 1;
        remember(&mut self.history, Swap { at: now(), by, module: saved_guest.module, digest: saved_guest.digest });
    }

    pub fn note_refusal(&mut self, module: &str, digest: &str, reason: String) {
        self.last_refusal = Some(Refusal::new(module, digest, reason));
    }

    /// Records a refusal after which only a command can swap the module in.
    pub fn refuse(&mut self, saved_guest: &SavedGuest, reason: String) {
        self.note_refusal(&saved_guest.module, &saved_guest.digest, reason);
        self.refused.retain(|refusal| refusal.digest != saved_guest.digest);
        // If only the settings were wrong, the module itself is still running and must not be barred.
        let is_live = self.live.as_ref().is_some_and(|live| live.digest == saved_guest.digest);
        if let Some(refusal) = self.last_refusal.clone().filter(|_| !is_live) {
            remember(&mut self.refused, refusal);
        }
    }

    /// Forgets the earlier guest if it is one of `guests`, and the refusals, whose reasons may quote events or
    /// settings.
    pub fn forget(&mut self, guests: &[Guest]) {
        if self.earlier.take_if(|earlier| earlier.is_among(guests)).is_some() {
            self.is_on_probation = false;
        }
        let refusals = self.refused.iter_mut().chain(&mut self.last_refusal).chain(&mut self.refused_keys);
        refusals.for_each(|refusal| PURGED.clone_into(&mut refusal.reason));
    }

    pub fn check_not_refused(&self, digest: &str) -> Result<(), Invalid> {
        let Some(Refusal { at, reason, .. }) = self.refused.iter().find(|it| it.digest == digest) else {
            return Ok(());
        };
        let cause = format!("this module was refused at {at}: {reason}");
        Err(Invalid::new(cause, "put a fixed one in its place, or try it again with weir swap"))
    }
}

impl Refusal {
    pub fn new(module: &str, digest: &str, reason: String) -> Self {
        Self { at: now(), module: module.to_owned(), digest: digest.to_owned(), reason }
    }
}

impl SavedGuest {
    /// `guests` are salted.
    pub fn is_among(&self, guests: &[Guest]) -> bool {
        let own = Guest::new("", &self.digest, &self.settings);
        guests.iter().any(|guest| own.has_settings_of(guest))
    }

    pub fn is(&self, digest: &str, settings: &BTreeMap<String, String>) -> bool {
        self.digest == digest && self.settings == *settings
    }
}

impl fmt::Display for SavedGuest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} ({:.12})", self.module, self.digest)
    }
}

impl fmt::Display for SwapCause {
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
        assert_eq!((journal.swaps, journal.history[0].by), (1, SwapCause::Command));
        assert!(journal.check_not_refused(&journal.configured_digest).is_err());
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
