//! Runs a guest natively under `cargo test`, with no WebAssembly and no agent.
//!
//! Create a [`TestHost`], call [`TestHost::configure`] to get a [`TestGuest`], offer events to the guest, and assert on
//! the [`Fate`] of each event. Events go through the same packing code as they do in the sandbox.

mod allocator;
pub(crate) mod imports;
mod packing;

use std::collections::BTreeMap;
use std::marker::PhantomData;

pub use self::allocator::CountingAllocator;
use self::imports::{STATE, State};
use crate::host::Level;
use crate::instance::{self, Instance};
use crate::{Interceptor, SettingError};

/// A simulated agent for the current thread.
///
/// The clock moves only when the test sets it, and the random numbers are the same on every run. The host knows the
/// IANA time zones, and offsets such as `GMT+8`. The agent's name is `a1`, its host is `weir.example`, and its address
/// is `192.0.2.1`.
pub struct TestHost(PhantomData<*const ()>);

impl TestHost {
    /// The time on a new host's clock, in milliseconds since the epoch: 2025-01-01T00:00:00Z.
    pub const START: i64 = 1_735_689_600_000;

    /// Creates a host whose time zone is UTC. The new host replaces any earlier host on this thread.
    #[expect(clippy::new_without_default, reason = "making one resets the thread's host")]
    pub fn new() -> Self {
        crate::host::end_call();
        STATE.set(State::default());
        Self(PhantomData)
    }

    /// Sets the clock, in milliseconds since the epoch.
    pub fn set_now(&self, now: i64) {
        STATE.with_borrow_mut(|state| state.now = now);
    }

    /// Sets the agent's time zone. Call this method before configuring a guest that uses the zone.
    pub fn set_time_zone(&self, name: &str) {
        STATE.with_borrow_mut(|state| state.time_zone = name.to_owned());
    }

    /// Gives the guest a file to read, as the key `wasm.data.<name>` does.
    pub fn grant(&self, name: &str, contents: impl Into<Vec<u8>>) {
        STATE.with_borrow_mut(|state| state.data.insert(name.to_owned(), contents.into()));
    }

    /// Starts a guest with these keys and values.
    pub fn configure<T: Interceptor>(&self, settings: &[(&str, &str)]) -> Result<TestGuest, SettingError> {
        instance::configure::<T>(settings).map(TestGuest)
    }

    /// Returns the error message for settings that the guest should refuse. Panics if the guest accepts the settings.
    #[track_caller]
    pub fn refusal<T: Interceptor>(&self, settings: &[(&str, &str)]) -> String {
        self.configure::<T>(settings).expect_err("the settings were accepted").to_string()
    }

    /// Returns every message that has been logged, oldest first.
    pub fn logs(&self) -> Vec<(Level, String)> {
        STATE.with_borrow(|state| state.logs.clone())
    }

    /// Returns a counter's total, which is 0 for a counter that was never used.
    pub fn counter(&self, name: &str) -> u64 {
        STATE.with_borrow(|state| state.counters.get(name).copied().unwrap_or(0))
    }

    /// Returns how many calls to the agent have been made. In the sandbox, each such call has a cost.
    pub fn calls(&self) -> u64 {
        STATE.with_borrow(|state| state.calls)
    }
}

/// A guest that [`TestHost::configure`] has started.
pub struct TestGuest(Box<dyn Instance>);

impl TestGuest {
    /// Offers the guest one batch, and returns the fate of each event in order. An item may be a body or a
    /// [`TestEvent`].
    pub fn intercept(&mut self, events: impl IntoIterator<Item = impl Into<TestEvent>>) -> Vec<Fate> {
        let events: Vec<TestEvent> = events.into_iter().map(Into::into).collect();
        let changes = self.0.intercept(&packing::pack(&events));
        packing::apply(&events, changes)
    }

    /// Offers the guest a batch of one event, and returns the event's fate.
    pub fn intercept_one(&mut self, event: impl Into<TestEvent>) -> Fate {
        self.intercept([event]).remove(0)
    }

    /// Offers the guest one batch, and returns how many allocations the guest and the SDK made. The SDK makes a few
    /// dozen, however many events the batch has. Panics unless the test has installed the [`CountingAllocator`].
    #[track_caller]
    pub fn allocations(&mut self, events: impl IntoIterator<Item = impl Into<TestEvent>>) -> u64 {
        let batch = packing::pack(&events.into_iter().map(Into::into).collect::<Vec<_>>());
        let before = allocator::count();
        assert!(before > 0, "CountingAllocator is not the #[global_allocator]");
        self.0.intercept(&batch);
        allocator::count() - before
    }

    /// Returns the guest's answer to [`Interceptor::is_stateless`].
    pub fn is_stateless(&self) -> bool {
        self.0.is_stateless()
    }

    /// Shuts the guest down cleanly, which calls [`Interceptor::close`].
    pub fn close(mut self) {
        self.0.close();
    }
}

impl std::fmt::Debug for TestGuest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("TestGuest")
    }
}

/// An event for tests, which owns its headers and its body.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TestEvent {
    /// The value of each header, by name.
    pub headers: BTreeMap<String, String>,
    /// The body, which may hold any bytes.
    pub body: Vec<u8>,
}

impl TestEvent {
    /// Creates an event with this body and no headers.
    pub fn new(body: impl AsRef<[u8]>) -> Self {
        Self { headers: BTreeMap::new(), body: body.as_ref().to_vec() }
    }

    /// Sets a header.
    #[must_use]
    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.to_owned(), value.to_owned());
        self
    }
}

impl<T: AsRef<[u8]>> From<T> for TestEvent {
    fn from(body: T) -> Self {
        Self::new(body)
    }
}

/// What became of one event that was offered to a guest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    /// The guest passed these events on in place of the input. There is at least one.
    Kept(Vec<TestEvent>),
    /// The guest dropped the event.
    Dropped,
    /// The guest sent the event to the dead letters, with this reason.
    Rejected(String),
}

impl Fate {
    /// Returns the event that was kept. Panics unless exactly one event was kept.
    #[track_caller]
    pub fn event(&self) -> &TestEvent {
        match self {
            Self::Kept(events) if events.len() == 1 => &events[0],
            other => panic!("expected one event to be kept, but got {other:?}"),
        }
    }

    /// Returns the body of [`Fate::event`]. Panics if the body is not UTF-8.
    #[track_caller]
    pub fn body(&self) -> &str {
        str::from_utf8(&self.event().body).expect("the body is not UTF-8")
    }

    /// Returns the reason for which the event was rejected. Panics if the event was not rejected.
    #[track_caller]
    pub fn reason(&self) -> &str {
        match self {
            Self::Rejected(reason) => reason,
            other => panic!("expected the event to be rejected, but got {other:?}"),
        }
    }

    /// Returns the value of a header of [`Fate::event`], or `None` if the event has no such header.
    #[track_caller]
    pub fn header(&self, name: &str) -> Option<&str> {
        self.event().headers.get(name).map(String::as_str)
    }
}
