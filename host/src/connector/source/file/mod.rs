//! Reading, identifying and syncing files, for the `taildir` and `spooldir` sources.
//!
//! A file's *text* is what the file holds once it is decompressed. Every offset and fingerprint refers to the text.

mod compression;
mod csv_header;
mod decompressed;
mod fingerprint;
mod text;
mod unsynced;
mod writers;

pub use compression::{Compression, archive_within};
pub use csv_header::CsvHeader;
pub use decompressed::{Decompressed, Ending};
pub use fingerprint::{Fingerprint, SPAN};
pub use text::{Contents, Text, is_all_nul};
pub use unsynced::Unsynced;
pub use writers::is_open_for_writing;
