//! Makes a component of a core module, which is what cargo, go and clang produce.

use std::borrow::Cow;

use anyhow::Result;
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as PREVIEW1, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER as ADAPTER,
};
use wasmparser::{Parser, Payload};
use wit_component::{ComponentEncoder, StringEncoding};

use super::module::{WORLDS, World};

/// The text of `wit/interceptor.wit`.
pub const CONTRACT: &str = include_str!("../../../../../wit/interceptor.wit");

#[derive(Default)]
struct ModuleSummary {
    has_metadata: bool,
    imports_preview1: bool,
    exports: Vec<String>,
}

pub fn wrap(core: &[u8]) -> Result<Vec<u8>> {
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
