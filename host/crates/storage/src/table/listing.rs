//! Lists a table's partitions, one folder level at a time, with one call to the store for each folder.

use super::{Selection, Table};
use crate::store::{Item, Result, in_parallel, path_in};

/// The files of one partition. Each list is sorted by path.
#[derive(Debug, Default)]
pub struct Partition {
    /// The path below the root. Empty for the root itself.
    pub path: String,
    pub published: Vec<File>,
    pub in_use: Vec<File>,
    /// The other files, whose names Hive skips, such as `_SUCCESS`.
    pub hidden: Vec<File>,
}

#[derive(Clone, Debug)]
pub struct File {
    /// The path below the root.
    pub path: String,
    pub length: u64,
}

impl Partition {
    pub fn files(&self) -> impl Iterator<Item = &File> {
        self.published.iter().chain(&self.in_use).chain(&self.hidden)
    }
}

impl Table {
    /// The selected partitions, sorted by path. Empty folders are included.
    pub fn partitions(&self, selection: &Selection) -> Result<Vec<Partition>> {
        let (mut partitions, mut level) = (Vec::new(), vec![String::new()]);
        while !level.is_empty() {
            for listed in in_parallel(std::mem::take(&mut level), |folder| self.list_folder(folder, selection)) {
                let (partition, below) = listed?;
                partitions.extend(partition);
                level.extend(below);
            }
        }
        partitions.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(partitions)
    }

    /// A folder that is missing has no files.
    pub fn partition(&self, path: &str) -> Result<Partition> {
        Ok(self.classify_files(path.to_owned(), self.store().items(&self.root.join(path))?))
    }

    /// Lists a folder. Returns the folder if it is a selected partition, and the subfolders that may lead to more
    /// partitions.
    fn list_folder(&self, folder: String, selection: &Selection) -> Result<(Option<Partition>, Vec<String>)> {
        let items = self.store().items(&self.root.join(&folder))?;
        let is_another_root = !folder.is_empty() && items.iter().any(|item| item.name == "_weir");
        if is_another_root {
            return Ok((None, Vec::new()));
        }
        let is_promising = |path: &String| {
            selection.reaches(path) && self.sinks.iter().any(|sink| sink.shape.leads_to_partitions(path))
        };
        let folders = items.iter().filter(|item| item.length.is_none());
        let below = folders.map(|item| path_in(&folder, &item.name)).filter(is_promising).collect();
        let is_wanted = selection.includes(&folder) && self.sink_of(&folder).is_some();
        Ok((is_wanted.then(|| self.classify_files(folder, items)), below))
    }

    fn classify_files(&self, path: String, mut items: Vec<Item>) -> Partition {
        let mut partition = Partition { path, ..Partition::default() };
        items.sort_by(|one, other| one.name.cmp(&other.name));
        for Item { name, length } in items {
            let Some(length) = length else { continue };
            let list = if self.sinks.iter().any(|sink| sink.shape.is_in_use(&name)) {
                &mut partition.in_use
            } else if name.starts_with(['_', '.']) {
                &mut partition.hidden
            } else {
                &mut partition.published
            };
            list.push(File { path: path_in(&partition.path, &name), length });
        }
        partition
    }
}
