//! One component's keys apart from any agent: in a file beside a guest's sample, or as an earlier run saved them.

use std::collections::BTreeMap;
use std::path::Path;

use super::agent::own_properties;
use super::filter::Filters;
use super::properties::{self, Properties, Property};
use super::substitution::Substitution;
use super::{Place, Problems, Section, Zone};

const MAX_FILE_BYTES: u64 = 8 << 20;

impl Section {
    /// The values are taken as they are.
    pub fn of_pairs(prefix: &str, pairs: &BTreeMap<String, String>) -> Self {
        let place = Place { file: Path::new("").into(), line: 0 };
        let properties = pairs.iter().map(|(key, value)| (key.clone(), Property::new(value.clone(), place.clone())));
        Self::new(prefix.to_owned(), place.clone(), properties.collect())
    }

    /// The file need not exist. Values are read as an agent's are, except that they see no environment.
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
