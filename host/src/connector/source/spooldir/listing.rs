//! Lists the files that wait in the folder, in the order in which they are to be read.
//!
//! Hidden, ignored and delivered files are left out. An entry that cannot be examined does not stop the listing.

use std::cmp::Reverse;
use std::fs::{self, DirEntry};
use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

use super::disposal::FAILED_SUFFIX;
use super::plan::{Disposal, Order, Spooldir};

#[derive(Default)]
pub struct Listing {
    pub files: Vec<Waiting>,
    /// The last error from a file or folder that could not be examined.
    pub trouble: Option<String>,
}

pub struct Waiting {
    pub path: PathBuf,
    pub size: u64,
    modified: SystemTime,
}

impl Listing {
    pub fn of(plan: &Spooldir) -> Self {
        let (mut listing, mut folders) = (Self::default(), vec![plan.folder.clone()]);
        while let Some(folder) = folders.pop() {
            let listed = fs::read_dir(&folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
            let mut failures = Vec::new();
            for entry in listed.map_err(|error| failures.push((folder, error))).unwrap_or_default() {
                listing
                    .consider(plan, &entry, &mut folders)
                    .unwrap_or_else(|error| failures.push((entry.path(), error)));
            }
            let mut lasting =
                failures.iter().filter(|(path, error)| error.kind() != io::ErrorKind::NotFound || *path == plan.folder);
            if let Some((path, error)) = lasting.next() {
                listing.trouble = Some(format!("cannot read {path:?}: {error}"));
            }
        }
        // Sorting is stable, so files of equal age stay in the order of their names.
        let files = &mut listing.files;
        files.sort_by(|one, other| {
            one.path.file_name().cmp(&other.path.file_name()).then_with(|| one.path.cmp(&other.path))
        });
        match plan.order {
            Order::Oldest => files.sort_by_key(|file| file.modified),
            Order::Youngest => files.sort_by_key(|file| Reverse(file.modified)),
            Order::Random => fastrand::shuffle(files),
        }
        listing
    }

    fn consider(&mut self, plan: &Spooldir, entry: &DirEntry, folders: &mut Vec<PathBuf>) -> io::Result<()> {
        let name = entry.file_name();
        let name = name.to_string_lossy();
        // A link to a folder is not followed, because links can form a cycle.
        let is_folder = entry.file_type()?.is_dir();
        let is_done = !is_folder && (name.ends_with(&plan.suffix) || name.ends_with(FAILED_SUFFIX));
        if is_done || name.starts_with('.') || plan.ignore.matches(&name) {
            return Ok(());
        }
        let path = entry.path();
        if is_folder {
            // A sink that writes here keeps its unfinished files in `_weir`.
            folders.extend((plan.is_recursive && path != plan.tracker_folder && name != "_weir").then_some(path));
            return Ok(());
        }
        if !plan.include.matches(&name) {
            return Ok(());
        }
        if plan.disposal == Disposal::Mark && plan.marker_of(&path).map_or(Ok(false), fs::exists)? {
            return Ok(());
        }
        let found = fs::metadata(&path)?;
        if found.is_file() {
            self.files.push(Waiting { path, size: found.len(), modified: found.modified()? });
        }
        Ok(())
    }
}
