//! Turns a core module, which is what cargo, go and clang produce, into a component.

use std::borrow::Cow;

use anyhow::Result;
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as PREVIEW1, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER as ADAPTER,
};
use wasmparser::{Parser, Payload};
use weir_core::config::Invalid;
use wit_component::{ComponentEncoder, StringEncoding};

use super::log::printable;
use super::world::{CONTRACT, WORLDS, World};

const MAGIC: &[u8] = b"\0asm";
const CORE_VERSION: &[u8] = &[1, 0, 0, 0];
pub(super) const BUILD_HELP: &str = "build it for the world interceptor or batch-interceptor of wit/interceptor.wit";

#[derive(Default)]
struct ModuleSummary {
    has_metadata: bool,
    imports_preview1: bool,
    exports: Vec<String>,
}

/// Returns the module as a component. A module that is a component already is returned as it is.
pub fn component(bytes: &[u8]) -> Result<Cow<'_, [u8]>, Invalid> {
    let Some(after_magic) = bytes.strip_prefix(MAGIC) else {
        return Err(Invalid::new("the file is not WebAssembly", "name the .wasm file that the guest's build makes"));
    };
    if !after_magic.starts_with(CORE_VERSION) {
        return Ok(bytes.into());
    }
    wrap(bytes).map(Cow::Owned).map_err(|error| {
        let help = format!("if it was cut short, copy it again; otherwise {BUILD_HELP}");
        refusal("cannot be made into a component", error, &help)
    })
}

pub(super) fn refusal(what: &str, error: impl std::fmt::Display, help: &str) -> Invalid {
    // The error quotes names from the module, which may hold control characters.
    Invalid::new(format!("the module {what}: {}", printable(&format!("{error:#}"))), help)
}

fn wrap(core: &[u8]) -> Result<Vec<u8>> {
    let (summary, mut core) = (ModuleSummary::of(core)?, Cow::Borrowed(core));
    // Hand-written bindings leave no metadata, but the names of their exports tell the world.
    if let Some(world) = summary.world().filter(|_| !summary.has_metadata) {
        let mut resolve = wit_parser::Resolve::default();
        let package = resolve.push_source("interceptor.wit", CONTRACT)?;
        let world = resolve.select_world(&[package], Some(world.name()))?;
        wit_component::embed_component_metadata(core.to_mut(), &resolve, world, StringEncoding::UTF8)?;
    }
    let mut encoder = ComponentEncoder::default().validate(true).module(&core)?;
    if summary.imports_preview1 {
        encoder = encoder.adapter(PREVIEW1, ADAPTER)?;
    }
    encoder.encode()
}

impl ModuleSummary {
    fn of(core: &[u8]) -> Result<Self> {
        let mut summary = Self::default();
        for payload in Parser::new(0).parse_all(core) {
            match payload? {
                Payload::CustomSection(section) => summary.has_metadata |= section.name().starts_with("component-type"),
                Payload::ImportSection(imports) => {
                    for import in imports.into_imports() {
                        summary.imports_preview1 |= import?.module == PREVIEW1;
                    }
                }
                Payload::ExportSection(exports) => {
                    for export in exports {
                        summary.exports.push(export?.name.to_owned());
                    }
                }
                _ => {}
            }
        }
        Ok(summary)
    }

    fn world(&self) -> Option<World> {
        let is_exported = |interface| self.exports.iter().any(|name| name.starts_with(interface));
        WORLDS.into_iter().find_map(|(world, interface)| is_exported(interface).then_some(world))
    }
}
