//! Rewrites: replaces a table's published files with new files that hold the same events. `docs/internals/rewrites.md`
//! has the protocol.
//!
//! - The table is untouched until a plan is committed. After that, any later command can finish the plan.
//! - All of a plan's originals leave before any of its new files enters, so the table never holds an event twice.
//! - An original is only renamed, until a user asks for it to be deleted.

mod compact;
mod conversion;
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
use weir_storage::store::Location;
use weir_storage::table::rewrites::area::RewriteArea;
use weir_storage::table::{Table, TableSink};

pub use compact::{Compacted, Compaction};
pub use conversion::Conversion;
pub use original::LeftAlone;
pub use repartition::{Repartition, Repartitioned};

const UNCHANGED: &str = "no file was replaced";

/// The table that is being rewritten.
pub struct Rewriter<'a> {
    pub table: &'a Table,
    pub area: RewriteArea,
    pub sink: &'a TableSink,
    /// About how large a new file may grow, in bytes.
    pub size: u64,
    /// If present, every file is read as rows of the table's present schema.
    pub conversion: Option<Conversion>,
    /// Flume may still be writing a file that has no manifest entry, although the file has its final name.
    pub flume_may_be_writing: bool,
    pub deletes_originals: bool,
    pub progress: ProgressBar,
}

impl Rewriter<'_> {
    fn show_progress(&self, doing: &'static str, amount: u64) {
        self.progress.reset();
        self.progress.set_length(amount);
        self.progress.set_message(doing);
    }
}

fn gone_error(file: &Location) -> Error {
    anyhow!("{file} has gone since it was listed, perhaps into another rewrite\n  help: run this again")
}

fn changing_error(file: &Location) -> Error {
    anyhow!("{file} is changing\n  help: stop what writes to it, and run this again")
}
