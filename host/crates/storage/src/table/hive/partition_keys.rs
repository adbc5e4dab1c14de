//! Which folders of a sink's path are the partition columns of its Hive table.

use weir_core::config::{Invalid, Section};

use crate::hive::Metastore;
use crate::table::layout::{DEFAULT_PARTITION, Shape, unescape};

const NAMES: &str = "hive.partitionColumns";

pub struct PartitionKeys {
    /// In lower case, as the metastore keeps names.
    pub(super) names: Vec<String>,
    levels: Vec<Level>,
}

/// One folder level below the table's root.
#[derive(Clone, Copy, PartialEq)]
enum Level {
    /// Every partition has the same name here, so the level needs no column.
    Fixed,
    NameAndValue,
    Value,
}

impl PartitionKeys {
    pub fn read_names(keys: &mut Section) -> Option<String> {
        keys.optional(
            NAMES,
            "the names in `hdfs.path`",
            "A name for each folder that has an escape or a `=`, such as `dt, hr` for `%Y%m%d/%H`.",
        )
    }

    pub(super) fn of(keys: &mut Section, shape: &Shape, given: Option<&str>) -> Option<Self> {
        let key = if given.is_some() { NAMES } else { Metastore::TABLE };
        Self::new(shape, given, &keys.full_key(NAMES)).map_err(|what| keys.error(key, what)).ok()
    }

    fn new(shape: &Shape, given: Option<&str>, key: &str) -> Result<Self, Invalid> {
        let level = |&(name, varies): &(Option<&str>, bool)| match name {
            Some(_) => Level::NameAndValue,
            None if varies => Level::Value,
            None => Level::Fixed,
        };
        let levels = Vec::from_iter(shape.columns().iter().map(level));
        let names: Vec<_> = match given {
            Some(names) => names.split([',', ' ', '\t']).filter(|name| !name.is_empty()).collect(),
            None => shape.columns().into_iter().filter_map(|(name, _)| name).collect(),
        };
        let names = Vec::from_iter(names.into_iter().map(str::to_ascii_lowercase));
        let wanted = levels.iter().filter(|level| **level != Level::Fixed).count();
        let is_valid = |(index, name): (usize, &String)| {
            !name.is_empty()
                && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
                && !names[..index].contains(name)
        };
        let cause = match names.iter().enumerate().find(|&it| !is_valid(it)) {
            Some((_, name)) => format!("{name:?} cannot name a partition column, or is used twice"),
            None if names.len() == wanted => return Ok(Self { names, levels }),
            None if wanted == 0 => return Err(Invalid::new("all files are in one folder", "remove this key")),
            None if given.is_some() => format!("the folders {} need one name each", shape.folders),
            None => format!("the folders {} are not all written name=value, so they need names", shape.folders),
        };
        let example = Vec::from_iter((1..=wanted).map(|number| format!("column{number}"))).join(", ");
        Err(Invalid::new(cause, format!("name the partition columns in their order, as in {key} = {example}")))
    }

    /// How many folders below the root a partition is.
    pub(super) fn depth(&self) -> usize {
        self.levels.len()
    }

    /// The values of a partition's columns. `None` if the folder lacks a level, as it does when a header is missing.
    pub(super) fn values(&self, partition: &str) -> Option<Vec<String>> {
        let folders = Vec::from_iter(partition.split('/'));
        let value = |(level, folder): (&Level, &&str)| match level {
            Level::Fixed => None,
            Level::Value => Some(unescape(folder)),
            Level::NameAndValue => Some(value_in(folder)),
        };
        (folders.len() == self.depth()).then(|| self.levels.iter().zip(&folders).filter_map(value).collect())
    }
}

/// The value of a name such as `dt=2024-05-01`.
pub(super) fn value_in(name: &str) -> String {
    unescape(name.split_once('=').map(|(_, value)| value).filter(|it| !it.is_empty()).unwrap_or(DEFAULT_PARTITION))
}
