//! Adds partitions to a sink's Hive table.
//!
//! A partition is added only when its folder exists, and only when its files have the table's format. One file of
//! another format would fail every query of the whole table.

use std::collections::HashSet;
use std::io::Read;

use anyhow::{Context, Error, Result};

use super::HiveTable;
use super::declaration::Declaration;
use super::formats::FileFormat;
use super::partition_keys::value_in;
use crate::hive::{Client, Refusal, Table};
use crate::store::{Store, Stores, in_parallel, path_in};
use crate::table::TableSink;
use crate::table::sql::url_of;

/// How many partitions one call adds.
const BATCH: usize = 100;

/// A connection to the metastore, whose table describes the sink's files.
pub struct Registration<'a> {
    sink: &'a TableSink,
    hive: &'a HiveTable,
    store: &'a dyn Store,
    client: Client<'a>,
    table: Table,
    /// Why the table lacks some of the sink's columns or fields. Partitions are added all the same.
    pub refusal: Option<Error>,
    is_over: &'a dyn Fn() -> bool,
}

/// What a partition's folder holds.
enum Contents {
    Missing,
    Empty,
    OwnFormat,
    OtherFormat,
}

impl HiveTable {
    /// Connects, and creates the table or adds the columns that it lacks.
    pub fn open<'a>(
        &'a self,
        sink: &'a TableSink,
        stores: &'a Stores,
        is_over: &'a dyn Fn() -> bool,
    ) -> Result<Registration<'a>> {
        let (declaration, store) = (Declaration { sink, hive: self }, stores.of(&sink.root));
        let (mut client, found) = self.metastore.open(is_over)?;
        let table = found.map_or_else(|| declaration.create(&mut client, store), Ok)?;
        let (table, refusal) = declaration.update(&mut client, table)?;
        Ok(Registration { sink, hive: self, store, client, table, refusal, is_over })
    }
}

impl TableSink {
    /// Does [`Registration::add`] for a command, if the sink has a Hive table. Fails if a partition is refused.
    pub fn register(&self, stores: &Stores, named: &[String], searches: bool) -> Result<()> {
        let Some(hive) = &self.hive else { return Ok(()) };
        let mut registration = hive.open(self, stores, &|| false)?;
        registration.refusal.iter().for_each(|refusal| tracing::warn!("{}: {refusal:#}", self.name));
        registration.add(named, searches)?.into_iter().next().map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Drops these partitions from the sink's Hive table, if it has one. A table of another folder is left alone.
    pub fn unregister(&self, partitions: &[&str]) -> Result<()> {
        let Some(hive) = self.hive.as_ref().filter(|hive| !hive.keys.names.is_empty() && !partitions.is_empty()) else {
            return Ok(());
        };
        let (mut client, Some(table)) = hive.metastore.open(&|| false)? else { return Ok(()) };
        Declaration { sink: self, hive }
            .check(&table)
            .with_context(|| format!("the Hive table {}", hive.metastore.table))?;
        for (partition, values) in partitions.iter().filter_map(|it| Some((it, hive.keys.values(it)?))) {
            let failed = || format!("cannot drop {partition:?} from the Hive table {}", hive.metastore.table);
            client.drop_partition(&values).with_context(failed)?;
        }
        Ok(())
    }
}

impl Registration<'_> {
    /// When the table was created, in seconds since the epoch.
    pub fn created(&self) -> i64 {
        self.table.created()
    }

    /// Adds the partitions that the metastore lacks, of those that are `named` and, if `searches`, of all that have
    /// files. Returns those that cannot be read or that the metastore refuses, which hold up no others.
    pub fn add(&mut self, named: &[String], searches: bool) -> Result<Vec<(String, Error)>> {
        if self.hive.keys.names.is_empty() {
            return Ok(Vec::new());
        }
        let mut partitions = Vec::from_iter(named.iter().filter(|it| self.sink.shape.is_partition(it)).cloned());
        if searches {
            partitions.extend(self.folders()?);
        }
        partitions.retain(|partition| !self.sink.has_expired(partition));
        let (mut refused, mut unreadable, named) = (Vec::new(), Vec::new(), HashSet::<_>::from_iter(named));
        for batch in self.missing(partitions)?.chunks(BATCH) {
            anyhow::ensure!(!(self.is_over)(), "the work is stopped with its flow");
            let (sink, store, mut ready) = (self.sink, self.store, Vec::new());
            let mut folders = in_parallel(batch, |it| (it, contents(sink, store, &it.0)));
            folders.sort_by_key(|(it, _)| *it);
            for (it, contents) in folders {
                match contents {
                    Ok(Contents::OwnFormat) => ready.push(it),
                    // A named partition's folder is made while its first file is still open.
                    Ok(Contents::Empty) if named.contains(&it.0) => ready.push(it),
                    Ok(Contents::OtherFormat) => unreadable.push(it.0.clone()),
                    Ok(Contents::Empty | Contents::Missing) => {}
                    Err(error) => refused.push((it.0.clone(), error)),
                }
            }
            self.add_ready(&ready, &mut refused)?;
        }
        self.warn_of(&unreadable);
        Ok(refused)
    }

