//! The engine, linker and caches that all the guests of an agent share.

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use wasmtime::component::Linker;
use weir_core::config::Invalid;

use super::cache::Cache;
use super::compiler::{CompileLimits, engine};
use super::environment::{AgentInfo, Environment};
use super::host::{State, link};
use super::module::{Module, digest};
use super::ticker::Ticker;

/// Compiles modules and runs their guests. Clones share one engine.
#[derive(Clone)]
pub struct Sandbox(Arc<Shared>);

struct Shared {
    environment: Arc<Environment>,
    linker: Linker<State>,
    ticker: Ticker,
    cache: Option<Cache>,
    /// Interceptors that name the same module share its code.
    loaded: Mutex<Vec<Weak<Module>>>,
}

impl Sandbox {
    /// `cache` is a folder for compiled code. The folder is created if necessary, and must be private to this user.
    pub fn new(agent_info: AgentInfo, cache: Option<PathBuf>) -> anyhow::Result<Self> {
        let engine = engine()?;
        let mut linker = Linker::new(&engine);
        link(&mut linker).map_err(|error| anyhow::anyhow!("cannot set up the sandbox's imports: {error:#}"))?;
        let cache = cache.and_then(|folder| Cache::open(folder, &engine));
        let ticker = Ticker::start(engine)?;
        Ok(Self(Arc::new(Shared {
            environment: Arc::new(Environment::new(agent_info)),
            linker,
            ticker,
            cache,

            loaded: Mutex::default(),
        })))
    }

    pub fn agent_info(&self) -> &AgentInfo {
        &self.0.environment.agent_info
    }

    /// Gives every later instance a clock fixed at `now`, the same random numbers, and the host name `localhost`.
    pub fn make_deterministic(&self, now: DateTime<Utc>) {
        self.0.environment.make_deterministic(now);
    }

    pub(super) fn environment(&self) -> &Arc<Environment> {
        &self.0.environment
    }

    pub(super) fn ticker(&self) -> &Ticker {
        &self.0.ticker
    }

    /// Compiles a component or a core module, within the default limits. None of the module's code runs yet.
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
