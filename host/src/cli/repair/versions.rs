//! `weir versions`, which lists the versions of the chains that have written a table.

use std::io::{self, Write};

use anyhow::Result;
use indicatif::HumanCount;

use super::{print, shown_time};
use crate::cli::table_choice::TableChoice;
use crate::cli::{count, plain, table};
use crate::repair::{Version, history, versions};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    table: TableChoice,
    /// Print JSON, with the offsets that each version has read
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (planned, table) = arguments.table.open_with_agent()?;
    let contents = history(&table, &planned.flows)?.contents;
    let versions = versions(&contents, &planned.flows, &table.root);
    let untraced = contents.live_files().flat_map(|file| file.traced_rows()).filter(|rows| rows.epoch.is_none());
    let untraced: u64 = untraced.map(|rows| rows.events).sum();
    print(arguments.json, &serde_json::json!({ "versions": versions, "untraced": untraced }), |out| {
        write(&versions, out)?;
        if untraced > 0 {
            let rows = count(untraced, "row");
            writeln!(
                out,
                "No version is recorded for {rows}, such as adopted ones and those of Weir 0.1.0. They cannot be redone."
            )?;
        }
        Ok(())
    })
}

fn write(versions: &[Version], out: &mut dyn Write) -> io::Result<()> {
    if versions.is_empty() {
        return writeln!(out, "No version has read an event for this table.");
    }
    let cells = |version: &Version| {
        let Version { number, read, written, dropped, rejected, first, last, is_current, .. } = *version;
        let mut cells =
            vec![format!("{number}{}", if is_current { "*" } else { "" }), shown_time(first), shown_time(last)];
        cells.extend([read, written, dropped, rejected].map(|count| HumanCount(count).to_string()));
        cells.push(plain(&hold(version)));
        cells
    };
    let heading = ["VERSION", "FROM (UTC)", "TO", "READ", "WRITTEN", "DROPPED", "REJECTED", "THE SOURCE HAS"];
    table::write(&heading, versions.iter().map(cells).collect(), out)?;
    writeln!(out)?;
    for Version { number, source, guests, .. } in versions {
        let guest = |it: &weir_core::event::Guest| {
            format!("{} {:.12} (settings {})", it.name, it.digest, it.settings.rsplit(':').next().unwrap_or_default())
        };
        let chain = if guests.is_empty() {
            format!("{source}, with no interceptor")
        } else {
            Vec::from_iter(guests.iter().map(guest)).join(", ")
        };
        writeln!(out, "{number}: {}", plain(&chain))?;
    }
    match versions.iter().any(|version| version.is_current) {
        true => writeln!(out, "* is the current version, through which `weir redo` passes events."),
        false => Ok(()),
    }
}

fn hold(Version { read, redone, gone, held_until, not_asked, .. }: &Version) -> String {
    let until = held_until.map(|time| format!(", until {}", shown_time(time))).unwrap_or_default();
    let some_redone = if *redone > 0 { format!(" ({} are redone)", HumanCount(*redone)) } else { String::new() };
    match not_asked {
        _ if redone == read && *read > 0 => "(redone)".to_owned(),
        Some(reason) => format!("? {}", reason.lines().next().unwrap_or_default()),
        None if *gone == 0 => format!("all{until}{some_redone}"),
        None if gone + redone == *read => format!("none{some_redone}"),
        None => format!("all but {}{until}{some_redone}", HumanCount(*gone)),
    }
}
