//! The guests that ship inside the binary. They are loaded and confined like any other.
//!
//! A guest's summary and keys are read from its reference page, so the two cannot differ.

use std::collections::BTreeMap;

pub const EVENT_TIME: &str = "event-time";
pub const MASK: &str = "mask";

/// The setting that tells Flume's module which of its guests to be.
const SELECTOR: &str = "type";

/// A `static`, so that the binary holds it once.
static FLUME_MODULE: &[u8] = include_bytes!("../../../../../guests/flume-interceptors.wasm");

pub struct BuiltIn {
    pub name: &'static str,
    /// The Java class that it stands for, if it is one of Flume's own. Those share a module.
    pub flume_class: Option<&'static str>,
    /// `scripts/guests` builds it.
    pub module: &'static [u8],
    page: &'static str,
}

/// A row of a reference page. The default and the meaning are Markdown.
#[derive(serde::Serialize)]
pub struct Key {
    /// `<…>` in it stands for a name of the user's choice.
    pub name: &'static str,
    /// Empty if there is none.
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

    /// By its name in any letter case, or by its class.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|guest| guest.name.eq_ignore_ascii_case(name) || guest.flume_class == Some(name))
    }

    /// The built-in guest that runs when this module gets these settings, wherever the module was read from.
    pub fn of_module(module: &[u8], settings: &BTreeMap<String, String>) -> Option<&'static Self> {
        let is_selected =
            |guest: &Self| guest.flume_class.is_none() || settings.get(SELECTOR).is_some_and(|it| it == guest.name);
        Self::ALL.iter().find(|guest| is_selected(guest) && guest.module == module)
    }

    /// One line.
    pub fn summary(&self) -> &'static str {
        self.section().find(|line| !line.is_empty()).unwrap_or_default()
    }

    pub fn keys(&self) -> Vec<Key> {
        let table = self.section().skip_while(|line| !line.starts_with("| Key |")).skip(2);
        table.map_while(Key::of_row).collect()
    }

    /// Adds to `settings` what a module that holds several guests needs in order to be this one.
    pub fn select(&self, settings: &mut BTreeMap<String, String>) {
        if self.flume_class.is_some() {
            settings.insert(SELECTOR.to_owned(), self.name.to_owned());
        }
    }

    /// The page from after the heading that names the guest.
    fn section(&self) -> impl Iterator<Item = &'static str> {
        let name = format!("`{}`", self.name);
        self.page.lines().skip_while(move |line| !(line.starts_with('#') && line.contains(&name))).skip(1)
    }
}

impl Key {
    /// Whether `key` is this one, or a member of this family.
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
