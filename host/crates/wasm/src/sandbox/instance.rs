//! One running copy of a guest.
//!
//! Every call into the guest has a deadline. A call that fails consumes the instance, since nothing in the instance can
//! be trusted afterwards.

use std::sync::Arc;
use std::time::Duration;

use wasmtime::Store;
use wasmtime::component::{Func, TypedFunc};
use weir_core::event::Batch;
use weir_core::metrics::REFUSED_SETTINGS;

use super::changes::Changes;
use super::failure::{Failure, Instantiating};
use super::guest::Guest;
use super::host::State;
use super::limits::MAX_HANDLES;
use super::log::printable;
use super::wire::{BatchIn, EventIn, Outcome, Setting, Traits};
use super::world::World;
use super::{plain, wire};

/// Starting may take this many times `wasm.timeout`, because an interpreter has to boot and data files are read.
const START_TIMEOUTS: u32 = 10;

/// A guest may always return this many bytes in a call, however low `max_bytes` is. Log messages count towards it too.
const MIN_TRANSFER: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The lines of the error from `configure`, safe to print.
    #[error("{}: {}", REFUSED_SETTINGS, .0.join("; "))]
    Refused(Vec<String>),
    #[error("the module does not follow the contract: {0}")]
    Mismatch(String),
    #[error("{0}")]
    Failed(Failure),
}

pub struct Instance {
    store: Store<State>,
    guest: Arc<Guest>,
    intercept: Func,
    close: TypedFunc<(), ()>,
    is_stateless: bool,
    memory_at_start: usize,
}

impl Instance {
    /// Instantiates the guest, and calls its `configure`.
    pub fn start(guest: &Arc<Guest>) -> Result<Self, StartError> {
        let module = &guest.module;
        let mut store = Store::new(module.linked.engine(), State::new(guest.context.clone()));
        store.limiter(|state| &mut state.memory);
        store.set_max_component_handles(MAX_HANDLES);
        store.set_hostcall_fuel(guest.setup.limits.memory);
        let time = guest.setup.limits.timeout * START_TIMEOUTS;
        let instantiate =
            |store: &mut Store<_>| module.linked.instantiate(store).map_err(|error| error.context(Instantiating));
        let instance = enter(guest, &mut store, time, instantiate).map_err(StartError::Failed)?;

        let mut export = |name: &str| {
            let index = instance.get_export_index(&mut store, Some(&module.interface), name);
            let function = index.and_then(|index| instance.get_func(&mut store, index));
            function.ok_or_else(|| StartError::Mismatch(format!("it has no function {name}")))
        };
        let (configure, intercept, close) = (export("configure")?, export("intercept")?, export("close")?);
        let mismatch = |name, error| StartError::Mismatch(printable(&format!("{name}: {error:#}")));
        let configure = configure.typed::<(&[Setting],), (Result<Traits, String>,)>(&store);
        let configure = configure.map_err(|error| mismatch("configure", error))?;
        let close = close.typed(&store).map_err(|error| mismatch("close", error))?;
        match module.world {
            World::Packed => intercept.typed::<(BatchIn,), (wire::Changes,)>(&store).map(drop),
            World::Plain => intercept.typed::<(Vec<EventIn>,), (Vec<Outcome>,)>(&store).map(drop),
        }
        .map_err(|error| mismatch("intercept", error))?;

        let settings: Vec<_> = guest.setup.settings.iter().map(|(key, value)| Setting { key, value }).collect();
        let (answer,) =
            enter(guest, &mut store, time, |store| configure.call(store, (&settings,))).map_err(StartError::Failed)?;
        let traits = answer.map_err(|text| StartError::Refused(text.lines().take(16).map(printable).collect()))?;
        keep_counts(&mut store);
        let memory_at_start = store.data().memory.used();
        Ok(Self { store, guest: guest.clone(), intercept, close, is_stateless: traits.stateless, memory_at_start })
    }

    pub fn is_stateless(&self) -> bool {
        self.is_stateless
    }

    /// The size in bytes of the instance's memories and tables.
    pub fn memory(&self) -> usize {
        self.store.data().memory.used()
    }

    /// The share, from 0 to 1, that the instance has used of the memory that was spare after `configure`.
    pub fn growth(&self) -> f64 {
        let state = self.store.data();
        let spare = state.guest.setup.limits.memory - self.memory_at_start;
        (self.memory() - self.memory_at_start) as f64 / spare.max(1) as f64
    }

    /// Passes a batch to the guest. `max_bytes` bounds the estimated size of the result.
    pub fn intercept(mut self, batch: &Batch, max_bytes: usize) -> Result<(Self, Changes), Failure> {
        let guest = &self.guest;
        let (world, time, intercept) = (guest.module.world, guest.setup.limits.timeout, self.intercept);
        self.store.set_hostcall_fuel(max_bytes.max(MIN_TRANSFER));
        // The function is typed anew for each call because its type borrows from the batch.
        let answer = match world {
            World::Packed => {
                let call = |store: &mut Store<_>| intercept.typed(&store)?.call(store, (BatchIn::of(batch),));
                let (answer,): (wire::Changes,) = enter(guest, &mut self.store, time, call)?;
                answer
            }
            World::Plain => {
                let call = |store: &mut Store<_>| intercept.typed(&store)?.call(store, (plain::events(batch),));
                let (outcomes,): (Vec<Outcome>,) = enter(guest, &mut self.store, time, call)?;
                plain::changes(batch, &outcomes, max_bytes)?
            }
        };
        let changes = Changes::check(answer, batch, max_bytes)?;
        keep_counts(&mut self.store);
        Ok((self, changes))
    }

    pub fn close(mut self) {
        let guest = &self.guest;
        match enter(guest, &mut self.store, guest.setup.limits.timeout, |store| self.close.call(store, ())) {
            Ok(()) => keep_counts(&mut self.store),
            Err(failure) => guest.context.log.write(wire::Level::Warn, &format!("while closing, {failure}")),
        }
    }
}

fn enter<T>(
    guest: &Guest,
    store: &mut Store<State>,
    time: Duration,
    call: impl FnOnce(&mut Store<State>) -> wasmtime::Result<T>,
) -> Result<T, Failure> {
    let _running = guest.sandbox.ticker().allow(store, time);
    let result = call(store);
    let last_error = store.data().output.end_call();
    result.map_err(|error| Failure::of_call(&error, guest.setup.limits, last_error))
}

fn keep_counts(store: &mut Store<State>) {
    let state = store.data_mut();
    state.guest.add_counts(&mut state.counts);
}
