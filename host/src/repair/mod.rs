//! Replaces a table's published files with others that hold the same events.
//! `docs/internals/rewrites.md` has the protocol.
//!
//! - Until a plan is committed the table is untouched. After that, whoever comes next takes the plan to its end.
//! - All of a plan's originals leave before any of its new files enters, so the table never holds an event twice.
//! - An original is only ever renamed, until someone asks for it to be deleted.

mod compact;
mod draft;
mod exchange;
mod name;
mod original;
mod output;
mod placing;
mod repartition;
mod routes;
mod unwrapping;

use anyhow::{Error, anyhow};
use indicatif::ProgressBar;
use weir_storage::format::Format;
use weir_storage::store::Location;
use weir_storage::table::Table;
use weir_storage::table::rewrites::area::Area;

pub use compact::{Compacted, Compaction};
pub use original::LeftAlone;
pub use repartition::{Repartition, Repartitioned};

const UNCHANGED: &str = "no file was replaced";

/// The table that is being rewritten.
pub struct Subject<'a> {
    pub table: &'a Table,
    pub area: Area,
    /// Of its sink.
    pub format: Format,
    /// A file with no account may be open, although it has its final name.
    pub flume_may_be_writing: bool,
    pub deletes_originals: bool,
    pub progress: ProgressBar,
}

impl Subject<'_> {
    fn announce(&self, doing: &'static str, amount: u64) {
        self.progress.reset();
        self.progress.set_length(amount);
        self.progress.set_message(doing);
    }
}

fn overtaken(file: &Location) -> Error {
    anyhow!("{file} has gone since it was listed, perhaps into another rewrite\n  help: run this again")
}

fn changing(file: &Location) -> Error {
    anyhow!("{file} is changing\n  help: stop what writes to it, and run this again")
}
