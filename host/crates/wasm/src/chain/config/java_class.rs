//! Suggests a replacement for a Java interceptor class that Weir does not know.
//!
//! A class's name does not prove what the class does, so a guess is never applied. It is shown as lines for the
//! operator to check and paste. The guessed keys follow the published classes that are copied most. There is no guess
//! if the class's own keys contradict it. With or without a guess, the advice names each header that a path or a
//! selector uses and that nothing would set.

use std::collections::{BTreeMap, BTreeSet};
use std::slice::from_ref;

use weir_core::config::{Invalid, Section};
use weir_core::event::TIMESTAMP;

use crate::sandbox::{BuiltIn, EVENT_TIME};

type Pairs = &'static [(&'static str, &'static str)];

struct Guess {
    /// The guess fits a class name that has a word from each of these lists. A word that ends in `-` is a prefix.
    clues: &'static [&'static str],
    /// What the class presumably does. `{field}` and `{header}` stand for the values of those keys.
    job: &'static str,
    keys: Pairs,
    /// The name and keys of a second interceptor, if the job takes two.
    second: Option<(&'static str, Pairs)>,
}

const TIME: &str = "time- date datetime ts";
const DATE_BY_TS: Pairs = &[("type", "event-time"), ("field", "ts"), ("onError", "reject")];

/// For each guest, its keys and the words that mark a class's key as their equivalent. The first match counts.
const KEY_MAPPINGS: [(&str, Pairs); 4] = [
    ("event-time", &[("timeZone", "zone timezone tz"), ("header", "header"), ("field", "field attr- path jsonpath")]),
    ("set-header", &[("header", "header"), ("field", "field attr- path jsonpath")]),
    ("mask", &[("field", "field fields")]),
    ("split", &[("field", "field array")]),
];

/// The other words that a class's key may contain. A key with any further word, such as `fieldSeparator` or
/// `sourceHeader`, means something else.
const FILLERS: &str = "name names id key json event time timestamp ts date mask split";

/// The source that an interceptor belongs to.
pub struct SourceContext<'a> {
    pub source: &'a Section,
    /// The source's interceptors, in order.
    pub listed: &'a [String],
    /// The headers that the sinks' paths use, and that the source does not set.
    pub needed: &'a [String],
}

/// The first guess that fits is used.
const GUESSES: [Guess; 14] = [
    Guess::new(
        &["geo- lookup enrich- redis hbase"],
        "looks something up, which takes a guest of your own and a file for it to read",
        &[("type", "modules/lookup.wasm"), ("wasm.data.table", "table.csv")],
    ),
    Guess {
        second: Some(("table", &[("type", "set-header"), ("header", "tableName"), ("field", "table")])),
        ..Guess::new(
            &[TIME, "table-"],
            "dates events by their JSON field {field}, and copies table to a header",
            DATE_BY_TS,
        )
    },
    Guess::new(
        &["time- date age", "filter-"],
        "drops events whose timestamp header is over a week old",
        &[("type", "filter"), ("maxAge", "7d")],
    ),
    Guess::new(&[TIME], "dates events by the time in their JSON field {field}", DATE_BY_TS),
    Guess::new(
        &["log", "etl"],
        "drops lines that are not in braces, alone or behind 13 digits and a bar",
        &[("type", "filter"), ("matches", r"^\\s*(\\d{13}\\|\\s*)?\\{.*\\}\\s*$")],
    ),
    Guess::new(
        &["dedup- duplicat- distinct uniq-"],
        "drops lines that repeat a recent one",
        &[("type", "dedupe"), ("window", "100000")],
    ),
    Guess::new(
        &["mask- redact- anonym- desensiti- sensitive encrypt- hash- md5 sha sha1 sha256"],
        "hides the JSON field {field} (mask can also hash or remove it)",
        &[("type", "mask"), ("field", "phone"), ("method", "redact")],
    ),
    Guess::new(
        &["etl filter- valid- clean- check-"],
        "drops lines that are not JSON",
        &[("type", "filter"), ("json", "true"), ("onError", "drop")],
    ),
    Guess::new(
        &["type topic rout- multiplex-"],
        "sets the header {header} by whether a line holds the word start",
        &[
            ("type", "set-header"),
            ("header", "topic"),
            ("rule.1.contains", "start"),
            ("rule.1.value", "topic_start"),
            ("default", "topic_event"),
        ],
    ),
    Guess::new(
        &["split- explod-"],
        "makes an event of each item in the JSON array {field}",
        &[("type", "split"), ("field", "data")],
    ),
    Guess::new(
        &["charset encoding gbk"],
        "converts bodies from GBK to UTF-8",
        &[("type", "reshape"), ("charset", "GBK")],
    ),
    Guess::new(
        &["csv tsv flat- convert- transform-"],
        "flattens JSON to a row of its values",
        &[("type", "reshape"), ("row", "*"), ("rowDelimiter", ",")],
    ),
    Guess::new(
        &["append-"],
        "appends the header host to the body",
        &[("type", "reshape"), ("template", "%{body},%{host}")],
    ),
    Guess::new(
        &["header- extract- attr- field- key json"],
        "copies the JSON field {field} to the header {header}",
        &[("type", "set-header"), ("header", "key"), ("field", "id")],
    ),
];

