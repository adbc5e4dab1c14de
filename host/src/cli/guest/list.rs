//! `weir guest list`, which shows the built-in guests and their keys.

use std::io::{self, Write};
use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use fancy_regex::Regex;
use serde_json::json;
use weir_core::config::nearest;
use weir_wasm::sandbox::BuiltIn;

use crate::cli::table;

#[derive(clap::Args)]
pub struct Arguments {
    /// One guest, to see its keys' defaults and meanings
    name: Option<String>,
    /// Print JSON, with every key's default and meaning
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let chosen = arguments.name.as_deref().map(named).transpose()?;
    let mut out = io::stdout().lock();
    if arguments.json {
        let describe =
            |guest: &BuiltIn| json!({ "name": guest.name, "summary": guest.summary(), "keys": guest.keys() });
        let guests = chosen.map_or(BuiltIn::ALL, std::slice::from_ref);
        return Ok(writeln!(out, "{}", guests.iter().map(describe).collect::<serde_json::Value>())?);
    }
    if let Some(guest) = chosen {
        writeln!(out, "{}: {}\n", guest.name, plain(guest.summary()))?;
        let rows = guest.keys().into_iter().map(|key| vec![key.name.into(), plain(&key.default), plain(&key.meaning)]);
        return Ok(table::write(&["KEY", "DEFAULT", "MEANING"], rows.collect(), &mut out)?);
    }
    for guest in BuiltIn::ALL {
        let keys: Vec<_> = guest.keys().iter().map(|key| key.name).collect();
        let keys = if keys.is_empty() { "none".to_owned() } else { keys.join(", ") };
        writeln!(out, "{}\n  {}\n  keys: {keys}\n", guest.name, plain(guest.summary()))?;
    }
    Ok(writeln!(out, "weir guest list NAME explains a guest's keys.")?)
}

fn named(name: &str) -> Result<&'static BuiltIn> {
    BuiltIn::named(name).ok_or_else(|| {
        let near = nearest(name, BuiltIn::ALL.iter().map(|guest| guest.name));
        let help = near.map_or("weir guest list shows them all".to_owned(), |near| format!("did you mean {near}?"));
        anyhow!("{name:?} is not a built-in guest\n  help: {help}")
    })
}

/// Strips Markdown's marks for code and links.
fn plain(markdown: &str) -> String {
    static MARKS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"`([^`]*)`|\[([^\]]*)\]\([^)]*\)").expect("the expression is valid"));
    MARKS.replace_all(markdown, "$1$2").replace('`', "")
}
