//! `weir keys`, which prints the reference of configuration keys.

use std::io::{self, Write};

use anyhow::Result;
use serde_json::json;
use weir_core::config::Declared;

use crate::topology;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print JSON in place of Markdown
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (reference, mut out) = (topology::reference(), io::stdout().lock());
    if arguments.json {
        let parts: Vec<_> = reference.iter().map(|(part, keys)| json!({ "part": part, "keys": keys })).collect();
        return Ok(writeln!(out, "{}", json!(parts))?);
    }
    writeln!(
        out,
        "# Keys\n\n`weir keys` prints this page. Each key goes after its component's name, as in `a1.sinks.k1.hdfs.path`."
    )?;
    for (part, keys) in &reference {
        writeln!(out, "\n## {part}\n\n| Key | Type | Default | Meaning |\n|---|---|---|---|")?;
        for alike in keys.chunk_by(|one, next| one.meaning == next.meaning && one.kind == next.kind) {
            let names: Vec<_> = alike.iter().map(|key| format!("`{}`", key.name)).collect();
            let Declared { kind, default, meaning, .. } = &alike[0];
            writeln!(out, "| {} | {kind} | {default} | {} |", names.join(", "), meaning.replace('|', "\\|"))?;
        }
    }
    Ok(())
}
