//! Lists the regular files in the watched folders, following the symbolic links that a file group matches.
//!
//! A folder that changes while it is listed is listed again, so that a rename does not hide a file.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::clock::{self, Time};
use super::group::FileGroup;

/// A folder's modification time is coarse. If the time is this recent, a further change may leave the time as it is.
const RECENT: Duration = Duration::from_secs(2);
/// The longest chain of links that Linux follows.
const MOST_LINKS: usize = 40;

/// The metadata that identifies a file, and shows whether the file has changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stat {
    pub device: u64,
    pub inode: u64,
    /// The creation time, if the file system keeps one. It tells a file from an earlier file that had the same inode.
    pub born: Option<Time>,
    pub modified: Time,
    pub size: u64,
}

impl From<Metadata> for Stat {
    fn from(metadata: Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            born: metadata.created().ok().map(clock::time),
            modified: metadata.modified().map_or(0, clock::time),
            size: metadata.len(),
        }
    }
}

impl Stat {
    pub fn of(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().map(Self::from)
    }

    pub fn id(&self) -> (u64, u64) {
        (self.device, self.inode)
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        self.device == other.device && self.has_inode_of(other)
    }

    /// Like [`Self::is_same_file`], but ignores the device, whose number can change at boot.
    pub fn has_inode_of(&self, other: &Self) -> bool {
        self.inode == other.inode && self.born.zip(other.born).is_none_or(|(one, other)| one == other)
    }

    pub fn is_recent(&self) -> bool {
        Duration::from_nanos(self.modified.abs_diff(clock::wall())) < RECENT
    }
}

/// A file in a listing.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The file's own path, after following any link.
    pub path: PathBuf,
    /// The symbolic link through which the file was found.
    pub link: Option<PathBuf>,
    pub stat: Stat,
}

impl Entry {
    /// The path that a file group must match: the link if there is one, and otherwise the file's own path.
    pub fn name(&self) -> &Path {
        self.link.as_ref().unwrap_or(&self.path)
    }
}

#[derive(Default)]
pub struct Listing {
    pub entries: Vec<Entry>,
    /// The metadata of each folder, from just before it was listed. The listing holds as long as none of them changes.
    pub folders: BTreeMap<PathBuf, Option<Stat>>,
    /// The folders of the file groups that could not be read.
    pub failures: Vec<(PathBuf, io::Error)>,
}

impl Listing {
    /// Lists the groups' folders, the folders that their links lead into, and the `others`.
    pub fn of(groups: &[FileGroup], mut others: BTreeSet<PathBuf>) -> Self {
        let (mut listing, mut own) = (Self::default(), BTreeSet::new());
        for group in groups {
            let visit = |folder: &Path| _ = listing.folders.insert(folder.to_owned(), Stat::of(folder));
            own.extend(group.folders(visit, &mut listing.failures));
        }
        let is_wanted = |link: &Path| groups.iter().any(|group| group.matches(link));
        for folder in &own {
            match listing.add(folder, is_wanted) {
                Ok(targets) => others.extend(targets.iter().filter_map(|target| target.parent()).map(Path::to_owned)),
                Err(error) => listing.failures.push((folder.clone(), error)),
            }
        }
        // A link's target can be read without the right to list its folder.
        others.difference(&own).for_each(|folder| drop(listing.add(folder, |_| false)));
        let is_named = |folder: &Path| groups.iter().any(|group| group.base == folder);
        listing.failures.retain(|(folder, error)| error.kind() != io::ErrorKind::NotFound || is_named(folder));
        listing
    }

    /// Adds a folder's files, and returns the targets of its wanted links, including links that dangle.
    ///
    /// A rename during a listing can hide a file. So a folder that has just changed is listed until two listings agree.
    fn add(&mut self, folder: &Path, is_wanted: impl Fn(&Path) -> bool + Copy) -> io::Result<Vec<PathBuf>> {
        let before = Stat::of(folder);
        self.folders.entry(folder.to_owned()).or_insert(before);
        let (mut entries, mut targets) = list(folder, is_wanted)?;
        for _ in (0..5).filter(|_| before.is_none_or(|it| it.is_recent()) || Stat::of(folder) != before) {
            let earlier = Vec::from_iter(std::mem::take(&mut entries).iter().map(identity));
            (entries, targets) = list(folder, is_wanted)?;
            if entries.iter().map(identity).eq(earlier) {
                break;
            }
        }
        self.entries.append(&mut entries);
        Ok(targets)
    }

    pub fn has_folder(&self, folder: &Path) -> bool {
        self.folders.get(folder).is_some_and(Option::is_some)
    }
}

fn identity(entry: &Entry) -> (u32, u64, Option<Time>) {
    (crc32c::crc32c(entry.name().as_os_str().as_encoded_bytes()), entry.stat.inode, entry.stat.born)
}

fn list(folder: &Path, is_wanted: impl Fn(&Path) -> bool) -> io::Result<(Vec<Entry>, Vec<PathBuf>)> {
    let (mut entries, mut targets) = (Vec::new(), Vec::new());
    for found in fs::read_dir(folder)? {
        let (path, is_link) = found.map(|it| (it.path(), it.file_type().is_ok_and(|kind| kind.is_symlink())))?;
        let (path, link) = match is_link {
            true if is_wanted(&path) => (target_of(&path), Some(path)),
            true => continue,
            false => (path, None),
        };
        targets.extend(link.is_some().then(|| path.clone()));
        match fs::metadata(link.as_ref().unwrap_or(&path)) {
            Ok(metadata) if metadata.is_file() => entries.push(Entry { path, link, stat: metadata.into() }),
            // A folder that can be listed but not entered must not be mistaken for an empty folder.
            Err(error) if error.kind() != io::ErrorKind::NotFound && !is_link => return Err(error),
            _ => {}
        }
    }
    entries.sort_unstable_by(|one, other| one.name().as_os_str().cmp(other.name().as_os_str()));
    Ok((entries, targets))
}

/// The end of a chain of links, whether or not a file is there. A link in `/proc` may lead to a file that has no path,
/// and is then returned itself.
pub fn target_of(link: &Path) -> PathBuf {
    let step = |path: &PathBuf| Some(path.parent()?.join(fs::read_link(path).ok()?));
    let target = std::iter::successors(Some(link.to_owned()), step).take(MOST_LINKS).last();
    target.filter(|target| target.exists() || !link.exists()).unwrap_or_else(|| link.to_owned())
}

/// The folders just below a folder, where logrotate's `olddir` and Log4j put old logs.
pub fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}