pub fn java_class_error(class: &str, keys: &Section, context: &SourceContext) -> Invalid {
    let words = words(class.split('$').next().and_then(|outer| outer.rsplit('.').next()).unwrap_or(class));
    let guess = GUESSES.iter().find(|guess| guess.clues.iter().all(|clue| has_any(&words, clue)));
    let own = Vec::from_iter(keys.entries().filter(|(key, _)| *key != "type" && !key.starts_with("wasm.")));
    let guess = guess.and_then(|guess| Some((guess, guess.settings(&own)?)));
    let mut advice = match &guess {
        Some((guess, settings)) => {
            let fill = |job: String, (key, value): (&String, &String)| job.replace(&format!("{{{key}}}"), value);
            let job = settings.iter().fold(guess.job.to_owned(), fill);
            format!("By its name, it {job}. If its source agrees:\n{}", guess.lines(settings, keys, context.listed))
        }
        None if own.is_empty() => "Its name does not say what it does.\n".to_owned(),
        None => {
            let names = Vec::from_iter(own.iter().map(|(key, _)| *key)).join(", ");
            format!("Its name and its keys ({names}) do not say what it does.\n")
        }
    };
    let suggested = guess.iter().flat_map(|(guess, settings)| {
        let second =
            guess.second.map(|(_, keys)| keys.iter().map(|&(key, it)| (key.to_owned(), it.to_owned())).collect());
        [settings.clone()]
            .into_iter()
            .chain(second)
            .flat_map(|it: BTreeMap<_, _>| BuiltIn::named(&it["type"])?.headers(&it))
    });
    if let Some(others) = set_by_others(keys.name(), context) {
        let set = Vec::from_iter(suggested.flatten().chain(others));
        let of_selector = context.source.entries().filter(|(key, _)| *key == "selector.header");
        let of_paths = context.needed.iter().map(|header| ("A sink's path", header.as_str()));
        let used = BTreeSet::from_iter(of_paths.chain(of_selector.map(|(_, header)| ("The selector", header))));
        let lack = if guess.is_some() { "which these lines do not set" } else { "so a replacement may have to set it" };
        for (user, header) in used.into_iter().filter(|(_, header)| !set.iter().any(|it| it == header)) {
            advice += &format!("{user} uses the header {header:?}, {lack}.\n");
        }
    }
    let help = format!(
        "name a replacement in a second file, and add that file with another -f, so that this one stays as it is.\n\
         {advice}docs/guides/moving-from-flume.md says which guest does what."
    );
    Invalid::new(format!("{class:?} is a Java class, which Weir cannot run"), help)
}

/// The headers that the source's other interceptors set. `None` if one of them may set any.
fn set_by_others(name: &str, context: &SourceContext) -> Option<Vec<String>> {
    let settings_of = |other: &String| {
        let prefix = format!("interceptors.{other}.");
        let own = context
            .source
            .entries()
            .filter_map(|(key, it)| Some((key.strip_prefix(&prefix)?.to_owned(), it.to_owned())));
        own.collect::<BTreeMap<_, _>>()
    };
    let others = context.listed.iter().filter(|other| *other != name).map(settings_of);
    let sets = others.map(|settings| BuiltIn::named(settings.get("type")?)?.headers(&settings));
    Some(sets.collect::<Option<Vec<_>>>()?.concat())
}

