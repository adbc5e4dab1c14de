//! Works out the `weir redo` that would finish the job of a rollback.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use weir_core::event::Guest;
use weir_core::text::escape::quoted;
use weir_storage::table::Table;

use super::Agent;
use super::guests::Source;
use crate::flow::Flow;

/// A version has no number until a checkpoint has recorded its first event, and a table may be out of reach.
const LONGEST_WAIT: Duration = Duration::from_secs(8);
const LOOK_EVERY: Duration = Duration::from_millis(200);

impl Agent {
    /// One command for each table that has events which `guest` has passed.
    pub(super) fn redo_commands(&self, source: &Source, guest: Guest) -> Vec<String> {
        let (runner, name, deadline) = (source.runner.clone(), source.name.clone(), Instant::now() + LONGEST_WAIT);
        let tables = runner.with_flow(|flow| flow.tables_of(&name)).unwrap_or_default();
        let has_several = self.each_flow(|flow| flow.plan().agents_tables.len() > 1).contains(&true);
        let flags = |table: &Table| match has_several {
            true => format!("{} --sink {}", self.options.flags, quoted(&table.sinks[0].name)),
            false => self.options.flags.clone(),
        };
        let mut commands = Vec::from_iter(tables.iter().map(|table| format!("weir versions {}", flags(table))));
        let (all_flags, (sender, receiver)) =
            (Vec::from_iter(tables.iter().map(flags)), crossbeam_channel::unbounded());
        let numbers = move |table: &Table| -> Result<String> {
            let ledger = runner.with_flow(Flow::ledger).transpose()?;
            let versions = (1..).zip(table.history(Vec::from_iter(ledger))?.contents.versions());
            let is_it = |stored: &Guest| {
                stored.name == guest.name && stored.digest == guest.digest && guest.has_settings_of(stored)
            };
            let bad = versions.filter(|(_, summary)| summary.version.guests.iter().any(is_it));
            Ok(bad.map(|(number, _)| format!("{number} ")).collect())
        };
        let look = move || {
            for (index, table) in tables.iter().enumerate() {
                while Instant::now() < deadline {
                    match numbers(table) {
                        Ok(numbers) if numbers.is_empty() => thread::sleep(LOOK_EVERY),
                        found => {
                            found.map(|numbers| sender.send((index, numbers))).ok();
                            break;
                        }
                    }
                }
            }
        };
        thread::Builder::new().name("advice".into()).spawn(look).ok();
        while let Ok((index, numbers)) = receiver.recv_deadline(deadline) {
            commands[index] = format!("weir redo {numbers}{}", all_flags[index]);
        }
        commands
    }
}
