//! Reads and checks the table that a file sink writes. Files are named by their paths relative to the table's root.

use std::collections::BTreeMap;
use std::ops::Range;

use super::lines::{line, number_of};
use super::store::Store;
use super::{backups, records};

#[derive(Clone)]
pub struct Table {
    pub store: Store,
    pub root: String,
}

impl Table {
    pub fn path(&self, below: &str) -> String {
        format!("{}/{below}", self.root)
    }

    /// The published files, sorted by path.
    pub fn published(&self) -> Vec<String> {
        self.files_but_staged().into_iter().filter(|file| !is_hidden(file) && !file.ends_with(".tmp")).collect()
    }

    /// The staging paths of the files that agents have committed but not yet closed.
    pub fn open(&self) -> Vec<String> {
        let mut open =
            Vec::from_iter(backups::unpublished(self).into_iter().filter(|it| it.is_open).map(|it| it.staged));
        open.sort();
        open
    }

    /// The `.tmp` files, which Flume has open.
    pub fn in_use(&self) -> Vec<String> {
        self.files_but_staged().into_iter().filter(|file| file.ends_with(".tmp")).collect()
    }

    /// The files that Hive would read. Hive skips only the names that start with `_` or `.`.
    pub fn seen_by_hive(&self) -> Vec<String> {
        self.files_but_staged().into_iter().filter(|file| !is_hidden(file)).collect()
    }

    /// The working files under `_weir`. After a clean stop there should be none.
    pub fn staged(&self) -> Vec<String> {
        // The manifest, backups, finished rewrites, schemas, and a Kafka group's ledger and dead letters are permanent.
        let lasting = [
            "_weir/accounts/",
            "_weir/rewrites/done/",
            "_weir/rewrites/head/",
            "_weir/schemas/",
            "_weir/notices/.expired",
            "_weir/kafka-",
        ];
        let stays = |file: &String| file.contains("/backup/") || lasting.iter().any(|folder| file.starts_with(folder));
        self.files_below("_weir/").into_iter().filter(|file| !stays(file)).collect()
    }

    #[track_caller]
    pub fn bytes(&self, file: &str) -> Vec<u8> {
        self.store.read(&self.path(file)).unwrap_or_else(|| panic!("{file} is gone"))
    }

    #[track_caller]
    pub fn bodies(&self, file: &str) -> Vec<Vec<u8>> {
        records::bodies(&self.bytes(file)).unwrap_or_else(|| panic!("{file} is torn or malformed"))
    }

    /// The body of every published event, file after file.
    pub fn events(&self) -> Vec<String> {
        self.partitions().into_values().flatten().collect()
    }

    /// The bodies of the published events, by partition folder.
    pub fn partitions(&self) -> BTreeMap<String, Vec<String>> {
        let mut partitions = BTreeMap::<_, Vec<_>>::new();
        for file in self.published() {
            partitions.entry(partition_of(&file).to_owned()).or_default().extend(self.bodies(&file).iter().map(text));
        }
        partitions
    }

    /// The bodies of the committed events, published or not. A call can miss a file that is being moved, so poll.
    pub fn committed(&self) -> Vec<String> {
        let (unpublished, published) = (backups::unpublished(self), self.published());
        let staged = unpublished.iter().filter(|file| !published.contains(&file.final_name));
        let files =
            published.iter().map(|file| (file, None)).chain(staged.map(|file| (&file.staged, Some(file.length))));
        let bodies = |(file, length): (&String, Option<usize>)| {
            let bytes = self.store.read(&self.path(file))?;
            records::bodies(bytes.get(..length.unwrap_or(bytes.len()))?)
        };
        files.filter_map(bodies).flatten().map(text).collect()
    }

    #[track_caller]
    pub fn assert_nothing_is_left_over(&self) {
        assert_eq!(self.in_use(), [""; 0], "in-use files are left");
        assert_eq!(self.staged(), [""; 0], "staged files are left");
    }

    /// Checks that the table holds exactly these numbered lines, each once, unchanged and in the right partition, and
    /// that no orphan files are left.
    #[track_caller]
    pub fn assert_exactly_once(&self, numbers: Range<u64>) {
        let mut counts = vec![0_u32; (numbers.end - numbers.start) as usize];
        for file in self.published() {
            let (partition, bodies) = (partition_of(&file), self.bodies(&file));
            assert!(!bodies.is_empty(), "{file} holds no event");
            for body in bodies {
                let number = number_of(&body).filter(|number| numbers.contains(number));
                let Some(number) = number else { panic!("{file} holds a stray line: {}", text(&body)) };
                let expected = line(number);
                assert!(body == expected.body, "{file} holds a changed line: {}", text(&body));
                assert!(partition == expected.partition, "line {number} is in {file}, not {}", expected.partition);
                counts[(number - numbers.start) as usize] += 1;
            }
        }
        let lost = runs(numbers.clone().zip(&counts).filter(|(_, count)| **count == 0).map(|(number, _)| number));
        let repeated = runs(numbers.clone().zip(&counts).filter(|(_, count)| **count > 1).map(|(number, _)| number));
        assert!(lost.is_empty() && repeated.is_empty(), "of {numbers:?}, lost {lost:?} and repeated {repeated:?}");
        self.assert_nothing_is_left_over();
    }

    fn files_but_staged(&self) -> Vec<String> {
        self.files_below("")
    }

    fn files_below(&self, folder: &str) -> Vec<String> {
        let mut files = Vec::new();
        for (name, is_folder) in self.store.list(&self.path(folder)) {
            match is_folder {
                true if name == "_weir" => {}
                true => files.extend(self.files_below(&format!("{folder}{name}/"))),
                false => files.push(format!("{folder}{name}")),
            }
        }
        files.sort();
        files
    }
}

pub fn partition_of(file: &str) -> &str {
    file.rsplit_once('/').map_or("", |(folder, _)| folder)
}

fn is_hidden(file: &str) -> bool {
    file.split('/').any(|name| name.starts_with(['_', '.']))
}

fn text(body: impl AsRef<[u8]>) -> String {
    String::from_utf8_lossy(body.as_ref()).into_owned()
}

/// Groups numbers into ranges and keeps the first 20, because ranges show the pattern of a fault better than numbers
/// do.
fn runs(numbers: impl Iterator<Item = u64>) -> Vec<Range<u64>> {
    let mut runs: Vec<Range<u64>> = Vec::new();
    for number in numbers {
        match runs.last_mut() {
            Some(run) if run.end == number => run.end += 1,
            _ => runs.push(number..number + 1),
        }
    }
    runs.truncate(20);
    runs
}
