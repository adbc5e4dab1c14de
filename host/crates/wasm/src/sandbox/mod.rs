//! Runs guests so that none can reach, stall or exhaust the agent.
//!
//! A [`Module`] is compiled code, a [`Guest`] is a module with its settings and limits, and an [`Instance`] is one
//! running copy of a guest. Whichever world a guest targets, its answer leaves here as checked [`Changes`].

mod built_in;
mod cache;
mod changes;
mod compiler;
mod core_module;
mod counters;
mod deterministic_mode;
mod failure;
mod guest;
mod host;
mod instance;
mod limits;
mod log;
mod module;
mod output;
mod plain;
#[cfg(any(test, feature = "testing"))]
#[allow(clippy::unwrap_used, reason = "only tests assemble these guests")]
pub mod test_guest;
mod ticker;
mod wasi;
mod wire;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};

use cache::Cache;
use chrono::{DateTime, Utc};
use deterministic_mode::DeterministicMode;
use host::State;
use parking_lot::Mutex;
use ticker::Ticker;
use wasmtime::component::Linker;
use wasmtime::{Config, Engine};
use weir_core::config::{Invalid, Zone};

pub use built_in::{BuiltIn, EVENT_TIME, MASK};
pub use changes::{Changes, estimated_size};
pub use compiler::{CompileLimits, serve_compilation};
pub use core_module::CONTRACT;
pub use failure::{Failure, FailureKind};
pub use guest::{Guest, Setup};
pub use instance::{Instance, StartError};
pub use limits::Limits;
pub use log::printable;
pub use module::{Module, component, digest};

/// What guests may learn about the agent.
#[derive(Clone, Debug)]
pub struct Facts {
    pub agent: String,
    pub zone: Zone,
}

#[derive(Clone)]
pub struct Sandbox(Arc<Shared>);

struct Shared {
    facts: Facts,
    linker: Linker<State>,
    ticker: Ticker,
    cache: Option<Cache>,
    deterministic_mode: OnceLock<DeterministicMode>,
    /// Interceptors that name the same module share its code.
    loaded: Mutex<Vec<Weak<Module>>>,
}

impl Sandbox {
    /// `cache` is a folder for compiled code. It is made if need be, and must be private.
    pub fn new(facts: Facts, cache: Option<PathBuf>) -> anyhow::Result<Self> {
        let engine = engine()?;
        let mut linker = Linker::new(&engine);
        wasi::link(&mut linker)
            .and_then(|()| host::link(&mut linker))
            .map_err(|error| anyhow::anyhow!("cannot set up the sandbox's imports: {error:#}"))?;
        let cache = cache.and_then(|folder| Cache::open(folder, &engine));
        let ticker = Ticker::start(engine)?;
        Ok(Self(Arc::new(Shared {
            facts,
            linker,
            ticker,
            cache,
            deterministic_mode: OnceLock::new(),
            loaded: Mutex::default(),
        })))
    }

    pub fn facts(&self) -> &Facts {
        &self.0.facts
    }

    /// From now on, each instance finds the clock at `now`, the same random numbers, and the machine `localhost`.
    pub fn make_deterministic(&self, now: DateTime<Utc>) {
        self.0.deterministic_mode.get_or_init(|| DeterministicMode { now });
    }

    fn deterministic_mode(&self) -> Option<DeterministicMode> {
        self.0.deterministic_mode.get().copied()
    }

    /// Compiles a component or a core module, within the default limits. None of its code runs yet.
    pub fn load(&self, bytes: &[u8]) -> Result<Arc<Module>, Invalid> {
        self.load_within(bytes, CompileLimits::default())
    }

    pub fn load_within(&self, bytes: &[u8], limits: CompileLimits) -> Result<Arc<Module>, Invalid> {
        let digest = digest(bytes);
        let known = self.0.loaded.lock().iter().filter_map(Weak::upgrade).find(|module| module.digest() == digest);
        if let Some(module) = known {
            return Ok(module);
        }
        let module = Arc::new(Module::load(bytes, digest, &self.0.linker, self.0.cache.as_ref(), limits)?);
        let mut loaded = self.0.loaded.lock();
        loaded.retain(|other| other.strong_count() > 0);
        loaded.push(Arc::downgrade(&module));
        Ok(module)
    }
}

fn engine() -> anyhow::Result<Engine> {
    let mut config = Config::new();
    config.epoch_interruption(true).max_wasm_stack(limits::STACK_BYTES).concurrency_support(false);
    Engine::new(&config).map_err(|error| anyhow::anyhow!("cannot set up the sandbox: {error:#}"))
}
