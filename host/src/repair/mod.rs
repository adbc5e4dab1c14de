//! Repairs a table. Each command chooses rows, transforms them, and exchanges the new files for the old ones. One such
//! exchange is a *rewrite*. `docs/internals/rewrites.md` has the protocol.
//!
//! - The table is untouched until a plan is committed. After that, any later command or any agent can finish the plan.
//! - All of a plan's originals leave before any of its new files enters, so the table never holds an event twice.
//! - An original is only renamed, until a user asks for it to be deleted.
//!
//! | Command | Chooses | Transforms |
//! |---|---|---|
//! | [`compact`] | Small files | Copies their records, or converts them to Parquet |
//! | `repartition` | The files with an event that moves | [`placing`], in a [`pass`] |
//! | `rewrite` | The files with an event that changes | [`editing`], in a [`pass`], and then perhaps a [`purge`] |
//! | [`redo`] | The rows of some epochs | Reads them from their source again |
//! | [`expire`] | Old partitions | Keeps nothing |
//!
//! They all read files as an [`original`], write [`outputs`] in a [`draft`], and end with an [`exchange`].

mod adopt;
mod compact;
mod conversion;
mod draft;
mod editing;
mod exchange;
mod expire;
mod name;
mod original;
mod output;
mod outputs;
mod pass;
mod pipeline;
mod placing;
mod purge;
mod redo;
mod restoring;
mod rewrite;
mod settle;
mod spill;
mod upkeep;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Error, anyhow};
use indicatif::ProgressBar;
use parking_lot::Mutex;
use weir_storage::store::{Location, folder_of};
use weir_storage::table::rewrites::area::RewriteArea;
use weir_storage::table::{File, Table, TableSink};

pub use compact::{Compacted, Compaction};
pub use conversion::Conversion;
pub use draft::Changes;
pub use expire::{Expiry, ExpiryReport};
pub use original::LeftAlone;
pub use pass::{Example, Pass, PassReport};
pub use placing::Placer;
pub use redo::{Letters, Redo, RedoReport, Version, versions};
pub use rewrite::{Rewrite, RewriteReport};
pub use settle::{history, notice_interval};
pub use upkeep::Upkeep;

const UNCHANGED: &str = "no file was replaced";
/// Whole partitions are committed together, up to about this many files or bytes. The limit bounds the work that a kill
/// wastes, and the time for which a query misses events.
const ROUND_FILES: usize = 1000;
const ROUND_BYTES: u64 = 4 << 30;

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
    /// How long to wait for agents to publish the files that they have open.
    pub wait: Duration,
    /// Locked during each exchange, so that an agent that is stopping can let its exchange end.
    pub exchanging: Arc<Mutex<()>>,
    pub progress: ProgressBar,
}

impl<'a> Rewriter<'a> {
    pub fn new(table: &'a Table, sink: &'a TableSink) -> Self {
        Self {
            table,
            area: RewriteArea::of(&table.stores, &table.root),
            sink,
            size: 128 << 20,
            conversion: None,
            flume_may_be_writing: !sink.flume_marks_open_files,
            deletes_originals: false,
            wait: Duration::from_secs(60),
            exchanging: Arc::default(),
            progress: ProgressBar::hidden(),
        }
    }

    fn show_progress(&self, doing: &'static str, amount: u64) {
        self.progress.reset();
        self.progress.set_length(amount);
        self.progress.set_message(doing);
    }

    /// Divides files, which are sorted by partition, into the sets that are committed together.
    fn rounds<'f>(&self, files: &'f [File]) -> impl Iterator<Item = &'f [File]> {
        let (mut rounds, mut start, mut end, mut bytes) = (Vec::new(), 0, 0, 0);
        for partition in by_partition(files) {
            (end, bytes) = (end + partition.len(), bytes + partition.iter().map(|file| file.length).sum::<u64>());
            if end - start >= ROUND_FILES || bytes >= ROUND_BYTES || end == files.len() {
                rounds.push(&files[start..end]);
                (start, bytes) = (end, 0);
            }
        }
        let all = rounds.len();
        (1..).zip(rounds).map(move |(number, round)| {
            self.progress.set_prefix(if all > 1 { format!("part {number} of {all}: ") } else { String::new() });
            round
        })
    }
}

fn by_partition(files: &[File]) -> impl Iterator<Item = &[File]> {
    files.chunk_by(|one, next| folder_of(&one.path) == folder_of(&next.path))
}

fn gone_error(file: &Location) -> Error {
    anyhow!("{file} has gone since it was listed, perhaps into another rewrite\n  help: run this again")
}

fn changing_error(file: &Location) -> Error {
    anyhow!("{file} is changing\n  help: stop what writes to it, and run this again")
}
