//! Looks for the files that are in the manifest, and that a listing did not show.
//!
//! An agent's file only moves forward, from staging to its final name, so a search in that order cannot miss it. A
//! ledger of format 1 may have left the file under an in-use name in between.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Report, State, Verifier};
use crate::ledger::staging_area;
use crate::manifest::{FileEntry, ManifestContents};
use crate::store::{Kind, in_parallel, name_of};
use crate::table::rewrites::area::RewriteArea;
use crate::table::{File, Partition};

/// A rewrite may take a file just after one search has looked for rewrites. The second search then finds that rewrite.
const SEARCHES: usize = 2;
const LOOK_EVERY: Duration = Duration::from_millis(200);

impl Verifier<'_> {
    pub(super) fn search(
        &self,
        mut suspects: Vec<FileEntry>,
        contents: &mut ManifestContents,
        report: &mut Report,
    ) -> Result<()> {
        let mut first_seen = HashMap::new();
        for _ in 0..SEARCHES {
            let in_rewrites = self.unfinished_rewrites(&mut first_seen, report)?;
            if suspects.is_empty() {
                break;
            }
            self.table.manifest().refresh(contents, |_| {})?;
            suspects.retain(|file| !contents.is_retired(&file.path));
            for file in suspects.extract_if(.., |file| in_rewrites.contains(&file.path)) {
                report.note(State::InRewrite, &file.path, Some(&file), None);
            }
            suspects = self.search_candidate_paths(suspects, report)?;
        }
        for file in suspects {
            report.note(State::Missing, &file.path, Some(&file), None);
        }
        Ok(())
    }

    /// Waits for the unfinished rewrites to end. Returns the old and the new paths of those that do not end in time.
    fn unfinished_rewrites(
        &self,
        first_seen: &mut HashMap<String, Instant>,
        report: &mut Report,
    ) -> Result<HashSet<String>> {
        let area = RewriteArea::of(&self.table.stores, &self.table.root);
        let rewrites = loop {
            let rewrites = area.unfinished()?;
            let Some(rewrite) = rewrites.last() else { break rewrites };
            let since = first_seen.entry(rewrite.id.clone()).or_insert_with(|| {
                self.progress.suspend(|| tracing::info!("waiting for the rewrite {} to end", rewrite.id));
                Instant::now()
            });
            if since.elapsed() >= self.rewrite_timeout {
                break rewrites;
            }
            thread::sleep(LOOK_EVERY);
        };
        report.unfinished_rewrites = rewrites.iter().map(|rewrite| rewrite.plan.command.clone()).collect();
        Ok(rewrites.iter().flat_map(|rewrite| rewrite.plan.paths()).cloned().collect())
    }

    /// Looks for the files in staging, and then in their partitions. Returns the files that are in neither place.
    fn search_candidate_paths(&self, suspects: Vec<FileEntry>, report: &mut Report) -> Result<Vec<FileEntry>> {
        let staged = self.staged(&suspects)?;
        let is_staged = |file: &FileEntry| staged.contains(&(file.length, file.checksum));
        let (mut on_their_way, suspects): (Vec<_>, Vec<_>) = suspects.into_iter().partition(is_staged);

        let folders: BTreeSet<_> = suspects.iter().map(FileEntry::partition).collect();
        let listed = in_parallel(folders, |folder| self.table.partition(folder));
        let partitions = listed.into_iter().collect::<Result<Vec<_>, _>>()?;
        let by_path: HashMap<_, _> = partitions.iter().flat_map(Partition::files).map(|it| (&it.path, it)).collect();
        let in_use: HashMap<_, &[File]> = partitions.iter().map(|it| (it.path.as_str(), &it.in_use[..])).collect();
        let (mut arrived, mut lost) = (Vec::new(), Vec::new());
        for file in &suspects {
            let name = name_of(&file.path);
            match by_path.get(&file.path) {
                Some(&found) => arrived.push((found, file)),
                None if in_use[file.partition()].iter().any(|it| it.path.contains(name)) => {
                    on_their_way.push(file.clone())
                }
                None => lost.push(file.clone()),
            }
        }
        for file in on_their_way {
            report.note(State::OnItsWay, &file.path, Some(&file), None);
        }
        lost.extend(self.compare(arrived, report)?);
        Ok(lost)
    }

    /// The length and checksum of each staged file that could be one of these files. A staged file that cannot be read
    /// is taken to have moved on.
    fn staged(&self, files: &[FileEntry]) -> Result<HashSet<(u64, u32)>> {
        let (store, mut staged) = (self.table.store(), Vec::new());
        let lengths: HashSet<_> = files.iter().map(|file| file.length).collect();
        for ledger in BTreeSet::from_iter(files.iter().filter_map(|file| file.ledger.as_ref())) {
            let area = staging_area(&self.table.root, ledger);
            for writer in store.items(&area)?.iter().filter(|item| item.length.is_none()) {
                let folder = area.join(&writer.name);
                let items = match store.items(&folder) {
                    // The folder holds dead letters, which only the agent's user may see.
                    Err(error) if error.kind == Kind::Forbidden => continue,
                    items => items?,
                };
                for (length, name) in items.iter().filter_map(|item| Some((item.length?, &item.name))) {
                    staged.extend(lengths.contains(&length).then(|| (length, folder.join(name))));
                }
            }
        }
        let measured = in_parallel(staged, |(length, place)| Some((length, self.checksum(&place, length).ok()?)));
        Ok(measured.into_iter().flatten().collect())
    }
}
