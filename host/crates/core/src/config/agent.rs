//! Picks one agent out of the properties files, and groups that agent's keys by component.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::filter::{self, Filters};
use super::properties::{self, Properties, Property};
use super::substitution::{Expanded, Substitution};
use super::{Invalid, Place, Problems, Section, Severity, Words, Zone, mistakes, nearest};

const KINDS: [&str; 4] = ["sources", "channels", "sinks", "sinkgroups"];

/// Which configuration to read.
#[derive(Clone, Debug)]
pub struct Request {
    /// At least one file. Later files override earlier ones.
    pub files: Vec<PathBuf>,
    pub agent: Option<String>,
    /// The system properties that `-D` sets.
    pub system: BTreeMap<String, String>,
    pub max_file_bytes: u64,
    /// The folder that `-c` names.
    pub conf_folder: Option<PathBuf>,
    /// Whether the commands of config filters may be run.
    pub runs_commands: bool,
}

pub struct Agent {
    pub name: String,
    pub sources: Vec<Section>,
    pub channels: Vec<Section>,
    pub sinks: Vec<Section>,
    pub sink_groups: Vec<Section>,
}

impl Agent {
    pub fn read(request: &Request, zone: Zone, problems: &mut Problems) -> Option<Self> {
        let mut all = Properties::new();
        for file in &request.files {
            properties::read(file, request.max_file_bytes, &mut all, problems);
        }
        let whole_file = Place { file: request.files.first()?.as_path().into(), line: 0 };
        // A bad line does not stop the reading, so that other problems are reported too. A missing file does, because
        // the problems that follow from it would mislead.
        if problems.with(Severity::Error).any(|problem| problem.place.line == 0) {
            return None;
        }
        mistakes::warn_of_keys(&all, problems);
        let name = choose(&all, request.agent.as_deref()).map_err(|what| problems.error(&whole_file, "", what)).ok()?;
        warn_of_other_names(&all, &name, problems);
        let environment = |name: &str| std::env::var(name).ok();
        let (prefix, mut filters) = (format!("{name}."), Filters::default());
        let unfiltered = Substitution {
            properties: &all,
            system: &request.system,
            environment: &environment,
            filters: &Filters::default(),
            zone,
        };
        let is_of_filter = |key: &str| key.split('.').next() == Some(filter::LIST);
        let own = own_properties(&prefix, is_of_filter, &unfiltered, problems);
        let mut agent = Section::new(name.clone(), whole_file.clone(), own);
        for mut keys in components(&mut agent, filter::LIST) {
            filters.add(&mut keys, request);
            problems.append(keys.finish());
        }
        warn_of_unlisted(&mut agent, &[filter::LIST]);
        problems.append(agent.finish());

        let substitution = Substitution { filters: &filters, ..unfiltered };
        let own = own_properties(&prefix, |key| !is_of_filter(key), &substitution, problems);
        let mut agent = Section::new(name.clone(), whole_file, own);
        let [mut sources, mut channels, mut sinks, mut sink_groups] = KINDS.map(|kind| components(&mut agent, kind));
        let lists = sources.iter().chain(&sinks).chain(&sink_groups).flat_map(Section::entries);
        let lists = lists.filter(|(key, _)| ["channels", "channel", "sinks"].contains(key));
        let used: BTreeSet<_> =
            lists.flat_map(|(_, names)| names.split_ascii_whitespace()).map(str::to_owned).collect();
        for (kind, sections) in KINDS.into_iter().zip([&mut sources, &mut channels, &mut sinks]) {
            skip_bare_names(&mut agent, kind, sections, &used);
        }
        for keys in sink_groups.extract_if(.., |keys| keys.entries().next().is_none()) {
            warn_of_bare_name(&mut agent, "sinkgroups", &keys, "sinks");
        }
        warn_of_unlisted(&mut agent, &KINDS);
        problems.append(agent.finish());
        Some(Self { name, sources, channels, sinks, sink_groups })
    }
}

fn agents(all: &Properties) -> BTreeSet<&str> {
    let keys = all.keys().filter_map(|key| key.split_once('.'));
    keys.filter(|(agent, key)| KINDS.contains(key) && !agent.starts_with("//")).map(|(agent, _)| agent).collect()
}

/// Warns once of each prefix that has components' keys but is no agent's name, as when lines were pasted from another
/// agent's file.
fn warn_of_other_names(all: &Properties, chosen: &str, problems: &mut Problems) {
    let mut names = agents(all);
    for (key, property) in all {
        let [name, kind, _] = key.splitn(3, '.').collect::<Vec<_>>()[..] else { continue };
        // A leading symbol is taken as an attempt to comment the line out.
        let is_meant = name.starts_with(|it: char| it.is_ascii_alphanumeric() || it == '"') && name.is_ascii();
        if is_meant && KINDS.contains(&kind) && names.insert(name) {
            let cause = format!("no agent is called {name:?}, so its keys have no effect");
            let help = format!("start them with {}, or remove them", chosen.escape_debug());
            problems.warn(&property.place, key, Invalid::new(cause, help));
        }
    }
}