impl Guess {
    const fn new(clues: &'static [&'static str], job: &'static str, keys: Pairs) -> Self {
        Self { clues, job, keys, second: None }
    }

    /// The guest's settings, with values from the class's `own` keys. `None` if one of those keys has no equivalent.
    fn settings(&self, own: &[(&str, &str)]) -> Option<BTreeMap<String, String>> {
        let mut settings: BTreeMap<_, _> = self.keys.iter().map(|&(key, it)| (key.to_owned(), it.to_owned())).collect();
        let target_keys =
            KEY_MAPPINGS.iter().find(|(guest, _)| *guest == settings["type"]).map_or(&[][..], |(_, keys)| keys);
        let mut taken = Vec::new();
        for (key, value) in own {
            let telling = Vec::from_iter(words(key).into_iter().filter(|word| !has_any(from_ref(word), FILLERS)));
            let fits = |clues: &str| !telling.is_empty() && telling.iter().all(|word| has_any(from_ref(word), clues));
            let (target, _) = target_keys.iter().find(|(_, clues)| fits(clues))?;
            (!taken.contains(target) && is_value_of(target, value)).then(|| taken.push(target))?;
            // `event-time` always sets `timestamp`, and refuses that name as its `header`.
            if (settings["type"].as_str(), *target, *value) != (EVENT_TIME, "header", TIMESTAMP) {
                settings.insert((*target).to_owned(), (*value).to_owned());
            }
        }
        Some(settings)
    }

    fn lines(&self, settings: &BTreeMap<String, String>, keys: &Section, listed: &[String]) -> String {
        let line = |key: String, value: &str| format!("  {key} = {value}").trim_end().to_owned() + "\n";
        let mut in_order = Vec::from_iter(settings);
        in_order.sort_by_key(|(key, _)| *key != "type");
        let mut lines: String = in_order.into_iter().map(|(key, value)| line(keys.full_key(key), value)).collect();
        // The guest would refuse the class's own keys, so each gets an empty value, which unsets it.
        let is_left = |key: &&str| !key.starts_with("wasm.") && !settings.contains_key(*key);
        lines.extend(keys.entries().map(|(key, _)| key).filter(is_left).map(|key| line(keys.full_key(key), "")));

        let Some((suffix, second_keys)) = self.second else { return lines };
        let (first, prefix) = (keys.name(), keys.full_key(""));
        let list_key = prefix.strip_suffix(&format!(".{first}.")).unwrap_or(&prefix);
        let second = format!("{first}-{suffix}");
        lines.extend(second_keys.iter().map(|(key, value)| line(format!("{list_key}.{second}.{key}"), value)));
        let names = listed.iter().map(|name| if name == first { format!("{name} {second}") } else { name.clone() });
        lines + &line(list_key.to_owned(), &names.collect::<Vec<_>>().join(" "))
    }
}

/// Whether `value` suits a guest's `key`. For example, a column's number or a file's path cannot be a `field`.
fn is_value_of(key: &str, value: &str) -> bool {
    let signs = if key == "timeZone" { "_-+:/" } else { "_-.$[]," };
    !value.starts_with(|it: char| it.is_ascii_digit() || it == ',')
        && value.replace(", ", ",").chars().all(|it| it.is_alphanumeric() || signs.contains(it))
        && !["true", "false"].contains(&value)
}

/// Splits a name into lower-case words: `log`, `etl` and `interceptor` for `LogETLInterceptor`.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut letters, mut is_in_capitals) = (String::new(), name.chars().peekable(), false);
    while let Some(letter) = letters.next() {
        if letter.is_uppercase() && (!is_in_capitals || letters.peek().is_some_and(|next| next.is_lowercase())) {
            spaced.push(' ');
        }
        is_in_capitals = letter.is_uppercase();
        spaced.push(letter.to_ascii_lowercase());
    }
    spaced.split([' ', '_', '.', '-']).map(str::to_owned).collect()
}

fn has_any(words: &[String], clues: &str) -> bool {
    let fits = |clue: &str, word: &str| clue.strip_suffix('-').map_or(word == clue, |start| word.starts_with(start));
    clues.split(' ').any(|clue| words.iter().any(|word| fits(clue, word)))
}
