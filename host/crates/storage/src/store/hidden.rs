//! Hides files from queries with a leading dot. Impala reads folders whose names start with `_`, so being inside
//! `_weir` is not enough.

use super::{Kind, Location, Result, Store};

pub fn hidden(name: &str) -> String {
    format!(".{}", unhidden(name))
}

pub fn unhidden(name: &str) -> &str {
    name.strip_prefix('.').unwrap_or(name)
}

impl dyn Store + '_ {
    /// Adds a leading dot to each name in the folder that lacks one.
    pub fn hide_contents(&self, folder: &Location) -> Result<()> {
        for name in self.list(folder)?.iter().filter(|name| !name.starts_with('.')) {
            match self.rename(&folder.join(name), &folder.join(&hidden(name))) {
                // Another process has already hidden or removed the file.
                Err(error) if error.kind == Kind::NotFound => {}
                renamed => renamed?,
            }
        }
        Ok(())
    }
}
