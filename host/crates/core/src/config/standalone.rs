//! Reads one component's keys without an agent: from the file beside a guest's sample, or from pairs that an earlier
//! run saved.

use std::collections::BTreeMap;
use std::path::Path;

use super::agent::own_properties;
use super::filter::Filters;
use super::properties::{self, Properties, Property};
use super::substitution::Substitution;
use super::{Place, Problems, Section, Zone};

const MAX_FILE_BYTES: u64 = 8 << 20;

impl Section {
    /// Makes a section from saved pairs, with no substitution of `${…}`.
    pub fn of_pairs(prefix: &str, pairs: &BTreeMap<String, String>) -> Self {
        let place = Place { file: Path::new("").into(), line: 0 };
        let properties = pairs.iter().map(|(key, value)| (key.clone(), Property::new(value.clone(), place.clone())));
        Self::new(prefix.to_owned(), place.clone(), properties.collect())
    }

    /// Reads a section from a file, which need not exist. Values are substituted as in an agent's file, but without
    /// environment variables.
    pub fn of_file(path: &Path, overrides: &[(String, String)], zone: Zone, problems: &mut Problems) -> Self {
        let mut all = Properties::new();
        if path.exists() {
            properties::read(path, MAX_FILE_BYTES, &mut all, problems);
        }
        let place = Place { file: Path::new("--set").into(), line: 0 };
        for (key, value) in overrides.iter().cloned() {
            all.insert(key, Property::new(value, place.clone()));
        }
        let (system, filters) = (&BTreeMap::new(), &Filters::default());
        let substitution = Substitution { properties: &all, system, environment: &|_| None, filters, zone };
        Self::new(
            String::new(),
            Place { file: path.into(), line: 0 },
            own_properties("", |_| true, &substitution, problems),
        )
    }
}
