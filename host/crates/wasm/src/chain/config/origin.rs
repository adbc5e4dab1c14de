//! Finds and reads the module that an interceptor's `type` names.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use weir_core::config::{Invalid, Section, nearest};
use weir_storage::store::{Location, Store};

use super::java_class::{SourceContext, java_class_error};
use super::keys::{beside, read_file};
use super::loader::Loader;
use crate::chain::state::ModuleFile;
use crate::sandbox::{BuiltIn, EVENT_TIME, EventTime};

/// The one custom Java class that Weir knows. It behaves as `event-time` does, but misspells the fallback.
const EIGHTS_CLASS: &str = "com.eights.EventTimeInterceptor$Builder";

/// Where a module is read from.
pub enum ModuleOrigin {
    BuiltIn(&'static BuiltIn),
    File(PathBuf),
    Remote(Location),
}

/// Makes a module argument of a command absolute, so that an agent in another working folder finds the module.
pub fn module_argument(text: &str) -> anyhow::Result<String> {
    if text.contains("://") || ModuleOrigin::built_in(text).is_some() {
        return Ok(text.to_owned());
    }
    Ok(std::path::absolute(text)?.display().to_string())
}

impl ModuleOrigin {
    /// Resolves the value of `type`, and adds to `settings` the defaults that the type implies.
    pub fn of_type(
        kind: &str,
        keys: &Section,
        context: &SourceContext,
        loader: &Loader,
        settings: &mut BTreeMap<String, String>,
    ) -> Result<Self, Invalid> {
        if kind == EIGHTS_CLASS {
            settings.entry(EventTime::FALLBACK_KEY.to_owned()).or_insert_with(|| "unknow".to_owned());
            return Self::of_type(EVENT_TIME, keys, context, loader, settings);
        }
        if Self::built_in(kind).is_some() || kind.contains("://") {
            return Self::of_argument(kind, loader);
        }
        let path = beside(keys, "type", kind);
        if kind.contains('/') || kind.to_ascii_lowercase().ends_with(".wasm") || path.is_file() {
            return Ok(Self::File(path));
        }
        Err(unknown_type(kind, keys, context))
    }

    /// Resolves a value that [`module_argument`] has returned.
    pub fn of_argument(text: &str, loader: &Loader) -> Result<Self, Invalid> {
        if !text.contains("://") {
            return Ok(Self::built_in(text).unwrap_or_else(|| Self::File(text.into())));
        }
        let url = loader.hadoop.locate(text)?;
        Ok(if url.is_local() { Self::File(Path::new(url.path()).to_owned()) } else { Self::Remote(url) })
    }

    fn built_in(kind: &str) -> Option<Self> {
        BuiltIn::named(kind).map(Self::BuiltIn)
    }

    pub fn read(&self, loader: &Loader, limit: u64, limit_key: &str) -> Result<ModuleFile, Invalid> {
        let bytes = match self {
            Self::BuiltIn(guest) => Cow::Borrowed(guest.module),
            Self::File(path) => read_file(path, limit, limit_key)?.into(),
            Self::Remote(url) => fetch(url, loader, limit, limit_key)?.into(),
        };
        Ok(ModuleFile::new(self.to_string(), bytes))
    }

    pub fn as_built_in(&self) -> Option<&'static BuiltIn> {
        if let Self::BuiltIn(guest) = self { Some(guest) } else { None }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Remote(_))
    }
}

impl fmt::Display for ModuleOrigin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn(guest) => out.write_str(guest.name),
            Self::File(path) => write!(out, "{}", path.display()),
            Self::Remote(url) => url.fmt(out),
        }
    }
}

fn fetch(url: &Location, loader: &Loader, limit: u64, limit_key: &str) -> Result<Vec<u8>, Invalid> {
    let help = "check that HDFS is up, and put a module there with weir guest publish";
    let unreadable = |why: &str| Invalid::new(format!("cannot read {url}: {why}"), help);
    let hdfs: &dyn Store = loader.hdfs.as_deref().ok_or_else(|| unreadable("this command touches no network"))?;
    let bytes = hdfs.read_at_most(url, limit.saturating_add(1)).map_err(|error| unreadable(&error.cause))?;
    if bytes.len() as u64 > limit {
        return Err(Invalid::new(format!("{url} is over {}", ByteSize(limit)), format!("raise {limit_key}")));
    }
    Ok(bytes)
}

fn unknown_type(kind: &str, keys: &Section, context: &SourceContext) -> Invalid {
    let outer = |class: &str| class.split('$').next().unwrap_or_default().to_ascii_lowercase();
    if let Some(class) = BuiltIn::ALL.iter().filter_map(|guest| guest.flume_class).find(|it| outer(it) == outer(kind)) {
        return Invalid::new(format!("{kind:?} is not how Flume names this class"), format!("write {class}"));
    }
    if kind.contains(['.', '$']) {
        return java_class_error(kind, keys, context);
    }
    let names = || BuiltIn::ALL.iter().map(|guest| guest.name);
    let help = match nearest(kind, names()) {
        Some(name) => format!("did you mean {name}?"),
        None => format!("write the path of a .wasm file, or one of: {}", names().collect::<Vec<_>>().join(", ")),
    };
    Invalid::new(format!("{kind:?} is neither a built-in guest nor a module"), help)
}
