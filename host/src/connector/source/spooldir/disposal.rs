//! Renames, deletes or marks a file once a checkpoint has covered it.
//!
//! Each step can be repeated after a crash. A file is never deleted if it has grown, is damaged, or gave a dead letter.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use weir_core::failpoint::crash_point;

use super::open_file::Completion;
use super::plan::{Disposal, Spooldir, with_suffix};
use super::progress::Record;
use crate::connector::source::file::is_open_for_writing;

pub const FAILED_SUFFIX: &str = ".WEIR-FAILED";

pub enum DisposalResult {
    /// The file has been disposed of, or another program has already removed or replaced it.
    Disposed,
    /// The file has grown since it was opened, so it stays and is read further.
    Grown,
    /// A writer still has the file open. The file stays, because lines added after its disposal would never be read.
    InUse,
}

/// The folders whose changes must be on disk before the ledger may forget the files.
#[derive(Default)]
pub struct Changes(BTreeSet<PathBuf>);

impl Changes {
    pub fn dispose(&mut self, plan: &Spooldir, path: &Path, record: &Record) -> io::Result<DisposalResult> {
        let (identity, is_damaged) = (&record.identity, record.outcome == Some(Completion::Damaged));
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.0.extend(path.parent().filter(|folder| folder.is_dir()).map(Path::to_owned));
                return Ok(DisposalResult::Disposed);
            }
            opened => opened?,
        };
        if !identity.fits(&file)? {
            return Ok(DisposalResult::Disposed);
        }
        crash_point("spool-before-disposal");
        fail::fail_point!("spool-dispose", |_| Err(io::Error::other("failpoint")));
        // The writer is checked before the size, so no write can slip in between the two checks.
        let is_in_use = is_open_for_writing(&file) == Some(true);
        if file.metadata()?.len() > identity.size() {
            return Ok(DisposalResult::Grown);
        }
        if is_in_use {
            return Ok(DisposalResult::InUse);
        }
        let now_at = match plan.disposal {
            Disposal::Mark => self.mark(plan, path).map(|()| path.to_owned()),
            _ if is_damaged => rename(path, FAILED_SUFFIX),
            Disposal::Delete if !record.cursor.has_dead_letter => fs::remove_file(path).map(|()| path.to_owned()),
            Disposal::Delete | Disposal::Rename => rename(path, &plan.suffix),
        }?;
        crash_point("spool-after-disposal");
        if is_damaged {
            tracing::error!("{}: {now_at:?} is damaged, and set aside (help: its dead letter says why)", plan.name);
        }
        self.0.extend(path.parent().filter(|_| plan.disposal != Disposal::Mark).map(Path::to_owned));
        Ok(DisposalResult::Disposed)
    }

    pub fn sync(self) -> io::Result<()> {
        self.0.iter().try_for_each(|folder| File::open(folder)?.sync_all())
    }

    fn mark(&mut self, plan: &Spooldir, path: &Path) -> io::Result<()> {
        let Some(marker) = plan.marker_of(path) else { return Ok(()) };
        marker.parent().map_or(Ok(()), fs::create_dir_all)?;
        File::create(&marker)?;
        self.0.extend(
            marker.ancestors().skip(1).take_while(|it| it.starts_with(&plan.tracker_folder)).map(Path::to_owned),
        );
        Ok(())
    }
}

/// Adds the suffix to the file's name. If that name is taken, a timestamp is added too, so no file is overwritten.
fn rename(path: &Path, suffix: &str) -> io::Result<PathBuf> {
    let (mut target, mut stamp) = (with_suffix(path, suffix), chrono::Utc::now().timestamp_millis());
    while target.symlink_metadata().is_ok() {
        (target, stamp) = (with_suffix(path, format!(".{stamp}{suffix}")), stamp + 1);
    }
    fs::rename(path, &target)?;
    Ok(target)
}
