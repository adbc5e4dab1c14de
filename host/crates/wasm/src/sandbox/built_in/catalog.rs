//! Lists the built-in guests, each with its module and its reference page.
//!
//! A guest's summary and keys are read from its reference page, so that the commands and the manual cannot differ.

use std::collections::BTreeMap;

pub const EVENT_TIME: &str = "event-time";
pub const MASK: &str = "mask";

/// The setting that tells Flume's module which of its guests to be.
const SELECTOR: &str = "type";

/// This is a `static` and not a `const`, so that the binary holds the module only once.
static FLUME_MODULE: &[u8] = include_bytes!("../../../../../guests/flume-interceptors.wasm");

/// A guest that ships inside the binary.
pub struct BuiltIn {
    pub name: &'static str,
    /// The Java class that the guest replaces, if it is one of Flume's own interceptors. Those guests share one module.
    pub flume_class: Option<&'static str>,
    /// The compiled guest, which `scripts/guests` builds.
    pub module: &'static [u8],
    page: &'static str,
}

/// One key of a guest, from a row of its reference page. The default and the meaning are Markdown.
#[derive(serde::Serialize)]
pub struct Key {
    /// `<…>` in the name stands for a word of the user's choice.
    pub name: &'static str,
    /// Empty if the key has no default.
    pub default: String,
    pub meaning: String,
}

/// A guest that has a module and a page to itself.
macro_rules! standalone {
    ($name:literal) => {{
        static MODULE: &[u8] = include_bytes!(concat!("../../../../../guests/", $name, ".wasm"));
        let page = include_str!(concat!("../../../../../../docs/reference/guests/", $name, ".md"));
        BuiltIn { name: $name, flume_class: None, module: MODULE, page }
    }};
}

impl BuiltIn {
    pub const ALL: &[Self] = &[
        standalone!("event-time"),
        standalone!("filter"),
        standalone!("set-header"),
        standalone!("reshape"),
        standalone!("mask"),
        standalone!("dedupe"),
        standalone!("split"),
        standalone!("parse"),
        Self::flume("timestamp", "org.apache.flume.interceptor.TimestampInterceptor$Builder"),
        Self::flume("host", "org.apache.flume.interceptor.HostInterceptor$Builder"),
        Self::flume("static", "org.apache.flume.interceptor.StaticInterceptor$Builder"),
        Self::flume("uuid", "org.apache.flume.sink.solr.morphline.UUIDInterceptor$Builder"),
        Self::flume("remove_header", "org.apache.flume.interceptor.RemoveHeaderInterceptor$Builder"),
        Self::flume("search_replace", "org.apache.flume.interceptor.SearchAndReplaceInterceptor$Builder"),
        Self::flume("regex_filter", "org.apache.flume.interceptor.RegexFilteringInterceptor$Builder"),
        Self::flume("regex_extractor", "org.apache.flume.interceptor.RegexExtractorInterceptor$Builder"),
    ];

    const fn flume(name: &'static str, class: &'static str) -> Self {
        let page = include_str!("../../../../../../docs/reference/guests/flume.md");
        Self { name, flume_class: Some(class), module: FLUME_MODULE, page }
    }

    /// Finds a guest by its name in any letter case, or by its Java class.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|guest| guest.name.eq_ignore_ascii_case(name) || guest.flume_class == Some(name))
    }

    /// The built-in guest that runs when this module gets these settings, wherever the module was read from.
    pub fn of_module(module: &[u8], settings: &BTreeMap<String, String>) -> Option<&'static Self> {
        let is_selected =
            |guest: &Self| guest.flume_class.is_none() || settings.get(SELECTOR).is_some_and(|it| it == guest.name);
        Self::ALL.iter().find(|guest| is_selected(guest) && guest.module == module)
    }

    /// What the guest does, in one line.
    pub fn summary(&self) -> &'static str {
        self.section().find(|line| !line.is_empty()).unwrap_or_default()
    }

    pub fn keys(&self) -> Vec<Key> {
        let table = self.section().skip_while(|line| !line.starts_with("| Key |")).skip(2);
        table.map_while(Key::of_row).collect()
    }

    /// Adds to `settings` the setting that selects this guest in a module that holds several.
    pub fn select(&self, settings: &mut BTreeMap<String, String>) {
        if self.flume_class.is_some() {
            settings.insert(SELECTOR.to_owned(), self.name.to_owned());
        }
    }

    /// The lines of the page that follow the heading that names the guest.
    fn section(&self) -> impl Iterator<Item = &'static str> {
        let name = format!("`{}`", self.name);
        self.page.lines().skip_while(move |line| !(line.starts_with('#') && line.contains(&name))).skip(1)
    }
}

impl Key {
    /// Whether `key` is this key, or matches its `<…>` pattern.
    pub fn covers(&self, key: &str) -> bool {
        match self.name.split_once('<').zip(self.name.split_once('>')) {
            Some(((before, _), (_, after))) => key.strip_prefix(before).is_some_and(|rest| rest.ends_with(after)),
            None => key == self.name,
        }
    }

    fn of_row(row: &'static str) -> Option<Self> {
        let (name, rest) = row.strip_prefix("| `")?.strip_suffix('|')?.split_once("` |")?;
        let (default, meaning) = rest.split_once(" |")?;
        let [default, meaning] = [default, meaning].map(|cell| cell.trim().replace("\\|", "|"));
        Some(Self { name, default, meaning })
    }
}