    /// The partitions that the metastore lacks, each once and with its values.
    fn missing(&mut self, partitions: Vec<String>) -> Result<Vec<(String, Vec<String>)>> {
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        let names = self.client.partition_names()?;
        let mut known = HashSet::<Vec<_>>::from_iter(names.iter().map(|name| name.split('/').map(value_in).collect()));
        let mut missing = Vec::new();
        for partition in partitions {
            match self.hive.keys.values(&partition) {
                Some(values) => missing.extend(known.insert(values.clone()).then_some((partition, values))),
                None => tracing::warn!(
                    "{}: {partition:?} lacks a folder for a partition column, so Hive does not see its files (help: \
                     write the folder as name=%{{header}} in hdfs.path, or set the header in every event)",
                    self.sink.name
                ),
            }
        }
        Ok(missing)
    }

    fn add_ready(&mut self, ready: &[&(String, Vec<String>)], refused: &mut Vec<(String, Error)>) -> Result<()> {
        let Some((first, _)) = ready.first() else { return Ok(()) };
        let (root, name) = (url_of(&self.sink.root), &self.hive.metastore.table);
        // A partition keeps the columns that it is added with, and another agent may have added some during a search.
        let latest = self.client.table()?.with_context(|| format!("the Hive table {name} is dropped"))?;
        self.table = self.table.with_columns(&latest.columns());
        let partitions = Vec::from_iter(ready.iter().map(|(path, values)| (&values[..], format!("{root}/{path}"))));
        let mut add = || self.client.add_partitions(&self.table, &partitions);
        // The second try is for a partition that another agent was adding at the same time.
        let outcome = add().or_else(|error| if ready.len() == 1 && error.is::<Refusal>() { add() } else { Err(error) });
        match outcome.with_context(|| format!("cannot add {first:?} to the Hive table {name}")) {
            Ok(()) => tracing::info!("{}: the Hive table {name} has {}", self.sink.name, listed(first, ready.len())),
            Err(error) if !error.is::<Refusal>() => return Err(error),
            Err(error) if ready.len() == 1 => refused.push((first.clone(), error)),
            Err(_) => ready.chunks(1).try_for_each(|one| self.add_ready(one, refused))?,
        }
        Ok(())
    }

    /// The folders that are as deep as partitions are. Those folders are not listed themselves, as they may be many.
    fn folders(&self) -> Result<Vec<String>> {
        let (sink, store, mut level) = (self.sink, self.store, vec![String::new()]);
        for _ in 0..self.hive.keys.depth() {
            let list = |folder: String| store.items(&sink.root.join(&folder)).map(|items| (folder, items));
            for listed in in_parallel(std::mem::take(&mut level), list) {
                let (folder, items) = listed?;
                if folder.is_empty() || items.iter().all(|item| item.name != "_weir") {
                    let below = items.iter().filter(|it| it.length.is_none()).map(|it| path_in(&folder, &it.name));
                    level.extend(below.filter(|path| sink.shape.leads_to_partitions(path)));
                }
            }
        }
        level.sort();
        Ok(level)
    }

    fn warn_of(&self, unreadable: &[String]) {
        let Some(first) = unreadable.first() else { return };
        let format = FileFormat::of(self.sink.format);
        let help = match format {
            FileFormat::Parquet => "`weir compact --to parquet` converts the files, and then adds the partitions",
            _ => "move those files away, or add the partitions with their own format",
        };
        tracing::warn!(
            "{}: the Hive table {} is left without {}, where some files are not {format} files (help: {help})",
            self.sink.name,
            self.hive.metastore.table,
            listed(first, unreadable.len())
        );
    }
}

fn listed(first: &str, count: usize) -> String {
    if count == 1 {
        format!("the partition {first:?}")
    } else {
        format!("the partition {first:?} and {} more", count - 1)
    }
}

/// Opens only the first and the last file by name, which are the oldest and the newest of a sink that has changed its
/// format.
fn contents(sink: &TableSink, store: &dyn Store, partition: &str) -> Result<Contents> {
    let folder = sink.root.join(partition);
    let mut files = store.items(&folder)?;
    files.retain(|it| it.length.is_some_and(|length| length > 0) && !it.name.starts_with(['_', '.']));
    files.sort_by(|one, other| one.name.cmp(&other.name));
    for file in files.first().into_iter().chain(files.iter().skip(1).next_back()) {
        let mut start = Vec::new();
        store.read(&folder.join(&file.name))?.take(4).read_to_end(&mut start)?;
        if FileFormat::of_magic(&start) != FileFormat::of(sink.format) {
            return Ok(Contents::OtherFormat);
        }
    }
    Ok(match files.is_empty() {
        false => Contents::OwnFormat,
        true if store.exists(&folder)? => Contents::Empty,
        true => Contents::Missing,
    })
}
