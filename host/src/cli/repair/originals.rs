//! `weir originals`, which lists or deletes the files that rewrites have replaced.

use std::io::{self, Write};

use anyhow::{Result, bail};
use bytesize::ByteSize;
use indicatif::HumanCount;
use serde::Serialize;
use weir_storage::manifest::now;
use weir_storage::store::Location;
use weir_storage::table::rewrites::area::{Recorded, RewriteArea};

use crate::cli::table_choice::TableChoice;
use crate::cli::{count, plain, table};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each rewrite whose originals are kept
    List(Arguments),
    /// Delete the originals of finished rewrites, for good
    Delete {
        #[command(flatten)]
        arguments: Arguments,
        #[command(flatten)]
        choice: Choice,
    },
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    table: TableChoice,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Choice {
    /// Those of these rewrites
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Those that were replaced longer ago than this, such as 7d
    #[arg(long, value_name = "DURATION")]
    older_than: Option<humantime::Duration>,
    /// All of them
    #[arg(long)]
    all: bool,
}

#[derive(Serialize)]
struct Row {
    id: String,
    command: String,
    finished: bool,
    files: u64,
    events: u64,
    bytes: u64,
    folder: Location,
}

pub fn run(command: &Command) -> Result<()> {
    let (Command::List(arguments) | Command::Delete { arguments, .. }) = command;
    let table = arguments.table.open_alone()?;
    let area = RewriteArea::of(&table.stores, &table.root);
    let (mut done, mut unfinished) = (area.done()?, Vec::new());
    match command {
        Command::List(_) => unfinished = area.unfinished()?,
        Command::Delete { choice, .. } => {
            if let Some(id) = choice.ids.iter().find(|id| done.iter().all(|rewrite| rewrite.id != **id)) {
                bail!("no finished rewrite has the id {id:?}\n  help: `weir originals list` shows them");
            }
            done.retain(|rewrite| choice.includes(rewrite));
            done.iter().try_for_each(|rewrite| area.delete_originals(&rewrite.id))?;
        }
    }
    let rows: Vec<_> = done.iter().map(|it| row(it, true)).chain(unfinished.iter().map(|it| row(it, false))).collect();
    let mut out = io::stdout().lock();
    let [files, bytes] = rows.iter().fold([0, 0], |[files, bytes], row| [files + row.files, bytes + row.bytes]);
    let amount = format!("{}, of {}", count(files, "file"), ByteSize(bytes));
    match command {
        _ if arguments.json => writeln!(out, "{}", serde_json::json!({ "rewrites": rows }))?,
        Command::Delete { .. } => writeln!(out, "Deleted {amount}.")?,
        Command::List(_) if rows.is_empty() => writeln!(out, "No originals are kept.")?,
        Command::List(_) => {
            table::write(
                &["ID", "COMMAND", "FILES", "EVENTS", "SIZE", ""],
                rows.iter().map(cells).collect(),
                &mut out,
            )?;
            writeln!(out, "\n{amount}, under {}.", table.root.join("_weir/rewrites"))?;
        }
    }
    Ok(())
}

impl Choice {
    fn includes(&self, rewrite: &Recorded) -> bool {
        let age = u128::try_from(now().saturating_sub(rewrite.plan.made)).unwrap_or(0);
        self.all || self.ids.contains(&rewrite.id) || self.older_than.is_some_and(|limit| age > limit.as_millis())
    }
}

fn row(Recorded { id, folder, plan }: &Recorded, finished: bool) -> Row {
    Row {
        id: id.clone(),
        command: plan.command.clone(),
        finished,
        files: plan.old.len() as u64,
        events: plan.old.iter().map(|file| file.events).sum(),
        bytes: plan.old.iter().map(|file| file.length).sum(),
        folder: folder.join("old"),
    }
}

fn cells(row: &Row) -> Vec<String> {
    let [files, events] = [row.files, row.events].map(|number| HumanCount(number).to_string());
    let note = if row.finished { "" } else { "unfinished: run it again" };
    vec![plain(&row.id), plain(&row.command), files, events, ByteSize(row.bytes).to_string(), note.to_owned()]
}
