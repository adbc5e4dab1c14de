//! `format = regex`, which makes a field of each named group.

use weir_parse::{EventError, Regex};
use weir_sdk::SettingError;

use crate::Format;
use crate::object::Object;

const NO_MATCH: EventError = EventError::Other { counter: "no_match", reason: "the regex does not match the line" };

pub struct Groups {
    regex: Regex,
    /// The number and the name of each named group.
    names: Vec<(usize, String)>,
}

impl Groups {
    pub fn new(pattern: &str) -> Result<Self, SettingError> {
        let regex = Regex::new(pattern).map_err(|error| error.at("regex"))?;
        // `Regex` finds a group by its name, but does not list the names.
        let listing = regex_lite::Regex::new(pattern).map_err(|error| SettingError::new("regex", error))?;
        let named = |(number, name): (usize, Option<&str>)| Some((number, name?.to_owned()));
        let names = Vec::from_iter(listing.capture_names().enumerate().filter_map(named));
        if names.is_empty() {
            return Err(SettingError::new("regex", "it has no named group").help("name one, as in (?<level>[A-Z]+)"));
        }
        Ok(Self { regex, names })
    }
}

impl Format for Groups {
    fn read(&mut self, line: &[u8], object: &mut Object) -> Result<(), EventError> {
        let whole = self.regex.search(line).then(|| self.regex.group(0)).flatten().ok_or(NO_MATCH)?;
        for (number, name) in &self.names {
            object.add_bare(name, self.regex.group(*number).map_or(&[], |span| &line[span]));
        }
        object.add_unparsed(&line[..whole.start]);
        object.add_unparsed(&line[whole.end..]);
        Ok(())
    }
}
