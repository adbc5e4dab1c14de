//! The address of a file or folder in any store.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A file or folder, local or on HDFS. Its text is a path or a URL, with nothing percent-encoded.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub struct Location {
    /// The scheme and authority, such as `hdfs://namenode:8020`. Empty for the local file system.
    site: Arc<str>,
    /// An absolute path with no empty, `.` or `..` part. Empty for the root.
    path: String,
}

impl Location {
    /// Resolves `.` and `..`, as Hadoop does.
    pub fn new(site: &str, path: &str) -> Self {
        Self { site: site.into(), path: String::new() }.join(path)
    }

    /// The path must be absolute.
    pub fn local(path: &Path) -> Self {
        Self::new("", &path.to_string_lossy())
    }

    pub fn is_local(&self) -> bool {
        self.site.is_empty()
    }

    pub fn site(&self) -> &str {
        &self.site
    }

    pub fn path(&self) -> &str {
        if self.path.is_empty() { "/" } else { &self.path }
    }

    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub fn join(&self, relative: &str) -> Self {
        let mut path = self.path.clone();
        for part in relative.split('/') {
            match part {
                "" | "." => {}
                ".." => path.truncate(path.rfind('/').unwrap_or(0)),
                _ => path.extend(["/", part]),
            }
        }
        Self { site: self.site.clone(), path }
    }

    pub fn parent(&self) -> Self {
        self.join("..")
    }

    /// The path relative to `folder`, if this location is inside that folder.
    pub fn below(&self, folder: &Self) -> Option<&str> {
        self.path.strip_prefix(&folder.path)?.strip_prefix('/').filter(|_| self.site == folder.site)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.site, self.path())
    }
}

impl From<Location> for String {
    fn from(location: Location) -> Self {
        location.to_string()
    }
}

impl From<String> for Location {
    fn from(text: String) -> Self {
        let site_end = match text.split_once("://") {
            Some((scheme, rest)) if !scheme.contains('/') => {
                text.len() - rest.find('/').map_or(0, |at| rest.len() - at)
            }
            _ => 0,
        };
        Self::new(&text[..site_end], &text[site_end..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_reads_back_from_its_text() {
        for (text, site, path) in [
            ("hdfs://nn:8020//a/./b/../dt=%2F/", "hdfs://nn:8020", "/a/dt=%2F"),
            ("hdfs://cluster", "hdfs://cluster", "/"),
            ("/a/b://c", "", "/a/b:/c"),
            ("/..", "", "/"),
        ] {
            let location = Location::from(text.to_owned());
            assert_eq!((location.site(), location.path()), (site, path));
            assert_eq!(Location::from(location.to_string()), location);
        }
    }
}
