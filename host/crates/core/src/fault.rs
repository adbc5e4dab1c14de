//! Reports trouble to the operator once, and not once for each event or retry.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use parking_lot::Mutex;

use crate::config::hidden;

/// An intermittent fault is over when it has not been raised for this long.
const QUIET_PERIOD: Duration = Duration::from_secs(60);

/// A fault that may last. The fault is logged when it starts or changes, every five minutes while it lasts, and when it
/// ends.
#[derive(Debug)]
pub struct Fault(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    /// The name of the flow or component that has the fault. Each line in the log starts with this name.
    owner: String,
    is_minor: bool,
    /// Never held while logging, because logging can block and the metrics read this field.
    ongoing: Mutex<Option<Ongoing>>,
    /// Held from a change until the change is logged, so that the lines stay in order. Lock it before `ongoing`.
    logging: Mutex<()>,
}

#[derive(Debug)]
struct Ongoing {
    report: Report,
    since: Instant,
    raised: Instant,
    /// Dropping this sender ends the thread that logs reminders.
    _reminding: Sender<()>,
}

/// What a fault was last raised with, without secrets.
#[derive(Clone, Debug)]
pub(crate) struct Report {
    /// The component that is to blame, if the fault is a whole flow's.
    pub component: Option<String>,
    pub cause: String,
}

impl Report {
    fn message(&self) -> String {
        self.component.as_ref().map_or_else(|| self.cause.clone(), |component| format!("{component}: {}", self.cause))
    }
}

impl Fault {
    pub fn new(owner: impl Into<String>) -> Self {
        Self::with_level(owner.into(), false)
    }

    /// A fault that stops no flow, and is logged as a warning.
    pub fn minor(owner: impl Into<String>) -> Self {
        Self::with_level(owner.into(), true)
    }

    fn with_level(owner: String, is_minor: bool) -> Self {
        Self(Arc::new(Shared { owner, is_minor, ongoing: Mutex::default(), logging: Mutex::default() }))
    }

    /// Starts or renews the fault. The message is logged unless it repeats the last message.
    pub fn raise(&self, message: String) {
        self.raise_in(None, message);
    }

    /// Raises a flow's fault, and blames one of the flow's components. The message is `component: cause`.
    pub fn raise_in(&self, component: Option<String>, cause: String) {
        self.raise_and_log_if(component, cause, |before, now| !same_but_for_ids(before, now));
    }

    /// Logs the message even if it repeats the last message, because an operator has just tried again and awaits an
    /// answer.
    pub fn raise_anew(&self, message: String) {
        self.raise_and_log_if(None, message, |_, _| true);
    }

    pub fn clear(&self) {
        self.clear_if(|_| true);
    }

    /// Clears the fault if it has not been raised for a minute. An intermittent fault would otherwise fill the log with
    /// its starts and ends.
    pub fn clear_once_calm(&self) {
        self.clear_if(|ongoing| ongoing.raised.elapsed() >= QUIET_PERIOD);
    }

    /// The latest message, without secrets, and how long the fault has lasted.
    pub fn ongoing(&self) -> Option<(String, Duration)> {
        self.report().map(|(report, lasted)| (report.message(), lasted))
    }

    pub(crate) fn report(&self) -> Option<(Report, Duration)> {
        self.0.ongoing.lock().as_ref().map(|ongoing| (ongoing.report.clone(), ongoing.since.elapsed()))
    }

    fn raise_and_log_if(&self, component: Option<String>, cause: String, is_new: impl FnOnce(&str, &str) -> bool) {
        let (report, raised) = (Report { component, cause: hidden(cause) }, Instant::now());
        let _logging = self.0.logging.lock();
        let mut slot = self.0.ongoing.lock();
        let line = Some(report.message())
            .filter(|message| slot.as_ref().is_none_or(|ongoing| is_new(&ongoing.report.message(), message)));
        match &mut *slot {
            Some(ongoing) => (ongoing.report, ongoing.raised) = (report, raised),
            None => *slot = Some(Ongoing { report, since: raised, raised, _reminding: self.remind() }),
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
        let _logging = self.0.logging.lock();
        let ended = self.0.ongoing.lock().take_if(|ongoing| is_over(ongoing));
        if let Some(ongoing) = ended {
            tracing::info!("{}: working again after {}", self.0.owner, rounded(ongoing.since.elapsed()));
        }
    }

    /// Logs reminders from a new thread, because the thread that raised the fault may hang in a call, or may never
    /// retry.
    fn remind(&self) -> Sender<()> {
        let ((reminding, ended), fault) = (crossbeam_channel::bounded(0), Arc::downgrade(&self.0));
        let remind = move || {
            while ended.recv_timeout(between_reminders()).is_err_and(|error| error.is_timeout())
                && let Some(fault) = fault.upgrade().map(Self)
            {
                let _logging = fault.0.logging.lock();
                let Some((message, lasted)) = fault.ongoing() else { break };
                fault.0.log(&format!("still, after {}: {message}", rounded(lasted)));
            }
        };
        // If no thread can be started, the fault's start and end are still logged.
        thread::Builder::new().name("reminder".into()).spawn(remind).ok();
        reminding
    }
}

impl Shared {
    fn log(&self, message: &str) {
        match self.is_minor {
            true => tracing::warn!("{}: {message}", self.owner),
            false => tracing::error!("{}: {message}", self.owner),
        }
    }
}

fn between_reminders() -> Duration {
    fail::fail_point!("remind-often", |_| Duration::from_millis(100));
    Duration::from_secs(300)
}

/// Compares messages without their hexadecimal digits. Each retry has a new writer id and new file numbers, and those
/// do not make a new fault.
fn same_but_for_ids(one: &str, other: &str) -> bool {
    let words = |text| str::chars(text).filter(|character| !character.is_ascii_hexdigit());
    words(one).eq(words(other))
}

fn rounded(duration: Duration) -> humantime::Duration {
    Duration::from_secs(duration.as_secs()).into()
}

/// Limits a recurring warning to once a minute.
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

/// An error that only an operator can put right, so the flow does not retry.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Fatal(pub String);

/// Names the source, interceptor or sink in which an error arose.
///
/// Attach it as the error's outermost context, with `.context(InComponent(name))`. The error then reads `k1: cause`,
/// and the flow reports the component and the cause as separate fields of a problem.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InComponent(pub String);
