//! From a module's bytes to code that is ready to instantiate.

use std::borrow::Cow;

use sha2::{Digest, Sha256};
use wasmtime::component::{ComponentExportIndex, InstancePre, Linker};
use weir_core::config::Invalid;

use super::cache::Cache;
use super::compiler::{CompileLimits, compile};
use super::core_module;
use super::host::State;
use super::log::printable;

const MAGIC: &[u8] = b"\0asm";
const CORE_VERSION: &[u8] = &[1, 0, 0, 0];
const BUILD_HELP: &str = "build it for the world interceptor or batch-interceptor of wit/interceptor.wit";
const IMPORT_HELP: &str =
    "a guest may import only weir:interceptor/host and WASI 0.2 without HTTP; build it with no more";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum World {
    Plain,
    Packed,
}

impl World {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Plain => "interceptor",
            Self::Packed => "batch-interceptor",
        }
    }
}

/// The interface that each world exports. A component that has both runs as the faster.
pub(super) const WORLDS: [(World, &str); 2] =
    [(World::Packed, "weir:interceptor/batches@1.0.0"), (World::Plain, "weir:interceptor/events@1.0.0")];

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

    /// The interfaces that it imports, sorted and safe to print.
    pub fn imports(&self) -> Vec<String> {
        let kind = self.linked.component().component_type();
        let mut names: Vec<_> = kind.imports(self.linked.engine()).map(|(name, _)| printable(name)).collect();
        names.sort();
        names
    }
}

/// A module as a component, which it may be already.
pub fn component(bytes: &[u8]) -> Result<Cow<'_, [u8]>, Invalid> {
    let Some(after_magic) = bytes.strip_prefix(MAGIC) else {
        return Err(Invalid::new("the file is not WebAssembly", "name the .wasm file that the guest's build makes"));
    };
    if !after_magic.starts_with(CORE_VERSION) {
        return Ok(bytes.into());
    }
    core_module::wrap(bytes).map(Cow::Owned).map_err(|error| {
        let help = format!("if it was cut short, copy it again; otherwise {BUILD_HELP}");
        refusal("cannot be made into a component", error, &help)
    })
}

pub(super) fn refusal(what: &str, error: impl std::fmt::Display, help: &str) -> Invalid {
    // The error quotes names from the module.
    Invalid::new(format!("the module {what}: {}", printable(&format!("{error:#}"))), help)
}