fn choose(all: &Properties, wanted: Option<&str>) -> Result<String, Invalid> {
    let agents = agents(all);
    let listed = agents.iter().map(|agent| agent.escape_debug().to_string()).collect::<Vec<_>>().join(", ");
    match (wanted, agents.first()) {
        (_, None) => Err(Invalid::new(
            "no agent is defined here",
            "an agent starts with the lines a1.sources = r1, a1.channels = c1 and a1.sinks = k1",
        )),
        (Some(name), _) if agents.contains(name) => Ok(name.to_owned()),
        (Some(name), _) => {
            Err(Invalid::new(format!("there is no agent {name:?}"), format!("pass -n with one of: {listed}")))
        }
        (None, Some(only)) if agents.len() == 1 => Ok((*only).to_owned()),
        (None, _) => Err(Invalid::new("several agents are defined here", format!("pass -n with one of: {listed}"))),
    }
}

/// Returns the wanted properties under `prefix`, with the prefix removed and `${…}` substituted. A key with an empty
/// value counts as not set.
pub(super) fn own_properties(
    prefix: &str,
    is_wanted: impl Fn(&str) -> bool,
    substitution: &Substitution,
    problems: &mut Problems,
) -> Properties {
    let mut own = Properties::new();
    for (key, Property { value, place, .. }) in substitution.properties {
        let Some(short_key) = key.strip_prefix(prefix).filter(|key| is_wanted(key)) else { continue };
        if let Some(mistake) = mistakes::in_value(key, value) {
            problems.warn(place, key, mistake);
        }
        if value.contains(char::REPLACEMENT_CHARACTER) {
            problems.error(place, key, Invalid::new("the value is not UTF-8", "save the file as UTF-8"));
        }
        match substitution.apply(value) {
            Ok(Expanded { value, unresolved, unfiltered, failures, secrets }) => {
                unfiltered.into_iter().for_each(|what| problems.warn(place, key, what));
                failures.into_iter().for_each(|what| problems.error(place, key, what));
                // In a replacement string, `${name}` refers to a group of the regular expression.
                for what in unresolved.into_iter().filter(|_| !key.ends_with(".replaceString")) {
                    problems.warn(place, key, redact_if_secret(key, what));
                }
                if !value.is_empty() {
                    own.insert(short_key.to_owned(), Property { value, place: place.clone(), secrets });
                }
            }
            Err(what) => problems.error(place, key, redact_if_secret(key, what)),
        }
    }
    own
}

/// Whether a key's name suggests that its value is a secret.
pub fn is_secret(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    ["password", "secret", "jaas.config", "keystore.key"].iter().any(|word| key.contains(word))
}

/// For a secret key, replaces the message with one that quotes nothing: what looks like a `${…}` reference may be part
/// of the secret.
fn redact_if_secret(key: &str, what: Invalid) -> Invalid {
    if !is_secret(key) {
        return what;
    }
    let help = "check its name, and that the variable is set. Write $${ for the text itself";
    Invalid::new("a ${…} in this value cannot be resolved", help)
}

fn components(agent: &mut Section, kind: &str) -> Vec<Section> {
    let Words(names) = agent.optional(kind, "", "The agent's components of this kind.").unwrap_or_default();
    names.iter().map(|name| agent.split_off(&format!("{kind}.{name}"), kind)).collect()
}

/// Skips listed components that have no keys and that nothing refers to. Flume also runs the rest of such an agent.
fn skip_bare_names(agent: &mut Section, kind: &str, sections: &mut Vec<Section>, used: &BTreeSet<String>) {
    let is_bare = |keys: &Section| keys.entries().next().is_none() && !used.contains(keys.name());
    if sections.iter().all(is_bare) {
        return;
    }
    for keys in sections.extract_if(.., |keys| is_bare(keys)) {
        warn_of_bare_name(agent, kind, &keys, "type");
    }
}

fn warn_of_bare_name(agent: &mut Section, kind: &str, keys: &Section, first_key: &str) {
    let help = format!("remove it from this list, or add {}", keys.full_key(first_key));
    agent.warn(kind, Invalid::new(format!("{:?} has no keys, so it is left out", keys.name()), help));
}

/// Warns once of each component that has keys but is not listed, and of keys whose kind of component is misspelt.
fn warn_of_unlisted(agent: &mut Section, kinds: &[&str]) {
    let mut warned = BTreeSet::new();
    for key in agent.unread().cloned().collect::<Vec<_>>() {
        let mut words = key.split('.');
        let (Some(kind), Some(name)) = (words.next(), words.next()) else { continue };
        let what = match nearest(kind, kinds.iter().copied()) {
            Some(known) if words.next().is_none() => {
                let mut lists = agent.entries().filter(|(key, _)| *key == known);
                let is_listed = lists.any(|(_, names)| names.split_ascii_whitespace().any(|it| it == name));
                let list = agent.full_key(known);
                let help = match is_listed {
                    true => format!("put the name of a setting after it, as in {list}.{name}.type"),
                    false => format!("name a component and then its setting, as in {list}.NAME.type"),
                };
                Invalid::new("this key is incomplete, and has no effect", help)
            }
            Some(known) if known == kind => Invalid::new(
                format!("{name:?} is not listed, so its keys have no effect"),
                format!("add it to {}, or remove its keys", agent.full_key(kind)),
            ),
            Some(known) => Invalid::new(
                "this key is unknown, and has no effect",
                format!("did you mean {}?", agent.full_key(&key.replacen(kind, known, 1))),
            ),
            None => continue,
        };
        agent.mark_read(&key);
        if !kinds.contains(&kind) || warned.insert((kind.to_owned(), name.to_owned())) {
            agent.warn(&key, what);
        }
    }
}
