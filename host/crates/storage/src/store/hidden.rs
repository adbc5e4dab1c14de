//! Names that no query reads. Impala looks into folders whose names start with `_`, so `_weir` does not hide enough.

use super::{Kind, Location, Result, Store};

pub fn hidden(name: &str) -> String {
    format!(".{}", unhidden(name))
}

pub fn unhidden(name: &str) -> &str {
    name.strip_prefix('.').unwrap_or(name)
}

impl dyn Store + '_ {
    /// Puts a dot before each name in a folder that lacks one.
    pub fn hide_contents(&self, folder: &Location) -> Result<()> {
        for name in self.list(folder)?.iter().filter(|name| !name.starts_with('.')) {
            match self.rename(&folder.join(name), &folder.join(&hidden(name))) {
                // Someone else has hidden or removed it.
                Err(error) if error.kind == Kind::NotFound => {}
                renamed => renamed?,
            }
        }
        Ok(())
    }
}
