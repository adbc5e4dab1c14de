//! `weir guest inspect`, which shows a module's world, size, digest and imports.

use std::io::{self, Write};

use anyhow::Result;
use bytesize::ByteSize;
use serde_json::json;
use weir_core::config::Zone;

use super::choice::Module;
use crate::guest_project::Harness;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    module: Module,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let Harness { subject, module, .. } = Harness::new(arguments.module.subject()?, Zone::UTC)?;
    let (name, world, imports) = (&subject.name, module.world_name(), module.imports());
    let (size, digest) = (subject.bytes.len() as u64, module.digest());
    let text = match arguments.json {
        true => {
            json!({ "module": name, "world": world, "size": size, "digest": digest, "imports": imports }).to_string()
        }
        false => {
            let imports = if imports.is_empty() { "none".to_owned() } else { imports.join("\n         ") };
            format!(
                "module   {name}\nworld    {world}\nsize     {}\nsha256   {digest}\nimports  {imports}",
                ByteSize(size)
            )
        }
    };
    Ok(writeln!(io::stdout(), "{text}")?)
}
