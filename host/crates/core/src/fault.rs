//! Telling the operator about trouble once, not once for each event or retry.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use parking_lot::Mutex;

use crate::config::hidden;

/// Trouble that comes and goes is over when it has stayed away for this long.
const CALM: Duration = Duration::from_secs(60);

/// A fault that may last. It is logged when it starts or changes, now and then while it lasts, and when it ends.
#[derive(Debug)]
pub struct Fault(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    /// The part that has the fault.
    part: String,
    is_minor: bool,
    /// Never held while logging, which can block: the vitals read it.
    ongoing: Mutex<Option<Ongoing>>,
    /// Held from a change to its line in the log, to keep the lines in order. It is taken before `ongoing`.
    telling: Mutex<()>,
}

#[derive(Debug)]
struct Ongoing {
    message: String,
    since: Instant,
    raised: Instant,
    /// Dropping it ends the reminders.
    _reminding: Sender<()>,
}

impl Fault {
    pub fn new(part: impl Into<String>) -> Self {
        Self(Arc::new(Shared {
            part: part.into(),
            is_minor: false,
            ongoing: Mutex::default(),
            telling: Mutex::default(),
        }))
    }

    /// One that stops no flow, and is only a warning.
    pub fn minor(part: impl Into<String>) -> Self {
        Self(Arc::new(Shared {
            part: part.into(),
            is_minor: true,
            ongoing: Mutex::default(),
            telling: Mutex::default(),
        }))
    }

    pub fn raise(&self, message: String) {
        self.raise_telling_if(message, |before, now| !same_but_for_ids(before, now));
    }

    /// Logs it even if it is the same, for the one who has just tried again.
    pub fn raise_anew(&self, message: String) {
        self.raise_telling_if(message, |_, _| true);
    }

    pub fn clear(&self) {
        self.clear_if(|_| true);
    }

    /// For trouble that comes and goes, which would fill the log with its starts and ends.
    pub fn clear_once_calm(&self) {
        self.clear_if(|ongoing| ongoing.raised.elapsed() >= CALM);
    }

    /// The latest message, without secrets, and how long the fault has lasted.
    pub fn ongoing(&self) -> Option<(String, Duration)> {
        self.0.ongoing.lock().as_ref().map(|ongoing| (ongoing.message.clone(), ongoing.since.elapsed()))
    }

    fn raise_telling_if(&self, message: String, is_news: impl FnOnce(&str, &str) -> bool) {
        let (message, raised) = (hidden(message), Instant::now());
        let _telling = self.0.telling.lock();
        let mut slot = self.0.ongoing.lock();
        let line = slot.as_ref().is_none_or(|ongoing| is_news(&ongoing.message, &message)).then(|| message.clone());
        match &mut *slot {
            Some(ongoing) => (ongoing.message, ongoing.raised) = (message, raised),
            None => *slot = Some(Ongoing { message, since: raised, raised, _reminding: self.remind() }),
        }
        drop(slot);
        if let Some(line) = line {
            self.0.log(&line);
        }
    }

    fn clear_if(&self, is_over: fn(&Ongoing) -> bool) {
        // Most calls have nothing to clear, and must not wait for the log.
        if !self.0.ongoing.lock().as_ref().is_some_and(is_over) {
            return;
        }
        let _telling = self.0.telling.lock();
        let ended = self.0.ongoing.lock().take_if(|ongoing| is_over(ongoing));
        if let Some(ongoing) = ended {
            tracing::info!("{}: working again after {}", self.0.part, rounded(ongoing.since.elapsed()));
        }
    }

    /// From a thread of its own, since the one that raised the fault may hang in a call, or have no cause to retry.
    fn remind(&self) -> Sender<()> {
        let ((reminding, ended), fault) = (crossbeam_channel::bounded(0), Arc::downgrade(&self.0));
        let remind = move || {
            while ended.recv_timeout(between_reminders()).is_err_and(|error| error.is_timeout())
                && let Some(fault) = fault.upgrade().map(Self)
            {
                let _telling = fault.0.telling.lock();
                let Some((message, lasted)) = fault.ongoing() else { break };
                fault.0.log(&format!("still, after {}: {message}", rounded(lasted)));
            }
        };
        // With no thread to be had, its start and its end are still logged.
        thread::Builder::new().name("reminder".into()).spawn(remind).ok();
        reminding
    }
}

impl Shared {
    fn log(&self, message: &str) {
        match self.is_minor {
            true => tracing::warn!("{}: {message}", self.part),
            false => tracing::error!("{}: {message}", self.part),
        }
    }
}

fn between_reminders() -> Duration {
    fail::fail_point!("remind-often", |_| Duration::from_millis(100));
    Duration::from_secs(300)
}

/// Each retry has its own writer and file numbers, which make no new fault.
fn same_but_for_ids(one: &str, other: &str) -> bool {
    let words = |text| str::chars(text).filter(|character| !character.is_ascii_hexdigit());
    words(one).eq(words(other))
}

fn rounded(duration: Duration) -> humantime::Duration {
    Duration::from_secs(duration.as_secs()).into()
}

/// Lets a warning about something that keeps happening through once a minute.
#[derive(Debug, Default)]
pub struct Throttle(Mutex<Option<Instant>>);

impl Throttle {
    pub fn is_due(&self) -> bool {
        let mut last = self.0.lock();
        let is_due = last.is_none_or(|last| last.elapsed() >= Duration::from_secs(60));
        if is_due {
            *last = Some(Instant::now());
        }
        is_due
    }
}

/// An error that only an operator can put right, so that trying again is no use.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Fatal(pub String);
