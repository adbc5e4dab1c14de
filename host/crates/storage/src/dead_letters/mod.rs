//! Stores dead letters, in files of JSON lines.
//!
//! The files are committed and published as output files are, so each letter is stored exactly once. The ledger also
//! records which letters have been replayed, so each letter is replayed at most once.

mod edit;
mod folders;
mod line;
mod reader;
mod writer;

pub use edit::{Edit, LetterDraft};
pub use folders::Folders;
pub use line::Letter;
pub use reader::{DeadLetterStore, LEDGER_KEY, Replayed, Selection};
pub use writer::DeadLetters;

use crate::store::Location;

const EXTENSION: &str = ".jsonl";

/// Whether a file that a ledger lists, and that belongs to no table, holds dead letters.
pub(crate) fn is_file(file: &Location) -> bool {
    file.name().ends_with(EXTENSION)
}

/// Warns of dead letters in a flow's home on local disk. This is for a home that no flow uses any more.
pub fn warn_if_left_in(home: &Location) {
    let has_files = |folder: &&Location| std::fs::read_dir(folder.path()).is_ok_and(|mut it| it.next().is_some());
    for folder in Folders::under(std::slice::from_ref(home), false).all().filter(has_files) {
        tracing::warn!(
            "the dead letters in {folder} no longer belong to a flow, so they are not listed \
             (help: to replay them, move the files to the folder that `weir check` shows)"
        );
    }
}
