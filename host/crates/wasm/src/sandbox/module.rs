//! Compiles and links a module's bytes into code that is ready to instantiate.

use sha2::{Digest, Sha256};
use wasmtime::component::{ComponentExportIndex, InstancePre, Linker};
use weir_core::config::Invalid;

use super::cache::Cache;
use super::compiler::{CompileLimits, compile};
use super::component::{BUILD_HELP, refusal};
use super::host::State;
use super::log::printable;
use super::world::{WORLDS, World};

const IMPORT_HELP: &str =
    "a guest may import only weir:interceptor/host and WASI 0.2 without HTTP; build it with no more";

/// Compiled code whose imports are all met.
pub struct Module {
    digest: String,
    pub(super) linked: InstancePre<State>,
    pub(super) world: World,
    /// The world's exported interface.
    pub(super) interface: ComponentExportIndex,
}

/// A module's SHA-256, as `sha256sum` prints it.
pub fn digest(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

impl Module {
    pub(super) fn load(
        bytes: &[u8],
        digest: String,
        linker: &Linker<State>,
        cache: Option<&Cache>,
        limits: CompileLimits,
    ) -> Result<Self, Invalid> {
        let cached = cache.and_then(|cache| cache.get(&digest, linker.engine()));
        let is_new = cached.is_none();
        let component = cached.map_or_else(|| compile(bytes, linker.engine(), limits), Ok)?;
        let linked = linker
            .instantiate_pre(&component)
            .map_err(|error| refusal("needs what the sandbox does not offer", error, IMPORT_HELP))?;
        let exported = |&(world, name)| Some((world, component.get_export_index(None, name)?));
        let (world, interface) = WORLDS.iter().find_map(exported).ok_or_else(|| {
            Invalid::new(format!("the module exports neither {} nor {}", WORLDS[1].1, WORLDS[0].1), BUILD_HELP)
        })?;
        if let Some(cache) = cache.filter(|_| is_new) {
            cache.put(&digest, &component);
        }
        Ok(Self { digest, linked, world, interface })
    }

    pub fn digest(&self) -> &str {
        &self.digest
    }

    pub fn world_name(&self) -> &'static str {
        self.world.name()
    }

    /// The interfaces that the module imports, sorted and safe to print.
    pub fn imports(&self) -> Vec<String> {
        let kind = self.linked.component().component_type();
        let mut names: Vec<_> = kind.imports(self.linked.engine()).map(|(name, _)| printable(name)).collect();
        names.sort();
        names
    }
}
